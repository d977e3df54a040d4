//! Holds the next place of each pod that is moved, and hands it to that pod's replacement.

use std::time::Duration;

use bayplan_framework::model::{Name, Uid};

use super::Applier;
use crate::state::{HoldPurpose, PodId, Work};

/// A place is held for so long after its pod has gone. A Job replaces a pod after a back-off that begins at ten seconds.
const REPLACED_WITHIN: Duration = Duration::from_mins(2);

impl Applier<'_> {
    /// Holds a node for the replacement of each victim.
    pub(super) fn hold_next_places(&mut self, work: &Work, next_places: &[(Uid, Name)]) {
        if next_places.is_empty() {
            return;
        }
        self.state.note_moves(work, next_places.iter().map(|(victim, _)| victim));
        for (victim, node) in next_places {
            let Some(stand_in) = self.state.add_move(victim) else { continue };
            self.hold_next_place(stand_in, node, victim);
            self.await_replacement_of_moved(stand_in);
        }
    }

    /// Gives a pod the place that is held for it, if it replaces one that was moved.
    pub(super) fn take_next_place(&mut self, id: PodId) {
        let Some((stand_in, node, victim)) = self.state.move_completed_by(id) else { return };
        // The new hold first, so that the room is never free in between.
        self.hold_next_place(id, &node, &victim);
        self.remove_pod(&self.state.pending()[stand_in].pod().uid.clone());
    }

    /// Starts the time within which the replacement has to come, if `uid` is being moved and is about to be forgotten.
    pub(super) fn note_moved_pod_gone(&mut self, uid: &Uid) {
        if let Some(stand_in) = self.state.stand_in_for_moved(uid) {
            self.await_replacement_of_moved(stand_in);
        }
    }

    /// Gives up the next place of a pod that stays where it is.
    pub(super) fn cancel_move(&mut self, victim: &Uid) {
        if let Some(stand_in) = self.state.stand_in_for_moved(victim) {
            self.remove_pod(&self.state.pending()[stand_in].pod().uid.clone());
        }
    }

    /// Gives up a place for which no pod has come. Some controllers replace a pod only once it has gone.
    pub(super) fn move_timer_due(&mut self, stand_in: PodId) {
        if self.state.single_pod_work(stand_in).is_some_and(|work| self.state.awaited_victim(&work).is_some())
        {
            self.await_replacement_of_moved(stand_in);
        } else {
            self.remove_pod(&self.state.pending()[stand_in].pod().uid.clone());
        }
    }

    fn hold_next_place(&mut self, id: PodId, node: &Name, victim: &Uid) {
        // The victim counts toward limits, and may repel its replacement, until it has gone.
        let watched = Vec::from_iter(self.state.on_node(victim).map(|placed| placed.node.clone()));
        self.hold(HoldPurpose::Move(victim.clone()), &[(id, Some(node.clone()))], &watched);
    }

    fn await_replacement_of_moved(&mut self, stand_in: PodId) {
        self.state.set_pod_timer(stand_in, Some(self.state.now() + REPLACED_WITHIN));
    }
}
