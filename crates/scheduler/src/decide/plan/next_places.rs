//! Finds each pod that a plan moves its next place, in room that is free now.

use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::Arc;

use bayplan_framework::model::{Name, Pod, Uid};
use bayplan_framework::snapshot::{NodeId, NodeSet, NodeView, PlacedId};

use super::planner::Planner;
use super::reprieve::still_fits;
use super::victim_sets::VictimSet;
use super::{Aim, Plan};
use crate::api::EvictionCause;
use crate::decide::decision::{Findings, NODES_PER_EFFORT, STEPS_PER_EFFORT};
use crate::decide::domains::Layout;
use crate::decide::victims::VictimReason;
use crate::state::{Domain, State, Txn, Work};

/// So many of the nodes that would take a pod are compared.
const NODES_COMPARED: usize = 256;

/// So many of those are tried in turn, if a later pod finds no place.
const NODES_TRIED: usize = 4;

/// How often one search takes a place back.
const MOST_RETRIES: usize = 32;

impl Planner<'_> {
    /// Whether it is a plan to move pods.
    pub(super) fn moves(&self) -> bool {
        matches!(self.aim, Aim::Evict(allowed) if allowed.moves)
    }

    pub(super) fn moves_node_by_node(&self) -> bool {
        self.findings.move_search.as_ref().is_some_and(|search| search.is_node_by_node)
    }

    /// The sets that clear one node, with their next places if those are found node by node. `None` if there are none.
    pub(super) fn with_next_places(
        &mut self,
        mut sets: Vec<Rc<VictimSet>>,
        domain: &Domain,
    ) -> Option<Vec<Rc<VictimSet>>> {
        if !self.moves_node_by_node() {
            return Some(sets);
        }
        let (closed, mut trial) = (nodes_of(self.sets.iter().chain(&sets)), self.txn.checkpoint());
        for set in &sets {
            set.remove_from(&mut trial);
        }
        place_victims(&mut trial, &mut sets, &closed, domain, self.findings)?;
        sets.iter().flat_map(|set| &*set.victims).for_each(|victim| trial.restore(victim.placed));
        trial.keep();
        Some(sets)
    }

    /// Finds the next places that are still missing. `None` if the work cannot start with every victim in one.
    pub(super) fn settle_moves(&mut self, work: &Work, layout: &Layout) -> Option<()> {
        // A pod that is moved frees nothing under a limit.
        self.txn.breached_limit(work).is_none().then_some(())?;
        let closed = nodes_of(&self.sets);
        let is_settled = place_victims(&mut self.txn, &mut self.sets, &closed, layout.whole(), self.findings)
            .is_some()
            && self.spots.iter().all(|spot| still_fits(&mut self.txn, *spot, layout.of(spot.0)));
        if let Some(search) = &mut self.findings.move_search {
            search.has_lacked_places |= !is_settled;
        }
        is_settled.then_some(())
    }
}

impl Plan {
    /// The victims that are moved.
    pub(crate) fn moved(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.sets.iter().filter(|set| set.next_place.is_some()).map(|set| &set.victims[0].pod)
    }

    /// Each of those, with the node that is to be held for it.
    pub(crate) fn next_places(&self) -> Vec<(Uid, Name)> {
        let place = |set: &Rc<VictimSet>| Some((set.victims[0].pod.uid.clone(), set.next_place.clone()?));
        self.sets.iter().filter_map(place).collect()
    }
}

/// The nodes that victims leave. These take no moved pod, so that none has to wait for another to go.
fn nodes_of<'a>(sets: impl IntoIterator<Item = &'a Rc<VictimSet>>) -> NodeSet {
    sets.into_iter().flat_map(|set| &*set.victims).filter_map(|victim| victim.node).collect()
}

/// Places a copy of each victim that is to be moved and has no next place, the largest first.
fn place_victims(
    txn: &mut Txn<'_>,
    sets: &mut [Rc<VictimSet>],
    closed: &NodeSet,
    domain: &Domain,
    findings: &mut Findings,
) -> Option<()> {
    findings.spend(0).then_some(())?;
    let needs_place = |set: &VictimSet| {
        set.reason == VictimReason::Evicted(EvictionCause::Move) && set.next_place.is_none()
    };
    let mut unplaced: Vec<_> = sets.iter_mut().filter(|set| needs_place(set)).collect();
    let all = unplaced.iter().map(|set| &**set.victims[0].pod.shape.requests.actual()).sum();
    unplaced.sort_by_cached_key(|set| {
        let size = set.victims[0].pod.shape.requests.actual();
        Reverse(size.shares_of(&all).map(|(_, share)| share.percent()).sum::<u32>())
    });

    // For each victim so far: its node, its copy there, and the nodes that are left to try.
    let mut chosen: Vec<(NodeId, PlacedId, Vec<NodeId>)> = Vec::new();
    let (mut untried, mut retries, mut effort) = (None, 0, 0);
    while let Some(set) = unplaced.get(chosen.len()) {
        let pod = &set.victims[0].pod;
        let mut nodes = untried.take().unwrap_or_else(|| best_nodes(txn, pod, closed, domain, &mut effort));
        if let Some(node) = nodes.pop() {
            chosen.push((node, txn.place(Arc::clone(pod), node), nodes));
        } else if let Some((_, placed, others)) = chosen.pop().filter(|_| retries < MOST_RETRIES) {
            txn.remove(placed);
            retries += usize::from(!others.is_empty());
            untried = Some(others);
        } else {
            // Only failures count toward the bound, so that it limits no plan's size.
            findings.spend(effort * STEPS_PER_EFFORT);
            return None;
        }
    }
    findings.effort += effort;
    for (set, (node, ..)) in unplaced.into_iter().zip(chosen) {
        Rc::make_mut(set).next_place = Some(txn.snapshot().node(node)?.name.clone());
    }
    Some(())
}

/// The nodes to try for a pod, the best last: outside the work's domain, with nothing held, and as full as possible.
fn best_nodes(
    txn: &mut Txn<'_>,
    pod: &Pod,
    closed: &NodeSet,
    domain: &Domain,
    effort: &mut usize,
) -> Vec<NodeId> {
    let cycle = txn.cycle_for_move(&pod.uid, closed);
    let feasible = cycle.and_then(|mut cycle| txn.feasible_ids(&mut cycle).ok()).unwrap_or_default();
    *effort += 1 + feasible.len().min(NODES_COMPARED) / NODES_PER_EFFORT;
    let (state, mut outside): (&State, _) = (txn, feasible.clone());
    if let Some(domain) = domain {
        outside.subtract(domain);
    }
    let inside = feasible.iter().filter(|node| !outside.contains(*node));
    let rank = |node: NodeView<'_>| {
        let free = node.allocatable.saturating_sub(node.requested());
        let is_held = state.holds().on(&node.name).next().is_some();
        let fit = pod.shape.requests.actual().dominant_share(&free);
        (outside.contains(node.id()), !is_held, fit, Reverse(node.id()))
    };
    let compared = outside.iter().chain(inside).take(NODES_COMPARED);
    let mut ranks: Vec<_> = compared.filter_map(|node| state.snapshot().node(node)).map(rank).collect();
    ranks.sort_unstable();
    ranks.drain(ranks.len().saturating_sub(NODES_TRIED)..).map(|(.., Reverse(node))| node).collect()
}
