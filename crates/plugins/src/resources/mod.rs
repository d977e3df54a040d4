//! `NodeResourcesFit`, `NodeResourcesBalancedAllocation` and `NodeUsage`.
//!
//! Their whole-column methods compute in `f64`, which vectorises, and give exactly the integers of the
//! per-node methods. The few nodes whose numbers are too large for that are scored one by one.

mod balanced;
mod fit;
mod packed;
mod strategy;
mod usage;

use std::ops::Range;

use bayplan_framework::plugin::{Context, Sheet, Status, Verdict};
use bayplan_framework::snapshot::{Block, LANES, Mask, NodeView, ResourceBlock, ResourceColumn, exact_float};
use bayplan_resources::{Amount, ResourceName};
use serde::Deserialize;
use smallvec::SmallVec;

pub(crate) use balanced::BalancedAllocation;
pub(crate) use fit::Fit;
pub(crate) use usage::NodeUsage;

use crate::bounded::Bounded;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ResourceArgument {
    name: ResourceName,
    weight: Option<Bounded<0, 100>>,
}

/// The resources that a score looks at, each with its weight.
struct Weights {
    all: Vec<(ResourceName, u8)>,
    /// The weights of CPU and of memory, if both are listed.
    pair: Option<[f64; 2]>,
    /// The listed resources other than CPU and memory.
    others: Vec<ResourceName>,
}

impl Weights {
    fn new(arguments: Vec<ResourceArgument>) -> Self {
        let pair = [ResourceName::CPU, ResourceName::MEMORY];
        let mut all: Vec<_> = arguments
            .into_iter()
            .map(|argument| (argument.name, argument.weight.map_or(1, Bounded::get).max(1)))
            .collect();
        if all.is_empty() {
            all.extend(pair.clone().map(|name| (name, 1)));
        }
        let others = all.iter().map(|(name, _)| name.clone()).filter(|name| !pair.contains(name)).collect();
        let weight_of = |name| {
            all.iter()
                .filter(|(listed, _)| *listed == name)
                .map(|(_, weight)| f64::from(*weight))
                .sum::<f64>()
        };
        Self {
            pair: Some(pair.map(weight_of)).filter(|pair| pair.iter().all(|weight| *weight > 0.0)),
            others,
            all,
        }
    }

    /// Those that count for a pod of size `request`, each with its weight and what the pod asks of it.
    fn of<'a>(&'a self, request: &'a Amount) -> impl Iterator<Item = (&'a ResourceName, u8, u128)> {
        let all = self.all.iter().map(|(name, weight)| (name, *weight, request.get(name)));
        all.filter(|(name, _, units)| counts(name, *units))
    }

    fn columns<'a>(&self, cx: &Context<'a>, request: &Amount) -> Option<SmallVec<[Column<'a>; 4]>> {
        columns(cx, self.of(request).map(|(name, weight, units)| (name, weight.into(), units)))
    }

    /// The weights of CPU and of memory, if those two alone count for a pod of size `request`.
    #[inline]
    fn of_cpu_and_memory(&self, request: &Amount) -> Option<[f64; 2]> {
        self.pair.filter(|_| !self.others.iter().any(|name| counts(name, request.get(name))))
    }

    fn score_blocks(
        &self,
        cx: &Context<'_>,
        request: &Amount,
        sheet: &mut Sheet<'_>,
        kernel: impl Fn(&[Operand<'_>], Mask, &mut [i32; LANES]),
        exact: impl Fn(NodeView<'_>) -> Result<i32, Status> + Sync,
    ) -> Verdict {
        score_blocks(cx, self.columns(cx, request).as_deref(), sheet, kernel, exact)
    }
}

/// A scalar resource that the pod does not use is left out, so that idle GPUs draw no other pods.
#[inline]
fn counts(name: &ResourceName, units: u128) -> bool {
    [ResourceName::CPU, ResourceName::MEMORY, ResourceName::EPHEMERAL_STORAGE].contains(name)
        || (units > 0 && *name != ResourceName::PODS)
}

/// The columns of `resources`, each given with its weight and the pod's request, if the requests fit a float.
fn columns<'a, 'r>(
    cx: &Context<'a>,
    resources: impl Iterator<Item = (&'r ResourceName, f64, u128)>,
) -> Option<SmallVec<[Column<'a>; 4]>> {
    let column = |(name, weight, units)| {
        Some(Column { nodes: cx.snapshot.column(name), weight, request: exact_float(units)? })
    };
    resources.map(column).collect()
}

/// Scores each block with `kernel`, and with `exact` the nodes that it cannot handle: all, with no `columns`.
fn score_blocks(
    cx: &Context<'_>,
    columns: Option<&[Column<'_>]>,
    sheet: &mut Sheet<'_>,
    kernel: impl Fn(&[Operand<'_>], Mask, &mut [i32; LANES]),
    exact: impl Fn(NodeView<'_>) -> Result<i32, Status> + Sync,
) -> Verdict {
    let Some(columns) = columns else { return sheet.each_node(exact) };
    let mut operands = SmallVec::<[Operand<'_>; 4]>::new();
    for (block, mask, scores) in sheet.blocks() {
        operands.clear();
        operands.extend(columns.iter().map(|column| column.operand(block)));
        let oversized = operands.iter().fold(Mask::NONE, |all, operand| all | operand.nodes.oversized) & mask;
        kernel(&operands, mask, scores);
        for node in oversized.lanes().filter_map(|lane| cx.snapshot.node(block.node(lane))) {
            scores[node.id().lane()] = exact(node)?;
        }
    }
    Ok(())
}

/// One resource on all nodes, with its weight and what the pod asks of it.
#[derive(Clone, Copy)]
struct Column<'a> {
    nodes: &'a ResourceColumn,
    weight: f64,
    request: f64,
}

impl<'a> Column<'a> {
    #[inline]
    fn operand(self, block: Block) -> Operand<'a> {
        Operand { nodes: self.nodes.block(block), weight: self.weight, request: self.request }
    }
}

/// One resource of one block, as a kernel takes it.
#[derive(Clone, Copy)]
struct Operand<'a> {
    nodes: &'a ResourceBlock,
    weight: f64,
    request: f64,
}

impl Operand<'_> {
    /// What each of `lanes` offers, and what would be in use there with the pod added to `used`.
    #[inline]
    fn usage(&self, used: &[f64; LANES], lanes: Range<usize>) -> impl Iterator<Item = (f64, f64)> {
        self.nodes.allocatable[lanes.clone()]
            .iter()
            .zip(&used[lanes])
            .map(|(offered, used)| (*offered, used + self.request))
    }
}

/// A small whole number as an integer. A cast has to saturate, which keeps a loop from being vectorised
/// well; adding 1.5 × 2^52 leaves the number in the low bits instead.
#[inline]
#[expect(clippy::cast_possible_truncation, reason = "only the low bits are wanted")]
fn to_integer(whole: f64) -> i32 {
    const SHIFT_TO_LOW_BITS: f64 = 6_755_399_441_055_744.0;
    (whole + SHIFT_TO_LOW_BITS).to_bits() as i32
}

/// One instruction, unlike `f64::min`, which has to mind NaN.
#[inline]
fn at_most(value: f64, bound: f64) -> f64 {
    if value < bound { value } else { bound }
}
