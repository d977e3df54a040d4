use std::sync::Arc;

use crate::model::Pod;
use crate::snapshot::{Index, PartitionId, Snapshot};

/// The pod being decided and the cluster that it is decided against.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Context<'a> {
    /// The pod.
    pub pod: &'a Arc<Pod>,
    /// The cluster.
    pub snapshot: &'a Snapshot,
}

/// The context of the extension points that run one at a time, and so may update an [`Index`].
#[derive(Debug)]
#[non_exhaustive]
pub struct ContextMut<'a> {
    /// The pod.
    pub pod: &'a Arc<Pod>,
    /// The only nodes that it may be given: those of its partition.
    pub partition: PartitionId,
    pub(crate) snapshot: &'a mut Snapshot,
}

impl ContextMut<'_> {
    /// The cluster.
    pub fn snapshot(&self) -> &Snapshot {
        self.snapshot
    }

    /// The same context, for reading.
    pub fn shared(&self) -> Context<'_> {
        Context { pod: self.pod, snapshot: self.snapshot }
    }

    /// Lends out the index of type `T`, for instance to start counting what this pod asks about.
    ///
    /// # Panics
    /// If no plugin declared it with [`Extensions::index`](super::Extensions::index).
    pub fn update_index<T: Index, R>(&mut self, update: impl FnOnce(&mut T, &Snapshot) -> R) -> R {
        self.snapshot.update_index(update)
    }
}
