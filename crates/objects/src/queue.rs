//! A queue: one level of the tree that pods are charged to.

use std::{iter, sync::Arc};

use bayplan_locking::{Root, RwLock, Token, rank};

use crate::{QueuePath, Totals, usage::Charge};

/// Whether a queue holds queues or applications. It never holds both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueKind {
    /// It holds queues.
    Parent,
    /// It holds applications.
    Leaf,
}

/// Where a queue is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QueueState {
    /// It is in the tree.
    Active,
    /// It was empty and has left the tree. Its path may be used again, by a new queue.
    Removed,
}

#[derive(Clone, Copy)]
pub(crate) enum QueueEvent {
    Remove,
}

impl QueueState {
    fn after(self, event: QueueEvent) -> Self {
        match (self, event) {
            (Self::Active | Self::Removed, QueueEvent::Remove) => Self::Removed,
        }
    }
}

/// A queue, with the totals of all that lies below it.
#[derive(Debug)]
pub struct Queue {
    path: QueuePath,
    kind: QueueKind,
    parent: Option<Arc<Self>>,
    data: RwLock<rank::Queue, QueueData>,
}

struct QueueData {
    state: QueueState,
    totals: Totals,
}

impl Queue {
    pub(crate) fn new(path: QueuePath, kind: QueueKind, parent: Option<Arc<Self>>) -> Arc<Self> {
        let data = RwLock::new(QueueData { state: QueueState::Active, totals: Totals::default() });
        Arc::new(Self { path, kind, parent, data })
    }

    /// The full path.
    pub fn path(&self) -> &QueuePath {
        &self.path
    }

    /// Whether it holds queues or applications.
    pub fn kind(&self) -> QueueKind {
        self.kind
    }

    /// The queue above; `root` has none.
    pub fn parent(&self) -> Option<&Arc<Self>> {
        self.parent.as_ref()
    }

    /// The present state.
    pub fn state(&self) -> QueueState {
        self.data.read(&mut Token::root()).state
    }

    /// What is allocated and pending in this queue and below.
    pub fn totals(&self) -> Totals {
        self.data.read(&mut Token::root()).totals.clone()
    }

    /// This queue, then each ancestor up to `root`.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |queue| queue.parent.as_deref())
    }

    /// Replaces a pod's charge at every level, locking one queue at a time.
    pub(crate) fn recharge(
        &self,
        old: Option<Charge<'_>>,
        new: Option<Charge<'_>>,
        token: &mut Token<rank::Application>,
    ) {
        for queue in self.lineage() {
            queue.data.write(token).totals.replace(old, new);
        }
    }

    pub(crate) fn handle(&self, event: QueueEvent, token: &mut Token<Root>) {
        let mut data = self.data.write(token);
        data.state = data.state.after(event);
    }
}
