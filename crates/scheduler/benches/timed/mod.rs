//! A scheduler whose steps are timed.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant, SystemTime};

use bayplan_framework::model::Uid;
use bayplan_scheduler::{Action, Event, Scheduler, Settings};

/// How far the scheduler's clock moves for each step.
const TICK: Duration = Duration::from_millis(10);

pub(crate) struct TimedScheduler {
    pub(crate) scheduler: Scheduler,
    pub(crate) now: SystemTime,
    /// The pods that were placed, oldest first.
    pub(crate) running: VecDeque<Uid>,
}

impl TimedScheduler {
    pub(crate) fn new(mut settings: Settings) -> Self {
        // No bind is ever answered.
        (settings.adopts_all_pods, settings.max_binds_in_flight) = (true, NonZeroUsize::MAX);
        // Its recount of all pods would fall into one of the measured steps.
        settings.health_check_interval = None;
        let scheduler =
            Scheduler::new(&bayplan_plugins::registry(), settings).expect("the settings are valid");
        Self { scheduler, now: SystemTime::UNIX_EPOCH, running: VecDeque::new() }
    }

    /// Returns how long the step took.
    pub(crate) fn step(&mut self, events: impl IntoIterator<Item = Event>) -> Duration {
        self.now += TICK;
        let (mut actions, started) = (Vec::new(), Instant::now());
        self.scheduler.step(self.now, events, &mut actions);
        let elapsed = started.elapsed();
        for action in actions {
            if let Action::Bind(binding) = action {
                self.running.push_back(binding.pod().uid.clone());
            }
        }
        elapsed
    }
}
