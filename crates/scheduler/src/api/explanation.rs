//! What a question about a pod is, and what comes back.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::{Name, Pod};
use bayplan_objects::{Principal, QueuePath};
use bayplan_resources::{Amount, Limit, ResourceName};

use super::action::{Eviction, WaitReason};
use super::gang::GangKey;
use super::remedy::Suggestion;
use super::submission::Charge;

/// Names a pod or, if there is none of that name, a gang or a [workload](crate::Submission::workload).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subject {
    /// Its namespace.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
}

impl Subject {
    /// What is called `name` in `namespace`.
    pub fn new(namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

/// Shows `namespace/name`.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The pods of a gang or a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Siblings {
    /// How many wait.
    pub waiting: usize,
    /// How many have a node.
    pub running: usize,
}

/// The loop knows nothing of that name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "no pod that waits, runs or was lately evicted is called {0} or belongs to a gang or workload of that name; check \
     the namespace"
)]
pub struct UnknownSubject(pub(crate) Subject);

/// Why a pod waits, or where it would go. If its gang has yet to start, that goes for all the members that must.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The pod. For a gang or a workload it is the first that waits.
    pub pod: Arc<Pod>,
    /// If a gang or a workload was asked about, how many of its pods wait and how many have a node.
    pub siblings: Option<Siblings>,
    /// Its gang.
    pub gang: Option<GangKey>,
    /// Where it is charged, if any queue takes it.
    pub charge: Option<Charge>,
    /// The loop's time.
    pub now: SystemTime,
    /// The one thing that keeps it waiting, if any does.
    pub cause: WaitCause,
    /// The same in words.
    pub message: String,
    /// The reason that it was last [told](crate::Report), while it waits.
    pub reason: Option<WaitReason>,
    /// Its eviction, or that of the pod which it replaces. Only a loop with a [desk](crate::Desk) remembers any.
    pub eviction: Option<PastEviction>,
    /// The node that it has, or would get.
    pub node: Option<Name>,
    /// How many waiting pods of its own sub-queue are tried before it.
    pub ahead: usize,
    /// The limit that has no room for it.
    pub limit: Option<LimitStanding>,
    /// Its queue's use and entitlement, in all and then in each flavor. Empty if no queue is configured.
    pub shares: Vec<ShareStanding>,
    /// How many nodes its partition has.
    pub nodes: usize,
    /// If no node would take it, which filter rules out how many.
    pub filters: Vec<FilterCount>,
    /// The node that comes closest.
    pub nearest_miss: Option<NearMiss>,
    /// Why evictions have not made room.
    pub preemption: Vec<String>,
    /// When it should start, where run times tell.
    pub estimated_start: Option<SystemTime>,
    /// Whether that rests on run times that were learnt, and not declared.
    pub is_estimate_learnt: bool,
    /// The changes that a trial has shown to let it start, the smallest first.
    pub remedies: Vec<Suggestion>,
    /// The best nodes for it, best first. A pod that runs is taken off its own for this.
    pub ranking: Vec<ScoredNode>,
    /// Whether the search for remedies was cut short.
    pub is_partial: bool,
}

/// An eviction that has been ordered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PastEviction {
    /// When.
    pub time: SystemTime,
    /// Of which pod, for whom and why.
    pub eviction: Eviction,
}

/// What keeps a pod waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitCause {
    /// Nothing: it is on a node.
    Running,
    /// Nothing: it has been evicted, and is leaving or gone.
    Evicted,
    /// Nothing: it has a node, and is being bound.
    Starting,
    /// Nothing: it is next, and a node would take it.
    Placeable,
    /// Other work goes first.
    PlaceInLine,
    /// A scheduling gate, or another PreEnqueue plugin.
    Gate,
    /// It asks for something that cannot be honoured.
    Unsupported,
    /// Its queue is missing, closed, paused or not open to it.
    Queue,
    /// Its gang lacks members, or has yet to be declared or admitted.
    Gang,
    /// A limit of its queue, user or group.
    Limit,
    /// The room that it would fit in is held for other work.
    HeldRoom,
    /// Other pods are leaving for it.
    Evictions,
    /// The filters rule out every node.
    Nodes,
    /// A plugin, an extender or a bind has failed or turned it down.
    Setback,
    /// It names another scheduler.
    OtherScheduler,
    /// The loop has yet to hear of all that exists, as on a standby.
    NotDeciding,
}

/// A limit, and what counts against it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LimitStanding {
    /// The queue that it covers.
    pub queue: QueuePath,
    /// Whose it is, unless it is the queue's own.
    pub principal: Option<Principal>,
    /// What it limits; `None` for running applications.
    pub resource: Option<ResourceName>,
    /// The most that it allows.
    pub limit: u128,
    /// What is on nodes.
    pub used: u128,
    /// What is held for other work.
    pub held: u128,
    /// What is counted for work that goes first.
    pub ahead: u128,
    /// What the pod, or its gang, asks for.
    pub requested: u128,
}

impl LimitStanding {
    /// The least limit that would have room.
    pub fn needed(&self) -> u128 {
        [self.held, self.ahead, self.requested].into_iter().fold(self.used, u128::saturating_add)
    }
}

/// What a queue uses, is entitled to and may have.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShareStanding {
    /// The flavor that the figures are for; `None` for all nodes.
    pub flavor: Option<Name>,
    /// What counts toward its share.
    pub used: Amount,
    /// What it is entitled to now.
    pub entitled: Limit,
    /// What it is guaranteed.
    pub guaranteed: Amount,
    /// The part of that which is never lent. A flavor has none.
    pub reserved: Amount,
    /// The most that it may have.
    pub max: Limit,
}

/// The nodes that one filter is the first to rule out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FilterCount {
    /// The plugin; `None` where the loop itself rules them out.
    pub plugin: Option<&'static str>,
    /// How many.
    pub nodes: usize,
    /// What it says, and of how many.
    pub reasons: Vec<(String, usize)>,
}

/// The node that lacks the least.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NearMiss {
    /// Its name.
    pub node: Name,
    /// What each plugin that rules it out says.
    pub objections: Vec<(&'static str, String)>,
    /// How much more would have to be free on it.
    pub lacks: Amount,
}

/// A node that passes the filters.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScoredNode {
    /// Its name.
    pub node: Name,
    /// The weighted points of each Score plugin.
    pub points: Vec<(&'static str, u32)>,
}
