//! Completion: the indexes add what other objects imply, such as claimed volumes and devices, to pods and nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bayplan_resources::{Amount, ResourceName};

use super::{NodeId, Snapshot};
use crate::internal::ClaimedResources;
use crate::model::intern::Interner;
use crate::model::{Name, Node, Pod, PodSpec, Uid};

/// What the [indexes](super::Index::report) say is out of date because something else has changed.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Outdated {
    /// The pods to [complete](super::Index::complete_pod) again.
    pub pods: BTreeSet<Uid>,
    /// The nodes whose [devices](super::Index::count_devices) are to be counted again.
    pub nodes: BTreeSet<Name>,
    /// The resources that claims have begun to serve (true), or no longer do. The pods that request one are completed
    /// as if they had claims.
    #[doc(hidden)]
    pub resources: BTreeMap<ResourceName, bool>,
    /// Whether all pods and nodes are out of date.
    pub is_everything: bool,
    /// The nodes whose [usage](crate::plugin::Dependency::node_usage) has changed though no pod came or went.
    pub usage: Vec<NodeId>,
}

impl Snapshot {
    /// See [`SnapshotExt::complete_pod`](crate::internal::SnapshotExt::complete_pod).
    pub(crate) fn complete_pod(&mut self, pod: &mut Arc<Pod>, is_ours: bool, shapes: &Interner) {
        let mut spec = PodSpec::clone(&pod.shape);
        self.notify(|index, snapshot| index.complete_pod(snapshot, pod, is_ours, &mut spec));
        self.indexes_may_report = true;
        if spec != *pod.shape {
            Arc::make_mut(pod).shape = shapes.shape(spec);
        }
    }

    /// See [`SnapshotExt::pod_seen`](crate::internal::SnapshotExt::pod_seen).
    pub(crate) fn pod_seen(&mut self, pod: &Pod) {
        self.notify(|index, snapshot| index.pod_seen(snapshot, pod));
    }

    /// A pod that was completed has finished or been deleted.
    pub fn end_pod(&mut self, pod: &Uid) {
        self.notify(|index, snapshot| index.pod_ended(snapshot, pod));
        self.indexes_may_report = true;
    }

    /// See [`SnapshotExt::complete_node`](crate::internal::SnapshotExt::complete_node).
    pub(crate) fn complete_node(&mut self, node: &mut Arc<Node>) {
        let mut devices = Amount::new();
        self.notify(|index, snapshot| index.count_devices(snapshot, &node.name, &mut devices));
        if !node.allocatable.iter().filter(|(name, _)| name.is_device_class()).eq(devices.iter()) {
            let allocatable = &mut Arc::make_mut(node).allocatable;
            allocatable.retain(|name| !name.is_device_class());
            *allocatable += &devices;
        }
        self.add_claimed_resources(node);
    }

    /// A node offers a resource through claims only if its kubelet reports none of it.
    fn add_claimed_resources(&mut self, node: &mut Arc<Node>) {
        let mut counts = Amount::new();
        self.notify(|index, snapshot| index.count_claimed_resources(snapshot, node, &mut counts));
        let former = ClaimedResources::of_node(node).to_vec();
        counts.retain(|name| former.contains(name) || node.allocatable.get(name) == 0);
        if counts.iter().eq(former.iter().map(|name| (name, node.allocatable.get(name)))) {
            return;
        }
        let Node { allocatable, extracted, .. } = Arc::make_mut(node);
        allocatable.retain(|name| !former.contains(name));
        *allocatable += &counts;
        if counts.is_zero() {
            extracted.detach::<ClaimedResources>();
        } else {
            extracted.attach(ClaimedResources(counts.iter().map(|(name, _)| name.clone()).collect()));
        }
    }

    /// See [`SnapshotExt::mark_all_outdated`](crate::internal::SnapshotExt::mark_all_outdated).
    pub(crate) fn mark_all_outdated(&mut self) {
        self.outdated.is_everything = true;
    }

    /// See [`SnapshotExt::take_outdated`](crate::internal::SnapshotExt::take_outdated).
    pub(crate) fn take_outdated(&mut self) -> Option<Outdated> {
        self.collect_index_reports();
        let Outdated { pods, nodes, resources, is_everything, .. } = &self.outdated;
        (*is_everything || !pods.is_empty() || !nodes.is_empty() || !resources.is_empty())
            .then(|| std::mem::take(&mut self.outdated))
    }

    #[inline]
    pub(super) fn collect_index_reports(&mut self) {
        if std::mem::take(&mut self.indexes_may_report) {
            let mut outdated = std::mem::take(&mut self.outdated);
            self.notify(|index, snapshot| index.report(snapshot, &mut outdated));
            for node in outdated.usage.drain(..) {
                if self.present.contains(node) {
                    self.mark_dirty(node);
                }
            }
            self.outdated = outdated;
        }
    }
}
