//! `NodeUsage`: YuniKorn's node sort policies and, with the pod counted, Volcano's `binpack`.

use bayplan_framework::plugin::{
    Context, Dependency, Extensions, Handle, MAX_SCORE, Plugin, Scale, Score, Sheet, Status, Verdict,
};
use bayplan_framework::profile::ArgumentError;
use bayplan_framework::snapshot::{LANES, Mask, NodeView};
use bayplan_resources::ResourceName;
use multiversion::multiversion;
use serde::Deserialize;

use super::{Operand, at_most, columns, score_blocks, to_integer};

/// The raw score of the best node that there could be. It tells apart one millicore on a thousand cores.
const MAX_RAW_SCORE: i32 = 10_000_000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Arguments {
    prefer: Preference,
    resources: Option<Vec<ResourceArgument>>,
    with_pod: bool,
}

#[derive(Clone, Copy, Default, Deserialize)]
enum Preference {
    #[default]
    LeastUsed,
    MostUsed,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ResourceArgument {
    name: ResourceName,
    weight: Option<f64>,
}

/// Ranks nodes by the weighted mean of the shares in use, over the resources that a node offers.
pub(crate) struct NodeUsage {
    prefer: Preference,
    /// Above zero, and at most one.
    weights: Vec<(ResourceName, f64)>,
    /// Whether the pod counts as if it were on the node, and only the resources that it requests.
    with_pod: bool,
}

impl NodeUsage {
    pub(crate) fn new(arguments: Arguments, _: Handle) -> Result<Self, ArgumentError> {
        let mut weights: Vec<_> = match arguments.resources {
            Some(listed) => {
                listed.into_iter().map(|argument| (argument.name, argument.weight.unwrap_or(1.0))).collect()
            }
            None => vec![(ResourceName::CPU, 1.0), (ResourceName::MEMORY, 1.0)],
        };
        if let Some(at) = weights.iter().position(|(_, weight)| *weight < 0.0) {
            return Err(ArgumentError::new(format!("resources[{at}].weight"), "must not be negative"));
        }
        weights.retain(|(_, weight)| *weight > 0.0);
        let heaviest = weights.iter().map(|(_, weight)| *weight).fold(0.0, f64::max);
        for (_, weight) in &mut weights {
            *weight /= heaviest;
        }
        Ok(Self { prefer: arguments.prefer, weights, with_pod: arguments.with_pod })
    }

    /// The resources that count, each with its weight and what the pod adds to it.
    fn counted<'a>(&'a self, cx: &Context<'a>) -> impl Iterator<Item = (&'a ResourceName, f64, u128)> {
        let request = cx.pod.shape.requests.actual();
        self.weights.iter().filter_map(|(name, weight)| match request.get(name) {
            _ if !self.with_pod => Some((name, *weight, 0)),
            0 => None,
            units => Some((name, *weight, units)),
        })
    }
}

/// What one resource adds to the weighted sum of shares, and to the sum of weights.
#[inline]
fn term(weight: f64, used: f64, offered: f64) -> (f64, f64) {
    if offered > 0.0 { (weight * at_most(used / offered, 1.0), weight) } else { (0.0, 0.0) }
}

#[inline]
fn raw_score(prefer: Preference, sum: f64, weights: f64) -> i32 {
    let usage = to_integer(if weights > 0.0 { sum / weights } else { 0.0 } * f64::from(MAX_RAW_SCORE));
    match prefer {
        Preference::LeastUsed => MAX_RAW_SCORE - usage,
        Preference::MostUsed => usage,
    }
}

/// The raw scores of a block, by the same operations in the same order as for one node.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx+avx2", "x86_64+sse4.1"))]
fn score_block(prefer: Preference, operands: &[Operand<'_>], mask: Mask, scores: &mut [i32; LANES]) {
    let lanes = mask.span();
    let (mut sums, mut weights) = ([0.0; LANES], [0.0; LANES]);
    for operand in operands {
        let totals = sums[lanes.clone()].iter_mut().zip(&mut weights[lanes.clone()]);
        for ((sum, weights), (offered, used)) in
            totals.zip(operand.usage(&operand.nodes.requested, lanes.clone()))
        {
            let (share, weight) = term(operand.weight, used, offered);
            *sum += share;
            *weights += weight;
        }
    }
    let totals = sums[lanes.clone()].iter().zip(&weights[lanes.clone()]);
    for (score, (&sum, &weights)) in scores[lanes].iter_mut().zip(totals) {
        *score = raw_score(prefer, sum, weights);
    }
}

impl Plugin for NodeUsage {
    const NAME: &'static str = "NodeUsage";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.score();
    }
}

impl Score for NodeUsage {
    /// The scale gives up to 99 points, and one more to the nodes with the highest raw score, so that they win
    /// however small their lead.
    const SCALE: Scale =
        Scale::Relative(|raw, range| raw * (MAX_SCORE - 1) / MAX_RAW_SCORE + i32::from(raw == range.max));

    #[expect(clippy::cast_precision_loss, reason = "a share needs no more than a float's precision")]
    fn score(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Result<i32, Status> {
        let terms = self.counted(cx).map(|(name, weight, units)| {
            term(weight, (node.requested().get(name) + units) as f64, node.allocatable.get(name) as f64)
        });
        let (sum, weights) = terms.fold((0.0, 0.0), |total, term| (total.0 + term.0, total.1 + term.1));
        Ok(raw_score(self.prefer, sum, weights))
    }

    fn score_column(&self, cx: &Context<'_>, (): &(), sheet: &mut Sheet<'_>) -> Verdict {
        score_blocks(
            cx,
            columns(cx, self.counted(cx)).as_deref(),
            sheet,
            |operands, mask, scores| score_block(self.prefer, operands, mask, scores),
            |node| self.score(cx, &(), node),
        )
    }

    fn score_depends_on(&self, _: &Context<'_>, (): &()) -> Dependency {
        Dependency::node_usage()
    }
}
