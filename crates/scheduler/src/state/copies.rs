//! Counts how many pods of one size fit in some room.

use bayplan_framework::snapshot::{Block, LANES, Mask, NodeId, NodeSet, NodeView, Snapshot, exact_float};
use bayplan_resources::{Amount, ResourceName};

/// Stands for any number of pods, and is small enough to be added up over all nodes.
const UNLIMITED_COPIES: usize = usize::MAX >> 32;

/// How many pods of this size fit in what is `free` of each resource.
pub(crate) fn copies<'a>(size: &'a Amount, free: impl Fn(&'a ResourceName) -> u128) -> usize {
    // Dividing 128 bits is slow, and mostly needless.
    let divide = |free: u128, units: u128| match (u64::try_from(free), u64::try_from(units)) {
        (Ok(free), Ok(units)) => u128::from(free / units),
        _ => free / units,
    };
    let copies = size.iter().map(|(name, units)| divide(free(name), units)).min();
    copies.and_then(|copies| usize::try_from(copies).ok()).unwrap_or(UNLIMITED_COPIES)
}

pub(crate) fn copies_free_on(node: NodeView<'_>, size: &Amount) -> usize {
    copies(size, |name| node.allocatable.get(name).saturating_sub(node.requested().get(name)))
}

/// How many pods of this size fit on some nodes of a block, and at `least` on each. It reads the columns, which an
/// attempt must have brought up to date.
#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "the floats are exact, and not negative"
)]
pub(crate) fn copies_in(snapshot: &Snapshot, block: Block, mask: Mask, size: &Amount, least: u8) -> usize {
    let (mut copies, mut inexact, lanes) = ([f64::from(u32::MAX); LANES], Mask::NONE, mask.span());
    for (name, units) in size.iter() {
        let (nodes, units) =
            (snapshot.column(name).block(block), exact_float(units).unwrap_or(f64::INFINITY));
        inexact |= nodes.oversized & mask;
        let free = nodes.allocatable[lanes.clone()].iter().zip(&nodes.requested[lanes.clone()]);
        for (copies, (offered, used)) in copies[lanes.clone()].iter_mut().zip(free) {
            *copies = copies.min((offered - used) / units);
        }
    }
    let singly = inexact
        .lanes()
        .filter_map(|lane| snapshot.node(block.node(lane)))
        .map(|node| copies_free_on(node, size).max(least.into()));
    (mask & !inexact).lanes().map(|lane| copies[lane].max(least.into()) as u32 as usize).chain(singly).sum()
}

/// Each of some nodes with no less than what it has free of a resource, by the columns.
pub(crate) fn free_at_most<'a>(
    snapshot: &'a Snapshot,
    nodes: &'a NodeSet,
    name: &ResourceName,
) -> impl Iterator<Item = (NodeId, f64)> {
    let column = snapshot.column(name);
    nodes.blocks().flat_map(move |(block, mask)| {
        let units = column.block(block);
        let exact = (mask & !units.oversized)
            .lanes()
            .map(move |lane| (block.node(lane), units.allocatable[lane] - units.requested[lane]));
        exact.chain((mask & units.oversized).lanes().map(move |lane| (block.node(lane), f64::INFINITY)))
    })
}
