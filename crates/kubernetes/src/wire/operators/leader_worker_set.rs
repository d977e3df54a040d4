//! `LeaderWorkerSet`.

use super::keys::LWS_EXCLUSIVE;
use crate::wire::{Meta, PersistentVolumeClaim, Pod, Text};

lenient_structs! {
    /// Like groups of pods, each with one leader.
    struct LeaderWorkerSet {
        metadata: Meta,
        spec: LeaderWorkerSetSpec,
    }

    /// How many groups there are, and how each starts.
    struct LeaderWorkerSetSpec {
        replicas: Option<u32>,
        leader_worker_template: GroupTemplate,
        startup_policy: Text,
    }

    /// The pods of one group.
    struct GroupTemplate {
        size: Option<u32>,
        leader_template: Option<Pod>,
        worker_template: Pod,
        volume_claim_templates: Vec<PersistentVolumeClaim>,
    }
}

impl LeaderWorkerSet {
    /// The node label of which each group has a value to itself.
    pub fn exclusive_topology(&self) -> Option<&Text> {
        self.metadata.annotations.get(&LWS_EXCLUSIVE)
    }

    /// Whether a group's workers are created only once its leader has a node.
    pub fn leader_goes_first(&self) -> bool {
        self.spec.startup_policy == "LeaderReady" || self.exclusive_topology().is_some()
    }
}

impl GroupTemplate {
    /// How many pods a group has beside its leader.
    pub fn workers(&self) -> u32 {
        self.size.unwrap_or(1).saturating_sub(1)
    }

    /// What the leader is made from.
    pub fn leader(&self) -> &Pod {
        self.leader_template.as_ref().unwrap_or(&self.worker_template)
    }
}
