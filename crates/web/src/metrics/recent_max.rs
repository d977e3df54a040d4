//! The longest of some recent durations. A scrape does not reset it, since several may be made.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_mins(5);

/// Those that may yet be the longest: each is later and shorter than the one before.
#[derive(Debug, Default)]
pub(crate) struct RecentMax(VecDeque<(Instant, Duration)>);

impl RecentMax {
    pub(crate) fn observe(&mut self, now: Instant, value: Duration) {
        while self.0.pop_back_if(|(_, earlier)| *earlier <= value).is_some() {}
        while self.0.pop_front_if(|(time, _)| *time + WINDOW < now).is_some() {}
        self.0.push_back((now, value));
    }

    pub(crate) fn get(&self, now: Instant) -> Duration {
        self.0.iter().find(|(time, _)| *time + WINDOW >= now).map_or(Duration::ZERO, |(_, value)| *value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_stands_for_five_minutes_and_then_gives_way_to_the_next() {
        let (start, mut longest) = (Instant::now(), RecentMax::default());
        let at = |minutes| start + Duration::from_mins(minutes);
        for (minutes, milliseconds) in [(0, 3), (1, 50), (2, 7), (3, 20), (4, 1)] {
            longest.observe(at(minutes), Duration::from_millis(milliseconds));
        }
        assert_eq!([4, 6, 7, 9, 10].map(|minutes| longest.get(at(minutes)).as_millis()), [50, 50, 20, 1, 0]);
    }
}
