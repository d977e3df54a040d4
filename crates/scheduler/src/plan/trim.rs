//! Quota preemption: brings a queue back under a maximum that was lowered.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bayplan_framework::model::Name;
use bayplan_framework::snapshot::Pool;
use bayplan_objects::{QueuePath, QuotaId};

use super::{Aim, Grounds, Planner};
use crate::brakes::Brake;
use crate::queues::QueueId;
use crate::settings::LONGEST_DELAY;
use crate::work::Retry;
use crate::{EvictionCause, Scheduler};

/// The queues that are trimmed, and are above their maximum.
#[derive(Debug, Default)]
pub(crate) struct Overfull {
    since: BTreeMap<(Pool, QueuePath), SystemTime>,
    pub(crate) next_look: Option<SystemTime>,
}

impl Scheduler {
    /// Evicts from the queues that have been above their maximum for as long as they may.
    pub(crate) fn trim_queues(&mut self) {
        let (mut overfull, mut next) = (BTreeMap::new(), None);
        let trimmed = self.ledger.queues.iter().filter(|_| self.ledger.queues.trims);
        let trimmed = trimmed.filter_map(|(id, branch)| Some((id, branch.settings.quota_preemption_delay?)));
        let mut trimmed: Vec<_> = trimmed.collect();
        // Children first: what they give up may be all that their parent has to.
        trimmed.sort_by(|a, b| self.ledger.queues[b.0].path().cmp(self.ledger.queues[a.0].path()));
        for (id, delay) in trimmed {
            let branch = &self.ledger.queues[id];
            if branch.settings.max.admits(&branch.queue.totals().allocated.amount) {
                continue;
            }
            let key = (branch.pool, branch.path().clone());
            let since = self.overfull.since.get(&key).copied().unwrap_or(self.now);
            overfull.insert(key, since);
            let due = since + delay.min(LONGEST_DELAY);
            next = next.into_iter().chain(if due > self.now { Some(due) } else { self.trim(id) }).min();
        }
        self.overfull = Overfull { since: overfull, next_look: next };
    }

    /// Evicts a queue's pods until it is within its maximum, as far as they may be evicted. Returns when more may.
    fn trim(&mut self, queue: QueueId) -> Option<SystemTime> {
        if let Some(brake) = self.brake().filter(|brake| brake.stops_planning()) {
            return brake.lifts_at();
        }
        let branch = &self.ledger.queues[queue];
        let overage = branch.settings.max.overage(&branch.queue.totals().allocated.amount);
        let heeds_budgets = self.ledger.queues[branch.pool].catalog.settings.preemption.reclaim_heeds_budgets;
        let message = Name::from(format!(
            "Evicted because queue {} is above its maximum of {}",
            branch.path(),
            branch.settings.max
        ));
        let (quota, mut retry) = (QuotaId::of(&branch.queue), Retry::default());
        self.ledger.queues.refresh_fully();
        // A child that is taken below its entitlement would only reclaim it, at the cost of another victim.
        let mut units = Vec::new();
        for keeps_entitlements_below in [Some(queue), None] {
            let aim = Aim::Trim { heeds_budgets, keeps_entitlements_below };
            let mut planner = Planner::new(self, None, aim, &mut retry);
            let is_enough = planner.clear_under(quota, &overage);
            units = planner.undo().units;
            if is_enough {
                break;
            }
        }
        for unit in units.iter().filter(|unit| unit.grounds != Grounds::Leaving) {
            // Nothing waits for the whole of this plan, so a mistyped maximum is held to the rate.
            if let Some(until) = self.brake().and_then(Brake::lifts_at) {
                return Some(until);
            }
            self.evict_unit(unit, None, EvictionCause::Quota, &message);
        }
        retry.at
    }
}
