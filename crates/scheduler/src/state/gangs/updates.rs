//! Keeps the gangs' members in step with what the loop knows of each pod.

use std::sync::Arc;

use bayplan_framework::model::Uid;

use super::GangId;
use super::members::{Member, MemberState};
use super::stand_ins::StandIn;
use crate::state::State;
use crate::state::ledger::Counting;
use crate::state::pods::{Pending, Phase, Stage};

impl State {
    /// Updates the members for the pods that have been touched, and marks their gangs for review.
    pub(crate) fn update_members(&mut self) {
        for uid in std::mem::take(&mut self.gangs.touched) {
            let member = self.member(&uid);
            let new = member.as_ref().map(|member| self.gangs.open(&member.membership.gang));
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
        let summarize = |member: &Member| (member.state, Arc::clone(&member.membership));
        let new = member.as_ref().map(summarize);
        let old = gang.members.set(uid, member).as_ref().map(summarize);
        if old == new {
            return;
        }
        let [old, new] = [old, new].map(|summary| summary.map(|(state, _)| state));
        if new == Some(MemberState::Waiting) && matches!(old, None | Some(MemberState::Gated)) {
            gang.newcomers.push(uid.clone());
        }
        gang.has_new_members |= (old, new) != (Some(MemberState::Assumed), Some(MemberState::Bound));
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
            let (membership, scheduler_name, has_succeeded) = self.gangs.ended.get(uid)?;
            self.profile_for(scheduler_name)?;
            let state = if *has_succeeded { MemberState::Succeeded } else { MemberState::Failed };
            return Some(Member { membership: Arc::clone(membership), state, size: None });
        };
        let size = (MemberState::WITH_ROOM.contains(&state) || MemberState::READY.contains(&state))
            .then(|| Arc::clone(submission.pod.shape.requests.charged()));
        Some(Member { membership: Arc::clone(submission.gang.as_ref()?), state, size })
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
