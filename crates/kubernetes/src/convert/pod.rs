//! Pods.

use std::sync::Arc;

use bayplan_framework::model::{
    AnyExtractor, ControllerKind, ControllerRef, HostPort, Lifecycle, Name, Pod, PodSpec, PreemptionPolicy,
    Protocol, Threshold, Toleration,
};
use bayplan_scheduler::{Event, Submission};

use super::findings::Field;
use super::gang::is_placeholder;
use super::{Conversion, Converter, sealed};
use crate::node_features::features_needed_by;
use crate::wire::{self, Meta, TolerationOperator};

impl sealed::Convert for wire::Pod {
    fn event(&self, conversion: &mut Conversion<'_>) -> Event {
        if was_rejected_by_its_node(self) {
            return Event::PodRejected(self.metadata.uid.as_str().into());
        }
        if self.is_finished() {
            return conversion.ended_member(self).unwrap_or_else(|| Self::removal(&self.metadata));
        }
        let mut submission = Submission::new(Arc::new(conversion.pod(self)));
        conversion.attribute(&mut submission, self);
        conversion.lifetime(&mut submission, self);
        submission.is_placeholder = is_placeholder(&self.metadata);
        submission.gang = conversion.membership(self);
        if self.node().is_none() {
            let obstacle = conversion.findings.obstacle.take().or_else(|| conversion.obstacle(self));
            submission.obstacle = obstacle.map(|obstacle| conversion.name(&obstacle));
            let obstacle = conversion.shared_device(&self.metadata, submission.pod.shape.requests.actual());
            submission.obstacle_without_extender =
                obstacle.map(|obstacle| Box::new(conversion.name(&obstacle)));
        }
        Event::Pod(submission)
    }

    fn removal(meta: &Meta) -> Event {
        Event::PodGone(meta.uid.as_str().into())
    }

    fn extractors(converter: &Converter) -> &[AnyExtractor] {
        &converter.pod_extractors
    }
}

impl Conversion<'_> {
    fn ended_member(&mut self, pod: &wire::Pod) -> Option<Event> {
        // The exit status of a pod that is being deleted does not tell whether its work succeeded.
        if pod.metadata.deletion_timestamp.is_some() {
            return None;
        }
        Some(Event::member_ended(
            pod.metadata.uid.as_str().into(),
            self.membership(pod)?,
            self.name(&pod.spec.scheduler_name),
            self.converter.labels(&pod.metadata.labels),
            pod.status.phase == wire::Phase::Succeeded,
        ))
    }

    fn pod(&mut self, given: &wire::Pod) -> Pod {
        let meta = &given.metadata;
        let shape = self.converter.interner.shape(self.spec(given));
        let mut pod = Pod::new(meta.uid.as_str(), self.name(&meta.namespace), meta.name.as_str(), shape);
        let created =
            self.findings.time(Field::Root("metadata.creationTimestamp"), meta.creation_timestamp.as_ref());
        pod.created = created.unwrap_or(pod.created);
        pod.generation = meta.generation;
        pod.labels = self.converter.labels(&meta.labels);
        pod.controller = controller(meta);
        pod.claims = self.claims(given);
        pod.node = given.node().map(|node| self.name(node));
        pod.nominated_node = given.nominated_node().map(|node| self.name(node));
        pod.started = self.findings.time(Field::Root("status.startTime"), given.status.start_time.as_ref());
        pod.lifecycle = lifecycle(given);
        pod
    }

    pub(super) fn spec(&mut self, pod: &wire::Pod) -> PodSpec {
        let (meta, given) = (&pod.metadata, &pod.spec);
        let mut spec = PodSpec::default();
        spec.scheduler_name = self.name(&given.scheduler_name);
        spec.priority = given.priority.unwrap_or_default();
        spec.preemption_policy = self.preemption_policy(&given.preemption_policy);
        spec.gates = given.scheduling_gates.iter().map(|gate| self.name(&gate.name)).collect();
        spec.requests = self.requests(pod);
        spec.node_affinity = self.node_affinity(pod);
        spec.tolerations = (Field::Root("spec.tolerations").each(&given.tolerations))
            .filter_map(|(toleration, field)| self.toleration(toleration, field))
            .collect();
        spec.host_ports = self.host_ports(given);
        spec.images =
            given.init_containers.iter().chain(&given.containers).map(|c| self.image(&c.image)).collect();
        let wire::Affinity { pod_affinity: near, pod_anti_affinity: far, .. } = &given.affinity;
        spec.pod_affinity = self.pod_affinity(near, meta, Field::Root("spec.affinity.podAffinity"));
        spec.pod_anti_affinity = self.pod_affinity(far, meta, Field::Root("spec.affinity.podAntiAffinity"));
        spec.spread = self.spread(pod);
        spec.extracted = self.extract(meta);
        features_needed_by(given).attach_to(&mut spec.extracted);
        if let Some(disks) = self.inline_disks(&given.volumes) {
            spec.extracted.attach(disks);
        }
        if let Some(member) = self.group_member(given) {
            spec.extracted.attach(member);
        }
        spec
    }

    pub(super) fn preemption_policy(&mut self, policy: &wire::PreemptionPolicy) -> PreemptionPolicy {
        match policy {
            wire::PreemptionPolicy::Unset | wire::PreemptionPolicy::PreemptLowerPriority => {
                PreemptionPolicy::PreemptLowerPriority
            }
            wire::PreemptionPolicy::Never => PreemptionPolicy::Never,
            wire::PreemptionPolicy::Other(_) => {
                self.findings.refuse_unknown(Field::Root("spec.preemptionPolicy"), policy);
                PreemptionPolicy::Never
            }
        }
    }

    fn toleration(&mut self, given: &wire::Toleration, field: Field<'_>) -> Option<Toleration> {
        let (value, threshold) = match &given.operator {
            TolerationOperator::Unset | TolerationOperator::Equal => (Some(self.name(&given.value)), None),
            TolerationOperator::Exists => (None, None),
            TolerationOperator::Gt => (None, Some(Threshold::Above(self.threshold(&given.value, field)?))),
            TolerationOperator::Lt => (None, Some(Threshold::Below(self.threshold(&given.value, field)?))),
            TolerationOperator::Other(_) => {
                self.findings.refuse_unknown(field.key("operator"), &given.operator);
                return None;
            }
        };
        let takes_any_value = given.operator == TolerationOperator::Exists;
        if !takes_any_value && given.key.is_empty() {
            self.findings.tolerate(field.key("operator"), "must be Exists where there is no key");
        } else if takes_any_value && !given.value.is_empty() {
            self.findings.tolerate(field.key("value"), "must be empty with the operator Exists");
        }
        let effect = match &given.effect {
            wire::TaintEffect::Unset => None,
            effect => Some(self.effect(effect, field)?),
        };
        let mut toleration = Toleration::new(self.name_unless_empty(&given.key), value, effect);
        toleration.threshold = threshold;
        Some(toleration)
    }

    fn threshold(&mut self, value: &str, toleration: Field<'_>) -> Option<i64> {
        let number = Threshold::number(value);
        if number.is_none() {
            let cause =
                "must be a whole number with no leading zero, such as 950, with the operators Gt and Lt";
            self.findings.refuse(toleration.key("value"), cause);
        }
        number
    }

    fn host_ports(&mut self, spec: &wire::PodSpec) -> Vec<HostPort> {
        let (containers, init) = (Field::Root("spec.containers"), Field::Root("spec.initContainers"));
        let sidecars = init.each(&spec.init_containers).filter(|(container, _)| container.is_sidecar());
        let mut ports = Vec::new();
        for (container, field) in sidecars.chain(containers.each(&spec.containers)) {
            for (port, field) in
                field.key("ports").each(&container.ports).filter(|(port, _)| port.host_port != 0)
            {
                ports.extend(self.host_port(port, field));
            }
        }
        ports
    }

    fn host_port(&mut self, given: &wire::ContainerPort, field: Field<'_>) -> Option<HostPort> {
        let protocol = match &given.protocol {
            wire::Protocol::Unset | wire::Protocol::Tcp => Protocol::Tcp,
            wire::Protocol::Udp => Protocol::Udp,
            wire::Protocol::Sctp => Protocol::Sctp,
            wire::Protocol::Other(_) => {
                self.findings.refuse_unknown(field.key("protocol"), &given.protocol);
                return None;
            }
        };
        let port = self.findings.within(field.key("hostPort"), given.host_port, 1, u16::MAX)?;
        let address = self.name_unless_empty(&given.host_ip).filter(|address| *address != "0.0.0.0");
        Some(HostPort::new(protocol, port, address))
    }

    fn image(&self, image: &str) -> Name {
        // A colon before the last slash belongs to a registry's port.
        if image.rfind(':') > image.rfind('/') {
            self.name(image)
        } else {
            self.name(&format!("{image}:latest"))
        }
    }
}

fn controller(meta: &Meta) -> Option<ControllerRef> {
    let owner = meta.controller()?;
    let kind = match (owner.api_version.as_str(), owner.kind.as_str()) {
        ("v1", "ReplicationController") => ControllerKind::ReplicationController,
        ("apps/v1", "ReplicaSet") => ControllerKind::ReplicaSet,
        ("apps/v1", "StatefulSet") => ControllerKind::StatefulSet,
        _ => return None,
    };
    Some(ControllerRef::new(kind, &owner.name))
}

fn lifecycle(pod: &wire::Pod) -> Lifecycle {
    if pod.metadata.deletion_timestamp.is_none() {
        return Lifecycle::Active;
    }
    match pod.condition("DisruptionTarget") {
        Some(target) if target.is_true() && target.reason == "PreemptionByScheduler" => Lifecycle::Preempted,
        _ => Lifecycle::Terminating,
    }
}

/// Whether a kubelet has refused to admit it, for a cause that is not the pod's own.
fn was_rejected_by_its_node(pod: &wire::Pod) -> bool {
    /// The pod asks for what this kubelet does not offer. Other pods run there as before.
    const OWN_FAULTS: &[&str] = &[
        "AppArmor",
        "InitContainerRestartPolicyForbidden",
        "PodFeatureUnsupported",
        "PodLevelResourcesNotSupported",
        "PodOSNotSupported",
        "PodOSSelectorNodeLabelDoesNotMatch",
        "SMTAlignmentError",
        "SupplementalGroupsPolicyNotSupported",
        "SysctlForbidden",
    ];
    let wire::PodStatus { phase, reason, message, .. } = &pod.status;
    let is_rejection = message.starts_with("Pod was rejected")
        || reason.starts_with("OutOf")
        || reason == "UnexpectedAdmissionError";
    *phase == wire::Phase::Failed && is_rejection && !OWN_FAULTS.contains(&reason.as_str())
}
