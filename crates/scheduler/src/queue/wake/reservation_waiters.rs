//! Whose turn it is to reserve, where the caps leave no place for all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use bayplan_framework::snapshot::PartitionId;
use foldhash::HashMap;

use crate::queue::SchedulingQueue;
use crate::state::{PodId, Seniority, State, Work};

/// The work that has waited long enough to hold room, and waits its turn to.
#[derive(Debug, Default)]
pub(crate) struct ReservationWaiters {
    /// Plans for reservations have used up their share of the time until then.
    busy_until: Option<SystemTime>,
    waiting: BTreeMap<PartitionId, BTreeSet<Seniority>>,
    places: HashMap<PodId, (PartitionId, Seniority)>,
    /// The partitions in which there may be a place for another reservation.
    vacancies: BTreeSet<PartitionId>,
}

impl SchedulingQueue {
    pub(crate) fn note_vacancy(&mut self, partition_id: PartitionId) {
        self.reservation_waiters.vacancies.insert(partition_id);
    }

    pub(crate) fn first_reservation_waiter(&self, partition_id: PartitionId) -> Option<&Seniority> {
        self.reservation_waiters.waiting.get(&partition_id)?.first()
    }

    pub(crate) fn planning_busy_until(&self) -> Option<SystemTime> {
        self.reservation_waiters.busy_until
    }

    /// Has the next plan for a reservation wait `delay` longer.
    pub(crate) fn charge_planning(&mut self, delay: Duration, now: SystemTime) {
        self.reservation_waiters.busy_until =
            Some(self.reservation_waiters.busy_until.unwrap_or(now).max(now) + delay);
    }

    /// Returns whether the pod was waiting its turn.
    pub(super) fn stop_awaiting_turn(&mut self, id: PodId) -> bool {
        let Some((partition_id, seniority)) = self.reservation_waiters.places.remove(&id) else {
            return false;
        };
        let waiting = self.reservation_waiters.waiting.entry(partition_id).or_default();
        if waiting.first() == Some(&seniority) {
            self.reservation_waiters.vacancies.insert(partition_id);
        }
        waiting.remove(&seniority)
    }

    /// Lists the work as a reservation waiter. If even the one that `is_first` has no place, no other need be woken.
    pub(crate) fn await_turn_to_reserve(&mut self, state: &State, work: &Work, is_first: bool) {
        let seniority = state.seniority(work);
        self.reservation_waiters.waiting.entry(work.partition_id).or_default().insert(seniority.clone());
        self.reservation_waiters.places.insert(work.head, (work.partition_id, seniority));
        if is_first {
            self.reservation_waiters.vacancies.remove(&work.partition_id);
        }
    }

    /// Wakes the first reservation waiter of each partition that may have a place for it.
    pub(crate) fn wake_reservation_waiters(&mut self, state: &State) {
        while let Some(partition_id) = self.reservation_waiters.vacancies.pop_first() {
            if state.counted_holders(&state.reservations_in(partition_id))
                < state.settings().reservations.max_holders.get()
                && let Some(first) =
                    self.reservation_waiters.waiting.get(&partition_id).and_then(BTreeSet::first)
            {
                self.wake_now(state, first.head());
            }
        }
    }
}
