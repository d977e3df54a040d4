//! One pod's attempt, up to the choice of a node.

use std::fmt;
use std::sync::Arc;

use bayplan_resources::Amount;
use smallvec::SmallVec;

use super::guard::{Refusal, contain};
use super::{Blame, Failure, Fault, Gate, Path, Rejection};
use crate::model::{Labels, Name, Pod};
use crate::plugin::hooks::{FilterHooks, PreFilterHooks, State, TrialHook};
use crate::plugin::{
    Candidates, Code, Common, Context, ContextMut, Dependency, Events, Scope, Scoring, SortKey, Status,
    Verdict,
};
use crate::preemption::{DryRun, Impasse, Remedy, Wording};
use crate::profile::PluginSet;
use crate::profile::{Hook, Profile};
use crate::snapshot::{NodeId, NodeSet, NodeView, Pool, Snapshot};

/// One attempt to place one pod, with every plugin's state.
#[derive(Clone)]
pub struct Cycle {
    pub(super) profile: Arc<Profile>,
    pub(super) pod: Arc<Pod>,
    pub(super) states: Vec<State>,
    pub(crate) pool: Pool,
    /// The only nodes of the pool that will do, and what is said of the others.
    restriction: Option<Arc<(NodeSet, &'static str)>>,
    pub(super) annotations: Labels,
    /// The plugins that do not run for this pod, and have no state.
    pub(super) idle: PluginSet,
    skipped_filters: PluginSet,
    preferred_node: Option<Name>,
}

/// What PreScore says of each Score plugin, in that list's order.
pub(super) type Scorings = SmallVec<[Scoring; 8]>;

/// The nodes that PreFilter plugins left, and which plugins did.
pub(super) struct Narrowing {
    pub(super) nodes: NodeSet,
    pub(super) plugins: PluginSet,
    /// What is said of the other nodes if no plugin did.
    pub(super) reason: &'static str,
}

/// What the PostFilter plugins made of a rejection.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recourse {
    /// The way out, if one was found.
    pub remedy: Option<Remedy>,
    /// The rejection's message, followed by why there is no way out.
    pub message: String,
    /// Whether the pod's earlier nomination, if any, still stands.
    pub keeps_nomination: bool,
}

impl Profile {
    /// Whether a PreEnqueue plugin holds `pod` back. An error does so too, until any change.
    pub fn gate(self: &Arc<Self>, pod: &Arc<Pod>, snapshot: &Snapshot) -> Option<Gate> {
        let cx = Context { pod, snapshot };
        let refusal = self
            .idle_for(&pod.shape)
            .others(&self.pre_enqueue)
            .find_map(|hook| hook.run(|call| call(&cx)).err())?;
        let mut blame = Blame::new(self);
        blame.add(refusal.slot, refusal.status.code());
        if refusal.is_error() {
            blame.wake_always_on(Events::all());
        }
        Some(Gate { message: Status::from(refusal).to_string(), blame })
    }

    /// Whether it has any PostFilter plugin, and so preempts at all.
    #[doc(hidden)]
    pub fn has_post_filter(&self) -> bool {
        !self.post_filter.is_empty()
    }

    /// The pod's place in line. If the plugin panics, it is last.
    #[doc(hidden)]
    pub fn sort_key(&self, pod: &Pod) -> SortKey {
        let key = self.queue_sort.first().and_then(|hook| hook.run(|call| Ok(call(pod))).ok());
        key.unwrap_or(SortKey([i64::MAX; 3]))
    }
}

impl Cycle {
    /// Starts an attempt.
    pub fn new(profile: Arc<Profile>, pod: Arc<Pod>) -> Result<Self, Fault> {
        let idle = profile.idle_for(&pod.shape);
        let state = |(slot, plugin): (usize, &Common)| {
            if idle.contains(slot) { State::new::<()>() } else { (plugin.new_state)() }
        };
        let states = contain(|| Ok::<_, Fault>(profile.plugins.iter().enumerate().map(state).collect()))?;
        Ok(Self {
            profile,
            pod,
            states,
            pool: Pool::default(),
            restriction: None,
            annotations: Labels::default(),
            idle,
            skipped_filters: idle,
            preferred_node: None,
        })
    }

    /// Starts an attempt for `pod` on the nodes that this one may see.
    #[doc(hidden)]
    pub fn for_pod(&self, pod: Arc<Pod>) -> Result<Self, Fault> {
        let fresh = Self::new(Arc::clone(&self.profile), pod)?;
        Ok(Self { pool: self.pool, restriction: self.restriction.clone(), ..fresh })
    }

    /// Has the attempt see only the nodes of `pool`, in place of those of the default one.
    #[doc(hidden)]
    pub fn confine(&mut self, pool: Pool) {
        self.pool = pool;
    }

    /// Rules out the nodes of its pool that are not among `nodes`. A rejection gives `reason` for them.
    #[doc(hidden)]
    pub fn restrict(&mut self, nodes: NodeSet, reason: &'static str) {
        self.restriction = Some(Arc::new((nodes, reason)));
    }

    /// The pool that it is confined to.
    pub fn pool(&self) -> Pool {
        self.pool
    }

    /// The pod.
    pub fn pod(&self) -> &Arc<Pod> {
        &self.pod
    }

    /// The profile that decides.
    pub fn profile(&self) -> &Arc<Profile> {
        &self.profile
    }

    /// Runs the PostFilter plugins, which may evict only the pods that `may_evict` allows. The filters
    /// that stand in their way share the blame for the rejection, so their events wake the pod too.
    pub fn post_filter(
        &self,
        snapshot: &mut Snapshot,
        rejection: &mut Rejection,
        may_evict: &dyn Fn(&Pod) -> bool,
    ) -> Recourse {
        let is_empty = snapshot.pool_size(self.pool) == 0;
        let mut impasse = Impasse {
            cycle: self,
            room: (rejection.path == Path::Fast).then(|| self.room_alone(snapshot)).flatten(),
            wording: Wording::Exact,
            snapshot,
            rejection,
            may_evict,
            keeps_nomination: !is_empty,
            objectors: PluginSet::default(),
        };
        let (mut remedy, mut reasons, mut holds_for_twins) = (None, Vec::new(), true);
        for hook in self.idle.others(&self.profile.post_filter).filter(|_| !is_empty) {
            holds_for_twins &= hook.call.treats_twins_alike;
            match hook.run(|call| (call.run)(&mut impasse, &self.states[hook.slot])) {
                Ok(found) => (remedy, reasons) = (Some(found), Vec::new()),
                Err(refusal) if refusal.status.code() == Code::Unschedulable => {
                    reasons.push(refusal.status.to_string());
                    continue;
                }
                Err(refusal) => reasons = vec![Status::from(refusal).to_string()],
            }
            break;
        }
        let Impasse { keeps_nomination, objectors, .. } = impasse;
        rejection.holds_for_twins &= holds_for_twins;
        objectors.iter().for_each(|slot| self.blame(rejection, snapshot, slot, Code::Unschedulable));
        let gap = if reasons.is_empty() { "" } else { " " };
        let message = format!("{}{gap}{}", rejection.message, reasons.join(", "));
        Recourse { remedy, message, keeps_nomination }
    }

    /// Starts a trial, with its own copy of every plugin's state. PreFilter must have run.
    #[doc(hidden)]
    pub fn dry_run<'a>(&self, snapshot: &'a mut Snapshot) -> DryRun<'a> {
        DryRun { cycle: self.clone(), trial: snapshot.trial(), objectors: None }
    }

    pub(super) fn context<'a>(&'a self, snapshot: &'a Snapshot) -> Context<'a> {
        Context { pod: &self.pod, snapshot }
    }

    /// Brings the snapshot up to date and runs the PreFilter plugins.
    pub(super) fn pre_filter(&mut self, snapshot: &mut Snapshot) -> Result<Option<Narrowing>, Failure> {
        snapshot.refresh();
        if snapshot.pool_size(self.pool) == 0 {
            let mut rejection = Rejection::new(&self.profile, snapshot.revision());
            rejection.message.push_str("no nodes available to schedule pods");
            rejection.blame.wake_always_on(Events::NODE_ADDED);
            return Err(Failure::Rejected(Box::new(rejection)));
        }
        let (mut names, mut narrowers) = (None::<Vec<Name>>, PluginSet::default());
        let mut refusals = Vec::new();
        for hook in self.idle.others(&self.profile.pre_filter) {
            let mut cx = ContextMut { pod: &self.pod, pool: self.pool, snapshot };
            match hook.run(|call| (call.run)(&mut cx, &mut self.states[hook.slot])) {
                Ok(Candidates::All) => {}
                Ok(Candidates::Prefer(node)) => self.preferred_node = Some(node),
                Ok(Candidates::Skip) => self.skipped_filters.insert(hook.slot),
                Ok(Candidates::Only(mut only)) => {
                    only.retain(|name| names.as_ref().is_none_or(|earlier| earlier.contains(name)));
                    narrowers.insert(hook.slot);
                    if names.insert(only).is_empty() {
                        break;
                    }
                }
                Err(refusal) if refusal.is_error() => return Err(refusal.into()),
                Err(refusal) => {
                    let is_final = refusal.status.code() != Code::Unschedulable;
                    refusals.push(refusal);
                    if is_final {
                        break;
                    }
                }
            }
        }
        if names.as_ref().is_some_and(Vec::is_empty) || !refusals.is_empty() {
            let conflict = names.is_some_and(|names| names.is_empty()).then_some(narrowers);
            return Err(self.rejected_outright(snapshot, &refusals, conflict));
        }
        let mut nodes: Option<NodeSet> =
            names.map(|names| names.iter().filter_map(|name| self.node_named(snapshot, name)).collect());
        if let Some((only, _)) = self.restriction.as_deref() {
            nodes.get_or_insert_with(|| snapshot.pool(self.pool).clone()).intersect_with(only);
        }
        let reason = self.restriction.as_ref().map_or("", |restriction| restriction.1);
        Ok(nodes.map(|nodes| Narrowing { nodes, plugins: narrowers, reason }))
    }

    /// `conflict` has the plugins whose lists of nodes have none in common.
    fn rejected_outright(
        &self,
        snapshot: &Snapshot,
        refusals: &[Refusal],
        conflict: Option<PluginSet>,
    ) -> Failure {
        let mut rejection = Rejection::new(&self.profile, snapshot.revision());
        let conflicting =
            conflict.into_iter().flat_map(PluginSet::iter).map(|slot| (slot, Code::Unresolvable));
        for (slot, code) in
            refusals.iter().map(|refusal| (refusal.slot, refusal.status.code())).chain(conflicting)
        {
            self.blame(&mut rejection, snapshot, slot, code);
        }
        let reason = match (conflict.map(|plugins| self.names_of(plugins)), refusals.last()) {
            (Some(names), _) if names.len() == 1 => format!("node(s) didn't satisfy plugin {}", names[0]),
            (Some(names), _) => {
                format!("node(s) didn't satisfy plugin(s) [{}] simultaneously", names.join(" "))
            }
            (None, last) => {
                if last.is_some_and(|last| last.status.code() == Code::Unschedulable) {
                    rejection.resolvable = snapshot.pool(self.pool).clone();
                }
                last.map(|last| last.status.to_string()).unwrap_or_default()
            }
        };
        rejection.saying(snapshot.pool_size(self.pool), reason)
    }

    /// Only a filter's declared dependency can vouch that twins would fare the same.
    pub(super) fn blame(&self, rejection: &mut Rejection, snapshot: &Snapshot, slot: usize, code: Code) {
        let filter = self.profile.filter.iter().find(|hook| hook.slot == slot);
        let dependency = filter.and_then(|hook| self.filter_dependency(hook, snapshot).ok()).flatten();
        rejection.holds_for_shape &= dependency.as_ref().is_some_and(Dependency::is_of_shape_alone);
        rejection.holds_for_twins &= dependency.is_some_and(|dependency| !dependency.is_personal);
        rejection.blame.add(slot, code);
    }

    pub(super) fn names_of(&self, plugins: PluginSet) -> Vec<&'static str> {
        let mut names: Vec<_> = plugins.iter().map(|slot| self.profile.plugins[slot].name).collect();
        names.sort_unstable();
        names
    }

    pub(super) fn filters(&self) -> impl Iterator<Item = &Hook<FilterHooks>> {
        self.skipped_filters.others(&self.profile.filter)
    }

    /// `None` if the filter is skipped.
    pub(super) fn filter_dependency(
        &self,
        hook: &Hook<FilterHooks>,
        snapshot: &Snapshot,
    ) -> Result<Option<Dependency>, Refusal> {
        if self.skipped_filters.contains(hook.slot) {
            return Ok(None);
        }
        hook.run(|call| Ok(Some((call.depends_on)(&self.context(snapshot), &self.states[hook.slot]))))
    }

    /// The room that the pod needs and the filter that says so, if no other filter minds which pods are on a node.
    pub(super) fn room_alone(&self, snapshot: &Snapshot) -> Option<(Amount, usize)> {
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
    ) -> Result<(), Refusal> {
        let (cx, mut others) = (self.context(snapshot), self.filters().filter(|hook| hook.slot != slot));
        others.try_for_each(|hook| hook.run(|call| (call.node)(&cx, &self.states[hook.slot], node)))
    }

    /// The per-node filters, up to the first that objects. An absent node is never asked about.
    fn filter_node(&self, snapshot: &Snapshot, node: NodeId) -> Result<(), Refusal> {
        let (cx, Some(node)) = (self.context(snapshot), snapshot.node(node)) else { return Ok(()) };
        self.filters().try_for_each(|hook| hook.run(|call| (call.node)(&cx, &self.states[hook.slot], node)))
    }

    /// The pods nominated to `node` that this one must leave room for.
    pub(crate) fn rivals<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        node: NodeId,
    ) -> impl Iterator<Item = &'a Arc<Pod>> {
        let outranks =
            |other: &&Arc<Pod>| other.shape.priority >= self.pod.shape.priority && other.uid != self.pod.uid;
        snapshot.nominees_of(node).iter().filter(outranks)
    }

    /// A node must pass with its nominees on it, and also without, since they may never come.
    pub(crate) fn filter_with_nominees(&self, snapshot: &mut Snapshot, node: NodeId) -> Result<(), Refusal> {
        let rivals: SmallVec<[_; 4]> = self.rivals(snapshot, node).cloned().collect();
        if !rivals.is_empty() {
            let DryRun { mut cycle, mut trial, .. } = self.dry_run(snapshot);
            for rival in rivals {
                trial.place(Arc::clone(&rival), node);
                cycle.tell_plugins(&trial, &rival, node, |hooks| &hooks.add_pod)?;
            }
            cycle.filter_node(&trial, node)?;
        }
        self.filter_node(snapshot, node)
    }

    /// Whether `node` passes, with an error kept apart from a rejection.
    pub(super) fn admits(&self, snapshot: &mut Snapshot, node: NodeId) -> Result<bool, Refusal> {
        match self.filter_with_nominees(snapshot, node) {
            Err(refusal) if refusal.is_error() => Err(refusal),
            verdict => Ok(verdict.is_ok()),
        }
    }

    pub(super) fn nominated_node(&self, snapshot: &Snapshot) -> Option<NodeId> {
        self.node_named(snapshot, self.pod.nominated_node.as_ref().or(self.preferred_node.as_ref())?)
    }

    /// The node of that name, if it is in the pool.
    pub(super) fn node_named(&self, snapshot: &Snapshot, name: &str) -> Option<NodeId> {
        snapshot.node_named(name).map(NodeView::id).filter(|node| snapshot.pool(self.pool).contains(*node))
    }

    pub(super) fn passing_nomination(
        &self,
        snapshot: &mut Snapshot,
        narrowing: Option<&Narrowing>,
    ) -> Result<Option<NodeId>, Refusal> {
        let nominated = self.nominated_node(snapshot);
        let Some(node) = nominated.filter(|node| narrowing.is_none_or(|only| only.nodes.contains(*node)))
        else {
            return Ok(None);
        };
        Ok(self.admits(snapshot, node)?.then_some(node))
    }

    pub(crate) fn follow_trial(
        &mut self,
        snapshot: &Snapshot,
        pod: &Pod,
        node: NodeId,
        hook_of: fn(&PreFilterHooks) -> &TrialHook,
    ) -> Verdict {
        self.tell_plugins(snapshot, pod, node, hook_of).map_err(Refusal::into)
    }

    fn tell_plugins(
        &mut self,
        snapshot: &Snapshot,
        pod: &Pod,
        node: NodeId,
        hook_of: fn(&PreFilterHooks) -> &TrialHook,
    ) -> Result<(), Refusal> {
        let (cx, Some(node)) = (Context { pod: &self.pod, snapshot }, snapshot.node(node)) else {
            return Ok(());
        };
        let mut active = self.skipped_filters.others(&self.profile.pre_filter);
        active.try_for_each(|hook| {
            hook.run(|call| hook_of(call)(&cx, &mut self.states[hook.slot], pod, node).map_err(Status::error))
        })
    }

    /// Whether the PreScore plugins must wait for the filters.
    pub(super) fn needs_feasible(&self, snapshot: &Snapshot) -> bool {
        let cx = self.context(snapshot);
        let mut hooks = self.idle.others(&self.profile.pre_score);
        hooks.any(|hook| hook.run(|call| Ok((call.reads_feasible)(&cx))).unwrap_or(true))
    }

    pub(super) fn pre_score(
        &mut self,
        snapshot: &mut Snapshot,
        feasible: &NodeSet,
    ) -> Result<Scorings, Refusal> {
        let unprepared =
            |hook: &Hook<_>| if self.idle.contains(hook.slot) { Scoring::Skip } else { Scoring::PerNode };
        let mut scorings: SmallVec<_> = self.profile.score.iter().map(unprepared).collect();
        for hook in self.idle.others(&self.profile.pre_score) {
            let mut cx = ContextMut { pod: &self.pod, pool: self.pool, snapshot };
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
