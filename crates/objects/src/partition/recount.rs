//! Checks every running total against a count of the pods and nodes themselves.

use std::{collections::BTreeMap, fmt, sync::Arc};

use bayplan_locking::Token;

use super::Partition;
use crate::{ApplicationId, NodeName, NodeTotals, QueuePath, Totals, Usage};

/// A running total of pods.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Account {
    /// An application's pods on nodes.
    ApplicationAllocated(QueuePath, ApplicationId),
    /// An application's waiting pods.
    ApplicationPending(QueuePath, ApplicationId),
    /// A queue's pods on nodes.
    QueueAllocated(QueuePath),
    /// A queue's waiting pods.
    QueuePending(QueuePath),
    /// This scheduler's pods on a node.
    NodeAllocated(NodeName),
    /// Other schedulers' pods on a node.
    NodeOccupied(NodeName),
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ApplicationAllocated(queue, id) => write!(f, "allocated in application {id} of {queue}"),
            Self::ApplicationPending(queue, id) => write!(f, "pending in application {id} of {queue}"),
            Self::QueueAllocated(queue) => write!(f, "allocated in queue {queue}"),
            Self::QueuePending(queue) => write!(f, "pending in queue {queue}"),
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
        "{account}: {} pods ({}) on record, but {} ({}) counted",
        recorded.pods, recorded.amount, counted.pods, counted.amount
    )]
    Usage {
        /// Which total.
        account: Account,
        /// The running total.
        recorded: Box<Usage>,
        /// The recount.
        counted: Box<Usage>,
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
    queues: BTreeMap<QueuePath, Totals>,
    nodes: BTreeMap<NodeName, OnNode>,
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
        recount.nodes(self);
        recount.found
    }
}

impl Recount {
    fn applications(&mut self, partition: &Partition) {
        let token = &mut Token::root();
        for application in partition.applications() {
            let mut counted = Totals::default();
            for allocation in application.unsorted_allocations(token) {
                let standing = allocation.standing(token);
                counted.replace(None, standing.charge());
                if let Some(node) = &standing.node {
                    self.nodes.entry(node.name().clone()).or_default().allocated.add(&standing.size);
                }
            }
            for queue in application.queue().lineage() {
                self.queues.entry(queue.path().clone()).or_default().merge(&counted);
            }
            let (path, id, recorded) = (application.queue().path(), application.id(), application.totals());
            self.compare(
                Account::ApplicationAllocated(path.clone(), id.clone()),
                recorded.allocated,
                counted.allocated,
            );
            self.compare(
                Account::ApplicationPending(path.clone(), id.clone()),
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
            let standing = allocation.standing(token);
            if let Some(node) = &standing.node {
                self.nodes.entry(node.name().clone()).or_default().occupied.add(&standing.size);
                self.node_totals.occupied.add(&standing.size);
            }
        }
    }

    fn queues(&mut self, partition: &Partition) {
        for queue in partition.queue_tree() {
            let counted = self.queues.remove(&queue.path).unwrap_or_default();
            self.compare(
                Account::QueueAllocated(queue.path.clone()),
                queue.totals.allocated,
                counted.allocated,
            );
            self.compare(Account::QueuePending(queue.path), queue.totals.pending, counted.pending);
        }
        self.found.extend(self.queues.keys().cloned().map(Discrepancy::UnlistedQueue));
    }

    fn nodes(&mut self, partition: &Partition) {
        let token = &mut Token::root();
        for node in partition.nodes() {
            let (recorded, counted) = (node.report(), self.nodes.remove(node.name()).unwrap_or_default());
            self.compare(Account::NodeAllocated(node.name().clone()), recorded.allocated, counted.allocated);
            self.compare(Account::NodeOccupied(node.name().clone()), recorded.occupied, counted.occupied);
            self.node_totals.add(node.offer(token).as_ref());
        }
        self.found.extend(self.nodes.keys().cloned().map(Discrepancy::UnlistedNode));
        let recorded = partition.node_totals();
        if recorded != self.node_totals {
            let counted = Box::new(self.node_totals.clone());
            self.found.push(Discrepancy::NodeTotals { recorded: Box::new(recorded), counted });
        }
    }

    fn compare(&mut self, account: Account, recorded: Usage, counted: Usage) {
        if recorded != counted {
            self.found.push(Discrepancy::Usage {
                account,
                recorded: Box::new(recorded),
                counted: Box::new(counted),
            });
        }
    }
}
