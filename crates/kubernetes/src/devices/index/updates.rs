//! Keeps the index up to date with the snapshot.

use std::sync::Arc;

use bayplan_framework::internal::{ClaimedResources, DeviceRequests, GroupClaims};
use bayplan_framework::model::{Lifecycle, Name, Node, ObjectKey, Pod, PodSpec, Uid};
use bayplan_framework::snapshot::{Index, NodeId, NodeView, ObjectChange, Outdated, PlacedPod, Snapshot};
use bayplan_resources::Amount;

use super::Devices;
use super::extended::named_in_status;
use crate::devices::claim_states::{ClaimUser, UserStatus};
use crate::devices::model::{DeviceClaim, DeviceClass, PoolKey, Slice, TaintRule};
use crate::devices::needs::{Need, needs_of};
use crate::pods_by_claim::{Keys, keys_of};

impl Index for Devices {
    fn node_changed(&mut self, snapshot: &Snapshot, id: NodeId, _: Option<&Node>, new: Option<&Node>) {
        self.inventory.follow_node(id, new.map(|node| &node.name));
        // The pods of a deleted node may still run, and use devices that other nodes can reach.
        if new.is_none() && self.inventory.wide_pools().next().is_some() {
            for key in self.claim_states.used_on(id) {
                self.edit(snapshot, &key, |state| {
                    let pods: Vec<_> = state
                        .users
                        .iter()
                        .filter(|user| user.status == UserStatus::BoundTo(id))
                        .map(|user| user.pod.clone())
                        .collect();
                    state.users.retain(|user| !pods.contains(&user.pod));
                });
            }
        }
    }

    fn pod_added(&mut self, snapshot: &Snapshot, pod: PlacedPod<'_>) {
        if needs_of(&pod).is_empty() && !uses_extended_claim(pod) {
            return;
        }
        let mark = self.inventory.changed.len();
        let user = ClaimUser { pod: pod.uid.clone(), status: UserStatus::BoundTo(pod.host().id()) };
        for key in self.keys_in_use(pod) {
            self.edit(snapshot, &key, |state| {
                state.placed.push((pod.id(), pod.uid.clone()));
                if is_bound(pod) && !state.users.contains(&user) {
                    state.users.push(user.clone());
                }
            });
        }
        self.note_if_unallocated(snapshot, pod);
        self.forget_changes_to(&pod.host().name, mark);
    }

    fn pod_removed(&mut self, snapshot: &Snapshot, pod: PlacedPod<'_>) {
        if needs_of(&pod).is_empty() && !uses_extended_claim(pod) {
            return;
        }
        let mark = self.inventory.changed.len();
        for key in self.keys_in_use(pod) {
            self.edit(snapshot, &key, |state| state.placed.retain(|(id, _)| *id != pod.id()));
        }
        self.remove_unallocated(pod.host().id(), |id, _| id == pod.id());
        self.forget_changes_to(&pod.host().name, mark);
    }

    fn object_changed(&mut self, snapshot: &Snapshot, change: &ObjectChange) {
        let key = change.key();
        if change.is::<DeviceClaim>() {
            let [old, new] =
                [change.before::<DeviceClaim>(), change.after()].map(|claim| claim?.allocation.as_ref());
            self.edit(snapshot, key, |state| state.to_be_released_by.retain(|_| old == new));
            self.claim_states.pods_by_claim.outdate(key);
            self.extended.claim_changed(change);
            if old.is_some() != new.is_some() {
                self.review_extended_users(snapshot, key);
            }
        } else if change.is::<GroupClaims>() {
            let versions = change.before::<GroupClaims>().into_iter().chain(change.after());
            for (_, claim) in versions.flat_map(|group| &group.entries) {
                self.claim_states
                    .pods_by_claim
                    .outdate(&ObjectKey::new(key.namespace.clone(), claim.clone()));
            }
        } else if change.is::<Slice>() {
            let [old, new] =
                [change.before::<Slice>(), change.after()].map(|slice| Some(slice?.pool.clone()));
            if let Some(pool) = &old {
                self.inventory.list_slice(&key.name, pool, false);
            }
            if let Some(pool) = &new {
                self.inventory.list_slice(&key.name, pool, true);
            }
            let mut pools: Vec<_> = old.into_iter().chain(new).collect();
            pools.dedup();
            self.reload(snapshot, &pools);
        } else if change.is::<TaintRule>() {
            self.reload(snapshot, &self.inventory.keys());
        } else if change.is::<DeviceClass>() {
            self.forget_resolved_specs();
            self.counts.clear();
            self.extended.classes_changed(snapshot);
            self.class_revision += 1;
            self.relied_on = <_>::default();
            self.claim_states.pods_by_claim.outdate_waiting();
            let hosts: Vec<_> = self.inventory.hosts().cloned().collect();
            self.inventory.with_other_devices.extend(hosts);
            if snapshot.objects::<TaintRule>().any(|(_, rule)| rule.class.as_ref() == Some(&key.name)) {
                self.reload(snapshot, &self.inventory.keys());
            }
        }
    }

    fn complete_pod(&mut self, snapshot: &Snapshot, pod: &Pod, is_ours: bool, spec: &mut PodSpec) {
        let former = self.extended.key(&pod.uid).cloned();
        let is_reserved =
            |key: &ObjectKey| self.claim_states.get(key).is_some_and(|state| state.has_reserved(&pod.uid));
        let extended = self.extended.complete(pod, spec, is_reserved);
        if let Some(former) = former.filter(|former| self.extended.key(&pod.uid) != Some(former)) {
            self.edit(snapshot, &former, |state| {
                state.placed.retain(|(_, placed)| *placed != pod.uid);
                state.users.retain(|user| user.pod != pod.uid);
            });
        }
        for key in self.claim_states.pods_by_claim.update_pod_with::<DeviceClaim>(pod, is_ours, extended) {
            self.edit(snapshot, &key, |_| {});
        }
        self.complete(snapshot, pod, spec);
    }

    fn pod_ended(&mut self, snapshot: &Snapshot, pod: &Uid) {
        self.extended.forget(pod);
        for key in self.claim_states.pods_by_claim.end(pod) {
            self.edit(snapshot, &key, |_| {});
            self.claim_states.pods_by_claim.outdate_remaining(&key);
        }
    }

    fn count_devices(&mut self, snapshot: &Snapshot, node: &Name, devices: &mut Amount) {
        *devices += &self.count(snapshot, node);
    }

    fn count_claimed_resources(&mut self, snapshot: &Snapshot, node: &Node, counts: &mut Amount) {
        self.extended.count(snapshot, &self.inventory, node, counts);
    }

    fn has_devices(&mut self, snapshot: &Snapshot, requests: &DeviceRequests, node: NodeView<'_>) -> bool {
        requests.0.attached().is_none_or(|specs| self.could_serve(snapshot, specs, node))
    }

    fn count_fallbacks(&mut self, pod: &Pod) -> usize {
        let combinations = needs_of(pod).iter().map(|need| match need {
            Need::Unshared(spec) | Need::Tracked(_, spec) => spec.combinations(),
            Need::Unmade | Need::Unusable(_) | Need::Settled(_) => 1,
        });
        combinations.fold(1, usize::saturating_mul) - 1
    }

    fn set_fallback(&mut self, pod: &Uid, fallback: usize) {
        if fallback == 0 {
            self.fallbacks.remove(pod);
        } else {
            self.fallbacks.insert(pod.clone(), fallback);
        }
    }

    fn report(&mut self, snapshot: &Snapshot, outdated: &mut Outdated) {
        if std::mem::take(&mut self.have_devices_changed) {
            self.review_waiting_pods(snapshot);
        }
        self.extended.report(snapshot, &mut self.inventory, outdated);
        outdated.pods.extend(std::mem::take(&mut self.claim_states.pods_by_claim.outdated));
        outdated.nodes.extend(self.inventory.with_other_devices.drain(..));
        outdated.usage.extend(
            self.inventory.changed.drain(..).filter_map(|name| snapshot.node_named(&name).map(NodeView::id)),
        );
    }
}

fn is_bound(pod: PlacedPod<'_>) -> bool {
    pod.node.is_some() && pod.lifecycle != Lifecycle::Expected
}

/// Whether its node serves one of its extended resources through a claim, or did when it was bound.
fn uses_extended_claim(pod: PlacedPod<'_>) -> bool {
    let is_served = |name| ClaimedResources::of_node(pod.host().facts()).contains(name);
    ClaimedResources::of_pod(&pod).iter().any(is_served) || (is_bound(pod) && named_in_status(&pod).is_some())
}

impl Devices {
    fn keys_in_use(&self, pod: PlacedPod<'_>) -> Keys {
        let extended = self.extended.key(&pod.uid).filter(|_| uses_extended_claim(pod)).cloned();
        keys_of::<DeviceClaim>(&pod).take(needs_of(&pod).len()).flatten().chain(extended).collect()
    }

    /// Has devices set aside for a pod that needs some which it has not been given.
    fn note_if_unallocated(&mut self, snapshot: &Snapshot, pod: PlacedPod<'_>) {
        let is_reserved =
            |key: &ObjectKey| self.claim_states.get(key).is_some_and(|state| state.has_reserved(&pod.uid));
        let lacks_named = needs_of(&pod).iter().zip(keys_of::<DeviceClaim>(&pod)).any(|(need, key)| {
            matches!(need, Need::Unshared(_) | Need::Tracked(..)) && !key.as_ref().is_some_and(is_reserved)
        });
        let has_devices = |key: &ObjectKey| {
            (is_bound(pod) || is_reserved(key))
                && self.claim_states.allocation(key, snapshot.object(key)).is_some()
        };
        if lacks_named || (uses_extended_claim(pod) && !self.extended.key(&pod.uid).is_some_and(has_devices))
        {
            self.resolve_specs_of(snapshot, &pod);
            let unallocated_pods = self.unallocated_pods.entry(pod.host().id()).or_default();
            unallocated_pods.push((pod.id(), Arc::clone(pod.pod())));
            unallocated_pods.sort_by_key(|(id, _)| *id);
        }
    }

    /// Follows a claim for extended resources that has gained or lost its devices. Unlike a claim that a pod names, it
    /// changes no shape, so its pod is not added again.
    fn review_extended_users(&mut self, snapshot: &Snapshot, key: &ObjectKey) {
        let placed = self.claim_states.get(key).into_iter().flat_map(|state| &state.placed);
        let users = placed.filter(|(_, pod)| self.extended.key(pod) == Some(key));
        for pod in users.filter_map(|(id, _)| snapshot.placed(*id)).collect::<Vec<_>>() {
            self.remove_unallocated(pod.host().id(), |id, _| id == pod.id());
            self.note_if_unallocated(snapshot, pod);
            self.inventory.changed.push(pod.host().name.clone());
        }
    }

    /// Drops the changes to `node` that were noted from `since` on. Adding or removing a pod marks its node as changed
    /// anyway, and in a dry run nothing must.
    fn forget_changes_to(&mut self, node: &Name, since: usize) {
        let others: Vec<_> =
            self.inventory.changed.drain(since..).filter(|changed| changed != node).collect();
        self.inventory.changed.extend(others);
    }

    fn reload(&mut self, snapshot: &Snapshot, pools: &[PoolKey]) {
        let revision = self.inventory.revision;
        for pool in pools {
            self.inventory
                .reload(snapshot, pool)
                .iter()
                .for_each(|claim| self.claim_states.pods_by_claim.outdate(claim));
        }
        self.have_devices_changed |= revision != self.inventory.revision;
    }
}
