//! The queue trees.

use bayplan_objects::{FlavorReport, QueueOrigin, QueueReport};
use bayplan_resources::{Amount, Limit, ResourceName};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Resources, resources};
use crate::View;

/// What each queue uses, is entitled to, may have and waits for.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Shares {
    /// The partitions, by name.
    pub partitions: Vec<PartitionShares>,
}

/// One partition's queues.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PartitionShares {
    /// Its name.
    pub name: String,
    /// How many nodes it has.
    pub nodes: usize,
    /// Its queues, depth first from `root`, with siblings by name.
    pub queues: Vec<QueueShare>,
}

/// A queue, with all that lies below it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct QueueShare {
    /// Its full path.
    pub path: String,
    /// Whether it takes work.
    pub state: QueueState,
    /// Whether a file or an object defines it, rather than a pod's need.
    pub configured: bool,
    /// Its weight among its siblings.
    pub weight: Option<u32>,
    /// What it is entitled to, whatever the others want.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub guaranteed: Resources,
    /// The part of that which is never lent.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, f64>)]
    pub reserved: Resources,
    /// What it is entitled to now. For `root` that is the partition's usable capacity.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub entitled: Resources,
    /// The most that it may have. It is not limited in other resources.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub max: Resources,
    /// What its pods on nodes request.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub used: Resources,
    /// How much of that is beyond what it is entitled to.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, f64>)]
    pub borrowed: Resources,
    /// What its waiting pods request.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub waiting: Resources,
    /// How many of its pods are on nodes.
    pub running_pods: usize,
    /// How many wait.
    pub waiting_pods: usize,
    /// Its figures on the nodes of each configured flavor, in the order of the settings.
    #[serde(default)]
    pub flavors: Vec<FlavorShare>,
}

/// A queue's figures on the nodes of one flavor.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FlavorShare {
    /// The flavor's name.
    pub name: String,
    /// What the queue is entitled to there, whatever it has elsewhere.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub guaranteed: Resources,
    /// What it is entitled to there now. For `root` that is the usable capacity of those nodes.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub entitled: Resources,
    /// The most that it may have there. It is not limited in other resources.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub max: Resources,
    /// What counts toward its share there.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub used: Resources,
    /// How much of that is beyond what it is entitled to there.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, f64>)]
    pub borrowed: Resources,
}

/// Whether a queue takes work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum QueueState {
    /// It does.
    Open,
    /// It starts nothing, and stays.
    Closed,
    /// It starts nothing, and goes once it is empty.
    Draining,
    /// Something that a later release has added.
    #[serde(other)]
    Unknown,
}

impl View {
    /// The answer of `/ws/v1/shares`.
    pub fn shares(&self) -> Shares {
        let partitions = self.cluster.partitions().into_iter().map(|partition| PartitionShares {
            name: partition.name().to_string(),
            nodes: partition.node_totals().present,
            queues: partition.queue_tree().iter().map(share).collect(),
        });
        Shares { partitions: partitions.collect() }
    }
}

fn share(queue: &QueueReport) -> QueueShare {
    let (settings, totals) = (&queue.settings, &queue.totals);
    QueueShare {
        path: queue.path.to_string(),
        state: match queue.state {
            bayplan_objects::QueueState::Active => QueueState::Open,
            bayplan_objects::QueueState::Stopped => QueueState::Closed,
            _ => QueueState::Draining,
        },
        configured: queue.origin == QueueOrigin::Configured,
        weight: settings.weight,
        guaranteed: resources(settings.guaranteed.iter()),
        reserved: resources(settings.reserved.iter()),
        entitled: resources(queue.entitled.iter()),
        max: resources(settings.max.iter()),
        used: resources(totals.allocated.amount.iter()),
        borrowed: borrowed(queue, &totals.allocated.amount, &queue.entitled),
        waiting: resources(totals.pending.amount.iter()),
        running_pods: totals.allocated.pods,
        waiting_pods: totals.pending.pods,
        flavors: queue.flavors.iter().map(|flavor| flavor_share(queue, flavor)).collect(),
    }
}

fn flavor_share(queue: &QueueReport, flavor: &FlavorReport) -> FlavorShare {
    let settings = queue.settings.flavors.get(&*flavor.name);
    FlavorShare {
        name: flavor.name.to_string(),
        guaranteed: resources(settings.iter().flat_map(|settings| settings.guaranteed.iter())),
        entitled: resources(flavor.entitled.iter()),
        max: resources(settings.iter().flat_map(|settings| settings.max.iter())),
        used: resources(flavor.used.iter()),
        borrowed: borrowed(queue, &flavor.used, &flavor.entitled),
    }
}

/// `root` has nobody to borrow from. Shares are rounded, so a thousandth more does not count.
fn borrowed(queue: &QueueReport, used: &Amount, entitled: &Limit) -> Resources {
    resources(entitled.iter().filter_map(|(name, units)| {
        let excess = used.get(name).saturating_sub(units);
        (excess > units / 1000 && *name != ResourceName::PODS && queue.path.parent().is_some())
            .then_some((name, excess))
    }))
}
