//! `NodeResourcesBalancedAllocation`, with the formula of Kubernetes 1.34.

use bayplan_framework::plugin::{
    Ceiling, Context, ContextMut, Dependency, Extensions, Handle, Plane, Plugin, PreScore, Region, Score,
    Scoring, Sheet, Status, Verdict,
};
use bayplan_framework::profile::ArgumentError;
use bayplan_framework::snapshot::{LANES, Mask, NodeSet, NodeView};
use multiversion::multiversion;
use serde::Deserialize;
use smallvec::SmallVec;

use super::packed::Packed;
use super::{Operand, ResourceArgument, Weights, at_most, to_integer};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Arguments {
    resources: Vec<ResourceArgument>,
    packed: Packed,
}

pub(crate) struct BalancedAllocation {
    weights: Weights,
    /// Their pods get no points here. One that is heavy on CPU would otherwise be sent to an unused node.
    packed: Packed,
}

impl BalancedAllocation {
    pub(crate) fn new(arguments: Arguments, _: Handle) -> Result<Self, ArgumentError> {
        let weights = Weights::new(arguments.resources);
        for (at, (name, weight)) in weights.all.iter().enumerate() {
            if *weight != 1 {
                return Err(ArgumentError::new(format!("resources[{at}].weight"), "must be 1"));
            }
            if weights.all[..at].iter().any(|(earlier, _)| earlier == name) {
                return Err(ArgumentError::new(
                    format!("resources[{at}].name"),
                    "it is listed twice; remove one",
                ));
            }
        }
        Ok(Self { weights, packed: arguments.packed.checked()? })
    }
}

#[inline]
fn fraction(used: f64, offered: f64) -> f64 {
    at_most(used / offered, 1.0)
}

#[inline]
fn points(deviation: f64) -> i32 {
    to_integer(((1.0 - deviation) * 100.0).floor())
}

/// The points of a node whose resources would be used by these fractions.
#[expect(clippy::cast_precision_loss, reason = "there are a handful of resources")]
fn balance(fractions: &[f64]) -> i32 {
    points(match fractions {
        [] | [_] => 0.0,
        [first, second] => ((first - second) / 2.0).abs(),
        _ => {
            let count = fractions.len() as f64;
            let mean = fractions.iter().sum::<f64>() / count;
            (fractions.iter().map(|fraction| (fraction - mean) * (fraction - mean)).sum::<f64>() / count)
                .sqrt()
        }
    })
}

/// [`balance`] for a block.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx+avx2", "x86_64+sse4.1"))]
fn score_block(operands: &[Operand<'_>], mask: Mask, scores: &mut [i32; LANES]) {
    if let [first, second] = operands {
        let lanes = mask.span();
        let usage = first
            .usage(&first.nodes.requested, lanes.clone())
            .zip(second.usage(&second.nodes.requested, lanes.clone()));
        for (score, (a, b)) in scores[lanes].iter_mut().zip(usage) {
            *score = points(((fraction(a.1, a.0) - fraction(b.1, b.0)) / 2.0).abs());
        }
        let lacking_one = mask & !(first.nodes.offered() & second.nodes.offered());
        return lacking_one.lanes().for_each(|lane| scores[lane] = balance(&[]));
    }
    let used = |operand: &Operand<'_>, lane: usize| {
        fraction(operand.nodes.requested[lane] + operand.request, operand.nodes.allocatable[lane])
    };
    for lane in mask.lanes() {
        let offered = operands.iter().filter(|operand| operand.nodes.offered().contains(lane));
        scores[lane] = balance(&offered.map(|operand| used(operand, lane)).collect::<SmallVec<[f64; 8]>>());
    }
}

/// An upper bound on the points in `region`. A node gets 100 less 50 times the gap between its shares of CPU and
/// memory. The flat bound uses the narrowest gap that the region allows. The planes use that the gap is at least
/// either share minus the other.
#[inline]
#[expect(clippy::cast_possible_truncation, reason = "it is small and not negative, so it rounds down")]
fn ceiling(region: &Region) -> Ceiling {
    let [cpu, memory] = region.shares;
    let gap = -at_most(at_most(memory.most - cpu.least, cpu.most - memory.least), 0.0);
    Ceiling::flat(((1.0 - gap / 2.0) * 100.0) as i32)
        .under([[-50.0, 50.0], [50.0, -50.0]].map(|slopes| Plane { base: 100.0, slopes }))
}

impl Plugin for BalancedAllocation {
    const NAME: &'static str = "NodeResourcesBalancedAllocation";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_score().score();
    }
}

impl PreScore for BalancedAllocation {
    fn pre_score(&self, cx: &mut ContextMut<'_>, (): &mut (), _: &NodeSet) -> Result<Scoring, Status> {
        let asks = self.weights.of(cx.pod.shape.requests.actual()).any(|(.., units)| units > 0);
        Ok(if asks && !self.packed.covers(cx.pod) { Scoring::PerNode } else { Scoring::Skip })
    }

    fn reads_feasible(&self, _: &Context<'_>) -> bool {
        false
    }
}

impl Score for BalancedAllocation {
    #[expect(clippy::cast_precision_loss, reason = "kube-scheduler's arithmetic")]
    fn score(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Result<i32, Status> {
        let fractions = self.weights.of(cx.pod.shape.requests.actual()).filter_map(|(name, _, units)| {
            let (used, offered) = (node.requested().get(name) + units, node.allocatable.get(name));
            (offered > 0).then(|| fraction(used as f64, offered as f64))
        });
        Ok(balance(&fractions.collect::<SmallVec<[f64; 8]>>()))
    }

    fn score_column(&self, cx: &Context<'_>, (): &(), sheet: &mut Sheet<'_>) -> Verdict {
        self.weights.score_blocks(cx, cx.pod.shape.requests.actual(), sheet, score_block, |node| {
            self.score(cx, &(), node)
        })
    }

    #[inline]
    fn score_ceiling(&self, cx: &Context<'_>, (): &(), region: &Region) -> Option<Ceiling> {
        self.weights.of_cpu_and_memory(cx.pod.shape.requests.actual()).map(|_| ceiling(region))
    }

    fn score_depends_on(&self, _: &Context<'_>, (): &()) -> Dependency {
        Dependency::node_usage()
    }
}
