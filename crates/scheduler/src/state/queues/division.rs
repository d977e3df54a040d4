//! Divides a whole partition among its queues, where their work does not all want the same nodes.

use std::borrow::Cow;

use bayplan_framework::snapshot::PartitionId;
use bayplan_resources::{Amount, Limit, ResourceName};

use super::capacity::{Load, Sums};
use super::constrained::{Child, Division};
use super::demand::Demand;
use super::outlook::LoadChange;
use super::water_filling::ShareRequest;
use super::{QueueId, Queues};
use crate::state::node_classes::{FlavorId, NodeClass};

/// Reading one load of a queue costs about as much as so many looks at an edge of the flow.
const STEPS_PER_LOAD: usize = 8;

/// Which weights a division goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Weights {
    /// As they are configured.
    Plain,
    /// Lowered by recent use.
    Discounted,
}

/// What a division gives one queue.
#[derive(Clone, Debug, Default)]
pub(super) struct Parts {
    /// It has each resource that the queue wants.
    pub(super) total: Limit,
    /// What falls on each flavor.
    pub(super) by_flavor: Vec<Amount>,
    /// What each unit of its children's weight gets, in the resources that are short.
    pub(super) levels: Vec<(ResourceName, f64)>,
}

/// A queue with a part of one resource.
#[derive(Clone, Copy)]
struct Share {
    queue: QueueId,
    units: u128,
    /// Its weight against the queues of other parents.
    overall_weight: f64,
}

/// The division of one resource, level by level. Tables are indexed by queue.
struct Divider<'a> {
    queues: &'a Queues,
    partition_id: PartitionId,
    name: &'a ResourceName,
    weights: Weights,
    changes: &'a [LoadChange<'a>],
    capacities: Vec<u128>,
    demands: Vec<Demand>,
    parts: &'a mut [Parts],
    steps: usize,
}

impl Queues {
    /// The parts of a partition's queues after some `changes`, indexed by queue, and what finding them has cost.
    pub(super) fn divide_partition(
        &self,
        partition_id: PartitionId,
        weights: Weights,
        changes: &[LoadChange<'_>],
    ) -> (Vec<Parts>, usize) {
        let (tree, mut parts, mut steps) =
            (&self[partition_id], vec![Parts::default(); self.all.capacity()], 0);
        let root = &self[tree.root];
        let supply = root.settings.max.cap(&tree.capacity.usable());
        for (name, _) in root.shares.demand.iter() {
            let mut divider = Divider {
                queues: self,
                partition_id,
                name,
                weights,
                changes,
                capacities: tree.capacity.units_by_class(name),
                demands: vec![Demand::default(); parts.len()],
                parts: &mut parts,
                steps: 0,
            };
            if divider.is_plentiful() {
                divider.merge_classes();
            } else {
                divider.add_up_demand(tree.root);
            }
            divider.divide(
                &[Share { queue: tree.root, units: supply.get(name), overall_weight: 1.0 }],
                Vec::new(),
            );
            steps += divider.steps;
        }
        (parts, steps)
    }
}

impl Divider<'_> {
    /// Whether all the partition's work could have the resource at once, and nothing else tells its classes apart.
    fn is_plentiful(&mut self) -> bool {
        let tree = &self.queues[self.partition_id];
        if !(self.changes.is_empty() && self.queues.flavors.is_empty() && tree.reserving.is_empty()) {
            return false;
        }
        let (mut demand, loads) = (Demand::default(), tree.capacity.loads());
        self.add_loads(&mut demand, loads);
        demand.tidy();
        let total = loads.sum(self.name, |_| true);
        let request = ShareRequest { weight: 1.0, floor: 0, ceiling: total };
        let mut division = Division::new(&self.capacities);
        division.add_family(total, [Child { request, overall_weight: 1.0, demand: &demand }].into_iter());
        division.run();
        self.steps += division.steps();
        division.parts().eq([total])
    }

    /// Takes all nodes to be of one class, which saves reading each queue's loads.
    fn merge_classes(&mut self) {
        let (queues, tree) = (self.queues, &self.queues[self.partition_id]);
        self.capacities = vec![tree.capacity.usable().get(self.name)];
        for id in tree.paths.values() {
            self.demands[id.0].add(NodeClass::ONLY.alone(), queues[*id].shares.demand.get(self.name));
        }
    }

    fn add_loads(&mut self, demand: &mut Demand, loads: &Sums<Load>) {
        for (load, size) in loads.iter() {
            match load {
                Load::Use(class) if !class.is_open() => demand.add_on_closed_nodes(size.get(self.name)),
                _ => demand.add(self.queues[self.partition_id].classes_for(load), size.get(self.name)),
            }
            self.steps += STEPS_PER_LOAD;
        }
    }

    fn add_up_demand(&mut self, id: QueueId) {
        let (queues, name) = (self.queues, self.name);
        let (queue, tree, mut demand) = (&queues[id], &queues[self.partition_id], Demand::default());
        let mut loads = Cow::Borrowed(&queue.shares.loads);
        for change in self.changes.iter().filter(|change| change.queue == id) {
            loads.to_mut().count(change.from, change.size, false);
            demand.add(change.to, change.size.get(name));
        }
        self.add_loads(&mut demand, &loads);
        for child in queue.children.values() {
            self.add_up_demand(*child);
            if queue.parent.is_some() {
                demand.add_child(&self.demands[child.0], queues[*child].settings.max.get(name));
            }
        }
        demand.tidy();
        for (flavor, settings) in queues.flavor_settings(id) {
            if let Some(max) = settings.max.get(name) {
                demand.limit_within(tree.capacity.classes_of(flavor), max);
            }
        }
        let unused = queue.settings.reserved.get(name).saturating_sub(demand.total());
        if unused > 0 {
            demand.add(queues.classes_for_reserved(id, name), unused);
            demand.tidy();
        }
        self.demands[id.0] = demand;
    }

    /// Divides the units of `parents` among their children, and so on down. The `others` keep their parts meanwhile.
    fn divide(&mut self, parents: &[Share], mut others: Vec<Share>) {
        let (mut next, mut borrowers) = (Vec::new(), Vec::new());
        for (share, spare) in self.divide_level(parents, &others) {
            let queue = &self.queues[share.queue];
            if queue.shares.weighted_descendants > 0 && queue.weight().is_some() {
                next.push(share);
                continue;
            }
            borrowers.extend((queue.shares.weighted_descendants > 0).then_some((share, spare)));
            others.extend((share.units > 0).then_some(share));
        }
        // With no weight it has no share to give, so its children divide what it could borrow.
        for (share, spare) in borrowers {
            let max = self.queues[share.queue].settings.max.get(self.name).unwrap_or(u128::MAX);
            let rest =
                others.iter().chain(&next).filter(|other| other.queue != share.queue).copied().collect();
            self.divide(&[Share { units: max.min(share.units + spare), ..share }], rest);
        }
        if !next.is_empty() {
            self.divide(&next, others);
        }
    }

    /// The share of each child that wants the resource, with what its parent has left over.
    fn divide_level(&mut self, parents: &[Share], others: &[Share]) -> Vec<(Share, u128)> {
        let (queues, name) = (self.queues, self.name);
        let mut division = Division::new(&self.capacities);
        for other in others {
            division.add_given(&self.demands[other.queue.0], other.units);
        }
        let mut families = Vec::new();
        for parent in parents {
            let children = queues[parent.queue].children.values().copied();
            let request =
                |id: QueueId| (id, queues[id].share_request(name, &queues[id].shares.want, self.weights));
            let requests: Vec<_> = children.map(request).filter(|(_, request)| request.ceiling > 0).collect();
            let total_weight: f64 = requests.iter().map(|(_, request)| request.weight).sum();
            let child = |(id, request): (QueueId, ShareRequest)| {
                let overall_weight =
                    parent.overall_weight * request.weight / total_weight.max(f64::MIN_POSITIVE);
                (id, Child { request, overall_weight, demand: &self.demands[id.0] })
            };
            let children: Vec<_> = requests.into_iter().map(child).collect();
            division.add_family(parent.units, children.iter().map(|(_, child)| *child));
            families.push(children.iter().map(|(id, child)| (*id, child.overall_weight)).collect::<Vec<_>>());
        }
        division.run();
        self.steps += division.steps();

        let (mut parts, mut shares) = (division.parts(), Vec::new());
        for ((parent, children), level) in parents.iter().zip(families).zip(division.levels()) {
            self.parts[parent.queue.0].levels.extend(level.is_finite().then(|| (name.clone(), level)));
            let share = |((queue, overall_weight), units): ((QueueId, f64), u128)| Share {
                queue,
                units,
                // The children of a queue with no weight still have weights among themselves.
                overall_weight: if overall_weight > 0.0 { overall_weight } else { parent.overall_weight },
            };
            let family: Vec<_> = children.into_iter().zip(parts.by_ref()).map(share).collect();
            let left_over = family.iter().fold(parent.units, |left, share| left.saturating_sub(share.units));
            shares.extend(family.into_iter().map(|share| (share, left_over)));
        }
        for (share, _) in &shares {
            self.parts[share.queue.0].total.set(name.clone(), share.units);
        }
        if !queues.flavors.is_empty() {
            shares
                .iter()
                .zip(division.placements())
                .for_each(|((share, _), placed)| self.note_flavors(share.queue, &placed));
        }
        shares
    }

    fn note_flavors(&mut self, id: QueueId, placed: &[(usize, u128)]) {
        let (tree, name) = (&self.queues[self.partition_id], self.name);
        let by_flavor = &mut self.parts[id.0].by_flavor;
        by_flavor.resize(self.queues.flavors.len(), Amount::new());
        for ((flavor, _), part) in FlavorId::each(&self.queues.flavors).zip(by_flavor) {
            let classes = tree.capacity.classes_of(flavor);
            let within = placed.iter().filter(|(number, _)| classes.numbers().any(|other| other == *number));
            let closed = self.queues[id].shares.flavor_use.get(NodeClass::closed(Some(flavor)));
            part.set(
                name.clone(),
                within.map(|(_, units)| units).sum::<u128>() + closed.map_or(0, |used| used.get(name)),
            );
        }
    }
}
