//! Pods.

use bayplan_resources::Quantity;
use serde::de::IgnoredAny;

use super::{
    Affinity, ClaimedVolume, Condition, Disk, EphemeralVolume, Meta, Parsed, PodClaim, Quantities,
    SpreadConstraint, TaintEffect, Text, TextMap, Time,
};

lenient_structs! {
    /// A pod.
    struct Pod {
        metadata: Meta,
        spec: PodSpec,
        status: PodStatus,
    }

    /// What a pod asks for.
    struct PodSpec {
        node_name: Text,
        scheduler_name: Text,
        priority: Option<i32>,
        priority_class_name: Text,
        preemption_policy: PreemptionPolicy,
        scheduling_gates: Vec<Gate>,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        resources: Resources,
        overhead: Quantities,
        runtime_class_name: Text,
        host_network: bool,
        host_users: Option<bool>,
        node_selector: TextMap,
        affinity: Affinity,
        tolerations: Vec<Toleration>,
        topology_spread_constraints: Vec<SpreadConstraint>,
        volumes: Vec<Volume>,
        resource_claims: Vec<PodClaim>,
        workload_ref: Option<IgnoredAny>,
        scheduling_group: SchedulingGroup,
        active_deadline_seconds: Option<i64>,
    }

    /// Names the [native group](super::NativePodGroup) that a pod belongs to.
    struct SchedulingGroup {
        pod_group_name: Text,
    }

    /// A scheduling gate.
    struct Gate {
        name: Text,
    }

    /// A container or an init container.
    struct Container {
        name: Text,
        image: Text,
        resources: Resources,
        ports: Vec<ContainerPort>,
        restart_policy: Text,
        restart_policy_rules: Vec<RestartRule>,
        volume_mounts: Vec<VolumeMount>,
    }

    /// What a kubelet does when a container exits in some way.
    struct RestartRule {
        action: Text,
    }

    /// How a container mounts a volume.
    struct VolumeMount {
        bind_mount_options: Vec<Text>,
    }

    /// The requests and limits of a container or a whole pod.
    struct Resources {
        requests: Quantities,
        limits: Quantities,
    }

    /// A port of a container.
    struct ContainerPort {
        container_port: i64,
        host_port: i64,
        #[serde(rename = "hostIP")]
        host_ip: Text,
        protocol: Protocol,
    }

    /// A pod's leave to ignore some taints.
    struct Toleration {
        key: Text,
        operator: TolerationOperator,
        value: Text,
        effect: TaintEffect,
    }

    /// A volume. Only the kinds that bear on placement are kept.
    struct Volume {
        name: Text,
        persistent_volume_claim: Option<ClaimedVolume>,
        ephemeral: Option<EphemeralVolume>,
        aws_elastic_block_store: Option<Box<Disk>>,
        azure_disk: Option<Box<Disk>>,
        cinder: Option<Box<Disk>>,
        gce_persistent_disk: Option<Box<Disk>>,
        iscsi: Option<Box<Disk>>,
        portworx_volume: Option<Box<Disk>>,
        rbd: Option<Box<Disk>>,
        vsphere_volume: Option<Box<Disk>>,
    }

    /// What has become of a pod.
    struct PodStatus {
        phase: Phase,
        reason: Text,
        message: Text,
        conditions: Vec<Condition>,
        nominated_node_name: Text,
        start_time: Option<Time>,
        resources: Option<Resources>,
        allocated_resources: Quantities,
        node_allocatable_resource_claim_statuses: Vec<ClaimedResources>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
        resource_claim_statuses: Vec<PodClaim>,
        extended_resource_claim_status: super::ExtendedClaimStatus,
    }

    /// What one of a pod's device claims takes of its node's CPU, memory and the like.
    struct ClaimedResources {
        containers: Vec<Text>,
        mapping: Vec<MappedResource>,
        overhead: Vec<ResourceOverhead>,
        // Kubernetes 1.36 has only this total.
        resources: Quantities,
    }

    /// The part of a node's resource that a claim's devices are.
    struct MappedResource {
        name: Text,
        quantity: Parsed<Quantity>,
    }

    /// What it costs of a node's resource to use a claim's devices.
    struct ResourceOverhead {
        name: Text,
        per_pod: Parsed<Quantity>,
        per_container: Parsed<Quantity>,
    }

    /// What a node has given to a container.
    struct ContainerStatus {
        name: Text,
        resources: Option<Resources>,
        allocated_resources: Quantities,
    }
}

open_enums! {
    /// Where a pod is in its life.
    enum Phase {
        Pending = "Pending",
        Running = "Running",
        Succeeded = "Succeeded",
        Failed = "Failed",
    }

    /// Whether a pod may evict others.
    enum PreemptionPolicy {
        PreemptLowerPriority = "PreemptLowerPriority",
        Never = "Never",
    }

    /// A transport protocol.
    enum Protocol {
        Tcp = "TCP",
        Udp = "UDP",
        Sctp = "SCTP",
    }

    /// How a toleration compares a taint's value.
    enum TolerationOperator {
        Equal = "Equal",
        Exists = "Exists",
        Gt = "Gt",
        Lt = "Lt",
    }
}

impl Pod {
    /// Its condition of this type.
    pub fn condition(&self, r#type: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == r#type)
    }

    /// Its `PodScheduled` condition.
    pub fn scheduled_condition(&self) -> Option<&Condition> {
        self.condition("PodScheduled")
    }

    /// The node that it is bound to.
    pub fn node(&self) -> Option<&str> {
        Some(self.spec.node_name.as_str()).filter(|name| !name.is_empty())
    }

    /// The node on which room is being made for it.
    pub fn nominated_node(&self) -> Option<&str> {
        Some(self.status.nominated_node_name.as_str()).filter(|name| !name.is_empty())
    }

    /// Whether it has succeeded or failed, and so takes no room.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }
}

impl Container {
    /// Whether, as an init container, it keeps running beside the others.
    pub(crate) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl Toleration {
    /// Tolerates the taints with this key and effect, whatever their value.
    pub fn of(key: &str, effect: TaintEffect) -> Self {
        Self { key: key.into(), operator: TolerationOperator::Exists, value: Text::default(), effect }
    }
}
