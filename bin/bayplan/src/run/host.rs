//! What the scheduling thread sees of the daemon.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bayplan_scheduler::{Action, Attempt, Host, Start, Stats};
use bayplan_shim::Outlet;
use bayplan_web::Monitor;

pub(super) struct Daemon {
    outlet: Outlet,
    monitor: Arc<Monitor>,
    /// The wall clock is read once, so that setting it neither fires nor stalls a timer.
    started: (SystemTime, Instant),
}

impl Daemon {
    pub(super) fn new(outlet: Outlet, monitor: Arc<Monitor>) -> Self {
        Self { outlet, monitor, started: (SystemTime::now(), Instant::now()) }
    }
}

impl Host for Daemon {
    fn now(&mut self) -> SystemTime {
        self.started.0 + self.started.1.elapsed()
    }

    fn act(&mut self, actions: Vec<Action>) {
        self.monitor.acted(&actions);
        self.outlet.send(actions);
    }

    fn attempted(&mut self, attempt: &Attempt, elapsed: Duration) {
        self.monitor.attempted(attempt, elapsed);
    }

    fn started(&mut self, start: &Start) {
        self.monitor.started(start);
    }

    fn was_busy(&mut self, elapsed: Duration) {
        self.monitor.was_busy(elapsed);
    }

    fn turned(&mut self, stats: &Stats) {
        self.monitor.turned(stats);
    }
}
