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
        while let Some((quota, shortfall)) = breach_without(&self.txn, work, &self.sets) {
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
        self.sets.iter().flat_map(|set| &set.victims).for_each(|victim| _ = uids.remove(&victim.pod.uid));
        let mut candidates: Vec<_> = uids.iter().filter_map(|uid| self.candidate(uid)).collect();
        candidates.sort_by_cached_key(CandidateVictim::rank);

        let freed_by = |planner: &Self, set: &VictimSet| -> Amount {
            let under = set.victims.iter().filter(|victim| {
                victim.application.is_some_and(|id| planner.txn.ledger().is_under(id, quota))
            });
            under.map(|victim| &**victim.pod.shape.requests.charged()).sum()
        };
        let (mut sets, mut freed) = (Vec::new(), Amount::new());
        for candidate in &candidates {
            let lacks = shortfall.saturating_sub(&freed);
            if lacks.is_zero() {
                break;
            }
            let is_taken = candidate.gang.is_some()
                && sets
                    .iter()
                    .any(|taken: &Rc<VictimSet>| taken.is_whole_gang && taken.gang == candidate.gang);
            if !is_taken && lacks.overlaps(candidate.victim.pod.shape.requests.charged()) {
                let known = sets.len();
                self.add_set(&mut sets, candidate, &lacks);
                match sets.last() {
                    Some(last) if last.is_whole_gang => {
                        freed = sets.iter().map(|set| freed_by(self, set)).sum();
                    }
                    Some(last) if sets.len() > known => freed += &freed_by(self, last),
                    _ => {}
                }
            }
        }
        for set in &sets {
            self.count(set, false);
        }
        let needed = shortfall.min_each(&freed);
        sets.sort_by_key(|set| set.harm);
        for set in sets.into_iter().rev() {
            let without = freed.saturating_sub(&freed_by(self, &set));
            if needed.fits_in(&without) && set.reason != VictimReason::Leaving {
                freed = without;
            } else {
                self.take(set);
            }
        }
        needed == *shortfall
    }
}

/// The first limit that has no room for the work once `sets` are gone, and by how much. The amount is zero if the
/// limit is on the number of applications.
pub(super) fn breach_without(
    state: &State,
    work: &Work,
    sets: &[Rc<VictimSet>],
) -> Option<(QuotaId, Amount)> {
    let mut request = state.limit_request_of(work)?;
    for victim in sets.iter().flat_map(|set| &set.victims) {
        if let Some(application) = victim.application {
            request.credit.add(application, victim.pod.shape.requests.charged());
        }
    }
    let breach = state.ledger().breach(&request)?;
    Some((
        breach.quota.id(),
        breach.shortfall().map(|(name, units)| (name.clone(), units)).into_iter().collect(),
    ))
}
