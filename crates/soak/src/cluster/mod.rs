//! The model cluster: what its API server stores, which is the truth that the checks go by.

mod controllers;
mod objects;
mod requests;
mod workload;

use std::collections::BTreeMap;
use std::rc::Rc;

use bayplan_kubernetes::wire::{self, Phase, Text, TextMap};
use bayplan_scheduler::History;
use serde_json::json;

pub(crate) use self::controllers::ControllerTask;
use self::objects::text;
pub(crate) use self::objects::{Change, Lease, Object, Owner, Pod};
pub use self::objects::{Node, NodeState, Resource};
pub(crate) use self::requests::Effect;
pub(crate) use self::workload::ZONE;
pub use self::workload::{Controller, Gang, Size, Workload};
use self::workload::{NAMESPACE, decode};
use crate::timeline::{Time, wall};

#[derive(Default)]
pub(crate) struct Cluster {
    /// UIDs and resource versions both come from this.
    serial: u64,
    /// Counts the changes of all resources. Watches go by it.
    revision: u64,
    pods: BTreeMap<Text, Rc<Pod>>,
    /// The last version of every pod that there has been, by UID.
    last_versions: BTreeMap<u64, Rc<Pod>>,
    /// Every node that there has been, with its object while it exists.
    nodes: BTreeMap<Text, (Node, Option<Rc<wire::Node>>)>,
    groups: BTreeMap<Text, Rc<wire::VolcanoPodGroup>>,
    owners: BTreeMap<Text, Rc<Owner>>,
    pub(crate) lease: Lease,
    /// How often the lease has been taken.
    pub(crate) term: u64,
    history: Option<History>,
    /// What the watches and the controllers are yet to be told.
    pub(crate) changes: Vec<Change>,
    pub(crate) controller_tasks: Vec<ControllerTask>,
}

impl Cluster {
    pub(crate) fn pods(&self) -> impl Iterator<Item = &Pod> + Clone {
        self.pods.values().map(Rc::as_ref)
    }

    pub(crate) fn pod_named(&self, name: &str) -> Option<&Pod> {
        self.pods.get(name).map(Rc::as_ref)
    }

    /// The pod as it is, or as it was when it went.
    pub(crate) fn last_of(&self, uid: u64) -> &Pod {
        &self.last_versions[&uid]
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().filter(|(_, object)| object.is_some()).map(|(node, _)| node)
    }

    /// The node as it is, or as it was when it went.
    pub(crate) fn last_node(&self, name: &str) -> &Node {
        &self.nodes[name].0
    }

    pub(crate) fn has_node(&self, name: &str) -> bool {
        self.nodes.get(name).is_some_and(|(_, object)| object.is_some())
    }

    pub(crate) fn owners(&self) -> impl Iterator<Item = &Owner> {
        self.owners.values().map(Rc::as_ref)
    }

    pub(crate) fn group(&self, name: &str) -> Option<&wire::VolcanoPodGroup> {
        self.groups.get(name).map(Rc::as_ref)
    }

    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    /// All objects of `resource`, by name.
    pub(crate) fn list(&self, resource: Resource) -> Vec<Object> {
        match resource {
            Resource::Pods => self.pods.values().cloned().map(Object::Pod).collect(),
            Resource::Nodes => {
                self.nodes.values().filter_map(|entry| entry.1.clone()).map(Object::Node).collect()
            }
            Resource::Groups => self.groups.values().cloned().map(Object::Group).collect(),
        }
    }

    pub(crate) fn put_node(&mut self, node: Node) {
        let object = Rc::new(node.to_wire());
        self.nodes.insert(node.name.clone(), (node, Some(Rc::clone(&object))));
        self.publish(Object::Node(object), false);
    }

    /// Its pods stay until they are collected.
    pub(crate) fn remove_node(&mut self, name: &str) {
        if let Some(object) = self.nodes.get_mut(name).and_then(|(_, object)| object.take()) {
            self.publish(Object::Node(object), true);
            self.controller_tasks.push(ControllerTask::Collect(name.into()));
        }
    }

    /// It takes the place of any workload of its name.
    pub(crate) fn submit(&mut self, now: Time, workload: Workload) {
        self.withdraw(now, &workload.name);
        let uid = self.next_serial();
        let owner = Rc::new(Owner { uid, template: workload.template(uid), workload });
        let Workload { name, replicas, controller, gang, queue, .. } = &owner.workload;
        self.owners.insert(name.clone(), Rc::clone(&owner));
        if let Some(Gang::Declared(minimum)) = gang {
            let mut spec = json!({"minMember": minimum, "queue": queue});
            if owner.workload.has_subgroups() {
                spec["subGroupPolicy"] =
                    json!([{"name": "pairs", "subGroupSize": 2, "matchLabelKeys": [workload::PAIR]}]);
            }
            let mut group: wire::VolcanoPodGroup =
                decode(&json!({"metadata": {"namespace": NAMESPACE, "name": name}, "spec": spec}));
            group.metadata.uid = text(uid);
            group.metadata.creation_timestamp = Some(wire::Parsed::Valid(wall(now)));
            self.put_group(group);
        }
        match (controller, replicas) {
            (Controller::None, 1) => self.create_pod(now, &owner, name.clone()),
            (Controller::None, _) => {
                (0..*replicas)
                    .for_each(|index| self.create_pod(now, &owner, format!("{name}-{index}").into()));
            }
            _ => self.controller_tasks.push(ControllerTask::Reconcile(name.clone())),
        }
    }

    /// Deletes a workload with all that it owns.
    pub(crate) fn withdraw(&mut self, now: Time, name: &str) {
        let Some(owner) = self.owners.remove(name) else { return };
        if let Some(group) = self.groups.remove(name) {
            self.publish(Object::Group(group), true);
        }
        for uid in self.uids(|pod| pod.owner.uid == owner.uid) {
            self.delete_pod(now, uid);
        }
    }

    /// A pod that is on a node gets its grace period. Any other goes at once.
    pub(crate) fn delete_pod(&mut self, now: Time, uid: u64) {
        let Some(pod) = self.live(uid).filter(|pod| !pod.is_terminating()) else { return };
        let grace = pod.workload().grace;
        if !pod.takes_room() || grace.is_zero() {
            return self.remove_pod(uid);
        }
        self.update_pod(uid, |pod| pod.grace_ends = Some(now + grace));
        self.controller_tasks.push(ControllerTask::Stop(uid));
    }

    /// Binds a pod that waits, with no annotation, and returns its UID.
    pub(crate) fn bind_by_hand(&mut self, name: &str, node: &str) -> Option<u64> {
        let uid = self.pod_named(name).filter(|pod| pod.is_waiting())?.uid;
        self.update_pod(uid, |pod| (pod.node, pod.refusal) = (Some(node.into()), None));
        self.controller_tasks.push(ControllerTask::Admit(uid));
        Some(uid)
    }

    /// Ends a pod that is on a node.
    pub(crate) fn end_pod(&mut self, uid: u64, phase: Phase) {
        if self.live(uid).is_some_and(Pod::takes_room) {
            self.update_pod(uid, |pod| pod.phase = phase);
        }
    }

    pub(crate) fn remove_pod(&mut self, uid: u64) {
        if let Some(pod) = self.live(uid).map(|pod| pod.name.clone()).and_then(|name| self.pods.remove(&name))
        {
            self.alert_controller(&pod);
            self.publish(Object::Pod(pod), true);
        }
    }

    fn live(&self, uid: u64) -> Option<&Pod> {
        self.pod_named(&self.last_versions.get(&uid)?.name).filter(|pod| pod.uid == uid)
    }

    fn uids(&self, is_wanted: impl Fn(&Pod) -> bool) -> Vec<u64> {
        self.pods().filter(|pod| is_wanted(pod)).map(|pod| pod.uid).collect()
    }

    /// Nothing comes of it while the name is taken.
    fn create_pod(&mut self, now: Time, owner: &Rc<Owner>, name: Text) {
        if self.pods.contains_key(&name) {
            return;
        }
        let pod = Pod {
            uid: self.next_serial(),
            name,
            owner: Rc::clone(owner),
            version: 0,
            node: owner.workload.foreign_node.clone(),
            phase: Phase::Pending,
            refusal: None,
            nominated_node: Text::default(),
            was_rejected: false,
            created: now,
            started: None,
            grace_ends: None,
            disruption: None,
            annotations: TextMap::default(),
        };
        self.controller_tasks.extend(pod.node.is_some().then_some(ControllerTask::Admit(pod.uid)));
        self.put_pod(pod);
    }

    fn update_pod(&mut self, uid: u64, change: impl FnOnce(&mut Pod)) {
        let Some(mut pod) = self.live(uid).cloned() else { return };
        change(&mut pod);
        if pod.is_finished() || pod.is_terminating() {
            self.alert_controller(&pod);
        }
        self.put_pod(pod);
    }

    fn put_pod(&mut self, mut pod: Pod) {
        pod.version = self.next_serial();
        let pod = Rc::new(pod);
        self.pods.insert(pod.name.clone(), Rc::clone(&pod));
        self.last_versions.insert(pod.uid, Rc::clone(&pod));
        self.publish(Object::Pod(pod), false);
    }

    fn put_group(&mut self, mut group: wire::VolcanoPodGroup) {
        group.metadata.resource_version = text(self.next_serial());
        let group = Rc::new(group);
        self.groups.insert(group.metadata.name.clone(), Rc::clone(&group));
        self.publish(Object::Group(group), false);
    }

    fn alert_controller(&mut self, pod: &Pod) {
        let Workload { name, controller, .. } = pod.workload();
        self.controller_tasks
            .extend((*controller != Controller::None).then(|| ControllerTask::Reconcile(name.clone())));
    }

    fn publish(&mut self, object: Object, is_removal: bool) {
        self.revision += 1;
        self.changes.push(Change { object, is_removal, revision: self.revision });
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}
