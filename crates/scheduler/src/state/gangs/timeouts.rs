//! A gang's time-outs: for failing binds, for running below its minimum, and for waiting for nodes.

use std::time::{Duration, SystemTime};

use bayplan_framework::model::Uid;

use super::members::MemberState;
use super::{Gang, GangId, PartId, Run};
use crate::api::{GangKind, GangTimeout, LONGEST_DELAY};
use crate::state::State;

/// Which of a gang's time-outs has expired.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Overdue {
    Binds,
    BelowMinimum,
    Nodes(Option<GangTimeout>),
}

impl Gang {
    /// Whether it has a time-out that has not begun to run.
    pub(crate) fn has_unstarted_timeout(&self) -> bool {
        self.timeout().is_some() && self.run.short_of_nodes_since.is_none()
    }

    /// Whether it has timed out in the style that fails its pods.
    pub(crate) fn has_failed(&self) -> bool {
        self.run.timed_out == Some(GangTimeout::Hard)
    }

    /// Its time-out for waiting for nodes, while that can still expire.
    fn timeout(&self) -> Option<(Duration, GangTimeout)> {
        let is_open = self.run.timed_out.is_none() && self.members.count(MemberState::PLACED) == 0;
        self.spec.as_ref()?.timeout.filter(|_| is_open)
    }

    /// Since when it has lacked a member whose binds fail.
    fn binds_fail_since(&mut self) -> Option<SystemTime> {
        let members = &self.members;
        let has =
            |part| members.count_in(part, &[MemberState::Bound, MemberState::Kept]) + members.credit(part);
        let is_lacking = self.must_start_together()
            && self.run.timed_out.is_none()
            && !self.parts().is_whole(PartId::ROOT, &has);
        let is_unbound = |uid: &Uid| {
            members.member(uid).is_some_and(|member| {
                matches!(member.state, MemberState::Waiting | MemberState::Held | MemberState::Assumed)
            })
        };
        self.run.failed_binds.retain(|uid, _| is_lacking && is_unbound(uid));
        self.run.failed_binds.values().min().copied()
    }

    /// Since when it has run with fewer members than its minimum.
    fn below_minimum_since(&mut self, now: SystemTime) -> Option<SystemTime> {
        // Nobody asked for an inferred minimum, and pods that started singly may do good work below it.
        let is_running = self.key.kind != GangKind::Owned && self.members.count(&[MemberState::Bound]) > 0;
        let is_short = is_running && self.must_start_together() && !self.has_templates() && !self.is_whole();
        self.run.below_minimum_since = is_short.then(|| self.run.below_minimum_since.unwrap_or(now));
        self.run.below_minimum_since
    }
}

impl State {
    /// Returns the time-out that has expired, if any, and sets the timer for the next.
    pub(crate) fn overdue(&mut self, id: GangId) -> Option<Overdue> {
        let (now, settings, gang) = (self.now, &self.settings.gangs, &mut self.gangs[id]);
        let after =
            |since: Option<SystemTime>, wait: Option<Duration>| Some(since? + wait?.min(LONGEST_DELAY));
        let (wait, style) = gang.timeout().unzip();
        let deadlines = [
            after(gang.binds_fail_since(), Some(settings.bind_timeout)),
            after(gang.below_minimum_since(now), settings.below_minimum_timeout),
            after(gang.run.short_of_nodes_since, wait),
        ];
        self.gangs.set_timer(id, deadlines.into_iter().flatten().filter(|due| *due > now).min());
        match deadlines.map(|due| due.is_some_and(|due| due <= now)) {
            [true, ..] => Some(Overdue::Binds),
            [_, true, _] => Some(Overdue::BelowMinimum),
            [.., true] => Some(Overdue::Nodes(style)),
            _ => None,
        }
    }

    /// Whether its queue, or its own placeholders, keep it waiting. That time does not count toward a time-out.
    pub(crate) fn is_timeout_suspended(&self, id: GangId) -> bool {
        let mut waiting = self.gangs[id].members.uids(&[MemberState::Gated, MemberState::Waiting]);
        let Some(application) = waiting.find_map(|uid| self.entry_of(uid)?.application()) else {
            return false;
        };
        let queue = self.ledger[application].queue;
        self.pause_reason(queue).is_some()
            || self.ledger.queues.obstacle(queue).is_some()
            || self.has_placeholders_of(application)
    }

    pub(crate) fn reset_gang_timeouts(&mut self, id: GangId) {
        let run = &mut self.gangs[id].run;
        (run.short_of_nodes_since, run.below_minimum_since) = (None, None);
        run.failed_binds.clear();
        self.gangs.set_timer(id, None);
    }

    pub(crate) fn set_gang_timer(&mut self, id: GangId, due: Option<SystemTime>) {
        self.gangs.set_timer(id, due);
    }

    pub(crate) fn end_run(&mut self, id: GangId) {
        self.gangs[id].run = Run::default();
    }

    pub(crate) fn set_timed_out(&mut self, id: GangId, style: Option<GangTimeout>) {
        (self.gangs[id].run.timed_out, self.gangs[id].has_new_terms) = (style, true);
    }
}
