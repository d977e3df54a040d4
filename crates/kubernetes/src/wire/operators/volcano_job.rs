//! Volcano's `Job`.

use crate::wire::{Meta, NetworkTopology, Pod, Text};

lenient_structs! {
    /// Tasks that share a `PodGroup`.
    struct VolcanoJob {
        metadata: Meta,
        spec: VolcanoJobSpec,
        status: VolcanoJobStatus,
    }

    /// The tasks, and what their group is made from.
    struct VolcanoJobSpec {
        tasks: Vec<VolcanoTask>,
        min_available: u32,
        scheduler_name: Text,
        queue: Text,
        priority_class_name: Text,
        network_topology: Option<NetworkTopology>,
    }

    /// Like pods.
    struct VolcanoTask {
        name: Text,
        replicas: u32,
        min_available: Option<u32>,
        partition_policy: Option<PartitionPolicy>,
        template: Pod,
    }

    /// Divides a task's pods into subgroups.
    struct PartitionPolicy {
        partition_size: u32,
        min_partitions: u32,
        network_topology: Option<NetworkTopology>,
    }

    /// How far a job has come.
    struct VolcanoJobStatus {
        state: VolcanoJobState,
    }

    /// Its phase.
    struct VolcanoJobState {
        phase: Text,
    }
}
