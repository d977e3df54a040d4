//! Whether the victims of a later decision have made an earlier eviction needless.

use bayplan_framework::model::{Name, Uid};
use bayplan_framework::snapshot::NodeView;

use crate::state::{HoldId, HoldPurpose, PodId, State, Txn};

/// Pods that wait together for victims to go, each with the node that is kept for it.
struct Waiter {
    spots: Vec<(PodId, Name)>,
    hold: Option<HoldId>,
}

/// Whether all the work that counts on `victims` keeps its nodes and its quota if those stay, and the `later` ones go.
pub(crate) fn is_needless(txn: &mut Txn<'_>, victims: &[Uid], later: &[Uid]) -> bool {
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
    leaving.retain(|uid| {
        !victims.contains(uid)
            && txn.submission_of(uid).is_some_and(|pod| pod.pod.is_terminating() && !txn.is_stuck(pod))
    });

    let (reservations, txn) = (Vec::from_iter(txn.holds().reservations.clone()), &mut txn.what_if());
    txn.lift_holds(&reservations);
    for uid in &leaving {
        txn.end_pod(uid);
    }
    waiters.iter().all(|waiter| still_has_room(txn, waiter))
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

fn still_has_room(txn: &mut Txn<'_>, Waiter { spots, .. }: &Waiter) -> bool {
    let work =
        spots.first().and_then(|(first, _)| txn.gang_work(*first, spots.iter().map(|(id, _)| *id).collect()));
    work.is_some_and(|work| txn.breached_limit(&work).is_none())
        && spots.iter().all(|(id, node)| {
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
