//! The loop's timers, in one table. A timer is set only once something has changed, so an idle loop stays idle.

mod forecast;
mod outstanding;
mod tasks;
mod trim;

use std::time::SystemTime;

use self::forecast::Forecast;
use self::outstanding::Outstanding;
use self::tasks::{clean_up, end_avoidance, run_class_timers, run_pod_timers, weigh_recent_use};
use self::trim::Overfull;
use crate::apply::{Applier, Outbox};
use crate::queue::SchedulingQueue;
use crate::state::{PeriodicTask, State};

/// The state of the tasks that have no other owner.
#[derive(Debug, Default)]
pub(crate) struct Periodic {
    health: PeriodicTask,
    usage: PeriodicTask,
    holds: PeriodicTask,
    /// Whether any room was held when that was last published.
    was_held: bool,
    overfull: Overfull,
    forecast: Forecast,
    outstanding: Outstanding,
}

/// What a timer's time is read from.
#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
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
    due: fn(&Periodic, Sources<'_>) -> Option<SystemTime>,
    /// Called on every step, and does what is due.
    run: fn(&mut Periodic, &mut Applier<'_>),
}

impl Timer {
    const fn new(
        round: Round,
        due: fn(&Periodic, Sources<'_>) -> Option<SystemTime>,
        run: fn(&mut Periodic, &mut Applier<'_>),
    ) -> Self {
        Self { round, needs_sync: false, due, run }
    }

    /// A task of a loop that is synced.
    const fn task(
        due: fn(&Periodic, Sources<'_>) -> Option<SystemTime>,
        run: fn(&mut Periodic, &mut Applier<'_>),
    ) -> Self {
        Self { round: Round::Tasks, needs_sync: true, due, run }
    }
}

/// For a timer whose work is part of every step, so that it has only to bring one about.
fn in_any_step(_: &mut Periodic, _: &mut Applier<'_>) {}

/// Every timer, in the order in which they run.
const TIMERS: &[Timer] = &[
    // Plugins' signals.
    Timer::new(
        Round::Pods,
        |_, Sources { state, .. }| (!state.engine().signals().is_empty()).then(|| state.now()),
        |_, apply| apply.handle_signals(),
    ),
    // Permit time-outs, repeated binds, and the grace for a lost member's replacement.
    Timer::new(
        Round::Pods,
        |_, Sources { state, .. }| state.pending().next_timer().map(|(due, _)| due),
        |_, apply| run_pod_timers(apply),
    ),
    // Back-offs, retries and changed messages.
    Timer::new(
        Round::Pods,
        |_, Sources { scheduling_queue, .. }| scheduling_queue.next_timer().map(|(due, _)| due),
        |_, apply| run_class_timers(apply),
    ),
    // Applications that have stayed empty.
    Timer::new(
        Round::Tasks,
        |_, Sources { state, .. }| state.ledger().queues.cluster.next_clean_up(),
        |_, apply| clean_up(apply),
    ),
    // Shares that are out of date.
    Timer::new(Round::Tasks, |_, Sources { state, .. }| state.ledger().queues.next_refresh(), in_any_step),
    Timer::task(|_, Sources { state, .. }| state.gangs().next_timer(), in_any_step),
    Timer::task(|_, Sources { state, .. }| state.gangs().next_admission_check(), in_any_step),
    Timer::task(|periodic, _| periodic.outstanding.due(), in_any_step),
    Timer::task(|_, Sources { state, .. }| state.avoidance().next_end(), |_, apply| end_avoidance(apply)),
    Timer::task(
        |_, Sources { state, .. }| state.next_placeholder_release(),
        |_, apply| apply.release_placeholders(),
    ),
    Timer::task(
        |_, Sources { state, .. }| state.ledger().queues.next_weighing(),
        |_, apply| weigh_recent_use(apply),
    ),
    Timer::task(
        |_, Sources { outbox, .. }| outbox.notices().next_selector_check(),
        |_, apply| apply.warn_of_settings(),
    ),
    Timer::task(|periodic, Sources { state, .. }| periodic.next_usage(state), Periodic::follow_usage),
    Timer::task(
        |periodic, _| periodic.overfull.due(),
        |periodic, apply| periodic.overfull.trim_if_due(apply),
    ),
    Timer::task(|periodic, Sources { state, .. }| periodic.next_holds(state), Periodic::publish_holds),
    Timer::task(|_, Sources { outbox, .. }| outbox.next_straggler(), |_, apply| apply.evict_stragglers()),
    Timer::task(
        |_, Sources { scheduling_queue, .. }| scheduling_queue.next_reclaim_check(),
        |_, apply| _ = apply.scheduling_queue.wake_reclaim_waiters(apply.state),
    ),
    Timer::task(
        |periodic, Sources { state, scheduling_queue, .. }| periodic.forecast.due(state, scheduling_queue),
        |periodic, apply| periodic.forecast.run(apply),
    ),
    Timer::task(|periodic, Sources { state, .. }| periodic.next_health_check(state), Periodic::check_health),
];

impl Periodic {
    pub(crate) fn run(&mut self, round: Round, apply: &mut Applier<'_>) {
        let is_synced = apply.state.is_synced();
        for timer in TIMERS.iter().filter(|timer| timer.round == round && (is_synced || !timer.needs_sync)) {
            (timer.run)(self, apply);
        }
    }

    pub(crate) fn next_deadline(&self, sources: Sources<'_>) -> Option<SystemTime> {
        let live = TIMERS.iter().filter(|timer| sources.state.is_synced() || !timer.needs_sync);
        live.filter_map(|timer| (timer.due)(self, sources)).min()
    }

    /// Something has changed, which the tasks have to look at in their time.
    pub(crate) fn note_change(&mut self, now: SystemTime) {
        for task in [&mut self.health, &mut self.usage, &mut self.holds] {
            task.ask(now);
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
        self.outstanding.lift_pace();
        self.forecast.hasten(now);
    }

    pub(crate) fn outstanding(&self) -> &Outstanding {
        &self.outstanding
    }

    pub(crate) fn outstanding_mut(&mut self) -> &mut Outstanding {
        &mut self.outstanding
    }
}
