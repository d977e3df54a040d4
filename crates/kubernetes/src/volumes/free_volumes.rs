//! The volumes that any claim may have.

use std::sync::Arc;

use bayplan_framework::model::{Name, Node, ObjectKey};
use bayplan_framework::snapshot::{NodeId, Snapshot};
use foldhash::HashMap;

use super::model::{Traits, Volume, VolumeRequest};
use super::node_groups::NodeGroups;
use super::size_index::{Rank, SizeIndex};

/// The volumes that differ in no trait but their size, which is zero here.
type Kind = (Traits, SizeIndex<Arc<Volume>>);

#[derive(Debug, Default)]
pub(super) struct FreeVolumes {
    by_name: HashMap<Name, Arc<Volume>>,
    by_class: HashMap<Name, Vec<Kind>>,
}

impl FreeVolumes {
    pub(super) fn get(&self, name: &Name) -> Option<&Volume> {
        self.by_name.get(name).map(Arc::as_ref)
    }

    pub(super) fn insert(&mut self, snapshot: &Snapshot, name: &Name, volume: &Volume) {
        let (volume, traits) = (Arc::new(volume.clone()), kind_of(volume));
        let kinds = self.by_class.entry(traits.class.clone()).or_default();
        let position = kinds.iter().position(|(known, _)| *known == traits).unwrap_or_else(|| {
            kinds.push((traits, SizeIndex::default()));
            kinds.len() - 1
        });
        let room = Some(volume.traits.bytes);
        kinds[position].1.insert(snapshot, &volume.reach, rank(name, &volume), room, Arc::clone(&volume));
        self.by_name.insert(name.clone(), volume);
    }

    pub(super) fn remove(&mut self, name: &Name) -> Option<Arc<Volume>> {
        let volume = self.by_name.remove(name)?;
        let (kinds, traits) = (self.by_class.get_mut(&volume.traits.class)?, kind_of(&volume));
        kinds.iter_mut().find(|(known, _)| *known == traits)?.1.remove(&volume.reach, &rank(name, &volume));
        kinds.retain(|(_, volumes)| !volumes.is_empty());
        if kinds.is_empty() {
            self.by_class.remove(&traits.class);
        }
        Some(volume)
    }

    pub(super) fn node_changed(&mut self, id: NodeId, node: Option<&Node>) {
        self.by_class.values_mut().flatten().for_each(|(_, volumes)| volumes.node_changed(id, node));
    }

    /// The smallest volume on `node` that meets `request`, and is not `is_chosen` for another claim.
    pub(super) fn smallest(
        &self,
        request: &VolumeRequest,
        node: NodeId,
        is_chosen: impl Fn(&Name) -> bool,
    ) -> Option<&Volume> {
        let will_do =
            |volume: &Arc<Volume>| request.selector.matches(&volume.labels) && !is_chosen(&volume.name);
        let firsts =
            self.suiting(request).filter_map(|volumes| volumes.smallest(node, request.traits.bytes, will_do));
        firsts.min_by_key(|(rank, _)| *rank).map(|(_, volume)| &**volume)
    }

    /// Parts the nodes that may differ in whether they have a volume for `request`. `is_alone` if no other claim of
    /// the pod may want the same volumes.
    pub(super) fn divide(&self, groups: &mut NodeGroups, request: &VolumeRequest, is_alone: bool) {
        let takes_any = is_alone && request.selector.is_empty();
        self.suiting(request).for_each(|volumes| volumes.divide(groups, request.traits.bytes, takes_any));
    }

    fn suiting(&self, request: &VolumeRequest) -> impl Iterator<Item = &SizeIndex<Arc<Volume>>> {
        let kinds = self.by_class.get(&request.traits.class).into_iter().flatten();
        kinds.filter(|(traits, _)| request.suits(traits)).map(|(_, volumes)| volumes)
    }
}

fn kind_of(volume: &Volume) -> Traits {
    Traits { bytes: 0, ..volume.traits.clone() }
}

fn rank(name: &Name, volume: &Volume) -> Rank {
    (volume.traits.bytes, ObjectKey::global(name.clone()))
}
