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
        countable(given).unwrap_or_default()
    }

    /// A quantity that cannot be read counts as absent, so a bound pod is still charged for the rest.
    pub(super) fn requests(&mut self, pod: &wire::Pod) -> Requests {
        self.check_sizes(&pod.spec);
        let has_pod_level = pod.spec.resources.requests.iter().any(|(name, _)| is_pod_level(name));
        let [mut actual, mut padded, mut scored] = [Amount::new(), Amount::new(), Amount::new()];
        for name in names(pod) {
            let pod_level =
                (has_pod_level && is_pod_level(&name)).then(|| pod_level_request(pod, &name)).flatten();
            let overhead = count(&pod.spec.overhead, &name);
            let claimed = claimed_total(pod, &name);
            let stated = pod_level.or_else(|| add(containers_total(pod, &name, None), claimed));
            let with_assumed = add(containers_total(pod, &name, assumed(&name)), claimed);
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
    let mut note = |name: &ResourceName| {
        if !names.contains(name) && is_counted(name) {
            names.push(name.clone());
        }
    };
    lists.flat_map(Quantities::iter).for_each(|(name, _)| note(name));
    claimed(pod).for_each(|(name, _)| note(&name));
    names
}

fn add(a: Option<Quantity>, b: Option<Quantity>) -> Option<Quantity> {
    a.into_iter().chain(b).reduce(|a, b| a + b)
}

/// What a bound pod's device claims take of its node's own resources, item by item.
fn claimed(pod: &wire::Pod) -> impl Iterator<Item = (ResourceName, &Parsed<Quantity>)> {
    let claims = pod.status.node_allocatable_resource_claim_statuses.iter().filter(|_| pod.node().is_some());
    claims.flat_map(|claim| {
        let mapped = claim.mapping.iter().map(|mapped| (&mapped.name, &mapped.quantity));
        let overheads = claim.overhead.iter().flat_map(|overhead| {
            let per_container = claim.containers.iter().map(|_| &overhead.per_container);
            per_container.chain([&overhead.per_pod]).map(|quantity| (&overhead.name, quantity))
        });
        let items = mapped.chain(overheads).map(|(name, quantity)| (ResourceName::new(name), quantity));
        items.chain(claim.resources.iter().map(|(name, quantity)| (name.clone(), quantity)))
    })
}

fn claimed_total(pod: &wire::Pod, name: &ResourceName) -> Option<Quantity> {
    claimed(pod)
        .filter(|(claimed, _)| claimed == name)
        .map(|(_, quantity)| countable(quantity))
        .fold(None, add)
}

/// The larger of what runs together and the peak during start-up. A container that does not name the
/// resource counts as `assumed`.
fn containers_total(pod: &wire::Pod, name: &ResourceName, assumed: Option<Quantity>) -> Option<Quantity> {
    let mut sidecars = None;
    let mut startup = None;
    for init in &pod.spec.init_containers {
        let total = add(
            sidecars,
            container_request(pod, init, &pod.status.init_container_statuses, name).or(assumed),
        );
        if init.is_sidecar() {
            sidecars = total;
        } else {
            startup = startup.max(total);
        }
    }
    let running = (pod.spec.containers.iter())
        .map(|container| container_request(pod, container, &pod.status.container_statuses, name).or(assumed))
        .fold(sidecars, add);
    running.max(startup)
}

fn container_request(
    pod: &wire::Pod,
    container: &Container,
    statuses: &[ContainerStatus],
    name: &ResourceName,
) -> Option<Quantity> {
    let status = statuses.iter().find(|status| status.name == container.name);
    let held =
        status.and_then(|status| Some([&status.resources.as_ref()?.requests, &status.allocated_resources]));
    resized(pod, &container.resources, held, name)
}

fn pod_level_request(pod: &wire::Pod, name: &ResourceName) -> Option<Quantity> {
    let held = pod.status.resources.as_ref().map(|given| [&given.requests, &pod.status.allocated_resources]);
    resized(pod, &pod.spec.resources, held, name)
}

/// While a pod or a container is resized in place, it takes the larger of its old and new sizes, unless the node has
/// refused the new one. `held` is what the node has applied and what it has allocated, if it says.
fn resized(
    pod: &wire::Pod,
    wanted: &wire::Resources,
    held: Option<[&Quantities; 2]>,
    name: &ResourceName,
) -> Option<Quantity> {
    let wanted = count(&wanted.requests, name);
    let Some([applied, allocated]) = held.filter(|_| pod.node().is_some()) else { return wanted };
    let held = count(applied, name).max(count(allocated, name));
    let is_infeasible =
        pod.condition("PodResizePending").is_some_and(|pending| pending.reason == "Infeasible");
    if is_infeasible { held } else { held.max(wanted) }
}

fn count(quantities: &Quantities, name: &ResourceName) -> Option<Quantity> {
    countable(quantities.get(name)?)
}

fn countable(quantity: &Parsed<Quantity>) -> Option<Quantity> {
    quantity.valid().filter(|quantity| !quantity.is_negative())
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
