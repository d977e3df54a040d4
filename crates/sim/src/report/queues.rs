//! The partitions and queues as a simulation leaves them.

use bayplan_framework::model::Name;
use bayplan_objects::{
    FlavorReport, FlavorSettings, Partition, QueueOrigin, QueueReport, QueueSettings, QueueState,
};
use bayplan_resources::{Amount, Limit};
use serde::{Serialize, Serializer};

/// A pool of nodes, and its queue tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PartitionResult {
    /// Its name.
    pub name: Name,
    /// How many nodes it has.
    pub nodes: usize,
    /// Its queues, depth first from `root`, with siblings by name.
    pub queues: Vec<QueueResult>,
}

/// A queue, with all that lies below it. Resources serialize as thousandths of cpu and of device classes, and
/// bytes or whole units of the others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct QueueResult {
    /// Its full path.
    pub path: Name,
    /// Whether a file or an object defines it, rather than a pod's need.
    pub configured: bool,
    /// Whether it takes work.
    #[serde(serialize_with = "state")]
    pub state: QueueState,
    /// Its weight among its siblings.
    pub weight: Option<u32>,
    /// What it is entitled to, whatever the others want.
    #[serde(serialize_with = "amount")]
    pub guaranteed: Amount,
    /// The part of that which is never lent.
    #[serde(serialize_with = "amount")]
    pub reserved: Amount,
    /// The most that it may have.
    #[serde(serialize_with = "limit")]
    pub max: Limit,
    /// What it is entitled to in the end. For `root` that is the partition's usable capacity.
    #[serde(serialize_with = "limit")]
    pub entitled: Limit,
    /// What its pods on nodes request.
    #[serde(serialize_with = "amount")]
    pub used: Amount,
    /// What its waiting pods request.
    #[serde(serialize_with = "amount")]
    pub waiting: Amount,
    /// How many of its applications have a pod on a node.
    pub running_applications: usize,
    /// Its figures on the nodes of each configured flavor, in the order of the settings.
    pub flavors: Vec<FlavorResult>,
}

/// A queue's figures on the nodes of one flavor, in the units of a [`QueueResult`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FlavorResult {
    /// The flavor's name.
    pub name: Name,
    /// What the queue is entitled to there, whatever it has elsewhere.
    #[serde(serialize_with = "amount")]
    pub guaranteed: Amount,
    /// The most that it may have there.
    #[serde(serialize_with = "limit")]
    pub max: Limit,
    /// What it is entitled to there in the end. For `root` that is the usable capacity of those nodes.
    #[serde(serialize_with = "limit")]
    pub entitled: Limit,
    /// What counts toward its share there.
    #[serde(serialize_with = "amount")]
    pub used: Amount,
}

impl FlavorResult {
    fn of(flavor: FlavorReport, queue: &QueueSettings) -> Self {
        let FlavorSettings { guaranteed, max, .. } =
            queue.flavors.get(&*flavor.name).cloned().unwrap_or_default();
        Self { name: (*flavor.name).into(), guaranteed, max, entitled: flavor.entitled, used: flavor.used }
    }
}

impl PartitionResult {
    pub(crate) fn of(partition: &Partition) -> Self {
        Self {
            name: partition.name().as_str().into(),
            nodes: partition.node_totals().present,
            queues: partition.queue_tree().into_iter().map(QueueResult::of).collect(),
        }
    }
}

impl QueueResult {
    fn of(queue: QueueReport) -> Self {
        Self {
            path: queue.path.as_str().into(),
            configured: queue.origin == QueueOrigin::Configured,
            state: queue.state,
            weight: queue.settings.weight,
            guaranteed: queue.settings.guaranteed.clone(),
            reserved: queue.settings.reserved.clone(),
            max: queue.settings.max.clone(),
            entitled: queue.entitled,
            used: queue.totals.allocated.amount,
            waiting: queue.totals.pending.amount,
            running_applications: queue.running_applications,
            flavors: queue
                .flavors
                .into_iter()
                .map(|flavor| FlavorResult::of(flavor, &queue.settings))
                .collect(),
        }
    }

    pub(super) fn state_name(state: QueueState) -> &'static str {
        match state {
            QueueState::Active => "open",
            QueueState::Stopped => "closed",
            _ => "draining",
        }
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde sets the signature")]
fn state<S: Serializer>(state: &QueueState, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(QueueResult::state_name(*state))
}

fn amount<S: Serializer>(amount: &Amount, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(amount.iter())
}

fn limit<S: Serializer>(limit: &Limit, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(limit.iter())
}
