//! The given volumes that are for no claim, in the order in which the controller of volumes would hand them out.

use std::collections::BTreeMap;

use bayplan_framework::model::{LabelSelector, Requirement};
use bayplan_kubernetes::wire::PersistentVolume;
use bayplan_resources::Quantity;
use foldhash::HashMap;

/// Smallest first, and then as they are in the input.
type Rank = (Option<Quantity>, usize);

/// A class, and the key and value of a label if only the volumes with that are meant.
type ListKey<'a> = (&'a str, Option<(&'a str, &'a str)>);

#[derive(Default)]
pub(super) struct UnboundVolumes<'a> {
    lists: HashMap<ListKey<'a>, BTreeMap<Rank, &'a str>>,
    by_name: HashMap<&'a str, (Rank, &'a PersistentVolume)>,
}

impl<'a> UnboundVolumes<'a> {
    pub(super) fn insert(&mut self, volume: &'a PersistentVolume, size: Option<Quantity>) {
        let (name, rank) = (volume.metadata.name.as_str(), (size, self.by_name.len()));
        lists_of(volume).for_each(|key| _ = self.lists.entry(key).or_default().insert(rank, name));
        self.by_name.insert(name, (rank, volume));
    }

    pub(super) fn remove(&mut self, name: &str) {
        let Some((rank, volume)) = self.by_name.get(name) else { return };
        lists_of(volume).for_each(|key| _ = self.lists.entry(key).or_default().remove(rank));
    }

    /// The names of those of `class` that have at least `size` and that `selector` may match.
    pub(super) fn candidates<'b>(
        &'b self,
        class: &'b str,
        size: Option<Quantity>,
        selector: Option<&'b LabelSelector>,
    ) -> impl Iterator<Item = &'b str> {
        let required = selector
            .into_iter()
            .flat_map(LabelSelector::requirements)
            .filter_map(Requirement::required_values);
        let labels = required.filter_map(|(key, values)| {
            if let [value] = values { Some((key.as_str(), value.as_str())) } else { None }
        });
        let lists: &HashMap<ListKey<'b>, _> = &self.lists;
        let shortest = labels
            .map(Some)
            .chain([None])
            .map(|label| lists.get(&(class, label)))
            .min_by_key(|list| list.map(BTreeMap::len));
        shortest.flatten().into_iter().flat_map(move |list| list.range((size, 0)..)).map(|(_, name)| *name)
    }
}

fn lists_of(volume: &PersistentVolume) -> impl Iterator<Item = ListKey<'_>> {
    let labels = volume.metadata.labels.iter().map(|(key, value)| Some((key.as_str(), value.as_str())));
    labels.chain([None]).map(|label| (volume.class(), label))
}
