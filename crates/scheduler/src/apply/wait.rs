//! Parks, blocks or backs off work that has been tried and cannot start.

use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::internal::RejectionExt;
use bayplan_framework::internal::has_claims;
use bayplan_framework::model::{Name, Pod};
use bayplan_framework::plugin::Events;
use bayplan_objects::QuotaId;

use super::Applier;
use crate::api::{AttemptResult, HoldKind, WaitReason};
use crate::decide::{ExtendedRejection, Findings, NoNodes, Shortage, WaitDecision};
use crate::queue::{Backoff, Blocker, ClassId, FailureKey, ROOM_EVENTS, SubQueue, finish_capacity_watch};
use crate::state::{Hold, Work, pause_for_each};

/// Work that failed backs off this long for each unit of its effort, times the number of others like it. All such work
/// together then takes about a twenty-fifth of the loop's time.
const BACKOFF_PER_EFFORT: Duration = Duration::from_micros(250);

/// A back-off for less effort than this is not worth the delay.
const NEGLIGIBLE_EFFORT: usize = 256;

impl Applier<'_> {
    /// `None` if only a limit was looked at.
    pub(crate) fn wait(
        &mut self,
        work: &Work,
        wait: WaitDecision,
        findings: &Findings,
    ) -> Option<AttemptResult> {
        match wait {
            WaitDecision::ForRoom(shortage, change) => {
                self.change_holds(work, change);
                return self.wait_for_room(work, shortage, false, findings);
            }
            WaitDecision::ForVictims(shortage) => return self.wait_for_room(work, shortage, true, findings),
            WaitDecision::ForOtherScheduler(spots) => {
                self.leave_to_other_scheduler(work, spots);
                return Some(AttemptResult::Scheduled);
            }
            WaitDecision::Rejected(rejected) => {
                let ExtendedRejection { rejection, message, applies_to_class, asked_at } = *rejected;
                match asked_at {
                    Some(asked_at) => {
                        self.park_with_backoff(work.head, &rejection, message.into(), Some(&asked_at));
                    }
                    None => self.park(work.head, &rejection, message.into(), applies_to_class),
                }
                self.scheduling_queue.retry_pod_by(self.state, work.head, findings.retry_at);
            }
            WaitDecision::Again(in_the_way) => {
                for id in in_the_way {
                    self.suspend_reservation(id);
                }
                self.withdraw(work.head);
                self.enqueue(work.head);
                return Some(AttemptResult::Consulting);
            }
            WaitDecision::Refused(rejection) if work.is_minimum => {
                self.back_off_work(work, WaitReason::Unschedulable, rejection.message());
            }
            WaitDecision::Refused(rejection) => {
                self.give_up_room(work);
                self.park_with_backoff(work.head, &rejection, rejection.message().into(), None);
            }
            WaitDecision::PluginError(error) => {
                self.back_off_work(work, WaitReason::SchedulerError, &error.to_string());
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
        let mut no_nodes = match shortage {
            Shortage::Nodes(no_nodes) => *no_nodes,
            Shortage::Limit(quota) => {
                self.block_under_limit(work, quota, findings);
                return has_victims.then_some(AttemptResult::Unschedulable);
            }
        };
        let NoNodes { message, hint, placed, failed, capacity_watch, .. } = &mut no_nodes;
        let held = work
            .members
            .iter()
            .find_map(|id| self.state.holds().of(&self.state.pending()[*id]))
            .map(Hold::kind);
        let is_holder = held.is_some();
        if let Some((gang, shortage)) = work.gang.zip(self.state.shortage_of_gang(work, *placed, failed)) {
            message.push_str(&shortage);
            self.state.note_gang_wait(gang, message.as_str().into(), *placed > 0);
        }
        message.extend(hint.take());
        message.extend(has_victims.then_some(HoldKind::Preemption).or(held).map(HoldKind::sentence));
        message.push_str(findings.explanation());
        let capacity_watch = capacity_watch
            .take()
            .filter(|_| work.is_minimum || is_holder)
            .and_then(|capacity_watch| finish_capacity_watch(self.state, work, capacity_watch, is_holder));
        let class = self.park_work(work, no_nodes, is_holder, findings);
        self.scheduling_queue.set_capacity_watch(class, capacity_watch);
        Some(AttemptResult::Unschedulable)
    }

    fn park_work(
        &mut self,
        work: &Work,
        NoNodes { mut rejection, message, note, applies_to_class, room_limits, .. }: NoNodes,
        is_holder: bool,
        findings: &Findings,
    ) -> ClassId {
        let (head, is_composite) = (work.head, self.state.is_composite(work));
        if is_composite {
            // A hint knows of one pod on one node, and not what a gang or its domain makes of a change.
            let mut events = rejection.rejecting_plugins().wakes_on() | ROOM_EVENTS;
            // An object helps a pod whatever its gang, but the hints are asked only about the head.
            let mut members = work.members.iter().map(|id| self.state.pending()[*id].pod());
            let is_unlike =
                |pod: &Pod| has_claims(pod) && pod.shape != self.state.pending()[head].pod().shape;
            events.set(Events::OBJECT, members.any(|pod| is_unlike(pod)));
            rejection = rejection.also_waking_on(events);
        } else if is_holder {
            rejection = rejection.also_waking_on(ROOM_EVENTS);
        }
        let is_room_limited = !room_limits.is_empty();
        if is_room_limited || !self.state.bookings().is_empty() {
            // No plugin has seen the nodes that are closed to it.
            rejection = rejection.also_waking_on(ROOM_EVENTS - Events::POD_REMOVED - Events::POD_RESHAPED);
        }
        let with_class =
            work.is_minimum || (applies_to_class && !is_holder && rejection.applies_to_equivalent_pods());
        let for_effort = self.back_off_for_effort(work, findings).filter(|_| is_composite || is_holder);
        let class = self.class_to_wait_in(head, with_class);
        let backoff = for_effort.or_else(|| self.futile_wake_up_backoff(class));
        // Its room limits and bookings, and what it could evict by priority, depend on its queue.
        let is_like_others = with_class
            && !is_composite
            && !is_room_limited
            && !self.state.has_booking(work.queue)
            && !self.state.may_preempt_lower_priority(work)
            && findings.brake.is_none();
        let failure_key =
            is_like_others.then(|| self.scheduling_queue.failure_key(self.state, work, class, &rejection));
        self.park_class(head, class, &rejection, (message.into(), note.into()), backoff, failure_key);
        self.scheduling_queue.await_room_limits(self.state, work, room_limits);
        if is_room_limited {
            self.await_victims(work, findings);
        }
        self.finish_parking(work, class, findings);
        class
    }

    /// Blocks work until `quota` has room for it.
    pub(super) fn block_under_limit(&mut self, work: &Work, quota: QuotaId, findings: &Findings) {
        self.set_nomination(work.head, None);
        self.back_off_for_effort(work, findings);
        let is_holder = self.state.pending()[work.head].hold.is_some();
        let class = self.class_to_wait_in(work.head, work.is_minimum || !is_holder);
        // With quota held for it, it may fit where others of its size do not, so it joins no wake group.
        let request = self
            .state
            .limit_request_of(work)
            .filter(|request| !work.is_minimum && !is_holder && request.credit.iter().next().is_none());
        let is_short =
            request.and_then(|request| Some(self.state.ledger().breach(&request)?.shortfall().is_some()));
        let size = is_short.map(|is_short| {
            is_short.then(|| Arc::clone(self.state.pending()[work.head].pod().shape.requests.charged()))
        });
        let wake_group =
            size.map(|size| self.scheduling_queue.park_wake_group(FailureKey::Limit(quota, size), None));
        self.block_class(class, Blocker::Limit(quota, wake_group), Name::default());
        if let Some(gang) = work.gang.filter(|_| work.is_minimum) {
            let message = format!(
                "a limit of queue {} has no room for it",
                self.state.ledger().queues[work.queue].path()
            );
            self.state.note_gang_wait(gang, message.into(), false);
        }
        self.await_victims(work, findings);
        self.finish_parking(work, class, findings);
    }

    fn await_victims(&mut self, work: &Work, findings: &Findings) {
        if self.state.preempts_by_priority(work) {
            self.scheduling_queue.await_victims(work, findings.has_seen_lower_priority);
        }
    }

    /// Sets the retry time of work that has just been parked or blocked. If it may reclaim, it also waits for shares.
    fn finish_parking(&mut self, work: &Work, class: ClassId, findings: &Findings) {
        if std::mem::take(&mut self.state.attempts_mut(work.head).has_new_estimate) {
            self.scheduling_queue.repeat_message(class, self.state.now());
            self.report_to_class(class);
        }
        self.scheduling_queue.set_representative(class, work.head);
        self.scheduling_queue.retry_pod_by(self.state, work.head, findings.retry_at);
        if self.state.may_ever_reclaim(work) {
            self.scheduling_queue.await_shares(work.head);
        }
    }

    /// The back-off that the effort of a failed attempt earns. Until it is over, the work makes no costly search.
    fn back_off_for_effort(&mut self, work: &Work, findings: &Findings) -> Option<Backoff> {
        let others = self.scheduling_queue.gang_count()
            + self.scheduling_queue.reclaim_waiter_count()
            + self.state.holds().reservations.len();
        let effort = Some(findings.effort.saturating_mul(others.max(1)))
            .filter(|effort| *effort > NEGLIGIBLE_EFFORT)?;
        let duration = pause_for_each(BACKOFF_PER_EFFORT, effort);
        let until = self.state.now() + duration.min(self.state.settings().max_backoff);
        let now = self.state.now();
        let paused_until = &mut self.state.attempts_mut(work.head).reservation_backoff.paused_until;
        // A running back-off is not extended, or the search that it puts off would never come.
        let until = paused_until.filter(|end| *end > now).unwrap_or(until);
        *paused_until = Some(until);
        Some(Backoff { until, is_strict: true })
    }

    fn give_up_room(&mut self, work: &Work) {
        self.set_nomination(work.head, None);
        if !work.is_urgent {
            self.release_holds(work);
        }
    }

    pub(super) fn back_off_work(&mut self, work: &Work, reason: WaitReason, message: &str) {
        let Some(gang) = work.gang.filter(|_| work.is_minimum) else {
            return self.back_off(work.head, message);
        };
        self.give_up_room(work);
        let (backoff, class) = (self.count_failure(work.head), self.class_to_wait_in(work.head, true));
        self.scheduling_queue.move_to(class, SubQueue::Backoff(backoff));
        let message = Name::from(message);
        self.scheduling_queue
            .members(class)
            .into_iter()
            .for_each(|id| self.report(id, reason, message.clone()));
        // This report has replaced the class's own message, so that has to be repeated after the next failure.
        self.scheduling_queue.repeat_message(class, self.state.now());
        self.state.note_gang_wait(gang, message, false);
    }
}
