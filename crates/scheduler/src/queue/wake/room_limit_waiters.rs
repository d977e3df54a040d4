//! Parked work that a room limit keeps off some nodes. No plugin has rejected those, so no hint would wake it.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bayplan_resources::Amount;

use crate::queue::SchedulingQueue;
use crate::state::{PeriodicTask, PodId, RoomLimit, State, Work, pause_after_checking};

#[derive(Debug, Default)]
pub(crate) struct RoomLimitWaiters {
    /// By the first pod of each work: its size, and the limits that had no room for it.
    heads: BTreeMap<PodId, (Amount, Vec<RoomLimit>)>,
    check: PeriodicTask,
}

impl SchedulingQueue {
    /// Has parked work woken when a room limit that stops it eases.
    pub(crate) fn await_room_limits(&mut self, state: &State, work: &Work, limits: Vec<RoomLimit>) {
        if !limits.is_empty() {
            self.room_limit_waiters.heads.insert(work.head, (state.size_of(work).0, limits));
        }
    }

    pub(super) fn stop_awaiting_room_limits(&mut self, id: PodId) -> bool {
        self.room_limit_waiters.heads.remove(&id).is_some()
    }

    pub(super) fn request_room_limit_check(&mut self, state: &State) {
        if !self.room_limit_waiters.heads.is_empty() {
            self.room_limit_waiters.check.request(state.now());
        }
    }

    pub(crate) fn next_room_limit_check(&self) -> Option<SystemTime> {
        self.room_limit_waiters.check.due()
    }

    /// Wakes the work for which a limit has more room than it had, if a check is due.
    pub(crate) fn wake_room_limit_waiters(&mut self, state: &State) {
        let RoomLimitWaiters { heads, check } = &mut self.room_limit_waiters;
        if !check.begin(state.now(), pause_after_checking(heads.len())) {
            return;
        }
        let has_eased = |(id, (size, earlier)): &(&PodId, &(Amount, Vec<RoomLimit>))| {
            let limits = state.all_room_limits(**id, size);
            earlier.iter().any(|earlier| !limits.iter().any(|limit| limit.is_as_tight_as(earlier)))
        };
        for id in heads.iter().filter(has_eased).map(|(id, _)| *id).collect::<Vec<_>>() {
            if let Some(class) = self.class_of(id) {
                self.wake(class, state.now());
            }
        }
    }
}
