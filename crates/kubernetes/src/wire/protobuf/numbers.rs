//! The number of each field of a pod or a node, as in Kubernetes' `generated.proto` files. A number is never reused.

use super::{Damage, Merge, Value};
use crate::wire::{self, Disk, Text, Volume};

/// A function that merges a message into a struct. It names every field, so that one without a number does not compile. After
/// a semicolon comes a pattern for those that this message lacks. `by` gives a field a function of its own.
macro_rules! merger {
    ($type:ident { $($field:ident = $number:literal $(by $merge:expr)?,)* $(; $($rest:tt)+)? }) => {
        |target: &mut wire::$type, message: Value<'_>| {
            let wire::$type { $($field,)* $($($rest)+)? } = target;
            message.fields(|number, value| match number {
                $($number => merger!(@function $($merge)?)($field, value),)*
                _ => Ok(()),
            })
        }
    };
    (@function $merge:expr) => { $merge };
    (@function) => { Merge::merge };
}

macro_rules! messages {
    ($($type:ident $fields:tt)*) => {$(
        impl Merge for wire::$type {
            fn merge(&mut self, value: Value<'_>) -> Result<(), Damage> {
                merger!($type $fields)(self, value)
            }
        }
    )*};
}

macro_rules! enumerated_strings {
    ($($type:ident)*) => {$(
        impl Merge for wire::$type {
            fn merge(&mut self, value: Value<'_>) -> Result<(), Damage> {
                value.read().map(|text: Text| *self = text.into())
            }
        }
    )*};
}

enumerated_strings! {
    AccessMode InclusionPolicy Operator Phase PreemptionPolicy Protocol TaintEffect TolerationOperator VolumeMode
    WhenUnsatisfiable
}

messages! {
    Meta {
        name = 1, namespace = 3, uid = 5, resource_version = 6, generation = 7, creation_timestamp = 8,
        deletion_timestamp = 9, deletion_grace_period_seconds = 10, labels = 11, annotations = 12,
        owner_references = 13, finalizers = 14,
    }
    OwnerReference { kind = 1, name = 3, uid = 4, api_version = 5, controller = 6, }
    // Those of pods and of nodes agree in these.
    Condition { r#type = 1, status = 2, reason = 5, message = 6, }

    Node { metadata = 1, spec = 2, status = 3, }
    NodeSpec { unschedulable = 4, taints = 5, }
    Taint { key = 1, value = 2, effect = 3, }
    NodeStatus { capacity = 1, allocatable = 2, conditions = 4, images = 8, declared_features = 14, }
    Image { names = 1, size_bytes = 2, }

    Pod { metadata = 1, spec = 2, status = 3, }
    PodSpec {
        volumes = 1, containers = 2, active_deadline_seconds = 5, node_selector = 7, node_name = 10,
        host_network = 11, affinity = 18, scheduler_name = 19, init_containers = 20, tolerations = 22,
        priority_class_name = 24, priority = 25, runtime_class_name = 29, preemption_policy = 31, overhead = 32,
        topology_spread_constraints = 33, host_users = 37, scheduling_gates = 38, resource_claims = 39,
        resources = 40, workload_ref = 42, scheduling_group = 43,
    }
    SchedulingGroup { pod_group_name = 1, }
    Gate { name = 1, }
    Container {
        name = 1, image = 2, ports = 6, resources = 8, volume_mounts = 9, restart_policy = 24,
        restart_policy_rules = 25,
    }
    RestartRule { action = 1, }
    VolumeMount { bind_mount_options = 8, }
    Resources { limits = 1, requests = 2, }
    ContainerPort { host_port = 2, container_port = 3, protocol = 4, host_ip = 5, }
    Toleration { key = 1, operator = 2, value = 3, effect = 4, }
    PodClaim { name = 1, resource_claim_name = 3, resource_claim_template_name = 4, }

    Affinity { node_affinity = 1, pod_affinity = 2, pod_anti_affinity = 3, }
    NodeAffinity { required = 1, preferred = 2, }
    NodeSelector { node_selector_terms = 1, }
    NodeSelectorTerm { match_expressions = 1, match_fields = 2, }
    PreferredNodeTerm { weight = 1, preference = 2, }
    PodAffinity { required = 1, preferred = 2, }
    PodAffinityTerm {
        label_selector = 1, namespaces = 2, topology_key = 3, namespace_selector = 4, match_label_keys = 5,
        mismatch_label_keys = 6,
    }
    WeightedPodTerm { weight = 1, pod_affinity_term = 2, }
    LabelSelector { match_labels = 1, match_expressions = 2, }
    Requirement { key = 1, operator = 2, values = 3, }
    SpreadConstraint {
        max_skew = 1, topology_key = 2, when_unsatisfiable = 3, label_selector = 4, min_domains = 5,
        node_affinity_policy = 6, node_taints_policy = 7, match_label_keys = 8,
    }

    ClaimedVolume { claim_name = 1, }
    EphemeralVolume { volume_claim_template = 1, }
    // A template, which has no status.
    PersistentVolumeClaim { metadata = 1, spec = 2, ; .. }
    VolumeClaimSpec {
        access_modes = 1, resources = 2, volume_name = 3, selector = 4, storage_class_name = 5, volume_mode = 6,
        volume_attributes_class_name = 9,
    }

    PodStatus {
        phase = 1, conditions = 2, message = 3, reason = 4, start_time = 7, container_statuses = 8,
        init_container_statuses = 10, nominated_node_name = 11, resource_claim_statuses = 15 by claim_status,
        extended_resource_claim_status = 18, allocated_resources = 19, resources = 20,
        node_allocatable_resource_claim_statuses = 21,
    }
    ContainerStatus { name = 1, allocated_resources = 10, resources = 11, }
    ExtendedClaimStatus { resource_claim_name = 2, }
    ClaimedResources { containers = 2, resources = 3, mapping = 4, overhead = 5, }
    MappedResource { name = 1, quantity = 2, }
    ResourceOverhead { name = 1, per_pod = 2, per_container = 3, }
}

fn claim_status(claims: &mut Vec<wire::PodClaim>, value: Value<'_>) -> Result<(), Damage> {
    let mut claim = wire::PodClaim::default();
    merger!(PodClaim { name = 1, resource_claim_name = 2, ; .. })(&mut claim, value)?;
    claims.push(claim);
    Ok(())
}

impl Merge for Volume {
    /// JSON has the source's fields beside the name. Here they are a message of their own.
    fn merge(&mut self, value: Value<'_>) -> Result<(), Damage> {
        macro_rules! disk {
            ($($fields:tt)*) => {
                |disk: &mut Option<Box<Disk>>, value| {
                    merger!(Disk { $($fields)*, ; .. })(disk.get_or_insert_default(), value)
                }
            };
        }
        let merge_source = merger! {
            Volume {
                gce_persistent_disk = 3 by disk!(pd_name = 1, read_only = 4),
                aws_elastic_block_store = 4 by disk!(volume_id = 1, read_only = 4),
                iscsi = 8 by disk!(iqn = 2, read_only = 6),
                persistent_volume_claim = 10,
                rbd = 11 by disk!(monitors = 1, image = 2, pool = 4, read_only = 8),
                cinder = 13 by disk!(volume_id = 1, read_only = 3),
                vsphere_volume = 20 by disk!(volume_path = 1),
                azure_disk = 22 by disk!(disk_uri = 2, read_only = 5),
                portworx_volume = 24 by disk!(volume_id = 1, read_only = 3),
                ephemeral = 29,
                ; name: _
            }
        };
        self.name.merge(value.field(1)?)?;
        merge_source(self, value.field(2)?)
    }
}
