//! Which holds some work may pass, that is, ignore. That depends on the order, so the scheduling queue answers it.

use std::time::Duration;

use bayplan_framework::engine::Rejection;
use bayplan_framework::internal::RejectionExt;

use super::class::SubQueue;
use super::wake_groups::FailureKey;
use super::{ClassId, SchedulingQueue};
use crate::api::EvictionCause;
use crate::state::{Hold, HoldId, HoldPurpose, PodId, State, Work};

/// The holds that some work may pass.
#[derive(Debug, Default)]
pub(crate) struct Passable {
    /// Those that give way to it for good.
    pub(crate) yielding: Vec<HoldId>,
    /// Those whose room it may borrow.
    pub(crate) lending: Vec<HoldId>,
}

impl SchedulingQueue {
    pub(crate) fn passable(&self, state: &State, work: &Work) -> Passable {
        let mut passable = Passable::default();
        for id in state.holds().reservations.iter().chain(&state.holds().preemptions) {
            let hold = &state.holds().all[id];
            if hold.partition_id != work.partition_id || work.holds.contains(id) {
                continue;
            }
            if self.yields(state, hold, work) {
                passable.yielding.push(*id);
            } else if state.lends(hold, work) {
                passable.lending.push(*id);
            }
        }
        passable
    }

    fn yields(&self, state: &State, hold: &Hold, work: &Work) -> bool {
        let (queues, head) = (&state.ledger().queues, &state.pending()[work.head]);
        let rank = queues.compare((work.queue, work.priority), (hold.queue, hold.priority));
        if work.is_critical() || head.submission.is_node_agent {
            return work.priority > hold.priority || matches!(hold.purpose, HoldPurpose::Reservation(_));
        }
        match &hold.purpose {
            HoldPurpose::Member | HoldPurpose::QuotaReservation => false,
            // What reclaim has freed must not go back to the victims' queue, whatever their priority.
            HoldPurpose::Preemption(_, cause) => {
                rank.is_gt() && (work.queue == hold.queue || *cause == EvictionCause::Priority)
            }
            HoldPurpose::Reservation(_) if rank.is_gt() || work.is_urgent => true,
            HoldPurpose::Reservation(other) => {
                // Two holders under one limit would otherwise wait for each other.
                let is_senior = state.holds().of(head).is_some_and(|held| match &held.purpose {
                    HoldPurpose::Reservation(reservation) => {
                        rank.is_eq() && reservation.seniority < other.seniority
                    }
                    _ => true,
                });
                is_senior
                    || self.is_ahead_and_as_large(state, work, hold)
                    || (work.queue != hold.queue && state.is_more_entitled(work, hold))
            }
        }
    }

    /// A reservation keeps smaller work from starving its holder, but does not move the holder up in the order. If the
    /// holder is active, work that is being tried was ordered before it.
    fn is_ahead_and_as_large(&self, state: &State, work: &Work, hold: &Hold) -> bool {
        self.class_of(hold.first_pod()).is_some_and(|class| matches!(self.sub_queue(class), SubQueue::Active))
            && hold.promises.total().fits_in(&state.size_of(work).0)
    }

    /// Whether any of `holds` but the pod's own yields its room to it, or lends it.
    pub(super) fn may_pass(&self, state: &State, head: PodId, holds: &[HoldId]) -> bool {
        state.single_pod_work(head).is_some_and(|work| {
            let others = holds.iter().filter(|id| !work.holds.contains(id));
            others
                .map(|id| &state.holds().all[id])
                .any(|hold| self.yields(state, hold, &work) || state.lends(hold, &work))
        })
    }

    /// The key of the wake group for the class of a single pod that no node would take.
    pub(crate) fn failure_key(
        &self,
        state: &State,
        work: &Work,
        class: ClassId,
        rejection: &Rejection,
    ) -> FailureKey {
        let (pod, mut terms) = (state.pending()[work.head].pod(), self.terms(class));
        // Run times differ from job to job, and make a difference only while there is room to borrow.
        if terms.max_runtime.is_some() && !state.has_room_to_lend(work) {
            terms.max_runtime = Some(Duration::ZERO);
        }
        if rejection.applies_to_shape() {
            FailureKey::Shape(pod.shape.clone(), work.partition_id, terms)
        } else {
            FailureKey::Equivalent(pod.equivalence_key(), work.partition_id, terms)
        }
    }
}
