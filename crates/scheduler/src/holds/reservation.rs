//! Reservations: work that has waited holds room as it frees up, where that is soonest.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Uid};
use bayplan_framework::snapshot::{Pool, Revision};
use bayplan_resources::{Amount, Share};

use super::{HoldingId, Purpose};
use crate::Scheduler;
use crate::plan::{Aim, Plan};
use crate::record::PodId;
use crate::settings::LONGEST_DELAY;
use crate::work::{Retry, Work};

/// An estimate that moves by less than this is not announced again.
const TOLERANCE: Duration = Duration::from_mins(1);

/// Lower goes first.
type Seniority = (Reverse<i32>, SystemTime, SystemTime, Name, PodId);

#[derive(Clone, Debug)]
pub(crate) struct Reservation {
    pub(super) head: Uid,
    pub(super) seniority: Seniority,
    /// When the pods in its way should have ended, if all have said.
    pub(super) start: Option<SystemTime>,
    pub(super) announced: Option<SystemTime>,
    /// The fewest pods that have been in its way, and since when.
    fewest: (usize, SystemTime),
    /// The line's progress when it was planned.
    planned_at: u64,
}

/// What some work's attempts have earned it. It is kept with the pod that is first in its group.
#[derive(Debug, Default)]
pub(crate) struct Patience {
    /// Its last search was costly, so the next waits until then.
    pub(crate) paused_until: Option<SystemTime>,
    /// It holds nothing until then, after a lapse.
    rests_until: Option<SystemTime>,
    lapses: u32,
    /// The nodes were as at this revision when it was found not to fit even an empty cluster.
    hopeless_at: Option<(Revision, SystemTime)>,
    aspires: Option<(Pool, Seniority)>,
}

/// The work that has waited long enough to hold room, and waits its turn to.
#[derive(Debug, Default)]
pub(crate) struct Aspirants {
    waiting: BTreeMap<Pool, BTreeSet<Seniority>>,
    vacancies: BTreeSet<Pool>,
}

impl Aspirants {
    pub(super) fn note_vacancy(&mut self, pool: Pool) {
        self.vacancies.insert(pool);
    }
}

impl Scheduler {
    /// Has work that cannot start hold room, or hold it in a better place, if it may. `is_limited` if a limit
    /// holds it: then it holds its part of that limit, and leaves the nodes to others.
    pub(crate) fn reserve_for(&mut self, work: &Work, is_limited: bool, retry: &mut Retry) {
        let current = work.holdings.iter().find_map(|id| match &self.holds.get(*id)?.purpose {
            Purpose::Reservation(reservation) => Some((*id, reservation.clone())),
            _ => None,
        });
        if let Some((id, reservation)) = &current {
            // Holders that do nothing but wake one another must not keep a step from ending.
            let is_echo = reservation.planned_at == self.line.progress();
            if !self.settings.reservations.enabled || (is_echo && self.has_lapsed(work, reservation, retry)) {
                return self.release_holding(*id);
            }
            if is_echo {
                return;
            }
        } else if !self.is_due(work, retry) || !self.has_place(work) {
            return;
        }
        if self.is_paused(work, retry) {
            return;
        }
        let plan = self.plan(work, Aim::Wait, retry);
        match (plan, current) {
            (Some(plan), current) => {
                self.take_reservation(work, &plan, is_limited, current.map(|own| own.1), retry);
            }
            (None, current) => {
                let is_crowded_out = self.is_crowded_out(work, retry);
                if let Some((id, _)) = current {
                    self.release_holding(id);
                }
                if is_crowded_out {
                    self.aspire(work, true);
                } else {
                    let until = self.now + self.settings.sweep_after;
                    self.pending[work.head].patience.hopeless_at =
                        Some((self.snapshot.facts_revision(), until));
                }
            }
        }
    }

    fn take_reservation(
        &mut self,
        work: &Work,
        plan: &Plan,
        is_limited: bool,
        former: Option<Reservation>,
        retry: &mut Retry,
    ) {
        let (start, in_way) = (plan.ready_by(self.now), plan.victim_count());
        let is_close = |known: &SystemTime| {
            start.is_some_and(|start| *known <= start + TOLERANCE && start <= *known + TOLERANCE)
        };
        let reservation = Reservation {
            head: self.pending[work.head].pod().uid.clone(),
            seniority: self.seniority(work),
            start,
            announced: former.as_ref().and_then(|own| own.announced).filter(is_close).or(start),
            fewest: former
                .as_ref()
                .map(|own| own.fewest)
                .filter(|own| own.0 <= in_way)
                .unwrap_or((in_way, self.now)),
            planned_at: self.line.progress(),
        };
        if self.has_lapsed(work, &reservation, retry) {
            return work.holdings.iter().for_each(|id| self.release_holding(*id));
        }
        // The plan has found room that the attempt missed.
        retry.by(Some(self.now).filter(|_| in_way == 0 && former.is_none() && !is_limited));
        self.pending[work.head].has_new_estimate |=
            former.as_ref().map(|own| own.announced) != Some(reservation.announced);
        let places: Vec<_> =
            plan.spots.iter().map(|(id, node)| (*id, (!is_limited).then(|| node.clone()))).collect();
        self.lower_holds(0);
        self.hold(Purpose::Reservation(reservation), &places, &[]);
        work.holdings.iter().for_each(|id| self.release_holding(*id));
        if former.is_some_and(|own| start > own.start) && self.settings.reservations.backfill {
            self.wake_short_pods();
        }
        // Junior holders have made way for the plan, and one may have lost its place to it.
        let nodes: Vec<_> = places.into_iter().filter_map(|(_, node)| node).collect();
        let (mine, mut others) =
            (self.pending[work.head].holding.map(|own| own.0), self.reservations_in(work.pool));
        others.retain(|(seniority, id)| Some(*id) != mine && *seniority > self.seniority(work));
        for (_, id) in others.into_iter().rev() {
            let is_hit =
                self.holds.get(id).is_some_and(|other| nodes.iter().any(|node| other.watched.contains(node)));
            if !self.is_within_caps(work.pool, &self.reservations_in(work.pool), None) {
                self.revoke(id);
            } else if is_hit {
                self.nudge(id);
            }
        }
    }

    /// Whether the work has waited long enough, and has a chance.
    fn is_due(&self, work: &Work, retry: &mut Retry) -> bool {
        let (settings, head) = (&self.settings.reservations, &self.pending[work.head]);
        let is_hopeless = |(facts, until)| facts == self.snapshot.facts_revision() && until > self.now;
        if !settings.enabled
            || work.asks_extenders
            || head.pod().nominated_node.is_some()
            || head.patience.hopeless_at.is_some_and(is_hopeless)
        {
            return false;
        }
        let due = (head.first_seen + settings.after.min(LONGEST_DELAY))
            .max(head.patience.rests_until.unwrap_or(head.first_seen));
        retry.by(Some(due).filter(|due| *due > self.now));
        due <= self.now
    }

    /// Whether the caps leave the work a place, counting only the holders that it does not outrank. If not, it
    /// waits for one.
    fn has_place(&mut self, work: &Work) -> bool {
        let (size, _) = self.size_of(work);
        if !self.is_within_caps(work.pool, &[], Some(&size)) {
            return false;
        }
        let mut holders = self.reservations_in(work.pool);
        holders.retain(|(_, id)| {
            let other = &self.holds.holdings[id];
            self.ledger.queues.compare((work.queue, work.priority), (other.queue, other.priority)).is_le()
                || work.priority <= other.priority
        });
        let first = self.aspirants.waiting.get(&work.pool).and_then(BTreeSet::first);
        let is_next = first.is_none_or(|first| *first >= self.seniority(work));
        let has_place = is_next && self.is_within_caps(work.pool, &holders, Some(&size));
        if !has_place {
            self.aspire(work, is_next);
        }
        has_place
    }

    fn is_within_caps(
        &self,
        pool: Pool,
        holders: &[(Seniority, HoldingId)],
        newcomer: Option<&Amount>,
    ) -> bool {
        let settings = &self.settings.reservations;
        let held =
            holders.iter().map(|(_, id)| self.holds.holdings[id].promises.total()).chain(newcomer.cloned());
        let share = held.sum::<Amount>().dominant_share(&self.ledger.queues.usable(pool));
        holders.len() + usize::from(newcomer.is_some()) <= settings.max_holders.get()
            && (settings.max_percent >= 100 || share <= Share::new(settings.max_percent.into(), 100))
    }

    /// Whether there would be a plan but for what others hold.
    fn is_crowded_out(&mut self, work: &Work, retry: &mut Retry) -> bool {
        let is_other =
            |id: &&HoldingId| self.holds.holdings[id].pool == work.pool && !work.holdings.contains(id);
        let others: Vec<_> = self.holds.reservations.iter().filter(is_other).copied().collect();
        let (mut alone, mark) = (work.clone(), self.holds.mark());
        for id in &others {
            self.lift_holding(*id, |_, _| true);
        }
        alone.passed.extend(&others);
        let is_crowded_out = !others.is_empty() && self.plan(&alone, Aim::Wait, retry).is_some();
        self.lower_holds(mark);
        is_crowded_out
    }

    /// Ends a reservation, and keeps its work from taking another at once.
    pub(super) fn suspend_reservation(&mut self, id: HoldingId) {
        let spots = self.holds.get(id).into_iter().flat_map(|holding| &holding.spots);
        for pod in spots.map(|spot| spot.pod).collect::<Vec<_>>() {
            self.pending[pod].patience.rests_until = Some(self.now + self.settings.max_backoff);
        }
        self.revoke(id);
    }

    /// Ends the reservations that new settings leave no place for.
    pub(crate) fn review_reservations(&mut self) {
        for pool in self.ledger.queues.pools().map(|(pool, _)| pool).collect::<Vec<_>>() {
            while let Some((_, junior)) = self.reservations_in(pool).pop()
                && !(self.settings.reservations.enabled
                    && self.is_within_caps(pool, &self.reservations_in(pool), None))
            {
                self.revoke(junior);
            }
        }
    }

    fn patience(&self, work: &Work) -> Duration {
        let doublings = 2_u32.saturating_pow(self.pending[work.head].patience.lapses);
        self.settings
            .reservations
            .lapse_after
            .max(Duration::from_secs(1))
            .saturating_mul(doublings)
            .min(LONGEST_DELAY)
    }

    fn has_lapsed(&mut self, work: &Work, reservation: &Reservation, retry: &mut Retry) -> bool {
        let (_, progressed) = reservation.fewest;
        let due = reservation.start.unwrap_or(progressed).max(progressed) + self.patience(work);
        if due > self.now {
            retry.by(Some(due));
            retry.by(reservation.start.filter(|start| *start > self.now));
            return false;
        }
        self.pending[work.head].patience.lapses += 1;
        let until = self.now + self.patience(work);
        self.pending[work.head].patience.rests_until = Some(until);
        self.pending[work.head].has_new_estimate = true;
        retry.by(Some(until));
        true
    }

    fn seniority(&self, work: &Work) -> Seniority {
        let (head, pod) = (&self.pending[work.head], self.pending[work.head].pod());
        (Reverse(work.priority), head.first_seen, pod.created, pod.name.clone(), work.head)
    }

    /// The most senior first.
    fn reservations_in(&self, pool: Pool) -> Vec<(Seniority, HoldingId)> {
        let holdings = self.holds.reservations.iter().map(|id| (*id, &self.holds.holdings[id]));
        let mut all: Vec<_> = holdings
            .filter_map(|(id, holding)| match &holding.purpose {
                Purpose::Reservation(own) if holding.pool == pool => Some((own.seniority.clone(), id)),
                _ => None,
            })
            .collect();
        all.sort_unstable();
        all
    }

    /// `was_next` if there is no place for anyone, so that no other need be asked.
    fn aspire(&mut self, work: &Work, was_next: bool) {
        let seniority = self.seniority(work);
        self.aspirants.waiting.entry(work.pool).or_default().insert(seniority.clone());
        self.pending[work.head].patience.aspires = Some((work.pool, seniority));
        if was_next {
            self.aspirants.vacancies.remove(&work.pool);
        }
    }

    /// Returns whether the pod was an aspirant.
    pub(crate) fn stop_aspiring(&mut self, id: PodId) -> bool {
        let Some((pool, seniority)) = self.pending[id].patience.aspires.take() else { return false };
        let waiting = self.aspirants.waiting.entry(pool).or_default();
        if waiting.first() == Some(&seniority) {
            self.aspirants.vacancies.insert(pool);
        }
        waiting.remove(&seniority)
    }

    /// Has the first aspirant tried again wherever there may be a place for it.
    pub(crate) fn call_aspirants(&mut self) {
        while let Some(pool) = self.aspirants.vacancies.pop_first() {
            if self.reservations_in(pool).len() < self.settings.reservations.max_holders.get()
                && let Some((.., id)) = self.aspirants.waiting.get(&pool).and_then(BTreeSet::first)
            {
                self.rouse(*id);
            }
        }
    }
}
