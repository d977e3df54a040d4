//! Whether the victims of a later decision have made an earlier eviction needless.

use bayplan_framework::model::{Name, Uid};
use bayplan_framework::snapshot::NodeView;

use super::decision::Findings;
use super::fit::try_start;
use super::plan::MOST_MEMBERS;
use crate::queue::SchedulingQueue;
use crate::state::{HoldId, HoldPurpose, PodId, State, Txn, Work};

/// Pods that wait together for victims to go, each with the node that is kept for it.
struct Waiter {
    spots: Vec<(PodId, Name)>,
    hold: Option<HoldId>,
}

/// Other nodes for the pods of a hold.
pub(crate) struct NewSpots {
    pub(crate) hold: HoldId,
    pub(crate) spots: Vec<(PodId, Name)>,
}

/// The pods that are to go, other than those that might stay.
#[derive(Clone, Copy, Default)]
pub(crate) struct OtherVictims<'a> {
    /// Work may count on these where it is.
    pub(crate) later: &'a [Uid],
    /// Work may move to the room that these leave.
    pub(crate) elsewhere: &'a [Uid],
}

/// `Some` if all the work that counts on `victims` has nodes and quota though those stay. It lists the work that has to
/// move for that.
pub(crate) fn room_without(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    victims: &[Uid],
    OtherVictims { later, elsewhere }: OtherVictims<'_>,
) -> Option<Vec<NewSpots>> {
    let waiters = waiters_for(txn, victims);
    let awaited = waiters.iter().filter_map(|waiter| match &txn.holds().get(waiter.hold?)?.purpose {
        HoldPurpose::Preemption(awaited, _) => Some(awaited),
        _ => None,
    });
    let nodes = waiters
        .iter()
        .flat_map(|waiter| &waiter.spots)
        .filter_map(|(_, node)| txn.snapshot().node_named(node));
    let beside = nodes.flat_map(NodeView::pods).map(|pod| pod.uid.clone());
    let mut leaving: Vec<_> = awaited.flatten().chain(later).cloned().chain(beside).collect();
    leaving.sort_unstable();
    leaving.dedup();
    let is_leaving = |state: &State, uid: &Uid| {
        !victims.contains(uid)
            && state.submission_of(uid).is_some_and(|pod| pod.pod.is_terminating() && !state.is_stuck(pod))
    };
    leaving.retain(|uid| is_leaving(txn, uid));

    let txn = &mut txn.what_if();
    for uid in &leaving {
        txn.end_pod(uid);
    }
    let mut displaced = Vec::new();
    for waiter in &waiters {
        if !still_has_room(txn, scheduling_queue, waiter) {
            displaced.push((waiter.hold.filter(|_| !elsewhere.is_empty())?, waiter));
        }
    }
    for uid in elsewhere.iter().filter(|uid| !displaced.is_empty() && leaving.binary_search(uid).is_err()) {
        if is_leaving(txn, uid) {
            txn.end_pod(uid);
        }
    }
    let moved = |(hold, waiter)| Some(NewSpots { hold, spots: assign_anew(txn, waiter)? });
    displaced.into_iter().map(moved).collect()
}

fn waiters_for(state: &State, victims: &[Uid]) -> Vec<Waiter> {
    let mut nodes: Vec<_> = victims.iter().filter_map(|uid| Some(state.on_node(uid)?.node)).collect();
    nodes.sort_unstable();
    nodes.dedup();
    let mut holds: Vec<_> = nodes.iter().flat_map(|node| state.holds().on(node)).collect();
    holds.sort_unstable();
    holds.dedup();
    let holders = holds.into_iter().filter(|id| state.holds().preemptions.contains(id)).map(|id| {
        let spots = state.holds().all[&id].spots().filter_map(|(pod, node)| Some((pod, node?.clone())));
        Waiter { spots: spots.collect(), hold: Some(id) }
    });
    let nominees = nodes.iter().flat_map(|node| {
        let ids =
            state.snapshot().nominees(node).iter().filter_map(|nominee| state.pending().id(&nominee.uid));
        ids.map(|id| Waiter { spots: vec![(id, Name::clone(node))], hold: None })
    });
    holders.chain(nominees).collect()
}

fn work_of(state: &State, Waiter { spots, .. }: &Waiter) -> Option<Work> {
    state.gang_work(spots.first()?.0, spots.iter().map(|(id, _)| *id).collect())
}

fn still_has_room(txn: &mut Txn<'_>, scheduling_queue: &SchedulingQueue, waiter: &Waiter) -> bool {
    let Some(work) = work_of(txn, waiter).filter(|work| txn.breached_limit(work).is_none()) else {
        return false;
    };
    // A plan's hold passes every reservation, but a nominee does not.
    let mut yielding = scheduling_queue.passable(txn, &work).yielding;
    yielding.retain(|id| txn.holds().reservations.contains(id));
    let txn = &mut txn.checkpoint();
    txn.lift_holds(&yielding);
    waiter.spots.iter().all(|(id, node)| {
        let (Some(member), Some(node)) =
            (txn.single_pod_work(*id), txn.snapshot().node_named(node).map(NodeView::id))
        else {
            return false;
        };
        let txn = &mut txn.checkpoint();
        txn.lift_holds_of(&member);
        // An extender may have named the victims.
        !member.asks_extenders
            && txn.may_preempt(&member)
            && txn.start_cycle(*id).is_ok_and(|mut cycle| txn.admits(&mut cycle, node))
    })
}

/// Assigns the pods of a small hold to any nodes that have room, and returns those.
fn assign_anew(txn: &mut Txn<'_>, waiter: &Waiter) -> Option<Vec<(PodId, Name)>> {
    let mut work =
        work_of(txn, waiter).filter(|work| work.members.len() <= MOST_MEMBERS && !work.asks_extenders)?;
    work.is_minimum = txn.gangs().forming(&txn.pending()[work.head].submission).is_some();
    txn.lift_holds_of(&work);
    let mut trial = txn.checkpoint();
    try_start(&mut trial, &work, &mut Findings::default()).ok()?;
    // The search may have chosen other members of the gang.
    let spot_of = |(id, _): &(PodId, Name)| {
        Some((*id, trial.assignments().find(|assignment| assignment.id == *id)?.node.clone()))
    };
    let spots = waiter.spots.iter().map(spot_of).collect();
    trial.keep();
    spots
}
