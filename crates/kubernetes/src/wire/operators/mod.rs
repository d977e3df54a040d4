//! The objects for which an operator makes pods, and the one table of their kinds.

mod job_set;
pub mod keys;
mod kubeflow;
mod leader_worker_set;
mod ray;
mod spark;
mod trainer;
mod volcano_job;

pub use self::job_set::{
    CronJob, CronJobSpec, Dependency, JobSet, JobSetSpec, JobSetStatus, JobSpec, JobTemplate, ReplicatedJob,
    ReplicatedJobStatus, StartupPolicy,
};
pub use self::kubeflow::{
    ElasticPolicy, MpiJob, MpiJobSpec, MpiReplicas, PyTorchJob, PyTorchJobSpec, PyTorchReplicas, ReplicaSpec,
    RunPolicy, RunSchedulingPolicy,
};
pub use self::leader_worker_set::{GroupTemplate, LeaderWorkerSet, LeaderWorkerSetSpec};
pub use self::ray::{
    AutoscalerOptions, HeadGroup, RayCluster, RayClusterSpec, RayJob, RayJobSpec, RayJobStatus, WorkerGroup,
};
pub use self::spark::{
    BatchSchedulerOptions, DynamicAllocation, SparkApplication, SparkGpu, SparkPod, SparkSpec, SparkState,
    SparkStatus,
};
pub use self::trainer::{
    ClusterTrainingRuntime, MlPolicy, MpiPolicy, PodTemplateOverride, RuntimeRef, RuntimeSpec, TargetJob,
    TrainJob, TrainJobSpec, Trainer, TrainingRuntime,
};
pub use self::volcano_job::{
    PartitionPolicy, VolcanoJob, VolcanoJobSpec, VolcanoJobState, VolcanoJobStatus, VolcanoTask,
};
use super::{Condition, Meta, Resource};

lenient_structs! {
    /// A status of which only the conditions are read.
    struct Conditions {
        conditions: Vec<Condition>,
    }
}

/// Whether the conditions say that a job has succeeded or failed, in any operator's words.
pub fn has_ended(conditions: &[Condition]) -> bool {
    const ENDS: [&str; 4] = ["Complete", "Completed", "Succeeded", "Failed"];
    conditions.iter().any(|condition| condition.is_true() && ENDS.contains(&condition.r#type.as_str()))
}

macro_rules! operator_kinds {
    ($($type:ident as $kind:literal: $group:literal, $version:literal, $older:expr, $plural:literal;)*) => {
        $(impl Resource for $type {
            const GROUP: &str = $group;
            const VERSION: &str = $version;
            const OLDER_VERSIONS: &[&str] = &$older;
            const KIND: &str = $kind;
            const PLURAL: &str = $plural;

            fn meta(&self) -> &Meta {
                &self.metadata
            }
        })*

        /// One of the kinds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum OperatorKind {
            $($type,)*
        }

        /// An object of one of the kinds.
        #[derive(Clone, Debug)]
        pub enum OperatorObject {
            $($type(Box<$type>),)*
        }

        impl OperatorKind {
            /// Each kind, with its name and API version.
            pub const ALL: &[(Self, &str, &str)] = &[$((Self::$type, $kind, concat!($group, "/", $version))),*];

            /// Reads an object of this kind.
            pub fn read<R: ObjectReader>(self, reader: R) -> Result<OperatorObject, R::Error> {
                match self {
                    $(Self::$type => reader.read().map(|object| OperatorObject::$type(Box::new(object))),)*
                }
            }
        }

        impl OperatorObject {
            /// Its metadata.
            pub fn meta(&self) -> &Meta {
                match self {
                    $(Self::$type(object) => &object.metadata,)*
                }
            }
        }
    };
}

operator_kinds! {
    JobSet as "JobSet": "jobset.x-k8s.io", "v1alpha2", [], "jobsets";
    LeaderWorkerSet as "LeaderWorkerSet": "leaderworkerset.x-k8s.io", "v1", [], "leaderworkersets";
    RayCluster as "RayCluster": "ray.io", "v1", ["v1alpha1"], "rayclusters";
    RayJob as "RayJob": "ray.io", "v1", ["v1alpha1"], "rayjobs";
    PyTorchJob as "PyTorchJob": "kubeflow.org", "v1", [], "pytorchjobs";
    MpiJob as "MPIJob": "kubeflow.org", "v2beta1", ["v1"], "mpijobs";
    TrainJob as "TrainJob": "trainer.kubeflow.org", "v1alpha1", [], "trainjobs";
    TrainingRuntime as "TrainingRuntime": "trainer.kubeflow.org", "v1alpha1", [], "trainingruntimes";
    ClusterTrainingRuntime as "ClusterTrainingRuntime": "trainer.kubeflow.org", "v1alpha1", [], "clustertrainingruntimes";
    VolcanoJob as "Job": "batch.volcano.sh", "v1alpha1", [], "jobs";
    SparkApplication as "SparkApplication": "sparkoperator.k8s.io", "v1beta2", [], "sparkapplications";
    CronJob as "CronJob": "batch", "v1", [], "cronjobs";
}

/// Gives one object as whichever type is asked for.
pub trait ObjectReader {
    /// Why the object is not of that type.
    type Error;

    /// The object as a `T`.
    fn read<T: Resource>(self) -> Result<T, Self::Error>;
}
