//! What evictions could do for some work, in words. Real plans are made, and none is carried out.

use crate::state::Shield;
use std::cmp::Reverse;

use bayplan_framework::internal::{has_custom_policy, has_priority_policy};
use bayplan_framework::model::PreemptionPolicy;
use bayplan_resources::ResourceName;

use super::by_plan::could_reclaim;
use crate::api::{LONGEST_DELAY, listed};
use crate::decide::decision::Findings;
use crate::decide::moves::move_prospect;
use crate::decide::plan::{Aim, Plan, plan};
use crate::decide::victims::AllowedCauses;
use crate::state::{Claimant, QueueId, State, Txn, Unowed, Work, is_device};

/// Why no move, reclaim or priority has made room for the work: a sentence on each.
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
    let mut prospects = Vec::from_iter(move_prospect(txn, work, findings));
    prospects.extend([reclaim_prospect(txn, work, findings), priority_prospect(txn, work, findings)]);
    let brake = txn.brake_for(work).map(|brake| brake.explanation().trim_start().to_owned());
    let has_plan = prospects.iter().any(Result::is_ok);
    let brake = brake.filter(|_| has_plan);
    let bound = (findings.is_cut_short && !has_plan)
        .then(|| "The search for victims met its bound, so it may have missed a plan.".to_owned());
    prospects.into_iter().map(|(Ok(text) | Err(text))| text).chain(brake).chain(bound).collect()
}

/// Sentences for the work's message, if a setting or an entitlement keeps it from reclaiming. They have no figures,
/// since every change to those would be written to each pod.
pub(in crate::decide) fn obstacle_to_reclaim(
    state: &State,
    work: &Work,
    findings: &Findings,
) -> Option<String> {
    let claimant = state.may_ever_reclaim(work).then(|| state.claimant(work))?;
    let (shield, is_owed) = match state.check_owed(work, &claimant) {
        Err(Unowed::Beyond(queue, name)) => (Some(Shield::Unowed(queue, name)), false),
        verdict => (findings.shield.clone(), verdict.is_ok()),
    };
    let out_of_reach = is_owed.then(|| surplus_out_of_reach(state, work, &claimant)).flatten();
    in_words(state, shield.as_ref(), findings)
        .into_iter()
        .chain(out_of_reach)
        .reduce(|text, more| text + &more)
}

/// What has kept reclaim from its victims, in sentences that each begin with a space.
fn in_words(state: &State, shield: Option<&Shield>, findings: &Findings) -> Option<String> {
    let budget = findings.awaits_budgets.then(|| " A disruption budget keeps it from a victim.".to_owned());
    let shield = shield.map(|shield| format!(" {}", shield_in_words(state, shield)));
    shield.into_iter().chain(budget).reduce(|text, more| text + &more)
}

/// A sentence on the queue that has borrowed the most of what is short for the work, among those that a setting keeps
/// it from reclaiming from. No plan looks at their pods.
fn surplus_out_of_reach(state: &State, work: &Work, claimant: &Claimant) -> Option<String> {
    let (queues, classes) = (&state.ledger().queues, state.classes_for(work));
    let is_fenced_off = |id| !queues.is_within_fence(work.queue, Some(id));
    // A device is what the work is about, so that is named first.
    let name = claimant.short.iter().min_by_key(|name| !is_device(name))?;
    let others = queues.iter().filter(|(id, queue)| {
        queue.partition_id == work.partition_id
            && *id != work.queue
            && queue.has_applications()
            && (!queue.is_reclaimable() || is_fenced_off(*id))
    });
    let borrowed = others.map(|(id, _)| (queues.borrowed_on(id, classes, name), Reverse(id)));
    let (_, Reverse(id)) = borrowed.filter(|(units, _)| *units > 0).max()?;
    let why = if is_fenced_off(id) { "is outside this pod's preemption-fence" } else { "is not reclaimable" };
    Some(format!(" Queue {} has more {name} than it is entitled to, but {why}.", queues[id].path()))
}

fn shield_in_words(state: &State, shield: &Shield) -> String {
    let queues = &state.ledger().queues;
    match shield {
        Shield::Unowed(queue, name) => {
            format!(
                "It would take queue {} beyond its entitlement to {name}, so it reclaims nothing.",
                queues[*queue].path()
            )
        }
        Shield::Entitlement(queue, name, flavor) => {
            let flavor =
                flavor.map(|flavor| format!(" in flavor {}", queues.flavor(flavor).name)).unwrap_or_default();
            format!(
                "Pods in its way are within the entitlement of queue {} to {name}{flavor}.",
                queues[*queue].path()
            )
        }
        Shield::Protection(queue) => {
            format!("Pods of queue {} in its way are not preemptable.", queues[*queue].path())
        }
        Shield::MinRuntime(queue) => {
            format!(
                "Pods of queue {} in its way have not run for its min-runtime yet.",
                queues[*queue].path()
            )
        }
        Shield::Delay(queue) => {
            format!(
                "It reclaims nothing until the preemption-delay of queue {} is over.",
                queues[*queue].path()
            )
        }
        Shield::Proportion(gang) => format!(
            "Gang {} is in its way, and is ended for so small a share only after a wait of four hours.",
            state.gangs()[*gang].key
        ),
    }
}

/// The plan by which the work's priority would make room, if there is one.
pub(crate) fn plan_by_priority(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> Option<Plan> {
    let preemption = &txn.ledger().queues[work.partition_id].catalog.settings.preemption;
    let may_break_budgets = !preemption.priority_heeds_budgets;
    let allowed = AllowedCauses { priority: true, may_break_budgets, ..AllowedCauses::default() };
    txn.may_preempt_lower_priority(work).then(|| plan(txn, work, Aim::Evict(allowed), findings)).flatten()
}

fn priority_prospect(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> Result<String, String> {
    let priority = work.priority;
    if !txn.preempts_by_priority(work) {
        return Err("Preemption by priority is off for it.".to_owned());
    }
    let profile = &txn.pending()[work.head].profile;
    if has_custom_policy(profile) && !has_priority_policy(profile) {
        return Err(
            "Its profile's own PostFilter plugins choose its victims, and are not asked for an explanation."
                .to_owned(),
        );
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
    let claimant = txn.claimant(work);
    let out_of_reach = surplus_out_of_reach(txn, work, &claimant).unwrap_or_default();
    if !could_reclaim(txn, work) {
        return Err(match txn.check_owed(work, &claimant) {
            Err(Unowed::NoEntitlement) => format!("Queue {path} is entitled to nothing of what is needed."),
            Err(Unowed::Beyond(queue, name)) => excess_over_entitlement(txn, work, queue, &name),
            Ok(()) => format!(
                "Queue {path} is within its entitlement, but no reclaimable queue is above its own in what is needed.{out_of_reach}"
            ),
        });
    }
    let allowed = AllowedCauses { reclaim: true, ..AllowedCauses::default() };
    let plan = plan(txn, work, Aim::Evict(allowed), findings).ok_or_else(|| {
        let shield = in_words(txn, findings.shield.as_ref(), findings).unwrap_or_default();
        format!("Queue {path} is within its entitlement, but all that it may take back would not make room.{shield}{out_of_reach}")
    })?;
    let due = txn.pending()[work.head].first_seen + delay.min(LONGEST_DELAY);
    let wait = due.duration_since(txn.now()).ok().filter(|wait| !wait.is_zero());
    let when = wait.map(|wait| format!(", once its queue's delay is over in {} s", wait.as_secs() + 1));
    Ok(format!("Reclaim would make room by evicting {}{}.", listed(plan.victims()), when.unwrap_or_default()))
}

fn excess_over_entitlement(state: &State, work: &Work, queue: QueueId, name: &ResourceName) -> String {
    let (queue, (_, extra)) = (&state.ledger().queues[queue], state.size_of(work));
    let figures = [queue.shares.owed(name).unwrap_or(0), queue.shares.used.get(name), extra.get(name)];
    let [entitled, used, asked] = figures.map(|units| name.display(units));
    format!(
        "Queue {} is entitled to {name}={entitled} and uses {used}; it may not reclaim for {asked} more.",
        queue.path()
    )
}
