//! Volcano's queues.

use std::sync::Arc;

use bayplan_framework::model::Name;
use bayplan_resources::{Limit, ResourceName};
use bayplan_scheduler::{DeclaredQueue, Event};

use super::findings::Field;
use super::known_keys::NODE_GROUP_LIMITS;
use super::{Conversion, sealed};
use crate::wire::{self, Meta, Quantities, QueueState};

const ROOT: &str = "root";
const DEFAULT_WEIGHT: u16 = 1;
/// `deviceclass/CLASS` counts the devices of a class.
const DEVICE_COUNT: &str = "deviceclass/";
/// `DIMENSION.deviceclass/CLASS` counts one of their capacities.
const DEVICE_CAPACITY: &str = ".deviceclass/";

impl sealed::Convert for wire::Queue {
    fn event(&self, conversion: &mut Conversion<'_>) -> Event {
        let name = conversion.name(&self.metadata.name);
        let mut queue = if name == ROOT { conversion.root_queue(self) } else { conversion.queue(self) };
        queue.obstacle = obstacle(self);
        queue.warnings = warnings(self);
        Event::Queue(name, Some(Arc::new(queue)))
    }

    fn removal(meta: &Meta) -> Event {
        Event::Queue(meta.name.as_str().into(), None)
    }
}

impl Conversion<'_> {
    /// Only its capability is an administrator's: Volcano itself writes the cluster's totals into its shares.
    fn root_queue(&mut self, wire::Queue { spec, .. }: &wire::Queue) -> DeclaredQueue {
        self.findings.check_quantities(Field::Root("spec.capability"), &spec.capability);
        let mut queue = DeclaredQueue::default();
        queue.settings.max = capability(&spec.capability);
        queue
    }

    fn queue(&mut self, wire::Queue { spec, status, .. }: &wire::Queue) -> DeclaredQueue {
        let findings = &mut self.findings;
        findings.check_quantities(Field::Root("spec.capability"), &spec.capability);
        findings.check_quantities(Field::Root("spec.deserved"), &spec.deserved);
        findings.check_quantities(Field::Root("spec.guarantee.resource"), &spec.guarantee.resource);
        let weight = match spec.weight {
            0 => None,
            weight => findings.within(Field::Root("spec.weight"), weight, 1, u16::MAX),
        };

        let mut queue = DeclaredQueue::default();
        let settings = &mut queue.settings;
        settings.weight = Some(weight.unwrap_or(DEFAULT_WEIGHT).into());
        settings.max = capability(&spec.capability);
        settings.guaranteed = units(&spec.guarantee.resource).collect();
        settings.priority_offset =
            findings.within(Field::Root("spec.priority"), spec.priority, 0, i32::MAX).unwrap_or_default();
        // Volcano orders queues by their own priority alone, whatever that of their pods.
        settings.priority_fence = true;
        settings.reclaimable = Some(spec.reclaimable.unwrap_or(true));
        settings.is_closed = !matches!(status.state, QueueState::Unset | QueueState::Open);
        queue.deserved = units(&spec.deserved).collect();
        queue.parent = self.name_unless_empty(&spec.parent).filter(|parent| *parent != ROOT);
        queue
    }
}

/// A zero forbids any resource but cpu and memory, where it stands for no limit.
fn capability(given: &Quantities) -> Limit {
    let is_bound = |(name, units): &(ResourceName, u128)| {
        *units > 0 || ![ResourceName::CPU, ResourceName::MEMORY].contains(name)
    };
    let limit: Limit = units(given).filter(is_bound).collect();
    if limit.is_unlimited() { Limit::NONE } else { limit }
}

/// The quantities that count, under Bayplan's names for the resources.
fn units(given: &Quantities) -> impl Iterator<Item = (ResourceName, u128)> {
    let counted = given.iter().filter(|(name, _)| !name.as_str().contains(DEVICE_CAPACITY));
    counted.filter_map(|(name, quantity)| {
        let class = name.as_str().strip_prefix(DEVICE_COUNT);
        let name = class.map_or_else(|| name.clone(), ResourceName::device_class);
        let units = quantity.valid()?.units(&name).ok()?;
        Some((name, units))
    })
}

fn node_groups(spec: &wire::QueueSpec) -> [(&'static str, &wire::NodeGroups); 2] {
    [
        ("spec.affinity.nodeGroupAffinity", &spec.affinity.node_group_affinity),
        ("spec.affinity.nodeGroupAntiAffinity", &spec.affinity.node_group_anti_affinity),
    ]
}

fn obstacle(wire::Queue { metadata, spec, .. }: &wire::Queue) -> Option<Name> {
    let required = node_groups(spec)
        .into_iter()
        .find(|(_, groups)| !groups.required_during_scheduling_ignored_during_execution.is_empty());
    let cause = if let Some((field, _)) = required {
        format!(
            "{field} restricts its pods to some node groups, which Bayplan does not support; remove it, and give \
             the pods a node affinity on the label volcano.sh/nodegroup-name, or a partition"
        )
    } else {
        NODE_GROUP_LIMITS.of(metadata).filter(|limits| limits.trim() != "{}")?;
        format!(
            "{NODE_GROUP_LIMITS} limits it in each node group, which Bayplan does not support; remove it, and use \
             spec.capability, or a partition for each group"
        )
    };
    Some(format!("in the Queue {}, {cause}", metadata.name).into())
}

fn warnings(wire::Queue { metadata, spec, .. }: &wire::Queue) -> Vec<Name> {
    let mut causes = Vec::new();
    for (field, groups) in node_groups(spec) {
        if !groups.preferred_during_scheduling_ignored_during_execution.is_empty() {
            causes.push(format!(
                "the preferred groups of {field} have no effect; give the pods a preferred node affinity"
            ));
        }
    }
    for (field, quantities) in [
        ("spec.capability", &spec.capability),
        ("spec.deserved", &spec.deserved),
        ("spec.guarantee.resource", &spec.guarantee.resource),
    ] {
        for (name, _) in quantities.iter() {
            if let Some((_, class)) = name.as_str().split_once(DEVICE_CAPACITY) {
                causes.push(format!(
                    "{name} in {field} has no effect, since Bayplan counts devices and not their capacities; \
                     use {DEVICE_COUNT}{class}, which may be a fraction"
                ));
            }
        }
    }
    causes.iter().map(|cause| format!("in the Queue {}, {cause}", metadata.name).into()).collect()
}
