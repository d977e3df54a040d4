//! What the loop tells pods' owners and the operator.

use std::sync::Arc;

use bayplan_framework::model::Name;

use super::Applier;
use crate::api::{Action, Report, WaitReason};
use crate::queue::{Blocker, ClassId, SubQueue};
use crate::state::{Phase, PodId};

impl Applier<'_> {
    /// Tells a pod's owner why it waits, unless that was the last thing said.
    pub(crate) fn report(&mut self, id: PodId, reason: WaitReason, message: Name) {
        let pending = &self.state.pending()[id];
        let estimate = self.state.estimated_start(pending, reason);
        // An autoscaler buys no node for a nominated pod, and does not remove the one that is named. So a reservation,
        // whose work still needs nodes, is not shown.
        let planned = match (reason, &pending.phase) {
            (WaitReason::Unschedulable, _) => self
                .state
                .holds()
                .planned_node_of(pending)
                .or_else(|| self.state.inherited_detach(pending))
                .cloned(),
            (WaitReason::WaitingOnPermit | WaitReason::WaitingOnPreBind, Phase::Assumed(assumed)) => {
                Some(assumed.node.clone())
            }
            _ => None,
        };
        let latest = Some((reason, message.clone(), estimate));
        let is_news = pending.attempts.last_report != latest || pending.attempts.reported_node != planned;
        if is_news && pending.stand_in.is_none() {
            let mut pod = Arc::clone(pending.pod());
            if planned.is_some() {
                Arc::make_mut(&mut pod).nominated_node.clone_from(&planned);
            }
            self.outbox.actions.push(Action::Report(Report {
                pod,
                reason,
                message,
                estimated_start: estimate.map(|estimate| estimate.time),
                is_estimate_learnt: estimate.is_some_and(|estimate| estimate.is_learnt),
            }));
        }
        let attempts = self.state.attempts_mut(id);
        (attempts.last_report, attempts.reported_node) = (latest, planned);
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
