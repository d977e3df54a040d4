//! Finding, among many pods, the few that a new selector may match.

use bayplan_framework::model::{Name, Requirement};
use bayplan_framework::snapshot::{PlacedId, PlacedPod, Snapshot};
use foldhash::{HashMap, HashSet};

use super::query::{Query, distinct};

/// If its labels leave a query more pods than this, those of its namespaces may be fewer.
const FEW_PODS: usize = 256;

/// The placed pods by the values of those labels that selectors have asked about. Other labels, and so
/// clusters without such selectors, cost nothing.
#[derive(Default)]
pub(super) struct PodsByLabel {
    by_label: HashMap<Name, Values>,
    /// Made when a query first needs it.
    by_namespace: Option<Values>,
}

#[derive(Default)]
struct Values(HashMap<Name, HashSet<PlacedId>>);

impl PodsByLabel {
    /// The pods that `query` may count, each once, in no particular order.
    pub(super) fn candidates<'a>(&mut self, snapshot: &'a Snapshot, query: &Query) -> Vec<PlacedPod<'a>> {
        let required = query.requirements().filter_map(Requirement::required_values);
        for (key, _) in required.filter(|(_, values)| !values.is_empty()) {
            self.by_label
                .entry(key.clone())
                .or_insert_with(|| Values::of(snapshot, |pod| pod.pod().labels.get(key)));
        }
        let labelled = self.rarest(query.requirements());
        let count = labelled.map_or(usize::MAX, |label| self.count(label));
        let namespaces: Option<Vec<_>> = (count > FEW_PODS).then(|| query.namespaces().collect()).flatten();
        let placed = |id: &PlacedId| snapshot.placed(*id);
        if let Some(namespaces) = namespaces {
            let all = self
                .by_namespace
                .get_or_insert_with(|| Values::of(snapshot, |pod| Some(&pod.pod().namespace)));
            let sets = namespaces.iter().filter_map(|namespace| all.0.get(*namespace));
            if sets.clone().map(HashSet::len).sum::<usize>() < count {
                return sets.flatten().filter_map(placed).collect();
            }
        }
        match labelled {
            Some(label) => self.with(label).flatten().filter_map(placed).collect(),
            None => snapshot.pods().collect(),
        }
    }

    /// Of the labels that `requirements` ask for, the one that the fewest pods are known to have.
    pub(super) fn rarest<'a>(
        &self,
        requirements: impl IntoIterator<Item = &'a Requirement>,
    ) -> Option<(&'a Name, &'a [Name])> {
        requirements
            .into_iter()
            .filter_map(Requirement::required_values)
            .min_by_key(|label| self.count(*label))
    }

    pub(super) fn insert(&mut self, pod: PlacedPod<'_>) {
        self.edit(pod, Values::insert);
    }

    pub(super) fn remove(&mut self, pod: PlacedPod<'_>) {
        self.edit(pod, Values::remove);
    }

    fn edit(&mut self, pod: PlacedPod<'_>, edit: impl Fn(&mut Values, &Name, PlacedId)) {
        for (key, values) in &mut self.by_label {
            if let Some(value) = pod.labels.get(key) {
                edit(values, value, pod.id());
            }
        }
        if let Some(namespaces) = &mut self.by_namespace {
            edit(namespaces, &pod.namespace, pod.id());
        }
    }

    fn with(&self, (key, values): (&Name, &[Name])) -> impl Iterator<Item = &HashSet<PlacedId>> {
        let known = self.by_label.get(key);
        distinct(values).filter_map(move |value| known?.0.get(value))
    }

    fn count(&self, label: (&Name, &[Name])) -> usize {
        self.with(label).map(HashSet::len).sum()
    }
}

impl Values {
    fn of<'a>(snapshot: &'a Snapshot, value_of: impl Fn(PlacedPod<'a>) -> Option<&'a Name>) -> Self {
        let mut values = Self::default();
        for pod in snapshot.pods() {
            if let Some(value) = value_of(pod) {
                values.insert(value, pod.id());
            }
        }
        values
    }

    fn insert(&mut self, value: &Name, pod: PlacedId) {
        self.0.entry(value.clone()).or_default().insert(pod);
    }

    fn remove(&mut self, value: &Name, pod: PlacedId) {
        if self.0.get_mut(value).is_some_and(|pods| pods.remove(&pod) && pods.is_empty()) {
            self.0.remove(value);
        }
    }
}
