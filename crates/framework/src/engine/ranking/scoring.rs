//! The second half of a ranking: the points of the feasible nodes, and the best of them.

use smallvec::SmallVec;

use super::{Ranking, Scratch};
use crate::engine::best_block::{BestBlock, WeightedPoints, best_node};
use crate::engine::plugin_call::PluginFailure;
use crate::engine::scores::{ScoreColumn, checked_points, range_of, scaled};
use crate::engine::{Ranked, Run};
use crate::plugin::hooks::Normalizer;
use crate::plugin::{Scale, Scoring};
use crate::profile::Profile;
use crate::snapshot::{Block, NodeId};

impl Ranking {
    pub(in crate::engine) fn best(
        &mut self,
        run: &mut Run<'_>,
        scratch: &mut Scratch,
    ) -> Result<Option<NodeId>, PluginFailure> {
        self.expire_scores(run, scratch)?;
        self.score(run, scratch)?;
        let weighted = weighted(run.cycle.profile(), &self.scores);
        let best = self.best_blocks.overall().block();
        Ok(best.and_then(|block| best_node(&weighted, block.index(), block, self.feasible.mask(block))))
    }

    /// The scores of the feasible nodes, in their order.
    pub(in crate::engine) fn ranked(
        &mut self,
        run: &mut Run<'_>,
        scratch: &mut Scratch,
    ) -> Result<Vec<Ranked>, PluginFailure> {
        let uniform = self.expire_scores(run, scratch)?;
        self.score(run, scratch)?;
        let columns = run.cycle.profile.score.iter().zip(&self.scores).zip(uniform);
        let points_of = |node: NodeId| {
            let points = columns.clone().filter_map(|((hook, column), uniform)| {
                let stored = || column.points[node.block().index()][node.lane()];
                Some((
                    hook.plugin,
                    u32::from(column.cached.is_active().then(stored).or(uniform)?) * hook.weight,
                ))
            });
            Ranked { node, points: points.collect() }
        };
        Ok(self.feasible.iter().map(points_of).collect())
    }

    /// Runs PreScore, and leaves the blocks that need scoring in `scratch`. Returns, for each plugin, the
    /// points that it gives to all nodes alike, which do not affect the order and are not stored.
    fn expire_scores(
        &mut self,
        run: &mut Run<'_>,
        scratch: &mut Scratch,
    ) -> Result<SmallVec<[Option<u8>; 8]>, PluginFailure> {
        let scorings = run.pre_score(&self.feasible)?;
        let (cycle, snapshot) = (&*run.cycle, &*run.snapshot);
        let (cx, hooks) = (cycle.context(snapshot), &cycle.profile.score);

        scratch.changes.catch_up(snapshot, &mut self.scored_at, &mut self.to_score);
        let mut uniform = SmallVec::new();
        for ((hook, column), scoring) in hooks.iter().zip(&mut self.scores).zip(scorings) {
            let (points, dependency) = hook.run(|call| match (scoring, &call.normalizer) {
                (Scoring::Skip, _) => Ok((None, None)),
                (Scoring::Uniform(raw), Normalizer::Scale(scale)) => {
                    Ok((Some(checked_points(scaled(*scale, raw, range_of([raw].into_iter())))?), None))
                }
                _ => Ok((None, Some((call.depends_on)(&cx, &cycle.states[hook.slot])))),
            })?;
            uniform.push(points);
            column.cached.expire(dependency, &scratch.changes, snapshot, &mut self.to_score);
        }

        self.to_score.take(snapshot.block_count(), &mut scratch.blocks);
        Ok(uniform)
    }

    /// Updates the points and the best total of each block in `scratch`.
    fn score(&mut self, run: &Run<'_>, scratch: &mut Scratch) -> Result<(), PluginFailure> {
        let (cycle, snapshot) = (&*run.cycle, &*run.snapshot);
        let (cx, hooks) = (cycle.context(snapshot), &cycle.profile.score);
        let Scratch { blocks, asked, rows, .. } = scratch;
        let mut is_rescaled = false;
        for (hook, column) in
            hooks.iter().zip(&mut self.scores).filter(|(_, column)| column.cached.is_active())
        {
            let missing =
                |block: &Block| (*block, self.feasible.mask(*block) & !column.cached.valid[block.index()]);
            asked.assign(blocks.iter().map(missing));
            run.score_column(hook, asked, rows)?;
            is_rescaled |= hook.run(|call| {
                if matches!(call.normalizer, Normalizer::Scale(Scale::Points)) {
                    return column.store_points(asked, rows).map(|()| false);
                }
                column.store_raw(asked, rows);
                Ok(matches!(call.normalizer, Normalizer::Custom(_))
                    || column.update_range(blocks, &self.feasible))
            })?;
        }

        if is_rescaled {
            blocks.splice(.., Block::all(snapshot.block_count()));
        }

        for (hook, column) in
            hooks.iter().zip(&mut self.scores).filter(|(_, column)| column.cached.is_active())
        {
            hook.run(|call| match &call.normalizer {
                Normalizer::Scale(Scale::Points) => Ok(()),
                Normalizer::Scale(scale) => column.rescale(*scale, blocks, &self.feasible),
                Normalizer::Custom(normalize) => {
                    column.normalize(normalize, &cx, &cycle.states[hook.slot], &self.feasible)
                }
            })?;
        }
        let weighted = weighted(&cycle.profile, &self.scores);
        let best_blocks = blocks.iter().map(|block| {
            (block.index(), BestBlock::of(&weighted, block.index(), *block, self.feasible.mask(*block)))
        });
        self.best_blocks.update(snapshot.block_count(), best_blocks);
        Ok(())
    }
}

/// The columns whose points differ from node to node, each with its weight.
fn weighted<'a>(profile: &Profile, scores: &'a [ScoreColumn]) -> SmallVec<[WeightedPoints<'a>; 8]> {
    let active = profile.score.iter().zip(scores).filter(|(_, column)| column.cached.is_active());
    active.map(|(hook, column)| (hook.weight, column.points.as_slice())).collect()
}
