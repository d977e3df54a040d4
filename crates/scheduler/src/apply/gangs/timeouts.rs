//! Ends what has gone on for too long: failing binds, a run below the minimum, a wait for nodes.

use std::sync::Arc;

use bayplan_framework::model::Name;

use crate::api::{Action, EvictionCause, GangTimeout};
use crate::apply::Applier;
use crate::state::{GangId, MemberState, Overdue};

impl Applier<'_> {
    fn end_gang(&mut self, id: GangId, cause: &str) {
        let brake = self.state.brake();
        if let Some(brake) = brake.filter(|brake| brake.stops_planning()) {
            return self.state.set_gang_timer(id, brake.lifts_at());
        }
        let gang = &self.state.gangs()[id];
        let message = Name::from(format!("Evicted with the rest of gang {}, because {cause}", gang.key));
        for uid in gang.members.uids(MemberState::PLACED).cloned().collect::<Vec<_>>() {
            self.evict(&uid, None, EvictionCause::GangTimeout, message.clone());
        }
        if brake.is_none() {
            self.state.end_run(id);
            self.remove_stand_ins(id);
        }
    }

    fn time_out(&mut self, id: GangId, style: Option<GangTimeout>) {
        self.state.set_timed_out(id, style);
        self.remove_stand_ins(id);
        let first = self.state.pending_members(id, &[MemberState::Waiting]).into_iter().next();
        if let Some(application) = first.and_then(|id| self.state.pending()[id].entry.application()) {
            let shared = &self.state.ledger()[application].shared;
            match style {
                Some(GangTimeout::Hard) => shared.fail("its gang timed out".to_owned(), self.state.now()),
                _ => shared.resume(self.state.now()),
            }
        }
    }

    fn fail_members(&mut self, id: GangId) {
        let message = Name::from(format!(
            "gang {} found no room for all its members in time",
            self.state.gangs()[id].key
        ));
        for id in self.state.pending_members(id, &[MemberState::Waiting]) {
            self.release_hold_of(id);
            if !std::mem::replace(&mut self.state.attempts_mut(id).is_failed, true) {
                self.outbox.actions.push(Action::Fail {
                    pod: Arc::clone(self.state.pending()[id].pod()),
                    message: message.clone(),
                });
            }
        }
    }

    /// Acts on the time-out that is due.
    pub(super) fn check_timeouts(&mut self, id: GangId) {
        if self.state.is_timeout_suspended(id) {
            return self.state.reset_gang_timeouts(id);
        }
        match self.state.overdue(id) {
            Some(Overdue::Binds) => self.end_gang(id, "the binds of its other members kept failing"),
            Some(Overdue::BelowMinimum) => self.end_gang(id, "it has been below its minimum for too long"),
            Some(Overdue::Nodes(style)) => self.time_out(id, style),
            None => {}
        }
        if self.state.gangs()[id].has_failed() {
            self.fail_members(id);
        }
    }
}
