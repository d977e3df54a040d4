//! Says for which causes a plan may evict, and takes the first plan that works.

use crate::queue::FailedReclaim;
use crate::state::Shield;
use std::cell::LazyCell;

use bayplan_framework::model::DisruptionBudget;

use super::RoomMade;
use super::custom_policy::expendable_pods;
use crate::api::{HoldKind, LONGEST_DELAY};
use crate::decide::decision::{Findings, PlannedPreemption};
use crate::decide::members::MOST_ALTERNATIVES;
use crate::decide::moves::{could_move, plan_moves};
use crate::decide::plan::{Aim, Plan, plan};
use crate::decide::victims::AllowedCauses;
use crate::state::{State, Txn, Work};

/// Takes back lent room, moves pods, or takes back its queue's entitlement. If it `is_limited`, no PostFilter will
/// run, so its priority is tried too.
pub(in crate::decide) fn evict_by_plan(
    txn: &mut Txn<'_>,
    work: &Work,
    is_limited: bool,
    findings: &mut Findings,
) -> Option<RoomMade> {
    if let Some(stuck_from) = txn.awaited_victim(work) {
        findings.retry_by(stuck_from);
        return Some(RoomMade::Earlier);
    }
    let required_node = txn.ledger().queues[work.partition_id].catalog.settings.preemption.required_node;
    let owed = causes_owed(txn, work, findings);
    let is_agent = txn.pending()[work.head].submission.is_node_agent;
    // Victims of an earlier scheduler process are still leaving. For whom is not known, and their queue no longer
    // shows a surplus.
    let may_have_moved = txn.has_movable_pods()
        && txn.pending()[work.head].submission.earlier_hold == Some(HoldKind::Preemption);
    let inherits_victims = (may_have_moved || txn.may_ever_reclaim(work))
        && txn.has_inherited_victims()
        && (may_have_moved || txn.is_owed(work));
    let tries = [
        Some(AllowedCauses { reclaim: false, ..owed }).filter(|_| owed.recall),
        Some(AllowedCauses { required_node: true, ..AllowedCauses::default() })
            .filter(|_| required_node && is_agent && txn.may_preempt(work)),
        Some(AllowedCauses::default()).filter(|_| inherits_victims || txn.has_placeholders(work)),
        could_move(txn, work, findings).then_some(AllowedCauses { moves: true, ..AllowedCauses::default() }),
        Some(owed).filter(|_| owed.reclaim),
    ];
    try_causes(txn, work, tries.into_iter().flatten(), findings)
        .or_else(|| is_limited.then(|| outrank_by_plan(txn, work, findings)).flatten())
}

/// Whether the effort of an earlier attempt still puts off costly searches. If so, it is retried after that.
pub(in crate::decide) fn is_search_backing_off(state: &State, work: &Work, findings: &mut Findings) -> bool {
    let until = state.pending()[work.head]
        .attempts
        .reservation_backoff
        .paused_until
        .filter(|until| *until > state.now());
    findings.retry_by(until);
    until.is_some()
}

/// Evicts by priority where a PostFilter plugin cannot: for a gang, under a limit, or among gangs and
/// entitlements.
pub(super) fn outrank_by_plan(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> Option<RoomMade> {
    let respects_budgets =
        txn.ledger().queues[work.partition_id].catalog.settings.preemption.priority_heeds_budgets;
    if !txn.may_preempt_lower_priority(work) {
        return None;
    }
    findings.expendable = expendable_pods(txn, work);
    let allowed = AllowedCauses { priority: true, ..causes_owed(txn, work, findings) };
    let may_break = !respects_budgets && txn.snapshot().objects::<DisruptionBudget>().next().is_some();
    try_causes(
        txn,
        work,
        [allowed]
            .into_iter()
            .chain(may_break.then_some(AllowedCauses { may_break_budgets: true, ..allowed })),
        findings,
    )
}

fn try_causes(
    txn: &mut Txn<'_>,
    work: &Work,
    tries: impl Iterator<Item = AllowedCauses>,
    findings: &mut Findings,
) -> Option<RoomMade> {
    for allowed in tries {
        // With no cause allowed, a plan evicts nothing: it only holds the room of pods that are leaving.
        let brake = txn.brake_for(work).filter(|_| allowed != AllowedCauses::default());
        if let Some(brake) = brake.filter(|brake| brake.stops_planning() || findings.brake.is_some()) {
            findings.note_brake(brake);
            continue;
        }
        if is_search_backing_off(txn, work, findings) {
            break;
        }
        findings.preemption_attempts += 1;
        let planned = if allowed.moves {
            plan_moves(txn, work, findings)
        } else if allowed == (AllowedCauses { reclaim: true, ..AllowedCauses::default() }) {
            plan_reclaim(txn, work, allowed, findings)
        } else {
            plan(txn, work, Aim::Evict(allowed), findings)
        };
        let Some(plan) = planned else { continue };
        // Pods that were deleted, not evicted, may take any time to leave, so their room is not held.
        if plan.awaits_only_deleted_pods() {
            let leaving = plan.first_victims().filter_map(|pod| txn.submission_of(&pod.uid));
            findings.retry_by(leaving.filter_map(|victim| txn.stuck_from(victim)).min());
            break;
        }
        if plan.cuts_a_share() && would_be_overtaken(txn, work, &plan, findings) {
            continue;
        }
        let evictions = plan.evictions(txn, work);
        if let Some(dry_run) = brake {
            findings.withheld.extend(evictions);
            findings.note_brake(dry_run);
            break;
        }
        let awaited = plan.victims().map(|pod| pod.uid.clone()).collect();
        let next_places = plan.next_places();
        return Some(RoomMade::New(PlannedPreemption { spots: plan.spots, awaited, evictions, next_places }));
    }
    None
}

/// Makes no search that has just failed for like work.
fn plan_reclaim(
    txn: &mut Txn<'_>,
    work: &Work,
    allowed: AllowedCauses,
    findings: &mut Findings,
) -> Option<Plan> {
    if let Some(FailedReclaim { shield, retry_at, awaits_budgets }) = findings.failed_reclaim.take() {
        findings.retry_by(retry_at);
        (findings.shield, findings.awaits_budgets) = (shield, awaits_budgets);
        return None;
    }
    let planned = plan(txn, work, Aim::Evict(allowed), findings);
    let Findings { shield, retry_at, awaits_budgets, .. } = &*findings;
    findings.failed_reclaim = planned.is_none().then(|| FailedReclaim {
        shield: shield.clone(),
        retry_at: *retry_at,
        awaits_budgets: *awaits_budgets,
    });
    planned
}

/// Whether the room that a plan frees would go to waiting work of higher priority in the same queue, which is not owed
/// it. The victims would reclaim it from that, and the same would happen again.
fn would_be_overtaken(txn: &mut Txn<'_>, work: &Work, planned: &Plan, findings: &mut Findings) -> bool {
    let rivals = txn.kinds_of_waiting_work(|queue, priority| queue == work.queue && priority > work.priority);
    let rivals: Vec<_> = rivals.filter(|rival| rival.gang.is_none() || rival.gang != work.gang).collect();

    let (txn, mut spent) = (&mut txn.what_if(), Findings::default());
    planned.remove_victims(txn);
    let by_priority = Aim::Evict(AllowedCauses { priority: true, ..AllowedCauses::default() });
    let would = rivals.iter().any(|rival| {
        txn.preempts_by_priority(rival)
            && !txn.is_owed(rival)
            && plan(txn, rival, by_priority, &mut spent).is_some()
    });
    findings.effort += spent.effort;
    would
}

/// Whether the work could reclaim, or other members of its gang could in its place.
pub(super) fn could_reclaim(state: &State, work: &Work) -> bool {
    let surpluses = LazyCell::new(|| state.surpluses());
    let could = |work: &Work| state.could_reclaim(work, || &*surpluses);
    could(work) || state.alternatives_to(work, None, MOST_ALTERNATIVES).iter().any(could)
}

fn causes_owed(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> AllowedCauses {
    let is_lender = work.holds.iter().any(|id| txn.holds().reservations.contains(id));
    let borrowers = is_lender.then(|| txn.holds().borrowers.keys()).into_iter().flatten();
    let due: Vec<_> =
        borrowers.filter_map(|uid| txn.recallable_from(&txn.on_node(uid)?, Some(work))).collect();
    let recall = due.iter().any(|due| *due <= txn.now());
    findings.retry_by(due.into_iter().filter(|due| *due > txn.now()).min());
    let mut reclaim = txn.may_ever_reclaim(work) && could_reclaim(txn, work);
    if reclaim {
        let delay = txn.ledger().queues[work.queue].settings.preemption_delay.unwrap_or_default();
        let due = txn.pending()[work.head].first_seen + delay.min(LONGEST_DELAY);
        findings.retry_by(Some(due).filter(|due| *due > txn.now()));
        txn.refresh_shares();
        reclaim = due <= txn.now() && could_reclaim(txn, work);
        if due > txn.now() {
            findings.shield = Some(Shield::Delay(work.queue));
        }
    }
    AllowedCauses { recall, reclaim, ..AllowedCauses::default() }
}
