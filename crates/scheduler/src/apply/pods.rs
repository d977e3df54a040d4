//! Adds, changes and removes pods. What the cluster says always wins over what the loop had planned.

use std::sync::Arc;

use bayplan_framework::model::{Name, Uid};

use super::Applier;
use crate::api::{Action, Consent, Submission};
use crate::state::{Phase, PodId, Stage};

impl Applier<'_> {
    pub(crate) fn update_pod(&mut self, mut submission: Submission) {
        let is_deleted = submission.pod.is_terminating();
        self.state.note_version(&mut submission);
        let (uid, node) = (&submission.pod.uid, submission.pod.node.clone());
        let is_guarded = is_guarded(&submission);
        let key = (is_guarded || self.state.is_guarded(uid)).then(|| uid.clone());
        match (self.state.pending().id(uid), node) {
            (Some(id), Some(node)) => self.confirm(id, submission, node),
            (None, Some(node)) => self.update_bound(submission, node),
            // A pod never leaves its node, so this is an update from before the bind.
            (None, None) if self.state.bound().contains(uid) => return,
            // It can never be bound now, so not even a bind in flight needs its room.
            (_, None) if is_deleted => self.remove_pod(uid),
            (Some(id), None) => self.update_pending(id, submission),
            (None, None) => _ = self.state.add_pending(submission),
        }
        if let Some(uid) = key {
            self.state.set_guarded(uid, is_guarded);
        }
    }

    pub(crate) fn remove_pod(&mut self, uid: &Uid) {
        self.note_moved_pod_gone(uid);
        let was_evicted = self.state.forget_pod(uid);
        if let Some(id) = self.state.pending().id(uid) {
            let companion = self.state.other_pod_in_hold(id);
            self.withdraw(id);
            self.scheduling_queue.request_reclaim_check(self.state);
            self.release_hold_of(id);
            if let Some(other) = companion {
                self.scheduling_queue.wake_now(self.state, other);
            }
            self.set_nomination(id, None);
            self.state.remove_pending(id);
        } else {
            let change = self.state.remove_bound(uid, was_evicted);
            self.announce_any(change);
        }
    }

    fn update_pending(&mut self, id: PodId, mut new: Submission) {
        let old = self.state.pending()[id].submission.clone();
        // A standby follows the leader's nominations. From then on, the API server only echoes the loop's own.
        let is_renominated = !self.state.has_taken_over() && {
            let earlier_node = &mut self.state.attempts_mut(id).earlier_node;
            std::mem::replace(earlier_node, new.pod.nominated_node.clone()) != new.pod.nominated_node
        };
        if !is_renominated && new.pod.nominated_node != old.pod.nominated_node {
            Arc::make_mut(&mut new.pod).nominated_node.clone_from(&old.pod.nominated_node);
        }
        let pod = Arc::clone(&new.pod);
        let is_moved = !new.has_same_ownership(&old);
        let is_elsewhere = is_moved || pod.shape.scheduler_name != old.pod.shape.scheduler_name;
        if matches!(self.state.pending()[id].phase, Phase::Assumed(_))
            || (!is_elsewhere && !is_renominated && new.has_same_needs(&old))
        {
            let change = self.state.replace_pending(id, new);
            return self.announce_any(change);
        }
        if is_elsewhere {
            self.state.unpin_if_requeued(id, &new);
            self.remove_pod(&pod.uid);
            self.state.add_pending(new);
            return;
        }
        self.withdraw(id);
        self.release_hold_of(id);
        self.set_nomination(id, None);
        self.state.reshape_pending(id, new);
        if !self.state.is_unadmitted(&pod.uid) {
            self.enqueue(id);
        }
    }

    /// A pending pod is bound: by the loop, as a rule, but possibly elsewhere by someone else.
    fn confirm(&mut self, id: PodId, submission: Submission, node: Name) {
        let pod = Arc::clone(&submission.pod);
        let assumed_here =
            self.state.assumed_mut(id).filter(|assumed| assumed.node == node).and_then(|assumed| {
                let is_announced = matches!(assumed.stage, Stage::Confirming);
                (!matches!(assumed.stage, Stage::Permit(..))).then_some((assumed.placed, is_announced))
            });
        let Some((placed, is_announced)) = assumed_here else {
            self.remove_pod(&pod.uid);
            return self.update_bound(submission, node);
        };
        self.state.confirm_assumed(id, &pod, (&node, placed), is_announced);
        if !is_announced {
            self.outbox.actions.push(Action::Scheduled { pod, node: node.clone() });
        }
        self.update_bound(submission, node);
    }

    fn update_bound(&mut self, submission: Submission, node: Name) {
        if self.state.bound().get(&submission.pod.uid).is_some_and(|bound| bound.node != node) {
            self.remove_pod(&submission.pod.uid);
        }
        let change = self.state.set_bound(submission, node);
        self.announce_any(change);
    }

    /// Forgets a pod that has finished or been deleted.
    pub(crate) fn end_pod(&mut self, uid: &Uid) {
        self.remove_pod(uid);
        self.state.note_pod_ended(uid);
    }

    /// Replaces a known pod with a copy that the loop has given another shape.
    pub(crate) fn reshape(&mut self, submission: Submission) {
        let uid = submission.pod.uid.clone();
        self.state.touch_member(&uid);
        if let Some(id) = self.state.pending().id(&uid) {
            self.update_pending(id, submission);
        } else if let Some(node) = self.state.bound().get(&uid).map(|bound| bound.node.clone()) {
            self.update_bound(submission, node);
        } else {
            self.state.set_foreign_pod(submission);
        }
    }

    /// Replaces a known pod with a copy that the loop has put in another gang, or in none.
    pub(crate) fn change_gang(&mut self, submission: Submission) {
        let (uid, is_guarded) = (submission.pod.uid.clone(), is_guarded(&submission));
        self.reshape(submission);
        self.state.touch_member(&uid);
        self.state.set_guarded(uid, is_guarded);
    }

    pub(crate) fn admit(&mut self, id: PodId) {
        if self.state.profile_for(&self.state.pending()[id].pod().shape.scheduler_name).is_none() {
            // Its profile was dropped while its bind was out.
            let submission = self.state.pending()[id].submission.clone();
            self.remove_pod(&submission.pod.uid);
            return self.update_pod(submission);
        }
        if self.state.admit_waiting(id) {
            self.release_hold_of(id);
            self.set_nomination(id, None);
        }
        self.enqueue(id);
    }
}

/// Whether a pod is in a gang, or has asked to be spared.
fn is_guarded(submission: &Submission) -> bool {
    submission.gang.is_some() || matches!(submission.consent, Consent::Reluctant | Consent::Refused)
}
