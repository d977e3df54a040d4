//! Keeps costly work to a small part of the loop's time, by counting it and never by timing it.

use std::time::{Duration, SystemTime};

/// Work that is done when asked for, but no sooner than a pause after it was last done.
#[derive(Debug, Default)]
pub(crate) struct Chore {
    pub(crate) due: Option<SystemTime>,
    earliest: Option<SystemTime>,
}

impl Chore {
    pub(crate) fn cancel(&mut self) {
        self.due = None;
    }

    pub(crate) fn ask(&mut self, now: SystemTime) {
        self.due.get_or_insert(self.earliest.unwrap_or(now));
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
