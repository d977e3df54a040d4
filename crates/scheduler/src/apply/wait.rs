//! Parks, blocks or backs off work that has been tried and cannot start.

use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::engine::Rejection;
use bayplan_framework::internal::{RejectionExt, has_claims};
use bayplan_framework::model::{Name, Pod};
use bayplan_framework::plugin::Events;
use bayplan_objects::QuotaId;

use super::Applier;
use super::park::WakeUps;
use crate::api::{AttemptResult, HoldKind, WaitReason};
use crate::decide::{ExtendedRejection, Findings, NoNodes, Shortage, WaitDecision};
use crate::queue::{
    Backoff, Blocker, CapacityWatch, ClassId, FailureKey, ROOM_EVENTS, RoomWait, SubQueue,
    finish_capacity_watch,
};
use crate::state::{Hold, Work, pause_for_each};

/// Work that failed backs off this long for each unit of its effort, times the number of others like it. All such work
/// together then takes about a twenty-fifth of the loop's time.
const BACKOFF_PER_EFFORT: Duration = Duration::from_micros(250);

/// A back-off for less effort than this is not worth the delay.
const NEGLIGIBLE_EFFORT: usize = 256;
/// A search for victims is put off for that long for each so many nodes.
const NODES_PER_STRETCH: usize = 128;
/// But by no more than such a part of the time that the work has waited, nor than this.
const WAITS_PER_PAUSE: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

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
        self.park_work(work, no_nodes, capacity_watch, is_holder, findings);
        Some(AttemptResult::Unschedulable)
    }

    fn park_work(
        &mut self,
        work: &Work,
        NoNodes { mut rejection, message, note, applies_to_class, room_limits, .. }: NoNodes,
        capacity_watch: Option<Box<CapacityWatch>>,
        is_holder: bool,
        findings: &Findings,
    ) {
        let (head, is_composite) = (work.head, self.state.is_composite(work));
        // A capacity watch follows every change of room, but a holder also looks for a better place.
        if is_composite
            && (is_holder || capacity_watch.is_none() || self.state.has_mixed_shapes(&work.members))
        {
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
        let room_wait = match capacity_watch {
            None if is_composite || is_holder => None,
            None => self
                .scheduling_queue
                .need_of_node(self.state, work, &rejection)
                .map(|need| RoomWait::Offer(Box::new(need))),
            Some(capacity_watch) => Some(RoomWait::Watch(capacity_watch)),
        };
        // Its room limits and bookings, and what it could evict by priority, depend on its queue.
        let is_like_others = with_class
            && !is_room_limited
            && !self.state.has_booking(work.queue)
            && !self.state.may_preempt_lower_priority(work)
            && findings.brake.is_none();
        let failure_key =
            is_like_others.then(|| self.failure_key(work, class, &rejection, room_wait.as_ref())).flatten();
        let wake_ups = WakeUps { room_wait, failure_key };
        self.park_class(head, class, &rejection, (message.into(), note.into()), backoff, wake_ups);
        self.scheduling_queue.await_room_limits(self.state, work, room_limits);
        if is_room_limited {
            self.await_victims(work, findings);
        }
        self.finish_parking(work, class, findings);
    }

    /// The key of the wake group that a class is to join, if others would fail as it has.
    fn failure_key(
        &self,
        work: &Work,
        class: ClassId,
        rejection: &Rejection,
        room_wait: Option<&RoomWait>,
    ) -> Option<FailureKey> {
        let (state, scheduling_queue) = (&*self.state, &*self.scheduling_queue);
        match room_wait {
            Some(RoomWait::Watch(watch)) => {
                let is_alike = rejection.applies_to_shape()
                    && work.members.iter().all(|id| state.pending()[*id].hold.is_none())
                    && work.gang.is_some_and(|gang| !state.gangs()[gang].has_unstarted_timeout());
                is_alike.then(|| scheduling_queue.gang_failure_key(state, work, class, watch)).flatten()
            }
            Some(RoomWait::Offer(_)) if scheduling_queue.is_best_alone(state, class) => None,
            _ => (!state.is_composite(work))
                .then(|| scheduling_queue.failure_key(state, work, class, rejection)),
        }
    }

    /// Blocks work until `quota` has room for it.
    pub(super) fn block_under_limit(&mut self, work: &Work, quota: QuotaId, findings: &Findings) {
        self.set_nomination(work.head, None);
        self.back_off_for_effort(work, findings);
        let is_holder = self.state.pending()[work.head].hold.is_some();
        let class = self.class_to_wait_in(work.head, work.is_minimum || !is_holder);
        let blocker = self.limit_blocker(work, quota, class, is_holder);
        self.block_class(class, blocker, Name::default());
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

    fn limit_blocker(&mut self, work: &Work, quota: QuotaId, class: ClassId, is_holder: bool) -> Blocker {
        // With quota held for it, or a choice of members, it may fit where others of its size do not.
        let is_plain = !is_holder
            && work.holds.is_empty()
            && self.scheduling_queue.terms(class).gang.is_none()
            && self.state.gang_with_spares(work).is_none();
        let request =
            self.state.limit_request_of(work).filter(|request| is_plain && request.wants.iter().count() == 1);
        let Some((request, breach)) =
            request.as_ref().and_then(|request| Some((request, self.state.ledger().breach(request)?)))
        else {
            return Blocker::Limit(quota, None, None);
        };
        let size = breach.shortfall().map(|_| Arc::new(request.wants.total()));
        let need =
            size.as_ref().and_then(|_| self.scheduling_queue.need_under_limit(self.state, work, quota));
        let is_alone = request.credit.iter().next().is_some()
            || (work.is_minimum && (size.is_none() || work.is_urgent))
            || (need.is_some() && self.scheduling_queue.is_best_alone(self.state, class));
        let wake_group =
            (!is_alone).then(|| self.scheduling_queue.park_wake_group(FailureKey::Limit(quota, size), None));
        Blocker::Limit(quota, wake_group, need.map(Box::new))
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
            self.scheduling_queue.await_shares(self.state, work);
        }
    }

    /// The back-off that the effort of a failed attempt earns. Until it is over the work makes no costly search, and work that has
    /// waited long may put that off for longer.
    fn back_off_for_effort(&mut self, work: &Work, findings: &Findings) -> Option<Backoff> {
        let others = self.scheduling_queue.gang_count()
            + self.scheduling_queue.reclaim_waiter_count()
            + self.state.holds().reservations.len();
        let effort = Some(findings.effort.saturating_mul(others.max(1)))
            .filter(|effort| *effort > NEGLIGIBLE_EFFORT)?;
        let (now, max_backoff) = (self.state.now(), self.state.settings().max_backoff);
        let earned = pause_for_each(BACKOFF_PER_EFFORT, effort);
        // The more nodes there are, the more often one of them changes in a way that might help.
        let stretched = pause_for_each(earned, self.state.snapshot().node_count() / NODES_PER_STRETCH);
        let waited = now.duration_since(self.state.pending()[work.head].first_seen).unwrap_or_default();
        let is_holder = work.members.iter().any(|id| self.state.pending()[*id].hold.is_some());
        let longest = if is_holder { Duration::ZERO } else { (waited / WAITS_PER_PAUSE).min(LONGEST_PAUSE) };
        let (backoff, pause) = (earned.min(max_backoff), stretched.min(longest));
        let paused_until = &mut self.state.attempts_mut(work.head).reservation_backoff.paused_until;
        // A running back-off is not extended, or the search that it puts off would never come.
        let until = paused_until
            .filter(|end| *end > now)
            .unwrap_or(now + backoff.max(pause))
            .min(now + longest.max(max_backoff));
        *paused_until = Some(until);
        Some(Backoff { until: until.min(now + backoff), is_strict: true })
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
