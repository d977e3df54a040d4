//! Keeps pods off a node whose kubelet turns them away. Such a node stays empty, and so would keep winning.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Uid};
use bayplan_framework::snapshot::{NodeSet, Pool};

use super::State;

/// A node is avoided at this rejection, and after that pause at the next.
const REJECTIONS_TOLERATED: u32 = 3;

/// It starts afresh once it has been in use for this long with no rejection.
const MEMORY: Duration = Duration::from_mins(10);

const FIRST_PAUSE: Duration = Duration::from_mins(1);

const LONGEST_PAUSE: Duration = Duration::from_mins(30);

#[derive(Debug)]
pub(crate) struct Record {
    rejections: u32,
    pauses: u32,
    /// Its last rejection, or the end of the pause that this earned.
    last: SystemTime,
}

#[derive(Debug, Default)]
pub(crate) struct Avoidance {
    records: BTreeMap<Name, Record>,
    /// By the end of the pause.
    paused: BTreeSet<(SystemTime, Name)>,
}

impl Avoidance {
    pub(crate) fn count(&self) -> usize {
        self.paused.len()
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Name> {
        self.paused.iter().map(|(_, node)| node)
    }
    pub(crate) fn next_end(&self) -> Option<SystemTime> {
        self.paused.first().map(|(end, _)| *end)
    }

    pub(crate) fn avoids(&self, node: &Name) -> bool {
        self.records.get(node).is_some_and(|own| self.paused.contains(&(own.last, node.clone())))
    }

    /// Counts a rejection, and returns whether the node is avoided for it.
    fn note(&mut self, node: &Name, now: SystemTime, may_pause: bool) -> bool {
        // These were bound before the pause began.
        if self.avoids(node) {
            return false;
        }
        let known = self.records.remove(node).filter(|own| now < own.last + MEMORY);
        let (rejections, pauses) = known.map_or((0, 0), |own| (own.rejections, own.pauses));
        let mut record = Record { rejections: rejections.saturating_add(1), pauses, last: now };
        let is_paused = record.rejections >= REJECTIONS_TOLERATED && may_pause;
        if is_paused {
            record.last += FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(pauses)).min(LONGEST_PAUSE);
            record.pauses += 1;
            self.paused.insert((record.last, node.clone()));
        }
        self.records.insert(node.clone(), record);
        is_paused
    }

    /// Returns whether it was avoided.
    fn forget(&mut self, node: &Name) -> bool {
        self.records.remove(node).is_some_and(|own| self.paused.remove(&(own.last, node.clone())))
    }
}

impl State {
    /// Only the loop's own choices count. Anyone can have a node reject a pod, by naming the node. Returns the
    /// node if it is avoided from now on.
    pub(crate) fn note_rejection(&mut self, uid: &Uid) -> Option<Name> {
        let node = match self.pods.pending.id(uid) {
            Some(id) => self.pods.pending.assumed(id).map(|assumed| assumed.node.clone()),
            None => self.pods.bound.get(uid).filter(|own| own.is_own_choice).map(|own| own.node.clone()),
        };
        let node = node?;
        let (pool, _) = self.ledger.queues.pools().find(|(pool, _)| self.is_in(*pool, &node))?;
        // Pods that every node rejects must not close the partition.
        let paused = self.avoidance.nodes().filter(|other| self.is_in(pool, other)).count();
        self.avoidance
            .note(&node, self.now, paused < (self.snapshot.pool_size(pool) / 2).max(1))
            .then_some(node)
    }

    /// The nodes of a pool that are not avoided, unless that is all of them.
    pub(super) fn unavoided(&self, pool: Pool) -> Option<NodeSet> {
        (!self.avoidance.paused.is_empty()).then(|| {
            let mut nodes = self.snapshot.pool(pool).clone();
            let avoided = self.avoidance.paused.iter().filter_map(|(_, name)| self.snapshot.node_named(name));
            avoided.for_each(|node| nodes.remove(node.id()));
            nodes
        })
    }

    /// A node that comes back under the same name is most likely another machine. Returns whether it was avoided.
    pub(crate) fn forget_rejections(&mut self, node: &Name) -> bool {
        self.avoidance.forget(node)
    }

    /// Returns whether any node is in use again.
    pub(crate) fn end_due_pauses(&mut self) -> bool {
        let before = self.avoidance.count();
        while self.avoidance.next_end().is_some_and(|end| end <= self.now) {
            self.avoidance.paused.pop_first();
        }
        self.avoidance.count() < before
    }
}
