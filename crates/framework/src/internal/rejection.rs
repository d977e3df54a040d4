//! What the scheduling queue reads from a rejection, and how it widens the events that end one.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bayplan_resources::Amount;

use super::Subscription;
use crate::engine::{RejectingPlugins, Rejection};
use crate::model::Pod;
use crate::plugin::Events;
use crate::snapshot::Revision;

/// The loop's methods on a [`Rejection`].
pub trait RejectionExt {
    /// Whether all [equivalent pods](crate::model::EquivalenceKey) are sure to be rejected too.
    fn applies_to_equivalent_pods(&self) -> bool;

    /// Whether every pod of the same shape is sure to be rejected, whatever its namespace and labels.
    fn applies_to_shape(&self) -> bool;

    /// The snapshot's revision at the time.
    fn revision(&self) -> Revision;

    /// The same rejection, retried after any change and not applied to equivalent pods. This is for a cause that
    /// declares no events or dependency, such as an extender.
    fn waking_on_any_change(self) -> Self;

    /// The same rejection, also retried after `events` whatever the plugins' queueing hints say.
    fn also_waking_on(self, events: Events) -> Self;

    /// Lets the queueing hints of every filter that runs for `pod` wake it. Only the first filter that a node fails
    /// is recorded, but once pods have been evicted from the node a later filter may be the one that rejects it.
    fn wake_on_all_filters_of(&mut self, pod: &Pod);
}

impl RejectionExt for Rejection {
    fn applies_to_equivalent_pods(&self) -> bool {
        self.applies_to_equivalent_pods
    }

    fn applies_to_shape(&self) -> bool {
        self.applies_to_equivalent_pods && self.applies_to_shape
    }

    fn revision(&self) -> Revision {
        self.revision
    }

    #[inline]
    fn waking_on_any_change(self) -> Self {
        self.waking_on_any_change()
    }

    fn also_waking_on(mut self, events: Events) -> Self {
        self.rejecting_plugins.wake_always_on(events);
        self
    }

    fn wake_on_all_filters_of(&mut self, pod: &Pod) {
        let profile = &self.rejecting_plugins.profile;
        for hook in profile.inactive_for(&pod.shape).exclude_from(&profile.filter) {
            self.rejecting_plugins.hint_plugins.insert(hook.slot);
        }
        // Those filters may look at its namespace and its claims, so no other pod's hints can stand for its own.
        self.applies_to_shape = false;
    }
}

/// The loop's methods on [`RejectingPlugins`].
pub trait RejectingPluginsExt {
    /// Whether one of them said [`Pending`](crate::plugin::Code::Pending).
    fn is_pending(&self) -> bool;

    /// The [room](crate::plugin::Plugin::room_needed) that `pod` needs, if only one of the plugins wakes on a pod's
    /// removal and that one only checks for free room.
    fn room_needed(&self, pod: &Pod) -> Option<Amount>;

    /// The kinds of change that could help, if these plugins and those that only check for free room are left out.
    fn wakes_on_apart_from(&self, names: &[&str], pod: &Pod) -> Events;

    /// The pod's topics. It has none, and every change is put to the hints, until it is [subscribed](super::subscribed).
    fn subscription(&self) -> &Subscription;
}

impl RejectingPluginsExt for RejectingPlugins {
    fn is_pending(&self) -> bool {
        self.is_pending
    }

    fn wakes_on_apart_from(&self, names: &[&str], pod: &Pod) -> Events {
        let plugins = self.hint_plugins.iter().map(|slot| &self.profile.plugins[slot]);
        let others = plugins.filter(|plugin| {
            !names.contains(&plugin.name)
                && !catch_unwind(AssertUnwindSafe(|| (plugin.room_needed)(pod)))
                    .is_ok_and(|room| room.is_some())
        });
        others.fold(self.unconditional, |events, plugin| events | plugin.wakes_on)
    }

    fn subscription(&self) -> &Subscription {
        &self.subscription
    }

    fn room_needed(&self, pod: &Pod) -> Option<Amount> {
        let plugins = self.hint_plugins.iter().map(|slot| &self.profile.plugins[slot]);
        let mut listening = plugins.filter(|plugin| plugin.wakes_on.contains(Events::POD_REMOVED));
        let only = listening.next().filter(|_| listening.next().is_none())?;
        let room = catch_unwind(AssertUnwindSafe(|| (only.room_needed)(pod))).ok()?;
        room.filter(|_| !self.unconditional.contains(Events::POD_REMOVED))
    }
}
