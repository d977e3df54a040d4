//! Reservations: work that has waited holds room as it frees up, where that is soonest.

use std::time::{Duration, SystemTime};

use bayplan_framework::model::Uid;

use super::turns::Seniority;
use super::{HoldingId, Purpose};
use crate::Scheduler;
use crate::pacing::for_each;
use crate::plan::{Aim, Plan};
use crate::work::{REPLAN_WITHIN, Retry, Work};

/// An estimate that moves by less than this is not announced again.
const TOLERANCE: Duration = Duration::from_mins(1);

/// Under a long backlog each start frees a place for a new reservation. Plans take turns, so that
/// they cost a small part of the loop's time; so much time's worth may be made at once.
const BURST: Duration = Duration::from_secs(1);
const PAUSE_PER_EFFORT: Duration = Duration::from_millis(3);

#[derive(Clone, Debug)]
pub(crate) struct Reservation {
    pub(super) head: Uid,
    pub(super) seniority: Seniority,
    /// When the pods in its way should have ended, if all have said.
    pub(super) start: Option<SystemTime>,
    pub(super) announced: Option<SystemTime>,
    /// The fewest pods that have been in its way.
    fewest: usize,
    /// When it last came nearer to its start, or had that in sight.
    pub(super) progressed: SystemTime,
    /// When it was planned, and the line's progress then.
    planned: SystemTime,
    planned_at: u64,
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
            let is_echo = reservation.planned_at == self.line.progress()
                && reservation.start.is_none_or(|start| start > self.now);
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
        if let Some(turn) = self.turn_to_plan(current.as_ref().map(|(_, own)| own)) {
            retry.by(Some(turn));
            if current.is_none() {
                self.aspire(work, true);
            }
            return;
        }
        let effort = retry.effort;
        let plan = self.plan(work, Aim::Wait, retry);
        let pause = for_each(PAUSE_PER_EFFORT, retry.effort - effort);
        let from = self.aspirants.busy_until.unwrap_or(self.now).max(self.now);
        self.aspirants.busy_until = Some(from + pause.min(BURST + self.settings.max_backoff));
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
                    self.despair(work, retry);
                }
            }
        }
    }

    /// When a plan may next be made, unless that is now. One that only improves on `current` gives way to others.
    fn turn_to_plan(&self, current: Option<&Reservation>) -> Option<SystemTime> {
        let busy_until = self.aspirants.busy_until?;
        let turn = match current {
            Some(own) => busy_until.checked_sub(BURST / 2)?.min(own.planned + REPLAN_WITHIN),
            None => busy_until.checked_sub(BURST)?,
        };
        (turn > self.now).then_some(turn)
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
        let stalled = former.as_ref().filter(|own| own.fewest <= in_way);
        let reservation = Reservation {
            head: self.pending[work.head].pod().uid.clone(),
            seniority: self.seniority(work),
            start,
            announced: former.as_ref().and_then(|own| own.announced).filter(is_close).or(start),
            fewest: stalled.map_or(in_way, |own| own.fewest),
            // A pod that is a little late to end must not cost the holder all that it has waited for.
            progressed: stalled
                .map_or(self.now, |own| own.start.map_or(own.progressed, |start| start.min(self.now))),
            planned: self.now,
            planned_at: self.line.progress(),
        };
        if self.has_lapsed(work, &reservation, retry) {
            return self.release_holdings(work);
        }
        // The plan has found room that the attempt missed.
        retry.by(Some(self.now).filter(|_| in_way == 0 && former.is_none() && !is_limited));
        self.pending[work.head].has_new_estimate |=
            former.as_ref().map(|own| own.announced) != Some(reservation.announced);
        let places: Vec<_> =
            plan.spots.iter().map(|(id, node)| (*id, (!is_limited).then(|| node.clone()))).collect();
        self.lower_holds(0);
        self.hold(Purpose::Reservation(reservation), &places, &[]);
        self.release_holdings(work);
        if former.is_some_and(|own| start > own.start) && self.settings.reservations.backfill {
            self.wake_short_pods();
        }
        let nodes: Vec<_> = places.into_iter().filter_map(|(_, node)| node).collect();
        self.displace_juniors(work, &nodes);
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
}
