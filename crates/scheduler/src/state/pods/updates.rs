//! Applies what the cluster says about pods to the tables, the snapshot and the accounts together.

use std::sync::Arc;

use bayplan_framework::internal::SnapshotExt;
use bayplan_framework::model::{Lifecycle, Name, Pod, Uid};
use bayplan_framework::plugin::Change;
use bayplan_framework::profile::Profile;
use bayplan_framework::snapshot::PlacedId;

use super::Bound;
use super::pending::{Pending, Phase, PodId};
use super::workloads::Placement::{OnNode, Waiting};
use crate::api::Submission;
use crate::state::State;
use crate::state::gangs::StandIn;
use crate::state::ledger::Entry;

impl State {
    /// Adds its claims, its inferred gang and its gang's priority to a pod that has come from the cluster, and notes its owner.
    pub(crate) fn complete_arrival(&mut self, submission: &mut Submission) {
        self.complete(submission);
        let Submission { pod, gang, .. } = submission;
        *gang = self.infer_gang(&pod.uid, gang.take(), &pod.shape.scheduler_name, None);
        self.apply_gang_priority(submission);
        self.pods.owners.set(&submission.pod.uid, submission.owner_pod.as_ref());
    }

    /// The steps for a new version of a pod that do not depend on its phase.
    pub(crate) fn note_version(&mut self, submission: &mut Submission) {
        self.follow_eviction(submission);
        self.gangs.touch(submission);
        if submission.max_runtime.is_some() {
            self.note_declared_run_time();
        }
    }

    /// Sets whether a pod is in a gang, or has asked to be spared.
    pub(crate) fn set_guarded(&mut self, uid: Uid, is_guarded: bool) {
        _ = if is_guarded { self.pods.guarded.insert(uid) } else { self.pods.guarded.remove(&uid) };
    }

    /// Removes a pod from the side tables. Returns whether the loop had evicted it.
    pub(crate) fn forget_pod(&mut self, uid: &Uid) -> bool {
        self.pods.guarded.remove(uid);
        self.evictions.rate_limiter.forget(uid);
        self.gangs.placeholders.forget(uid);
        self.holds.borrowers.remove(uid);
        self.bookings.forget_pod(uid);
        self.pods.foreign.remove(uid);
        self.pods.unadmitted.remove(uid);
        self.evictions.ordered.remove(uid).is_some()
    }

    /// Forgets the rest of a pod that has been removed and will not come back.
    pub(crate) fn note_pod_ended(&mut self, uid: &Uid) {
        self.gangs.priorities.forget(uid);
        self.inference.forget(uid);
        self.pods.owners.set(uid, None);
        if self.pods.with_claims.pods.remove(uid) {
            self.snapshot.end_pod(uid);
        }
    }

    /// Removes a pending pod, which must have no node, hold or nomination.
    pub(crate) fn remove_pending(&mut self, id: PodId) {
        let mut pending = self.pods.pending.remove(id);
        self.gangs.touch(&pending.submission);
        self.pods.workloads.update(Some((&pending.submission, Waiting)), None, self.now);
        self.pods.refused.remove(&id);
        if pending.stand_in == Some(StandIn::Move) {
            self.moves.forget(id, &pending.submission);
        }
        self.pods.agents.remove(&pending.submission);
        self.ledger.release(&mut pending.entry);
    }

    pub(crate) fn remove_bound(&mut self, uid: &Uid, was_evicted: bool) -> Option<Change> {
        let Bound { submission, node, placed, mut entry, since, .. } = self.pods.bound.remove(uid)?;
        self.ledger.record_run(&entry, &node, submission.pod.started.unwrap_or(since), was_evicted);
        self.gangs.touch(&submission);
        self.pods.workloads.update(Some((&submission, OnNode)), None, self.now);
        if !was_evicted && entry.account.is_some() {
            self.gangs.note_loss(&submission, &node);
        }
        if was_evicted && !submission.pod.claims.is_empty() {
            self.note_departure(&node);
        }
        self.snapshot.unplace(placed);
        self.ledger.release(&mut entry);
        Some(Change::Pod { node, old: Some(submission.pod), new: None })
    }

    /// Adds a waiting pod. `None` if it is another scheduler's, and so is only remembered.
    pub(crate) fn add_pending(&mut self, submission: Submission) -> Option<PodId> {
        let pod = Arc::clone(&submission.pod);
        let Some(profile) = self.profile_for(&pod.shape.scheduler_name).cloned() else {
            self.pods.foreign.insert(pod.uid.clone(), submission);
            return None;
        };
        self.pods.foreign.remove(&pod.uid);
        self.gangs.touch(&submission);
        self.pods.agents.insert(&submission);
        self.pods.workloads.update(None, Some((&submission, Waiting)), self.now);
        let id = self.pods.pending.insert(Pending::new(submission, profile, self.now));
        // The nomination was made before a restart, and its victims may still be on their way out.
        if let Some(node) = &pod.nominated_node {
            self.snapshot.nominate(Arc::clone(&pod), node);
        }
        self.pods.unadmitted.insert(pod.uid.clone());
        Some(id)
    }

    /// Stores a new version of a pending pod. An assumed pod is replaced on its node too.
    pub(crate) fn replace_pending(&mut self, id: PodId, new: Submission) -> Option<Change> {
        let (pod, is_moved) =
            (Arc::clone(&new.pod), !new.has_same_ownership(&self.pods.pending[id].submission));
        self.pods.agents.remove(&self.pods.pending[id].submission);
        self.pods.agents.insert(&new);
        let pending = &mut self.pods.pending[id];
        let placement = if matches!(pending.phase, Phase::Assumed(_)) { OnNode } else { Waiting };
        self.pods.workloads.update(Some((&pending.submission, placement)), Some((&new, placement)), self.now);
        let old = std::mem::replace(&mut pending.submission, new);
        let assumed = self.pods.pending.assumed(id)?;
        assumed.needs_readmission |= is_moved;
        let (placed, node) = (assumed.placed, assumed.node.clone());
        self.replace_placed(placed, node, old.pod, pod)
    }

    /// Stores a new version of a waiting pod that asks for something else.
    pub(crate) fn reshape_pending(&mut self, id: PodId, new: Submission) {
        let pod = Arc::clone(&new.pod);
        self.replace_pending(id, new);
        let pending = &mut self.pods.pending[id];
        pending.attempts.reply = None;
        self.ledger.resize(&mut pending.entry, &pod);
        self.note_needs(id);
        if let Some(node) = &pod.nominated_node {
            self.snapshot.nominate(Arc::clone(&pod), node);
        }
    }

    /// Lets a waiting pod's application follow it, if its `new` version names another queue.
    pub(crate) fn unpin_if_requeued(&mut self, id: PodId, new: &Submission) {
        let pending = &self.pods.pending[id];
        let has_new_queue = new.under(&self.settings).queue != pending.submission.under(&self.settings).queue;
        if let Some(application) = pending.entry.application().filter(|_| has_new_queue) {
            self.ledger.unpin_if_waiting(application);
        }
    }

    /// Makes an assumed pod a bound one. `is_charged` if the result of its bind has come already.
    pub(crate) fn confirm_assumed(
        &mut self,
        id: PodId,
        pod: &Pod,
        (node, placed): (&Name, PlacedId),
        is_charged: bool,
    ) {
        let Pending { submission, mut entry, .. } = self.pods.pending.remove(id);
        self.pods.unadmitted.remove(&pod.uid);
        self.pods.agents.remove(&submission);
        // Its profile may have been dropped while its bind was out.
        if self.profile_for(&pod.shape.scheduler_name).is_none() {
            self.pods.unadmitted.insert(pod.uid.clone());
        }
        self.totals.assumed -= 1;
        if !is_charged {
            self.ledger.bind(&mut entry, pod, node);
        }
        let bound =
            Bound { submission, node: node.clone(), placed, entry, since: self.now, is_placed_by_loop: true };
        self.pods.bound.insert(bound);
    }

    /// Stores a pod that is new on `node`, or a new version of one that is there.
    pub(crate) fn set_bound(&mut self, submission: Submission, node: Name) -> Option<Change> {
        let pod = Arc::clone(&submission.pod);
        if let Some(bound) = self.pods.bound.get_mut(&pod.uid) {
            self.ledger.set_consent(&mut bound.entry, &submission);
            self.pods.workloads.update(
                Some((&bound.submission, OnNode)),
                Some((&submission, OnNode)),
                self.now,
            );
            let (old, placed) = (std::mem::replace(&mut bound.submission, submission), bound.placed);
            return self.replace_placed(placed, node, old.pod, pod);
        }
        self.pods.foreign.remove(&pod.uid);
        self.gangs.placeholders.note(&submission, self.now);
        self.pods.workloads.update(None, Some((&submission, OnNode)), self.now);
        let (placed, entry) = (self.snapshot.place(Arc::clone(&pod), &node), Entry::default());
        let bound = Bound {
            submission,
            node: node.clone(),
            placed,
            entry,
            since: self.now,
            is_placed_by_loop: false,
        };
        self.pods.bound.insert(bound);
        self.pods.unadmitted.insert(pod.uid.clone());
        Some(Change::Pod { node, old: None, new: Some(pod) })
    }

    pub(crate) fn set_foreign_pod(&mut self, submission: Submission) {
        self.pods.foreign.insert(submission.pod.uid.clone(), submission);
    }

    pub(crate) fn take_foreign_pods(&mut self) -> impl Iterator<Item = Submission> + use<> {
        std::mem::take(&mut self.pods.foreign).into_values()
    }

    pub(crate) fn set_profile(&mut self, id: PodId, profile: Arc<Profile>) {
        let pending = &mut self.pods.pending[id];
        (pending.profile, pending.attempts.reply) = (profile, None);
    }

    fn replace_placed(
        &mut self,
        placed: PlacedId,
        node: Name,
        old: Arc<Pod>,
        new: Arc<Pod>,
    ) -> Option<Change> {
        self.snapshot.replace_pod(placed, Arc::clone(&new)).then(|| {
            self.locate(&new.uid, &node);
            Change::Pod { node, old: Some(old), new: Some(new) }
        })
    }

    /// Updates the account of a pod that is on `node`, after a change to either.
    pub(in crate::state) fn locate(&mut self, uid: &Uid, node: &Name) {
        if let Some(Bound { entry, submission, .. }) = self.pods.bound.get_mut(uid) {
            // A pod that has yet to be admitted has no account, and would be counted as foreign.
            if !entry.is_empty() || !self.pods.unadmitted.contains(uid) {
                self.ledger.locate(entry, &submission.pod, node);
            }
        } else if let Some(id) = self.pods.pending.id(uid) {
            match &mut self.pods.pending[id] {
                Pending { entry, submission, phase: Phase::Assumed(assumed), .. } => {
                    self.ledger.locate(entry, &submission.pod, &assumed.node);
                }
                _ => self.update_counting(id),
            }
        }
    }

    /// Changes the loop's own copy of a pod that is on a node.
    pub(crate) fn set_lifecycle(&mut self, uid: &Uid, lifecycle: Lifecycle) -> Option<Change> {
        let (pod, placed, node) = if let Some(bound) = self.pods.bound.get_mut(uid) {
            (&mut bound.submission.pod, bound.placed, bound.node.clone())
        } else if let Some(id) = self.pods.pending.id(uid)
            && let Pending { submission, phase: Phase::Assumed(assumed), .. } = &mut self.pods.pending[id]
        {
            (&mut submission.pod, assumed.placed, assumed.node.clone())
        } else {
            return None;
        };
        let old = Arc::clone(pod);
        Arc::make_mut(pod).lifecycle = lifecycle;
        let new = Arc::clone(pod);
        self.touch_member(uid);
        if let Some(victim) = self.submission_of(uid).filter(|_| lifecycle == Lifecycle::Preempted).cloned() {
            self.pods.workloads.note_eviction(&victim, self.now);
        }
        self.replace_placed(placed, node, old, new)
    }

    /// Notes that a pod's state in its gang may have changed.
    pub(crate) fn touch_member(&mut self, uid: &Uid) {
        let pending = self.pods.pending.id(uid).map(|id| &self.pods.pending[id].submission);
        if let Some(submission) = pending.or_else(|| Some(&self.pods.bound.get(uid)?.submission)) {
            self.gangs.touch(submission);
        }
    }
}
