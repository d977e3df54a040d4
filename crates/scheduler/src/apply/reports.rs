//! What the loop tells pods' owners and the operator.

use std::sync::Arc;

use bayplan_framework::model::Name;

use super::Applier;
use crate::api::{Action, Report, WaitReason};
use crate::queue::{Blocker, ClassId, SubQueue};
use crate::state::PodId;

impl Applier<'_> {
    /// Tells a pod's owner why it waits, unless that was the last thing said.
    pub(crate) fn report(&mut self, id: PodId, reason: WaitReason, message: Name) {
        let estimated_start = self.state.estimated_start(&self.state.pending()[id], reason);
        let pending = &self.state.pending()[id];
        let latest = Some((reason, message.clone(), estimated_start));
        if pending.attempts.last_report != latest && pending.stand_in.is_none() {
            self.outbox.actions.push(Action::Report(Report {
                pod: Arc::clone(pending.pod()),
                reason,
                message,
                estimated_start,
            }));
        }
        self.state.attempts_mut(id).last_report = latest;
    }

    pub(super) fn report_to_class(&mut self, class: ClassId) {
        let (message, pods) = self.scheduling_queue.take_pods_to_report(class, self.state.now());
        let reason = match self.scheduling_queue.sub_queue(class) {
            SubQueue::Blocked(Blocker::Gang(reason)) => *reason,
            SubQueue::Blocked(_) => WaitReason::WaitingInLine,
            _ => WaitReason::Unschedulable,
        };
        for id in pods {
            self.report(id, reason, message.clone());
        }
    }

    pub(crate) fn act(&mut self, action: Action) {
        self.outbox.actions.push(action);
    }
}
