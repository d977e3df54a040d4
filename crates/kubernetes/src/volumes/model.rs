//! Volumes and their claims, as the snapshot stores them.

use std::sync::Arc;

use bayplan_framework::model::{LabelSelector, Labels, Name, Object, ObjectKey, Uid};

use crate::pods_by_claim::Owner;
use crate::reach::Reach;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub(crate) struct Modes: u8 {
        const READ_WRITE_ONCE = 1;
        const READ_ONLY_MANY = 1 << 1;
        const READ_WRITE_MANY = 1 << 2;
        const READ_WRITE_ONCE_POD = 1 << 3;
    }
}

/// What a volume has, or a claim asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Traits {
    pub(crate) class: Name,
    pub(crate) bytes: u128,
    pub(crate) modes: Modes,
    pub(crate) is_block: bool,
    pub(crate) attributes_class: Name,
}

/// What a claim asks for.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct VolumeRequest {
    pub(crate) traits: Traits,
    pub(crate) selector: LabelSelector,
}

impl VolumeRequest {
    /// Whether pods on several nodes may use its volume at once.
    pub(super) fn is_for_many_nodes(&self) -> bool {
        self.traits.modes.intersects(Modes::READ_WRITE_MANY | Modes::READ_ONLY_MANY)
    }

    /// Whether a volume that is kept for the claim will do.
    pub(super) fn settles_for(&self, volume: &Volume) -> bool {
        let (asked, its) = (&self.traits, &volume.traits);
        !volume.is_deleted
            && asked.bytes <= its.bytes
            && (asked.is_block, &asked.attributes_class) == (its.is_block, &its.attributes_class)
    }

    /// Whether a free volume of its class with these traits will do, if it is large enough and is selected.
    pub(super) fn suits(&self, its: &Traits) -> bool {
        let asked = &self.traits;
        its.modes.contains(asked.modes)
            && (asked.is_block, &asked.attributes_class) == (its.is_block, &its.attributes_class)
    }
}

/// A volume, as its CSI driver knows it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Handle {
    pub(crate) driver: Name,
    pub(crate) id: Name,
}

/// The labels that say where a volume is, each with its values.
pub(crate) type Zones = Vec<(&'static str, Vec<Name>)>;

/// Those labels, each with the one that a node may have in its place.
pub(crate) const ZONE_LABELS: [(&str, &str); 4] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Volume {
    pub(crate) name: Name,
    pub(crate) labels: Labels,
    pub(crate) traits: Traits,
    pub(crate) reach: Reach,
    pub(crate) zones: Zones,
    pub(crate) handle: Option<Handle>,
    /// The claim that it is bound to or kept for, and its UID if that is fixed.
    pub(crate) claim: Option<(ObjectKey, Option<Uid>)>,
    pub(crate) is_available: bool,
    pub(crate) is_deleted: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct VolumeClaim {
    pub(crate) uid: Uid,
    pub(crate) owner: Option<Owner>,
    pub(crate) request: Arc<VolumeRequest>,
    pub(crate) phase: ClaimPhase,
    pub(crate) is_deleted: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) enum ClaimPhase {
    #[default]
    Unbound,
    /// A volume is being provisioned for this node.
    Selected(Name),
    /// It names a volume, and the controller has yet to bind the two.
    Binding,
    Bound(Name),
    Lost(Name),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct StorageClass {
    /// The CSI driver that makes its volumes, if any does.
    pub(crate) provisioner: Option<Name>,
    pub(crate) waits_for_pod: bool,
    pub(crate) reach: Reach,
}

/// The drivers on the node of the same name, each with how many of its volumes the node can use if that is limited.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct VolumeLimits(pub(crate) Vec<(Name, Option<usize>)>);

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Driver {
    pub(crate) publishes_capacity: bool,
    /// Whether its volumes keep a pod off the nodes on which it is not installed.
    pub(crate) must_be_installed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Capacity {
    pub(crate) class: Name,
    pub(crate) reach: Reach,
    /// The largest volume that can be made.
    pub(crate) bytes: u128,
    /// What is free for all volumes together, if the driver says.
    pub(crate) total: Option<u128>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Attachment {
    pub(crate) node: Name,
    pub(crate) driver: Name,
    pub(crate) volume: Option<Name>,
}

impl Object for Volume {}
impl Object for VolumeClaim {}
impl Object for StorageClass {}
impl Object for VolumeLimits {}
impl Object for Driver {}
impl Object for Capacity {}
impl Object for Attachment {}

/// The disks that a pod names itself, attached to its shape.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct InlineDisks {
    pub(crate) handles: Vec<Handle>,
    pub(crate) exclusive: Vec<ExclusiveDisk>,
}

/// A disk that the pods of one node cannot share, unless all only read it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ExclusiveDisk {
    pub(crate) id: DiskId,
    pub(crate) is_read_only: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum DiskId {
    Ebs(Name),
    Gce(Name),
    Iscsi(Name),
    Rbd { monitor: Name, pool: Name, image: Name },
}
