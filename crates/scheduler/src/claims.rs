//! Keeps pods and nodes in step with the objects that say what else they need and have.
//!
//! The rest of the loop sees a pod's devices in its size and a node's in what it offers, and so limits, shares and
//! plans need know nothing of claims.

use std::sync::Arc;

use bayplan_framework::model::{Interner, Uid};
use bayplan_framework::snapshot::{NodeView, Outdated};
use foldhash::HashSet;

use crate::{Scheduler, Submission};

/// The pods that have claims.
#[derive(Debug, Default)]
pub(crate) struct Claimants {
    pods: HashSet<Uid>,
    pub(crate) shapes: Interner,
}

impl Scheduler {
    pub(crate) fn complete(&mut self, submission: &mut Submission) {
        let pod = &mut submission.pod;
        if !pod.claims.is_empty() || self.claimants.pods.contains(&pod.uid) {
            self.claimants.pods.insert(pod.uid.clone());
            let is_ours = self.profile_for(&pod.shape.scheduler_name).is_some();
            self.snapshot.complete_pod(pod, is_ours, &self.claimants.shapes);
        }
    }

    /// Takes a pod that has finished or been deleted off the books.
    pub(crate) fn end_pod(&mut self, uid: &Uid) {
        self.remove_pod(uid);
        self.gangs.priorities.forget(uid);
        self.owners.set(uid, None);
        if self.claimants.pods.remove(uid) {
            self.snapshot.end_pod(uid);
        }
    }

    pub(crate) fn follow_claims(&mut self) {
        while let Some(Outdated { mut pods, mut nodes, is_everything, .. }) = self.snapshot.take_outdated() {
            if is_everything {
                pods.extend(self.claimants.pods.iter().cloned());
                nodes.extend(self.snapshot.nodes().map(|node| node.name.clone()));
            }
            for name in &nodes {
                if let Some(node) = self.snapshot.node_named(name).map(NodeView::facts) {
                    self.update_node(Arc::clone(node));
                }
            }
            for uid in &pods {
                self.complete_again(uid);
            }
        }
    }

    fn complete_again(&mut self, uid: &Uid) {
        let Some(mut submission) = self.submission_of(uid).or(self.strangers.get(uid)).cloned() else {
            return;
        };
        let shape = submission.pod.shape.clone();
        self.complete(&mut submission);
        if submission.pod.shape != shape {
            self.reshape(submission);
        }
    }

    /// Replaces a known pod with a copy that the loop has given another shape.
    pub(crate) fn reshape(&mut self, submission: Submission) {
        let uid = &submission.pod.uid.clone();
        self.gangs.touch(&submission);
        if let Some(id) = self.pending.id(uid) {
            self.update_pending(id, submission);
        } else if let Some(node) = self.bound.get(uid).map(|bound| bound.node.clone()) {
            self.update_bound(submission, node);
        } else {
            self.strangers.insert(uid.clone(), submission);
        }
    }
}
