//! What operators do: each makes the pods that its object lacks, marked as the real one marks them.

mod gangs;
mod job_set;
mod kubeflow;
mod leader_worker_set;
mod pod_set;
mod ray;
mod spark;
mod trainer;
mod volcano_job;

use bayplan_kubernetes::wire::operators::{OperatorObject, has_ended};

pub(super) use self::gangs::Owners;
use super::defaults::is_stored;
use super::{Admission, BEING_DELETED, ENDED};
use crate::error::Refusal;
use crate::manifests::{Body, Entry};

const SUSPENDED: &str = "it is suspended; remove spec.suspend";

impl<'a> Admission<'a> {
    pub(super) fn operate(&mut self, entry: &'a Entry, object: &'a OperatorObject) -> Result<(), Refusal> {
        self.note_owner(object)?;
        // Which pods such an object has just now depends on much that only its operator knows.
        if is_stored(object.meta()) && !entry.is_change && self.has_stored_pods {
            return Ok(());
        }
        if let Some(reason) = why_idle(object) {
            self.pass_over(entry, object.meta(), reason);
            return Ok(());
        }
        let pods_before = self.admitted.pods.len();
        match object {
            OperatorObject::JobSet(set) => self.job_set(entry, set, "spec"),
            OperatorObject::CronJob(job) => self.cron_job(entry, job),
            OperatorObject::TrainJob(job) => self.train_job(entry, job),
            OperatorObject::LeaderWorkerSet(set) => self.leader_worker_set(entry, set),
            OperatorObject::RayCluster(cluster) => self.ray_cluster(entry, cluster, "spec").map(drop),
            OperatorObject::RayJob(job) => self.ray_job(entry, job),
            OperatorObject::PyTorchJob(job) => self.pytorch_job(entry, job),
            OperatorObject::MpiJob(job) => self.mpi_job(entry, job),
            OperatorObject::VolcanoJob(job) => self.volcano_job(entry, job),
            OperatorObject::SparkApplication(application) => self.spark_application(entry, application),
            OperatorObject::TrainingRuntime(_) | OperatorObject::ClusterTrainingRuntime(_) => return Ok(()),
        }?;
        if self.admitted.pods.len() == pods_before {
            let reason = "it asks for no pod that the input lacks; no rollout or scale-down is simulated";
            self.pass_over(entry, object.meta(), reason);
        }
        Ok(())
    }

    /// The operators' objects in the input.
    fn operator_objects(&self) -> impl Iterator<Item = &'a OperatorObject> + use<'a> {
        self.manifests.entries.iter().filter_map(|entry| match &entry.body {
            Body::Operator(object) => Some(object),
            _ => None,
        })
    }
}

/// Why the operator makes no pod for an object, and the way out.
fn why_idle(object: &OperatorObject) -> Option<&'static str> {
    const RUN_SUSPENDED: &str = "it is suspended; remove spec.runPolicy.suspend";
    let (suspension, is_over) = match object {
        OperatorObject::JobSet(set) => {
            (set.spec.suspend.then_some(SUSPENDED), has_ended(&set.status.conditions))
        }
        OperatorObject::CronJob(job) => (job.spec.suspend.then_some(SUSPENDED), false),
        OperatorObject::TrainJob(job) => {
            (job.spec.suspend.then_some(SUSPENDED), has_ended(&job.status.conditions))
        }
        OperatorObject::RayCluster(cluster) => (cluster.spec.suspend.then_some(SUSPENDED), false),
        OperatorObject::RayJob(job) => (
            job.spec.suspend.then_some(SUSPENDED),
            matches!(job.status.job_deployment_status.as_str(), "Complete" | "Failed"),
        ),
        OperatorObject::PyTorchJob(job) => {
            (job.spec.run_policy.suspend.then_some(RUN_SUSPENDED), has_ended(&job.status.conditions))
        }
        OperatorObject::MpiJob(job) => {
            (job.spec.run_policy.suspend.then_some(RUN_SUSPENDED), has_ended(&job.status.conditions))
        }
        OperatorObject::VolcanoJob(job) => (
            None,
            matches!(job.status.state.phase.as_str(), "Completed" | "Failed" | "Terminated" | "Aborted"),
        ),
        OperatorObject::SparkApplication(application) => (
            application.spec.suspend.then_some(SUSPENDED),
            matches!(application.status.application_state.state.as_str(), "COMPLETED" | "FAILED"),
        ),
        OperatorObject::LeaderWorkerSet(_) => (None, false),
        OperatorObject::TrainingRuntime(_) | OperatorObject::ClusterTrainingRuntime(_) => return None,
    };
    object
        .meta()
        .deletion_timestamp
        .as_ref()
        .map(|_| BEING_DELETED)
        .or(is_over.then_some(ENDED))
        .or(suspension)
}
