//! A copy of what the loop knows of pods, nodes and holds, for readers on other threads.

use std::sync::Arc;

use crate::api::{HoldEntry, HoldKind, NodeEntry, PodEntry, PodState, Stats, Submission, Survey};
use crate::apply::Notices;
use crate::queue::SchedulingQueue;
use crate::state::{Entry, Estimate, Hold, Phase, PodId, PodOnNode, State};

/// Looking up a learnt run time costs ten times as much as the rest of a pod's entry, so only so many pods get one.
const MOST_LEARNT_ENDS: usize = 20_000;

/// Copies out what it knows of pods, nodes and holds.
pub(crate) fn survey(
    state: &State,
    scheduling_queue: &SchedulingQueue,
    counts: Stats,
    notices: &Notices,
) -> Survey {
    let queues = &state.ledger().queues;
    let partitions: Vec<_> = queues.partitions().map(|(partition_id, _)| partition_id).collect();
    let entry = |submission: &Submission, entry: &Entry, progress, since| {
        let application = entry.application().map(|id| &state.ledger()[id]);
        PodEntry {
            pod: Arc::clone(&submission.pod),
            application: application.map(|application| Arc::clone(&application.shared)),
            partition: application.and_then(|application| {
                partitions.binary_search(&queues[application.queue].partition_id).ok()
            }),
            workload: submission.workload.clone(),
            user: submission.user.clone(),
            gang: submission.gang.clone(),
            is_node_agent: submission.is_node_agent,
            is_service: submission.is_service,
            names_application: submission.application.is_some(),
            state: progress,
            since,
            place: None,
            estimated_end: None,
            is_end_learnt: false,
        }
    };
    let waiting = |id| {
        let pending = &state.pending()[id];
        let progress = match (&pending.phase, &pending.attempts.last_report) {
            (Phase::Assumed(assumed), _) => PodState::Starting(assumed.node.clone()),
            (_, Some((reason, message, estimate))) => PodState::Waiting {
                reason: *reason,
                message: message.clone(),
                estimated_start: estimate.map(|estimate| estimate.time),
                is_estimate_learnt: estimate.is_some_and(|estimate| estimate.is_learnt),
            },
            (_, None) => PodState::New,
        };
        entry(&pending.submission, &pending.entry, progress, pending.first_seen)
    };
    let mut pods = Vec::with_capacity(state.pending().len() + state.bound().len());
    let mut place_of = scheduling_queue.places_in_line(state);
    pods.extend(state.pending().iter().filter(|(_, pending)| pending.stand_in.is_none()).map(|(id, _)| {
        with_end(PodEntry { place: place_of(id).map(Box::new), ..waiting(id) }, end_of_waiting(state, id))
    }));
    let mut end_of = ends_of_running(state);
    pods.extend(state.bound().iter().map(|bound| {
        let entry = entry(&bound.submission, &bound.entry, PodState::Bound, bound.since);
        with_end(entry, end_of(&state.on_its_node(bound)))
    }));

    let size = |id| Arc::clone(state.pending()[id].pod().shape.requests.charged());
    let hold = |(_, hold): (_, &Hold)| {
        let (first, _) = hold.spots().next()?;
        let estimate = state.holds().estimate_for(&state.pending()[first]);
        let mut spots: Vec<_> =
            hold.pieces().map(|(node, size)| (Arc::clone(size), Some(node.clone()))).collect();
        if spots.is_empty() {
            spots.extend(hold.spots().map(|(id, node)| (size(id), node.cloned())));
        }
        let mut holder = waiting(first);
        holder.pod = state.pod_moved_to(hold).cloned().unwrap_or(holder.pod);
        Some(HoldEntry {
            kind: hold.kind(),
            holder,
            spots,
            estimated_start: estimate.map(|estimate| estimate.time),
            is_estimate_learnt: estimate.is_some_and(|estimate| estimate.is_learnt),
        })
    };
    let nominees =
        state.snapshot().all_nominees().filter_map(|pod| state.pending().id(&pod.uid)).map(|id| HoldEntry {
            kind: HoldKind::Preemption,
            holder: waiting(id),
            spots: vec![(size(id), state.pending()[id].pod().nominated_node.clone())],
            estimated_start: None,
            is_estimate_learnt: false,
        });
    let nodes = partitions.iter().enumerate().flat_map(|(partition, partition_id)| {
        state.snapshot().nodes_in(state.snapshot().partition_nodes(*partition_id)).map(move |node| {
            NodeEntry {
                node: Arc::clone(node.facts()),
                partition,
                is_avoided: state.avoidance().count() > 0 && state.avoidance().avoids(&node.name),
            }
        })
    });
    Survey {
        time: state.now(),
        stats: counts,
        pods,
        nodes: nodes.collect(),
        holds: state.holds().iter().filter_map(hold).chain(nominees).collect(),
        bookings: state.booking_entries(),
        partitions: queues.partitions().map(|(_, partition)| partition.catalog.settings.clone()).collect(),
        flavors: state.settings().flavors.clone(),
        topology_levels: state.settings().gangs.topology_levels.clone(),
        profiles: state.settings().profiles.clone(),
        warnings: notices.warnings().cloned().collect(),
    }
}

fn with_end(entry: PodEntry, end: Option<Estimate>) -> PodEntry {
    PodEntry {
        estimated_end: end.map(|end| end.time),
        is_end_learnt: end.is_some_and(|end| end.is_learnt),
        ..entry
    }
}

fn end_of_waiting(state: &State, id: PodId) -> Option<Estimate> {
    let (.., start) = state.pending()[id].attempts.last_report.as_ref()?;
    let Estimate { time, is_learnt } = (*start)?;
    let is_learnt = is_learnt || state.declared_runtime(id).is_none();
    Some(Estimate { time: time + state.expected_runtime(id)?, is_learnt })
}

fn ends_of_running(state: &State) -> impl FnMut(&PodOnNode<'_>) -> Option<Estimate> {
    let mut left = MOST_LEARNT_ENDS;
    move |pod| {
        if left == 0 {
            let time = state.declared_end(pod).filter(|end| *end > state.now())?;
            return Some(Estimate { time, is_learnt: false });
        }
        let end = state.expected_end(pod)?;
        left -= usize::from(end.is_learnt);
        Some(end)
    }
}
