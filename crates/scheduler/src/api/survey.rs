//! A copy of what only the loop knows of pods, nodes and holds. It shares all that it can, so that the loop is kept
//! for some tens of nanoseconds a pod, and the reader does the rest.

use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::{Name, Node, Pod};
use bayplan_framework::profile::ProfileSpec;
use bayplan_objects::Application;
use bayplan_resources::Amount;

use super::action::WaitReason;
use super::gang::Membership;
use super::settings::PartitionSettings;
use super::stats::Stats;

/// The pods, nodes and holds at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survey {
    /// The loop's time.
    pub time: SystemTime,
    /// Its counts.
    pub stats: Stats,
    /// The pods that wait for it, and all that are on nodes, in no particular order.
    pub pods: Vec<PodEntry>,
    /// The nodes in use, in no particular order.
    pub nodes: Vec<NodeEntry>,
    /// What is held for waiting work, the oldest first.
    pub holds: Vec<HoldEntry>,
    /// The settings of each partition. Their queues are left out, since the shared objects have them.
    pub partitions: Vec<PartitionSettings>,
    /// The profiles.
    pub profiles: Vec<ProfileSpec>,
    /// The [warnings](crate::Action::Warn) that still stand.
    pub warnings: Vec<Name>,
}

/// One pod.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PodEntry {
    /// The pod.
    pub pod: Arc<Pod>,
    /// Its application, unless it is another scheduler's or no queue takes it.
    pub application: Option<Arc<Application>>,
    /// Its partition, in the [survey's list](Survey::partitions), if it has an application.
    pub partition: Option<usize>,
    /// The workload that it is part of.
    pub workload: Option<Name>,
    /// Its gang.
    pub gang: Option<Arc<Membership>>,
    /// Whether it belongs to one node.
    pub is_node_agent: bool,
    /// How far it has come.
    pub state: PodState,
    /// When the loop first knew it to wait, or to be on its node.
    pub since: SystemTime,
}

/// How far a pod has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodState {
    /// It has yet to be tried.
    New,
    /// It has been told why it waits.
    #[non_exhaustive]
    Waiting {
        /// The kind of cause.
        reason: WaitReason,
        /// The cause in words.
        message: Name,
        /// When it should have room, if that is known.
        estimated_start: Option<SystemTime>,
    },
    /// It is being bound to this node.
    Starting(Name),
    /// It is on [its node](Pod::node).
    Bound,
}

/// One node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeEntry {
    /// The node.
    pub node: Arc<Node>,
    /// Its partition, in the [survey's list](Survey::partitions).
    pub partition: usize,
    /// Whether it gets no pods for now, because it has kept rejecting them.
    pub is_avoided: bool,
}

/// All that is held for one pod, or for the members of a gang that start together.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HoldEntry {
    /// Why it is held.
    pub kind: HoldKind,
    /// The first of the pods. It may be one that the loop has made up, for a member that is yet to come.
    pub holder: PodEntry,
    /// Each pod's size, and its node unless only a part of its limits is held.
    pub spots: Vec<(Arc<Amount>, Option<Name>)>,
    /// When the room should be free.
    pub estimated_start: Option<SystemTime>,
}

/// Why room is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HoldKind {
    /// The work has waited, and takes room as it frees up.
    Reservation,
    /// Pods have been evicted for the work, and are leaving.
    Preemption,
    /// It is for a member of a gang that has started.
    Member,
    /// A gang has been admitted with this much of its limits.
    Admission,
}

impl PodEntry {
    /// The node that it is on, or is being bound to.
    pub fn node(&self) -> Option<&Name> {
        if let PodState::Starting(node) = &self.state { Some(node) } else { self.pod.node.as_ref() }
    }
}
