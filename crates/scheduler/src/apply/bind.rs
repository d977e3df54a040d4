//! From the choice of a node to the bind. The pod holds its room throughout.

use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::engine::{BindFailure, Cycle, Failure};
use bayplan_framework::extender::Verbs;
use bayplan_framework::internal::{CycleExt, ExtenderSet, has_claims, interested_extenders};
use bayplan_framework::model::{Name, Uid};
use bayplan_framework::plugin::Change;

use super::Applier;
use super::enqueue::LANE_VERBS;
use super::permit::go_duration;
use crate::api::{Action, Binding, TaskLimit, WaitReason, may_take_effect};
use crate::state::{Assignment, Assumed, Phase, PodId, Stage, StandIn};

/// How long a request that got no answer may still take effect: twice the API server's own timeout.
const BIND_IN_DOUBT_FOR: Duration = Duration::from_mins(2);

/// A pod whose PreBind plugins take longer than this says so.
const SLOW_PRE_BIND: Duration = Duration::from_secs(5);

impl Applier<'_> {
    /// Assumes a pod on the node that it has been given, and takes it on to Permit.
    pub(super) fn assume(&mut self, Assignment { id, mut cycle, node, placed, waits, .. }: Assignment) {
        self.withdraw(id);
        let pod = Arc::clone(self.state.pending()[id].pod());
        self.state.charge_assumed(id, &node);
        self.state.mark_if_booked(id, &mut cycle, &node);
        self.scheduling_queue.note_placement();
        self.set_nomination(id, None);
        self.announce(Change::Pod { node: node.clone(), old: None, new: Some(pod) });

        let cursor = (!waits.is_empty() || cycle.has_pre_bind()).then(|| self.state.change_log().cursor());
        let stage = Stage::Permit(
            cycle,
            waits.into_iter().map(|wait| (wait, self.state.now() + wait.timeout)).collect(),
        );
        let assumed = Assumed { node, placed, stage, cursor, in_doubt_until: None, needs_readmission: false };
        self.state.replace_phase(id, Phase::Assumed(Box::new(assumed)));
        self.review_permits(id);
    }

    pub(crate) fn pod_timer_due(&mut self, id: PodId) {
        match self.state.pending()[id].stand_in {
            Some(StandIn::Move) => return self.move_timer_due(id),
            Some(_) => return self.stand_in_timer_due(id),
            None => {}
        }
        match self.state.assumed_mut(id).map(|assumed| (&assumed.stage, &assumed.node)) {
            Some((Stage::PreBinding(_, plugins), node)) => {
                let message =
                    format!("holds node {node} until that has been prepared by {}", plugins.join(" and "));
                self.report(id, WaitReason::WaitingOnPreBind, message.into());
            }
            Some((Stage::Permit(_, waits), _)) => {
                if let Some((wait, _)) = waits.iter().min_by_key(|(_, due)| *due).copied() {
                    let (plugin, waited) = (wait.plugin, go_duration(wait.timeout));
                    self.deny(
                        id,
                        plugin,
                        format!("rejected due to timeout after waiting {waited} at plugin {plugin}"),
                    );
                }
            }
            _ => self.take_cycle(id).into_iter().for_each(|cycle| self.send_binding(id, cycle, false)),
        }
    }

    /// The cycle of an assumed pod that is not out in a binding.
    pub(super) fn take_cycle(&mut self, id: PodId) -> Option<Cycle> {
        let assumed = self.state.assumed_mut(id)?;
        match std::mem::replace(&mut assumed.stage, Stage::Dispatching) {
            Stage::Permit(cycle, _) | Stage::Retrying(cycle) => Some(cycle),
            other => {
                assumed.stage = other;
                None
            }
        }
    }

    pub(super) fn send_binding(&mut self, id: PodId, cycle: Cycle, is_pre_bind: bool) {
        let Some(Assumed { node, in_doubt_until, .. }) = self.state.assumed_mut(id) else { return };
        let (node, in_doubt_until) = (node.clone(), *in_doubt_until);
        if !self.state.is_in(cycle.partition(), &node) {
            self.set_stage(id, Stage::Retrying(cycle));
            // It may be running there, and then its queue has no room for another in its place.
            if let Some(until) = in_doubt_until.filter(|until| *until > self.state.now()) {
                let message = format!("its bind to node {node}, which has left, may yet take effect");
                self.report(id, WaitReason::SchedulerError, message.into());
                return self.state.set_pod_timer(
                    id,
                    Some(until.min(self.state.now() + self.state.settings().max_backoff)),
                );
            }
            self.withdraw(id);
            return self.enqueue(id);
        }
        let task_limit = match interested_extenders(cycle.profile(), cycle.pod(), Verbs::BIND) {
            _ if is_pre_bind => TaskLimit::Free,
            ExtenderSet::NONE => TaskLimit::Binds,
            _ => TaskLimit::Extenders(interested_extenders(cycle.profile(), cycle.pod(), LANE_VERBS)),
        };
        let task_id = self.begin_task(task_limit);
        self.set_stage(
            id,
            if is_pre_bind {
                Stage::PreBinding(task_id, cycle.pre_bind_plugins())
            } else {
                Stage::Binding(task_id)
            },
        );
        self.state.set_pod_timer(id, is_pre_bind.then(|| self.state.now() + SLOW_PRE_BIND));
        // What was said before may never have been written, now that a bind has overtaken it.
        self.state.attempts_mut(id).last_report = None;
        self.outbox.actions.push(Action::Bind(Binding { cycle, node, task_id, task_limit, is_pre_bind }));
    }

    /// Undoes the start of those `pods` whose binds have not left the loop yet, so that they need not be evicted. They
    /// started together, so none is taken back unless each can be.
    pub(super) fn take_back_starts(&mut self, pods: &[Uid]) {
        let ids: Vec<_> = pods.iter().filter_map(|uid| self.state.pending().id(uid)).collect();
        // An earlier bind may yet take effect.
        let is_in_doubt = |id: &PodId| matches!(&self.state.pending()[*id].phase, Phase::Assumed(assumed) if assumed.in_doubt_until.is_some());
        if !ids.iter().any(is_in_doubt) && self.outbox.unsent.may_take_back_start(&ids) {
            for id in ids {
                self.take_back_start(id);
            }
        }
    }

    fn take_back_start(&mut self, id: PodId) {
        let Phase::Assumed(assumed) = &self.state.pending()[id].phase else { return };
        let (Stage::PreBinding(task_id, _) | Stage::Binding(task_id)) = assumed.stage else { return };
        // After its first action, its PreBind plugins have run.
        let is_its_first = |action: &mut Action| matches!(action, Action::Bind(binding) if binding.task_id == task_id && binding.is_pre_bind == binding.cycle.has_pre_bind());
        let unsent = self.outbox.actions.extract_if(.., is_its_first).next();
        let Some(Action::Bind(Binding { cycle, task_limit, .. })) = unsent else { return };
        self.end_task(task_limit);
        self.set_stage(id, Stage::Retrying(cycle));
        self.withdraw(id);
        self.release_hold_of(id);
        self.enqueue(id);
    }

    pub(crate) fn settle_binding(&mut self, binding: Binding, result: Result<(), BindFailure>) {
        let Binding { mut cycle, node, task_id, is_pre_bind, .. } = binding;
        let pod = Arc::clone(cycle.pod());
        let id = self.state.pending().id(&pod.uid).filter(|id| {
            let stage = self.state.assumed_mut(*id).map(|assumed| &assumed.stage);
            matches!(stage, Some(Stage::PreBinding(awaited, _) | Stage::Binding(awaited)) if *awaited == task_id)
        });
        let Some(id) = id else {
            // The watch was quicker: the pod is bound, here or elsewhere, or gone.
            let is_there = self.state.bound().get(&pod.uid).is_some_and(|bound| bound.node == node);
            if !is_there && (is_pre_bind || result.is_err()) {
                self.state.unreserve(&mut cycle, &node);
                if has_claims(&pod) {
                    self.announce(Change::Pod { node, old: Some(pod), new: None });
                }
            }
            return;
        };
        match result {
            Ok(()) if is_pre_bind => self.send_binding(id, cycle, false),
            Ok(()) => {
                self.set_stage(id, Stage::Confirming);
                self.state.charge_bound(id, &pod, &node);
                self.outbox.actions.push(Action::Scheduled { pod, node });
            }
            Err(BindFailure::PreBind(failure)) => {
                self.set_stage(id, Stage::Retrying(cycle));
                self.fail_assumed(id, failure);
            }
            Err(failure) => {
                self.set_stage(id, Stage::Retrying(cycle));
                self.bind_failed(id, &node, &failure);
            }
        }
    }

    fn bind_failed(&mut self, id: PodId, node: &Name, failure: &BindFailure) {
        self.state.note_failed_bind(id);
        let (now, message) = (self.state.now(), format!("binding to node {node} failed: {failure}"));
        let Some(assumed) = self.state.assumed_mut(id) else { return };
        if may_take_effect(failure) {
            assumed.in_doubt_until = Some(now + BIND_IN_DOUBT_FOR);
        }
        if assumed.in_doubt_until.is_none_or(|until| until <= now) {
            return self.back_off(id, message);
        }
        // Giving the room to another pod now could overfill the node.
        let backoff = self.count_failure(id);
        self.state.set_pod_timer(id, Some(backoff.until));
        // After a first failure the watch mostly shows, within moments, that the pod is bound or gone.
        if self.state.pending()[id].attempts.failures > 1 {
            self.report(id, WaitReason::SchedulerError, message.into());
        }
    }

    pub(super) fn fail_assumed(&mut self, id: PodId, failure: Failure) {
        self.state.note_failed_bind(id);
        let began = self.state.assumed_mut(id).and_then(|assumed| assumed.cursor.take());
        match failure {
            Failure::Rejected(rejection) => {
                self.park_with_backoff(id, &rejection, rejection.message().into(), began.as_ref());
            }
            Failure::Error(error) => self.back_off(id, error),
        }
    }

    /// Holds the room of a member whose bind has failed, if the rest of its gang is going ahead and needs it.
    fn keep_room_for_gang(&mut self, id: PodId, node: &Name) {
        let Some(gang) = self.state.gangs().of(&self.state.pending()[id].submission) else { return };
        // Other binds may have failed since the gang's members were last counted.

        self.state.update_members();
        let gang = &self.state.gangs()[gang];
        let pod = self.state.pending()[id].pod();
        if gang.is_short_around(gang.members.part_of(&pod.uid)) && !pod.is_terminating() {
            self.hold_room(id, node);
        }
    }

    fn set_stage(&mut self, id: PodId, stage: Stage) {
        if let Some(assumed) = self.state.assumed_mut(id) {
            assumed.cursor.take_if(|_| matches!(stage, Stage::Binding(_)));
            assumed.stage = stage;
        }
    }

    /// Undoes [`assume`](Self::assume).
    pub(super) fn give_up_node(&mut self, id: PodId, assumed: Assumed) {
        let (node, is_bound) = (assumed.node.clone(), matches!(assumed.stage, Stage::Confirming));
        self.state.unassume(id, assumed);
        if !is_bound {
            self.keep_room_for_gang(id, &node);
        }
        self.announce(Change::Pod { node, old: Some(Arc::clone(self.state.pending()[id].pod())), new: None });
    }
}
