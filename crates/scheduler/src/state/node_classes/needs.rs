//! What a pod needs of a node's fixed facts.

use bayplan_framework::internal::{DeviceRequests, SnapshotExt};
use bayplan_framework::model::{
    LabelSelector, Node, NodeAffinity, NodeSelectorTerm, Operator, Requirement, Shape, Toleration,
};
use bayplan_framework::snapshot::{NodeId, Snapshot};
use bayplan_resources::{Amount, ResourceName};

use super::sizes::NodeSizes;
use crate::api::NodeFeatures;

const HOSTNAME: &str = "kubernetes.io/hostname";

/// All that tells nodes apart for a pod, however empty they are. A pin to one node is left out, since a DaemonSet
/// would make a class of every node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeNeeds {
    tolerations: Vec<Toleration>,
    affinity: NodeAffinity,
    features: NodeFeatures,
    /// Each resource that it needs, with what a node must have more than.
    resources: Vec<(ResourceName, u128)>,
    devices: Option<DeviceRequests>,
}

impl NodeNeeds {
    /// The needs of a pod whose filters need `room` to be free, with no node too small.
    pub(super) fn of(shape: &Shape, room: &Amount) -> Self {
        let unpinned = |selector: &LabelSelector| -> LabelSelector {
            selector
                .requirements()
                .iter()
                .filter(|requirement| !names_one_node(requirement))
                .cloned()
                .collect()
        };
        let term = |term: &NodeSelectorTerm| {
            let rest = NodeSelectorTerm { labels: unpinned(&term.labels), names: Vec::new() };
            // A term that was nothing but a pin now admits every node.
            (term.is_empty() || !rest.is_empty()).then_some(rest)
        };
        let mut affinity = NodeAffinity::default();
        affinity.selector = unpinned(&shape.node_affinity.selector);
        affinity.required =
            shape.node_affinity.required.as_ref().and_then(|terms| terms.iter().map(term).collect());
        let names = shape.requests.actual().iter().map(|(name, _)| name);
        let resources =
            names.filter(|name| room.get(name) > 0 || name.is_device_class()).map(|name| (name.clone(), 0));
        Self {
            tolerations: shape.tolerations.clone(),
            affinity,
            features: NodeFeatures::attached_to(&shape.extracted),
            resources: resources.collect(),
            devices: shape.extracted.attached().cloned(),
        }
    }

    /// The same without the nodes that are too small for `room`, if any of `sizes` is.
    pub(super) fn with_sizes(&self, room: &Amount, sizes: &NodeSizes) -> Option<Self> {
        let with_floor =
            |(name, _): &(ResourceName, u128)| (name.clone(), sizes.too_small_for(name, room.get(name)));
        let resources: Vec<_> = self.resources.iter().map(with_floor).collect();
        (resources != self.resources).then(|| Self { resources, ..self.clone() })
    }

    /// Whether they would admit a node with any of these `sizes`, though it is too small for a pod that needs `room`.
    pub(super) fn overlook(&self, sizes: &Amount, room: &Amount) -> bool {
        self.resources
            .iter()
            .any(|(name, too_small)| (too_small + 1..room.get(name)).contains(&sizes.get(name)))
    }

    pub(super) fn are_met_by(&self, node: NodeId, snapshot: &mut Snapshot) -> bool {
        let suits = |node: &Node| {
            self.resources.iter().all(|(name, too_small)| node.allocatable.get(name) > *too_small)
                && tolerates(&self.tolerations, node)
                && self.affinity.admits(node)
                && self.features.are_declared_by(node)
        };
        snapshot.node(node).is_some_and(|node| suits(&node))
            && self.devices.as_ref().is_none_or(|devices| snapshot.has_devices(devices, node))
    }
}

/// Whether a node's taints and labels let a pod of this shape on it.
pub(crate) fn suits_node(shape: &Shape, node: &Node) -> bool {
    tolerates(&shape.tolerations, node) && shape.node_affinity.admits(node)
}

/// Whether a pod of this shape can run on one node only.
pub(crate) fn is_pinned(shape: &Shape) -> bool {
    let is_pin = |requirement: &Requirement| {
        names_one_node(requirement) && matches!(requirement.operator, Operator::In(_))
    };
    let has_pin = |selector: &LabelSelector| selector.requirements().iter().any(is_pin);
    let affinity = &shape.node_affinity;
    affinity.restricts()
        && (has_pin(&affinity.selector)
            || matches!(affinity.required.as_deref(), Some([term]) if has_pin(&term.labels))
            || affinity.named_nodes().is_some_and(|nodes| nodes.len() == 1))
}

fn tolerates(tolerations: &[Toleration], node: &Node) -> bool {
    node.taints.iter().all(|taint| !taint.is_hard() || taint.is_tolerated_by(tolerations))
}

fn names_one_node(requirement: &Requirement) -> bool {
    requirement.key == HOSTNAME
        && matches!(&requirement.operator, Operator::In(names) | Operator::NotIn(names) if names.len() == 1)
}
