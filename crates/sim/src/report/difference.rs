//! What a change would do: two simulations side by side.

use std::collections::BTreeMap;

use bayplan_framework::model::Name;
use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::share_changes::{flavor_changes, share_changes};
use super::{EvictedPod, FlavorChange, PassedOver, PodPhase, PodResult, ReplayResult, Report, ShareChange};
use crate::Outcome;

/// How a changed cluster ends, against how today's does. It serializes as JSON and displays as text.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Difference {
    /// The cluster as it is.
    pub today: Side,
    /// The cluster with the changes.
    pub changed: Side,
    /// The pods that start only with the changes.
    pub starts: Vec<PodResult>,
    /// The pods that wait only with the changes, new ones among them.
    pub waits: Vec<PodResult>,
    /// The pods that are evicted only with the changes.
    pub evicted: Vec<EvictedPod>,
    /// The pods that are evicted only without them.
    pub spared: Vec<EvictedPod>,
    /// The pods that have to leave a node that is drained.
    pub drained: Vec<DrainedPod>,
    /// The queues whose entitlement, use or reserved room differs.
    pub shares: Vec<ShareChange>,
    /// The queues whose figures on the nodes of a flavor differ.
    pub flavor_shares: Vec<FlavorChange>,
    /// How many objects of each kind played no part, those among the changes included.
    pub skipped: BTreeMap<String, usize>,
    /// The workloads that bring no pod, likewise.
    pub passed_over: Vec<PassedOver>,
    /// What may make the result differ from a real cluster's. The text leaves these to the caller.
    pub warnings: Vec<String>,
}

/// How one of the two simulations ends.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Side {
    /// How many nodes are in use.
    pub nodes: usize,
    /// How many pods are on nodes.
    pub running: usize,
    /// How many wait.
    pub waiting: usize,
    /// How many were evicted.
    pub evicted: usize,
    /// What the waiting pods need, if the caller has [asked](Outcome::nodes_needed).
    pub nodes_needed: Option<NodesNeeded>,
    /// The figures over time, if it was a replay.
    pub replay: Option<ReplayResult>,
}

/// The further nodes with which the waiting pods start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NodesNeeded {
    /// How many of each kind.
    pub nodes: Vec<NodeCount>,
    /// How many pods start with them.
    pub helped: usize,
    /// How many wait all the same: for a limit, a gate or their gang, or for a kind of node that the cluster lacks.
    pub unhelped: usize,
}

/// Some nodes of one kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NodeCount {
    /// The node that they are copies of.
    pub like: Name,
    /// How many.
    pub count: usize,
}

/// A pod that was on a node that is drained.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DrainedPod {
    /// Its namespace.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
    /// The node that it leaves.
    pub from: Name,
    /// The node that its replacement gets.
    pub to: Option<Name>,
    /// Whether it has no controller, and so no replacement.
    pub lost: bool,
}

impl Difference {
    /// Pods are matched by namespace and name.
    pub fn between(today: &Outcome, changed: &Outcome) -> Self {
        let (old, new) = (&today.report, &changed.report);
        let [before, after] = [old, new].map(|report| -> HashMap<_, _> {
            report.pods.iter().map(|pod| ((&pod.namespace, &pod.name), pod)).collect()
        });
        let was = |pod: &PodResult, test: fn(&PodResult) -> bool| {
            before.get(&(&pod.namespace, &pod.name)).is_some_and(|earlier| test(earlier))
        };
        let starts = new.pods.iter().filter(|pod| {
            pod.node.is_some() && !pod.already_bound && !was(pod, |earlier| earlier.node.is_some())
        });
        let waits = new.pods.iter().filter(|pod| {
            pod.phase == PodPhase::Pending && !was(pod, |earlier| earlier.phase == PodPhase::Pending)
        });
        let drained = changed.manifests.drained.iter().map(|pod| DrainedPod {
            to: after.get(&(&pod.namespace, &pod.name)).and_then(|moved| moved.node.clone()),
            ..pod.clone()
        });
        let moved: HashSet<_> =
            changed.manifests.drained.iter().map(|pod| (&pod.namespace, &pod.name)).collect();
        let mut spared = only_in(&old.evicted, &new.evicted);
        spared.retain(|pod| !moved.contains(&(&pod.namespace, &pod.name)));
        let mut warnings = [old.warnings.clone(), new.warnings.clone()].concat();
        let mut seen = HashSet::default();
        warnings.retain(|warning| seen.insert(warning.clone()));
        Self {
            today: Side::of(old),
            changed: Side::of(new),
            starts: starts.cloned().collect(),
            waits: waits.cloned().collect(),
            evicted: only_in(&new.evicted, &old.evicted),
            spared,
            drained: drained.collect(),
            shares: share_changes([old, new]),
            flavor_shares: flavor_changes([old, new]),
            skipped: new.skipped.clone(),
            passed_over: new.passed_over.clone(),
            warnings,
        }
    }
}

impl Side {
    fn of(report: &Report) -> Self {
        let count = |phase| report.pods.iter().filter(|pod| pod.phase == phase).count();
        Self {
            nodes: report.nodes,
            running: count(PodPhase::Running),
            waiting: count(PodPhase::Pending),
            evicted: report.evicted.len(),
            nodes_needed: None,
            replay: report.replay.clone(),
        }
    }
}

fn only_in(evicted: &[EvictedPod], others: &[EvictedPod]) -> Vec<EvictedPod> {
    let others: HashSet<_> = others.iter().map(|pod| (&pod.namespace, &pod.name)).collect();
    evicted.iter().filter(|pod| !others.contains(&(&pod.namespace, &pod.name))).cloned().collect()
}
