//! The binding cycle: Reserve, Permit, PreBind, Bind and PostBind, once the pod has a node.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::plugin_call::describe_panic;
use super::{Cycle, Failure, Rejection};
use crate::extender::Verbs;
use crate::model::{Labels, Name};
use crate::plugin::hooks::PreBindHooks;
use crate::plugin::{Assignment, BindError, Bound, Change, ContextMut, Permission, Request, Status};
use crate::profile::Hook;
use crate::snapshot::{Revision, Snapshot};

/// The longest that a Permit plugin can make a pod wait, as in kube-scheduler.
const LONGEST_WAIT: Duration = Duration::from_mins(15);

/// A Permit plugin that has a pod wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// The plugin.
    pub plugin: &'static str,
    /// For how long at most.
    pub timeout: Duration,
}

/// Why a pod that had a node was not bound to it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BindFailure {
    /// A PreBind plugin objected or failed.
    #[error(transparent)]
    PreBind(Failure),
    /// The bind itself failed.
    #[error(transparent)]
    Bind(BindError),
}

impl Cycle {
    /// Runs the Reserve and then the Permit plugins, and returns those that have the pod wait. After a
    /// failure, here or later, the caller must [`unreserve`](Self::unreserve).
    pub fn reserve(&mut self, snapshot: &mut Snapshot, node: &Name) -> Result<Vec<Wait>, Failure> {
        self.reserve_alone(snapshot, node)?;
        let (mut cx, mut waits) = (ContextMut { pod: &self.pod, pool: self.pool, snapshot }, Vec::new());
        for hook in self.inactive.exclude_from(&self.profile.permit) {
            let permission = hook.run(|call| (call.permit)(&mut cx, &mut self.states[hook.slot], node));
            if let Permission::Wait(timeout) =
                permission.map_err(|failure| failure.on_chosen_node(&self.profile))?
            {
                waits.push(Wait { plugin: hook.plugin, timeout: timeout.min(LONGEST_WAIT) });
            }
        }
        Ok(waits)
    }

    /// Asks the Permit plugin behind `wait` whether `change` allows or rejects the pod. `None` if it keeps waiting.
    #[doc(hidden)]
    pub fn reconsider(&self, wait: Wait, snapshot: &Snapshot, change: &Change) -> Option<Request> {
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

    /// Runs the Reserve plugins but not Permit, for a pod that is not going to be bound.
    #[doc(hidden)]
    pub fn reserve_alone(&mut self, snapshot: &mut Snapshot, node: &Name) -> Result<(), Failure> {
        let mut cx = ContextMut { pod: &self.pod, pool: self.pool, snapshot };
        self.inactive.exclude_from(&self.profile.reserve).try_for_each(|hook| {
            hook.run(|call| (call.reserve)(&mut cx, &mut self.states[hook.slot], node))
                .map_err(|failure| failure.on_chosen_node(&self.profile))
        })
    }

    /// Has every Reserve plugin give back what it may have taken, last first.
    pub fn unreserve(&mut self, snapshot: &mut Snapshot, node: &Name) {
        let mut cx = ContextMut { pod: &self.pod, pool: self.pool, snapshot };
        for hook in self.inactive.exclude_from(&self.profile.reserve).rev() {
            // The attempt has failed already, and one plugin's panic must not keep the others from their turn.
            _ = hook.run(|call| (call.unreserve)(&mut cx, &mut self.states[hook.slot], node));
        }
    }

    /// The failure of a pod that `plugin` rejected, or let time out, at Permit. If no Permit plugin has that name,
    /// nothing says what could help, so any change wakes the pod.
    #[doc(hidden)]
    pub fn denied(&self, plugin: &str, reason: String) -> Failure {
        if let Some(hook) = self.profile.permit.iter().find(|hook| hook.plugin == plugin) {
            return hook.failure(Status::unschedulable(reason)).on_chosen_node(&self.profile);
        }
        Rejection::new(&self.profile, Revision::default())
            .open_to_any_change()
            .into_failure(1, format_args!("1 {reason}"))
    }

    /// Has the binder record `annotations` on the pod.
    #[doc(hidden)]
    pub fn annotate(&mut self, annotations: Labels) {
        self.annotations = annotations;
    }

    /// Whether any PreBind plugin has work to do.
    #[doc(hidden)]
    pub fn has_pre_bind(&self) -> bool {
        self.pre_binders().next().is_some()
    }

    /// The names of the PreBind plugins that have work to do.
    #[doc(hidden)]
    pub fn pre_bind_plugins(&self) -> Vec<&'static str> {
        self.pre_binders().map(|hook| hook.plugin).collect()
    }

    /// The PreBind plugins that have work to do. One whose `needs_pre_bind` panics is included, so that its
    /// `pre_bind` can report what is wrong.
    fn pre_binders(&self) -> impl Iterator<Item = &Hook<PreBindHooks>> {
        let is_needed = |hook: &&Hook<PreBindHooks>| {
            hook.run(|call| Ok((call.is_needed)(&self.states[hook.slot]))).unwrap_or(true)
        };
        self.inactive.exclude_from(&self.profile.pre_bind).filter(is_needed)
    }

    /// Runs the PreBind plugins.
    pub async fn pre_bind(&self, node: &Name) -> Result<(), BindFailure> {
        let assignment = self.assignment(node);
        for hook in self.pre_binders().collect::<Vec<_>>() {
            let outcome =
                AssertUnwindSafe((hook.call.run)(&assignment, &self.states[hook.slot])).catch_unwind().await;
            hook.check_outcome(outcome)
                .map_err(|failure| BindFailure::PreBind(failure.on_chosen_node(&self.profile)))?;
        }
        Ok(())
    }

    /// Has an interested extender, or else the Bind plugins, bind the pod; then runs the PostBind
    /// plugins. A profile with no Bind plugin leaves the binding itself to the caller.
    pub async fn bind(&self, node: &Name) -> Result<(), BindFailure> {
        let assignment = self.assignment(node);
        // Nothing says how far a binder got before it panicked.
        let outcome = AssertUnwindSafe(self.ask_binders(&assignment)).catch_unwind().await;
        outcome
            .unwrap_or_else(|panic| {
                Err(BindError::Uncertain(format!("the binder {}", describe_panic(&*panic))))
            })
            .map_err(BindFailure::Bind)?;
        for hook in self.inactive.exclude_from(&self.profile.post_bind) {
            _ = AssertUnwindSafe((hook.call)(&assignment, &self.states[hook.slot])).catch_unwind().await;
        }
        Ok(())
    }

    async fn ask_binders(&self, assignment: &Assignment) -> Result<(), BindError> {
        let extender = self.profile.extenders_for(&self.pod, Verbs::BIND).next();
        if let Some(extender) = extender {
            return extender.bind(assignment).await;
        }
        for hook in self.inactive.exclude_from(&self.profile.bind) {
            if (hook.call)(assignment, &self.states[hook.slot]).await? == Bound::Yes {
                return Ok(());
            }
        }
        if self.profile.bind.is_empty() {
            return Ok(());
        }
        Err(BindError::Refused("every Bind plugin skipped the pod; enable one that binds it".to_owned()))
    }

    fn assignment(&self, node: &Name) -> Assignment {
        Assignment { pod: Arc::clone(&self.pod), node: node.clone(), annotations: self.annotations.clone() }
    }
}
