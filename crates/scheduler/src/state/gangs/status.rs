//! Says how a declared gang is doing.

use super::admission::Admission;
use super::members::MemberState;
use super::{Gang, GangId, PartId};
use crate::api::{GangKey, GangPhase, GangStatus};
use crate::state::State;

impl Gang {
    /// The status of the gang itself, or of the gang `key` that is its `part`. `None` unless it is declared, and its
    /// admission has been decided.
    fn status(&self, key: GangKey, part: PartId) -> Option<GangStatus> {
        self.declared.as_ref()?;
        let minimum = self.parts().missing(part, &|_| 0).max(1);
        let [running, succeeded, failed] = [MemberState::Bound, MemberState::Succeeded, MemberState::Failed]
            .map(|state| self.members.count_in(part, &[state]));
        let has_begun = running + succeeded + failed >= minimum;
        let (phase, message) = match &self.admission {
            _ if has_begun && self.members.count_in(part, MemberState::LIVE) == 0 => {
                (GangPhase::Completed, None)
            }
            _ if has_begun && running > 0 => (GangPhase::Running, None),
            Admission::Admitted => (GangPhase::Admitted, self.message.clone()),
            Admission::Waiting(blocker) => (GangPhase::Pending, Some(blocker.as_ref()?.1.clone())),
        };
        Some(GangStatus { gang: key, phase, running, succeeded, failed, message })
    }
}

impl State {
    /// Whether the loop may publish a declared gang's status, and hold room for it.
    pub(super) fn is_ours(&self, id: GangId) -> bool {
        let gang = &self.gangs[id];
        let name = gang.declared.as_ref().and_then(|declared| declared.scheduler_name.as_ref());
        !gang.members.is_empty() || name.is_some_and(|name| self.profile_for(name).is_some())
    }

    /// The statuses of a gang, and of the gangs within it, that are yet to be published.
    pub(crate) fn take_new_statuses(&mut self, id: GangId) -> Vec<GangStatus> {
        let gang = &self.gangs[id];
        if gang.declared.is_none() || !self.is_ours(id) {
            return Vec::new();
        }
        let status = |key: GangKey| {
            let part = if key == gang.key {
                Some(PartId::ROOT)
            } else {
                gang.parts().nested(self.gangs.nesting.path(&key))
            };
            Some((key.clone(), gang.status(key, part?)?))
        };
        let statuses = self.gangs.nesting.family(&gang.key).into_iter().filter_map(status).collect();
        let former = std::mem::replace(&mut self.gangs[id].published, statuses);
        let is_new = |status: &&GangStatus| former.get(&status.gang) != Some(status);
        self.gangs[id].published.values().filter(is_new).cloned().collect()
    }
}
