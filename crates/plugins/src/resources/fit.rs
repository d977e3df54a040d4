//! `NodeResourcesFit`.

use std::borrow::Cow;

use bayplan_framework::model::{Name, Pod, PreemptionPolicy};
use bayplan_framework::plugin::{
    Ceiling, Change, Code, Context, Dependency, Events, Extensions, Filter, Handle, MAX_SCORE, Plugin,
    Region, Score, Sheet, Sieve, Status, Verdict,
};
use bayplan_framework::profile::ArgumentError;
use bayplan_framework::snapshot::{Block, Mask, NodeView, exact_float};
use bayplan_resources::{Amount, ResourceName};
use serde::Deserialize;

use super::packed::{Packed, divisor};
use super::strategy::{Strategy, StrategyArgument, ceiling, score_block};
use super::{Weights, columns, score_blocks};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Arguments {
    ignored_resources: Vec<ResourceName>,
    ignored_resource_groups: Vec<Name>,
    scoring_strategy: Option<StrategyArgument>,
    packed: Packed,
}

pub(crate) struct Fit {
    ignored: Vec<ResourceName>,
    ignored_groups: Vec<Name>,
    strategy: Strategy,
    weights: Weights,
    packed: Packed,
}

impl Fit {
    pub(crate) fn new(arguments: Arguments, _: Handle) -> Result<Self, ArgumentError> {
        if let Some(at) = arguments.ignored_resource_groups.iter().position(|group| group.contains('/')) {
            let cause = "a group is the part of a resource's name before the slash, such as nvidia.com";
            return Err(ArgumentError::new(format!("ignoredResourceGroups[{at}]"), cause));
        }
        let (strategy, weights) = arguments.scoring_strategy.unwrap_or_default().check()?;
        Ok(Self {
            ignored: arguments.ignored_resources,
            ignored_groups: arguments.ignored_resource_groups,
            strategy,
            weights,
            packed: arguments.packed.checked()?,
        })
    }

    /// What the pod needs room for.
    fn needs<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = (&'a ResourceName, u128)> {
        let is_listed = |name: &ResourceName| {
            let is_of = |group: &Name| name.as_str().split('/').next() == Some(group);
            self.ignored.contains(name) || self.ignored_groups.iter().any(is_of)
        };
        // Whether there are devices for a claim is not a matter of counting.
        let is_ignored =
            move |name: &ResourceName| name.is_device_class() || (is_listed(name) && name.is_extended());
        pod.shape.requests.actual().iter().filter(move |(name, _)| !is_ignored(name))
    }

    /// Whether the pod would fit on `node` beside `others`.
    fn fits(&self, pod: &Pod, node: NodeView<'_>, others: &[&Amount]) -> bool {
        let used = |name| others.iter().map(|amount| amount.get(name)).sum::<u128>();
        self.needs(pod).all(|(name, units)| used(name) + units <= node.allocatable.get(name))
    }

    /// `MostAllocated` on the packed resources that `pod` requests.
    fn packing_score(&self, pod: &Pod, node: NodeView<'_>) -> Result<i32, Status> {
        let resources = self.packed.of(pod);
        let usage =
            resources.map(|(name, units)| (1, node.padded().get(name) + units, node.allocatable.get(name)));
        Ok(i32::try_from(Strategy::MostAllocated.score(usage))? / divisor(pod))
    }

    fn packing_column(&self, cx: &Context<'_>, sheet: &mut Sheet<'_>) -> Verdict {
        let columns = columns(cx, self.packed.of(cx.pod).map(|(name, units)| (name, 1.0, units)));
        let divisor = divisor(cx.pod);
        score_blocks(
            cx,
            columns.as_deref(),
            sheet,
            |operands, mask, scores| {
                score_block(&Strategy::MostAllocated, operands, mask, scores);
                if divisor > 1 {
                    mask.lanes().for_each(|lane| scores[lane] /= divisor);
                }
            },
            |node| self.packing_score(cx.pod, node),
        )
    }
}

fn is_short(node: NodeView<'_>, name: &ResourceName, units: u128) -> bool {
    node.requested().get(name) + units > node.allocatable.get(name)
}

/// No eviction makes room for more than the node offers.
fn is_too_small(node: NodeView<'_>, name: &ResourceName, units: u128) -> bool {
    units > node.allocatable.get(name) && *name != ResourceName::PODS
}

/// The reason for lacking a resource. The common ones allocate nothing, since a search for victims makes thousands.
fn shortage(name: &ResourceName) -> Cow<'static, str> {
    match name.as_str() {
        "pods" => "Too many pods".into(),
        "cpu" => "Insufficient cpu".into(),
        "memory" => "Insufficient memory".into(),
        other => ["Insufficient ", other].concat().into(),
    }
}

impl Plugin for Fit {
    const NAME: &'static str = "NodeResourcesFit";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.filter().score();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED | Events::NODE_ALLOCATABLE | Events::POD_REMOVED | Events::POD_RESHAPED
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        let Some(node) = change.node_name().and_then(|name| cx.snapshot.node_named(name)) else {
            return false;
        };
        if !self.fits(cx.pod, node, &[node.requested()]) {
            // It still does not fit, but preemption on this node might now succeed.
            let may_preempt = cx.pod.shape.preemption_policy != PreemptionPolicy::Never;
            let is_outranked = |priority| priority < cx.pod.shape.priority;
            return may_preempt
                && cx.snapshot.lowest_priority().is_some_and(is_outranked)
                && self.fits(cx.pod, node, &[])
                && node.pods().any(|other| is_outranked(other.shape.priority));
        }
        match change {
            // If the pod fitted beside the one that left, something else keeps it off this node.
            Change::Pod { old: Some(old), .. } if cx.snapshot.nominees(&node.name).is_empty() => {
                !self.fits(cx.pod, node, &[node.requested(), old.shape.requests.actual()])
            }
            _ => true,
        }
    }

    fn room_needed(&self, pod: &Pod) -> Option<Amount> {
        Some(self.needs(pod).map(|(name, units)| (name.clone(), units)).collect())
    }
}

impl Filter for Fit {
    fn filter(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Verdict {
        let shortages =
            self.needs(cx.pod).filter(|(name, units)| is_short(node, name, *units)).map(|(name, units)| {
                let code =
                    if is_too_small(node, name, units) { Code::Unresolvable } else { Code::Unschedulable };
                Status::new(code, shortage(name))
            });
        shortages.reduce(Status::and).map_or(Ok(()), Err)
    }

    fn filter_column(&self, cx: &Context<'_>, (): &(), sieve: &mut Sieve<'_>) -> Verdict {
        for (name, units) in self.needs(cx.pod) {
            // A request too large for an exact float exceeds what any node in the columns offers. Nodes with
            // oversized numbers are checked one by one.
            let (column, request) = (cx.snapshot.column(name), exact_float(units).unwrap_or(f64::INFINITY));
            let one_by_one =
                |block: Block, lanes: Mask, test: fn(NodeView<'_>, &ResourceName, u128) -> bool| {
                    lanes.filter(|lane| {
                        cx.snapshot.node(block.node(lane)).is_some_and(|node| test(node, name, units))
                    })
                };
            sieve.reject_also(Code::Unschedulable, shortage(name), |block, mask| {
                let nodes = column.block(block);
                nodes.short_of(request) & !nodes.oversized
                    | one_by_one(block, nodes.oversized & mask, is_short)
            });
            if *name != ResourceName::PODS {
                sieve.mark_unresolvable(|block, mask| {
                    let nodes = column.block(block);
                    Mask::from_fn(|lane| request > nodes.allocatable[lane]) & !nodes.oversized
                        | one_by_one(block, nodes.oversized & mask, is_too_small)
                });
            }
        }
        Ok(())
    }

    fn filter_depends_on(&self, _: &Context<'_>, (): &()) -> Dependency {
        Dependency::node_usage()
    }
}

impl Score for Fit {
    fn score(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Result<i32, Status> {
        if self.packed.covers(cx.pod) {
            return self.packing_score(cx.pod, node);
        }
        let resources = self.weights.of(cx.pod.shape.requests.scored());
        let usage = resources.map(|(name, weight, units)| {
            (weight, node.padded().get(name) + units, node.allocatable.get(name))
        });
        Ok(self.strategy.score(usage).try_into()?)
    }

    fn score_column(&self, cx: &Context<'_>, (): &(), sheet: &mut Sheet<'_>) -> Verdict {
        if self.packed.covers(cx.pod) {
            return self.packing_column(cx, sheet);
        }
        self.weights.score_blocks(
            cx,
            cx.pod.shape.requests.scored(),
            sheet,
            |operands, mask, scores| score_block(&self.strategy, operands, mask, scores),
            |node| self.score(cx, &(), node),
        )
    }

    #[inline]
    fn score_ceiling(&self, cx: &Context<'_>, (): &(), region: &Region) -> Option<Ceiling> {
        if self.packed.covers(cx.pod) {
            // A region knows only CPU and memory. The search can still stop at the first node that the pod fills.
            return Some(Ceiling::flat(MAX_SCORE / divisor(cx.pod)));
        }
        ceiling(&self.strategy, self.weights.of_cpu_and_memory(cx.pod.shape.requests.scored())?, region)
    }

    fn score_depends_on(&self, cx: &Context<'_>, (): &()) -> Dependency {
        // A pod's controller is no part of its shape.
        let divisor = self.packed.covers(cx.pod).then(|| divisor(cx.pod).unsigned_abs().into());
        Dependency::node_usage().given(divisor)
    }
}
