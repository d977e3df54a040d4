//! The second half of a ranking: the points of the feasible nodes, and the best of them.

use smallvec::SmallVec;

use super::{Ranking, Scratch};
use crate::engine::guard::Refusal;
use crate::engine::leader::{Leader, Weighted, best_node};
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
    ) -> Result<Option<NodeId>, Refusal> {
        self.expire_scores(run, scratch)?;
        self.score(run, scratch)?;
        let weighted = weighted(run.cycle.profile(), &self.scores);
        let best = self.leaders.overall().block();
        Ok(best.and_then(|block| best_node(&weighted, block.index(), block, self.feasible.mask(block))))
    }

    /// The scores of the feasible nodes, in their order.
    pub(in crate::engine) fn ranked(
        &mut self,
        run: &mut Run<'_>,
        scratch: &mut Scratch,
    ) -> Result<Vec<Ranked>, Refusal> {
        let uniform = self.expire_scores(run, scratch)?;
        self.score(run, scratch)?;
        let columns = run.cycle.profile.score.iter().zip(&self.scores).zip(uniform);
        let points_of = |node: NodeId| {
            let points = columns.clone().filter_map(|((hook, column), uniform)| {
                let stored = || column.points[node.block().index()][node.lane()];
                Some((
                    hook.plugin,
                    u32::from(column.memo.is_active().then(stored).or(uniform)?) * hook.weight,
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
    ) -> Result<SmallVec<[Option<u8>; 8]>, Refusal> {
        let scorings = run.pre_score(&self.feasible)?;
        let (cycle, snapshot) = (&*run.cycle, &*run.snapshot);
        let (cx, hooks) = (cycle.context(snapshot), &cycle.profile.score);

        scratch.changes.catch_up(snapshot, &mut self.scored_at, &mut self.unranked);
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
            column.memo.expire(dependency, &scratch.changes, snapshot, &mut self.unranked);
        }

        self.unranked.take(snapshot.block_count(), &mut scratch.blocks);
        Ok(uniform)
    }

    /// Brings the points and the leaders of the blocks in `scratch` up to date.
    fn score(&mut self, run: &Run<'_>, scratch: &mut Scratch) -> Result<(), Refusal> {
        let (cycle, snapshot) = (&*run.cycle, &*run.snapshot);
        let (cx, hooks) = (cycle.context(snapshot), &cycle.profile.score);
        let Scratch { blocks, asked, rows, .. } = scratch;
        let mut is_rescaled = false;
        for (hook, column) in hooks.iter().zip(&mut self.scores).filter(|(_, column)| column.memo.is_active())
        {
            let missing =
                |block: &Block| (*block, self.feasible.mask(*block) & !column.memo.known[block.index()]);
            asked.assign(blocks.iter().map(missing));
            run.score_column(hook, asked, rows)?;
            is_rescaled |= hook.run(|call| {
                if matches!(call.normalizer, Normalizer::Scale(Scale::Points)) {
                    return column.store_points(asked, rows).map(|()| false);
                }
                column.store_raw(asked, rows);
                Ok(matches!(call.normalizer, Normalizer::Custom(_)) || column.measure(blocks, &self.feasible))
            })?;
        }

        if is_rescaled {
            blocks.splice(.., Block::all(snapshot.block_count()));
        }

        for (hook, column) in hooks.iter().zip(&mut self.scores).filter(|(_, column)| column.memo.is_active())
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
        let leaders = blocks.iter().map(|block| {
            (block.index(), Leader::of(&weighted, block.index(), *block, self.feasible.mask(*block)))
        });
        self.leaders.update(snapshot.block_count(), leaders);
        Ok(())
    }
}

/// The columns whose points differ from node to node, each with its weight.
fn weighted<'a>(profile: &Profile, scores: &'a [ScoreColumn]) -> SmallVec<[Weighted<'a>; 8]> {
    let active = profile.score.iter().zip(scores).filter(|(_, column)| column.memo.is_active());
    active.map(|(hook, column)| (hook.weight, column.points.as_slice())).collect()
}
