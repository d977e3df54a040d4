//! Counts a pod on the node that has been chosen for it, until its bind is confirmed or given up.

use bayplan_framework::engine::Cycle;
use bayplan_framework::model::{Name, Pod};
use bayplan_framework::snapshot::PlacedId;

use super::pending::{Assumed, PodId, Stage};
use super::workloads::Placement::{OnNode, Waiting};
use crate::state::State;
use crate::state::txn::Assignment;

impl State {
    /// Charges a pod that has been placed on `node` in the snapshot.
    pub(crate) fn charge_assumed(&mut self, id: PodId, node: &Name) {
        let pending = &mut self.pods.pending[id];
        self.gangs.touch(&pending.submission);
        self.ledger.assume(&mut pending.entry, &pending.submission.pod, node);
        self.pods.workloads.update(
            Some((&pending.submission, Waiting)),
            Some((&pending.submission, OnNode)),
            self.now,
        );
        self.totals.assumed += 1;
    }

    /// Notes that the API server has accepted the pod's bind.
    pub(crate) fn charge_bound(&mut self, id: PodId, pod: &Pod, node: &Name) {
        self.ledger.bind(&mut self.pods.pending[id].entry, pod, node);
        self.gangs.touch(&self.pods.pending[id].submission);
    }

    /// Takes an assumed pod off its node. If its cycle is out in a binding, Unreserve runs when that returns.
    pub(crate) fn unassume(
        &mut self,
        id: PodId,
        Assumed { node, placed, stage, needs_readmission, .. }: Assumed,
    ) {
        let (is_bound, uid) = (matches!(stage, Stage::Confirming), self.pods.pending[id].pod().uid.clone());
        if let Stage::Permit(mut cycle, _) | Stage::Retrying(mut cycle) = stage {
            self.unreserve(&mut cycle, &node);
        }
        self.snapshot.unplace(placed);
        self.pods.pending.set_timer(id, None);
        self.totals.assumed -= 1;
        self.holds.borrowers.remove(&uid);
        let submission = &self.pods.pending[id].submission;
        self.gangs.touch(submission);
        self.pods.workloads.update(Some((submission, OnNode)), Some((submission, Waiting)), self.now);
        // A pod whose bind succeeded leaves only when it is removed, which releases its allocation.
        if !is_bound {
            self.ledger.unassume(&mut self.pods.pending[id].entry);
            self.pods.unadmitted.extend(needs_readmission.then_some(uid));
        }
    }

    pub(crate) fn unreserve(&mut self, cycle: &mut Cycle, node: &Name) {
        cycle.unreserve(&mut self.snapshot, node);
    }

    /// Takes a stand-in off the node that it was assigned, since a hold is to take its place.
    pub(crate) fn unplace_stand_in(&mut self, assignment: &Assignment) {
        self.snapshot.unplace(assignment.placed);
    }

    pub(crate) fn set_waiting_at_permit(&mut self, placed: PlacedId, is_waiting: bool) {
        self.snapshot.set_waiting(placed, is_waiting);
    }
}
