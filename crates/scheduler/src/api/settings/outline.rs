//! The bound on the size of a queue tree.

use std::collections::BTreeSet;
use std::iter::successors;

use bayplan_objects::QueuePath;

/// The paths of one partition's queues, which keeps count of those that are only implied.
#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct QueueOutline(BTreeSet<QueuePath>);

/// A partition has no room for another queue.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "queue {0} would be past the {most} queues that a partition may have; use another, or have some removed",
    most = QueueOutline::MAX_QUEUES
)]
#[doc(hidden)]
pub struct TooManyQueues(QueuePath);

impl QueueOutline {
    /// The most queues below a partition's root, be they configured, declared or made on demand.
    pub const MAX_QUEUES: usize = 50_000;

    /// Adds `path` and its ancestors, if there is room for all of them.
    pub fn add(&mut self, path: &QueuePath) -> Result<(), TooManyQueues> {
        let new = Self::new_queues(path, self.0.len(), |path| self.0.contains(path))?;
        self.0.extend(new);
        Ok(())
    }

    /// What `path` would add to a tree that has `count` queues below its root.
    pub(crate) fn new_queues(
        path: &QueuePath,
        count: usize,
        exists: impl Fn(&QueuePath) -> bool,
    ) -> Result<Vec<QueuePath>, TooManyQueues> {
        let lineage = successors(Some(path.clone()), QueuePath::parent);
        let new: Vec<_> = lineage.take_while(|level| level.depth() > 0 && !exists(level)).collect();
        if new.is_empty() || count + new.len() <= Self::MAX_QUEUES {
            Ok(new)
        } else {
            Err(TooManyQueues(path.clone()))
        }
    }
}
