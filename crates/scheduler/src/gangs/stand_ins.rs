//! The pods that the loop makes up, to hold room for those that are yet to be created.

use std::sync::Arc;

use bayplan_framework::model::{Name, Pod, PodSpec, Uid};
use bayplan_resources::{Amount, ResourceName};

use super::{GangId, Membership, State, Template};
use crate::holds::Purpose;
use crate::ledger::Entry;
use crate::record::PodId;
use crate::settings::LONGEST_DELAY;
use crate::{Scheduler, Submission};

/// What a made-up pod is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StandIn {
    /// A member that its role's template describes.
    Template,
    /// The replacement of a lost member, until the pod's timer is due.
    Replacement,
    /// What the gang was admitted with and has not taken. It holds quota alone.
    Earmark,
}

impl Scheduler {
    /// Makes the stand-ins that a gang needs, and hands their room to the members that have come.
    pub(super) fn staff(&mut self, id: GangId) {
        let gang = &mut self.gangs[id];
        let (newcomers, lost) = (std::mem::take(&mut gang.newcomers), std::mem::take(&mut gang.lost));
        if gang.run.timed_out.is_some() {
            return;
        }
        let has_room = gang.run.has_started || gang.roster.count(None, &[State::Kept]) > 0;
        if gang.has_templates() && !has_room {
            self.fill_roles(id);
        } else if !gang.has_templates() && gang.roster.count(None, State::PLACED) == 0 {
            // The run that lost them is over, and they must not count toward the next.
            let replacements: Vec<_> = gang.roster.uids(State::STAND_INS).cloned().collect();
            for uid in &replacements {
                self.remove_pod(uid);
            }
            self.enrol_touched();
        } else if gang.roster.count(None, State::STAND_INS) > 0 {
            self.relieve_stand_ins(id, &newcomers);
        }
        let gang = &mut self.gangs[id];
        gang.run.has_started |= gang.roster.count(None, State::SEATED) > 0;
        if !gang.has_templates() {
            for (member, node) in lost {
                self.await_replacement(id, member, &node);
            }
        }
        self.keep_earmark(id);
    }

    /// Gives up all the room that is held for a gang's members, present or not.
    pub(super) fn dismiss_stand_ins(&mut self, id: GangId) {
        let gang = &mut self.gangs[id];
        let stand_ins: Vec<_> =
            gang.roster.uids(State::STAND_INS).cloned().chain(gang.earmark.take()).collect();
        for uid in stand_ins {
            self.remove_pod(&uid);
        }
        for member in self.pending_members(id, &[State::Held]) {
            self.release_holding_of(member);
        }
        self.enrol_touched();
    }

    /// Makes each role up to its minimum.
    fn fill_roles(&mut self, id: GangId) {
        const REAL: &[State] = &[State::Waiting, State::Held, State::Assumed, State::Bound];
        let gang = &self.gangs[id];
        let first = gang
            .roster
            .uids(REAL)
            .filter_map(|uid| self.submission_of(uid))
            .min_by_key(|own| own.pod.created);
        let Some((spec, first)) =
            gang.spec.clone().filter(|own| !own.has_too_many_stand_ins()).zip(first.cloned())
        else {
            return self.dismiss_stand_ins(id);
        };
        for (name, role) in &spec.roles {
            let Some(Template { shape, labels }) = &role.template else { continue };
            let roster = &self.gangs[id].roster;
            let wanted = (role.min_members as usize)
                .saturating_sub(roster.count(Some(name), REAL) + roster.credit(Some(name)));
            let made = roster.count(Some(name), State::STAND_INS);
            if made > wanted {
                let is_of_role =
                    |uid: &&Uid| roster.member(uid).is_some_and(|own| own.membership.role_name() == *name);
                let surplus: Vec<_> =
                    roster.uids(State::STAND_INS).filter(is_of_role).take(made - wanted).cloned().collect();
                for uid in &surplus {
                    self.remove_pod(uid);
                }
            }
            let membership = first
                .gang
                .as_deref()
                .map(|own| Arc::new(Membership { role: Some(name.clone()), ..own.clone() }));
            for _ in made..wanted {
                let mut submission = Submission { gang: membership.clone(), ..first.clone() };
                let pod = Arc::make_mut(&mut submission.pod);
                (pod.shape, pod.labels, pod.controller) = (shape.clone(), labels.clone(), None);
                self.make_stand_in(submission, StandIn::Template);
            }
        }
        self.enrol_touched();
    }

    /// Has each newcomer take the place of a stand-in of its role.
    fn relieve_stand_ins(&mut self, id: GangId, newcomers: &[Uid]) {
        for uid in newcomers {
            let roster = &self.gangs[id].roster;
            let Some((member, own)) = self.pending.id(uid).zip(roster.member(uid)) else { continue };
            let is_for_it = |stand_in: &&Uid| {
                let is_template = self
                    .pending
                    .id(stand_in)
                    .is_some_and(|id| self.pending[id].stand_in == Some(StandIn::Template));
                roster.member(stand_in).is_some_and(|other| {
                    other.membership.role_name() == own.membership.role_name()
                        && (is_template || other.membership.controller == own.membership.controller)
                })
            };
            let Some(stand_in) = roster.uids(&[State::Kept, State::Vacant]).find(is_for_it).cloned() else {
                continue;
            };
            if let Some(node) = self.pending.id(&stand_in).and_then(|id| self.room_of(id)).cloned() {
                self.withdraw(member);
                self.hold_room(member, &node);
                self.enqueue(member);
            }
            self.remove_pod(&stand_in);
            self.enrol_touched();
        }
    }

    /// Holds a lost member's room for a while, if the gang cannot do without it and nobody waits to take it.
    fn await_replacement(&mut self, id: GangId, member: Submission, node: &Name) {
        let (gang, grace) = (&self.gangs[id], self.settings.gangs.replacement_grace.min(LONGEST_DELAY));
        let is_needed = gang.roster.count(None, State::PLACED) > 0 && self.vacancies(id) > 0;
        if is_needed && !grace.is_zero() && !self.gangs.ended.get(&member.pod.uid).is_some_and(|end| end.2) {
            let Some(stand_in) = self.make_stand_in(member, StandIn::Replacement) else { return };
            self.withdraw(stand_in);
            self.pending.set_timer(stand_in, Some(self.now + grace));
            self.hold_room(stand_in, node);
            self.dismiss_if_idle(stand_in);
            self.enrol_touched();
        }
    }

    /// Drops a replacement's stand-in that has no room.
    pub(crate) fn dismiss_if_idle(&mut self, id: PodId) {
        let pending = &self.pending[id];
        if pending.stand_in == Some(StandIn::Replacement) && pending.holding.is_none() {
            self.remove_pod(&pending.pod().uid.clone());
        }
    }

    fn keep_earmark(&mut self, id: GangId) {
        let gang = &self.gangs[id];
        let running = gang.roster.uids(State::PLACED).next().filter(|_| gang.declared.is_some());
        let is_limited = |uid: &&Uid| {
            self.entry_of(uid)
                .and_then(Entry::application)
                .is_some_and(|own| !self.ledger[own].quotas.is_empty())
        };
        let model = running.filter(is_limited).and_then(|uid| self.submission_of(uid));
        let mut size = model.map_or_else(Amount::new, |_| self.remainder(id));
        size.retain(|name| *name != ResourceName::PODS);
        let mut spec = PodSpec::default();
        let wanted = model.filter(|_| !size.is_zero()).map(|model| {
            (spec.requests, spec.scheduler_name) = (size.into(), model.pod.shape.scheduler_name.clone());
            let mut submission = model.clone();
            Arc::make_mut(&mut submission.pod).shape = spec.into();
            submission
        });
        let present = gang.earmark.as_ref().and_then(|uid| self.pending.id(uid)).map(|id| &self.pending[id]);
        if present.filter(|own| own.holding.is_some()).map(|own| &own.pod().shape)
            == wanted.as_ref().map(|own| &own.pod.shape)
        {
            return;
        }
        // The new one first, so that the quota is never free in between.
        let earmark = wanted.and_then(|submission| self.make_stand_in(submission, StandIn::Earmark));
        if let Some(earmark) = earmark {
            self.withdraw(earmark);
            self.hold(Purpose::Earmark, &[(earmark, None)], &[]);
        }
        let uid = earmark.map(|id| self.pending[id].pod().uid.clone());
        if let Some(former) = std::mem::replace(&mut self.gangs[id].earmark, uid) {
            self.remove_pod(&former);
        }
    }

    fn make_stand_in(&mut self, model: Submission, kind: StandIn) -> Option<PodId> {
        self.gangs.stand_ins_made += 1;
        let (serial, pod) = (self.gangs.stand_ins_made, &model.pod);
        // No real UID or name has a space.
        let name = format!("stand-in {serial:08}");
        let mut own = Pod::new(name.as_str(), pod.namespace.clone(), name.as_str(), pod.shape.clone());
        (own.created, own.labels) = (pod.created, pod.labels.clone());
        let id = self.add_pending(Submission {
            pod: Arc::new(own),
            charge: None,
            grace_ends: None,
            owner_pod: None,
            ..model
        })?;
        self.pending[id].stand_in = Some(kind);
        self.intake.pods.remove(name.as_str());
        self.admit(id);
        Some(id)
    }
}
