//! Gives pods the gangs that their owners imply, by the loop's own rule. Here all owners are known beforehand, so no
//! pod waits for one, and the report knows each pod's gang.

use std::sync::Arc;

use bayplan_kubernetes::Convert;
use bayplan_kubernetes::wire::operators::OperatorObject;
use bayplan_scheduler::{Event, Membership, Owner, OwnerKey};
use foldhash::HashMap;

use crate::admission::{Admission, Admitted};
use crate::error::Refusal;

/// The objects that imply gangs.
#[derive(Default)]
pub(in crate::admission) struct Owners(HashMap<OwnerKey, Arc<Owner>>);

impl Owners {
    pub(in crate::admission) fn give_gangs(&self, admitted: &mut Admitted) {
        for pod in &mut admitted.pods {
            pod.submission.gang = pod.submission.gang.take().and_then(|stated| self.gang_of(stated));
        }
        admitted.objects.retain_mut(|event| {
            let Event::MemberEnded { membership, .. } = event else { return true };
            self.gang_of(Arc::clone(membership)).map(|inferred| *membership = inferred).is_some()
        });
    }

    fn gang_of(&self, stated: Arc<Membership>) -> Option<Arc<Membership>> {
        let Some(link) = &stated.owner else { return Some(stated) };
        stated.under(self.0.get(&link.owner).map(Arc::as_ref)).map(Arc::new)
    }
}

impl Admission<'_> {
    /// Notes the gangs that an object implies, or that the object which it makes does.
    pub(super) fn note_owner(&mut self, object: &OperatorObject) -> Result<(), Refusal> {
        match object {
            OperatorObject::JobSet(set) => self.add_owner(&**set),
            OperatorObject::LeaderWorkerSet(set) => self.add_owner(&**set),
            OperatorObject::RayCluster(cluster) => self.add_owner(&**cluster),
            OperatorObject::PyTorchJob(job) => self.add_owner(&**job),
            OperatorObject::MpiJob(job) => self.add_owner(&**job),
            OperatorObject::RayJob(job) => self.cluster_of(job).map_or(Ok(()), |made| self.add_owner(&made)),
            OperatorObject::TrainJob(job) => {
                self.job_set_of(job).map_or(Ok(()), |made| self.add_owner(&made))
            }
            _ => Ok(()),
        }
    }

    fn add_owner<T: Convert>(&mut self, object: &T) -> Result<(), Refusal> {
        if self.manifests.infers_gangs
            && let Event::Owner(key, Some(owner)) = self.manifests.event(object, None)?
        {
            self.owners.0.insert(key, owner);
        }
        Ok(())
    }
}
