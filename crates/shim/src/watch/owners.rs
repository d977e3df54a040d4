//! The operators' objects from which gangs are inferred.

use bayplan_kubernetes::Convert;
use bayplan_kubernetes::wire::operators::{JobSet, LeaderWorkerSet, MpiJob, PyTorchJob, RayCluster};
use bayplan_scheduler::Event;

use super::Watches;
use super::subject::Subject;

impl Watches {
    /// A `RayJob` makes a `RayCluster` and a `TrainJob` a `JobSet`, so neither needs a watch.
    pub(super) fn follow_owners(&mut self) {
        self.follow_owner::<JobSet>();
        self.follow_owner::<LeaderWorkerSet>();
        self.follow_owner::<RayCluster>();
        self.follow_owner::<PyTorchJob>();
        self.follow_owner::<MpiJob>();
    }

    fn follow_owner<T: Convert>(&mut self) {
        let subject = self.add_on::<T>("their pods start singly unless they state a gang", |_, _| None);
        self.owner_resources.push(subject.name.clone());
        self.follow(Subject { once_listed: Some(|| Event::OwnerKind(T::KIND.into(), true)), ..subject });
    }
}
