//! Quota preemption: times how long each queue has been above its maximum.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bayplan_framework::snapshot::PartitionId;
use bayplan_objects::QueuePath;

use crate::api::LONGEST_DELAY;
use crate::apply::Applier;
use crate::decide::plan_trim;
use crate::state::{Brake, QueueId};

/// The queues that are trimmed, and are above their maximum.
#[derive(Debug, Default)]
pub(crate) struct Overfull {
    since: BTreeMap<(PartitionId, QueuePath), SystemTime>,
    next_check: Option<SystemTime>,
}

impl Overfull {
    pub(super) fn due(&self) -> Option<SystemTime> {
        self.next_check
    }

    pub(super) fn trim_if_due(&mut self, apply: &mut Applier<'_>) {
        if self.next_check.is_some_and(|due| due <= apply.state.now()) {
            self.trim(apply);
        }
    }

    /// Evicts from the queues that have been above their maximum for as long as they may.
    pub(super) fn trim(&mut self, apply: &mut Applier<'_>) {
        let (queues, now) = (&apply.state.ledger().queues, apply.state.now());
        let trimmed = queues.iter().filter(|_| queues.trims);
        let mut trimmed: Vec<_> =
            trimmed.filter_map(|(id, queue)| Some((id, queue.settings.quota_preemption_delay?))).collect();
        // Children first: what they give up may be all that their parent has to.
        trimmed.sort_by(|a, b| queues[b.0].path().cmp(queues[a.0].path()));
        let former = std::mem::take(self);
        for (id, delay) in trimmed {
            let queue = &apply.state.ledger().queues[id];
            if queue.settings.max.admits(&queue.queue.totals().allocated.amount) {
                continue;
            }
            let key = (queue.partition_id, queue.path().clone());
            let since = former.since.get(&key).copied().unwrap_or(now);
            self.since.insert(key, since);
            let due = since + delay.min(LONGEST_DELAY);
            let next = if due > now { Some(due) } else { trim_queue(apply, id) };
            self.next_check = self.next_check.into_iter().chain(next).min();
        }
    }
}

/// Evicts a queue's pods until it is within its maximum, as far as they may be evicted. Returns when more may.
fn trim_queue(apply: &mut Applier<'_>, queue: QueueId) -> Option<SystemTime> {
    if let Some(brake) = apply.state.brake().filter(|brake| brake.stops_planning()) {
        return brake.lifts_at();
    }
    let (evictions, retry_at) = plan_trim(&mut apply.state.begin(), queue);
    for eviction in &evictions {
        // No preemptor needs the whole of this plan, so the rate limit may stop it midway. That slows the harm of a
        // mistyped maximum.
        if let Some(until) = apply.state.brake().and_then(Brake::lifts_at) {
            return Some(until);
        }
        apply.evict_planned(eviction, None);
    }
    retry_at
}
