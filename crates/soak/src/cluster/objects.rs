//! The objects that the model server stores, and how each looks on the wire.

use std::fmt;
use std::rc::Rc;

use bayplan_kubernetes::wire::{self, Condition, Parsed, Phase, Text, TextMap};
use k8s_openapi::api::coordination::v1::LeaseSpec;
use serde_json::json;

use super::workload::{DEDICATED, HOSTNAME, PAIR, ZONE, decode};
use super::{Gang, Size, Workload};
use crate::timeline::{Time, wall};

/// A resource that replicas watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// Pods.
    Pods,
    /// Nodes.
    Nodes,
    /// Volcano's `PodGroup`s.
    Groups,
}

impl Resource {
    pub(crate) const ALL: [Self; 3] = [Self::Pods, Self::Nodes, Self::Groups];
}

#[derive(Clone)]
pub(crate) enum Object {
    Pod(Rc<Pod>),
    Node(Rc<wire::Node>),
    Group(Rc<wire::VolcanoPodGroup>),
}

/// One version of an object, or its end.
#[derive(Clone)]
pub(crate) struct Change {
    pub(crate) object: Object,
    pub(crate) is_removal: bool,
    /// The store's revision with this change.
    pub(crate) revision: u64,
}

impl Change {
    pub(crate) fn resource(&self) -> Resource {
        match self.object {
            Object::Pod(_) => Resource::Pods,
            Object::Node(_) => Resource::Nodes,
            Object::Group(_) => Resource::Groups,
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.object {
            Object::Pod(pod) if self.is_removal => write!(f, "pod {pod} gone"),
            Object::Node(node) if self.is_removal => write!(f, "node {} gone", node.metadata.name),
            Object::Group(group) if self.is_removal => write!(f, "group {} gone", group.metadata.name),
            Object::Pod(pod) => write!(f, "pod {pod:#}"),
            Object::Node(node) => {
                let is_ready = node.spec.taints.iter().all(|taint| taint.key == DEDICATED);
                let is_open = is_ready && !node.spec.unschedulable;
                write!(f, "node {} {}", node.metadata.name, if is_open { "open" } else { "closed" })
            }
            Object::Group(group) => {
                let (meta, status) = (&group.metadata, &group.status);
                write!(f, "group {}#{} {:?}, {} running", meta.name, meta.uid, status.phase, status.running)
            }
        }
    }
}

/// A workload as it was submitted once.
pub(crate) struct Owner {
    pub(crate) uid: u64,
    pub(crate) workload: Workload,
    pub(super) template: wire::Pod,
}

impl Owner {
    /// A `PodGroup` is known by its name, so the pods of its earlier namesakes are in it too.
    pub(crate) fn shares_gang_with(&self, other: &Self) -> bool {
        match self.workload.gang {
            Some(Gang::Declared(_)) => self.workload.name == other.workload.name,
            Some(Gang::Annotated(_)) => self.uid == other.uid,
            None => false,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Pod {
    pub(crate) uid: u64,
    pub(crate) name: Text,
    pub(crate) owner: Rc<Owner>,
    pub(crate) version: u64,
    pub(crate) node: Option<Text>,
    pub(crate) phase: Phase,
    /// Its `PodScheduled=False`.
    pub(crate) refusal: Option<Condition>,
    pub(crate) nominated_node: Text,
    /// Whether its kubelet would not admit it.
    pub(super) was_rejected: bool,
    pub(super) created: Time,
    pub(super) started: Option<Time>,
    pub(super) grace_ends: Option<Time>,
    pub(super) disruption: Option<Condition>,
    /// Those that were added to its template's.
    pub(super) annotations: TextMap,
}

impl Pod {
    pub(crate) fn workload(&self) -> &Workload {
        &self.owner.workload
    }

    fn rank(&self) -> Option<u64> {
        self.name.rsplit_once('-').filter(|_| self.workload().is_in_pairs)?.1.parse().ok()
    }

    /// The number of its pair, if its gang is in pairs.
    pub(crate) fn pair(&self) -> Option<u64> {
        Some(self.rank()? / 2)
    }

    /// Whether both count toward one minimum: that of their gang, or of their subgroup.
    pub(crate) fn shares_minimum_with(&self, other: &Self) -> bool {
        self.owner.shares_gang_with(&other.owner)
            && (!self.workload().has_subgroups() || self.pair() == other.pair())
    }

    pub(crate) fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.grace_ends.is_some()
    }

    pub(crate) fn takes_room(&self) -> bool {
        self.node.is_some() && !self.is_finished()
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.node.is_none() && !self.is_finished()
    }

    pub(crate) fn is_on(&self, node: &str) -> bool {
        self.node.as_deref() == Some(node)
    }

    pub(crate) fn to_wire(&self) -> wire::Pod {
        // The server keeps whole seconds.
        let stamp = |time: Time| Parsed::Valid(wall(Time::from_secs(time.as_secs())));
        let mut pod = self.owner.template.clone();
        let meta = &mut pod.metadata;
        meta.name.clone_from(&self.name);
        (meta.uid, meta.resource_version) = (text(self.uid), text(self.version));
        meta.creation_timestamp = Some(stamp(self.created));
        meta.deletion_timestamp = self.grace_ends.map(stamp);
        meta.deletion_grace_period_seconds =
            self.grace_ends.and(self.workload().grace.as_secs().try_into().ok());
        if let Some((rank, pair)) = self.rank().zip(self.pair()) {
            meta.labels.insert("apps.kubernetes.io/pod-index".into(), text(rank));
            meta.labels.insert(PAIR.into(), text(pair));
        }
        for (key, value) in self.annotations.iter() {
            meta.annotations.insert(key.clone(), value.clone());
        }
        pod.spec.node_name = self.node.clone().unwrap_or_default();
        pod.status.phase = self.phase.clone();
        if self.was_rejected {
            pod.status.reason = "UnexpectedAdmissionError".into();
        }
        pod.status.start_time = self.started.map(stamp);
        pod.status.nominated_node_name.clone_from(&self.nominated_node);
        pod.status.conditions = self.refusal.iter().chain(&self.disruption).cloned().collect();
        pod
    }
}

/// `name#uid`; the alternate form adds its state.
impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.name, self.uid)?;
        if !f.alternate() {
            return Ok(());
        }
        write!(f, " v{} {:?}", self.version, self.phase)?;
        let facts = [
            self.node.as_ref().map(|node| format!("on {node}")),
            self.disruption.as_ref().map(|_| "preempted".to_owned()),
            self.grace_ends.map(|_| "terminating".to_owned()),
            (!self.nominated_node.is_empty()).then(|| format!("nominated to {}", self.nominated_node)),
            self.refusal.as_ref().map(|refusal| format!("{}: {}", refusal.reason, refusal.message)),
        ];
        facts.iter().flatten().try_for_each(|fact| write!(f, ", {fact}"))
    }
}

pub(super) fn text(number: u64) -> Text {
    number.to_string().into()
}

/// Whether a node takes new pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeState {
    /// It does.
    Open,
    /// It is marked unschedulable.
    Cordoned,
    /// It is not ready, and tainted for that.
    NotReady,
}

/// A node. One that returns under its name must have the size, zone and taint that it had.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its name.
    pub name: Text,
    /// What it offers.
    pub size: Size,
    /// Its zone.
    pub zone: u8,
    /// Whether it keeps off the pods that do not tolerate its taint.
    pub is_tainted: bool,
    /// Whether it takes new pods.
    pub state: NodeState,
}

impl Node {
    /// An open node with no GPU.
    pub fn new(name: &str, cpu: u32) -> Self {
        Self {
            name: name.into(),
            size: Size { cpu, gpu: 0 },
            zone: 0,
            is_tainted: false,
            state: NodeState::Open,
        }
    }

    pub(super) fn to_wire(&self) -> wire::Node {
        let is_ready = self.state != NodeState::NotReady;
        let keys =
            [(!is_ready).then_some("node.kubernetes.io/not-ready"), self.is_tainted.then_some(DEDICATED)];
        let taints: Vec<_> =
            keys.iter().flatten().map(|key| json!({"key": key, "effect": "NoSchedule"})).collect();
        let mut allocatable = self.size.to_json();
        (allocatable["memory"], allocatable["pods"]) = ("64Gi".into(), 110.into());
        decode(&json!({
            "metadata": {"name": self.name, "labels": {HOSTNAME: self.name, ZONE: self.zone.to_string()}},
            "spec": {"unschedulable": self.state == NodeState::Cordoned, "taints": taints},
            "status": {
                "allocatable": allocatable,
                "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}],
            },
        }))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Lease {
    pub(crate) version: u64,
    pub(crate) spec: LeaseSpec,
}
