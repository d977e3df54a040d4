//! Parked or blocked work that may become able to evict, through changes that no plugin's hint covers.

use std::cell::{Cell, LazyCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use super::share_waiters::ShareWaiters;
use crate::queue::SchedulingQueue;
use crate::state::{HoldPurpose, PeriodicTask, PodId, QueueId, State, Work, pause_after_checking};

/// After each plan, so many waiters are checked for going before its work.
const MOST_LOOKED_AT: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct ReclaimWaiters {
    /// The work that may come to reclaim as the shares move.
    heads: ShareWaiters,
    awaiting_budgets: BTreeSet<PodId>,
    /// Of the work that a limit stops and that may preempt: that which has had victims, though too few. Any change may
    /// make them enough.
    with_victims: BTreeSet<PodId>,
    /// The rest of it, by queue and priority. It has a victim once a pod of lower priority starts in its queue.
    without_victims: BTreeSet<(QueueId, i32, PodId)>,
    keys: BTreeMap<PodId, (QueueId, i32)>,
    check: PeriodicTask,
    /// The scheduling queue's progress at the last check, if that has looked at all the room.
    checked_at: Option<u64>,
    /// Whether that check has left out room that was on offer.
    awaits_offer: bool,
}

impl SchedulingQueue {
    pub(crate) fn await_shares(&mut self, state: &State, work: &Work) {
        self.reclaim_waiters.heads.insert(state, work);
    }
    /// Has work that a limit stops tried again when it may have come to have enough victims of lower priority.
    pub(crate) fn await_victims(&mut self, work: &Work, has_victims: bool) {
        self.stop_awaiting_victims(work.head);
        let waiters = &mut self.reclaim_waiters;
        if has_victims {
            waiters.with_victims.insert(work.head);
        } else {
            waiters.without_victims.insert((work.queue, work.priority, work.head));
            waiters.keys.insert(work.head, (work.queue, work.priority));
        }
    }

    /// Notes that work has started, which may be a victim of that which waits under its limits.
    pub(crate) fn note_possible_victim(&mut self, started: &Work) {
        let ReclaimWaiters { with_victims, without_victims, keys, .. } = &mut self.reclaim_waiters;
        let from = (started.queue, started.priority.saturating_add(1), PodId::FIRST);
        let higher = without_victims.range(from..).take_while(|(queue, ..)| *queue == started.queue);
        for key @ (.., id) in higher.copied().collect::<Vec<_>>() {
            without_victims.remove(&key);
            keys.remove(&id);
            with_victims.insert(id);
        }
    }

    fn stop_awaiting_victims(&mut self, id: PodId) -> bool {
        let ReclaimWaiters { with_victims, without_victims, keys, .. } = &mut self.reclaim_waiters;
        with_victims.remove(&id)
            | keys.remove(&id).is_some_and(|(queue, priority)| without_victims.remove(&(queue, priority, id)))
    }

    pub(crate) fn await_budgets(&mut self, head: PodId) {
        self.reclaim_waiters.awaiting_budgets.insert(head);
    }
    pub(crate) fn reclaim_waiter_count(&self) -> usize {
        self.reclaim_waiters.heads.len() + self.reclaim_waiters.with_victims.len()
    }
    /// As many of the waiters as are worth a look after each plan.
    pub(crate) fn first_reclaim_waiters(&self) -> impl Iterator<Item = PodId> {
        let ReclaimWaiters { heads, with_victims, .. } = &self.reclaim_waiters;
        let first: BTreeSet<_> = heads
            .iter()
            .take(MOST_LOOKED_AT)
            .chain(with_victims.iter().copied().take(MOST_LOOKED_AT))
            .collect();
        first.into_iter().take(MOST_LOOKED_AT)
    }

    /// Whether work in another queue than `queue` waits, and is owed room.
    pub(crate) fn has_owed_waiter_outside(&self, state: &State, queue: QueueId) -> bool {
        let mut waiters =
            self.reclaim_waiters.heads.maybe_owed(state).filter_map(|id| state.single_pod_work(id));
        waiters.any(|work| work.queue != queue && state.is_owed(&work))
    }

    pub(crate) fn next_reclaim_check(&self) -> Option<SystemTime> {
        self.reclaim_waiters.check.due()
    }
    /// Forgets what a pod has waited for on behalf of its class. Returns whether there was anything.
    pub(crate) fn remove_waiter(&mut self, id: PodId) -> bool {
        self.stop_awaiting_turn(id)
            | self.stop_awaiting_room_limits(id)
            | self.stop_awaiting_victims(id)
            | self.reclaim_waiters.heads.remove(id)
            | self.reclaim_waiters.awaiting_budgets.remove(&id)
    }

    /// Wakes the work that a disruption budget has kept from a victim.
    pub(crate) fn wake_for_budgets(&mut self, state: &State) {
        for id in std::mem::take(&mut self.reclaim_waiters.awaiting_budgets) {
            self.wake_now(state, id);
        }
    }

    /// Wakes the work of higher priority in the queue of `holder`. If that is to take the room which victims are leaving
    /// for the holder, it should do so while those that it does not need can still be spared.
    pub(crate) fn wake_reclaim_waiters_above(&mut self, state: &State, holder: &Work) {
        let is_above = |id: &PodId| {
            let pending = &state.pending()[*id];
            pending.pod().shape.priority > holder.priority
                && pending.hold.is_none()
                && pending
                    .entry
                    .application()
                    .is_some_and(|application| state.ledger()[application].queue == holder.queue)
        };
        for id in self.first_reclaim_waiters().filter(is_above).collect::<Vec<_>>() {
            self.wake_now(state, id);
        }
    }

    /// Notes that the shares have moved, or that waiting work has started or gone.
    pub(crate) fn request_reclaim_check(&mut self, state: &State) {
        if self.reclaim_waiter_count() > 0 {
            self.reclaim_waiters.check.request(state.now());
        }
    }

    pub(in crate::queue) fn note_end_of_offer(&mut self, state: &State) {
        if std::mem::take(&mut self.reclaim_waiters.awaits_offer) {
            self.reclaim_waiters.checked_at = None;
            self.request_reclaim_check(state);
        }
    }

    /// Wakes the work that could reclaim now, if a check is due. Returns whether there was any.
    pub(crate) fn wake_reclaim_waiters(&mut self, state: &State) -> bool {
        let (now, progress) = (state.now(), self.progress());
        let ReclaimWaiters { heads, with_victims, check, checked_at, awaits_offer, .. } =
            &mut self.reclaim_waiters;
        if !check.begin(now, Duration::ZERO) || checked_at.replace(progress) == Some(progress) {
            return false;
        }
        // Room that is on offer will mostly be taken at once. What is left of it counts in the next check.
        let has_left_out = Cell::new(false);
        let mut woken = heads.maybe_reclaiming(state, |node| {
            let is_on_offer = self.freed_room.is_on_offer(node);
            has_left_out.set(has_left_out.get() || is_on_offer);
            !is_on_offer
        });
        *awaits_offer = has_left_out.get();
        check
            .pause_until(Some(now + pause_after_checking(woken.len() + heads.groups() + with_victims.len())));
        let surpluses = LazyCell::new(|| state.surpluses());
        woken.retain(|id| {
            state.single_pod_work(*id).is_some_and(|work| state.could_reclaim(&work, || &*surpluses))
        });
        woken.extend(&*with_victims);
        let mut has_woken = false;
        for id in woken {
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
