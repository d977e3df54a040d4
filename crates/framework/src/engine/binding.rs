//! The binding cycle: Reserve, Permit, PreBind, Bind and PostBind, once the pod has a node.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::plugin_call::describe_panic;
use super::{Cycle, Failure};
use crate::extender::Verbs;
use crate::model::Name;
use crate::plugin::hooks::PreBindHooks;
use crate::plugin::{Assignment, BindError, Bound, ContextMut, Permission};
use crate::profile::Hook;
use crate::snapshot::Snapshot;

/// The longest that a Permit plugin can make a pod wait, as in kube-scheduler.
const LONGEST_WAIT: Duration = Duration::from_mins(15);

/// A Permit plugin that has a pod wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PermitWait {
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
    pub fn reserve(&mut self, snapshot: &mut Snapshot, node: &Name) -> Result<Vec<PermitWait>, Failure> {
        self.reserve_without_permit(snapshot, node)?;
        let (mut cx, mut waits) =
            (ContextMut { pod: &self.pod, partition: self.partition, snapshot }, Vec::new());
        for hook in self.inactive.exclude_from(&self.profile.permit) {
            let permission = hook.run(|call| (call.permit)(&mut cx, &mut self.states[hook.slot], node));
            if let Permission::Wait(timeout) =
                permission.map_err(|failure| failure.on_chosen_node(&self.profile))?
            {
                waits.push(PermitWait { plugin: hook.plugin, timeout: timeout.min(LONGEST_WAIT) });
            }
        }
        Ok(waits)
    }

    /// See [`CycleExt::reserve_without_permit`](crate::internal::CycleExt::reserve_without_permit).
    pub(crate) fn reserve_without_permit(
        &mut self,
        snapshot: &mut Snapshot,
        node: &Name,
    ) -> Result<(), Failure> {
        let mut cx = ContextMut { pod: &self.pod, partition: self.partition, snapshot };
        self.inactive.exclude_from(&self.profile.reserve).try_for_each(|hook| {
            hook.run(|call| (call.reserve)(&mut cx, &mut self.states[hook.slot], node))
                .map_err(|failure| failure.on_chosen_node(&self.profile))
        })
    }

    /// Has every Reserve plugin give back what it may have taken, last first.
    pub fn unreserve(&mut self, snapshot: &mut Snapshot, node: &Name) {
        let mut cx = ContextMut { pod: &self.pod, partition: self.partition, snapshot };
        for hook in self.inactive.exclude_from(&self.profile.reserve).rev() {
            // The attempt has failed already, and one plugin's panic must not keep the others from their turn.
            _ = hook.run(|call| (call.unreserve)(&mut cx, &mut self.states[hook.slot], node));
        }
    }

    /// The PreBind plugins that have work to do. One whose `needs_pre_bind` panics is included, so that its
    /// `pre_bind` can report what is wrong.
    pub(crate) fn pre_binders(&self) -> impl Iterator<Item = &Hook<PreBindHooks>> {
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
