//! The fast path for a shape that has no ranking: branch and bound over the cluster.
//!
//! The areas with the highest ceilings are opened first, and only the blocks that could still beat the best node so
//! far are filtered and scored. The winner is the one that a look at every node would find.

mod atlas;

use std::collections::BinaryHeap;

use bayplan_resources::ResourceName;
use smallvec::SmallVec;

use self::atlas::{Area, Atlas};
use super::Run;
use super::guard::Refusal;
use super::leader::{Leader, Weighted, best_node};
use super::scores::{checked_points, copy_row, range_of, scaled};
use crate::plugin::hooks::{Normalizer, ScoreHooks};
use crate::plugin::{Ceiling, MAX_SCORE, Region, Scale, Scoring};
use crate::profile::Hook;
use crate::snapshot::{Block, LANES, NodeId, NodeSet, exact_float};

/// Blocks are examined in batches that grow by this factor: the first mostly holds the winner, and where it does
/// not, large batches keep the plugins in their vector loops.
const BATCH_GROWTH: usize = 4;
/// The columns of so many blocks stay in the cache from the first filter to the last score.
const LARGEST_BATCH: usize = 32;

/// What a search has come to.
pub(super) struct Find {
    /// `None` if no node passes.
    pub(super) best: Option<NodeId>,
    /// In blocks' worth of work.
    pub(super) effort: usize,
}

#[derive(Debug, Default)]
pub(super) struct Scout {
    atlas: Atlas,
    /// The areas that are yet to be opened, each with the best that it could do.
    frontier: BinaryHeap<(Leader, Area)>,
    sums: Vec<(Region, Ceiling)>,
    batch: Vec<Block>,
    live: NodeSet,
    passing: NodeSet,
    rows: Vec<[i32; LANES]>,
    points: Vec<Vec<[u8; LANES]>>,
}

/// What one search is for.
struct Quest<'a> {
    nodes: &'a NodeSet,
    /// The plugins whose points differ from node to node.
    hooks: SmallVec<[&'a Hook<ScoreHooks>; 4]>,
    /// The pod's CPU and memory, each as requested and as scored.
    size: [[f64; 2]; 2],
}

impl Scout {
    /// Searches the pool, or only the nodes `within` it. `None` if some plugin cannot bound its points.
    pub(super) fn search(
        &mut self,
        run: &mut Run<'_>,
        within: Option<&NodeSet>,
    ) -> Result<Option<Find>, Refusal> {
        let requests = &run.cycle.pod.shape.requests;
        let size = [ResourceName::CPU, ResourceName::MEMORY].map(|name| {
            Some([exact_float(requests.actual().get(&name))?, exact_float(requests.scored().get(&name))?])
        });
        let [Some(cpu), Some(memory)] = size else { return Ok(None) };
        if run.cycle.needs_feasible(run.snapshot) {
            return Ok(None);
        }
        let (pool, profile) = (run.snapshot.shared_pool(run.cycle.pool), run.cycle.profile.clone());
        let mut quest = Quest { nodes: within.unwrap_or(&pool), hooks: SmallVec::new(), size: [cpu, memory] };
        let scorings = run.pre_score(quest.nodes)?;
        for (hook, scoring) in profile.score.iter().zip(run.scorings.insert(scorings)) {
            match (*scoring, &hook.call.normalizer) {
                (Scoring::Skip, _) => {}
                (Scoring::Uniform(raw), Normalizer::Scale(scale)) => {
                    hook.run(|_| checked_points(scaled(*scale, raw, range_of([raw].into_iter()))))?;
                }
                (_, Normalizer::Scale(Scale::Points)) => quest.hooks.push(hook),
                _ => return Ok(None),
            }
        }
        self.atlas.catch_up(run.snapshot);
        self.pursue(run, &quest)
    }

    fn pursue(&mut self, run: &mut Run<'_>, quest: &Quest<'_>) -> Result<Option<Find>, Refusal> {
        self.frontier.clear();
        self.frontier.push((Leader::new(Block(0), 0), self.atlas.whole()));
        let (mut leader, mut find, mut batch_size) = (Leader::default(), Find { best: None, effort: 0 }, 1);
        loop {
            self.batch.clear();
            while self.batch.len() < batch_size
                && let Some((_, area)) = self.frontier.pop().filter(|(ceiling, _)| *ceiling > leader)
            {
                find.effort += 1;
                if area.is_block() {
                    self.batch.push(area.blocks().start);
                } else if !self.open(run, quest, area, leader)? {
                    return Ok(None);
                }
            }
            if self.batch.is_empty() {
                return Ok(Some(find));
            }
            self.filter(run, quest)?;
            if let Some((better, node)) = self.score(run, quest)?.filter(|(found, _)| *found > leader) {
                (leader, find.best) = (better, Some(node));
            }
            batch_size = LARGEST_BATCH.min(batch_size * BATCH_GROWTH);
        }
    }

    /// Puts the parts of `area` that could beat `leader` on the frontier. Returns whether every plugin gave ceilings.
    fn open(
        &mut self,
        run: &Run<'_>,
        quest: &Quest<'_>,
        area: Area,
        leader: Leader,
    ) -> Result<bool, Refusal> {
        let parts: SmallVec<[_; 8]> =
            area.parts().filter(|part| quest.nodes.touches(part.blocks())).collect();
        self.sums.clear();
        self.sums.extend(parts.iter().filter_map(|part| {
            let [cpu, memory] = self.atlas.loads(*part).as_ref()?;
            let (cpu, memory) = (cpu.plus(quest.size[0]), memory.plus(quest.size[1]));
            let region = Region { shares: [cpu.share(), memory.share()], cpu, memory, blocks: part.blocks() };
            Some((region, Ceiling::flat(0)))
        }));
        let cx = run.cycle.context(run.snapshot);
        for hook in &quest.hooks {
            let state = &run.cycle.states[hook.slot];
            if hook.run(|call| Ok((call.add_ceilings)(&cx, state, hook.weight, &mut self.sums)))?.is_none() {
                return Ok(false);
            }
        }
        let mut peaks = self.sums.iter().map(|(region, sum)| sum.peak(region));
        let unbounded = || quest.hooks.iter().map(|hook| hook.weight * MAX_SCORE.unsigned_abs()).sum();
        for part in parts {
            let peak = self.atlas.loads(part).as_ref().and_then(|_| peaks.next()).unwrap_or_else(unbounded);
            let ceiling = Leader::new(part.blocks().start, peak);
            if ceiling > leader {
                self.frontier.push((ceiling, part));
            }
        }
        Ok(true)
    }

    /// Leaves the feasible nodes of the batch in `live`.
    fn filter(&mut self, run: &mut Run<'_>, quest: &Quest<'_>) -> Result<(), Refusal> {
        self.batch.sort_unstable();
        self.live.assign(self.batch.iter().map(|block| (*block, quest.nodes.mask(*block))));
        for hook in run.cycle.filters() {
            if !self.live.is_empty() {
                run.filter_column(hook, &self.live, &mut self.passing)?;
                std::mem::swap(&mut self.live, &mut self.passing);
            }
        }
        run.yield_to_nominees(&mut self.live)
    }

    /// The best of the nodes in `live`.
    fn score(&mut self, run: &Run<'_>, quest: &Quest<'_>) -> Result<Option<(Leader, NodeId)>, Refusal> {
        if self.points.len() < quest.hooks.len() {
            self.points.resize_with(quest.hooks.len(), Vec::new);
        }
        for (hook, points) in quest.hooks.iter().zip(&mut self.points) {
            run.score_column(hook, &self.live, &mut self.rows)?;
            points.resize(self.rows.len(), [0; LANES]);
            let mut rows = self.live.blocks().zip(&self.rows).zip(points);
            hook.run(|_| rows.try_for_each(|(((_, mask), row), points)| copy_row(row, mask, points)))?;
        }
        let columns = quest.hooks.iter().zip(&self.points);
        let weighted: SmallVec<[Weighted<'_>; 4]> =
            columns.map(|(hook, points)| (hook.weight, &points[..])).collect();
        let leaders = self.live.blocks().enumerate();
        let leaders =
            leaders.map(|(row, (block, mask))| (Leader::of(&weighted, row, block, mask), row, block, mask));
        let best = leaders.max_by_key(|(leader, ..)| *leader);
        Ok(best
            .and_then(|(leader, row, block, mask)| Some((leader, best_node(&weighted, row, block, mask)?))))
    }
}
