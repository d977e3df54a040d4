//! Quota preemption: brings a queue back under a maximum that was lowered.

use std::time::SystemTime;

use bayplan_framework::model::Name;
use bayplan_objects::QuotaId;

use super::{Aim, Planner};
use crate::decide::decision::{Findings, PlannedEviction};
use crate::state::{QueueId, Txn};

/// What is to go for a queue to be within its maximum, as far as its pods may be evicted, and when more may be.
pub(crate) fn plan_trim(txn: &mut Txn<'_>, queue: QueueId) -> (Vec<PlannedEviction>, Option<SystemTime>) {
    let info = &txn.ledger().queues[queue];
    let overage = info.settings.max.overage(&info.queue.totals().allocated.amount);
    let heeds_budgets = txn.ledger().queues[info.pool].catalog.settings.preemption.reclaim_heeds_budgets;
    let message = Name::from(format!(
        "Evicted because queue {} is above its maximum of {}",
        info.path(),
        info.settings.max
    ));
    let (quota, mut findings) = (QuotaId::of(&info.queue), Findings::default());
    txn.refresh_shares();
    // A child that is taken below its entitlement would only reclaim it, at the cost of another victim.
    let mut units = Vec::new();
    for keeps_entitlements_below in [Some(queue), None] {
        let aim = Aim::Trim { heeds_budgets, keeps_entitlements_below };
        let mut planner = Planner::new(txn.checkpoint(), None, aim, &mut findings);
        let is_enough = planner.clear_under(quota, &overage);
        units = planner.finish().units;
        if is_enough {
            break;
        }
    }
    (units.iter().filter_map(|unit| unit.eviction(|_| message.clone())).collect(), findings.at)
}
