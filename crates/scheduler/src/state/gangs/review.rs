//! Keeps a gang in step with its members and its declaration.

use std::sync::Arc;

use bayplan_framework::model::{Name, Uid};

use super::admission::Admission;
use super::members::MemberState;
use super::{GangId, Run};
use crate::api::{DeclaredGang, GangKey, Membership};
use crate::state::State;
use crate::state::pods::PodId;

/// What a review has found about the way in which a gang's members wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Regrouping {
    None,
    /// They still wait together, but the gang is not what it was when it was last tried.
    Retry,
    /// They have to wait together from now on, or no longer.
    Requeue,
}

impl State {
    /// Sets the object that declares a gang or, with `None`, removes it.
    pub(crate) fn declare_gang(&mut self, key: &GangKey, declared: Option<Arc<DeclaredGang>>) {
        let id = self.gangs.open(key);
        self.gangs.to_review.insert(id);
        self.stop_awaiting_admission(id);
        let gang = &mut self.gangs[id];
        let former = std::mem::replace(&mut gang.declared, declared);
        let [old, new] = [former.as_deref(), gang.declared.as_deref()];

        // The object was deleted and created again, or names another queue.
        let is_another = old.map(|declared| (&declared.queue, declared.created))
            != new.map(|declared| (&declared.queue, declared.created));
        // These decide a member's equivalence class, once members are scheduled singly.
        let has_new_terms = old.map(|declared| (&declared.spec, &declared.min_resources))
            != new.map(|declared| (&declared.spec, &declared.min_resources));
        let unadmitted = |declared: &DeclaredGang| DeclaredGang { is_admitted: false, ..declared.clone() };
        gang.has_new_members |= old.map(unadmitted) != new.map(unadmitted);
        let [old_class, new_class] = [old, new].map(|declared| declared?.priority_class.as_ref());
        let has_new_class = old_class != new_class;
        if new.is_none() {
            gang.spec = None;
        }
        if is_another {
            (gang.admission, gang.published) = (Admission::Waiting(None), None);
            self.ledger.unpin_gang(key);
        }
        if is_another || has_new_terms {
            self.pods.unadmitted.extend(
                gang.members.uids(&[MemberState::Gated, MemberState::Waiting, MemberState::Held]).cloned(),
            );
        }
        if has_new_class {
            self.gangs.priorities.outdate(key);
        }
    }

    /// The gang's pending pods that are in one of `states`.
    pub(crate) fn pending_members(&self, id: GangId, states: &[MemberState]) -> Vec<PodId> {
        self.gangs[id].members.uids(states).filter_map(|uid| self.pods.pending.id(uid)).collect()
    }

    /// Updates the members, and marks for review the gangs whose timers are due.
    pub(crate) fn prepare_reviews(&mut self) {
        while let Some(&(due, id)) = self.gangs.timers.first()
            && due <= self.now
        {
            self.gangs.set_timer(id, None);
            self.gangs.to_review.insert(id);
        }
        self.update_members();
    }

    pub(crate) fn next_gang_to_review(&mut self) -> Option<GangId> {
        self.gangs.to_review.pop_first()
    }

    /// Reads the gang's spec again. Returns whether its run is over, so that nothing is to be held for it.
    pub(crate) fn begin_review(&mut self, id: GangId) -> bool {
        let gang = &mut self.gangs[id];
        let spec =
            gang.declared.as_ref().map(|declared| Arc::clone(&declared.spec)).or_else(|| gang.members.spec());
        gang.spec = spec.or(gang.spec.take());
        let is_over = gang.members.count(None, MemberState::LIVE) == 0 || gang.run.is_evicted;
        if is_over {
            gang.run = Run::default();
            gang.lost.clear();
        }
        is_over
    }

    /// Recomputes which of the succeeded members count toward the minimum.
    pub(crate) fn credit_successes(&mut self, id: GangId) {
        self.gangs[id].members.credit_successes();
    }

    /// Decides whether the waiting members go together or singly.
    pub(crate) fn regroup_gang(&mut self, id: GangId) -> Regrouping {
        // This covers what the review has changed so far, so that needs no second review.
        self.gangs.to_review.remove(&id);
        let gang = &mut self.gangs[id];
        let goes_singly =
            gang.is_whole() || !gang.must_start_together() || (gang.run.has_started && gang.has_templates());
        let is_forming = !goes_singly || gang.gate_reason().is_some();
        let has_new_members = std::mem::take(&mut gang.has_new_members);
        if std::mem::replace(&mut gang.is_forming, is_forming) != is_forming {
            (gang.message, gang.run.short_of_nodes_since) = (None, None);
            Regrouping::Requeue
        } else if has_new_members && is_forming {
            Regrouping::Retry
        } else {
            Regrouping::None
        }
    }

    pub(crate) fn close_gang_if_empty(&mut self, id: GangId) {
        self.gangs.close_if_empty(id);
    }

    /// Notes why a gang waits. `is_short_of_nodes` if some of it would have fitted.
    pub(crate) fn note_gang_wait(&mut self, id: GangId, message: Name, is_short_of_nodes: bool) {
        self.gangs.note_wait(id, message, is_short_of_nodes, self.now);
    }

    pub(crate) fn note_gang_eviction(&mut self, id: GangId) {
        self.gangs.note_eviction(id);
    }

    /// Remembers a member that has finished or, with `None`, forgets it.
    pub(crate) fn note_member_end(&mut self, pod: Uid, end: Option<(Arc<Membership>, Name, bool)>) {
        self.gangs.note_end(pod, end);
    }

    pub(crate) fn note_failed_bind(&mut self, id: PodId) {
        if let Some(gang) = self.gangs.of(&self.pods.pending[id].submission) {
            self.gangs.note_failed_bind(gang, self.pods.pending[id].pod().uid.clone(), self.now);
        }
    }
}
