//! What the workload controllers do: each makes the pods that its workload lacks.

use std::collections::BTreeSet;

use bayplan_framework::model::Node;
use bayplan_kubernetes::wire::operators::keys::COMPLETION_INDEX;
use bayplan_kubernetes::wire::{
    self, Meta, Operator, OwnerReference, Requirement, TaintEffect, Text, Toleration,
};

use super::defaults::{NOT_READY, UNREACHABLE};
use super::ownership::selector_of;
use super::timing::created;
use super::{Admission, Arrival, BEING_DELETED, ENDED, Mode, Timing};
use crate::error::{Problem, Refusal};
use crate::manifests::{Entry, Workload, WorkloadKind};

/// The most pods that all workloads together may expand to: over three times what Kubernetes supports.
const MAX_PODS: usize = 500_000;

/// One workload being expanded.
struct Expansion<'a> {
    entry: &'a Entry,
    workload: &'a Workload,
    selector: wire::LabelSelector,
    /// The next pod, but for its name.
    template: wire::Pod,
    /// The pods that it has in the input.
    existing: Vec<&'a wire::Pod>,
}

impl Expansion<'_> {
    fn set_owner(&mut self, api_version: &str, kind: &str, name: &str) {
        let mut owner = OwnerReference::controller(api_version, kind, name);
        // A gang tells controllers apart by UID, so new pods say what their siblings say.
        let mut siblings = self.existing.iter().filter_map(|pod| pod.metadata.controller());
        if let Some(known) = siblings.find(|owner| owner.kind == kind && owner.name == name) {
            owner.uid.clone_from(&known.uid);
        } else if self.entry.identity.kind == kind {
            owner.uid.clone_from(&self.workload.metadata.uid);
        }
        self.template.metadata.owner_references = vec![owner];
    }

    /// Gives the pods a label whose value the controller makes up: that of their siblings, else `fresh`.
    fn set_generated_label(&mut self, key: &str, fresh: Text) {
        let known = self.existing.iter().find_map(|pod| pod.metadata.labels.get(&key));
        self.template.metadata.labels.insert_default(key.into(), known.cloned().unwrap_or(fresh));
    }

    fn missing_replicas(&self) -> usize {
        (self.workload.spec.replicas.unwrap_or(1) as usize).saturating_sub(self.existing.len())
    }
}

impl<'a> Admission<'a> {
    pub(super) fn expand(
        &mut self,
        entry: &'a Entry,
        kind: WorkloadKind,
        workload: &'a Workload,
    ) -> Result<(), Refusal> {
        if workload.metadata.deletion_timestamp.is_some() {
            self.pass_over(entry, &workload.metadata, BEING_DELETED);
            return Ok(());
        }
        let mut template = wire::Pod::default();
        template.metadata.namespace.clone_from(&entry.identity.namespace);
        template.metadata.labels = workload.spec.template.metadata.labels.clone();
        template.metadata.annotations = workload.spec.template.metadata.annotations.clone();
        template.spec = workload.spec.template.spec.clone();

        let (selector, converter) = (selector_of(workload), &self.manifests.converter);
        if !converter.selector(Some(&selector))?.matches(&converter.labels(&template.metadata.labels)) {
            return Err(Refusal::invalid("spec.selector", "does not match spec.template.metadata.labels"));
        }
        let existing = self.ownership.pods(&entry.identity);
        if self.mode == Mode::Replay && existing.is_empty() && workload.status.succeeded.unwrap_or(0) == 0 {
            template.metadata.creation_timestamp = created(&workload.metadata)?.map(wire::Time::Valid);
        }
        if entry.is_change && !existing.is_empty() {
            self.admitted.warnings.insert(format!(
                "{} keeps its {} pod(s) as they are and only adds those it lacks; no rollout or scale-down is simulated",
                entry.identity,
                existing.len()
            ));
        }
        let has_pods = !existing.is_empty() || self.ownership.promised_to(&entry.identity) > 0;
        let pods_before = self.admitted.pods.len();
        let expansion = Expansion { entry, workload, selector, template, existing };
        match kind {
            WorkloadKind::Deployment => self.deployment(expansion),
            WorkloadKind::ReplicaSet => {
                let count = expansion.missing_replicas();
                self.replica_set(expansion, &entry.identity.name, count)
            }
            WorkloadKind::ReplicationController => self.replication_controller(expansion),
            WorkloadKind::StatefulSet => self.stateful_set(expansion),
            WorkloadKind::DaemonSet => self.daemon_set(expansion),
            WorkloadKind::Job => self.job(expansion),
        }?;
        if !has_pods && self.admitted.pods.len() == pods_before {
            self.pass_over(entry, &workload.metadata, why_no_pod(kind, workload));
        }
        Ok(())
    }

    fn deployment(&mut self, mut expansion: Expansion<'a>) -> Result<(), Refusal> {
        let identity = &expansion.entry.identity;
        let count = expansion.missing_replicas().saturating_sub(self.ownership.promised_to(identity));
        if count == 0 {
            return Ok(());
        }
        // New pods join the only revision that there is, so that they spread away from its pods.
        let hashes: BTreeSet<_> = expansion
            .existing
            .iter()
            .filter_map(|pod| pod.metadata.labels.get(&Meta::TEMPLATE_HASH))
            .collect();
        let hash: Text = match hashes.first() {
            Some(&only) if hashes.len() == 1 => only.clone(),
            _ => format!("sim{}", self.admitted.objects.len()).into(),
        };
        let name = format!("{}-{hash}", identity.name);
        expansion.template.metadata.labels.insert(Meta::TEMPLATE_HASH.into(), hash.clone());
        expansion.selector.match_labels.insert(Meta::TEMPLATE_HASH.into(), hash);
        self.replica_set(expansion, &name, count)
    }

    fn replica_set(&mut self, mut expansion: Expansion<'a>, name: &str, count: usize) -> Result<(), Refusal> {
        let mut set = wire::ReplicaSet::default();
        (set.metadata.namespace, set.metadata.name) =
            (expansion.entry.identity.namespace.clone(), name.into());
        set.spec.selector = Some(expansion.selector.clone());
        self.admitted.objects.push(self.manifests.event(&set, None)?);
        expansion.set_owner("apps/v1", "ReplicaSet", name);
        self.numbered(&expansion, count)
    }

    fn replication_controller(&mut self, mut expansion: Expansion<'a>) -> Result<(), Refusal> {
        let mut controller = wire::ReplicationController::default();
        controller.metadata = expansion.workload.metadata.clone();
        controller.spec.selector = expansion.selector.match_labels.clone();
        self.admitted.objects.push(self.manifests.event(&controller, None)?);
        expansion.set_owner("v1", "ReplicationController", &controller.metadata.name);
        self.numbered(&expansion, expansion.missing_replicas())
    }

    fn stateful_set(&mut self, mut expansion: Expansion<'a>) -> Result<(), Refusal> {
        let Workload { metadata, spec, .. } = expansion.workload;
        let mut set = wire::StatefulSet::default();
        set.metadata = metadata.clone();
        set.spec.selector = Some(expansion.selector.clone());
        self.admitted.objects.push(self.manifests.event(&set, None)?);
        expansion.set_owner("apps/v1", "StatefulSet", &metadata.name);
        expansion.set_generated_label("controller-revision-hash", format!("{}-sim", metadata.name).into());

        self.reserve(expansion.missing_replicas(), "spec.replicas")?;
        let first = u64::from(spec.ordinals.as_ref().and_then(|ordinals| ordinals.start).unwrap_or(0));
        for ordinal in first..first + u64::from(spec.replicas.unwrap_or(1)) {
            let name = Text::from(format!("{}-{ordinal}", metadata.name));
            if self.names.insert((metadata.namespace.clone(), name.clone())) {
                let mut pod = expansion.template.clone();
                pod.metadata.labels.insert("statefulset.kubernetes.io/pod-name".into(), name.clone());
                pod.metadata.labels.insert("apps.kubernetes.io/pod-index".into(), ordinal.to_string().into());
                pod.metadata.name = name;
                self.make_member_claims(&mut pod, &spec.volume_claim_templates)?;
                self.admit_made(expansion.entry, pod)?;
            }
        }
        Ok(())
    }

    fn daemon_set(&mut self, mut expansion: Expansion<'a>) -> Result<(), Refusal> {
        let entry = expansion.entry;
        expansion.set_owner("apps/v1", "DaemonSet", &entry.identity.name);
        let spec = &mut expansion.template.spec;
        spec.tolerations.extend(daemon_tolerations(spec.host_network));
        let only_node = std::mem::take(&mut spec.node_name);

        let mut served = BTreeSet::new();
        for pod in &expansion.existing {
            served.extend(pod.node().or_else(|| pinned_node(pod)));
        }
        let probe = self
            .submission(entry, expansion.template.clone())
            .map_err(|refusal| refusal.under("spec.template"))?;
        let wants = &probe.pod.shape;
        let is_eligible = |node: &Node| {
            (only_node.is_empty() || node.name == only_node.as_str())
                && !served.contains(node.name.as_str())
                && wants.node_affinity.admits(node)
                && node
                    .taints
                    .iter()
                    .all(|taint| !taint.is_hard() || taint.is_tolerated_by(&wants.tolerations))
        };
        let nodes: Vec<_> = self.nodes.iter().filter(|node| is_eligible(node)).collect();
        self.reserve(nodes.len(), "")?;
        for node in nodes {
            let mut pod = expansion.template.clone();
            pod.metadata.name = self.free_name(entry, Some(&node.name), &mut 0);
            pod.spec.affinity.node_affinity.required = Some(pin(&node.name));
            if self.mode == Mode::Replay {
                let joined = self.joined.get(node.name.as_str()).copied();
                pod.metadata.creation_timestamp = created(&pod.metadata)?.max(joined).map(wire::Time::Valid);
            }
            self.admit_made(entry, pod)?;
        }
        Ok(())
    }

    fn job(&mut self, mut expansion: Expansion<'a>) -> Result<(), Refusal> {
        let Workload { metadata, spec, status } = expansion.workload;
        let (parallelism, succeeded) = (spec.parallelism.unwrap_or(1), status.succeeded.unwrap_or(0));
        let left = match spec.completions {
            _ if has_ended(expansion.workload) || spec.suspend == Some(true) => 0,
            Some(completions) => completions.saturating_sub(succeeded),
            None if succeeded > 0 => 0,
            None => parallelism,
        };
        for key in [Meta::JOB_NAME, "job-name"] {
            expansion.template.metadata.labels.insert_default(key.into(), metadata.name.clone());
        }
        expansion.set_owner("batch/v1", "Job", &metadata.name);
        let made_up = || format!("simulated-job-{:07}", self.admitted.pods.len()).into();
        let uid = Some(metadata.uid.clone()).filter(|uid| !uid.is_empty()).unwrap_or_else(made_up);
        for key in ["batch.kubernetes.io/controller-uid", "controller-uid"] {
            expansion.set_generated_label(key, uid.clone());
        }

        let lacking = |count: u32| (count as usize).saturating_sub(expansion.existing.len());
        let wave = lacking(left.min(parallelism));
        let has_more_waves = self.mode == Mode::Replay && parallelism > 0;
        let later = if has_more_waves { lacking(left) - wave } else { 0 };
        self.reserve(wave, "spec.parallelism")?;
        self.reserve(later, "spec.completions")?;
        let index_of = |pod: &&wire::Pod| pod.metadata.labels.get(&COMPLETION_INDEX)?.parse().ok();
        let taken: BTreeSet<u64> = expansion.existing.iter().filter_map(index_of).collect();
        let is_indexed = spec.completion_mode.as_deref() == Some("Indexed");
        let mut number = 0;
        for (position, index) in
            (0..wave + later).zip((u64::from(succeeded)..u64::MAX).filter(|index| !taken.contains(index)))
        {
            let mut pod = expansion.template.clone();
            if is_indexed {
                pod.metadata.labels.insert(COMPLETION_INDEX.into(), index.to_string().into());
            }
            pod.metadata.name = self.free_name(expansion.entry, None, &mut number);
            let admitted = self.timing(expansion.entry, &pod).and_then(|timing| {
                let arrival = if position < wave { timing.arrival } else { Arrival::InTurn };
                self.admit_on(Timing { arrival, ..timing }, expansion.entry, pod)
            });
            admitted.map_err(|refusal| refusal.under("spec.template"))?;
        }
        Ok(())
    }

    fn numbered(&mut self, expansion: &Expansion<'a>, count: usize) -> Result<(), Refusal> {
        self.reserve(count, "spec.replicas")?;
        let mut number = 0;
        for _ in 0..count {
            let mut pod = expansion.template.clone();
            pod.metadata.name = self.free_name(expansion.entry, None, &mut number);
            self.admit_made(expansion.entry, pod)?;
        }
        Ok(())
    }

    /// The workload's name with `suffix`, or else with the next number that is free. The leading zeros
    /// keep clear of a StatefulSet's names.
    fn free_name(&mut self, entry: &Entry, mut suffix: Option<&str>, number: &mut usize) -> Text {
        let workload = &entry.identity;
        loop {
            let name = Text::from(if let Some(suffix) = suffix.take() {
                format!("{}-{suffix}", workload.name)
            } else {
                *number += 1;
                format!("{}-{number:05}", workload.name)
            });
            if self.names.insert((workload.namespace.clone(), name.clone())) {
                return name;
            }
        }
    }

    pub(super) fn reserve(&mut self, wanted: usize, field: &str) -> Result<(), Refusal> {
        self.made = self.made.saturating_add(wanted);
        if self.made > MAX_PODS {
            return Err(Refusal::new(field, Problem::TooManyPods { wanted, limit: MAX_PODS }));
        }
        Ok(())
    }

    fn admit_made(&mut self, entry: &Entry, pod: wire::Pod) -> Result<(), Refusal> {
        self.admit(entry, pod).map_err(|refusal| refusal.under("spec.template"))
    }
}

fn has_ended(job: &Workload) -> bool {
    job.status.conditions.iter().any(|condition| {
        condition.is_true()
            && ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"]
                .contains(&condition.r#type.as_str())
    })
}

fn why_no_pod(kind: WorkloadKind, workload: &Workload) -> &'static str {
    let Workload { spec, status, .. } = workload;
    match kind {
        WorkloadKind::DaemonSet => "no node suits its selector, affinity and tolerations",
        WorkloadKind::Job if has_ended(workload) || status.succeeded.unwrap_or(0) > 0 => ENDED,
        WorkloadKind::Job if spec.suspend == Some(true) => "it is suspended; remove spec.suspend",
        WorkloadKind::Job => "its parallelism or its completions are 0",
        _ if spec.replicas == Some(0) => "its replicas are 0",
        _ => "other pods have the names that its own would get",
    }
}

fn daemon_tolerations(host_network: bool) -> impl Iterator<Item = Toleration> {
    let evicting = [NOT_READY, UNREACHABLE].map(|key| Toleration::of(key, TaintEffect::NoExecute));
    let repelling = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]
        .into_iter()
        .chain(host_network.then_some("network-unavailable"))
        .map(|name| Toleration::of(&format!("node.kubernetes.io/{name}"), TaintEffect::NoSchedule));
    evicting.into_iter().chain(repelling)
}

fn pin(node: &str) -> wire::NodeSelector {
    let mut term = wire::NodeSelectorTerm::default();
    term.match_fields.push(Requirement::new("metadata.name", Operator::In, node));
    let mut selector = wire::NodeSelector::default();
    selector.node_selector_terms.push(term);
    selector
}

fn pinned_node(pod: &wire::Pod) -> Option<&str> {
    let terms = &pod.spec.affinity.node_affinity.required.as_ref()?.node_selector_terms;
    let pin =
        terms.iter().flat_map(|term| &term.match_fields).find(|field| field.operator == Operator::In)?;
    pin.values.first().map(Text::as_str)
}
