//! Keeps pods and nodes in step with the objects that say what else they need and have.
//!
//! The rest of the loop sees a pod's devices in its size and a node's in what it offers, so limits, shares and
//! plans need not know about claims.

use std::collections::BTreeSet;

use bayplan_framework::internal::{Interner, SnapshotExt};
use bayplan_framework::model::{Pod, Uid};
use bayplan_framework::snapshot::Outdated;
use bayplan_resources::ResourceName;
use foldhash::HashSet;

use crate::api::Submission;
use crate::state::State;

/// The pods that have claims.
#[derive(Debug, Default)]
pub(crate) struct PodsWithClaims {
    pub(super) pods: HashSet<Uid>,
    /// A pod that requests one of these may get a claim from the scheduler.
    resources: BTreeSet<ResourceName>,
    /// Shares the shapes that the loop makes by changing a pod's.
    pub(crate) shapes: Interner,
}

impl PodsWithClaims {
    fn covers(&self, pod: &Pod) -> bool {
        !pod.claims.is_empty() || self.pods.contains(&pod.uid) || requests_any(pod, &self.resources)
    }
}

fn requests_any(pod: &Pod, resources: &BTreeSet<ResourceName>) -> bool {
    !resources.is_empty() && pod.shape.requests.actual().iter().any(|(name, _)| resources.contains(name))
}

impl State {
    /// Adds to a pod's shape what its claims ask for.
    pub(in crate::state) fn complete(&mut self, submission: &mut Submission) {
        let pod = &mut submission.pod;
        if self.pods.with_claims.covers(pod) {
            self.pods.with_claims.pods.insert(pod.uid.clone());
            let is_ours = self.profile_for(&pod.shape.scheduler_name).is_some();
            self.snapshot.complete_pod(pod, is_ours, &self.pods.with_claims.shapes);
        }
    }

    /// The nodes and pods whose devices or claims have changed, if there are any.
    pub(crate) fn take_outdated(&mut self) -> Option<Outdated> {
        let mut outdated = self.snapshot.take_outdated()?;
        if !outdated.resources.is_empty() {
            for (name, is_served) in &outdated.resources {
                let served = &mut self.pods.with_claims.resources;
                _ = if *is_served { served.insert(name.clone()) } else { served.remove(name) };
            }
            let changed = outdated.resources.keys().cloned().collect();
            let pending = self.pods.pending.iter().map(|(_, pending)| pending);
            let submissions = (pending.filter(|pending| pending.stand_in.is_none()))
                .map(|pending| &pending.submission)
                .chain(self.pods.bound.iter().map(|bound| &bound.submission))
                .chain(self.pods.foreign.values());
            let pods =
                submissions.map(|submission| &submission.pod).filter(|pod| requests_any(pod, &changed));
            outdated.pods.extend(pods.map(|pod| pod.uid.clone()));
        }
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
