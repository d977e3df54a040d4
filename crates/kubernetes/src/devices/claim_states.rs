//! Which claims have devices, and whether those count as in use.
//!
//! A claim keeps its devices until the cluster says otherwise, with one exception. Once all its users have left their
//! node, or only wait for this scheduler, its allocation is *releasable*: the devices count as free, and whoever is
//! given one has the claim deallocated first. So a trial frees devices by removing pods, a victim's are free as soon as
//! its room is, and a bind that never happened leaks none. A claim that is reserved for a group outlives that group's
//! pods, so it is releasable only while some wait for this scheduler and none runs.

use std::sync::Arc;

use bayplan_framework::model::{ObjectKey, Uid};
use bayplan_framework::snapshot::{NodeId, PlacedId, Snapshot};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::grant::{ClaimKind, Grant};
use super::inventory::{AllocationEntry, Inventory};
use super::model::{Allocation, DeviceClaim};
use crate::pods_by_claim::{AttemptId, PodsByClaim, Stage};

/// A pod that uses a claim, or did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ClaimUser {
    pub(super) pod: Uid,
    pub(super) status: UserStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum UserStatus {
    Reserved(AttemptId),
    BoundTo(NodeId),
}

#[derive(Debug, Default)]
pub(super) struct ClaimState {
    /// What Reserve has picked. It is kept until a user is bound and the cluster shows devices, or no user is left.
    pub(super) grant: Option<Arc<Grant>>,
    pub(super) users: SmallVec<[ClaimUser; 1]>,
    /// The pods that name the claim and are placed on a node, whether they use it or only hold room.
    pub(super) placed: SmallVec<[(PlacedId, Uid); 1]>,
    /// The claims whose grants will deallocate this claim's stored allocation.
    pub(super) to_be_released_by: Vec<ObjectKey>,
    /// The entries that the inventory has for this claim.
    in_inventory: SmallVec<[AllocationEntry; 1]>,
}

impl ClaimState {
    pub(super) fn has_user(&self, pod: &Uid) -> bool {
        self.users.iter().any(|user| user.pod == *pod)
    }

    /// Whether Reserve has made `pod` a user.
    pub(super) fn has_reserved(&self, pod: &Uid) -> bool {
        self.users.iter().any(|user| user.pod == *pod && matches!(user.status, UserStatus::Reserved(_)))
    }

    /// Whether the cluster's allocation counts as in use.
    fn counts_stored(&self, key: &ObjectKey, claim: &DeviceClaim, pods_by_claim: &PodsByClaim) -> bool {
        let waits = |pod: &Uid| pods_by_claim.stage(pod) == Some(Stage::WaitsForUs);
        let is_out_of_use = |user: &Uid| {
            if claim.reserved_for_groups.contains(user) {
                pods_by_claim.of(key).next().is_some() && pods_by_claim.of(key).all(waits)
            } else {
                self.has_user(user) || waits(user)
            }
        };
        self.is_in_use()
            || !claim.has_finalizer
            || (claim.reserved_for.is_empty() && self.users.is_empty())
            || !claim.reserved_for.iter().all(is_out_of_use)
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.placed.iter().any(|(_, pod)| self.has_user(pod))
    }

    fn entries(
        &self,
        key: &ObjectKey,
        claim: Option<&DeviceClaim>,
        pods_by_claim: &PodsByClaim,
    ) -> SmallVec<[AllocationEntry; 1]> {
        let granted =
            self.grant.as_ref().filter(|grant| grant.kind == ClaimKind::OfGroup || self.is_in_use());
        let granted = granted
            .map(|grant| AllocationEntry { allocation: Arc::clone(&grant.allocation), is_counted: true });
        let stored = claim.and_then(|claim| {
            let stored = claim.allocation.as_ref()?;
            let is_counted = match &self.grant {
                Some(grant) if grant.allocation.has_same_devices(stored) => return None,
                Some(grant) => !grant.replaces(stored),
                None => self.counts_stored(key, claim, pods_by_claim),
            };
            Some(AllocationEntry { allocation: Arc::clone(stored), is_counted })
        });
        granted.into_iter().chain(stored).collect()
    }
}

#[derive(Debug, Default)]
pub(super) struct ClaimStates {
    pub(super) pods_by_claim: PodsByClaim,
    by_claim: HashMap<ObjectKey, ClaimState>,
}

impl ClaimStates {
    pub(super) fn get(&self, key: &ObjectKey) -> Option<&ClaimState> {
        self.by_claim.get(key)
    }

    /// The devices that a claim has, or is about to.
    pub(super) fn allocation<'a>(
        &'a self,
        key: &ObjectKey,
        claim: Option<&'a DeviceClaim>,
    ) -> Option<&'a Arc<Allocation>> {
        let granted = self.get(key).and_then(|state| state.grant.as_ref());
        granted.map(|grant| &grant.allocation).or(claim.and_then(|claim| claim.allocation.as_ref()))
    }

    /// The allocation that a new user of a claim would find, and whether the claim may be given other devices.
    pub(super) fn existing(&self, key: &ObjectKey, claim: &DeviceClaim) -> (Option<AllocationEntry>, bool) {
        let (Some(state), Some(allocation)) = (self.get(key), self.allocation(key, Some(claim))) else {
            return (None, true);
        };
        let is_counted = state.grant.is_some() || state.counts_stored(key, claim, &self.pods_by_claim);
        let is_unused = claim.reserved_for.is_empty() && state.users.is_empty() && claim.has_finalizer;
        let may_keep =
            state.grant.is_some() || state.to_be_released_by.is_empty() || (is_counted && !is_unused);
        (
            may_keep.then(|| AllocationEntry { allocation: Arc::clone(allocation), is_counted }),
            !is_counted || is_unused,
        )
    }

    /// The one of a claim's bound users that is charged for it.
    pub(super) fn charged_user<'a>(&'a self, key: &ObjectKey, claim: &'a DeviceClaim) -> Option<&'a Uid> {
        let is_bound = |pod: &&Uid| self.pods_by_claim.stage(pod) == Some(Stage::Bound);
        let users = self.get(key).into_iter().flat_map(|state| &state.users).map(|user| &user.pod);
        claim.reserved_for.iter().chain(users).chain(self.pods_by_claim.of(key)).find(is_bound)
    }

    /// Whether a pod that names the claim is bound.
    pub(super) fn has_bound_pod(&self, key: &ObjectKey) -> bool {
        self.pods_by_claim.of(key).any(|pod| self.pods_by_claim.stage(pod) == Some(Stage::Bound))
    }

    /// The claims that have a user bound to `node`.
    pub(super) fn used_on(&self, node: NodeId) -> Vec<ObjectKey> {
        let is_there =
            |state: &ClaimState| state.users.iter().any(|user| user.status == UserStatus::BoundTo(node));
        self.by_claim.iter().filter(|(_, state)| is_there(state)).map(|(key, _)| key.clone()).collect()
    }

    /// Changes a claim's state, and brings the inventory up to date with that and with the claim itself.
    pub(super) fn edit(
        &mut self,
        snapshot: &Snapshot,
        inventory: &mut Inventory,
        key: &ObjectKey,
        edit: impl FnOnce(&mut ClaimState),
    ) {
        let state = self.by_claim.entry(key.clone()).or_default();
        edit(state);
        let claim = snapshot.object::<DeviceClaim>(key);
        let stage_of = |user: &ClaimUser| self.pods_by_claim.stage(&user.pod);
        state.users.retain(|user| {
            stage_of(user).is_some() || claim.is_some_and(|claim| claim.reserved_for.contains(&user.pod))
        });

        let is_written = |grant: &Grant| {
            claim.and_then(|claim| claim.allocation.as_ref()).is_some_and(|stored| !grant.replaces(stored))
        };
        let is_bound = || state.users.iter().any(|user| stage_of(user) == Some(Stage::Bound));
        let is_abandoned = state.grant.as_ref().is_some_and(|grant| grant.has_lost_its_claim(claim))
            || state.users.iter().all(|user| stage_of(user).is_none());
        let ended = state.grant.take_if(|grant| is_abandoned || (is_written(grant) && is_bound()));

        let entries = state.entries(key, claim, &self.pods_by_claim);
        if entries != state.in_inventory {
            entries.iter().for_each(|new| inventory.record(key, new, true));
            std::mem::replace(&mut state.in_inventory, entries)
                .iter()
                .for_each(|old| inventory.record(key, old, false));
        }
        if state.in_inventory.is_empty() && state.users.is_empty() && state.placed.is_empty() {
            self.by_claim.remove(key);
        }
        for release in ended.filter(|_| is_abandoned).iter().flat_map(|grant| &grant.releases) {
            if let Some(other) = self.by_claim.get_mut(&release.claim) {
                other.to_be_released_by.retain(|taker| taker != key);
            }
        }
    }
}
