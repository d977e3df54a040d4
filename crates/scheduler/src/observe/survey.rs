//! A copy of what the loop knows of pods, nodes and holds, for readers on other threads.

use std::sync::Arc;

use crate::api::{HoldEntry, HoldKind, NodeEntry, PodEntry, PodState, Stats, Submission, Survey};
use crate::apply::Notices;
use crate::state::{Entry, Hold, Phase, State};

/// Copies out what it knows of pods, nodes and holds.
pub(crate) fn survey(state: &State, counts: Stats, notices: &Notices) -> Survey {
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
            gang: submission.gang.clone(),
            is_node_agent: submission.is_node_agent,
            state: progress,
            since,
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
    pods.extend(
        state.pending().iter().filter(|(_, pending)| pending.stand_in.is_none()).map(|(id, _)| waiting(id)),
    );
    pods.extend(
        state
            .bound()
            .iter()
            .map(|bound| entry(&bound.submission, &bound.entry, PodState::Bound, bound.since)),
    );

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
