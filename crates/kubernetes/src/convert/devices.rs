//! Device classes, slices and taint rules.

use std::sync::Arc;

use bayplan_framework::model::{Name, Taint, TaintEffect};
use bayplan_resources::Quantity;

use super::Conversion;
use super::findings::Field;
use super::objects::{key, stored};
use crate::devices::Selector;
use crate::devices::model::{
    Attribute, BindingConditions, Capacity, Counter, Device, DeviceClass, PoolKey, Qualified, Scalar, Slice,
    Steps, TaintRule, nanos,
};
use crate::reach::Reach;
use crate::wire::{self, Map, Parsed, Text};

stored!(wire::DeviceClass as DeviceClass, key, |given, conversion, class| {
    class.selectors = conversion.device_selectors(&given.spec.selectors);
    class.config = given.spec.config.iter().map(|config| config.opaque.clone()).collect();
    let name = &given.spec.extended_resource_name;
    class.extended_resource = (!name.is_empty()).then(|| name.as_str().into());
    if class.extended_resource.take_if(|name| !name.is_extended()).is_some() {
        let cause = "is not an extended resource; write a name with a domain, such as nvidia.com/gpu";
        conversion.findings.tolerate(Field::Root("spec.extendedResourceName"), cause);
    }
    let field = Field::Root("metadata.creationTimestamp");
    class.created = conversion.findings.time(field, given.metadata.creation_timestamp.as_ref());
});

stored!(wire::ResourceSlice as Slice, key, |given, conversion, slice| {
    let (spec, field) = (&given.spec, Field::Root("spec"));
    slice.pool = PoolKey { driver: conversion.name(&spec.driver), name: conversion.name(&spec.pool.name) };
    (slice.generation, slice.siblings) = (spec.pool.generation, spec.pool.resource_slice_count);
    for (name, given) in [("spec.driver", &spec.driver), ("spec.pool.name", &spec.pool.name)] {
        if given.is_empty() {
            conversion.findings.tolerate(Field::Root(name), "is missing");
        }
    }
    if !spec.per_device_node_selection {
        slice.reach = conversion.place(&spec.node_name, spec.node_selector.as_ref(), spec.all_nodes, field);
    }
    for (device, field) in field.key("devices").each(&spec.devices) {
        let reach = if spec.per_device_node_selection {
            conversion.place(&device.node_name, device.node_selector.as_ref(), device.all_nodes, field)
        } else {
            slice.reach.clone()
        };
        let unsupported_field = unsupported_field(spec, device);
        slice.devices.push(Device {
            reach,
            unsupported_field,
            ..conversion.device(&spec.driver, device, field)
        });
    }
    for (set, field) in field.key("sharedCounters").each(&spec.shared_counters) {
        slice.counters.extend(conversion.counters(&set.name, &set.counters, field));
    }
});

stored!(wire::DeviceTaintRule as TaintRule, key, |given, conversion, rule| {
    if let Some(selector) = &given.spec.device_selector {
        rule.taint = conversion.device_taint(&given.spec.taint);
        [rule.driver, rule.pool, rule.device, rule.class] =
            [&selector.driver, &selector.pool, &selector.device, &selector.device_class_name]
                .map(|name| conversion.name_unless_empty(name));
        rule.selectors = conversion.device_selectors(&selector.selectors);
    }
});

impl Conversion<'_> {
    pub(super) fn device_selectors(&self, given: &[wire::DeviceSelector]) -> Vec<Arc<Selector>> {
        given.iter().map(|selector| self.converter.selectors.get(&selector.cel.expression)).collect()
    }

    pub(super) fn binding_conditions(&self, ready: &[Text], failed: &[Text]) -> BindingConditions {
        BindingConditions { ready: self.names(ready), failed: self.names(failed) }
    }

    pub(super) fn qualified(&self, driver: &str, name: &str) -> Qualified {
        let (domain, id) = name.split_once('/').unwrap_or((driver, name));
        Qualified { domain: self.name(domain), id: self.name(id) }
    }

    pub(super) fn nanos(&mut self, given: &Parsed<Quantity>, field: Field<'_>) -> u128 {
        nanos(self.quantity(given, field))
    }

    fn place(
        &mut self,
        node: &str,
        selector: Option<&wire::NodeSelector>,
        is_everywhere: bool,
        field: Field<'_>,
    ) -> Reach {
        if !node.is_empty() {
            Reach::node(self.name(node))
        } else if selector.is_some() || is_everywhere {
            self.reach(selector, field.key("nodeSelector"))
        } else {
            self.findings.tolerate(
                field,
                "says nothing of where the devices are; set nodeName, nodeSelector or allNodes",
            );
            Reach::Terms([].into())
        }
    }

    fn device(&mut self, driver: &str, given: &wire::Device, field: Field<'_>) -> Device {
        let mut device = Device {
            name: self.name(&given.name),
            attributes: given
                .attributes
                .iter()
                .map(|(name, attribute)| self.device_attribute(driver, name, attribute))
                .collect(),
            taints: given.taints.iter().filter_map(|taint| self.device_taint(taint)).collect(),
            is_shareable: given.allow_multiple_allocations,
            binds_to_node: given.binds_to_node,
            conditions: self.binding_conditions(&given.binding_conditions, &given.binding_failure_conditions),
            ..Device::default()
        };
        for (name, capacity) in given.capacity.iter() {
            device.capacities.push(self.capacity(driver, name, capacity, field.key("capacity").key(name)));
        }
        for (consumption, field) in field.key("consumesCounters").each(&given.consumes_counters) {
            device.counters.extend(self.counters(&consumption.counter_set, &consumption.counters, field));
        }
        device
    }

    fn device_attribute(&self, driver: &str, name: &str, given: &wire::DeviceAttribute) -> Attribute {
        let text = |text: &Text| Name::from(text.as_str());
        let values = (given.int.iter().chain(&given.ints).copied().map(Scalar::Int))
            .chain(given.bool.iter().chain(&given.bools).copied().map(Scalar::Bool))
            .chain(given.string.iter().chain(&given.strings).map(|text| Scalar::Text(self.name(text))))
            .chain(given.version.iter().chain(&given.versions).map(text).map(Scalar::Version));
        let is_list =
            given.int.is_none() && given.bool.is_none() && given.string.is_none() && given.version.is_none();
        Attribute { name: self.qualified(driver, name), values: values.collect(), is_list }
    }

    fn capacity(
        &mut self,
        driver: &str,
        name: &str,
        given: &wire::DeviceCapacity,
        field: Field<'_>,
    ) -> Capacity {
        let (value, policy) = (self.quantity(&given.value, field.key("value")), &given.request_policy);
        let field = field.key("requestPolicy");
        let mut read = |given: Option<&Parsed<Quantity>>, otherwise| {
            given.map_or(otherwise, |quantity| self.nanos(quantity, field))
        };
        let range = policy.valid_range.as_ref();
        let steps = if policy.valid_values.is_empty() {
            Steps::Range {
                least: read(range.map(|range| &range.min), 0),
                most: read(range.and_then(|range| range.max.as_ref()), nanos(value)),
                step: read(range.and_then(|range| range.step.as_ref()), 1),
            }
        } else {
            Steps::Listed(policy.valid_values.iter().map(|valid| read(Some(valid), 0)).collect())
        };
        let default = read(policy.default.as_ref(), nanos(value));
        Capacity { key: self.name(name), name: self.qualified(driver, name), value, default, steps }
    }

    fn counters(&mut self, set: &str, given: &Map<Text, wire::Counter>, field: Field<'_>) -> Vec<Counter> {
        let counters = given.iter().map(|(name, counter)| Counter {
            nanos: self.nanos(&counter.value, field.key("counters").key(name)),
            set: self.name(set),
            name: self.name(name),
        });
        counters.collect()
    }

    /// The API has an effect that is not known count as none.
    fn device_taint(&self, given: &wire::DeviceTaint) -> Option<Taint> {
        Some(Taint::new(self.name(&given.key), self.name(&given.value), device_effect(&given.effect)?))
    }
}

fn unsupported_field(slice: &wire::SliceSpec, device: &wire::Device) -> Option<&'static str> {
    let has_groups = device.consumes_counters.iter().any(|drawn| !drawn.compatibility_groups.is_empty());
    let fields = [
        ("nodeAllocatableResources", device.node_allocatable_resources.is_some()),
        // Its name in Kubernetes 1.36.
        ("nodeAllocatableResourceMappings", device.node_allocatable_resource_mappings.is_some()),
        ("compatibilityGroups", has_groups),
        ("skipNodeOperations", !slice.skip_node_operations.is_empty()),
    ];
    fields.into_iter().find_map(|(name, is_set)| is_set.then_some(name))
}

pub(super) fn device_effect(effect: &wire::TaintEffect) -> Option<TaintEffect> {
    match effect {
        wire::TaintEffect::NoSchedule => Some(TaintEffect::NoSchedule),
        wire::TaintEffect::NoExecute => Some(TaintEffect::NoExecute),
        _ => None,
    }
}
