//! The metrics that take a walk over every node and application.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::iter::successors;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bayplan_locking::{Mutex, Token, rank};
use bayplan_objects::{ApplicationState, Cluster, Partition, PartitionName, QueuePath};
use bayplan_resources::{ResourceName, Share};

use super::page::Page;
use super::queue_table::{QueueKey, QueueTable};

/// The walk takes each lock that the loop writes under, so frequent scrapes share one.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// Each includes its lower bound. The last also holds the nodes that are full or overcommitted.
const TENTHS: [&str; 10] =
    ["0-10", "10-20", "20-30", "30-40", "40-50", "50-60", "60-70", "70-80", "80-90", "90-100"];

/// The states that have a series while no application is in them.
const STATES: [ApplicationState; 9] = [
    ApplicationState::New,
    ApplicationState::Accepted,
    ApplicationState::Running,
    ApplicationState::Completing,
    ApplicationState::Completed,
    ApplicationState::Rejected,
    ApplicationState::Resuming,
    ApplicationState::Failing,
    ApplicationState::Failed,
];

/// The latest [`ClusterCounts`].
#[derive(Debug, Default)]
pub(crate) struct CountsCache(Mutex<rank::Leaf, Option<Arc<ClusterCounts>>>);

#[derive(Debug)]
pub(super) struct ClusterCounts {
    taken: Instant,
    partitions: BTreeMap<PartitionName, Counts>,
}

#[derive(Debug)]
struct Counts {
    applications: BTreeMap<ApplicationState, usize>,
    oldest_pending: BTreeMap<QueuePath, SystemTime>,
    /// The nodes that offer a resource, by how much of it is requested.
    nodes: BTreeMap<ResourceName, [usize; TENTHS.len()]>,
}

impl CountsCache {
    pub(super) fn get(&self, cluster: &Cluster, now: Instant) -> Arc<ClusterCounts> {
        let latest = self.0.lock(&mut Token::root()).clone();
        latest.filter(|cluster_counts| now.duration_since(cluster_counts.taken) < FRESH_FOR).unwrap_or_else(
            || {
                let partitions = cluster
                    .partitions()
                    .iter()
                    .map(|partition| (partition.name().clone(), Counts::of(partition)))
                    .collect();
                let cluster_counts = Arc::new(ClusterCounts { taken: now, partitions });
                *self.0.lock(&mut Token::root()) = Some(Arc::clone(&cluster_counts));
                cluster_counts
            },
        )
    }
}

impl Counts {
    fn of(partition: &Partition) -> Self {
        let mut applications = BTreeMap::from(STATES.map(|state| (state, 0)));
        let mut oldest_pending = BTreeMap::new();
        for application in partition.applications().iter().chain(&partition.finished_applications()) {
            applications.entry(application.state()).and_modify(|count| *count += 1);
            let Some(created) = application.oldest_pending() else { continue };
            for queue in successors(Some(application.queue()), |queue| queue.parent()) {
                let oldest = oldest_pending.entry(queue.path().clone()).or_insert(created);
                *oldest = created.min(*oldest);
            }
        }
        let mut nodes = BTreeMap::<_, [usize; TENTHS.len()]>::new();
        for node in partition.nodes() {
            let node = node.report();
            let used = node.allocated.amount + &node.occupied.amount;
            for (name, capacity) in node.capacity.iter() {
                let share = Share::new(used.get(name), capacity);
                let tenth = (1..10).take_while(|tenths| share >= Share::new(*tenths, 10)).count();
                nodes.entry(name.clone()).or_default()[tenth] += 1;
            }
        }
        Self { applications, oldest_pending, nodes }
    }
}

impl ClusterCounts {
    /// The resources that any node has.
    pub(super) fn offered(&self) -> BTreeSet<&ResourceName> {
        self.partitions.values().flat_map(|counts| counts.nodes.keys()).collect()
    }

    /// When the oldest waiting pod in and below a queue was created.
    pub(super) fn oldest_pending(&self, (partition, path): &QueueKey) -> Option<SystemTime> {
        self.partitions.get(partition)?.oldest_pending.get(path).copied()
    }

    pub(super) fn encode(&self, queue_table: &QueueTable, page: &mut Page<'_>) -> fmt::Result {
        let partitions =
            queue_table.roots().filter_map(|(name, _)| Some((name.as_str(), self.partitions.get(name)?)));
        let series = partitions.clone().flat_map(|(partition, counts)| {
            counts.applications.iter().map(move |(state, number)| {
                let state = state.to_string().to_ascii_lowercase();
                ([("partition", partition.to_owned()), ("state", state)], *number)
            })
        });
        let help = "Applications by state. Those that ended count for as long as they are remembered.";
        page.gauges("bayplan_applications", help, series)?;

        let series = partitions.flat_map(|(partition, counts)| {
            let shown = counts.nodes.iter().filter(|(name, _)| queue_table.resources.contains(name));
            shown.flat_map(move |(name, numbers)| {
                let labels =
                    |tenth| [("partition", partition), ("resource", name.as_str()), ("percent", tenth)];
                TENTHS.map(labels).into_iter().zip(*numbers)
            })
        });
        let help = "The nodes that offer a resource, by how much of it their pods request.";
        page.gauges("bayplan_nodes_by_usage", help, series)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_reused_for_a_second() {
        let (cluster, cache, start) = (Cluster::new(), CountsCache::default(), Instant::now());
        let has_nodes = |after| !cache.get(&cluster, start + after).offered().is_empty();
        assert!(!has_nodes(Duration::ZERO));
        cluster.default_partition().upsert_node(&"a".into(), Arc::new("cpu=1".parse().unwrap()), true);
        assert!(!has_nodes(FRESH_FOR / 2));
        assert!(has_nodes(FRESH_FOR));
    }
}
