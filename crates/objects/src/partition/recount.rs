//! Checks every running total against a count of the pods and nodes themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, sync::Arc};

use bayplan_locking::Token;

use super::Partition;
use crate::{ApplicationId, NodeName, NodeTotals, Principal, QueuePath, Totals, Usage};

/// A running total of pods.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunningTotal {
    /// An application's pods on nodes.
    ApplicationAllocated(QueuePath, ApplicationId),
    /// An application's waiting pods.
    ApplicationPending(QueuePath, ApplicationId),
    /// A queue's pods on nodes.
    QueueAllocated(QueuePath),
    /// A queue's waiting pods.
    QueuePending(QueuePath),
    /// A user's or a group's pods on nodes, in a queue.
    Tracked(Principal, QueuePath),
    /// This scheduler's pods on a node.
    NodeAllocated(NodeName),
    /// Other schedulers' pods on a node.
    NodeOccupied(NodeName),
}

impl fmt::Display for RunningTotal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ApplicationAllocated(queue, id) => write!(f, "allocated in application {id} of {queue}"),
            Self::ApplicationPending(queue, id) => write!(f, "pending in application {id} of {queue}"),
            Self::QueueAllocated(queue) => write!(f, "allocated in queue {queue}"),
            Self::QueuePending(queue) => write!(f, "pending in queue {queue}"),
            Self::Tracked(principal, queue) => write!(f, "allocated to {principal} in queue {queue}"),
            Self::NodeAllocated(node) => write!(f, "allocated on node {node}"),
            Self::NodeOccupied(node) => write!(f, "occupied on node {node}"),
        }
    }
}

/// A running total that a recount does not bear out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Discrepancy {
    /// A total of pods is off.
    #[error(
        "{total}: {} pods ({}) on record, but {} ({}) counted",
        recorded.pods, recorded.amount, counted.pods, counted.amount
    )]
    Usage {
        /// Which total.
        total: RunningTotal,
        /// The running total.
        recorded: Box<Usage>,
        /// The recount.
        counted: Box<Usage>,
    },
    /// A number of running applications is off.
    #[error("{total}: {recorded} running applications on record, but {counted} counted")]
    Running {
        /// The total that their pods are in.
        total: RunningTotal,
        /// The running total.
        recorded: usize,
        /// The recount.
        counted: usize,
    },
    /// The sums over the nodes are off.
    #[error("node totals: {recorded:?} on record, but {counted:?} counted")]
    NodeTotals {
        /// The running totals.
        recorded: Box<NodeTotals>,
        /// The recount.
        counted: Box<NodeTotals>,
    },
    /// Pods are on a node that the partition does not list.
    #[error("pods are on node {0}, which the partition does not list")]
    UnlistedNode(NodeName),
    /// Applications are in a queue that the partition does not list.
    #[error("applications are in queue {0}, which the partition does not list")]
    UnlistedQueue(QueuePath),
}

#[derive(Default)]
struct OnNode {
    allocated: Usage,
    occupied: Usage,
}

/// The counts so far, and what they have shown.
#[derive(Default)]
struct Recount {
    /// With the number of running applications.
    queues: BTreeMap<QueuePath, (Totals, usize)>,
    trackers: BTreeMap<(Principal, QueuePath), (Usage, usize)>,
    nodes: foldhash::HashMap<NodeName, OnNode>,
    node_totals: NodeTotals,
    found: Vec<Discrepancy>,
}

impl Partition {
    /// Compares every running total with a recount; all is well if nothing comes back.
    ///
    /// It visits every pod and node. Call it from the thread that makes the changes, between two of them.
    pub fn recount(&self) -> Vec<Discrepancy> {
        let mut recount = Recount::default();
        recount.applications(self);
        recount.foreign_pods(self);
        recount.queues(self);
        recount.trackers(self);
        recount.nodes(self);
        recount.found
    }
}

impl Recount {
    fn applications(&mut self, partition: &Partition) {
        let token = &mut Token::root();
        for application in partition.applications() {
            let (mut counted, group) = (Totals::default(), application.group());
            for allocation in application.unsorted_allocations(token) {
                let data = allocation.data(token);
                counted.replace(None, data.charge());
                if let Some(node) = &data.node {
                    self.nodes.entry(node.name().clone()).or_default().allocated.add(&data.size);
                }
            }
            let is_running = usize::from(counted.allocated.pods > 0);
            let user = Principal::User(application.user().name.clone());
            let principals = [Some(user), group.map(Principal::Group)];
            for queue in application.queue().self_and_ancestors() {
                let (totals, running) = self.queues.entry(queue.path().clone()).or_default();
                totals.merge(&counted);
                *running += is_running;
                for principal in principals.iter().flatten() {
                    let key = (principal.clone(), queue.path().clone());
                    let (usage, running) = self.trackers.entry(key).or_default();
                    usage.merge(&counted.allocated);
                    *running += is_running;
                }
            }
            let (path, id, recorded) = (application.queue().path(), application.id(), application.totals());
            self.compare(
                RunningTotal::ApplicationAllocated(path.clone(), id.clone()),
                recorded.allocated,
                counted.allocated,
            );
            self.compare(
                RunningTotal::ApplicationPending(path.clone(), id.clone()),
                recorded.pending,
                counted.pending,
            );
        }
    }

    fn foreign_pods(&mut self, partition: &Partition) {
        let token = &mut Token::root();
        let pods: Vec<Arc<_>> =
            partition.data.read(token).foreign_pods.iter().filter_map(|(_, pod)| pod.upgrade()).collect();
        for allocation in pods {
            let data = allocation.data(token);
            if let Some(node) = &data.node {
                self.nodes.entry(node.name().clone()).or_default().occupied.add(&data.size);
                self.node_totals.occupied.add(&data.size);
            }
        }
    }

    fn queues(&mut self, partition: &Partition) {
        for queue in partition.queue_tree() {
            let (counted, running) = self.queues.remove(&queue.path).unwrap_or_default();
            self.compare_running(
                RunningTotal::QueueAllocated(queue.path.clone()),
                queue.running_applications,
                running,
            );
            self.compare(
                RunningTotal::QueueAllocated(queue.path.clone()),
                queue.totals.allocated,
                counted.allocated,
            );
            self.compare(RunningTotal::QueuePending(queue.path), queue.totals.pending, counted.pending);
        }
        self.found.extend(self.queues.keys().cloned().map(Discrepancy::UnlistedQueue));
    }

    fn trackers(&mut self, partition: &Partition) {
        for tracker in partition.trackers() {
            let key = (tracker.principal, tracker.queue);
            let (counted, running) = self.trackers.remove(&key).unwrap_or_default();
            let total = RunningTotal::Tracked(key.0, key.1);
            self.compare_running(total.clone(), tracker.running_applications, running);
            self.compare(total, tracker.allocated, counted);
        }
        for ((principal, queue), (counted, _)) in std::mem::take(&mut self.trackers) {
            self.compare(RunningTotal::Tracked(principal, queue), Usage::default(), counted);
        }
    }

    fn nodes(&mut self, partition: &Partition) {
        let token = &mut Token::root();
        for node in partition.nodes() {
            let (recorded, counted) = (node.report(), self.nodes.remove(node.name()).unwrap_or_default());
            self.compare(
                RunningTotal::NodeAllocated(node.name().clone()),
                recorded.allocated,
                counted.allocated,
            );
            self.compare(
                RunningTotal::NodeOccupied(node.name().clone()),
                recorded.occupied,
                counted.occupied,
            );
            self.node_totals.add(node.spec(token).as_ref());
        }
        let unlisted: BTreeSet<_> = self.nodes.keys().cloned().collect();
        self.found.extend(unlisted.into_iter().map(Discrepancy::UnlistedNode));
        let recorded = partition.node_totals();
        if recorded != self.node_totals {
            let counted = Box::new(self.node_totals.clone());
            self.found.push(Discrepancy::NodeTotals { recorded: Box::new(recorded), counted });
        }
    }

    fn compare_running(&mut self, total: RunningTotal, recorded: usize, counted: usize) {
        self.found.extend((recorded != counted).then_some(Discrepancy::Running { total, recorded, counted }));
    }

    fn compare(&mut self, total: RunningTotal, recorded: Usage, counted: Usage) {
        if recorded != counted {
            self.found.push(Discrepancy::Usage {
                total,
                recorded: Box::new(recorded),
                counted: Box::new(counted),
            });
        }
    }
}
