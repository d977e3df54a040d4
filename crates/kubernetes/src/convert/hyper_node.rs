//! Volcano's `HyperNode`s.

use std::sync::Arc;

use bayplan_scheduler::{DeclaredDomain, Event, NodeMatch};

use super::findings::Field;
use super::{Conversion, sealed};
use crate::wire::{self, MemberSelector, MemberType, Meta};

impl sealed::Convert for wire::HyperNode {
    fn event(&self, conversion: &mut Conversion<'_>) -> Event {
        Event::Domain(conversion.name(&self.metadata.name), conversion.domain(&self.spec).map(Arc::new))
    }

    fn removal(meta: &Meta) -> Event {
        Event::Domain(meta.name.as_str().into(), None)
    }
}

impl Conversion<'_> {
    /// A member that cannot be read is left out. The domain is then smaller, which breaks no gang's condition.
    fn domain(&mut self, spec: &wire::HyperNodeSpec) -> Option<DeclaredDomain> {
        let mut domain = DeclaredDomain::default();
        domain.tier = self.findings.within(Field::Root("spec.tier"), spec.tier, 0, u32::MAX)?;
        domain.tier_name = self.name_unless_empty(&spec.tier_name);
        for (member, field) in Field::Root("spec.members").each(&spec.members) {
            match (&member.r#type, &member.selector) {
                (MemberType::Node, selector) => {
                    domain.nodes.extend(self.node_match(selector, field.key("selector")));
                }
                (
                    MemberType::HyperNode,
                    MemberSelector { exact_match: Some(child), regex_match: None, label_match: None },
                ) => {
                    domain.children.push(self.name(&child.name));
                }
                (MemberType::HyperNode, _) => {
                    self.findings.refuse(field.key("selector"), "must have exactMatch alone for a HyperNode");
                }
                (other, _) => self.findings.refuse_unknown(field.key("type"), other),
            }
        }
        Some(domain)
    }

    fn node_match(&mut self, selector: &MemberSelector, field: Field<'_>) -> Option<NodeMatch> {
        match (&selector.exact_match, &selector.regex_match, &selector.label_match) {
            (Some(exact), None, None) => Some(NodeMatch::Name(self.name(&exact.name))),
            (None, Some(regex), None) => (regex.pattern.parse().map(NodeMatch::Pattern))
                .map_err(|error| self.findings.refuse(field.key("regexMatch.pattern"), error))
                .ok(),
            (None, None, Some(labels)) => {
                Some(NodeMatch::Labels(self.selector(Some(labels), field.key("labelMatch"))))
            }
            _ => {
                self.findings.refuse(field, "must have exactly one of exactMatch, regexMatch and labelMatch");
                None
            }
        }
    }
}
