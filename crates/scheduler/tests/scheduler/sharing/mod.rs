//! Partitions, queues, applications and limits.

mod backlog;
mod charges;
mod constrained;
mod declared;
mod entitlements;
mod fairness;
mod flavors;
mod limits;
mod node_classes;

mod order;
mod partitions;
mod placement;
mod properties;
mod random_changes;
mod reasons;
mod reload;
mod reserved;
mod water_filling;

use bayplan_framework::model::PreemptionPolicy;
use bayplan_framework::testing::{node, pod};
use bayplan_scheduler::{Channel, Event};

use crate::harness::{TestCluster, TestPod, partition, queues, rule, seeds};

/// A pod that evicts nobody.
fn job(name: &str, requests: &str) -> TestPod {
    pod(name, requests).spec(|spec| spec.preemption_policy = PreemptionPolicy::Never).into()
}
