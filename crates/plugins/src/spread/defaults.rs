//! The constraints of a pod that has none of its own.

use bayplan_framework::model::{
    Controller, Enforcement, LabelSelector, Name, ObjectKey, Pod, SelectorIndex, Service, SpreadConstraint,
};
use bayplan_framework::profile::ArgumentError;
use bayplan_framework::snapshot::{Index, ObjectChange, Snapshot};
use bayplan_resources::ResourceName;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::HOSTNAME;

/// The topology keys of kube-scheduler's built-in default constraints, each with its `maxSkew`.
const SYSTEM_MAX_SKEWS: [(&str, u32); 2] = [(HOSTNAME, 3), ("topology.kubernetes.io/zone", 5)];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Arguments {
    defaulting_type: Defaulting,
    default_constraints: Vec<ConstraintArgument>,
    exempt_from_defaults: Exemption,
}

/// The pods that get no default constraints. This is not one of kube-scheduler's arguments.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Exemption {
    /// Those that request one of these.
    resources: Vec<ResourceName>,
    /// Those that claim a device of any class.
    devices: bool,
}

impl Exemption {
    fn covers(&self, pod: &Pod) -> bool {
        let is_listed =
            |name: &ResourceName| self.resources.contains(name) || (self.devices && name.is_device_class());
        pod.shape.requests.actual().iter().any(|(name, units)| units > 0 && is_listed(name))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum Defaulting {
    #[default]
    System,
    List,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ConstraintArgument {
    max_skew: u32,
    topology_key: Name,
    when_unsatisfiable: When,
    label_selector: Option<IgnoredAny>,
    min_domains: Option<u32>,
    node_affinity_policy: Option<Policy>,
    node_taints_policy: Option<Policy>,
    /// The selector that is worked out for each pod replaces what these would add.
    #[serde(rename = "matchLabelKeys")]
    _match_label_keys: Option<IgnoredAny>,
}

#[derive(Deserialize)]
enum When {
    DoNotSchedule,
    ScheduleAnyway,
}

#[derive(PartialEq, Deserialize)]
enum Policy {
    Honor,
    Ignore,
}

/// Constraints whose selectors are still to be filled in.
pub(super) struct Defaults {
    templates: Vec<SpreadConstraint>,
    /// Kubernetes' own defaults also score the nodes that lack one of their labels.
    pub(super) is_system: bool,
    exemption: Exemption,
}

impl Defaults {
    pub(super) fn new(arguments: Arguments) -> Result<Self, ArgumentError> {
        let is_system = arguments.defaulting_type == Defaulting::System;
        if is_system && !arguments.default_constraints.is_empty() {
            return Err(ArgumentError::new("defaultConstraints", "these need defaultingType: List"));
        }
        let system = SYSTEM_MAX_SKEWS.into_iter().filter(|_| is_system);
        let soft = |(key, skew)| {
            SpreadConstraint::new(key, skew, Enforcement::ScheduleAnyway, LabelSelector::default())
        };
        let mut templates: Vec<_> = system.map(soft).collect();
        for (at, given) in arguments.default_constraints.into_iter().enumerate() {
            let enforcement = match given.when_unsatisfiable {
                When::DoNotSchedule => Enforcement::DoNotSchedule,
                When::ScheduleAnyway => Enforcement::ScheduleAnyway,
            };
            let is_repeated = templates.iter().any(|template| {
                (&template.topology_key, template.enforcement) == (&given.topology_key, enforcement)
            });
            let faults = [
                (given.max_skew == 0, "maxSkew", "it must be at least 1"),
                (given.topology_key.is_empty(), "topologyKey", "it must name a node label"),
                (is_repeated, "topologyKey", "an earlier constraint has the same key and whenUnsatisfiable"),
                (given.label_selector.is_some(), "labelSelector", "it is worked out for each pod; remove it"),
            ];
            if let Some((_, field, cause)) = faults.into_iter().find(|(is_at_fault, ..)| *is_at_fault) {
                return Err(ArgumentError::new(format!("defaultConstraints[{at}].{field}"), cause));
            }
            let mut template = SpreadConstraint::new(
                given.topology_key,
                given.max_skew,
                enforcement,
                LabelSelector::default(),
            );
            template.min_domains = given.min_domains.unwrap_or(1);
            template.honors_node_affinity = given.node_affinity_policy != Some(Policy::Ignore);
            template.honors_taints = given.node_taints_policy == Some(Policy::Honor);
            templates.push(template);
        }
        Ok(Self { templates, is_system, exemption: arguments.exempt_from_defaults })
    }

    /// The pod's constraints of one kind: its own if it has any at all, else the defaults.
    pub(super) fn constraints(
        &self,
        pod: &Pod,
        snapshot: &Snapshot,
        kind: Enforcement,
    ) -> Vec<SpreadConstraint> {
        let has_its_own = !pod.shape.spread.is_empty();
        let listed = if has_its_own { &pod.shape.spread } else { &self.templates };
        if listed.iter().all(|constraint| constraint.enforcement != kind)
            || (!has_its_own && self.exemption.covers(pod))
        {
            return Vec::new();
        }
        let peers = (!has_its_own).then(|| peers(pod, snapshot));
        let of_kind = listed.iter().filter(|constraint| {
            constraint.enforcement == kind && !peers.as_ref().is_some_and(LabelSelector::is_empty)
        });
        let fill = |mut constraint: SpreadConstraint| {
            constraint.selector = peers.clone().unwrap_or(constraint.selector);
            constraint
        };
        of_kind.cloned().map(fill).collect()
    }
}

/// Selects the pods that share all of `pod`'s Services and its controller.
fn peers(pod: &Pod, snapshot: &Snapshot) -> LabelSelector {
    let mut selector = LabelSelector::default();
    for name in snapshot.index::<Services>().0.candidates(&pod.namespace, &pod.labels) {
        let service = snapshot.object::<Service>(&ObjectKey::new(pod.namespace.clone(), name.clone()));
        let of_service = service.map(|service| LabelSelector::equals(&service.selector));
        selector.extend(
            of_service
                .iter()
                .filter(|selector| selector.matches(&pod.labels))
                .flat_map(LabelSelector::requirements)
                .cloned(),
        );
    }
    let controller = pod
        .controller
        .as_ref()
        .and_then(|reference| snapshot.object::<Controller>(&reference.key(pod.namespace.clone())));
    selector.extend(controller.iter().flat_map(|controller| controller.selector.requirements()).cloned());
    selector
}

/// The Services of each namespace, by what they select.
#[derive(Default)]
pub(super) struct Services(SelectorIndex<Name>);

impl Index for Services {
    fn object_changed(&mut self, _: &Snapshot, change: &ObjectChange) {
        if !change.is::<Service>() {
            return;
        }
        let ObjectKey { namespace, name } = change.key();

        if let Some(old) = change.before::<Service>() {
            self.0.remove(name, Some(namespace), LabelSelector::equals(&old.selector).requirements());
        }
        if let Some(new) = change.after::<Service>().filter(|new| !new.selector.is_empty()) {
            self.0.insert(name, Some(namespace), LabelSelector::equals(&new.selector).requirements());
        }
    }
}
