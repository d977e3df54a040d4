//! Parks and blocks classes, backs pods off, and acts on the timers that this sets.

use std::time::Duration;

use bayplan_framework::engine::Rejection;
use bayplan_framework::internal::{RejectionExt, subscribed};
use bayplan_framework::model::Name;

use super::Applier;
use crate::api::WaitReason;
use crate::queue::{Backoff, Blocker, ClassId, FailureKey, Parked, RoomWait, SubQueue, events_beside_room};
use crate::state::{ChangeCursor, PodId};

/// A class keeps its place in the order through this many futile wake-ups in a row. After that it backs off, so that
/// pods that every change wakes cannot starve the rest.
const FREE_WAKE_UPS: u32 = 3;

/// A class that lacks only room is tried again after so many times as long as it has waited, but no later than this.
const WAITS_PER_SWEEP: u32 = 3;
const LONGEST_SWEEP: Duration = Duration::from_hours(24);

/// What wakes a parked class, beside its plugins' hints.
#[derive(Default)]
pub(super) struct WakeUps {
    pub(super) room_wait: Option<RoomWait>,
    /// The key of its wake group.
    pub(super) failure_key: Option<FailureKey>,
}

impl Applier<'_> {
    /// Parks a pod that the filters rejected, together with its class if the rejection applies to all of that.
    pub(super) fn park(&mut self, id: PodId, rejection: &Rejection, message: Name, with_class: bool) {
        let class = self.class_to_wait_in(id, with_class);
        let backoff = self.futile_wake_up_backoff(class);
        self.park_class(id, class, rejection, (message, Name::default()), backoff, WakeUps::default());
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
            self.state.change_log().any_since(began, |change| {
                rejection.rejecting_plugins().could_help(pod, self.state.snapshot(), change)
            })
        });
        let backoff = self.count_failure(id);
        let class = self.enqueue_alone(id, SubQueue::Active);
        self.park_class(id, class, rejection, (message, Name::default()), Some(backoff), WakeUps::default());
        if missed_help || self.state.pending()[id].attempts.was_activated {
            self.scheduling_queue.wake(class, self.state.now());
        }
    }

    /// `note` is the end of the message that is about the pod's own queue.
    pub(super) fn park_class(
        &mut self,
        id: PodId,
        class: ClassId,
        rejection: &Rejection,
        (message, note): (Name, Name),
        backoff: Option<Backoff>,
        WakeUps { room_wait, failure_key }: WakeUps,
    ) {
        let (pending, now) = (&self.state.pending()[id], self.state.now());
        // The retry is for changes that no hint tells of. Room is followed exactly, so a deep backlog need not pay for it.
        let waited = now.duration_since(pending.first_seen).unwrap_or_default();
        let stretch = room_wait
            .as_ref()
            .map_or(Duration::ZERO, |_| waited.saturating_mul(WAITS_PER_SWEEP).min(LONGEST_SWEEP));
        let mut parked = Parked {
            wake_group: None,
            other_events: room_wait
                .as_ref()
                .map(|_| events_beside_room(rejection, pending.pod()))
                .unwrap_or_default(),
            room_wait,
            rejecting_plugins: subscribed(
                rejection.rejecting_plugins(),
                pending.pod(),
                self.state.snapshot(),
            ),
            revision: rejection.revision(),
            backoff,
            sweep_at: now + self.state.settings().sweep_after.max(stretch),
        };
        parked.wake_group = failure_key.map(|key| self.scheduling_queue.park_wake_group(key, Some(&parked)));
        self.scheduling_queue.park(
            class,
            parked,
            self.extenders(id),
            (message.clone(), note.clone()),
            self.state.now(),
        );
        self.report_to_class(class);
        // Its nomination has changed, which cannot wait for the class's next report.
        let pending = &self.state.pending()[id];
        if pending.attempts.last_report.is_none()
            && (!self.scheduling_queue.is_counted(class) || pending.pod().nominated_node.is_some())
        {
            self.report(id, WaitReason::Unschedulable, format!("{message}{note}").into());
        }
    }

    /// Has a class wait for something other than a node.
    pub(super) fn block_class(&mut self, class: ClassId, blocker: Blocker, message: Name) {
        self.scheduling_queue.block(class, blocker, message, self.state.now());
        self.report_to_class(class);
    }

    /// Has a pod whose attempt ended in an error tried again after a while, whatever happens.
    pub(super) fn back_off(&mut self, id: PodId, cause: impl std::fmt::Display) {
        let backoff = self.count_failure(id);
        self.enqueue_alone(id, SubQueue::Backoff(backoff));
        self.report(id, WaitReason::SchedulerError, cause.to_string().into());
    }

    /// The class in which a pod that has been tried is to wait: the one that it is in if the outcome holds for the
    /// others there, else one of its own.
    pub(super) fn class_to_wait_in(&mut self, id: PodId, with_others: bool) -> ClassId {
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

    pub(crate) fn class_timer_due(&mut self, class: ClassId) {
        match self.scheduling_queue.sub_queue(class) {
            _ if self.scheduling_queue.is_retry_due(class, self.state.now()) => {
                self.scheduling_queue.move_to(class, SubQueue::Active);
            }
            SubQueue::Unschedulable(parked) if parked.sweep_at > self.state.now() => {
                self.report_to_class(class);
            }
            SubQueue::Blocked(_) => self.report_to_class(class),
            SubQueue::Unschedulable(Parked { room_wait: None, .. }) => {
                // The sweep makes up for a plugin's wrong hint, and so for its wrong dependency too.
                self.state.forget_findings();
                self.scheduling_queue.move_to(class, SubQueue::Active);
            }

            _ => self.scheduling_queue.move_to(class, SubQueue::Active),
        }
    }

    pub(super) fn futile_wake_up_backoff(&mut self, class: ClassId) -> Option<Backoff> {
        let excess = self.scheduling_queue.futile_wake_ups(class).checked_sub(FREE_WAKE_UPS)?;
        Some(Backoff { until: self.state.now() + self.backoff_duration(excess), is_strict: false })
    }

    pub(super) fn count_failure(&mut self, id: PodId) -> Backoff {
        let earlier = self.state.pending()[id].attempts.failures;
        self.state.attempts_mut(id).failures = earlier.saturating_add(1);
        Backoff { until: self.state.now() + self.backoff_duration(earlier), is_strict: true }
    }

    fn backoff_duration(&self, doublings: u32) -> Duration {
        self.state
            .settings()
            .initial_backoff
            .saturating_mul(2_u32.saturating_pow(doublings))
            .min(self.state.settings().max_backoff)
    }
}
