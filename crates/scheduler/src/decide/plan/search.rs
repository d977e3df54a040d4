//! Finds each member the node where it does the least harm.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use bayplan_framework::engine::Failure;
use bayplan_framework::model::Shape;
use bayplan_framework::snapshot::{NodeId, NodeSet};

use super::Aim;
use super::clearing::{Check, PlannedMember};
use super::planner::Planner;
use super::victim_sets::Harm;
use crate::decide::domains::Layout;
use crate::state::{Domain, PodId, depends_on_other_pods};

/// A plan to evict compares so many nodes for each member, as kube-scheduler does.
const BREADTH: usize = 100;

/// A plan for a reservation compares more, since it is made seldom and its choice lasts.
pub(super) const WAITING_BREADTH: usize = 256;
/// And so many more for each member, so that the last of a large gang still has a choice.
const WAITING_BREADTH_PER_MEMBER: usize = 4;

/// Among many nodes, one pod that has a single pod to wait for settles for the best of so many. It takes
/// whichever room frees first, so it matters little which it holds.
pub(super) const SINGLE_POD_BREADTH: usize = 12;

/// The nodes on which room might be made for members of one shape and one domain.
struct CandidateNodes {
    shape: Shape,
    domain: Domain,
    seen: NodeSet,
    unseen: Vec<NodeId>,
    heap: Heap,
}

/// Nodes by the least harm that each may cost, with the number of the member for which that is exact.
type Heap = BinaryHeap<Reverse<(Harm, NodeId, Option<usize>)>>;

impl Planner<'_> {
    /// Places every member, taking what it must. Fails with one that has no node.
    pub(super) fn clear_nodes(&mut self, members: &[PodId], layout: &Layout) -> Result<(), PodId> {
        let (mut members, mut candidates) = (members.to_vec(), None);
        layout.sort(&mut members);
        let mut put_off = Vec::new();
        for id in &members {
            if !self.clear_node_for(*id, layout.of(*id), &mut candidates) {
                // It may be drawn to a member that comes later.
                if !depends_on_other_pods(&self.txn.pending()[*id].pod().shape) {
                    return Err(*id);
                }
                put_off.push(*id);
            }
        }
        let has_others = put_off.len() < members.len();
        put_off
            .into_iter()
            .find(|id| !(has_others && self.clear_node_for(*id, layout.of(*id), &mut None)))
            .map_or(Ok(()), Err)
    }

    fn clear_node_for(
        &mut self,
        id: PodId,
        domain: &Domain,
        candidates: &mut Option<CandidateNodes>,
    ) -> bool {
        self.findings.effort += 1;
        let pod = Arc::clone(self.txn.pending()[id].pod());
        let Ok(mut cycle) = self.txn.cycle_in(id, domain) else { return false };
        let node = match self.txn.choose(&mut cycle) {
            Ok(node) => Some(node),
            Err(Failure::Error(_)) => None,
            Err(Failure::Rejected(rejection)) => {
                candidates.take_if(|known| known.shape != pod.shape || known.domain != *domain);
                let candidates = candidates.get_or_insert_with(|| CandidateNodes {
                    shape: pod.shape.clone(),
                    domain: domain.clone(),
                    seen: NodeSet::new(),
                    unseen: Vec::new(),
                    heap: BinaryHeap::new(),
                });
                self.add_candidates(candidates, rejection.resolvable());
                self.best_node(PlannedMember { id, size: pod.shape.requests.actual(), domain }, candidates)
            }
        };
        node.map(|node| self.spots.push((id, node, self.txn.place(pod, node)))).is_some()
    }

    fn add_candidates(&mut self, candidates: &mut CandidateNodes, resolvable: &NodeSet) {
        let mut new = resolvable.clone();
        new.subtract(&candidates.seen);
        candidates.seen.union_with(&new);
        let mut new: Vec<_> = new.iter().collect();
        // Plans start at different nodes, so that the same few do not bear every eviction.
        let evictions = usize::try_from(self.txn.totals().evictions).unwrap_or(0);
        let offset = evictions.wrapping_mul(BREADTH).checked_rem(new.len()).unwrap_or(0);
        new.rotate_left(offset);
        candidates.unseen.extend(new);
    }

    /// Estimates are made as they are needed, and only the node that looks best is checked by the filters.
    fn best_node(&mut self, member: PlannedMember<'_>, candidates: &mut CandidateNodes) -> Option<NodeId> {
        let breadth = if matches!(self.aim, Aim::Wait) {
            WAITING_BREADTH + WAITING_BREADTH_PER_MEMBER * self.work.map_or(0, |work| work.members.len())
        } else {
            BREADTH
        };
        let (member_number, heap) = (Some(self.spots.len()), &mut candidates.heap);
        let may_settle = matches!(self.aim, Aim::Wait)
            // Declared run times make one node's room surely sooner than another's.
&& candidates.unseen.len() > if self.txn.may_have_declared_run_times() { breadth } else { BREADTH }
            && self.work.is_some_and(|work| work.members.len() == 1);
        let is_settled = |heap: &Heap| {
            may_settle
                && heap.len() >= SINGLE_POD_BREADTH
                && heap.peek().is_some_and(|Reverse((harm, ..))| harm.victims <= 1 && harm.reluctant == 0)
        };
        loop {
            while heap.len() < breadth
                && !is_settled(heap)
                && let Some(node) = candidates.unseen.pop()
            {
                heap.extend(self.estimate(member, node).map(|harm| Reverse((harm, node, None))));
            }
            let Reverse((_, node, exact_for)) = heap.pop()?;
            let Some(sets) = self.clear(member, node, Check::Filters) else { continue };
            let harm = Harm::of(&sets);
            if exact_for != member_number && heap.peek().is_some_and(|Reverse((next, ..))| *next < harm) {
                heap.push(Reverse((harm, node, member_number)));
                continue;
            }
            let Some(sets) = self.with_next_places(sets, member.domain) else { continue };
            for set in sets {
                self.take(set);
            }
            // The next member may do as well there.
            heap.push(Reverse((Harm::default(), node, None)));
            return Some(node);
        }
    }
}
