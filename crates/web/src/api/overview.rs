//! The cluster in a few figures.

use std::collections::BTreeMap;

use bayplan_scheduler::PodState;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Freshness, ReasonCount, Resources, Room, resources};
use crate::{Monitor, Role, View};

/// The cluster in a few figures.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Overview {
    /// Bayplan's version.
    pub version: String,
    /// What becomes of this process's decisions.
    pub role: Role,
    /// Whether it decides now.
    pub deciding: bool,
    /// Whether this answer, and those of the other routes, are current.
    #[serde(default)]
    pub freshness: Freshness,
    /// The scheduler's time.
    pub time: String,
    /// How many nodes are in use.
    pub nodes: usize,
    /// How many pods are on nodes, whoever put them there.
    pub running: usize,
    /// How many wait.
    pub waiting: usize,
    /// Those that have been told why, by reason.
    pub reasons: Vec<ReasonCount>,
    /// The partitions, by name.
    pub partitions: Vec<PartitionTotals>,
    /// The node labels that divide the nodes into groups, the coarsest first.
    pub topology_keys: Vec<String>,
    /// The warnings that still stand.
    pub warnings: Vec<String>,
    /// Whether the reader may see only the jobs of their own namespaces, and totals.
    #[serde(default)]
    pub restricted: bool,
}

impl Overview {
    /// Warnings name other teams' objects.
    pub(crate) fn restrict(&mut self) {
        (self.topology_keys, self.warnings, self.restricted) = (Vec::new(), Vec::new(), true);
    }
}

/// One pool of nodes.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PartitionTotals {
    /// Its name.
    pub name: String,
    /// How many nodes it has.
    pub nodes: usize,
    /// What they offer.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub capacity: Resources,
    /// What is used and free on them.
    #[serde(default)]
    pub room: Room,
    /// What its queues share: without the idle room of cordoned and not-ready nodes, and other schedulers' pods.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub usable: Resources,
    /// What its queues use.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub used: Resources,
    /// What they wait for.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub waiting: Resources,
    /// What stands idle because it is held for waiting work.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub held: Resources,
}

impl View {
    /// The answer of `/ws/v1/overview`.
    pub(crate) fn overview(&self, monitor: &Monitor) -> Overview {
        let (role, deciding) = (monitor.link.role(), self.survey.stats.is_synced);
        let (mut reasons, mut waiting) = (BTreeMap::<_, usize>::new(), 0);
        for entry in &self.survey.pods {
            waiting += usize::from(matches!(entry.state, PodState::New | PodState::Waiting { .. }));
            if let PodState::Waiting { reason, .. } = &entry.state {
                *reasons.entry(*reason).or_default() += 1;
            }
        }
        let partitions = self.cluster.partitions().into_iter().map(|partition| {
            let (nodes, totals) = (partition.node_totals(), partition.root().totals());
            let is_here = |position| self.partition_name(position).as_str() == partition.name().as_str();
            PartitionTotals {
                name: partition.name().to_string(),
                nodes: nodes.present,
                capacity: resources(nodes.capacity.iter()),
                room: Room::of(self.loaded_nodes().filter(|(entry, _)| is_here(entry.partition))),
                usable: resources(partition.root().entitled().iter()),
                used: resources(totals.allocated.amount.iter()),
                waiting: resources(totals.pending.amount.iter()),
                held: resources(partition.held().iter()),
            }
        });
        Overview {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            role,
            deciding,
            freshness: Freshness::of(monitor, role, deciding),
            time: self.time(),
            nodes: self.survey.nodes.len(),
            running: self.survey.pods.len() - waiting,
            waiting,
            reasons: reasons
                .into_iter()
                .map(|(reason, count)| ReasonCount { reason: reason.as_str().to_owned(), count })
                .collect(),
            partitions: partitions.collect(),
            topology_keys: self.topology_keys(),
            warnings: self.survey.warnings.iter().map(ToString::to_string).collect(),
            restricted: false,
        }
    }
}
