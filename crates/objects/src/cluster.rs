//! The cluster: the top of the objects.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use bayplan_locking::{RwLock, Token, rank};

use crate::{
    Application, Discrepancy, Meter, Partition, PartitionName, PartitionState, partition::PartitionEvent,
};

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

/// The result of a health check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Health {
    /// When it was made.
    pub checked: SystemTime,
    /// What it found; nothing if all is well.
    pub problems: Vec<String>,
}

/// All partitions.
#[derive(Debug)]
pub struct Cluster {
    default: Arc<Partition>,
    meter: Meter,
    data: RwLock<rank::Cluster, ClusterData>,
}

struct ClusterData {
    state: ClusterState,
    health: Option<Health>,
    partitions: BTreeMap<PartitionName, Arc<Partition>>,
}

impl Cluster {
    /// A cluster with the partition `default`, which holds the queue `root`.
    pub fn new() -> Self {
        let default = Arc::new(Partition::new("default".into()));
        let partitions = BTreeMap::from([(default.name().clone(), Arc::clone(&default))]);
        Self {
            default,
            meter: Meter::default(),
            data: RwLock::new(ClusterData { state: ClusterState::Syncing, health: None, partitions }),
        }
    }

    /// The present state.
    pub fn state(&self) -> ClusterState {
        self.data.read(&mut Token::root()).state
    }

    /// Records that everything that existed at start is in.
    #[doc(hidden)]
    pub fn mark_synced(&self) {
        let mut token = Token::root();
        let mut data = self.data.write(&mut token);
        data.state = data.state.after(ClusterEvent::Synced);
    }

    /// The latest health check, once there has been one.
    pub fn health(&self) -> Option<Health> {
        self.data.read(&mut Token::root()).health.clone()
    }

    /// Records the result of a health check.
    #[doc(hidden)]
    pub fn record_health(&self, checked: SystemTime, problems: Vec<String>) {
        self.data.write(&mut Token::root()).health = Some(Health { checked, problems });
    }

    /// What has been used over time, and by whom.
    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    /// The partition of that name, which is made if need be, and is active from now on.
    pub fn open_partition(&self, name: &PartitionName) -> Arc<Partition> {
        let partition = Arc::clone(
            (self.data.write(&mut Token::root()).partitions.entry(name.clone()))
                .or_insert_with(|| Arc::new(Partition::new(name.clone()))),
        );
        partition.handle(PartitionEvent::Start);
        partition
    }

    /// Has a partition removed by the first [clean-up](Self::clean_up) that finds nothing in it. The partition
    /// `default` stays.
    pub fn drain_partition(&self, partition: &Arc<Partition>) {
        if !Arc::ptr_eq(partition, &self.default) {
            partition.handle(PartitionEvent::Drain);
        }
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

    /// [`Partition::clean_up`] for every partition. Those that have drained are removed.
    pub fn clean_up(&self, now: SystemTime) -> Vec<Arc<Application>> {
        let mut finished = Vec::new();
        for partition in self.partitions() {
            finished.extend(partition.clean_up(now));
            if partition.handle(PartitionEvent::CleanedUp) == PartitionState::Removed {
                self.data.write(&mut Token::root()).partitions.remove(partition.name());
            }
        }
        finished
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
