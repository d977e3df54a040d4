//! The pods that have to go from under a limit, on whatever node.

use std::rc::Rc;

use bayplan_framework::model::Uid;
use bayplan_objects::{AllocationState, QuotaId};
use bayplan_resources::Amount;

use super::candidates::CandidateVictim;
use super::{Planner, VictimSet};
use crate::decide::victims::VictimReason;
use crate::state::{State, Work};

impl Planner<'_> {
    /// Takes pods until every limit has room for the work. Returns whether it could.
    pub(super) fn clear_limits(&mut self, work: &Work) -> bool {
        while let Some((quota, shortfall)) = breach_without(&self.txn, work, &self.units) {
            if shortfall.is_zero() || !self.clear_under(quota, &shortfall) {
                return false;
            }
        }
        true
    }

    /// Takes as much of `shortfall` as may be taken, and returns whether that is all of it.
    pub(super) fn clear_under(&mut self, quota: QuotaId, shortfall: &Amount) -> bool {
        let ledger = &self.txn.ledger();
        let pods = ledger.applications_under(quota).flat_map(|id| ledger[id].shared.allocations());
        let pods = pods.filter(|pod| pod.state() != AllocationState::Pending);
        let mut uids: foldhash::HashSet<Uid> = pods.map(|pod| pod.key().as_str().into()).collect();
        self.units.iter().flat_map(|unit| &unit.victims).for_each(|victim| _ = uids.remove(&victim.pod.uid));
        let mut candidates: Vec<_> = uids.iter().filter_map(|uid| self.candidate(uid)).collect();
        candidates.sort_by_cached_key(CandidateVictim::rank);

        let freed_by = |planner: &Self, unit: &VictimSet| -> Amount {
            let under = unit.victims.iter().filter(|victim| {
                victim.application.is_some_and(|id| planner.txn.ledger().is_under(id, quota))
            });
            under.map(|victim| &**victim.pod.shape.requests.charged()).sum()
        };
        let (mut units, mut freed) = (Vec::new(), Amount::new());
        for candidate in &candidates {
            let lacks = shortfall.saturating_sub(&freed);
            if lacks.is_zero() {
                break;
            }
            let is_taken = candidate.gang.is_some()
                && units.iter().any(|own: &Rc<VictimSet>| own.is_whole_gang && own.gang == candidate.gang);
            if !is_taken && lacks.overlaps(candidate.victim.pod.shape.requests.charged()) {
                let known = units.len();
                self.add_unit(&mut units, candidate, &lacks);
                match units.last() {
                    Some(last) if last.is_whole_gang => {
                        freed = units.iter().map(|unit| freed_by(self, unit)).sum();
                    }
                    Some(last) if units.len() > known => freed += &freed_by(self, last),
                    _ => {}
                }
            }
        }
        for unit in &units {
            self.count(unit, false);
        }
        let needed = shortfall.min_each(&freed);
        units.sort_by_key(|unit| unit.harm);
        for unit in units.into_iter().rev() {
            let without = freed.saturating_sub(&freed_by(self, &unit));
            if needed.fits_in(&without) && unit.reason != VictimReason::Leaving {
                freed = without;
            } else {
                self.take(unit);
            }
        }
        needed == *shortfall
    }
}

/// The first limit that has no room for the work once `units` are gone, and by how much. That is nothing if there are
/// too many applications.
pub(super) fn breach_without(
    state: &State,
    work: &Work,
    units: &[Rc<VictimSet>],
) -> Option<(QuotaId, Amount)> {
    let mut ask = state.limit_request_of(work)?;
    for victim in units.iter().flat_map(|unit| &unit.victims) {
        if let Some(application) = victim.application {
            ask.credit.add(application, victim.pod.shape.requests.charged());
        }
    }
    let breach = state.ledger().breach(&ask)?;
    Some((
        breach.quota.id(),
        breach.shortfall().map(|(name, units)| (name.clone(), units)).into_iter().collect(),
    ))
}
