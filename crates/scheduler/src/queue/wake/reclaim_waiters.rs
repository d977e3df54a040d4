//! Parked or blocked work that may become able to evict, through changes that no plugin's hint covers.

use std::collections::BTreeSet;
use std::time::SystemTime;

use crate::queue::SchedulingQueue;
use crate::state::{HoldPurpose, PeriodicTask, PodId, State, pause_after_checking};

#[derive(Debug, Default)]
pub(crate) struct ReclaimWaiters {
    /// The work that may come to reclaim as the shares move.
    heads: BTreeSet<PodId>,
    awaiting_budgets: BTreeSet<PodId>,
    check: PeriodicTask,
    /// The scheduling queue's progress at the last check.
    checked_at: u64,
}

impl SchedulingQueue {
    pub(crate) fn await_shares(&mut self, head: PodId) {
        self.reclaim_waiters.heads.insert(head);
    }
    pub(crate) fn await_budgets(&mut self, head: PodId) {
        self.reclaim_waiters.awaiting_budgets.insert(head);
    }
    pub(crate) fn reclaim_waiter_count(&self) -> usize {
        self.reclaim_waiters.heads.len()
    }
    pub(crate) fn next_reclaim_check(&self) -> Option<SystemTime> {
        self.reclaim_waiters.check.due()
    }
    /// Forgets what a pod has waited for on behalf of its class. Returns whether there was anything.
    pub(crate) fn remove_waiter(&mut self, id: PodId) -> bool {
        self.stop_awaiting_turn(id)
            | self.reclaim_waiters.heads.remove(&id)
            | self.reclaim_waiters.awaiting_budgets.remove(&id)
    }

    /// Wakes the work that a disruption budget has kept from a victim.
    pub(crate) fn wake_for_budgets(&mut self, state: &State) {
        for id in std::mem::take(&mut self.reclaim_waiters.awaiting_budgets) {
            self.wake_now(state, id);
        }
    }

    /// Notes that the shares have moved.
    pub(super) fn request_reclaim_check(&mut self, state: &State) {
        if !self.reclaim_waiters.heads.is_empty() {
            self.reclaim_waiters.check.request(state.now());
        }
    }

    /// Wakes the work that could reclaim now, if a check is due. Returns whether there was any.
    pub(crate) fn wake_reclaim_waiters(&mut self, state: &State) -> bool {
        let interval = pause_after_checking(self.reclaim_waiters.heads.len());
        let progress = self.progress();
        if !self.reclaim_waiters.check.begin(state.now(), interval)
            || std::mem::replace(&mut self.reclaim_waiters.checked_at, progress) == progress
        {
            return false;
        }
        let surplus = state.surpluses();
        let could = |id: &&PodId| {
            state.single_pod_work(**id).is_some_and(|work| state.could_reclaim(&work, || &surplus))
        };
        let mut has_woken = false;
        for id in self.reclaim_waiters.heads.iter().filter(could).copied().collect::<Vec<_>>() {
            let pending = &state.pending()[id];
            let Some(class) = self.class_of(id) else { continue };
            let is_preempting = state
                .holds()
                .of(pending)
                .is_some_and(|hold| matches!(hold.purpose, HoldPurpose::Preemption(..)));
            match pending.attempts.reservation_backoff.paused_until.filter(|until| *until > state.now()) {
                _ if is_preempting || self.is_just_parked(class) => {}
                Some(until) => self.retry_by(class, Some(until)),
                None => {
                    self.wake_now(state, id);
                    has_woken = true;
                }
            }
        }
        has_woken
    }
}
