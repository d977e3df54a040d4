//! One decision: which pod, and where.

use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_framework::engine::{Cycle, Failure, Fault, Rejection};
use bayplan_framework::extender::{Advice, Audience, ExtenderError, Verbs};
use bayplan_framework::model::Uid;
use bayplan_framework::preemption::Remedy;

use crate::record::{Phase, PodId};
use crate::replay::Bookmark;
use crate::task::{Allowance, Plans, Question, Reply, Serial};
use crate::waiting::LANE_VERBS;
use crate::{Action, Attempt, AttemptResult, Consultation, Scheduler};

/// The most questions and binds that one set of extenders is given at a time.
pub(crate) const TASKS_PER_AUDIENCE: usize = 16;

impl Scheduler {
    pub(crate) fn attempt_next(&mut self) -> Option<Attempt> {
        if !self.is_synced() || self.is_throttled {
            return None;
        }
        let id = loop {
            self.settle();
            let in_flight = &self.in_flight;
            let id = self
                .line
                .next(&self.ledger, |audience| has_room(in_flight, Allowance::Extenders(audience)))?;
            if !self.hold_back(id) && !self.hold_for_queue(id) {
                break id;
            }
        };
        let pending = &self.pending[id];
        let (profile, waited) = (pending.profile.name().clone(), self.now.duration_since(pending.first_seen));
        let result = self.attempt(id).unwrap_or_else(|fault| {
            self.back_off(id, fault);
            AttemptResult::Error
        });
        self.totals.attempts += 1;
        Some(Attempt { profile, result, waited: waited.unwrap_or_default() })
    }

    pub(crate) fn has_room(&self, allowance: Allowance) -> bool {
        has_room(&self.in_flight, allowance)
    }

    /// Starts an attempt within the pod's partition.
    pub(crate) fn start_cycle(&self, id: PodId) -> Result<Cycle, Fault> {
        let pending = &self.pending[id];
        let mut cycle = Cycle::new(Arc::clone(&pending.profile), Arc::clone(pending.pod()))?;
        if let Some(application) = pending.entry.application() {
            let queue = &self.ledger.queues[self.ledger[application].queue];
            cycle.confine(queue.pool);
            cycle.annotate(queue.annotations.clone());
        }
        Ok(cycle)
    }

    /// An error is a fault; a rejection is dealt with here.
    fn attempt(&mut self, id: PodId) -> Result<AttemptResult, Failure> {
        let pending = &mut self.pending[id];
        let reply = pending.reply.take().map(|reply| *reply);
        pending.was_activated &= reply.is_some();
        let (mut cycle, pending) = (self.start_cycle(id)?, &self.pending[id]);
        let needs_advice =
            pending.profile.audience(pending.pod(), Verbs::FILTER | Verbs::PRIORITIZE) != Audience::NONE;
        let failure = match reply {
            Some((Reply::Nodes(advice), bookmark)) => {
                return self.attempt_advised(id, cycle, advice, &bookmark);
            }
            Some((Reply::Victims(vetted), bookmark)) => {
                return self.attempt_vetted(id, cycle, vetted, &bookmark);
            }
            None if needs_advice => match self.engine.feasible(&mut cycle, &mut self.snapshot) {
                Ok(nodes) => return Ok(self.consult(id, Question::Nodes(nodes))),
                Err(failure) => failure,
            },
            None => match self.engine.choose(&mut cycle, &mut self.snapshot) {
                Ok(node) => return self.assume(id, cycle, node),
                Err(failure) => failure,
            },
        };
        let Failure::Rejected(rejection) = failure else { return Err(failure) };
        Ok(self.reject(id, &cycle, *rejection, None))
    }

    fn attempt_advised(
        &mut self,
        id: PodId,
        mut cycle: Cycle,
        advice: Advice,
        asked_at: &Bookmark,
    ) -> Result<AttemptResult, Failure> {
        match self.engine.choose_advised(&mut cycle, &mut self.snapshot, &advice) {
            Ok(Some(node)) => self.assume(id, cycle, node),
            Ok(None) => Ok(self.start_over(id)),
            Err(Failure::Rejected(rejection)) => {
                Ok(self.reject(id, &cycle, *rejection, Some((advice, asked_at))))
            }
            Err(fault) => Err(fault),
        }
    }

    /// The cluster has moved on while the extenders were asked.
    pub(crate) fn start_over(&mut self, id: PodId) -> AttemptResult {
        self.withdraw(id);
        self.enqueue(id);
        AttemptResult::Consulting
    }

    /// No node passed. `advised` is given if the extenders had a part in that.
    fn reject(
        &mut self,
        id: PodId,
        cycle: &Cycle,
        mut rejection: Rejection,
        advised: Option<(Advice, &Bookmark)>,
    ) -> AttemptResult {
        let (advice, asked_at) = advised.unzip();
        let recourse = cycle.post_filter(&mut self.snapshot, &mut rejection, &|_| true);
        let was_nominated = cycle.pod().nominated_node.is_some();
        let with_twins = rejection.holds_for_twins() && recourse.remedy.is_none() && !was_nominated;
        if let Some(Remedy::Evict(candidates)) = recourse.remedy {
            return self.make_room(id, &rejection, Plans { candidates, advice });
        }
        if !recourse.keeps_nomination {
            self.set_nomination(id, None);
        }
        if asked_at.is_some() {
            self.turn_down(id, &rejection, recourse.message.into(), asked_at);
        } else {
            self.park(id, &rejection, recourse.message.into(), with_twins);
        }
        AttemptResult::Unschedulable
    }

    /// Ends the attempt, holding nothing, to ask the extenders.
    pub(crate) fn consult(&mut self, id: PodId, question: Question) -> AttemptResult {
        self.withdraw(id);
        let (profile, pod) = (Arc::clone(&self.pending[id].profile), Arc::clone(self.pending[id].pod()));
        let allowance = match question {
            Question::Nodes(_) => Allowance::Extenders(profile.audience(&pod, LANE_VERBS)),
            Question::Victims(_) => Allowance::Vetting,
        };
        let serial = self.begin_task(allowance);
        self.pending[id].phase = Phase::Consulting(serial, self.replay.bookmark());
        self.actions.push(Action::Consult(Consultation { profile, pod, question, serial, allowance }));
        AttemptResult::Consulting
    }

    pub(crate) fn settle_consultation(
        &mut self,
        pod: &Uid,
        serial: Serial,
        reply: Result<Reply, ExtenderError>,
    ) {
        let Some(id) = self.pending.id(pod) else { return };
        match (std::mem::take(&mut self.pending[id].phase), reply) {
            (Phase::Consulting(asked, bookmark), Ok(reply)) if asked == serial => {
                self.pending[id].reply = Some(Box::new((reply, bookmark)));
                self.enqueue(id);
            }
            (Phase::Consulting(asked, _), Err(error)) if asked == serial => self.back_off(id, error),
            // The pod has changed since, so the question was not about it.
            (phase, _) => self.pending[id].phase = phase,
        }
    }
}

fn has_room(in_flight: &BTreeMap<Allowance, usize>, allowance: Allowance) -> bool {
    in_flight.get(&allowance).is_none_or(|count| *count < TASKS_PER_AUDIENCE)
}
