//! Volumes, their claims, and what CSI drivers publish.

use bayplan_resources::Quantity;

use super::{LabelSelector, Meta, NodeSelector, Parsed, Quantities, Resources, Text};

lenient_structs! {
    /// A `PersistentVolume`.
    struct PersistentVolume {
        metadata: Meta,
        spec: PersistentVolumeSpec,
        status: StorageStatus,
    }

    /// What a volume is, and whose.
    struct PersistentVolumeSpec {
        capacity: Quantities,
        access_modes: Vec<AccessMode>,
        storage_class_name: Text,
        volume_mode: VolumeMode,
        volume_attributes_class_name: Text,
        claim_ref: Option<ClaimReference>,
        node_affinity: VolumeAffinity,
        csi: Option<CsiVolume>,
        aws_elastic_block_store: Option<Disk>,
        azure_disk: Option<Disk>,
        cinder: Option<Disk>,
        gce_persistent_disk: Option<Disk>,
        portworx_volume: Option<Disk>,
        vsphere_volume: Option<Disk>,
    }

    /// The claim that a volume is bound to, or kept for.
    struct ClaimReference {
        namespace: Text,
        name: Text,
        uid: Text,
    }

    /// The nodes from which a volume can be used.
    struct VolumeAffinity {
        required: Option<NodeSelector>,
    }

    /// A volume of a CSI driver.
    struct CsiVolume {
        driver: Text,
        volume_handle: Text,
    }

    /// A disk of any of the kinds that Kubernetes has built in. Each kind uses some of the fields.
    struct Disk {
        #[serde(rename = "volumeID")]
        volume_id: Text,
        #[serde(rename = "diskURI")]
        disk_uri: Text,
        pd_name: Text,
        volume_path: Text,
        iqn: Text,
        pool: Text,
        image: Text,
        monitors: Vec<Text>,
        read_only: bool,
    }

    /// The status of a volume or of its claim.
    struct StorageStatus {
        phase: StoragePhase,
    }

    /// A `PersistentVolumeClaim`.
    struct PersistentVolumeClaim {
        metadata: Meta,
        spec: VolumeClaimSpec,
        status: StorageStatus,
    }

    /// What a claim asks of its volume.
    struct VolumeClaimSpec {
        access_modes: Vec<AccessMode>,
        selector: Option<LabelSelector>,
        resources: Resources,
        storage_class_name: Option<Text>,
        volume_name: Text,
        volume_mode: VolumeMode,
        volume_attributes_class_name: Text,
    }

    /// A pod's use of a claim.
    struct ClaimedVolume {
        claim_name: Text,
    }

    /// A volume whose claim is made for its pod.
    struct EphemeralVolume {
        volume_claim_template: Option<Box<PersistentVolumeClaim>>,
    }

    /// A `StorageClass`.
    struct StorageClass {
        metadata: Meta,
        provisioner: Text,
        volume_binding_mode: BindingMode,
        allowed_topologies: Vec<TopologyTerm>,
    }

    /// Conditions on a node's labels that must all hold.
    struct TopologyTerm {
        match_label_expressions: Vec<TopologyRequirement>,
    }

    /// A label has one of these values.
    struct TopologyRequirement {
        key: Text,
        values: Vec<Text>,
    }

    /// The CSI drivers on the node of the same name.
    struct CsiNode {
        metadata: Meta,
        spec: CsiNodeSpec,
    }

    /// The list of drivers.
    struct CsiNodeSpec {
        drivers: Vec<CsiNodeDriver>,
    }

    /// One driver on one node.
    struct CsiNodeDriver {
        name: Text,
        allocatable: VolumeLimit,
    }

    /// How many of a driver's volumes a node can use.
    struct VolumeLimit {
        count: Option<u32>,
    }

    /// A CSI driver.
    struct CsiDriver {
        metadata: Meta,
        spec: CsiDriverSpec,
    }

    /// What a driver publishes, and asks of a scheduler.
    struct CsiDriverSpec {
        storage_capacity: bool,
        prevent_pod_scheduling_if_missing: bool,
    }

    /// The room for new volumes of one class in one part of the cluster.
    struct CsiStorageCapacity {
        metadata: Meta,
        storage_class_name: Text,
        node_topology: Option<LabelSelector>,
        capacity: Option<Parsed<Quantity>>,
        maximum_volume_size: Option<Parsed<Quantity>>,
    }

    /// A volume that is attached to a node, or is to be.
    struct VolumeAttachment {
        metadata: Meta,
        spec: AttachmentSpec,
    }

    /// Which volume, where and by which driver.
    struct AttachmentSpec {
        attacher: Text,
        node_name: Text,
        source: AttachmentSource,
    }

    /// The volume of an attachment.
    struct AttachmentSource {
        persistent_volume_name: Text,
    }
}

open_enums! {
    /// Who may use a volume at one time.
    enum AccessMode {
        ReadWriteOnce = "ReadWriteOnce",
        ReadOnlyMany = "ReadOnlyMany",
        ReadWriteMany = "ReadWriteMany",
        ReadWriteOncePod = "ReadWriteOncePod",
    }

    /// Whether a volume is mounted or raw.
    enum VolumeMode {
        Filesystem = "Filesystem",
        Block = "Block",
    }

    /// When a class's claims get their volumes.
    enum BindingMode {
        Immediate = "Immediate",
        WaitForFirstConsumer = "WaitForFirstConsumer",
    }

    /// Where a volume or a claim is in its life.
    enum StoragePhase {
        Pending = "Pending",
        Available = "Available",
        Bound = "Bound",
        Released = "Released",
        Failed = "Failed",
        Lost = "Lost",
    }
}

/// The annotation that named a class before there was a field. It wins over the field.
const LEGACY_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

impl PersistentVolume {
    /// The name of its class; empty if it has none.
    pub fn class(&self) -> &str {
        self.metadata.annotations.get(&LEGACY_CLASS).unwrap_or(&self.spec.storage_class_name)
    }
}

impl PersistentVolumeClaim {
    /// The annotation by which the controller says that a claim has its volume.
    pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
    /// The annotation by which a scheduler has a volume provisioned for a node.
    pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

    /// The name of its class: empty if it wants none, and `None` if it leaves that to the default.
    pub fn class(&self) -> Option<&str> {
        let legacy = self.metadata.annotations.get(&LEGACY_CLASS);
        legacy.or(self.spec.storage_class_name.as_ref()).map(Text::as_str)
    }

    /// Whether it has its volume.
    pub fn is_bound(&self) -> bool {
        !self.spec.volume_name.is_empty() && self.metadata.annotations.get(&Self::BIND_COMPLETED).is_some()
    }

    /// The node for which its volume is being provisioned.
    pub(crate) fn selected_node(&self) -> Option<&str> {
        self.metadata.annotations.get(&Self::SELECTED_NODE).map(Text::as_str)
    }
}

impl StorageClass {
    /// Whether it makes volumes, rather than only naming those that exist.
    #[doc(hidden)]
    pub fn provisions(&self) -> bool {
        !matches!(self.provisioner.as_str(), "" | "kubernetes.io/no-provisioner")
    }
}

impl ClaimReference {
    /// Whether it names `claim`. One with no UID keeps a volume for any claim of the name.
    pub fn names(&self, claim: &Meta) -> bool {
        (&self.namespace, &self.name) == (&claim.namespace, &claim.name)
            && (self.uid.is_empty() || self.uid == claim.uid)
    }
}
