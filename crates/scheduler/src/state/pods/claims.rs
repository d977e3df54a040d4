//! Keeps pods and nodes in step with the objects that say what else they need and have.
//!
//! The rest of the loop sees a pod's devices in its size and a node's in what it offers, so limits, shares and
//! plans need not know about claims.

use bayplan_framework::internal::{Interner, SnapshotExt};
use bayplan_framework::model::Uid;
use bayplan_framework::snapshot::Outdated;
use foldhash::HashSet;

use crate::api::Submission;
use crate::state::State;

/// The pods that have claims.
#[derive(Debug, Default)]
pub(crate) struct PodsWithClaims {
    pub(super) pods: HashSet<Uid>,
    /// Shares the shapes that the loop makes by changing a pod's.
    pub(crate) shapes: Interner,
}

impl State {
    /// Adds to a pod's shape what its claims ask for.
    pub(in crate::state) fn complete(&mut self, submission: &mut Submission) {
        let pod = &mut submission.pod;
        if !pod.claims.is_empty() || self.pods.with_claims.pods.contains(&pod.uid) {
            self.pods.with_claims.pods.insert(pod.uid.clone());
            let is_ours = self.profile_for(&pod.shape.scheduler_name).is_some();
            self.snapshot.complete_pod(pod, is_ours, &self.pods.with_claims.shapes);
        }
    }

    /// The nodes and pods whose devices or claims have changed, if there are any.
    pub(crate) fn take_outdated(&mut self) -> Option<Outdated> {
        let mut outdated = self.snapshot.take_outdated()?;
        if outdated.is_everything {
            outdated.pods.extend(self.pods.with_claims.pods.iter().cloned());
            outdated.nodes.extend(self.snapshot.nodes().map(|node| node.name.clone()));
        }
        Some(outdated)
    }

    /// A copy of a known pod, if its claims now give it another shape.
    pub(crate) fn complete_again(&mut self, uid: &Uid) -> Option<Submission> {
        let mut submission = self.submission_of(uid).or(self.pods.foreign.get(uid))?.clone();
        let shape = submission.pod.shape.clone();
        self.complete(&mut submission);
        (submission.pod.shape != shape).then_some(submission)
    }
}
