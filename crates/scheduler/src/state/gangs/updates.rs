//! Keeps the gangs' members in step with what the loop knows of each pod.

use std::sync::Arc;

use bayplan_framework::model::Uid;
use smallvec::SmallVec;

use super::members::{Member, MemberState};
use super::stand_ins::StandIn;
use super::{EndedMember, GangId};
use crate::state::State;
use crate::state::ledger::Counting;
use crate::state::pods::{Pending, Phase, Stage};

impl State {
    /// Updates the members for the pods that have been touched, and marks their gangs for review.
    pub(crate) fn update_members(&mut self) {
        for uid in std::mem::take(&mut self.gangs.touched) {
            let member = self.member(&uid);
            let new = member.as_ref().map(|member| self.gangs.nesting.top(&member.membership.gang).clone());
            let new = new.map(|key| self.gangs.open(&key));
            let old = match new {
                Some(id) => self.gangs.member_of.insert(uid.clone(), id),
                None => self.gangs.member_of.remove(&uid),
            };
            if let Some(old) = old.filter(|old| Some(*old) != new) {
                self.set_member(old, &uid, None);
            }
            if let Some(new) = new {
                self.set_member(new, &uid, member);
            }
        }
    }

    fn set_member(&mut self, id: GangId, uid: &Uid, member: Option<Member>) {
        let gang = &mut self.gangs[id];
        let summarize = |member: &Member, part| (member.state, Arc::clone(&member.membership), part);
        let former_part = gang.members.part_of(uid);
        let former_lineage: SmallVec<[_; 4]> = gang.parts().lineage(former_part).collect();
        let old = gang.members.set(uid, member).map(|(member, part)| summarize(&member, part));
        let part = gang.members.part_of(uid);
        let new = gang.members.member(uid).map(|member| summarize(member, part));
        if old == new {
            return;
        }
        gang.is_rearranged |= old.is_some() && new.is_some() && part != former_part;
        let [old, new] = [old, new].map(|summary| summary.map(|(state, ..)| state));
        if new == Some(MemberState::Waiting) && matches!(old, None | Some(MemberState::Gated)) {
            gang.newcomers.push(uid.clone());
        }
        if (old, new) != (Some(MemberState::Assumed), Some(MemberState::Bound)) {
            gang.changed_parts.extend(gang.members.parts().lineage(part).chain(former_lineage));
        }
        self.gangs.to_review.insert(id);
    }

    /// A pod's part in a gang, if it is the loop's to schedule.
    pub(crate) fn member(&self, uid: &Uid) -> Option<Member> {
        let (submission, state) = if let Some(id) = self.pods.pending.id(uid) {
            (&self.pods.pending[id].submission, self.state_of(&self.pods.pending[id])?)
        } else if let Some(submission) = self.pods.bound.get(uid).map(|bound| &bound.submission) {
            self.profile_for(&submission.pod.shape.scheduler_name)?;
            (
                submission,
                if submission.pod.is_terminating() { MemberState::Leaving } else { MemberState::Bound },
            )
        } else {
            let EndedMember { membership, scheduler_name, labels, has_succeeded } =
                self.gangs.ended.get(uid)?;
            self.profile_for(scheduler_name)?;
            let state = if *has_succeeded { MemberState::Succeeded } else { MemberState::Failed };
            let (membership, role) = (Arc::clone(membership), self.gangs.role_of(membership));
            return Some(Member { membership, state, size: None, role, labels: labels.clone() });
        };
        let size = (MemberState::WITH_ROOM.contains(&state) || MemberState::READY.contains(&state))
            .then(|| Arc::clone(submission.pod.shape.requests.charged()));
        let membership = Arc::clone(submission.gang.as_ref()?);
        let (role, labels) = (self.gangs.role_of(&membership), submission.pod.labels.clone());
        Some(Member { membership, state, size, role, labels })
    }

    /// `None` for a quota reservation's stand-in, which is no member.
    fn state_of(&self, pending: &Pending) -> Option<MemberState> {
        let has_room = self.holds.has_room(pending);
        let is_gated =
            pending.entry.account.as_ref().is_none_or(|account| account.counting == Counting::Gated);
        Some(match (pending.stand_in, &pending.phase) {
            (Some(StandIn::QuotaReservation), _) => return None,
            (Some(_), _) if has_room => MemberState::Kept,
            (Some(_), _) => MemberState::Vacant,
            (_, Phase::Assumed(_)) if pending.pod().is_terminating() => MemberState::Leaving,
            (_, Phase::Assumed(assumed)) if matches!(assumed.stage, Stage::Confirming) => MemberState::Bound,
            (_, Phase::Assumed(_)) => MemberState::Assumed,
            _ if has_room => MemberState::Held,
            _ if is_gated => MemberState::Gated,
            _ => MemberState::Waiting,
        })
    }
}
