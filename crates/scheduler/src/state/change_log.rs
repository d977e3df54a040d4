//! The changes that happen while an attempt is under way.

use std::collections::VecDeque;
use std::sync::Arc;

use bayplan_framework::plugin::Change;

/// Bounds the log's memory. A reader that falls further behind assumes that a lost change would have helped.
const MOST_CHANGES: usize = 4096;

/// Lets a pod that is rejected at the end of a long attempt see the changes that came before it was parked, and so
/// did not wake it. Like kube-scheduler's in-flight events. Nothing is kept while no [`ChangeCursor`] exists.
#[derive(Debug, Default)]
pub(crate) struct ChangeLog {
    changes: VecDeque<Change>,
    /// How many changes have ever been recorded.
    recorded: u64,
    /// Each cursor has a clone, so the reference count says whether any exists.
    readers: Arc<()>,
}

/// A point from which changes are kept.
#[derive(Debug)]
pub(crate) struct ChangeCursor {
    position: u64,
    _reader: Arc<()>,
}

impl ChangeLog {
    pub(crate) fn cursor(&self) -> ChangeCursor {
        ChangeCursor { position: self.recorded, _reader: Arc::clone(&self.readers) }
    }

    pub(super) fn record(&mut self, change: Change) {
        if Arc::strong_count(&self.readers) == 1 {
            return self.changes.clear();
        }
        if self.changes.len() == MOST_CHANGES {
            self.changes.pop_front();
        }
        self.changes.push_back(change);
        self.recorded += 1;
    }

    /// Whether `helps` accepts any change since `cursor`. True if some of those have been dropped.
    pub(crate) fn any_since(&self, cursor: &ChangeCursor, helps: impl FnMut(&Change) -> bool) -> bool {
        let missed = usize::try_from(self.recorded - cursor.position).unwrap_or(usize::MAX);
        missed > self.changes.len() || self.changes.iter().rev().take(missed).any(helps)
    }
}
