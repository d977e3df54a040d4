//! Writes a claim's devices and its new user to the cluster.
//!
//! Each step reads the claim as it is and holds only at that version, so it is safe to repeat after any failure.

use std::sync::Arc;

use bayplan_framework::model::{ObjectKey, Pod, Uid};

use super::grant::{Grant, Release};
use super::model::Allocation;
use crate::api::{ApiError, Store};
use crate::converge::{WriteError, converge, fetch};
use crate::wire::{self, Consumer, ResourceClaim};
use crate::writes::claims::{deallocate, protect, reserve};

/// What is to be done for one claim before its pod is bound.
#[derive(Clone, Debug)]
pub(super) struct PreBindTask {
    pub(super) claim: ObjectKey,
    pub(super) uid: Uid,
    pub(super) allocation: Arc<Allocation>,
    /// Set unless the cluster had the allocation already.
    pub(super) grant: Option<Arc<Grant>>,
}

impl PreBindTask {
    pub(super) async fn commit(&self, store: &dyn Store, pod: &Pod) -> Result<(), WriteError> {
        for release in self.grant.iter().flat_map(|grant| &grant.releases) {
            take_back(store, release).await?;
        }
        let claim: ResourceClaim = match &self.grant {
            Some(_) => serde_json::from_value(store.write(protect(&self.claim, &self.uid)).await?)?,
            None => fetch(store, &self.claim.namespace, &self.claim.name).await?,
        };
        converge(store, claim, |claim: &ResourceClaim| match (&claim.status.allocation, &self.grant) {
            _ if self.uid != &*claim.metadata.uid || claim.metadata.deletion_timestamp.is_some() => {
                Err(WriteError::Superseded("it was deleted"))
            }
            (Some(stored), _) if !self.allocation.is(stored) => {
                Err(WriteError::Superseded("it has been given other devices"))
            }
            (Some(_), _) if claim.status.reserved_for.iter().any(|user| pod.uid == &*user.uid) => Ok(None),
            (Some(_), _) => Ok(Some(reserve(claim, pod, None))),
            (None, Some(grant))
                if claim
                    .metadata
                    .finalizers
                    .iter()
                    .any(|finalizer| finalizer == ResourceClaim::FINALIZER) =>
            {
                Ok(Some(reserve(claim, pod, Some(&grant.to_json()))))
            }
            (None, Some(_)) => Ok(Some(protect(&self.claim, &self.uid))),
            (None, None) => Err(WriteError::Superseded("its devices have been taken back")),
        })
        .await
    }
}

/// Clears a releasable allocation, once the API server has confirmed that nothing runs with it.
async fn take_back(
    store: &dyn Store,
    Release { claim: key, version, allocation }: &Release,
) -> Result<(), WriteError> {
    let is_in_the_way =
        |claim: &ResourceClaim| claim.status.allocation.as_ref().is_some_and(|stored| allocation.is(stored));
    let outcome = async {
        let claim: ResourceClaim = fetch(store, &key.namespace, &key.name).await?;
        if !is_in_the_way(&claim) {
            return Ok(());
        }
        let users = claim.status.reserved_for.clone();
        let mut have_all_ended = !users.is_empty();
        for user in &users {
            have_all_ended &= has_ended(store, &key.namespace, user).await?;
        }
        // A user that waits may have been given the same devices again, unless the claim is as it was.
        converge(store, claim, |claim: &ResourceClaim| match is_in_the_way(claim) {
            false => Ok(None),
            true if *version == &*claim.metadata.resource_version
                || (have_all_ended && claim.status.reserved_for == users) =>
            {
                Ok(Some(deallocate(claim)))
            }
            true => Err(WriteError::Superseded("the claim that had its devices has changed")),
        })
        .await
    };
    match outcome.await {
        Err(WriteError::Api(ApiError::Status { code: 404, .. })) => Ok(()),
        outcome => outcome,
    }
}

/// False for a pod that waits. One that runs is an error.
async fn has_ended(store: &dyn Store, namespace: &str, user: &Consumer) -> Result<bool, WriteError> {
    let in_use = WriteError::Superseded("its devices are still in use");
    if (user.api_group.as_str(), user.resource.as_str()) != ("", "pods") {
        return Err(in_use);
    }
    match fetch::<wire::Pod>(store, namespace, &user.name).await {
        Err(WriteError::Api(ApiError::Status { code: 404, .. })) => Ok(true),
        Ok(pod) if pod.metadata.uid != user.uid || pod.is_finished() => Ok(true),
        Ok(pod) if pod.node().is_some() => Err(in_use),
        Ok(_) => Ok(false),
        Err(error) => Err(error),
    }
}
