//! How the loop sets up an attempt, and steps through its binding cycle.

use std::sync::Arc;

use crate::engine::{Cycle, Failure, PermitWait, PluginError, Rejection};
use crate::model::{Labels, Name, Pod};
use crate::plugin::{Change, Request, Status};
use crate::preemption::DryRun;
use crate::snapshot::{NodeSet, PartitionId, Revision, Snapshot};

/// The loop's methods on a [`Cycle`].
pub trait CycleExt: Sized {
    /// Starts an attempt for `pod` on the nodes that this one may see.
    fn for_other_pod(&self, pod: Arc<Pod>) -> Result<Self, PluginError>;

    /// Has the attempt see only the nodes of `partition`, in place of those of the default one.
    fn set_partition(&mut self, partition: PartitionId);

    /// Rules out the nodes of its partition that are not among `nodes`. A rejection gives `reason` for them.
    fn restrict(&mut self, nodes: NodeSet, reason: &'static str);

    /// Starts a trial, with its own copy of every plugin's state. PreFilter must have run.
    fn dry_run<'a>(&self, snapshot: &'a mut Snapshot) -> DryRun<'a>;

    /// Runs the Reserve plugins but not Permit, for a pod that is not going to be bound.
    fn reserve_without_permit(&mut self, snapshot: &mut Snapshot, node: &Name) -> Result<(), Failure>;

    /// Asks the Permit plugin behind `wait` whether `change` allows or rejects the pod. `None` if it keeps waiting.
    fn reconsider(&self, wait: PermitWait, snapshot: &Snapshot, change: &Change) -> Option<Request>;

    /// The failure of a pod that `plugin` rejected, or let time out, at Permit. If no Permit plugin has that name,
    /// nothing says what could help, so any change wakes the pod.
    fn permit_failure(&self, plugin: &str, reason: String) -> Failure;

    /// Has the binder record `annotations` on the pod.
    fn annotate(&mut self, annotations: Labels);

    /// Whether any PreBind plugin has work to do.
    fn has_pre_bind(&self) -> bool;

    /// The names of the PreBind plugins that have work to do.
    fn pre_bind_plugins(&self) -> Vec<&'static str>;
}

impl CycleExt for Cycle {
    fn for_other_pod(&self, pod: Arc<Pod>) -> Result<Self, PluginError> {
        let mut fresh = Self::new(Arc::clone(&self.profile), pod)?;
        fresh.partition = self.partition;
        fresh.restriction.clone_from(&self.restriction);
        Ok(fresh)
    }

    fn set_partition(&mut self, partition: PartitionId) {
        self.partition = partition;
    }

    fn restrict(&mut self, nodes: NodeSet, reason: &'static str) {
        self.restriction = Some(Arc::new((nodes, reason)));
    }

    #[inline]
    fn dry_run<'a>(&self, snapshot: &'a mut Snapshot) -> DryRun<'a> {
        self.dry_run(snapshot)
    }

    #[inline]
    fn reserve_without_permit(&mut self, snapshot: &mut Snapshot, node: &Name) -> Result<(), Failure> {
        self.reserve_without_permit(snapshot, node)
    }

    fn reconsider(&self, wait: PermitWait, snapshot: &Snapshot, change: &Change) -> Option<Request> {
        let hook = self.profile.permit.iter().find(|hook| hook.plugin == wait.plugin)?;
        let (plugin, cx) = (&self.profile.plugins[hook.slot], self.context(snapshot));
        let reconsider = hook.call.reconsider.as_ref()?;
        let answer = hook.run(|_| {
            Ok(plugin.wakes_on.intersects(change.events())
                && (plugin.could_help)(&cx, change)
                && reconsider(&cx, &self.states[hook.slot], change)?)
        });
        match answer {
            Ok(is_allowed) => is_allowed.then_some(Request::Allow),
            Err(failure) => Some(Request::Reject(Status::from(failure).to_string())),
        }
    }

    fn permit_failure(&self, plugin: &str, reason: String) -> Failure {
        if let Some(hook) = self.profile.permit.iter().find(|hook| hook.plugin == plugin) {
            return hook.failure(Status::unschedulable(reason)).on_chosen_node(&self.profile);
        }
        Rejection::new(&self.profile, Revision::default())
            .waking_on_any_change()
            .into_failure(1, format_args!("1 {reason}"))
    }

    fn annotate(&mut self, annotations: Labels) {
        self.annotations = annotations;
    }

    fn has_pre_bind(&self) -> bool {
        self.pre_binders().next().is_some()
    }

    fn pre_bind_plugins(&self) -> Vec<&'static str> {
        self.pre_binders().map(|hook| hook.plugin).collect()
    }
}
