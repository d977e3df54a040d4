//! The plain path: every per-node method, for every node, one after another.

use super::plugin_call::PluginFailure;
use super::scores::{checked_points, range_of, scaled};
use super::{Ranked, Run};
use crate::plugin::hooks::Normalizer;
use crate::plugin::{Scoring, Status};
use crate::snapshot::NodeSet;

/// Keeps those of `nodes` that pass the filters.
pub(super) fn filter(run: &mut Run<'_>, nodes: &mut NodeSet) -> Result<(), PluginFailure> {
    for node in nodes.clone().iter() {
        if !run.cycle.admits(run.snapshot, node)? {
            nodes.remove(node);
        }
    }
    Ok(())
}

/// The scores of `nodes`, in their order.
pub(super) fn rank(run: &mut Run<'_>, nodes: &NodeSet) -> Result<Vec<Ranked>, PluginFailure> {
    let scorings = run.pre_score(nodes)?;
    let (cycle, snapshot) = (&*run.cycle, &*run.snapshot);
    let mut ranked: Vec<_> = nodes.iter().map(|node| Ranked { node, points: Vec::new() }).collect();
    for (hook, _) in cycle.profile.score.iter().zip(scorings).filter(|(_, scoring)| *scoring != Scoring::Skip)
    {
        let (cx, state) = (cycle.context(snapshot), &cycle.states[hook.slot]);
        hook.run(|call| {
            let raw = snapshot.nodes_in(nodes).map(|node| Ok((node.id(), (call.node)(&cx, state, node)?)));
            let mut scores = raw.collect::<Result<Vec<_>, Status>>()?;
            match &call.normalizer {
                Normalizer::Custom(normalize) => normalize(&cx, state, &mut scores)?,
                Normalizer::Scale(scale) => {
                    let range = range_of(scores.iter().map(|(_, raw)| *raw));
                    for (_, score) in &mut scores {
                        *score = scaled(*scale, *score, range);
                    }
                }
            }
            scores.sort_by_key(|(node, _)| *node);
            for (ranked, (_, points)) in ranked.iter_mut().zip(scores) {
                ranked.points.push((hook.plugin, u32::from(checked_points(points)?) * hook.weight));
            }
            Ok(())
        })?;
    }
    Ok(ranked)
}
