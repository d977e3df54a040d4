//! Makes and removes the stand-ins that hold room for members which are yet to be created.

use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::model::{Name, PodSpec, Uid};
use bayplan_resources::ResourceName;

use crate::api::{LONGEST_DELAY, Membership, Submission, Template};
use crate::apply::Applier;
use crate::state::{GangId, HoldPurpose, MemberState, PodId, StandIn, Turnover};

impl Applier<'_> {
    /// Makes the stand-ins that a gang needs, and hands their room to the members that have come.
    pub(super) fn update_stand_ins(&mut self, id: GangId) {
        let Some(Turnover { newcomers, lost }) = self.state.take_turnover(id) else { return };
        let gang = &self.state.gangs()[id];
        if gang.has_templates() && !gang.has_had_room() {
            self.fill_roles(id);
        } else if !gang.has_templates() && gang.members.count(MemberState::PLACED) == 0 {
            // The run that lost them is over, and they must not count toward the next.
            let replacements: Vec<_> = gang.members.uids(MemberState::STAND_INS).cloned().collect();
            for uid in &replacements {
                self.remove_pod(uid);
            }
            self.state.update_members();
        } else if gang.members.count(MemberState::STAND_INS) > 0 {
            self.replace_stand_ins(id, &newcomers);
        }
        self.state.note_if_started(id);
        if !self.state.gangs()[id].has_templates() {
            for (member, node) in lost {
                self.await_replacement(id, member, &node);
            }
        }
        self.update_quota_reservation(id);
    }

    /// Gives up all the room that is held for a gang's members, present or not.
    pub(super) fn remove_stand_ins(&mut self, id: GangId) {
        let quota_reservation = self.state.replace_quota_reservation(id, None);
        let stand_ins: Vec<_> = self.state.gangs()[id]
            .members
            .uids(MemberState::STAND_INS)
            .cloned()
            .chain(quota_reservation)
            .collect();
        for uid in stand_ins {
            self.remove_pod(&uid);
        }
        for member in self.state.pending_members(id, &[MemberState::Held]) {
            self.release_hold_of(member);
        }
        self.state.update_members();
    }

    /// Makes each role up to its minimum.
    fn fill_roles(&mut self, id: GangId) {
        const REAL: &[MemberState] =
            &[MemberState::Waiting, MemberState::Held, MemberState::Assumed, MemberState::Bound];
        let gang = &self.state.gangs()[id];
        let first = gang
            .members
            .uids(REAL)
            .filter_map(|uid| self.state.submission_of(uid))
            .min_by_key(|member| member.pod.created);
        let Some((spec, first)) =
            gang.spec().filter(|_| gang.obstacle().is_none()).cloned().zip(first.cloned())
        else {
            return self.remove_stand_ins(id);
        };
        for (name, role) in spec.root.named_parts() {
            let Some(Template { shape, labels }) = &role.template else { continue };
            let gang = &self.state.gangs()[id];
            let Some(part) = gang.parts().nested([name.clone()]) else { continue };
            let wanted = (role.min_members as usize)
                .saturating_sub(gang.parts()[part].count(REAL) + gang.members.credit(part));
            let made = gang.parts()[part].count(MemberState::STAND_INS);
            if made > wanted {
                let surplus: Vec<_> =
                    gang.parts()[part].uids(MemberState::STAND_INS).take(made - wanted).cloned().collect();
                for uid in &surplus {
                    self.remove_pod(uid);
                }
            }
            let membership = first.gang.as_deref().map(|membership| {
                Arc::new(Membership { role: Some(name.clone()), rank: None, ..membership.clone() })
            });
            for _ in made..wanted {
                let mut submission = Submission { gang: membership.clone(), ..first.clone() };
                let pod = Arc::make_mut(&mut submission.pod);
                (pod.shape, pod.labels, pod.controller) = (shape.clone(), labels.clone(), None);
                self.make_stand_in(submission, StandIn::Template);
            }
        }
        self.state.update_members();
    }

    /// Has each newcomer take the place of a stand-in of its part, and of its rank if there is one.
    fn replace_stand_ins(&mut self, id: GangId, newcomers: &[Uid]) {
        for uid in newcomers {
            let members = &self.state.gangs()[id].members;
            let Some((member, membership)) = self.state.pending().id(uid).zip(members.membership(uid)) else {
                continue;
            };
            let is_for_it = |stand_in: &&Uid| {
                let is_template = self
                    .state
                    .pending()
                    .id(stand_in)
                    .is_some_and(|id| self.state.pending()[id].stand_in == Some(StandIn::Template));
                if is_template {
                    members.declared_part_of(stand_in) == members.declared_part_of(uid)
                } else {
                    members.part_of(stand_in) == members.part_of(uid)
                        && members
                            .membership(stand_in)
                            .is_some_and(|other| other.controller == membership.controller)
                }
            };
            let has_other_rank = |stand_in: &&Uid| {
                members
                    .membership(stand_in)
                    .is_some_and(|other| other.rank.is_some() && other.rank != membership.rank)
            };
            let stand_ins = || members.uids(&[MemberState::Kept, MemberState::Vacant]).filter(is_for_it);
            let Some(stand_in) =
                stand_ins().find(|uid| !has_other_rank(uid)).or_else(|| stand_ins().next()).cloned()
            else {
                continue;
            };
            if let Some(node) =
                self.state.pending().id(&stand_in).and_then(|id| self.state.room_of(id)).cloned()
            {
                self.withdraw(member);
                self.hold_room(member, &node);
                self.enqueue(member);
            }
            self.remove_pod(&stand_in);
            self.state.update_members();
        }
    }

    /// Holds a lost member's room for a while, if the gang cannot do without it and nobody waits to take it.
    fn await_replacement(&mut self, id: GangId, member: Submission, node: &Name) {
        let grace = self.state.settings().gangs.replacement_grace.min(LONGEST_DELAY);
        if self.state.has_vacancy_for(id, &member)
            && !grace.is_zero()
            && !self.state.gangs().ended.get(&member.pod.uid).is_some_and(|end| end.has_succeeded)
        {
            let Some(stand_in) = self.make_stand_in(member, StandIn::Replacement) else { return };
            self.withdraw(stand_in);
            self.state.set_pod_timer(stand_in, Some(self.state.now() + grace));
            self.hold_room(stand_in, node);
            self.remove_if_idle(stand_in);
            self.state.update_members();
        }
    }

    /// Drops a replacement's stand-in that has no room.
    pub(crate) fn remove_if_idle(&mut self, id: PodId) {
        let pending = &self.state.pending()[id];
        if pending.stand_in == Some(StandIn::Replacement) && pending.hold.is_none() {
            self.remove_pod(&pending.pod().uid.clone());
        }
    }

    fn update_quota_reservation(&mut self, id: GangId) {
        let gang = &self.state.gangs()[id];
        let running = gang.members.uids(MemberState::PLACED).next().filter(|_| gang.declared.is_some());
        let is_limited = running
            .and_then(|uid| self.state.entry_of(uid)?.application())
            .is_some_and(|application| !self.state.ledger()[application].quotas.is_empty());
        let member = running.and_then(|uid| self.state.submission_of(uid)).cloned();
        let mut size = self.state.remainder(id);
        size.retain(|name| *name != ResourceName::PODS);
        if member.is_some() && size.is_zero() {
            self.state.stop_keeping_nodes(id);
        }
        let keeps_nodes = self.state.gangs()[id].keeps_nodes() && self.state.settings().brakes.holds;
        let (gang, model) = (&self.state.gangs()[id], member.as_ref().filter(|_| is_limited || keeps_nodes));
        let mut spec = PodSpec::default();
        let wanted = model.filter(|_| !size.is_zero()).map(|model| {
            (spec.requests, spec.scheduler_name) = (size.into(), model.pod.shape.scheduler_name.clone());
            spec.priority = model.pod.shape.priority;
            let mut submission = model.clone();
            Arc::make_mut(&mut submission.pod).shape = spec.into();
            submission
        });
        let present = gang
            .quota_reservation
            .as_ref()
            .and_then(|uid| self.state.pending().id(uid))
            .map(|id| &self.state.pending()[id]);
        if present.filter(|present| present.hold.is_some()).map(|present| &present.pod().shape)
            == wanted.as_ref().map(|wanted| &wanted.pod.shape)
        {
            return;
        }
        let former = present.and_then(|present| Some(present.hold?.0));
        // The new one first, so that the room is never free in between.
        let quota_reservation =
            wanted.and_then(|submission| self.make_stand_in(submission, StandIn::QuotaReservation));
        if let Some(quota_reservation) = quota_reservation {
            self.withdraw(quota_reservation);
            self.hold(HoldPurpose::QuotaReservation, &[(quota_reservation, None)], &[]);
            let hold = self.state.pending()[quota_reservation].hold.filter(|_| keeps_nodes);
            if let Some(((hold, _), member)) = hold.zip(model) {
                self.state.keep_on_nodes(hold, former, &member.pod.shape);

                self.await_members(quota_reservation);
            }
        }
        let uid = quota_reservation.map(|id| self.state.pending()[id].pod().uid.clone());
        if let Some(former) = self.state.replace_quota_reservation(id, uid) {
            self.remove_pod(&former);
        }
    }

    fn await_members(&mut self, quota_reservation: PodId) {
        let wait =
            self.state.settings().reservations.lapse_after.clamp(Duration::from_secs(1), LONGEST_DELAY);
        self.state.set_pod_timer(quota_reservation, Some(self.state.now() + wait));
    }

    /// Removes a stand-in whose time is up. Room on nodes stays kept for as long as a member waits for it.
    pub(in crate::apply) fn stand_in_timer_due(&mut self, id: PodId) {
        let pending = &self.state.pending()[id];
        let uid = pending.pod().uid.clone();
        let admitted = self
            .state
            .gangs()
            .of(&pending.submission)
            .filter(|_| pending.stand_in == Some(StandIn::QuotaReservation));
        if let Some(gang) = admitted {
            if self.state.gangs()[gang].members.count(&[MemberState::Waiting]) > 0 {
                return self.await_members(id);
            }
            self.state.stop_keeping_nodes(gang);
            self.release_hold_of(id);
            return self.update_quota_reservation(gang);
        }
        self.remove_pod(&uid);
    }

    fn make_stand_in(&mut self, model: Submission, kind: StandIn) -> Option<PodId> {
        let id = self.state.add_stand_in(model, kind)?;
        self.admit(id);
        Some(id)
    }
}
