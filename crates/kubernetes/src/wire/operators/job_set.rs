//! The kinds that make Jobs from a template: `JobSet` and CronJob.

use super::keys::{JOB_SET_EXCLUSIVE, JOB_SET_NODE_SELECTOR};
use crate::wire::{Condition, Meta, Pod, Text};

lenient_structs! {
    /// Jobs that are run as one.
    struct JobSet {
        metadata: Meta,
        spec: JobSetSpec,
        status: JobSetStatus,
    }

    /// The Jobs of a set, and their order.
    struct JobSetSpec {
        replicated_jobs: Vec<ReplicatedJob>,
        startup_policy: StartupPolicy,
        suspend: bool,
    }

    /// Whether each replicated Job waits for the one before it to be ready.
    struct StartupPolicy {
        startup_policy_order: Text,
    }

    /// Like Jobs of a set.
    struct ReplicatedJob {
        name: Text,
        replicas: Option<u32>,
        template: JobTemplate,
        depends_on: Vec<Dependency>,
    }

    /// What another replicated Job must have come to: `Ready` or `Complete`.
    struct Dependency {
        name: Text,
        status: Text,
    }

    /// What a Job is made from.
    struct JobTemplate {
        metadata: Meta,
        spec: JobSpec,
    }

    /// The pods of a Job.
    struct JobSpec {
        template: Pod,
        parallelism: Option<u32>,
        completions: Option<u32>,
        completion_mode: Text,
    }

    /// How far a set has come.
    struct JobSetStatus {
        conditions: Vec<Condition>,
        replicated_jobs_status: Vec<ReplicatedJobStatus>,
    }

    /// How many Jobs of one name have succeeded.
    struct ReplicatedJobStatus {
        name: Text,
        succeeded: u32,
    }

    /// A Job that is run again and again.
    struct CronJob {
        metadata: Meta,
        spec: CronJobSpec,
    }

    /// What each run is like.
    struct CronJobSpec {
        job_template: JobTemplate,
        suspend: bool,
    }
}

impl JobSet {
    /// Whether each replicated Job starts only once the one before it is ready.
    pub fn starts_in_order(&self) -> bool {
        self.spec.startup_policy.startup_policy_order == "InOrder"
    }

    /// The node label of which each of these Jobs has a value to itself, if the operator sees to that. It then lets no
    /// other pod of a Job be created until the first has a node.
    pub fn exclusive_topology<'a>(&'a self, job: &'a ReplicatedJob) -> Option<&'a Text> {
        let [own, of_set] = [&job.template.metadata, &self.metadata].map(|meta| &meta.annotations);
        let by_selector = [own, of_set].iter().any(|given| {
            given.get(&JOB_SET_EXCLUSIVE).is_some() && given.get(&JOB_SET_NODE_SELECTOR).is_some()
        });
        own.get(&JOB_SET_EXCLUSIVE).or(of_set.get(&JOB_SET_EXCLUSIVE)).filter(|_| !by_selector)
    }
}

impl ReplicatedJob {
    /// How many Jobs.
    pub fn count(&self) -> u32 {
        self.replicas.unwrap_or(1)
    }
}

impl JobSpec {
    /// How many pods run at once.
    pub fn pods_at_once(&self) -> u32 {
        self.parallelism.unwrap_or(1).min(self.completions.unwrap_or(u32::MAX))
    }
}
