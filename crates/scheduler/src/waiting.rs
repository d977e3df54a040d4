//! How a pod enters each band of the line, and what its owner is told.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::engine::{Blame, Rejection};
use bayplan_framework::extender::{Audience, Verbs};
use bayplan_framework::model::Name;

use crate::gangs::{Gang, NO_EXTENDERS, StandIn, State};
use crate::ledger::Stance;
use crate::line::{Backoff, Band, Berth, Cause, GroupId, Hold, Parked, Seat, Terms, Ticket};
use crate::record::{Phase, PodId};
use crate::replay::Bookmark;
use crate::{Action, Consent, Report, Scheduler, WaitReason};

/// A group keeps its turn through this many fruitless wake-ups in a row. After that it backs off, so
/// that pods that every change wakes cannot starve the rest.
const FALSE_ALARMS_FORGIVEN: u32 = 3;

impl Scheduler {
    /// Puts a pod that has no seat in line.
    pub(crate) fn enqueue(&mut self, id: PodId) {
        if self.hold_back(id) {
            return;
        }
        let pending = &mut self.pending[id];
        if !std::mem::replace(&mut pending.is_noted, true) && pending.stand_in.is_none() {
            self.snapshot.note_pod(pending.pod());
        }
        let pending = &self.pending[id];
        if pending.stand_in == Some(StandIn::Earmark)
            || (pending.stand_in.is_some() && self.holds.has_room(pending))
        {
            return;
        }
        if let Some(gang) = self.gangs.forming(&pending.submission) {
            self.set_nomination(id, None);
            let seat = self.line.join_gang(self.ticket(id), gang, self.audience(id));
            self.line.move_to(seat.group, Band::Active);
            self.pending[id].phase = Phase::InLine(seat);
            return;
        }
        if pending.pod().nominated_node.is_some() || pending.reply.is_some() || pending.holding.is_some() {
            self.seat_alone(id, Band::Active);
            return;
        }
        let seat = self.line.join_twins(self.ticket(id), pending.pod().likeness(), self.audience(id));
        let group = seat.group;
        self.pending[id].phase = Phase::InLine(seat);
        if self.line.borrow_verdict(group, &self.snapshot, self.now) {
            return self.tell(group);
        }
        match self.line.band(group) {
            Band::Unschedulable(parked) if self.snapshot.is_at(parked.revision) => self.tell(group),
            // No change has helped parked twins, but the numbers in their message may be out of date. Of those
            // that wait their turn, this one may be of the application whose turn it is.
            Band::Unschedulable(_) | Band::Held(Hold::Turn) => self.line.move_to(group, Band::Active),
            _ => {}
        }
    }

    /// Gates the pod if it may not be tried yet, and returns whether it did.
    pub(crate) fn hold_back(&mut self, id: PodId) -> bool {
        let Some((reason, message, blame)) = self.hindrance(id) else {
            let stance = self.stance_of(id);
            self.set_stance(id, stance);
            return false;
        };
        self.withdraw(id);
        self.release_holding_of(id);
        self.set_nomination(id, None);
        self.set_stance(id, Stance::Gated);
        let sweep_at = self
            .awaits_gang_until(id)
            .into_iter()
            .fold(self.now + self.settings.sweep_after, SystemTime::min);
        self.seat_alone(id, Band::Gated { blame, sweep_at });
        self.report(id, reason, message);
        true
    }

    fn set_stance(&mut self, id: PodId, stance: Stance) {
        let pending = &mut self.pending[id];
        if pending.entry.account.as_ref().is_none_or(|account| account.stance != stance) {
            self.ledger.set_stance(&mut pending.entry, stance);
            self.gangs.touch(&pending.submission);
        }
    }

    pub(crate) fn hindrance(&self, id: PodId) -> Option<(WaitReason, Name, Option<Blame>)> {
        let pending = &self.pending[id];
        let queue = pending.entry.application().map(|application| self.ledger[application].queue);
        let (reason, message) = match pending.profile.gate(pending.pod(), &self.snapshot) {
            Some(gate) => return Some((WaitReason::SchedulingGated, gate.message.into(), Some(gate.blame))),
            None if pending.submission.obstacle.is_some() => {
                (WaitReason::Unsupported, &pending.submission.obstacle)
            }
            None if let Some(obstacle) = pending.submission.obstacle_without_extender.as_deref()
                && pending.profile.audience(pending.pod(), Verbs::FILTER | Verbs::BIND) == Audience::NONE =>
            {
                return Some((WaitReason::Unsupported, obstacle.clone(), None));
            }
            None if let Some(obstacle) = queue.and_then(|queue| self.ledger.queues.obstacle(queue)) => {
                return Some((WaitReason::Unsupported, obstacle.clone(), None));
            }
            None if self.awaits_gang_until(id).is_some() => {
                return Some((WaitReason::WaitingForGang, self.awaits_gang_message(id), None));
            }
            None if self.needs_domain_and_extender(id) => {
                return Some((WaitReason::Unsupported, NO_EXTENDERS.into(), None));
            }
            None if let Some(pause) = queue.and_then(|queue| self.pause_of(queue)) => {
                return Some((WaitReason::QueueUnavailable, pause, None));
            }
            None => (WaitReason::QueueUnavailable, &pending.refusal),
        };
        Some((reason, message.clone()?, None))
    }

    fn needs_domain_and_extender(&self, id: PodId) -> bool {
        let pending = &self.pending[id];
        let topology = self.gangs.of(&pending.submission).and_then(|gang| self.gangs[gang].topology());
        topology.is_some_and(|own| own.required.is_some())
            && pending.profile.audience(pending.pod(), Verbs::FILTER) != Audience::NONE
    }

    /// Has a group wait for something other than a node.
    pub(crate) fn hold_group(&mut self, group: GroupId, hold: Hold, message: Name) {
        self.line.hold(group, hold, message, self.now);
        self.tell(group);
    }

    /// The group in which a pod that has been tried is to rest: the one that it is in if the outcome holds for
    /// the others there, else one of its own.
    pub(crate) fn rest_group(&mut self, id: PodId, with_others: bool) -> GroupId {
        match std::mem::take(&mut self.pending[id].phase) {
            Phase::InLine(seat) if with_others || self.line.is_alone(seat.group) => {
                let group = seat.group;
                self.pending[id].phase = Phase::InLine(seat);
                return group;
            }
            Phase::InLine(seat) => _ = self.line.leave(&seat),
            phase => self.pending[id].phase = phase,
        }
        self.seat_alone(id, Band::Active)
    }

    /// Has a resting pod tried again by `time`, and by when a pod that is leaving for it counts as stuck.
    pub(crate) fn retry_by(&mut self, id: PodId, time: Option<SystemTime>) {
        let Phase::InLine(Seat { group, .. }) = self.pending[id].phase else { return };
        match time.into_iter().chain(self.nominee_looks_again_at(id)).min() {
            Some(time) if time <= self.now => self.line.move_to(group, Band::Active),
            time => self.line.retry_by(group, time),
        }
    }

    /// Has a pod's group tried again now, unless it is gated or has had an error.
    pub(crate) fn rouse(&mut self, id: PodId) {
        let Phase::InLine(Seat { group, .. }) = self.pending[id].phase else { return };
        let has_erred = self.pending[id].setbacks > 0;
        match self.line.band(group) {
            Band::Unschedulable(_) if has_erred => self.line.wake(group, self.now),
            Band::Backoff(_) if has_erred => {}
            Band::Unschedulable(_) | Band::Held(_) | Band::Backoff(_) => {
                self.line.move_to(group, Band::Active);
            }
            Band::Active | Band::Gated { .. } => {}
        }
    }

    /// Parks a pod that the filters rejected, together with its twins if the rejection holds for them.
    pub(crate) fn park(&mut self, id: PodId, rejection: &Rejection, message: Name, with_twins: bool) {
        let group = self.rest_group(id, with_twins);
        let backoff = self.false_alarm_backoff(group);
        self.park_group(id, group, rejection, message, backoff, None);
    }

    pub(crate) fn false_alarm_backoff(&mut self, group: GroupId) -> Option<Backoff> {
        let excess = self.line.false_alarms(group).checked_sub(FALSE_ALARMS_FORGIVEN)?;
        Some(Backoff { until: self.now + self.backoff(excess), is_strict: false })
    }

    /// Parks a pod that was turned down after the filters had passed it. Such attempts are costly and
    /// disturb others, so the back-off is strict. What has changed since the attempt `began` may wake it at once.
    pub(crate) fn turn_down(
        &mut self,
        id: PodId,
        rejection: &Rejection,
        message: Name,
        began: Option<&Bookmark>,
    ) {
        let pod = self.pending[id].pod();
        let missed_help = began.is_some_and(|began| {
            self.replay.any_since(began, |change| rejection.blame().could_help(pod, &self.snapshot, change))
        });
        let backoff = self.suffer_setback(id);
        let group = self.seat_alone(id, Band::Active);
        self.park_group(id, group, rejection, message, Some(backoff), None);
        if missed_help || self.pending[id].was_activated {
            self.line.wake(group, self.now);
        }
    }

    pub(crate) fn park_group(
        &mut self,
        id: PodId,
        group: GroupId,
        rejection: &Rejection,
        message: Name,
        backoff: Option<Backoff>,
        herd: Option<Cause>,
    ) {
        let parked = Parked {
            herd: herd.map(|cause| self.line.herd(cause, Some((rejection.blame(), self.pending[id].pod())))),
            vigil: None,
            blame: rejection.blame().clone(),
            revision: rejection.revision(),
            backoff,
            sweep_at: self.now + self.settings.sweep_after,
        };
        self.line.park(group, parked, self.audience(id), message.clone(), self.now);
        self.tell(group);
        // Its nomination has changed, which cannot wait for the group's turn to be told.
        let pending = &self.pending[id];
        if pending.last_report.is_none()
            && (!self.line.is_counted(group) || pending.pod().nominated_node.is_some())
        {
            self.report(id, WaitReason::Unschedulable, message);
        }
    }

    /// Has a pod whose attempt ended in an error tried again after a while, whatever happens.
    pub(crate) fn back_off(&mut self, id: PodId, cause: impl std::fmt::Display) {
        let backoff = self.suffer_setback(id);
        self.seat_alone(id, Band::Backoff(backoff));
        self.report(id, WaitReason::SchedulerError, cause.to_string().into());
    }

    pub(crate) fn suffer_setback(&mut self, id: PodId) -> Backoff {
        let earlier = self.pending[id].setbacks;
        self.pending[id].setbacks = earlier.saturating_add(1);
        Backoff { until: self.now + self.backoff(earlier), is_strict: true }
    }

    fn backoff(&self, doublings: u32) -> Duration {
        self.settings
            .initial_backoff
            .saturating_mul(2_u32.saturating_pow(doublings))
            .min(self.settings.max_backoff)
    }

    pub(crate) fn group_timer_due(&mut self, group: GroupId) {
        match self.line.band(group) {
            _ if self.line.is_retry_due(group, self.now) => self.line.move_to(group, Band::Active),
            Band::Unschedulable(parked) if parked.sweep_at > self.now => self.tell(group),
            Band::Held(_) => self.tell(group),
            _ => self.line.move_to(group, Band::Active),
        }
    }

    /// Has a gated or parked pod tried again.
    pub(crate) fn activate(&mut self, id: PodId) {
        match &self.pending[id].phase {
            Phase::InLine(seat)
                if self.line.is_alone(seat.group) || self.line.gang_of(seat.group).is_some() =>
            {
                self.line.wake(seat.group, self.now);
            }
            Phase::InLine(seat) if matches!(self.line.band(seat.group), Band::Active) => {}
            Phase::InLine(_) => _ = self.seat_alone(id, Band::Active),
            _ => self.pending[id].was_activated = true,
        }
    }

    /// Tells a pod's owner why it waits, unless that was the last thing said.
    pub(crate) fn report(&mut self, id: PodId, reason: WaitReason, message: Name) {
        let estimated_start = self.estimated_start(&self.pending[id], reason);
        let pending = &mut self.pending[id];
        let said = Some((reason, message.clone(), estimated_start));
        if pending.last_report != said && pending.stand_in.is_none() {
            self.actions.push(Action::Report(Report {
                pod: Arc::clone(pending.pod()),
                reason,
                message,
                estimated_start,
            }));
        }
        pending.last_report = said;
    }

    pub(crate) fn tell(&mut self, group: GroupId) {
        let (message, listeners) = self.line.take_listeners(group, self.now);
        let reason = match self.line.band(group) {
            Band::Held(Hold::Gang(reason)) => *reason,
            Band::Held(_) => WaitReason::WaitingInLine,
            _ => WaitReason::Unschedulable,
        };
        for id in listeners {
            self.report(id, reason, message.clone());
        }
    }

    /// Takes a pod out of whatever phase it is in, and gives it a group of its own.
    pub(crate) fn seat_alone(&mut self, id: PodId, band: Band) -> GroupId {
        self.withdraw(id);
        let seat = self.line.join_alone(self.ticket(id), self.audience(id), band);
        let group = seat.group;
        self.pending[id].phase = Phase::InLine(seat);
        group
    }

    pub(crate) fn ticket(&self, id: PodId) -> (Ticket, Option<Berth>) {
        let (pending, submission) = (&self.pending[id], &self.pending[id].submission);
        let gang = self.gangs.of(submission).map(|id| (id, &self.gangs[id]));
        let is_bound_to = |gang: &Gang| {
            gang.topology().is_some()
                || gang.declared.as_ref().is_some_and(|own| !own.min_resources.is_zero())
        };
        let is_awaited = |gang: &Gang| {
            (gang.is_forming || pending.stand_in.is_some()) && gang.roster.count(None, State::PLACED) > 0
        };
        let terms = Terms {
            gang: gang.filter(|(_, gang)| is_bound_to(gang)).map(|(id, _)| id),
            is_urgent: self.holds.has_room(pending) || gang.is_some_and(|(_, gang)| is_awaited(gang)),
            max_runtime: submission.max_runtime,
            is_eager: submission.consent == Consent::Eager,
            is_node_agent: submission.is_node_agent,
        };
        let key = pending.profile.sort_key(pending.pod());
        self.ledger.ticket(id, pending.pod(), key, pending.entry.application(), terms)
    }

    /// The extenders that must have room before the pod is tried.
    fn audience(&self, id: PodId) -> Audience {
        let pending = &self.pending[id];
        // With a reply in hand it has had its turn with them, and the reply is getting stale.
        if pending.reply.is_some() {
            Audience::NONE
        } else {
            pending.profile.audience(pending.pod(), LANE_VERBS)
        }
    }
}

/// The questions that every attempt of a pod may lead to.
pub(crate) const LANE_VERBS: Verbs = Verbs::FILTER.union(Verbs::PRIORITIZE).union(Verbs::BIND);
