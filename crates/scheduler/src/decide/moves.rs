//! Plans moves, for work that lacks no room in total but only in one piece.
//!
//! It is a plan like any other, whose victims are the pods that may be moved and each have a next place.

use std::sync::Arc;

use bayplan_framework::model::Pod;
use bayplan_resources::Amount;

use super::decision::{Findings, NODES_PER_EFFORT};
use super::plan::{Aim, Plan, plan};
use super::victims::AllowedCauses;
use crate::api::listed;
use crate::state::{EarlierMoves, Firmness, FreeRoom, HoldId, PodOnNode, State, Txn, Work};

/// What one search for moves goes by, and what it has learnt.
#[derive(Debug)]
pub(super) struct MoveSearch {
    room: FreeRoom,
    earlier: Option<Arc<EarlierMoves>>,
    /// Whether pods that have said nothing are taken to agree, as they are for a remedy.
    assumes_consent: bool,
    /// Whether the victims on each node get their next places before the next node is cleared.
    pub(super) is_node_by_node: bool,
    /// Whether some choice of victims has failed for lack of next places.
    pub(super) has_lacked_places: bool,
}

impl MoveSearch {
    /// Whether a pod may be moved for the work, protection and budgets aside.
    pub(super) fn may_move(&self, state: &State, work: &Work, placed_pod: &PodOnNode<'_>) -> bool {
        let (submission, pod) = (placed_pod.submission, &placed_pod.submission.pod);
        (placed_pod.entry.is_movable() || (self.assumes_consent && submission.movable.is_none()))
            && self.room.may_have_in_one_piece(pod.shape.requests.actual())
            && state.can_be_moved(placed_pod, work)
            && !self.earlier.as_ref().is_some_and(|earlier| state.may_have_been_moved(&pod.uid, earlier))
    }
}

/// Whether moves are worth a plan. Without a movable pod this looks at nothing.
pub(super) fn could_move(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> bool {
    txn.has_movable_pods()
        && with_steering_lifted(txn, work, |txn, work| room_in_total(txn, work, findings).is_some())
}

/// The plan with the fewest moves, if there is one and it moves any pod.
pub(super) fn plan_moves(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> Option<Plan> {
    search(txn, work, false, findings)
}

/// The pods that would have to agree to be moved, beside those that have, for the work to start.
pub(crate) fn pods_to_make_movable(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> Vec<Arc<Pod>> {
    let is_needed = txn.brake_for(work).is_none()
        && !(txn.has_movable_pods() && plan_moves(txn, work, findings).is_some());
    let Some(plan) = is_needed.then(|| search(txn, work, true, findings)).flatten() else {
        return Vec::new();
    };
    let has_not_agreed = |pod: &&Arc<Pod>| txn.entry_of(&pod.uid).is_some_and(|entry| !entry.is_movable());
    plan.moved().filter(has_not_agreed).cloned().collect()
}

/// A sentence on what moves could do for the work, if any pod is movable.
pub(super) fn move_prospect(
    txn: &mut Txn<'_>,
    work: &Work,
    findings: &mut Findings,
) -> Option<Result<String, String>> {
    if !txn.has_movable_pods() || !txn.may_preempt(work) || txn.breached_limit(work).is_some() {
        return None;
    }
    if !could_move(txn, work, findings) {
        return Some(Err("Too little is free in total for a move to make room.".to_owned()));
    }
    let plan = plan_moves(txn, work, findings).ok_or_else(|| {
        let budget =
            if findings.awaits_budgets { " A disruption budget keeps a pod from being moved." } else { "" };
        format!("Enough is free in total, but no move of movable pods would bring it together.{budget}")
    });
    Some(plan.map(|plan| format!("Moving {} would make room.", listed(plan.moved()))))
}

fn search(txn: &mut Txn<'_>, work: &Work, assumes_consent: bool, findings: &mut Findings) -> Option<Plan> {
    with_steering_lifted(txn, work, |txn, work| {
        let search = MoveSearch {
            room: room_in_total(txn, work, findings)?,
            earlier: txn.earlier_moves(work),
            assumes_consent,
            is_node_by_node: false,
            has_lacked_places: false,
        };
        // It has its own bound on steps, so that it leaves reclaim and priority theirs.
        let mut spent = Findings::default();
        spent.move_search = Some(Box::new(search));
        let aim = Aim::Evict(AllowedCauses { moves: true, ..AllowedCauses::default() });
        // Victims that are chosen freely are the fewest, but there may be no places for them all.
        let planned = plan(txn, work, aim, &mut spent).or_else(|| {
            let mut search = spent.move_search.take().filter(|search| search.has_lacked_places)?;
            search.is_node_by_node = true;
            spent.move_search = Some(search);
            spent.renew_steps();
            plan(txn, work, aim, &mut spent)
        });
        findings.effort += spent.effort;
        findings.awaits_budgets |= spent.awaits_budgets;
        findings.retry_by(spent.retry_at);
        planned.filter(|plan| plan.moved().next().is_some())
    })
}

/// The free room, if the work may evict, its limits have room, and it would fit were that room in one piece.
fn room_in_total(state: &State, work: &Work, findings: &mut Findings) -> Option<FreeRoom> {
    if !state.may_preempt(work) || state.breached_limit(work).is_some() {
        return None;
    }
    findings.effort += state.snapshot().partition_size(work.partition_id) / NODES_PER_EFFORT;
    let size: Amount =
        work.members.iter().map(|id| &**state.pending()[*id].pod().shape.requests.actual()).sum();
    Some(state.free_room(work.partition_id, false)).filter(|room| room.has_in_total(&size))
}

/// Runs `trial` without the reservations that only steer the work, whose room it could take if that were in one piece.
fn with_steering_lifted<T>(
    txn: &mut Txn<'_>,
    work: &Work,
    trial: impl FnOnce(&mut Txn<'_>, &Work) -> T,
) -> T {
    let only_steers = |id: &HoldId| {
        let hold = &txn.holds().all[id];
        hold.partition_id == work.partition_id
            && !work.holds.contains(id)
            && !work.passed.contains(id)
            && hold.reservation().is_some_and(|reservation| reservation.firmness == Firmness::Steering)
            && txn.ledger().queues.compare((work.queue, work.priority), (hold.queue, hold.priority)).is_eq()
    };
    let steering: Vec<_> = txn.holds().reservations.iter().copied().filter(only_steers).collect();
    let (txn, mut work) = (&mut txn.checkpoint(), work.clone());
    txn.lift_holds(&steering);
    work.passed.extend(steering);
    trial(txn, &work)
}
