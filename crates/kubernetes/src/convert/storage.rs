//! Volumes, their claims and classes, and what CSI drivers publish.

use std::sync::Arc;

use bayplan_framework::model::{Name, NodeSelectorTerm, ObjectKey, Operator, Requirement};
use bayplan_resources::{Quantity, ResourceName};

use super::Conversion;
use super::findings::Field;
use super::objects::{key, stored};
use crate::reach::Reach;
use crate::volumes::model::{
    Attachment, Capacity, ClaimPhase, Driver, Handle, Modes, StorageClass, Traits, Volume, VolumeClaim,
    VolumeLimits, VolumeRequest, ZONE_LABELS, Zones,
};
use crate::wire::{self, AccessMode, Disk, Quantities, StoragePhase, TextMap, VolumeMode};

/// The provisioners that Kubernetes has built in, and the CSI drivers that do their work.
const MIGRATED: [(&str, &str); 6] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
    ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
];

stored!(wire::PersistentVolume as Volume, key, |given, conversion, volume| {
    let (meta, spec) = (&given.metadata, &given.spec);
    volume.name = meta.name.as_str().into();
    volume.labels = conversion.converter.labels(&meta.labels);
    volume.traits = Traits {
        bytes: conversion.storage(&spec.capacity, Field::Root("spec.capacity")),
        ..conversion.traits(
            given.class(),
            &spec.access_modes,
            &spec.volume_mode,
            &spec.volume_attributes_class_name,
        )
    };
    volume.reach =
        conversion.reach(spec.node_affinity.required.as_ref(), Field::Root("spec.nodeAffinity.required"));
    volume.zones = conversion.zones(&meta.labels);
    let disks = [
        &spec.aws_elastic_block_store,
        &spec.azure_disk,
        &spec.cinder,
        &spec.gce_persistent_disk,
        &spec.portworx_volume,
        &spec.vsphere_volume,
    ];
    volume.handle = match &spec.csi {
        Some(csi) => {
            Some(Handle { driver: conversion.name(&csi.driver), id: csi.volume_handle.as_str().into() })
        }
        None => conversion.migrated(disks.map(Option::as_ref)),
    };
    volume.claim = spec.claim_ref.as_ref().map(|claim| {
        let uid = (!claim.uid.is_empty()).then(|| claim.uid.as_str().into());
        (ObjectKey::new(conversion.name(&claim.namespace), claim.name.as_str()), uid)
    });
    volume.is_available = given.status.phase == StoragePhase::Available;
    volume.is_deleted = meta.deletion_timestamp.is_some();
});

stored!(wire::PersistentVolumeClaim as VolumeClaim, key, |given, conversion, claim| {
    let (meta, spec) = (&given.metadata, &given.spec);
    let class = given.class().unwrap_or_default();
    let traits = Traits {
        bytes: conversion.storage(&spec.resources.requests, Field::Root("spec.resources.requests")),
        ..conversion.traits(class, &spec.access_modes, &spec.volume_mode, &spec.volume_attributes_class_name)
    };
    let selector = spec
        .selector
        .as_ref()
        .map(|selector| conversion.selector(Some(selector), Field::Root("spec.selector")));
    claim.request = Arc::new(VolumeRequest { traits, selector: selector.unwrap_or_default() });
    (claim.uid, claim.owner) = (meta.uid.as_str().into(), super::claims::owner(meta));
    claim.is_deleted = meta.deletion_timestamp.is_some();
    claim.phase = match given.selected_node() {
        _ if given.status.phase == StoragePhase::Lost => ClaimPhase::Lost(spec.volume_name.as_str().into()),
        _ if given.is_bound() => ClaimPhase::Bound(spec.volume_name.as_str().into()),
        _ if !spec.volume_name.is_empty() => ClaimPhase::Binding,
        Some(node) => ClaimPhase::Selected(conversion.name(node)),
        None => ClaimPhase::Unbound,
    };
});

stored!(wire::StorageClass as StorageClass, key, |given, conversion, class| {
    let driver =
        MIGRATED.iter().find(|(in_tree, _)| *in_tree == given.provisioner).map(|(_, driver)| *driver);
    class.provisioner = given.provisions().then(|| conversion.name(driver.unwrap_or(&given.provisioner)));
    class.waits_for_pod = given.volume_binding_mode == wire::BindingMode::WaitForFirstConsumer;
    if let wire::BindingMode::Other(_) = given.volume_binding_mode {
        conversion.findings.refuse_unknown(Field::Root("volumeBindingMode"), &given.volume_binding_mode);
    }
    let term = |term: &wire::TopologyTerm| {
        let requirement = |expression: &wire::TopologyRequirement| {
            Requirement::new(
                conversion.name(&expression.key),
                Operator::In(conversion.names(&expression.values)),
            )
        };
        NodeSelectorTerm {
            labels: term.match_label_expressions.iter().map(requirement).collect(),
            names: Vec::new(),
        }
    };
    if !given.allowed_topologies.is_empty() {
        class.reach = Reach::Terms(given.allowed_topologies.iter().map(term).collect());
    }
});

stored!(wire::CsiNode as VolumeLimits, key, |given, conversion, limits| {
    let limit = |driver: &wire::CsiNodeDriver| {
        (conversion.name(&driver.name), driver.allocatable.count.map(|count| count as usize))
    };
    limits.0 = given.spec.drivers.iter().map(limit).collect();
});

stored!(wire::CsiDriver as Driver, key, |given, _conversion, driver| {
    driver.publishes_capacity = given.spec.storage_capacity;
    driver.must_be_installed = given.spec.prevent_pod_scheduling_if_missing;
});

stored!(wire::CsiStorageCapacity as Capacity, key, |given, conversion, capacity| {
    capacity.class = conversion.name(&given.storage_class_name);
    let labels = conversion.selector(given.node_topology.as_ref(), Field::Root("nodeTopology"));
    if !labels.is_empty() {
        capacity.reach = Reach::Terms([NodeSelectorTerm { labels, names: Vec::new() }].into());
    }
    let sizes = [("maximumVolumeSize", &given.maximum_volume_size), ("capacity", &given.capacity)];
    let [largest, total] =
        sizes.map(|(field, size)| Some(bytes(conversion.quantity(size.as_ref()?, Field::Root(field)))));
    (capacity.bytes, capacity.total) = (largest.or(total).unwrap_or(0), total);
});

stored!(wire::VolumeAttachment as Attachment, key, |given, conversion, attachment| {
    (attachment.node, attachment.driver) =
        (conversion.name(&given.spec.node_name), conversion.name(&given.spec.attacher));
    let volume = &given.spec.source.persistent_volume_name;
    attachment.volume = (!volume.is_empty()).then(|| volume.as_str().into());
});

fn bytes(quantity: Quantity) -> u128 {
    quantity.units(&ResourceName::EPHEMERAL_STORAGE).unwrap_or_default()
}

impl Conversion<'_> {
    /// The one of `disks` that is given, as its CSI driver knows it. They are in the order of [`MIGRATED`].
    pub(super) fn migrated(&self, disks: [Option<&Disk>; 6]) -> Option<Handle> {
        let (disk, (_, driver)) =
            disks.into_iter().zip(MIGRATED).find_map(|(disk, driver)| Some((disk?, driver)))?;
        // An EBS volume may be written as aws://ZONE/ID.
        let id = disk.volume_id.rsplit('/').next().unwrap_or_default();
        let id =
            [id, &disk.disk_uri, &disk.pd_name, &disk.volume_path].into_iter().find(|id| !id.is_empty())?;
        Some(Handle { driver: self.name(driver), id: id.into() })
    }

    fn storage(&mut self, given: &Quantities, field: Field<'_>) -> u128 {
        given
            .get(&ResourceName::new("storage"))
            .map_or(0, |size| bytes(self.quantity(size, field.key("storage"))))
    }

    fn traits(
        &mut self,
        class: &str,
        modes: &[AccessMode],
        mode: &VolumeMode,
        attributes_class: &str,
    ) -> Traits {
        if let VolumeMode::Other(_) = mode {
            self.findings.refuse_unknown(Field::Root("spec.volumeMode"), mode);
        }
        let field = Field::Root("spec.accessModes");
        let modes = field.each(modes).map(|(mode, field)| match mode {
            AccessMode::ReadWriteOnce => Modes::READ_WRITE_ONCE,
            AccessMode::ReadOnlyMany => Modes::READ_ONLY_MANY,
            AccessMode::ReadWriteMany => Modes::READ_WRITE_MANY,
            AccessMode::ReadWriteOncePod => Modes::READ_WRITE_ONCE_POD,
            AccessMode::Unset | AccessMode::Other(_) => {
                self.findings.refuse_unknown(field, mode);
                Modes::empty()
            }
        });
        let (modes, is_block) = (modes.collect(), *mode == VolumeMode::Block);
        Traits {
            class: self.name(class),
            bytes: 0,
            modes,
            is_block,
            attributes_class: self.name(attributes_class),
        }
    }

    /// The zone labels and their values. A label that lists an empty value is ignored.
    fn zones(&self, labels: &TextMap) -> Zones {
        let values = |text: &str| {
            text.split("__").map(|value| self.name_unless_empty(value.trim())).collect::<Option<Vec<Name>>>()
        };
        ZONE_LABELS.iter().filter_map(|(label, _)| Some((*label, values(labels.get(label)?)?))).collect()
    }
}
