//! Finds each member the node where it does the least harm.

use super::victim_sets::VictimSet;
use crate::state::State;
use bayplan_framework::engine::Rejection;
use bayplan_framework::internal::{RejectingPluginsExt, RejectionExt};
use bayplan_framework::model::Pod;
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;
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
pub(super) struct CandidateNodes {
    shape: Shape,
    domain: Domain,
    seen: NodeSet,
    unseen: Vec<NodeId>,
    heap: Heap,
    /// Whether it is known that no node takes a member until more pods have gone.
    is_full: bool,
}

impl CandidateNodes {
    pub(super) fn new(shape: Shape, domain: Domain) -> Self {
        Self { shape, domain, seen: NodeSet::new(), unseen: Vec::new(), heap: Heap::new(), is_full: false }
    }

    pub(super) fn add(&mut self, state: &State, resolvable: &NodeSet) {
        let mut new = resolvable.clone();
        new.subtract(&self.seen);
        self.seen.union_with(&new);
        let mut new: Vec<_> = new.iter().collect();
        // Plans start at different nodes, so that the same few do not bear every eviction.
        let evictions = usize::try_from(state.totals().evictions).unwrap_or(0);
        let offset = evictions.wrapping_mul(BREADTH).checked_rem(new.len()).unwrap_or(0);
        new.rotate_left(offset);
        self.unseen.extend(new);
    }

    /// A member has gone to the node, and the next may do as well there.
    pub(super) fn look_again_at(&mut self, node: NodeId) {
        self.heap.push(Reverse((Harm::default(), node, None)));
    }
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
        candidates.take_if(|known| known.shape != pod.shape || known.domain != *domain);
        let mut lacks_only_room = candidates.as_ref().is_some_and(|known| known.is_full);
        if !lacks_only_room {
            let Ok(mut cycle) = self.txn.cycle_in(id, domain) else { return false };
            let rejection = match self.txn.choose(&mut cycle) {
                Ok(node) => {
                    self.spots.push((id, node, self.txn.place(pod, node)));
                    return true;
                }
                Err(Failure::Error(_)) => return false,
                Err(Failure::Rejected(rejection)) => rejection,
            };
            lacks_only_room = self.lacks_only_room(&pod, &rejection);
            let new = || CandidateNodes::new(pod.shape.clone(), domain.clone());
            candidates.get_or_insert_with(new).add(&self.txn, rejection.resolvable());
        }
        let member = PlannedMember { id, size: pod.shape.requests.actual(), domain };
        let Some(candidates) = candidates else { return false };
        let Some((node, sets)) = self.best_clearing(member, candidates) else { return false };
        let left: SmallVec<[_; 8]> =
            sets.iter().flat_map(|set| &*set.victims).filter_map(|victim| victim.node).collect();
        for set in sets {
            self.take(set);
        }
        self.spots.push((id, node, self.txn.place(Arc::clone(&pod), node)));
        candidates.look_again_at(node);
        candidates.is_full =
            lacks_only_room && left.into_iter().all(|node| !self.lacks_on(member, node, &[]).is_zero());
        true
    }

    /// Whether no node can come to take a pod of this shape, except one on which room for its requests is freed.
    fn lacks_only_room(&self, pod: &Pod, rejection: &Rejection) -> bool {
        rejection.applies_to_shape()
            && !depends_on_other_pods(&pod.shape)
            && !self.moves()
            && self.work.is_some_and(|work| work.members.len() > 1 && !self.txn.may_have_room_limits(work))
            && rejection.rejecting_plugins().room_needed(pod).as_ref() == Some(pod.shape.requests.actual())
    }

    fn best_clearing(
        &mut self,
        member: PlannedMember<'_>,
        candidates: &mut CandidateNodes,
    ) -> Option<(NodeId, Vec<Rc<VictimSet>>)> {
        loop {
            let clear = |planner: &mut Self, node| planner.clear(member, node, Check::Filters);
            let (node, sets) = self.best_node(member, self.spots.len(), candidates, clear)?;
            if let Some(sets) = self.with_next_places(sets, member.domain) {
                return Some((node, sets));
            }
        }
    }

    /// The node and the victims for the member of this `number`. Estimates are made as they are needed, and `clear` is asked
    /// only about the node that looks best.
    pub(super) fn best_node(
        &mut self,
        member: PlannedMember<'_>,
        number: usize,
        candidates: &mut CandidateNodes,
        mut clear: impl FnMut(&mut Self, NodeId) -> Option<Vec<Rc<VictimSet>>>,
    ) -> Option<(NodeId, Vec<Rc<VictimSet>>)> {
        let breadth = if matches!(self.aim, Aim::Wait) {
            WAITING_BREADTH + WAITING_BREADTH_PER_MEMBER * self.work.map_or(0, |work| work.members.len())
        } else {
            BREADTH
        };
        let (member_number, heap) = (Some(number), &mut candidates.heap);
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
            let Some(sets) = clear(self, node) else { continue };
            let harm = Harm::of(&sets);
            if exact_for != member_number && heap.peek().is_some_and(|Reverse((next, ..))| *next < harm) {
                heap.push(Reverse((harm, node, member_number)));
                continue;
            }
            return Some((node, sets));
        }
    }
}
