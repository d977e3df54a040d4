//! Bounds on scores, by which whole regions of the cluster are passed over.

use std::ops::Range;

use crate::snapshot::{Block, Extent, Load, NodeSet};

/// Some nodes with consecutive ids, as they would be with the pod on each. All of them offer CPU and memory.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Region {
    /// Their CPU.
    pub cpu: Load,
    /// Their memory.
    pub memory: Load,
    /// The [shares](Load::share) of CPU and of memory.
    pub shares: [Extent; 2],
    pub(crate) blocks: Range<Block>,
}

impl Region {
    /// Whether any of `nodes` is in it.
    pub fn has_any_of(&self, nodes: &NodeSet) -> bool {
        nodes.touches(self.blocks.clone())
    }
}

/// Points as a linear function of a node's [shares](Region::shares) of CPU and memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plane {
    /// The points where both shares are zero.
    pub base: f64,
    /// What a whole share of CPU, and one of memory, adds to them.
    pub slopes: [f64; 2],
}

/// What a [`Score`](super::Score) gives at most to the nodes of a [`Region`].
///
/// Two plugins are seldom at their best on the same node. Planes let the engine see that: where one plugin's
/// points rise with a share and another's fall, the slopes cancel.
#[derive(Clone, Copy, Debug)]
pub struct Ceiling {
    points: u32,
    planes: [Plane; 2],
}

impl Ceiling {
    /// No node gets more than `points`.
    #[inline]
    pub fn flat(points: i32) -> Self {
        let points = points.clamp(0, super::MAX_SCORE).unsigned_abs();
        Self { points, planes: [Plane { base: points.into(), slopes: [0.0; 2] }; 2] }
    }

    /// Nor more than either of `planes` gives it, which may be one and the same.
    #[inline]
    pub fn under(self, planes: [Plane; 2]) -> Self {
        Self { planes, ..self }
    }

    #[inline]
    pub(crate) fn add(&mut self, other: &Self, weight: u32) {
        self.points += weight * other.points;
        for (plane, other) in self.planes.iter_mut().zip(&other.planes) {
            plane.base += f64::from(weight) * other.base;
            plane.slopes = [0, 1].map(|axis| plane.slopes[axis] + f64::from(weight) * other.slopes[axis]);
        }
    }

    /// The most points anywhere in `region`.
    #[inline]
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "points are whole")]
    pub(crate) fn peak(&self, region: &Region) -> u32 {
        /// Far more than rounding can have taken off a plane.
        const SLACK: f64 = 1e-6;
        let peak = |plane: &Plane| {
            let rises = plane.slopes.iter().zip(region.shares);
            let rises =
                rises.map(|(slope, share)| slope * if *slope > 0.0 { share.most } else { share.least });
            (plane.base + rises.sum::<f64>() + SLACK) as u32
        };
        self.planes.iter().map(peak).fold(self.points, u32::min)
    }
}
