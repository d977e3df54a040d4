//! Moves pods into the sub-queues of the scheduling queue.

use std::time::{Duration, SystemTime};

use bayplan_framework::engine::Rejection;
use bayplan_framework::extender::{Audience, Verbs};
use bayplan_framework::model::Name;

use super::Applier;
use crate::api::WaitReason;
use crate::queue::{Backoff, Blocker, ClassId, FailureKey, Parked, SubQueue, order_key};
use crate::state::{ChangeCursor, Counting, Phase, PodId, StandIn};

/// A group keeps its turn through this many fruitless wake-ups in a row. After that it backs off, so
/// that pods that every change wakes cannot starve the rest.
const FREE_WAKE_UPS: u32 = 3;

impl Applier<'_> {
    /// Puts a pod that has no seat in line.
    pub(crate) fn enqueue(&mut self, id: PodId) {
        if self.gate(id) {
            return;
        }
        self.state.index_pod(id);
        let pending = &self.state.pending()[id];
        if pending.stand_in == Some(StandIn::QuotaReservation)
            || (pending.stand_in.is_some() && self.state.holds().has_room(pending))
        {
            return;
        }
        if let Some(gang) = self.state.gangs().forming(&pending.submission) {
            self.set_nomination(id, None);
            let class = self.scheduling_queue.join_gang(order_key(self.state, id), gang, self.audience(id));
            self.scheduling_queue.move_to(class, SubQueue::Active);
            return;
        }
        if pending.pod().nominated_node.is_some()
            || pending.attempts.reply.is_some()
            || pending.hold.is_some()
        {
            self.enqueue_alone(id, SubQueue::Active);
            return;
        }
        let class = self.scheduling_queue.join_equivalent(
            order_key(self.state, id),
            pending.pod().likeness(),
            self.audience(id),
        );

        if self.scheduling_queue.reuse_group_message(class, self.state.snapshot(), self.state.now()) {
            return self.report_to_class(class);
        }
        match self.scheduling_queue.sub_queue(class) {
            SubQueue::Unschedulable(parked) if self.state.snapshot().is_at(parked.revision) => {
                self.report_to_class(class);
            }
            // No change has helped parked twins, but the numbers in their message may be out of date. Of those
            // that wait their turn, this one may be of the application whose turn it is.
            SubQueue::Unschedulable(_) | SubQueue::Blocked(Blocker::Turn) => {
                self.scheduling_queue.move_to(class, SubQueue::Active);
            }
            _ => {}
        }
    }

    /// Gates the pod if it may not be tried yet, and returns whether it did.
    pub(super) fn gate(&mut self, id: PodId) -> bool {
        let Some((reason, message, blame)) = self.state.gate_reason(id) else {
            let stance = self.state.counting_of(id);
            self.state.set_counting(id, stance);
            return false;
        };
        self.withdraw(id);
        self.release_hold_of(id);
        self.set_nomination(id, None);
        self.state.set_counting(id, Counting::Gated);
        let sweep_at = self
            .state
            .awaits_gang_until(id)
            .into_iter()
            .fold(self.state.now() + self.state.settings().sweep_after, SystemTime::min);
        self.enqueue_alone(id, SubQueue::Gated { blame, sweep_at });
        self.report(id, reason, message);
        true
    }

    /// Has a group wait for something other than a node.
    pub(super) fn block_class(&mut self, class: ClassId, blocker: Blocker, message: Name) {
        self.scheduling_queue.block(class, blocker, message, self.state.now());
        self.report_to_class(class);
    }

    /// Parks a pod that the filters rejected, together with its twins if the rejection holds for them.
    pub(super) fn park(&mut self, id: PodId, rejection: &Rejection, message: Name, with_class: bool) {
        let class = self.class_to_park(id, with_class);
        let backoff = self.futile_wake_up_backoff(class);
        self.park_class(id, class, rejection, message, backoff, None);
    }

    pub(super) fn futile_wake_up_backoff(&mut self, class: ClassId) -> Option<Backoff> {
        let excess = self.scheduling_queue.futile_wake_ups(class).checked_sub(FREE_WAKE_UPS)?;
        Some(Backoff { until: self.state.now() + self.backoff(excess), is_strict: false })
    }

    /// Parks a pod that was turned down after the filters had passed it. Such attempts are costly and
    /// disturb others, so the back-off is strict. What has changed since the attempt `began` may wake it at once.
    pub(super) fn park_with_backoff(
        &mut self,
        id: PodId,
        rejection: &Rejection,
        message: Name,
        began: Option<&ChangeCursor>,
    ) {
        let pod = self.state.pending()[id].pod();
        let missed_help = began.is_some_and(|began| {
            self.state
                .change_log()
                .any_since(began, |change| rejection.blame().could_help(pod, self.state.snapshot(), change))
        });
        let backoff = self.count_failure(id);
        let class = self.enqueue_alone(id, SubQueue::Active);
        self.park_class(id, class, rejection, message, Some(backoff), None);
        if missed_help || self.state.pending()[id].attempts.was_activated {
            self.scheduling_queue.wake(class, self.state.now());
        }
    }

    pub(super) fn park_class(
        &mut self,
        id: PodId,
        class: ClassId,
        rejection: &Rejection,
        message: Name,
        backoff: Option<Backoff>,
        wake_group: Option<FailureKey>,
    ) {
        let parked = Parked {
            wake_group: wake_group.map(|cause| {
                self.scheduling_queue
                    .wake_group(cause, Some((rejection.blame(), self.state.pending()[id].pod())))
            }),
            capacity_watch: None,
            blame: rejection.blame().clone(),
            revision: rejection.revision(),
            backoff,
            sweep_at: self.state.now() + self.state.settings().sweep_after,
        };
        self.scheduling_queue.park(class, parked, self.audience(id), message.clone(), self.state.now());
        self.report_to_class(class);
        // Its nomination has changed, which cannot wait for the group's turn to be told.
        let pending = &self.state.pending()[id];
        if pending.attempts.last_report.is_none()
            && (!self.scheduling_queue.is_counted(class) || pending.pod().nominated_node.is_some())
        {
            self.report(id, WaitReason::Unschedulable, message);
        }
    }

    /// Has a pod whose attempt ended in an error tried again after a while, whatever happens.
    pub(super) fn back_off(&mut self, id: PodId, cause: impl std::fmt::Display) {
        let backoff = self.count_failure(id);
        self.enqueue_alone(id, SubQueue::Backoff(backoff));
        self.report(id, WaitReason::SchedulerError, cause.to_string().into());
    }

    pub(super) fn count_failure(&mut self, id: PodId) -> Backoff {
        let earlier = self.state.pending()[id].attempts.failures;
        self.state.attempts_mut(id).failures = earlier.saturating_add(1);
        Backoff { until: self.state.now() + self.backoff(earlier), is_strict: true }
    }

    pub(crate) fn backoff(&self, doublings: u32) -> Duration {
        self.state
            .settings()
            .initial_backoff
            .saturating_mul(2_u32.saturating_pow(doublings))
            .min(self.state.settings().max_backoff)
    }

    pub(crate) fn class_timer_due(&mut self, class: ClassId) {
        match self.scheduling_queue.sub_queue(class) {
            _ if self.scheduling_queue.is_retry_due(class, self.state.now()) => {
                self.scheduling_queue.move_to(class, SubQueue::Active);
            }
            SubQueue::Unschedulable(parked) if parked.sweep_at > self.state.now() => {
                self.report_to_class(class);
            }
            SubQueue::Blocked(_) => self.report_to_class(class),
            _ => self.scheduling_queue.move_to(class, SubQueue::Active),
        }
    }

    /// Takes a pod out of whatever phase it is in, and gives it a group of its own.
    pub(super) fn enqueue_alone(&mut self, id: PodId, sub_queue: SubQueue) -> ClassId {
        self.withdraw(id);
        self.scheduling_queue.join_alone(order_key(self.state, id), self.audience(id), sub_queue)
    }

    /// The extenders that must have room before the pod is tried.
    pub(crate) fn audience(&self, id: PodId) -> Audience {
        let pending = &self.state.pending()[id];
        // With a reply in hand it has had its turn with them, and the reply is getting stale.
        if pending.attempts.reply.is_some() {
            Audience::NONE
        } else {
            pending.profile.audience(pending.pod(), LANE_VERBS)
        }
    }
}

/// The questions that every attempt of a pod may lead to.
pub(super) const LANE_VERBS: Verbs = Verbs::FILTER.union(Verbs::PRIORITIZE).union(Verbs::BIND);

impl Applier<'_> {
    /// The class in which a pod that has been tried is to wait: the one that it is in if the outcome holds for the
    /// others there, else one of its own.
    pub(super) fn class_to_park(&mut self, id: PodId, with_others: bool) -> ClassId {
        if let Some(class) = self
            .scheduling_queue
            .class_of(id)
            .filter(|class| with_others || self.scheduling_queue.is_alone(*class))
        {
            return class;
        }
        self.scheduling_queue.leave(id);
        self.enqueue_alone(id, SubQueue::Active)
    }

    /// Has a gated or parked pod tried again.
    pub(super) fn activate(&mut self, id: PodId) {
        match self.scheduling_queue.class_of(id) {
            Some(class)
                if self.scheduling_queue.is_alone(class)
                    || self.scheduling_queue.gang_of(class).is_some() =>
            {
                self.scheduling_queue.wake(class, self.state.now());
            }
            Some(class) if matches!(self.scheduling_queue.sub_queue(class), SubQueue::Active) => {}
            Some(_) => _ = self.enqueue_alone(id, SubQueue::Active),
            None => self.state.attempts_mut(id).was_activated = true,
        }
    }

    /// Takes a pending pod out of whatever phase it is in.
    pub(crate) fn withdraw(&mut self, id: PodId) {
        self.scheduling_queue.remove(id);
        if let Phase::Assumed(assumed) = self.state.replace_phase(id, Phase::Waiting) {
            self.give_up_node(id, *assumed);
        }
    }
}
