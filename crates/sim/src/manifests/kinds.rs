//! The kinds of object that are read, and how one is told from another.

use crate::error::Refusal;
use bayplan_kubernetes::wire::Text;
use bayplan_kubernetes::wire::operators::OperatorKind;
use serde_json::Value;

use super::operators::operator_kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WorkloadKind {
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    DaemonSet,
    Job,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Pod,
    Node,
    Namespace,
    Service,
    Budget,
    PriorityClass,
    RuntimeClass,
    Queue,
    VolcanoGroup,
    CoschedulingGroup,
    NativeGroup,
    CompositeGroup,
    KaiGroup,
    HyperNode,
    Workload(WorkloadKind),
    Operator(OperatorKind),
    Volume,
    VolumeClaim,
    StorageClass,
    CsiNode,
    CsiDriver,
    StorageCapacity,
    Attachment,
    DeviceClass,
    Slice,
    DeviceClaim,
    ClaimTemplate,
    TaintRule,
}

/// Each kind that a simulation uses, with its name and API version.
pub(super) const KINDS: &[(Kind, &str, &str)] = &[
    (Kind::Pod, "Pod", "v1"),
    (Kind::Node, "Node", "v1"),
    (Kind::Namespace, "Namespace", "v1"),
    (Kind::Service, "Service", "v1"),
    (Kind::Budget, "PodDisruptionBudget", "policy/v1"),
    (Kind::PriorityClass, "PriorityClass", "scheduling.k8s.io/v1"),
    (Kind::RuntimeClass, "RuntimeClass", "node.k8s.io/v1"),
    (Kind::Queue, "Queue", "scheduling.volcano.sh/v1beta1"),
    (Kind::VolcanoGroup, "PodGroup", "scheduling.volcano.sh/v1beta1"),
    (Kind::CoschedulingGroup, "PodGroup", "scheduling.x-k8s.io/v1alpha1"),
    (Kind::NativeGroup, "PodGroup", "scheduling.k8s.io/v1beta1"),
    (Kind::KaiGroup, "PodGroup", "scheduling.run.ai/v2alpha2"),
    (Kind::CompositeGroup, "CompositePodGroup", "scheduling.k8s.io/v1alpha3"),
    (Kind::HyperNode, "HyperNode", "topology.volcano.sh/v1alpha1"),
    (Kind::Workload(WorkloadKind::Deployment), "Deployment", "apps/v1"),
    (Kind::Workload(WorkloadKind::ReplicaSet), "ReplicaSet", "apps/v1"),
    (Kind::Workload(WorkloadKind::ReplicationController), "ReplicationController", "v1"),
    (Kind::Workload(WorkloadKind::StatefulSet), "StatefulSet", "apps/v1"),
    (Kind::Workload(WorkloadKind::DaemonSet), "DaemonSet", "apps/v1"),
    (Kind::Workload(WorkloadKind::Job), "Job", "batch/v1"),
    (Kind::Volume, "PersistentVolume", "v1"),
    (Kind::VolumeClaim, "PersistentVolumeClaim", "v1"),
    (Kind::StorageClass, "StorageClass", "storage.k8s.io/v1"),
    (Kind::CsiNode, "CSINode", "storage.k8s.io/v1"),
    (Kind::CsiDriver, "CSIDriver", "storage.k8s.io/v1"),
    (Kind::StorageCapacity, "CSIStorageCapacity", "storage.k8s.io/v1"),
    (Kind::Attachment, "VolumeAttachment", "storage.k8s.io/v1"),
    (Kind::DeviceClass, "DeviceClass", "resource.k8s.io/v1"),
    (Kind::Slice, "ResourceSlice", "resource.k8s.io/v1"),
    (Kind::DeviceClaim, "ResourceClaim", "resource.k8s.io/v1"),
    (Kind::ClaimTemplate, "ResourceClaimTemplate", "resource.k8s.io/v1"),
    (Kind::TaintRule, "DeviceTaintRule", "resource.k8s.io/v1"),
];

/// Whether a kind of this name is read, in any API group.
pub(crate) fn is_read_kind(name: &str) -> bool {
    KINDS.iter().any(|(_, known, _)| *known == name)
        || OperatorKind::ALL.iter().any(|(_, known, _)| *known == name)
}

/// Whether an object of a kind that is not read would have its controller make pods, to judge by its spec.
pub(super) fn seems_a_workload(spec: &Value) -> bool {
    const SIGNS: [&str; 6] = ["containers", "image", "replicas", "parallelism", "numNodes", "instances"];
    match spec {
        Value::Object(fields) => fields.iter().any(|(key, value)| {
            // A CustomResourceDefinition has such keys in the schema that it describes.
            SIGNS.contains(&key.as_str()) || (key != "openAPIV3Schema" && seems_a_workload(value))
        }),
        Value::Array(items) => items.iter().any(seems_a_workload),
        _ => false,
    }
}

impl Kind {
    pub(super) fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::Node
                | Self::Namespace
                | Self::PriorityClass
                | Self::RuntimeClass
                | Self::Queue
                | Self::HyperNode
                | Self::Operator(OperatorKind::ClusterTrainingRuntime)
                | Self::Volume
                | Self::StorageClass
                | Self::CsiNode
                | Self::CsiDriver
                | Self::Attachment
                | Self::DeviceClass
                | Self::Slice
                | Self::TaintRule
        )
    }

    /// Whether objects of this API version have their fields elsewhere.
    pub(super) fn has_changed_since(self, version: &str) -> bool {
        matches!(self, Self::Slice | Self::DeviceClaim | Self::ClaimTemplate)
            && (version.ends_with("/v1beta1") || version.contains("/v1alpha"))
    }
}

/// Names an object, whatever its kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub(crate) kind: Text,
    /// Empty for an object that belongs to no namespace.
    pub(crate) namespace: Text,
    pub(crate) name: Text,
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { kind, namespace, name } = self;
        if namespace.is_empty() { write!(f, "{kind} {name}") } else { write!(f, "{kind} {namespace}/{name}") }
    }
}

/// `None` for a kind that plays no part. A typo in the name or version of one that does is refused, since skipping it
/// would give a wrong answer.
pub(super) fn known_kind(name: &str, version: &str) -> Result<Option<Kind>, Refusal> {
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(Refusal::invalid("kind", format!("{name:?} is not a kind; write one word, such as Pod")));
    }
    if let Some(kind) = operator_kind(name, version) {
        return Ok(Some(Kind::Operator(kind)));
    }
    let group =
        |version: &'_ str| version.split_once('/').map(|(group, _)| Text::from(group)).unwrap_or_default();
    let namesakes: Vec<_> = KINDS.iter().filter(|(_, known, _)| known.eq_ignore_ascii_case(name)).collect();
    let found = match namesakes[..] {
        [only] if version.is_empty() => Some(only),
        _ => namesakes.iter().copied().find(|(.., served)| group(served) == group(version)),
    };
    match found {
        Some((kind, _, served)) if kind.has_changed_since(version) => Err(Refusal::invalid(
            "apiVersion",
            format!("{version} is not supported; write the object for {served}"),
        )),
        Some(&(kind, own_name, _)) if name == own_name => Ok(Some(kind)),
        Some((_, own_name, _)) => Err(Refusal::invalid("kind", format!("write it as {own_name}"))),
        None if namesakes.is_empty() || group(version).contains('.') => Ok(None),
        None => {
            let versions = namesakes.iter().map(|(.., served)| *served).collect::<Vec<_>>().join(" or ");
            Err(Refusal::invalid("apiVersion", format!("{version:?} has no {name}; write {versions}")))
        }
    }
}
