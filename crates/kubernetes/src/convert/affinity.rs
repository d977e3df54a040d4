//! Node affinity, pod affinity and spread.

use bayplan_framework::model::{
    Enforcement, Name, NameRequirement, NodeAffinity, NodeSelectorTerm, PodAffinity, PodAffinityTerm,
    SpreadConstraint, Weighted,
};

use super::Conversion;
use super::findings::Field;
use crate::wire::{self, InclusionPolicy, Meta, WhenUnsatisfiable};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const MAX_COUNT: u32 = i32::MAX.unsigned_abs();

impl Conversion<'_> {
    pub(super) fn node_affinity(&mut self, pod: &wire::Pod) -> NodeAffinity {
        let field = Field::Root("spec.affinity.nodeAffinity");
        let given = &pod.spec.affinity.node_affinity;
        let mut affinity = NodeAffinity::default();
        affinity.selector = self.map_selector(&pod.spec.node_selector);
        if let Some(required) = &given.required {
            let terms: Vec<_> =
                (field.key(REQUIRED).key("nodeSelectorTerms").each(&required.node_selector_terms))
                    .map(|(term, field)| self.node_term(term, field))
                    .collect();
            if terms.is_empty() {
                self.findings.tolerate(field.key(REQUIRED), "must have at least one of nodeSelectorTerms");
            }
            // A bound pod's pin has done its work. Kept, it would give each pod of a DaemonSet its own shape.
            if !pod.node().is_some_and(|node| pins_to(&terms, node)) {
                affinity.required = Some(terms);
            }
        }
        for (preferred, field) in field.key(PREFERRED).each(&given.preferred) {
            let term = self.node_term(&preferred.preference, field.key("preference"));
            affinity.preferred.extend(self.weighted(preferred.weight, term, field));
        }
        affinity
    }

    pub(super) fn pod_affinity(
        &mut self,
        given: &wire::PodAffinity,
        owner: &Meta,
        field: Field<'_>,
    ) -> PodAffinity {
        let mut affinity = PodAffinity::default();
        for (term, field) in field.key(REQUIRED).each(&given.required) {
            affinity.required.push(self.pod_term(term, owner, field));
        }
        for (preferred, field) in field.key(PREFERRED).each(&given.preferred) {
            let term = self.pod_term(&preferred.pod_affinity_term, owner, field.key("podAffinityTerm"));
            affinity.preferred.extend(self.weighted(preferred.weight, term, field));
        }
        affinity
    }

    pub(super) fn spread(&mut self, pod: &wire::Pod) -> Vec<SpreadConstraint> {
        (Field::Root("spec.topologySpreadConstraints").each(&pod.spec.topology_spread_constraints))
            .filter_map(|(constraint, field)| self.spread_constraint(constraint, &pod.metadata, field))
            .collect()
    }

    fn weighted<T>(&mut self, weight: i64, term: T, field: Field<'_>) -> Option<Weighted<T>> {
        self.findings.within(field.key("weight"), weight, 1, 100).map(|weight| Weighted { weight, term })
    }

    /// `matchLabelKeys` is not read: the API server has folded it into the selector.
    fn pod_term(&mut self, given: &wire::PodAffinityTerm, owner: &Meta, field: Field<'_>) -> PodAffinityTerm {
        let selector = self.selector(given.label_selector.as_ref(), field.key("labelSelector"));
        let namespaces = if given.namespaces.is_empty() && given.namespace_selector.is_none() {
            vec![self.name(&owner.namespace)]
        } else {
            self.names(&given.namespaces)
        };
        let mut term =
            PodAffinityTerm::new(selector, namespaces, self.topology_key(&given.topology_key, field));
        term.namespace_selector = (given.namespace_selector.as_ref())
            .map(|selector| self.selector(Some(selector), field.key("namespaceSelector")));
        term
    }

    fn spread_constraint(
        &mut self,
        given: &wire::SpreadConstraint,
        owner: &Meta,
        field: Field<'_>,
    ) -> Option<SpreadConstraint> {
        let enforcement = match &given.when_unsatisfiable {
            WhenUnsatisfiable::DoNotSchedule => Enforcement::DoNotSchedule,
            WhenUnsatisfiable::ScheduleAnyway => Enforcement::ScheduleAnyway,
            other => {
                self.findings.refuse_unknown(field.key("whenUnsatisfiable"), other);
                return None;
            }
        };
        let max_skew = self.findings.within(field.key("maxSkew"), given.max_skew, 1, MAX_COUNT)?;
        let mut selector = self.selector(given.label_selector.as_ref(), field.key("labelSelector"));
        if given.label_selector.is_some() {
            let keys = given.match_label_keys.iter();
            selector.extend(keys.filter_map(|key| Some(self.equals(key, owner.labels.get(key)?))));
        }
        let key = self.topology_key(&given.topology_key, field);
        let mut constraint = SpreadConstraint::new(key, max_skew, enforcement, selector);
        if let Some(min_domains) = given.min_domains {
            constraint.min_domains =
                self.findings.within(field.key("minDomains"), min_domains, 1, MAX_COUNT)?;
        }
        for (policy, key, honors) in [
            (&given.node_affinity_policy, "nodeAffinityPolicy", &mut constraint.honors_node_affinity),
            (&given.node_taints_policy, "nodeTaintsPolicy", &mut constraint.honors_taints),
        ] {
            match policy {
                InclusionPolicy::Unset => {}
                InclusionPolicy::Honor => *honors = true,
                InclusionPolicy::Ignore => *honors = false,
                InclusionPolicy::Other(_) => self.findings.refuse_unknown(field.key(key), policy),
            }
        }
        Some(constraint)
    }

    fn topology_key(&mut self, key: &str, parent: Field<'_>) -> Name {
        if key.is_empty() {
            let cause = "is missing; name a node label, such as kubernetes.io/hostname";
            self.findings.refuse(parent.key("topologyKey"), cause);
        }
        self.name(key)
    }
}

fn pins_to(terms: &[NodeSelectorTerm], node: &str) -> bool {
    let is_pin =
        |requirement: &NameRequirement| matches!(requirement, NameRequirement::Is(name) if *name == node);
    !terms.is_empty() && terms.iter().all(|term| term.names.iter().any(is_pin))
}
