//! The resources that are followed, and what is lost without each.

use std::sync::Arc;

use bayplan_framework::model::{DisruptionBudget, ObjectKey, ObjectUpdate};
use bayplan_kubernetes::writes::{Group, Serving};
use bayplan_kubernetes::{Convert, wire};
use bayplan_scheduler::{Channel, Event};

use super::kind::StatusOf;
use super::subject::Subject;
use super::{Status, Watches};

pub(super) const UNGROUPED: &str = "a pod that names one waits";

/// Selects every pod, and allows no disruption.
fn budget_for_all_pods() -> Event {
    Event::Object(ObjectUpdate::set(ObjectKey::global("unreadable"), DisruptionBudget::default()))
}

impl Watches {
    pub(super) fn follow_all(&mut self) {
        const ALL: &str = "nothing is scheduled";
        const UNSPREAD: &str = "their pods are not spread by default";

        let converter = &Arc::clone(&self.converter);
        // Finished pods are read too: a gang's count toward it, and no selector can tell them from the rest.
        let status = |pod: &wire::Pod, _: Serving<'_>| Status::of_pod(pod);
        self.follow(Subject { channel: Channel::Pods, ..Subject::built_in(converter, ALL, status) });
        let nodes = Subject::built_in::<wire::Node>(converter, ALL, |_, _| None);
        self.follow(Subject { channel: Channel::Nodes, ..nodes });
        self.follow_optional::<wire::Namespace>(
            "namespaces have no labels, so no default queue or quota, and affinity cannot select them",
        );
        self.follow_optional::<wire::Service>(UNSPREAD);
        self.follow_optional::<wire::ReplicationController>(UNSPREAD);
        self.follow_optional::<wire::ReplicaSet>(UNSPREAD);
        self.follow_optional::<wire::StatefulSet>(UNSPREAD);
        let loss = "every pod counts as protected by one, so evictions that heed them do not happen";
        let budgets = Subject::built_in::<wire::PodDisruptionBudget>(converter, loss, |_, _| None);
        self.follow(Subject { assumption: Some(budget_for_all_pods), ..budgets });
        self.follow_add_on("none joins the queue tree", |queue: &wire::Queue, _| {
            Some(Status::Queue { allocated: queue.status.allocated.clone() })
        });
        self.follow_groups_with_classes();
        self.follow_add_on::<wire::HyperNode>("a gang that requires a tier waits", |_, _| None);
        self.follow_add_on::<wire::CompositePodGroup>("the pods of a group that names one wait", |_, _| None);
        self.follow_add_on(UNGROUPED, |group, serving| {
            Some(Status::Group(Group::native(group, serving).into()))
        });
        // Its own controller keeps its status.
        self.follow_add_on::<wire::CoschedulingPodGroup>(UNGROUPED, |_, _| None);
        self.follow_claims();
        // A reload may add or drop what follows, so that comes last.
        if self.follows_owners {
            self.follow_owners();
        }
        for watch in self.needs.watches.clone() {
            self.follow(Subject::requested(converter, watch));
        }
    }

    fn follow_claims(&mut self) {
        const NO_VOLUMES: &str = "a pod that needs one waits";
        const NO_DEVICES: &str = "a pod that claims devices waits";
        const ANY_ROOM: &str = "volumes are provisioned without regard to free storage";
        self.follow_optional::<wire::PersistentVolume>(NO_VOLUMES);
        self.follow_optional::<wire::PersistentVolumeClaim>(NO_VOLUMES);
        self.follow_optional::<wire::StorageClass>("a pod whose claim is not bound waits");
        self.follow_optional::<wire::CsiNode>("nodes have no limit on volumes");
        self.follow_optional::<wire::VolumeAttachment>("a volume whose pod has gone counts against no limit");
        self.follow_optional::<wire::CsiDriver>(ANY_ROOM);
        self.follow_optional::<wire::CsiStorageCapacity>(
            "no volume is provisioned by a driver that publishes its capacity",
        );
        self.follow_add_on::<wire::DeviceClass>(NO_DEVICES, |_, _| None);
        self.follow_add_on::<wire::ResourceSlice>(NO_DEVICES, |_, _| None);
        self.follow_add_on::<wire::ResourceClaim>(NO_DEVICES, |_, _| None);
        self.follow_add_on::<wire::DeviceTaintRule>("only drivers taint devices", |_, _| None);
    }

    fn follow_optional<T: Convert>(&mut self, loss: &'static str) {
        self.follow(Subject::built_in::<T>(&self.converter, loss, |_, _| None));
    }

    fn follow_add_on<T: Convert>(&mut self, loss: &'static str, status: StatusOf<T>) {
        self.follow(self.add_on(loss, status));
    }

    pub(super) fn add_on<T: Convert>(&self, loss: &'static str, status: StatusOf<T>) -> Subject {
        Subject::built_in(&self.converter, loss, status).into_add_on()
    }
}
