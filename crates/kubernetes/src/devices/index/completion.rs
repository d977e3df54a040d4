//! What claims add to a pod's shape and size, and slices to what a node offers.

use std::sync::Arc;

use bayplan_framework::internal::{ClaimObstacle, DeviceRequests, SharedCharges};
use bayplan_framework::model::{Claim, Extracted, ObjectKey, Pod, PodSpec};
use bayplan_framework::snapshot::{NodeView, Snapshot};
use bayplan_resources::{Amount, ResourceName};

use super::{Devices, group_of};
use crate::devices::WHOLE;
use crate::devices::cel::Budget;
use crate::devices::inventory::Layout;
use crate::devices::model::{Allocation, ClaimSpec, DeviceClaim, DeviceClass};
use crate::devices::needs::{Need, Needs, UnsharedSpecs, Want};
use crate::devices::resolved::Share;
use crate::devices::selector::all_match;
use crate::pods_by_claim::{claims_of, keys_of};

/// The counts of models that are gone are dropped once there are this many in all.
pub(super) const MOST_COUNTS: usize = 1 << 17;

/// See [`Requests::with_devices`](bayplan_framework::model::Requests::with_devices).
#[derive(Default)]
struct Size {
    certain: Amount,
    at_most: Amount,
    shared: SharedCharges,
}

impl Devices {
    pub(super) fn complete(&mut self, snapshot: &Snapshot, pod: &Pod, spec: &mut PodSpec) {
        let mut size = Size::default();
        let needs: Vec<_> =
            claims_of::<DeviceClaim>(pod).map(|claim| self.need(snapshot, pod, claim, &mut size)).collect();
        match self.obstacle(snapshot, pod) {
            Some(obstacle) => spec.extracted.attach(obstacle),
            None => spec.extracted.detach::<ClaimObstacle>(),
        }
        // A claim may have turned out to be needless.
        if !needs.is_empty() || spec.extracted.attached::<Needs>().is_some() {
            spec.requests = spec.requests.with_devices(&size.certain, &size.at_most);
            let unshared = needs.iter().filter_map(|need| match need {
                Need::Unshared(spec) => Some(Arc::clone(spec)),
                _ => None,
            });
            let mut requests = Extracted::default();
            requests.attach(UnsharedSpecs(unshared.collect()));
            spec.extracted.attach(DeviceRequests(requests));
            spec.extracted.attach(Needs(needs));
            spec.extracted.attach(size.shared);
        }
    }

    /// Has the waiting pods completed again if the devices that have changed make a difference to any.
    pub(super) fn review_waiting_pods(&mut self, snapshot: &Snapshot) {
        let (relied_on, waiting) =
            (std::mem::take(&mut self.relied_on), self.claim_states.pods_by_claim.waiting_count());
        if relied_on.all(waiting, |spec, facts| facts.hold_for(&self.resolve(snapshot, spec))) {
            self.relied_on = relied_on;
        } else {
            self.claim_states.pods_by_claim.outdate_waiting();
        }
    }

    pub(super) fn could_serve(
        &mut self,
        snapshot: &Snapshot,
        specs: &UnsharedSpecs,
        node: NodeView<'_>,
    ) -> bool {
        let resolved = specs.0.iter().map(|spec| self.resolve(snapshot, spec));
        // Devices that many nodes can reach come and go without any change to a node.
        let wants: Vec<_> = resolved.filter(|resolved| !resolved.is_wide).map(Want::new).collect();
        wants.is_empty() || self.search_vacant(node).serve(&wants, None).is_ok()
    }

    pub(super) fn count(&mut self, snapshot: &Snapshot, node: &str) -> Amount {
        if self.counts.len() > MOST_COUNTS {
            self.counts.clear();
        }
        let mut total = Amount::new();
        for model in self.inventory.local_pools(node).map(|pool| &pool.model) {
            total +=
                &*self.counts.entry(model.serial).or_insert_with(|| count_by_class(snapshot, &model.layout));
        }
        total
    }

    /// Why Bayplan cannot pick the devices of one of a waiting pod's claims.
    fn obstacle(&mut self, snapshot: &Snapshot, pod: &Pod) -> Option<ClaimObstacle> {
        let keys = keys_of::<DeviceClaim>(pod).take(pod.claims.len()).flatten();
        keys.filter(|_| pod.node.is_none()).find_map(|key| {
            let claim = snapshot.object::<DeviceClaim>(&key)?;
            if self.claim_states.allocation(&key, Some(claim)).is_some() {
                return None;
            }
            Some(ClaimObstacle(self.resolve(snapshot, &claim.spec).obstacle.as_deref()?.into()))
        })
    }

    fn need(&mut self, snapshot: &Snapshot, pod: &Pod, claim: &Claim, size: &mut Size) -> Need {
        let Some(name) = &claim.name else { return Need::Unmade };
        let key = ObjectKey::new(pod.namespace.clone(), name.clone());
        let Some(found) = snapshot.object::<DeviceClaim>(&key) else {
            return Need::Unusable(format!("resourceclaim {name:?} not found"));
        };
        let (is_shared, is_bound) = (self.claim_states.pods_by_claim.is_shared(&key), pod.node.is_some());
        let allocation = self.claim_states.allocation(&key, Some(found)).cloned();
        let is_groups = group_of(snapshot, pod, &key).is_some();
        let charged = allocation.as_ref().and_then(|_| self.claim_states.charged_user(&key, found)).cloned();
        self.claim_states.pods_by_claim.note_charged(&key, charged.as_ref());
        if let Some((allocation, charged)) = allocation.as_ref().zip(charged) {
            if charged == pod.uid {
                self.add_allocated(&found.spec, allocation, size);
            }
        } else {
            let resolved = self.resolve(snapshot, &found.spec);
            self.relied_on.note(&resolved);

            size.at_most += &resolved.at_most;
            if is_shared {
                size.shared.0.push((name.clone(), resolved.at_most.clone()));
            } else {
                size.certain += &resolved.certain;
            }
        }
        let is_user = || self.claim_states.get(&key).is_some_and(|state| state.has_user(&pod.uid));
        if is_bound && allocation.is_some() {
            Need::Settled(Arc::clone(&found.spec))
        } else if found.is_deleted {
            Need::Unusable(format!("resourceclaim {name:?} is being deleted"))
        } else if claim.is_generated && !is_groups && !found.owner.as_ref().is_some_and(|owner| owner.is(pod))
        {
            Need::Unusable(format!(
                "ResourceClaim {}/{name} was not created for pod {pod} (pod is not owner)",
                pod.namespace
            ))
        } else if is_shared || is_groups || (allocation.is_some() && !is_user()) {
            Need::Tracked(name.clone(), Arc::clone(&found.spec))
        } else {
            Need::Unshared(Arc::clone(&found.spec))
        }
    }

    /// A device that is not known counts whole.
    fn add_allocated(&self, spec: &ClaimSpec, allocation: &Allocation, size: &mut Size) {
        for allocated in allocation.devices.iter().filter(|allocated| !allocated.is_admin) {
            let Some(choice) = spec.choice(&allocated.request) else { continue };
            let share = self.inventory.pool(&allocated.pool).and_then(|pool| {
                let (position, portion) = pool.model.locate(allocated)?;
                let share = Share::of(&pool.model.layout.devices[position], portion.as_ref());
                Some(if pool.reach.only_node().is_some() { share } else { Share { least: 0, ..share } })
            });
            let Share { least, most } = share.unwrap_or(Share { least: 0, most: WHOLE });
            for (total, share) in [(&mut size.certain, least), (&mut size.at_most, most)] {
                total.set(choice.resource.clone(), total.get(&choice.resource) + u128::from(share));
            }
        }
    }
}

fn count_by_class(snapshot: &Snapshot, layout: &Layout) -> Amount {
    let counts = snapshot.objects::<DeviceClass>().map(|(key, class)| {
        let mut budget = Budget::default();
        let members = layout
            .devices
            .iter()
            .filter(|device| all_match(&class.selectors, &layout.driver, device, &mut budget) == Ok(true));
        (ResourceName::device_class(&key.name), members.count() as u128 * u128::from(WHOLE))
    });
    counts.collect()
}
