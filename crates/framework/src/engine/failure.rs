//! How an attempt ends without a node.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bayplan_resources::Amount;

use super::Path;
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
    Fault(#[from] Fault),
}

/// A plugin's error or panic.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub(super) String);

/// A pod does not fit: what to tell its owner, and when to try again.
#[derive(Clone, Debug)]
#[doc(alias = "FitError")]
pub struct Rejection {
    pub(super) message: String,
    pub(super) blame: Blame,
    pub(super) resolvable: NodeSet,
    pub(super) applies_to_equivalent_pods: bool,
    pub(super) applies_to_shape: bool,
    pub(super) revision: Revision,
    /// How it was reached, and so how victims are looked for.
    pub(crate) path: Path,
}

impl Rejection {
    /// The reasons, in kube-scheduler's words: `0/3 nodes are available: 3 Insufficient cpu.`
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The plugins that rejected the pod.
    pub fn blame(&self) -> &Blame {
        &self.blame
    }

    /// The nodes on which evicting pods might help.
    pub fn resolvable(&self) -> &NodeSet {
        &self.resolvable
    }

    /// Whether all [equivalent pods](crate::model::Likeness) are sure to be rejected too.
    #[doc(hidden)]
    pub fn holds_for_twins(&self) -> bool {
        self.applies_to_equivalent_pods
    }

    /// Whether every pod of the same shape is sure to be rejected, whatever its namespace and labels.
    #[doc(hidden)]
    pub fn holds_for_shape(&self) -> bool {
        self.applies_to_equivalent_pods && self.applies_to_shape
    }

    /// The snapshot's revision at the time.
    #[doc(hidden)]
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// The same rejection, retried after any change and not applied to equivalent pods. This is for a cause that
    /// declares no events or dependency, such as an extender.
    #[doc(hidden)]
    pub fn open_to_any_change(mut self) -> Self {
        self.blame.wake_always_on(Events::all());
        self.applies_to_equivalent_pods = false;
        self
    }

    /// The same rejection, also retried after `events` whatever the plugins' queueing hints say.
    #[doc(hidden)]
    pub fn also_waking_on(mut self, events: Events) -> Self {
        self.blame.wake_always_on(events);
        self
    }

    /// Lets the queueing hints of every filter that runs for `pod` wake it. Only the first filter that a node fails
    /// is recorded, but once pods have been evicted from the node a later filter may be the one that rejects it.
    #[doc(hidden)]
    pub fn heed_filters_of(&mut self, pod: &Pod) {
        let profile = &self.blame.profile;
        for hook in profile.inactive_for(&pod.shape).exclude_from(&profile.filter) {
            self.blame.hint_plugins.insert(hook.slot);
        }
    }

    pub(super) fn new(profile: &Arc<Profile>, revision: Revision) -> Self {
        Self {
            message: String::new(),
            blame: Blame::new(profile),
            resolvable: NodeSet::new(),
            applies_to_equivalent_pods: true,
            applies_to_shape: true,
            revision,
            path: Path::Plain,
        }
    }

    pub(super) fn into_failure(mut self, nodes: usize, reasons: impl fmt::Display) -> Failure {
        self.message = format!("0/{nodes} nodes are available: {reasons}.");
        Failure::Rejected(Box::new(self))
    }
}

/// The plugins that rejected a pod. Their queueing hints say which changes are worth another attempt.
#[derive(Clone, Debug)]
#[doc(alias = "UnschedulablePlugins")]
pub struct Blame {
    profile: Arc<Profile>,
    plugins: PluginSet,
    /// The plugins whose queueing hints are asked: those in `plugins`, and any from [`Rejection::heed_filters_of`].
    hint_plugins: PluginSet,
    /// The events that wake the pod without any hint being asked.
    unconditional: Events,
    is_pending: bool,
}

impl Blame {
    pub(super) fn new(profile: &Arc<Profile>) -> Self {
        Self {
            profile: Arc::clone(profile),
            plugins: PluginSet::default(),
            hint_plugins: PluginSet::default(),
            unconditional: Events::empty(),
            is_pending: false,
        }
    }

    pub(super) fn add(&mut self, slot: usize, code: Code) {
        self.plugins.insert(slot);
        self.hint_plugins.insert(slot);
        self.is_pending |= code == Code::Pending;
    }

    pub(super) fn wake_always_on(&mut self, events: Events) {
        self.unconditional |= events;
    }

    /// The plugins' names.
    pub fn plugins(&self) -> impl Iterator<Item = &'static str> {
        self.plugins.iter().map(|slot| self.profile.plugins[slot].name)
    }

    /// Whether one of them said [`Code::Pending`].
    #[doc(hidden)]
    pub fn is_pending(&self) -> bool {
        self.is_pending
    }

    /// The kinds of change that could help.
    pub fn wakes_on(&self) -> Events {
        self.hint_plugins
            .iter()
            .fold(self.unconditional, |events, slot| events | self.profile.plugins[slot].wakes_on)
    }

    /// The [room](crate::plugin::Plugin::room_needed) that `pod` needs, if only one of the plugins wakes on a pod's
    /// removal and that one only checks for free room.
    #[doc(hidden)]
    pub fn room_needed(&self, pod: &Pod) -> Option<Amount> {
        let plugins = self.hint_plugins.iter().map(|slot| &self.profile.plugins[slot]);
        let mut listening = plugins.filter(|plugin| plugin.wakes_on.contains(Events::POD_REMOVED));
        let only = listening.next().filter(|_| listening.next().is_none())?;
        let room = catch_unwind(AssertUnwindSafe(|| (only.room_needed)(pod))).ok()?;
        room.filter(|_| !self.unconditional.contains(Events::POD_REMOVED))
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
pub struct Gate {
    /// Its reason.
    pub message: String,
    /// The plugin.
    pub blame: Blame,
}
