//! The `JobSet` that a `TrainJob` makes from its runtime.

use bayplan_kubernetes::wire;
use bayplan_kubernetes::wire::operators::{
    JobSet, OperatorObject, PodTemplateOverride, ReplicatedJob, RuntimeSpec, TrainJob, Trainer,
};

use crate::admission::Admission;
use crate::error::Refusal;
use crate::manifests::Entry;

/// Marks the Job of a runtime that a `TrainJob`'s `trainer` is about.
const STEP: &str = "trainer.kubeflow.org/trainjob-ancestor-step";
/// The name of the Job, and of the container, that trains.
const NODE: &str = "node";
const LAUNCHER: &str = "launcher";

impl<'a> Admission<'a> {
    pub(super) fn train_job(&mut self, entry: &Entry, job: &TrainJob) -> Result<(), Refusal> {
        let Some(set) = self.job_set_of(job) else { return Ok(()) };
        if self.runtime_of(job).is_none() {
            self.admitted.warnings.insert(format!(
                "the runtime {:?} is not in the input, so its TrainJobs have only the pods that spec.trainer describes",
                job.spec.runtime_ref.name
            ));
        }
        if job.spec.runtime_patches.is_some() {
            self.admitted.warnings.insert(format!("{}: spec.runtimePatches is not applied", entry.identity));
        }
        self.job_set(entry, &set, "spec.runtimeRef")
    }

    /// `None` if the input has it.
    pub(super) fn job_set_of(&self, job: &TrainJob) -> Option<JobSet> {
        let (meta, spec) = (&job.metadata, &job.spec);
        let is_its_own = |object: &OperatorObject| matches!(object, OperatorObject::JobSet(set) if set.metadata.namespace == meta.namespace && set.metadata.name == meta.name);
        if self.operator_objects().any(is_its_own) {
            return None;
        }
        let RuntimeSpec { ml_policy, template: mut set, .. } =
            self.runtime_of(job).cloned().unwrap_or_else(plain_runtime);
        let annotations = std::mem::replace(&mut set.metadata, meta.clone()).annotations;
        set.metadata.uid.clear();
        set.metadata.annotations = annotations;
        for (key, value) in spec.annotations.iter() {
            set.metadata.annotations.insert(key.clone(), value.clone());
        }
        let count = spec.trainer.num_nodes.or(ml_policy.num_nodes).unwrap_or(1);
        let does_launcher_train = ml_policy.mpi.as_ref().is_some_and(|mpi| mpi.run_launcher_as_node);
        for replicated in &mut set.spec.replicated_jobs {
            let is_trainer =
                replicated.template.metadata.labels.get(&STEP).is_some_and(|step| step == "trainer");
            let pods = match replicated.name.as_str() {
                LAUNCHER if ml_policy.mpi.is_some() => does_launcher_train.then_some(1),
                NODE if does_launcher_train => Some(count.saturating_sub(1).max(1)),
                name => (is_trainer || name == NODE).then_some(count),
            };
            if let Some(pods) = pods {
                train_on(replicated, pods, &spec.trainer);
            }
            let is_target = |given: &&PodTemplateOverride| {
                given.target_jobs.iter().any(|target| target.name == replicated.name)
            };
            for given in spec.pod_template_overrides.iter().filter(is_target) {
                apply(given, &mut replicated.template.spec.template);
            }
        }
        Some(set)
    }

    fn runtime_of(&self, job: &TrainJob) -> Option<&'a RuntimeSpec> {
        let (wanted, namespace) = (&job.spec.runtime_ref, &job.metadata.namespace);
        let is_namespaced = wanted.kind == "TrainingRuntime";
        self.operator_objects().filter(|object| object.meta().name == wanted.name).find_map(|object| {
            match object {
                OperatorObject::TrainingRuntime(runtime)
                    if is_namespaced && runtime.metadata.namespace == *namespace =>
                {
                    Some(&runtime.spec)
                }
                OperatorObject::ClusterTrainingRuntime(runtime) if !is_namespaced => Some(&runtime.spec),
                _ => None,
            }
        })
    }
}

/// One Job, whose pods ask for nothing.
fn plain_runtime() -> RuntimeSpec {
    let (mut runtime, mut job, mut container) =
        (RuntimeSpec::default(), ReplicatedJob::default(), wire::Container::default());
    (job.name, container.name) = (NODE.into(), NODE.into());
    job.template.spec.template.spec.containers.push(container);
    runtime.template.spec.replicated_jobs.push(job);
    runtime
}

fn train_on(job: &mut ReplicatedJob, pods: u32, trainer: &Trainer) {
    let spec = &mut job.template.spec;
    (job.replicas, spec.parallelism, spec.completions) = (Some(1), Some(pods), Some(pods));
    let containers = spec.template.spec.containers.iter_mut();
    for container in containers.filter(|container| matches!(container.name.as_str(), NODE | LAUNCHER)) {
        if let Some(resources) = &trainer.resources_per_node {
            container.resources = resources.clone();
        }
        if !trainer.image.is_empty() {
            container.image.clone_from(&trainer.image);
        }
    }
}

fn apply(PodTemplateOverride { metadata, spec, .. }: &PodTemplateOverride, pod: &mut wire::Pod) {
    for (from, to) in [
        (&metadata.labels, &mut pod.metadata.labels),
        (&metadata.annotations, &mut pod.metadata.annotations),
        (&spec.node_selector, &mut pod.spec.node_selector),
    ] {
        from.iter().for_each(|(key, value)| to.insert(key.clone(), value.clone()));
    }
    if spec.affinity != wire::Affinity::default() {
        pod.spec.affinity = spec.affinity.clone();
    }
    pod.spec.tolerations.extend_from_slice(&spec.tolerations);
    pod.spec.scheduling_gates.extend_from_slice(&spec.scheduling_gates);
    pod.spec.volumes.retain(|volume| spec.volumes.iter().all(|given| given.name != volume.name));
    pod.spec.volumes.extend_from_slice(&spec.volumes);
}
