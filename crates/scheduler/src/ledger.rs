//! The loop's writes to the shared objects, which others read.

use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::{Name, Node, Pod};
use bayplan_objects::{Allocation, Application, Cluster, NodeName, Partition, QueuePath};

use crate::Submission;

#[derive(Debug)]
pub(crate) struct Ledger {
    pub(crate) cluster: Arc<Cluster>,
    partition: Arc<Partition>,
}

const LIVE: &str = "the loop moves only the allocations that it holds, along the pod's own phases";

impl Ledger {
    pub(crate) fn new() -> Self {
        let cluster = Arc::new(Cluster::new());
        Self { partition: cluster.default_partition(), cluster }
    }

    pub(crate) fn set_node(&self, node: &Node) {
        let is_usable = node.ready && !node.unschedulable;
        self.partition.upsert_node(&node_name(&node.name), Arc::new(node.allocatable.clone()), is_usable);
    }

    pub(crate) fn remove_node(&self, name: &Name) {
        self.partition.remove_node(&node_name(name));
    }

    /// Enters a waiting pod in its queue, or says why it has none.
    pub(crate) fn add_pending(
        &self,
        submission: &Submission,
        now: SystemTime,
    ) -> Result<Arc<Allocation>, String> {
        if let Some(partition) =
            submission.partition.as_ref().filter(|name| self.cluster.partition(name).is_none())
        {
            return Err(format!("partition {partition:?} does not exist; name another, or none"));
        }
        let application = self.application(submission.queue.as_ref(), &submission.pod, now)?;
        self.partition.add_pending(&application, entry(&submission.pod)).map_err(|error| error.to_string())
    }

    /// Enters a pod that is already bound. It takes its room whatever is wrong with its queue.
    pub(crate) fn add_bound(
        &self,
        submission: &Submission,
        node: &Name,
        is_ours: bool,
        now: SystemTime,
    ) -> Arc<Allocation> {
        let (pod, node) = (&submission.pod, node_name(node));
        let mut queues = [submission.queue.as_ref(), None].into_iter().filter(|_| is_ours);
        queues
            .find_map(|queue| {
                self.partition.add_bound(&self.application(queue, pod, now).ok()?, entry(pod), &node).ok()
            })
            .unwrap_or_else(|| self.partition.add_foreign(entry(pod), &node))
    }

    pub(crate) fn assume(&self, allocation: &Arc<Allocation>, node: &Name) {
        self.partition.assume(allocation, &node_name(node)).expect(LIVE);
    }

    pub(crate) fn unassume(&self, allocation: &Arc<Allocation>) {
        self.partition.unassume(allocation).expect(LIVE);
    }

    pub(crate) fn bind(&self, allocation: &Arc<Allocation>, node: &Name) {
        self.partition.bind(allocation, &node_name(node)).expect(LIVE);
    }

    pub(crate) fn resize(&self, allocation: &Arc<Allocation>, pod: &Pod) {
        self.partition.resize(allocation, Arc::clone(pod.shape.requests.actual()));
    }

    pub(crate) fn release(&self, allocation: &Arc<Allocation>, now: SystemTime) {
        self.partition.release(allocation, now);
    }

    /// Pods with no id of their own form one application for each queue and namespace.
    fn application(
        &self,
        queue: Option<&Name>,
        pod: &Pod,
        now: SystemTime,
    ) -> Result<Arc<Application>, String> {
        let path = queue.map_or_else(|| QueuePath::root().child(&pod.namespace), |queue| queue.parse());
        let id = Arc::<str>::from(pod.namespace.clone()).into();
        self.partition
            .application(&path.map_err(|error| error.to_string())?, &id, now)
            .map_err(|error| error.to_string())
    }
}

fn node_name(name: &Name) -> NodeName {
    Arc::<str>::from(name.clone()).into()
}

fn entry(pod: &Pod) -> bayplan_objects::Pod {
    bayplan_objects::Pod {
        key: Arc::<str>::from(pod.uid.clone()).into(),
        size: Arc::clone(pod.shape.requests.actual()),
        priority: pod.shape.priority,
        created: pod.created,
    }
}
