//! How an attempt ends without a node.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Path;
use crate::internal::Subscription;
use crate::model::Pod;
use crate::plugin::{Change, Code, Context, Events};
use crate::profile::PluginSet;
use crate::profile::Profile;
use crate::snapshot::{NodeSet, Revision, Snapshot};

/// Why an attempt gave no node.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The plugins say that the pod does not fit.
    #[error("{}", .0.message)]
    Rejected(Box<Rejection>),
    /// A plugin could not tell.
    #[error(transparent)]
    Error(#[from] PluginError),
}

/// A plugin's error or panic.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PluginError(pub(super) String);

/// A pod does not fit: what to tell its owner, and when to try again.
#[derive(Clone, Debug)]
#[doc(alias = "FitError")]
pub struct Rejection {
    pub(super) message: String,
    pub(crate) rejecting_plugins: RejectingPlugins,
    pub(super) resolvable: NodeSet,
    pub(crate) applies_to_equivalent_pods: bool,
    pub(crate) applies_to_shape: bool,
    pub(crate) revision: Revision,
    /// How it was reached, and so how victims are looked for.
    pub(crate) path: Path,
}

impl Rejection {
    /// The reasons, in kube-scheduler's words: `0/3 nodes are available: 3 Insufficient cpu.`
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The plugins that rejected the pod.
    pub fn rejecting_plugins(&self) -> &RejectingPlugins {
        &self.rejecting_plugins
    }

    /// The nodes on which evicting pods might help.
    pub fn resolvable(&self) -> &NodeSet {
        &self.resolvable
    }

    /// See [`RejectionExt::waking_on_any_change`](crate::internal::RejectionExt::waking_on_any_change).
    pub(crate) fn waking_on_any_change(mut self) -> Self {
        self.rejecting_plugins.wake_always_on(Events::all());
        self.applies_to_equivalent_pods = false;
        self
    }

    pub(crate) fn new(profile: &Arc<Profile>, revision: Revision) -> Self {
        Self {
            message: String::new(),
            rejecting_plugins: RejectingPlugins::new(profile),
            resolvable: NodeSet::new(),
            applies_to_equivalent_pods: true,
            applies_to_shape: true,
            revision,
            path: Path::Plain,
        }
    }

    pub(crate) fn into_failure(mut self, nodes: usize, reasons: impl fmt::Display) -> Failure {
        self.message = format!("0/{nodes} nodes are available: {reasons}.");
        Failure::Rejected(Box::new(self))
    }
}

/// The plugins that rejected a pod. Their queueing hints say which changes are worth another attempt.
#[derive(Clone, Debug)]
#[doc(alias = "UnschedulablePlugins")]
pub struct RejectingPlugins {
    pub(crate) profile: Arc<Profile>,
    plugins: PluginSet,
    /// The plugins whose queueing hints are asked: those in `plugins`, and any from `wake_on_all_filters_of`.
    pub(crate) hint_plugins: PluginSet,
    /// The events that wake the pod without any hint being asked.
    pub(crate) unconditional: Events,
    pub(crate) is_pending: bool,
    pub(crate) subscription: Subscription,
}

impl RejectingPlugins {
    pub(super) fn new(profile: &Arc<Profile>) -> Self {
        Self {
            profile: Arc::clone(profile),
            plugins: PluginSet::default(),
            hint_plugins: PluginSet::default(),
            unconditional: Events::empty(),
            is_pending: false,
            subscription: Subscription::default(),
        }
    }

    pub(super) fn add(&mut self, slot: usize, code: Code) {
        self.plugins.insert(slot);
        self.hint_plugins.insert(slot);
        self.is_pending |= code == Code::Pending;
    }

    pub(crate) fn wake_always_on(&mut self, events: Events) {
        self.unconditional |= events;
    }

    /// The plugins' names.
    pub fn plugins(&self) -> impl Iterator<Item = &'static str> {
        self.plugins.iter().map(|slot| self.profile.plugins[slot].name)
    }

    /// The kinds of change that could help.
    pub fn wakes_on(&self) -> Events {
        self.hint_plugins
            .iter()
            .fold(self.unconditional, |events, slot| events | self.profile.plugins[slot].wakes_on)
    }

    /// Whether `change`, which `snapshot` already shows, could help `pod`. A hint that panics says yes.
    pub fn could_help(&self, pod: &Arc<Pod>, snapshot: &Snapshot, change: &Change) -> bool {
        let (events, cx) = (change.events(), Context { pod, snapshot });
        self.unconditional.intersects(events)
            || self.hint_plugins.iter().map(|slot| &self.profile.plugins[slot]).any(|plugin| {
                plugin.wakes_on.intersects(events)
                    && catch_unwind(AssertUnwindSafe(|| (plugin.could_help)(&cx, change))).unwrap_or(true)
            })
    }
}

/// A [`PreEnqueue`](crate::plugin::PreEnqueue) plugin holds a pod back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gated {
    /// Its reason.
    pub message: String,
    /// The plugin.
    pub rejecting_plugins: RejectingPlugins,
}
