//! What a pod's volume claims ask for, as part of its shape.

use std::sync::Arc;

use bayplan_framework::model::{Claim, Name, ObjectKey, Pod};
use bayplan_framework::snapshot::Snapshot;

use super::model::{ClaimPhase, Modes, StorageClass, Volume, VolumeClaim, VolumeRequest, Zones};
use crate::pods_by_claim::keys_of;
use crate::reach::Reach;

/// One for each of the pod's volume claims, in their order.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Needs(pub(super) Vec<Need>);

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Need {
    pub(super) state: BindingState,
    /// The CSI driver whose limit it counts against.
    pub(super) driver: Option<Name>,
    /// The claim's name, if which claim it is makes a difference.
    pub(super) tracked: Option<Name>,
    pub(super) is_for_one_pod: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum BindingState {
    /// No node will do, for this reason.
    Unusable(String),
    /// It waits for the controller to bind it.
    Immediate,
    /// It is bound to a volume that is not known.
    Dangling,
    Bound(Reach, Zones),
    /// It gets its volume once the pod has a node.
    Delayed(Arc<VolumeRequest>),
}

/// The pod's needs, each with the key of its claim if it has one.
pub(super) fn needs_of(pod: &Pod) -> impl Iterator<Item = (&Need, Option<ObjectKey>)> {
    plain_needs(pod).iter().zip(keys_of::<VolumeClaim>(pod))
}

pub(super) fn plain_needs(pod: &Pod) -> &[Need] {
    pod.shape.extracted.attached::<Needs>().map_or(&[], |needs| &needs.0)
}

impl Need {
    /// `is_shared` says whether other pods name the claim, and `is_pinned` whether something is chosen for it.
    pub(super) fn new(
        snapshot: &Snapshot,
        pod: &Pod,
        claim: &Claim,
        is_shared: bool,
        is_pinned: bool,
    ) -> Self {
        let name = claim.name.clone().unwrap_or_default();
        let found = snapshot.object::<VolumeClaim>(&ObjectKey::new(pod.namespace.clone(), name.clone()));
        let class = found.and_then(|found| {
            snapshot.object::<StorageClass>(&ObjectKey::global(found.request.traits.class.clone()))
        });
        let volume = found.and_then(|found| found.volume(snapshot));
        let state = match (found, unusable_reason(pod, claim, &name, found)) {
            (Some(found), None) => match (&found.phase, volume) {
                (_, Some(volume)) => BindingState::Bound(volume.reach.clone(), volume.zones.clone()),
                (ClaimPhase::Bound(_), None) => BindingState::Dangling,
                (ClaimPhase::Unbound | ClaimPhase::Selected(_), _)
                    if class.is_some_and(|class| class.waits_for_pod) =>
                {
                    BindingState::Delayed(Arc::clone(&found.request))
                }
                _ => BindingState::Immediate,
            },
            (_, unusable_reason) => BindingState::Unusable(unusable_reason.unwrap_or_default()),
        };
        let is_tracked = is_shared || (is_pinned && matches!(state, BindingState::Delayed(_)));
        Self {
            driver: match volume {
                Some(volume) => volume.handle.as_ref().map(|handle| handle.driver.clone()),
                None => class.and_then(|class| class.provisioner.clone()),
            },
            tracked: is_tracked.then_some(name),
            is_for_one_pod: found
                .is_some_and(|found| found.request.traits.modes.contains(Modes::READ_WRITE_ONCE_POD)),
            state,
        }
    }

    pub(super) fn unusable_reason(&self) -> Option<&str> {
        if let BindingState::Unusable(reason) = &self.state { Some(reason) } else { None }
    }

    pub(super) fn request(&self) -> Option<&Arc<VolumeRequest>> {
        if let BindingState::Delayed(request) = &self.state { Some(request) } else { None }
    }
}

impl VolumeClaim {
    pub(super) fn volume<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a Volume> {
        let ClaimPhase::Bound(name) = &self.phase else { return None };
        snapshot.object(&ObjectKey::global(name.clone()))
    }
}

/// Why the pod cannot use the claim, in kube-scheduler's words.
fn unusable_reason(pod: &Pod, claim: &Claim, name: &Name, found: Option<&VolumeClaim>) -> Option<String> {
    Some(match found {
        None if claim.is_generated => {
            format!("waiting for ephemeral volume controller to create the persistentvolumeclaim {name:?}")
        }
        None => format!("persistentvolumeclaim {name:?} not found"),
        Some(VolumeClaim { phase: ClaimPhase::Lost(volume), .. }) => {
            format!("persistentvolumeclaim {name:?} bound to non-existent persistentvolume {volume:?}")
        }
        Some(found) if found.is_deleted => format!("persistentvolumeclaim {name:?} is being deleted"),
        Some(found) if claim.is_generated && !found.owner.as_ref().is_some_and(|owner| owner.is(pod)) => {
            format!("PVC {}/{name} was not created for pod {pod} (pod is not owner)", pod.namespace)
        }
        Some(_) => return None,
    })
}
