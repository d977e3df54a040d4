//! What queues take under the limits that depend on the node, and what a transaction has changed of that.

use std::sync::Arc;

use bayplan_framework::model::{Lifecycle, Pod};
use bayplan_framework::snapshot::NodeId;
use bayplan_resources::{Amount, ResourceName};

use crate::state::State;
use crate::state::changes::AccountChange;
use crate::state::node_classes::NodeClass;
use crate::state::queues::{QueueId, Queues, Sums};

/// How one pod counts under those limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Taken {
    pub(in crate::state) class: NodeClass,
    /// Whether it may not be evicted.
    pub(in crate::state) is_protected: bool,
    /// Whether it still waits, and the room is kept for it.
    pub(in crate::state) is_held: bool,
}

/// A pod that a transaction has put on a node, or taken off one.
#[derive(Debug)]
pub(crate) struct TentativePod {
    /// Another scheduler's pod has no queue.
    key: (Option<QueueId>, Taken),
    size: Arc<Amount>,
    is_added: bool,
}

/// The sums of the open transaction's [`TentativePod`]s, by leaf.
#[derive(Debug, Default)]
pub(crate) struct Tentative {
    added: Sums<(Option<QueueId>, Taken)>,
    removed: Sums<(Option<QueueId>, Taken)>,
}

impl Tentative {
    /// Counts a pod or, unless `is_counted`, undoes that.
    pub(in crate::state) fn count(&mut self, pod: &TentativePod, is_counted: bool) {
        let sums = if pod.is_added { &mut self.added } else { &mut self.removed };
        sums.count(pod.key, &pod.size, is_counted);
    }
}

impl Queues {
    /// Whether any limit depends on such a pod of `queue`.
    pub(in crate::state) fn counts_taken(&self, queue: QueueId, taken: Taken) -> bool {
        taken.is_protected
            || taken.class.flavor().is_some()
            || !self[self[queue].partition_id].reserving.is_empty()
    }

    pub(in crate::state) fn replace_taken(
        &mut self,
        leaf: QueueId,
        old: Option<(Taken, &Amount)>,
        new: Option<(Taken, &Amount)>,
    ) {
        let mut next = Some(leaf);
        while let Some(id) = next {
            if let Some((taken, size)) = &old {
                _ = self[id].taken.count(*taken, size, false);
            }
            if let Some((taken, size)) = &new {
                _ = self[id].taken.count(*taken, size, true);
            }
            next = self[id].parent;
        }
        self.account_changes.push(AccountChange::RoomLimitMoved);
    }
}

impl State {
    /// Counts a pod that a transaction puts on `node`, or takes off it. Returns what has to be undone, if anything.
    pub(in crate::state) fn count_tentatively(
        &mut self,
        pod: &Pod,
        node: NodeId,
        is_added: bool,
    ) -> Option<TentativePod> {
        let (queues, node) = (&self.ledger.queues, self.snapshot.node(node)?);
        if !queues[node.partition()].has_node_classes {
            return None;
        }
        let Some(account) = &self.entry_of(&pod.uid)?.account else {
            let taken = Taken {
                class: self.ledger.class_of(node.partition(), &node.name)?,
                is_protected: false,
                is_held: false,
            };
            let pod =
                TentativePod { key: (None, taken), size: Arc::clone(pod.shape.requests.charged()), is_added };
            return (!queues[node.partition()].reserving.is_empty())
                .then(|| self.tentative.count(&pod, true))
                .map(|()| pod);
        };
        let queue = self.ledger[account.application].queue;
        let class = self.ledger.class_of(queues[queue].partition_id, &node.name)?;
        let taken = Taken {
            class,
            is_protected: account.is_protected(),
            is_held: pod.lifecycle == Lifecycle::Expected,
        };
        let pod = TentativePod { key: (Some(queue), taken), size: Arc::clone(&account.size), is_added };
        queues.counts_taken(queue, taken).then(|| self.tentative.count(&pod, true)).map(|()| pod)
    }

    /// What the other schedulers' pods that the transaction has removed took of a resource, on some classes.
    pub(super) fn freed_by_foreign_pods(
        &self,
        name: &ResourceName,
        is_counted: impl Fn(NodeClass) -> bool,
    ) -> u128 {
        let is_foreign = |(leaf, taken): (Option<QueueId>, Taken)| leaf.is_none() && is_counted(taken.class);
        self.tentative
            .removed
            .sum(name, is_foreign)
            .saturating_sub(self.tentative.added.sum(name, is_foreign))
    }

    /// What the pods in and below a queue that `is_counted` accepts take of a resource, as the transaction has it.
    pub(super) fn taken_in(
        &self,
        level: QueueId,
        name: &ResourceName,
        is_counted: impl Fn(Taken) -> bool,
    ) -> u128 {
        let queues = &self.ledger.queues;
        let is_below = |(leaf, taken): (Option<QueueId>, _)| {
            is_counted(taken) && leaf.is_some_and(|leaf| queues.is_within(leaf, level))
        };
        let Tentative { added, removed } = &self.tentative;
        (queues[level].taken.sum(name, &is_counted) + added.sum(name, is_below))
            .saturating_sub(removed.sum(name, is_below))
    }
}
