//! What each queue uses, wants and is entitled to.

use bayplan_framework::snapshot::PartitionId;
use bayplan_resources::{Amount, Limit, ResourceName, Share};

use super::water_filling::{ShareRequest, divide};
use super::{QueueId, QueueInfo, Queues};
use crate::state::changes::AccountChange;

/// The reference capacity follows the usable capacity once they differ by more than one part in this many. Each
/// update reorders every queue, so it must not happen for each node that joins a large partition.
const REFERENCE_CAPACITY_TOLERANCE: u128 = 16;

/// What one pod adds to its queue's figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Load {
    /// Nothing: it is gated, is terminating, or is on a node that shares leave out.
    #[default]
    None,
    /// It waits.
    Demand,
    /// It is on a usable node, or room is kept for it.
    Use,
}

/// One queue's use, demand and entitlement, and what is needed to update them incrementally.
#[derive(Debug, Default)]
pub(crate) struct Shares {
    /// The sum of [`Load::Use`] in it and below.
    pub(crate) used: Amount,
    /// Its own pods' loads, and its children's wants.
    pub(super) demand: Amount,
    /// Its demand, capped by its `max`, as last added to its parent's.
    pub(super) want: Amount,
    /// Its entitlement, in the resources in which it has one.
    pub(crate) entitled: Limit,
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

impl QueueInfo {
    pub(crate) fn weight(&self) -> Option<u32> {
        self.settings.weight.filter(|weight| *weight > 0)
    }

    /// What it asks of its parent's supply of one resource.
    fn share_request(&self, resource: &ResourceName, want: &Amount) -> ShareRequest {
        let (weight, ceiling) = (self.weight().map_or(0.0, f64::from), want.get(resource));
        ShareRequest {
            weight: weight * self.recent.discount(),
            floor: self.settings.guaranteed.get(resource).min(ceiling),
            ceiling,
        }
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
        old: (Load, &Amount),
        new: (Load, &Amount),
    ) {
        let size_if = |(load, size), loads: &[Load]| loads.contains(&load).then_some(size);
        let replace = |sum: &mut Amount, old: Option<&Amount>, new: Option<&Amount>| {
            if let Some(size) = old {
                sum.saturating_sub_assign(size);
            }
            if let Some(size) = new {
                *sum += size;
            }
        };
        let [was, is] = [old, new].map(|load| size_if(load, &[Load::Demand, Load::Use]));
        if was != is {
            replace(&mut self[leaf].shares.demand, was, is);
            self.note_demand(leaf);
        }
        let [was, is] = [old, new].map(|load| size_if(load, &[Load::Use]));
        let mut next = Some(leaf).filter(|_| was != is);
        while let Some(id) = next {
            self.update_recent_use(id);
            replace(&mut self[id].shares.used, was, is);
            self.account_changes.push(AccountChange::QueueMoved(id));
            next = self[id].parent;
        }
    }

    /// Changes what a partition's usable nodes offer, and what foreign pods take of that.
    pub(in crate::state) fn change_capacity(
        &mut self,
        partition_id: PartitionId,
        change: impl FnOnce(&mut Amount, &mut Amount),
    ) {
        let tree = &mut self[partition_id];
        change(&mut tree.offered, &mut tree.occupied);
        let root = tree.root;
        self.note_demand(root);
    }

    /// What a partition's queues have to share.
    pub(crate) fn usable(&self, partition_id: PartitionId) -> Amount {
        self[partition_id].offered.saturating_sub(&self[partition_id].occupied)
    }

    /// A queue's order among its siblings; lower goes first. The second figure breaks ties.
    pub(crate) fn standing(&self, id: QueueId) -> [f64; 2] {
        let QueueInfo { shares, recent, partition_id, .. } = &self[id];
        // An entitlement to a resource that it has no demand for must not put it first for the others.
        let wanted = shares.entitled.shares(&shares.used).filter(|(name, _)| shares.demand.get(name) > 0);
        let ratios = wanted.map(|(_, share)| share.to_f64());
        let (lowest, dominant) = ratios.fold((f64::INFINITY, None), |(lowest, dominant), ratio| {
            (lowest.min(ratio), Some(ratio.max(dominant.unwrap_or(ratio))))
        });
        // A queue with no entitlement counts as above it, by its share of the most that it could have.
        let dominant = dominant.unwrap_or_else(|| {
            let most = |name| self.lineage(id).find_map(|id| self[id].settings.max.get(name));
            let shares = shares.used.iter().map(|(name, units)| {
                Share::new(
                    units,
                    most(name).unwrap_or_else(|| self[*partition_id].reference_capacity.get(name)),
                )
            });
            1.0 + shares.map(|share| share.to_f64().min(1.0)).fold(0.0, f64::max)
        });
        [if dominant < 1.0 { dominant } else { dominant + recent.excess }, lowest.min(1.0) + recent.excess]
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
        self.set_supply(root, self[root].settings.max.cap(&usable), changes);
    }

    /// What a queue that wants `want` gets at its parent's present levels. The result has each resource in `want`.
    pub(super) fn part_at_level(&self, id: QueueId, want: &Amount) -> Limit {
        let levels = self[id].parent.map_or(&[][..], |parent| &self[parent].shares.levels);
        let level = |name| {
            levels.iter().find(|(resource, _)| resource == name).map_or(f64::INFINITY, |(_, level)| *level)
        };
        want.iter()
            .map(|(name, _)| (name.clone(), self[id].share_request(name, want).at(level(name))))
            .collect()
    }

    /// Divides a queue's supply among its children, by weight.
    pub(super) fn divide_among_children(&mut self, id: QueueId) {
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
                .map(|child| self[*child].share_request(name, &self[*child].shares.want))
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

    /// Sets what a queue's children have to divide. `changes` adds to its backlog; `usize::MAX` makes it urgent.
    pub(super) fn set_supply(&mut self, id: QueueId, supply: Amount, changes: usize) {
        let shares = &mut self[id].shares;
        if std::mem::replace(&mut shares.supply, supply) != shares.supply && shares.weighted_descendants > 0 {
            self.note_stale(id, changes);
        }
    }

    /// Sets a queue's entitlement: its guarantee, raised to `part` if it has a weight.
    pub(super) fn update_entitlement(&mut self, id: QueueId, part: &Limit) {
        let queue_info = &self[id];
        if queue_info.parent.is_none() {
            return;
        }
        let mut entitled = if queue_info.weight().is_some() { part.clone() } else { Limit::NONE };
        for (name, units) in queue_info.settings.guaranteed.iter() {
            entitled.set(name.clone(), units.max(entitled.get(name).unwrap_or(0)));
        }
        self.set_entitled(id, if entitled.is_unlimited() { Limit::NONE } else { entitled });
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
    pub(crate) fn audit(&self, id: QueueId, mut used: Amount, mut demand: Amount) -> Option<String> {
        let queue_info = &self[id];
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
