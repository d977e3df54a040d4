//! Keeps the index up to date with the snapshot.

use std::sync::Arc;

use bayplan_framework::internal::DeviceRequests;
use bayplan_framework::model::{Lifecycle, Name, Node, Pod, PodSpec, Uid};
use bayplan_framework::snapshot::{Index, NodeId, NodeView, ObjectChange, Outdated, PlacedPod, Snapshot};
use bayplan_resources::Amount;

use super::Devices;
use crate::devices::claim_states::{ClaimUser, UserStatus};
use crate::devices::model::{DeviceClaim, DeviceClass, PoolKey, Slice, TaintRule};
use crate::devices::needs::{Need, needs_of};
use crate::pods_by_claim::keys_of;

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
        let (needs, host, mark) = (needs_of(&pod), pod.host(), self.inventory.changed.len());
        let is_bound = pod.node.is_some() && pod.lifecycle != Lifecycle::Expected;
        let mut lacks_devices = false;
        for (need, key) in needs.iter().zip(keys_of::<DeviceClaim>(&pod)) {
            let mut is_reserved = false;
            if let Some(key) = &key {
                self.edit(snapshot, key, |state| {
                    state.placed.push((pod.id(), pod.uid.clone()));
                    let user = ClaimUser { pod: pod.uid.clone(), status: UserStatus::BoundTo(host.id()) };
                    if is_bound && !state.users.contains(&user) {
                        state.users.push(user);
                    }
                    is_reserved = state
                        .users
                        .iter()
                        .any(|user| user.pod == pod.uid && matches!(user.status, UserStatus::Reserved(_)));
                });
            }
            lacks_devices |= !is_reserved && matches!(need, Need::Unshared(_) | Need::Tracked(..));
        }
        if lacks_devices {
            self.resolve_specs_of(snapshot, &pod);
            let unallocated_pods = self.unallocated_pods.entry(host.id()).or_default();
            unallocated_pods.push((pod.id(), Arc::clone(pod.pod())));
            unallocated_pods.sort_by_key(|(id, _)| *id);
        }
        if !needs.is_empty() {
            self.forget_changes_to(&host.name, mark);
        }
    }

    fn pod_removed(&mut self, snapshot: &Snapshot, pod: PlacedPod<'_>) {
        let (needs, mark) = (needs_of(&pod), self.inventory.changed.len());
        if needs.is_empty() {
            return;
        }
        for key in keys_of::<DeviceClaim>(&pod).take(needs.len()).flatten() {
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
            (self.class_revision, self.have_devices_changed) = (self.class_revision + 1, true);
            let hosts: Vec<_> = self.inventory.hosts().cloned().collect();
            self.inventory.with_other_devices.extend(hosts);
            if snapshot.objects::<TaintRule>().any(|(_, rule)| rule.class.as_ref() == Some(&key.name)) {
                self.reload(snapshot, &self.inventory.keys());
            }
        }
    }

    fn complete_pod(&mut self, snapshot: &Snapshot, pod: &Pod, is_ours: bool, spec: &mut PodSpec) {
        for key in self.claim_states.pods_by_claim.update_pod::<DeviceClaim>(pod, is_ours) {
            self.edit(snapshot, &key, |_| {});
            // The user that is charged for a shared claim may change when one is bound.
            if pod.node.is_some() && self.claim_states.pods_by_claim.is_shared(&key) {
                self.claim_states.pods_by_claim.outdate(&key);
            }
        }
        self.complete(snapshot, pod, spec);
    }

    fn pod_ended(&mut self, snapshot: &Snapshot, pod: &Uid) {
        for key in self.claim_states.pods_by_claim.end(pod) {
            self.edit(snapshot, &key, |_| {});
            self.claim_states.pods_by_claim.outdate(&key);
        }
    }

    fn count_devices(&mut self, snapshot: &Snapshot, node: &Name, devices: &mut Amount) {
        *devices += &self.count(snapshot, node);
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
            self.claim_states.pods_by_claim.outdate_waiting();
        }
        outdated.pods.extend(std::mem::take(&mut self.claim_states.pods_by_claim.outdated));
        outdated.nodes.extend(self.inventory.with_other_devices.drain(..));
        outdated.usage.extend(
            self.inventory.changed.drain(..).filter_map(|name| snapshot.node_named(&name).map(NodeView::id)),
        );
    }
}

impl Devices {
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
