//! Keeps a gang in step with its members and its declaration.

use std::collections::BTreeSet;
use std::sync::Arc;

use bayplan_framework::model::{Name, Uid};

use super::admission::Admission;
use super::members::MemberState;
use super::{EndedMember, Gang, GangId, GangPart, PartId, Run};
use crate::api::{DeclaredGang, GangKey, GangSpec};
use crate::state::State;
use crate::state::pods::PodId;

/// What a review has found about the way in which a gang's members wait.
#[derive(Debug, Default)]
pub(crate) struct Regrouping {
    /// The parts whose members have to wait together from now on, or no longer.
    pub(crate) requeue: Vec<PartId>,
    /// Those whose members still wait together, but that are not what they were when they were last tried.
    pub(crate) retry: Vec<PartId>,
}

impl State {
    /// Sets the object that declares a gang or, with `None`, removes it.
    pub(crate) fn declare_gang(&mut self, key: &GangKey, declared: Option<Arc<DeclaredGang>>) {
        let family = self.gangs.nesting.family(key);
        let tops = |state: &Self| -> Vec<_> {
            family.iter().map(|key| state.gangs.nesting.top(key).clone()).collect()
        };
        let former_tops = tops(self);
        let (nested, own) = if declared.as_ref().is_some_and(|declared| declared.parent.is_some()) {
            (declared, None)
        } else {
            (None, declared)
        };
        self.gangs.nesting.set(key, nested);
        self.set_declaration(key, own);
        let new_tops = tops(self);
        let left: BTreeSet<_> = former_tops
            .iter()
            .zip(&new_tops)
            .filter(|(former, new)| former != new)
            .map(|(former, _)| former)
            .collect();
        for id in left.into_iter().filter_map(|key| self.gangs.ids.get(key)).copied().collect::<Vec<_>>() {
            let members: Vec<_> = self.gangs[id].members.all_uids().cloned().collect();
            self.gangs.touched.extend(members);
            self.readmit_members(id);
        }
        for (_, top) in former_tops.iter().zip(&new_tops).filter(|(former, new)| former != new) {
            self.gangs.priorities.outdate(top);
        }
        for top in former_tops.iter().chain(&new_tops).chain([key]).collect::<BTreeSet<_>>() {
            self.assemble_gang(top);
        }
    }

    /// Reads again what a gang and the gangs within it declare.
    fn assemble_gang(&mut self, key: &GangKey) {
        let id = self.gangs.open(key);
        let own = self.gangs[id].declared.as_ref().map(|declared| &declared.spec);
        let spec = self.gangs.nesting.assemble(key, own);
        let gang = &mut self.gangs[id];
        gang.has_new_terms |= gang.declared_spec != spec;
        gang.declared_spec = spec;
        self.gangs.to_review.insert(id);
    }

    /// Has a gang's waiting members admitted again, and so put in the classes that they belong in now.
    fn readmit_members(&mut self, id: GangId) {
        let waiting =
            self.gangs[id].members.uids(&[MemberState::Gated, MemberState::Waiting, MemberState::Held]);
        self.pods.unadmitted.extend(waiting.cloned());
    }

    /// Sets the declaration of a gang that is a part of no other.
    fn set_declaration(&mut self, key: &GangKey, declared: Option<Arc<DeclaredGang>>) {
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
        let has_new_terms = old.map(|declared| (&declared.spec.root.topology, &declared.min_resources))
            != new.map(|declared| (&declared.spec.root.topology, &declared.min_resources));
        let unadmitted = |declared: &DeclaredGang| DeclaredGang { is_admitted: false, ..declared.clone() };
        gang.has_new_terms |= old.map(unadmitted) != new.map(unadmitted);
        let [old_priority, new_priority] = [old, new].map(|declared| {
            declared.map_or_else(Default::default, |declared| {
                (declared.priority_class.as_ref(), declared.priority, declared.preemption_policy)
            })
        });
        let has_new_priority = old_priority != new_priority;
        if new.is_none() {
            gang.set_spec(None);
        }
        if is_another {
            gang.admission = Admission::Waiting(None);
            gang.published.clear();
            self.ledger.unpin_gang(key);
        }
        if is_another || has_new_terms {
            self.readmit_members(id);
        }
        if has_new_priority {
            self.gangs.priorities.outdate(key);
        }
    }

    /// The gang's pending pods that are in one of `states`.
    pub(crate) fn pending_members(&self, id: GangId, states: &[MemberState]) -> Vec<PodId> {
        self.pending_members_of(GangPart { gang: id, part: PartId::ROOT }, states)
    }

    /// The same for a part of it.
    pub(crate) fn pending_members_of(
        &self,
        GangPart { gang, part }: GangPart,
        states: &[MemberState],
    ) -> Vec<PodId> {
        self.gangs[gang].parts()[part].uids(states).filter_map(|uid| self.pods.pending.id(uid)).collect()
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
        if let Some(spec) = gang.declared_spec.clone().ok().flatten().or_else(|| gang.members.stated_spec()) {
            gang.set_spec(Some(spec));
        }
        let is_over = gang.members.count(MemberState::LIVE) == 0 || gang.run.is_evicted;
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
        let forming = gang.parts_to_form();
        let former = std::mem::replace(&mut gang.forming, forming);
        let (has_new_terms, changed) =
            (std::mem::take(&mut gang.has_new_terms), std::mem::take(&mut gang.changed_parts));
        let is_rearranged = std::mem::take(&mut gang.is_rearranged) && !gang.is_forming();
        let has_switched = former.contains(&PartId::ROOT) != gang.is_forming();
        if has_switched {
            (gang.message, gang.run.short_of_nodes_since) = (None, None);
        }
        let kept = former.intersection(&gang.forming).filter(|part| has_new_terms || changed.contains(part));
        let switched =
            former.symmetric_difference(&gang.forming).filter(|part| gang.parts().contains(**part));
        let requeue =
            if has_switched || is_rearranged { vec![PartId::ROOT] } else { switched.copied().collect() };
        Regrouping { requeue, retry: kept.copied().collect() }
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
    pub(crate) fn note_member_end(&mut self, pod: Uid, end: Option<EndedMember>) {
        self.gangs.note_end(pod, end);
    }

    pub(crate) fn note_failed_bind(&mut self, id: PodId) {
        if let Some(gang) = self.gangs.of(&self.pods.pending[id].submission) {
            self.gangs.note_failed_bind(gang, self.pods.pending[id].pod().uid.clone(), self.now);
        }
    }
}

impl Gang {
    fn set_spec(&mut self, spec: Option<Arc<GangSpec>>) {
        if self.spec == spec {
            return;
        }
        let is_tree = |gang: &Self| gang.parts().has_topologies() || gang.parts().has_optional_parts();
        let was_tree = is_tree(self);
        self.excess = spec
            .as_ref()
            .and_then(|spec| spec.excess())
            .map(|excess| format!("gang {} {excess}", self.key).into());
        self.members.divide(spec.clone().filter(|_| self.excess.is_none()).unwrap_or_default());
        // The parts have new ids.
        self.forming.retain(|part| *part == PartId::ROOT);
        self.is_rearranged |= was_tree || is_tree(self);
        (self.spec, self.has_new_terms) = (spec, true);
    }

    /// The parts whose waiting members have to go together.
    fn parts_to_form(&self) -> BTreeSet<PartId> {
        let has_had_its_start = self.run.has_started && self.has_templates();
        if self.gate_reason().is_some()
            || (self.must_start_together() && !self.is_whole() && !has_had_its_start)
        {
            return [PartId::ROOT].into();
        }
        let (parts, mut forming) = (self.parts(), BTreeSet::new());
        let may_have_any = parts.has_optional_parts() && self.has_minimums();
        let mut unseen: Vec<_> = parts[PartId::ROOT].children().filter(|_| may_have_any).collect();
        while let Some(part) = unseen.pop() {
            if parts[part].starts_together() && !parts.is_whole(part, &|part| self.members.present(part)) {
                forming.insert(part);
            } else {
                unseen.extend(parts[part].children());
            }
        }
        forming
    }
}
