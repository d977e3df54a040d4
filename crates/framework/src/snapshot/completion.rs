//! Completion: the indexes add what other objects imply, such as claimed volumes and devices, to pods and nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use bayplan_resources::Amount;

use super::{NodeId, Snapshot};
use crate::model::{Interner, Name, Node, Pod, PodSpec, Uid};

/// What the [indexes](super::Index::report) say is out of date because something else has changed.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Outdated {
    /// The pods to [complete](Snapshot::complete_pod) again.
    pub pods: BTreeSet<Uid>,
    /// The nodes to [complete](Snapshot::complete_node) again.
    pub nodes: BTreeSet<Name>,
    /// Whether that goes for all pods and nodes.
    pub is_everything: bool,
    /// The nodes whose [usage](crate::plugin::Dependency::node_usage) has changed though no pod came or went.
    pub usage: Vec<NodeId>,
}

impl Snapshot {
    /// Puts what a pod's [claims](Pod::claims) stand for into its shape. The scheduling loop does this before
    /// anything else sees the pod, and says when it has [ended](Self::end_pod).
    #[doc(hidden)]
    pub fn complete_pod(&mut self, pod: &mut Arc<Pod>, is_ours: bool, shapes: &Interner) {
        let mut spec = PodSpec::clone(&pod.shape);
        self.notify(|index, snapshot| index.complete_pod(snapshot, pod, is_ours, &mut spec));
        self.indexes_may_report = true;
        if spec != *pod.shape {
            Arc::make_mut(pod).shape = shapes.shape(spec);
        }
    }

    /// Tells the indexes that the cluster has [such a pod](super::Index::pod_seen).
    #[doc(hidden)]
    pub fn note_pod(&mut self, pod: &Pod) {
        self.notify(|index, snapshot| index.pod_seen(snapshot, pod));
    }

    /// A pod that was completed has finished or been deleted.
    pub fn end_pod(&mut self, pod: &Uid) {
        self.notify(|index, snapshot| index.pod_ended(snapshot, pod));
        self.indexes_may_report = true;
    }

    /// Puts a node's own devices among what it offers.
    #[doc(hidden)]
    pub fn complete_node(&mut self, node: &mut Arc<Node>) {
        let mut devices = Amount::new();
        self.notify(|index, snapshot| index.count_devices(snapshot, &node.name, &mut devices));
        if !node.allocatable.iter().filter(|(name, _)| name.is_device_class()).eq(devices.iter()) {
            let allocatable = &mut Arc::make_mut(node).allocatable;
            allocatable.retain(|name| !name.is_device_class());
            *allocatable += &devices;
        }
    }

    /// Has every pod and node completed again, as when the scheduler names that it answers to have changed.
    #[doc(hidden)]
    pub fn outdate_all(&mut self) {
        self.outdated.is_everything = true;
    }

    /// The pods and nodes that have to be completed again, if there are any.
    #[doc(hidden)]
    pub fn take_outdated(&mut self) -> Option<Outdated> {
        self.collect_index_reports();
        let Outdated { pods, nodes, is_everything, .. } = &self.outdated;
        (*is_everything || !pods.is_empty() || !nodes.is_empty()).then(|| std::mem::take(&mut self.outdated))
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
