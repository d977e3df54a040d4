//! Each resource of every node, laid out for vector code.

use std::collections::BTreeMap;

use bayplan_resources::{Amount, ResourceName};
use multiversion::multiversion;

use super::{Block, Extent, LANES, Mask, NodeId};

/// `units` as a float, if that is small enough for exact scores.
///
/// Below 2^46, a hundred times the value is still an integer in an `f64`, and the floor of a true
/// division equals the integer quotient.
#[inline]
#[expect(clippy::cast_precision_loss, reason = "the bound leaves no precision to lose")]
pub fn exact_float(units: u128) -> Option<f64> {
    i64::try_from(units).ok().filter(|units| *units < 1 << 46).map(|units| units as f64)
}

/// One resource on the nodes of one block. A lane without the resource, or without a node, is zero.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[repr(C, align(64))]
pub struct ResourceBlock {
    /// What each node offers.
    pub allocatable: [f64; LANES],
    /// The sum of its pods' [actual](crate::model::Requests::actual) requests.
    pub requested: [f64; LANES],
    /// The sum of its pods' [padded](crate::model::Requests::padded) requests.
    pub padded: [f64; LANES],
    /// The lanes whose numbers are too large for [`exact_float`]. They read as zero here, and must be
    /// judged node by node.
    pub oversized: Mask,
    offered: Mask,
    free: Extent,
}

static UNOFFERED: ResourceBlock = ResourceBlock {
    allocatable: [0.0; LANES],
    requested: [0.0; LANES],
    padded: [0.0; LANES],
    oversized: Mask::NONE,
    offered: Mask::NONE,
    free: Extent { least: 0.0, most: 0.0 },
};

impl ResourceBlock {
    /// The lanes that offer any of the resource.
    #[inline]
    pub fn offered(&self) -> Mask {
        self.offered
    }

    /// The lanes with less than `units` free.
    #[inline]
    pub fn short_of(&self, units: f64) -> Mask {
        if units <= self.free.least {
            Mask::NONE
        } else if units > self.free.most {
            Mask::ALL
        } else {
            lanes_short_of(self, units)
        }
    }
}

#[multiversion(targets("x86_64+avx+avx2"))]
fn lanes_short_of(block: &ResourceBlock, units: f64) -> Mask {
    Mask::from_fn(|lane| units > block.allocatable[lane] - block.requested[lane])
}

#[multiversion(targets("x86_64+avx+avx2"))]
fn measure_free(block: &ResourceBlock) -> Extent {
    Extent::of_lanes(|lane| Some(block.allocatable[lane] - block.requested[lane]))
}

/// One resource on all nodes.
#[derive(Debug, Default)]
pub struct ResourceColumn {
    /// A block in which no node offers the resource takes no memory.
    blocks: Vec<Option<Box<ResourceBlock>>>,
    offering_blocks: usize,
}

static NO_COLUMN: ResourceColumn = ResourceColumn { blocks: Vec::new(), offering_blocks: 0 };

impl ResourceColumn {
    /// The resource on the nodes of `block`.
    #[inline]
    pub fn block(&self, block: Block) -> &ResourceBlock {
        self.blocks.get(block.index()).and_then(Option::as_deref).unwrap_or(&UNOFFERED)
    }

    fn write(&mut self, node: NodeId, units: [u128; 3]) {
        let (index, lane) = (node.block().index(), node.lane());
        if self.blocks.len() <= index {
            self.blocks.resize_with(index + 1, || None);
        }
        let block = self.blocks[index].get_or_insert_with(|| {
            self.offering_blocks += 1;
            Box::new(UNOFFERED.clone())
        });
        let (this_lane, others) = (Mask::lane(lane), !Mask::lane(lane));
        block.offered = block.offered & others | if units[0] > 0 { this_lane } else { Mask::NONE };
        let floats = units.map(exact_float);
        let is_exact = floats.iter().all(Option::is_some);
        block.oversized = block.oversized & others | if is_exact { Mask::NONE } else { this_lane };
        [block.allocatable[lane], block.requested[lane], block.padded[lane]] =
            floats.map(|float| float.filter(|_| is_exact).unwrap_or(0.0));
        block.free = measure_free(block);
        if block.offered.is_empty() {
            self.blocks[index] = None;
            self.offering_blocks -= 1;
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Columns(BTreeMap<ResourceName, ResourceColumn>);

impl Columns {
    pub(super) fn get(&self, resource: &ResourceName) -> &ResourceColumn {
        self.0.get(resource).unwrap_or(&NO_COLUMN)
    }

    /// Brings a node's lane up to date in the column of each resource that it offers.
    pub(super) fn write(&mut self, node: NodeId, allocatable: &Amount, requested: &Amount, padded: &Amount) {
        for (resource, offered) in allocatable.iter() {
            let units = [offered, requested.get(resource), padded.get(resource)];
            match self.0.get_mut(resource) {
                Some(column) => column.write(node, units),
                None => self.0.entry(resource.clone()).or_default().write(node, units),
            }
        }
    }

    /// Zeroes the lane of a node that offered `allocatable`.
    pub(super) fn erase(&mut self, node: NodeId, allocatable: &Amount) {
        for (resource, _) in allocatable.iter() {
            let Some(column) = self.0.get_mut(resource) else { continue };
            column.write(node, [0; 3]);
            if column.offering_blocks == 0 {
                self.0.remove(resource);
            }
        }
    }
}
