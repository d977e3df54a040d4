//! Every label and annotation that says how to schedule. The manual's list of them is generated from this file.

use bayplan_scheduler::{Booking, Charge};

use super::key::Key::{self, Annotation, Label};
use crate::wire::operators::keys;

/// A heading, and under it each meaning with the keys that carry it.
pub(super) type Section = (&'static str, &'static [(&'static str, &'static [Key])]);

/// Declares the constants, and lists them with their comments. Of several keys, the first that is there counts.
macro_rules! known_keys {
    ($($heading:literal {$($(#[doc = $line:literal])+ $name:ident = $keys:tt;)+})+) => {
        $($(known_keys!(@declare $name $keys);)+)+

        /// All of them.
        pub const KNOWN_KEYS: &[Section] = &[$(($heading, &[$((concat!($($line),+), known_keys!(@list $name $keys))),+])),+];
    };
    (@declare $name:ident ($key:expr)) => { pub(super) const $name: Key = $key; };
    (@declare $name:ident [$($key:expr),+ $(,)?]) => { pub(super) const $name: &[Key] = &[$($key),+]; };
    (@list $name:ident ($key:expr)) => { &[$name] };
    (@list $name:ident $keys:tt) => { $name };
}

known_keys! {
    "On a pod: where it is charged" {
        /// Its queue
        QUEUE = (Label("bayplan.io/queue"));
        /// Else that queue, [unless the pod is Volcano's](#whose-keys-count)
        YUNIKORN_QUEUE = [
            Label("yunikorn.apache.org/queue"),
            Annotation("yunikorn.apache.org/queue"),
        ];
        /// Else that queue, [if the pod is YuniKorn's](#whose-keys-count)
        BARE_QUEUE = (Label("queue"));
        /// Else that queue
        VOLCANO_QUEUE = (Annotation("scheduling.volcano.sh/queue-name"));
        /// Else that queue, unless it is `default-queue`, which KAI's examples name
        KAI_QUEUE = (Label("kai.scheduler/queue"));
        /// Its partition
        PARTITION = (Label("bayplan.io/partition"));
        /// The id of its application
        APPLICATION = (Label("bayplan.io/application"));
        /// Else that id, unless the pod is Volcano's. YuniKorn's suffix `-uniqueautogen` makes one for each pod, and
        /// its `yunikorn-NAMESPACE-autogen` counts as none
        YUNIKORN_ID = [
            Label("yunikorn.apache.org/app-id"),
            Annotation("yunikorn.apache.org/app-id"),
        ];
        /// Else that id, if the pod is YuniKorn's
        BARE_ID = (Label("applicationId"));
        /// Else that id, unless the pod is Volcano's
        SPARK_ID = (Label("spark-app-selector"));
        /// Its user and groups, as in `{"user": "ada", "groups": ["staff"]}`; else `nobody`. Only an admission
        /// policy can keep it honest
        USER = (Annotation("yunikorn.apache.org/user.info"));
        /// The queue that it was bound in. The bind writes it
        CHARGED_QUEUE = (Annotation(Charge::QUEUE_KEY));
        /// Likewise its partition
        CHARGED_PARTITION = (Annotation(Charge::PARTITION_KEY));
        /// The [bookings](waiting.md#bookings) that its node had when it was bound. The bind writes it
        BOOKINGS = (Annotation(Booking::MARK_KEY));
    }
    "On a pod: its gang" {
        /// The name of its gang; without one, the pods of its controller are the gang
        GANG = (Label("bayplan.io/gang"));
        /// How many members start together
        MIN_MEMBERS = (Annotation("bayplan.io/min-members"));
        /// How many of each role, as in `launcher=1,worker=4`
        MIN_ROLE_MEMBERS = (Annotation("bayplan.io/min-role-members"));
        /// Its role
        ROLE = (Label("bayplan.io/role"));
        /// Label keys, with commas between them, whose values split the gang. The pod must have them all
        GANG_BY = (Annotation("bayplan.io/gang-by"));
        /// A node label's key. The gang stays within one value of it
        REQUIRED = [
            Annotation("bayplan.io/topology-required"),
            Annotation("kueue.x-k8s.io/podset-required-topology"),
            Annotation("kai.scheduler/topology-required-placement"),
        ];
        /// Such keys, with commas between them, to try in order
        PREFERRED = [
            Annotation("bayplan.io/topology-preferred"),
            Annotation("kueue.x-k8s.io/podset-preferred-topology"),
            Annotation("kai.scheduler/topology-preferred-placement"),
        ];
        /// Else the highest tier of [`HyperNode`s](volcano.md#network-topology) that the gang may span
        VOLCANO_HIGHEST_TIER = (Annotation("volcano.sh/network-topology-highest-tier"));
        /// With `soft`, that tier is only preferred
        VOLCANO_TOPOLOGY_MODE = (Annotation("volcano.sh/network-topology-mode"));
        /// Its `PodGroup` of Volcano's
        VOLCANO_GROUP = (Annotation("scheduling.k8s.io/group-name"));
        /// Its role in that
        VOLCANO_ROLE = [
            Annotation("volcano.sh/task-spec"),
            Label("volcano.sh/task-spec"),
        ];
        /// With no group, the minimum among the pods of its controller
        VOLCANO_MIN_SIBLINGS = (Annotation("scheduling.volcano.sh/group-min-member"));
        /// Else the same. It is also the minimum of a group of KAI's whose `PodGroup` does not exist
        KAI_MIN_SIBLINGS = (Annotation("kai.scheduler/batch-min-member"));
        /// Its `PodGroup` of coscheduling's, or its gang of Koordinator's
        COSCHEDULING_GROUP = [
            Label("scheduling.x-k8s.io/pod-group"),
            Label("pod-group.scheduling.sigs.k8s.io"),
            Label("pod-group.scheduling.sigs.k8s.io/name"),
            Annotation("gang.scheduling.koordinator.sh/name"),
        ];
        /// That group's minimum, in place of a `PodGroup`
        COSCHEDULING_MIN_AVAILABLE = [
            Label("pod-group.scheduling.sigs.k8s.io/min-available"),
            Annotation("gang.scheduling.koordinator.sh/min-available"),
        ];
        /// Its group of Kueue's
        KUEUE_GROUP = [
            Label("kueue.x-k8s.io/pod-group-name"),
            Annotation("kueue.x-k8s.io/pod-group-name"),
        ];
        /// That group's size, and so its minimum
        KUEUE_TOTAL_COUNT = (Annotation("kueue.x-k8s.io/pod-group-total-count"));
        /// With `true`, that group is no gang, since its pods may be created one after another
        KUEUE_FAST_ADMISSION = (Annotation("kueue.x-k8s.io/pod-group-fast-admission"));
        /// Nor is it with this, which Kueue puts on the pods of a StatefulSet or LeaderWorkerSet
        KUEUE_PARENT = (Annotation("kueue.x-k8s.io/pod-suspending-parent"));
        /// Templates of one owner that have the same value share the domain that Kueue's keys ask for
        KUEUE_POD_SET_GROUP = (Annotation("kueue.x-k8s.io/podset-group-name"));
        /// Kueue has admitted it and selected its nodes, so its slices, and the topology of its group, are left to Kueue
        KUEUE_WORKLOAD = (Annotation("kueue.x-k8s.io/workload"));
        /// Its [`PodGroup` of KAI's](#kais-groups)
        KAI_GROUP = (Annotation("pod-group-name"));
        /// Its subgroup in that
        KAI_SUBGROUP = (Label("kai.scheduler/subgroup-name"));
        /// Its application's task groups
        GROUPS = (Annotation("yunikorn.apache.org/task-groups"));
        /// Its own among them
        GROUP_NAME = (Annotation("yunikorn.apache.org/task-group-name"));
        /// Their time-out and style
        POLICY = (Annotation("yunikorn.apache.org/schedulingPolicyParameters"));
        /// With `true`, it is a placeholder that YuniKorn has left, and is evicted
        PLACEHOLDER_MARKS = [
            Annotation("internal.yunikorn.apache.org/placeholder"),
            Annotation("yunikorn.apache.org/placeholder"),
        ];
    }
    "On a pod: its segments" {
        /// Each run of so many consecutive [ranks](#on-a-pod-its-rank) is a segment
        SEGMENT_SIZE = (Annotation("bayplan.io/segment-size"));
        /// A node label's key. Each segment stays within one value of it
        SEGMENT_TOPOLOGY = (Annotation("bayplan.io/segment-topology"));
        /// Else segments within segments, as a JSON list of `{"topology": KEY, "size": N}`. Each size divides the one
        /// before it
        KUEUE_SLICE_LAYERS = (Annotation("kueue.x-k8s.io/podset-slice-required-topology-constraints"));
        /// Else the key for each segment
        KUEUE_SLICE_TOPOLOGY = (Annotation("kueue.x-k8s.io/podset-slice-required-topology"));
        /// And their size
        KUEUE_SLICE_SIZE = (Annotation("kueue.x-k8s.io/podset-slice-size"));
        /// Else the key for each segment, unless KAI has put the pod in a subgroup
        KAI_SEGMENT_REQUIRED = (Annotation("kai.scheduler/segment-topology-required-placement"));
        /// The key that each segment prefers
        KAI_SEGMENT_PREFERRED = (Annotation("kai.scheduler/segment-topology-preferred-placement"));
        /// And their size
        KAI_SEGMENT_SIZE = (Annotation("kai.scheduler/segment-size"));
    }
    "On a pod: its rank" {
        /// The key of the label that has its rank
        INDEX_LABEL = [
            Annotation("kueue.x-k8s.io/pod-group-pod-index-label"),
            Annotation("kai.scheduler/pod-index-label"),
        ];
        /// Else its rank in its group of a LeaderWorkerSet
        LWS_INDEX = (Label(keys::LWS_WORKER_INDEX));
        /// Else in its group of Kueue's
        KUEUE_INDEX = (Label("kueue.x-k8s.io/pod-group-pod-index"));
        /// Else among the pods of its replica type in a job of Kubeflow's
        KUBEFLOW_INDEX = (Label("training.kubeflow.org/replica-index"));
        /// Else in its task of a job of Volcano's
        VOLCANO_INDEX = [
            Label("volcano.sh/task-index"),
            Annotation("volcano.sh/task-index"),
        ];
        /// Else among the hosts of its replica in a Ray cluster
        RAY_HOST_INDEX = (Label("ray.io/replica-host-index"));
        /// Else in its worker group there
        RAY_REPLICA_INDEX = (Label("ray.io/worker-group-replica-index"));
        /// Else in its indexed Job. Each Job of a JobSet counts by itself, so no segment spans two
        JOB_INDEX = [
            Label(keys::COMPLETION_INDEX),
            Annotation(keys::COMPLETION_INDEX),
        ];
        /// Else in its StatefulSet
        STATEFUL_SET_INDEX = (Label("apps.kubernetes.io/pod-index"));
        /// The index that is rank 0. Pods below it count by themselves
        INDEX_OFFSET = (Annotation("kueue.x-k8s.io/pod-index-offset"));
    }
    "On a pod: its owner, as that one's operator marks it" {
        /// Its `JobSet`
        JOB_SET_NAME = (Label(keys::JOB_SET_NAME));
        /// That one's UID
        JOB_SET_UID = (Label(keys::JOB_SET_UID));
        /// Its replicated Job, and so its role
        JOB_SET_JOB = (Label(keys::JOB_SET_JOB));
        /// The restart of the set. Each is another gang
        JOB_SET_ATTEMPT = (Label(keys::JOB_SET_ATTEMPT));
        /// Its `LeaderWorkerSet`
        LWS_NAME = (Label(keys::LWS_NAME));
        /// Its group. Each is another gang
        LWS_GROUP = [
            Label(keys::LWS_GROUP_INDEX),
            Label(keys::LWS_GROUP_KEY),
        ];
        /// So is each revision of a group
        LWS_REVISION = (Label(keys::LWS_REVISION));
        /// The size of its group, which a rolling update may leave behind the set's. If the workers alone fill
        /// KAI's segments, the leader joins the first
        LWS_SIZE = (Annotation(keys::LWS_SIZE));
        /// Whether it is the head or a worker of the `RayCluster` that controls it
        RAY_NODE_TYPE = (Label(keys::RAY_NODE_TYPE));
        /// Its group of workers
        RAY_GROUP = (Label(keys::RAY_GROUP));
        /// Its replica, where one has several hosts
        RAY_REPLICA = (Label(keys::RAY_REPLICA));
        /// Its role in the `PyTorchJob` or `MPIJob` that controls it
        KUBEFLOW_ROLE = [
            Label(keys::KUBEFLOW_REPLICA_TYPE),
            Label(keys::KUBEFLOW_JOB_ROLE),
        ];
        /// With `mpi-operator`, a Job's pod may be the launcher of an `MPIJob`
        KUBEFLOW_OPERATOR = (Label(keys::KUBEFLOW_OPERATOR));
        /// The name of that
        KUBEFLOW_JOB_NAME = (Label(keys::KUBEFLOW_JOB_NAME));
    }
    "On a pod: how long it keeps its room" {
        /// The longest that it runs, as in `1h30m`; else `spec.activeDeadlineSeconds`. It may then backfill
        /// held room
        MAX_RUNTIME = (Annotation("bayplan.io/max-runtime"));
        /// With `true`, it may run on held room, and is evicted when that is needed
        EVICTABLE_BACKFILL = (Annotation("bayplan.io/evictable-backfill"));
        /// With `true`, it may be evicted to run on another node. With `false` it may not, whatever its queue says
        MOVABLE = (Annotation("bayplan.io/movable"));
        /// With `true`, an eviction counts as a failure of its Job
        EVICTIONS_COUNT = (Annotation("bayplan.io/evictions-count"));
        /// With `false`, it is evicted only for a system-critical pod, or when its gang times out
        PREEMPTABLE = (Annotation("bayplan.io/preemptable"));
        /// Else the same, with any value but a true one
        VOLCANO_PREEMPTABLE = [
            Annotation("volcano.sh/preemptable"),
            Label("volcano.sh/preemptable"),
        ];
        /// Or the same, with `non-preemptible`
        KAI_PREEMPTIBILITY = (Label("kai.scheduler/preemptibility"));
        /// Or the same, with `false`
        KOORDINATOR_PREEMPTIBLE = (Label("quota.scheduling.koordinator.sh/preemptible"));
        /// Else, with `false`, other victims are taken first
        YUNIKORN_PREEMPTABLE = (Annotation("yunikorn.apache.org/allow-preemption"));
    }
    "On a pod: what makes it wait as `Unsupported`" {
        /// Part of a GPU, in KAI and Run:ai, on a pod that requests no `nvidia.com/gpu`
        GPU_FRACTION = [
            Annotation("gpu-fraction"),
            Annotation("gpu-memory"),
        ];
        /// A choice among a node's GPUs, in HAMi, on a pod that requests `nvidia.com/gpu`
        HAMI_GPU_CHOICE = [
            Annotation("nvidia.com/use-gputype"),
            Annotation("nvidia.com/nouse-gputype"),
            Annotation("nvidia.com/use-gpuuuid"),
            Annotation("nvidia.com/nouse-gpuuuid"),
        ];
        /// Likewise, with `true`
        HAMI_NUMA_BIND = (Annotation("nvidia.com/numa-bind"));
        /// A node pool other than `default`
        KAI_NODE_POOL = (Label("kai.scheduler/node-pool"));
        /// NUMA alignment, with `restricted` or `single-numa-node`
        VOLCANO_NUMA_POLICY = (Annotation("volcano.sh/numa-topology-policy"));
        /// NUMA alignment, with the policy `Restricted` or `SingleNUMANode`
        KOORDINATOR_NUMA = (Annotation("scheduling.koordinator.sh/numa-topology-spec"));
        /// Pinned CPUs, with a `requiredCPUBindPolicy`
        KOORDINATOR_CPUS = (Annotation("scheduling.koordinator.sh/resource-spec"));
        /// A choice among a node's devices, with a selector, a required scope, an exclusive policy or `Restricted`
        KOORDINATOR_DEVICES = [
            Annotation("scheduling.koordinator.sh/device-allocate-hint"),
            Annotation("scheduling.koordinator.sh/device-joint-allocate"),
            Annotation("scheduling.koordinator.sh/gpu-partition-spec"),
        ];
        /// Room in a `Reservation`
        KOORDINATOR_RESERVATION = (Annotation("scheduling.koordinator.sh/reservation-affinity"));
        /// Several gangs that start together. It counts on coscheduling's `PodGroup` too
        KOORDINATOR_GANG_GROUP = (Annotation("gang.scheduling.koordinator.sh/groups"));
        /// One network domain, with `MustGather`. It counts on that `PodGroup` too
        KOORDINATOR_TOPOLOGY = (Annotation("gang.scheduling.koordinator.sh/network-topology-spec"));
    }
    "On a Volcano `Queue`" {
        /// Limits for each node group. Its pods wait as `Unsupported`
        NODE_GROUP_LIMITS = (Annotation("volcano.sh/nodegroup-resource-limits"));
    }
    "On a namespace" {
        /// The queue of its pods that name none
        DEFAULT_QUEUE = (Label("bayplan.io/queue"));
        /// Likewise their partition
        DEFAULT_PARTITION = (Label("bayplan.io/partition"));
        /// The `max` of a queue that is made on demand for it, as a JSON map
        QUOTA = (Annotation("yunikorn.apache.org/namespace.quota"));
        /// Else that queue's most CPU
        OLD_CPU_QUOTA = (Annotation("yunikorn.apache.org/namespace.max.cpu"));
        /// And its most memory
        OLD_MEMORY_QUOTA = (Annotation("yunikorn.apache.org/namespace.max.memory"));
        /// Its `guaranteed`, as a JSON map
        GUARANTEED = (Annotation("yunikorn.apache.org/namespace.guaranteed"));
        /// Its `max-applications`
        MAX_APPLICATIONS = (Annotation("yunikorn.apache.org/namespace.maxApps"));
        /// The tag `namespace.parentqueue`, for placement rules
        PARENT_QUEUE = (Annotation("yunikorn.apache.org/parentqueue"));
    }
}

/// Whether the annotation `name` is among [those that are read](KNOWN_KEYS).
#[doc(hidden)]
pub fn reads_annotation(name: &str) -> bool {
    let mut keys = KNOWN_KEYS.iter().flat_map(|(_, rows)| *rows).flat_map(|(_, keys)| *keys);
    keys.any(|key| matches!(key, Annotation(known) if *known == name))
}
