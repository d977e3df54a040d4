//! What a [`PostFilter`](crate::plugin::PostFilter) works with, and a helper that finds victims.

mod search;
mod victims;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::SystemTime;

pub use search::Search;
pub use victims::{Budgets, select_victims};

use bayplan_resources::Amount;

use crate::engine::{Cycle, Rejection};
use crate::model::{Name, Pod, Uid};
use crate::plugin::Verdict;
use crate::profile::PluginSet;
use crate::snapshot::{NodeId, PlacedId, Snapshot, Trial};

/// What a PostFilter plugin proposes for a pod that fits nowhere.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Remedy {
    /// Evict the victims of the [least harmful](Candidate::harm) candidate that the extenders leave,
    /// and nominate the pod to its node.
    Evict(Vec<Candidate>),
    /// The plugin has started something that may help. The pod waits for the plugin's events.
    UnderWay,
}

/// A node on which a pod fits once some others are gone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// The node's name.
    pub node: Name,
    /// The pods to evict.
    pub victims: Vec<Arc<Pod>>,
    /// How many of them break a disruption budget.
    pub violations: usize,
}

impl Candidate {
    /// The pod fits on `node` without `victims`, of which `violations` break a disruption budget.
    pub fn new(node: Name, victims: Vec<Arc<Pod>>, violations: usize) -> Self {
        Self { node, victims, violations }
    }

    /// Lower is better, by kube-scheduler's rules in turn: fewer broken budgets, a lower top priority,
    /// a lower sum of priorities, fewer victims, and top victims that started later.
    #[doc(alias = "pickOneNodeForPreemption")]
    pub fn harm(&self) -> impl Ord + use<> {
        let priorities = self.victims.iter().map(|victim| victim.shape.priority);
        let top = priorities.clone().max();
        // Shifted, so that one more victim of negative priority never lowers the sum.
        let sum: i64 = priorities.map(|priority| i64::from(priority) - i64::from(i32::MIN)).sum();
        let top_victims = self.victims.iter().filter(|victim| Some(victim.shape.priority) == top);
        let earliest_start = top_victims.map(|victim| start_order(victim)).min();
        (self.violations, top, sum, self.victims.len(), Reverse(earliest_start), self.node.clone())
    }
}

/// Orders pods by start time; one that has not started yet comes last.
fn start_order(pod: &Pod) -> (bool, Option<SystemTime>) {
    (pod.started.is_none(), pod.started)
}

/// Whether a pod may be evicted, given its place if that is at hand.
pub(crate) type MayEvict<'a> = &'a dyn Fn(&Pod, Option<PlacedId>) -> bool;

/// What a PostFilter plugin is given: the pod that fits nowhere, the rejection, and dry runs to try evictions in.
#[doc(alias = "Evaluator")]
pub struct Impasse<'a> {
    pub(crate) cycle: &'a Cycle,
    pub(crate) snapshot: &'a mut Snapshot,
    pub(crate) rejection: &'a Rejection,
    pub(crate) rules: VictimRules<'a>,
    /// Set while the loop only asks who is expendable. [`select_victims`] then adds those pods to `expendable`,
    /// and selects none.
    pub(crate) is_survey: bool,
    pub(crate) expendable: Option<Vec<Uid>>,
    pub(crate) keeps_nomination: bool,
    /// The filters that failed in dry runs. Their events wake the pod too.
    pub(crate) failed_filters: PluginSet,
    /// The room that the pod needs and the slot of the filter that checks it, if adding up requests can replace dry
    /// runs.
    pub(crate) room: Option<(Amount, usize)>,
    pub(crate) reason_precision: ReasonPrecision,
    /// On how many nodes the rules have kept a victim from the plugins.
    pub(crate) withheld_on: usize,
}

/// What the scheduling loop says about victims.
#[derive(Clone, Copy)]
pub(crate) struct VictimRules<'a> {
    pub(crate) may_evict: MayEvict<'a>,
    /// Whether a pod is spared before the others of its priority.
    pub(crate) goes_last: &'a dyn Fn(&Pod) -> bool,
}

/// How precise the reason must be when [`select_victims`] finds no victims on a node. The exact reason may take a dry
/// run, and is shown only if no node has victims. So [`Search::run`] first accepts approximate reasons, and asks
/// again about those nodes only if it finds no candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReasonPrecision {
    Exact,
    /// Set by the search before it asks about a node.
    MayBeApproximate,
    /// Set by [`select_victims`] if it skipped the dry run.
    WasApproximate,
}

impl<'a> Impasse<'a> {
    /// The pod.
    pub fn pod(&self) -> &'a Arc<Pod> {
        self.cycle.pod()
    }

    /// The cluster.
    pub fn snapshot(&self) -> &Snapshot {
        self.snapshot
    }

    /// Why the pod fits nowhere.
    pub fn rejection(&self) -> &'a Rejection {
        self.rejection
    }

    /// Whether the scheduling loop lets this pod evict `victim` at all, priorities aside.
    pub fn may_evict(&self, victim: &Pod) -> bool {
        (self.rules.may_evict)(victim, None)
    }

    /// Says that the node to which the pod is nominated will not do after all.
    pub fn withdraw_nomination(&mut self) {
        self.keeps_nomination = false;
    }

    /// Starts a trial, with its own copy of every plugin's state.
    pub fn dry_run(&mut self) -> DryRun<'_> {
        DryRun { failed_filters: Some(&mut self.failed_filters), ..self.cycle.dry_run(self.snapshot) }
    }
}

impl std::fmt::Debug for Impasse<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Impasse")
            .field("cycle", self.cycle)
            .field("rejection", self.rejection)
            .finish_non_exhaustive()
    }
}

/// A [`Trial`] that the plugins' state follows, so that filters can be run in it. Dropping it undoes it.
#[derive(Debug)]
pub struct DryRun<'a> {
    pub(crate) cycle: Cycle,
    pub(crate) trial: Trial<'a>,
    pub(crate) failed_filters: Option<&'a mut PluginSet>,
}

impl DryRun<'_> {
    /// The cluster as the trial has left it.
    pub fn snapshot(&self) -> &Snapshot {
        &self.trial
    }

    /// Puts `pod` on `node`.
    pub fn place(&mut self, pod: &Arc<Pod>, node: NodeId) -> Verdict {
        match self.trial.place(Arc::clone(pod), node) {
            Some(_) => self.cycle.update_plugin_states(&self.trial, pod, node, |hooks| &hooks.add_pod),
            None => Ok(()),
        }
    }

    /// Takes a pod off its node.
    pub fn remove(&mut self, id: PlacedId) -> Verdict {
        let Some((pod, node)) = self.locate(id) else { return Ok(()) };
        self.trial.remove(id);
        self.cycle.update_plugin_states(&self.trial, &pod, node, |hooks| &hooks.remove_pod)
    }

    /// Puts a removed pod back.
    pub fn restore(&mut self, id: PlacedId) -> Verdict {
        let Some((pod, node)) = self.trial.restore(id).then(|| self.locate(id)).flatten() else {
            return Ok(());
        };
        self.cycle.update_plugin_states(&self.trial, &pod, node, |hooks| &hooks.add_pod)
    }

    /// Runs the filters on `node`, minding the pods that are nominated to it.
    pub fn filter(&mut self, node: NodeId) -> Verdict {
        self.cycle.filter_with_nominees(self.trial.snapshot_mut(), node).map_err(|failure| {
            if let Some(failed_filters) = &mut self.failed_filters {
                failed_filters.insert(failure.slot);
            }
            failure.into()
        })
    }

    fn locate(&self, id: PlacedId) -> Option<(Arc<Pod>, NodeId)> {
        self.trial.placed(id).map(|placed| (Arc::clone(placed.pod()), placed.host().id()))
    }
}
