//! Says how a declared gang is doing.

use super::{Entrance, Gang, GangId, GangPhase, GangStatus, State};
use crate::{Action, Scheduler};

impl Gang {
    /// `None` unless it is declared, and its admission has been decided.
    fn status(&self) -> Option<GangStatus> {
        let minimum = (self.declared.as_ref()?.spec.min_members as usize).max(1);
        let [running, succeeded, failed] =
            [State::Bound, State::Succeeded, State::Failed].map(|state| self.roster.count(None, &[state]));
        let has_begun = running + succeeded + failed >= minimum;
        let (phase, message) = match &self.entrance {
            _ if has_begun && self.roster.count(None, State::LIVE) == 0 => (GangPhase::Completed, None),
            _ if has_begun && running > 0 => (GangPhase::Running, None),
            Entrance::Inside => (GangPhase::Admitted, self.message.clone()),
            Entrance::Outside(objection) => (GangPhase::Pending, Some(objection.as_ref()?.1.clone())),
        };
        Some(GangStatus { gang: self.key.clone(), phase, running, succeeded, failed, message })
    }
}

impl Scheduler {
    pub(super) fn publish(&mut self, id: GangId) {
        let status = self.gangs[id].status().filter(|_| self.is_ours(id));
        if status.is_some() && status != self.gangs[id].published {
            self.gangs[id].published.clone_from(&status);
            self.actions.extend(status.map(Action::GangStatus));
        }
    }

    /// Whether the loop may speak for a declared gang, and hold room for it.
    pub(super) fn is_ours(&self, id: GangId) -> bool {
        let gang = &self.gangs[id];
        let name = gang.declared.as_ref().and_then(|declared| declared.scheduler_name.as_ref());
        !gang.roster.is_empty() || name.is_some_and(|name| self.profile_for(name).is_some())
    }
}
