//! Sends questions to the extenders, and takes their replies.

use std::sync::Arc;

use bayplan_framework::extender::ExtenderError;
use bayplan_framework::internal::interested_extenders;
use bayplan_framework::model::Uid;

use super::Applier;
use super::enqueue::LANE_VERBS;
use crate::api::{Action, AttemptResult, Consultation, Question, Reply, TaskId, TaskLimit, WaitReason};
use crate::decide::ExtenderQuestion;
use crate::queue::{Backoff, SubQueue};
use crate::state::{Phase, PodId};

impl Applier<'_> {
    pub(super) fn ask_extenders(&mut self, id: PodId, question: ExtenderQuestion) -> AttemptResult {
        let (rejection, plans) = match question {
            ExtenderQuestion::Nodes(nodes) => return self.consult(id, Question::Nodes(nodes)),
            ExtenderQuestion::Victims(rejection, plans) => (rejection, plans),
        };
        self.release_hold_of(id);
        if self.outbox.tasks.has_room(TaskLimit::ExtenderPreemption) {
            return self.consult(id, Question::Victims(plans));
        }
        let until = self.state.now() + self.state.settings().initial_backoff;
        self.enqueue_alone(id, SubQueue::Backoff(Backoff { until, is_strict: true }));
        self.report(id, WaitReason::Unschedulable, rejection.message().into());
        AttemptResult::Unschedulable
    }

    /// Ends the attempt, holding nothing, to ask the extenders.
    fn consult(&mut self, id: PodId, question: Question) -> AttemptResult {
        self.withdraw(id);
        let (profile, pod) =
            (Arc::clone(&self.state.pending()[id].profile), Arc::clone(self.state.pending()[id].pod()));
        let task_limit = match question {
            Question::Nodes(_) => TaskLimit::Extenders(interested_extenders(&profile, &pod, LANE_VERBS)),
            Question::Victims(_) => TaskLimit::ExtenderPreemption,
        };
        let task_id = self.begin_task(task_limit);
        self.state.replace_phase(id, Phase::Consulting(task_id, self.state.change_log().cursor()));
        self.outbox.actions.push(Action::Consult(Consultation {
            profile,
            pod,
            question,
            task_id,
            task_limit,
        }));
        AttemptResult::Consulting
    }

    pub(crate) fn settle_consultation(
        &mut self,
        pod: &Uid,
        task_id: TaskId,
        reply: Result<Reply, ExtenderError>,
    ) {
        let Some(id) = self.state.pending().id(pod) else { return };
        match (self.state.replace_phase(id, Phase::Waiting), reply) {
            (Phase::Consulting(asked, cursor), Ok(reply)) if asked == task_id => {
                self.state.attempts_mut(id).reply = Some(Box::new((reply, cursor)));
                self.enqueue(id);
            }
            (Phase::Consulting(asked, _), Err(error)) if asked == task_id => self.back_off(id, error),
            // The pod has changed since, so the question was not about it.
            (phase, _) => _ = self.state.replace_phase(id, phase),
        }
    }
}
