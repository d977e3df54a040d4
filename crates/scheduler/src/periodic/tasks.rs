//! What the smaller timers do.

use std::time::{Duration, SystemTime};

use bayplan_framework::internal::EngineExt;

use super::Periodic;
use crate::api::{Action, LONGEST_DELAY};
use crate::apply::{Applier, PUBLISH_INTERVAL, WarningSource};
use crate::state::{State, pause_for_each};

/// The health check recounts every pod, so it runs less often in a large cluster.
const HEALTH_INTERVAL_PER_POD: Duration = Duration::from_millis(1);

/// Adding up the held room visits each node that has some.
const INTERVAL_PER_HELD_NODE: Duration = Duration::from_millis(10);

pub(super) fn next_signal(state: &State) -> Option<SystemTime> {
    (!state.engine().signals().is_empty()).then(|| state.now())
}

pub(super) fn run_pod_timers(apply: &mut Applier<'_>) {
    while let Some((_, pod)) = apply.state.pending().next_timer().filter(|(due, _)| *due <= apply.state.now())
    {
        apply.state.set_pod_timer(pod, None);
        apply.pod_timer_due(pod);
    }
}

pub(super) fn run_class_timers(apply: &mut Applier<'_>) {
    while let Some((_, class)) =
        apply.scheduling_queue.next_timer().filter(|(due, _)| *due <= apply.state.now())
    {
        apply.class_timer_due(class);
    }
    // A timer that has failed an attempt has run Unreserve, which may have sent more signals.
    apply.handle_signals();
}

pub(super) fn clean_up(apply: &mut Applier<'_>) {
    if apply.state.ledger().queues.cluster.next_clean_up().is_some_and(|due| due <= apply.state.now()) {
        apply.state.ledger().clean_up();
    }
}

pub(super) fn clear_booked_nodes(apply: &mut Applier<'_>) {
    if apply.outbox.next_clearing().is_some_and(|due| due <= apply.state.now()) {
        apply.clear_booked_nodes();
    }
}

pub(super) fn end_avoidance(apply: &mut Applier<'_>) {
    if apply.state.end_due_pauses() {
        // No plugin rejected those nodes, so none would wake a pod for them.
        apply.scheduling_queue.note_progress();
        apply.scheduling_queue.wake_all();
        apply.warn_of_avoided_nodes();
    }
}

pub(super) fn check_reclaim(apply: &mut Applier<'_>) {
    apply.wake_reclaim_waiters();
}

pub(super) fn weigh_recent_use(apply: &mut Applier<'_>) {
    if apply.state.ledger().queues.next_recent_use_update().is_some_and(|due| due <= apply.state.now()) {
        if let Some(history) = apply.state.apply_recent_use() {
            apply.act(Action::Remember(history));
        }
        apply.scheduling_queue.note_progress();
    }
}

impl Periodic {
    pub(super) fn next_usage(&self, state: &State) -> Option<SystemTime> {
        let (queues, has_pauses) =
            (&state.ledger().queues, !state.settings().brakes.paused_queues.is_empty());
        self.usage.due().filter(|_| !queues.declared.is_empty() || queues.trims || has_pauses)
    }

    pub(super) fn follow_usage(&mut self, apply: &mut Applier<'_>) {
        if self.usage.begin(apply.state.now(), PUBLISH_INTERVAL) {
            apply.publish_usage();
            apply.warn(WarningSource::Pauses, apply.state.unknown_paused_queues());
            self.overfull.trim(apply);
        }
    }

    pub(super) fn next_holds(&self, state: &State) -> Option<SystemTime> {
        self.holds.due().filter(|_| self.was_held || !state.holds().is_empty())
    }

    pub(super) fn publish_holds(&mut self, apply: &mut Applier<'_>) {
        let interval =
            PUBLISH_INTERVAL.max(pause_for_each(INTERVAL_PER_HELD_NODE, apply.state.holds().node_count()));
        if !self.holds.begin(apply.state.now(), interval) {
            return;
        }
        let mut idle = apply.state.idle_room();
        if std::mem::replace(&mut self.was_held, !idle.is_empty()) || !idle.is_empty() {
            for (partition_id, partition_info) in apply.state.ledger().queues.partitions() {
                partition_info.partition.set_held(idle.remove(&partition_id).unwrap_or_default());
            }
        }
    }

    pub(super) fn next_health_check(&self, state: &State) -> Option<SystemTime> {
        let due = self.health.due().filter(|_| state.settings().health_check_interval.is_some());
        self.first_problems.as_ref().map_or(due, |_| Some(SystemTime::UNIX_EPOCH))
    }

    /// Recounts the shared objects in one turn of the loop, and the loop's own totals in the next.
    pub(super) fn check_health(&mut self, apply: &mut Applier<'_>) {
        let least =
            pause_for_each(HEALTH_INTERVAL_PER_POD, apply.state.pending().len() + apply.state.bound().len());
        if let Some(mut problems) = self.first_problems.take() {
            problems.extend(apply.state.audit());
            let warnings =
                problems.iter().map(|problem| format!("the health check failed: {problem}")).collect();
            apply.state.ledger().queues.cluster.record_health(apply.state.now(), problems);
            apply.warn(WarningSource::Health, warnings);
        } else if let Some(interval) = apply.state.settings().health_check_interval
            && self.health.begin(apply.state.now(), interval.clamp(least, LONGEST_DELAY))
        {
            self.first_problems = Some(apply.state.ledger().audit_shared());
        }
    }
}
