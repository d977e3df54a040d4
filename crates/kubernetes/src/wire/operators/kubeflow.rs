//! `PyTorchJob` and `MPIJob`.

use super::Conditions;
use crate::wire::{Meta, Pod, Text};

lenient_structs! {
    /// Workers, mostly with a master.
    struct PyTorchJob {
        metadata: Meta,
        spec: PyTorchJobSpec,
        status: Conditions,
    }

    /// The pods of a `PyTorchJob`, and how few will do.
    struct PyTorchJobSpec {
        pytorch_replica_specs: PyTorchReplicas,
        elastic_policy: ElasticPolicy,
        run_policy: RunPolicy,
    }

    /// The roles of a `PyTorchJob`.
    struct PyTorchReplicas {
        #[serde(rename = "Master", alias = "master")]
        master: Option<ReplicaSpec>,
        #[serde(rename = "Worker", alias = "worker")]
        worker: Option<ReplicaSpec>,
    }

    /// How few workers will do.
    struct ElasticPolicy {
        min_replicas: Option<u32>,
    }

    /// A launcher and its workers.
    struct MpiJob {
        api_version: Text,
        metadata: Meta,
        spec: MpiJobSpec,
        status: Conditions,
    }

    /// The pods of an `MPIJob`, and their order.
    struct MpiJobSpec {
        mpi_replica_specs: MpiReplicas,
        launcher_creation_policy: Text,
        run_policy: RunPolicy,
    }

    /// The roles of an `MPIJob`.
    struct MpiReplicas {
        #[serde(rename = "Launcher", alias = "launcher")]
        launcher: Option<ReplicaSpec>,
        #[serde(rename = "Worker", alias = "worker")]
        worker: Option<ReplicaSpec>,
    }

    /// The pods of one role.
    struct ReplicaSpec {
        replicas: Option<u32>,
        template: Pod,
    }

    /// What the jobs of either kind have in common.
    struct RunPolicy {
        scheduling_policy: RunSchedulingPolicy,
        suspend: bool,
    }

    /// How many pods start together.
    struct RunSchedulingPolicy {
        min_available: Option<u32>,
    }
}

impl ReplicaSpec {
    /// How many pods.
    pub fn count(&self) -> u32 {
        self.replicas.unwrap_or(1)
    }
}

impl MpiJob {
    /// Whether the launcher is created only once the workers are ready. `v1` cannot say, and has several operators,
    /// so its workers must not count on theirs.
    pub fn workers_go_first(&self) -> bool {
        self.spec.launcher_creation_policy == "WaitForWorkersReady" || self.api_version.ends_with("/v1")
    }

    /// How many workers. Unlike other roles, they are none unless their number is given.
    pub fn workers(&self) -> u32 {
        self.spec.mpi_replica_specs.worker.as_ref().and_then(|worker| worker.replicas).unwrap_or(0)
    }
}
