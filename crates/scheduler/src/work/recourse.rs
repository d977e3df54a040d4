//! What is done for work that cannot start: evictions, a reservation, and at last a place to wait.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::engine::{Cycle, Recourse, Rejection};
use bayplan_framework::model::Name;
use bayplan_framework::preemption::Remedy;
use bayplan_objects::QuotaId;
use bayplan_resources::Amount;

use super::{ROOM_EVENTS, Retry, Setback, Work};
use crate::holds::Purpose;
use crate::line::{Backoff, Band, Cause, GroupId, Hold};
use crate::record::{Phase, PodId};
use crate::services::Chore;
use crate::task::Plans;
use crate::{AttemptResult, Scheduler, WaitReason};

/// Work that failed waits this long for each unit of its effort, times the number of others like it. All
/// such work together then takes about a twenty-fifth of the loop's time.
const PAUSE_PER_EFFORT: Duration = Duration::from_micros(250);
/// A pause for less effort than this is not worth the delay.
const TRIFLING_EFFORT: usize = 256;
const FEW_HOPEFULS: usize = 64;
const PAUSE_PER_HOPEFUL: Duration = Duration::from_micros(50);

/// The work at rest that may come to reclaim as the shares move.
#[derive(Debug, Default)]
pub(crate) struct Hopefuls {
    heads: BTreeSet<PodId>,
    pub(crate) check: Chore,
    /// The line's progress at the last check.
    checked_at: u64,
}

impl Scheduler {
    /// The holdings of the work, and those that it has `passed`, are lifted. `None` if only a limit was looked at.
    pub(crate) fn fall_back(
        &mut self,
        work: &Work,
        setback: Setback,
        mut retry: Retry,
    ) -> Option<AttemptResult> {
        match setback {
            Setback::Quota(quota) => {
                let has_evicted = self.evict_by_plan(work, true, &mut retry);
                self.keep_waiting(work, has_evicted, true, &mut retry);
                self.rest_under_limit(work, quota, &retry);
                return has_evicted.then_some(AttemptResult::Unschedulable);
            }
            Setback::Nodes(failed, placed) => return Some(self.lack_nodes(work, *failed, placed, retry)),
            Setback::Refused(rejection) if !work.is_minimum => {
                self.give_up(work);
                self.turn_down(work.head, &rejection, rejection.message().into(), None);
            }
            Setback::Refused(rejection) => {
                self.back_off_work(work, WaitReason::Unschedulable, rejection.message());
            }
            Setback::Fault(fault) => {
                self.back_off_work(work, WaitReason::SchedulerError, &fault.to_string());
                return Some(AttemptResult::Error);
            }
        }
        Some(AttemptResult::Unschedulable)
    }

    fn lack_nodes(
        &mut self,
        work: &Work,
        (cycle, mut rejection): (Cycle, Rejection),
        placed: usize,
        mut retry: Retry,
    ) -> AttemptResult {
        let (head, mut message) = (work.head, rejection.message().to_owned());
        let was_nominated = self.pending[head].pod().nominated_node.is_some();
        // A nominee has had its evictions, and PostFilter knows to wait for them.
        let mut has_evicted = !was_nominated && self.evict_by_plan(work, false, &mut retry);
        let mut stays_with_twins = !was_nominated;
        let mut needs_plan =
            work.is_minimum || self.topology_of(work).is_some() || self.pending[head].stand_in.is_some();
        if !has_evicted && !needs_plan {
            let (recourse, has_withheld) = self.post_filter(work, &cycle, &mut rejection, &mut retry);
            needs_plan = has_withheld || self.may_ever_reclaim(work);
            match recourse.remedy {
                Some(Remedy::Evict(mut candidates)) => {
                    candidates.retain(|candidate| self.is_allowed(work, candidate));
                    if !candidates.is_empty() {
                        self.lower_holds(0);
                        self.release_holding_of(head);
                        return self.make_room(head, &rejection, Plans { candidates, advice: None });
                    }
                    needs_plan = true;
                    message.push_str(" preemption: every way to make room would break a disruption budget.");
                }
                remedy => {
                    (message, stays_with_twins) = (recourse.message, stays_with_twins && remedy.is_none());
                    if !recourse.keeps_nomination {
                        self.set_nomination(head, None);
                    }
                }
            }
        }
        if !has_evicted && needs_plan && self.pending[head].pod().nominated_node.is_none() {
            has_evicted = self.outrank_by_plan(work, &mut retry);
        }
        if rejection.resolvable().is_empty()
            && placed == 0
            && work.holdings.is_empty()
            && self.topology_of(work).is_none()
        {
            // No pod's going would help.
            self.lower_holds(0);
        } else {
            self.keep_waiting(work, has_evicted, false, &mut retry);
        }
        let is_holder = work.members.iter().any(|id| self.pending[*id].holding.is_some());
        if has_evicted {
            rejection.message().clone_into(&mut message);
        }
        if let Some(gang) = work.gang.filter(|_| work.is_minimum) {
            let (key, needed) = (&self.gangs[gang].key, work.members.len());
            message = format!(
                "{message} Gang {key} needs {needed} more member(s) to start, and there is room for {placed}."
            );
            self.gangs.note_wait(gang, message.as_str().into(), placed > 0, self.now);

            self.gangs[gang].needs_free =
                if is_holder || self.may_outrank(work) { Amount::new() } else { self.size_of(work).0 };
        }
        message.push_str(match (has_evicted, is_holder) {
            (true, _) => " Other pods are leaving to make room for it.",
            (_, true) => " Room is held for it as it frees up.",
            _ => "",
        });
        let is_composite = work.is_minimum || self.topology_of(work).is_some();
        if is_composite {
            // A hint knows of one pod on one node, and not what a gang or its domain makes of a change.
            let events = rejection.blame().wakes_on() | ROOM_EVENTS;
            rejection = rejection.also_waking_on(events);
        } else if is_holder {
            rejection = rejection.also_waking_on(ROOM_EVENTS);
        }
        let with_twins = work.is_minimum || (stays_with_twins && !is_holder && rejection.holds_for_twins());
        let earned = self.pause(work, &retry).filter(|_| is_composite || is_holder);
        let group = self.rest_group(head, with_twins);
        let backoff = earned.or_else(|| self.false_alarm_backoff(group));
        // What it could evict by priority depends on its queue.
        let is_like_others = with_twins && !is_composite && !self.may_outrank(work);
        let cause = is_like_others.then(|| self.herd_cause(work, group, &rejection));
        self.park_group(head, group, &rejection, message.into(), backoff, cause);
        self.rest(work, group, &retry);
        AttemptResult::Unschedulable
    }

    /// Runs the PostFilter plugins, and says whether a pod was kept from them that a plan might take.
    pub(crate) fn post_filter(
        &mut self,
        work: &Work,
        cycle: &Cycle,
        rejection: &mut Rejection,
        retry: &mut Retry,
    ) -> (Recourse, bool) {
        let (has_withheld, due) = (Cell::new(false), Cell::new(None));
        // Lifted out, so that the plugins can change it while the loop answers for its pods.
        let mut snapshot = std::mem::take(&mut self.snapshot);
        let recourse = cycle.post_filter(&mut snapshot, rejection, &|pod| {
            let (is_plain, until) = self.is_plain_victim(work, pod);
            has_withheld.set(has_withheld.get() || !is_plain);
            due.set(due.get().into_iter().chain(until).min());
            is_plain
        });
        self.snapshot = snapshot;
        retry.by(due.get());
        (recourse, has_withheld.get())
    }

    /// Settles what is held for work that is to wait, and puts all holds back.
    fn keep_waiting(&mut self, work: &Work, has_claim: bool, is_limited: bool, retry: &mut Retry) {
        if !has_claim {
            let is_reservation =
                |id| self.holds.get(id).is_some_and(|own| matches!(own.purpose, Purpose::Reservation(_)));
            if work.holdings.iter().all(|id| is_reservation(*id)) {
                self.reserve_for(work, is_limited, retry);
            } else {
                // What was held has come and is not enough, so the work starts afresh.
                work.holdings.iter().for_each(|id| self.release_holding(*id));
                retry.by(Some(self.now));
            }
        }
        self.lower_holds(0);
    }

    pub(crate) fn rest_under_limit(&mut self, work: &Work, quota: QuotaId, retry: &Retry) {
        self.set_nomination(work.head, None);
        self.pause(work, retry);
        let group = self.rest_group(work.head, work.is_minimum || self.pending[work.head].holding.is_none());
        let ask = self.ask_of(work).filter(|ask| !work.is_minimum && ask.credit.iter().next().is_none());
        let size = ask.and_then(|ask| Some(self.ledger.breach(&ask)?.shortfall().is_some()));
        let size = size.map(|is_short| {
            is_short.then(|| Arc::clone(self.pending[work.head].pod().shape.requests.actual()))
        });
        let herd = size.map(|size| self.line.herd(Cause::Quota(quota, size), None));
        self.hold_group(group, Hold::Quota(quota, herd), Name::default());
        if let Some(gang) = work.gang.filter(|_| work.is_minimum) {
            let message =
                format!("a limit of queue {} has no room for it", self.ledger.queues[work.queue].path());
            self.gangs.note_wait(gang, message.into(), false, self.now);
        }
        self.rest(work, group, retry);
    }

    pub(crate) fn rest(&mut self, work: &Work, group: GroupId, retry: &Retry) {
        let head = &mut self.pending[work.head];
        if std::mem::take(&mut head.has_new_estimate) {
            self.line.repeat_message(group, self.now);
            self.tell(group);
        }
        self.line.set_deputy(group, Some(work.head));
        self.retry_by(work.head, retry.at);
        if self.may_ever_reclaim(work) {
            self.hopefuls.heads.insert(work.head);
        }
    }

    /// Works out the pause that a failure has earned. Until it is over, the work searches for nothing costly.
    fn pause(&mut self, work: &Work, retry: &Retry) -> Option<Backoff> {
        let others = self.line.gang_count() + self.hopefuls.heads.len() + self.holds.reservations.len();
        let effort =
            Some(retry.effort.saturating_mul(others.max(1))).filter(|effort| *effort > TRIFLING_EFFORT)?;
        let pause = PAUSE_PER_EFFORT.saturating_mul(u32::try_from(effort).unwrap_or(u32::MAX));
        let until = self.now + pause.min(self.settings.max_backoff);
        let paused_until = &mut self.pending[work.head].patience.paused_until;
        // A pause that is running is not drawn out, or the search that it puts off would never come.
        let until = paused_until.filter(|own| *own > self.now).unwrap_or(until);
        *paused_until = Some(until);
        Some(Backoff { until, is_strict: true })
    }

    pub(crate) fn is_paused(&self, work: &Work, retry: &mut Retry) -> bool {
        let until = self.pending[work.head].patience.paused_until.filter(|until| *until > self.now);
        retry.by(until);
        until.is_some()
    }

    fn give_up(&mut self, work: &Work) {
        self.lower_holds(0);
        self.set_nomination(work.head, None);
        if !work.is_urgent {
            work.holdings.iter().for_each(|id| self.release_holding(*id));
        }
    }

    pub(crate) fn back_off_work(&mut self, work: &Work, reason: WaitReason, message: &str) {
        let Some(gang) = work.gang.filter(|_| work.is_minimum) else {
            self.lower_holds(0);
            return self.back_off(work.head, message);
        };
        self.give_up(work);
        let (backoff, group) = (self.suffer_setback(work.head), self.rest_group(work.head, true));
        self.line.move_to(group, Band::Backoff(backoff));
        let message = Name::from(message);
        self.line.members(group).into_iter().for_each(|id| self.report(id, reason, message.clone()));
        self.gangs.note_wait(gang, message, false, self.now);
    }

    /// Forgets what a pod hoped for on behalf of its group. Returns whether it hoped for anything.
    pub(crate) fn drop_hopes(&mut self, id: PodId) -> bool {
        self.stop_aspiring(id) | self.hopefuls.heads.remove(&id)
    }

    /// Notes that the shares have moved.
    pub(crate) fn doubt_hopefuls(&mut self) {
        if !self.hopefuls.heads.is_empty() {
            self.hopefuls.check.ask(self.now);
        }
    }

    /// Wakes the work that could reclaim now, if a check is due. Returns whether there was any.
    pub(crate) fn wake_hopefuls(&mut self) -> bool {
        let count = self.hopefuls.heads.len();
        let pause = PAUSE_PER_HOPEFUL.saturating_mul(u32::try_from(count).unwrap_or(u32::MAX));
        let progress = self.line.progress();
        if !self.hopefuls.check.begin(self.now, if count > FEW_HOPEFULS { pause } else { Duration::ZERO })
            || std::mem::replace(&mut self.hopefuls.checked_at, progress) == progress
        {
            return false;
        }
        let surplus = self.surpluses();
        let could =
            |id: &&PodId| self.single(**id).is_some_and(|work| self.could_reclaim(&work, || &surplus));
        let mut has_woken = false;
        for id in self.hopefuls.heads.iter().filter(could).copied().collect::<Vec<_>>() {
            let pending = &self.pending[id];
            let Phase::InLine(seat) = &pending.phase else { continue };
            let is_claiming =
                self.holds.of(pending).is_some_and(|own| matches!(own.purpose, Purpose::Claim(..)));
            match pending.patience.paused_until.filter(|until| *until > self.now) {
                _ if is_claiming || self.line.is_fresh(seat.group) => {}
                Some(until) => self.line.retry_by(seat.group, Some(until)),
                None => {
                    self.rouse(id);
                    has_woken = true;
                }
            }
        }
        has_woken
    }
}
