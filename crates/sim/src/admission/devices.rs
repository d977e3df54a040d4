//! What the controller of resource claims does: it makes them from templates, and frees those that nothing uses.

use bayplan_kubernetes::wire::{self, NativePodGroup, OwnerReference, PodClaim, Resource, Text};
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
            if let Body::NativeGroup(group) = &entry.body
                && !group.spec.resource_claims.is_empty()
            {
                let key = (group.metadata.namespace.clone(), group.metadata.name.clone());
                self.group_claims.insert(key, (**group).clone());
            }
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

    /// Makes the claims that a pod lacks, and names them in its status. One that its group has too is made once.
    pub(super) fn make_device_claims(&mut self, pod: &mut wire::Pod) -> Result<(), Refusal> {
        for wanted in
            pod.spec.resource_claims.iter().filter(|claim| !claim.resource_claim_template_name.is_empty())
        {
            let key = (pod.metadata.namespace.clone(), pod.spec.scheduling_group.pod_group_name.clone());
            let statuses = &mut pod.status.resource_claim_statuses;
            let Some(mut group) = self
                .group_claims
                .get(&key)
                .filter(|group| group.spec.resource_claims.contains(wanted))
                .cloned()
            else {
                self.make_device_claim(wanted, &pod.metadata, None, statuses)?;
                continue;
            };
            let api_version = format!("{}/{}", NativePodGroup::GROUP, NativePodGroup::VERSION);
            let owner = OwnerReference::controller(&api_version, NativePodGroup::KIND, &group.metadata.name);
            let of_group = &mut group.status.resource_claim_statuses;
            self.make_device_claim(wanted, &group.metadata, Some(owner), of_group)?;
            statuses.retain(|status| status.name != wanted.name);
            statuses.extend(of_group.iter().filter(|status| status.name == wanted.name).cloned());
            self.group_claims.insert(key, group);
        }
        Ok(())
    }

    /// Makes a claim for the pod or the `group` that has `meta`, unless its `statuses` name one that exists.
    fn make_device_claim(
        &mut self,
        wanted: &PodClaim,
        meta: &wire::Meta,
        group: Option<OwnerReference>,
        statuses: &mut Vec<PodClaim>,
    ) -> Result<(), Refusal> {
        let (namespace, template) = (&meta.namespace, &wanted.resource_claim_template_name);
        let exists = |name: &Text| self.device_claims.contains(&(namespace.clone(), name.clone()));
        let made = statuses
            .iter()
            .find(|status| status.name == wanted.name)
            .map(|status| &status.resource_claim_name);
        if made.is_some_and(|name| name.is_empty() || exists(name)) {
            return Ok(());
        }
        let Some(claim) = self.manifests.claim_templates.get(&(namespace.clone(), template.clone())) else {
            let warning = format!(
                "ResourceClaimTemplate {namespace}/{template} is not in the input, so no claim is made from it"
            );
            self.admitted.warnings.insert(warning);
            return Ok(());
        };
        let mut name = Text::from(format!("{}-{}", meta.name, wanted.name));
        while exists(&name) {
            name.push_str("-x");
        }
        let mut status = PodClaim::default();
        (status.name, status.resource_claim_name) = (wanted.name.clone(), name.clone());
        statuses.retain(|status| status.name != wanted.name);
        statuses.push(status);

        let mut made = wire::ResourceClaim::default();
        (made.metadata, made.spec) = (owned_by(meta, &claim.metadata, name), claim.spec.clone());
        if let Some(group) = group {
            made.metadata.owner_references = vec![group];
        }
        self.add_device_claim(&made)
    }

    fn add_device_claim(&mut self, claim: &wire::ResourceClaim) -> Result<(), Refusal> {
        self.device_claims.insert((claim.metadata.namespace.clone(), claim.metadata.name.clone()));
        self.admitted.objects.push(self.manifests.event(claim, None)?);
        Ok(())
    }
}
