//! What was done to pods, and the ways to write that down for an assertion.

use std::time::SystemTime;

use bayplan_framework::model::Name;

pub(super) enum Entry {
    /// The scheduler sent a bind to this node.
    BindSent(Name),
    BindStored,
    BindRefused,
    Evicted,
    /// It would have been evicted, but this is a dry run.
    Spared,
    Failed,
}

/// What has happened since `step`, `settle` or `run` last returned.
#[derive(Default)]
pub(crate) struct Transcript(Vec<(SystemTime, Name, Entry)>);

impl Transcript {
    pub(super) fn push(&mut self, now: SystemTime, pod: &str, entry: Entry) {
        self.0.push((now, pod.into(), entry));
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// The scheduler's actions in order, as `evict a, b -> n0`.
    pub(crate) fn actions(&self) -> String {
        actions(&self.0)
    }

    /// The scheduler's actions with their times, as `0s: evict a, evict b; 5s: c -> n0`.
    pub(crate) fn timeline(&self) -> String {
        let instants = self.0.chunk_by(|(first, ..), (second, ..)| first == second).filter_map(|entries| {
            let second = entries[0].0.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs();
            Some(actions(entries)).filter(|text| !text.is_empty()).map(|text| format!("{second}s: {text}"))
        });
        instants.collect::<Vec<_>>().join("; ")
    }

    /// The pods whose binds reached the API server, in order, as `b a`.
    pub(crate) fn binds(&self) -> String {
        let binds =
            self.0.iter().filter(|(.., entry)| matches!(entry, Entry::BindStored | Entry::BindRefused));
        binds.map(|(_, pod, _)| pod.as_str()).collect::<Vec<_>>().join(" ")
    }

    /// The pods that were bound, evicted or failed, sorted, as `a b evict:c fail:d`.
    pub(crate) fn affected(&self) -> String {
        let pods = self.0.iter().filter_map(|(_, pod, entry)| match entry {
            Entry::BindStored => Some(pod.to_string()),
            Entry::Evicted => Some(format!("evict:{pod}")),
            Entry::Failed => Some(format!("fail:{pod}")),
            Entry::BindSent(_) | Entry::BindRefused | Entry::Spared => None,
        });
        let mut pods: Vec<_> = pods.collect();
        pods.sort();
        pods.join(" ")
    }
}

fn actions(entries: &[(SystemTime, Name, Entry)]) -> String {
    let actions = entries.iter().filter_map(|(_, pod, entry)| match entry {
        Entry::BindSent(node) => Some(format!("{pod} -> {node}")),
        Entry::Evicted => Some(format!("evict {pod}")),
        Entry::Spared => Some(format!("spare {pod}")),
        Entry::Failed => Some(format!("fail {pod}")),
        Entry::BindStored | Entry::BindRefused => None,
    });
    actions.collect::<Vec<_>>().join(", ")
}
