//! What fairness over time needs to keep across restarts.

use std::time::SystemTime;

use bayplan_framework::model::Name;
use bayplan_objects::QueuePath;

/// How much each queue has used lately.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct History {
    /// When it was taken. It fades from then on.
    pub taken: SystemTime,
    /// The queues that have used anything to speak of.
    pub queues: Vec<RecentUse>,
}

impl History {
    /// The history of `queues` as it stood when `taken`.
    pub fn new(taken: SystemTime, queues: Vec<RecentUse>) -> Self {
        Self { taken, queues }
    }
}

/// One queue's part of a [`History`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RecentUse {
    /// Its partition.
    pub partition: Name,
    /// Its path.
    pub queue: QueuePath,
    /// The fading average of its dominant share of the partition, from 0 to 1.
    pub share: f64,
}

impl RecentUse {
    /// `queue` in `partition` has lately used `share` of it.
    pub fn new(partition: Name, queue: QueuePath, share: f64) -> Self {
        Self { partition, queue, share }
    }
}
