//! What users ask of the cluster.

use std::fmt;
use std::iter::Sum;
use std::ops::Add;
use std::time::Duration;

use bayplan_kubernetes::wire::{self, Text};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Node;

pub(super) const NAMESPACE: &str = "default";
pub(super) const HOSTNAME: &str = "kubernetes.io/hostname";
pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";
pub(super) const PAIR: &str = "pair";
/// The key of a tainted node's taint.
pub(super) const DEDICATED: &str = "dedicated";

/// So many whole CPUs and GPUs. The checks count in these, and not in the scheduler's own types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// CPUs.
    pub cpu: u32,
    /// GPUs.
    pub gpu: u32,
}

impl Size {
    pub(crate) const GPU: &str = "nvidia.com/gpu";

    /// How many of this size fit within `limit`, beside `used`. Only what it asks for counts.
    pub(crate) fn times_within(self, limit: Self, used: Self) -> u32 {
        let times = |request: u32, limit: u32, used| {
            limit.saturating_sub(used).checked_div(request).unwrap_or(u32::MAX)
        };
        times(self.cpu, limit.cpu, used.cpu).min(times(self.gpu, limit.gpu, used.gpu))
    }

    pub(super) fn to_json(self) -> Value {
        let mut json = json!({"cpu": self.cpu});
        if self.gpu > 0 {
            json[Self::GPU] = self.gpu.into();
        }
        json
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cpu: self.cpu + other.cpu, gpu: self.gpu + other.gpu }
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cpu={} gpu={}", self.cpu, self.gpu)
    }
}

/// What replaces a workload's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controller {
    /// Nothing.
    None,
    /// A pod that ends or is being deleted is replaced under a new name.
    ReplicaSet,
    /// It is replaced under the same name, once it is gone.
    StatefulSet,
    /// As a ReplicaSet, but a pod that succeeds is kept and not replaced.
    Job,
}

/// How many pods start together, and what says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gang {
    /// An annotation on the pods of one controller.
    Annotated(u32),
    /// A Volcano `PodGroup`, which comes on a watch of its own.
    Declared(u32),
}

impl Gang {
    pub(crate) fn minimum(self) -> u32 {
        let (Self::Annotated(minimum) | Self::Declared(minimum)) = self;
        minimum
    }
}

/// Some pods that are alike.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "a seed picks each by itself")]
pub struct Workload {
    /// Its name, and that of its pod if it has just one and no controller.
    pub name: Text,
    /// How many pods it has.
    pub replicas: u32,
    /// What each asks for.
    pub size: Size,
    /// Their priority.
    pub priority: i32,
    /// The path of their queue.
    pub queue: Option<&'static str>,
    /// What replaces them.
    pub controller: Controller,
    /// Whether they are a gang.
    pub gang: Option<Gang>,
    /// Whether each two ranks of the gang keep to one zone. In a `PodGroup` each pair is a subgroup too, and starts and
    /// goes by itself. It is for a StatefulSet, whose pods have ranks.
    pub is_in_pairs: bool,
    /// The zone that they need.
    pub zone: Option<u8>,
    /// Whether they may go on tainted nodes.
    pub tolerates_taints: bool,
    /// Whether no two of them may share a node.
    pub is_spread: bool,
    /// When each succeeds.
    pub runtime: Option<Duration>,
    /// How long each says that it runs, truly or not.
    pub declared_runtime: Option<Duration>,
    /// Whether they agree to be evicted from held room.
    pub is_evictable_backfill: bool,
    /// Whether they agree to be moved.
    pub is_movable: bool,
    /// How long each has to stop.
    pub grace: Duration,
    /// If set, they are another scheduler's and start out on this node.
    pub foreign_node: Option<Text>,
}

impl Workload {
    /// One pod that runs for ever, and stops at once when it is deleted.
    pub fn pod(name: &str, cpu: u32) -> Self {
        Self {
            name: name.into(),
            replicas: 1,
            size: Size { cpu, gpu: 0 },
            priority: 0,
            queue: None,
            controller: Controller::None,
            gang: None,
            is_in_pairs: false,
            zone: None,
            tolerates_taints: false,
            is_spread: false,
            runtime: None,
            declared_runtime: None,
            is_evictable_backfill: false,
            is_movable: false,
            grace: Duration::ZERO,
            foreign_node: None,
        }
    }

    /// Whether each pair of its gang starts and goes by itself.
    pub(crate) fn has_subgroups(&self) -> bool {
        self.is_in_pairs && matches!(self.gang, Some(Gang::Declared(_)))
    }

    /// Whether its pods may go on a node that is open and has room.
    pub(crate) fn suits(&self, node: &Node) -> bool {
        self.zone.is_none_or(|zone| zone == node.zone) && (self.tolerates_taints || !node.is_tainted)
    }

    /// What all the pods of the controller `uid` have in common.
    pub(super) fn template(&self, uid: u64) -> wire::Pod {
        let mut metadata = json!({"namespace": NAMESPACE, "labels": {"app": self.name}, "annotations": {}});
        if let Some(queue) = self.queue {
            metadata["labels"]["bayplan.io/queue"] = queue.into();
        }
        if self.controller != Controller::None {
            let (kind, uid) = (format!("{:?}", self.controller), uid.to_string());
            let version = if self.controller == Controller::Job { "batch/v1" } else { "apps/v1" };
            metadata["ownerReferences"] = json!([{"apiVersion": version, "kind": kind, "name": self.name, "uid": uid, "controller": true}]);
        }
        let annotations = [
            self.gang.map(|gang| match gang {
                Gang::Annotated(minimum) => ("bayplan.io/min-members", minimum.to_string()),
                Gang::Declared(_) => ("scheduling.k8s.io/group-name", self.name.to_string()),
            }),
            self.is_in_pairs.then(|| ("bayplan.io/segment-size", "2".to_owned())),
            self.is_in_pairs.then(|| ("bayplan.io/segment-topology", ZONE.to_owned())),
            self.declared_runtime.map(|time| ("bayplan.io/max-runtime", format!("{}s", time.as_secs()))),
            self.is_evictable_backfill.then(|| ("bayplan.io/evictable-backfill", "true".to_owned())),
            self.is_movable.then(|| ("bayplan.io/movable", "true".to_owned())),
        ];
        for (key, value) in annotations.into_iter().flatten() {
            metadata["annotations"][key] = value.into();
        }
        let mut spec = json!({
            "schedulerName": if self.foreign_node.is_some() { "another" } else { "bayplan" },
            "priority": self.priority,
            "containers": [{"name": "main", "image": "main", "resources": {"requests": self.size.to_json()}}],
        });
        if let Some(zone) = self.zone {
            spec["nodeSelector"] = json!({ZONE: zone.to_string()});
        }
        if self.tolerates_taints {
            spec["tolerations"] = json!([{"key": DEDICATED, "operator": "Exists"}]);
        }
        if self.is_spread {
            let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": self.name}}});
            spec["affinity"] =
                json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        }
        let mut pod = wire::Pod::default();
        (pod.metadata, pod.spec) = (decode(&metadata), decode(&spec));
        pod
    }
}

pub(super) fn decode<'a, T: Deserialize<'a>>(json: &'a Value) -> T {
    T::deserialize(json).expect("the model writes valid objects")
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, replicas, size, priority, controller, grace, .. } = self;
        write!(
            f,
            "{name}: {replicas} x {size}, priority {priority}, controller {controller:?}, grace {grace:?}"
        )?;
        let traits = [
            self.queue.map(|queue| format!("in {queue}")),
            self.gang.map(|gang| format!("gang {gang:?}")),
            self.is_in_pairs.then(|| "in pairs".to_owned()),
            self.zone.map(|zone| format!("zone {zone}")),
            self.tolerates_taints.then(|| "tolerates taints".to_owned()),
            self.is_spread.then(|| "one to a node".to_owned()),
            self.runtime.map(|time| format!("runs {time:?}")),
            self.declared_runtime.map(|time| format!("declares {time:?}")),
            self.is_evictable_backfill.then(|| "evictable backfill".to_owned()),
            self.is_movable.then(|| "movable".to_owned()),
            self.foreign_node.as_ref().map(|node| format!("another scheduler's, on {node}")),
        ];
        traits.iter().flatten().try_for_each(|description| write!(f, ", {description}"))
    }
}
