//! Winding down, so that the next leader finds nothing half done.

use std::time::{Duration, Instant};

use super::{Command, Coordinator, Role};
use crate::clock::Now;

/// The time for binds in flight to be answered.
const SETTLE_DEADLINE: Duration = Duration::from_secs(10);
/// After that, the time for the loop to end and the outbox to empty. A standby waits meanwhile.
const FLUSH_DEADLINE: Duration = Duration::from_secs(3);

/// What the shutdown is waiting for, and until when.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shutdown {
    awaited: Awaited,
    pub(super) until: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Awaited {
    Binds,
    /// Room in the loop's channels, to tell it how the last binds ended.
    Delivery,
    LastActions,
    Writes,
}

impl Coordinator {
    /// The process is to end. New decisions are left to the next leader.
    pub fn stop(&mut self, now: Now) {
        self.shutdown = Some(Shutdown { awaited: Awaited::Binds, until: now.instant + SETTLE_DEADLINE });
        self.mirror.step_down(&mut self.for_loop);
    }

    /// Whether it has been told to [stop](Self::stop).
    pub fn is_shutting_down(&self) -> bool {
        self.shutdown.is_some()
    }

    /// The loop has stopped, and all its actions have been passed on.
    pub fn loop_ended(&mut self) {
        if let Some(shutdown) = &mut self.shutdown {
            shutdown.awaited = Awaited::Writes;
        }
    }

    /// Whether a bind that was sent may still land.
    pub fn has_unsettled_binds(&self) -> bool {
        self.binds_in_flight > 0 || self.outbox.has_binds_in_doubt()
    }

    pub(super) fn advance_shutdown(&mut self, now: Instant) -> Option<Command> {
        let (binds, writes) = (self.binds_in_flight, if self.holds_writes() { 0 } else { self.outbox.len() });
        let shutdown = self.shutdown.as_mut()?;
        if self.role != Role::Leader {
            return Some(Command::Exit);
        }
        if shutdown.awaited == Awaited::Binds && (binds == 0 || now >= shutdown.until) {
            *shutdown = Shutdown { awaited: Awaited::Delivery, until: now + FLUSH_DEADLINE };
        }
        if now >= shutdown.until || (shutdown.awaited == Awaited::Writes && writes == 0) {
            if binds + writes > 0 {
                tracing::warn!(binds, writes, "stopping with requests unanswered");
            }
            return Some(Command::Exit);
        }
        (shutdown.awaited == Awaited::Delivery && self.for_loop.is_empty()).then(|| {
            shutdown.awaited = Awaited::LastActions;
            Command::EndLoop
        })
    }
}
