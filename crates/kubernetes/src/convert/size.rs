//! A pod's size, by kube-scheduler's rules.

use bayplan_framework::model::Requests;
use bayplan_resources::{Amount, Quantity, ResourceName};

use super::Conversion;
use super::findings::Field;
use crate::wire::{self, Container, ContainerStatus, Parsed, Quantities};

impl Conversion<'_> {
    /// One that is not valid, or is below zero, reads as zero.
    pub(super) fn quantity(&mut self, given: &Parsed<Quantity>, field: Field<'_>) -> Quantity {
        self.findings.check_quantity(field, given);
        given.valid().filter(|quantity| !quantity.is_negative()).unwrap_or_default()
    }

    /// A quantity that cannot be read counts as absent, so a bound pod is still charged for the rest.
    pub(super) fn requests(&mut self, pod: &wire::Pod) -> Requests {
        self.check_sizes(&pod.spec);
        let has_pod_level = pod.spec.resources.requests.iter().any(|(name, _)| is_pod_level(name));
        let [mut actual, mut padded, mut scored] = [Amount::new(), Amount::new(), Amount::new()];
        for name in names(pod) {
            let pod_level = count(&pod.spec.resources.requests, &name).filter(|_| is_pod_level(&name));
            let overhead = count(&pod.spec.overhead, &name);
            let stated = pod_level.or_else(|| containers_total(pod, &name, None));
            let with_assumed = containers_total(pod, &name, assumed(&name));
            let is_requested = stated.is_some() || overhead.is_some();
            let as_placed = if has_pod_level && is_requested { stated } else { with_assumed };

            for (amount, total) in
                [(&mut actual, stated), (&mut padded, as_placed), (&mut scored, with_assumed)]
            {
                let total = total.unwrap_or_default() + overhead.unwrap_or_default();
                amount.set(name.clone(), total.units(&name).unwrap_or_default());
            }
        }
        Requests::new(actual, padded, scored)
    }

    fn check_sizes(&mut self, spec: &wire::PodSpec) {
        let (containers, init) = (Field::Root("spec.containers"), Field::Root("spec.initContainers"));
        for (container, field) in containers.each(&spec.containers).chain(init.each(&spec.init_containers)) {
            self.check_resources(&container.resources, field.key("resources"));
        }
        self.check_resources(&spec.resources, Field::Root("spec.resources"));
        self.findings.check_quantities(Field::Root("spec.overhead"), &spec.overhead);
    }

    fn check_resources(&mut self, resources: &wire::Resources, field: Field<'_>) {
        // Limits come first: a request that was copied from a bad limit is not the place to look.
        for (key, quantities) in [("limits", &resources.limits), ("requests", &resources.requests)] {
            let field = field.key(key);
            self.findings.check_quantities(field, quantities);
            for (name, _) in quantities.iter().filter(|(name, _)| !is_counted(name)) {
                let cause = "is not a resource; use cpu, memory, ephemeral-storage, hugepages-SIZE or a name \
                             with a domain, such as nvidia.com/gpu";
                self.findings.tolerate(field.key(name.as_str()), cause);
            }
        }
    }
}

impl wire::Pod {
    /// The most of a resource that its containers request at any one time; `None` if none names it.
    #[doc(hidden)]
    pub fn containers_request(&self, name: &ResourceName) -> Option<Quantity> {
        containers_total(self, name, None)
    }
}

/// The resources that the pod may be charged for.
fn names(pod: &wire::Pod) -> Vec<ResourceName> {
    let containers = pod.spec.containers.iter().chain(&pod.spec.init_containers);
    let statuses = pod.status.container_statuses.iter().chain(&pod.status.init_container_statuses);
    let given = statuses
        .flat_map(|status| status.resources.iter().flat_map(|r| [&r.requests, &status.allocated_resources]));
    let lists = (containers.map(|container| &container.resources.requests))
        .chain([&pod.spec.resources.requests, &pod.spec.overhead])
        .chain(given);
    let mut names = vec![ResourceName::CPU, ResourceName::MEMORY];
    for (name, _) in lists.flat_map(Quantities::iter) {
        if !names.contains(name) && is_counted(name) {
            names.push(name.clone());
        }
    }
    names
}

/// The larger of what runs together and the peak during start-up. A container that does not name the
/// resource counts as `assumed`.
fn containers_total(pod: &wire::Pod, name: &ResourceName, assumed: Option<Quantity>) -> Option<Quantity> {
    let add = |a: Option<Quantity>, b: Option<Quantity>| a.into_iter().chain(b).reduce(|a, b| a + b);
    let mut sidecars = None;
    let mut startup = None;
    for init in &pod.spec.init_containers {
        if init.is_sidecar() {
            sidecars =
                add(sidecars, resized(pod, init, &pod.status.init_container_statuses, name).or(assumed));
        } else {
            startup = startup.max(add(sidecars, count(&init.resources.requests, name).or(assumed)));
        }
    }
    let running = (pod.spec.containers.iter())
        .map(|container| resized(pod, container, &pod.status.container_statuses, name).or(assumed))
        .fold(sidecars, add);
    running.max(startup)
}

/// While a container is resized in place, it holds the larger of its old and new sizes.
fn resized(
    pod: &wire::Pod,
    container: &Container,
    statuses: &[ContainerStatus],
    name: &ResourceName,
) -> Option<Quantity> {
    let wanted = count(&container.resources.requests, name);
    let status = statuses.iter().find(|status| status.name == container.name && pod.node().is_some());
    let Some(ContainerStatus { resources: Some(given), allocated_resources, .. }) = status else {
        return wanted;
    };
    let held = count(&given.requests, name).max(count(allocated_resources, name));
    let is_infeasible =
        pod.condition("PodResizePending").is_some_and(|pending| pending.reason == "Infeasible");
    if is_infeasible { held } else { held.max(wanted) }
}

fn count(quantities: &Quantities, name: &ResourceName) -> Option<Quantity> {
    quantities.get(name)?.valid().filter(|quantity| !quantity.is_negative())
}

fn assumed(name: &ResourceName) -> Option<Quantity> {
    [(ResourceName::CPU, Requests::ASSUMED_CPU), (ResourceName::MEMORY, Requests::ASSUMED_MEMORY)]
        .into_iter()
        .find_map(|(resource, units)| (resource == *name).then(|| Quantity::from_units(name, units)))
}

fn is_pod_level(name: &ResourceName) -> bool {
    *name == ResourceName::CPU || *name == ResourceName::MEMORY || name.is_huge_pages()
}

/// Whether a container's request for this is counted. Others are dropped.
pub(super) fn is_counted(name: &ResourceName) -> bool {
    is_pod_level(name) || *name == ResourceName::EPHEMERAL_STORAGE || name.is_scalar()
}
