//! Who else waits, and may go first.

use crate::queue::{Blocker, ClassId, SchedulingQueue, SubQueue, order_key};
use crate::state::{PodId, State};

/// A waiting pod that may be tried before the one that is asked about.
#[derive(Clone, Copy, Debug)]
pub(super) struct PodAhead {
    pub(super) id: PodId,
    pub(super) class: ClassId,
    /// Whether order keys alone put it first. Between queues the order depends on shares, which move with each start.
    pub(super) is_surely_ahead: bool,
    /// Whether it is to be tried even if nothing changes.
    pub(super) is_awake: bool,
}

pub(super) fn pods_ahead_of(state: &State, scheduling_queue: &SchedulingQueue, id: PodId) -> Vec<PodAhead> {
    let partition_of = |id: PodId| {
        Some(
            state.ledger().queues[state.ledger()[state.pending()[id].entry.application()?].queue]
                .partition_id,
        )
    };
    let (order_key, Some(scope)) = order_key(state, id) else { return Vec::new() };
    let (partition_id, class) = (partition_of(id), scheduling_queue.class_of(id));
    let gang_class = class.filter(|class| scheduling_queue.gang_of(*class).is_some());
    let pod_ahead = |other: PodId| {
        let queued = scheduling_queue.queued_pod(other)?;
        let (sub_queue, is_in_turn) = (
            scheduling_queue.sub_queue(queued.class),
            scheduling_queue.takes_turns_with(queued.class, &scope),
        );
        let is_out = matches!(sub_queue, SubQueue::Gated { .. } | SubQueue::Blocked(Blocker::Gang(_)))
            || Some(queued.class) == gang_class;
        (!is_out
            && other != id
            && if is_in_turn { queued.order_key < order_key } else { partition_of(other) == partition_id })
        .then_some(PodAhead {
            id: other,
            class: queued.class,
            is_surely_ahead: is_in_turn,
            is_awake: matches!(sub_queue, SubQueue::Active | SubQueue::Backoff(_)),
        })
    };
    state.pending().iter().filter_map(|(other, _)| pod_ahead(other)).collect()
}

/// Keeps the first `count` pods by their order keys, and sorts them.
pub(super) fn put_in_turn(scheduling_queue: &SchedulingQueue, pods_ahead: &mut Vec<PodAhead>, count: usize) {
    let order_key =
        |pod_ahead: &PodAhead| scheduling_queue.queued_pod(pod_ahead.id).map(|queued| &queued.order_key);
    if pods_ahead.len() > count {
        pods_ahead.select_nth_unstable_by_key(count, order_key);
        pods_ahead.truncate(count);
    }
    pods_ahead.sort_unstable_by_key(order_key);
}

/// The pod that a strict queue has this one wait for.
pub(super) fn first_in_strict_queue(
    state: &State,
    scheduling_queue: &SchedulingQueue,
    id: PodId,
) -> Option<PodId> {
    let first = scheduling_queue
        .class_of(id)
        .and_then(|class| scheduling_queue.gang_class(scheduling_queue.gang_of(class)?));
    let (order_key, scope) = order_key(state, first.map_or(id, |(_, head)| head));
    scheduling_queue.first_in_strict_queue(&order_key, &scope?)
}
