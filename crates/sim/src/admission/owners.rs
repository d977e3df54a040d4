//! Pods that other pods own. A manifest that no server has seen has no UIDs to tie them by, only names.

use bayplan_framework::model::{Name, Uid};
use bayplan_kubernetes::wire::Meta;
use foldhash::{HashMap, HashSet};

use super::AdmittedPod;

/// The name of each owned pod's owner, by the position of the owned pod.
#[derive(Default)]
pub(super) struct OwnerNames(Vec<(usize, Name)>);

impl OwnerNames {
    pub(super) fn note(&mut self, position: usize, meta: &Meta) {
        self.0.extend(meta.owner_pod().map(|owner| (position, owner.name.as_str().into())));
    }

    /// Goes by the name wherever the UID is missing, or is that of no pod.
    pub(super) fn resolve(self, pods: &mut [AdmittedPod]) {
        if self.0.is_empty() {
            return;
        }
        let by_name: HashMap<(Name, Name), Uid> = (pods.iter().map(|admitted| &admitted.submission.pod))
            .map(|pod| ((pod.namespace.clone(), pod.name.clone()), pod.uid.clone()))
            .collect();
        let uids: HashSet<_> = by_name.values().collect();
        for (position, owner) in self.0 {
            let submission = &mut pods[position].submission;
            if !submission.owner_pod.as_ref().is_some_and(|uid| uids.contains(uid)) {
                submission.owner_pod = by_name.get(&(submission.pod.namespace.clone(), owner)).cloned();
            }
        }
    }
}
