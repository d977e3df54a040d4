use std::ops::Deref;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{NodeId, PlacedId, Revision, Snapshot};
use crate::model::Pod;

/// Tentative changes to a snapshot, undone when it is dropped. It dereferences to the snapshot.
///
/// Dry runs for PostFilter and for nominated pods use it, and indexes follow it by themselves.
#[derive(Debug)]
pub struct Trial<'a> {
    snapshot: &'a mut Snapshot,
    undo: SmallVec<[Undo; 8]>,
    revision: Revision,
    dirty_before: usize,
}

#[derive(Debug)]
enum Undo {
    Unplace(PlacedId),
    Restore(PlacedId),
    Remove(PlacedId),
}

impl Snapshot {
    /// Starts a trial.
    pub fn trial(&mut self) -> Trial<'_> {
        Trial {
            revision: self.revision,
            dirty_before: self.dirty.len(),
            undo: SmallVec::new(),
            snapshot: self,
        }
    }
}

impl Trial<'_> {
    /// Puts `pod` on `node`, if that is present.
    pub fn place(&mut self, pod: Arc<Pod>, node: NodeId) -> Option<PlacedId> {
        self.snapshot.node(node)?;
        let id = self.snapshot.place_on(pod, node);
        self.undo.push(Undo::Unplace(id));
        Some(id)
    }

    /// Takes a pod off its node. Returns whether it was there.
    pub fn remove(&mut self, pod: PlacedId) -> bool {
        let removed = self.snapshot.take_off(pod);
        self.undo.extend(removed.then_some(Undo::Restore(pod)));
        removed
    }

    /// Puts a removed pod back. Returns whether it had been removed.
    pub fn restore(&mut self, pod: PlacedId) -> bool {
        let restored = self.snapshot.put_back(pod);
        self.undo.extend(restored.then_some(Undo::Remove(pod)));
        restored
    }

    /// For a trial within this one; whatever else is changed through it is not undone.
    pub(crate) fn snapshot_mut(&mut self) -> &mut Snapshot {
        self.snapshot
    }
}

impl Deref for Trial<'_> {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        self.snapshot
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        let snapshot = &mut *self.snapshot;
        for step in self.undo.drain(..).rev() {
            match step {
                Undo::Unplace(pod) => snapshot.unplace(pod),
                Undo::Restore(pod) => _ = snapshot.put_back(pod),
                Undo::Remove(pod) => _ = snapshot.take_off(pod),
            }
        }
        // Changes that never reached the columns leave every cached ranking as good as it was.
        if snapshot.revision == self.revision {
            for node in snapshot.dirty.drain(self.dirty_before..) {
                snapshot.entries[node.index()].is_dirty = false;
            }
        }
    }
}
