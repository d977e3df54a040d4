//! What each queue uses, wants and is entitled to.

use bayplan_framework::snapshot::PartitionId;
use bayplan_resources::{Amount, Limit, ResourceName};

use super::capacity::{Load, Sums};
use super::division::{Parts, Weights};
use super::upkeep::Method;
use super::water_filling::{ShareRequest, divide};
use super::{QueueId, QueueInfo, Queues};
use crate::state::changes::AccountChange;
use crate::state::node_classes::NodeClass;

/// The reference capacity follows the usable capacity once they differ by more than one part in this many. Each
/// update reorders every queue, so it must not happen for each node that joins a large partition.
const REFERENCE_CAPACITY_TOLERANCE: u128 = 16;

/// One queue's use, demand and entitlement, and what is needed to update them incrementally.
#[derive(Debug, Default)]
pub(crate) struct Shares {
    /// The sum of [`Load::Use`] in it and below.
    pub(crate) used: Amount,
    /// Its own pods' loads, and its children's wants.
    pub(super) demand: Amount,
    /// Its demand, capped by its `max` and raised to its reserved room, as last added to its parent's.
    pub(super) want: Amount,
    /// Its entitlement, in the resources in which it has one.
    pub(crate) entitled: Limit,
    /// The same by its plain weight, if recent use has a say in `entitled`.
    undiscounted: Option<Limit>,
    /// Its own pods' loads.
    pub(super) loads: Sums<Load>,
    /// `used`, on the node classes that have a flavor.
    pub(super) flavor_use: Sums<NodeClass>,
    /// What falls on each flavor of its weighted share.
    pub(super) flavor_parts: Vec<Amount>,
    /// The sum of the weights of its children that have demand.
    pub(super) busy_weight: f64,
    /// What its children have to divide.
    supply: Amount,
    /// What each unit of its children's weight gets, in the resources that are short.
    levels: Vec<(ResourceName, f64)>,
    /// How many changes of demand have yet to be passed to its parent.
    pub(super) unpropagated: usize,
    /// How many changes there have been since its supply was last divided.
    pub(super) backlog: usize,
    pub(super) descendants: usize,
    pub(super) weighted_descendants: usize,
}

impl Shares {
    /// What it may reclaim of a resource. Evictions need a difference both now and in recent use, so that queues do not
    /// take turns by evicting each other.
    pub(crate) fn owed(&self, name: &ResourceName) -> Option<u128> {
        self.entitlements(name).min()
    }

    /// What may not be reclaimed from it of a resource.
    pub(crate) fn shielded(&self, name: &ResourceName) -> Option<u128> {
        self.entitlements(name).max()
    }

    fn entitlements(&self, name: &ResourceName) -> impl Iterator<Item = u128> {
        [Some(&self.entitled), self.undiscounted.as_ref()]
            .into_iter()
            .flatten()
            .filter_map(|limit| limit.get(name))
    }
}

impl QueueInfo {
    pub(crate) fn weight(&self) -> Option<u32> {
        self.settings.weight.filter(|weight| *weight > 0)
    }

    /// What it asks of its parent's supply of one resource.
    pub(super) fn share_request(
        &self,
        resource: &ResourceName,
        want: &Amount,
        weights: Weights,
    ) -> ShareRequest {
        let (weight, ceiling) = (self.weight().map_or(0.0, f64::from), want.get(resource));
        ShareRequest {
            weight: if weights == Weights::Discounted { weight * self.recent.discount() } else { weight },
            floor: self.settings.guaranteed.get(resource).min(ceiling),
            ceiling,
        }
    }

    /// Its guarantee, raised to `part` if it has a weight.
    pub(super) fn entitlement_with(&self, part: &Limit) -> Limit {
        let mut entitled = if self.weight().is_some() { part.clone() } else { Limit::NONE };
        for (name, units) in self.settings.guaranteed.iter() {
            entitled.set(name.clone(), units.max(entitled.get(name).unwrap_or(0)));
        }
        if entitled.is_unlimited() { Limit::NONE } else { entitled }
    }

    /// Whether its `max` is what its children have to share of a resource.
    pub(in crate::state) fn wants_more_than_max(&self, name: &ResourceName) -> bool {
        self.settings.max.get(name).is_some_and(|max| self.shares.demand.get(name) > max)
    }

    pub(super) fn has_demand(&self) -> bool {
        !self.shares.want.is_zero()
    }
}

impl Queues {
    /// Replaces one pod's load on a queue.
    pub(in crate::state) fn replace_load(
        &mut self,
        leaf: QueueId,
        old: Option<(Load, &Amount)>,
        new: Option<(Load, &Amount)>,
    ) {
        if old == new {
            return;
        }
        let partition_id = self[leaf].partition_id;
        let changes =
            || [(old, false), (new, true)].into_iter().filter_map(|(load, is_added)| Some((load?, is_added)));
        let count = |sum: &mut Amount, size: &Amount, is_added: bool| {
            if is_added { *sum += size } else { sum.saturating_sub_assign(size) }
        };
        for ((load, size), is_added) in changes() {
            self[leaf].shares.loads.count(load, size, is_added);
            if self[partition_id].capacity.count_load(load, size, is_added) {
                self.note_demand(self[partition_id].root);
            }
        }
        let [was, is] =
            [old, new].map(|load| load.map(|(load, size)| (self[partition_id].classes_for(load), size)));
        if was != is {
            self.note_moved_demand(partition_id);
        }
        if old.map(|(_, size)| size) != new.map(|(_, size)| size) {
            changes().for_each(|((_, size), is_added)| count(&mut self[leaf].shares.demand, size, is_added));
            self.note_demand(leaf);
        }
        let uses = || {
            changes().filter_map(|((load, size), is_added)| match load {
                Load::Use(class) => Some((class, size, is_added)),
                Load::Demand(_) => None,
            })
        };
        let mut next = uses().next().map(|_| leaf);
        while let Some(id) = next {
            self.update_recent_use(id);
            for (class, size, is_added) in uses() {
                count(&mut self[id].shares.used, size, is_added);
                if class.flavor().is_some() {
                    self[id].shares.flavor_use.count(class, size, is_added);
                    self.note_flavor_change(id);
                }
            }
            self.account_changes.push(AccountChange::QueueMoved(id));
            next = self[id].parent;
        }
    }

    /// Gives `root` the partition's usable capacity, and updates the reference capacity if that has drifted.
    pub(super) fn update_root_supply(&mut self, root: QueueId, changes: usize) {
        let partition_id = self[root].partition_id;
        let usable = self.usable(partition_id);
        let reference_capacity = &self[partition_id].reference_capacity;
        if usable.changes_since(reference_capacity).any(|(name, units)| {
            units.abs_diff(reference_capacity.get(name)) > units / REFERENCE_CAPACITY_TOLERANCE
        }) {
            for id in self[partition_id].paths.values().copied().collect::<Vec<_>>() {
                self.update_recent_use(id);
            }
            self[partition_id].reference_capacity = usable.clone();
            self.account_changes.push(AccountChange::AllMoved);
        }
        self.set_entitled(root, Limit::only(&usable));
        self.note_flavor_change(root);
        if let Some(supply) = self.choose_method(partition_id) {
            self.set_supply(root, self[root].settings.max.cap(&supply), changes);
        }
    }

    /// What a queue that wants `want` gets at its parent's present levels. The result has each resource in `want`.
    pub(super) fn part_at_level(&self, id: QueueId, want: &Amount) -> Limit {
        let levels = self[id].parent.map_or(&[][..], |parent| &self[parent].shares.levels);
        let level = |name| {
            levels.iter().find(|(resource, _)| resource == name).map_or(f64::INFINITY, |(_, level)| *level)
        };
        want.iter()
            .map(|(name, _)| {
                (name.clone(), self[id].share_request(name, want, Weights::Discounted).at(level(name)))
            })
            .collect()
    }

    /// Divides a queue's supply among its children, by weight.
    pub(super) fn divide_among_children(&mut self, id: QueueId) {
        self.add_up_weights(id);
        let shares = &mut self[id].shares;
        shares.backlog = 0;
        shares.levels.clear();
        if shares.weighted_descendants == 0 {
            return;
        }
        let (supply, demand) = (shares.supply.clone(), shares.demand.clone());
        let children: Vec<_> = self[id].children.values().copied().collect();
        let (mut parts, mut spare) = (vec![Limit::NONE; children.len()], supply.clone());
        for (name, _) in demand.iter() {
            let requests: Vec<_> = children
                .iter()
                .map(|child| self[*child].share_request(name, &self[*child].shares.want, Weights::Discounted))
                .collect();
            let (level, units) = divide(supply.get(name), &requests);
            self[id].shares.levels.extend(level.is_finite().then(|| (name.clone(), level)));
            spare.set(
                name.clone(),
                units.iter().fold(supply.get(name), |left, taken| left.saturating_sub(*taken)),
            );
            for ((part, units), request) in parts.iter_mut().zip(units).zip(requests) {
                if request.ceiling > 0 {
                    part.set(name.clone(), units);
                }
            }
        }
        for (child, part) in children.into_iter().zip(parts) {
            self.update_entitlement(child, &part);
            let QueueInfo { settings, shares, .. } = &self[child];
            if shares.weighted_descendants > 0 {
                // With no weight it has no share to give, so its children divide what it could borrow.
                let supply = match self[child].weight() {
                    Some(_) => shares.entitled.bounds(),
                    None => settings.max.cap(&(part.bounds() + &spare).max_each(&settings.guaranteed)),
                };
                self.set_supply(child, supply, usize::MAX);
            }
        }
    }

    /// Divides a whole partition, by the node classes that each queue's work can use.
    pub(super) fn divide_by_class(&mut self, partition_id: PartitionId) {
        let root = self[partition_id].root;
        self[root].shares.backlog = 0;
        if self[root].shares.weighted_descendants == 0 {
            return;
        }
        self[partition_id].contested = self[partition_id].find_contested();
        let (mut parts, steps) = self.divide_partition(partition_id, Weights::Discounted, &[]);
        let plain = self.fairness.is_on().then(|| self.divide_partition(partition_id, Weights::Plain, &[]));
        self[partition_id].method =
            Method::ByClass { steps: steps + plain.as_ref().map_or(0, |(_, steps)| *steps) };
        let mut unvisited = vec![root];
        while let Some(id) = unvisited.pop() {
            let Parts { total, by_flavor, levels } = std::mem::take(&mut parts[id.0]);
            self.add_up_weights(id);
            self.update_entitlement(id, &total);
            let undiscounted = plain.as_ref().map(|(parts, _)| self[id].entitlement_with(&parts[id.0].total));
            let shares = &mut self[id].shares;
            let has_new_parts = std::mem::replace(&mut shares.flavor_parts, by_flavor) != shares.flavor_parts;
            shares.levels = levels;
            if id != root && std::mem::replace(&mut shares.undiscounted, undiscounted) != shares.undiscounted
            {
                self.account_changes.push(AccountChange::QueueMoved(id));
            }
            if has_new_parts {
                self.note_flavor_change(id);
            }
            unvisited.extend(self[id].children());
        }
    }

    /// A part for a queue whose want has changed from `former`, to serve until the partition is next divided.
    pub(super) fn estimate_part(&self, id: QueueId, former: &Amount) -> Limit {
        let shares = &self[id].shares;
        let estimate = |(name, at_level): (&ResourceName, u128)| {
            // What did not get all that it wanted before may be held back by its nodes, and not by the level.
            let held_back = shares.entitled.get(name).filter(|entitled| *entitled < former.get(name));
            (name.clone(), held_back.map_or(at_level, |entitled| entitled.min(shares.want.get(name))))
        };
        self.part_at_level(id, &shares.want).iter().map(estimate).collect()
    }

    /// Forgets what only a division by class sets, after a queue has been given new settings.
    pub(super) fn forget_division(&mut self, id: QueueId) {
        let shares = &mut self[id].shares;
        (shares.undiscounted, shares.flavor_parts) = (None, Vec::new());
    }

    fn add_up_weights(&mut self, id: QueueId) {
        let busy = self[id].children().filter(|child| self[*child].has_demand());
        self[id].shares.busy_weight = busy.filter_map(|child| self[child].weight()).map(f64::from).sum();
    }

    /// Sets what a queue's children have to divide. `changes` adds to its backlog; `usize::MAX` makes it urgent.
    pub(super) fn set_supply(&mut self, id: QueueId, supply: Amount, changes: usize) {
        let shares = &mut self[id].shares;
        if std::mem::replace(&mut shares.supply, supply) != shares.supply && shares.weighted_descendants > 0 {
            self.note_stale(id, changes);
        }
    }

    /// Sets a queue's entitlement: its guarantee, raised to `part` if it has a weight.
    pub(super) fn update_entitlement(&mut self, id: QueueId, part: &Limit) {
        if self[id].parent.is_some() {
            self.set_entitled(id, self[id].entitlement_with(part));
        }
    }

    fn set_entitled(&mut self, id: QueueId, entitled: Limit) {
        let queue_info = &mut self[id];
        if queue_info.shares.entitled != entitled {
            queue_info.queue.set_entitled(entitled.clone());
            queue_info.shares.entitled = entitled;
            self.account_changes.push(AccountChange::QueueMoved(id));
        }
    }

    /// How a queue's running sums differ from a recount, given what its own pods add up to.
    pub(crate) fn audit(&self, id: QueueId, loads: &Sums<Load>) -> Option<String> {
        let queue_info = &self[id];
        if *loads != queue_info.shares.loads {
            return Some(format!(
                "the loads of queue {} are on other node classes than on record",
                queue_info.path()
            ));
        }
        let mut demand: Amount = loads.iter().map(|(_, size)| size).sum();
        let mut used: Amount =
            loads.iter().filter(|(load, _)| matches!(load, Load::Use(_))).map(|(_, size)| size).sum();
        for child in queue_info.children.values() {
            used += &self[*child].shares.used;
            demand += &self[*child].shares.want;
        }
        let shares = &queue_info.shares;
        ((&used, &demand) != (&shares.used, &shares.demand)).then(|| {
            let (path, recorded) = (queue_info.path(), format!("{} used of {}", shares.used, shares.demand));
            format!("the share of queue {path}: {recorded} on record, but {used} of {demand} counted")
        })
    }
}
