//! What evictions could do for some work, in words. Real plans are made, and none is carried out.

use bayplan_framework::model::PreemptionPolicy;

use crate::api::{LONGEST_DELAY, listed};
use crate::decide::decision::Findings;
use crate::decide::plan::{Aim, Plan, plan};
use crate::decide::victims::AllowedCauses;
use crate::state::{State, Txn, Work};

/// Why neither reclaim nor priority has made room for the work: a sentence on each.
pub(crate) fn eviction_prospects(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> Vec<String> {
    let refuses = |id: &_| txn.pending()[*id].pod().shape.preemption_policy == PreemptionPolicy::Never;
    if work.members.iter().any(refuses) {
        return vec!["Its preemptionPolicy is Never.".to_owned()];
    }
    if !txn.may_preempt(work) && work.is_minimum {
        return vec![
            "An extender has a say in its nodes or its victims, so it may evict nothing.".to_owned(),
        ];
    }
    let prospects = [reclaim_prospect(txn, work, findings), priority_prospect(txn, work, findings)];
    let brake = txn.brake_for(work).map(|brake| brake.explanation().trim_start().to_owned());
    let brake = brake.filter(|_| prospects.iter().any(Result::is_ok));
    prospects.into_iter().map(|(Ok(text) | Err(text))| text).chain(brake).collect()
}

/// The plan by which the work's priority would make room, if there is one.
pub(crate) fn plan_by_priority(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> Option<Plan> {
    let preemption = &txn.ledger().queues[work.partition_id].catalog.settings.preemption;
    let may_break_budgets = !preemption.priority_heeds_budgets;
    let allowed =
        AllowedCauses { priority: true, may_overshoot: true, may_break_budgets, ..AllowedCauses::default() };
    txn.may_preempt_lower_priority(work).then(|| plan(txn, work, Aim::Evict(allowed), findings)).flatten()
}

fn priority_prospect(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> Result<String, String> {
    let priority = work.priority;
    if !txn.preempts_by_priority(work) {
        return Err("Preemption by priority is off for it.".to_owned());
    }
    if !txn.may_preempt_lower_priority(work) {
        return Err(format!("No running pod has a priority below its own, which is {priority}."));
    }
    let plan = plan_by_priority(txn, work, findings).ok_or_else(|| {
        format!(
            "Evicting every pod that it may, of those with a priority below {priority}, would not make room."
        )
    })?;
    Ok(format!("Its priority would make room by evicting {}.", listed(plan.victims())))
}

fn reclaim_prospect(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> Result<String, String> {
    let queue = &txn.ledger().queues[work.queue];
    let (path, delay) = (queue.path().clone(), queue.settings.preemption_delay.unwrap_or_default());
    if !txn.ledger().queues[work.partition_id].catalog.settings.preemption.reclaim {
        return Err("Reclaim is off in its partition.".to_owned());
    }
    if !txn.may_preempt(work) {
        return Err("An extender has a say in its nodes or its victims, so it may not reclaim.".to_owned());
    }
    if !txn.may_ever_reclaim(work) {
        return Err(format!(
            "Queue {path} has no guarantee and no weight, so it is owed nothing to reclaim."
        ));
    }
    if !txn.is_within_entitlement(work) {
        return Err(excess_over_entitlement(txn, work));
    }
    if !txn.could_reclaim(work, || txn.surpluses()) {
        return Err(format!(
            "Queue {path} is within its entitlement, but no reclaimable queue is above its own in what is needed."
        ));
    }
    let allowed = AllowedCauses { reclaim: true, may_overshoot: true, ..AllowedCauses::default() };
    let plan = plan(txn, work, Aim::Evict(allowed), findings).ok_or_else(|| {
        format!("Queue {path} is within its entitlement, but all that it may take back would not make room.")
    })?;
    let due = txn.pending()[work.head].first_seen + delay.min(LONGEST_DELAY);
    let wait = due.duration_since(txn.now()).ok().filter(|wait| !wait.is_zero());
    let when = wait.map(|wait| format!(", once its queue's delay is over in {} s", wait.as_secs() + 1));
    Ok(format!("Reclaim would make room by evicting {}{}.", listed(plan.victims()), when.unwrap_or_default()))
}

fn excess_over_entitlement(state: &State, work: &Work) -> String {
    let (queues, (size, extra)) = (&state.ledger().queues, state.size_of(work));
    let nearest = queues.entitled_to(&size, queues.lineage(work.queue)).next();
    let excess = nearest
        .and_then(|queue| Some((queue, queue.shares.entitled.first_excess(&queue.shares.used, &extra)?)));
    let Some((queue, excess)) = excess else {
        return format!("Queue {} is entitled to nothing of what is needed.", queues[work.queue].path());
    };
    let [entitled, used, asked] =
        [excess.limit, excess.used, excess.requested].map(|units| excess.resource.display(units));
    format!(
        "Queue {} is entitled to {}={entitled} and uses {used}; it may not reclaim for {asked} more.",
        queue.path(),
        excess.resource
    )
}
