//! The changes that happen while an attempt is under way.

use std::collections::VecDeque;
use std::sync::Arc;

use bayplan_framework::plugin::Change;

const MOST_CHANGES: usize = 4096;

/// Lets a pod that is rejected at the end of a long attempt see what it missed, since the change that
/// would have woken it came before it was parked. Nothing is kept while no [`ChangeCursor`] exists.
#[derive(Debug, Default)]
pub(crate) struct ChangeLog {
    changes: VecDeque<Change>,
    recorded: u64,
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

    pub(crate) fn record(&mut self, change: Change) {
        if Arc::strong_count(&self.readers) == 1 {
            return self.changes.clear();
        }
        if self.changes.len() == MOST_CHANGES {
            self.changes.pop_front();
        }
        self.changes.push_back(change);
        self.recorded += 1;
    }

    /// Whether any change since `cursor` passes `helps`, or may have and is lost.
    pub(crate) fn any_since(&self, cursor: &ChangeCursor, helps: impl FnMut(&Change) -> bool) -> bool {
        let missed = usize::try_from(self.recorded - cursor.position).unwrap_or(usize::MAX);
        missed > self.changes.len() || self.changes.iter().rev().take(missed).any(helps)
    }
}
