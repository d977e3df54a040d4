//! Follows the bookings as they change, begin and end.

use std::time::Duration;

use super::{Applier, WarningSource};
use crate::decide::plan_clearing;
use crate::state::Booked;

/// While pods are left on booked nodes, they are looked at this often: a budget or a brake may have eased.
const CLEARING_INTERVAL: Duration = Duration::from_secs(30);

impl Applier<'_> {
    pub(crate) fn review_bookings(&mut self) {
        if self.state.review_bookings() {
            for node in
                self.state.bookings().active().flat_map(Booked::node_names).cloned().collect::<Vec<_>>()
            {
                self.revoke_on(&node);
            }
            // No plugin has rejected a booked node, so none would wake a pod for it.
            self.scheduling_queue.note_progress();
            self.scheduling_queue.wake_all();
        }
        self.clear_booked_nodes();
    }

    /// Evicts what has to leave the nodes of the bookings that have begun, and reports what stays.
    pub(crate) fn clear_booked_nodes(&mut self) {
        let state = &*self.state;
        let is_clear = state.bookings().active().all(|booked| state.pods_in_the_way(booked).next().is_none());
        let mut next = (!is_clear).then(|| state.now() + CLEARING_INTERVAL);
        for eviction in plan_clearing(state) {
            if let Some(brake) = self.state.brake().filter(|brake| brake.stops_planning()) {
                next = brake.lifts_at().or(next);
                break;
            }
            self.evict_planned(&eviction, None);
        }
        self.outbox.next_clearing = next;
        self.warn(WarningSource::Bookings, self.state.booking_problems());
    }
}
