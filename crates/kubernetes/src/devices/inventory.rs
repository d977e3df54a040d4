//! The pools of devices, and how much of each device is in use.

use std::collections::BTreeSet;
use std::sync::Arc;

use bayplan_framework::model::{Name, ObjectKey};
use bayplan_framework::snapshot::{NodeId, NodeView, Snapshot};
use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::WHOLE;
use super::cel::Budget;
use super::model::{Allocated, Allocation, Counter, Device, DeviceClass, PoolKey, Slice, TaintRule, nanos};
use super::resolved::Share;
use super::selector::all_match;
use crate::reach::Reach;

/// What a share takes of each of its device's capacities, in billionths.
pub(super) type Portion = SmallVec<[u128; 1]>;

/// What a pool has. Pools that differ only in their name and place share one.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub(super) driver: Name,
    pub(super) devices: Vec<Device>,
    pub(super) counters: Vec<Counter>,
}

/// A layout, with its names looked up.
#[derive(Debug, Default)]
pub(super) struct Model {
    /// Identifies the model, and is never used again. It is zero for a pool that cannot be used.
    pub(super) serial: u64,
    pub(super) layout: Arc<Layout>,
    /// For each device, the counters that it draws on and how much.
    pub(super) draws: Vec<Vec<(usize, u128)>>,
    positions: HashMap<Name, usize>,
}

impl Model {
    /// `None` if two devices have one name, or one draws on a counter that does not exist.
    fn new(serial: u64, layout: Arc<Layout>) -> Option<Self> {
        let find = |counter: &Counter| {
            layout
                .counters
                .iter()
                .position(|known| (&known.set, &known.name) == (&counter.set, &counter.name))
        };
        let draws = |device: &Device| {
            device.counters.iter().map(|counter| Some((find(counter)?, counter.nanos))).collect()
        };
        let draws = layout.devices.iter().map(draws).collect::<Option<_>>()?;
        let positions: HashMap<_, _> =
            layout.devices.iter().map(|device| device.name.clone()).zip(0..).collect();
        (positions.len() == layout.devices.len()).then_some(Self { serial, layout, draws, positions })
    }

    /// The position of an allocated device, and its portion unless it is taken whole.
    pub(super) fn locate(&self, allocated: &Allocated) -> Option<(usize, Option<Portion>)> {
        let position = *self.positions.get(&allocated.device)?;
        let device = &self.layout.devices[position];
        let portion = device.capacities.iter().map(|capacity| {
            allocated
                .consumed
                .iter()
                .find(|(key, _)| capacity.is_called(key))
                .map_or(0, |(_, taken)| nanos(*taken))
        });
        Some((position, (device.is_shareable && allocated.share.is_some()).then(|| portion.collect())))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Usage {
    pub(super) users: u32,
    /// How many of the users have the whole device.
    pub(super) owners: u32,
    pub(super) taken: Portion,
}

impl Usage {
    /// Adds a user that takes `portion` or, without one, all of the device.
    pub(super) fn add(&mut self, portion: Option<&Portion>) {
        self.users += 1;
        match portion {
            None => self.owners += 1,
            Some(portion) => self.taken.iter_mut().zip(portion).for_each(|(total, amount)| *total += amount),
        }
    }

    fn remove(&mut self, portion: Option<&Portion>) {
        self.users -= 1;
        match portion {
            None => self.owners -= 1,
            Some(portion) => self.taken.iter_mut().zip(portion).for_each(|(total, amount)| *total -= amount),
        }
    }

    #[inline]
    pub(super) fn has_room(&self, device: &Device, portion: Option<&Portion>) -> bool {
        let fits = |portion: &Portion| {
            self.taken
                .iter()
                .zip(portion)
                .zip(&device.capacities)
                .all(|((taken, amount), all)| taken + amount <= all.nanos())
        };
        self.users == 0 || (self.owners == 0 && portion.is_some_and(fits))
    }

    /// What is free of the device, in thousandths.
    pub(super) fn free_share(&self, device: &Device) -> u16 {
        match (self.users, self.owners) {
            (0, _) => WHOLE,
            (_, 0) => WHOLE - Share::of(device, Some(&self.taken)).most,
            _ => 0,
        }
    }
}

/// An allocation that has devices of a pool.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct AllocationEntry {
    pub(super) allocation: Arc<Allocation>,
    /// Whether its devices count as in use. If not, others may have them, once the claim has been deallocated.
    pub(super) is_counted: bool,
}

#[derive(Debug, Default)]
pub(super) struct Pool {
    pub(super) key: PoolKey,
    pub(super) model: Arc<Model>,
    /// The nodes that can use its devices. If that differs between them, each device has its own.
    pub(super) reach: Reach,
    pub(super) usage: Vec<Usage>,
    /// The thousandths that are free of each device, counters aside.
    pub(super) free: SmallVec<[u16; 8]>,
    /// What is drawn of each counter.
    pub(super) drawn: Vec<u128>,
    pub(super) entries: Vec<(ObjectKey, AllocationEntry)>,
    slices: BTreeSet<Name>,
}

impl Pool {
    /// False while its driver is updating it, or if it contradicts itself.
    pub(super) fn is_usable(&self) -> bool {
        self.model.serial != 0
    }

    fn count(&mut self, allocation: &Allocation, is_added: bool) {
        let in_pool =
            allocation.devices.iter().filter(|allocated| allocated.pool == self.key && !allocated.is_admin);
        for (position, portion) in in_pool.filter_map(|allocated| self.model.locate(allocated)) {
            let usage = &mut self.usage[position];
            if is_added {
                usage.add(portion.as_ref());
            } else {
                usage.remove(portion.as_ref());
            }
            self.free[position] = usage.free_share(&self.model.layout.devices[position]);
            // Only the first user draws on the counters.
            for (counter, amount) in
                self.model.draws[position].iter().filter(|_| usage.users == u32::from(is_added))
            {
                if is_added { self.drawn[*counter] += amount } else { self.drawn[*counter] -= amount }
            }
        }
    }

    fn recount(&mut self) {
        let idle = |device: &Device| Usage {
            taken: device.capacities.iter().map(|_| 0).collect(),
            ..Usage::default()
        };
        self.usage = self.model.layout.devices.iter().map(idle).collect();
        self.free = SmallVec::from_elem(WHOLE, self.usage.len());
        self.drawn = vec![0; self.model.layout.counters.len()];
        for (_, entry) in self.entries.clone().iter().filter(|(_, entry)| entry.is_counted) {
            self.count(&entry.allocation, true);
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Inventory {
    pools: Slab<Pool>,
    ids: HashMap<PoolKey, usize>,
    /// The pools that have slices: those of single nodes under the node's name, and the rest. Each list is in order.
    local: HashMap<Name, SmallVec<[usize; 2]>>,
    wide: SmallVec<[usize; 2]>,
    /// The lists of `local` for the nodes that exist, by node id, since a name is slow to look up.
    by_id: Vec<SmallVec<[usize; 2]>>,
    models: HashMap<Arc<Layout>, Arc<Model>>,
    serials: u64,
    /// Goes up when devices come, change or go.
    pub(super) revision: u64,
    /// Goes up with any change to a pool that is not one node's.
    pub(super) wide_revision: u64,
    /// The nodes whose own pools have changed in any way, and those whose set of devices has.
    pub(super) changed: Vec<Name>,
    pub(super) with_other_devices: Vec<Name>,
    /// Whether the set of devices has changed in a pool that is not one node's.
    pub(super) has_other_wide_devices: bool,
}

impl Inventory {
    pub(super) fn pool(&self, key: &PoolKey) -> Option<&Pool> {
        Some(&self.pools[*self.ids.get(key)?])
    }

    pub(super) fn local_pools(&self, node: &str) -> impl Iterator<Item = &Pool> {
        self.local.get(node).into_iter().flatten().map(|id| &self.pools[*id])
    }

    pub(super) fn wide_pools(&self) -> impl Iterator<Item = &Pool> {
        self.wide.iter().map(|id| &self.pools[*id])
    }

    pub(super) fn local_pools_by_id(&self, node: NodeId) -> impl ExactSizeIterator<Item = &Pool> {
        self.by_id.get(node.index()).map_or(&[][..], SmallVec::as_slice).iter().map(|id| &self.pools[*id])
    }

    pub(super) fn pools_of(&self, node: NodeView<'_>) -> impl Iterator<Item = &Pool> {
        self.local_pools_by_id(node.id())
            .chain(self.wide_pools().filter(move |pool| pool.reach.admits(&node)))
    }

    /// Updates `by_id` for `id`, which now belongs to the node `name`, or to none.
    pub(super) fn follow_node(&mut self, id: NodeId, name: Option<&Name>) {
        let pools = name.and_then(|name| self.local.get(name));
        if pools.is_some() && self.by_id.len() <= id.index() {
            self.by_id.resize(id.index() + 1, SmallVec::new());
        }
        if let Some(known) = self.by_id.get_mut(id.index()) {
            *known = pools.cloned().unwrap_or_default();
        }
    }

    /// The nodes that have pools of their own.
    pub(super) fn hosts(&self) -> impl Iterator<Item = &Name> {
        self.local.keys()
    }

    pub(super) fn models(&self) -> impl Iterator<Item = &Model> {
        self.models.values().map(Arc::as_ref)
    }

    /// Whether more is taken than there is of one of the devices, or of a counter that it draws on.
    pub(super) fn is_overbooked(&self, allocation: &Allocation) -> bool {
        allocation.devices.iter().filter(|allocated| !allocated.is_admin).any(|allocated| {
            let Some((pool, (position, _))) =
                self.pool(&allocated.pool).and_then(|pool| Some((pool, pool.model.locate(allocated)?)))
            else {
                return false;
            };
            let (usage, layout) = (&pool.usage[position], &pool.model.layout);
            (usage.owners > 0 && usage.users > 1)
                || usage
                    .taken
                    .iter()
                    .zip(&layout.devices[position].capacities)
                    .any(|(taken, all)| *taken > all.nanos())
                || pool.model.draws[position]
                    .iter()
                    .any(|(at, _)| pool.drawn[*at] > layout.counters[*at].nanos)
        })
    }

    /// Adds a claim's allocation to its pools, or removes it.
    pub(super) fn record(&mut self, claim: &ObjectKey, entry: &AllocationEntry, is_added: bool) {
        let mut keys: SmallVec<[_; 2]> =
            entry.allocation.devices.iter().map(|allocated| &allocated.pool).collect();
        keys.sort_unstable();
        keys.dedup();
        for key in keys {
            let id = self.id(key);
            let pool = &mut self.pools[id];
            if is_added {
                pool.entries.push((claim.clone(), entry.clone()));
            } else if let Some(at) =
                pool.entries.iter().position(|(key, known)| (key, known) == (claim, entry))
            {
                pool.entries.swap_remove(at);
            }
            if entry.is_counted {
                pool.count(&entry.allocation, is_added);
                self.note_change(id);
            }
            self.drop_if_empty(id);
        }
    }

    /// Adds a slice to its pool, or removes it. The caller must then [reload](Self::reload) the pool.
    pub(super) fn list_slice(&mut self, name: &Name, pool: &PoolKey, is_added: bool) {
        let id = self.id(pool);
        let slices = &mut self.pools[id].slices;
        _ = if is_added { slices.insert(name.clone()) } else { slices.remove(name) };
    }

    pub(super) fn keys(&self) -> Vec<PoolKey> {
        self.pools.iter().map(|(_, pool)| pool.key.clone()).collect()
    }

    /// Reads a pool's slices again. Returns the claims that have devices of it, if it has changed.
    pub(super) fn reload(&mut self, snapshot: &Snapshot, key: &PoolKey) -> Vec<ObjectKey> {
        let id = self.id(key);
        let slices = self.pools[id]
            .slices
            .iter()
            .filter_map(|name| snapshot.object::<Slice>(&ObjectKey::global(name.clone())));
        let mut slices: Vec<_> = slices.collect();
        let newest = slices.iter().map(|slice| slice.generation).max();
        slices.retain(|slice| Some(slice.generation) == newest);
        let (reach, layout) = assemble(snapshot, key, &slices);
        let is_whole = !slices.is_empty() && slices.iter().all(|slice| slice.siblings <= slices.len());
        let model = is_whole.then(|| self.intern(layout)).flatten().unwrap_or_default();

        let was_listed = self.list(snapshot, id, false);
        let pool = &mut self.pools[id];
        let is_same =
            (pool.model.serial, &pool.reach, was_listed) == (model.serial, &reach, !slices.is_empty());
        if !is_same && was_listed {
            self.note_devices_changed(id);
        }
        let pool = &mut self.pools[id];
        let former = std::mem::replace(&mut pool.model, model);
        pool.reach = reach;
        // Only `models` and this function still refer to the former model.
        if Arc::strong_count(&former) == 2 {
            self.models.remove(&former.layout);
        }
        let entries =
            if is_same { Vec::new() } else { pool.entries.iter().map(|(claim, _)| claim.clone()).collect() };
        if !is_same {
            pool.recount();
        }
        if !slices.is_empty() {
            self.list(snapshot, id, true);
            if !is_same {
                self.note_devices_changed(id);
            }
        }
        self.drop_if_empty(id);
        entries
    }

    fn id(&mut self, key: &PoolKey) -> usize {
        if let Some(id) = self.ids.get(key) {
            return *id;
        }
        let id = self.pools.insert(Pool { key: key.clone(), ..Pool::default() });
        self.ids.insert(key.clone(), id);
        id
    }

    fn drop_if_empty(&mut self, id: usize) {
        if self.pools[id].slices.is_empty() && self.pools[id].entries.is_empty() {
            self.ids.remove(&self.pools.remove(id).key);
        }
    }

    /// Adds a pool to the list in which its nodes find it, or removes it. Returns whether it was there.
    fn list(&mut self, snapshot: &Snapshot, id: usize, is_added: bool) -> bool {
        let home = self.pools[id].reach.only_node();
        let list = home.map_or(&mut self.wide, |node| self.local.entry(node.clone()).or_default());
        let place = list.binary_search_by_key(&&self.pools[id].key, |listed| &self.pools[*listed].key);
        match place {
            Ok(at) if !is_added => _ = list.remove(at),
            Err(at) if is_added => list.insert(at, id),
            _ => {}
        }
        if let Some(node) = home.filter(|_| list.is_empty()) {
            self.local.remove(node);
        }
        if let Some(node) = home.and_then(|name| snapshot.node_named(name)) {
            self.follow_node(node.id(), Some(&node.name));
        }
        place.is_ok()
    }

    fn intern(&mut self, layout: Layout) -> Option<Arc<Model>> {
        if let Some(known) = self.models.get(&layout) {
            return Some(Arc::clone(known));
        }
        self.serials += 1;
        let model = Arc::new(Model::new(self.serials, Arc::new(layout))?);
        self.models.insert(Arc::clone(&model.layout), Arc::clone(&model));
        Some(model)
    }

    fn note_change(&mut self, id: usize) {
        match self.pools[id].reach.only_node() {
            Some(node) => self.changed.push(node.clone()),
            None => self.wide_revision += 1,
        }
    }

    fn note_devices_changed(&mut self, id: usize) {
        self.revision += 1;
        match self.pools[id].reach.only_node() {
            Some(node) => self.with_other_devices.push(node.clone()),
            None => self.has_other_wide_devices = true,
        }
        self.note_change(id);
    }
}

/// The devices of a pool's slices, with the taints of the rules, and where they all are.
fn assemble(snapshot: &Snapshot, key: &PoolKey, slices: &[&Slice]) -> (Reach, Layout) {
    let mut devices: Vec<_> = slices.iter().flat_map(|slice| &slice.devices).cloned().collect();
    let first = devices.first().map(|device| &device.reach).or(slices.first().map(|slice| &slice.reach));
    let common = first.filter(|first| devices.iter().all(|device| device.reach == **first)).cloned();
    let mut budget = Budget::default();
    for device in &mut devices {
        if common.is_some() {
            device.reach = Reach::Everywhere;
        }
        let rules = snapshot
            .objects::<TaintRule>()
            .filter(|(_, rule)| applies(snapshot, rule, key, device, &mut budget));
        let taints: Vec<_> = rules.filter_map(|(_, rule)| rule.taint.clone()).collect();
        device.taints.extend(taints);
    }
    let counters = slices.iter().flat_map(|slice| &slice.counters).cloned().collect();
    (common.unwrap_or_default(), Layout { driver: key.driver.clone(), devices, counters })
}

fn applies(
    snapshot: &Snapshot,
    rule: &TaintRule,
    pool: &PoolKey,
    device: &Device,
    budget: &mut Budget,
) -> bool {
    let names = [(&rule.driver, &pool.driver), (&rule.pool, &pool.name), (&rule.device, &device.name)];
    let class =
        rule.class.as_ref().map(|name| snapshot.object::<DeviceClass>(&ObjectKey::global(name.clone())));
    let selectors = class.flatten().into_iter().flat_map(|class| &class.selectors).chain(&rule.selectors);
    names.iter().all(|(wanted, actual)| wanted.as_ref().is_none_or(|wanted| wanted == *actual))
        && class != Some(None)
        && all_match(selectors, &pool.driver, device, budget) == Ok(true)
}
