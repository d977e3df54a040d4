//! The fast path: every plugin's answers for one shape, kept and brought up to date.
//!
//! An attempt first forgets the answers that the changes since the last one may have overturned, by
//! each plugin's declared dependency. It then asks only for what is missing, and puts only the
//! affected blocks together again. A new shape is the case in which everything is missing.

use smallvec::SmallVec;

use super::failure::Refusal;
use super::leader::{Leader, Weighted};
use super::memo::{Changes, Memo, Stale};
use super::sample::Subset;
use super::scores::{ScoreColumn, checked_points, range_of, scaled};
use super::tournament::Tournament;
use super::{Ranked, Run};
use crate::model::Shape;
use crate::plugin::hooks::Normalizer;
use crate::plugin::{Scale, Scoring, Sheet, Sieve};
use crate::profile::Profile;
use crate::snapshot::{Block, LANES, Mask, NodeId, NodeSet, Revision};

/// Buffers that attempts reuse.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    changes: Changes,
    blocks: Vec<Block>,
    live: NodeSet,
    asked: NodeSet,
    passing: NodeSet,
    rows: Vec<[i32; LANES]>,
}

/// The profile, by number, and the shape that a ranking is for.
pub(super) type Subject = (usize, Shape);

#[derive(Debug)]
pub(super) struct Ranking {
    pub(super) subject: Subject,

    filtered_at: Option<Revision>,
    filters: Vec<FilterColumn>,
    unsifted: Stale,
    feasible: NodeSet,
    feasible_count: usize,

    scored_at: Option<Revision>,
    scores: Vec<ScoreColumn>,
    unranked: Stale,
    leaders: Tournament<Leader>,
}

#[derive(Debug, Default)]
struct FilterColumn {
    memo: Memo,
    passes: Vec<Mask>,
}

impl Ranking {
    /// An empty ranking, in the memory of `spare` if that is of the same profile.
    pub(super) fn new(profile: &Profile, shape: &Shape, spare: Option<Box<Self>>) -> Box<Self> {
        let subject = (profile.number, shape.clone());
        if let Some(mut ranking) = spare.filter(|spare| spare.subject.0 == profile.number) {
            (ranking.subject, ranking.filtered_at, ranking.scored_at) = (subject, None, None);
            ranking.filters.iter_mut().for_each(|column| column.memo.reset());
            ranking.scores.iter_mut().for_each(|column| column.memo.reset());
            return ranking;
        }
        Box::new(Self {
            subject,
            filtered_at: None,
            filters: profile.filter.iter().map(|_| FilterColumn::default()).collect(),
            unsifted: Stale::default(),
            feasible: NodeSet::new(),
            feasible_count: 0,
            scored_at: None,
            scores: profile.score.iter().map(|_| ScoreColumn::default()).collect(),
            unranked: Stale::default(),
            leaders: Tournament::default(),
        })
    }

    /// Roughly how much memory it holds.
    pub(super) fn bytes(&self) -> usize {
        let masks: usize = self.filters.iter().map(|column| 2 * size_of_val(column.passes.as_slice())).sum();
        masks
            + self.scores.iter().map(ScoreColumn::bytes).sum::<usize>()
            + size_of_val(self.feasible.entries())
    }

    pub(super) fn feasible(&self) -> &NodeSet {
        &self.feasible
    }

    pub(super) fn feasible_count(&self) -> usize {
        self.feasible_count
    }

    /// Brings the set of feasible nodes up to date, or makes it those of `subset` that pass.
    pub(super) fn filter(
        &mut self,
        run: &mut Run<'_>,
        scratch: &mut Scratch,
        subset: Option<Subset<'_>>,
    ) -> Result<(), Refusal> {
        let block_count = run.snapshot.block_count();
        scratch.changes.catch_up(run.snapshot, &mut self.filtered_at, &mut self.unsifted);
        self.unsifted.mark(run.snapshot.nominated_nodes().map(NodeId::block));
        for (hook, column) in run.cycle.profile.filter.iter().zip(&mut self.filters) {
            let dependency = run.cycle.filter_dependency(hook, run.snapshot)?;
            column.memo.expire(dependency, &scratch.changes, run.snapshot, &mut self.unsifted);
        }

        let mut live = std::mem::take(&mut scratch.live);
        if let Some(subset) = subset {
            live = subset.sift(|window| self.sift(run, scratch, window))?;
            scratch.blocks.splice(.., Block::all(block_count));
            // The next attempt may look at all nodes.
            self.unsifted.mark_all();
        } else {
            self.unsifted.take(block_count, &mut scratch.blocks);
            live.assign(scratch.blocks.iter().map(|block| (*block, run.snapshot.node_ids().mask(*block))));
            self.sift(run, scratch, &mut live)?;
        }
        for block in &scratch.blocks {
            let before = std::mem::replace(self.feasible.mask_mut(*block), live.mask(*block));
            self.feasible_count = self.feasible_count + live.mask(*block).len() - before.len();
        }
        self.unranked.mark_bounded(&scratch.blocks, block_count);
        scratch.live = live;
        Ok(())
    }

    /// Keeps those of `live` that pass, asking each filter only about the nodes that it has not answered for.
    fn sift(&mut self, run: &mut Run<'_>, scratch: &mut Scratch, live: &mut NodeSet) -> Result<(), Refusal> {
        let (cycle, snapshot) = (&*run.cycle, &*run.snapshot);
        let Scratch { asked, passing, .. } = scratch;
        let columns = cycle.profile.filter.iter().zip(&mut self.filters);
        for (hook, FilterColumn { memo, passes }) in columns.filter(|(_, column)| column.memo.is_active()) {
            passes.resize(memo.known.len(), Mask::NONE);
            asked.assign(
                live.entries().iter().map(|&(block, mask)| (block, mask & !memo.known[block.index()])),
            );
            if !asked.is_empty() {
                passing.assign(asked.entries().iter().copied());
                let mut sieve = Sieve { snapshot, workers: run.workers, asked, passing, findings: None };
                hook.run(|call| {
                    (call.column)(&cycle.context(snapshot), &cycle.states[hook.slot], &mut sieve)
                })?;
                for (&(block, asked), &(_, passed)) in asked.entries().iter().zip(passing.entries()) {
                    memo.known[block.index()] |= asked;
                    passes[block.index()] = passes[block.index()] & !asked | passed;
                }
            }
            live.retain(|block, _| passes[block.index()]);
        }
        for node in run.contested(live) {
            if !run.cycle.admits(run.snapshot, node)? {
                live.remove(node);
            }
        }
        Ok(())
    }

    pub(super) fn best(
        &mut self,
        run: &mut Run<'_>,
        scratch: &mut Scratch,
    ) -> Result<Option<NodeId>, Refusal> {
        self.score(run, scratch)?;
        Ok(self
            .leaders
            .overall()
            .node(&weighted(run.cycle.profile(), &self.scores), |block| self.feasible.mask(block)))
    }

    /// The scores of the feasible nodes, in their order.
    pub(super) fn ranked(
        &mut self,
        run: &mut Run<'_>,
        scratch: &mut Scratch,
    ) -> Result<Vec<Ranked>, Refusal> {
        let uniform = self.score(run, scratch)?;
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

    /// Brings the points and the leaders up to date. Returns, for each plugin, the points that it gives
    /// to all nodes alike, which do not affect the order and are not stored.
    fn score(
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

        let Scratch { blocks, asked, rows, .. } = scratch;
        self.unranked.take(snapshot.block_count(), blocks);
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
        Ok(uniform)
    }
}

/// The columns whose points differ from node to node, each with its weight.
fn weighted<'a>(profile: &Profile, scores: &'a [ScoreColumn]) -> SmallVec<[Weighted<'a>; 8]> {
    let active = profile.score.iter().zip(scores).filter(|(_, column)| column.memo.is_active());
    active.map(|(hook, column)| (hook.weight, column.points.as_slice())).collect()
}
