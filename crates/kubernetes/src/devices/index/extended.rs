//! Extended resources, such as `nvidia.com/gpu`, that a class of devices serves.
//!
//! A node that has such devices offers the resource by count, as if it had a device plugin. So limits, shares and plans
//! see one resource on both kinds of node, and only the filter and Reserve ask which devices are free.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bayplan_framework::internal::ClaimedResources;
use bayplan_framework::model::{Name, Node, ObjectKey, Pod, PodSpec, Uid};
use bayplan_framework::snapshot::{ObjectChange, Outdated, Snapshot};
use bayplan_resources::{Amount, ResourceName};
use foldhash::HashMap;

use super::completion::MOST_COUNTS;
use crate::devices::cel::Budget;
use crate::devices::extended_claim::{Demand, ExtendedTask, key_for};
use crate::devices::grant::Grant;
use crate::devices::inventory::{Inventory, Layout};
use crate::devices::model::{
    Choice, ClaimSpec, Count, Device, DeviceClaim, DeviceClass, ExtendedClaim, MOST_DEVICES, Request,
};
use crate::devices::selector::all_match;
use crate::pods_by_claim::{Keys, claims_of};

/// A device that any number of claims can share counts as so many.
const MOST_SHARES: u128 = 256;

#[derive(Debug, Default)]
pub(super) struct ExtendedResources {
    /// The class that serves each name.
    classes: BTreeMap<ResourceName, Name>,
    /// The names that nodes offer. A class's implicit name is added once a pod requests it, so that it shows nowhere else.
    offered: BTreeSet<ResourceName>,
    /// Since the last report: the names that have gained or lost a class, and whether `offered` has changed.
    changed: BTreeSet<ResourceName>,
    is_offer_changed: bool,
    /// By a model's serial number and a class: the position of each device, and how many requests it can serve.
    members: HashMap<(u64, Name), Vec<(usize, u128)>>,
    pods: HashMap<Uid, PodClaim>,
    /// The names of the claims that any scheduler has made, by their pod.
    by_owner: HashMap<Uid, BTreeSet<Name>>,
}

/// The claim that a pod has, or would get.
#[derive(Debug)]
struct PodClaim {
    key: ObjectKey,
    /// See [`ExtendedTask::is_begun`].
    is_begun: Arc<AtomicBool>,
}

impl ExtendedResources {
    pub(super) fn classes_changed(&mut self, snapshot: &Snapshot) {
        let mut by_age: Vec<_> = snapshot.objects::<DeviceClass>().collect();
        // Of two classes with one name, the later has it, and then the first by name.
        by_age.sort_by_key(|(key, class)| (class.created, Reverse(&key.name)));
        let names = by_age.into_iter().flat_map(|(key, class)| {
            let implicit = ResourceName::implicit_for_class(&key.name);
            class.extended_resource.clone().into_iter().chain([implicit]).map(|name| (name, key.name.clone()))
        });
        let former = std::mem::replace(&mut self.classes, names.collect());
        let names = former.keys().chain(self.classes.keys());
        self.changed.extend(
            names.filter(|name| former.contains_key(name) != self.classes.contains_key(name)).cloned(),
        );
        self.is_offer_changed |= !self.offered.is_empty();
        self.offered.retain(|name| self.classes.contains_key(name));
        self.offered.extend(self.classes.keys().filter(|name| !name.is_implicit_for_class()).cloned());
        self.is_offer_changed |= !self.offered.is_empty();
        self.members.clear();
    }

    pub(super) fn claim_changed(&mut self, change: &ObjectChange) {
        let owner = |claim: Option<&DeviceClaim>| {
            claim.filter(|claim| claim.is_for_extended_resources)?.owner.as_ref()?.uid.clone()
        };
        if let Some(pod) = owner(change.before())
            && let Some(names) = self.by_owner.get_mut(&pod)
        {
            names.remove(&change.key().name);
            if names.is_empty() {
                self.by_owner.remove(&pod);
            }
        }
        if let Some(pod) = owner(change.after()) {
            self.by_owner.entry(pod).or_default().insert(change.key().name.clone());
        }
    }

    pub(super) fn report(&mut self, snapshot: &Snapshot, inventory: &mut Inventory, outdated: &mut Outdated) {
        for name in std::mem::take(&mut self.changed) {
            let is_served = self.classes.contains_key(&name);
            outdated.resources.insert(name, is_served);
        }
        let has_wide_changed = std::mem::take(&mut inventory.has_other_wide_devices);
        if std::mem::take(&mut self.is_offer_changed) || (has_wide_changed && !self.offered.is_empty()) {
            outdated.nodes.extend(snapshot.nodes().map(|node| node.name.clone()));
        }
    }

    /// Adds how many requests the devices that `node` can reach could serve, if they were all free.
    pub(super) fn count(
        &mut self,
        snapshot: &Snapshot,
        inventory: &Inventory,
        node: &Node,
        counts: &mut Amount,
    ) {
        if self.members.len() > MOST_COUNTS {
            self.members.clear();
        }
        for (name, class) in self.offered.iter().filter_map(|name| self.classes.get_key_value(name)) {
            let wide = inventory.wide_pools().filter(|pool| pool.reach.admits(node));
            for model in inventory.local_pools(&node.name).chain(wide).map(|pool| &pool.model) {
                let members = (self.members.entry((model.serial, class.clone())))
                    .or_insert_with(|| members(snapshot, class, &model.layout));
                let reached = members.iter().filter(|(at, _)| model.layout.devices[*at].reach.admits(node));
                counts.set(name.clone(), counts.get(name) + reached.map(|(_, shares)| shares).sum::<u128>());
            }
        }
    }

    /// Marks the shape of a pod that may get a claim, or has had one. Returns the claims that it may have.
    /// `is_reserved` says whether Bayplan has picked devices for it under a key.
    pub(super) fn complete(
        &mut self,
        pod: &Pod,
        spec: &mut PodSpec,
        is_reserved: impl Fn(&ObjectKey) -> bool,
    ) -> Keys {
        let requested = spec.requests.actual().iter().map(|(name, _)| name);
        let names: Vec<_> = requested.filter(|name| self.classes.contains_key(name)).cloned().collect();
        let in_status = named_in_status(pod);
        if names.is_empty() && in_status.is_none() && !self.key(&pod.uid).is_some_and(&is_reserved) {
            spec.extracted.detach::<ClaimedResources>();
            return Keys::new();
        }
        for name in &names {
            self.is_offer_changed |= self.offered.insert(name.clone());
        }
        spec.extracted.attach(ClaimedResources(names));

        let key_of = |name: &Name| ObjectKey::new(pod.namespace.clone(), name.clone());
        let new = || PodClaim { key: key_for(pod), is_begun: Arc::default() };
        let claim = self.pods.entry(pod.uid.clone()).or_insert_with(new);
        // Another scheduler has bound it, under a name of its own choosing.
        if let Some(name) = in_status.filter(|_| pod.node.is_some() && !is_reserved(&claim.key)) {
            claim.key = key_of(name);
        }
        let made = self.by_owner.get(&pod.uid).into_iter().flatten();
        let names: BTreeSet<_> = made.chain(in_status).chain([&claim.key.name]).collect();
        names.into_iter().map(key_of).collect()
    }

    pub(super) fn forget(&mut self, pod: &Uid) {
        self.pods.remove(pod);
    }

    /// The claim that the pod has, or would get.
    pub(super) fn key(&self, pod: &Uid) -> Option<&ObjectKey> {
        self.pods.get(pod).map(|claim| &claim.key)
    }

    /// What the pod would need of a claim, on a node that has no device plugin.
    pub(super) fn demands<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = Demand> {
        ClaimedResources::of_pod(pod).iter().filter_map(|resource| {
            // No claim can have more, so any larger number fails alike.
            let count = pod.shape.requests.actual().get(resource).min(MOST_DEVICES as u128 + 1);
            let (class, count) = (self.classes.get(resource)?.clone(), count.try_into().ok()?);
            (count > 0).then(|| Demand { resource: resource.clone(), class, count })
        })
    }

    /// What PreBind has to do for the pod; `None` if it needs no claim and has never had one.
    pub(super) fn task(
        &self,
        pod: &Pod,
        demands: Vec<Demand>,
        grant: Option<Arc<Grant>>,
    ) -> Option<ExtendedTask> {
        let PodClaim { key, is_begun } = self.pods.get(&pod.uid)?;
        let mut earlier = self.by_owner.get(&pod.uid).cloned().unwrap_or_default();
        earlier.extend(named_in_status(pod).cloned());
        (grant.is_some() || !earlier.is_empty() || is_begun.load(Ordering::Relaxed)).then(|| ExtendedTask {
            claim: key.clone(),
            demands,
            grant,
            earlier: earlier.into_iter().collect(),
            is_begun: Arc::clone(is_begun),
        })
    }
}

/// The spec of a claim that has one request for each of `demands`.
pub(super) fn spec_for(demands: &[Demand]) -> Arc<ClaimSpec> {
    let request = |Demand { resource, class, count }: &Demand| {
        let choice = Choice {
            name: resource.as_str().into(),
            class: class.clone(),
            resource: resource.clone(),
            selectors: Vec::new(),
            count: Count::Exactly(*count),
            is_admin: false,
            tolerations: Vec::new(),
            capacity: Vec::new(),
        };
        Request { name: choice.name.clone(), choices: vec![choice] }
    };
    Arc::new(ClaimSpec { requests: demands.iter().map(request).collect(), ..ClaimSpec::default() })
}

pub(super) fn named_in_status(pod: &Pod) -> Option<&Name> {
    claims_of::<ExtendedClaim>(pod).next()?.name.as_ref()
}

/// Tainted devices are among them, since pods may still run on those.
fn members(snapshot: &Snapshot, class: &Name, layout: &Layout) -> Vec<(usize, u128)> {
    let Some(class) = snapshot.object::<DeviceClass>(&ObjectKey::global(class.clone())) else {
        return Vec::new();
    };
    let mut budget = Budget::default();
    let members = layout.devices.iter().enumerate().filter(|(_, device)| {
        device.unsupported_field.is_none()
            && all_match(&class.selectors, &layout.driver, device, &mut budget) == Ok(true)
    });
    members.map(|(position, device)| (position, shares(device))).collect()
}

/// How many requests that name no capacity it can serve at once.
fn shares(device: &Device) -> u128 {
    if !device.is_shareable {
        return 1;
    }
    let each = device.capacities.iter().filter_map(|capacity| capacity.nanos().checked_div(capacity.default));
    each.fold(MOST_SHARES, u128::min)
}
