//! The least that has to go from one node for one member to fit.

use std::rc::Rc;
use std::sync::Arc;

use bayplan_framework::snapshot::NodeId;
use bayplan_resources::Amount;

use super::candidates::CandidateVictim;
use super::{Harm, PODS_PER_FILTER_RUN, Planner, VictimSet};
use crate::state::{Domain, PodId};

/// A member, and where it may go.
#[derive(Clone, Copy)]
pub(super) struct PlannedMember<'a> {
    pub(super) id: PodId,
    pub(super) size: &'a Amount,
    pub(super) domain: &'a Domain,
}

/// How a clearing is checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Check {
    /// By its resources alone, which is quick and gives the least that it can cost.
    Resources,
    Filters,
}

impl Planner<'_> {
    /// The victim sets to take from `node`. The plan is left as it was.
    pub(super) fn clear(
        &mut self,
        member: PlannedMember<'_>,
        node: NodeId,
        check: Check,
    ) -> Option<Vec<Rc<VictimSet>>> {
        let view = self.txn.snapshot().node(node)?;
        let (allocatable, requested) = (view.allocatable.clone(), view.requested().clone());
        let pods: Vec<_> = view.pods().map(|pod| (pod.id(), pod.uid.clone())).collect();
        let candidates = pods.iter().filter_map(|(placed, uid)| {
            self.candidate(uid).filter(|candidate| candidate.victim.placed == *placed)
        });
        let mut candidates: Vec<_> = candidates.collect();
        if candidates.is_empty() {
            return None;
        }
        candidates.sort_by_cached_key(CandidateVictim::rank);
        let lacking = |sets: &[Rc<VictimSet>]| {
            let leaving = sets.iter().flat_map(|set| &set.victims).filter(|victim| victim.node == Some(node));
            let leaving: Amount = leaving.map(|victim| &**victim.pod.shape.requests.actual()).sum();
            let mut lacks =
                member.size.saturating_sub(&allocatable.saturating_sub(&requested.saturating_sub(&leaving)));
            // A node that has none at all is here only if the filters ignore that resource.
            lacks.retain(|name| allocatable.get(name) > 0);
            lacks
        };

        let mut sets: Vec<Rc<VictimSet>> = Vec::new();
        let mut lacks = lacking(&sets);
        let mut is_clear = false;
        let charged = Arc::clone(self.txn.pending()[member.id].pod().shape.requests.charged());
        // First those that free what is short; then, if a filter still objects, any.
        for is_for_room in [true, false] {
            for candidate in &candidates {
                is_clear = lacks.is_zero() && (is_for_room || self.passes(member, node, &sets));
                if is_clear {
                    break;
                }
                let is_taken = sets.iter().any(|set| {
                    (set.is_whole_gang && set.gang == candidate.gang)
                        || set.victims[0].placed == candidate.victim.placed
                });
                if !is_taken && (!is_for_room || lacks.overlaps(candidate.victim.pod.shape.requests.actual()))
                {
                    self.add_set(&mut sets, candidate, if is_for_room { &lacks } else { &charged });
                    lacks = lacking(&sets);
                }
            }
            if !lacks.is_zero() || check == Check::Resources {
                is_clear = lacks.is_zero();
                break;
            }
            is_clear = (is_clear && !is_for_room) || self.passes(member, node, &sets);
            if is_clear {
                break;
            }
        }
        for set in &sets {
            self.count(set, false);
        }
        if !is_clear {
            return None;
        }
        sets.sort_by_key(|set| set.harm);
        for index in (0..sets.len()).rev() {
            let spared = sets.remove(index);
            if !lacking(&sets).is_zero() || (check == Check::Filters && !self.passes(member, node, &sets)) {
                sets.insert(index, spared);
            }
        }
        Some(sets)
    }

    /// Whether the member passes the filters on `node` without `sets`.
    fn passes(&mut self, member: PlannedMember<'_>, node: NodeId, sets: &[Rc<VictimSet>]) -> bool {
        self.looked_at += PODS_PER_FILTER_RUN;
        let txn = &mut self.txn.checkpoint();
        for set in sets {
            set.remove_from(txn);
        }
        txn.cycle_in(member.id, member.domain).is_ok_and(|mut cycle| txn.admits(&mut cycle, node))
    }

    pub(super) fn estimate(&mut self, member: PlannedMember<'_>, node: NodeId) -> Option<Harm> {
        self.clear(member, node, Check::Resources).map(|sets| Harm::of(&sets))
    }
}
