//! A partition: a pool of nodes with its own queue tree.
//!
//! The partition's tables say which objects exist; each object's own lock guards its totals. A change
//! that needs both touches the objects and the tables in turn, since nothing may be locked under the
//! partition's write lock. That is sound because one thread makes all changes.

mod archive;
mod clean_up;
mod nodes;
mod pods;
mod queues;
mod recount;
mod trackers;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use bayplan_locking::{RwLock, Token, rank};
use bayplan_resources::Amount;
use slab::Slab;

use archive::Archive;
use clean_up::Timers;
pub use nodes::NodeTotals;

use queues::Tree;
pub use recount::{Discrepancy, RunningTotal};
use trackers::Trackers;

use crate::{Allocation, Node, NodeName, PartitionName, Queue, QueueKind, QueuePath};

/// Where a partition is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PartitionState {
    /// It takes work.
    Active,
    /// It is no longer configured, and goes once its last application has.
    Draining,
    /// It has left the cluster. Its name may be used again, by a new partition.
    Removed,
}

#[derive(Clone, Copy)]
pub(crate) enum PartitionEvent {
    Start,
    Drain,
    /// A clean-up has just run.
    CleanedUp,
}

/// A pool of nodes with its own queue tree. Pass its methods only handles that it gave out.
#[derive(Debug)]
pub struct Partition {
    name: PartitionName,
    root: Arc<Queue>,
    data: RwLock<rank::Partition, PartitionData>,
}

struct PartitionData {
    state: PartitionState,
    tree: Tree,
    timers: Timers,
    trackers: Trackers,
    archive: Archive,
    held: Amount,
    nodes: BTreeMap<NodeName, Arc<Node>>,
    node_totals: NodeTotals,
    foreign_pods: Slab<Weak<Allocation>>,
}

impl Partition {
    pub(crate) fn new(name: PartitionName) -> Self {
        let root = Queue::new(QueuePath::root(), QueueKind::Parent, None);
        let data = RwLock::new(PartitionData {
            state: PartitionState::Active,
            tree: Tree::new(&root),
            trackers: Trackers::default(),
            archive: Archive::default(),
            held: Amount::new(),
            timers: Timers::default(),
            nodes: BTreeMap::new(),
            node_totals: NodeTotals::default(),
            foreign_pods: Slab::new(),
        });
        Self { name, root, data }
    }

    /// The name.
    pub fn name(&self) -> &PartitionName {
        &self.name
    }

    /// The queue `root`, whose totals are the partition's.
    pub fn root(&self) -> &Arc<Queue> {
        &self.root
    }

    /// The present state.
    pub fn state(&self) -> PartitionState {
        self.data.read(&mut Token::root()).state
    }

    /// The room on its nodes that stands idle because it is held for waiting work.
    pub fn held(&self) -> Amount {
        self.data.read(&mut Token::root()).held.clone()
    }

    /// Records what is [held](Self::held), for readers.
    pub fn set_held(&self, held: Amount) {
        self.data.write(&mut Token::root()).held = held;
    }

    /// Returns the new state.
    pub(crate) fn handle(&self, event: PartitionEvent) -> PartitionState {
        let mut token = Token::root();
        let mut data = self.data.write(&mut token);
        data.state = match (data.state, event) {
            (PartitionState::Draining, PartitionEvent::CleanedUp)
                if data.tree.has_only_empty_root() && data.nodes.is_empty() =>
            {
                PartitionState::Removed
            }
            (state @ PartitionState::Removed, _) | (state, PartitionEvent::CleanedUp) => state,
            (_, PartitionEvent::Start) => PartitionState::Active,
            (_, PartitionEvent::Drain) => PartitionState::Draining,
        };
        data.state
    }
}
