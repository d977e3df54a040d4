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
    /// The units to take from `node`. The plan is left as it was.
    pub(super) fn clear(
        &mut self,
        member: PlannedMember<'_>,
        node: NodeId,
        check: Check,
    ) -> Option<Vec<Rc<VictimSet>>> {
        let view = self.txn.snapshot().node(node)?;
        let (allocatable, requested) = (view.allocatable.clone(), view.requested().clone());
        let pods: Vec<_> = view.pods().map(|pod| (pod.id(), pod.uid.clone())).collect();
        let candidates = pods
            .iter()
            .filter_map(|(placed, uid)| self.candidate(uid).filter(|own| own.victim.placed == *placed));
        let mut candidates: Vec<_> = candidates.collect();
        if candidates.is_empty() {
            return None;
        }
        candidates.sort_by_cached_key(CandidateVictim::rank);
        let lacking = |units: &[Rc<VictimSet>]| {
            let leaving =
                units.iter().flat_map(|unit| &unit.victims).filter(|victim| victim.node == Some(node));
            let leaving: Amount = leaving.map(|victim| &**victim.pod.shape.requests.actual()).sum();
            let mut lacks =
                member.size.saturating_sub(&allocatable.saturating_sub(&requested.saturating_sub(&leaving)));
            // A node that has none at all is here only if the filters ignore that resource.
            lacks.retain(|name| allocatable.get(name) > 0);
            lacks
        };

        let mut units: Vec<Rc<VictimSet>> = Vec::new();
        let mut lacks = lacking(&units);
        let mut is_clear = false;
        let charged = Arc::clone(self.txn.pending()[member.id].pod().shape.requests.charged());
        // First those that free what is short; then, if a filter still objects, any.
        for is_for_room in [true, false] {
            for candidate in &candidates {
                is_clear = lacks.is_zero() && (is_for_room || self.passes(member, node, &units));
                if is_clear {
                    break;
                }
                let is_taken = units.iter().any(|unit| {
                    (unit.is_whole_gang && unit.gang == candidate.gang)
                        || unit.victims[0].placed == candidate.victim.placed
                });
                if !is_taken && (!is_for_room || lacks.overlaps(candidate.victim.pod.shape.requests.actual()))
                {
                    self.add_unit(&mut units, candidate, if is_for_room { &lacks } else { &charged });
                    lacks = lacking(&units);
                }
            }
            if !lacks.is_zero() || check == Check::Resources {
                is_clear = lacks.is_zero();
                break;
            }
            is_clear = (is_clear && !is_for_room) || self.passes(member, node, &units);
            if is_clear {
                break;
            }
        }
        for unit in &units {
            self.count(unit, false);
        }
        if !is_clear {
            return None;
        }
        units.sort_by_key(|unit| unit.harm);
        for index in (0..units.len()).rev() {
            let spared = units.remove(index);
            if !lacking(&units).is_zero() || (check == Check::Filters && !self.passes(member, node, &units)) {
                units.insert(index, spared);
            }
        }
        Some(units)
    }

    /// Whether the member passes the filters on `node` without `units`.
    fn passes(&mut self, member: PlannedMember<'_>, node: NodeId, units: &[Rc<VictimSet>]) -> bool {
        self.looked_at += PODS_PER_FILTER_RUN;
        let txn = &mut self.txn.checkpoint();
        for unit in units {
            unit.remove_from(txn);
        }
        txn.cycle_in(member.id, member.domain).is_ok_and(|mut cycle| txn.admits(&mut cycle, node))
    }

    pub(super) fn estimate(&mut self, member: PlannedMember<'_>, node: NodeId) -> Option<Harm> {
        self.clear(member, node, Check::Resources).map(|units| Harm::of(&units))
    }
}
