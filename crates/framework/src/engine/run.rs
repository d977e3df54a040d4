//! What the two paths have in common within one attempt.

use bayplan_resources::Amount;

use super::cycle::Scorings;
use super::plugin_call::PluginFailure;
use super::ranking::{Ranking, Scratch};
use super::{Cycle, Path, Ranked, plain};
use crate::internal::ExtenderResult;
use crate::plugin::hooks::{FilterHooks, ScoreHooks};
use crate::plugin::workers::Workers;
use crate::plugin::{Sheet, Sieve};
use crate::profile::Hook;
use crate::snapshot::{LANES, NodeId, NodeSet, Snapshot};

/// What every stage of one attempt works on.
pub(crate) struct Run<'a> {
    pub(super) cycle: &'a mut Cycle,
    pub(super) snapshot: &'a mut Snapshot,
    pub(super) workers: &'a Workers,
    pub(super) path: Path,
    /// What PreScore said, if it has run ahead of the filters.
    pub(super) scorings: Option<Scorings>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        cycle: &'a mut Cycle,
        snapshot: &'a mut Snapshot,
        workers: &'a Workers,
        path: Path,
    ) -> Self {
        Self { cycle, snapshot, workers, path, scorings: None }
    }

    /// Those of `nodes` on which nominated pods could change the filters' answer. Columns do not show nominated pods,
    /// so these nodes have to be filtered one at a time.
    pub(crate) fn affected_by_nominees(&self, nodes: &NodeSet) -> Vec<NodeId> {
        let has_nominees = |node: &NodeId| self.cycle.nominees_ahead(self.snapshot, *node).next().is_some();
        let mut affected: Vec<_> = self.snapshot.nominated_among(nodes).filter(has_nominees).collect();
        if let Some((room, _)) =
            affected.first().and_then(|_| self.cycle.room_if_only_constraint(self.snapshot))
        {
            affected.retain(|node| self.is_short_with_nominees(*node, &room));
        }
        affected
    }

    /// Whether the node has enough of some resource in `room` now, but would not once its nominated pods had arrived.
    fn is_short_with_nominees(&self, id: NodeId, room: &Amount) -> bool {
        let Some(node) = self.snapshot.node(id) else { return false };
        room.iter().any(|(name, needed)| {
            let kept = || {
                self.cycle.nominees_ahead(self.snapshot, id).map(|pod| pod.shape.requests.actual().get(name))
            };
            let spare = node.allocatable.get(name).checked_sub(node.requested().get(name) + needed);
            spare.is_some_and(|spare| spare < kept().sum())
        })
    }

    /// Takes out of `nodes` those that do not pass with their nominees on them.
    pub(super) fn keep_passing_with_nominees(&mut self, nodes: &mut NodeSet) -> Result<(), PluginFailure> {
        for node in self.affected_by_nominees(nodes) {
            if !self.cycle.admits(self.snapshot, node)? {
                nodes.remove(node);
            }
        }
        Ok(())
    }

    /// Runs PreScore, unless it has run.
    pub(super) fn pre_score(&mut self, feasible: &NodeSet) -> Result<Scorings, PluginFailure> {
        self.scorings.take().map_or_else(|| self.cycle.pre_score(self.snapshot, feasible), Ok)
    }

    /// Makes `passing` those of `asked` that one filter passes.
    pub(super) fn filter_column(
        &self,
        hook: &Hook<FilterHooks>,
        asked: &NodeSet,
        passing: &mut NodeSet,
    ) -> Result<(), PluginFailure> {
        passing.assign(asked.entries().iter().copied());
        let (cx, state) = (self.cycle.context(self.snapshot), &self.cycle.states[hook.slot]);
        let mut sieve =
            Sieve { snapshot: self.snapshot, workers: self.workers, asked, passing, findings: None };
        hook.run(|call| (call.column)(&cx, state, &mut sieve))
    }

    /// Fills `rows` with one plugin's raw scores for each block of `asked`.
    pub(super) fn score_column(
        &self,
        hook: &Hook<ScoreHooks>,
        asked: &NodeSet,
        rows: &mut Vec<[i32; LANES]>,
    ) -> Result<(), PluginFailure> {
        rows.clear();
        rows.resize(asked.blocks().count(), [0; LANES]);
        let (snapshot, workers) = (&*self.snapshot, self.workers);
        let (cx, state) = (self.cycle.context(snapshot), &self.cycle.states[hook.slot]);
        workers.scan_in_parts(asked, rows, |asked, rows| {
            hook.run(|call| (call.column)(&cx, state, &mut Sheet { snapshot, workers, asked, rows }))
        })
    }
}

/// The nodes that passed, of which there is at least one.
pub(super) enum Feasible<'a> {
    Plain(NodeSet),
    Ranked(&'a mut Ranking, &'a mut Scratch),
}

impl Feasible<'_> {
    pub(super) fn nodes(&self) -> &NodeSet {
        match self {
            Self::Plain(nodes) => nodes,
            Self::Ranked(ranking, _) => ranking.feasible(),
        }
    }
}

pub(super) fn best(feasible: Feasible<'_>, run: &mut Run<'_>) -> Result<NodeId, PluginFailure> {
    let best = match feasible {
        Feasible::Ranked(ranking, scratch) if ranking.feasible_count() > 1 => ranking.best(run, scratch)?,
        Feasible::Plain(nodes) if nodes.len() > 1 => {
            plain::rank(run, &nodes)?.iter().rev().max_by_key(|ranked| ranked.total()).map(|best| best.node)
        }
        only => only.nodes().iter().next(),
    };
    Ok(best.expect("at least one node is feasible"))
}

pub(super) fn ranked(feasible: Feasible<'_>, run: &mut Run<'_>) -> Result<Vec<Ranked>, PluginFailure> {
    match feasible {
        Feasible::Plain(nodes) => plain::rank(run, &nodes),
        Feasible::Ranked(ranking, scratch) => ranking.ranked(run, scratch),
    }
}

/// The best node once the extenders' points are added. A nominated node is taken unscored.
pub(super) fn best_with_extenders(
    feasible: Feasible<'_>,
    run: &mut Run<'_>,
    extender_result: &ExtenderResult,
) -> Result<NodeId, PluginFailure> {
    if let Some(node) = run.cycle.nominated_node(run.snapshot).filter(|node| feasible.nodes().contains(*node))
    {
        return Ok(node);
    }
    if feasible.nodes().len() == 1 || extender_result.accepted.values().all(|points| *points == 0) {
        return best(feasible, run);
    }
    let nodes = ranked(feasible, run)?;
    let bonus =
        |node| run.snapshot.node(node).and_then(|node| extender_result.accepted.get(&node.name).copied());
    let total = |ranked: &&Ranked| i64::from(ranked.total()).saturating_add(bonus(ranked.node).unwrap_or(0));
    Ok(nodes.iter().rev().max_by_key(total).expect("at least one node is feasible").node)
}
