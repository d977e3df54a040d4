//! Writes a claim's devices and its new user to the cluster.
//!
//! Each step reads the claim as it is and holds only at that version, so it is safe to repeat after any failure.

use std::sync::Arc;

use bayplan_framework::model::{ObjectKey, Pod, Uid};
use serde_json::Value;

use super::grant::{Grant, Release};
use super::model::{Allocation, Group};
use crate::api::{ApiError, Store};
use crate::converge::{WriteError, converge, fetch, find};
use crate::wire::tree;
use crate::wire::{self, Consumer, ResourceClaim};
use crate::writes::claims::{User, deallocate, protect, reserve};

/// What is to be done for one claim before its pod is bound.
#[derive(Clone, Debug)]
pub(super) struct PreBindTask {
    pub(super) claim: ObjectKey,
    pub(super) uid: Uid,
    pub(super) allocation: Arc<Allocation>,
    /// Set unless the cluster had the allocation already.
    pub(super) grant: Option<Arc<Grant>>,
    /// Set if the claim is reserved for the pod's group, and not for the pod.
    pub(super) group: Option<Group>,
    /// Whether another pod is known to run with the claim. It is looked up only where there are binding conditions.
    pub(super) has_bound_pod: bool,
}

impl PreBindTask {
    pub(super) async fn commit(&self, store: &dyn Store, pod: &Pod) -> Result<(), WriteError> {
        let claim: ResourceClaim = match &self.grant {
            Some(grant) => {
                make_way(store, grant).await?;
                tree::from_value(&store.write(protect(&self.claim, &self.uid)).await?)?
            }
            None => fetch(store, &self.claim.namespace, &self.claim.name).await?,
        };
        let user = self.group.as_ref().map_or(User::Pod(pod), User::Group);
        let written = self.grant.as_deref().map(Grant::to_json);
        allocate(store, claim, &self.uid, user, &self.allocation, written.as_ref()).await
    }
}

/// Reserves the claim that has `uid` for `user`, with `allocation`. If it has none yet, it is given `written`.
pub(super) async fn allocate(
    store: &dyn Store,
    claim: ResourceClaim,
    uid: &Uid,
    user: User<'_>,
    allocation: &Allocation,
    written: Option<&Value>,
) -> Result<(), WriteError> {
    let key = ObjectKey::new(claim.metadata.namespace.as_str(), claim.metadata.name.as_str());
    converge(store, claim, |claim: &ResourceClaim| match (&claim.status.allocation, written) {
        _ if *uid != &*claim.metadata.uid || claim.metadata.deletion_timestamp.is_some() => {
            Err(WriteError::Superseded("it was deleted"))
        }
        (Some(stored), _) if !allocation.is(stored) => {
            Err(WriteError::Superseded("it has been given other devices"))
        }
        (Some(_), _) if user.is_among_users_of(claim) => Ok(None),
        (Some(_), _) => Ok(Some(reserve(claim, user, None))),
        (None, Some(_)) if claim.is_protected() => Ok(Some(reserve(claim, user, written))),
        (None, Some(_)) => Ok(Some(protect(&key, uid))),
        (None, None) => Err(WriteError::Superseded("its devices have been taken back")),
    })
    .await
}

/// Clears the allocations that have the devices of `grant`.
pub(super) async fn make_way(store: &dyn Store, grant: &Grant) -> Result<(), WriteError> {
    for release in &grant.releases {
        take_back(store, release).await?;
    }
    Ok(())
}

/// Clears a releasable allocation, once the API server has confirmed that nothing runs with it.
pub(super) async fn take_back(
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

/// False for a pod that waits, and for a group, whose pods only the loop knows. A pod that runs is an error.
async fn has_ended(store: &dyn Store, namespace: &str, user: &Consumer) -> Result<bool, WriteError> {
    let in_use = WriteError::Superseded("its devices are still in use");
    if !user.is_pod() {
        return if user.is_group() { Ok(false) } else { Err(in_use) };
    }
    match find::<wire::Pod>(store, namespace, &user.name).await? {
        None => Ok(true),
        Some(pod) if pod.metadata.uid != user.uid || pod.is_finished() => Ok(true),
        Some(pod) if pod.node().is_some() => Err(in_use),
        Some(_) => Ok(false),
    }
}
