//! A `PyTorchJob` or an `MPIJob` is a gang of its master or launcher and its fewest workers.

use super::{Claim, Operated, Role, is_of_a_job};
use crate::convert::key::Key;
use crate::convert::known_keys::{KUBEFLOW_JOB_NAME, KUBEFLOW_OPERATOR, KUBEFLOW_ROLE};
use crate::wire::Meta;
use crate::wire::operators::{MpiJob, PyTorchJob, ReplicaSpec, RunPolicy};

const MASTER: &str = "master";
const LAUNCHER: &str = "launcher";
const WORKER: &str = "worker";

impl Operated for PyTorchJob {
    fn roles(&self) -> Vec<Role<'_>> {
        let (spec, replicas) = (&self.spec, &self.spec.pytorch_replica_specs);
        let masters = replicas.master.as_ref().map_or(0, ReplicaSpec::count);
        let master = replicas.master.iter().map(|master| Role::new(MASTER, masters, &master.template));
        let workers = replicas.worker.iter().map(|worker| {
            let fewest = fewest_workers(&spec.run_policy, masters).or(spec.elastic_policy.min_replicas);
            Role::new(WORKER, worker.count().min(fewest.unwrap_or(u32::MAX)), &worker.template)
        });
        master.chain(workers).collect()
    }

    fn claim(pod: &Meta) -> Option<Claim> {
        Claim::on_controller::<Self>(pod, &role(pod)?)
    }
}

impl Operated for MpiJob {
    fn roles(&self) -> Vec<Role<'_>> {
        let (replicas, is_staged) = (&self.spec.mpi_replica_specs, self.workers_go_first());
        let launcher = replicas
            .launcher
            .iter()
            .map(|launcher| Role::new(LAUNCHER, 1, &launcher.template).later_if(is_staged));
        let workers = replicas.worker.iter().map(|worker| {
            let fewest = fewest_workers(&self.spec.run_policy, u32::from(!is_staged));
            Role::new(WORKER, self.workers().min(fewest.unwrap_or(u32::MAX)), &worker.template)
        });
        launcher.chain(workers).collect()
    }

    fn claim(pod: &Meta) -> Option<Claim> {
        let role = role(pod)?;
        // The launcher is the pod of a Job that the operator makes.
        if role == LAUNCHER && is_of_a_job(pod) && KUBEFLOW_OPERATOR.of(pod) == Some("mpi-operator") {
            return Some(Claim::new::<Self>(pod, KUBEFLOW_JOB_NAME.of(pod)?, "", LAUNCHER));
        }
        Claim::on_controller::<Self>(pod, &role)
    }
}

/// What `minAvailable` leaves for the workers, once it has counted the `others` that start with them.
fn fewest_workers(policy: &RunPolicy, others: u32) -> Option<u32> {
    Some(policy.scheduling_policy.min_available?.saturating_sub(others))
}

fn role(pod: &Meta) -> Option<String> {
    Key::first(KUBEFLOW_ROLE, pod).map(|(_, role)| role.to_ascii_lowercase())
}
