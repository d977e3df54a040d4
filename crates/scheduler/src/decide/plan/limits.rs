//! The pods that have to go from under a limit, on whatever node.

use std::rc::Rc;

use bayplan_framework::model::Uid;
use bayplan_objects::{AllocationState, QuotaId};
use bayplan_resources::Amount;

use super::candidates::CandidateVictim;
use super::planner::Planner;
use super::victim_sets::{Lack, Victim, VictimSet, most_harmful_first};
use crate::decide::victims::VictimReason;
use crate::state::{AppId, RoomLimit, RoomLimitKind, State, Work};

/// Which of the pods under a room limit go first. They are chosen before the members have nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FirstToGo {
    LeastHarmful,
    /// Those whose nodes then lack the least for a member, so that one victim may do for both.
    InTheWay,
}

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
        let candidates = self.candidates_under(quota);
        let lack = Lack { amount: shortfall.clone(), flavor: None };
        self.clear_among(&candidates, &lack, |state, victim| is_under(state, victim, quota), true)
    }

    /// Makes room under a room limit, if enough may be taken. If not, it stays closed to the members.
    pub(super) fn clear_room_limit(&mut self, limit: &RoomLimit, first: FirstToGo) {
        let counts = |state: &State, victim: &Victim| {
            let queue = victim.application.map(|application| state.ledger()[application].queue);
            let node = victim.node.and_then(|node| state.snapshot().node(node));
            let class = node.and_then(|node| state.ledger().class_of(node.partition(), &node.name));
            class.is_some_and(|class| state.counts_under(limit, queue, class))
        };
        let flavor = match limit.kind() {
            RoomLimitKind::Borrowing | RoomLimitKind::BorrowingIn(_) => return,
            RoomLimitKind::Flavor(flavor) => Some(flavor),
            _ => None,
        };
        let mut candidates =
            self.candidates_of(|state, application| state.is_below(limit, state.ledger()[application].queue));
        if let (RoomLimitKind::Reserved(_), Some(work)) = (limit.kind(), self.work) {
            let is_taken = |uid: &Uid| self.sets.iter().any(|set| set.victims[0].pod.uid == *uid);
            let foreign = self.txn.bound().iter().filter(|(uid, bound)| {
                bound.entry.account.is_none()
                    && self.txn.is_in(work.partition_id, &bound.node)
                    && !is_taken(uid)
            });
            let foreign: Vec<_> = foreign.map(|(uid, _)| uid.clone()).collect();
            candidates.extend(foreign.iter().filter_map(|uid| self.candidate(uid)));
            candidates.sort_by_cached_key(CandidateVictim::rank);
        }
        candidates.retain(|candidate| counts(&self.txn, &candidate.victim));
        if let Some(work) = self.work.filter(|_| first == FirstToGo::InTheWay) {
            let size = self.txn.pending()[work.members[0]].pod().shape.requests.actual();
            candidates.sort_by_cached_key(|CandidateVictim { victim, .. }| {
                let node = victim.node.and_then(|node| self.txn.snapshot().node(node));
                let lack = node.map(|node| {
                    let others = node.requested().saturating_sub(victim.pod.shape.requests.actual());
                    size.saturating_sub(&node.allocatable.saturating_sub(&others))
                });
                lack.as_ref().unwrap_or(size).dominant_share(size)
            });
        }
        let freed: Amount = self.sets.iter().map(|set| freed_by(&self.txn, set, counts)).sum();
        // Some of a gang's members may have room in the flavor, and the rest elsewhere.
        let takes_part = flavor.is_some() && self.work.is_some_and(|work| work.members.len() > 1);
        self.clear_among(
            &candidates,
            &Lack { amount: limit.shortfall().saturating_sub(&freed), flavor },
            counts,
            takes_part,
        );
    }

    /// The candidates that count toward a limit, the first to be taken first.
    pub(super) fn candidates_under(&mut self, quota: QuotaId) -> Vec<CandidateVictim> {
        self.candidates_of(|state, application| state.ledger().is_under(application, quota))
    }

    fn candidates_of(&mut self, is_included: impl Fn(&State, AppId) -> bool) -> Vec<CandidateVictim> {
        let ledger = self.txn.ledger();
        let applications = ledger.application_ids().filter(|id| is_included(&self.txn, *id));
        let pods = applications.flat_map(|id| ledger[id].shared.allocations());
        let pods = pods.filter(|pod| pod.state() != AllocationState::Pending);
        let mut uids: foldhash::HashSet<Uid> = pods.map(|pod| pod.key().as_str().into()).collect();
        self.sets.iter().flat_map(|set| &*set.victims).for_each(|victim| _ = uids.remove(&victim.pod.uid));
        let mut candidates: Vec<_> = uids.iter().filter_map(|uid| self.candidate(uid)).collect();
        candidates.sort_by_cached_key(CandidateVictim::rank);
        candidates
    }

    /// Takes victims that `counts` accepts until `lack` is made up, and returns whether it is. Unless it `takes_part`, it
    /// otherwise takes none.
    fn clear_among(
        &mut self,
        candidates: &[CandidateVictim],
        lack: &Lack,
        counts: impl Fn(&State, &Victim) -> bool + Copy,
        takes_part: bool,
    ) -> bool {
        let (mut sets, mut freed, mut counted) = (Vec::new(), Amount::new(), 0);
        let lack_after = |planner: &mut Self, sets: &[Rc<VictimSet>]| {
            // A whole gang may have replaced some of the sets before it.
            if sets.last().is_some_and(|last| last.is_whole_gang()) {
                (freed, counted) = (Amount::new(), 0);
            }
            sets[counted..].iter().for_each(|set| freed += &freed_by(&planner.txn, set, counts));
            counted = sets.len();
            Some(Lack { amount: lack.amount.saturating_sub(&freed), ..*lack })
                .filter(|rest| !rest.amount.is_zero())
        };
        let helps = |candidate: &CandidateVictim, lack: &Lack| {
            lack.amount.overlaps(candidate.victim.pod.shape.requests.charged())
        };
        let is_enough = self.add_sets(&mut sets, candidates, lack_after, helps);
        for set in &sets {
            self.count(set, false);
        }
        let (needed, mut spared) = (lack.amount.min_each(&freed), foldhash::HashSet::default());
        for set in most_harmful_first(&sets) {
            let without = freed.saturating_sub(&freed_by(&self.txn, &set, counts));
            if needed.fits_in(&without) && set.reason != VictimReason::Leaving {
                freed = without;
                spared.insert(Rc::as_ptr(&set));
            }
        }
        for set in
            sets.into_iter().filter(|set| (is_enough || takes_part) && !spared.contains(&Rc::as_ptr(set)))
        {
            self.take(set);
        }
        is_enough
    }
}

pub(super) fn is_under(state: &State, victim: &Victim, quota: QuotaId) -> bool {
    victim.application.is_some_and(|application| state.ledger().is_under(application, quota))
}

/// What those of a set's pods that `counts` accepts are charged.
pub(super) fn freed_by(state: &State, set: &VictimSet, counts: impl Fn(&State, &Victim) -> bool) -> Amount {
    set.victims
        .iter()
        .filter(|victim| counts(state, victim))
        .map(|victim| &**victim.pod.shape.requests.charged())
        .sum()
}

/// The first limit that has no room for the work once `sets` are gone, and by how much. The amount is zero if the
/// limit is on the number of applications.
pub(super) fn breach_without<'a>(
    state: &State,
    work: &Work,
    sets: impl IntoIterator<Item = &'a Rc<VictimSet>>,
) -> Option<(QuotaId, Amount)> {
    let mut request = state.limit_request_of(work)?;
    for victim in sets.into_iter().flat_map(|set| &*set.victims) {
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
