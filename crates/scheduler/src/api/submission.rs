//! A pod, with what the loop needs to know of it and plugins do not.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Pod, Uid};
use bayplan_objects::{QueuePath, User};

use super::gang::{GangKey, GangKind, GangSpec, Membership};
use super::settings::Settings;
use super::survey::HoldKind;

/// A pod, with what the loop needs to know of it and plugins do not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Submission {
    /// The pod.
    pub pod: Arc<Pod>,
    /// The queue that it names: a path, or the name of a [declared queue](crate::DeclaredQueue).
    pub queue: Option<Name>,
    /// The partition that it names; without one it goes to its namespace's, else to `default`.
    pub partition: Option<Name>,
    /// The id of its application. The first pod with an id fixes the queue and the user of the others.
    pub application: Option<Name>,
    /// What takes the place of its queue and application if [bare labels](Settings::bare_labels) count.
    pub bare_labels: Option<Arc<BareLabels>>,
    /// The name of the workload that it is part of, such as a Job, by which it may be [asked about](crate::Subject).
    pub workload: Option<Name>,
    /// Whether that workload keeps its pods running, as a Deployment or a StatefulSet does. Such a pod is not expected
    /// to end, and passes reservations.
    pub is_service: bool,
    /// The pod that owns it, as a Spark driver owns its executors. Among equals, that one is evicted last.
    pub owner_pod: Option<Uid>,
    /// Its owner; without one, [nobody](User::nobody).
    pub user: Option<Arc<User>>,
    /// What was recorded on it as it was bound. It counts only once the pod is on a node.
    pub charge: Option<Charge>,
    /// What was recorded on it under [`Booking::MARK_KEY`](crate::Booking::MARK_KEY) as it was bound.
    pub bookings: Option<Name>,
    /// The hold that it was [last told of](HoldKind::told_of_in). A loop that takes over finds that again first.
    pub earlier_hold: Option<HoldKind>,
    /// Its gang.
    pub gang: Option<Arc<Membership>>,
    /// The longest that it runs, counted from its start, else from its bind.
    pub max_runtime: Option<Duration>,
    /// What it says about being evicted.
    pub consent: Consent,
    /// Whether it may be evicted to run on another node. Without this, its queue says. Only a pod of a
    /// [workload](Self::workload) is moved, since no other would come back.
    pub movable: Option<bool>,
    /// Whether it belongs to one node, as a DaemonSet's pod or a static one does. Such a pod is not expected to
    /// end, is never reclaimed, goes first on its node, and passes holds.
    pub is_node_agent: bool,
    /// Whether it does nothing but hold room for a pod of its application, as YuniKorn's placeholders do. The loop
    /// needs none, and evicts those of its own profiles.
    pub is_placeholder: bool,
    /// Once it is deleted, when its grace period ends. Some time after that its room is no longer counted on.
    pub grace_ends: Option<SystemTime>,
    /// The length of that period. With it, a deletion that the loop sees happen is timed on the loop's own clock.
    pub grace: Option<Duration>,
    /// Why it cannot be honoured as it is written, and the way out. Unless it is bound already, it
    /// waits and says this.
    pub obstacle: Option<Name>,
    /// An [obstacle](Self::obstacle) that falls away if an extender filters or binds the pod. It is rare, and
    /// boxed to keep events small.
    pub obstacle_without_extender: Option<Box<Name>>,
}

/// A pod's queue and application when labels with no prefix, which need not be meant for a scheduler, are read too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BareLabels {
    /// In place of [`Submission::queue`].
    pub queue: Option<Name>,
    /// In place of [`Submission::application`].
    pub application: Option<Name>,
}

impl Submission {
    /// A pod that names no queue, partition, application or user.
    pub fn new(pod: impl Into<Arc<Pod>>) -> Self {
        Self {
            pod: pod.into(),
            queue: None,
            partition: None,
            application: None,
            bare_labels: None,
            workload: None,
            is_service: false,
            owner_pod: None,
            user: None,
            charge: None,
            bookings: None,
            earlier_hold: None,
            gang: None,
            max_runtime: None,
            consent: Consent::default(),
            movable: None,
            is_node_agent: false,
            is_placeholder: false,
            grace_ends: None,
            grace: None,
            obstacle: None,
            obstacle_without_extender: None,
        }
    }

    /// The same pod, naming a queue.
    pub fn in_queue(self, queue: impl Into<Name>) -> Self {
        Self { queue: Some(queue.into()), ..self }
    }

    /// The same pod as a member of the gang `name` of its namespace, which starts with `min_members` or not at all.
    pub fn in_gang(self, name: impl Into<Name>, min_members: u32) -> Self {
        let member = Membership::new(GangKey::new(self.pod.namespace.clone(), GangKind::Labels, name));
        let spec = Some(Arc::new(GangSpec::new(min_members)));
        Self { gang: Some(Arc::new(Membership { spec, ..member })), ..self }
    }

    /// The same pod once it is on `node`. To send this confirms its bind.
    pub fn on(mut self, node: Name) -> Self {
        Arc::make_mut(&mut self.pod).node = Some(node);
        self
    }

    /// The pod with the queue and the application that it names under `settings`.
    pub(crate) fn under(&self, settings: &Settings) -> Cow<'_, Self> {
        let Some(labels) = self.bare_labels.as_deref().filter(|_| settings.bare_labels) else {
            return Cow::Borrowed(self);
        };
        let BareLabels { queue, application } = labels.clone();
        Cow::Owned(Self { queue, application, ..self.clone() })
    }

    /// Whether both are of one gang or one workload, or one pod owns the other.
    pub(crate) fn is_in_one_job_with(&self, other: &Self) -> bool {
        let [gang, other_gang] =
            [self, other].map(|pod| pod.gang.as_ref().map(|membership| &membership.gang));
        let is_same_workload = self.pod.namespace == other.pod.namespace && self.workload == other.workload;
        (gang.is_some() && gang == other_gang)
            || (self.workload.is_some() && is_same_workload)
            || self.owner_pod.as_ref() == Some(&other.pod.uid)
            || other.owner_pod.as_ref() == Some(&self.pod.uid)
    }

    /// Whether it is for the same queue, application, user and gang.
    pub(crate) fn has_same_ownership(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|submission| {
            let Self { queue, partition, application, user, gang, .. } = submission;
            (queue, partition, application, user, gang.as_ref().map(|membership| &membership.gang))
        });
        ours == theirs && self.bare_labels == other.bare_labels
    }

    /// Whether it has the same needs and constraints, and so would be placed alike.
    pub(crate) fn has_same_needs(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|submission| {
            let Self { pod, obstacle, gang, max_runtime, consent, is_service, .. } = submission;
            (&pod.shape, &pod.labels, &pod.controller, obstacle, gang, *max_runtime, *consent, *is_service)
        });
        ours == theirs
            && self.pod.claims == other.pod.claims
            && self.obstacle_without_extender == other.obstacle_without_extender
    }
}

/// What a pod says about being evicted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Consent {
    /// It may run on held room, and be evicted when that is needed.
    Eager,
    /// Nothing.
    #[default]
    Silent,
    /// Others are taken first.
    Reluctant,
    /// It is evicted only for a system-critical pod, or when its gang times out.
    Refused,
}

/// Where a bound pod is charged, whatever becomes of its labels and of the rules.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Charge {
    /// The partition.
    pub partition: Name,
    /// The queue.
    pub queue: QueuePath,
}

impl Charge {
    /// The [annotation](bayplan_framework::plugin::Assignment::annotations) that holds the queue.
    pub const QUEUE_KEY: &str = "bayplan.io/charged-queue";
    /// The one that holds the partition.
    pub const PARTITION_KEY: &str = "bayplan.io/charged-partition";

    /// A charge to `queue` in `partition`.
    pub fn new(partition: Name, queue: QueuePath) -> Self {
        Self { partition, queue }
    }
}
