//! Reservations: work that has waited holds room as it frees up, where that is soonest.

mod firmness;
mod outlook;

use std::time::{Duration, SystemTime};

use bayplan_framework::internal::SnapshotExt;
use bayplan_framework::model::Name;

pub(crate) use self::firmness::reservation_delay;
use self::firmness::{firmness_of, next_review};
use self::outlook::Outlook;
use super::decision::{
    Decision, Findings, HoldChange, NewReservation, NextReservation, Shortage, WaitDecision,
};
use super::plan::{Aim, Plan, plan};
use super::preempt::is_search_backing_off;
use crate::api::{HoldKind, LONGEST_DELAY};
use crate::queue::{REPLAN_WITHIN, SchedulingQueue, response_ratio};
use crate::state::{
    Estimate, Firmness, HoldId, PodId, Reservation, Seniority, State, Txn, Work, pause_for_each,
};

/// The time until a lapse doubles with each lapse, so it must not start at zero.
const SHORTEST_LAPSE: Duration = Duration::from_secs(1);

/// Under a long backlog each start frees a place for a new reservation, so plans are rate-limited. They may run ahead
/// of the limit by this much.
const BURST: Duration = Duration::from_secs(1);

/// Each unit of a plan's effort puts the next plan off by this much.
const DELAY_PER_EFFORT: Duration = Duration::from_millis(3);

/// A reservation is planned again no sooner than this after its last plan, for each node beyond so many.
const REST_PER_NODE: Duration = Duration::from_millis(50);
const NODES_WITHOUT_REST: usize = 256;

/// Has work that cannot start hold room, or hold it in a better place, if it may. Work that a limit keeps waiting
/// holds its part of that limit, and leaves the nodes to others.
pub(super) fn reserve_or_wait(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    work: &Work,
    shortage: Shortage,
    findings: &mut Findings,
) -> Decision {
    match reserve(txn, scheduling_queue, work, matches!(shortage, Shortage::Limit(_)), findings) {
        Ok(reservation) => Decision::Reserve(Box::new(reservation), shortage),
        Err(change) => Decision::Wait(WaitDecision::ForRoom(shortage, change)),
    }
}

fn reserve(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    work: &Work,
    is_limited: bool,
    findings: &mut Findings,
) -> Result<NewReservation, HoldChange> {
    if !work.holds.iter().all(|id| txn.holds().reservations.contains(id)) {
        // The room of a preemption or member hold is free and is not enough, so the work starts afresh.
        findings.retry_by(Some(txn.now()));
        return Err(HoldChange { release: work.holds.to_vec(), next: None });
    }
    let current = work.holds.iter().find_map(|id| Some((*id, txn.holds().get(*id)?.reservation()?.clone())));
    let (held, current) = current.unzip();
    let release = |next| HoldChange { release: held.into_iter().collect(), next };
    let is_extra = match &current {
        Some(_) if !txn.settings().reservations.enabled => return Err(release(None)),
        // Holders that do nothing but wake one another must not keep a step from ending.
        Some(reservation)
            if reservation.planned_at_progress == scheduling_queue.progress()
                && reservation.review_at.is_none_or(|due| due > txn.now()) =>
        {
            findings.retry_by(reservation.review_at);
            return Err(lapse(txn, work, reservation, findings)
                .map(|lapse| release(Some(lapse)))
                .unwrap_or_default());
        }
        Some(reservation) => reservation.is_extra,
        None if is_due(txn, scheduling_queue, work, findings) => check_caps(txn, scheduling_queue, work)?,
        None => return Err(HoldChange::default()),
    };
    // Work whose turn it is would lose that to its juniors, and plans have a rate limit of their own.
    if current.is_some() && is_search_backing_off(txn, work, findings) {
        return Err(HoldChange::default());
    }
    // Room that is idle for a holder would be lost while that waited its turn.
    let is_pressing = current.is_none() && (work.is_urgent || scheduling_queue.had_reservation(work));
    if let Some(turn) = turn_to_plan(txn, scheduling_queue, current.as_ref()).filter(|_| !is_pressing) {
        findings.retry_by(Some(turn));
        let next = current.is_none().then_some(NextReservation::InTurn { is_first: true });
        return Err(HoldChange { release: Vec::new(), next });
    }
    let effort = findings.effort;
    let plan = plan(txn, work, Aim::Wait, findings);
    let delay = pause_for_each(DELAY_PER_EFFORT, findings.effort - effort);
    findings.planning_delay = Some(delay.min(BURST + txn.settings().max_backoff));
    let is_seniors = |(_, node): &(PodId, Name)| SchedulingQueue::has_passed_senior_on(txn, work, node);
    match plan {
        Some(plan) if current.is_none() && plan.spots.iter().any(is_seniors) => {
            Err(release(Some(NextReservation::InTurn { is_first: true })))
        }
        Some(plan) => {
            let mut new =
                reservation_from(txn, scheduling_queue, work, &plan, is_limited, current.as_ref(), findings)?;
            new.reservation.is_extra = is_extra;
            Ok(new)
        }
        None if is_crowded_out(txn, work, findings) => {
            Err(release(Some(NextReservation::InTurn { is_first: true })))
        }
        None => {
            // Room that is kept for a preemptor is in the way only until that has started.
            let may_pass =
                !txn.holds().preemptions.is_empty() || txn.snapshot().all_nominees().next().is_some();
            let until =
                txn.now() + if may_pass { txn.settings().max_backoff } else { txn.settings().sweep_after };
            findings.retry_by(Some(until));
            Err(release(Some(NextReservation::AfterChange(until))))
        }
    }
}

/// Whether the caps leave the work a place, counting only the holders that it does not outrank. If so, whether
/// that is an [extra](Reservation::is_extra) one.
fn check_caps(state: &State, scheduling_queue: &SchedulingQueue, work: &Work) -> Result<bool, HoldChange> {
    let (size, _) = state.size_of(work);
    if !state.is_within_caps(work.partition_id, &[], Some(&size)) {
        return Err(HoldChange::default());
    }
    let mut holders = state.reservations_in(work.partition_id);
    holders.retain(|(seniority, id)| {
        let other = &state.holds().all[id];
        let rank = state.ledger().queues.compare((work.queue, work.priority), (other.queue, other.priority));
        let is_more_urgent = work.priority == other.priority && work.is_urgent && !seniority.is_urgent();
        (rank.is_le() || work.priority <= other.priority) && !is_more_urgent
    });
    let is_first = scheduling_queue
        .first_reservation_waiter(work.partition_id)
        .is_none_or(|first| *first >= state.seniority(work));
    if is_first && state.is_within_caps(work.partition_id, &holders, Some(&size)) {
        return Ok(false);
    }
    if state.may_hold_extra(work, &size) {
        return Ok(true);
    }
    Err(HoldChange { release: Vec::new(), next: Some(NextReservation::InTurn { is_first }) })
}

/// If a reservation has waited for a service for too long: when the work may make another.
fn lapse(
    state: &State,
    work: &Work,
    reservation: &Reservation,
    findings: &mut Findings,
) -> Option<NextReservation> {
    if !reservation.awaits_service {
        return None;
    }
    let (lapses, first) = (
        state.pending()[work.head].attempts.reservation_backoff.lapses,
        state.settings().reservations.lapse_after,
    );
    let allowed =
        |lapses| first.max(SHORTEST_LAPSE).saturating_mul(2_u32.saturating_pow(lapses)).min(LONGEST_DELAY);
    let due = reservation.progressed + allowed(lapses);
    if due > state.now() {
        findings.retry_by(Some(due));
        return None;
    }
    let until = state.now() + allowed(lapses + 1);
    findings.retry_by(Some(until));
    Some(NextReservation::AfterLapse(until))
}

/// Whether the work has waited long enough, and has a chance.
fn is_due(state: &State, scheduling_queue: &SchedulingQueue, work: &Work, findings: &mut Findings) -> bool {
    let (settings, head) = (&state.settings().reservations, &state.pending()[work.head]);
    if !settings.enabled || work.asks_extenders || head.pod().nominated_node.is_some() {
        return false;
    }
    let hopeless = head
        .attempts
        .reservation_backoff
        .never_fits_at
        .filter(|(facts, _)| state.snapshot().facts_unchanged_since(*facts));
    let waits =
        head.attempts.reservation_backoff.rests_until.into_iter().chain(hopeless.map(|(_, until)| until));
    let has_held =
        scheduling_queue.had_reservation(work) || head.submission.earlier_hold == Some(HoldKind::Steering);
    let delay = if has_held { Duration::ZERO } else { reservation_delay(state, work) };
    let due = waits.fold(head.first_seen + delay, SystemTime::max);
    findings.retry_by(Some(due).filter(|due| *due > state.now()));
    due <= state.now()
}

/// When a plan may next be made, unless that is now. One that only improves on `current` gives way to others.
fn turn_to_plan(
    state: &State,
    scheduling_queue: &SchedulingQueue,
    current: Option<&Reservation>,
) -> Option<SystemTime> {
    let busy_until = scheduling_queue.planning_busy_until()?;
    let turn = match current {
        Some(current) => {
            // In a large cluster some pod is always ending, and each end might be a better place.
            let rest = pause_for_each(
                REST_PER_NODE,
                state.snapshot().node_count().saturating_sub(NODES_WITHOUT_REST),
            );
            let rested = current.review_at.into_iter().fold(current.planned + rest, SystemTime::min);
            busy_until.checked_sub(BURST / 2)?.max(rested).min(current.planned + REPLAN_WITHIN)
        }
        None => busy_until.checked_sub(BURST)?,
    };
    (turn > state.now()).then_some(turn)
}

fn reservation_from(
    state: &State,
    scheduling_queue: &SchedulingQueue,
    work: &Work,
    plan: &Plan,
    is_limited: bool,
    former: Option<&Reservation>,
    findings: &mut Findings,
) -> Result<NewReservation, HoldChange> {
    let (outlook, in_way, now) = (Outlook::of(state, work, plan), plan.victim_count(), state.now());
    let was = former.map_or(Firmness::Steering, |former| former.firmness);
    let firmness = firmness_of(state, scheduling_queue, work, &outlook, was);
    let spot = |(id, node): &(PodId, Name)| Some((*id, state.snapshot().node_named(node)?.id()));
    let spots: Vec<_> = plan.spots.iter().filter(|_| !state.bookings().is_empty()).filter_map(spot).collect();
    let estimate = outlook
        .start()
        .map(|start| Estimate { time: state.start_despite_bookings(&spots, start.time), ..start });
    let announced = former.and_then(|former| former.announced);
    let stalled = former.filter(|former| former.awaits_service && former.fewest <= in_way);
    let reservation = Reservation {
        head: state.pending()[work.head].pod().uid.clone(),
        seniority: state.seniority(work),
        firmness,
        is_extra: false,
        start: outlook.declared_start(),
        idle_until: outlook.idle_until(firmness, now),
        announced: estimate.map(|new| announced.filter(|old| old.is_close_to(new, now)).unwrap_or(new)),
        awaits_service: outlook.awaits_service(),
        fewest: stalled.map_or(in_way, |stalled| stalled.fewest),
        progressed: stalled.map_or(now, |stalled| stalled.progressed),
        planned: now,
        review_at: next_review(state, work, firmness, &outlook),
        planned_at_progress: scheduling_queue.progress(),
    };
    if let Some(lapse) = lapse(state, work, &reservation, findings) {
        return Err(HoldChange { release: work.holds.to_vec(), next: Some(lapse) });
    }
    findings.retry_by(reservation.review_at);
    // Its next turn moves a holder that has become overdue to the front of a queue that goes by response ratio.
    let has_become_overdue = matches!(firmness, Firmness::Overdue(_)) && firmness != was;
    findings.retry_by(Some(now).filter(|_| has_become_overdue && response_ratio(state, work.head).is_some()));
    // A learnt end moves a little at every look, and that is not worth waking anyone.
    let is_later = |former: &Reservation| {
        let idle = |reservation: &Reservation| reservation.idle_until?.duration_since(now).ok();
        reservation.start > former.start || idle(&reservation) > idle(former).map(|idle| idle + idle / 10)
    };
    // The plan has found room that the attempt missed.
    findings.retry_by(Some(state.now()).filter(|_| in_way == 0 && former.is_none() && !is_limited));
    // As a holder it passes the reservations of its juniors, which may be all that has kept it from starting.
    let is_junior = |(seniority, id): &(Seniority, HoldId)| {
        *seniority > reservation.seniority && !work.passed.contains(id)
    };
    let passes_more = former.is_none() && state.reservations_in(work.partition_id).iter().any(is_junior);
    findings.retry_by(passes_more.then_some(now));
    Ok(NewReservation {
        places: plan.spots.iter().map(|(id, node)| (*id, (!is_limited).then(|| node.clone()))).collect(),
        has_new_estimate: former.map(|former| former.announced) != Some(reservation.announced),
        lends_longer: former.is_some_and(is_later) && state.settings().reservations.backfill,
        reservation,
    })
}

/// Whether there would be a plan but for what others hold.
fn is_crowded_out(txn: &mut Txn<'_>, work: &Work, findings: &mut Findings) -> bool {
    let is_other =
        |id: &&HoldId| txn.holds().all[id].partition_id == work.partition_id && !work.holds.contains(id);
    let others: Vec<_> = txn.holds().reservations.iter().filter(is_other).copied().collect();
    let (mut alone, txn) = (work.clone(), &mut txn.checkpoint());
    txn.lift_holds(&others);
    alone.passed.extend(&others);
    !others.is_empty() && plan(txn, &alone, Aim::Wait, findings).is_some()
}
