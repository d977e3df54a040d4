//! Pod affinity and spread restated as plain scans over every pod. Both of the engine's paths read the same running
//! counts, so comparing the paths would not catch a wrong count.

use std::collections::{BTreeMap, BTreeSet};

use bayplan_framework::model::{Enforcement, Name, Pod, PodAffinityTerm, SpreadConstraint};
use bayplan_framework::snapshot::{NodeView, PlacedPod, Snapshot};
use bayplan_framework::testing::HOSTNAME;

fn selects(term: &PodAffinityTerm, pod: &Pod, cluster: &Snapshot) -> bool {
    term.selector.matches(&pod.labels)
        && term.covers(&pod.namespace, || cluster.namespace_labels(&pod.namespace))
}

fn is_near(other: PlacedPod<'_>, node: NodeView<'_>, key: &str) -> bool {
    node.labels.get(key).is_some() && node.labels.get(key) == other.host().labels.get(key)
}

pub(crate) fn affinity_admits(pod: &Pod, node: NodeView<'_>, cluster: &Snapshot) -> bool {
    let needs = &pod.shape.pod_affinity.required;
    let is_needed = |other: &Pod| needs.iter().all(|term| selects(term, other, cluster));
    let friends: Vec<_> = cluster.pods().filter(|other| is_needed(other)).collect();
    let is_anywhere = |other: &PlacedPod<'_>| {
        needs.iter().any(|term| other.host().labels.get(&term.topology_key).is_some())
    };
    let is_first = is_needed(pod) && !friends.iter().any(is_anywhere);
    let clashes = |owner: &Pod, target: &Pod, other| {
        let mut terms = owner.shape.pod_anti_affinity.required.iter();
        terms.any(|term| is_near(other, node, &term.topology_key) && selects(term, target, cluster))
    };
    needs.iter().all(|term| {
        let key = &term.topology_key;
        node.labels.get(key).is_some() && (is_first || friends.iter().any(|other| is_near(*other, node, key)))
    }) && !cluster.pods().any(|other| clashes(pod, &other, other) || clashes(&other, pod, other))
}

#[expect(clippy::cast_possible_truncation)]
pub(crate) fn affinity_points(pod: &Pod, feasible: &[NodeView<'_>], cluster: &Snapshot) -> Vec<u32> {
    let pull = |owner: &Pod, target: &Pod, other, node, hard: i32| {
        let (near, far) = (&owner.shape.pod_affinity, &owner.shape.pod_anti_affinity);
        let terms = near.required.iter().map(|term| (term, hard));
        let terms =
            terms.chain(near.preferred.iter().map(|weighted| (&weighted.term, i32::from(weighted.weight))));
        let terms =
            terms.chain(far.preferred.iter().map(|weighted| (&weighted.term, -i32::from(weighted.weight))));
        let applying = terms
            .filter(|(term, _)| is_near(other, node, &term.topology_key) && selects(term, target, cluster));
        applying.map(|(_, weight)| weight).sum::<i32>()
    };
    let raw_of = |node| {
        cluster
            .pods()
            .map(|other| pull(pod, &other, other, node, 0) + pull(&other, pod, other, node, 1))
            .sum()
    };
    let raw: Vec<i32> = feasible.iter().copied().map(raw_of).collect();
    let (min, max) = (*raw.iter().min().unwrap(), *raw.iter().max().unwrap());
    let points = |raw: &i32| {
        if max > min { (100.0 * (f64::from(raw - min) / f64::from(max - min))) as i32 } else { 0 }
    };
    raw.iter().map(|raw| points(raw).cast_unsigned()).collect()
}

fn peers_on(pod: &Pod, constraint: &SpreadConstraint, node: NodeView<'_>) -> u32 {
    let counts = |other: &PlacedPod<'_>| {
        let selector = &constraint.selector;
        other.namespace == pod.namespace
            && !other.is_terminating()
            && !selector.is_empty()
            && selector.matches(&other.labels)
    };
    node.pods().filter(counts).count().try_into().unwrap()
}

fn of_kind(pod: &Pod, kind: Enforcement) -> impl Iterator<Item = &SpreadConstraint> {
    pod.shape.spread.iter().filter(move |constraint| constraint.enforcement == kind)
}

fn has_keys(pod: &Pod, kind: Enforcement, node: NodeView<'_>) -> bool {
    of_kind(pod, kind).all(|constraint| node.labels.get(&constraint.topology_key).is_some())
}

fn domain_counts(pod: &Pod, constraint: &SpreadConstraint, cluster: &Snapshot) -> BTreeMap<Name, u32> {
    let mut counts = BTreeMap::new();
    for node in cluster.nodes() {
        let is_tolerated =
            node.taints.iter().all(|taint| !taint.is_hard() || taint.is_tolerated_by(&pod.shape.tolerations));
        if has_keys(pod, constraint.enforcement, node)
            && (!constraint.honors_node_affinity || pod.shape.node_affinity.admits(&node))
            && (!constraint.honors_taints || is_tolerated)
        {
            *counts.entry(node.labels.get(&constraint.topology_key).unwrap().clone()).or_default() +=
                peers_on(pod, constraint, node);
        }
    }
    counts
}

pub(crate) fn spread_admits(pod: &Pod, node: NodeView<'_>, cluster: &Snapshot) -> bool {
    has_keys(pod, Enforcement::DoNotSchedule, node)
        && of_kind(pod, Enforcement::DoNotSchedule).all(|constraint| {
            let counts = domain_counts(pod, constraint, cluster);
            let lowest = if counts.len() < constraint.min_domains as usize {
                0
            } else {
                *counts.values().min().unwrap()
            };
            let here = counts.get(node.labels.get(&constraint.topology_key).unwrap()).copied().unwrap_or(0);
            here + u32::from(constraint.selector.matches(&pod.labels)) <= lowest + constraint.max_skew
        })
}

/// For a pod with soft constraints of its own.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, clippy::cast_precision_loss)]
pub(crate) fn spread_points(pod: &Pod, feasible: &[NodeView<'_>], cluster: &Snapshot) -> Vec<u32> {
    let soft = Enforcement::ScheduleAnyway;
    let scored: Vec<_> = feasible.iter().filter(|node| has_keys(pod, soft, **node)).collect();
    let cost = |node: NodeView<'_>, constraint: &SpreadConstraint| {
        let key = &constraint.topology_key;
        let domains = scored.iter().map(|node| node.labels.get(key)).collect::<BTreeSet<_>>().len();
        let in_domain = || {
            domain_counts(pod, constraint, cluster).get(node.labels.get(key).unwrap()).copied().unwrap_or(0)
        };
        let pods = if *key == HOSTNAME { peers_on(pod, constraint, node) } else { in_domain() };
        f64::from(pods) * ((domains + 2) as f64).ln() + f64::from(constraint.max_skew - 1)
    };
    let raw_of = |node| {
        has_keys(pod, soft, node)
            .then(|| of_kind(pod, soft).map(|constraint| cost(node, constraint)).sum::<f64>().round() as u32)
    };
    let raw: Vec<_> = feasible.iter().copied().map(raw_of).collect();
    let (min, max) = (raw.iter().flatten().min().unwrap_or(&0), raw.iter().flatten().max().unwrap_or(&0));
    raw.iter()
        .map(|raw| raw.map_or(0, |raw| (100 * (max + min - raw)).checked_div(*max).unwrap_or(100)))
        .collect()
}
