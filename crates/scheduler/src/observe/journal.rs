//! Enters actions and samples in the journal, if there is one.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::{Name, Pod};
use bayplan_objects::QueuePath;
use bayplan_resources::Amount;

use crate::api::{Action, JournalDecision, PartitionSample, PartitionWaits, Record, RecordKind, Sample};
use crate::state::{PartitionInfo, Phase, QueueId, State};

/// A sample keeps only the busiest queues and so many resources, which bounds the memory of a journal.
const MOST_QUEUES: usize = 12;

const MOST_RESOURCES: usize = 8;

/// Enters the actions of the call in progress.
pub(crate) fn journal_actions(state: &State, actions: &[Action]) {
    let Some(journal) = state.journal() else { return };
    let application = |pod: &Pod| Some(&state.ledger()[state.entry_of(&pod.uid)?.application()?].shared);
    let place =
        |pod: &Pod| Some(place_of(state, state.ledger()[state.entry_of(&pod.uid)?.application()?].queue));
    let decision = |pod: &Pod, node: &Name, place: Option<(&Name, &QueuePath)>| {
        let submission = state.submission_of(&pod.uid);
        JournalDecision {
            time: state.now(),
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            node: node.clone(),
            queue: place.map(|(_, queue)| queue.clone()),
            gang: submission.and_then(|submission| Some(submission.gang.as_ref()?.gang.name.clone())),
            workload: submission.and_then(|submission| submission.workload.clone()),
            waited: None,
            eviction: None,
        }
    };
    for action in actions {
        match action {
            Action::Scheduled { pod, node } => {
                let waited = state.now().duration_since(pod.created).unwrap_or_default();
                let place = place(pod);
                journal.note_start(waited, place);
                journal.note(JournalDecision { waited: Some(waited), ..decision(pod, node, place) });
            }
            Action::Evict(evicted) => {
                let (eviction, place) = (Some(evicted.clone()), place(&evicted.victim));
                journal.note(JournalDecision { eviction, ..decision(&evicted.victim, &evicted.node, place) });
            }
            Action::Report(report) => journal.append([Record {
                reference: application(&report.pod)
                    .map(|application| Arc::<str>::from(application.id().clone()).into()),
                message: Some(report.message.clone()),
                ..Record::of(state.now(), RecordKind::PodWaitsInApplication, report.pod.uid.clone())
                    .sized(report.pod.shape.requests.charged())
            }]),
            _ => {}
        }
    }
}

/// Samples the state that has held since the loop was last told the time, if a sample is due by `next`, the time
/// that it is about to be told. With none, the sample is the last.
pub(crate) fn sample(state: &State, next: Option<SystemTime>) {
    let Some(journal) = state.journal().filter(|_| state.is_synced()) else {
        return;
    };
    if next.is_some_and(|next| next <= state.now() || !journal.is_sample_due(next)) {
        return;
    }
    let partitions =
        state.ledger().queues.partitions().map(|(_, partition)| sample_of(state, partition)).collect();
    let (applications, waits) = (state.ledger().application_count(), unfinished_waits(state));
    let sample = Sample { applications, waits, partitions, ..Sample::empty(state.now()) };
    journal.add_sample(sample, next.unwrap_or(state.now()));
}

/// A queue's partition and path.
fn place_of(state: &State, id: QueueId) -> (&Name, &QueuePath) {
    let queues = &state.ledger().queues;
    (&queues[queues[id].partition_id].catalog.settings.name, queues[id].path())
}

fn unfinished_waits(state: &State) -> BTreeMap<Name, PartitionWaits> {
    let mut oldest = BTreeMap::<QueueId, SystemTime>::new();
    for (_, pending) in state.pending().iter() {
        if let Some(application) = pending.entry.application()
            && pending.stand_in.is_none()
            && !matches!(pending.phase, Phase::Assumed(_))
        {
            let created = pending.pod().created;
            let since = oldest.entry(state.ledger()[application].queue).or_insert(created);
            *since = created.min(*since);
        }
    }
    let mut waits = BTreeMap::<_, PartitionWaits>::new();
    for (id, since) in oldest {
        let (partition, queue) = place_of(state, id);
        waits.entry(partition.clone()).or_default().note_waiting(queue, since);
    }
    waits
}

fn sample_of(state: &State, partition: &PartitionInfo) -> PartitionSample {
    let (queues, root) = (&state.ledger().queues, &state.ledger().queues[partition.root]);
    let (usable, totals) = (queues.usable(root.partition_id), root.queue.totals());
    let mut resources: Vec<_> = usable.iter().map(|(name, _)| name.clone()).collect();
    resources.sort_by_key(|name| root.shares.used.get(name) == 0);
    resources.truncate(MOST_RESOURCES);
    let figures =
        |amount: &Amount| resources.iter().map(|name| name.to_base_units(amount.get(name))).collect();
    let leaves = queues
        .iter()
        .map(|(_, queue)| queue)
        .filter(|queue| queue.partition_id == root.partition_id && queue.has_applications());
    let mut leaves: Vec<_> = leaves
        .map(|leaf| (Reverse(leaf.shares.used.dominant_share(&usable)), leaf.path(), &leaf.shares.used))
        .collect();
    leaves.sort_unstable_by_key(|(share, path, _)| (*share, *path));
    PartitionSample {
        name: partition.catalog.settings.name.clone(),
        running: totals.allocated.pods,
        waiting: totals.pending.pods,
        usable: figures(&usable),
        used: figures(&root.shares.used),
        queues: leaves
            .into_iter()
            .take(MOST_QUEUES)
            .map(|(_, path, used)| (path.clone(), figures(used)))
            .collect(),
        resources,
    }
}
