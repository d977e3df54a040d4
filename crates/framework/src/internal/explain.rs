//! Which nodes each filter rules out, for explanations. Scheduling decisions never use this.

use crate::engine::{Cycle, Engine, Failure, PluginFailure, Run, catch_panics};
use crate::plugin::{Findings, Sieve, Status};
use crate::snapshot::{NodeId, NodeSet, Snapshot};

const KEPT_FOR_NOMINEES: &str = "node(s) were kept for pods that have preempted there";

/// The nodes that one filter rules out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FilterReport {
    /// What rules them out.
    pub rejected_by: RejectedBy,
    /// All that it would rule out if it were the only filter.
    pub rejected: NodeSet,
    /// How many of them no earlier filter rules out.
    pub first: usize,
    /// Its reasons for those first nodes, each with a count. A node may count under several.
    pub reasons: Vec<(String, usize)>,
}

/// What rules out the nodes of a [`FilterReport`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RejectedBy {
    /// The plugin of this name.
    Plugin(&'static str),
    /// The caller, who has [restricted](super::CycleExt::restrict) the attempt.
    Restriction,
    /// The nodes would do, but for the pods that are nominated to them.
    Nominees,
}

impl FilterReport {
    fn plain(rejected_by: RejectedBy, rejected: NodeSet, reason: &str) -> Self {
        let first = rejected.len();
        Self { rejected_by, rejected, first, reasons: vec![(reason.to_owned(), first)] }
    }
}

/// The filters that rule out any node, in their order. It fails if a PreFilter plugin rules out all.
pub fn explain_filters(
    engine: &Engine,
    cycle: &mut Cycle,
    snapshot: &mut Snapshot,
) -> Result<Vec<FilterReport>, Failure> {
    catch_panics(|| {
        let pre_filtered = cycle.pre_filter(snapshot)?;
        let all = snapshot.partition_nodes(cycle.partition).clone();
        let (mut passing, mut reports) = (all.clone(), Vec::new());
        if let Some(only) = pre_filtered {
            let plugin = cycle.names_of(only.plugins).first().copied();
            let reason = plugin.map_or(only.reason, |_| "node(s) were not among those that it allows");
            let rejected_by = plugin.map_or(RejectedBy::Restriction, RejectedBy::Plugin);
            reports.push(FilterReport::plain(rejected_by, without(&all, &only.nodes), reason));
            passing = only.nodes;
        }
        for hook in cycle.filters() {
            let filter = |asked: &NodeSet, findings| -> Result<NodeSet, PluginFailure> {
                let (snapshot, workers, mut passing) = (&*snapshot, &engine.workers, asked.clone());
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
            let (first, reasons) = (passing.len() - left.len(), findings.reasons().into_counts());
            reports.push(FilterReport {
                rejected_by: RejectedBy::Plugin(hook.plugin),
                rejected,
                first,
                reasons,
            });
            passing = left;
        }
        let run = Run::new(cycle, snapshot, &engine.workers, engine.path);
        let mut for_nominees = run.affected_by_nominees(&passing);
        for_nominees.retain(|node| cycle.filter_with_nominees(snapshot, *node).is_err());
        reports.push(FilterReport::plain(
            RejectedBy::Nominees,
            for_nominees.into_iter().collect(),
            KEPT_FOR_NOMINEES,
        ));
        reports.retain(|report| !report.rejected.is_empty());
        Ok(reports)
    })
}

/// What each filter that rules out `node` says of it. [`explain_filters`] must have run on the cycle.
pub fn failed_filters(cycle: &Cycle, snapshot: &Snapshot, node: NodeId) -> Vec<(&'static str, Status)> {
    let (cx, Some(node)) = (cycle.context(snapshot), snapshot.node(node)) else { return Vec::new() };
    let verdicts =
        cycle.filters().map(|hook| hook.run(|call| (call.node)(&cx, &cycle.states[hook.slot], node)));
    verdicts.filter_map(Result::err).map(|failure| (failure.plugin, failure.status)).collect()
}

fn without(all: &NodeSet, some: &NodeSet) -> NodeSet {
    let mut rest = all.clone();
    rest.subtract(some);
    rest
}
