//! `TrainJob`, and the runtimes from which it makes a `JobSet`.

use serde::de::IgnoredAny;

use super::{Conditions, JobSet};
use crate::wire::{Meta, PodSpec, Resources, Text, TextMap};

lenient_structs! {
    /// One run of a runtime.
    struct TrainJob {
        metadata: Meta,
        spec: TrainJobSpec,
        status: Conditions,
    }

    /// What a run changes in its runtime.
    struct TrainJobSpec {
        runtime_ref: RuntimeRef,
        trainer: Trainer,
        annotations: TextMap,
        #[serde(alias = "podSpecOverrides")]
        pod_template_overrides: Vec<PodTemplateOverride>,
        runtime_patches: Option<IgnoredAny>,
        suspend: bool,
    }

    /// Names a runtime. Without a kind, it is one of the cluster's.
    struct RuntimeRef {
        name: Text,
        kind: Text,
    }

    /// The pods that train.
    struct Trainer {
        image: Text,
        num_nodes: Option<u32>,
        resources_per_node: Option<Resources>,
    }

    /// Additions to the pods of some replicated Jobs.
    struct PodTemplateOverride {
        target_jobs: Vec<TargetJob>,
        metadata: Meta,
        spec: PodSpec,
    }

    /// Names a replicated Job.
    struct TargetJob {
        name: Text,
    }

    /// A runtime for one namespace.
    struct TrainingRuntime {
        metadata: Meta,
        spec: RuntimeSpec,
    }

    /// A runtime for all namespaces.
    struct ClusterTrainingRuntime {
        metadata: Meta,
        spec: RuntimeSpec,
    }

    /// The `JobSet` of a runtime.
    struct RuntimeSpec {
        ml_policy: MlPolicy,
        template: JobSet,
    }

    /// How many pods train, where a run does not say.
    struct MlPolicy {
        num_nodes: Option<u32>,
        mpi: Option<MpiPolicy>,
    }

    /// Whether a launcher is one of those pods.
    struct MpiPolicy {
        run_launcher_as_node: bool,
    }
}
