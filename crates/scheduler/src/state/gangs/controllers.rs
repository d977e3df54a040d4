//! Pods that are created bare, and that a controller puts in a gang a moment later, or that come before their owner.
//!
//! Started at once, such pods would be part of a gang that cannot be whole, or be charged to the wrong queue.

use std::time::SystemTime;

use bayplan_framework::model::Name;

use crate::api::{GangKind, LONGEST_DELAY, Level, Membership};
use crate::state::State;
use crate::state::pods::PodId;

impl State {
    /// Sets whether a controller puts the pods of this scheduler name in gangs. Returns whether that is a change.
    pub(crate) fn set_gang_controller(&mut self, scheduler_name: Name, is_expected: bool) -> bool {
        self.inference.outdate_all();
        let names = &mut self.gangs.controlled;
        if is_expected { names.insert(scheduler_name) } else { names.remove(&scheduler_name) }
    }

    /// Whether a controller puts the pods of this scheduler name in gangs.
    pub(in crate::state) fn has_gang_controller(&self, scheduler_name: &Name) -> bool {
        self.gangs.controlled.contains(scheduler_name)
    }

    /// Until when a pod waits to be put in a gang, if it does.
    pub(crate) fn awaits_gang_until(&self, id: PodId) -> Option<SystemTime> {
        let pending = &self.pods.pending[id];
        // A tier is Volcano's own way to ask for a domain, and its controller gives such a pod a group with a minimum.
        let is_tier_alone = |member: &Membership| {
            member.gang.kind == GangKind::Controller
                && matches!(member.topology.required, Some(Level::Tier(_) | Level::NamedTier(_)))
        };
        let is_controlled = pending.submission.gang.as_deref().is_none_or(is_tier_alone)
            && self.has_gang_controller(&pending.pod().shape.scheduler_name);
        let until = || pending.first_seen + self.settings.gangs.controller_wait.min(LONGEST_DELAY);
        (is_controlled || self.inference.missing_owner(&pending.pod().uid).is_some())
            .then(until)
            .filter(|until| *until > self.now)
    }

    pub(in crate::state) fn awaits_gang_message(&self, id: PodId) -> Name {
        let (name, wait) =
            (&self.pods.pending[id].pod().shape.scheduler_name, self.settings.gangs.controller_wait);
        if let Some(owner) = self.inference.missing_owner(&self.pods.pending[id].pod().uid) {
            return format!("waits for {owner}, which says what its gang is; if that is not there after {wait:?}, it goes on alone").into();
        }
        format!(
            "waits for the controller of {name} to put it in a PodGroup; if none has after {wait:?}, it goes on alone"
        )
        .into()
    }
}
