//! The partitions and their queue trees, as the loop sees them. Each queue has a handle on the shared object
//! that holds its totals; what only decisions need, such as demand and shares, is kept here, under no lock.

mod busy_shares;
mod capacity;
mod catalog;
mod constrained;
mod demand;
mod division;
mod fairness;
mod flavors;
mod max_flow;
mod outlook;
mod placement;
mod rights;
mod shares;
mod standing;
mod tree;
mod upkeep;
mod water_filling;

use std::collections::BTreeMap;
use std::hash::Hash;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::{Labels, Name};
use bayplan_framework::snapshot::PartitionId;
use bayplan_objects::{Cluster, Partition, Queue, QueueOrigin, QueuePath, QueueSettings};
use bayplan_resources::{Amount, ResourceName};
use foldhash::HashMap;
use slab::Slab;

use self::busy_shares::BusyShares;
pub(crate) use self::capacity::{Capacity, CapacityChange, Load, Sums, is_device};
use self::catalog::Catalog;
use self::fairness::{Fairness, Recent};
pub(crate) use self::outlook::{LoadChange, SharesAfter};
pub(crate) use self::placement::{PlacementRequest, Refusal};
pub(crate) use self::rights::{Claim, Claimant, Claims, Freed, Side, Unowed};
use self::shares::Shares;
pub(crate) use self::standing::Standing;
use self::upkeep::{Method, Upkeep};
use super::changes::{AccountChange, TreeChange};
use super::node_classes::{ClassSet, NodeClasses};
use super::recorder::EventRecorder;
use super::room_limits::Taken;
use crate::api::{DeclaredQueue, Flavor, Tenant};

/// An index into [`Queues`]. It is reused once the queue is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QueueId(usize);

impl QueueId {
    pub(crate) fn index(self) -> usize {
        self.0
    }
}

/// One queue.
#[derive(Debug)]
pub(crate) struct QueueInfo {
    /// The shared object, which holds its totals.
    pub(crate) queue: Arc<Queue>,
    pub(crate) partition_id: PartitionId,
    pub(crate) parent: Option<QueueId>,
    children: BTreeMap<QueuePath, QueueId>,
    pub(super) origin: QueueOrigin,
    pub(crate) settings: Arc<QueueSettings>,
    /// How many applications each namespace has in it.
    namespaces: BTreeMap<Name, usize>,
    /// What is recorded on its pods as they are bound.
    pub(super) annotations: Labels,
    pub(crate) shares: Shares,
    /// What its pods and those below take under the limits that depend on the node.
    pub(super) taken: Sums<Taken>,
    recent: Recent,
}

impl QueueInfo {
    pub(crate) fn path(&self) -> &QueuePath {
        self.queue.path()
    }

    fn children(&self) -> impl Iterator<Item = QueueId> {
        self.children.values().copied()
    }

    pub(crate) fn is_configured(&self) -> bool {
        self.origin == QueueOrigin::Configured
    }

    pub(crate) fn has_applications(&self) -> bool {
        !self.namespaces.is_empty()
    }
}

/// One partition.
#[derive(Debug)]
pub(crate) struct PartitionInfo {
    pub(crate) partition: Arc<Partition>,
    pub(crate) catalog: Catalog,
    pub(crate) root: QueueId,
    paths: HashMap<QueuePath, QueueId>,
    /// Whether QueueSort alone orders its pods.
    pub(crate) is_flat: bool,
    pub(super) capacity: Capacity,
    /// Whether its nodes are told apart. With no queues or flavors, nothing depends on that.
    pub(super) has_node_classes: bool,
    pub(super) node_classes: NodeClasses,
    method: Method,
    /// What [`find_contested`](Self::find_contested) found at the last division by class.
    pub(super) contested: Vec<(ClassSet, ResourceName)>,
    /// The queues that have reserved room, children before their parents.
    pub(super) reserving: Vec<QueueId>,
    /// Its usable capacity, to within a sixteenth. What is ordered by its share of the partition is measured
    /// against this, so that one more node does not reorder everything.
    pub(crate) reference_capacity: Amount,
}

/// All partitions and their queues.
#[derive(Debug)]
pub(crate) struct Queues {
    pub(crate) cluster: Arc<Cluster>,
    all: Slab<QueueInfo>,
    trees: Slab<PartitionInfo>,
    /// The configured partitions other than `default`, in the order in which their selectors are tried on a node.
    pub(crate) routes: Vec<PartitionId>,
    /// What each namespace says about queues.
    pub(super) tenants: HashMap<Name, Arc<Tenant>>,
    pub(crate) declared: BTreeMap<Name, Arc<DeclaredQueue>>,
    /// Whether any queue has pods evicted for being above its maximum.
    pub(crate) trims: bool,
    flavors: Vec<Flavor>,
    busy_shares: BusyShares,
    upkeep: Upkeep,
    fairness: Fairness,
    pub(super) tree_changes: Vec<TreeChange>,
    pub(super) account_changes: Vec<AccountChange>,
    pub(super) recorder: EventRecorder,
    /// A copy of the loop's time.
    pub(super) now: SystemTime,
}

impl Queues {
    /// It has no partition until it is [configured](Self::configure).
    pub(crate) fn new() -> Self {
        Self {
            cluster: Arc::new(Cluster::new()),
            all: Slab::new(),
            trees: Slab::new(),
            routes: Vec::new(),
            tenants: HashMap::default(),
            declared: BTreeMap::new(),
            trims: false,
            flavors: Vec::new(),
            busy_shares: BusyShares::default(),
            upkeep: Upkeep::default(),
            fairness: Fairness::default(),
            tree_changes: Vec::new(),
            account_changes: Vec::new(),
            recorder: EventRecorder::default(),
            now: SystemTime::UNIX_EPOCH,
        }
    }

    pub(crate) fn get(&self, id: QueueId) -> Option<&QueueInfo> {
        self.all.get(id.0)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (QueueId, &QueueInfo)> {
        self.all.iter().map(|(id, queue_info)| (QueueId(id), queue_info))
    }

    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    /// Every partition, those that only drain included.
    pub(crate) fn partitions(&self) -> impl Iterator<Item = (PartitionId, &PartitionInfo)> {
        self.trees.iter().map(|(partition_id, tree)| (PartitionId(partition_id), tree))
    }

    pub(crate) fn find(&self, partition_id: PartitionId, path: &QueuePath) -> Option<QueueId> {
        self[partition_id].paths.get(path).copied()
    }

    /// The [obstacle](DeclaredQueue::obstacle) of a queue, or of the nearest above it that has one.
    pub(crate) fn obstacle(&self, id: QueueId) -> Option<&Name> {
        let obstacles = &self[self[id].partition_id].catalog.obstacles;
        self.lineage(id).find_map(|queue| obstacles.get(self[queue].path()))
    }

    pub(crate) fn siblings(&self, id: QueueId) -> impl Iterator<Item = QueueId> {
        self[id]
            .parent
            .into_iter()
            .flat_map(|parent| self[parent].children())
            .filter(move |other| *other != id)
    }

    /// `id`, then each of its ancestors.
    pub(crate) fn lineage(&self, id: QueueId) -> impl Iterator<Item = QueueId> + Clone {
        std::iter::successors(Some(id), |id| self[*id].parent)
    }
}

impl Index<QueueId> for Queues {
    type Output = QueueInfo;

    fn index(&self, id: QueueId) -> &QueueInfo {
        &self.all[id.0]
    }
}

impl IndexMut<QueueId> for Queues {
    fn index_mut(&mut self, id: QueueId) -> &mut QueueInfo {
        &mut self.all[id.0]
    }
}

impl Index<PartitionId> for Queues {
    type Output = PartitionInfo;

    fn index(&self, partition_id: PartitionId) -> &PartitionInfo {
        &self.trees[partition_id.0]
    }
}

impl IndexMut<PartitionId> for Queues {
    fn index_mut(&mut self, partition_id: PartitionId) -> &mut PartitionInfo {
        &mut self.trees[partition_id.0]
    }
}
