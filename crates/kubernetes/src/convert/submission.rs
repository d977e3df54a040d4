//! What a pod's labels and annotations say of its queue, application and owner.

use std::sync::Arc;

use bayplan_framework::model::Name;
use bayplan_objects::{User, UserName};
use bayplan_scheduler::{BareLabels, Charge, HoldKind, PartitionSettings, Submission};
use serde::Deserialize;

use super::Conversion;
use super::key::Key;
use super::known_keys::{
    APPLICATION, BARE_ID, BARE_QUEUE, BOOKINGS, CHARGED_PARTITION, CHARGED_QUEUE, KAI_QUEUE, PARTITION,
    QUEUE, SPARK_ID, USER, VOLCANO_GROUP, VOLCANO_QUEUE, YUNIKORN_ID, YUNIKORN_QUEUE,
};
use crate::wire::{self, Meta, Text, null_as_default};

/// An id that ends in this stands for one application for each pod.
const UNIQUE_SUFFIX: &str = "-uniqueautogen";
const LONGEST_LABEL_VALUE: usize = 63;
/// The workloads that keep their pods running.
const SERVICE_KINDS: [&str; 4] = ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"];
/// KAI fills this in where a workload names no queue, and a cluster that has left KAI may have none of the name.
pub(super) const KAI_DEFAULT_QUEUE: &str = "default-queue";
const YUNIKORN_PREFIXES: [&str; 2] = ["yunikorn.apache.org/", "internal.yunikorn.apache.org/"];

/// The system that a pod was written for. It decides which of YuniKorn's keys name its queue and application.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IntendedScheduler {
    /// None of YuniKorn's keys count.
    Volcano,
    /// All of YuniKorn's keys count.
    YuniKorn,
    /// Only the prefixed keys count, since applications have labels called `queue` for their own ends.
    Unknown,
}

impl IntendedScheduler {
    fn of(pod: &wire::Pod) -> Self {
        let (meta, scheduler) = (&pod.metadata, &pod.spec.scheduler_name);
        let is_yunikorns = |key: &Text| YUNIKORN_PREFIXES.iter().any(|prefix| key.starts_with(prefix));
        let mut keys = meta.labels.iter().chain(meta.annotations.iter()).map(|(key, _)| key);
        if scheduler == "volcano" || VOLCANO_GROUP.of(meta).is_some() {
            Self::Volcano
        } else if scheduler == "yunikorn" || keys.any(is_yunikorns) {
            Self::YuniKorn
        } else {
            Self::Unknown
        }
    }

    fn queue(self, meta: &Meta) -> Option<&str> {
        let queue = QUEUE.of(meta).or_else(|| self.read(YUNIKORN_QUEUE, BARE_QUEUE, meta));
        queue
            .or_else(|| VOLCANO_QUEUE.of(meta))
            .or_else(|| KAI_QUEUE.of(meta).filter(|queue| *queue != KAI_DEFAULT_QUEUE))
    }

    /// The value of the first of `prefixed`, else of `bare`, as far as they count.
    fn read<'a>(self, prefixed: &[Key], bare: Key, meta: &'a Meta) -> Option<&'a str> {
        let prefixed = Key::first(prefixed, meta).filter(|_| self != Self::Volcano).map(|(_, value)| value);
        prefixed.or_else(|| bare.of(meta).filter(|_| self == Self::YuniKorn))
    }
}

/// The queue that a pod names. A bare label counts too, since the settings may say so.
pub(super) fn queue_named_by(pod: &wire::Pod) -> Option<&str> {
    IntendedScheduler::of(pod).queue(&pod.metadata).or_else(|| BARE_QUEUE.of(&pod.metadata))
}

impl Conversion<'_> {
    pub(super) fn attribute(&self, submission: &mut Submission, pod: &wire::Pod) {
        let (meta, intended) = (&pod.metadata, IntendedScheduler::of(pod));
        submission.queue = self.named_queue(meta, intended);
        submission.application = self.application(meta, intended);
        // The settings may say that every pod is YuniKorn's. The loop applies that, so that a reload reads no pod again.
        if intended == IntendedScheduler::Unknown && Key::first(&[BARE_QUEUE, BARE_ID], meta).is_some() {
            let mut labels = BareLabels::default();
            labels.queue = self.named_queue(meta, IntendedScheduler::YuniKorn);
            labels.application = self.application(meta, IntendedScheduler::YuniKorn);
            submission.bare_labels = Some(Arc::new(labels));
        }
        submission.partition = PARTITION.of(meta).map(|partition| self.name(partition));
        let workload = meta.workload();
        submission.workload = workload.map(|(_, name)| self.name(name));
        submission.is_service = workload.is_some_and(|(kind, _)| SERVICE_KINDS.contains(&kind));
        submission.owner_pod =
            meta.owner_pod().filter(|owner| !owner.uid.is_empty()).map(|owner| owner.uid.as_str().into());
        submission.user = USER.of(meta).and_then(user).map(Arc::new);
        submission.charge = self.charge(meta);
        submission.bookings = BOOKINGS.of(meta).map(|marks| self.name(marks));
        let waiting = pod.condition("PodScheduled").filter(|condition| !condition.is_true());
        submission.earlier_hold = waiting.and_then(|condition| HoldKind::told_of_in(&condition.message));
    }

    fn named_queue(&self, meta: &Meta, intended: IntendedScheduler) -> Option<Name> {
        intended.queue(meta).map(|queue| self.name(queue))
    }

    pub(super) fn application(&self, meta: &Meta, intended: IntendedScheduler) -> Option<Name> {
        if let Some(id) = APPLICATION.of(meta) {
            return Some(self.name(id));
        }
        // An id would take a group's pods to the queue of another group that has it too.
        let spark = || SPARK_ID.of(meta).filter(|_| intended != IntendedScheduler::Volcano);
        let id = intended.read(YUNIKORN_ID, BARE_ID, meta).or_else(spark)?;
        match id.strip_suffix(UNIQUE_SUFFIX) {
            Some(stem) => Some(format!("{stem}-{}", meta.uid).into()),
            None => (!is_generated(id, &meta.namespace)).then(|| self.name(id)),
        }
    }

    fn charge(&self, meta: &Meta) -> Option<Charge> {
        let queue = CHARGED_QUEUE.of(meta)?.parse().ok()?;
        let partition = CHARGED_PARTITION.of(meta).unwrap_or(PartitionSettings::DEFAULT_NAME);
        Some(Charge::new(self.name(partition), queue))
    }
}

/// YuniKorn's webhook gives this id to all the pods of a namespace that have none. Taken at its word, it
/// would send them all to the queue of the first.
fn is_generated(id: &str, namespace: &str) -> bool {
    id.starts_with("yunikorn-") && id == generated_id(namespace)
}

pub(super) fn generated_id(namespace: &str) -> String {
    let mut id = format!("yunikorn-{namespace}-autogen");
    id.truncate(id.floor_char_boundary(LONGEST_LABEL_VALUE));
    id
}

fn user(json: &str) -> Option<User> {
    #[derive(Deserialize)]
    struct Info {
        user: Text,
        #[serde(default, deserialize_with = "null_as_default")]
        groups: Vec<Text>,
    }
    let Info { user, groups } = serde_json::from_str(json).ok()?;
    let groups = groups.iter().filter(|group| !group.is_empty()).map(|group| group.as_str().into());
    (!user.is_empty()).then(|| User::new(UserName::from(user.as_str()), groups.collect()))
}
