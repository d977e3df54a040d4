//! Tells whether a snapshot is unchanged, even though changes that were undone have advanced its revision.

use super::{Revision, Snapshot};

/// The revisions of a snapshot before some changes that are to be undone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SavedRevisions {
    /// `None` if it had changed since its last revision.
    all: Option<Revision>,
    facts: Revision,
}

/// Revisions that all stand for one state.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RevisionRange {
    first: Revision,
    last: Revision,
}

impl RevisionRange {
    /// Whether the snapshot at `present` is as it was at `earlier`.
    fn is_same_state(self, earlier: Revision, present: Revision) -> bool {
        earlier == present || (self.last == present && self.first <= earlier)
    }

    /// Records that the snapshot at `to` is as it was at `from`.
    fn extend(&mut self, from: Revision, to: Revision) {
        *self = Self { first: if self.last == from { self.first } else { from }, last: to };
    }
}

impl Snapshot {
    /// See [`SnapshotExt::is_unchanged_since`](crate::internal::SnapshotExt::is_unchanged_since).
    pub(crate) fn is_unchanged_since(&self, revision: Revision) -> bool {
        self.unchanged.is_same_state(revision, self.revision) && self.dirty.is_empty()
    }

    /// See [`SnapshotExt::facts_unchanged_since`](crate::internal::SnapshotExt::facts_unchanged_since).
    pub(crate) fn facts_unchanged_since(&self, revision: Revision) -> bool {
        self.unchanged_facts.is_same_state(revision, self.facts_revision())
    }

    pub(crate) fn save_revisions(&mut self) -> SavedRevisions {
        self.collect_index_reports();
        SavedRevisions { all: self.dirty.is_empty().then_some(self.revision), facts: self.facts_revision() }
    }

    /// Records that every change since `saved` has been undone.
    pub(crate) fn declare_unchanged_since(&mut self, saved: SavedRevisions) {
        self.refresh();
        if let Some(revision) = saved.all {
            self.unchanged.extend(revision, self.revision);
        }
        self.unchanged_facts.extend(saved.facts, self.facts_revision());
    }
}
