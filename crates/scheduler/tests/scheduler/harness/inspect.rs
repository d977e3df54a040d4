//! Questions about the cluster as it is now.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bayplan_framework::model::{Lifecycle, Name, Pod};
use bayplan_objects::{Application, QueueReport};
use bayplan_resources::ResourceName;
use bayplan_scheduler::{Report, Submission};

use super::TestCluster;

/// What pods were told.
impl TestCluster {
    fn find_last_report(&self, pod: &str) -> Option<&Report> {
        self.output.reports.iter().rfind(|report| report.pod.name == pod)
    }

    pub(crate) fn last_report(&self, pod: &str) -> &Report {
        self.find_last_report(pod).unwrap_or_else(|| panic!("{pod} was told nothing"))
    }

    /// The last thing that `pod` was told, as `Reason: message`.
    pub(crate) fn why(&self, pod: &str) -> String {
        let report = self.last_report(pod);
        format!("{}: {}", report.reason.as_str(), report.message)
    }

    /// The distinct reasons that the pods were last given.
    pub(crate) fn reasons(&self, names: &str) -> String {
        let reason = |name| self.find_last_report(name).map_or("none", |report| report.reason.as_str());
        distinct(names.split(' ').map(reason))
    }

    /// What a victim was told, as `cause: message`.
    pub(crate) fn why_evicted(&self, victim: &str) -> String {
        let eviction = self.server.evictions.iter().find(|eviction| eviction.victim.name == victim).unwrap();
        format!("{}: {}", eviction.cause.as_str(), eviction.message)
    }
}

/// What the API server has stored.
impl TestCluster {
    pub(crate) fn pod_names(&self) -> Vec<Name> {
        self.server.pods.keys().cloned().collect()
    }

    /// The pods that are on nodes and are not terminating.
    pub(crate) fn running(&self) -> impl Iterator<Item = &Submission> {
        self.server.pods.values().filter(|stored| stored.pod.node.is_some() && !stored.pod.is_terminating())
    }

    pub(crate) fn waiting(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.server.pods.values().map(|stored| &stored.pod).filter(|pod| pod.node.is_none())
    }

    /// How many running pods name each queue, as `a=1 b=2`.
    pub(crate) fn running_per_queue(&self) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        self.running().for_each(|pod| *counts.entry(pod.queue.clone().unwrap()).or_default() += 1);
        counts.iter().map(|(queue, count)| format!("{queue}={count}")).collect::<Vec<_>>().join(" ")
    }

    /// The names of all victims so far, sorted.
    pub(crate) fn victims(&self) -> String {
        distinct(self.server.evictions.iter().map(|eviction| eviction.victim.name.as_str()))
    }

    pub(crate) fn node_of(&self, name: &str) -> Name {
        self.server.pods[name].pod.node.clone().unwrap_or_else(|| panic!("{name} waits: {}", self.why(name)))
    }

    /// The distinct values of a label on the pods' nodes.
    pub(crate) fn domains(&self, names: &str, key: &str) -> String {
        let value = |name| self.server.nodes[&self.node_of(name)].labels.get(key).unwrap().as_str();
        distinct(names.split(' ').map(value))
    }
}

/// The scheduler's state.
impl TestCluster {
    pub(crate) fn attempts(&self) -> u64 {
        self.scheduler.stats().attempts
    }

    pub(crate) fn reservations(&self) -> usize {
        self.scheduler.stats().reservations
    }

    /// The nodes on which room is held, once for each pod that it is held for.
    pub(crate) fn held_nodes(&self) -> Vec<Name> {
        let nodes = self.scheduler.snapshot().nodes();
        let pods = nodes.flat_map(|node| node.pods().map(move |pod| (node.name.clone(), pod.lifecycle)));
        pods.filter(|(_, lifecycle)| *lifecycle == Lifecycle::Expected).map(|(node, _)| node).collect()
    }

    pub(crate) fn queue_tree(&self, partition: &str) -> Vec<QueueReport> {
        self.scheduler.cluster().partition(partition).unwrap().queue_tree()
    }

    pub(crate) fn queue(&self, path: &str) -> QueueReport {
        let found = self.queue_tree("default").into_iter().find(|queue| queue.path == path.parse().unwrap());
        found.unwrap_or_else(|| panic!("there is no queue {path}"))
    }

    /// The queues of the partition `default` for which `value` has something, as `a=1 a.b=2`.
    fn per_queue(&self, value: impl Fn(&QueueReport) -> Option<String>) -> String {
        let entry = |queue: &QueueReport| {
            Some(format!("{}={}", queue.path.as_str().strip_prefix("root.")?, value(queue)?))
        };
        self.queue_tree("default").iter().filter_map(entry).collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn entitled(&self, resource: &str) -> String {
        let name = ResourceName::new(resource);
        self.per_queue(|queue| Some(name.display(queue.entitled.get(&name)?).to_string()))
    }

    /// How many pods on nodes are charged to each queue, its children included.
    pub(crate) fn allocated(&self) -> String {
        self.per_queue(|queue| {
            (queue.totals.allocated.pods > 0).then(|| queue.totals.allocated.pods.to_string())
        })
    }

    pub(crate) fn queue_states(&self) -> String {
        self.per_queue(|queue| Some(format!("{:?}", queue.state)))
    }

    /// The partition and the application of each pod that has one.
    pub(crate) fn applications(&self) -> BTreeMap<Name, (Name, Arc<Application>)> {
        let mut by_pod = BTreeMap::new();
        for partition in self.scheduler.cluster().partitions() {
            for application in partition.applications() {
                for pod in application.allocations() {
                    let entry = (partition.name().as_str().into(), Arc::clone(&application));
                    assert!(
                        by_pod.insert(pod.key().as_str().into(), entry).is_none(),
                        "{pod:?} is charged twice"
                    );
                }
            }
        }
        by_pod
    }

    /// The pod's queue, after its partition unless that is `default`; or why it has none.
    pub(crate) fn queue_of(&self, pod: &str) -> String {
        match self.applications().get(pod) {
            Some((partition, application)) if *partition == "default" => {
                application.queue().path().to_string()
            }
            Some((partition, application)) => format!("{partition}/{}", application.queue().path()),
            None => self.why(pod),
        }
    }
}

fn distinct<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" ")
}
