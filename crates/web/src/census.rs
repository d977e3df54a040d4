//! The metrics that take a walk over every node and application.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bayplan_locking::{Mutex, Token, rank};
use bayplan_objects::{ApplicationState, Cluster, Partition, PartitionName};
use bayplan_resources::{ResourceName, Share};
use prometheus_client::encoding::DescriptorEncoder;

use crate::metrics::{count, gauge};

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

/// The latest [`Census`].
#[derive(Debug, Default)]
pub(crate) struct CensusCache(Mutex<rank::Leaf, Option<Arc<Census>>>);

#[derive(Debug)]
pub(crate) struct Census {
    taken: Instant,
    partitions: Vec<Counts>,
}

#[derive(Debug)]
struct Counts {
    partition: PartitionName,
    applications: BTreeMap<ApplicationState, usize>,
    /// The nodes that offer a resource, by how much of it is requested.
    nodes: BTreeMap<ResourceName, [usize; TENTHS.len()]>,
}

impl CensusCache {
    pub(crate) fn get(&self, cluster: &Cluster, now: Instant) -> Arc<Census> {
        let latest = self.0.lock(&mut Token::root()).clone();
        latest.filter(|census| now.duration_since(census.taken) < FRESH_FOR).unwrap_or_else(|| {
            let partitions = cluster.partitions().iter().map(|partition| Counts::of(partition)).collect();
            let census = Arc::new(Census { taken: now, partitions });
            *self.0.lock(&mut Token::root()) = Some(Arc::clone(&census));
            census
        })
    }
}

impl Counts {
    fn of(partition: &Partition) -> Self {
        let mut applications = BTreeMap::from(STATES.map(|state| (state, 0)));
        for application in partition.applications().iter().chain(&partition.finished_applications()) {
            applications.entry(application.state()).and_modify(|count| *count += 1);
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
        Self { partition: partition.name().clone(), applications, nodes }
    }
}

impl Census {
    pub(crate) fn encode(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let help = "Applications by state. Those that ended count for as long as they are remembered.";
        let mut family = gauge(out, "bayplan_applications", help)?;
        for Counts { partition, applications, .. } in &self.partitions {
            for (state, number) in applications {
                let state = state.to_string().to_ascii_lowercase();
                family
                    .encode_family(&[("partition", partition.as_str()), ("state", &state)])?
                    .encode_gauge(&count(*number))?;
            }
        }

        let help = "The nodes that offer a resource, by how much of it their pods request.";
        let mut family = gauge(out, "bayplan_nodes_by_usage", help)?;
        for Counts { partition, nodes, .. } in &self.partitions {
            for (name, numbers) in nodes {
                for (tenth, number) in TENTHS.into_iter().zip(numbers) {
                    let labels =
                        [("partition", partition.as_str()), ("resource", name.as_str()), ("percent", tenth)];
                    family.encode_family(&labels)?.encode_gauge(&count(*number))?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_census_serves_for_a_second() {
        let (cluster, cache, start) = (Cluster::new(), CensusCache::default(), Instant::now());
        let has_nodes = |after| !cache.get(&cluster, start + after).partitions[0].nodes.is_empty();
        assert!(!has_nodes(Duration::ZERO));
        cluster.default_partition().upsert_node(&"a".into(), Arc::new("cpu=1".parse().unwrap()), true);
        assert!(!has_nodes(FRESH_FOR / 2));
        assert!(has_nodes(FRESH_FOR));
    }
}
