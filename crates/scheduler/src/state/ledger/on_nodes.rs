//! The pods that are on nodes, by queue, so that a search under a limit need not look at those that wait.

use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_framework::model::Uid;
use bayplan_objects::Allocation;

use super::{AppId, Ledger};
use crate::state::QueueId;

#[derive(Debug, Default)]
pub(super) struct OnNodes {
    by_queue: BTreeMap<QueueId, BTreeMap<Arrival, (AppId, Arc<Allocation>)>>,
    arrivals: u64,
}

/// Numbers the pods in the order in which they came to their nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Arrival(u64);

impl OnNodes {
    pub(super) fn add(
        &mut self,
        queue: QueueId,
        application: AppId,
        allocation: &Arc<Allocation>,
    ) -> Arrival {
        self.arrivals += 1;
        let arrival = Arrival(self.arrivals);
        self.by_queue.entry(queue).or_default().insert(arrival, (application, Arc::clone(allocation)));
        arrival
    }

    pub(super) fn remove(&mut self, queue: QueueId, arrival: Arrival) {
        if self
            .by_queue
            .get_mut(&queue)
            .is_some_and(|pods| pods.remove(&arrival).is_some() && pods.is_empty())
        {
            self.by_queue.remove(&queue);
        }
    }
}

impl Ledger {
    /// The pods on nodes of the queues and applications that are accepted. Those of one queue come oldest first.
    pub(crate) fn pods_on_nodes(
        &self,
        has_queue: impl Fn(QueueId) -> bool,
        has_application: impl Fn(AppId) -> bool,
    ) -> impl Iterator<Item = Uid> {
        let queues = self.on_nodes.by_queue.iter().filter(move |(queue, _)| has_queue(**queue));
        let pods = queues.flat_map(|(_, pods)| pods.values());
        pods.filter(move |(application, _)| has_application(*application))
            .map(|(_, pod)| pod.key().as_str().into())
    }
}
