//! The one way to try a change: a transaction that rolls back when it is dropped.

mod changes;
mod engine;

use std::ops::Deref;
use std::sync::Arc;

use bayplan_framework::engine::{Cycle, PermitWait};
use bayplan_framework::internal::{EngineCheckpoint, EngineExt, SnapshotExt};
use bayplan_framework::model::{Name, Node, Pod, Uid};
use bayplan_framework::snapshot::{NodeSet, PartitionId, PlacedId};
use bayplan_resources::Amount;
use smallvec::SmallVec;

use super::State;
use super::ledger::LimitOverrides;
use super::pods::PodId;
use super::room_limits::TentativePod;

/// A pod that has passed Reserve and Permit on a node, and is placed there in the snapshot.
#[derive(Debug)]
pub(crate) struct Assignment {
    pub(crate) id: PodId,
    pub(crate) cycle: Cycle,
    pub(crate) node: Name,
    pub(crate) placed: PlacedId,
    /// The Permit plugins that have it wait.
    pub(crate) waits: Vec<PermitWait>,
    /// Whether the Reserve plugins have run, so that Unreserve must.
    is_reserved: bool,
    counted: Option<TentativePod>,
}

pub(crate) type Assignments = SmallVec<[Assignment; 1]>;

/// How to take back one change.
#[derive(Debug)]
pub(super) enum Undo {
    Unassign(Assignment),
    Unplace(PlacedId),
    Restore(PlacedId),
    Remove(PlacedId),
    Uncount(TentativePod),
    SetNode(PartitionId, Arc<Node>),
    RemoveNode(Name),
    SetPod(PodId, Arc<Pod>, Option<Arc<Amount>>),
    Nominate(Arc<Pod>, Name),
    Confine(Option<NodeSet>),
    ConfinePod(PodId, Option<NodeSet>),
    ClearFallback(Uid),
    SetLimits(Option<Box<LimitOverrides>>),
    RewindSampling(EngineCheckpoint),
}

/// A view of the [`State`] in which pods, holds, nodes and limits can be changed.
///
/// A [checkpoint](Self::checkpoint) is a transaction within this one. Of all the changes only assignments can last,
/// by way of [`commit`](Self::commit).
#[derive(Debug)]
pub(crate) struct Txn<'a> {
    state: &'a mut State,
    /// Where its entries begin in the undo log.
    start: usize,
    /// Whether this is, or is within, a [what-if transaction](Self::what_if).
    is_what_if: bool,
}

impl State {
    /// Opens a transaction.
    pub(crate) fn begin(&mut self) -> Txn<'_> {
        Txn { start: self.undo.len(), state: self, is_what_if: false }
    }

    /// Undoes one change.
    fn take_back(&mut self, undo: Undo) {
        match undo {
            Undo::Unassign(Assignment { mut cycle, node, placed, is_reserved, counted, .. }) => {
                if let Some(pod) = &counted {
                    self.tentative.count(pod, false);
                }
                if is_reserved {
                    cycle.unreserve(&mut self.snapshot, &node);
                }
                self.snapshot.unplace(placed);
            }
            Undo::Unplace(placed) => self.snapshot.unplace(placed),
            Undo::Restore(placed) => _ = self.snapshot.put_back(placed),
            Undo::Remove(placed) => _ = self.snapshot.take_off(placed),
            Undo::Uncount(pod) => self.tentative.count(&pod, false),
            Undo::SetNode(partition_id, node) => _ = self.snapshot.set_node_in(partition_id, node),
            Undo::RemoveNode(name) => _ = self.snapshot.remove_node(&name),
            Undo::SetPod(id, pod, size) => {
                let pending = &mut self.pods.pending[id];
                pending.submission.pod = pod;
                pending.entry.account.iter_mut().zip(size).for_each(|(account, size)| account.size = size);
            }
            Undo::Nominate(pod, node) => self.snapshot.nominate(pod, &node),
            Undo::Confine(nodes) => self.bookings.confined_to = nodes,
            Undo::ConfinePod(id, Some(nodes)) => _ = self.confined.insert(id, nodes),
            Undo::ConfinePod(id, None) => _ = self.confined.remove(&id),
            Undo::ClearFallback(pod) => self.snapshot.set_fallback(&pod, 0),
            Undo::SetLimits(overrides) => self.ledger.overrides = overrides,
            Undo::RewindSampling(checkpoint) => self.engine.restore(checkpoint, &mut self.snapshot),
        }
    }
}

impl Txn<'_> {
    /// A transaction within this one. Dropped, it rolls back to here.
    pub(crate) fn checkpoint(&mut self) -> Txn<'_> {
        Txn { start: self.state.undo.len(), state: self.state, is_what_if: self.is_what_if }
    }

    /// A checkpoint that only asks what would happen, and leaves no trace on later decisions. It runs no Permit
    /// plugin, since those may act on other pods, and it also rolls back which nodes the engine samples next.
    pub(crate) fn what_if(&mut self) -> Txn<'_> {
        let mut txn = self.checkpoint();
        txn.is_what_if = true;
        txn.save_sampling();
        txn
    }

    /// Whether this is, or is within, a [what-if transaction](Self::what_if).
    pub(crate) fn is_what_if(&self) -> bool {
        self.is_what_if
    }

    /// Hands a checkpoint's changes to the transaction around it.
    pub(crate) fn keep(mut self) {
        self.start = usize::MAX;
    }

    /// Hands over the assignments alone, and rolls back the rest.
    pub(crate) fn keep_assignments(mut self) {
        self.roll_back_those(|undo| !matches!(undo, Undo::Unassign(_)));
        self.keep();
    }

    /// Leaves the assigned pods on their nodes, for `apply` to take over, and rolls back the rest.
    pub(crate) fn commit(self) -> Assignments {
        let assigned = self.state.undo.extract_if(self.start.., |undo| matches!(undo, Undo::Unassign(_)));
        let assignments: Assignments = assigned
            .filter_map(|undo| if let Undo::Unassign(assignment) = undo { Some(assignment) } else { None })
            .collect();
        // The accounts count them from here on.
        assignments
            .iter()
            .flat_map(|assignment| &assignment.counted)
            .for_each(|pod| self.state.tentative.count(pod, false));
        assignments
    }

    /// Rolls back the assignments alone, and returns where they were.
    pub(crate) fn unassign(&mut self) -> Vec<(PodId, Name)> {
        let spots = self.assignments().map(|assignment| (assignment.id, assignment.node.clone())).collect();
        self.roll_back_those(|undo| matches!(undo, Undo::Unassign(_)));
        spots
    }

    /// Has the engine sample the nodes that it would have at the start of this [what-if
    /// transaction](Self::what_if).
    pub(crate) fn rewind_sampling(&mut self) {
        self.roll_back_those(|undo| matches!(undo, Undo::RewindSampling(_)));
        self.save_sampling();
    }

    /// The assignments made since this transaction began, in order.
    pub(crate) fn assignments(&self) -> impl Iterator<Item = &Assignment> {
        let log = self.state.undo[self.start..].iter();
        log.filter_map(|undo| if let Undo::Unassign(assignment) = undo { Some(assignment) } else { None })
    }

    fn save_sampling(&mut self) {
        let checkpoint = self.state.engine.checkpoint(&mut self.state.snapshot);
        self.state.undo.push(Undo::RewindSampling(checkpoint));
    }

    fn roll_back_those(&mut self, is_chosen: impl FnMut(&mut Undo) -> bool) {
        let chosen: Vec<_> = self.state.undo.extract_if(self.start.., is_chosen).collect();
        chosen.into_iter().rev().for_each(|undo| self.state.take_back(undo));
    }
}

impl Deref for Txn<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.state
    }
}

impl Drop for Txn<'_> {
    fn drop(&mut self) {
        while self.state.undo.len() > self.start
            && let Some(undo) = self.state.undo.pop()
        {
            self.state.take_back(undo);
        }
    }
}
