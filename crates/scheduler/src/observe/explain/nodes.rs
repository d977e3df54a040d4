//! What the filters and the scores make of the nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_framework::engine::{Cycle, Failure};
use bayplan_framework::internal::{CycleExt, FilterReport, RejectedBy, failed_filters, is_node_condition};
use bayplan_framework::model::{Pod, Uid};
use bayplan_framework::plugin::Code;
use bayplan_framework::snapshot::{NodeId, NodeView};
use bayplan_resources::{Amount, Share};

use crate::api::{FilterCount, NearMiss, ScoredNode};
use crate::decide::{Findings, FitError, try_start};
use crate::state::{State, Txn, Work};

/// In the search for the nearest miss, a node that is too small counts as so many more failed filters.
const TOO_SMALL_PENALTY: u32 = 2;
/// An unhealthy node counts as still more, since nobody should be advised to use it.
const UNHEALTHY_PENALTY: u32 = 4;
/// So many of the best nodes are shown with their scores.
const MOST_RANKED: usize = 5;

/// So many nodes that miss in different ways are kept.
const MOST_MISSES: usize = 4;

/// Why no node takes a pod.
pub(super) struct Examination {
    pub(super) pod: Arc<Pod>,
    pub(super) reports: Vec<FilterReport>,
    /// Of the nodes that the same filters rule out, the one that lacks least. The nearest comes first.
    pub(super) misses: Vec<NearMiss>,
    /// Whether every node has something against it that no eviction would mend.
    pub(super) is_hopeless: bool,
}

impl Examination {
    pub(super) fn counts(&self) -> Vec<FilterCount> {
        let count = |report: &FilterReport| FilterCount {
            plugin: if let RejectedBy::Plugin(name) = report.rejected_by { Some(name) } else { None },
            nodes: report.first,
            reasons: report.reasons.clone(),
        };
        self.reports.iter().filter(|report| report.first > 0).map(count).collect()
    }
}

/// `cycle` is that of the member that found no node once `placed` others had theirs.
pub(super) fn examine_failure(
    txn: &mut Txn<'_>,
    work: &Work,
    mut cycle: Cycle,
    placed: usize,
) -> Option<Examination> {
    let txn = &mut txn.checkpoint();
    // The trial has been undone, and without those others the member might well fit.
    for id in work.members.iter().filter(|_| placed > 0).take(placed) {
        let mut member_cycle = cycle.for_other_pod(Arc::clone(txn.pending()[*id].pod())).ok();
        let node = member_cycle.as_mut().and_then(|member_cycle| txn.choose(member_cycle).ok());
        if let Some((cycle, node)) = member_cycle.zip(node) {
            _ = txn.assign(*id, cycle, node);
        }
    }
    cycle.for_other_pod(Arc::clone(cycle.pod())).ok().and_then(|fresh| {
        cycle = fresh;
        let reports = txn.explain_filters(&mut cycle).ok()?;
        let nearest = nearest(txn, &cycle, &reports);
        let objections: Vec<_> =
            nearest.iter().map(|node| failed_filters(&cycle, txn.snapshot(), *node)).collect();
        let is_hopeless = placed == 0 && is_hopeless(txn, work, &cycle);
        let misses = nearest.iter().zip(objections).filter_map(|(node, objections)| {
            let node = txn.snapshot().node(*node)?;
            let rejections = objections.into_iter().filter(|(_, status)| status.code() != Code::Error);
            let objections = rejections.map(|(plugin, status)| (plugin, status.to_string())).collect();
            Some(NearMiss { node: node.name.clone(), objections, lacks: lacks(cycle.pod(), node) })
        });
        Some(Examination { pod: Arc::clone(cycle.pod()), misses: misses.collect(), reports, is_hopeless })
    })
}

/// The same for work that has yet to be tried.
pub(super) fn examine_afresh(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> Option<Examination> {
    let txn = &mut txn.checkpoint();
    let Err(FitError::Nodes(failed, placed)) = try_start(txn, work, findings) else { return None };
    examine_failure(txn, work, failed.0, placed)
}

fn is_hopeless(txn: &mut Txn<'_>, work: &Work, cycle: &Cycle) -> bool {
    let outcome = cycle.for_other_pod(Arc::clone(cycle.pod())).map(|mut fresh| txn.choose(&mut fresh));
    let has_no_hope =
        |failure| matches!(failure, Failure::Rejected(rejection) if rejection.resolvable().is_empty());
    !txn.keeps_to_domains(work) && outcome.is_ok_and(|chosen| chosen.is_err_and(has_no_hope))
}

fn nearest(state: &State, cycle: &Cycle, reports: &[FilterReport]) -> Vec<NodeId> {
    let (size, mut nearest) = (cycle.pod().shape.requests.actual(), BTreeMap::new());
    for node in state.snapshot().nodes_in(state.snapshot().partition_nodes(cycle.partition())) {
        let against = reports.iter().take(u128::BITS as usize).enumerate();
        let against = against.filter(|(_, report)| report.rejected.contains(node.id()));
        let against = against.fold(0_u128, |bits, (position, _)| bits | 1 << position);
        let missing = |(name, units)| {
            let free = node.allocatable.get(name).saturating_sub(node.requested().get(name));
            Share::new(u128::saturating_sub(units, free), units)
        };
        // A node that is too small can never do, whereas a full one may empty.
        let is_too_small = !size.fits_in(&node.allocatable);
        let is_unhealthy = node.taints.iter().any(is_node_condition);
        let steps = against.count_ones()
            + TOO_SMALL_PENALTY * u32::from(is_too_small)
            + UNHEALTHY_PENALTY * u32::from(is_unhealthy);
        let distance = (steps, size.iter().map(missing).max(), node.id());
        let known = nearest.entry((against, is_too_small)).or_insert(distance);
        *known = distance.min(*known);
    }
    let mut nearest: Vec<_> =
        nearest.into_iter().filter(|((against, _), _)| *against != 0).map(|(_, distance)| distance).collect();
    nearest.sort_unstable();
    nearest.into_iter().take(MOST_MISSES).map(|(.., node)| node).collect()
}

pub(super) fn best_nodes(txn: &mut Txn<'_>, mut cycle: Cycle) -> Vec<ScoredNode> {
    let ranking = txn.rank(&mut cycle).unwrap_or_default();
    let scored = ranking.into_iter().take(MOST_RANKED);
    scored
        .filter_map(|ranked| {
            Some(ScoredNode { node: txn.snapshot().node(ranked.node)?.name.clone(), points: ranked.points })
        })
        .collect()
}

/// The best nodes for a bound pod, were it to be placed now.
pub(super) fn rank_afresh(txn: &mut Txn<'_>, uid: &Uid) -> Vec<ScoredNode> {
    let bound = &txn.bound()[uid];
    let (placed, mut pod) = (bound.placed, Pod::clone(&bound.submission.pod));
    (pod.node, pod.nominated_node) = (None, None);
    let queue = bound.entry.application().map(|application| txn.ledger()[application].queue);
    let cycle = txn
        .profile_for(&pod.shape.scheduler_name)
        .map(|profile| Cycle::new(Arc::clone(profile), Arc::new(pod)));
    let (Some(Ok(mut cycle)), Some(queue)) = (cycle, queue) else { return Vec::new() };
    cycle.set_partition(txn.ledger().queues[queue].partition_id);
    let txn = &mut txn.checkpoint();
    txn.remove(placed);
    best_nodes(txn, cycle)
}

fn lacks(pod: &Pod, node: NodeView<'_>) -> Amount {
    pod.shape.requests.actual().saturating_sub(&node.allocatable.saturating_sub(node.requested()))
}
