//! Adding up the points of a block, and finding its best node.

use multiversion::multiversion;

use super::tournament::Summary;
use crate::snapshot::{Block, LANES, Mask, NodeId};

/// A plugin's weight, and its points in a row for each block.
pub(super) type WeightedPoints<'a> = (u32, &'a [[u8; LANES]]);

/// A block and the total of its best node, packed so that the better block compares greater: by points, then by lower
/// block number. Zero is no block. The node itself is looked for only in the block that wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct BestBlock(u64);

impl BestBlock {
    pub(super) fn of(weighted: &[WeightedPoints<'_>], row: usize, block: Block, feasible: Mask) -> Self {
        if feasible.is_empty() {
            return Self::default();
        }
        let mut totals = [0; LANES];
        Self::new(block, add_up(weighted, row, feasible, &mut totals) - 1)
    }

    /// `block`, if its best node has so many points.
    pub(super) fn new(block: Block, points: u32) -> Self {
        Self(u64::from(points + 1) << 32 | u64::from(!block.0))
    }

    #[expect(clippy::cast_possible_truncation, reason = "the block is the low half")]
    pub(super) fn block(self) -> Option<Block> {
        (self.0 != 0).then_some(Block(!(self.0 as u32)))
    }
}

/// The first of the best nodes of `block`, whose points are in `row`.
pub(super) fn best_node(
    weighted: &[WeightedPoints<'_>],
    row: usize,
    block: Block,
    feasible: Mask,
) -> Option<NodeId> {
    let mut totals = [0; LANES];
    let best = add_up(weighted, row, feasible, &mut totals);
    totals.iter().position(|total| *total == best).map(|lane| block.node(lane))
}

impl Summary for BestBlock {
    fn merge(self, other: Self) -> Self {
        self.max(other)
    }
}

/// Writes each node's total, and returns the highest. A total is one more than the points, so that a
/// feasible node with none still beats the others, which get zero.
#[multiversion(targets("x86_64+avx+avx2"))]
fn add_up(weighted: &[WeightedPoints<'_>], row: usize, feasible: Mask, totals: &mut [u32; LANES]) -> u32 {
    let mut sums = [1; LANES];
    for (weight, points) in weighted {
        for (sum, points) in sums.iter_mut().zip(&points[row]) {
            *sum = weight.wrapping_mul(u32::from(*points)).wrapping_add(*sum);
        }
    }
    // A loop of known length is unrolled into scalar code; one over the span is vectorised.
    let (lanes, selector) = (feasible.span(), feasible.to_array());
    let candidates = sums[lanes.clone()].iter().zip(&selector[lanes.clone()]);
    let mut best = 0;
    for (total, (sum, is_feasible)) in totals[lanes].iter_mut().zip(candidates) {
        *total = sum & u32::from(*is_feasible).wrapping_neg();
        best = best.max(*total);
    }
    best
}
