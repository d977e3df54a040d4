//! How long pods wait, by partition and queue.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use bayplan_objects::QueuePath;

/// Bounds the memory of a sample.
const MOST_QUEUES: usize = 12;

/// The waits of some pods in one [sample](crate::Sample). Each runs from the pod's creation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waits {
    /// The pods that have started since the sample before.
    pub starts: u32,
    /// The sum of their waits.
    pub total: Duration,
    /// The longest of those.
    pub longest: Duration,
    /// When the oldest pod that still waits was created.
    pub waiting_since: Option<SystemTime>,
}

/// The waits in one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionWaits {
    /// Those of all its queues.
    pub all: Waits,
    /// Those of the twelve leaf queues with the longest.
    pub queues: BTreeMap<QueuePath, Waits>,
}

impl Waits {
    /// How long the oldest pod that still waits has done so by `time`.
    pub fn longest_unfinished(&self, time: SystemTime) -> Option<Duration> {
        self.waiting_since.map(|since| time.duration_since(since).unwrap_or_default())
    }

    /// The longest wait by `time`, ended or not.
    pub fn longest_by(&self, time: SystemTime) -> Duration {
        self.longest.max(self.longest_unfinished(time).unwrap_or_default())
    }

    fn count_starts(&mut self, other: &Self) {
        self.starts = self.starts.saturating_add(other.starts);
        self.total = self.total.saturating_add(other.total);
        self.longest = self.longest.max(other.longest);
    }
}

impl PartitionWaits {
    pub(super) fn note_start(&mut self, queue: &QueuePath, waited: Duration) {
        let start = Waits { starts: 1, total: waited, longest: waited, waiting_since: None };
        self.all.count_starts(&start);
        self.queues.entry(queue.clone()).or_default().count_starts(&start);
    }

    /// The oldest pod that waits in `queue` was created at `since`.
    pub(crate) fn note_waiting(&mut self, queue: &QueuePath, since: SystemTime) {
        self.all.waiting_since = Some(self.all.waiting_since.map_or(since, |other| other.min(since)));
        self.queues.entry(queue.clone()).or_default().waiting_since = Some(since);
    }

    /// Adds the starts of an earlier stretch of time.
    pub(super) fn count_starts(&mut self, earlier: &Self) {
        self.all.count_starts(&earlier.all);
        for (queue, waits) in earlier.queues.iter().filter(|(_, waits)| waits.starts > 0) {
            self.queues.entry(queue.clone()).or_default().count_starts(waits);
        }
    }

    pub(super) fn keep_longest(&mut self, time: SystemTime) {
        if self.queues.len() > MOST_QUEUES {
            let mut queues = Vec::from_iter(std::mem::take(&mut self.queues));
            queues.sort_by_key(|(_, waits)| Reverse(waits.longest_by(time)));
            self.queues = queues.into_iter().take(MOST_QUEUES).collect();
        }
    }
}
