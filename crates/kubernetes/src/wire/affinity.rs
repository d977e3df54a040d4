//! Selectors, affinity and spread.

use super::{Text, TextMap};

lenient_structs! {
    /// Selects objects by their labels.
    struct LabelSelector {
        match_labels: TextMap,
        match_expressions: Vec<Requirement>,
    }

    /// A condition on one label or field.
    struct Requirement {
        key: Text,
        operator: Operator,
        values: Vec<Text>,
    }

    /// What a pod asks of the nodes and pods near it.
    struct Affinity {
        node_affinity: NodeAffinity,
        pod_affinity: PodAffinity,
        pod_anti_affinity: PodAffinity,
    }

    /// The nodes that a pod needs and prefers.
    struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<PreferredNodeTerm>,
    }

    /// Terms of which a node must match one.
    struct NodeSelector {
        node_selector_terms: Vec<NodeSelectorTerm>,
    }

    /// Conditions on a node that must all hold.
    struct NodeSelectorTerm {
        match_expressions: Vec<Requirement>,
        match_fields: Vec<Requirement>,
    }

    /// A preference for some nodes.
    struct PreferredNodeTerm {
        weight: i64,
        preference: NodeSelectorTerm,
    }

    /// The pods that a pod needs or prefers to be near to, or far from.
    struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<PodAffinityTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<WeightedPodTerm>,
    }

    /// Some pods, and what counts as near them.
    struct PodAffinityTerm {
        label_selector: Option<LabelSelector>,
        namespaces: Vec<Text>,
        namespace_selector: Option<LabelSelector>,
        topology_key: Text,
        match_label_keys: Vec<Text>,
        mismatch_label_keys: Vec<Text>,
    }

    /// A preference about some pods.
    struct WeightedPodTerm {
        weight: i64,
        pod_affinity_term: PodAffinityTerm,
    }

    /// Keeps pods even across domains.
    struct SpreadConstraint {
        max_skew: i64,
        topology_key: Text,
        when_unsatisfiable: WhenUnsatisfiable,
        label_selector: Option<LabelSelector>,
        min_domains: Option<i64>,
        node_affinity_policy: InclusionPolicy,
        node_taints_policy: InclusionPolicy,
        match_label_keys: Vec<Text>,
    }
}

open_enums! {
    /// How a requirement compares.
    enum Operator {
        In = "In",
        NotIn = "NotIn",
        Exists = "Exists",
        DoesNotExist = "DoesNotExist",
        Gt = "Gt",
        Lt = "Lt",
    }

    /// Whether a spread constraint filters or scores.
    enum WhenUnsatisfiable {
        DoNotSchedule = "DoNotSchedule",
        ScheduleAnyway = "ScheduleAnyway",
    }

    /// Whether a spread constraint leaves out the nodes that the pod cannot use.
    enum InclusionPolicy {
        Honor = "Honor",
        Ignore = "Ignore",
    }
}

impl Requirement {
    /// Compares the label or field `key` with one value.
    pub fn new(key: &str, operator: Operator, value: &str) -> Self {
        Self { key: key.into(), operator, values: vec![value.into()] }
    }
}

impl From<TextMap> for LabelSelector {
    fn from(match_labels: TextMap) -> Self {
        Self { match_labels, match_expressions: Vec::new() }
    }
}
