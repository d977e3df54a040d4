//! What the two paths have in common within one attempt.

use super::failure::Refusal;
use super::ranking::{Ranking, Scratch};
use super::{Cycle, Path, Ranked, plain};
use crate::extender::Advice;
use crate::plugin::workers::Workers;
use crate::snapshot::{NodeId, NodeSet, Snapshot};

/// What every stage of one attempt works on.
pub(super) struct Run<'a> {
    pub(super) cycle: &'a mut Cycle,
    pub(super) snapshot: &'a mut Snapshot,
    pub(super) workers: &'a Workers,
    pub(super) path: Path,
}

impl Run<'_> {
    /// Those of `nodes` on which room is kept for other pods, which no column shows.
    pub(super) fn contested(&self, nodes: &NodeSet) -> Vec<NodeId> {
        let has_rivals = |node: &NodeId| self.cycle.rivals(self.snapshot, *node).next().is_some();
        self.snapshot.nominated_nodes().filter(|node| nodes.contains(*node)).filter(has_rivals).collect()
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

pub(super) fn best(feasible: Feasible<'_>, run: &mut Run<'_>) -> Result<NodeId, Refusal> {
    let best = match feasible {
        Feasible::Ranked(ranking, scratch) if ranking.feasible_count() > 1 => ranking.best(run, scratch)?,
        Feasible::Plain(nodes) if nodes.len() > 1 => {
            plain::rank(run, &nodes)?.iter().rev().max_by_key(|own| own.total()).map(|best| best.node)
        }
        only => only.nodes().iter().next(),
    };
    Ok(best.expect("at least one node is feasible"))
}

pub(super) fn ranked(feasible: Feasible<'_>, run: &mut Run<'_>) -> Result<Vec<Ranked>, Refusal> {
    match feasible {
        Feasible::Plain(nodes) => plain::rank(run, &nodes),
        Feasible::Ranked(ranking, scratch) => ranking.ranked(run, scratch),
    }
}

/// The best node once the extenders' points are added. A nominated node is taken unscored.
pub(super) fn best_advised(
    feasible: Feasible<'_>,
    run: &mut Run<'_>,
    advice: &Advice,
) -> Result<NodeId, Refusal> {
    if let Some(node) = run.cycle.nominated_node(run.snapshot).filter(|node| feasible.nodes().contains(*node))
    {
        return Ok(node);
    }
    if feasible.nodes().len() == 1 || advice.accepted.values().all(|points| *points == 0) {
        return best(feasible, run);
    }
    let nodes = ranked(feasible, run)?;
    let bonus = |node| run.snapshot.node(node).and_then(|node| advice.accepted.get(&node.name).copied());
    let total = |own: &&Ranked| i64::from(own.total()).saturating_add(bonus(own.node).unwrap_or(0));
    Ok(nodes.iter().rev().max_by_key(total).expect("at least one node is feasible").node)
}
