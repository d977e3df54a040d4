//! The parts of the loop, and the scheduling cycle that joins them.

mod queries;
mod runner;

use std::time::SystemTime;

use bayplan_framework::model::{Name, Uid};
use bayplan_framework::profile::Registry;

use crate::api::{Action, Attempt, Event, Settings, SettingsError, Submission, TaskLimit};
use crate::apply::{Applier, Outbox};
use crate::decide::decide;
use crate::ingest::Ingest;
use crate::observe::{QueryServer, compare_bind, journal_actions, sample};
use crate::periodic::{Parts, Periodic, Round};
use crate::queue::SchedulingQueue;
use crate::state::State;

/// The scheduling loop. Only one thread drives it; others read its [`cluster`](Self::cluster).
#[derive(Debug)]
pub struct Scheduler {
    state: State,
    scheduling_queue: SchedulingQueue,
    outbox: Outbox,
    ingest: Ingest,
    periodic: Periodic,
    queries: QueryServer,
}

impl Scheduler {
    /// A loop that knows of nothing yet, with the plugins that its profiles enable.
    pub fn new(registry: &Registry, settings: Settings) -> Result<Self, SettingsError> {
        Ok(Self {
            state: State::new(registry, settings)?,
            scheduling_queue: SchedulingQueue::default(),
            outbox: Outbox::default(),
            ingest: Ingest::default(),
            periodic: Periodic::default(),
            queries: QueryServer::default(),
        })
    }

    /// Turns [forecasts](Settings::forecast_interval) off, for a caller in which nobody could read one.
    #[doc(hidden)]
    pub fn stop_forecasts(&mut self) {
        self.state.stop_forecasts();
    }

    /// Applies `events`, decides all that can be decided, and appends what is to be done to `out`.
    /// Returns when to step again if no event comes first.
    pub fn step(
        &mut self,
        now: SystemTime,
        events: impl IntoIterator<Item = Event>,
        out: &mut Vec<Action>,
    ) -> Option<SystemTime> {
        sample(&self.state, Some(now));
        for event in events {
            self.handle(now, event, out);
        }
        self.run_timers(now, out);
        while self.periodic.is_under_way() && self.state.is_synced() {
            self.run_timers(now, out);
        }
        while self.schedule_one(now).is_some() || self.periodic.outstanding().is_counting() {}
        self.hand_over(out);
        self.state.take_starts().for_each(drop);
        self.next_deadline()
    }

    /// The scheduling cycle. It ends with one attempt, or when nothing is left to try.
    fn cycle(&mut self) -> Option<Attempt> {
        let Self { state, scheduling_queue, outbox, ingest, queries, .. } = self;
        let mut apply = Applier { state, scheduling_queue, outbox };
        while apply.state.is_synced() && !apply.outbox.tasks().is_throttled() {
            // 1. Admit new pods, review gangs, and wake what the last decision has made room for.
            ingest.settle(&mut apply);
            apply.scheduling_queue.recount_capacity(&mut apply.state.begin());
            // 2. Which pod is next?
            let has_room = |extenders| apply.outbox.tasks().has_room(TaskLimit::Extenders(extenders));
            let id = match apply.scheduling_queue.next(apply.state, has_room) {
                Some(id) => id,
                None if apply.wake_reclaim_waiters() || apply.review_evictions() => {
                    continue;
                }
                None if let Some(id) = apply.take_back_plans() => id,
                None => break,
            };
            // 3. May it be tried, and with which other members of its gang?
            let profile = apply.state.pending()[id].profile.name().clone();
            let Some(turn) = apply.take_turn(id) else { continue };
            queries.explain_if_awaited(&mut apply.state.begin(), apply.scheduling_queue, &turn.work);
            // 4. Decide, in a transaction: start, preempt, reserve, ask the extenders, or wait.
            let decided = decide(apply.state.begin(), apply.scheduling_queue, turn);
            // 5. Apply that.
            if let Some(result) = apply.apply(decided) {
                apply.state.count_attempt(id);
                return Some(Attempt { profile, result });
            }
        }
        None
    }

    /// Its actions stay in the outbox, so that a later decision can take back a start in place of evicting the pod.
    fn schedule_one(&mut self, now: SystemTime) -> Option<Attempt> {
        self.state.advance_to(now);
        let attempt = self.cycle();
        let (mut apply, _, periodic) = self.writers();
        if attempt.is_some() {
            apply.handle_signals();
            periodic.note_change(apply.state.now());
        }
        periodic.outstanding_mut().after_decision(&mut apply, attempt.is_some());
        attempt
    }

    fn handle(&mut self, now: SystemTime, mut event: Event, out: &mut Vec<Action>) {
        self.state.advance_to(now);
        let (mut apply, ingest, periodic) = self.writers();
        if let Event::Pod(submission) = &mut event {
            apply.state.complete_arrival(submission);
        }
        // The watch repeats each report as a pod update. If that counted as progress, holders could make one another
        // plan again for ever.
        if !apply.state.is_echo(&event) {
            apply.scheduling_queue.note_progress();
        }
        periodic.note_change(now);
        if let Some((pod, node)) = bind_by_other_scheduler(apply.state, &event) {
            ingest.settle(&mut apply);
            let comparison = compare_bind(&mut apply.state.begin(), pod, node);
            if let Some(comparison) = comparison {
                apply.act(Action::Compared(comparison));
            }
        }
        let (is_sync, is_recheck) = (matches!(event, Event::Synced(_)), matches!(event, Event::Recheck));
        ingest.handle(&mut apply, event);
        if is_recheck {
            periodic.recheck(apply.state.now());
        } else if is_sync && apply.state.is_synced() {
            periodic.note_synced(apply.state.now());
        }
        self.hand_over(out);
    }

    fn run_timers(&mut self, now: SystemTime, out: &mut Vec<Action>) {
        self.state.advance_to(now);
        self.state.update_meter();
        let (mut apply, ingest, periodic) = self.writers();
        for round in [Round::Pods, Round::Tasks] {
            periodic.run(round, &mut apply);
            ingest.settle(&mut apply);
        }
        periodic.outstanding_mut().catch_up(&mut apply);
        self.hand_over(out);
    }

    fn next_deadline(&self) -> Option<SystemTime> {
        let Self { state, scheduling_queue, outbox, periodic, .. } = self;
        Parts { periodic, state, scheduling_queue, outbox }.next_deadline()
    }

    fn writers(&mut self) -> (Applier<'_>, &mut Ingest, &mut Periodic) {
        let Self { state, scheduling_queue, outbox, ingest, periodic, .. } = self;
        (Applier { state, scheduling_queue, outbox }, ingest, periodic)
    }

    fn hand_over(&mut self, out: &mut Vec<Action>) {
        journal_actions(&self.state, self.outbox.actions());
        self.outbox.hand_over(out);
    }
}

/// For a shadow: the waiting pod that `event` shows the other scheduler to have bound, and its node.
fn bind_by_other_scheduler<'a>(state: &State, event: &'a Event) -> Option<(&'a Uid, &'a Name)> {
    let Event::Pod(Submission { pod, .. }) = event else { return None };
    let is_compared =
        state.settings().is_shadow && state.is_synced() && state.pending().id(&pod.uid).is_some();
    Some((&pod.uid, pod.node.as_ref().filter(|_| is_compared)?))
}
