//! Parks work that has been tried and cannot start.

use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::engine::Rejection;
use bayplan_framework::model::{Name, Pod};
use bayplan_framework::plugin::Events;
use bayplan_objects::QuotaId;

use super::Applier;
use crate::api::{Action, Agreement, AttemptResult, Comparison, WaitReason};
use crate::decide::{ExtendedRejection, Findings, NoNodes, Shortage, Wait};
use crate::queue::{Backoff, Blocker, ClassId, FailureKey, ROOM_EVENTS, SubQueue, finish_capacity_watch};
use crate::state::{PodId, Work, for_each};

/// Work that failed waits this long for each unit of its effort, times the number of others like it. All
/// such work together then takes about a twenty-fifth of the loop's time.
const PAUSE_PER_EFFORT: Duration = Duration::from_micros(250);

/// A pause for less effort than this is not worth the delay.
const NEGLIGIBLE_EFFORT: usize = 256;

impl Applier<'_> {
    /// `None` if only a limit was looked at.
    pub(crate) fn wait(&mut self, work: &Work, wait: Wait, findings: &Findings) -> Option<AttemptResult> {
        match wait {
            Wait::ForRoom(shortage, change) => {
                self.change_holds(work, change);
                return self.wait_for_room(work, shortage, false, findings);
            }
            Wait::ForVictims(shortage) => return self.wait_for_room(work, shortage, true, findings),
            Wait::ForOtherScheduler(spots) => {
                self.leave_to_the_other(work, spots);
                return Some(AttemptResult::Scheduled);
            }
            Wait::Rejected(rejected) => {
                let ExtendedRejection { rejection, message, holds_for_twins, asked_at } = *rejected;
                match asked_at {
                    Some(asked_at) => {
                        self.park_with_backoff(work.head, &rejection, message.into(), Some(&asked_at));
                    }
                    None => self.park(work.head, &rejection, message.into(), holds_for_twins),
                }
                self.scheduling_queue.retry_pod_by(self.state, work.head, findings.at);
            }
            Wait::Again(in_the_way) => {
                for id in in_the_way {
                    self.suspend_reservation(id);
                }
                self.withdraw(work.head);
                self.enqueue(work.head);
                return Some(AttemptResult::Consulting);
            }
            Wait::Refused(rejection) if work.is_minimum => {
                self.back_off_work(work, WaitReason::Unschedulable, rejection.message());
            }
            Wait::Refused(rejection) => {
                self.give_up(work);
                self.park_with_backoff(work.head, &rejection, rejection.message().into(), None);
            }
            Wait::Fault(fault) => {
                self.back_off_work(work, WaitReason::SchedulerError, &fault.to_string());
                return Some(AttemptResult::Error);
            }
        }
        Some(AttemptResult::Unschedulable)
    }

    /// `has_victims` if pods are leaving for the work. `None` if only a limit was looked at.
    pub(super) fn wait_for_room(
        &mut self,
        work: &Work,
        shortage: Shortage,
        has_victims: bool,
        findings: &Findings,
    ) -> Option<AttemptResult> {
        let NoNodes { rejection, mut message, hint, placed, holds_for_twins, capacity_watch } = match shortage
        {
            Shortage::Nodes(no_nodes) => *no_nodes,
            Shortage::Limit(quota) => {
                self.park_under_limit(work, quota, findings);
                return has_victims.then_some(AttemptResult::Unschedulable);
            }
        };
        let is_holder = work.members.iter().any(|id| self.state.pending()[*id].hold.is_some());
        if let Some((gang, shortage)) = work.gang.zip(self.state.shortage_of_gang(work, placed)) {
            message.push_str(&shortage);
            self.state.note_gang_wait(gang, message.as_str().into(), placed > 0);
        }
        message.extend(hint);
        message.push_str(match (has_victims, is_holder) {
            (true, _) => " Other pods are leaving to make room for it.",
            (_, true) => " Room is held for it as it frees up.",
            _ => "",
        });
        message.push_str(findings.explanation());
        let capacity_watch = capacity_watch
            .filter(|_| work.is_minimum || is_holder)
            .and_then(|capacity_watch| finish_capacity_watch(self.state, work, capacity_watch, is_holder));
        let class = self.park_work(work, rejection, message, holds_for_twins, is_holder, findings);
        self.scheduling_queue.set_capacity_watch(class, capacity_watch);
        Some(AttemptResult::Unschedulable)
    }

    fn park_work(
        &mut self,
        work: &Work,
        mut rejection: Rejection,
        message: String,
        holds_for_twins: bool,
        is_holder: bool,
        findings: &Findings,
    ) -> ClassId {
        let (head, is_composite) = (work.head, self.state.is_composite(work));
        if is_composite {
            // A hint knows of one pod on one node, and not what a gang or its domain makes of a change.
            let mut events = rejection.blame().wakes_on() | ROOM_EVENTS;
            // An object helps a pod whatever its gang, but the hints are asked only about the head.
            let mut members = work.members.iter().map(|id| self.state.pending()[*id].pod());
            let is_unlike =
                |pod: &Pod| !pod.claims.is_empty() && pod.shape != self.state.pending()[head].pod().shape;
            events.set(Events::OBJECT, members.any(|pod| is_unlike(pod)));
            rejection = rejection.also_waking_on(events);
        } else if is_holder {
            rejection = rejection.also_waking_on(ROOM_EVENTS);
        }
        let with_class = work.is_minimum || (holds_for_twins && !is_holder && rejection.holds_for_twins());
        let earned = self.pause(work, findings).filter(|_| is_composite || is_holder);
        let class = self.class_to_park(head, with_class);
        let backoff = earned.or_else(|| self.futile_wake_up_backoff(class));
        // What it could evict by priority depends on its queue.
        let is_like_others =
            with_class && !is_composite && !self.state.may_outrank(work) && findings.brake.is_none();
        let cause =
            is_like_others.then(|| self.scheduling_queue.failure_key(self.state, work, class, &rejection));
        self.park_class(head, class, &rejection, message.into(), backoff, cause);
        self.rest(work, class, findings);
        class
    }

    pub(super) fn park_under_limit(&mut self, work: &Work, quota: QuotaId, findings: &Findings) {
        self.set_nomination(work.head, None);
        self.pause(work, findings);
        let is_holder = self.state.pending()[work.head].hold.is_some();
        let class = self.class_to_park(work.head, work.is_minimum || !is_holder);
        // With credit of its own it may fit where others of its size do not, so it joins no herd.
        let ask = self
            .state
            .limit_request_of(work)
            .filter(|ask| !work.is_minimum && !is_holder && ask.credit.iter().next().is_none());
        let size = ask.and_then(|ask| Some(self.state.ledger().breach(&ask)?.shortfall().is_some()));
        let size = size.map(|is_short| {
            is_short.then(|| Arc::clone(self.state.pending()[work.head].pod().shape.requests.charged()))
        });
        let wake_group =
            size.map(|size| self.scheduling_queue.wake_group(FailureKey::Quota(quota, size), None));
        self.block_class(class, Blocker::Limit(quota, wake_group), Name::default());
        if let Some(gang) = work.gang.filter(|_| work.is_minimum) {
            let message = format!(
                "a limit of queue {} has no room for it",
                self.state.ledger().queues[work.queue].path()
            );
            self.state.note_gang_wait(gang, message.into(), false);
        }
        self.rest(work, class, findings);
    }

    pub(crate) fn rest(&mut self, work: &Work, class: ClassId, findings: &Findings) {
        if std::mem::take(&mut self.state.attempts_mut(work.head).has_new_estimate) {
            self.scheduling_queue.repeat_message(class, self.state.now());
            self.report_to_class(class);
        }
        self.scheduling_queue.set_representative(class, work.head);
        self.scheduling_queue.retry_pod_by(self.state, work.head, findings.at);
        if self.state.may_ever_reclaim(work) {
            self.scheduling_queue.await_shares(work.head);
        }
    }

    /// Works out the pause that a failure has earned. Until it is over, the work searches for nothing costly.
    fn pause(&mut self, work: &Work, findings: &Findings) -> Option<Backoff> {
        let others = self.scheduling_queue.gang_count()
            + self.scheduling_queue.reclaim_waiter_count()
            + self.state.holds().reservations.len();
        let effort = Some(findings.effort.saturating_mul(others.max(1)))
            .filter(|effort| *effort > NEGLIGIBLE_EFFORT)?;
        let pause = for_each(PAUSE_PER_EFFORT, effort);
        let until = self.state.now() + pause.min(self.state.settings().max_backoff);
        let now = self.state.now();
        let paused_until = &mut self.state.attempts_mut(work.head).reservation_backoff.paused_until;
        // A pause that is running is not drawn out, or the search that it puts off would never come.
        let until = paused_until.filter(|own| *own > now).unwrap_or(until);
        *paused_until = Some(until);
        Some(Backoff { until, is_strict: true })
    }

    fn give_up(&mut self, work: &Work) {
        self.set_nomination(work.head, None);
        if !work.is_urgent {
            self.release_holds(work);
        }
    }

    pub(super) fn back_off_work(&mut self, work: &Work, reason: WaitReason, message: &str) {
        let Some(gang) = work.gang.filter(|_| work.is_minimum) else {
            return self.back_off(work.head, message);
        };
        self.give_up(work);
        let (backoff, class) = (self.count_failure(work.head), self.class_to_park(work.head, true));
        self.scheduling_queue.move_to(class, SubQueue::Backoff(backoff));
        let message = Name::from(message);
        self.scheduling_queue
            .members(class)
            .into_iter()
            .for_each(|id| self.report(id, reason, message.clone()));
        // What the group said before is news again.
        self.scheduling_queue.repeat_message(class, self.state.now());
        self.state.note_gang_wait(gang, message, false);
    }
}

/// How long the other scheduler has to start work that could start.
const HEAD_START: Duration = Duration::from_secs(5);

impl Applier<'_> {
    /// Has work that could start on these nodes wait instead. That is a difference only once it has lasted.
    fn leave_to_the_other(&mut self, work: &Work, spots: Vec<(PodId, Name)>) {
        let now = self.state.now();
        let reservation_backoff = &mut self.state.attempts_mut(work.head).reservation_backoff;
        let due = *reservation_backoff.fits_since.get_or_insert(now) + HEAD_START;
        if due <= now && !std::mem::replace(&mut reservation_backoff.has_differed, true) {
            for (id, node) in spots.into_iter().filter(|(id, _)| self.state.pending()[*id].stand_in.is_none())
            {
                self.outbox.actions.push(Action::Compared(Comparison {
                    pod: Arc::clone(self.state.pending()[id].pod()),
                    agreement: Agreement::WouldStart,
                    actual: None,
                    message: format!("would have started it on {node}, and it still waits").into(),
                    preferred: Some(node),
                }));
            }
        }
        let until =
            if due > self.state.now() { due } else { self.state.now() + self.state.settings().sweep_after };
        let class = self.class_to_park(work.head, true);
        self.scheduling_queue.move_to(class, SubQueue::Backoff(Backoff { until, is_strict: true }));
    }
}
