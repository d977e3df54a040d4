//! The sizes that a partition's nodes come in.
//!
//! A pod's needs name the largest size that is too small for it, and not its request. So pods of any number of sizes
//! have the same needs, as long as the same nodes could hold them.

use std::collections::BTreeSet;

use bayplan_framework::snapshot::Snapshot;
use bayplan_resources::{Amount, ResourceName};
use foldhash::{HashMap, HashSet};

/// Sizes are rounded up to so many bits. That bounds their number, since nodes of one model differ by a few bytes.
const SIGNIFICANT_BITS: u32 = 10;

/// Finding the resources that are gone takes a look at every node, so it waits until there are so many names.
const FEWEST_TO_PRUNE: usize = 64;

/// Each size that a node has had, by resource. One that no node has any more does no harm.
#[derive(Debug, Default)]
pub(super) struct NodeSizes {
    by_resource: HashMap<ResourceName, BTreeSet<u128>>,
    /// How many resources the last pruning kept.
    kept: usize,
}

impl NodeSizes {
    /// Adds a node's sizes, and returns those that are new.
    pub(super) fn add(&mut self, allocatable: &Amount) -> Amount {
        // Claims may share a device, so their number says nothing of the node that they need.
        let sizes = allocatable.iter().filter(|(name, _)| !name.is_device_class());
        let sizes = sizes.map(|(name, units)| (name.clone(), rounded_up(units)));
        sizes.filter(|(name, size)| self.by_resource.entry(name.clone()).or_default().insert(*size)).collect()
    }

    /// Forgets the resources that no node has any more, each time that the number of names has doubled.
    pub(super) fn prune(&mut self, snapshot: &Snapshot) {
        if self.by_resource.len() < FEWEST_TO_PRUNE.max(2 * self.kept) {
            return;
        }
        let mut offered = HashSet::default();
        for node in snapshot.nodes() {
            offered.extend(node.allocatable.iter().map(|(name, _)| name.clone()));
        }
        self.by_resource.retain(|name, _| offered.contains(name));
        self.kept = self.by_resource.len();
    }

    /// The largest size that has no room for `units`, or zero.
    pub(super) fn too_small_for(&self, name: &ResourceName, units: u128) -> u128 {
        self.by_resource.get(name).and_then(|sizes| sizes.range(..units).next_back()).copied().unwrap_or(0)
    }
}

fn rounded_up(units: u128) -> u128 {
    let step = 1 << (u128::BITS - units.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
    units.checked_next_multiple_of(step).unwrap_or(u128::MAX)
}
