//! The loop's timers, in one table. A timer is set only once something has changed, so an idle loop stays idle.

mod forecast;
mod outstanding;
mod tasks;
mod trim;

use std::time::SystemTime;

use self::forecast::Forecasts;
use self::outstanding::Outstanding;
use self::tasks::{
    check_reclaim, clean_up, clear_booked_nodes, end_avoidance, next_signal, run_class_timers,
    run_pod_timers, weigh_recent_use,
};
use self::trim::Overfull;
use crate::apply::{Applier, Outbox};
use crate::queue::SchedulingQueue;
use crate::state::{PeriodicTask, State};

/// The state of the tasks that have no other owner.
#[derive(Debug, Default)]
pub(crate) struct Periodic {
    health: PeriodicTask,
    /// What the first half of a health check has found, until the second has run.
    first_problems: Option<Vec<String>>,
    usage: PeriodicTask,
    holds: PeriodicTask,
    /// Whether any room was held when that was last published.
    was_held: bool,
    overfull: Overfull,
    forecast: Forecasts,
    outstanding: Outstanding,
}

/// The parts of the loop from which timers read when they are due.
#[derive(Clone, Copy)]
pub(crate) struct Parts<'a> {
    pub(crate) periodic: &'a Periodic,
    pub(crate) state: &'a State,
    pub(crate) scheduling_queue: &'a SchedulingQueue,
    pub(crate) outbox: &'a Outbox,
}

/// When in a step a timer runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Round {
    /// The timers of single pods. What they do is settled before any task runs.
    Pods,
    Tasks,
}

struct Timer {
    round: Round,
    /// Whether it does nothing until the loop is synced.
    needs_sync: bool,
    /// When the loop has to step for it.
    due: Due,
    /// Called on every step, and does what is due.
    run: Run,
}

type Due = fn(Parts<'_>) -> Option<SystemTime>;

type Run = fn(&mut Periodic, &mut Applier<'_>);

/// Every timer, in the order in which they run: when it is due, and what it does.
const TIMERS: &[Timer] = &[
    // Signals that plugins have sent.
    Timer::pods(|parts| next_signal(parts.state), |_, apply| apply.handle_signals()),
    // Permit time-outs, repeated binds, and the grace for a lost member's replacement.
    Timer::pods(|parts| Some(parts.state.pending().next_timer()?.0), |_, apply| run_pod_timers(apply)),
    // Back-offs, retries and changed messages.
    Timer::pods(|parts| Some(parts.scheduling_queue.next_timer()?.0), |_, apply| run_class_timers(apply)),
    // Applications that have stayed empty.
    Timer::task(|parts| parts.state.ledger().queues.cluster.next_clean_up(), |_, apply| clean_up(apply)),
    // Shares that are out of date.
    Timer::task(|parts| parts.state.ledger().queues.next_refresh(), in_any_step),
    // Gangs' time-outs.
    Timer::synced_task(|parts| parts.state.gangs().next_timer(), in_any_step),
    // Gangs that wait to be admitted to their queues.
    Timer::synced_task(|parts| parts.state.gangs().next_admission_check(), in_any_step),
    // The count of waiting pods against their limits.
    Timer::synced_task(|parts| parts.periodic.outstanding.due(), in_any_step),
    // Bookings that begin or end.
    Timer::synced_task(|parts| parts.state.bookings().next_change(), in_any_step),
    // Pods that are left on booked nodes.
    Timer::synced_task(|parts| parts.outbox.next_clearing(), |_, apply| clear_booked_nodes(apply)),
    // Nodes that have been avoided for long enough.
    Timer::synced_task(|parts| parts.state.avoidance().next_end(), |_, apply| end_avoidance(apply)),
    // Placeholder pods that are no longer needed.
    Timer::synced_task(
        |parts| parts.state.next_placeholder_release(),
        |_, apply| apply.release_placeholders(),
    ),
    // The queues' recent use, which counts toward their order.
    Timer::synced_task(
        |parts| parts.state.ledger().queues.next_recent_use_update(),
        |_, apply| weigh_recent_use(apply),
    ),
    // Warnings about queues and node selectors.
    Timer::synced_task(
        |parts| parts.outbox.notices().next_selector_check(),
        |_, apply| apply.warn_of_settings(),
    ),
    // The usage of declared queues, and which queues are above their maximum.
    Timer::synced_task(|parts| parts.periodic.next_usage(parts.state), Periodic::follow_usage),
    // Quota preemption.
    Timer::synced_task(
        |parts| parts.periodic.overfull.due(),
        |periodic, apply| periodic.overfull.trim_if_due(apply),
    ),
    // The total of held room, for metrics and REST.
    Timer::synced_task(|parts| parts.periodic.next_holds(parts.state), Periodic::publish_holds),
    // Failed evictions of members whose gang is to go whole.
    Timer::synced_task(|parts| parts.outbox.next_straggler(), |_, apply| apply.evict_stragglers()),
    // Work that could reclaim, now that the shares have moved.
    Timer::synced_task(|parts| parts.scheduling_queue.next_reclaim_check(), |_, apply| check_reclaim(apply)),
    // Held room that others may have come to pass.
    Timer::synced_task(
        |parts| parts.scheduling_queue.next_held_room_review(),
        |_, apply| apply.scheduling_queue.review_held_room(apply.state),
    ),
    // Work that moves could make room for.
    Timer::synced_task(
        |parts| parts.scheduling_queue.next_move_check(),
        |_, apply| apply.scheduling_queue.wake_for_moves(apply.state),
    ),
    // Work that a room limit has kept off some nodes.
    Timer::synced_task(|parts| parts.scheduling_queue.next_room_limit_check(), in_any_step),
    // Estimated starts.
    Timer::synced_task(
        |parts| parts.periodic.forecast.due(parts.state, parts.scheduling_queue),
        |periodic, apply| periodic.forecast.run(apply),
    ),
    // The health check.
    Timer::synced_task(|parts| parts.periodic.next_health_check(parts.state), Periodic::check_health),
];

impl Periodic {
    pub(crate) fn run(&mut self, round: Round, apply: &mut Applier<'_>) {
        let is_synced = apply.state.is_synced();
        for timer in TIMERS.iter().filter(|timer| timer.round == round && (is_synced || !timer.needs_sync)) {
            (timer.run)(self, apply);
        }
    }

    /// Whether a forecast or a health check has slices left.
    pub(crate) fn is_under_way(&self) -> bool {
        self.forecast.is_under_way() || self.first_problems.is_some()
    }

    /// Something has changed, which the tasks have to look at in their time.
    pub(crate) fn note_change(&mut self, now: SystemTime) {
        for task in [&mut self.health, &mut self.usage, &mut self.holds] {
            task.request(now);
        }
        self.forecast.note_change(now);
    }

    /// Has usage published at the next chance.
    pub(crate) fn note_synced(&mut self, now: SystemTime) {
        self.usage.set_due(Some(now));
    }

    /// Has every waiting pod told afresh, at the next chance.
    pub(crate) fn recheck(&mut self, now: SystemTime) {
        self.note_synced(now);
        self.outstanding.report_at_once();
        self.forecast.request_sooner(now);
    }

    pub(crate) fn outstanding(&self) -> &Outstanding {
        &self.outstanding
    }

    pub(crate) fn outstanding_mut(&mut self) -> &mut Outstanding {
        &mut self.outstanding
    }
}

impl Parts<'_> {
    /// When the earliest timer is due.
    pub(crate) fn next_deadline(self) -> Option<SystemTime> {
        let live = TIMERS.iter().filter(|timer| self.state.is_synced() || !timer.needs_sync);
        live.filter_map(|timer| (timer.due)(self)).min()
    }
}

impl Timer {
    const fn pods(due: Due, run: Run) -> Self {
        Self { round: Round::Pods, needs_sync: false, due, run }
    }

    const fn task(due: Due, run: Run) -> Self {
        Self { round: Round::Tasks, needs_sync: false, due, run }
    }

    const fn synced_task(due: Due, run: Run) -> Self {
        Self { round: Round::Tasks, needs_sync: true, due, run }
    }
}

/// For a timer whose work is part of every step, so that it only has to cause one.
fn in_any_step(_: &mut Periodic, _: &mut Applier<'_>) {}
