//! Nodes, and the objects that plugins read beside them.

use serde::de::IgnoredAny;

use super::{Condition, LabelSelector, Map, Meta, Quantities, Text, TextMap};

lenient_structs! {
    /// A node.
    struct Node {
        metadata: Meta,
        spec: NodeSpec,
        status: NodeStatus,
    }

    /// What keeps pods off a node.
    struct NodeSpec {
        unschedulable: bool,
        taints: Vec<Taint>,
    }

    /// A mark on a node that repels pods.
    struct Taint {
        key: Text,
        value: Text,
        effect: TaintEffect,
    }

    /// What a node has.
    struct NodeStatus {
        capacity: Quantities,
        allocatable: Quantities,
        conditions: Vec<Condition>,
        images: Vec<Image>,
        declared_features: Vec<Text>,
    }

    /// An image on a node.
    struct Image {
        names: Vec<Text>,
        size_bytes: i64,
    }

    /// A namespace.
    struct Namespace {
        metadata: Meta,
    }

    /// A Service.
    struct Service {
        metadata: Meta,
        spec: MapSelectorSpec,
    }

    /// A `ReplicationController`.
    struct ReplicationController {
        metadata: Meta,
        spec: MapSelectorSpec,
    }

    /// A spec that selects pods by a plain map of labels.
    struct MapSelectorSpec {
        selector: TextMap,
    }

    /// A ReplicaSet.
    struct ReplicaSet {
        metadata: Meta,
        spec: SelectorSpec,
    }

    /// A StatefulSet.
    struct StatefulSet {
        metadata: Meta,
        spec: SelectorSpec,
    }

    /// A spec that selects pods by a label selector.
    struct SelectorSpec {
        selector: Option<LabelSelector>,
    }

    /// A `PodDisruptionBudget`.
    struct PodDisruptionBudget {
        metadata: Meta,
        spec: SelectorSpec,
        status: BudgetStatus,
    }

    /// How much of a disruption budget is left.
    struct BudgetStatus {
        disruptions_allowed: i32,
        disrupted_pods: Map<Text, IgnoredAny>,
    }
}

open_enums! {
    /// What a taint does.
    enum TaintEffect {
        NoSchedule = "NoSchedule",
        PreferNoSchedule = "PreferNoSchedule",
        NoExecute = "NoExecute",
    }
}
