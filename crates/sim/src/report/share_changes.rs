//! How the queues' figures differ between two simulations.

use std::collections::{BTreeMap, BTreeSet};

use bayplan_framework::model::Name;
use bayplan_resources::ResourceName;
use serde::Serialize;

use super::{FlavorResult, QueueResult, Report};

/// One resource of one queue, today and with the changes, in the units of a [`QueueResult`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ShareChange {
    /// The partition.
    pub partition: Name,
    /// The queue's full path.
    pub queue: Name,
    /// The resource.
    pub resource: ResourceName,
    /// What it is entitled to, if anything.
    pub entitled: [Option<u128>; 2],
    /// What it uses.
    pub used: [u128; 2],
    /// What it never lends.
    pub reserved: [u128; 2],
}

/// The same on the nodes of one flavor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FlavorChange {
    /// The partition.
    pub partition: Name,
    /// The queue's full path.
    pub queue: Name,
    /// The flavor.
    pub flavor: Name,
    /// The resource.
    pub resource: ResourceName,
    /// What it is entitled to there, if anything.
    pub entitled: [Option<u128>; 2],
    /// What it uses there.
    pub used: [u128; 2],
    /// What it is guaranteed there.
    pub guaranteed: [u128; 2],
    /// The most that it may have there, if it is limited.
    pub max: [Option<u128>; 2],
}

/// A queue or a flavor on each side, where it exists.
type Sides<'a, T> = [Option<&'a T>; 2];

pub(super) fn share_changes(reports: [&Report; 2]) -> Vec<ShareChange> {
    let changes = queues(reports).flat_map(|(partition, queue, sides)| {
        let reserved = sides.into_iter().flatten().flat_map(|side| side.reserved.iter());
        resource_names(wanted(sides).chain(reserved)).into_iter().map(move |name| ShareChange {
            partition: partition.clone(),
            queue: queue.clone(),
            resource: name.clone(),
            entitled: sides.map(|side| side?.entitled.get(name)),
            used: sides.map(|side| side.map_or(0, |side| side.used.get(name))),
            reserved: sides.map(|side| side.map_or(0, |side| side.reserved.get(name))),
        })
    });
    changes
        .filter(|change| differs(change.entitled) || differs(change.used) || differs(change.reserved))
        .collect()
}

pub(super) fn flavor_changes(reports: [&Report; 2]) -> Vec<FlavorChange> {
    let mut changes = Vec::new();
    for (partition, queue, queue_sides) in queues(reports) {
        for (flavor, sides) in flavors(queue_sides) {
            let set =
                sides.into_iter().flatten().flat_map(|side| side.guaranteed.iter().chain(side.max.iter()));
            changes.extend(resource_names(wanted(queue_sides).chain(set)).into_iter().map(|name| {
                FlavorChange {
                    partition: partition.clone(),
                    queue: queue.clone(),
                    flavor: flavor.clone(),
                    resource: name.clone(),
                    entitled: sides.map(|side| side?.entitled.get(name)),
                    used: sides.map(|side| side.map_or(0, |side| side.used.get(name))),
                    guaranteed: sides.map(|side| side.map_or(0, |side| side.guaranteed.get(name))),
                    max: sides.map(|side| side?.max.get(name)),
                }
            }));
        }
    }
    changes.retain(|change| {
        differs(change.entitled) || differs(change.used) || differs(change.guaranteed) || differs(change.max)
    });
    changes
}

/// Each partition and path that either side has, depth first.
fn queues(reports: [&Report; 2]) -> impl Iterator<Item = (&Name, &Name, Sides<'_, QueueResult>)> {
    let mut queues = BTreeMap::<_, Sides<'_, QueueResult>>::new();
    for (side, report) in reports.into_iter().enumerate() {
        for partition in &report.partitions {
            for queue in &partition.queues {
                let key = (&partition.name, queue.path.split('.').collect::<Vec<_>>(), &queue.path);
                queues.entry(key).or_default()[side] = Some(queue);
            }
        }
    }
    queues.into_iter().map(|((partition, _, path), sides)| (partition, path, sides))
}

fn flavors(queue: Sides<'_, QueueResult>) -> BTreeMap<&Name, Sides<'_, FlavorResult>> {
    let mut flavors = BTreeMap::<_, Sides<'_, FlavorResult>>::new();
    for (side, queue) in queue.into_iter().enumerate() {
        for flavor in queue.into_iter().flat_map(|queue| &queue.flavors) {
            flavors.entry(&flavor.name).or_default()[side] = Some(flavor);
        }
    }
    flavors
}

fn wanted(queue: Sides<'_, QueueResult>) -> impl Iterator<Item = (&ResourceName, u128)> {
    queue.into_iter().flatten().flat_map(|side| side.used.iter().chain(side.waiting.iter()))
}

fn resource_names<'a>(figures: impl Iterator<Item = (&'a ResourceName, u128)>) -> BTreeSet<&'a ResourceName> {
    figures.map(|(name, _)| name).filter(|name| **name != ResourceName::PODS).collect()
}

fn differs<T: PartialEq>([today, changed]: [T; 2]) -> bool {
    today != changed
}
