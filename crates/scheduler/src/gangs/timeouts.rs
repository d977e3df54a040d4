//! Ends what has gone on for too long: failing binds, a run below the minimum, a wait for nodes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Uid};

use super::{Gang, GangId, GangTimeout, Run, State};
use crate::settings::LONGEST_DELAY;
use crate::{Action, EvictionCause, Scheduler};

impl Gang {
    /// Whether it has a time-out for which the clock has not started.
    pub(crate) fn awaits_clock(&self) -> bool {
        self.timeout().is_some() && self.run.short_of_nodes_since.is_none()
    }

    /// What becomes of it if nodes stay short, while that can still happen.
    fn timeout(&self) -> Option<(Duration, GangTimeout)> {
        let is_open = self.run.timed_out.is_none() && self.roster.count(None, State::PLACED) == 0;
        self.spec.as_ref()?.timeout.filter(|_| is_open)
    }

    /// Since when it has lacked a member whose binds fail.
    fn binds_fail_since(&mut self) -> Option<SystemTime> {
        let roster = &self.roster;
        let is_met = |(role, minimum)| {
            roster.count(role, &[State::Bound, State::Kept]) + roster.credit(role) >= minimum
        };
        let is_lacking = self.is_demanding() && self.run.timed_out.is_none() && !self.minimums().all(is_met);
        let is_unbound = |uid: &Uid| {
            roster
                .member(uid)
                .is_some_and(|own| matches!(own.state, State::Waiting | State::Held | State::Assumed))
        };
        self.run.failed_binds.retain(|uid, _| is_lacking && is_unbound(uid));
        self.run.failed_binds.values().min().copied()
    }

    fn below_minimum_since(&mut self, now: SystemTime) -> Option<SystemTime> {
        let is_running = self.roster.count(None, &[State::Bound]) > 0;
        let is_short = is_running && self.is_demanding() && !self.has_templates() && !self.is_whole();
        self.run.below_minimum_since = is_short.then(|| self.run.below_minimum_since.unwrap_or(now));
        self.run.below_minimum_since
    }
}

impl Scheduler {
    /// Acts on the time-out that is due, and sets the timer for those that are not yet.
    pub(super) fn watch_time(&mut self, id: GangId) {
        if self.is_kept_back(id) {
            let run = &mut self.gangs[id].run;
            (run.short_of_nodes_since, run.below_minimum_since) = (None, None);
            run.failed_binds.clear();
            return self.gangs.set_timer(id, None);
        }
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
            [true, ..] => self.end_gang(id, "the binds of its other members kept failing"),
            [_, true, _] => self.end_gang(id, "it has been below its minimum for too long"),
            [.., true] => self.time_out(id, style),
            _ => {}
        }
        if self.gangs[id].run.timed_out == Some(GangTimeout::Hard) {
            self.fail_members(id);
        }
    }

    /// Whether its queue, or its own placeholders, keep it waiting. That time is not held against it.
    fn is_kept_back(&self, id: GangId) -> bool {
        let mut waiting = self.gangs[id].roster.uids(&[State::Gated, State::Waiting]);
        let Some(application) = waiting.find_map(|uid| self.entry_of(uid)?.application()) else {
            return false;
        };
        let queue = self.ledger[application].queue;
        self.pause_of(queue).is_some()
            || self.ledger.queues.obstacle(queue).is_some()
            || self.has_placeholders_of(application)
    }

    fn end_gang(&mut self, id: GangId, cause: &str) {
        let brake = self.brake();
        if let Some(brake) = brake.filter(|brake| brake.stops_planning()) {
            return self.gangs.set_timer(id, brake.lifts_at());
        }
        let gang = &self.gangs[id];
        let message = Name::from(format!("Evicted with the rest of gang {}, because {cause}", gang.key));
        for uid in gang.roster.uids(State::PLACED).cloned().collect::<Vec<_>>() {
            self.evict(&uid, None, EvictionCause::GangTimeout, message.clone());
        }
        if brake.is_none() {
            self.gangs[id].run = Run::default();
            self.dismiss_stand_ins(id);
        }
    }

    fn time_out(&mut self, id: GangId, style: Option<GangTimeout>) {
        (self.gangs[id].run.timed_out, self.gangs[id].has_new_roster) = (style, true);
        self.dismiss_stand_ins(id);
        let first = self.pending_members(id, &[State::Waiting]).into_iter().next();
        if let Some(application) = first.and_then(|id| self.pending[id].entry.application()) {
            let shared = &self.ledger[application].shared;
            match style {
                Some(GangTimeout::Hard) => shared.fail("its gang timed out".to_owned(), self.now),
                _ => shared.resume(self.now),
            }
        }
    }

    fn fail_members(&mut self, id: GangId) {
        let message =
            Name::from(format!("gang {} found no room for all its members in time", self.gangs[id].key));
        for id in self.pending_members(id, &[State::Waiting]) {
            self.release_holding_of(id);
            if !std::mem::replace(&mut self.pending[id].is_failed, true) {
                self.actions
                    .push(Action::Fail { pod: Arc::clone(self.pending[id].pod()), message: message.clone() });
            }
        }
    }
}
