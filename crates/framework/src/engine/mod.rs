//! Runs a profile's plugins for one pod.
//!
//! There are two paths to the same answer. The [plain path](Path::Plain) works as kube-scheduler does: it calls each
//! plugin's per-node method for every node, every time. The [fast path](Path::Fast) calls the whole-column methods.
//! For a shape that recurs it caches a ranking, and asks only about the nodes that have changed. For a new shape it
//! runs a bounded search, and asks only about the nodes that could win. Property tests check that the two paths
//! agree.

mod best_block;
mod binding;
mod bounded_search;
mod cache;
mod cycle;
mod diagnosis;
mod failure;
mod invalidation;
mod plain;
mod plugin_call;
mod ranking;
mod raw_scores;
mod run;
mod sample;
mod scores;
mod tournament;

use std::num::NonZeroUsize;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};

pub use binding::{BindFailure, PermitWait};
use bounded_search::BoundedSearch;
use cache::RankingCache;
use cycle::PreFilterResult;
pub use cycle::{Cycle, PostFilterResult};
pub use failure::{Failure, Gated, PluginError, RejectingPlugins, Rejection};
pub(crate) use plugin_call::{PluginFailure, catch_panics, describe_panic};
use ranking::Scratch;
pub(crate) use run::Run;
use run::{Feasible, best, best_with_extenders, ranked};
pub(crate) use sample::Sampler;
use sample::Subset;

use crate::extender::Extender;
use crate::internal::ExtenderResult;
use crate::model::Node;
use crate::plugin::workers::Workers;
use crate::plugin::{Needs, Signal};
use crate::profile::{BuildContext, Profile, ProfileErrors, ProfileSpec, Registry};
use crate::snapshot::{NodeId, NodeSet, Snapshot};

/// For fewer nodes than this, a ranking costs more to set up than it saves.
const FEWEST_NODES_WORTH_RANKING: usize = 32;
/// kube-scheduler's default for `parallelism`.
const DEFAULT_PARALLELISM: NonZeroUsize = NonZeroUsize::new(16).unwrap();

/// How the engine finds the best node. Both paths give the same answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Path {
    /// Whole columns, and rankings that are kept and updated.
    #[default]
    Fast,
    /// One node at a time, and nothing cached. It is for checking the fast path and plugins' declared dependencies.
    Plain,
}

/// How the engine runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The most threads on which a per-node plugin runs, capped by the cores. No result depends on it.
    pub parallelism: NonZeroUsize,
    /// Whether to use the fast or the plain path.
    pub path: Path,
    /// The outside services that every profile consults, in order.
    pub extenders: Vec<Arc<dyn Extender>>,
}

impl Default for Options {
    fn default() -> Self {
        Self { parallelism: DEFAULT_PARALLELISM, path: Path::Fast, extenders: Vec::new() }
    }
}

/// A feasible node and its scores.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "NodePluginScores")]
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
#[doc(alias = "Framework")]
pub struct Engine {
    profiles: Vec<Arc<Profile>>,
    needs: Needs,
    pub(crate) signals: (Sender<Signal>, Receiver<Signal>),
    pub(crate) path: Path,
    pub(crate) workers: Workers,
    pub(crate) sampler: Sampler,
    rankings: RankingCache,
    scratch: Scratch,
    bounded_search: BoundedSearch,
}

impl Engine {
    /// Creates the plugins of each profile, and an empty snapshot with the indexes that they need.
    pub fn new(
        registry: &Registry,
        profiles: &[ProfileSpec],
        mut options: Options,
    ) -> Result<(Self, Snapshot), ProfileErrors> {
        // Ignorable extenders go last, as in kube-scheduler, so they see only the nodes that all others have passed.
        options.extenders.sort_by_key(|extender| extender.is_ignorable());
        let (sender, signals) = crossbeam_channel::unbounded();
        let mut build_context = BuildContext {
            registry,
            signals: sender,
            extenders: options.extenders.into(),
            needs: Needs::default(),
            errors: Vec::new(),
        };
        let profiles = build_context.build_all(profiles);
        if !build_context.errors.is_empty() {
            return Err(ProfileErrors(build_context.errors));
        }
        let snapshot = Snapshot::with_indexes(build_context.needs.indexes.iter().copied());
        let engine = Self {
            profiles,
            needs: build_context.needs,
            signals: (build_context.signals, signals),
            path: options.path,
            workers: Workers::new(options.parallelism),
            sampler: Sampler::default(),
            rankings: RankingCache::default(),
            scratch: Scratch::default(),
            bounded_search: BoundedSearch::default(),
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

    /// The oldest unread signal that a plugin has sent through its [handle](crate::plugin::Handle).
    pub fn next_signal(&self) -> Option<Signal> {
        self.signals.1.try_recv().ok()
    }

    /// The best node for the cycle's pod. One to which it is nominated is taken unscored if it passes.
    pub fn choose(&mut self, cycle: &mut Cycle, snapshot: &mut Snapshot) -> Result<NodeId, Failure> {
        catch_panics(|| {
            let pre_filtered = cycle.pre_filter(snapshot)?;
            if let Some(node) = cycle.feasible_nominated_node(snapshot, pre_filtered.as_ref())? {
                return Ok(node);
            }
            let within = pre_filtered.as_ref().map(|only| &only.nodes);
            let may_search = self.path == Path::Fast
                && cycle.profile.percentage_of_nodes_to_score.is_none()
                && within.is_none_or(|nodes| nodes.len() >= FEWEST_NODES_WORTH_RANKING)
                && !self.rankings.has_or_deserves(cycle, snapshot.block_count());
            let mut run = Run::new(cycle, snapshot, &self.workers, self.path);
            if may_search && let Some(result) = self.bounded_search.search(&mut run, within)? {
                self.rankings.add_cost(&cycle.pod.shape, result.cost_in_blocks);
                return result.best.ok_or_else(|| self.diagnose(cycle, snapshot, pre_filtered.as_ref()));
            }
            let scorings = run.scorings;
            self.with_feasible(cycle, snapshot, pre_filtered.as_ref(), |feasible, run| {
                run.scorings = scorings;
                best(feasible, run)
            })
        })
    }

    /// Every feasible node with its scores, best first.
    pub fn rank(&mut self, cycle: &mut Cycle, snapshot: &mut Snapshot) -> Result<Vec<Ranked>, Failure> {
        catch_panics(|| {
            let pre_filtered = cycle.pre_filter(snapshot)?;
            let mut nodes = self.with_feasible(cycle, snapshot, pre_filtered.as_ref(), ranked)?;
            nodes.sort_by_cached_key(|node| std::cmp::Reverse(node.total()));
            Ok(nodes)
        })
    }

    /// See [`EngineExt::feasible`](crate::internal::EngineExt::feasible).
    pub(crate) fn feasible(
        &mut self,
        cycle: &mut Cycle,
        snapshot: &mut Snapshot,
    ) -> Result<Vec<Arc<Node>>, Failure> {
        catch_panics(|| {
            let pre_filtered = cycle.pre_filter(snapshot)?;
            self.with_feasible(cycle, snapshot, pre_filtered.as_ref(), |feasible, run| {
                Ok(run.snapshot.nodes_in(feasible.nodes()).map(|node| Arc::clone(node.facts())).collect())
            })
        })
    }

    /// See [`EngineExt::feasible_ids`](crate::internal::EngineExt::feasible_ids).
    pub(crate) fn feasible_ids(
        &mut self,
        cycle: &mut Cycle,
        snapshot: &mut Snapshot,
    ) -> Result<NodeSet, Failure> {
        catch_panics(|| {
            let pre_filtered = cycle.pre_filter(snapshot)?;
            let within = pre_filtered.as_ref().map(|only| only.nodes.clone());
            let nodes =
                self.filter(cycle, snapshot, within, None, |feasible, _| Ok(feasible.nodes().clone()))?;
            nodes.ok_or_else(|| self.diagnose(cycle, snapshot, pre_filtered.as_ref()))
        })
    }

    /// Whether `node` passes for the cycle's pod. A plugin's error counts as a no.
    pub fn admits(&self, cycle: &mut Cycle, snapshot: &mut Snapshot, node: NodeId) -> bool {
        let verdict = catch_panics(|| {
            let pre_filtered = cycle.pre_filter(snapshot)?;
            let nodes =
                pre_filtered.as_ref().map_or(snapshot.partition_nodes(cycle.partition), |only| &only.nodes);
            Ok::<_, Failure>(nodes.contains(node) && cycle.admits(snapshot, node)?)
        });
        verdict.unwrap_or(false)
    }

    /// See [`EngineExt::admits_given_room`](crate::internal::EngineExt::admits_given_room).
    pub(crate) fn admits_given_room(
        cycle: &mut Cycle,
        snapshot: &mut Snapshot,
        node: NodeId,
    ) -> Option<bool> {
        let verdict = catch_panics(|| {
            let pre_filtered = cycle.pre_filter(snapshot)?;
            let nodes =
                pre_filtered.as_ref().map_or(snapshot.partition_nodes(cycle.partition), |only| &only.nodes);
            let only = cycle.room_if_only_constraint(snapshot).filter(|(room, _)| {
                room == &**cycle.pod.shape.requests.actual()
                    && cycle.nominees_ahead(snapshot, node).next().is_none()
            });
            let view = snapshot.node(node).filter(|_| nodes.contains(node));
            Ok::<_, Failure>(
                only.map(|(_, slot)| {
                    view.is_some_and(|view| cycle.filter_without(snapshot, view, slot).is_ok())
                }),
            )
        });
        verdict.ok().flatten()
    }

    /// See [`EngineExt::choose_with_extenders`](crate::internal::EngineExt::choose_with_extenders).
    pub(crate) fn choose_with_extenders(
        &mut self,
        cycle: &mut Cycle,
        snapshot: &mut Snapshot,
        extender_result: &ExtenderResult,
    ) -> Result<Option<NodeId>, Failure> {
        catch_panics(|| {
            let pre_filtered = cycle.pre_filter(snapshot)?;
            if extender_result.accepted.is_empty() {
                let mut run = Run::new(cycle, snapshot, &self.workers, self.path);
                return diagnosis::diagnose(&mut run, pre_filtered.as_ref(), Some(extender_result), None)
                    .map_or(Ok(None), Err);
            }
            let accepted =
                extender_result.accepted.keys().filter_map(|name| cycle.node_named(snapshot, name));
            let mut nodes: Vec<_> = accepted.collect();
            nodes.retain(|node| pre_filtered.as_ref().is_none_or(|only| only.nodes.contains(*node)));
            nodes.sort_unstable();
            let nodes = Some(nodes.into_iter().collect());
            Ok(self.filter(cycle, snapshot, nodes, None, |feasible, run| {
                best_with_extenders(feasible, run, extender_result)
            })?)
        })
    }

    /// See [`EngineExt::forget_findings`](crate::internal::EngineExt::forget_findings).
    pub(crate) fn forget_findings(&mut self) {
        self.rankings.forget_findings();
    }

    /// Hands the feasible nodes to `conclude`, or says why there are none.
    fn with_feasible<T>(
        &mut self,
        cycle: &mut Cycle,
        snapshot: &mut Snapshot,
        pre_filtered: Option<&PreFilterResult>,
        conclude: impl FnOnce(Feasible<'_>, &mut Run<'_>) -> Result<T, PluginFailure>,
    ) -> Result<T, Failure> {
        let (within, percentage) =
            (pre_filtered.map(|only| only.nodes.clone()), cycle.profile().percentage_of_nodes_to_score);
        let concluded = self.filter(cycle, snapshot, within, percentage, conclude)?;
        concluded.ok_or_else(|| self.diagnose(cycle, snapshot, pre_filtered))
    }

    /// Says why no node has passed.
    fn diagnose(
        &mut self,
        cycle: &mut Cycle,
        snapshot: &mut Snapshot,
        pre_filtered: Option<&PreFilterResult>,
    ) -> Failure {
        // With one block, any change outdates all that was found.
        let is_worth_keeping = pre_filtered.is_none() && snapshot.block_count() > 1;
        let kept = is_worth_keeping.then(|| self.rankings.findings(cycle)).flatten();
        let mut run = Run::new(cycle, snapshot, &self.workers, self.path);
        diagnosis::diagnose(&mut run, pre_filtered, None, kept).unwrap_or_else(|| {
            // A node passes after all, so the cached ranking is wrong. Discard it.
            drop(self.rankings.take(run.cycle));
            let cause =
                "a Filter plugin gave two answers about one node; check what it says that it depends on";
            PluginError(cause.to_owned()).into()
        })
    }

    /// Filters all nodes, or those `within` a set, and hands those that pass to `conclude` if there are any.
    fn filter<T>(
        &mut self,
        cycle: &mut Cycle,
        snapshot: &mut Snapshot,
        within: Option<NodeSet>,
        percentage: Option<u8>,
        conclude: impl FnOnce(Feasible<'_>, &mut Run<'_>) -> Result<T, PluginFailure>,
    ) -> Result<Option<T>, PluginFailure> {
        let count = within.as_ref().map_or(snapshot.partition_size(cycle.partition), NodeSet::len);
        let is_plain = self.path == Path::Plain || (within.is_some() && count < FEWEST_NODES_WORTH_RANKING);
        let nodes_to_find = Sampler::nodes_to_find(percentage, count);
        let nodes = within.or_else(|| {
            (is_plain || nodes_to_find.is_some()).then(|| snapshot.partition_nodes(cycle.partition).clone())
        });
        let mut run = Run::new(cycle, snapshot, &self.workers, self.path);
        match nodes.map(|nodes| Subset { nodes, nodes_to_find, sampler: &mut self.sampler }) {
            Some(subset) if is_plain => {
                let nodes = subset.filter(|window| plain::filter(&mut run, window))?;
                (!nodes.is_empty()).then(|| conclude(Feasible::Plain(nodes), &mut run)).transpose()
            }
            subset => {
                // An error returns before the ranking is put back, so a half-updated one is never used again.
                let mut ranking = self.rankings.take(run.cycle);
                ranking.filter(&mut run, &mut self.scratch, subset)?;
                let concluded = (ranking.feasible_count() > 0)
                    .then(|| conclude(Feasible::Ranked(&mut ranking, &mut self.scratch), &mut run))
                    .transpose()?;
                self.rankings.put_back(ranking, run.snapshot.block_count());
                Ok(concluded)
            }
        }
    }
}
