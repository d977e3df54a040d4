//! Keeps costly work to a small part of the loop's time, by counting it and never by timing it.

use std::time::{Duration, SystemTime};

/// Work that is done when asked for, but no sooner than a pause after it was last done.
#[derive(Debug, Default)]
pub(crate) struct PeriodicTask {
    due: Option<SystemTime>,
    earliest: Option<SystemTime>,
}

impl PeriodicTask {
    pub(crate) fn due(&self) -> Option<SystemTime> {
        self.due
    }
    /// Sets the time, whatever the pause.
    pub(crate) fn set_due(&mut self, due: Option<SystemTime>) {
        self.due = due;
    }

    pub(crate) fn ask(&mut self, now: SystemTime) {
        self.due.get_or_insert(self.earliest.unwrap_or(now));
    }

    /// As [`ask`](Self::ask), and brings forward a time that has been set for later.
    pub(crate) fn hasten(&mut self, now: SystemTime) {
        self.due = self.due.into_iter().chain([self.earliest.unwrap_or(now)]).min();
    }

    pub(crate) fn rest_until(&mut self, end: Option<SystemTime>) {
        self.earliest = end;
    }

    /// Whether to do it now.
    pub(crate) fn begin(&mut self, now: SystemTime, pause: Duration) -> bool {
        self.due.take_if(|due| *due <= now).map(|_| self.earliest = Some(now + pause)).is_some()
    }
}

/// `pause` for each of `count` things.
pub(crate) fn for_each(pause: Duration, count: usize) -> Duration {
    pause.saturating_mul(u32::try_from(count).unwrap_or(u32::MAX))
}

/// The pause that keeps a look at each of `count` things near a hundredth of the loop's time. A few need none.
pub(crate) fn after_checking(count: usize) -> Duration {
    if count > 64 { for_each(Duration::from_micros(50), count) } else { Duration::ZERO }
}
