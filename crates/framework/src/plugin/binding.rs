//! The extension points of a pod that has been given a node.

use std::sync::Arc;
use std::time::Duration;

use super::{Change, Context, ContextMut, Plugin, Status, Verdict};
use crate::model::{Labels, Name, Pod};

/// Takes whatever else the pod needs on its node, which already counts it.
pub trait Reserve: Plugin {
    /// A status fails the attempt, and no further plugin reserves.
    fn reserve(&self, cx: &mut ContextMut<'_>, state: &mut Self::State, node: &Name) -> Verdict;

    /// Gives it back when this or any later step fails. Every plugin is called, in reverse order, even
    /// one whose `reserve` never ran.
    fn unreserve(&self, cx: &mut ContextMut<'_>, state: &mut Self::State, node: &Name);
}

/// What a [`Permit`] plugin returns if it does not deny the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// The pod may be bound.
    Allow,
    /// The pod keeps its node until the plugin's [`Handle`](super::Handle) allows or rejects it. After
    /// this long, and 15 minutes at most, it is rejected.
    Wait(Duration),
}

/// Allows, delays or denies the bind of a pod.
pub trait Permit: Plugin {
    /// A status denies the pod, which gives up its node.
    fn permit(
        &self,
        cx: &mut ContextMut<'_>,
        state: &mut Self::State,
        node: &Name,
    ) -> Result<Permission, Status>;
}

/// Ends a wait at [`Permit`] when the cluster changes.
pub trait Reconsider: Permit {
    /// Whether `change` lets a pod that it has had wait go on. Any status, or a panic, denies the pod. It is asked about
    /// the changes that it [wakes on](Plugin::wakes_on) and that [could help](Plugin::could_help), once for each
    /// waiting pod, so keep those few.
    fn reconsider(&self, cx: &Context<'_>, state: &Self::State, change: &Change) -> Result<bool, Status>;
}

/// A pod and the node that it is to run on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Assignment {
    /// The pod.
    pub pod: Arc<Pod>,
    /// The node's name.
    pub node: Name,
    /// What the binder is to record on the pod as it binds it.
    pub annotations: Labels,
}

/// Does slow work that must precede the bind. Only its own pod waits for it.
#[expect(unused_variables, reason = "the names document the defaults")]
pub trait PreBind: Plugin {
    /// Whether there is any such work. A pod for which no plugin has any goes straight to its bind.
    fn needs_pre_bind(&self, state: &Self::State) -> bool {
        true
    }

    /// A status fails the attempt, and no further plugin runs.
    fn pre_bind(&self, assignment: &Assignment, state: &Self::State) -> impl Future<Output = Verdict> + Send;
}

/// What a [`Bind`] plugin did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bound {
    /// It bound the pod.
    Yes,
    /// It left the pod to the next plugin.
    Skipped,
}

/// Why a bind failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BindError {
    /// The pod is certainly not bound. Its room is given back and it is decided afresh.
    #[error("{0}")]
    Refused(String),
    /// The pod may be bound, as after a timeout. It keeps its room, and the bind is repeated until an
    /// answer or the watch settles the matter.
    #[error("{0}")]
    Uncertain(String),
}

/// Binds the pod to its node. Plugins are asked in order until one does not skip.
pub trait Bind: Plugin {
    /// Binds the pod. It may be called again for the same assignment.
    fn bind(
        &self,
        assignment: &Assignment,
        state: &Self::State,
    ) -> impl Future<Output = Result<Bound, BindError>> + Send;
}

/// Runs after a successful bind.
pub trait PostBind: Plugin {
    /// The pod is bound; nothing here can change that.
    fn post_bind(&self, assignment: &Assignment, state: &Self::State) -> impl Future<Output = ()> + Send;
}
