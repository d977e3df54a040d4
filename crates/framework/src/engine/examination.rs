//! Which nodes each filter rules out, for explanations. Scheduling decisions never use this.

use super::plugin_call::{PluginFailure, catch_panics};
use super::sample::Sampler;
use super::{Cycle, Engine, Failure, Run};
use crate::plugin::{Findings, Sieve, Status};
use crate::snapshot::{NodeId, NodeSet, SavedRevisions, Snapshot};

const KEPT_FOR_NOMINEES: &str = "node(s) were kept for pods that have preempted there";

/// The nodes that one filter rules out.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Ruling {
    /// What rules them out.
    pub judge: Judge,
    /// All that it would rule out if it were the only filter.
    pub rejected: NodeSet,
    /// How many of them no earlier filter rules out.
    pub first: usize,
    /// Its reasons for those first nodes, each with a count. A node may count under several.
    pub reasons: Vec<(String, usize)>,
}

/// What rules out the nodes of a [`Ruling`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Judge {
    /// The plugin of this name.
    Plugin(&'static str),
    /// The caller, who has [restricted](Cycle::restrict) the attempt.
    Restriction,
    /// The nodes would do, but for the pods that are nominated to them.
    Nominees,
}

/// What [`Engine::return_to`] needs to erase the traces of attempts that were made only to explain or forecast.
#[derive(Debug)]
#[must_use = "later decisions may differ unless this is returned to"]
#[doc(hidden)]
pub struct Standpoint {
    sampler: Sampler,
    snapshot: SavedRevisions,
}

impl Engine {
    /// Saves the sampler's position and the snapshot's revisions, before attempts that must not affect later
    /// decisions.
    #[doc(hidden)]
    pub fn digress(&self, snapshot: &mut Snapshot) -> Standpoint {
        Standpoint { sampler: self.sampler.clone(), snapshot: snapshot.save_revisions() }
    }

    /// Restores what [`digress`](Self::digress) saved. The caller must have undone its changes to the snapshot.
    #[doc(hidden)]
    pub fn return_to(&mut self, standpoint: Standpoint, snapshot: &mut Snapshot) {
        self.sampler = standpoint.sampler;
        snapshot.declare_unchanged_since(standpoint.snapshot);
    }

    /// The filters that rule out any node, in their order. It fails if a PreFilter plugin rules out all.
    #[doc(hidden)]
    pub fn examine(&self, cycle: &mut Cycle, snapshot: &mut Snapshot) -> Result<Vec<Ruling>, Failure> {
        catch_panics(|| {
            let pre_filtered = cycle.pre_filter(snapshot)?;
            let all = snapshot.pool(cycle.pool).clone();
            let (mut passing, mut rulings) = (all.clone(), Vec::new());
            if let Some(only) = pre_filtered {
                let plugin = cycle.names_of(only.plugins).first().copied();
                let reason = plugin.map_or(only.reason, |_| "node(s) were not among those that it allows");
                let judge = plugin.map_or(Judge::Restriction, Judge::Plugin);
                rulings.push(Ruling::plain(judge, without(&all, &only.nodes), reason));
                passing = only.nodes;
            }
            for hook in cycle.filters() {
                let filter = |asked: &NodeSet, findings| -> Result<NodeSet, PluginFailure> {
                    let (snapshot, workers, mut passing) = (&*snapshot, &self.workers, asked.clone());
                    let mut sieve = Sieve { snapshot, workers, asked, passing: &mut passing, findings };
                    let (cx, state) = (cycle.context(snapshot), &cycle.states[hook.slot]);
                    hook.run(|call| (call.column)(&cx, state, &mut sieve))?;
                    Ok(passing)
                };
                let mut findings = Findings::default();
                let left = filter(&passing, Some(&mut findings))?;
                // A filter may return an error for a node that an earlier one always rules out. Then only the nodes
                // that reach it are counted.
                let rejected =
                    filter(&all, None).map_or(without(&passing, &left), |passed| without(&all, &passed));
                let (first, reasons) = (passing.len() - left.len(), findings.reasons.into_counts());
                rulings.push(Ruling { judge: Judge::Plugin(hook.plugin), rejected, first, reasons });
                passing = left;
            }
            let run = Run::new(cycle, snapshot, &self.workers, self.path);
            let mut for_nominees = run.affected_by_nominees(&passing);
            for_nominees.retain(|node| cycle.filter_with_nominees(snapshot, *node).is_err());
            rulings.push(Ruling::plain(
                Judge::Nominees,
                for_nominees.into_iter().collect(),
                KEPT_FOR_NOMINEES,
            ));
            rulings.retain(|ruling| !ruling.rejected.is_empty());
            Ok(rulings)
        })
    }
}

impl Cycle {
    /// What each filter that rules out `node` says of it. The cycle has been [examined](Engine::examine).
    #[doc(hidden)]
    pub fn objections(&self, snapshot: &Snapshot, node: NodeId) -> Vec<(&'static str, Status)> {
        let (cx, Some(node)) = (self.context(snapshot), snapshot.node(node)) else { return Vec::new() };
        let verdicts =
            self.filters().map(|hook| hook.run(|call| (call.node)(&cx, &self.states[hook.slot], node)));
        verdicts.filter_map(Result::err).map(|failure| (failure.plugin, failure.status)).collect()
    }
}

impl Ruling {
    fn plain(judge: Judge, rejected: NodeSet, reason: &str) -> Self {
        let first = rejected.len();
        Self { judge, rejected, first, reasons: vec![(reason.to_owned(), first)] }
    }
}

fn without(all: &NodeSet, some: &NodeSet) -> NodeSet {
    let mut rest = all.clone();
    rest.subtract(some);
    rest
}
