//! The pods of a `PyTorchJob` and of an `MPIJob`.

use bayplan_kubernetes::wire::Meta;
use bayplan_kubernetes::wire::operators::keys::{
    KUBEFLOW_JOB_NAME, KUBEFLOW_JOB_ROLE, KUBEFLOW_OPERATOR, KUBEFLOW_REPLICA_TYPE,
};
use bayplan_kubernetes::wire::operators::{JobSpec, MpiJob, PyTorchJob, ReplicaSpec};

use super::pod_set::PodSet;
use crate::admission::Admission;
use crate::error::Refusal;
use crate::manifests::Entry;

const REPLICA_INDEX: &str = "training.kubeflow.org/replica-index";

impl Admission<'_> {
    pub(super) fn pytorch_job(&mut self, entry: &Entry, job: &PyTorchJob) -> Result<(), Refusal> {
        let (siblings, replicas) =
            (self.marked(&job.metadata, KUBEFLOW_JOB_NAME), &job.spec.pytorch_replica_specs);
        for (key, spec) in [("Master", &replicas.master), ("Worker", &replicas.worker)] {
            let Some(spec) = spec else { continue };
            let mut pods = pod_set(&job.metadata, spec, ("pytorchReplicaSpecs", key), KUBEFLOW_REPLICA_TYPE)
                .label(KUBEFLOW_OPERATOR, "pytorchjob-controller")
                .controlled_by(job)
                .numbered(0..spec.count(), Some(REPLICA_INDEX))
                .among(&siblings, &[KUBEFLOW_REPLICA_TYPE]);
            if key == "Master" {
                pods = pods.label(KUBEFLOW_JOB_ROLE, "master");
            }
            self.make(entry, pods)?;
        }
        Ok(())
    }

    pub(super) fn mpi_job(&mut self, entry: &Entry, job: &MpiJob) -> Result<(), Refusal> {
        let (siblings, replicas) =
            (self.marked(&job.metadata, KUBEFLOW_JOB_NAME), &job.spec.mpi_replica_specs);
        let pods = |spec, key| {
            pod_set(&job.metadata, spec, ("mpiReplicaSpecs", key), KUBEFLOW_JOB_ROLE)
                .label(KUBEFLOW_OPERATOR, "mpi-operator")
                .among(&siblings, &[KUBEFLOW_JOB_ROLE])
        };
        let (mut launcher, mut workers) = (Vec::new(), Vec::new());
        if let Some(spec) = &replicas.launcher {
            launcher = self.make(entry, pods(spec, "Launcher").of_job(&JobSpec::default(), false))?;
        }
        if let Some(spec) = &replicas.worker {
            let set = pods(spec, "Worker").controlled_by(job).numbered(0..job.workers(), Some(REPLICA_INDEX));
            workers = self.make(entry, set)?;
        }
        if job.workers_go_first() {
            self.create_after_start(&workers, &launcher);
        }
        Ok(())
    }
}

/// The pods under `key` in the map `specs`, which have their role in `role_label`.
fn pod_set<'a>(job: &Meta, spec: &ReplicaSpec, (specs, key): (&str, &str), role_label: &str) -> PodSet<'a> {
    let role = key.to_ascii_lowercase();
    PodSet::new(job, format!("{}-{role}", job.name), &spec.template, format!("spec.{specs}.{key}.template"))
        .label(KUBEFLOW_JOB_NAME, &job.name)
        .label(role_label, &role)
}
