//! What is counted.

use bayplan_framework::model::{
    Lifecycle, Name, Node, NodeAffinity, Pod, PodAffinityTerm, Requirement, Toleration,
};
use bayplan_framework::snapshot::{NodeSet, PartitionId, PlacedPod, Snapshot};

use super::Grouping;
use crate::node_affinity::admitted;
use crate::taints::{Taints, tolerates};

/// Whether `term` selects `pod`, by its labels and its namespace.
pub(crate) fn selects(term: &PodAffinityTerm, pod: &Pod, snapshot: &Snapshot) -> bool {
    term.selector.matches(&pod.labels)
        && term.covers(&pod.namespace, || snapshot.namespace_labels(&pod.namespace))
}

/// The namespaces that `term` looks in, each once, or one `None` if that may be any.
pub(super) fn namespaces_of(term: &PodAffinityTerm) -> impl Iterator<Item = Option<&Name>> {
    let is_any = term.namespace_selector.is_some();
    let listed = if is_any { &[] } else { &term.namespaces[..] };
    distinct(listed).map(Some).chain(is_any.then_some(None))
}

pub(super) fn distinct(names: &[Name]) -> impl Iterator<Item = &Name> {
    names.iter().enumerate().filter(|(at, name)| !names[..*at].contains(name)).map(|(_, name)| name)
}

/// The pods that all of `terms` select, by the domains of `grouping`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    pub(crate) terms: Vec<PodAffinityTerm>,
    pub(crate) grouping: Grouping,
    pub(crate) counts_terminating: bool,
    /// Whether it counts the pods that are expected, but have not been given their node and so may never come.
    pub(crate) counts_tentative: bool,
    pub(crate) nodes: NodeScope,
}

impl Query {
    pub(super) fn counts(&self, pod: PlacedPod<'_>, snapshot: &Snapshot) -> bool {
        let is_tentative = pod.lifecycle == Lifecycle::Expected && pod.pod().node.is_none();
        (self.counts_terminating || !pod.is_terminating())
            && (self.counts_tentative || !is_tentative)
            && self.terms.iter().all(|term| selects(term, &pod, snapshot))
            && self.nodes.partition.is_none_or(|partition| pod.host().partition() == partition)
            && self.nodes.admits(&pod.host())
    }

    pub(super) fn requirements(&self) -> impl Iterator<Item = &Requirement> + Clone {
        self.terms.iter().flat_map(|term| term.selector.requirements())
    }

    /// The namespaces of the first term, outside which it counts no pod.
    pub(super) fn namespaces(&self) -> impl Iterator<Item = Option<&Name>> {
        self.terms.iter().take(1).flat_map(namespaces_of)
    }

    pub(super) fn reads_namespace_labels(&self) -> bool {
        self.terms
            .iter()
            .any(|term| term.namespace_selector.as_ref().is_some_and(|selector| !selector.is_empty()))
    }
}

/// The nodes whose pods are counted. The default admits all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct NodeScope {
    /// If given, they must be in it.
    pub(crate) partition: Option<PartitionId>,
    /// The labels that they must have.
    pub(crate) keys: Vec<Name>,
    pub(crate) affinity: NodeAffinity,
    /// If given, they must have no other taints than these tolerate.
    pub(crate) tolerations: Option<Vec<Toleration>>,
}

impl NodeScope {
    pub(crate) fn admits(&self, node: &Node) -> bool {
        self.keys.iter().all(|key| node.labels.get(key).is_some())
            && self.affinity.admits(node)
            && self.tolerations.as_ref().is_none_or(|tolerations| tolerates(tolerations, node))
    }

    pub(super) fn nodes(&self, snapshot: &Snapshot) -> NodeSet {
        let all = self.partition.map_or(snapshot.node_ids(), |partition| snapshot.partition_nodes(partition));
        let mut nodes = admitted(&self.affinity, snapshot, all.clone());
        for key in &self.keys {
            nodes.intersect_with(snapshot.labels().with_key(key));
        }
        if let Some(tolerations) = &self.tolerations {
            let untolerated_nodes = snapshot.index::<Taints>().untolerated_nodes(tolerations);
            nodes.subtract(&untolerated_nodes);
        }
        nodes
    }
}

/// Which of a pod's lists an affinity term is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TermKind {
    RequiredAffinity,
    RequiredAntiAffinity,
    /// The weight is negative for anti-affinity.
    Preferred(i32),
}

/// All of a pod's affinity terms.
pub(crate) fn affinity_terms(pod: &Pod) -> impl Iterator<Item = (TermKind, &PodAffinityTerm)> {
    let sides = [
        (&pod.shape.pod_affinity, TermKind::RequiredAffinity, 1),
        (&pod.shape.pod_anti_affinity, TermKind::RequiredAntiAffinity, -1),
    ];
    sides.into_iter().flat_map(|(side, hard, sign)| {
        let preferred = side
            .preferred
            .iter()
            .map(move |weighted| (TermKind::Preferred(sign * i32::from(weighted.weight)), &weighted.term));
        side.required.iter().map(move |term| (hard, term)).chain(preferred)
    })
}
