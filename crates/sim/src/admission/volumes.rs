//! What the controllers of volumes do: they make pods' claims, and bind those that do not wait for a pod.

use std::collections::BTreeMap;

use bayplan_kubernetes::wire::{
    self, BindingMode, ClaimReference, Operator, PersistentVolume, PersistentVolumeClaim, Quantities,
    StorageClass, StoragePhase, Text, VolumeMode,
};
use bayplan_resources::{Quantity, ResourceName};
use foldhash::{HashMap, HashSet};

use super::defaults::is_stored;
use super::unbound_volumes::UnboundVolumes;
use super::{Admission, Admitted, loosen_owner, owned_by};
use crate::error::{ManifestError, Refusal};
use crate::manifests::{Body, Entry, Manifests};

const IS_DEFAULT: &str = "storageclass.kubernetes.io/is-default-class";

pub(super) struct Binder<'a> {
    manifests: &'a Manifests,
    volumes: BTreeMap<&'a str, (&'a Entry, PersistentVolume)>,
    free: UnboundVolumes<'a>,
    /// Those that are for a claim, by its namespace and name.
    kept: HashMap<(&'a str, &'a str), &'a str>,
    /// The namespace and name of each claim.
    claims: HashSet<(Text, Text)>,
}

impl<'a> Binder<'a> {
    pub(super) fn new(manifests: &'a Manifests) -> Self {
        let (free, kept) = Default::default();
        let mut binder = Self { manifests, volumes: BTreeMap::new(), free, kept, claims: HashSet::default() };
        for entry in &manifests.entries {
            let Body::Volume(given) = &entry.body else { continue };
            let (name, mut volume) = (given.metadata.name.as_str(), (**given).clone());
            if matches!(volume.status.phase, StoragePhase::Unset | StoragePhase::Pending) {
                volume.status.phase = StoragePhase::Available;
            }
            match &given.spec.claim_ref {
                Some(claim) => _ = binder.kept.insert((&claim.namespace, &claim.name), name),
                None => binder.free.insert(given, size(&given.spec.capacity)),
            }
            binder.volumes.insert(name, (entry, volume));
        }
        binder
    }

    /// Passes on the given volumes, as they are once every claim is known.
    pub(super) fn finish(&self, admitted: &mut Admitted) -> Result<(), ManifestError> {
        for (entry, volume) in self.volumes.values() {
            admitted
                .objects
                .push(self.manifests.event(volume, None).map_err(|refusal| entry.error(refusal))?);
        }
        Ok(())
    }

    /// Does nothing if there is a claim of that name already.
    fn add(&mut self, mut claim: PersistentVolumeClaim, admitted: &mut Admitted) -> Result<(), Refusal> {
        if !self.claims.insert((claim.metadata.namespace.clone(), claim.metadata.name.clone())) {
            return Ok(());
        }
        loosen_owner(&mut claim.metadata);
        let classes = &self.manifests.storage_classes;
        if claim.class().is_none() && !is_stored(&claim.metadata) {
            let is_default = |class: &&StorageClass| {
                class.metadata.annotations.get(&IS_DEFAULT).is_some_and(|value| value == "true")
            };
            let newest = |class: &&StorageClass| {
                class.metadata.creation_timestamp.as_ref().and_then(wire::Time::valid)
            };
            claim.spec.storage_class_name = classes
                .values()
                .rev()
                .filter(is_default)
                .max_by_key(newest)
                .map(|class| class.metadata.name.clone());
        }
        // It is checked before a volume is made in its likeness, so that an error names its own field.
        self.manifests.event(&claim, None)?;
        let class = claim.class().and_then(|name| classes.get(name));
        let waits = class.is_some_and(|class| class.volume_binding_mode == BindingMode::WaitForFirstConsumer);
        let volume = match (!claim.is_bound() && (!waits || !claim.spec.volume_name.is_empty()))
            .then(|| self.bind(&claim))
        {
            Some(None) => self.provision(&claim, class, admitted)?,
            given => given.flatten(),
        };
        if let Some((_, volume)) =
            self.volumes.get_mut(claim.spec.volume_name.as_str()).filter(|_| claim.is_bound())
        {
            volume.spec.claim_ref.get_or_insert_with(|| reference(&claim));
            self.free.remove(&claim.spec.volume_name);
        }
        if let Some(volume) = volume {
            claim.spec.volume_name = volume;
            claim.metadata.annotations.insert(PersistentVolumeClaim::BIND_COMPLETED.into(), "yes".into());
        }
        admitted.objects.push(self.manifests.event(&claim, None)?);
        Ok(())
    }

    /// The given volume that the claim gets, if any.
    fn bind(&mut self, claim: &PersistentVolumeClaim) -> Option<Text> {
        let (meta, spec) = (&claim.metadata, &claim.spec);
        let selector = spec
            .selector
            .as_ref()
            .and_then(|selector| self.manifests.converter.selector(Some(selector)).ok());
        let will_do = |name: &&str| {
            let Some((_, volume)) = self.volumes.get(name) else { return false };
            let is_chosen = match &volume.spec.claim_ref {
                Some(reference) => reference.names(meta),
                None => selector.as_ref().is_none_or(|selector| {
                    selector.matches(&self.manifests.converter.labels(&volume.metadata.labels))
                }),
            };
            is_chosen
                && size(&volume.spec.capacity) >= size(&spec.resources.requests)
                && spec.access_modes.iter().all(|mode| volume.spec.access_modes.contains(mode))
                && (volume.spec.volume_mode == VolumeMode::Block) == (spec.volume_mode == VolumeMode::Block)
        };
        let kept = self.kept.get(&(meta.namespace.as_str(), meta.name.as_str()));
        let name = match spec.volume_name.as_str() {
            "" => {
                let free = self.free.candidates(
                    claim.class().unwrap_or_default(),
                    size(&spec.resources.requests),
                    selector.as_ref(),
                );
                kept.copied().into_iter().chain(free).find(will_do)
            }
            named => Some(named).filter(will_do),
        };
        let name = Text::from(name?);
        self.free.remove(&name);

        self.volumes.get_mut(name.as_str())?.1.spec.claim_ref = Some(reference(claim));
        Some(name)
    }

    /// The volume that would be made for the claim, if the given ones have none for it.
    fn provision(
        &self,
        claim: &PersistentVolumeClaim,
        class: Option<&StorageClass>,
        admitted: &mut Admitted,
    ) -> Result<Option<Text>, Refusal> {
        // Manifests are often written for a cluster whose classes they do not have.
        let is_assumed = class.is_none() && claim.class() != Some("") && !is_stored(&claim.metadata);
        if !claim.spec.volume_name.is_empty() || !(is_assumed || class.is_some_and(StorageClass::provisions))
        {
            return Ok(None);
        }
        let mut volume = PersistentVolume::default();
        volume.metadata.name =
            format!("simulated/{}/{}", claim.metadata.namespace, claim.metadata.name).into();
        volume.spec.claim_ref = Some(reference(claim));
        if let Some(class) = class {
            let csi = volume.spec.csi.insert(wire::CsiVolume::default());
            (csi.driver, csi.volume_handle) = (class.provisioner.clone(), volume.metadata.name.clone());
            volume.spec.node_affinity.required = allowed_nodes(class);
        } else {
            let class = claim
                .class()
                .map_or("the default StorageClass".to_owned(), |name| format!("StorageClass {name:?}"));
            admitted
                .warnings
                .insert(format!("{class} is not in the input, so its volumes are taken to suit every node"));
        }
        admitted.objects.push(self.manifests.event(&volume, None)?);
        Ok(Some(volume.metadata.name))
    }
}

fn size(quantities: &Quantities) -> Option<Quantity> {
    quantities.get(&ResourceName::new("storage"))?.valid()
}

fn reference(claim: &PersistentVolumeClaim) -> ClaimReference {
    let mut reference = ClaimReference::default();
    (reference.namespace, reference.name) = (claim.metadata.namespace.clone(), claim.metadata.name.clone());
    reference
}

fn allowed_nodes(class: &StorageClass) -> Option<wire::NodeSelector> {
    let mut selector = wire::NodeSelector::default();
    for allowed in &class.allowed_topologies {
        let mut term = wire::NodeSelectorTerm::default();
        for label in &allowed.match_label_expressions {
            let mut requirement = wire::Requirement::new(&label.key, Operator::In, "");
            requirement.values.clone_from(&label.values);
            term.match_expressions.push(requirement);
        }
        selector.node_selector_terms.push(term);
    }
    (!class.allowed_topologies.is_empty()).then_some(selector)
}

impl Admission<'_> {
    pub(super) fn given_volume_claims(&mut self) -> Result<(), ManifestError> {
        let claims = self.manifests.entries.iter().filter_map(|entry| {
            if let Body::VolumeClaim(claim) = &entry.body { Some((entry, claim)) } else { None }
        });
        let mut claims: Vec<_> = claims.collect();
        // Those that name their volume get it before any other can.
        claims.sort_by_key(|(_, claim)| claim.spec.volume_name.is_empty());
        for (entry, claim) in claims {
            self.binder.add((**claim).clone(), &mut self.admitted).map_err(|refusal| entry.error(refusal))?;
        }
        Ok(())
    }

    pub(super) fn make_ephemeral_claims(&mut self, pod: &wire::Pod) -> Result<(), Refusal> {
        for (position, volume) in pod.spec.volumes.iter().enumerate() {
            let Some(template) =
                volume.ephemeral.as_ref().and_then(|ephemeral| ephemeral.volume_claim_template.as_deref())
            else {
                continue;
            };
            let mut claim = PersistentVolumeClaim::default();
            claim.metadata = owned_by(
                &pod.metadata,
                &template.metadata,
                format!("{}-{}", pod.metadata.name, volume.name).into(),
            );
            claim.spec = template.spec.clone();
            let field = || format!("spec.volumes[{position}].ephemeral.volumeClaimTemplate");
            self.binder.add(claim, &mut self.admitted).map_err(|refusal| refusal.under(&field()))?;
        }
        Ok(())
    }

    /// Gives a StatefulSet's pod its claims, and makes those that there are not.
    pub(super) fn make_member_claims(
        &mut self,
        pod: &mut wire::Pod,
        templates: &[PersistentVolumeClaim],
    ) -> Result<(), Refusal> {
        for (position, template) in templates.iter().enumerate() {
            let mut claim = PersistentVolumeClaim::default();
            claim.metadata = owned_by(
                &pod.metadata,
                &template.metadata,
                format!("{}-{}", template.metadata.name, pod.metadata.name).into(),
            );
            claim.spec = template.spec.clone();
            let mut volume = wire::Volume::default();
            volume.name.clone_from(&template.metadata.name);
            volume
                .persistent_volume_claim
                .insert(wire::ClaimedVolume::default())
                .claim_name
                .clone_from(&claim.metadata.name);
            pod.spec.volumes.retain(|given| given.name != volume.name);
            pod.spec.volumes.push(volume);
            self.binder
                .add(claim, &mut self.admitted)
                .map_err(|refusal| refusal.under(&format!("spec.volumeClaimTemplates[{position}]")))?;
        }
        Ok(())
    }
}
