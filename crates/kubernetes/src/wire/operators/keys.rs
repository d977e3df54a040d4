//! The labels and annotations by which operators mark their objects and pods.

pub const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";

pub const JOB_SET_NAME: &str = "jobset.sigs.k8s.io/jobset-name";
pub const JOB_SET_UID: &str = "jobset.sigs.k8s.io/jobset-uid";
pub const JOB_SET_JOB: &str = "jobset.sigs.k8s.io/replicatedjob-name";
pub const JOB_SET_JOB_INDEX: &str = "jobset.sigs.k8s.io/job-index";
pub const JOB_SET_ATTEMPT: &str = "jobset.sigs.k8s.io/restart-attempt";
pub const JOB_SET_EXCLUSIVE: &str = "alpha.jobset.sigs.k8s.io/exclusive-topology";
pub const JOB_SET_NODE_SELECTOR: &str = "alpha.jobset.sigs.k8s.io/node-selector";

pub const LWS_NAME: &str = "leaderworkerset.sigs.k8s.io/name";
pub const LWS_GROUP_INDEX: &str = "leaderworkerset.sigs.k8s.io/group-index";
pub const LWS_GROUP_KEY: &str = "leaderworkerset.sigs.k8s.io/group-key";
pub const LWS_WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";
pub const LWS_REVISION: &str = "leaderworkerset.sigs.k8s.io/template-revision-hash";
pub const LWS_SIZE: &str = "leaderworkerset.sigs.k8s.io/size";
pub const LWS_EXCLUSIVE: &str = "leaderworkerset.sigs.k8s.io/exclusive-topology";

pub const RAY_NODE_TYPE: &str = "ray.io/node-type";
pub const RAY_GROUP: &str = "ray.io/group";
pub const RAY_REPLICA: &str = "ray.io/worker-group-replica-name";

pub const KUBEFLOW_JOB_NAME: &str = "training.kubeflow.org/job-name";
pub const KUBEFLOW_OPERATOR: &str = "training.kubeflow.org/operator-name";
pub const KUBEFLOW_REPLICA_TYPE: &str = "training.kubeflow.org/replica-type";
pub const KUBEFLOW_JOB_ROLE: &str = "training.kubeflow.org/job-role";
