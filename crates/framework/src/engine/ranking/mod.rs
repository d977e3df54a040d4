//! The fast path: every plugin's answers for one shape, kept and brought up to date.
//!
//! An attempt first invalidates the answers that may have changed since the last one, going by each plugin's declared
//! dependency. It asks the plugins only for the missing answers, and combines them again only in the affected blocks.
//! In a new ranking every answer is missing.

mod scoring;

use super::Run;
use super::best_block::BestBlock;
use super::diagnosis::KeptFindings;
use super::invalidation::{CachedNodes, ChangedNodes, StaleBlocks};
use super::plugin_call::PluginFailure;
use super::sample::Subset;
use super::scores::ScoreColumn;
use super::tournament::TournamentTree;
use crate::model::Shape;

use crate::profile::Profile;
use crate::snapshot::{Block, LANES, Mask, NodeId, NodeSet, PartitionId, Revision};

/// Buffers that attempts reuse.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    changes: ChangedNodes,
    blocks: Vec<Block>,
    remaining: NodeSet,
    asked: NodeSet,
    passing: NodeSet,
    rows: Vec<[i32; LANES]>,
}

/// The profile, by number, the shape and the partition that a ranking is for.
pub(super) type RankingKey = (usize, Shape, PartitionId);

/// Filtering and scoring each record the revision that they last saw and their stale blocks, because an attempt with
/// only one feasible node scores nothing.
#[derive(Debug)]
pub(super) struct Ranking {
    pub(super) key: RankingKey,

    filtered_at: Option<Revision>,
    filters: Vec<FilterColumn>,
    to_filter: StaleBlocks,
    feasible: NodeSet,
    feasible_count: usize,
    pub(super) findings: KeptFindings,

    scored_at: Option<Revision>,
    scores: Vec<ScoreColumn>,
    to_score: StaleBlocks,
    best_blocks: TournamentTree<BestBlock>,
}

#[derive(Debug, Default)]
struct FilterColumn {
    cached: CachedNodes,
    passes: Vec<Mask>,
}

impl Ranking {
    /// An empty ranking, in the memory of `spare` if that is of the same profile.
    pub(super) fn new(profile: &Profile, key: RankingKey, spare: Option<Box<Self>>) -> Box<Self> {
        if let Some(mut ranking) = spare.filter(|spare| spare.key.0 == profile.number) {
            (ranking.key, ranking.filtered_at, ranking.scored_at) = (key, None, None);
            ranking.filters.iter_mut().for_each(|column| column.cached.reset());
            ranking.scores.iter_mut().for_each(|column| column.cached.reset());
            ranking.findings.clear();
            return ranking;
        }
        Box::new(Self {
            key,
            filtered_at: None,
            filters: profile.filter.iter().map(|_| FilterColumn::default()).collect(),
            to_filter: StaleBlocks::default(),
            feasible: NodeSet::new(),
            feasible_count: 0,
            findings: KeptFindings::default(),

            scored_at: None,
            scores: profile.score.iter().map(|_| ScoreColumn::default()).collect(),
            to_score: StaleBlocks::default(),
            best_blocks: TournamentTree::default(),
        })
    }

    /// Roughly how much memory it holds.
    pub(super) fn bytes(&self) -> usize {
        let masks: usize = self.filters.iter().map(|column| 2 * size_of_val(column.passes.as_slice())).sum();
        masks
            + self.scores.iter().map(ScoreColumn::bytes).sum::<usize>()
            + size_of_val(self.feasible.entries())
            + self.findings.bytes()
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
    ) -> Result<(), PluginFailure> {
        let block_count = run.snapshot.block_count();
        scratch.changes.catch_up(run.snapshot, &mut self.filtered_at, &mut self.to_filter);
        self.to_filter.mark(run.snapshot.nominated_nodes().map(NodeId::block));
        for (hook, column) in run.cycle.profile.filter.iter().zip(&mut self.filters) {
            let dependency = run.cycle.filter_dependency(hook, run.snapshot)?;
            column.cached.expire(dependency, &scratch.changes, run.snapshot, &mut self.to_filter);
        }

        let mut remaining = std::mem::take(&mut scratch.remaining);
        if let Some(subset) = subset {
            remaining = subset.filter(|window| self.keep_passing(run, scratch, window))?;
            scratch.blocks.splice(.., Block::all(block_count));
            // The next attempt may look at all nodes.
            self.to_filter.mark_all();
        } else {
            self.to_filter.take(block_count, &mut scratch.blocks);
            let partition = run.snapshot.partition_nodes(run.cycle.partition);
            remaining.assign(scratch.blocks.iter().map(|block| (*block, partition.mask(*block))));
            self.keep_passing(run, scratch, &mut remaining)?;
        }
        for block in &scratch.blocks {
            let before = std::mem::replace(self.feasible.mask_mut(*block), remaining.mask(*block));
            self.feasible_count = self.feasible_count + remaining.mask(*block).len() - before.len();
        }
        self.to_score.mark_bounded(&scratch.blocks, block_count);
        self.findings.outdate(&scratch.blocks, block_count);
        scratch.remaining = remaining;
        Ok(())
    }

    /// Keeps those of `remaining` that pass, asking each filter only about the nodes that it has not answered for.
    fn keep_passing(
        &mut self,
        run: &mut Run<'_>,
        scratch: &mut Scratch,
        remaining: &mut NodeSet,
    ) -> Result<(), PluginFailure> {
        let Scratch { asked, passing, .. } = scratch;
        let columns = run.cycle.profile.filter.iter().zip(&mut self.filters);
        for (hook, FilterColumn { cached, passes }) in columns.filter(|(_, column)| column.cached.is_active())
        {
            passes.resize(cached.valid.len(), Mask::NONE);
            asked.assign(
                remaining.entries().iter().map(|&(block, mask)| (block, mask & !cached.valid[block.index()])),
            );
            if !asked.is_empty() {
                run.filter_column(hook, asked, passing)?;
                for (&(block, asked), &(_, passed)) in asked.entries().iter().zip(passing.entries()) {
                    cached.valid[block.index()] |= asked;
                    passes[block.index()] = passes[block.index()] & !asked | passed;
                }
            }
            remaining.retain(|block, _| passes[block.index()]);
        }
        run.keep_passing_with_nominees(remaining)
    }
}
