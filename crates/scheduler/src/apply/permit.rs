//! Pods that a Permit plugin has wait, and the signals by which plugins allow, reject or activate pods.

use std::time::Duration;

use bayplan_framework::internal::{CycleExt, EngineExt};
use bayplan_framework::plugin::{Change, Request, Signal};

use super::Applier;
use crate::api::WaitReason;
use crate::state::{Assumed, Phase, PodId, Stage};

/// A bound, since a plugin's thread may never stop sending.
const SIGNALS_PER_TURN: usize = 1 << 16;

impl Applier<'_> {
    /// Goes on to bind the pod if no Permit plugin has it wait any more.
    pub(super) fn review_permits(&mut self, id: PodId) {
        let Some(Assumed { stage: Stage::Permit(_, waits), placed, node, .. }) = self.state.assumed_mut(id)
        else {
            return;
        };
        let due = waits.iter().map(|(_, due)| *due).min();
        let (waits, placed, node) = (waits.clone(), *placed, node.clone());
        self.state.set_waiting_at_permit(placed, due.is_some());
        self.state.set_pod_timer(id, due);
        if due.is_some() {
            let plugins: Vec<_> = waits.iter().map(|(wait, _)| wait.plugin).collect();
            let message = format!("holds node {node} until it is allowed by {}", plugins.join(" and "));
            self.report(id, WaitReason::WaitingOnPermit, message.into());
        } else if let Some(cycle) = self.take_cycle(id) {
            let is_pre_bind = cycle.has_pre_bind();
            self.send_binding(id, cycle, is_pre_bind);
        }
    }

    /// Asks the Permit plugins that have pods wait about `change`. Their answers are handled between decisions.
    pub(super) fn reconsider_waits(&self, change: &Change) {
        if !self.state.engine().reconsiders(change) {
            return;
        }
        for pod in self.state.snapshot().waiting_pods() {
            let Some(Phase::Assumed(assumed)) =
                self.state.pending().id(&pod.uid).map(|id| &self.state.pending()[id].phase)
            else {
                continue;
            };
            let Stage::Permit(cycle, waits) = &assumed.stage else { continue };
            for (wait, _) in waits {
                if let Some(request) = cycle.reconsider(*wait, self.state.snapshot(), change) {
                    self.state.engine().signal(wait.plugin, pod.uid.clone(), request);
                }
            }
        }
    }

    pub(crate) fn handle_signals(&mut self) {
        for _ in 0..SIGNALS_PER_TURN {
            let Some(Signal { pod, plugin, request, .. }) = self.state.engine().next_signal() else { break };
            let Some(id) = self.state.pending().id(&pod) else { continue };
            match request {
                Request::Allow => self.allow(id, plugin),
                Request::Reject(reason) => _ = self.deny(id, plugin, reason),
                _ => self.activate(id),
            }
        }
    }

    fn allow(&mut self, id: PodId, plugin: &str) {
        if let Some(Assumed { stage: Stage::Permit(_, waits), .. }) = self.state.assumed_mut(id) {
            waits.retain(|(wait, _)| wait.plugin != plugin);
            self.review_permits(id);
        }
    }

    /// Fails the attempt of a pod that waits at Permit, and returns whether it did wait there.
    pub(super) fn deny(&mut self, id: PodId, plugin: &str, reason: String) -> bool {
        let Some(Assumed { stage: Stage::Permit(cycle, _), .. }) = self.state.assumed_mut(id) else {
            return false;
        };
        let failure = cycle.permit_failure(plugin, reason);
        self.fail_assumed(id, failure);
        true
    }
}

/// A duration of at most an hour as Go prints it, since programs match on the message that holds it.
pub(super) fn go_duration(duration: Duration) -> String {
    let minutes = duration.as_secs() / 60;
    let rest = duration.saturating_sub(Duration::from_mins(minutes));
    match minutes {
        0 if !duration.is_zero() => format!("{duration:?}"),
        0 => "0s".to_owned(),
        _ => format!("{minutes}m{}s", rest.as_secs_f64()),
    }
}
