//! The one way to try a change: a transaction that rolls back when it is dropped.

use std::ops::Deref;
use std::sync::Arc;

use bayplan_framework::engine::{Cycle, Failure, Ranked, Recourse, Rejection, Ruling, Standpoint, Wait};
use bayplan_framework::extender::Advice;
use bayplan_framework::model::{Name, Node, Pod, Shape, Uid};
use bayplan_framework::preemption::DryRun;
use bayplan_framework::snapshot::{NodeId, NodeSet, NodeView, PlacedId, Pool};
use bayplan_resources::Amount;
use smallvec::SmallVec;

use super::State;
use super::holds::{Hold, HoldId};
use super::ledger::{Ledger, LimitOverrides, LimitRequest, Waiver};
use super::pods::PodId;

/// A pod that has passed Reserve and Permit on a node, and stands there in the snapshot.
#[derive(Debug)]
pub(crate) struct Assignment {
    pub(crate) id: PodId,
    pub(crate) cycle: Cycle,
    pub(crate) node: Name,
    pub(crate) placed: PlacedId,
    pub(crate) waits: Vec<Wait>,
    /// Whether the Reserve plugins have run, so that Unreserve must.
    is_reserved: bool,
}

pub(crate) type Assignments = SmallVec<[Assignment; 1]>;

/// How to take back one change.
#[derive(Debug)]
pub(super) enum Undo {
    Unassign(Assignment),
    Unplace(PlacedId),
    Restore(PlacedId),
    Remove(PlacedId),
    SetNode(Pool, Arc<Node>),
    RemoveNode(Name),
    SetPod(PodId, Arc<Pod>, Option<Arc<Amount>>),
    Nominate(Arc<Pod>, Name),
    SetLimits(Option<Box<LimitOverrides>>),
    RewindSampling(Standpoint),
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
    is_question: bool,
}

impl State {
    pub(crate) fn begin(&mut self) -> Txn<'_> {
        Txn { start: self.undo.len(), state: self, is_question: false }
    }

    fn take_back(&mut self, undo: Undo) {
        match undo {
            Undo::Unassign(Assignment { mut cycle, node, placed, is_reserved, .. }) => {
                if is_reserved {
                    cycle.unreserve(&mut self.snapshot, &node);
                }
                self.snapshot.unplace(placed);
            }
            Undo::Unplace(placed) => self.snapshot.unplace(placed),
            Undo::Restore(placed) => _ = self.snapshot.lower(placed),
            Undo::Remove(placed) => _ = self.snapshot.lift(placed),
            Undo::SetNode(pool, node) => _ = self.snapshot.set_node_in(pool, node),
            Undo::RemoveNode(name) => _ = self.snapshot.remove_node(&name),
            Undo::SetPod(id, pod, size) => {
                let pending = &mut self.pods.pending[id];
                pending.submission.pod = pod;
                pending.entry.account.iter_mut().zip(size).for_each(|(account, size)| account.size = size);
            }
            Undo::Nominate(pod, node) => self.snapshot.nominate(pod, &node),
            Undo::SetLimits(overrides) => self.ledger.overrides = overrides,
            Undo::RewindSampling(standpoint) => self.engine.return_to(standpoint, &mut self.snapshot),
        }
    }
}

/// Checkpoints, and how a transaction ends.
impl Txn<'_> {
    /// A transaction within this one. Dropped, it rolls back to here.
    pub(crate) fn checkpoint(&mut self) -> Txn<'_> {
        Txn { start: self.state.undo.len(), state: self.state, is_question: self.is_question }
    }

    /// A checkpoint that no later decision can tell of. It runs no Permit plugin, since those may act on other pods,
    /// and it also rolls back which nodes the engine samples next.
    pub(crate) fn question(&mut self) -> Txn<'_> {
        let mut txn = self.checkpoint();
        txn.is_question = true;
        let standpoint = txn.state.engine.digress(&mut txn.state.snapshot);
        txn.state.undo.push(Undo::RewindSampling(standpoint));
        txn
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
        assigned
            .filter_map(|undo| if let Undo::Unassign(assignment) = undo { Some(assignment) } else { None })
            .collect()
    }

    /// Rolls back the assignments alone, and returns where they were.
    pub(crate) fn unassign(&mut self) -> Vec<(PodId, Name)> {
        let spots = self.assignments().map(|assignment| (assignment.id, assignment.node.clone())).collect();
        self.roll_back_those(|undo| matches!(undo, Undo::Unassign(_)));
        spots
    }

    /// Has the engine sample the nodes again that it would have at the start of this [question](Self::question).
    pub(crate) fn rewind_sampling(&mut self) {
        self.roll_back_those(|undo| matches!(undo, Undo::RewindSampling(_)));
    }

    /// Those made since this transaction began, in order.
    pub(crate) fn assignments(&self) -> impl Iterator<Item = &Assignment> {
        let log = self.state.undo[self.start..].iter();
        log.filter_map(|undo| if let Undo::Unassign(assignment) = undo { Some(assignment) } else { None })
    }

    fn roll_back_those(&mut self, is_chosen: impl FnMut(&mut Undo) -> bool) {
        let chosen: Vec<_> = self.state.undo.extract_if(self.start.., is_chosen).collect();
        chosen.into_iter().rev().for_each(|undo| self.state.take_back(undo));
    }
}

/// The changes.
impl Txn<'_> {
    /// Puts a pending pod on `node`, and runs Reserve and Permit.
    pub(crate) fn assign(&mut self, id: PodId, mut cycle: Cycle, node: NodeId) -> Result<(), Failure> {
        let State { pods, snapshot, .. } = &mut *self.state;
        let pending = &pods.pending[id];
        let placed = snapshot.place_on(Arc::clone(pending.pod()), node);
        let node = snapshot.node(node).map(|node| node.name.clone()).unwrap_or_default();
        // A question runs Reserve only where claims need it.
        let is_reserved =
            pending.stand_in.is_none() && !(self.is_question && pending.pod().claims.is_empty());
        let outcome = match (is_reserved, self.is_question) {
            (false, _) => Ok(Vec::new()),
            (true, true) => cycle.reserve_alone(snapshot, &node).map(|()| Vec::new()),
            (true, false) => cycle.reserve(snapshot, &node),
        };
        let assignment = Assignment { id, cycle, node, placed, waits: Vec::new(), is_reserved };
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
        placed
    }

    /// Takes a pod off its node. Returns whether it was there.
    pub(crate) fn remove(&mut self, placed: PlacedId) -> bool {
        let was_there = self.state.snapshot.lift(placed);
        if was_there {
            self.state.undo.push(Undo::Restore(placed));
        }
        was_there
    }

    /// Puts a removed pod back.
    pub(crate) fn restore(&mut self, placed: PlacedId) {
        if self.state.snapshot.lower(placed) {
            self.state.undo.push(Undo::Remove(placed));
        }
    }

    /// Frees the room of these holds.
    pub(crate) fn lift_holds(&mut self, holds: &[HoldId]) {
        self.lift_holds_where(holds, |_, _| true);
    }

    /// The same on the nodes that `is_wanted` accepts. Returns whether any room came free.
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

    /// Has a pending pod ask for something else.
    pub(crate) fn set_shape(&mut self, id: PodId, shape: Shape) {
        let pending = &mut self.state.pods.pending[id];
        let (pod, account) = (&mut pending.submission.pod, pending.entry.account.as_mut());
        let size =
            account.map(|account| std::mem::replace(&mut account.size, Arc::clone(shape.requests.charged())));
        self.state.undo.push(Undo::SetPod(id, Arc::clone(pod), size));
        Arc::make_mut(pod).shape = shape;
    }

    /// Adds a node to `pool`, or replaces one that is there.
    pub(crate) fn set_node(&mut self, pool: Pool, node: Node) {
        let former = self.state.snapshot.node_named(&node.name).map(NodeView::facts).cloned();
        self.state.undo.push(
            former.map_or_else(|| Undo::RemoveNode(node.name.clone()), |former| Undo::SetNode(pool, former)),
        );
        self.state.snapshot.set_node_in(pool, Arc::new(node));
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

    /// Has these limits admit anything.
    pub(crate) fn waive(&mut self, limits: &[Waiver]) {
        self.override_limits(|overrides, _| overrides.waive(limits));
    }

    /// Counts waiting work against its limits, as if it ran.
    pub(crate) fn count_as_started(&mut self, ask: &LimitRequest) {
        self.override_limits(|overrides, ledger| overrides.count_as_started(ledger, ask));
    }

    fn override_limits(&mut self, edit: impl FnOnce(&mut LimitOverrides, &Ledger)) {
        let mut overrides = self.state.ledger.overrides.clone().unwrap_or_default();
        edit(&mut overrides, &self.state.ledger);
        self.state.undo.push(Undo::SetLimits(self.state.ledger.overrides.replace(overrides)));
    }

    /// Works out the entitlements that are out of date. They follow from the rest, so this needs no undoing.
    pub(crate) fn refresh_shares(&mut self) {
        self.state.ledger.queues.refresh_fully();
    }
}

/// The engine's work on the snapshot as this transaction has it. Each method is the engine's of that name.
impl Txn<'_> {
    pub(crate) fn choose(&mut self, cycle: &mut Cycle) -> Result<NodeId, Failure> {
        self.state.engine.choose(cycle, &mut self.state.snapshot)
    }

    pub(crate) fn choose_advised(
        &mut self,
        cycle: &mut Cycle,
        advice: &Advice,
    ) -> Result<Option<NodeId>, Failure> {
        self.state.engine.choose_advised(cycle, &mut self.state.snapshot, advice)
    }

    pub(crate) fn feasible(&mut self, cycle: &mut Cycle) -> Result<Vec<Arc<Node>>, Failure> {
        self.state.engine.feasible(cycle, &mut self.state.snapshot)
    }

    pub(crate) fn feasible_ids(&mut self, cycle: &mut Cycle) -> Result<NodeSet, Failure> {
        self.state.engine.feasible_ids(cycle, &mut self.state.snapshot)
    }

    pub(crate) fn admits(&mut self, cycle: &mut Cycle, node: NodeId) -> bool {
        self.state.engine.admits(cycle, &mut self.state.snapshot, node)
    }

    pub(crate) fn rank(&mut self, cycle: &mut Cycle) -> Result<Vec<Ranked>, Failure> {
        self.state.engine.rank(cycle, &mut self.state.snapshot)
    }

    pub(crate) fn examine(&mut self, cycle: &mut Cycle) -> Result<Vec<Ruling>, Failure> {
        self.state.engine.examine(cycle, &mut self.state.snapshot)
    }

    pub(crate) fn dry_run(&mut self, cycle: &Cycle) -> DryRun<'_> {
        cycle.dry_run(&mut self.state.snapshot)
    }

    /// Runs the PostFilter plugins. They have the snapshot meanwhile, so `may_evict` finds an empty one in the state.
    pub(crate) fn run_post_filter(
        &mut self,
        cycle: &Cycle,
        rejection: &mut Rejection,
        may_evict: impl Fn(&State, &Pod) -> bool,
    ) -> Recourse {
        let mut snapshot = std::mem::take(&mut self.state.snapshot);
        let recourse = cycle.post_filter(&mut snapshot, rejection, &|pod| may_evict(self.state, pod));
        self.state.snapshot = snapshot;
        recourse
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
