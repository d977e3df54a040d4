//! Keeps each gang in step with its members: its roster, its place in the line, its timers and its status.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Uid};

use super::roster::Member;
use super::{
    DeclaredGang, Entrance, GangId, GangKey, GangPhase, GangStatus, GangTimeout, Run, StandIn, State,
};
use crate::ledger::Stance;
use crate::record::{Phase, PodId, Stage};
use crate::settings::LONGEST_DELAY;
use crate::{Action, EvictionCause, Scheduler};

impl Scheduler {
    pub(crate) fn declare_gang(&mut self, key: &GangKey, declared: Option<Arc<DeclaredGang>>) {
        let id = self.gangs.open(key);
        self.gangs.to_review.insert(id);
        self.leave_entrance(id);
        let gang = &mut self.gangs[id];
        let former = std::mem::replace(&mut gang.declared, declared);
        let terms =
            |own: &Option<Arc<DeclaredGang>>| own.as_ref().map(|own| (own.queue.clone(), own.created));
        if terms(&former) != terms(&gang.declared) {
            // It is another object, or is in another queue.
            (gang.entrance, gang.published) = (Entrance::Outside(None), None);
            self.ledger.unpin_gang(key);
            self.intake.pods.extend(gang.roster.uids(&[State::Gated, State::Waiting, State::Held]).cloned());
        }
        let unadmitted = |own: &Option<Arc<DeclaredGang>>| {
            own.as_deref().map(|own| DeclaredGang { is_admitted: false, ..own.clone() })
        };
        gang.has_new_roster |= unadmitted(&former) != unadmitted(&gang.declared);
        if gang.declared.is_none() {
            gang.spec = None;
        }
    }

    /// Acts on what has happened to members and gangs. Returns whether anything had.
    pub(crate) fn follow_gangs(&mut self) -> bool {
        while let Some(&(due, id)) = self.gangs.timers.first()
            && due <= self.now
        {
            self.gangs.set_timer(id, None);
            self.gangs.to_review.insert(id);
        }
        let has_news = !self.gangs.touched.is_empty() || !self.gangs.to_review.is_empty();
        self.enrol_touched();
        while let Some(id) = self.gangs.to_review.pop_first() {
            self.review(id);
        }
        has_news
    }

    pub(crate) fn enrol_touched(&mut self) {
        for uid in std::mem::take(&mut self.gangs.touched) {
            let member = self.member(&uid);
            let new = member.as_ref().map(|member| self.gangs.open(&member.membership.gang));
            let old = match new {
                Some(id) => self.gangs.member_of.insert(uid.clone(), id),
                None => self.gangs.member_of.remove(&uid),
            };
            if let Some(old) = old.filter(|old| Some(*old) != new) {
                self.enrol(old, &uid, None);
            }
            if let Some(new) = new {
                self.enrol(new, &uid, member);
            }
        }
    }

    fn enrol(&mut self, id: GangId, uid: &Uid, member: Option<Member>) {
        let gang = &mut self.gangs[id];
        let gist = |own: &Member| (own.state, Arc::clone(&own.membership));
        let new = member.as_ref().map(gist);
        let old = gang.roster.set(uid, member).as_ref().map(gist);
        if old == new {
            return;
        }
        let [old, new] = [old, new].map(|own| own.map(|(state, _)| state));
        if new == Some(State::Waiting) && matches!(old, None | Some(State::Gated)) {
            gang.newcomers.push(uid.clone());
        }
        gang.has_new_roster |= (old, new) != (Some(State::Assumed), Some(State::Bound));
        self.gangs.to_review.insert(id);
    }

    /// A pod's part in a gang, if it is the loop's to schedule.
    fn member(&self, uid: &Uid) -> Option<Member> {
        let (submission, state) = if let Some(id) = self.pending.id(uid) {
            let pending = &self.pending[id];
            let has_room = self.holds.has_room(pending);
            let state = match (&pending.phase, pending.stand_in) {
                (_, Some(StandIn::Earmark)) => return None,
                (_, Some(_)) => {
                    if has_room {
                        State::Kept
                    } else {
                        State::Vacant
                    }
                }
                (Phase::Assumed(_), _) if pending.pod().is_terminating() => State::Leaving,
                (Phase::Assumed(own), _) => {
                    if matches!(own.stage, Stage::Confirming) {
                        State::Bound
                    } else {
                        State::Assumed
                    }
                }
                _ if has_room => State::Held,
                _ if pending.entry.account.as_ref().is_none_or(|own| own.stance == Stance::Gated) => {
                    State::Gated
                }
                _ => State::Waiting,
            };
            (&pending.submission, state)
        } else if let Some(bound) = self.bound.get(uid) {
            self.profile_for(&bound.submission.pod.shape.scheduler_name)?;
            (
                &bound.submission,
                if bound.submission.pod.is_terminating() { State::Leaving } else { State::Bound },
            )
        } else {
            let (membership, scheduler_name, has_succeeded) = self.gangs.ended.get(uid)?;
            self.profile_for(scheduler_name)?;
            let state = if *has_succeeded { State::Succeeded } else { State::Failed };
            return Some(Member { membership: Arc::clone(membership), state, size: None });
        };
        let size = State::SEATED.contains(&state).then(|| Arc::clone(submission.pod.shape.requests.actual()));
        Some(Member { membership: Arc::clone(submission.gang.as_ref()?), state, size })
    }

    fn review(&mut self, id: GangId) {
        let gang = &mut self.gangs[id];
        let spec = gang.declared.as_ref().map(|own| Arc::clone(&own.spec)).or_else(|| gang.roster.spec());
        gang.spec = spec.or(gang.spec.take());
        let is_over = gang.roster.count(None, State::LIVE) == 0;
        if is_over || gang.run.is_evicted {
            gang.run = Run::default();
            gang.lost.clear();
            self.dismiss_stand_ins(id);
        }
        self.gangs[id].roster.credit_successes();
        self.staff(id);
        self.review_entrance(id);
        if self.is_synced() {
            self.watch_time(id);
        }
        self.gangs.to_review.remove(&id);

        let gang = &mut self.gangs[id];
        let is_whole = gang.spec.is_some() && gang.can_spare(&std::iter::empty());
        let is_free = is_whole || !gang.is_demanding() || (gang.run.has_started && gang.has_templates());
        let is_forming = !is_free || gang.hindrance().is_some();
        let has_new_roster = std::mem::take(&mut gang.has_new_roster);
        if std::mem::replace(&mut gang.is_forming, is_forming) != is_forming {
            (gang.message, gang.run.short_of_nodes_since) = (None, None);
            self.reseat(id);
        } else if has_new_roster && is_forming {
            self.rouse_gang(id);
        }
        if is_forming {
            // Alone, such a member would start below the minimum.
            self.pending_members(id, &[State::Held])
                .into_iter()
                .for_each(|member| self.release_holding_of(member));
        }
        self.publish(id);

        if self.gangs[id].roster.is_empty() && self.gangs[id].declared.is_none() {
            self.gangs.set_timer(id, None);
            self.gangs.to_review.remove(&id);
            let gang = self.gangs.all.remove(id.0);
            self.gangs.ids.remove(&gang.key);
        }
    }

    pub(crate) fn pending_members(&self, id: GangId, states: &[State]) -> Vec<PodId> {
        self.gangs[id].roster.uids(states).filter_map(|uid| self.pending.id(uid)).collect()
    }

    /// Moves the waiting members into the gang's group, or out of it.
    fn reseat(&mut self, id: GangId) {
        let mut members = self.pending_members(id, State::READY);
        members.retain(|id| matches!(self.pending[*id].phase, Phase::InLine(_)));
        for id in &members {
            self.release_holding_of(*id);
            self.set_nomination(*id, None);
            self.withdraw(*id);
        }
        for id in members {
            self.enqueue(id);
        }
    }

    /// Ends what has gone on for too long, and sets the timer for what has not yet.
    fn watch_time(&mut self, id: GangId) {
        let (now, settings, gang) = (self.now, &self.settings.gangs, &mut self.gangs.all[id.0]);
        let Some(spec) = gang.spec.clone() else { return };
        let roster = &gang.roster;
        let (bound, placed) = (roster.count(None, &[State::Bound]), roster.count(None, State::PLACED));
        let is_complete =
            bound + roster.count(None, &[State::Kept]) + roster.credit(None) >= spec.min_members as usize;
        let is_short =
            bound > 0 && gang.is_demanding() && !gang.has_templates() && !gang.can_spare(&std::iter::empty());
        let run = &mut gang.run;
        run.binds_fail_since.take_if(|_| is_complete || run.timed_out.is_some());
        run.below_minimum_since = is_short.then(|| run.below_minimum_since.unwrap_or(now));

        let after =
            |since: Option<SystemTime>, wait: Option<Duration>| Some(since? + wait?.min(LONGEST_DELAY));
        let timeout = spec.timeout.filter(|_| run.timed_out.is_none() && placed == 0);
        let deadlines = [
            after(run.binds_fail_since, Some(settings.bind_timeout)),
            after(run.below_minimum_since, settings.below_minimum_timeout),
            after(run.short_of_nodes_since, timeout.map(|(wait, _)| wait)),
        ];
        self.gangs.set_timer(id, deadlines.into_iter().flatten().filter(|due| *due > now).min());
        match deadlines.map(|due| due.is_some_and(|due| due <= now)) {
            [true, ..] => self.end_gang(id, "the binds of its other members kept failing"),
            [_, true, _] => self.end_gang(id, "it has been below its minimum for too long"),
            [.., true] => self.time_out(id, timeout.map(|(_, style)| style)),
            _ => {}
        }
        if self.gangs[id].run.timed_out == Some(GangTimeout::Hard) {
            self.fail_members(id);
        }
    }

    fn end_gang(&mut self, id: GangId, cause: &str) {
        let gang = &mut self.gangs[id];
        let message = Name::from(format!("Evicted with the rest of gang {}, because {cause}", gang.key));
        gang.run = Run::default();
        for uid in gang.roster.uids(State::PLACED).cloned().collect::<Vec<_>>() {
            self.evict(&uid, None, EvictionCause::GangTimeout, message.clone());
        }
        self.dismiss_stand_ins(id);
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

    fn publish(&mut self, id: GangId) {
        let gang = &self.gangs[id];
        let Some(declared) = gang.declared.as_ref().filter(|_| self.is_synced() && self.is_ours(id)) else {
            return;
        };
        let [running, succeeded, failed] =
            [State::Bound, State::Succeeded, State::Failed].map(|state| gang.roster.count(None, &[state]));
        let phase = match gang.roster.count(None, State::LIVE) {
            _ if running + succeeded + failed < (declared.spec.min_members as usize).max(1) => None,
            0 => Some(GangPhase::Completed),
            _ => (running > 0).then_some(GangPhase::Running),
        };
        let (phase, message) = match (phase, &gang.entrance) {
            (Some(phase), _) => (phase, None),
            (None, Entrance::Inside) => (GangPhase::Admitted, gang.message.clone()),
            (None, Entrance::Outside(None)) => return,
            (None, Entrance::Outside(Some((_, message)))) => (GangPhase::Pending, Some(message.clone())),
        };
        let status = GangStatus { gang: gang.key.clone(), phase, running, succeeded, failed, message };
        if gang.published.as_ref() != Some(&status) {
            self.gangs[id].published = Some(status.clone());
            self.actions.push(Action::GangStatus(status));
        }
    }

    /// Whether the loop may speak for a declared gang, and hold room for it.
    pub(super) fn is_ours(&self, id: GangId) -> bool {
        let gang = &self.gangs[id];
        let name = gang.declared.as_ref().and_then(|declared| declared.scheduler_name.as_ref());
        !gang.roster.is_empty() || name.is_some_and(|name| self.profile_for(name).is_some())
    }
}
