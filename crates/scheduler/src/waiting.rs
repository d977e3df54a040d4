//! How a pod enters each band of the line, and what its owner is told.

use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::engine::{Blame, Rejection};
use bayplan_framework::extender::{Audience, Verbs};
use bayplan_framework::model::Name;

use crate::ledger::Stance;
use crate::line::{Backoff, Band, Berth, GroupId, Hold, Parked, Ticket};
use crate::record::{Phase, PodId};
use crate::replay::Bookmark;
use crate::{Action, Report, Scheduler, WaitReason};

/// A group keeps its turn through this many fruitless wake-ups in a row. After that it backs off, so
/// that pods that every change wakes cannot starve the rest.
const FALSE_ALARMS_FORGIVEN: u32 = 3;

impl Scheduler {
    /// Puts a pod that has no seat in line.
    pub(crate) fn enqueue(&mut self, id: PodId) {
        if self.hold_back(id) {
            return;
        }
        let pending = &self.pending[id];
        if pending.pod().nominated_node.is_some() || pending.reply.is_some() {
            self.seat_alone(id, Band::Active);
            return;
        }
        let seat = self.line.join_twins(self.ticket(id), pending.pod().likeness(), self.audience(id));
        let group = seat.group;
        self.pending[id].phase = Phase::InLine(seat);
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
            let pending = &mut self.pending[id];
            self.ledger.set_stance(&mut pending.entry, Stance::of_waiting(&pending.submission.pod));
            return false;
        };
        self.withdraw(id);
        self.set_nomination(id, None);
        self.ledger.set_stance(&mut self.pending[id].entry, Stance::Gated);
        self.seat_alone(id, Band::Gated { blame, sweep_at: self.now + self.settings.sweep_after });
        self.report(id, reason, message);
        true
    }

    fn hindrance(&self, id: PodId) -> Option<(WaitReason, Name, Option<Blame>)> {
        let pending = &self.pending[id];
        let (reason, message) = match pending.profile.gate(pending.pod(), &self.snapshot) {
            Some(gate) => return Some((WaitReason::SchedulingGated, gate.message.into(), Some(gate.blame))),
            None if pending.submission.obstacle.is_some() => {
                (WaitReason::Unsupported, &pending.submission.obstacle)
            }
            None => (WaitReason::QueueUnavailable, &pending.refusal),
        };
        Some((reason, message.clone()?, None))
    }

    /// Holds a pod, with its twins, if a limit has no room for it or it is not its turn. Returns whether it did.
    pub(crate) fn hold_for_queue(&mut self, id: PodId) -> bool {
        let pending = &self.pending[id];
        let (Phase::InLine(seat), Some(account)) = (&pending.phase, &pending.entry.account) else {
            return false;
        };
        let group = seat.group;
        let (hold, message) = if let Some(breach) = self.ledger.breach(account) {
            (Hold::Quota(breach.quota.id()), Name::default())
        } else if self.line.is_behind(group) {
            let path = self.ledger.queues[self.ledger[account.application].queue].path();
            let message =
                format!("queue {path} starts applications strictly in order, and an earlier one still waits");
            (Hold::Turn, message.into())
        } else {
            return false;
        };
        self.set_nomination(id, None);
        self.line.hold(group, hold, message, self.now);
        self.tell(group);
        true
    }

    /// Parks a pod that the filters rejected, together with its twins if the rejection holds for them.
    pub(crate) fn park(&mut self, id: PodId, rejection: &Rejection, message: Name, with_twins: bool) {
        let group = match &self.pending[id].phase {
            Phase::InLine(seat) if with_twins || self.line.is_alone(seat.group) => seat.group,
            _ => self.seat_alone(id, Band::Active),
        };
        let excess = self.line.false_alarms(group).checked_sub(FALSE_ALARMS_FORGIVEN);
        let backoff =
            excess.map(|excess| Backoff { until: self.now + self.backoff(excess), is_strict: false });
        self.park_group(id, group, rejection, message, backoff);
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
        self.park_group(id, group, rejection, message, Some(backoff));
        if missed_help || self.pending[id].was_activated {
            self.line.wake(group, self.now);
        }
    }

    fn park_group(
        &mut self,
        id: PodId,
        group: GroupId,
        rejection: &Rejection,
        message: Name,
        backoff: Option<Backoff>,
    ) {
        let parked = Parked {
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
            Band::Unschedulable(parked) if parked.sweep_at > self.now => self.tell(group),
            Band::Held(_) => self.tell(group),
            _ => self.line.move_to(group, Band::Active),
        }
    }

    /// Has a gated or parked pod tried again.
    pub(crate) fn activate(&mut self, id: PodId) {
        match &self.pending[id].phase {
            Phase::InLine(seat) if self.line.is_alone(seat.group) => self.line.wake(seat.group, self.now),
            Phase::InLine(seat) if matches!(self.line.band(seat.group), Band::Active) => {}
            Phase::InLine(_) => _ = self.seat_alone(id, Band::Active),
            _ => self.pending[id].was_activated = true,
        }
    }

    /// Tells a pod's owner why it waits, unless that was the last thing said.
    pub(crate) fn report(&mut self, id: PodId, reason: WaitReason, message: Name) {
        let pending = &mut self.pending[id];
        let said = Some((reason, message.clone()));
        if pending.last_report != said {
            pending.last_report = said;
            self.actions.push(Action::Report(Report {
                pod: Arc::clone(pending.pod()),
                reason,
                message,
                estimated_start: None,
            }));
        }
    }

    fn tell(&mut self, group: GroupId) {
        let (message, listeners) = self.line.take_listeners(group, self.now);
        let is_held = matches!(self.line.band(group), Band::Held(_));
        let reason = if is_held { WaitReason::WaitingInLine } else { WaitReason::Unschedulable };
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

    fn ticket(&self, id: PodId) -> (Ticket, Option<Berth>) {
        let pending = &self.pending[id];
        self.ledger.ticket(
            id,
            pending.pod(),
            pending.profile.sort_key(pending.pod()),
            pending.entry.application(),
        )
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
