//! `RayCluster`, and `RayJob`, which makes one.

use crate::wire::{Meta, Pod, Resources, Text, TextMap};

lenient_structs! {
    /// A head and its workers.
    struct RayCluster {
        metadata: Meta,
        spec: RayClusterSpec,
    }

    /// The pods of a Ray cluster.
    struct RayClusterSpec {
        head_group_spec: HeadGroup,
        worker_group_specs: Vec<WorkerGroup>,
        enable_in_tree_autoscaling: bool,
        autoscaler_options: AutoscalerOptions,
        suspend: bool,
    }

    /// The head.
    struct HeadGroup {
        template: Pod,
    }

    /// Like workers. Each replica is one pod for each of its hosts.
    struct WorkerGroup {
        group_name: Text,
        replicas: u32,
        min_replicas: u32,
        max_replicas: Option<u32>,
        num_of_hosts: Option<u32>,
        suspend: bool,
        template: Pod,
    }

    /// The container that an autoscaling cluster adds to its head.
    struct AutoscalerOptions {
        resources: Option<Resources>,
    }

    /// A job for Ray, mostly with a cluster of its own.
    struct RayJob {
        metadata: Meta,
        spec: RayJobSpec,
        status: RayJobStatus,
    }

    /// Where a Ray job runs, and how it gets there.
    struct RayJobSpec {
        ray_cluster_spec: Option<RayClusterSpec>,
        cluster_selector: TextMap,
        submission_mode: Text,
        submitter_pod_template: Option<Pod>,
        suspend: bool,
    }

    /// How far a Ray job has come.
    struct RayJobStatus {
        job_deployment_status: Text,
        ray_cluster_name: Text,
    }
}

impl WorkerGroup {
    /// How many pods each replica has.
    pub fn hosts(&self) -> u32 {
        self.num_of_hosts.unwrap_or(1)
    }

    /// How many replicas the operator makes.
    pub fn desired(&self) -> u32 {
        if self.suspend {
            0
        } else {
            self.replicas.max(self.min_replicas).min(self.max_replicas.unwrap_or(u32::MAX))
        }
    }
}
