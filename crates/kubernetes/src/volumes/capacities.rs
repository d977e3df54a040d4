//! The free storage that drivers publish, less what has been promised to volumes that are yet to be made.

use bayplan_framework::model::{Name, Node, ObjectKey};
use bayplan_framework::snapshot::{NodeId, Snapshot};
use foldhash::HashMap;

use super::model::{Capacity, Traits};
use super::node_groups::NodeGroups;
use super::size_index::SizeIndex;

#[derive(Debug, Default)]
pub(super) struct Capacities {
    /// By class, and by the largest volume that each can make.
    by_class: HashMap<Name, SizeIndex<Use>>,
    promised: HashMap<ObjectKey, u128>,
}

/// The bytes of one capacity.
#[derive(Clone, Copy, Debug)]
struct Use {
    total: Option<u128>,
    promised: u128,
}

impl Use {
    /// The most that one more volume can have of the total, after `beside` bytes. `None` if it is overdrawn.
    fn left(self, beside: u128) -> Option<u128> {
        let taken = self.promised + beside;
        // A driver that offers a larger volume than its total is taken at its word.
        self.total.filter(|_| taken > 0).map_or(Some(u128::MAX), |total| total.checked_sub(taken))
    }
}

impl Capacities {
    /// Lists a capacity as the snapshot has it, with what is promised of it now.
    pub(super) fn update(&mut self, snapshot: &Snapshot, key: &ObjectKey) {
        let Some(Capacity { class, reach, bytes, total }) = snapshot.object(key) else { return };
        let in_use = Use { total: *total, promised: self.promised.get(key).copied().unwrap_or(0) };
        let room = in_use.left(0).map(|left| left.min(*bytes));
        self.by_class.entry(class.clone()).or_default().insert(
            snapshot,
            reach,
            (*bytes, key.clone()),
            room,
            in_use,
        );
    }

    pub(super) fn remove(&mut self, key: &ObjectKey, Capacity { class, reach, bytes, .. }: &Capacity) {
        let Some(capacities) = self.by_class.get_mut(class) else { return };
        capacities.remove(reach, &(*bytes, key.clone()));
        if capacities.is_empty() {
            self.by_class.remove(class);
        }
    }

    pub(super) fn node_changed(&mut self, id: NodeId, node: Option<&Node>) {
        self.by_class.values_mut().for_each(|capacities| capacities.node_changed(id, node));
    }

    /// A capacity from which `node` can have the `wanted` volume, and `beside` bytes more.
    pub(super) fn find(&self, wanted: &Traits, node: NodeId, beside: u128) -> Option<&ObjectKey> {
        let has_room = |in_use: &Use| in_use.left(beside) >= Some(wanted.bytes);
        self.by_class.get(&wanted.class)?.smallest(node, wanted.bytes, has_room).map(|((_, key), _)| key)
    }

    /// Parts the nodes that may differ in whether they have room for `wanted`. `is_alone` if nothing goes beside it.
    pub(super) fn divide(&self, groups: &mut NodeGroups, wanted: &Traits, is_alone: bool) {
        if let Some(capacities) = self.by_class.get(&wanted.class) {
            capacities.divide(groups, wanted.bytes, is_alone);
        }
    }

    pub(super) fn promise(&mut self, snapshot: &Snapshot, key: &ObjectKey, bytes: u128) {
        *self.promised.entry(key.clone()).or_default() += bytes;
        self.update(snapshot, key);
    }

    pub(super) fn release(&mut self, snapshot: &Snapshot, key: &ObjectKey, bytes: u128) {
        if let Some(left) =
            self.promised.remove(key).map(|promised| promised - bytes).filter(|left| *left > 0)
        {
            self.promised.insert(key.clone(), left);
        }
        self.update(snapshot, key);
    }
}
