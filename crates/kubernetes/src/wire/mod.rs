//! Kubernetes objects, cut down to what scheduling reads.
//!
//! Fields have their API names in snake case. One that is missing or null takes its default, and an unknown
//! one is skipped. A quantity, time or enumerated string that cannot be read is kept, and found at
//! conversion, so one odd object never fails the list that it is in.
//!
//! These types are for deserializing and [converting](crate::Converter). Their fields follow what the scheduler
//! reads, and are outside the promise of compatibility.

use std::fmt::Debug;

use serde::de::DeserializeOwned;

/// Declares structs whose every field may be missing or null.
macro_rules! lenient_structs {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct $name {$(
            #[doc(hidden)]
            pub $field: $type,
        )*}

                impl crate::wire::tree::FromTree for $name {
            #[inline(never)]
            fn from_tree(tree: crate::wire::tree::Tree<'_, '_>) -> serde_json::Result<Self> {
                serde::Deserialize::deserialize(tree)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
                        // Other crates then use this crate's copy for a tree, and no function grows so large that it compiles slowly.
            #[inline(never)]
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {

                #[derive(Default, serde::Deserialize)]
                #[serde(default, rename_all = "camelCase", expecting = "a map of fields")]
                struct Fields {$(
                    $(#[$attribute])*
                    #[serde(deserialize_with = "crate::wire::null_as_default")]
                    $field: $type,
                )*}
                let deserializer = crate::wire::values::MapOnly { name: stringify!($name), deserializer };
                let Fields { $($field),* } = Fields::deserialize(deserializer)?;
                Ok(Self { $($field),* })
            }
        }
    )*};
}

/// Declares enumerated strings that keep a value that they do not know.
macro_rules! open_enums {
    ($($(#[$doc:meta])* enum $name:ident { $($variant:ident = $text:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
        #[serde(from = "crate::wire::Text")]
        #[non_exhaustive]
        pub enum $name {
            /// Missing or empty.
            #[default]
            Unset,
            $(#[doc = concat!("`", $text, "`.")] $variant,)*
            /// Any other text.
            Other(crate::wire::Text),
        }

        impl From<crate::wire::Text> for $name {
            fn from(text: crate::wire::Text) -> Self {
                match text.as_str() {
                    "" => Self::Unset,
                    $($text => Self::$variant,)*
                    _ => Self::Other(text),
                }
            }
        }

        impl crate::wire::OpenEnum for $name {
            const KNOWN: &[&str] = &[$($text),*];

            fn as_str(&self) -> &str {
                match self {
                    Self::Unset => "",
                    $(Self::$variant => $text,)*
                    Self::Other(text) => text,
                }
            }
        }
    )*};
}

mod affinity;
mod devices;
mod groups;
mod hyper_node;
mod meta;
mod objects;
#[doc(hidden)]
pub mod operators;
mod pod;
mod priority;
#[doc(hidden)]
pub mod protobuf;
mod storage;
#[doc(hidden)]
pub mod tree;
mod values;
mod volcano;

#[doc(hidden)]
pub use affinity::{
    Affinity, InclusionPolicy, LabelSelector, NodeAffinity, NodeSelector, NodeSelectorTerm, Operator,
    PodAffinity, PodAffinityTerm, PreferredNodeTerm, Requirement, SpreadConstraint, WeightedPodTerm,
    WhenUnsatisfiable,
};
#[doc(hidden)]
pub use devices::{
    AllocatedDevice, AllocatedDevices, Allocation, AllocationMode, CapacityRequests, CelSelector, Consumer,
    Counter, CounterConsumption, CounterSet, Device, DeviceAttribute, DeviceCapacity, DeviceChoice,
    DeviceClaim, DeviceClassSpec, DeviceConfig, DeviceConstraint, DeviceRequest, DeviceSelector,
    DeviceStatus, DeviceTaint, DeviceToleration, ExtendedClaimStatus, PodClaim, RequestPolicy, RequestRange,
    ResourceClaimSpec, ResourceClaimStatus, SlicePool, SliceSpec, TaintRuleSpec, TaintSelector,
};
pub use devices::{DeviceClass, DeviceTaintRule, ResourceClaim, ResourceSlice};
#[doc(hidden)]
pub use groups::{
    CompositeGangPolicy, CompositeGroupSpec, CompositePodGroup, CompositePolicy, CoschedulingGroupSpec,
    CoschedulingPodGroup, DisruptionChoice, DisruptionMode, GangPolicy, GroupCondition, GroupPhase,
    GroupStatus, KaiGroupSpec, KaiPodGroup, KaiSubGroup, KaiTopology, NativeGroupSpec, NativePodGroup,
    NetworkTopology, SchedulingConstraints, SchedulingPolicy, SubGroupPolicy, TopologyConstraint,
    TopologyMode, VolcanoGroupSpec, VolcanoPodGroup,
};
#[doc(hidden)]
pub use hyper_node::{
    ExactMatch, HyperNode, HyperNodeMember, HyperNodeSpec, MemberSelector, MemberType, RegexMatch,
};
pub use meta::Meta;
#[doc(hidden)]
pub use meta::{Condition, OwnerReference};
#[doc(hidden)]
pub use objects::{
    BudgetStatus, Image, MapSelectorSpec, NodeSpec, NodeStatus, SelectorSpec, Taint, TaintEffect,
};
pub use objects::{
    Namespace, Node, PodDisruptionBudget, ReplicaSet, ReplicationController, Service, StatefulSet,
};
pub use pod::Pod;
#[doc(hidden)]
pub use pod::{
    ClaimedResources, Container, ContainerPort, ContainerStatus, Gate, MappedResource, Phase, PodSpec,
    PodStatus, PreemptionPolicy, Protocol, ResourceOverhead, Resources, RestartRule, SchedulingGroup,
    Toleration, TolerationOperator, Volume, VolumeMount,
};
pub use priority::PriorityClass;
#[doc(hidden)]
pub use storage::{
    AccessMode, AttachmentSource, AttachmentSpec, BindingMode, ClaimReference, ClaimedVolume, CsiDriverSpec,
    CsiNodeDriver, CsiNodeSpec, CsiVolume, Disk, EphemeralVolume, PersistentVolumeSpec, StoragePhase,
    StorageStatus, TopologyRequirement, TopologyTerm, VolumeAffinity, VolumeClaimSpec, VolumeLimit,
    VolumeMode,
};
pub use storage::{
    CsiDriver, CsiNode, CsiStorageCapacity, PersistentVolume, PersistentVolumeClaim, StorageClass,
    VolumeAttachment,
};
pub use values::Text;
#[doc(hidden)]
pub use values::{Map, Parsed, Quantities, TextMap, Time, null_as_default};
#[doc(hidden)]
pub use volcano::{Guarantee, NodeGroups, Queue, QueueAffinity, QueueSpec, QueueState, QueueStatus};

/// An enumerated string.
#[doc(hidden)]
pub trait OpenEnum {
    /// The values that have a meaning.
    const KNOWN: &[&str];

    /// The value as it was written.
    fn as_str(&self) -> &str;
}

/// A kind of object that the API server serves.
pub trait Resource: DeserializeOwned + tree::FromTree + Clone + Debug + Send + Sync + 'static {
    /// The API group; empty for the core group.
    const GROUP: &str;
    /// The version within the group.
    const VERSION: &str;
    /// The versions that read alike and will do where that is not served, newest first.
    const OLDER_VERSIONS: &[&str] = &[];
    /// The kind, such as `Pod`.
    const KIND: &str;
    /// The name in URLs, such as `pods`.
    const PLURAL: &str;
    /// Reads it from protobuf, for the kinds of which a cluster has so many that this pays.
    #[doc(hidden)]
    const FROM_PROTOBUF: Option<protobuf::Decoder<Self>> = None;

    /// The object's metadata.
    fn meta(&self) -> &Meta;
}

macro_rules! resources {
    ($($kind:ident $(as $name:literal)?: $group:literal, $plural:literal $(, $older:expr)? $(=> $decoder:expr)?;)*) => {$(
        impl Resource for $kind {
            const GROUP: &str = $group;
            const VERSION: &str = "v1";
            $(const OLDER_VERSIONS: &[&str] = &$older;)?
            const KIND: &str = [$($name,)? stringify!($kind)][0];
                        const PLURAL: &str = $plural;
            $(const FROM_PROTOBUF: Option<protobuf::Decoder<Self>> = Some($decoder);)?


            fn meta(&self) -> &Meta {
                &self.metadata
            }
        }
    )*};
}

resources! {
    Pod: "", "pods" => protobuf::decode;
    Node: "", "nodes" => protobuf::decode;
    Namespace: "", "namespaces";
    Service: "", "services";
    ReplicationController: "", "replicationcontrollers";
    ReplicaSet: "apps", "replicasets";
    StatefulSet: "apps", "statefulsets";
    PodDisruptionBudget: "policy", "poddisruptionbudgets";
    PriorityClass: "scheduling.k8s.io", "priorityclasses";
    PersistentVolume: "", "persistentvolumes";
    PersistentVolumeClaim: "", "persistentvolumeclaims";
    StorageClass: "storage.k8s.io", "storageclasses";
    CsiNode as "CSINode": "storage.k8s.io", "csinodes";
    CsiDriver as "CSIDriver": "storage.k8s.io", "csidrivers";
    CsiStorageCapacity as "CSIStorageCapacity": "storage.k8s.io", "csistoragecapacities";
    VolumeAttachment: "storage.k8s.io", "volumeattachments";
    DeviceClass: "resource.k8s.io", "deviceclasses";
    ResourceSlice: "resource.k8s.io", "resourceslices";
    ResourceClaim: "resource.k8s.io", "resourceclaims";
    DeviceTaintRule: "resource.k8s.io", "devicetaintrules", ["v1beta2", "v1alpha3"];
}
