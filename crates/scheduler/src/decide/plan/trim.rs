//! Quota preemption: brings a queue back under a maximum that was lowered.

use std::time::SystemTime;

use bayplan_framework::model::Name;
use bayplan_objects::QuotaId;

use super::Aim;
use super::planner::Planner;
use crate::decide::decision::{Findings, PlannedEviction};
use crate::state::{QueueId, Txn};

/// What is to go for a queue to be within its maximum, as far as its pods may be evicted, and when more may be.
pub(crate) fn plan_trim(txn: &mut Txn<'_>, queue: QueueId) -> (Vec<PlannedEviction>, Option<SystemTime>) {
    let trimmed = &txn.ledger().queues[queue];
    let overage = trimmed.settings.max.overage(&trimmed.queue.totals().allocated.amount);
    let respects_budgets =
        txn.ledger().queues[trimmed.partition_id].catalog.settings.preemption.reclaim_heeds_budgets;
    let message = Name::from(format!(
        "Evicted because queue {} is above its maximum of {}",
        trimmed.path(),
        trimmed.settings.max
    ));
    let (quota, mut findings) = (QuotaId::of(&trimmed.queue), Findings::default());
    txn.refresh_shares();
    // A child that is taken below its entitlement would only reclaim it, at the cost of another victim.
    let mut sets = Vec::new();
    for keeps_entitlements_below in [Some(queue), None] {
        let aim = Aim::Trim { respects_budgets, keeps_entitlements_below };
        let mut planner = Planner::new(txn.checkpoint(), None, aim, &mut findings);
        let is_enough = planner.clear_under(quota, &overage);
        sets = planner.plan().sets;
        if is_enough {
            break;
        }
    }
    (sets.iter().filter_map(|set| set.eviction(|_| message.clone())).collect(), findings.retry_at)
}
