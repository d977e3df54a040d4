//! The fast path for a shape that has no ranking: branch and bound over the cluster.
//!
//! Each Score plugin gives a ceiling, an upper bound on its points, for a subtree of the bounds tree. The subtrees
//! with the highest sum are expanded first, and only the blocks that could still beat the best node so far are
//! filtered and scored. The result is the node that filtering and scoring every node would choose.

mod bounds_tree;

use std::collections::BinaryHeap;

use bayplan_resources::ResourceName;
use smallvec::SmallVec;

use self::bounds_tree::{BoundsTree, Subtree};
use super::Run;
use super::best_block::{BestBlock, WeightedPoints, best_node};
use super::plugin_call::PluginFailure;
use super::scores::{checked_points, copy_row, range_of, scaled};
use crate::plugin::hooks::{Normalizer, ScoreHooks};
use crate::plugin::{Ceiling, MAX_SCORE, Region, Scale, Scoring};
use crate::profile::Hook;
use crate::snapshot::{Block, LANES, NodeId, NodeSet, exact_float};

/// Blocks are examined in batches that grow by this factor: the first mostly holds the winner, and where it does
/// not, large batches keep the plugins in their vector loops.
const BATCH_GROWTH: usize = 4;
/// The columns of so many blocks stay in the processor's cache from the first filter to the last score.
const LARGEST_BATCH: usize = 32;

/// The result of one search.
pub(super) struct SearchResult {
    /// `None` if no node passes.
    pub(super) best: Option<NodeId>,
    /// How many blocks and subtrees were visited. The cache adds these up to decide when a ranking would pay.
    pub(super) cost_in_blocks: usize,
}

/// The bounds tree, and buffers that searches reuse.
#[derive(Debug, Default)]
pub(super) struct BoundedSearch {
    bounds_tree: BoundsTree,
    /// The subtrees not yet expanded, each with the highest total that a node in it could have.
    frontier: BinaryHeap<(BestBlock, Subtree)>,
    sums: Vec<(Region, Ceiling)>,
    batch: Vec<Block>,
    remaining: NodeSet,
    passing: NodeSet,
    rows: Vec<[i32; LANES]>,
    points: Vec<Vec<[u8; LANES]>>,
}

/// What stays fixed during one search.
struct SearchInput<'a> {
    nodes: &'a NodeSet,
    /// The plugins whose points differ from node to node.
    hooks: SmallVec<[&'a Hook<ScoreHooks>; 4]>,
    /// The pod's CPU and memory, each as requested and as scored.
    size: [[f64; 2]; 2],
}

impl BoundedSearch {
    /// Searches the partition, or only the nodes `within` it. `None` if some plugin cannot bound its points.
    pub(super) fn search(
        &mut self,
        run: &mut Run<'_>,
        within: Option<&NodeSet>,
    ) -> Result<Option<SearchResult>, PluginFailure> {
        let requests = &run.cycle.pod.shape.requests;
        let size = [ResourceName::CPU, ResourceName::MEMORY].map(|name| {
            Some([exact_float(requests.actual().get(&name))?, exact_float(requests.scored().get(&name))?])
        });
        let [Some(cpu), Some(memory)] = size else { return Ok(None) };
        if run.cycle.needs_feasible(run.snapshot) {
            return Ok(None);
        }
        let (partition, profile) =
            (run.snapshot.shared_partition_nodes(run.cycle.partition), run.cycle.profile.clone());
        let mut input =
            SearchInput { nodes: within.unwrap_or(&partition), hooks: SmallVec::new(), size: [cpu, memory] };
        let scorings = run.pre_score(input.nodes)?;
        for (hook, scoring) in profile.score.iter().zip(run.scorings.insert(scorings)) {
            match (*scoring, &hook.call.normalizer) {
                (Scoring::Skip, _) => {}
                (Scoring::Uniform(raw), Normalizer::Scale(scale)) => {
                    hook.run(|_| checked_points(scaled(*scale, raw, range_of([raw].into_iter()))))?;
                }
                (_, Normalizer::Scale(Scale::Points)) => input.hooks.push(hook),
                _ => return Ok(None),
            }
        }
        self.bounds_tree.catch_up(run.snapshot);
        self.branch_and_bound(run, &input)
    }

    fn branch_and_bound(
        &mut self,
        run: &mut Run<'_>,
        input: &SearchInput<'_>,
    ) -> Result<Option<SearchResult>, PluginFailure> {
        self.frontier.clear();
        self.frontier.push((BestBlock::new(Block(0), 0), self.bounds_tree.root()));
        let (mut best_block, mut result, mut batch_size) =
            (BestBlock::default(), SearchResult { best: None, cost_in_blocks: 0 }, 1);
        loop {
            self.batch.clear();
            while self.batch.len() < batch_size
                && let Some((_, subtree)) = self.frontier.pop().filter(|(ceiling, _)| *ceiling > best_block)
            {
                result.cost_in_blocks += 1;
                if subtree.is_block() {
                    self.batch.push(subtree.blocks().start);
                } else if !self.expand(run, input, subtree, best_block)? {
                    return Ok(None);
                }
            }
            if self.batch.is_empty() {
                return Ok(Some(result));
            }
            self.filter(run, input)?;
            if let Some((better, node)) = self.score(run, input)?.filter(|(found, _)| *found > best_block) {
                (best_block, result.best) = (better, Some(node));
            }
            batch_size = LARGEST_BATCH.min(batch_size * BATCH_GROWTH);
        }
    }

    /// Puts the children of `subtree` that could beat `best_block` on the frontier. Returns whether every plugin gave
    /// ceilings.
    fn expand(
        &mut self,
        run: &Run<'_>,
        input: &SearchInput<'_>,
        subtree: Subtree,
        best_block: BestBlock,
    ) -> Result<bool, PluginFailure> {
        let children: SmallVec<[_; 8]> =
            subtree.children().filter(|child| input.nodes.touches(child.blocks())).collect();
        self.sums.clear();
        self.sums.extend(children.iter().filter_map(|child| {
            let [cpu, memory] = self.bounds_tree.loads(*child).as_ref()?;
            let (cpu, memory) = (cpu.plus(input.size[0]), memory.plus(input.size[1]));
            let region =
                Region { shares: [cpu.share(), memory.share()], cpu, memory, blocks: child.blocks() };
            Some((region, Ceiling::flat(0)))
        }));
        let cx = run.cycle.context(run.snapshot);
        for hook in &input.hooks {
            let state = &run.cycle.states[hook.slot];
            if hook.run(|call| Ok((call.add_ceilings)(&cx, state, hook.weight, &mut self.sums)))?.is_none() {
                return Ok(false);
            }
        }
        let mut peaks = self.sums.iter().map(|(region, sum)| sum.peak(region));
        let unbounded = || input.hooks.iter().map(|hook| hook.weight * MAX_SCORE.unsigned_abs()).sum();
        for child in children {
            let peak =
                self.bounds_tree.loads(child).as_ref().and_then(|_| peaks.next()).unwrap_or_else(unbounded);
            let ceiling = BestBlock::new(child.blocks().start, peak);
            if ceiling > best_block {
                self.frontier.push((ceiling, child));
            }
        }
        Ok(true)
    }

    /// Leaves the feasible nodes of the batch in `remaining`.
    fn filter(&mut self, run: &mut Run<'_>, input: &SearchInput<'_>) -> Result<(), PluginFailure> {
        self.batch.sort_unstable();
        self.remaining.assign(self.batch.iter().map(|block| (*block, input.nodes.mask(*block))));
        for hook in run.cycle.filters() {
            if !self.remaining.is_empty() {
                run.filter_column(hook, &self.remaining, &mut self.passing)?;
                std::mem::swap(&mut self.remaining, &mut self.passing);
            }
        }
        run.keep_passing_with_nominees(&mut self.remaining)
    }

    /// The best of the nodes in `remaining`.
    fn score(
        &mut self,
        run: &Run<'_>,
        input: &SearchInput<'_>,
    ) -> Result<Option<(BestBlock, NodeId)>, PluginFailure> {
        if self.points.len() < input.hooks.len() {
            self.points.resize_with(input.hooks.len(), Vec::new);
        }
        for (hook, points) in input.hooks.iter().zip(&mut self.points) {
            run.score_column(hook, &self.remaining, &mut self.rows)?;
            points.resize(self.rows.len(), [0; LANES]);
            let mut rows = self.remaining.blocks().zip(&self.rows).zip(points);
            hook.run(|_| rows.try_for_each(|(((_, mask), row), points)| copy_row(row, mask, points)))?;
        }
        let columns = input.hooks.iter().zip(&self.points);
        let weighted: SmallVec<[WeightedPoints<'_>; 4]> =
            columns.map(|(hook, points)| (hook.weight, &points[..])).collect();
        let best_blocks = self.remaining.blocks().enumerate();
        let best_blocks = best_blocks
            .map(|(row, (block, mask))| (BestBlock::of(&weighted, row, block, mask), row, block, mask));
        let best = best_blocks.max_by_key(|(best_block, ..)| *best_block);
        Ok(best.and_then(|(best_block, row, block, mask)| {
            Some((best_block, best_node(&weighted, row, block, mask)?))
        }))
    }
}
