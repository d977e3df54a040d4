//! Acts on what has happened to a gang, and keeps its place in the scheduling queue in step with that.

mod stand_ins;
mod timeouts;

use super::Applier;
use crate::api::Action;
use crate::state::{GangId, GangPart, HoldPurpose, MemberState, PodId, Regrouping};

impl Applier<'_> {
    pub(crate) fn review_gangs(&mut self) {
        self.state.prepare_reviews();
        while let Some(id) = self.state.next_gang_to_review() {
            self.review(id);
        }
    }

    fn review(&mut self, id: GangId) {
        if self.state.begin_review(id) {
            self.remove_stand_ins(id);
        }
        self.state.credit_successes(id);
        self.update_stand_ins(id);
        self.state.review_admission(id);
        if self.state.is_synced() {
            self.check_timeouts(id);
        }
        let Regrouping { requeue, retry } = self.state.regroup_gang(id);
        for part in requeue {
            self.requeue_members(GangPart { gang: id, part });
        }
        for part in retry {
            self.scheduling_queue.wake_gang(self.state, GangPart { gang: id, part });
        }
        // Alone, a member with room of its own would start below the minimum.
        for member in self.state.pending_members(id, &[MemberState::Held]) {
            if self.is_forming(member) {
                self.release_hold_of(member);
            }
        }
        if self.state.is_synced() {
            self.outbox.actions.extend(self.state.take_new_statuses(id).into_iter().map(Action::GangStatus));
        }
        self.state.close_gang_if_empty(id);
    }

    fn is_forming(&self, member: PodId) -> bool {
        self.state.gangs().forming(&self.state.pending()[member].submission).is_some()
    }

    /// Moves a part's waiting members into the class of those that go together, or out of it.
    fn requeue_members(&mut self, part: GangPart) {
        let mut members = self.state.pending_members_of(part, MemberState::READY);
        members.retain(|id| self.scheduling_queue.class_of(*id).is_some());

        for id in &members {
            // An extra member keeps the room that victims are leaving for it, and a moved pod its next place.
            let hold = self.state.holds().of(&self.state.pending()[*id]);
            if self.is_forming(*id)
                || !hold.is_some_and(|hold| {
                    matches!(hold.purpose, HoldPurpose::Preemption(..) | HoldPurpose::Move(_))
                        && hold.spots().len() == 1
                })
            {
                self.release_hold_of(*id);
            }
            self.set_nomination(*id, None);
            self.withdraw(*id);
        }
        for id in members {
            self.enqueue(id);
        }
    }
}
