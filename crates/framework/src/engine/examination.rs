//! What each filter makes of the nodes, for someone who asks. No decision waits for this.

use super::guard::{Refusal, contain};
use super::sample::Sampler;
use super::{Cycle, Engine, Failure, Run};
use crate::plugin::{Findings, Sieve, Status};
use crate::snapshot::{Bookmark, NodeId, NodeSet, Snapshot};

const KEPT_FOR_NOMINEES: &str = "node(s) were kept for pods that have preempted there";

/// The nodes that one filter rules out.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Ruling {
    /// Who rules them out.
    pub judge: Judge,
    /// All that it would rule out if it were the only filter.
    pub rejected: NodeSet,
    /// How many of them no earlier filter rules out.
    pub first: usize,
    /// What it says of those, and of how many. It may say several things of one node.
    pub reasons: Vec<(String, usize)>,
}

/// Who has made a [`Ruling`].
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

/// Where an engine and its snapshot stood before a digression.
#[derive(Debug)]
#[must_use = "later decisions may differ unless this is returned to"]
#[doc(hidden)]
pub struct Standpoint {
    sampler: Sampler,
    snapshot: Bookmark,
}

impl Engine {
    /// Begins attempts whose results are only looked at.
    #[doc(hidden)]
    pub fn digress(&self, snapshot: &mut Snapshot) -> Standpoint {
        Standpoint { sampler: self.sampler.clone(), snapshot: snapshot.bookmark() }
    }

    /// Goes on as if there had been no digression. The caller has undone its changes to the snapshot.
    #[doc(hidden)]
    pub fn return_to(&mut self, standpoint: Standpoint, snapshot: &mut Snapshot) {
        self.sampler = standpoint.sampler;
        snapshot.declare_unchanged_since(standpoint.snapshot);
    }

    /// The filters that rule out any node, in their order. It fails if a PreFilter plugin rules out all.
    #[doc(hidden)]
    pub fn examine(&self, cycle: &mut Cycle, snapshot: &mut Snapshot) -> Result<Vec<Ruling>, Failure> {
        contain(|| {
            let narrowing = cycle.pre_filter(snapshot)?;
            let all = snapshot.pool(cycle.pool).clone();
            let (mut passing, mut rulings) = (all.clone(), Vec::new());
            if let Some(only) = narrowing {
                let plugin = cycle.names_of(only.plugins).first().copied();
                let reason = plugin.map_or(only.reason, |_| "node(s) were not among those that it allows");
                let judge = plugin.map_or(Judge::Restriction, Judge::Plugin);
                rulings.push(Ruling::plain(judge, without(&all, &only.nodes), reason));
                passing = only.nodes;
            }
            for hook in cycle.filters() {
                let sift = |asked: &NodeSet, findings| -> Result<NodeSet, Refusal> {
                    let (snapshot, workers, mut passing) = (&*snapshot, &self.workers, asked.clone());
                    let mut sieve = Sieve { snapshot, workers, asked, passing: &mut passing, findings };
                    let (cx, state) = (cycle.context(snapshot), &cycle.states[hook.slot]);
                    hook.run(|call| (call.column)(&cx, state, &mut sieve))?;
                    Ok(passing)
                };
                let mut findings = Findings::default();
                let left = sift(&passing, Some(&mut findings))?;
                // A plugin may fail on a node that it is never asked about in earnest.
                let rejected =
                    sift(&all, None).map_or(without(&passing, &left), |passed| without(&all, &passed));
                let (first, reasons) = (passing.len() - left.len(), findings.reasons.into_counts());
                rulings.push(Ruling { judge: Judge::Plugin(hook.plugin), rejected, first, reasons });
                passing = left;
            }
            let run = Run::new(cycle, snapshot, &self.workers, self.path);
            let mut kept = run.contested(&passing);
            kept.retain(|node| cycle.filter_with_nominees(snapshot, *node).is_err());
            rulings.push(Ruling::plain(Judge::Nominees, kept.into_iter().collect(), KEPT_FOR_NOMINEES));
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
        verdicts.filter_map(Result::err).map(|refusal| (refusal.plugin, refusal.status)).collect()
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
