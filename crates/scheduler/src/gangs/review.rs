//! Acts on what has happened to a gang, and keeps its place in the line in step with that.

use std::sync::Arc;

use super::{DeclaredGang, Entrance, GangId, GangKey, Run, State};
use crate::Scheduler;
use crate::record::{Phase, PodId};

impl Scheduler {
    pub(crate) fn declare_gang(&mut self, key: &GangKey, declared: Option<Arc<DeclaredGang>>) {
        let id = self.gangs.open(key);
        self.gangs.to_review.insert(id);
        self.leave_entrance(id);
        let gang = &mut self.gangs[id];
        let former = std::mem::replace(&mut gang.declared, declared);
        let [old, new] = [former.as_deref(), gang.declared.as_deref()];

        // It is another object, or is in another queue.
        let is_another = old.map(|own| (&own.queue, own.created)) != new.map(|own| (&own.queue, own.created));
        // These decide with whom a member waits, once it goes singly.
        let has_new_terms = old.map(|own| (&own.topology, &own.min_resources))
            != new.map(|own| (&own.topology, &own.min_resources));
        let unadmitted = |own: &DeclaredGang| DeclaredGang { is_admitted: false, ..own.clone() };
        gang.has_new_roster |= old.map(unadmitted) != new.map(unadmitted);
        let [old_class, new_class] = [old, new].map(|declared| declared?.priority_class.as_ref());
        let has_new_class = old_class != new_class;
        if new.is_none() {
            gang.spec = None;
        }
        if is_another {
            (gang.entrance, gang.published) = (Entrance::Outside(None), None);
            self.ledger.unpin_gang(key);
        }
        if is_another || has_new_terms {
            self.intake.pods.extend(gang.roster.uids(&[State::Gated, State::Waiting, State::Held]).cloned());
        }
        if has_new_class {
            self.gangs.priorities.outdate(key);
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
        // What this review has changed so far, the rest of it sees.
        self.gangs.to_review.remove(&id);
        self.review_seats(id);
        if self.is_synced() {
            self.publish(id);
        }
        self.gangs.close_if_empty(id);
    }

    /// Decides whether the waiting members go together or singly.
    fn review_seats(&mut self, id: GangId) {
        let gang = &mut self.gangs[id];
        let is_free =
            gang.is_whole() || !gang.is_demanding() || (gang.run.has_started && gang.has_templates());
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
}
