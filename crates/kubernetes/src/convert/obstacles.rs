//! What a pod may ask for that Bayplan cannot honour. Such a pod waits, and says so.

use super::gang::is_placeholder;
use super::key::Key;
use crate::wire::{Pod, Volume};

const WAY_OUT: &str = "remove it, or set spec.schedulerName to a scheduler that does";

const KAI_SEGMENTS: Key = Key::Annotation("kai.scheduler/segment-topology-required-placement");

/// The first such thing, in a sentence with the way out.
pub(super) fn find(pod: &Pod) -> Option<String> {
    if is_placeholder(&pod.metadata) {
        return Some(
            "YuniKorn left this placeholder, and Bayplan holds a gang's room without one; delete it"
                .to_owned(),
        );
    }
    if pod.spec.workload_ref.is_some() {
        return Some(
            "spec.workloadRef puts the pod in a gang by an API that Kubernetes has replaced; remove it, and \
             use spec.schedulingGroup with a PodGroup, or the label bayplan.io/gang"
                .to_owned(),
        );
    }
    let what = (pod.spec.volumes.iter().find_map(volume))
        .or_else(|| {
            (!pod.spec.resource_claims.is_empty()).then(|| "spec.resourceClaims asks for devices".into())
        })
        .or_else(|| {
            let level = KAI_SEGMENTS.of(&pod.metadata);
            level.map(|_| format!("{KAI_SEGMENTS} keeps parts of a gang within a domain each"))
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
