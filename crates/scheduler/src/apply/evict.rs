//! Orders evictions, and deals with those that fail.

use std::sync::Arc;

use bayplan_framework::engine::Rejection;
use bayplan_framework::model::{Lifecycle, Name, Pod, Uid};
use bayplan_framework::preemption::Candidate;

use super::Applier;
use crate::api::{Action, AttemptResult, Eviction, EvictionCause, EvictionMode, WaitReason};
use crate::decide::{EvictionUnit, Findings, PlannedEviction, PlannedPreemption, awaits_only, eviction_for};
use crate::state::{FailedEviction, Gang, HoldPurpose, PodId, Work};

impl Applier<'_> {
    /// Holds the room that a plan frees, and evicts its victims.
    pub(super) fn carry_out(
        &mut self,
        work: &Work,
        PlannedPreemption { spots, awaited, evictions, next_places }: PlannedPreemption,
        findings: &mut Findings,
    ) {
        let watched: Vec<_> =
            awaited.iter().filter_map(|uid| Some(self.state.on_node(uid)?.node.clone())).collect();
        let cause = evictions.iter().map(|eviction| eviction.cause).min().unwrap_or(EvictionCause::Reclaim);
        let later = awaited.clone();
        // Room that it has waited for is not given up again.
        if cause == EvictionCause::Reclaim && work.holds.is_empty() {
            self.outbox.unsent.note_plan(spots.iter().map(|(id, _)| *id));
        }
        let places: Vec<_> = spots.iter().map(|(id, node)| (*id, Some(node.clone()))).collect();
        self.hold(HoldPurpose::Preemption(awaited, cause), &places, &watched);
        self.release_holds(work);
        if let Some((hold, _)) =
            self.state.pending()[work.head].hold.filter(|_| !work.is_minimum && spots.len() > 1)
        {
            self.hold_singly(hold);
        }
        self.hold_next_places(work, &next_places);
        let nodes = spots.iter().map(|(_, node)| node).chain(next_places.iter().map(|(_, node)| node));
        self.displace(&work.passed, &nodes.cloned().collect::<Vec<_>>());
        self.evict_and_spare(&evictions, work, &later);
        self.scheduling_queue.note_progress();
        if !evictions.is_empty() {
            self.scheduling_queue.wake_reclaim_waiters_above(self.state, work);
        }
        // A victim that had not started is gone at once, and no event will say so.
        let awaited =
            self.state.single_pod_work(spots[0].0).and_then(|member| self.state.awaited_victim(&member));
        findings.retry_by(awaited.unwrap_or(Some(self.state.now())));
        findings.effort = 0;
    }

    /// Nominates a pod to the node of a PostFilter plugin's candidate, and evicts that one's victims.
    pub(super) fn nominate(
        &mut self,
        work: &Work,
        rejection: &Rejection,
        candidate: &Candidate,
    ) -> AttemptResult {
        let id = work.head;
        self.release_hold_of(id);
        let is_new = self.state.pending()[id].pod().nominated_node.as_ref() != Some(&candidate.node)
            || !awaits_only(candidate);
        self.set_nomination(id, Some(candidate.node.clone()));
        if is_new {
            self.displace_nominees(&candidate.node, &Arc::clone(self.state.pending()[id].pod()));
            self.displace(&work.passed, std::slice::from_ref(&candidate.node));
        }
        // Parked first, so that a victim that leaves at once wakes it.
        self.park(id, rejection, rejection.message().into(), false);
        let eviction = eviction_for(self.state, work, candidate);
        self.evict_and_spare(std::slice::from_ref(&eviction), work, &eviction.victims);
        self.scheduling_queue.retry_pod_by(self.state, id, None);
        AttemptResult::Unschedulable
    }

    /// Returns the victims for which an eviction has been ordered.
    pub(crate) fn evict_planned(
        &mut self,
        eviction @ PlannedEviction { victims, unit, cause, message }: &PlannedEviction,
        preemptor: Option<PodId>,
    ) -> Vec<Uid> {
        let preemptor = preemptor.map(|id| Arc::clone(self.state.pending()[id].pod()));
        if self.state.settings().brakes.evictions == EvictionMode::On {
            if let EvictionUnit::Gang(gang) = unit {
                self.state.note_gang_eviction(*gang);
            }
            eviction.sets().for_each(|set| self.take_back_starts(set));
        }
        let mut ordered = Vec::new();
        for victim in victims {
            if self.evict(victim, preemptor.as_ref(), *cause, message.clone()) {
                ordered.push(victim.clone());
            }
            if *unit != EvictionUnit::Pod {
                self.state.repeat_on_failure(victim);
            }
        }
        ordered
    }

    pub(crate) fn release_placeholders(&mut self) {
        let message =
            Name::from("Released, because this scheduler holds a gang's room without placeholder pods");
        for uid in self.state.take_due_placeholders() {
            self.evict(&uid, None, EvictionCause::Placeholder, message.clone());
        }
    }

    /// Returns whether that takes an eviction, which a pod that has not started or is leaving does not.
    pub(super) fn evict(
        &mut self,
        uid: &Uid,
        preemptor: Option<&Arc<Pod>>,
        cause: EvictionCause,
        message: Name,
    ) -> bool {
        // Every eviction passes here, so that none can slip past the switch.
        if self.state.settings().brakes.evictions != EvictionMode::On {
            let withheld = self.state.withhold(uid, preemptor, cause, message);
            self.outbox.actions.extend(withheld.map(Action::Withheld));
            return false;
        }
        let Some((victim, node)) =
            self.state.on_node(uid).map(|placed| (Arc::clone(&placed.submission.pod), placed.node.clone()))
        else {
            return false;
        };
        if let Some(id) = self.state.pending().id(uid) {
            if let Some((hold, _)) = self.state.pending()[id].hold {
                self.revoke(hold);
                return false;
            }
            let other_work = preemptor
                .map_or_else(|| "other work".to_owned(), |pod| format!("{pod}, which has a higher priority"));
            let reason = if cause == EvictionCause::Priority {
                format!("node(s) were needed for {other_work}")
            } else {
                "node(s) were needed for other work".to_owned()
            };
            if self.deny(id, "preemption", reason) {
                self.release_hold_of(id);
                return false;
            }
        }
        if victim.is_terminating() {
            return false;
        }
        let eviction = Eviction { victim, node, preemptor: preemptor.cloned(), cause, message };
        let change = self.state.order_eviction(&eviction);
        self.announce_any(change);
        self.outbox.actions.push(Action::Evict(eviction));
        true
    }

    /// Retries the failed evictions of members whose gang was to go whole, unless the gang may run on after all.
    pub(crate) fn evict_stragglers(&mut self) {
        while let Some((_, eviction)) =
            self.outbox.stragglers.pop_front_if(|(due, _)| *due <= self.state.now())
        {
            if self.state.settings().brakes.evictions != EvictionMode::On {
                self.outbox
                    .stragglers
                    .push_back((self.state.now() + self.state.settings().max_backoff, eviction));
                continue;
            }
            let Eviction { victim, preemptor, cause, message, .. } = eviction;
            let gang = self
                .state
                .submission_of(&victim.uid)
                .and_then(|submission| self.state.gangs().of(submission));
            let has_to_go = |gang: &Gang| !gang.may_keep_running(gang.members.part_of(&victim.uid));
            if gang.is_some_and(|gang| has_to_go(&self.state.gangs()[gang])) {
                self.evict(&victim.uid, preemptor.as_ref(), cause, message);
                self.state.repeat_on_failure(&victim.uid);
            }
        }
    }

    /// Gives up the failed evictions of the members that `started` has made whole again, since it counts on them.
    pub(super) fn keep_stragglers_of(&mut self, started: &Work) {
        let Some(gang) = started.gang.filter(|_| started.is_minimum) else { return };
        let state = &*self.state;
        self.outbox.stragglers.retain(|(_, Eviction { victim, .. })| {
            let its_gang =
                state.submission_of(&victim.uid).and_then(|submission| state.gangs().of(submission));
            let gang = its_gang.filter(|other| *other == gang).map(|gang| &state.gangs()[gang]);
            !gang.is_some_and(|gang| gang.parts().is_within(gang.members.part_of(&victim.uid), started.part))
        });
    }

    pub(crate) fn eviction_failed(&mut self, victim: &Uid, cause: &str) {
        let Some(FailedEviction { eviction, is_with_gang, has_refunded_budget }) =
            self.state.cancel_eviction(victim)
        else {
            return;
        };
        self.cancel_move(victim);
        if let Some(journal) = self.state.journal() {
            journal.forget_eviction(victim);
        }
        if has_refunded_budget {
            self.scheduling_queue.wake_for_budgets(self.state);
        }
        let change = self.state.set_lifecycle(victim, Lifecycle::Active);
        self.announce_any(change);
        let preemptor = eviction.preemptor.as_ref().and_then(|pod| self.state.pending().id(&pod.uid));
        self.outbox
            .stragglers
            .extend(is_with_gang.then(|| (self.state.now() + self.state.settings().max_backoff, eviction)));
        if let Some(work) = preemptor
            .filter(|id| self.scheduling_queue.class_of(*id).is_some())
            .and_then(|id| self.state.single_pod_work(id))
        {
            let is_minimum =
                self.state.gangs().forming(&self.state.pending()[work.head].submission).is_some();
            self.set_nomination(work.head, None);
            self.release_hold_of(work.head);
            let message = format!("evicting a pod to make room failed: {cause}");
            self.back_off_work(&Work { is_minimum, ..work }, WaitReason::SchedulerError, &message);
        }
    }

    /// The pods of lower priority that were promised room on `node` have to look again.
    fn displace_nominees(&mut self, node: &Name, preemptor: &Pod) {
        let outranked = self
            .state
            .snapshot()
            .nominees(node)
            .iter()
            .filter(|nominee| nominee.shape.priority < preemptor.shape.priority);
        for id in outranked.filter_map(|nominee| self.state.pending().id(&nominee.uid)).collect::<Vec<_>>() {
            self.set_nomination(id, None);
            self.activate(id);
        }
    }
}
