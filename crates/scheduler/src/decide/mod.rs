//! Decides what to do about one piece of work, and returns that as a value.
//!
//! It owns nothing, emits no action and parks nothing. Whatever it tries is tried in a [`Txn`]. `fit` looks for free
//! room, `preempt` for victims and `reserve` for room to wait for.

mod arrange;
mod bookings;
mod choices;
mod decision;
mod domains;
mod extenders;
mod extras;
mod fit;
mod held_room;
mod members;
mod moves;
mod needless;
mod overtake;
mod plan;
mod preempt;
mod reserve;
mod victims;

use std::sync::Arc;

use bayplan_framework::engine::{Cycle, Failure, Rejection};
use bayplan_framework::internal::CycleExt;
use bayplan_framework::snapshot::PartitionId;

pub(crate) use self::bookings::plan_clearing;
use self::decision::NODES_PER_EFFORT;
pub(crate) use self::decision::{
    Decided, Decision, EvictionUnit, ExtendedRejection, ExtenderQuestion, Findings, HoldChange,
    NewReservation, NextReservation, NoNodes, PlannedEviction, PlannedPreemption, Preemption, Shortage,
    WaitDecision,
};
pub(crate) use self::domains::domains_to_clear;
use self::extenders::room_with_extenders;
use self::extras::{Lookahead, look_ahead};
pub(crate) use self::fit::{FitError, find_room, try_start};
pub(crate) use self::held_room::{HeldRoom, holder_in_the_way};
pub(crate) use self::moves::pods_to_make_movable;
pub(crate) use self::needless::{NewSpots, OtherVictims, room_without};
pub(crate) use self::overtake::overtaking_work;
pub(crate) use self::plan::{Aim, plan, plan_trim};
use self::preempt::{Victims, choose_candidate, evict_by_plan, obstacle_to_reclaim, seek_victims};
pub(crate) use self::preempt::{awaits_only, eviction_for, eviction_prospects, plan_by_priority};
pub(crate) use self::reserve::reservation_delay;
use self::reserve::reserve_or_wait;
use crate::api::{Plans, Reply, sentence};
use crate::queue::{self, CapacityWatch, SchedulingQueue};
use crate::state::{ChangeCursor, RoomLimit, State, Txn, Work};

/// The work whose turn it is.
#[derive(Debug)]
pub(crate) struct Turn {
    pub(crate) work: Work,
    /// What the extenders have said since its last attempt, and when they were asked.
    pub(crate) reply: Option<(Reply, ChangeCursor)>,
}

/// Starts the work if there is room. If not, makes room for it, reserves room for it, or has it wait.
pub(crate) fn decide(
    mut txn: Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    Turn { mut work, reply }: Turn,
) -> Decided {
    let mut findings = Findings::default();
    let room = if work.asks_extenders || reply.is_some() {
        room_with_extenders(&mut txn, scheduling_queue, &work, reply, &mut findings)
    } else if let Some(lookahead) = look_ahead(&mut txn, scheduling_queue, &mut work, &mut findings) {
        match lookahead {
            Lookahead::Assigned => Ok(Vec::new()),
            Lookahead::Planned(plan) => Err(Decision::Preempt(Preemption::WithExtras(Box::new(plan)))),
        }
    } else {
        find_room(&mut txn, scheduling_queue, &mut work, &mut findings)
            .map_err(|error| fall_back(&mut txn, scheduling_queue, &work, error, &mut findings))
    };
    let decision = match room {
        Ok(_) if txn.settings().is_shadow => Decision::Wait(WaitDecision::ForOtherScheduler(txn.unassign())),
        Ok(lenders) => Decision::Start { assignments: txn.commit(), lenders },
        Err(decision) => decision,
    };
    Decided { work, decision, findings }
}

/// What is to be done for work that has found no free room.
fn fall_back(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    work: &Work,
    error: FitError,
    findings: &mut Findings,
) -> Decision {
    findings.found_no_room = true;
    findings.failed_reclaim = scheduling_queue.failed_reclaim_like(txn, work).cloned();
    match error {
        FitError::Limit(quota) => match evict_by_plan(txn, work, true, findings) {
            Some(room) => room.into_decision(Shortage::Limit(quota)),
            None => reserve_or_wait(txn, scheduling_queue, work, Shortage::Limit(quota), findings),
        },
        FitError::Nodes(failed, placed) => lack_nodes(txn, scheduling_queue, work, *failed, placed, findings),
        FitError::Refused(rejection) => Decision::Wait(WaitDecision::Refused(rejection)),
        FitError::PluginError(error) => Decision::Wait(WaitDecision::PluginError(error)),
    }
}

/// `placed` members had found a node before the pod of `cycle` found none.
fn lack_nodes(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    work: &Work,
    (cycle, mut rejection): (Cycle, Rejection),
    placed: usize,
    findings: &mut Findings,
) -> Decision {
    let (room, message, applies_to_class) = match seek_victims(txn, work, &cycle, &mut rejection, findings) {
        Victims::Offered(candidates) => {
            return choose_candidate(txn, work, rejection, Plans { candidates, extender_result: None });
        }
        Victims::Planned(room) => (Some(room), rejection.message().to_owned(), false),
        Victims::None { message, applies_to_class } => (None, message, applies_to_class),
    };
    // Free room is not all that work under a room limit waits for.
    let room_limits = txn.room_limits(work);
    let may_watch = room.is_none() && room_limits.is_empty() && (work.is_minimum || !work.holds.is_empty());
    let capacity_watch =
        may_watch.then(|| queue::capacity_watch(txn, work, cycle.pod(), &rejection, placed)).flatten();
    findings.effort += capacity_watch.as_ref().map_or(0, |_| rejection.resolvable().len() / NODES_PER_EFFORT);
    let could_pods_help = (!rejection.resolvable().is_empty() || placed > 0 || txn.keeps_to_domains(work))
        && capacity_watch.as_ref().is_none_or(CapacityWatch::could_ever_fit);
    let hint = hint_of_other_partition(txn, work, &cycle, &rejection);
    let mut note = room_limits_in_words(txn, work, &room_limits) + &txn.bookings_in_words(work);
    if room.is_none()
        && let Some(holder) = holder_in_the_way(txn, work, HeldRoom::Idle, findings)
    {
        note = format!(" {holder}{note}");
    }
    note.extend(
        (room.is_none() && could_pods_help).then(|| obstacle_to_reclaim(txn, work, findings)).flatten(),
    );
    let shortage = Shortage::Nodes(Box::new(NoNodes {
        rejection,
        message,
        note,
        hint,
        placed,
        failed: cycle.pod().uid.clone(),
        applies_to_class,
        capacity_watch,
        room_limits,
    }));
    match room {
        Some(room) => room.into_decision(shortage),
        None if could_pods_help || !work.holds.is_empty() => {
            let mut decision = reserve_or_wait(txn, scheduling_queue, work, shortage, findings);
            // A single pod watches only as a holder, which it has now become.
            if let Decision::Reserve(_, Shortage::Nodes(no_nodes)) = &mut decision
                && !may_watch
                && no_nodes.room_limits.is_empty()
            {
                no_nodes.capacity_watch =
                    queue::capacity_watch(txn, work, cycle.pod(), &no_nodes.rejection, placed);
            }
            decision
        }
        None => Decision::Wait(WaitDecision::ForRoom(shortage, HoldChange::default())),
    }
}

/// A sentence on each of the room limits that keep the work off some nodes.
pub(crate) fn room_limits_in_words(state: &State, work: &Work, limits: &[RoomLimit]) -> String {
    limits
        .iter()
        .map(|limit| format!(" {}", sentence(&state.describe_room_limit(limit, work))))
        .collect::<Vec<_>>()
        .concat()
}

/// What the message adds if no node of the work's partition could ever suit it, and one of another could.
pub(crate) fn hint_of_other_partition(
    txn: &mut Txn<'_>,
    work: &Work,
    failed: &Cycle,
    rejection: &Rejection,
) -> Option<String> {
    let routes = &txn.ledger().queues.routes;
    if routes.is_empty() || !rejection.resolvable().is_empty() || txn.keeps_to_domains(work) {
        return None;
    }
    let others: Vec<_> = routes
        .iter()
        .copied()
        .chain([PartitionId::default()])
        .filter(|partition_id| *partition_id != work.partition_id)
        .collect();
    let txn = &mut txn.what_if();
    let suitable = others.into_iter().find(|partition_id| {
        Cycle::new(Arc::clone(failed.profile()), Arc::clone(failed.pod())).is_ok_and(|mut cycle| {
            cycle.set_partition(*partition_id);
            match txn.feasible_ids(&mut cycle) {
                Ok(_) => true,
                Err(Failure::Rejected(rejection)) => !rejection.resolvable().is_empty(),
                Err(Failure::Error(_)) => false,
            }
        })
    });

    let [current, other] = [work.partition_id, suitable?]
        .map(|partition_id| &txn.ledger().queues[partition_id].catalog.settings.name);
    Some(format!(
        " It is in partition {current}, and nodes of partition {other} would suit it; to go there, give it the label bayplan.io/partition={other}."
    ))
}
