//! The pods that have to go from under a limit, on whatever node.

use std::rc::Rc;

use bayplan_framework::model::Uid;
use bayplan_objects::{Quota, QuotaId};
use bayplan_resources::Amount;
use smallvec::SmallVec;

use super::Aim;
use super::candidates::CandidateVictim;
use super::planner::Planner;
use super::search::{SINGLE_POD_BREADTH, WAITING_BREADTH};
use super::victim_sets::{Lack, Victim, VictimSet, most_harmful_first};
use crate::decide::victims::VictimReason;
use crate::state::{AppId, LimitRequest, RoomLimit, RoomLimitKind, State, Work};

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
        let candidates = match self.aim {
            Aim::Wait => self.candidates_to_await(quota, shortfall),
            _ => self.candidates_under(quota),
        };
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
        let mut candidates = self.candidates_of(
            self.txn.ledger().pods_on_nodes(|queue| self.txn.is_below(limit, queue), |_| true).collect(),
        );
        if let (RoomLimitKind::Reserved(_), Some(work)) = (limit.kind(), self.work) {
            let is_taken = |uid: &Uid| self.sets.iter().any(|set| set.victims[0].pod.uid == *uid);
            let foreign = self.txn.bound().iter().filter(|bound| {
                bound.entry.account.is_none()
                    && self.txn.is_in(work.partition_id, &bound.node)
                    && !is_taken(&bound.submission.pod.uid)
            });
            let foreign: Vec<_> = foreign.map(|bound| bound.submission.pod.uid.clone()).collect();
            candidates.extend(foreign.iter().filter_map(|uid| self.candidate(uid)));
            candidates.sort_by(CandidateVictim::order);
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
        self.candidates_of(self.pods_under(quota).collect())
    }

    /// The same to wait for. Of many, only the oldest are compared: the work takes the room of whichever end first.
    fn candidates_to_await(&mut self, quota: QuotaId, shortfall: &Amount) -> Vec<CandidateVictim> {
        let mut pods: Vec<_> = self.pods_under(quota).take(WAITING_BREADTH + 1).collect();
        if pods.len() <= WAITING_BREADTH {
            return self.candidates_of(pods);
        }
        pods.truncate(if self.txn.may_have_declared_run_times() {
            WAITING_BREADTH
        } else {
            SINGLE_POD_BREADTH
        });
        loop {
            let (asked, candidates) = (pods.len(), self.candidates_of(pods));
            let ending = candidates.iter().filter(|candidate| candidate.harm.reluctant == 0);
            let size: Amount = ending.map(|candidate| &**candidate.victim.pod.shape.requests.charged()).sum();
            if shortfall.times(2).fits_in(&size) {
                return candidates;
            }
            pods = self.pods_under(quota).take(4 * asked).collect();
            if pods.len() == asked {
                return candidates;
            }
        }
    }

    fn pods_under(&self, quota: QuotaId) -> impl Iterator<Item = Uid> {
        let ledger = self.txn.ledger();
        let application = self.work.and_then(|work| self.txn.pending()[work.head].entry.application());
        let path = application.and_then(|application| ledger.quota(application, quota)).map(Quota::queue);
        let is_below = move |queue| {
            path.is_none_or(|path| {
                ledger.queues.lineage(queue).any(|level| ledger.queues[level].path() == path)
            })
        };
        ledger.pods_on_nodes(is_below, move |application| ledger.is_under(application, quota))
    }

    fn candidates_of(&mut self, mut pods: Vec<Uid>) -> Vec<CandidateVictim> {
        let taken: foldhash::HashSet<_> =
            self.sets.iter().flat_map(|set| &*set.victims).map(|victim| &victim.pod.uid).collect();
        pods.retain(|uid| !taken.contains(uid));
        let mut candidates: Vec<_> = pods.iter().filter_map(|uid| self.candidate(uid)).collect();
        candidates.sort_by(CandidateVictim::order);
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
    LimitsWithout::new(state, work, sets)?.breach(state)
}

/// What some work needs of its limits, with its victims gone.
pub(super) struct LimitsWithout {
    request: LimitRequest,
    /// One application for each set of limits, which is credited for all that are under the same.
    credited: foldhash::HashMap<SmallVec<[QuotaId; 4]>, AppId>,
}

impl LimitsWithout {
    /// `None` if the limits have room for the work whatever stays.
    pub(super) fn new<'a>(
        state: &State,
        work: &Work,
        sets: impl IntoIterator<Item = &'a Rc<VictimSet>>,
    ) -> Option<Self> {
        let request =
            state.limit_request_of(work).filter(|request| state.ledger().breach(request).is_some())?;
        let mut limits = Self { request, credited: foldhash::HashMap::default() };
        for set in sets {
            limits.count(state, set, true);
        }
        Some(limits)
    }

    /// Counts a set as gone, or no longer.
    pub(super) fn count(&mut self, state: &State, set: &VictimSet, is_gone: bool) {
        for (application, victim) in
            set.victims.iter().filter_map(|victim| Some((victim.application?, victim)))
        {
            let quotas = state.ledger()[application].quotas.iter().map(Quota::id).collect();
            let (credited, size) =
                (*self.credited.entry(quotas).or_insert(application), victim.pod.shape.requests.charged());
            if is_gone {
                self.request.credit.add(credited, size);
            } else {
                self.request.credit.subtract(credited, size);
            }
        }
    }

    pub(super) fn breach(&self, state: &State) -> Option<(QuotaId, Amount)> {
        let breach = state.ledger().breach(&self.request)?;
        Some((
            breach.quota.id(),
            breach.shortfall().map(|(name, units)| (name.clone(), units)).into_iter().collect(),
        ))
    }

    /// Whether a limit would have no room if this set stayed.
    pub(super) fn need(&mut self, state: &State, set: &VictimSet) -> bool {
        self.count(state, set, false);
        let is_needed = self.breach(state).is_some();
        self.count(state, set, true);
        is_needed
    }
}
