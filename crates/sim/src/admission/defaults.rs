//! What the API server, and for a node its kubelet, adds to an object and refuses in it.

use bayplan_kubernetes::wire::{self, Operator, Parsed, Requirement, TaintEffect, TextMap, Toleration};
use bayplan_resources::{Quantity, ResourceName};

use crate::error::Refusal;
use crate::manifests::Manifests;

pub(super) const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub(super) const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
/// The kubelet's default.
const DEFAULT_MAX_PODS: u64 = 110;

pub(super) const SYSTEM_CLASSES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

/// Whether the object comes from a cluster, which has applied its defaults already.
pub(super) fn is_stored(meta: &wire::Meta) -> bool {
    !meta.resource_version.is_empty()
}

/// Gives a group of Kubernetes' own the preemption policy of its class, and the disruption mode `single`.
pub(super) fn native_group(
    manifests: &Manifests,
    meta: &wire::Meta,
    class: &str,
    policy: &mut wire::PreemptionPolicy,
    mode: &mut Option<wire::DisruptionMode>,
) {
    if is_stored(meta) {
        return;
    }
    if let (wire::PreemptionPolicy::Unset, Some(class)) = (&*policy, manifests.priority_classes.get(class)) {
        policy.clone_from(&class.preemption_policy);
    }
    mode.get_or_insert_with(|| wire::DisruptionMode::Named("Pod".into()));
}

pub(super) fn node(node: &mut wire::Node) {
    let status = &mut node.status;
    if status.allocatable.is_empty() {
        status.allocatable = status.capacity.clone();
    }
    if is_stored(&node.metadata) {
        return;
    }
    let pods = status
        .capacity
        .get(&ResourceName::PODS)
        .cloned()
        .unwrap_or(Parsed::Valid(Quantity::from(DEFAULT_MAX_PODS)));
    status.allocatable.insert_default(ResourceName::PODS, pods);
    node.metadata.labels.insert_default("kubernetes.io/hostname".into(), node.metadata.name.clone());
    if status.conditions.is_empty() {
        let mut ready = wire::Condition::default();
        (ready.r#type, ready.status) = ("Ready".into(), "True".into());
        status.conditions.push(ready);
    }
}

pub(super) fn namespace(namespace: &mut wire::Namespace) {
    let meta = &mut namespace.metadata;
    meta.labels.insert("kubernetes.io/metadata.name".into(), meta.name.clone());
}

pub(super) fn pod(pod: &mut wire::Pod, manifests: &Manifests) -> Result<(), Refusal> {
    if pod.spec.containers.is_empty() {
        return Err(Refusal::invalid("spec.containers", "is missing; a pod needs at least one"));
    }
    priority(&mut pod.spec, manifests)?;
    if is_stored(&pod.metadata) {
        return Ok(());
    }
    requests(pod)?;
    let spec = &mut pod.spec;
    if spec.scheduler_name.is_empty() {
        spec.scheduler_name = "default-scheduler".into();
    }
    if spec.host_network {
        let ports = spec.containers.iter_mut().chain(&mut spec.init_containers).flat_map(|c| &mut c.ports);
        for port in ports.filter(|port| port.host_port == 0) {
            port.host_port = port.container_port;
        }
    }
    runtime_class(spec, manifests)?;
    for key in [NOT_READY, UNREACHABLE] {
        let covers = |toleration: &Toleration| {
            (toleration.key.is_empty() || toleration.key == key)
                && matches!(toleration.effect, TaintEffect::Unset | TaintEffect::NoExecute)
        };
        if !spec.tolerations.iter().any(covers) {
            spec.tolerations.push(Toleration::of(key, TaintEffect::NoExecute));
        }
    }
    for affinity in [&mut spec.affinity.pod_affinity, &mut spec.affinity.pod_anti_affinity] {
        let preferred = affinity.preferred.iter_mut().map(|preferred| &mut preferred.pod_affinity_term);
        for term in affinity.required.iter_mut().chain(preferred) {
            fold_label_keys(term, &pod.metadata.labels);
        }
    }
    Ok(())
}

/// A priority that is given stands, so that a dump needs no classes.
fn priority(spec: &mut wire::PodSpec, manifests: &Manifests) -> Result<(), Refusal> {
    let (name, classes) = (&spec.priority_class_name, &manifests.priority_classes);
    let class = if name.is_empty() {
        classes.values().find(|class| class.global_default && spec.priority.is_none())
    } else {
        classes.get(name)
    };
    let system = SYSTEM_CLASSES.iter().find(|(class, _)| class == name).map(|(_, value)| *value);
    spec.priority = spec.priority.or(system).or(class.map(|class| class.value));
    if spec.priority.is_none() && !name.is_empty() {
        let cause = format!("there is no PriorityClass {name:?}; add it to the input, or set spec.priority");
        return Err(Refusal::invalid("spec.priorityClassName", cause));
    }
    if let (wire::PreemptionPolicy::Unset, Some(class)) = (&spec.preemption_policy, class) {
        spec.preemption_policy = class.preemption_policy.clone();
    }
    Ok(())
}

fn requests(pod: &mut wire::Pod) -> Result<(), Refusal> {
    for (key, containers) in
        [("containers", &mut pod.spec.containers), ("initContainers", &mut pod.spec.init_containers)]
    {
        for (index, container) in containers.iter_mut().enumerate() {
            requests_from_limits(&mut container.resources)
                .map_err(|refusal| refusal.under(&format!("spec.{key}[{index}]")))?;
        }
    }
    if !pod.spec.resources.limits.is_empty() {
        for name in [ResourceName::CPU, ResourceName::MEMORY] {
            if let Some(total) = pod.containers_request(&name) {
                pod.spec.resources.requests.insert_default(name, Parsed::Valid(total));
            }
        }
    }
    requests_from_limits(&mut pod.spec.resources).map_err(|refusal| refusal.under("spec"))
}

fn requests_from_limits(resources: &mut wire::Resources) -> Result<(), Refusal> {
    for (name, limit) in resources.limits.iter() {
        if let (Some(Parsed::Valid(request)), Parsed::Valid(limit)) = (resources.requests.get(name), limit)
            && request > limit
        {
            let cause = format!("is {request}, but must be at most the limit, {limit}");
            return Err(Refusal::invalid(format!("resources.requests.{name}"), cause));
        }
        resources.requests.insert_default(name.clone(), limit.clone());
    }
    Ok(())
}

fn runtime_class(spec: &mut wire::PodSpec, manifests: &Manifests) -> Result<(), Refusal> {
    let Some(class) = manifests.runtime_classes.get(&spec.runtime_class_name) else { return Ok(()) };
    if spec.overhead.is_empty() {
        spec.overhead = class.overhead.pod_fixed.clone();
    }
    for (key, value) in class.scheduling.node_selector.iter() {
        if spec.node_selector.get(key).is_some_and(|selected| selected != value) {
            let cause = format!("must be {value:?}, as its RuntimeClass says");
            return Err(Refusal::invalid(format!("spec.nodeSelector.{key}"), cause));
        }
        spec.node_selector.insert(key.clone(), value.clone());
    }
    spec.tolerations.extend(class.scheduling.tolerations.iter().cloned());
    Ok(())
}

fn fold_label_keys(term: &mut wire::PodAffinityTerm, labels: &TextMap) {
    let Some(selector) = &mut term.label_selector else { return };
    for (keys, operator) in
        [(&term.match_label_keys, Operator::In), (&term.mismatch_label_keys, Operator::NotIn)]
    {
        let requirements =
            keys.iter().filter_map(|key| Some(Requirement::new(key, operator.clone(), labels.get(key)?)));
        selector.match_expressions.extend(requirements);
    }
}
