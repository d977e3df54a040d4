//! What a simulation ends with.

mod difference;
mod difference_text;
mod queue_table;
mod queues;
mod replay;
mod replay_text;
mod share_changes;
mod text;

use std::collections::BTreeMap;
use std::time::Duration;

use bayplan_framework::model::{Lifecycle, Name};
use bayplan_framework::snapshot::{NodeView, Snapshot};
use bayplan_resources::{Amount, ResourceName};
use bayplan_scheduler::{EvictionCause, WaitReason};
use serde::{Serialize, Serializer};

pub use self::difference::{Difference, DrainedPod, NodeCount, NodesNeeded, Side};
pub use self::queues::{FlavorResult, PartitionResult, QueueResult};
pub(crate) use self::replay::Job;
pub use self::replay::{JobSize, QueueWaits, ReplayResult, SizeWaits, Utilisation, Waits};
pub use self::share_changes::{FlavorChange, ShareChange};

/// The cluster once nothing changes any more. It serializes as the JSON report and displays as the text one.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    /// The pods that run, wait or have ended, in the order of the input.
    pub pods: Vec<PodResult>,
    /// The evictions, in order.
    pub evicted: Vec<EvictedPod>,
    /// The evictions that a [dry run](bayplan_scheduler::EvictionMode::DryRun) left undone, in order.
    pub withheld: Vec<EvictedPod>,
    /// How many nodes were in use.
    pub nodes: usize,
    /// How full those nodes are.
    pub resources: Vec<ResourceUsage>,
    /// The partitions and their queues, by name.
    pub partitions: Vec<PartitionResult>,
    /// The figures over time, if it was a replay.
    pub replay: Option<ReplayResult>,
    /// How many objects of each kind played no part.
    pub skipped: BTreeMap<String, usize>,
    /// The workloads that bring no pod, other than those of a dump.
    pub passed_over: Vec<PassedOver>,
    /// What may make the result differ from a real cluster's. The text report leaves these to the caller.
    pub warnings: Vec<String>,
}

/// A workload that is in the input, and plays no part in the result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PassedOver {
    /// Such as `Job shop/import`.
    pub object: String,
    /// Why, and what would have it count.
    pub reason: &'static str,
}

/// Where a pod runs, or why it waits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodResult {
    /// Its namespace.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
    /// Its node; `None` if it waits.
    pub node: Option<Name>,
    /// What has become of it.
    pub phase: PodPhase,
    /// Why it waits or was failed, in words.
    pub message: Option<Name>,
    /// The kind of cause for which it waits.
    #[serde(serialize_with = "reason")]
    pub reason: Option<WaitReason>,
    /// The partition of its queue.
    pub partition: Option<Name>,
    /// The full path of the queue that it is charged to; `None` if no queue takes it.
    pub queue: Option<Name>,
    /// The names of its DRA devices, each within its pool.
    pub devices: Vec<Name>,
    /// The workload that it belongs to, such as `Deployment/web`.
    pub workload: Option<Name>,
    /// Whether the input gave its node.
    pub already_bound: bool,
    /// How far into a replay it was first created.
    #[serde(serialize_with = "optional_seconds")]
    pub arrival: Option<Duration>,
    /// How far into a replay its last run began.
    #[serde(serialize_with = "optional_seconds")]
    pub start: Option<Duration>,
    /// How far into a replay it ended.
    #[serde(serialize_with = "optional_seconds")]
    pub end: Option<Duration>,
    /// How often it was evicted and created again.
    pub restarts: u32,
}

/// Where a pod is in its life, under Kubernetes' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum PodPhase {
    /// It waits.
    Pending,
    /// It is on its node.
    Running,
    /// It has run for its run time.
    Succeeded,
    /// Its gang timed out, or it has run for as long as it did before it failed in the input.
    Failed,
}

/// A pod that had to leave its node, or would have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct EvictedPod {
    /// Its namespace.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
    /// The node that it left.
    pub node: Name,
    /// The kind of cause.
    #[serde(serialize_with = "cause")]
    pub cause: EvictionCause,
    /// Who took its place, and why.
    pub message: Name,
    /// The node that its replacement gets. A replay does not say.
    pub to: Option<Name>,
    /// Whether it has no controller, and so no replacement.
    pub lost: bool,
    /// How far into a replay it left.
    #[serde(serialize_with = "optional_seconds")]
    pub time: Option<Duration>,
    /// In a replay, how long it had run by then.
    #[serde(serialize_with = "optional_seconds")]
    pub ran: Option<Duration>,
}

/// One resource over all nodes: thousandths of a core or a device, and bytes or whole units of the others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ResourceUsage {
    /// The resource.
    pub name: ResourceName,
    /// What the pods on the nodes request. Room that is only held does not count.
    pub requested: u128,
    /// What the nodes offer.
    pub allocatable: u128,
}

impl ResourceUsage {
    pub(crate) fn of(snapshot: &Snapshot) -> Vec<Self> {
        let requested: Amount = (snapshot.nodes().flat_map(NodeView::pods))
            .filter(|placed| placed.lifecycle != Lifecycle::Expected)
            .map(|placed| &**placed.pod().shape.requests.actual())
            .sum();
        let allocatable: Amount = snapshot.nodes().map(|node| &node.facts().allocatable).sum();
        (allocatable.max_each(&requested).iter())
            .map(|(name, _)| Self {
                name: name.clone(),
                requested: requested.get(name),
                allocatable: allocatable.get(name),
            })
            .collect()
    }
}

#[expect(clippy::ref_option, clippy::trivially_copy_pass_by_ref, reason = "serde sets the signature")]
fn reason<S: Serializer>(reason: &Option<WaitReason>, serializer: S) -> Result<S::Ok, S::Error> {
    reason.map(WaitReason::as_str).serialize(serializer)
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde sets the signature")]
fn cause<S: Serializer>(cause: &EvictionCause, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(cause.as_str())
}

#[expect(clippy::ref_option, reason = "serde sets the signature")]
fn optional_seconds<S: Serializer>(duration: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    duration.map(|duration| duration.as_secs_f64()).serialize(serializer)
}
