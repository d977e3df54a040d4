//! Makes the claim for a pod's extended resources, and tells the kubelet which container gets which of its devices.
//!
//! The claim's name follows from the pod's, so each attempt finds what an earlier one has left, even after a restart.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bayplan_framework::model::{Name, ObjectKey, Pod};
use bayplan_resources::ResourceName;

use super::commit::{allocate, make_way};
use super::grant::{Grant, uuid};
use crate::api::{ApiError, Store};
use crate::converge::{WriteError, converge, fetch, find};
use crate::wire::tree;
use crate::wire::{self, ResourceClaim};
use crate::writes::claims::{
    ExtendedRequest, Mapping, User, create_extended, deallocate, delete, name_extended, unprotect,
};

/// Leaves room for the rest within the 253 bytes of an object's name.
const LONGEST_NAME_PREFIX: usize = 220;

/// The claim that Bayplan makes for `pod`.
pub(super) fn key_for(pod: &Pod) -> ObjectKey {
    let prefix = pod.name[..pod.name.floor_char_boundary(LONGEST_NAME_PREFIX)].trim_end_matches(['.', '-']);
    let name = format!("{prefix}-extended-resources-{}", &uuid(&pod.uid)[..8]);
    ObjectKey::new(pod.namespace.clone(), name)
}

/// How many devices of which class serve one extended resource.
#[derive(Clone, Debug)]
pub(super) struct Demand {
    pub(super) resource: ResourceName,
    pub(super) class: Name,
    pub(super) count: usize,
}

/// What is to be done for a pod's extended resources before it is bound.
#[derive(Clone, Debug)]
pub(super) struct ExtendedTask {
    pub(super) claim: ObjectKey,
    /// What the node serves through the claim, in the order of the grant's devices.
    pub(super) demands: Vec<Demand>,
    /// `None` if device plugins serve everything there, and there is only an earlier attempt to clear away.
    pub(super) grant: Option<Arc<Grant>>,
    /// The claims that any scheduler is known to have made for the pod.
    pub(super) earlier: Vec<Name>,
    /// Set before the first write, since the watch may not show that before the next attempt.
    pub(super) is_begun: Arc<AtomicBool>,
}

impl ExtendedTask {
    pub(super) async fn commit(&self, store: &dyn Store, pod: &Pod) -> Result<(), WriteError> {
        // Containers are no part of a shape, so that a pod on a device plugin's node pays nothing for them.
        let stored: wire::Pod = fetch(store, &pod.namespace, &pod.name).await?;
        if pod.uid != &*stored.metadata.uid || stored.node().is_some() {
            return Err(WriteError::Superseded("its pod has been bound or replaced"));
        }
        self.is_begun.store(true, Ordering::Relaxed);
        if let Some(grant) = &self.grant {
            make_way(store, grant).await?;
        }
        for name in self.earlier.iter().filter(|name| **name != self.claim.name) {
            discard(store, pod, name).await?;
        }
        let mappings = match &self.grant {
            Some(grant) => self.write(store, pod, grant, Division::new(&stored, &self.demands)).await?,
            None => discard(store, pod, &self.claim.name).await.map(|()| Vec::new())?,
        };
        let status = (!mappings.is_empty()).then_some((&self.claim.name, &mappings[..]));
        let written: wire::Pod = tree::from_value(&store.write(name_extended(pod, status)).await?)?;
        if status.is_some() && written.status.extended_resource_claim_status.resource_claim_name.is_empty() {
            discard(store, pod, &self.claim.name).await?;
            return Err(WriteError::Superseded(
                "the API server does not store a pod's extendedResourceClaimStatus; \
                 turn on the feature gate DRAExtendedResource",
            ));
        }
        Ok(())
    }

    async fn write(
        &self,
        store: &dyn Store,
        pod: &Pod,
        grant: &Grant,
        Division { requests, mappings }: Division,
    ) -> Result<Vec<Mapping>, WriteError> {
        let claim = self.create(store, pod, grant, &requests).await?;
        let names: Vec<_> =
            requests.iter().flat_map(|request| std::iter::repeat_n(&request.name, request.count)).collect();
        let (uid, written) = (claim.metadata.uid.as_str().into(), grant.to_json_for(&names));
        allocate(store, claim, &uid, User::Pod(pod), &grant.allocation, Some(&written)).await?;
        Ok(mappings)
    }

    /// A claim's requests cannot be changed, so an earlier one that has others is replaced.
    async fn create(
        &self,
        store: &dyn Store,
        pod: &Pod,
        grant: &Grant,
        requests: &[ExtendedRequest],
    ) -> Result<ResourceClaim, WriteError> {
        let create = || store.write(create_extended(&self.claim.name, pod, requests));
        match create().await {
            Err(ApiError::Status { code: 409, .. }) => {}
            created => return Ok(tree::from_value(&created?)?),
        }
        let found: ResourceClaim = fetch(store, &pod.namespace, &self.claim.name).await?;
        if !is_made_for(&found, pod) {
            return Err(WriteError::Superseded("a claim of that name is not the pod's; delete it"));
        }
        if !has_requests(&found, requests) || found.metadata.deletion_timestamp.is_some() {
            let deletion = delete(&found);
            empty(store, pod, found).await?;
            store.write(deletion).await?;
            return Ok(tree::from_value(&create().await?)?);
        }
        if found.status.allocation.as_ref().is_none_or(|stored| grant.allocation.is(stored)) {
            return Ok(found);
        }
        empty(store, pod, found).await?;
        fetch(store, &pod.namespace, &self.claim.name).await
    }
}

fn is_made_for(claim: &ResourceClaim, pod: &Pod) -> bool {
    claim.is_for_extended_resources()
        && claim.metadata.controller().is_some_and(|owner| pod.uid == &*owner.uid)
}

fn has_requests(claim: &ResourceClaim, requests: &[ExtendedRequest]) -> bool {
    let stored = claim.spec.devices.requests.iter().map(|request| {
        let exactly = request.exactly.as_ref()?;
        Some((&*request.name, &*exactly.device_class_name, usize::try_from(exactly.count?).ok()?))
    });
    stored.eq(requests.iter().map(|request| Some((&*request.name, &*request.class, request.count))))
}

/// Takes the devices and the finalizer from a claim that was made for `pod`, which is not bound.
async fn empty(store: &dyn Store, pod: &Pod, claim: ResourceClaim) -> Result<(), WriteError> {
    converge(store, claim, |claim: &ResourceClaim| match &claim.status.allocation {
        _ if claim.status.reserved_for.iter().any(|user| pod.uid != &*user.uid) => {
            Err(WriteError::Superseded("its earlier claim is in use by another pod"))
        }
        Some(_) => Ok(Some(deallocate(claim))),
        None => Ok(claim.is_protected().then(|| unprotect(claim))),
    })
    .await
}

/// Clears away the claim called `name`, if it was made for `pod`.
async fn discard(store: &dyn Store, pod: &Pod, name: &str) -> Result<(), WriteError> {
    let found = find::<ResourceClaim>(store, &pod.namespace, name).await?;
    let Some(claim) = found.filter(|claim| is_made_for(claim, pod)) else { return Ok(()) };
    let deletion = delete(&claim);
    empty(store, pod, claim).await?;
    // Volcano's role cannot delete a claim. An empty one does no harm, and goes with its pod.
    match store.write(deletion).await {
        Ok(_) | Err(ApiError::Status { code: 403 | 404, .. }) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// A pod's devices, divided among its containers.
#[derive(Default)]
struct Division {
    requests: Vec<ExtendedRequest>,
    mappings: Vec<Mapping>,
}

/// A container that requests the resource that is being divided.
struct Asker<'a> {
    /// Among the init containers, followed by the others.
    position: usize,
    container: &'a str,
    /// The name that kube-scheduler would give to its request.
    request: Name,
    count: usize,
    /// False for an init container that ends before the next one starts.
    keeps_running: bool,
}

impl Division {
    fn new(pod: &wire::Pod, demands: &[Demand]) -> Self {
        let mut division = Self::default();
        for (number, demand) in demands.iter().enumerate() {
            let first = division.requests.len();
            division.add(&askers(&pod.spec, &demand.resource), demand);
            // What a pod's overhead requests is taken too, though no container gets it.
            let taken: usize = division.requests[first..].iter().map(|request| request.count).sum();
            if taken < demand.count {
                division.request(format!("overhead-{number}").into(), demand, demand.count - taken);
            }
        }
        division
    }

    /// An init container borrows the devices of those that start after it. One more request makes up what they lack.
    fn add(&mut self, askers: &[Asker<'_>], demand: &Demand) {
        let (lasting, brief): (Vec<_>, Vec<_>) = askers.iter().partition(|asker| asker.keeps_running);
        for asker in &lasting {
            self.request(asker.request.clone(), demand, asker.count);
            self.map(asker, demand, &asker.request);
        }
        let lenders = |asker: &Asker<'_>| -> Vec<_> {
            lasting.iter().filter(|later| later.position > asker.position).collect()
        };
        let lack = |asker: &Asker<'_>| {
            asker.count.saturating_sub(lenders(asker).iter().map(|later| later.count).sum())
        };
        let neediest = brief.iter().max_by_key(|asker| lack(asker)).filter(|asker| lack(asker) > 0);
        let extra = neediest.map(|asker| (&asker.request, lack(asker)));
        if let Some((name, count)) = extra {
            self.request(name.clone(), demand, count);
        }
        for asker in &brief {
            let mut sources: Vec<_> =
                lenders(asker).iter().map(|later| (&later.request, later.count)).chain(extra).collect();
            // Kubernetes 1.34 takes only one mapping for a container and a resource, so one that suffices goes first.
            sources.sort_by_key(|(_, count)| (*count < asker.count, count.abs_diff(asker.count)));
            let mut missing = asker.count;
            for (request, count) in sources {
                if missing > 0 {
                    self.map(asker, demand, request);
                }
                missing = missing.saturating_sub(count);
            }
        }
    }

    fn request(&mut self, name: Name, demand: &Demand, count: usize) {
        self.requests.push(ExtendedRequest { name, class: demand.class.clone(), count });
    }

    fn map(&mut self, asker: &Asker<'_>, demand: &Demand, request: &Name) {
        let (container, resource) = (asker.container.into(), demand.resource.as_str().into());
        self.mappings.push(Mapping { container, resource, request: request.clone() });
    }
}

fn askers<'a>(pod: &'a wire::PodSpec, resource: &ResourceName) -> Vec<Asker<'a>> {
    let containers = pod.init_containers.iter().chain(&pod.containers).enumerate();
    let askers = containers.filter_map(|(position, container)| {
        let requests = &container.resources.requests;
        let (_, units) = requests.units().find(|(name, units)| name == resource && *units > 0)?;
        let rank = requests.iter().filter(|(name, _)| name.as_str() < resource.as_str()).count();
        Some(Asker {
            position,
            container: &container.name,
            request: format!("container-{position}-request-{rank}").into(),
            count: units.try_into().ok()?,
            keeps_running: position >= pod.init_containers.len() || container.is_sidecar(),
        })
    });
    askers.collect()
}
