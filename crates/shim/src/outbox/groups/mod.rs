//! Keeps the status of each `PodGroup` as the loop last told it.

use std::time::{Duration, Instant, SystemTime};

use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::writes::{Group, Request};
use bayplan_scheduler::{GangKey, GangStatus};
use foldhash::HashMap;

use super::write_queue::WriteQueue;
use crate::backoff::is_worth_repeating;
use crate::clock::Now;

/// A status that someone else has changed is put right after this long. It doubles each time, so that a rival
/// writer causes no flood of writes.
const FIRST_CORRECTION: Duration = Duration::from_secs(1);
const LATEST_CORRECTION: Duration = Duration::from_mins(5);

#[derive(Debug)]
pub(crate) struct GroupUpdate {
    pub(crate) gang: GangKey,
    pub(crate) request: Request,
}

#[derive(Debug)]
struct Entry {
    published: Group,
    wanted: Option<GangStatus>,
    /// How often `wanted` has been sent and not turned away.
    writes: u32,
}

impl Entry {
    fn update(&self, now: SystemTime) -> Option<Request> {
        self.published.update(self.wanted.as_ref()?, now)
    }

    fn is_out_of_date(&self) -> bool {
        self.update(SystemTime::UNIX_EPOCH).is_some()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Groups {
    entries: HashMap<GangKey, Entry>,
    /// A request is made when its turn comes, from what is known by then.
    pending: WriteQueue<GangKey, ()>,
}

impl Groups {
    /// Whether another object of this name was the last one shown, and so has gone unseen.
    pub(crate) fn is_replaced_by(&self, gang: &GangKey, group: &Group) -> bool {
        self.entries.get(gang).is_some_and(|entry| entry.published.uid() != group.uid())
    }

    /// The watch shows the group. It may lag behind a write, so each watch event is compared afresh.
    pub(crate) fn saw(&mut self, now: Instant, gang: GangKey, published: Group) {
        match self.entries.get_mut(&gang) {
            Some(entry) => {
                entry.published = published;
                self.reconcile(now, gang);
            }
            None => _ = self.entries.insert(gang, Entry { published, wanted: None, writes: 0 }),
        }
    }

    pub(crate) fn gone(&mut self, gang: &GangKey) {
        self.entries.remove(gang);
        self.pending.cancel(gang);
    }

    /// Does nothing for a group whose status is not the scheduler's to keep.
    pub(crate) fn tell(&mut self, now: Instant, status: GangStatus) {
        let gang = status.gang.clone();
        let Some(entry) = self.entries.get_mut(&gang) else { return };
        if entry.wanted.as_ref() == Some(&status) {
            return;
        }
        if entry.writes > 0 {
            // A new status is written at once, even if a correction was set for later.
            self.pending.cancel(&gang);
        }
        (entry.wanted, entry.writes) = (Some(status), 0);
        self.reconcile(now, gang);
    }

    pub(super) fn poll(&mut self, Now { instant: now, wall }: Now) -> Option<GroupUpdate> {
        loop {
            let (gang, ()) = self.pending.take(now)?;
            let entry = self.entries.get_mut(&gang);
            match entry.and_then(|entry| Some((entry.update(wall)?, entry))) {
                Some((request, entry)) => {
                    entry.writes = entry.writes.saturating_add(1);
                    return Some(GroupUpdate { gang, request });
                }
                None => self.pending.finish(now, gang, None),
            }
        }
    }

    pub(super) fn finish(&mut self, now: Instant, update: GroupUpdate, outcome: &Result<(), ApiError>) {
        if let (Some(entry), Err(_)) = (self.entries.get_mut(&update.gang), outcome) {
            entry.writes = entry.writes.saturating_sub(1);
        }
        self.pending.finish(now, update.gang, outcome.as_ref().is_err_and(is_worth_repeating).then_some(()));
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.pending.due()
    }

    pub(super) fn in_flight(&self) -> usize {
        self.pending.in_flight()
    }

    pub(super) fn len(&self) -> usize {
        self.pending.len()
    }

    fn reconcile(&mut self, now: Instant, gang: GangKey) {
        match self.entries.get(&gang).filter(|entry| entry.is_out_of_date()) {
            Some(entry) => self.pending.put(now + correction_delay(entry.writes), gang, ()),
            None => self.pending.cancel(&gang),
        }
    }
}

fn correction_delay(writes: u32) -> Duration {
    writes.checked_sub(1).map_or(Duration::ZERO, |corrections| {
        FIRST_CORRECTION.saturating_mul(2_u32.saturating_pow(corrections)).min(LATEST_CORRECTION)
    })
}

#[cfg(test)]
mod tests;
