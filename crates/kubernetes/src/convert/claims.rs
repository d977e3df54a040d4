//! A pod's claims, and the disks that it names itself.

use bayplan_framework::model::{Claim, Name};

use super::Conversion;
use super::findings::Field;
use crate::devices::model::{DeviceClaim, ExtendedClaim};
use crate::pods_by_claim::Owner;
use crate::volumes::model::{DiskId, ExclusiveDisk, InlineDisks, VolumeClaim};
use crate::wire::{self, Meta, PodClaim, Text};

pub(super) fn owner(claim: &Meta) -> Option<Owner> {
    let owner = claim.controller().filter(|owner| owner.kind == "Pod")?;
    Some(Owner {
        name: owner.name.as_str().into(),
        uid: (!owner.uid.is_empty()).then(|| owner.uid.as_str().into()),
    })
}

impl Conversion<'_> {
    /// Each once, however often the pod names it.
    pub(super) fn claims(&mut self, pod: &wire::Pod) -> Box<[Claim]> {
        let volumes = pod.spec.volumes.iter().filter_map(|volume| {
            match (&volume.persistent_volume_claim, &volume.ephemeral) {
                (Some(claim), _) => Some(Claim::named::<VolumeClaim>(claim.claim_name.as_str().into())),
                (_, Some(_)) => Some(Claim::generated::<VolumeClaim>(Some(
                    format!("{}-{}", pod.metadata.name, volume.name).into(),
                ))),
                (None, None) => None,
            }
        });
        let field = Field::Root("spec.resourceClaims");
        let devices = field
            .each(&pod.spec.resource_claims)
            .filter_map(|(claim, field)| self.device_claim(pod, claim, field));
        let made = &pod.status.extended_resource_claim_status.resource_claim_name;
        let extended =
            (!made.is_empty()).then(|| Claim::generated::<ExtendedClaim>(Some(made.as_str().into())));
        let mut claims: Vec<Claim> = Vec::new();
        for claim in volumes.chain(devices).chain(extended) {
            match claims.iter_mut().find(|known| (known.kind, &known.name) == (claim.kind, &claim.name)) {
                Some(known) => known.is_generated |= claim.is_generated,
                None => claims.push(claim),
            }
        }
        claims.into()
    }

    /// `None` for one that the controller has found needless.
    fn device_claim(&mut self, pod: &wire::Pod, claim: &PodClaim, field: Field<'_>) -> Option<Claim> {
        match (claim.resource_claim_name.as_str(), claim.resource_claim_template_name.as_str()) {
            ("", "") => {
                let cause = "names no claim; set resourceClaimName or resourceClaimTemplateName, on Kubernetes 1.34 or later";
                self.findings.block(|| format!("{field} {cause}"));
                None
            }
            ("", _) => {
                match pod.status.resource_claim_statuses.iter().find(|status| status.name == claim.name) {
                    None => Some(Claim::generated::<DeviceClaim>(None)),
                    Some(made) if made.resource_claim_name.is_empty() => None,
                    Some(made) => {
                        Some(Claim::generated::<DeviceClaim>(Some(made.resource_claim_name.as_str().into())))
                    }
                }
            }
            (name, _) => Some(Claim::named::<DeviceClaim>(name.into())),
        }
    }

    pub(super) fn inline_disks(&self, volumes: &[wire::Volume]) -> Option<InlineDisks> {
        let mut disks = InlineDisks::default();
        let name = |text: &Text| Name::from(text.as_str());
        for volume in volumes {
            let migrated = [
                &volume.aws_elastic_block_store,
                &volume.azure_disk,
                &volume.cinder,
                &volume.gce_persistent_disk,
                &volume.portworx_volume,
                &volume.vsphere_volume,
            ];
            disks.handles.extend(self.migrated(migrated.map(Option::as_deref)));
            let mut add = |id, is_read_only| disks.exclusive.push(ExclusiveDisk { id, is_read_only });
            if let Some(disk) = &volume.aws_elastic_block_store {
                add(DiskId::Ebs(name(&disk.volume_id)), false);
            } else if let Some(disk) = &volume.gce_persistent_disk {
                add(DiskId::Gce(name(&disk.pd_name)), disk.read_only);
            } else if let Some(disk) = &volume.iscsi {
                add(DiskId::Iscsi(name(&disk.iqn)), disk.read_only);
            } else if let Some(disk) = &volume.rbd {
                let pool = if disk.pool.is_empty() { "rbd".into() } else { name(&disk.pool) };
                for monitor in disk.monitors.iter().map(name) {
                    add(
                        DiskId::Rbd { monitor, pool: pool.clone(), image: name(&disk.image) },
                        disk.read_only,
                    );
                }
            }
        }
        (disks != InlineDisks::default()).then_some(disks)
    }
}
