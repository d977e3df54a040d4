//! Looks again at the room that reservations hold. Who may pass a hold also depends on shares, learnt run times and response
//! ratios, which no change on its nodes shows.

use std::time::SystemTime;

use bayplan_framework::plugin::Events;

use crate::queue::SchedulingQueue;
use crate::state::{PodId, State};

/// When the next look is due. There is none while nothing happens.
#[derive(Debug, Default)]
pub(crate) struct HeldRoomReview(Option<SystemTime>);

impl SchedulingQueue {
    pub(crate) fn next_held_room_review(&self) -> Option<SystemTime> {
        self.held_room_review.0
    }

    /// Notes that pods have started or ended, or that the shares have moved.
    pub(crate) fn request_held_room_review(&mut self, state: &State) {
        if !state.holds().reservations.is_empty() {
            self.held_room_review.0.get_or_insert(state.now() + state.settings().sweep_after);
        }
    }

    /// If it is due, offers the idle room once more, and has the holders look for a better place.
    pub(crate) fn review_held_room(&mut self, state: &State) {
        if self.held_room_review.0.take_if(|due| *due <= state.now()).is_none() {
            return;
        }
        self.wake_for_idle_room(state);
        for id in &state.holds().reservations {
            let class = self.class_of(state.holds().all[id].first_pod());
            if class.is_some_and(|class| !self.is_just_parked(class)) {
                self.wake_holder(state, *id);
            }
        }
        // Response ratios change with time alone.
        if !self.cost_nodes.is_empty() {
            self.request_held_room_review(state);
        }
    }

    /// Wakes the work that may pass a reservation, and could use the room that is idle for it.
    pub(crate) fn wake_for_idle_room(&mut self, state: &State) {
        let holds: Vec<_> = state.holds().reservations.iter().copied().collect();
        for node in holds.iter().flat_map(|id| &state.holds().all[id].watched) {
            self.note_idle_room(state, node);
        }
        let could_borrow = |head: PodId, is_alone: bool| {
            (!is_alone || self.may_pass(state, head, &holds))
                && state.single_pod_work(head).is_some_and(|work| state.has_idle_reserved_room_for(&work))
        };
        let mut targets =
            self.helped_by(Events::POD_REMOVED, None, |_, head, is_alone| could_borrow(head, is_alone));
        let mut hopeful = Vec::new();
        for (target, head, watch) in self.capacity_watches().flat_map(|(_, watches)| watches) {
            let is_alone = || self.first_pod_of(target).is_some_and(|(_, is_alone)| is_alone);
            match watch.needed {
                _ if !watch.fits_but_for_holds() => {}
                Some(_) => hopeful.push(target),
                None => targets.extend(could_borrow(head, is_alone()).then_some(target)),
            }
        }
        self.recounts.request(hopeful);
        for target in targets {
            self.wake_target(target, state.now());
        }
    }
}
