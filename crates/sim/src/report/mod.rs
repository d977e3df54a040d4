//! What a simulation ends with.

mod queue_table;
mod queues;
mod text;

use std::collections::BTreeMap;

use bayplan_framework::model::Name;
use bayplan_framework::snapshot::Snapshot;
use bayplan_resources::{Amount, ResourceName};
use bayplan_scheduler::WaitReason;
use serde::{Serialize, Serializer};

pub use self::queues::{PartitionResult, QueueResult};

/// The cluster once nothing changes any more. It serializes as the JSON report and displays as the text one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The pods that run or wait, in the order of the input.
    pub pods: Vec<PodResult>,
    /// The pods that made room for others, in the order of their going.
    pub evicted: Vec<EvictedPod>,
    /// How many nodes were in use.
    pub nodes: usize,
    /// How full those nodes are.
    pub resources: Vec<ResourceUsage>,
    /// The partitions and their queues, by name.
    pub partitions: Vec<PartitionResult>,
    /// How many objects of each kind played no part.
    pub skipped: BTreeMap<String, usize>,
    /// What may make the result differ from a real cluster's. The text report leaves these to the caller.
    pub warnings: Vec<String>,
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
    /// Why it waits, in words.
    pub message: Option<Name>,
    /// The kind of cause for which it waits.
    #[serde(serialize_with = "reason")]
    pub reason: Option<WaitReason>,
    /// The partition of its queue.
    pub partition: Option<Name>,
    /// The full path of the queue that it is charged to; `None` if no queue takes it.
    pub queue: Option<Name>,
    /// The names of its DRA devices. A pod that claims any waits, so there are none.
    pub devices: Vec<Name>,
    /// The workload that it belongs to, such as `Deployment/web`.
    pub workload: Option<Name>,
    /// Whether the input gave its node.
    pub already_bound: bool,
}

/// A pod that made room for another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct EvictedPod {
    /// Its namespace.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
    /// The node that it left.
    pub node: Name,
    /// Which pod it made room for.
    pub message: Name,
}

/// One resource over all nodes: millicores of cpu, and bytes or whole units of the others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ResourceUsage {
    /// The resource.
    pub name: ResourceName,
    /// What the pods on the nodes request.
    pub requested: u128,
    /// What the nodes offer.
    pub allocatable: u128,
}

impl ResourceUsage {
    pub(crate) fn of(snapshot: &Snapshot) -> Vec<Self> {
        let requested: Amount = snapshot.nodes().map(bayplan_framework::snapshot::NodeView::requested).sum();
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
