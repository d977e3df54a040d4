//! The virtual clock, and what is due on it.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

/// The time since the world began.
pub(crate) type Time = Duration;

/// What a correct wall clock shows at `time`.
pub(crate) fn wall(time: Time) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_hours(500_000) + time
}

/// What is due at one time comes in the order in which it was put there.
pub(crate) struct Timeline<T> {
    now: Time,
    serial: u64,
    items: BTreeMap<(Time, u64), T>,
}

impl<T> Timeline<T> {
    pub(crate) fn new() -> Self {
        Self { now: Time::ZERO, serial: 0, items: BTreeMap::new() }
    }

    pub(crate) fn now(&self) -> Time {
        self.now
    }

    pub(crate) fn at(&mut self, time: Time, item: T) {
        self.serial += 1;
        self.items.insert((time.max(self.now), self.serial), item);
    }

    pub(crate) fn after(&mut self, delay: Duration, item: T) {
        self.at(self.now + delay, item);
    }

    /// Moves the clock to the next item, or to `end` if that comes first.
    pub(crate) fn advance(&mut self, end: Time) -> Option<T> {
        let next = self.items.first_entry().filter(|first| first.key().0 <= end);
        self.now = next.as_ref().map_or(end, |next| next.key().0);
        Some(next?.remove())
    }
}
