//! Keeps costly work to a small part of the loop's time. Pauses follow from counts and never from a clock, so that
//! runs are repeatable.

use std::time::{Duration, SystemTime};

/// So few items are cheap enough to check without a pause.
const MOST_CHECKED_WITHOUT_PAUSE: usize = 64;

/// About a hundred times what checking one item takes.
const PAUSE_PER_CHECKED_ITEM: Duration = Duration::from_micros(50);

/// A task that runs on request, but no sooner than a pause after its last run.
#[derive(Debug, Default)]
pub(crate) struct PeriodicTask {
    /// When it is to run. `None` if it has not been requested.
    due: Option<SystemTime>,
    /// The end of the pause after its last run.
    earliest: Option<SystemTime>,
}

impl PeriodicTask {
    pub(crate) fn due(&self) -> Option<SystemTime> {
        self.due
    }

    /// Sets when it runs, ignoring the pause.
    pub(crate) fn set_due(&mut self, due: Option<SystemTime>) {
        self.due = due;
    }

    /// Requests a run as soon as the pause allows, unless one is scheduled already.
    pub(crate) fn request(&mut self, now: SystemTime) {
        self.due.get_or_insert(self.earliest.unwrap_or(now));
    }

    /// Requests a run as soon as the pause allows, even if one is scheduled for later.
    pub(crate) fn request_sooner(&mut self, now: SystemTime) {
        self.due = self.due.into_iter().chain([self.earliest.unwrap_or(now)]).min();
    }

    /// Sets the end of the pause. A run that is scheduled already keeps its time.
    pub(crate) fn pause_until(&mut self, end: Option<SystemTime>) {
        self.earliest = end;
    }

    /// Returns whether the task is due. If so, clears the request and starts `pause`.
    pub(crate) fn begin(&mut self, now: SystemTime, pause: Duration) -> bool {
        self.due.take_if(|due| *due <= now).map(|_| self.earliest = Some(now + pause)).is_some()
    }
}

/// `pause` for each of `count` things.
pub(crate) fn pause_for_each(pause: Duration, count: usize) -> Duration {
    pause.saturating_mul(u32::try_from(count).unwrap_or(u32::MAX))
}

/// The pause that keeps checking `count` items to about a hundredth of the loop's time.
pub(crate) fn pause_after_checking(count: usize) -> Duration {
    if count > MOST_CHECKED_WITHOUT_PAUSE {
        pause_for_each(PAUSE_PER_CHECKED_ITEM, count)
    } else {
        Duration::ZERO
    }
}
