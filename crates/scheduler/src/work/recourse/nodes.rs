//! What is done for work that no node takes.

use std::sync::Arc;

use bayplan_framework::engine::{Cycle, Failure, Rejection};
use bayplan_framework::model::Pod;
use bayplan_framework::plugin::Events;
use bayplan_framework::preemption::{Candidate, Remedy};
use bayplan_framework::snapshot::Pool;

use crate::line::GroupId;
use crate::task::Plans;
use crate::work::{ROOM_EVENTS, Retry, Work};
use crate::{AttemptResult, Scheduler};

/// What has come of the search for victims.
enum Relief {
    /// Pods are leaving for the work, which has a claim on their room.
    Claimed,
    /// A PostFilter plugin has these ways to make room.
    Offered(Vec<Candidate>),
    /// None are to go, for the reason in the message. The work's twins would fare alike if `holds_for_twins`.
    Denied { message: String, holds_for_twins: bool },
}

impl Scheduler {
    /// `placed` members had found a node before the pod of `cycle` found none.
    pub(super) fn lack_nodes(
        &mut self,
        work: &Work,
        (cycle, mut rejection): (Cycle, Rejection),
        placed: usize,
        mut retry: Retry,
    ) -> AttemptResult {
        let (has_claim, mut message, holds_for_twins) =
            match self.seek_relief(work, &cycle, &mut rejection, &mut retry) {
                Relief::Offered(candidates) => {
                    self.lower_holds(0);
                    self.release_holding_of(work.head);
                    return self.make_room(work.head, &rejection, Plans { candidates, advice: None });
                }
                Relief::Claimed => (true, rejection.message().to_owned(), false),
                Relief::Denied { message, holds_for_twins } => (false, message, holds_for_twins),
            };
        let vigil = (!has_claim && (work.is_minimum || !work.holdings.is_empty()))
            .then(|| self.vigil(work, cycle.pod(), &rejection, placed))
            .flatten();
        retry.effort += vigil.as_ref().map_or(0, |_| rejection.resolvable().len() / 50);
        let could_pods_help =
            (!rejection.resolvable().is_empty() || placed > 0 || self.topology_of(work).is_some())
                && vigil.as_ref().is_none_or(|vigil| vigil.could_ever_fit);
        if could_pods_help || !work.holdings.is_empty() {
            self.keep_waiting(work, has_claim, false, &mut retry);
        } else {
            self.lower_holds(0);
        }
        let is_holder = work.members.iter().any(|id| self.pending[*id].holding.is_some());
        if let Some((gang, shortage)) = work.gang.zip(self.shortage_of_gang(work, placed)) {
            message.push_str(&shortage);
            self.gangs.note_wait(gang, message.as_str().into(), placed > 0, self.now);
        }
        message.push_str(&self.hint_of_other_partition(work, &cycle, &rejection).unwrap_or_default());
        message.push_str(match (has_claim, is_holder) {
            (true, _) => " Other pods are leaving to make room for it.",
            (_, true) => " Room is held for it as it frees up.",
            _ => "",
        });
        message.push_str(retry.remark());
        let vigil = vigil
            .filter(|_| work.is_minimum || is_holder)
            .and_then(|vigil| self.keep_vigil(work, vigil, is_holder));
        let group = self.park_work(work, rejection, message, holds_for_twins, is_holder, &retry);
        self.line.set_vigil(group, vigil);
        AttemptResult::Unschedulable
    }

    /// What a gang's message adds, when only `placed` members have found a node.
    pub(crate) fn shortage_of_gang(&self, work: &Work, placed: usize) -> Option<String> {
        let (key, needed) = (&self.gangs[work.gang.filter(|_| work.is_minimum)?].key, work.members.len());
        Some(format!(" Gang {key} needs {needed} more member(s) to start, and there is room for {placed}."))
    }

    /// What the message adds if no node of the work's partition could ever suit it, and one of another could.
    pub(crate) fn hint_of_other_partition(
        &mut self,
        work: &Work,
        failed: &Cycle,
        rejection: &Rejection,
    ) -> Option<String> {
        let routes = &self.ledger.queues.routes;
        if routes.is_empty() || !rejection.resolvable().is_empty() || self.topology_of(work).is_some() {
            return None;
        }
        let others: Vec<_> =
            routes.iter().copied().chain([Pool::default()]).filter(|pool| *pool != work.pool).collect();
        let standpoint = self.engine.digress(&mut self.snapshot);
        let suitable = others.into_iter().find(|pool| {
            Cycle::new(Arc::clone(failed.profile()), Arc::clone(failed.pod())).is_ok_and(|mut cycle| {
                cycle.confine(*pool);
                match self.engine.feasible_ids(&mut cycle, &mut self.snapshot) {
                    Ok(_) => true,
                    Err(Failure::Rejected(rejection)) => !rejection.resolvable().is_empty(),
                    Err(Failure::Fault(_)) => false,
                }
            })
        });
        self.engine.return_to(standpoint, &mut self.snapshot);
        let [current, other] =
            [work.pool, suitable?].map(|pool| &self.ledger.queues[pool].catalog.settings.name);
        Some(format!(
            " It is in partition {current}, and nodes of partition {other} would suit it; to go there, give it the label bayplan.io/partition={other}."
        ))
    }

    /// Tries what is owed to the work, then the PostFilter plugins, and then a plan for what those cannot do.
    fn seek_relief(
        &mut self,
        work: &Work,
        cycle: &Cycle,
        rejection: &mut Rejection,
        retry: &mut Retry,
    ) -> Relief {
        // A nominee has had its evictions, and PostFilter knows to wait for them.
        let is_nominee = |own: &Self| own.pending[work.head].pod().nominated_node.is_some();
        let was_nominee = is_nominee(self);
        if !was_nominee
            && (self.evict_by_plan(work, false, retry)
                || (self.outranks_a_borrower(work) && self.outrank_by_plan(work, retry)))
        {
            return Relief::Claimed;
        }
        let (mut message, mut holds_for_twins) = (rejection.message().to_owned(), !was_nominee);
        let mut needs_plan = self.is_composite(work) || self.pending[work.head].stand_in.is_some();
        if !needs_plan {
            let (recourse, has_withheld) = self.post_filter(work, cycle, rejection, retry);
            if let Some(Remedy::Evict(mut candidates)) = recourse.remedy {
                candidates.retain(|candidate| self.is_allowed(work, candidate));
                if !candidates.is_empty() {
                    return Relief::Offered(candidates);
                }
                message.push_str(" preemption: every way to make room would break a disruption budget.");
                needs_plan = true;
            } else {
                message = recourse.message;
                holds_for_twins &= recourse.remedy.is_none();
                needs_plan = has_withheld || self.may_ever_reclaim(work);
                if !recourse.keeps_nomination {
                    self.set_nomination(work.head, None);
                }
            }
        }
        if needs_plan && !is_nominee(self) && self.outrank_by_plan(work, retry) {
            return Relief::Claimed;
        }
        if needs_plan && (self.may_outrank(work) || self.may_ever_reclaim(work)) {
            let members = work.members.iter().map(|id| self.pending[*id].pod());
            members.filter(|pod| !pod.claims.is_empty()).for_each(|pod| rejection.heed_filters_of(pod));
        }
        Relief::Denied { message, holds_for_twins }
    }

    fn park_work(
        &mut self,
        work: &Work,
        mut rejection: Rejection,
        message: String,
        holds_for_twins: bool,
        is_holder: bool,
        retry: &Retry,
    ) -> GroupId {
        let (head, is_composite) = (work.head, self.is_composite(work));
        if is_composite {
            // A hint knows of one pod on one node, and not what a gang or its domain makes of a change.
            let mut events = rejection.blame().wakes_on() | ROOM_EVENTS;
            // An object helps a pod whatever its gang, but the hints are asked only about the head.
            let mut members = work.members.iter().map(|id| self.pending[*id].pod());
            let is_unlike = |pod: &Pod| !pod.claims.is_empty() && pod.shape != self.pending[head].pod().shape;
            events.set(Events::OBJECT, members.any(|pod| is_unlike(pod)));
            rejection = rejection.also_waking_on(events);
        } else if is_holder {
            rejection = rejection.also_waking_on(ROOM_EVENTS);
        }
        let with_twins = work.is_minimum || (holds_for_twins && !is_holder && rejection.holds_for_twins());
        let earned = self.pause(work, retry).filter(|_| is_composite || is_holder);
        let group = self.rest_group(head, with_twins);
        let backoff = earned.or_else(|| self.false_alarm_backoff(group));
        // What it could evict by priority depends on its queue.
        let is_like_others = with_twins && !is_composite && !self.may_outrank(work) && retry.brake.is_none();
        let cause = is_like_others.then(|| self.herd_cause(work, group, &rejection));
        self.park_group(head, group, &rejection, message.into(), backoff, cause);
        self.rest(work, group, retry);
        group
    }

    /// Whether more than one pod on one node decides where the work may go.
    fn is_composite(&self, work: &Work) -> bool {
        work.is_minimum || self.topology_of(work).is_some()
    }
}
