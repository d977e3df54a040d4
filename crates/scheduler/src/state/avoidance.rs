//! Keeps pods off a node whose kubelet rejects them. Such a node stays empty, so it would keep scoring best.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Uid};
use bayplan_framework::snapshot::{NodeSet, PartitionId};

use super::State;

/// The rejection at which a node is paused: one or two may be races. After a pause, the next one pauses it again.
const REJECTIONS_BEFORE_PAUSE: u32 = 3;

/// A node's rejections are forgotten once it has been in use for this long without another.
const FORGET_AFTER: Duration = Duration::from_mins(10);

/// Short, since the fault may pass. Each further pause is twice as long.
const FIRST_PAUSE: Duration = Duration::from_mins(1);

/// Bounds how long a node stays unused after it has been repaired.
const LONGEST_PAUSE: Duration = Duration::from_mins(30);

/// One node's recent rejections.
#[derive(Debug)]
struct RejectionHistory {
    rejections: u32,
    pauses: u32,
    /// The time of the last rejection or, if that paused the node, the end of the pause.
    last: SystemTime,
}

/// The nodes that have rejected pods lately, and those of them that get no pods for now.
#[derive(Debug, Default)]
pub(crate) struct Avoidance {
    records: BTreeMap<Name, RejectionHistory>,
    /// The avoided nodes, by the end of their pause.
    paused: BTreeSet<(SystemTime, Name)>,
}

impl Avoidance {
    /// How many nodes are avoided.
    pub(crate) fn count(&self) -> usize {
        self.paused.len()
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Name> {
        self.paused.iter().map(|(_, node)| node)
    }

    /// When the first pause ends.
    pub(crate) fn next_end(&self) -> Option<SystemTime> {
        self.paused.first().map(|(end, _)| *end)
    }

    pub(crate) fn avoids(&self, node: &Name) -> bool {
        self.records.get(node).is_some_and(|record| self.paused.contains(&(record.last, node.clone())))
    }

    /// Counts a rejection, and returns whether it pauses the node.
    fn note(&mut self, node: &Name, now: SystemTime, may_pause: bool) -> bool {
        // The pod was bound before the pause began, so its rejection says nothing new.
        if self.avoids(node) {
            return false;
        }
        let known = self.records.remove(node).filter(|record| now < record.last + FORGET_AFTER);
        let (rejections, pauses) = known.map_or((0, 0), |record| (record.rejections, record.pauses));
        let mut record = RejectionHistory { rejections: rejections.saturating_add(1), pauses, last: now };
        let is_paused = record.rejections >= REJECTIONS_BEFORE_PAUSE && may_pause;
        if is_paused {
            record.last += FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(pauses)).min(LONGEST_PAUSE);
            record.pauses += 1;
            self.paused.insert((record.last, node.clone()));
        }
        self.records.insert(node.clone(), record);
        is_paused
    }

    /// Returns whether the node was avoided.
    fn forget(&mut self, node: &Name) -> bool {
        self.records.remove(node).is_some_and(|record| self.paused.remove(&(record.last, node.clone())))
    }
}

impl State {
    /// Counts a kubelet's rejection of a pod, and returns the node if it is avoided from now on. Only pods that the
    /// loop placed count, since anyone can make a node reject a pod by setting `nodeName`.
    pub(crate) fn note_rejection(&mut self, uid: &Uid) -> Option<Name> {
        let node = match self.pods.pending.id(uid) {
            Some(id) => self.pods.pending.assumed(id).map(|assumed| assumed.node.clone()),
            None => self
                .pods
                .bound
                .get(uid)
                .filter(|bound| bound.is_placed_by_loop)
                .map(|bound| bound.node.clone()),
        };
        let node = node?;
        let (partition_id, _) =
            self.ledger.queues.partitions().find(|(partition_id, _)| self.is_in(*partition_id, &node))?;
        // Pods that every node rejects must not close the partition.
        let paused = self.avoidance.nodes().filter(|other| self.is_in(partition_id, other)).count();
        self.avoidance
            .note(&node, self.now, paused < (self.snapshot.partition_size(partition_id) / 2).max(1))
            .then_some(node)
    }

    /// The partition's nodes that are not avoided. `None` if no node is avoided.
    pub(super) fn unavoided_nodes(&self, partition_id: PartitionId) -> Option<NodeSet> {
        (!self.avoidance.paused.is_empty()).then(|| {
            let mut nodes = self.snapshot.partition_nodes(partition_id).clone();
            let avoided = self.avoidance.paused.iter().filter_map(|(_, name)| self.snapshot.node_named(name));
            avoided.for_each(|node| nodes.remove(node.id()));
            nodes
        })
    }

    /// A node that comes back under the same name is most likely another machine. Returns whether it was avoided.
    pub(crate) fn forget_rejections(&mut self, node: &Name) -> bool {
        self.avoidance.forget(node)
    }

    /// Ends the pauses that are over, and returns whether there were any.
    pub(crate) fn end_due_pauses(&mut self) -> bool {
        let before = self.avoidance.count();
        while self.avoidance.next_end().is_some_and(|end| end <= self.now) {
            self.avoidance.paused.pop_first();
        }
        self.avoidance.count() < before
    }
}
