//! What a pod may ask for that Bayplan cannot honour. Such a pod waits, and says so.

use crate::wire::{Pod, Volume};

const WAY_OUT: &str = "remove it, or set spec.schedulerName to a scheduler that does";

const GANG_LABELS: &[&str] = &[
    "bayplan.io/gang",
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
];

const GANG_ANNOTATIONS: &[&str] = &[
    "bayplan.io/min-members",
    "bayplan.io/gang-by",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-min-member",
    "yunikorn.apache.org/task-groups",
    "yunikorn.apache.org/task-group-name",
];

const TOPOLOGY_REQUIRED: &str = "bayplan.io/topology-required";

/// The first such thing, in a sentence with the way out.
pub(super) fn find(pod: &Pod) -> Option<String> {
    let what = (pod.spec.volumes.iter().find_map(volume))
        .or_else(|| {
            (!pod.spec.resource_claims.is_empty()).then(|| "spec.resourceClaims asks for devices".into())
        })
        .or_else(|| gang(pod).map(|place| format!("{place} puts the pod in a gang")))
        .or_else(|| {
            let key = pod.metadata.annotations.get(&TOPOLOGY_REQUIRED).filter(|key| !key.is_empty());
            key.map(|_| format!("the annotation {TOPOLOGY_REQUIRED} keeps a gang within one domain"))
        })?;
    Some(format!("{what}, which Bayplan does not support yet; {WAY_OUT}"))
}

fn volume(volume: &Volume) -> Option<String> {
    let kinds = [
        (volume.persistent_volume_claim, "a persistent volume claim"),
        (volume.ephemeral, "a generic ephemeral volume"),
        (volume.aws_elastic_block_store, "an inline awsElasticBlockStore disk"),
        (volume.azure_disk, "an inline azureDisk"),
        (volume.cinder, "an inline cinder disk"),
        (volume.gce_persistent_disk, "an inline gcePersistentDisk"),
        (volume.iscsi, "an inline iscsi disk"),
        (volume.portworx_volume, "an inline portworxVolume"),
        (volume.rbd, "an inline rbd disk"),
        (volume.vsphere_volume, "an inline vsphereVolume"),
    ];
    let kind = kinds.into_iter().find_map(|(source, kind)| source.map(|_| kind))?;
    Some(format!("the volume {:?} is {kind}", volume.name))
}

/// Where the pod declares a gang.
fn gang(pod: &Pod) -> Option<String> {
    let meta = &pod.metadata;
    [("label", GANG_LABELS, &meta.labels), ("annotation", GANG_ANNOTATIONS, &meta.annotations)]
        .into_iter()
        .find_map(|(kind, keys, map)| {
            let key = keys.iter().find(|key| map.get(*key).is_some_and(|value| !value.is_empty()))?;
            Some(format!("the {kind} {key}"))
        })
        .or_else(|| pod.spec.workload_ref.map(|_| "spec.workloadRef".to_owned()))
        .or_else(|| pod.spec.scheduling_group.map(|_| "spec.schedulingGroup".to_owned()))
}
