//! Nodes.

use std::sync::Arc;

use bayplan_framework::model::{AnyExtractor, Image, Node, Taint, TaintEffect};
use bayplan_resources::{Amount, ResourceName};
use bayplan_scheduler::Event;

use super::findings::Field;
use super::size::is_counted;
use super::{Conversion, Converter, sealed};
use crate::node_features::features_named;
use crate::wire::{self, Meta, Quantities};

impl sealed::Convert for wire::Node {
    fn event(&self, conversion: &mut Conversion<'_>) -> Event {
        let status = &self.status;
        conversion.findings.check_quantities(Field::Root("status.capacity"), &status.capacity);
        conversion.findings.check_quantities(Field::Root("status.allocatable"), &status.allocatable);

        let mut node = Node::new(conversion.name(&self.metadata.name), allocatable(&status.allocatable));
        node.labels = conversion.converter.labels(&self.metadata.labels);
        node.taints = conversion.taints(&self.spec.taints);
        node.unschedulable = self.spec.unschedulable;
        node.ready =
            status.conditions.iter().any(|condition| condition.r#type == "Ready" && condition.is_true());
        node.images = conversion.images(&status.images);
        node.extracted = conversion.extract(&self.metadata);
        features_named(&status.declared_features).attach_to(&mut node.extracted);
        Event::Node(Arc::new(node))
    }

    fn removal(meta: &Meta) -> Event {
        Event::NodeGone(meta.name.as_str().into())
    }

    fn extractors(converter: &Converter) -> &[AnyExtractor] {
        &converter.node_extractors
    }
}

impl Conversion<'_> {
    pub(super) fn effect(&mut self, effect: &wire::TaintEffect, parent: Field<'_>) -> Option<TaintEffect> {
        match effect {
            wire::TaintEffect::NoSchedule => Some(TaintEffect::NoSchedule),
            wire::TaintEffect::PreferNoSchedule => Some(TaintEffect::PreferNoSchedule),
            wire::TaintEffect::NoExecute => Some(TaintEffect::NoExecute),
            wire::TaintEffect::Unset | wire::TaintEffect::Other(_) => {
                self.findings.refuse_unknown(parent.key("effect"), effect);
                None
            }
        }
    }

    /// Sorted, so that a node that only lists them in another order compares equal.
    fn taints(&mut self, given: &[wire::Taint]) -> Vec<Taint> {
        let mut taints = Vec::with_capacity(given.len());
        for (taint, field) in Field::Root("spec.taints").each(given) {
            if taint.key.is_empty() {
                self.findings.tolerate(field.key("key"), "is missing");
            }
            // Whatever an unknown effect means, the taint is there to keep pods away.
            let effect = self.effect(&taint.effect, field).unwrap_or(TaintEffect::NoSchedule);
            taints.push(Taint::new(self.name(&taint.key), self.name(&taint.value), effect));
        }
        taints.sort_by(|a, b| (&a.key, a.effect as u8).cmp(&(&b.key, b.effect as u8)));
        taints
    }

    /// Sorted: the kubelet lists images of one size, and the names of one image, in any order.
    fn images(&self, given: &[wire::Image]) -> Vec<Image> {
        let mut images = Vec::new();
        for image in given {
            let bytes = image.size_bytes.try_into().unwrap_or_default();
            images.extend(image.names.iter().map(|name| Image::new(self.name(name), bytes)));
        }
        images.sort_unstable_by(|a, b| (&a.name, a.bytes).cmp(&(&b.name, b.bytes)));
        images.dedup_by(|a, b| a.name == b.name);
        images
    }
}

fn allocatable(given: &Quantities) -> Amount {
    given.units().filter(|(name, _)| is_counted(name) || *name == ResourceName::PODS).collect()
}
