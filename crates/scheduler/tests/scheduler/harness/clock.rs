//! Runs the scheduler and moves the clock. The scheduler's totals are audited after every step.

use std::time::{Duration, SystemTime};

use bayplan_scheduler::{Channel, Event};

use super::{TestCluster, Transcript};

/// More steps than this at one instant are taken for an endless loop.
const MAX_STEPS_PER_INSTANT: usize = 500;
/// More wake-ups than this in a row, with no pod bound or evicted, are taken for polling.
const MAX_IDLE_WAKE_UPS: usize = 2000;

impl TestCluster {
    /// Takes one step, and leaves its binds in flight.
    pub(crate) fn step(&mut self) -> Transcript {
        self.step_once();
        std::mem::take(&mut self.transcript)
    }

    /// Lets the scheduler see what has been sent. It decides nothing until the next step.
    pub(crate) fn step_without_deciding(&mut self) {
        self.inbox.insert(0, Event::Unsynced(Channel::Nodes));
        assert!(!self.step().actions().contains("->"));
        self.send(Event::Synced(Channel::Nodes));
    }

    /// Steps, and answers binds, until nothing is left to do at this instant.
    pub(crate) fn settle(&mut self) -> Transcript {
        self.run(0)
    }

    /// Lets time pass, and settles at each of the scheduler's deadlines and whenever a pod ends.
    pub(crate) fn run(&mut self, seconds: u64) -> Transcript {
        let (end, mut idle_wake_ups) = (self.now + Duration::from_secs(seconds), 0);
        loop {
            let recorded = self.transcript.len();
            self.step_until_idle();
            if self.now == end {
                return std::mem::take(&mut self.transcript);
            }
            idle_wake_ups = if self.transcript.len() == recorded { idle_wake_ups + 1 } else { 0 };
            assert!(idle_wake_ups < MAX_IDLE_WAKE_UPS, "the scheduler keeps waking at {}s", self.second());
            let next_pod_end = self.server.pod_ends.first().map(|(end, _)| *end);
            self.now = self.deadline.into_iter().chain(next_pod_end).fold(end, SystemTime::min);
        }
    }

    /// Takes one step, and then moves the clock in one jump, past any deadline.
    pub(crate) fn skip(&mut self, seconds: u64) -> &mut Self {
        self.step_once();
        self.now += Duration::from_secs(seconds);
        self
    }

    pub(crate) fn second(&self) -> u64 {
        self.now.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs()
    }

    fn step_until_idle(&mut self) {
        for _ in 0..MAX_STEPS_PER_INSTANT {
            self.step_once();
            if !self.server.holds_binds {
                for binding in std::mem::take(&mut self.bindings) {
                    self.accept(binding);
                }
            }
            if self.inbox.is_empty() && self.deadline.is_none_or(|due| due > self.now) {
                return;
            }
        }
        panic!("the scheduler does not come to rest at {}s", self.second());
    }

    fn step_once(&mut self) {
        while let Some((_, pod)) = self.server.pod_ends.first().filter(|(end, _)| *end <= self.now).cloned() {
            self.delete(&pod);
        }
        let mut actions = Vec::new();
        self.deadline = self.scheduler.step(self.now, std::mem::take(&mut self.inbox), &mut actions);
        assert_eq!(self.scheduler.audit(), [""; 0]);
        for action in actions {
            self.handle(action);
        }
    }
}
