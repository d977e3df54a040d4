//! What the controller of resource claims does: it makes them from templates, and frees those that nothing uses.

use bayplan_kubernetes::wire::{self, PodClaim, Text};
use foldhash::HashSet;

use super::defaults::is_stored;
use super::{Admission, is_live, loosen_owner, owned_by};
use crate::error::{ManifestError, Refusal};
use crate::manifests::Body;

impl Admission<'_> {
    pub(super) fn given_device_claims(&mut self) -> Result<(), ManifestError> {
        let ended: HashSet<_> =
            self.manifests.pods().filter(|pod| !is_live(pod)).map(|pod| &pod.metadata.uid).collect();
        for entry in &self.manifests.entries {
            let Body::DeviceClaim(claim) = &entry.body else { continue };
            let mut claim = (**claim).clone();
            loosen_owner(&mut claim.metadata);
            if !is_stored(&claim.metadata) {
                claim.metadata.finalizers.push(wire::ResourceClaim::FINALIZER.into());
            }
            let had_users = !claim.status.reserved_for.is_empty();
            claim.status.reserved_for.retain(|user| !ended.contains(&user.uid));
            claim.status.allocation.take_if(|_| had_users && claim.status.reserved_for.is_empty());
            self.add_device_claim(&claim).map_err(|refusal| entry.error(refusal))?;
        }
        Ok(())
    }

    /// Makes the claims that a pod lacks, and names them in its status.
    pub(super) fn make_device_claims(&mut self, pod: &mut wire::Pod) -> Result<(), Refusal> {
        let namespace = &pod.metadata.namespace;
        for wanted in
            pod.spec.resource_claims.iter().filter(|claim| !claim.resource_claim_template_name.is_empty())
        {
            let exists = |name: &Text| self.device_claims.contains(&(namespace.clone(), name.clone()));
            let statuses = &mut pod.status.resource_claim_statuses;
            let made = statuses
                .iter()
                .find(|status| status.name == wanted.name)
                .map(|status| &status.resource_claim_name);
            if made.is_some_and(|name| name.is_empty() || exists(name)) {
                continue;
            }
            let template = &wanted.resource_claim_template_name;
            let Some(claim) = self.manifests.claim_templates.get(&(namespace.clone(), template.clone()))
            else {
                let warning = format!(
                    "ResourceClaimTemplate {namespace}/{template} is not in the input, so no claim is made from it"
                );
                self.admitted.warnings.insert(warning);
                continue;
            };
            let mut name = Text::from(format!("{}-{}", pod.metadata.name, wanted.name));
            while exists(&name) {
                name.push_str("-x");
            }
            let mut status = PodClaim::default();
            (status.name, status.resource_claim_name) = (wanted.name.clone(), name.clone());
            statuses.retain(|status| status.name != wanted.name);
            statuses.push(status);

            let mut made = wire::ResourceClaim::default();
            (made.metadata, made.spec) = (owned_by(&pod.metadata, &claim.metadata, name), claim.spec.clone());
            self.add_device_claim(&made)?;
        }
        Ok(())
    }

    fn add_device_claim(&mut self, claim: &wire::ResourceClaim) -> Result<(), Refusal> {
        self.device_claims.insert((claim.metadata.namespace.clone(), claim.metadata.name.clone()));
        self.admitted.objects.push(self.manifests.event(claim, None)?);
        Ok(())
    }
}
