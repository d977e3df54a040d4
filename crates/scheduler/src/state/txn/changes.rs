//! The changes that a transaction can make. Each logs how to undo it.

use std::sync::Arc;

use bayplan_framework::engine::{Cycle, Failure};
use bayplan_framework::internal::{CycleExt, SnapshotExt};
use bayplan_framework::model::{Name, Node, Pod, Shape, Uid};
use bayplan_framework::snapshot::{NodeId, NodeSet, NodeView, PartitionId, PlacedId};
use bayplan_resources::ResourceName;

use super::{Assignment, Txn, Undo};
use crate::state::State;
use crate::state::holds::{Hold, HoldId, HoldPurpose};
use crate::state::ledger::{Ledger, LimitOverrides, LimitRequest, Waiver};
use crate::state::pods::PodId;
use crate::state::queues::QueueId;
use crate::state::work::Work;

impl Txn<'_> {
    /// Puts a pending pod on `node`, and runs Reserve and Permit.
    pub(crate) fn assign(&mut self, id: PodId, mut cycle: Cycle, node: NodeId) -> Result<(), Failure> {
        let counted = self.state.count_tentatively(cycle.pod(), node, true);
        let State { pods, snapshot, .. } = &mut *self.state;
        let pending = &pods.pending[id];
        let placed = snapshot.place_on(Arc::clone(pending.pod()), node);
        let node = snapshot.node(node).map(|node| node.name.clone()).unwrap_or_default();
        // A what-if runs Reserve only for a pod with claims, since the next pod must see its volumes and devices
        // taken.
        let is_reserved = pending.stand_in.is_none() && !(self.is_what_if && pending.pod().claims.is_empty());
        let outcome = match (is_reserved, self.is_what_if) {
            (false, _) => Ok(Vec::new()),
            (true, true) => cycle.reserve_without_permit(snapshot, &node).map(|()| Vec::new()),
            (true, false) => cycle.reserve(snapshot, &node),
        };
        let assignment = Assignment { id, cycle, node, placed, waits: Vec::new(), is_reserved, counted };
        match outcome {
            Ok(waits) => self.state.undo.push(Undo::Unassign(Assignment { waits, ..assignment })),
            Err(failure) => {
                self.state.take_back(Undo::Unassign(assignment));
                return Err(failure);
            }
        }
        Ok(())
    }

    /// Puts a pod on a node, asking no plugin.
    pub(crate) fn place(&mut self, pod: Arc<Pod>, node: NodeId) -> PlacedId {
        let placed = self.state.snapshot.place_on(pod, node);
        self.state.undo.push(Undo::Unplace(placed));
        self.count(placed, true);
        placed
    }

    /// Takes a pod off its node. Returns whether it was there.
    pub(crate) fn remove(&mut self, placed: PlacedId) -> bool {
        self.count(placed, false);
        let was_there = self.state.snapshot.take_off(placed);
        if was_there {
            self.state.undo.push(Undo::Restore(placed));
        }
        was_there
    }

    /// Puts a removed pod back.
    pub(crate) fn restore(&mut self, placed: PlacedId) {
        if self.state.snapshot.put_back(placed) {
            self.state.undo.push(Undo::Remove(placed));
            self.count(placed, true);
        }
    }

    /// Counts a pod that has been put on its node, or is about to be taken off it, under the room limits.
    fn count(&mut self, placed: PlacedId, is_added: bool) {
        let Some(placed) = self.state.snapshot.placed(placed) else { return };
        let (pod, node) = (Arc::clone(placed.pod()), placed.host().id());
        let counted = self.state.count_tentatively(&pod, node, is_added);
        self.state.undo.extend(counted.map(Undo::Uncount));
    }

    /// Frees the room of these holds.
    pub(crate) fn lift_holds(&mut self, holds: &[HoldId]) {
        self.lift_holds_where(holds, |_, _| true);
    }

    /// Frees the room that is held for some work. What a plan holds for its gang's extra members stays.
    pub(crate) fn lift_holds_of(&mut self, work: &Work) {
        let spot_of = |id: &PodId| {
            let pending = &self.state.pods.pending[*id];
            let is_planned = self
                .state
                .holds
                .of(pending)
                .is_some_and(|hold| matches!(hold.purpose, HoldPurpose::Preemption(..)));
            self.state.holds.spot_of(pending).filter(|_| is_planned).map(|(_, placed)| placed)
        };
        match work.members.iter().map(spot_of).collect::<Option<Vec<_>>>() {
            Some(copies) => copies.into_iter().for_each(|placed| _ = self.remove(placed)),
            None => self.lift_holds(&work.holds),
        }
    }

    /// Frees the room of these holds on the nodes that `is_wanted` accepts. Returns whether any came free.
    pub(crate) fn lift_holds_where(
        &mut self,
        holds: &[HoldId],
        is_wanted: impl Fn(&State, &Name) -> bool,
    ) -> bool {
        let before = self.state.undo.len();
        for id in holds {
            let copies = self.state.holds.get(*id).into_iter().flat_map(Hold::copies);
            let wanted = copies.filter(|(node, _)| is_wanted(self.state, node)).map(|(_, placed)| placed);
            for placed in wanted.collect::<Vec<_>>() {
                self.remove(placed);
            }
        }
        self.state.undo.len() > before
    }

    /// Frees the room that a pod is nominated to.
    pub(crate) fn withdraw_nomination(&mut self, id: PodId) {
        let pod = Arc::clone(self.state.pods.pending[id].pod());
        let Some(node) = pod.nominated_node.clone() else { return };
        self.state.snapshot.withdraw_nomination(&pod.uid, &node);
        Arc::make_mut(&mut self.state.pods.pending[id].submission.pod).nominated_node = None;
        self.state.undo.extend([Undo::Nominate(Arc::clone(&pod), node), Undo::SetPod(id, pod, None)]);
    }

    /// Changes what a pending pod asks for.
    pub(crate) fn set_shape(&mut self, id: PodId, shape: Shape) {
        let pending = &mut self.state.pods.pending[id];
        let (pod, account) = (&mut pending.submission.pod, pending.entry.account.as_mut());
        let size =
            account.map(|account| std::mem::replace(&mut account.size, Arc::clone(shape.requests.charged())));
        self.state.undo.push(Undo::SetPod(id, Arc::clone(pod), size));
        Arc::make_mut(pod).shape = shape;
    }

    /// Adds a node to `partition_id`, or replaces one that is there.
    pub(crate) fn set_node(&mut self, partition_id: PartitionId, node: Node) {
        let former = self.state.snapshot.node_named(&node.name).map(NodeView::facts).cloned();
        self.state.undo.push(former.map_or_else(
            || Undo::RemoveNode(node.name.clone()),
            |former| Undo::SetNode(partition_id, former),
        ));
        self.state.snapshot.set_node_in(partition_id, Arc::new(node));
    }

    /// Frees the room of a bound pod, on its node and under its limits.
    pub(crate) fn end_pod(&mut self, uid: &Uid) {
        let Some(bound) = self.state.pods.bound.get(uid) else { return };
        let charge =
            bound.entry.account.as_ref().map(|account| (account.application, Arc::clone(&account.size)));
        self.remove(bound.placed);
        if let Some((application, size)) = charge {
            self.override_limits(|overrides, _| overrides.count_as_ended(application, &size));
        }
    }

    /// Closes all other nodes, as a booking does.
    pub(crate) fn confine_to(&mut self, nodes: NodeSet) {
        self.state.undo.push(Undo::Confine(self.state.bookings.confined_to.replace(nodes)));
    }

    /// Closes all other nodes to one pod, beside those that are closed to it already.
    pub(crate) fn confine_pod_to(&mut self, id: PodId, mut nodes: NodeSet) {
        if let Some(open) = self.state.confined.get(&id) {
            nodes.intersect_with(open);
        }
        self.state.undo.push(Undo::ConfinePod(id, self.state.confined.insert(id, nodes)));
    }

    /// In how many ways a pending pod could settle for less than it would take by itself.
    pub(crate) fn count_fallbacks(&mut self, id: PodId) -> usize {
        self.state.snapshot.count_fallbacks(self.state.pods.pending[id].pod())
    }

    /// Has a pending pod settle for the fallback of this number, from 1. It must have none yet.
    pub(crate) fn set_fallback(&mut self, id: PodId, fallback: usize) {
        let uid = self.state.pods.pending[id].pod().uid.clone();
        self.state.snapshot.set_fallback(&uid, fallback);
        self.state.undo.push(Undo::ClearFallback(uid));
    }

    /// Ignores these limits.
    pub(crate) fn waive(&mut self, limits: &[Waiver]) {
        self.override_limits(|overrides, _| overrides.waive(limits));
    }

    /// Changes what a queue has reserved of a resource.
    pub(crate) fn set_reserved(&mut self, queue: QueueId, name: &ResourceName, units: u128) {
        self.override_limits(|overrides, _| overrides.set_reserved(queue, name, units));
    }

    /// Counts waiting work against its limits, as if it ran.
    pub(crate) fn count_as_started(&mut self, request: &LimitRequest) {
        self.override_limits(|overrides, ledger| overrides.count_as_started(ledger, request));
    }

    fn override_limits(&mut self, edit: impl FnOnce(&mut LimitOverrides, &Ledger)) {
        let mut overrides = self.state.ledger.overrides.clone().unwrap_or_default();
        edit(&mut overrides, &self.state.ledger);
        self.state.undo.push(Undo::SetLimits(self.state.ledger.overrides.replace(overrides)));
    }

    /// Updates the entitlements that are out of date. They follow from the rest of the state, so this needs no
    /// undoing.
    pub(crate) fn refresh_shares(&mut self) {
        self.state.ledger.queues.refresh_fully();
    }
}
