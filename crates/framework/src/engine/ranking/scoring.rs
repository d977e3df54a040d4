//! The second half of a ranking: the points of the feasible nodes, and the best of them.

use smallvec::SmallVec;

use super::{Ranking, Scratch};
use crate::engine::failure::Refusal;
use crate::engine::leader::{Leader, Weighted};
use crate::engine::scores::{ScoreColumn, checked_points, range_of, scaled};
use crate::engine::{Ranked, Run};
use crate::plugin::hooks::Normalizer;
use crate::plugin::{MAX_SCORE, Scale, Scoring, Sheet};
use crate::profile::Profile;
use crate::snapshot::{Block, LANES, NodeId};

impl Ranking {
    pub(in crate::engine) fn best(
        &mut self,
        run: &mut Run<'_>,
        scratch: &mut Scratch,
    ) -> Result<Option<NodeId>, Refusal> {
        let is_new = self.scored_at.is_none();
        self.expire_scores(run, scratch)?;
        match if is_new { self.ceilings(run)? } else { None } {
            Some(ceilings) => self.score_contenders(run, scratch, &ceilings)?,
            None => self.score(run, scratch)?,
        }
        Ok(self
            .leaders
            .overall()
            .node(&weighted(run.cycle.profile(), &self.scores), |block| self.feasible.mask(block)))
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
                let own = || column.points[node.block().index()][node.lane()];
                Some((hook.plugin, u32::from(column.memo.is_active().then(own).or(uniform)?) * hook.weight))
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
        let scorings = run.cycle.pre_score(run.snapshot, &self.feasible)?;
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

    /// The best that each block with a feasible node could do, if every plugin can tell.
    fn ceilings(&self, run: &Run<'_>) -> Result<Option<Vec<(Leader, Block)>>, Refusal> {
        let mut totals = vec![0; self.feasible.blocks().count()];
        let columns = run.cycle.profile.score.iter().zip(&self.scores);
        for (hook, _) in columns.filter(|(_, column)| column.memo.is_active()) {
            let (cx, state) = (run.cycle.context(run.snapshot), &run.cycle.states[hook.slot]);
            let ceilings = hook.run(|call| {
                let is_absolute = matches!(call.normalizer, Normalizer::Scale(Scale::Points));
                Ok(is_absolute.then(|| (call.ceilings)(&cx, state, &self.feasible)).flatten())
            })?;
            let Some(ceilings) = ceilings.filter(|ceilings| ceilings.len() == totals.len()) else {
                return Ok(None);
            };
            for (total, ceiling) in totals.iter_mut().zip(ceilings) {
                *total += hook.weight * ceiling.clamp(0, MAX_SCORE).unsigned_abs();
            }
        }
        Ok(Some(
            self.feasible
                .blocks()
                .zip(totals)
                .map(|((block, _), total)| (Leader::new(block, total), block))
                .collect(),
        ))
    }

    /// Scores the most promising block, then those that could beat it. A shape that is never seen again
    /// pays for no others; one that is has them scored then.
    fn score_contenders(
        &mut self,
        run: &Run<'_>,
        scratch: &mut Scratch,
        ceilings: &[(Leader, Block)],
    ) -> Result<(), Refusal> {
        self.leaders.clear();
        scratch.blocks.splice(.., ceilings.iter().max().map(|(_, block)| *block));
        self.score(run, scratch)?;
        let to_beat = self.leaders.overall();
        scratch
            .blocks
            .splice(.., ceilings.iter().filter(|(ceiling, _)| *ceiling > to_beat).map(|(_, block)| *block));
        self.unranked.mark_all();
        self.score(run, scratch)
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
            rows.clear();
            rows.resize(asked.blocks().count(), [0; LANES]);
            is_rescaled |= hook.run(|call| {
                if !rows.is_empty() {
                    let mut sheet = Sheet { snapshot, workers: run.workers, asked, rows };
                    (call.column)(&cx, &cycle.states[hook.slot], &mut sheet)?;
                }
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
                Normalizer::Custom(own) => {
                    column.normalize(own, &cx, &cycle.states[hook.slot], &self.feasible)
                }
            })?;
        }
        let weighted = weighted(&cycle.profile, &self.scores);
        let leaders = blocks
            .iter()
            .map(|block| (block.index(), Leader::of(&weighted, *block, self.feasible.mask(*block))));
        self.leaders.update(snapshot.block_count(), leaders);
        Ok(())
    }
}

/// The columns whose points differ from node to node, each with its weight.
fn weighted<'a>(profile: &Profile, scores: &'a [ScoreColumn]) -> SmallVec<[Weighted<'a>; 8]> {
    let active = profile.score.iter().zip(scores).filter(|(_, column)| column.memo.is_active());
    active.map(|(hook, column)| (hook.weight, column.points.as_slice())).collect()
}
