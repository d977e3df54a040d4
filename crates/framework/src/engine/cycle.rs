//! The scheduling cycle of one pod, up to the choice of a node.

use std::fmt;
use std::sync::Arc;

use bayplan_resources::Amount;
use smallvec::SmallVec;

use super::plugin_call::{PluginFailure, catch_panics};
use super::{Failure, Gated, Path, PluginError, RejectingPlugins, Rejection};
use crate::model::{Labels, Name, Pod, Uid};
use crate::plugin::hooks::{FilterHooks, PostFilterHook, PreFilterHooks, State, TrialHook};
use crate::plugin::{
    Candidates, Code, Context, ContextMut, Dependency, Events, PluginInfo, Scope, Scoring, Status, Verdict,
};
use crate::preemption::{DryRun, Impasse, ReasonPrecision, Remedy, VictimRules};
use crate::profile::PluginSet;
use crate::profile::{Hook, Profile};
use crate::snapshot::{NodeId, NodeSet, NodeView, PartitionId, Snapshot};

/// One attempt to place one pod, with every plugin's state.
#[derive(Clone)]
#[doc(alias = "CycleState")]
pub struct Cycle {
    pub(crate) profile: Arc<Profile>,
    pub(super) pod: Arc<Pod>,
    pub(crate) states: Vec<State>,
    pub(crate) partition: PartitionId,
    /// If set, only these nodes of the partition may be chosen. The text is the reason given for the others.
    pub(crate) restriction: Option<Arc<(NodeSet, &'static str)>>,
    pub(crate) annotations: Labels,
    /// The plugins that do not run for this pod, and have no state.
    pub(super) inactive: PluginSet,
    /// The inactive plugins, and those whose PreFilter returned [`Candidates::Skip`].
    skipped_filters: PluginSet,
    /// From [`Candidates::Prefer`].
    preferred_node: Option<Name>,
}

/// What PreScore says of each Score plugin, in that list's order.
pub(super) type Scorings = SmallVec<[Scoring; 8]>;

/// The nodes that the PreFilter plugins and the cycle's restriction allow, and the plugins that named nodes.
pub(crate) struct PreFilterResult {
    pub(crate) nodes: NodeSet,
    pub(crate) plugins: PluginSet,
    /// The reason given for the other nodes if `plugins` is empty, so that only the restriction rules them out.
    pub(crate) reason: &'static str,
}

/// What the PostFilter plugins made of a rejection.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PostFilterResult {
    /// What would let the pod run, if a plugin found anything.
    pub remedy: Option<Remedy>,
    /// The rejection's message, followed by the PostFilter plugins' reasons if none could help.
    pub message: String,
    /// Whether the pod's earlier nomination, if any, still stands.
    pub keeps_nomination: bool,
}

impl Profile {
    /// Whether a PreEnqueue plugin holds `pod` back. An error does so too, until any change.
    pub fn gate(self: &Arc<Self>, pod: &Arc<Pod>, snapshot: &Snapshot) -> Option<Gated> {
        let cx = Context { pod, snapshot };
        let failure = self
            .inactive_for(&pod.shape)
            .exclude_from(&self.pre_enqueue)
            .find_map(|hook| hook.run(|call| call(&cx)).err())?;
        let mut rejecting_plugins = RejectingPlugins::new(self);
        rejecting_plugins.add(failure.slot, failure.status.code());
        if failure.is_error() {
            rejecting_plugins.wake_always_on(Events::all());
        }
        let rejecting_plugins = crate::internal::subscribed(&rejecting_plugins, pod, snapshot);
        Some(Gated { message: Status::from(failure).to_string(), rejecting_plugins })
    }
}

impl Cycle {
    /// Starts an attempt.
    pub fn new(profile: Arc<Profile>, pod: Arc<Pod>) -> Result<Self, PluginError> {
        let inactive = profile.inactive_for(&pod.shape);
        let state = |(slot, plugin): (usize, &PluginInfo)| {
            if inactive.contains(slot) { State::new::<()>() } else { (plugin.new_state)() }
        };
        let states =
            catch_panics(|| Ok::<_, PluginError>(profile.plugins.iter().enumerate().map(state).collect()))?;
        Ok(Self {
            profile,
            pod,
            states,
            partition: PartitionId::default(),
            restriction: None,
            annotations: Labels::default(),
            inactive,
            skipped_filters: inactive,
            preferred_node: None,
        })
    }

    /// The partition whose nodes it sees.
    pub fn partition(&self) -> PartitionId {
        self.partition
    }

    /// The pod.
    pub fn pod(&self) -> &Arc<Pod> {
        &self.pod
    }

    /// The profile that decides.
    pub fn profile(&self) -> &Arc<Profile> {
        &self.profile
    }

    /// Runs the PostFilter plugins, which may evict only the pods that `may_evict` allows. A filter that fails in one
    /// of their dry runs is added to the plugins that rejected the pod, so its events wake the pod too.
    pub fn post_filter(
        &self,
        snapshot: &mut Snapshot,
        rejection: &mut Rejection,
        may_evict: &dyn Fn(&Pod) -> bool,
    ) -> PostFilterResult {
        self.run_post_filter(
            snapshot,
            rejection,
            VictimRules { may_evict: &|pod, _| may_evict(pod), goes_last: &|_| false },
        )
    }

    /// See [`survey_victims`](crate::internal::survey_victims). Gives each plugin's expendable pods and its remedy.
    pub(crate) fn survey_victims(
        &mut self,
        snapshot: &mut Snapshot,
    ) -> Vec<(Option<Vec<Uid>>, Option<Remedy>)> {
        if catch_panics(|| self.pre_filter(snapshot)).is_err() {
            return Vec::new();
        }
        let mut rejection = Rejection::new(&self.profile, snapshot.revision());
        rejection.resolvable = snapshot.partition_nodes(self.partition).clone();
        let hooks = self.inactive.exclude_from(&self.profile.post_filter);
        let ask = |hook: &Hook<PostFilterHook>| {
            let mut impasse = Impasse {
                cycle: self,
                room: None,
                reason_precision: ReasonPrecision::Exact,
                withheld_on: 0,
                snapshot,
                rejection: &rejection,
                rules: VictimRules { may_evict: &|_, _| true, goes_last: &|_| false },
                is_survey: true,
                expendable: None,
                keeps_nomination: true,
                failed_filters: PluginSet::default(),
            };
            let remedy = hook.run(|call| (call.run)(&mut impasse, &self.states[hook.slot])).ok();
            (impasse.expendable, remedy)
        };
        hooks.filter(|hook| !hook.call.evicts_by_priority).map(ask).collect()
    }

    pub(crate) fn run_post_filter(
        &self,
        snapshot: &mut Snapshot,
        rejection: &mut Rejection,
        rules: VictimRules<'_>,
    ) -> PostFilterResult {
        let is_empty = snapshot.partition_size(self.partition) == 0;
        let mut impasse = Impasse {
            cycle: self,
            room: (rejection.path == Path::Fast).then(|| self.room_if_only_constraint(snapshot)).flatten(),
            reason_precision: ReasonPrecision::Exact,
            withheld_on: 0,
            snapshot,
            rejection,
            rules,
            is_survey: false,
            expendable: None,
            keeps_nomination: !is_empty,
            failed_filters: PluginSet::default(),
        };
        let (mut remedy, mut reasons, mut applies_to_equivalent_pods) = (None, Vec::new(), true);
        for hook in self.inactive.exclude_from(&self.profile.post_filter).filter(|_| !is_empty) {
            applies_to_equivalent_pods &= hook.call.treats_equivalent_pods_alike;
            match hook.run(|call| (call.run)(&mut impasse, &self.states[hook.slot])) {
                Ok(found) => (remedy, reasons) = (Some(found), Vec::new()),
                Err(failure) if failure.status.code() == Code::Unschedulable => {
                    reasons.push(failure.status.to_string());
                    continue;
                }
                Err(failure) => reasons = vec![Status::from(failure).to_string()],
            }
            break;
        }
        let Impasse { keeps_nomination, failed_filters, .. } = impasse;
        rejection.applies_to_equivalent_pods &= applies_to_equivalent_pods;
        failed_filters
            .iter()
            .for_each(|slot| self.record_rejection(rejection, snapshot, slot, Code::Unschedulable));
        let gap = if reasons.is_empty() { "" } else { " " };
        let message = format!("{}{gap}{}", rejection.message, reasons.join(", "));
        PostFilterResult { remedy, message, keeps_nomination }
    }

    /// See [`CycleExt::dry_run`](crate::internal::CycleExt::dry_run).
    pub(crate) fn dry_run<'a>(&self, snapshot: &'a mut Snapshot) -> DryRun<'a> {
        DryRun { cycle: self.clone(), trial: snapshot.trial(), failed_filters: None }
    }

    pub(crate) fn context<'a>(&'a self, snapshot: &'a Snapshot) -> Context<'a> {
        Context { pod: &self.pod, snapshot }
    }

    /// Brings the snapshot up to date and runs the PreFilter plugins.
    pub(crate) fn pre_filter(&mut self, snapshot: &mut Snapshot) -> Result<Option<PreFilterResult>, Failure> {
        snapshot.refresh();
        if snapshot.partition_size(self.partition) == 0 {
            let mut rejection = Rejection::new(&self.profile, snapshot.revision());
            rejection.message.push_str("no nodes available to schedule pods");
            rejection.rejecting_plugins.wake_always_on(Events::NODE_ADDED);
            return Err(Failure::Rejected(Box::new(rejection)));
        }
        let (mut names, mut naming_plugins) = (None::<Vec<Name>>, PluginSet::default());
        let mut failures = Vec::new();
        for hook in self.inactive.exclude_from(&self.profile.pre_filter) {
            let mut cx = ContextMut { pod: &self.pod, partition: self.partition, snapshot };
            match hook.run(|call| (call.run)(&mut cx, &mut self.states[hook.slot])) {
                Ok(Candidates::All) => {}
                Ok(Candidates::Prefer(node)) => self.preferred_node = Some(node),
                Ok(Candidates::Skip) => self.skipped_filters.insert(hook.slot),
                Ok(Candidates::Only(mut only)) => {
                    only.retain(|name| names.as_ref().is_none_or(|earlier| earlier.contains(name)));
                    naming_plugins.insert(hook.slot);
                    if names.insert(only).is_empty() {
                        break;
                    }
                }
                Err(failure) if failure.is_error() => return Err(failure.into()),
                Err(failure) => {
                    let is_final = failure.status.code() != Code::Unschedulable;
                    failures.push(failure);
                    if is_final {
                        break;
                    }
                }
            }
        }
        if names.as_ref().is_some_and(Vec::is_empty) || !failures.is_empty() {
            let conflict = names.is_some_and(|names| names.is_empty()).then_some(naming_plugins);
            return Err(self.pre_filter_failure(snapshot, &failures, conflict));
        }
        let mut nodes: Option<NodeSet> =
            names.map(|names| names.iter().filter_map(|name| self.node_named(snapshot, name)).collect());
        if let Some((only, _)) = self.restriction.as_deref() {
            nodes
                .get_or_insert_with(|| snapshot.partition_nodes(self.partition).clone())
                .intersect_with(only);
        }
        let reason = self.restriction.as_ref().map_or("", |restriction| restriction.1);
        Ok(nodes.map(|nodes| PreFilterResult { nodes, plugins: naming_plugins, reason }))
    }

    /// The failure of a pod that PreFilter ruled out for every node. `conflict` has the plugins whose lists of nodes
    /// have no node in common.
    fn pre_filter_failure(
        &self,
        snapshot: &Snapshot,
        failures: &[PluginFailure],
        conflict: Option<PluginSet>,
    ) -> Failure {
        let mut rejection = Rejection::new(&self.profile, snapshot.revision());
        let conflicting =
            conflict.into_iter().flat_map(PluginSet::iter).map(|slot| (slot, Code::Unresolvable));
        for (slot, code) in
            failures.iter().map(|failure| (failure.slot, failure.status.code())).chain(conflicting)
        {
            self.record_rejection(&mut rejection, snapshot, slot, code);
        }
        let reason = match (conflict.map(|plugins| self.names_of(plugins)), failures.last()) {
            (Some(names), _) if names.len() == 1 => format!("node(s) didn't satisfy plugin {}", names[0]),
            (Some(names), _) => {
                format!("node(s) didn't satisfy plugin(s) [{}] simultaneously", names.join(" "))
            }
            (None, last) => {
                if last.is_some_and(|last| last.status.code() == Code::Unschedulable) {
                    rejection.resolvable = snapshot.partition_nodes(self.partition).clone();
                }
                last.map(|last| last.status.to_string()).unwrap_or_default()
            }
        };
        rejection.into_failure(snapshot.partition_size(self.partition), reason)
    }

    /// Records that the plugin in `slot` rejected the pod. The rejection applies to equivalent pods only if the
    /// plugin is a filter whose declared dependency says so.
    pub(super) fn record_rejection(
        &self,
        rejection: &mut Rejection,
        snapshot: &Snapshot,
        slot: usize,
        code: Code,
    ) {
        let filter = self.profile.filter.iter().find(|hook| hook.slot == slot);
        let dependency = filter.and_then(|hook| self.filter_dependency(hook, snapshot).ok()).flatten();
        rejection.applies_to_shape &= dependency.as_ref().is_some_and(Dependency::is_of_shape_alone);
        rejection.applies_to_equivalent_pods &= dependency.is_some_and(|dependency| !dependency.is_personal);
        rejection.rejecting_plugins.add(slot, code);
    }

    pub(crate) fn names_of(&self, plugins: PluginSet) -> Vec<&'static str> {
        let mut names: Vec<_> = plugins.iter().map(|slot| self.profile.plugins[slot].name).collect();
        names.sort_unstable();
        names
    }

    pub(crate) fn filters(&self) -> impl Iterator<Item = &Hook<FilterHooks>> {
        self.skipped_filters.exclude_from(&self.profile.filter)
    }

    /// `None` if the filter is skipped.
    pub(super) fn filter_dependency(
        &self,
        hook: &Hook<FilterHooks>,
        snapshot: &Snapshot,
    ) -> Result<Option<Dependency>, PluginFailure> {
        if self.skipped_filters.contains(hook.slot) {
            return Ok(None);
        }
        hook.run(|call| Ok(Some((call.depends_on)(&self.context(snapshot), &self.states[hook.slot]))))
    }

    /// If just one filter depends on more than the nodes' fixed facts, and it only checks for free room: that room,
    /// and the filter's slot. Adding up requests can then replace a dry run.
    pub(super) fn room_if_only_constraint(&self, snapshot: &Snapshot) -> Option<(Amount, usize)> {
        let is_fixed =
            |dependency: Dependency| dependency.scope == Scope::Facts && dependency.is_of_shape_alone();
        let mut others = self.filters().filter(|hook| {
            !self.filter_dependency(hook, snapshot).is_ok_and(|dependency| dependency.is_some_and(is_fixed))
        });
        let hook = others.next().filter(|_| others.next().is_none())?;
        let room = hook.run(|_| Ok((self.profile.plugins[hook.slot].room_needed)(&self.pod))).ok()??;
        Some((room, hook.slot))
    }

    /// Runs all filters on `node` but the one in `slot`.
    pub(crate) fn filter_without(
        &self,
        snapshot: &Snapshot,
        node: NodeView<'_>,
        slot: usize,
    ) -> Result<(), PluginFailure> {
        let (cx, mut others) = (self.context(snapshot), self.filters().filter(|hook| hook.slot != slot));
        others.try_for_each(|hook| hook.run(|call| (call.node)(&cx, &self.states[hook.slot], node)))
    }

    /// The per-node filters, up to the first that objects. An absent node is never asked about.
    fn filter_node(&self, snapshot: &Snapshot, node: NodeId) -> Result<(), PluginFailure> {
        let (cx, Some(node)) = (self.context(snapshot), snapshot.node(node)) else { return Ok(()) };
        self.filters().try_for_each(|hook| hook.run(|call| (call.node)(&cx, &self.states[hook.slot], node)))
    }

    /// The other pods nominated to `node` with the same or a higher priority. This pod must leave room for them.
    pub(crate) fn nominees_ahead<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        node: NodeId,
    ) -> impl Iterator<Item = &'a Arc<Pod>> {
        let outranks =
            |other: &&Arc<Pod>| other.shape.priority >= self.pod.shape.priority && other.uid != self.pod.uid;
        snapshot.nominees_of(node).iter().filter(outranks)
    }

    /// A node must pass with its nominees on it, and also without, since they may never come.
    pub(crate) fn filter_with_nominees(
        &self,
        snapshot: &mut Snapshot,
        node: NodeId,
    ) -> Result<(), PluginFailure> {
        let nominees: SmallVec<[_; 4]> = self.nominees_ahead(snapshot, node).cloned().collect();
        if !nominees.is_empty() {
            let DryRun { mut cycle, mut trial, .. } = self.dry_run(snapshot);
            for nominee in nominees {
                trial.place(Arc::clone(&nominee), node);
                cycle.run_trial_hooks(&trial, &nominee, node, |hooks| &hooks.add_pod)?;
            }
            cycle.filter_node(&trial, node)?;
        }
        self.filter_node(snapshot, node)
    }

    /// Whether `node` passes, with an error kept apart from a rejection.
    pub(super) fn admits(&self, snapshot: &mut Snapshot, node: NodeId) -> Result<bool, PluginFailure> {
        match self.filter_with_nominees(snapshot, node) {
            Err(failure) if failure.is_error() => Err(failure),
            verdict => Ok(verdict.is_ok()),
        }
    }

    pub(super) fn nominated_node(&self, snapshot: &Snapshot) -> Option<NodeId> {
        self.node_named(snapshot, self.pod.nominated_node.as_ref().or(self.preferred_node.as_ref())?)
    }

    /// The node of that name, if it is in the partition.
    pub(super) fn node_named(&self, snapshot: &Snapshot, name: &str) -> Option<NodeId> {
        snapshot
            .node_named(name)
            .map(NodeView::id)
            .filter(|node| snapshot.partition_nodes(self.partition).contains(*node))
    }

    /// The pod's nominated or preferred node, if that passes the filters.
    pub(super) fn feasible_nominated_node(
        &self,
        snapshot: &mut Snapshot,
        pre_filtered: Option<&PreFilterResult>,
    ) -> Result<Option<NodeId>, PluginFailure> {
        let nominated = self.nominated_node(snapshot);
        let Some(node) = nominated.filter(|node| pre_filtered.is_none_or(|only| only.nodes.contains(*node)))
        else {
            return Ok(None);
        };
        Ok(self.admits(snapshot, node)?.then_some(node))
    }

    /// Calls `add_pod` or `remove_pod` on the PreFilter plugins, after a trial has moved `pod` to or from `node`.
    pub(crate) fn update_plugin_states(
        &mut self,
        snapshot: &Snapshot,
        pod: &Pod,
        node: NodeId,
        hook_of: fn(&PreFilterHooks) -> &TrialHook,
    ) -> Verdict {
        self.run_trial_hooks(snapshot, pod, node, hook_of).map_err(PluginFailure::into)
    }

    fn run_trial_hooks(
        &mut self,
        snapshot: &Snapshot,
        pod: &Pod,
        node: NodeId,
        hook_of: fn(&PreFilterHooks) -> &TrialHook,
    ) -> Result<(), PluginFailure> {
        let (cx, Some(node)) = (Context { pod: &self.pod, snapshot }, snapshot.node(node)) else {
            return Ok(());
        };
        let mut active = self.skipped_filters.exclude_from(&self.profile.pre_filter);
        active.try_for_each(|hook| {
            hook.run(|call| hook_of(call)(&cx, &mut self.states[hook.slot], pod, node).map_err(Status::error))
        })
    }

    /// Whether the PreScore plugins must wait for the filters.
    pub(super) fn needs_feasible(&self, snapshot: &Snapshot) -> bool {
        let cx = self.context(snapshot);
        let mut hooks = self.inactive.exclude_from(&self.profile.pre_score);
        hooks.any(|hook| hook.run(|call| Ok((call.reads_feasible)(&cx))).unwrap_or(true))
    }

    pub(super) fn pre_score(
        &mut self,
        snapshot: &mut Snapshot,
        feasible: &NodeSet,
    ) -> Result<Scorings, PluginFailure> {
        let unprepared =
            |hook: &Hook<_>| if self.inactive.contains(hook.slot) { Scoring::Skip } else { Scoring::PerNode };
        let mut scorings: SmallVec<_> = self.profile.score.iter().map(unprepared).collect();
        for hook in self.inactive.exclude_from(&self.profile.pre_score) {
            let mut cx = ContextMut { pod: &self.pod, partition: self.partition, snapshot };
            let scoring = hook.run(|call| (call.run)(&mut cx, &mut self.states[hook.slot], feasible))?;
            if let Some(position) = self.profile.score.iter().position(|score| score.slot == hook.slot) {
                scorings[position] = scoring;
            }
        }
        Ok(scorings)
    }
}

impl fmt::Debug for Cycle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cycle({} by {})", self.pod, self.profile.name)
    }
}
