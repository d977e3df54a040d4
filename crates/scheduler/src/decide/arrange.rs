//! Finds an arrangement of a gang's members in free room, where placing them one by one misses it.
//!
//! By resources alone that is solved exactly, node by node, over the counts of each shape that the nodes so far can
//! take. The filters then have their say on each member, and a node that they refuse is left out of the next solution.

use std::sync::Arc;

use bayplan_framework::model::Shape;
use bayplan_framework::snapshot::{NodeId, NodeSet, NodeView};
use bayplan_resources::Amount;

use super::decision::{Findings, STEPS_PER_EFFORT};
use super::domains::Layout;
use crate::state::{Domain, PodId, State, Txn, depends_on_other_pods, suits_node};

/// The most counts of each shape that are told apart. Eight members of eight shapes make 256.
const MOST_MIXES: usize = 4096;

/// The search recurses once for each member.
const MOST_MEMBERS: usize = 256;

/// Working out what one node can take costs about so many steps for each mix.
const STEPS_PER_MIX: usize = 4;

/// The members of one shape and one domain that have yet to be placed.
#[derive(Clone)]
pub(super) struct Run {
    pub(super) shape: Shape,
    pub(super) domain: Domain,
    pub(super) members: Vec<PodId>,
}

/// Members by shape and domain. Those that may need another beside them come last.
pub(super) fn runs_of(state: &State, members: &[PodId], layout: &Layout) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for id in members {
        let shape = &state.pending()[*id].pod().shape;
        match runs.iter_mut().find(|run| run.shape == *shape && run.domain == *layout.of(*id)) {
            Some(run) => run.members.push(*id),
            None => {
                runs.push(Run { shape: shape.clone(), domain: layout.of(*id).clone(), members: vec![*id] });
            }
        }
    }
    runs.sort_by_key(|run| depends_on_other_pods(&run.shape));
    runs
}

/// What a node lacks for `size`, with `requested` on it. It may have none of a resource that the filters ignore.
pub(super) fn lacking(size: &Amount, allocatable: &Amount, requested: &Amount) -> Amount {
    let mut lacks = size.saturating_sub(&allocatable.saturating_sub(requested));
    lacks.retain(|name| allocatable.get(name) > 0);
    lacks
}

/// A node for each of `members`, in an order in which they pass the filters. Nothing stays placed.
pub(super) fn arrange(
    txn: &mut Txn<'_>,
    members: &[PodId],
    layout: &Layout,
    findings: &mut Findings,
) -> Option<Vec<(PodId, NodeId)>> {
    if members.len() > MOST_MEMBERS {
        findings.is_cut_short = true;
        return None;
    }
    let runs = runs_of(txn, members, layout);
    let refused = vec![NodeSet::new(); runs.len()];
    let mut search = Search { runs, findings, spots: Vec::new() };
    search.place_rest(txn, None, refused).then_some(search.spots)
}

struct Search<'a> {
    runs: Vec<Run>,

    findings: &'a mut Findings,
    spots: Vec<(PodId, NodeId)>,
}

/// A run and a node for each member, the last to be placed first.
type Solution = Vec<(usize, NodeId)>;

impl Search<'_> {
    /// `refused` has the nodes on which no further member of each run is to go.
    fn place_rest(
        &mut self,
        txn: &mut Txn<'_>,
        mut known: Option<Solution>,
        mut refused: Vec<NodeSet>,
    ) -> bool {
        while let Some(mut solution) = known.take().or_else(|| self.solve(txn, &refused)) {
            let Some((run, node)) = solution.pop() else { return true };
            let Some(id) = self.runs[run].members.pop() else { return false };
            let may_go_on = self.findings.spend(STEPS_PER_EFFORT);
            if may_go_on
                && txn
                    .cycle_in(id, &self.runs[run].domain)
                    .is_ok_and(|mut cycle| txn.admits(&mut cycle, node))
            {
                let trial = &mut txn.checkpoint();
                trial.place(Arc::clone(trial.pending()[id].pod()), node);
                self.spots.push((id, node));
                if self.place_rest(trial, Some(solution), refused.clone()) {
                    return true;
                }
                self.spots.pop();
            }
            self.runs[run].members.push(id);
            refused[run].insert(node);
        }
        false
    }

    /// Packs the members that are left, by their resources, on the nodes that the filters leave each now.
    fn solve(&mut self, txn: &mut Txn<'_>, refused: &[NodeSet]) -> Option<Solution> {
        let mut open = Vec::new();
        for (run, refused) in self.runs.iter().zip(refused) {
            let mut nodes =
                run.members.last().map_or_else(NodeSet::new, |id| open_nodes(txn, *id, &run.domain));
            nodes.subtract(refused);
            let may_go_on = self.findings.spend(STEPS_PER_EFFORT + txn.snapshot().node_count());
            if !may_go_on || (nodes.is_empty() && !run.members.is_empty()) {
                return None;
            }
            open.push(nodes);
        }
        let mut packing = Packing::new(&self.runs).or_else(|| {
            self.findings.is_cut_short = true;
            None
        })?;
        let mut all = NodeSet::new();
        for nodes in &open {
            all.union_with(nodes);
        }
        for node in txn.snapshot().nodes_in(&all) {
            if packing.is_complete() {
                break;
            }
            let steps = packing.add_node(node, |run| open[run].contains(node.id()));
            self.findings.spend(steps).then_some(())?;
        }
        packing.solution()
    }
}

/// The nodes that a member may go to. One that is drawn to other pods may come to pass on any that suits it.
fn open_nodes(txn: &mut Txn<'_>, id: PodId, domain: &Domain) -> NodeSet {
    let Ok(mut cycle) = txn.cycle_in(id, domain) else { return NodeSet::new() };
    let shape = &txn.pending()[id].pod().shape;
    if depends_on_other_pods(shape) {
        let nodes = txn
            .snapshot()
            .nodes_in(domain.as_ref().unwrap_or(txn.snapshot().partition_nodes(cycle.partition())));
        return nodes.filter(|node| suits_node(shape, node)).map(NodeView::id).collect();
    }
    txn.feasible_ids(&mut cycle).unwrap_or_default()
}

/// Which *mixes* of members the nodes so far can take. A mix is a count of each run, written as one number.
struct Packing<'a> {
    runs: &'a [Run],
    /// The counts that each mix stands for.
    counts: Vec<Vec<usize>>,
    /// What one more member of each run adds to a mix's number.
    strides: Vec<usize>,
    /// For each mix that fits: the node that was the last to be needed, and the mix without that node's members.
    reached: Vec<Option<(NodeId, usize)>>,
}

impl<'a> Packing<'a> {
    fn new(runs: &'a [Run]) -> Option<Self> {
        let (mut strides, mut mixes) = (Vec::new(), 1_usize);
        for run in runs {
            strides.push(mixes);
            mixes = mixes.checked_mul(run.members.len() + 1).filter(|mixes| *mixes <= MOST_MIXES)?;
        }
        let counts_of = |mix: usize| {
            runs.iter().zip(&strides).map(|(run, stride)| mix / stride % (run.members.len() + 1)).collect()
        };
        Some(Self { runs, counts: (0..mixes).map(counts_of).collect(), strides, reached: vec![None; mixes] })
    }

    fn is_complete(&self) -> bool {
        self.fits(self.reached.len() - 1)
    }

    fn fits(&self, mix: usize) -> bool {
        mix == 0 || self.reached[mix].is_some()
    }

    /// Returns the steps that it has taken.
    fn add_node(&mut self, node: NodeView<'_>, is_open_to: impl Fn(usize) -> bool) -> usize {
        let mut takes = vec![(0, Amount::new())];
        for (run, Run { shape, members, .. }) in
            self.runs.iter().enumerate().filter(|(run, _)| is_open_to(*run))
        {
            for index in 0..takes.len() {
                let (mut mix, mut size) = takes[index].clone();
                for _ in members {
                    (mix, size) = (mix + self.strides[run], size + shape.requests.actual());
                    if !lacking(&size, &node.allocatable, node.requested()).is_zero() {
                        break;
                    }
                    takes.push((mix, size.clone()));
                }
            }
        }
        let mut steps = STEPS_PER_MIX * takes.len();
        // The largest mix first, so that none builds on another that this node has completed.
        for mix in (1..self.reached.len()).rev().filter(|_| takes.len() > 1) {
            if !self.fits(mix) {
                let is_part = |taken: usize| {
                    self.counts[taken].iter().zip(&self.counts[mix]).all(|(part, all)| part <= all)
                };
                let mut options = takes.iter().map(|(taken, _)| *taken).filter(|taken| *taken <= mix);
                let part = options.find(|taken| self.fits(mix - taken) && is_part(*taken));
                self.reached[mix] = part.map(|part| (node.id(), mix - part));
                steps += takes.len().div_ceil(STEPS_PER_MIX);
            }
        }
        steps
    }

    fn solution(&self) -> Option<Solution> {
        let (mut solution, mut mix) = (Solution::new(), self.reached.len() - 1);
        while mix > 0 {
            let (node, rest) = self.reached[mix]?;
            let taken = self.counts[mix - rest].iter().enumerate();
            solution.extend(taken.flat_map(|(run, count)| std::iter::repeat_n((run, node), *count)));
            mix = rest;
        }
        solution.sort_by_key(|(run, _)| std::cmp::Reverse(*run));
        Some(solution)
    }
}
