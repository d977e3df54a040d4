//! A partition: a pool of nodes with its own queue tree.
//!
//! The partition's tables say which objects exist; each object's own lock guards its totals. A change
//! that needs both touches the objects and the tables in turn, since nothing may be locked under the
//! partition's write lock. That is sound because one thread makes all changes.

mod clean_up;
mod nodes;
mod pods;
mod queues;
mod recount;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use bayplan_locking::{RwLock, rank};
use slab::Slab;

pub use clean_up::IDLE_TIMEOUT;
use clean_up::Timers;
pub use nodes::NodeTotals;
pub use queues::QueueReport;
use queues::Tree;
pub use recount::{Account, Discrepancy};

use crate::{Allocation, Node, NodeName, PartitionName, Queue, QueueKind, QueuePath};

/// A pool of nodes with its own queue tree. Pass its methods only handles that it gave out.
#[derive(Debug)]
pub struct Partition {
    name: PartitionName,
    root: Arc<Queue>,
    data: RwLock<rank::Partition, PartitionData>,
}

struct PartitionData {
    tree: Tree,
    timers: Timers,
    nodes: BTreeMap<NodeName, Arc<Node>>,
    node_totals: NodeTotals,
    foreign_pods: Slab<Weak<Allocation>>,
}

impl Partition {
    pub(crate) fn new(name: PartitionName) -> Self {
        let root = Queue::new(QueuePath::root(), QueueKind::Parent, None);
        let data = RwLock::new(PartitionData {
            tree: Tree::new(&root),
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
}
