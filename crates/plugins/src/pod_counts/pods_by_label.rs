//! Finding, among many pods, the few that a new selector may match.

use bayplan_framework::model::{Name, Requirement};
use bayplan_framework::snapshot::{PlacedId, PlacedPod, Snapshot};
use foldhash::{HashMap, HashSet};

use super::selector_index::required_values;

/// The placed pods by the values of those labels that selectors have asked about. Other labels, and so
/// clusters without such selectors, cost nothing.
#[derive(Default)]
pub(super) struct PodsByLabel(HashMap<Name, Values>);

type Values = HashMap<Name, HashSet<PlacedId>>;

impl PodsByLabel {
    /// The pods that may meet `requirements`, each once, in no particular order.
    pub(super) fn candidates<'a>(
        &mut self,
        snapshot: &'a Snapshot,
        requirements: impl Iterator<Item = &'a Requirement> + Clone,
    ) -> Vec<PlacedPod<'a>> {
        for (key, _) in required_values(requirements.clone()).filter(|(_, values)| !values.is_empty()) {
            self.0.entry(key.clone()).or_insert_with(|| {
                let mut values = Values::default();
                snapshot.pods().for_each(|pod| insert_by_value(&mut values, key, pod));
                values
            });
        }
        let with = |(key, values): (&Name, &[Name])| -> Vec<&HashSet<PlacedId>> {
            let distinct = values.iter().enumerate().filter(|(at, value)| !values[..*at].contains(value));
            distinct.filter_map(|(_, value)| self.0.get(key)?.get(value)).collect()
        };
        match required_values(requirements)
            .map(with)
            .min_by_key(|sets| sets.iter().map(|pods| pods.len()).sum::<usize>())
        {
            Some(sets) => sets.into_iter().flatten().filter_map(|id| snapshot.placed(*id)).collect(),
            None => snapshot.pods().collect(),
        }
    }

    pub(super) fn insert(&mut self, pod: PlacedPod<'_>) {
        for (key, values) in &mut self.0 {
            insert_by_value(values, key, pod);
        }
    }

    pub(super) fn remove(&mut self, pod: PlacedPod<'_>) {
        for (key, values) in &mut self.0 {
            if let Some(value) = pod.labels.get(key)
                && values.get_mut(value).is_some_and(|pods| pods.remove(&pod.id()) && pods.is_empty())
            {
                values.remove(value);
            }
        }
    }
}

fn insert_by_value(values: &mut Values, key: &Name, pod: PlacedPod<'_>) {
    if let Some(value) = pod.labels.get(key) {
        values.entry(value.clone()).or_default().insert(pod.id());
    }
}
