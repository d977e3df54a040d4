//! What a pod asks of the nodes, and of the other pods, near it.

use super::{LabelSelector, Labels, Name, Node};

/// A preference and how much it counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Weighted<T> {
    /// From 1 to 100.
    pub weight: u8,
    /// What is preferred.
    pub term: T,
}

/// A condition on a node's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NameRequirement {
    /// The node has this name.
    Is(Name),
    /// The node has another name.
    IsNot(Name),
}

/// Conditions on a node that must all hold. A term with no condition matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeSelectorTerm {
    /// Conditions on its labels.
    pub labels: LabelSelector,
    /// Conditions on its name.
    pub names: Vec<NameRequirement>,
}

impl NodeSelectorTerm {
    /// Whether there is no condition.
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.names.is_empty()
    }

    /// Whether `node` meets the term.
    pub fn matches(&self, node: &Node) -> bool {
        let is_named = |requirement: &NameRequirement| match requirement {
            NameRequirement::Is(name) => node.name == *name,
            NameRequirement::IsNot(name) => node.name != *name,
        };
        !self.is_empty() && self.labels.matches(&node.labels) && self.names.iter().all(is_named)
    }
}

/// The nodes that a pod needs, and those that it prefers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct NodeAffinity {
    /// The pod's `nodeSelector`.
    pub selector: LabelSelector,
    /// A node must match one of these terms. `None` admits every node, an empty list none.
    pub required: Option<Vec<NodeSelectorTerm>>,
    /// A node scores the weight of each of these that it matches.
    pub preferred: Vec<Weighted<NodeSelectorTerm>>,
}

impl NodeAffinity {
    /// Whether it can rule a node out.
    pub fn restricts(&self) -> bool {
        !self.selector.is_empty() || self.required.is_some()
    }

    /// The nodes that the required terms name, if every one of them names some, as a DaemonSet's do.
    pub fn named_nodes(&self) -> Option<Vec<Name>> {
        let terms = self.required.as_deref().filter(|terms| !terms.is_empty())?;
        let mut union = Vec::new();
        for term in terms {
            let mut names = term.names.iter().filter_map(|requirement| match requirement {
                NameRequirement::Is(name) => Some(name),
                NameRequirement::IsNot(_) => None,
            });
            let first = names.next()?;
            union.extend(names.all(|other| other == first).then(|| first.clone()));
        }
        Some(union)
    }

    /// Whether `node` meets the selector and the required terms.
    pub fn admits(&self, node: &Node) -> bool {
        self.selector.matches(&node.labels)
            && self.required.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }
}

/// Some pods, and the node label whose value says whether a node is near them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PodAffinityTerm {
    /// Selects the pods by their labels.
    pub selector: LabelSelector,
    /// The namespaces to look in. Where Kubernetes implies the owner's namespace, it is listed here.
    pub namespaces: Vec<Name>,
    /// Selects further namespaces by their labels.
    pub namespace_selector: Option<LabelSelector>,
    /// Nodes with one value of this label form a domain.
    pub topology_key: Name,
}

impl PodAffinityTerm {
    /// The pods of `namespaces` that match `selector`, by domains of `topology_key`.
    pub fn new(selector: LabelSelector, namespaces: Vec<Name>, topology_key: impl Into<Name>) -> Self {
        Self { selector, namespaces, namespace_selector: None, topology_key: topology_key.into() }
    }

    /// Whether it looks in `namespace`, whose labels are read only if they matter.
    pub fn covers(&self, namespace: &Name, labels: impl FnOnce() -> Labels) -> bool {
        self.namespaces.contains(namespace)
            || self.namespace_selector.as_ref().is_some_and(|selector| selector.matches(&labels()))
    }
}

/// The pods that a pod needs or prefers to be near to, or far from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodAffinity {
    /// Terms that filter nodes.
    pub required: Vec<PodAffinityTerm>,
    /// Terms that score nodes.
    pub preferred: Vec<Weighted<PodAffinityTerm>>,
}

/// What becomes of a node that would break a [`SpreadConstraint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Enforcement {
    /// It is ruled out.
    DoNotSchedule,
    /// It scores lower.
    ScheduleAnyway,
}

/// Keeps the pods of a namespace that match a selector even across domains.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SpreadConstraint {
    /// Nodes with one value of this label form a domain.
    pub topology_key: Name,
    /// The most by which a domain may exceed the emptiest one.
    pub max_skew: u32,
    /// Whether it filters or scores.
    pub enforcement: Enforcement,
    /// The pods to count, with the pod's own values for `matchLabelKeys` already added.
    pub selector: LabelSelector,
    /// With fewer domains than this, the emptiest one counts as having no pods.
    pub min_domains: u32,
    /// Whether only the nodes that the pod's node affinity admits are counted.
    pub honors_node_affinity: bool,
    /// Whether only the nodes whose taints the pod tolerates are counted.
    pub honors_taints: bool,
}

impl SpreadConstraint {
    /// A constraint with Kubernetes' defaults for the other fields.
    pub fn new(
        topology_key: impl Into<Name>,
        max_skew: u32,
        enforcement: Enforcement,
        selector: LabelSelector,
    ) -> Self {
        Self {
            topology_key: topology_key.into(),
            max_skew,
            enforcement,
            selector,
            min_domains: 1,
            honors_node_affinity: true,
            honors_taints: false,
        }
    }
}
