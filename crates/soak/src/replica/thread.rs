//! The scheduling thread, with the channels on either side of it.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use bayplan_scheduler::{Action, Channel, Event, Scheduler};

use super::Machine;
use crate::checks::{CheckResult, Invariant, ensure};
use crate::environment::Environment;
use crate::policy::Policy;
use crate::timeline::Time;

/// A loop that asks this often in a row to be stepped at once, and does nothing, is spinning.
const MOST_IDLE_TURNS: u32 = 100;
/// A recount visits every pod, so there is a turn without one for each so many of them.
const PODS_PER_UNAUDITED_TURN: usize = 100;

pub(super) struct Thread {
    pub(super) scheduler: Scheduler,
    channels: [VecDeque<Event>; 3],
    capacity: usize,
    /// What each `Reconfigure` that is on its way stands for.
    pub(super) policies: VecDeque<Rc<Policy>>,
    pub(super) is_closed: bool,
    next_turn: Option<Time>,
    idle_turns: u32,
    unaudited_turns: usize,
    /// Its actions on their way to the coordinator. `None` says that it has ended.
    outlet: VecDeque<(Time, Option<Vec<Action>>)>,
}

impl Thread {
    pub(super) fn new(scheduler: Scheduler, capacity: usize) -> Self {
        Self {
            scheduler,
            channels: Default::default(),
            capacity,
            policies: VecDeque::new(),
            is_closed: false,
            next_turn: None,
            idle_turns: 0,
            unaudited_turns: 0,
            outlet: VecDeque::new(),
        }
    }

    /// Takes `events` in order until a channel is full, and returns whether all went.
    pub(super) fn deliver(&mut self, environment: &mut Environment, events: &mut Vec<Event>) -> bool {
        if self.is_closed || events.is_empty() {
            return true;
        }
        let mut lengths = self.channels.each_ref().map(VecDeque::len);
        let is_over = |event: &Event| {
            lengths[event.channel() as usize] += 1;
            lengths[event.channel() as usize] > self.capacity
        };
        let fitting = events.iter().position(is_over).unwrap_or(events.len());
        for event in events.drain(..fitting) {
            self.channels[event.channel() as usize].push_back(event);
        }
        self.wake(environment);
        events.is_empty()
    }

    /// Has it take a turn soon. One that is held up is not hurried by further events.
    pub(super) fn wake(&mut self, environment: &mut Environment) {
        let soon = environment.now() + pause(environment);
        self.next_turn = Some(self.next_turn.map_or(soon, |due| due.min(soon)));
    }

    pub(super) fn due(&self) -> Option<Time> {
        self.next_turn.into_iter().chain(self.outlet.front().map(|(due, _)| *due)).min()
    }

    /// The next batch of actions that has reached the coordinator or, with `None`, word of the loop's end.
    #[expect(clippy::option_option, reason = "as a channel that is empty differs from one that is closed")]
    pub(super) fn take_actions(&mut self, now: Time) -> Option<Option<Vec<Action>>> {
        self.outlet.pop_front_if(|(due, _)| *due <= now).map(|(_, actions)| actions)
    }

    pub(super) fn turn_if_due(&mut self, machine: &Machine, environment: &mut Environment) -> CheckResult {
        let (id, now) = (machine.id(), environment.now());
        if self.next_turn.take_if(|due| *due <= now).is_none() {
            return Ok(());
        }
        let events = self.receive(environment);
        let is_prompted = !events.is_empty();
        for event in &events {
            let policy = matches!(event, Event::Reconfigure(_)).then(|| self.policies.pop_front()).flatten();
            environment.observe_event(id, event, policy);
        }
        let mut actions = Vec::new();
        let deadline = self.scheduler.step(machine.now(environment).wall, events, &mut actions);
        let deadline = deadline.map(|due| machine.clocks.time_of_wall(due));
        environment.observe_actions(id, &actions)?;

        let is_idle = !is_prompted && actions.is_empty();
        self.idle_turns =
            if is_idle && deadline.is_some_and(|due| due <= now) { self.idle_turns + 1 } else { 0 };
        ensure!(self.idle_turns < MOST_IDLE_TURNS, Invariant::NoSpinning, "the loop of {id} spins");
        if !is_idle {
            self.audit(machine)?;
        }
        if !actions.is_empty() {
            self.outlet.push_back((now + pause(environment), Some(actions)));
        }
        if self.channels.iter().any(|channel| !channel.is_empty()) {
            self.wake(environment);
        } else if self.is_closed {
            self.outlet.push_back((now, None));
        } else {
            self.next_turn = deadline.map(|due| due.max(now) + Duration::from_micros(50));
        }
        Ok(())
    }

    /// Pods last, as the real thread does. They may overtake what was sent earlier on another channel.
    fn receive(&mut self, environment: &mut Environment) -> Vec<Event> {
        let mut events = Vec::new();
        for channel in Channel::ALL.into_iter().rev() {
            let waiting = &mut self.channels[channel as usize];
            let is_late = channel != Channel::Pods && environment.rng.f64() < environment.fault_rates.delays;
            events.extend(
                waiting
                    .drain(..if is_late { environment.rng.usize(..=waiting.len()) } else { waiting.len() }),
            );
        }
        events
    }

    fn audit(&mut self, machine: &Machine) -> CheckResult {
        let stats = self.scheduler.stats();
        if self.unaudited_turns < (stats.placed + stats.unschedulable) / PODS_PER_UNAUDITED_TURN {
            self.unaudited_turns += 1;
            return Ok(());
        }
        self.unaudited_turns = 0;
        let problems = self.scheduler.audit();
        ensure!(problems.is_empty(), Invariant::BooksBalance, "{}: {}", machine.id(), problems.join("; "));
        Ok(())
    }
}

/// Threads hand over faster than a network does.
fn pause(environment: &mut Environment) -> Duration {
    environment.lag() / 8
}
