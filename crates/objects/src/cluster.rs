//! The cluster: the top of the objects.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use bayplan_locking::{RwLock, Token, rank};

use crate::{Application, Discrepancy, Partition, PartitionName};

/// Whether the objects can be taken for the whole cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClusterState {
    /// They are still being rebuilt, so totals are partial.
    Syncing,
    /// Everything that existed at start is in.
    Ready,
}

#[derive(Clone, Copy)]
enum ClusterEvent {
    Synced,
}

impl ClusterState {
    fn after(self, event: ClusterEvent) -> Self {
        match (self, event) {
            (Self::Syncing | Self::Ready, ClusterEvent::Synced) => Self::Ready,
        }
    }
}

/// All partitions.
#[derive(Debug)]
pub struct Cluster {
    default: Arc<Partition>,
    data: RwLock<rank::Cluster, ClusterData>,
}

struct ClusterData {
    state: ClusterState,
    partitions: BTreeMap<PartitionName, Arc<Partition>>,
}

impl Cluster {
    /// A cluster with the partition `default`, which holds the queue `root`.
    pub fn new() -> Self {
        let default = Arc::new(Partition::new("default".into()));
        let partitions = BTreeMap::from([(default.name().clone(), Arc::clone(&default))]);
        Self { default, data: RwLock::new(ClusterData { state: ClusterState::Syncing, partitions }) }
    }

    /// The present state.
    pub fn state(&self) -> ClusterState {
        self.data.read(&mut Token::root()).state
    }

    /// Records that everything that existed at start is in.
    pub fn mark_synced(&self) {
        let mut token = Token::root();
        let mut data = self.data.write(&mut token);
        data.state = data.state.after(ClusterEvent::Synced);
    }

    /// The partition `default`, which always exists.
    pub fn default_partition(&self) -> Arc<Partition> {
        Arc::clone(&self.default)
    }

    /// The partition of that name.
    pub fn partition(&self, name: &str) -> Option<Arc<Partition>> {
        self.data.read(&mut Token::root()).partitions.get(name).cloned()
    }

    /// Every partition, by name.
    pub fn partitions(&self) -> Vec<Arc<Partition>> {
        self.data.read(&mut Token::root()).partitions.values().cloned().collect()
    }

    /// [`Partition::clean_up`] for every partition.
    pub fn clean_up(&self, now: SystemTime) -> Vec<Arc<Application>> {
        self.partitions().iter().flat_map(|partition| partition.clean_up(now)).collect()
    }

    /// The earliest [`Partition::next_clean_up`].
    pub fn next_clean_up(&self) -> Option<SystemTime> {
        let mut token = Token::root();
        let mut guard = self.data.read(&mut token);
        let (data, token) = guard.split();
        data.partitions.values().filter_map(|partition| partition.next_timer(token)).min()
    }

    /// [`Partition::recount`] for every partition.
    pub fn recount(&self) -> Vec<(PartitionName, Discrepancy)> {
        let mut all = Vec::new();
        for partition in self.partitions() {
            all.extend(partition.recount().into_iter().map(|found| (partition.name().clone(), found)));
        }
        all
    }
}

impl Default for Cluster {
    fn default() -> Self {
        Self::new()
    }
}
