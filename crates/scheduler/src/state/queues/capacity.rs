//! What a partition's nodes offer, and what its pods want of them, by node class.

use std::collections::BTreeMap;

use bayplan_framework::model::Shape;
use bayplan_framework::snapshot::{PartitionId, Snapshot};
use bayplan_resources::{Amount, ResourceName};

use super::{PartitionInfo, QueueId, Queues};
use crate::state::changes::AccountChange;
use crate::state::node_classes::{ClassSet, FlavorId, NeedsId, NodeClass};

/// So many sets of classes are checked for being contested.
const MOST_CONTESTED: usize = 128;

/// What one pod adds to its queue's figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Load {
    /// It is on a node of this class, or room is kept for it there.
    Use(NodeClass),
    /// It waits, and wants any class that meets its needs.
    Demand(Option<NeedsId>),
}

/// Whether a resource counts devices, which work is about, and not what every pod needs some of.
pub(crate) fn is_device(name: &ResourceName) -> bool {
    name.is_extended() || name.is_device_class() || name.is_implicit_for_class()
}

/// Amounts by a key. One that is zero is not listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Sums<K>(BTreeMap<K, Amount>);

impl<K> Default for Sums<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Copy + Ord> Sums<K> {
    pub(crate) fn get(&self, key: K) -> Option<&Amount> {
        self.0.get(&key)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (K, &Amount)> {
        self.0.iter().map(|(key, amount)| (*key, amount))
    }

    /// The units of one resource under the keys that `is_counted` accepts.
    pub(crate) fn sum(&self, name: &ResourceName, is_counted: impl Fn(K) -> bool) -> u128 {
        self.iter().filter(|(key, _)| is_counted(*key)).map(|(_, amount)| amount.get(name)).sum()
    }

    /// Adds `size`, or takes it away. Returns whether the key has come or gone.
    pub(crate) fn count(&mut self, key: K, size: &Amount, is_added: bool) -> bool {
        let sum = self.0.entry(key).or_default();
        let was_zero = sum.is_zero();
        if is_added {
            *sum += size;
        } else {
            sum.saturating_sub_assign(size);
        }
        let is_zero = sum.is_zero();
        if is_zero {
            self.0.remove(&key);
        }
        was_zero != is_zero
    }
}

/// A partition's capacity, and the loads of all its queues.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Capacity {
    /// The allocatable resources of its usable nodes.
    offered: Sums<NodeClass>,
    /// What foreign pods take of that.
    occupied: Sums<NodeClass>,
    loads: Sums<Load>,
    /// The totals of `offered` and `occupied`, and the use on cordoned and unready nodes.
    totals: [Amount; 3],
}

/// What a change of capacity is about.
#[derive(Clone, Copy, Debug)]
pub(crate) enum CapacityChange {
    Node,
    ForeignPod,
}

impl Capacity {
    pub(crate) fn count(&mut self, change: CapacityChange, class: NodeClass, size: &Amount, is_added: bool) {
        let (sums, total) = match change {
            _ if !class.is_open() => return,
            CapacityChange::Node => (&mut self.offered, &mut self.totals[0]),
            CapacityChange::ForeignPod => (&mut self.occupied, &mut self.totals[1]),
        };
        sums.count(class, size, is_added);
        if is_added { *total += size } else { total.saturating_sub_assign(size) }
    }

    /// Returns whether the usable capacity has changed, or which classes are wanted.
    pub(crate) fn count_load(&mut self, load: Load, size: &Amount, is_added: bool) -> bool {
        let is_own_capacity = matches!(load, Load::Use(class) if !class.is_open());
        if is_own_capacity {
            if is_added { self.totals[2] += size } else { self.totals[2].saturating_sub_assign(size) }
        }
        self.loads.count(load, size, is_added) || is_own_capacity
    }

    /// What the queues have to share. On a cordoned or unready node that is the room in use.
    pub(crate) fn usable(&self) -> Amount {
        let [offered, occupied, on_closed_nodes] = &self.totals;
        offered.saturating_sub(occupied) + on_closed_nodes
    }

    pub(super) fn loads(&self) -> &Sums<Load> {
        &self.loads
    }

    /// The open classes that have a node.
    pub(crate) fn classes(&self) -> impl Iterator<Item = NodeClass> {
        self.offered.iter().map(|(class, _)| class)
    }

    /// The usable capacity of the open classes that `is_counted` accepts.
    pub(crate) fn usable_on(&self, is_counted: impl Fn(NodeClass) -> bool) -> Amount {
        let counted = self.offered.iter().filter(|(class, _)| is_counted(*class));
        let usable = |(class, offered): (_, &Amount)| {
            self.occupied
                .get(class)
                .map_or_else(|| offered.clone(), |occupied| offered.saturating_sub(occupied))
        };
        counted.map(usable).sum()
    }

    /// The same for one resource.
    pub(crate) fn units_on(&self, name: &ResourceName, is_counted: impl Fn(NodeClass) -> bool) -> u128 {
        self.offered.sum(name, &is_counted).saturating_sub(self.occupied.sum(name, &is_counted))
    }

    /// What each class offers of one resource, by its number.
    pub(super) fn units_by_class(&self, name: &ResourceName) -> Vec<u128> {
        let mut by_class = Vec::new();
        for (class, offered) in self.offered.iter() {
            for number in class.alone().numbers() {
                by_class.resize(by_class.len().max(number + 1), 0);
                let occupied = self.occupied.get(class).map_or(0, |occupied| occupied.get(name));
                by_class[number] += offered.get(name).saturating_sub(occupied);
            }
        }
        by_class
    }

    pub(crate) fn classes_of(&self, flavor: FlavorId) -> ClassSet {
        self.classes().filter(|class| class.flavor() == Some(flavor)).collect()
    }
}

impl PartitionInfo {
    /// The classes that a load may be on.
    pub(crate) fn classes_for(&self, load: Load) -> ClassSet {
        match load {
            Load::Use(class) => class.alone(),
            Load::Demand(_) if !self.has_node_classes => NodeClass::ONLY.alone(),
            Load::Demand(needs) => self.node_classes.usable_with(needs),
        }
    }

    /// The classes that a running pod would want if it waited.
    pub(crate) fn usable_by(&self, shape: &Shape, snapshot: &Snapshot) -> ClassSet {
        self.node_classes.usable_by(shape, snapshot)
    }

    /// The sets of classes that the work which can run nowhere else would fill, each with a resource in which it would.
    pub(super) fn find_contested(&self) -> Vec<(ClassSet, ResourceName)> {
        let present: ClassSet = self.capacity.classes().collect();
        let mut by_set = BTreeMap::<ClassSet, (Amount, bool)>::new();
        for (load, size) in self.capacity.loads.iter() {
            let (sum, is_awaited) = by_set.entry(self.classes_for(load).within(present)).or_default();
            *sum += size;
            *is_awaited |= matches!(load, Load::Demand(_));
        }
        by_set.remove(&ClassSet::EMPTY);
        let mut contested = Vec::new();
        for (set, _) in by_set.iter().filter(|(_, (_, is_awaited))| *is_awaited).take(MOST_CONTESTED) {
            let confined: Amount =
                by_set.iter().filter(|(other, _)| other.is_within(*set)).map(|(_, (sum, _))| sum).sum();
            let usable = self.capacity.usable_on(|class| class.alone().intersects(*set));
            let full = confined.iter().filter(|(name, units)| *units >= usable.get(name));
            contested.extend(full.map(|(name, _)| (*set, name.clone())));
        }
        contested
    }

    /// The one class that every load is on or wants, if there is such a class. It is empty if there is no load.
    pub(super) fn only_wanted_class(&self) -> Option<ClassSet> {
        let present: ClassSet = self.capacity.classes().collect();
        let mut wanted = self.capacity.loads.iter().map(|(load, _)| self.classes_for(load).within(present));
        let Some(first) = wanted.next() else { return Some(ClassSet::EMPTY) };
        (first.len() == 1 && wanted.all(|classes| classes == first)).then_some(first)
    }
}

impl Queues {
    /// Adds to what a partition's nodes offer or to what foreign pods take there, or takes from it.
    pub(in crate::state) fn change_capacity(
        &mut self,
        partition_id: PartitionId,
        change: CapacityChange,
        (class, size): (NodeClass, &Amount),
        is_added: bool,
    ) {
        self[partition_id].capacity.count(change, class, size, is_added);
        self.note_new_classes(partition_id);
        self.account_changes.push(AccountChange::RoomLimitMoved);
    }

    /// Whether the needs of the waiting pods have to be noted again. The caller must then do that.
    pub(in crate::state) fn take_stale_needs(&mut self) -> bool {
        let stale = self.partitions().filter(|(_, tree)| tree.node_classes.has_stale_needs());
        let stale: Vec<_> = stale.map(|(id, _)| id).collect();
        for id in &stale {
            self[*id].node_classes.forget_shapes();
        }
        !stale.is_empty()
    }

    /// What a partition's queues have to share.
    pub(crate) fn usable(&self, partition_id: PartitionId) -> Amount {
        self[partition_id].capacity.usable()
    }

    /// The classes on which a queue's reserved room is kept. An idle queue has no pod to say where it could run, so
    /// these are the nodes that its flavors' limits leave it, and of those the ones that take a pod with no toleration,
    /// if any has the resource. For a device, the tainted nodes that any work uses or wants count too.
    pub(crate) fn classes_for_reserved(&self, id: QueueId, name: &ResourceName) -> ClassSet {
        let (capacity, reserved) =
            (&self[self[id].partition_id].capacity, self[id].settings.reserved.get(name));
        let having =
            || capacity.offered.iter().filter(|(_, offered)| offered.get(name) > 0).map(|(class, _)| class);
        let limits = self.lineage(id).flat_map(|level| self.flavor_settings(level));
        let too_tight =
            limits.filter(|(_, settings)| settings.max.get(name).is_some_and(|max| max < reserved));
        let closed =
            too_tight.fold(ClassSet::EMPTY, |closed, (flavor, _)| closed | capacity.classes_of(flavor));
        let tree = &self[self[id].partition_id];
        let tolerated = capacity
            .loads
            .iter()
            .filter(|_| is_device(name))
            .fold(ClassSet::EMPTY, |all, (load, _)| all | tree.classes_for(load));
        let is_open = |class: &NodeClass| !class.is_tainted() || class.alone().intersects(tolerated);
        let (all, untainted): (ClassSet, ClassSet) = (having().collect(), having().filter(is_open).collect());
        [untainted.without(closed), all.without(closed)]
            .into_iter()
            .find(|classes| !classes.is_empty())
            .unwrap_or(all)
    }

    /// How much of a resource the work that waits below `parent` for any of `classes` is owed.
    pub(crate) fn owed_and_waiting(&self, parent: QueueId, classes: ClassSet, name: &ResourceName) -> u128 {
        let below = |child: QueueId| match self[child].shares.owed(name) {
            Some(owed) => self
                .waiting_below(child, classes, name)
                .min(owed.saturating_sub(self[child].shares.used.get(name))),
            None => self.owed_and_waiting(child, classes, name),
        };
        self[parent].children().map(below).sum()
    }

    fn waiting_below(&self, id: QueueId, classes: ClassSet, name: &ResourceName) -> u128 {
        let tree = &self[self[id].partition_id];
        let waits = |load| matches!(load, Load::Demand(_)) && tree.classes_for(load).intersects(classes);
        let below = self[id].children().map(|child| self.waiting_below(child, classes, name));
        self[id].shares.loads.sum(name, waits) + below.sum::<u128>()
    }

    /// How much of a resource a leaf uses on some classes, as far as that may be beyond its entitlement.
    pub(crate) fn borrowed_on(&self, leaf: QueueId, classes: ClassSet, name: &ResourceName) -> u128 {
        let shares = &self[leaf].shares;
        let is_there = |load| matches!(load, Load::Use(class) if class.alone().intersects(classes));
        let surplus = shares.used.get(name).saturating_sub(shares.shielded(name).unwrap_or(0));
        shares.loads.sum(name, is_there).min(surplus)
    }

    /// Whether more of a resource is wanted on some classes, by work that can run nowhere else, than they have.
    pub(crate) fn is_short(&self, partition_id: PartitionId, classes: ClassSet, name: &ResourceName) -> bool {
        let tree = &self[partition_id];
        let present: ClassSet = tree.capacity.classes().collect();
        let is_confined = |load| {
            let wanted = tree.classes_for(load).within(present);
            !wanted.is_empty() && wanted.is_within(classes)
        };
        // The root's demand leaves out what is beyond the queues' limits.
        let wanted = tree.capacity.loads.sum(name, is_confined).min(self[tree.root].shares.demand.get(name));
        wanted > tree.capacity.units_on(name, |class| class.alone().intersects(classes))
    }
}
