//! Volcano's queues.

use std::sync::Arc;

use bayplan_objects::ApplicationOrder;
use bayplan_resources::{Limit, ResourceName};
use bayplan_scheduler::{DeclaredQueue, Event};

use super::findings::Field;
use super::{Conversion, sealed};
use crate::wire::{self, DequeueStrategy, Meta, Quantities, QueueState};

const ROOT: &str = "root";
const DEFAULT_WEIGHT: u16 = 1;

impl sealed::Convert for wire::Queue {
    fn event(&self, conversion: &mut Conversion<'_>) -> Event {
        let name = conversion.name(&self.metadata.name);
        let queue = if name == ROOT { DeclaredQueue::default() } else { conversion.queue(self) };
        Event::Queue(name, Some(Arc::new(queue)))
    }

    fn removal(meta: &Meta) -> Event {
        Event::Queue(meta.name.as_str().into(), None)
    }
}

impl Conversion<'_> {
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
        settings.guaranteed = spec.guarantee.resource.units().collect();
        settings.priority_offset =
            findings.within(Field::Root("spec.priority"), spec.priority, 0, i32::MAX).unwrap_or_default();
        // Volcano orders queues by their own priority alone, whatever that of their pods.
        settings.priority_fence = true;
        settings.reclaimable = Some(spec.reclaimable.unwrap_or(true));
        settings.is_closed = !matches!(status.state, QueueState::Unset | QueueState::Open);
        match &spec.dequeue_strategy {
            DequeueStrategy::Unset | DequeueStrategy::Traverse => {}
            DequeueStrategy::Fifo => settings.order = Some(ApplicationOrder::StrictFifo),
            other @ DequeueStrategy::Other(_) => {
                findings.refuse_unknown(Field::Root("spec.dequeueStrategy"), other);
            }
        }
        queue.deserved = spec.deserved.units().collect();
        queue.parent = self.name_unless_empty(&spec.parent).filter(|parent| *parent != ROOT);
        queue
    }
}

/// A zero forbids any resource but cpu and memory, where it stands for no limit.
fn capability(given: &Quantities) -> Limit {
    let is_bound = |(name, units): &(ResourceName, u128)| {
        *units > 0 || ![ResourceName::CPU, ResourceName::MEMORY].contains(name)
    };
    let limit: Limit = given.units().filter(is_bound).collect();
    if limit.is_unlimited() { Limit::NONE } else { limit }
}
