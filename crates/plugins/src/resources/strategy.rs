//! The three ways in which `NodeResourcesFit` scores.

use bayplan_framework::plugin::{Ceiling, Plane, Region};
use bayplan_framework::profile::ArgumentError;
use bayplan_framework::snapshot::{LANES, Mask};
use multiversion::multiversion;
use serde::Deserialize;

use super::{Operand, ResourceArgument, Weights, at_most, to_integer};
use crate::bounded::Bounded;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct StrategyArgument {
    r#type: Kind,
    resources: Vec<ResourceArgument>,
    requested_to_capacity_ratio: Option<Ratio>,
}

#[derive(Default, Deserialize)]
enum Kind {
    #[default]
    LeastAllocated,
    MostAllocated,
    RequestedToCapacityRatio,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ratio {
    shape: Vec<ShapePoint>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ShapePoint {
    utilization: Option<Bounded<0, 100>>,
    score: Option<Bounded<0, 10>>,
}

pub(super) enum Strategy {
    LeastAllocated,
    MostAllocated,
    /// The score at each percentage in use.
    Curve(Box<[u8; 101]>),
}

impl StrategyArgument {
    pub(super) fn check(self) -> Result<(Strategy, Weights), ArgumentError> {
        let strategy = match self.r#type {
            Kind::LeastAllocated => Strategy::LeastAllocated,
            Kind::MostAllocated => Strategy::MostAllocated,
            Kind::RequestedToCapacityRatio => {
                curve(&self.requested_to_capacity_ratio.map_or(Vec::new(), |ratio| ratio.shape))?
            }
        };
        Ok((strategy, Weights::new(self.resources)))
    }
}

fn curve(shape: &[ShapePoint]) -> Result<Strategy, ArgumentError> {
    let plain = |point: &ShapePoint| {
        (point.utilization.map_or(0, Bounded::get), point.score.map_or(0, Bounded::get) * 10)
    };
    let points: Vec<(i32, i32)> =
        shape.iter().map(plain).map(|(used, score)| (used.into(), score.into())).collect();
    let Some(&(_, last)) = points.last().filter(|_| points.is_sorted_by(|a, b| a.0 < b.0)) else {
        let cause = "RequestedToCapacityRatio needs at least one point, with utilization strictly ascending";
        return Err(ArgumentError::new("scoringStrategy.requestedToCapacityRatio.shape", cause));
    };
    let mut scores = [0; 101];
    for (used, slot) in (0..).zip(&mut scores) {
        let score = match points.iter().position(|point| used <= point.0) {
            None => last,
            Some(0) => points[0].1,
            Some(next) => {
                let ((u0, s0), (u1, s1)) = (points[next - 1], points[next]);
                s0 + (s1 - s0) * (used - u0) / (u1 - u0)
            }
        };
        *slot = u8::try_from(score).unwrap_or(0);
    }
    Ok(Strategy::Curve(Box::new(scores)))
}

impl Strategy {
    /// One node's score, from each resource's weight, what would be in use, and what is offered.
    pub(super) fn score(&self, resources: impl Iterator<Item = (u8, u128, u128)>) -> u128 {
        let (mut sum, mut weights) = (0, 0);
        for (weight, used, offered) in resources.filter(|(.., offered)| *offered > 0) {
            let percent_used = used.min(offered) * 100 / offered;
            let score = match self {
                Self::LeastAllocated => offered.saturating_sub(used) * 100 / offered,
                Self::MostAllocated => percent_used,
                Self::Curve(scores) => scores[usize::try_from(percent_used).unwrap_or(100)].into(),
            };
            if score > 0 || !matches!(self, Self::Curve(_)) {
                sum += score * u128::from(weight);
                weights += u128::from(weight);
            }
        }
        let rounding = if matches!(self, Self::Curve(_)) { weights } else { 0 };
        (2 * sum + rounding).checked_div(2 * weights).unwrap_or(0)
    }
}

/// An upper bound on the score in `region`, with these weights of CPU and memory: the score of a node that had the
/// best CPU and the best memory found there.
#[inline]
#[expect(clippy::cast_possible_truncation, reason = "these are small and not negative, so it rounds down")]
pub(super) fn ceiling(strategy: &Strategy, weights: [f64; 2], region: &Region) -> Option<Ceiling> {
    let (loads, total) = ([&region.cpu, &region.memory], weights[0] + weights[1]);
    // This score uses padded requests, and the region's shares use actual ones. A plane over those shares is an upper
    // bound only if padding cannot raise the score.
    let (percents, base, sign, has_plane) = match strategy {
        Strategy::LeastAllocated => (
            loads.map(|load| (load.allocatable.most - load.padded.least) * 100.0 / load.allocatable.most),
            100.0,
            -1.0,
            loads.iter().all(|load| load.padding.least >= 0.0),
        ),
        Strategy::MostAllocated => (
            loads.map(|load| load.padded.most * 100.0 / load.allocatable.least),
            0.0,
            1.0,
            loads.iter().all(|load| load.padding.most <= 0.0),
        ),
        Strategy::Curve(_) => return None,
    };
    let [cpu, memory] = percents.map(|percent| f64::from((at_most(percent, 100.0) as i32).max(0)));
    let flat = Ceiling::flat(((weights[0] * cpu + weights[1] * memory) / total) as i32);
    let per_weight = sign * 100.0 / total;
    let plane = Plane { base, slopes: weights.map(|weight| weight * per_weight) };
    Some(if has_plane { flat.under([plane; 2]) } else { flat })
}

/// Multiplied first and then truly divided: a reciprocal would be off by one now and then.
#[inline]
fn percent(part: f64, whole: f64) -> f64 {
    (part * 100.0 / if whole > 1.0 { whole } else { 1.0 }).floor()
}

/// [`Strategy::score`] for a block.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx+avx2", "x86_64+sse4.1"))]
pub(super) fn score_block(
    strategy: &Strategy,
    operands: &[Operand<'_>],
    mask: Mask,
    scores: &mut [i32; LANES],
) {
    let lanes = mask.span();
    // The usual case needs neither running sums nor a third division.
    if let ([first, second], Strategy::LeastAllocated | Strategy::MostAllocated) = (operands, strategy)
        && (mask & !(first.nodes.offered() & second.nodes.offered())).is_empty()
    {
        let counts_free = matches!(strategy, Strategy::LeastAllocated);
        let share = |(offered, used): (f64, f64)| {
            let used = at_most(used, offered);
            percent(if counts_free { offered - used } else { used }, offered)
        };
        let usage = first
            .usage(&first.nodes.padded, lanes.clone())
            .zip(second.usage(&second.nodes.padded, lanes.clone()));
        // The sum is a small integer. Adding a half keeps rounding in the reciprocal from changing the floor.
        let per_weight = 1.0 / (first.weight + second.weight);
        for (score, (of_first, of_second)) in scores[lanes].iter_mut().zip(usage) {
            let sum = first.weight * share(of_first) + second.weight * share(of_second);
            *score = to_integer(((sum + 0.5) * per_weight).floor());
        }
        return;
    }
    let (mut sums, mut weights) = ([0.0; LANES], [0.0; LANES]);
    for operand in operands {
        let outputs = sums[lanes.clone()].iter_mut().zip(&mut weights[lanes.clone()]);
        let inputs = operand.usage(&operand.nodes.padded, lanes.clone());
        let rows =
            inputs.zip(outputs).map(|((offered, used), outputs)| (offered, at_most(used, offered), outputs));
        let add = |score: f64, counts: bool, (sum, weights): (&mut f64, &mut f64)| {
            let weight = if counts { operand.weight } else { 0.0 };
            *sum += score * weight;
            *weights += weight;
        };
        match strategy {
            Strategy::LeastAllocated => {
                for (offered, used, outputs) in rows {
                    add(percent(offered - used, offered), offered > 0.0, outputs);
                }
            }
            Strategy::MostAllocated => {
                for (offered, used, outputs) in rows {
                    add(percent(used, offered), offered > 0.0, outputs);
                }
            }
            Strategy::Curve(curve) => {
                for (offered, used, outputs) in rows {
                    let score = curve[(to_integer(percent(used, offered)).unsigned_abs() as usize).min(100)];
                    add(score.into(), offered > 0.0 && score > 0, outputs);
                }
            }
        }
    }
    let rounding = if matches!(strategy, Strategy::Curve(_)) { 0.5 } else { 0.0 };
    let totals = sums[lanes.clone()].iter().zip(&weights[lanes.clone()]);
    for (score, (&sum, &weights)) in scores[lanes].iter_mut().zip(totals) {
        *score = to_integer(((sum + rounding * weights) / if weights > 0.0 { weights } else { 1.0 }).floor());
    }
}
