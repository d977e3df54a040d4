//! `SparkApplication`.

use crate::wire::{Affinity, Meta, Pod, Text, TextMap, Toleration};

lenient_structs! {
    /// A driver and its executors.
    struct SparkApplication {
        metadata: Meta,
        spec: SparkSpec,
        status: SparkStatus,
    }

    /// What an application's pods are made from.
    struct SparkSpec {
        r#type: Text,
        image: Text,
        driver: SparkPod,
        executor: SparkPod,
        dynamic_allocation: DynamicAllocation,
        memory_overhead_factor: Text,
        node_selector: TextMap,
        spark_conf: TextMap,
        batch_scheduler: Text,
        batch_scheduler_options: BatchSchedulerOptions,
        suspend: bool,
    }

    /// The driver, or each executor.
    struct SparkPod {
        instances: Option<u32>,
        cores: Option<u32>,
        core_request: Text,
        memory: Text,
        memory_overhead: Text,
        gpu: Option<SparkGpu>,
        labels: TextMap,
        annotations: TextMap,
        node_selector: TextMap,
        affinity: Option<Affinity>,
        tolerations: Vec<Toleration>,
        scheduler_name: Text,
        priority_class_name: Text,
        template: Pod,
    }

    /// So many of an extended resource.
    struct SparkGpu {
        name: Text,
        quantity: u32,
    }

    /// The bounds within which a driver chooses its number of executors.
    struct DynamicAllocation {
        enabled: bool,
        initial_executors: u32,
        min_executors: u32,
        max_executors: Option<u32>,
    }

    /// What an application asks of a batch scheduler.
    struct BatchSchedulerOptions {
        queue: Text,
    }

    /// How far an application has come.
    struct SparkStatus {
        application_state: SparkState,
    }

    /// Its state.
    struct SparkState {
        state: Text,
    }
}
