//! Dynamic Resource Allocation: the devices that drivers publish, and the claims on them.

use bayplan_resources::Quantity;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{
    Condition, Map, Meta, NativePodGroup, NodeSelector, Parsed, Pod, Resource, TaintEffect, Text,
    TolerationOperator,
};

lenient_structs! {
    /// A `DeviceClass`.
    struct DeviceClass {
        metadata: Meta,
        spec: DeviceClassSpec,
    }

    /// Which devices a class has, and what their driver is told.
    struct DeviceClassSpec {
        selectors: Vec<DeviceSelector>,
        config: Vec<DeviceConfig>,
        extended_resource_name: Text,
    }

    /// A condition on a device.
    struct DeviceSelector {
        cel: CelSelector,
    }

    /// A condition in the Common Expression Language.
    struct CelSelector {
        expression: Text,
    }

    /// Parameters for a driver, which the scheduler only passes on.
    struct DeviceConfig {
        requests: Vec<Text>,
        opaque: Value,
    }

    /// A `ResourceSlice`.
    struct ResourceSlice {
        metadata: Meta,
        spec: SliceSpec,
    }

    /// Some of the devices of one pool.
    struct SliceSpec {
        driver: Text,
        pool: SlicePool,
        node_name: Text,
        node_selector: Option<NodeSelector>,
        all_nodes: bool,
        per_device_node_selection: bool,
        devices: Vec<Device>,
        shared_counters: Vec<CounterSet>,
        skip_node_operations: Vec<Text>,
    }

    /// The pool that a slice is part of.
    struct SlicePool {
        name: Text,
        generation: i64,
        resource_slice_count: usize,
    }

    /// What the partitions of a device draw on.
    struct CounterSet {
        name: Text,
        counters: Map<Text, Counter>,
    }

    /// An amount of something that partitions share.
    struct Counter {
        value: Parsed<Quantity>,
    }

    /// A device.
    struct Device {
        name: Text,
        attributes: Map<Text, DeviceAttribute>,
        capacity: Map<Text, DeviceCapacity>,
        consumes_counters: Vec<CounterConsumption>,
        node_name: Text,
        node_selector: Option<NodeSelector>,
        all_nodes: bool,
        taints: Vec<DeviceTaint>,
        allow_multiple_allocations: bool,
        binds_to_node: bool,
        binding_conditions: Vec<Text>,
        binding_failure_conditions: Vec<Text>,
        node_allocatable_resources: Option<IgnoredAny>,
        node_allocatable_resource_mappings: Option<IgnoredAny>,
    }

    /// A fact about a device. One field is set.
    struct DeviceAttribute {
        int: Option<i64>,
        bool: Option<bool>,
        string: Option<Text>,
        version: Option<Text>,
        ints: Vec<i64>,
        bools: Vec<bool>,
        strings: Vec<Text>,
        versions: Vec<Text>,
    }

    /// How much of something a device has.
    struct DeviceCapacity {
        value: Parsed<Quantity>,
        request_policy: RequestPolicy,
    }

    /// The amounts in which a capacity is handed out.
    struct RequestPolicy {
        default: Option<Parsed<Quantity>>,
        valid_values: Vec<Parsed<Quantity>>,
        valid_range: Option<RequestRange>,
    }

    /// The least, the most and the steps between.
    struct RequestRange {
        min: Parsed<Quantity>,
        max: Option<Parsed<Quantity>>,
        step: Option<Parsed<Quantity>>,
    }

    /// What a device takes of one set of counters.
    struct CounterConsumption {
        counter_set: Text,
        counters: Map<Text, Counter>,
        compatibility_groups: Vec<Text>,
    }

    /// A mark on a device that repels claims.
    struct DeviceTaint {
        key: Text,
        value: Text,
        effect: TaintEffect,
    }

    /// A `DeviceTaintRule`.
    struct DeviceTaintRule {
        metadata: Meta,
        spec: TaintRuleSpec,
    }

    /// A taint, and the devices that have it. Without a selector, none has.
    struct TaintRuleSpec {
        device_selector: Option<TaintSelector>,
        taint: DeviceTaint,
    }

    /// Conditions on a device that must all hold. An empty one always does.
    struct TaintSelector {
        driver: Text,
        pool: Text,
        device: Text,
        device_class_name: Text,
        selectors: Vec<DeviceSelector>,
    }

    /// A `ResourceClaim`.
    struct ResourceClaim {
        metadata: Meta,
        spec: ResourceClaimSpec,
        status: ResourceClaimStatus,
    }

    /// What a claim asks for.
    struct ResourceClaimSpec {
        devices: DeviceClaim,
    }

    /// The devices that a claim asks for.
    struct DeviceClaim {
        requests: Vec<DeviceRequest>,
        constraints: Vec<DeviceConstraint>,
        config: Vec<DeviceConfig>,
    }

    /// One request: for these devices, or for the first of several kinds that can be had.
    struct DeviceRequest {
        name: Text,
        exactly: Option<DeviceChoice>,
        first_available: Vec<DeviceChoice>,
    }

    /// Some devices of one class. Only an alternative has a name.
    struct DeviceChoice {
        name: Text,
        device_class_name: Text,
        selectors: Vec<DeviceSelector>,
        allocation_mode: AllocationMode,
        count: Option<i64>,
        admin_access: bool,
        tolerations: Vec<DeviceToleration>,
        capacity: CapacityRequests,
        derived_attributes: Vec<IgnoredAny>,
    }

    /// How much of each device a request needs.
    struct CapacityRequests {
        requests: Map<Text, Parsed<Quantity>>,
    }

    /// A request's leave to ignore some taints.
    struct DeviceToleration {
        key: Text,
        operator: TolerationOperator,
        value: Text,
        effect: TaintEffect,
        toleration_seconds: Option<i64>,
    }

    /// A condition on the devices of several requests together.
    struct DeviceConstraint {
        requests: Vec<Text>,
        match_attribute: Text,
        distinct_attribute: Text,
    }

    /// What a claim has been given, and who uses it.
    struct ResourceClaimStatus {
        allocation: Option<Allocation>,
        reserved_for: Vec<Consumer>,
        devices: Vec<DeviceStatus>,
    }

    /// What a driver says about an allocated device.
    struct DeviceStatus {
        driver: Text,
        pool: Text,
        device: Text,
        #[serde(rename = "shareID")]
        share_id: Text,
        conditions: Vec<Condition>,
    }

    /// The devices of a claim, and the nodes from which they can be used.
    struct Allocation {
        devices: AllocatedDevices,
        node_selector: Option<NodeSelector>,
    }

    /// The list of devices.
    struct AllocatedDevices {
        results: Vec<AllocatedDevice>,
    }

    /// One device, or a share of one.
    struct AllocatedDevice {
        request: Text,
        driver: Text,
        pool: Text,
        device: Text,
        admin_access: bool,
        #[serde(rename = "shareID")]
        share_id: Text,
        consumed_capacity: Map<Text, Parsed<Quantity>>,
        binding_conditions: Vec<Text>,
        binding_failure_conditions: Vec<Text>,
    }

    /// A user of a claim, in the same namespace.
    struct Consumer {
        api_group: Text,
        resource: Text,
        name: Text,
        uid: Text,
    }

    /// Names the claim that a scheduler has made for a pod's extended resources.
    struct ExtendedClaimStatus {
        resource_claim_name: Text,
    }

    /// A claim of a pod or a group: an existing one, or one to be made from a template. In a status, the one made.
    struct PodClaim {
        name: Text,
        resource_claim_name: Text,
        resource_claim_template_name: Text,
    }
}

open_enums! {
    /// How many devices a request gets.
    enum AllocationMode {
        ExactCount = "ExactCount",
        All = "All",
    }
}

impl ResourceClaim {
    /// The finalizer that keeps a claim until its devices have been given back.
    #[doc(hidden)]
    pub const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
    /// The annotation of a claim that a scheduler has made for a pod's extended resources.
    #[doc(hidden)]
    pub const EXTENDED: &str = "resource.kubernetes.io/extended-resource-claim";

    pub(crate) fn is_protected(&self) -> bool {
        self.metadata.finalizers.iter().any(|finalizer| finalizer == Self::FINALIZER)
    }

    pub(crate) fn is_for_extended_resources(&self) -> bool {
        self.metadata.annotations.get(&Self::EXTENDED).is_some_and(|value| value == "true")
    }
}

impl Consumer {
    pub(crate) fn is_pod(&self) -> bool {
        self.api_group.is_empty() && self.resource == Pod::PLURAL
    }

    pub(crate) fn is_group(&self) -> bool {
        self.api_group == NativePodGroup::GROUP && self.resource == NativePodGroup::PLURAL
    }
}
