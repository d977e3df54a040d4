//! Puts pods into the scheduling queue, gates them, and takes them out.

use std::time::SystemTime;

use bayplan_framework::extender::Verbs;
use bayplan_framework::internal::{ExtenderSet, SnapshotExt, interested_extenders};

use super::Applier;
use crate::queue::{Blocker, ClassId, SubQueue, order_key};
use crate::state::{Counting, Phase, PodId, StandIn};

/// The questions that every attempt of a pod may lead to.
pub(super) const LANE_VERBS: Verbs = Verbs::FILTER.union(Verbs::PRIORITIZE).union(Verbs::BIND);

impl Applier<'_> {
    /// Adds a pod that is not in the scheduling queue.
    pub(crate) fn enqueue(&mut self, id: PodId) {
        if self.state.pending()[id].stand_in == Some(StandIn::Move) {
            // It looks for no room. It has lost what it had, and so goes.
            return self.state.set_pod_timer(id, Some(self.state.now()));
        }
        if self.gate(id) {
            return;
        }
        self.state.index_pod(id);
        self.take_next_place(id);
        let pending = &self.state.pending()[id];
        if pending.stand_in == Some(StandIn::QuotaReservation)
            || (pending.stand_in.is_some() && self.state.holds().has_room(pending))
        {
            return;
        }
        if let Some(gang) = self.state.gangs().forming(&pending.submission) {
            self.set_nomination(id, None);
            let class = self.scheduling_queue.join_gang(order_key(self.state, id), gang, self.extenders(id));
            self.scheduling_queue.move_to(class, SubQueue::Active);
            return;
        }
        if pending.pod().nominated_node.is_some()
            || pending.attempts.reply.is_some()
            || pending.hold.is_some()
        {
            self.enqueue_alone(id, SubQueue::Active);
            return;
        }
        let class = self.scheduling_queue.join_equivalent(
            order_key(self.state, id),
            pending.pod().equivalence_key(),
            self.extenders(id),
        );

        if self.scheduling_queue.reuse_group_message(class, self.state.snapshot(), self.state.now()) {
            return self.report_to_class(class);
        }
        match self.scheduling_queue.sub_queue(class) {
            SubQueue::Unschedulable(parked) if self.state.snapshot().is_unchanged_since(parked.revision) => {
                self.report_to_class(class);
            }
            // No change has helped a parked class, but the numbers in its message may be out of date. In a class that
            // waits its turn, this pod may be of the application whose turn it is.
            SubQueue::Unschedulable(_) | SubQueue::Blocked(Blocker::Turn) => {
                self.scheduling_queue.move_to(class, SubQueue::Active);
            }
            _ => {}
        }
    }

    /// Gates the pod if it may not be tried yet, and returns whether it did.
    pub(super) fn gate(&mut self, id: PodId) -> bool {
        let Some((reason, message, rejecting_plugins)) = self.state.gate_reason(id) else {
            let counting = self.state.counting_of(id);
            self.state.set_counting(id, counting);
            return false;
        };
        self.withdraw(id);
        self.release_hold_of(id);
        self.set_nomination(id, None);
        self.state.set_counting(id, Counting::Gated);
        let sweep_at = self
            .state
            .awaits_gang_until(id)
            .into_iter()
            .fold(self.state.now() + self.state.settings().sweep_after, SystemTime::min);
        self.enqueue_alone(id, SubQueue::Gated { rejecting_plugins, sweep_at });
        self.report(id, reason, message);
        true
    }

    /// Takes a pod out of whatever phase it is in, and gives it a class of its own.
    pub(super) fn enqueue_alone(&mut self, id: PodId, sub_queue: SubQueue) -> ClassId {
        self.withdraw(id);
        self.scheduling_queue.join_alone(order_key(self.state, id), self.extenders(id), sub_queue)
    }

    /// The extenders that must have room before the pod is tried.
    pub(crate) fn extenders(&self, id: PodId) -> ExtenderSet {
        let pending = &self.state.pending()[id];
        // It has their reply already, and that gets stale while it waits.
        if pending.attempts.reply.is_some() {
            ExtenderSet::NONE
        } else {
            interested_extenders(&pending.profile, pending.pod(), LANE_VERBS)
        }
    }

    /// Has a gated or parked pod tried again.
    pub(super) fn activate(&mut self, id: PodId) {
        match self.scheduling_queue.class_of(id) {
            Some(class)
                if self.scheduling_queue.is_alone(class)
                    || self.scheduling_queue.gang_of(class).is_some() =>
            {
                self.scheduling_queue.wake(class, self.state.now());
            }
            Some(class) if matches!(self.scheduling_queue.sub_queue(class), SubQueue::Active) => {}
            Some(_) => _ = self.enqueue_alone(id, SubQueue::Active),
            None => self.state.attempts_mut(id).was_activated = true,
        }
    }

    /// Takes a pending pod out of whatever phase it is in.
    pub(crate) fn withdraw(&mut self, id: PodId) {
        self.scheduling_queue.remove(id);
        if let Phase::Assumed(assumed) = self.state.replace_phase(id, Phase::Waiting) {
            self.give_up_node(id, *assumed);
        }
    }
}
