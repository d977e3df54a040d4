//! The objects that declare a gang.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{LabelSelector, Map, Meta, PreemptionPolicy, Quantities, Resource, Text, null_as_default};

lenient_structs! {
    /// Volcano's `PodGroup`.
    struct VolcanoPodGroup {
        metadata: Meta,
        spec: VolcanoGroupSpec,
        status: GroupStatus,
    }

    /// What a Volcano group needs to start.
    struct VolcanoGroupSpec {
        min_member: i64,
        min_task_member: Map<Text, i64>,
        min_resources: Quantities,
        queue: Text,
        priority_class_name: Text,
        network_topology: Option<NetworkTopology>,
        sub_group_policy: Vec<SubGroupPolicy>,
    }

    /// How some of a Volcano group's pods are divided into subgroups.
    struct SubGroupPolicy {
        name: Text,
        sub_group_size: Option<i64>,
        min_sub_groups: i64,
        label_selector: Option<LabelSelector>,
        match_label_keys: Vec<Text>,
        network_topology: Option<NetworkTopology>,
    }

    /// A Volcano group's request for nodes of one `HyperNode`.
    struct NetworkTopology {
        mode: TopologyMode,
        highest_tier_allowed: Option<i64>,
        highest_tier_name: Text,
    }

    /// KAI's `PodGroup`.
    struct KaiPodGroup {
        metadata: Meta,
        spec: KaiGroupSpec,
    }

    /// What a group of KAI's needs to start.
    struct KaiGroupSpec {
        min_member: Option<i64>,
        min_sub_group: Option<i64>,
        queue: Text,
        priority_class_name: Text,
        topology_constraint: KaiTopology,
        sub_groups: Vec<KaiSubGroup>,
    }

    /// A part of a group of KAI's, or of the subgroup that is its parent.
    struct KaiSubGroup {
        name: Text,
        parent: Text,
        min_member: Option<i64>,
        min_sub_group: Option<i64>,
        topology_constraint: KaiTopology,
    }

    /// The keys of the node labels that a group or a subgroup of KAI's keeps to.
    struct KaiTopology {
        required_topology_level: Text,
        preferred_topology_level: Text,
    }

    /// Coscheduling's `PodGroup`.
    struct CoschedulingPodGroup {
        metadata: Meta,
        spec: CoschedulingGroupSpec,
    }

    /// What a coscheduling group needs to start.
    struct CoschedulingGroupSpec {
        min_member: i64,
        min_resources: Quantities,
    }

    /// Kubernetes' own `PodGroup`, in any version that has the fields here.
    struct NativePodGroup {
        metadata: Meta,
        spec: NativeGroupSpec,
        status: GroupStatus,
    }

    /// How a native group is scheduled.
    struct NativeGroupSpec {
        resource_claims: Vec<super::PodClaim>,
        scheduling_policy: SchedulingPolicy,
        scheduling_constraints: SchedulingConstraints,
        disruption_mode: Option<DisruptionMode>,
        priority: Option<i32>,
        priority_class_name: Text,
        preemption_policy: PreemptionPolicy,
        parent_composite_pod_group_name: Text,
    }

    /// Whether a native group's pods start singly or together. It has one of the two.
    struct SchedulingPolicy {
        basic: Option<IgnoredAny>,
        gang: Option<GangPolicy>,
    }

    /// How many of a native group's pods start together.
    struct GangPolicy {
        min_count: i64,
    }

    /// Kubernetes' group of groups.
    struct CompositePodGroup {
        metadata: Meta,
        spec: CompositeGroupSpec,
    }

    /// How a composite group is scheduled.
    struct CompositeGroupSpec {
        scheduling_policy: CompositePolicy,
        scheduling_constraints: SchedulingConstraints,
        disruption_mode: Option<DisruptionMode>,
        priority: Option<i32>,
        priority_class_name: Text,
        preemption_policy: PreemptionPolicy,
        parent_composite_pod_group_name: Text,
    }

    /// Whether the groups within a composite one start singly or together. It has one of the two.
    struct CompositePolicy {
        basic: Option<IgnoredAny>,
        gang: Option<CompositeGangPolicy>,
    }

    /// How many of the groups within a composite one start together.
    struct CompositeGangPolicy {
        min_group_count: i64,
    }

    /// Whether a native group's pods, or the groups within a composite one, are evicted singly or together.
    struct DisruptionChoice {
        single: Option<IgnoredAny>,
        all: Option<IgnoredAny>,
    }

    /// Where a native group may run.
    struct SchedulingConstraints {
        topology: Vec<TopologyConstraint>,
    }

    /// Keeps a native group on nodes with one value of a label.
    struct TopologyConstraint {
        key: Text,
    }

    /// How a group is doing. A native one has only conditions.
    struct GroupStatus {
        phase: GroupPhase,
        running: usize,
        succeeded: usize,
        failed: usize,
        conditions: Vec<GroupCondition>,
        resource_claim_statuses: Vec<super::PodClaim>,
    }
}

/// A native group's `disruptionMode`, in either of its forms.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "a map with one of single and all")]
#[non_exhaustive]
pub enum DisruptionMode {
    /// `Pod` or `PodGroup`, in `v1alpha2`.
    Named(Text),
    /// As later versions have it.
    Chosen(DisruptionChoice),
}

/// One condition of a group. It has every field, so that those of other writers can be written back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct GroupCondition {
    /// What it is about.
    #[serde(deserialize_with = "null_as_default")]
    pub r#type: Text,
    /// `True`, `False` or `Unknown`.
    #[serde(deserialize_with = "null_as_default")]
    pub status: Text,
    /// Why, in a word.
    #[serde(deserialize_with = "null_as_default")]
    pub reason: Text,
    /// Why, in full.
    #[serde(deserialize_with = "null_as_default")]
    pub message: Text,
    /// When its status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Text>,
    /// The generation of the native group that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The cycle of Volcano's that set it.
    #[serde(rename = "transitionID", skip_serializing_if = "Option::is_none")]
    pub transition_id: Option<Text>,
}

open_enums! {
    /// Whether a network topology is a condition or a preference.
    enum TopologyMode {
        Hard = "hard",
        Soft = "soft",
    }

    /// How far a Volcano group has come.
    enum GroupPhase {
        Pending = "Pending",
        Inqueue = "Inqueue",
        Running = "Running",
        Unknown = "Unknown",
        Completed = "Completed",
    }
}

macro_rules! pod_groups {
    ($($kind:ident: $group:literal, $version:literal, $older:expr;)*) => {$(
        impl Resource for $kind {
            const GROUP: &str = $group;
            const VERSION: &str = $version;
            const OLDER_VERSIONS: &[&str] = &$older;
            const KIND: &str = "PodGroup";
            const PLURAL: &str = "podgroups";

            fn meta(&self) -> &Meta {
                &self.metadata
            }
        }
    )*};
}

pod_groups! {
    VolcanoPodGroup: "scheduling.volcano.sh", "v1beta1", [];
    CoschedulingPodGroup: "scheduling.x-k8s.io", "v1alpha1", [];
    NativePodGroup: "scheduling.k8s.io", "v1beta1", ["v1alpha3", "v1alpha2"];
    KaiPodGroup: "scheduling.run.ai", "v2alpha2", [];
}

impl Resource for CompositePodGroup {
    const GROUP: &str = "scheduling.k8s.io";
    const VERSION: &str = "v1alpha3";
    const KIND: &str = "CompositePodGroup";
    const PLURAL: &str = "compositepodgroups";

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}
