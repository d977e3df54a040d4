//! Says how a declared gang is doing.

use super::admission::Admission;
use super::members::MemberState;
use super::{Gang, GangId};
use crate::api::{GangPhase, GangStatus};
use crate::state::State;

impl Gang {
    /// `None` unless it is declared, and its admission has been decided.
    fn status(&self) -> Option<GangStatus> {
        let minimum = self.declared.as_ref()?.spec.root.least_members().max(1);
        let [running, succeeded, failed] = [MemberState::Bound, MemberState::Succeeded, MemberState::Failed]
            .map(|state| self.members.count(None, &[state]));
        let has_begun = running + succeeded + failed >= minimum;
        let (phase, message) = match &self.admission {
            _ if has_begun && self.members.count(None, MemberState::LIVE) == 0 => {
                (GangPhase::Completed, None)
            }
            _ if has_begun && running > 0 => (GangPhase::Running, None),
            Admission::Admitted => (GangPhase::Admitted, self.message.clone()),
            Admission::Waiting(blocker) => (GangPhase::Pending, Some(blocker.as_ref()?.1.clone())),
        };
        Some(GangStatus { gang: self.key.clone(), phase, running, succeeded, failed, message })
    }
}

impl State {
    /// Whether the loop may publish a declared gang's status, and hold room for it.
    pub(super) fn is_ours(&self, id: GangId) -> bool {
        let gang = &self.gangs[id];
        let name = gang.declared.as_ref().and_then(|declared| declared.scheduler_name.as_ref());
        !gang.members.is_empty() || name.is_some_and(|name| self.profile_for(name).is_some())
    }

    /// A gang's status, if that is yet to be published.
    pub(crate) fn take_new_status(&mut self, id: GangId) -> Option<GangStatus> {
        let status = self.gangs[id].status().filter(|_| self.is_ours(id))?;
        let former = self.gangs[id].published.replace(status.clone());
        (former.as_ref() != Some(&status)).then_some(status)
    }
}
