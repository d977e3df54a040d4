//! Runs a profile's plugins for one pod.
//!
//! There are two ways to the same answer. The [fast path](Path::Fast) keeps a ranking for each shape
//! and asks the whole-column methods about what has changed; the [plain path](Path::Plain) asks the
//! per-node methods about every node, every time. Property tests hold the first to the second.

mod binding;
mod cache;
mod cycle;
mod diagnosis;
mod failure;
mod memo;
mod plain;
mod ranking;
mod sample;
mod scores;
mod tournament;

use std::num::NonZeroUsize;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};

pub use binding::{BindFailure, Wait};
use cache::Cache;
use cycle::Narrowing;
pub use cycle::{Cycle, Recourse};
pub use failure::{Blame, Failure, Fault, Gate, Rejection};
use failure::{Refusal, contain};
use ranking::{Ranking, Scratch};
use sample::Sampler;

use crate::extender::{Advice, Extender};
use crate::model::Node;
use crate::plugin::workers::Workers;
use crate::plugin::{Needs, Signal};
use crate::profile::{Profile, ProfileErrors, ProfileSpec, Registry, Workshop};
use crate::snapshot::{NodeId, NodeSet, NodeView, Snapshot};

/// Which of the two ways to an answer the engine takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Path {
    /// Whole columns, and rankings that are kept and updated.
    #[default]
    Fast,
    /// One node at a time, and nothing kept. It is for checking the fast path and plugins' claims.
    Plain,
}

/// How the engine runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The most threads on which a per-node plugin runs, capped by the cores. No result depends on it.
    pub parallelism: NonZeroUsize,
    /// The way to an answer.
    pub path: Path,
    /// The outside services that every profile consults, in order.
    pub extenders: Vec<Arc<dyn Extender>>,
}

impl Default for Options {
    fn default() -> Self {
        Self { parallelism: NonZeroUsize::MIN.saturating_add(15), path: Path::Fast, extenders: Vec::new() }
    }
}

/// A feasible node and its scores.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ranked {
    /// The node.
    pub node: NodeId,
    /// The weighted points of each plugin that was not skipped, in the profile's order.
    pub points: Vec<(&'static str, u32)>,
}

impl Ranked {
    /// The sum of its points.
    pub fn total(&self) -> u32 {
        self.points.iter().map(|(_, points)| points).sum()
    }
}

/// The profiles, and all that is kept between attempts. It goes with the one snapshot that it was
/// [created](Self::new) with.
#[derive(Debug)]
pub struct Engine {
    profiles: Vec<Arc<Profile>>,
    needs: Needs,
    signals: (Sender<Signal>, Receiver<Signal>),
    path: Path,
    workers: Workers,
    sampler: Sampler,
    rankings: Cache,
    scratch: Scratch,
}

impl Engine {
    /// Creates the plugins of each profile, and an empty snapshot with the indexes that they need.
    pub fn new(
        registry: &Registry,
        profiles: &[ProfileSpec],
        mut options: Options,
    ) -> Result<(Self, Snapshot), ProfileErrors> {
        // What an ignorable extender is asked about has then passed all the others.
        options.extenders.sort_by_key(|extender| extender.is_ignorable());
        let (sender, signals) = crossbeam_channel::unbounded();
        let mut workshop = Workshop {
            registry,
            signals: sender,
            extenders: options.extenders.into(),
            needs: Needs::default(),
            errors: Vec::new(),
        };
        let profiles = workshop.build_all(profiles);
        if !workshop.errors.is_empty() {
            return Err(ProfileErrors(workshop.errors));
        }
        let snapshot = Snapshot::with_indexes(workshop.needs.indexes.iter().copied());
        let engine = Self {
            profiles,
            needs: workshop.needs,
            signals: (workshop.signals, signals),
            path: options.path,
            workers: Workers::new(options.parallelism),
            sampler: Sampler::default(),
            rankings: Cache::default(),
            scratch: Scratch::default(),
        };
        Ok((engine, snapshot))
    }

    /// The profiles, in the order given.
    pub fn profiles(&self) -> &[Arc<Profile>] {
        &self.profiles
    }

    /// What the enabled plugins need from the code that reads the cluster.
    pub fn needs(&self) -> &Needs {
        &self.needs
    }

    /// What plugins send through their [handles](crate::plugin::Handle). It is never disconnected.
    pub fn signals(&self) -> &Receiver<Signal> {
        &self.signals.1
    }

    /// The best node for the cycle's pod. One to which it is nominated is taken unscored if it passes.
    pub fn choose(&mut self, cycle: &mut Cycle, snapshot: &mut Snapshot) -> Result<NodeId, Failure> {
        contain(|| {
            let narrowing = cycle.pre_filter(snapshot)?;
            if let Some(node) = cycle.passing_nomination(snapshot, narrowing.as_ref())? {
                return Ok(node);
            }
            self.with_feasible(cycle, snapshot, narrowing.as_ref(), best)
        })
    }

    /// Every feasible node with its scores, best first.
    pub fn rank(&mut self, cycle: &mut Cycle, snapshot: &mut Snapshot) -> Result<Vec<Ranked>, Failure> {
        contain(|| {
            let narrowing = cycle.pre_filter(snapshot)?;
            let mut nodes = self.with_feasible(cycle, snapshot, narrowing.as_ref(), ranked)?;
            nodes.sort_by_cached_key(|node| std::cmp::Reverse(node.total()));
            Ok(nodes)
        })
    }

    /// The feasible nodes, to [ask the extenders](Profile::advise) about.
    pub fn feasible(
        &mut self,
        cycle: &mut Cycle,
        snapshot: &mut Snapshot,
    ) -> Result<Vec<Arc<Node>>, Failure> {
        contain(|| {
            let narrowing = cycle.pre_filter(snapshot)?;
            self.with_feasible(cycle, snapshot, narrowing.as_ref(), |feasible, run| {
                Ok(run.snapshot.nodes_in(feasible.nodes()).map(|node| Arc::clone(node.facts())).collect())
            })
        })
    }

    /// The best of the nodes that the extenders accepted and that still pass. `None` means that none
    /// does any more, so that the extenders have to be asked again.
    pub fn choose_advised(
        &mut self,
        cycle: &mut Cycle,
        snapshot: &mut Snapshot,
        advice: &Advice,
    ) -> Result<Option<NodeId>, Failure> {
        contain(|| {
            let narrowing = cycle.pre_filter(snapshot)?;
            let mut run = Run { cycle, snapshot, workers: &self.workers, path: self.path };
            if advice.accepted.is_empty() {
                return Err(diagnosis::diagnose(&mut run, narrowing.as_ref(), Some(advice)));
            }
            let accepted = advice.accepted.keys().filter_map(|name| run.snapshot.node_named(name));
            let mut nodes: NodeSet = accepted.map(NodeView::id).collect();
            if let Some(only) = &narrowing {
                nodes.retain(|block, _| only.nodes.mask(block));
            }
            plain::sift(&mut run, &mut nodes)?;
            let nominated = run.cycle.nominated_node(run.snapshot).filter(|node| nodes.contains(*node));
            if nominated.is_some() || nodes.len() < 2 {
                return Ok(nominated.or_else(|| nodes.iter().next()));
            }
            let ranked = plain::rank(&mut run, &nodes)?;
            let bonus =
                |node| run.snapshot.node(node).and_then(|node| advice.accepted.get(&node.name).copied());
            let total = |own: &Ranked| i64::from(own.total()).saturating_add(bonus(own.node).unwrap_or(0));
            Ok(ranked.iter().rev().max_by_key(|own| total(own)).map(|best| best.node))
        })
    }

    /// Filters, and hands the nodes that pass to `conclude` if there are any.
    fn with_feasible<T>(
        &mut self,
        cycle: &mut Cycle,
        snapshot: &mut Snapshot,
        narrowing: Option<&Narrowing>,
        conclude: impl FnOnce(Feasible<'_>, &mut Run<'_>) -> Result<T, Refusal>,
    ) -> Result<T, Failure> {
        let mut run = Run { cycle, snapshot, workers: &self.workers, path: self.path };
        let percentage = run.cycle.profile().percentage_of_nodes_to_score;
        // A pod that names its nodes has few of them, and mostly a shape of its own: nothing to keep.
        let concluded = if self.path == Path::Plain || narrowing.is_some() {
            let mut nodes = narrowing.map_or(run.snapshot.node_ids(), |only| &only.nodes).clone();
            match Sampler::quota(percentage, nodes.len()) {
                Some(quota) => {
                    nodes = self.sampler.draw(&nodes, quota, |window| plain::sift(&mut run, window))?;
                }
                None => plain::sift(&mut run, &mut nodes)?,
            }
            (!nodes.is_empty()).then(|| conclude(Feasible::Plain(nodes), &mut run)).transpose()?
        } else {
            // The ranking is on loan, so one that an error leaves half updated is never seen again.
            let mut ranking = self.rankings.lend(run.cycle.profile(), &run.cycle.pod().shape);
            let quota = Sampler::quota(percentage, run.snapshot.node_count());
            ranking.filter(&mut run, &mut self.scratch, quota.map(|quota| (&mut self.sampler, quota)))?;
            if ranking.feasible_count() == 0 {
                let failure = diagnosis::diagnose(&mut run, None, None);
                if matches!(failure, Failure::Rejected(_)) {
                    self.rankings.give_back(ranking);
                }
                return Err(failure);
            }
            let concluded = conclude(Feasible::Ranked(&mut ranking, &mut self.scratch), &mut run)?;
            self.rankings.give_back(ranking);
            Some(concluded)
        };
        concluded.ok_or_else(|| diagnosis::diagnose(&mut run, narrowing, None))
    }
}

/// What every stage of one attempt works on.
struct Run<'a> {
    cycle: &'a mut Cycle,
    snapshot: &'a mut Snapshot,
    workers: &'a Workers,
    path: Path,
}

impl Run<'_> {
    /// Those of `nodes` on which room is kept for other pods, which no column shows.
    fn contested(&self, nodes: &NodeSet) -> Vec<NodeId> {
        let has_rivals = |node: &NodeId| self.cycle.rivals(self.snapshot, *node).next().is_some();
        self.snapshot.nominated_nodes().filter(|node| nodes.contains(*node)).filter(has_rivals).collect()
    }
}

/// The nodes that passed, of which there is at least one.
enum Feasible<'a> {
    Plain(NodeSet),
    Ranked(&'a mut Ranking, &'a mut Scratch),
}

impl Feasible<'_> {
    fn nodes(&self) -> &NodeSet {
        match self {
            Self::Plain(nodes) => nodes,
            Self::Ranked(ranking, _) => ranking.feasible(),
        }
    }
}

fn best(feasible: Feasible<'_>, run: &mut Run<'_>) -> Result<NodeId, Refusal> {
    let best = match feasible {
        Feasible::Ranked(ranking, scratch) if ranking.feasible_count() > 1 => ranking.best(run, scratch)?,
        Feasible::Plain(nodes) if nodes.len() > 1 => {
            plain::rank(run, &nodes)?.iter().rev().max_by_key(|own| own.total()).map(|best| best.node)
        }
        only => only.nodes().iter().next(),
    };
    Ok(best.expect("at least one node is feasible"))
}

fn ranked(feasible: Feasible<'_>, run: &mut Run<'_>) -> Result<Vec<Ranked>, Refusal> {
    match feasible {
        Feasible::Plain(nodes) => plain::rank(run, &nodes),
        Feasible::Ranked(ranking, scratch) => ranking.ranked(run, scratch),
    }
}
