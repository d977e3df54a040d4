//! The devices that Reserve has picked for a claim, and what has to be taken back before they are written.

use std::hash::BuildHasher;
use std::sync::Arc;

use bayplan_framework::model::{
    Name, NameRequirement, NodeSelectorTerm, ObjectKey, Operator, Requirement, Toleration, Uid,
};
use bayplan_framework::snapshot::Snapshot;
use foldhash::quality::FixedState;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::model::{Allocated, Allocation, Choice, DeviceClaim};
use super::resolved::ResolvedSpec;
use super::search::{DeviceOption, Pick, Search};
use crate::reach::Reach;

/// An allocation that is in the way, and that nothing uses.
#[derive(Debug)]
pub(super) struct Release {
    pub(super) claim: ObjectKey,
    /// The claim's resource version at which it was known to be unused.
    pub(super) version: Name,
    pub(super) allocation: Arc<Allocation>,
}

/// What kind of claim a grant is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ClaimKind {
    /// It is reserved for each pod that uses it.
    OfPods,
    /// It is reserved for a group, and keeps its devices when that group's pods leave.
    OfGroup,
    /// PreBind makes it, for one pod's extended resources.
    Extended,
}

#[derive(Debug)]
pub(super) struct Grant {
    pub(super) kind: ClaimKind,
    /// The claim's UID or, if PreBind makes the claim, its pod's.
    uid: Uid,
    pub(super) allocation: Arc<Allocation>,
    /// The allocations to clear first, among them the claim's own former one.
    pub(super) releases: Vec<Release>,
    former: Option<Arc<Allocation>>,
    resolved: Arc<ResolvedSpec>,
    config: Vec<(Vec<Name>, Value)>,
}

impl Grant {
    /// `number` is the claim's number in `search`.
    pub(super) fn new(
        snapshot: &Snapshot,
        search: &Search<'_>,
        number: usize,
        key: &ObjectKey,
        resolved: &Arc<ResolvedSpec>,
        (kind, uid): (ClaimKind, &Uid),
    ) -> Option<Self> {
        let unmade = DeviceClaim::default();
        let claim = snapshot.object::<DeviceClaim>(key).unwrap_or(&unmade);
        let picks: Vec<_> = search.picks.iter().filter(|pick| pick.purpose.claim == number).collect();
        let devices = picks.iter().map(|pick| allocated(pick, resolved, (uid, &claim.version))).collect();
        let allocation = Arc::new(Allocation { devices, reach: reach(&picks, &search.node.name) });

        let in_the_way = picks.iter().flat_map(|pick| releasable(&pick.option));
        let mut releases: Vec<Release> = Vec::new();
        for (key, allocation) in in_the_way.chain(claim.allocation.as_ref().map(|former| (key, former))) {
            if releases.iter().all(|known| known.claim != *key) {
                let version = snapshot.object::<DeviceClaim>(key)?.version.clone();
                releases.push(Release { claim: key.clone(), version, allocation: Arc::clone(allocation) });
            }
        }
        let (uid, former, config) = (uid.clone(), claim.allocation.clone(), claim.config.clone());
        Some(Self { kind, uid, allocation, releases, former, resolved: Arc::clone(resolved), config })
    }

    /// Whether `stored` is what the claim had before, and not the same again.
    pub(super) fn replaces(&self, stored: &Allocation) -> bool {
        self.former.as_deref() == Some(stored) && !stored.has_same_devices(&self.allocation)
    }

    /// Whether the claim that it is for has been deleted, given what is `stored` under its name.
    pub(super) fn has_lost_its_claim(&self, stored: Option<&DeviceClaim>) -> bool {
        self.kind != ClaimKind::Extended && stored.is_none_or(|stored| stored.uid != self.uid)
    }

    /// The claim's `status.allocation`.
    pub(super) fn to_json(&self) -> Value {
        let requests: Vec<_> = self.allocation.devices.iter().map(|allocated| &allocated.request).collect();
        self.to_json_for(&requests)
    }

    /// The same, where `requests` has for each device the request that it is to be listed under.
    pub(super) fn to_json_for(&self, requests: &[&Name]) -> Value {
        let choices = self
            .resolved
            .spec
            .requests
            .iter()
            .flat_map(|request| &request.choices)
            .zip(self.resolved.offers_by_choice.iter().flatten());
        let chosen: Vec<_> = choices
            .filter(|(choice, _)| {
                self.allocation.devices.iter().any(|allocated| allocated.request == choice.name)
            })
            .collect();
        let devices: Vec<_> = (self.allocation.devices.iter().zip(requests))
            .filter_map(|(allocated, request)| {
                Some((allocated, *request, self.resolved.spec.choice(&allocated.request)?))
            })
            .collect();
        let results: Vec<_> =
            devices.iter().map(|(allocated, request, choice)| result(allocated, request, choice)).collect();

        let mut config = Vec::new();
        for (position, (choice, choice_offers)) in chosen.iter().enumerate() {
            if chosen[..position].iter().all(|(earlier, _)| earlier.class != choice.class) {
                let of_class = devices.iter().filter(|(.., other)| other.class == choice.class);
                let mut requests: Vec<_> = of_class.map(|(_, request, _)| request).collect();
                requests.dedup();
                config.extend(
                    choice_offers
                        .class
                        .config
                        .iter()
                        .map(|opaque| json!({"source": "FromClass", "requests": requests, "opaque": opaque})),
                );
            }
        }
        let of_claim = self.config.iter().filter(|(requests, _)| {
            requests.is_empty() || chosen.iter().any(|(choice, _)| choice.is_among(requests))
        });
        config.extend(of_claim.map(
            |(requests, opaque)| json!({"source": "FromClaim", "requests": requests, "opaque": opaque}),
        ));

        let mut allocation = json!({"devices": {"results": results, "config": config}});
        if let Reach::Terms(terms) = &self.allocation.reach {
            allocation["nodeSelector"] =
                json!({"nodeSelectorTerms": terms.iter().map(term).collect::<Vec<_>>()});
        }
        // Only PreBind calls this, so the loop still reads no clock.
        if self.allocation.must_be_awaited() {
            allocation["allocationTimestamp"] = format!("{:.0}", Timestamp::now()).into();
        }
        allocation
    }
}

/// The releasable allocations that have this device or draw on one of its counters.
fn releasable<'a>(option: &DeviceOption<'a>) -> impl Iterator<Item = (&'a ObjectKey, &'a Arc<Allocation>)> {
    let (pool, device) = (option.pool, option.offer.device);
    let shares_a_counter = move |other: usize| {
        pool.model.draws[other]
            .iter()
            .any(|(counter, _)| pool.model.draws[device].iter().any(|(drawn, _)| drawn == counter))
    };
    let is_in_the_way = move |allocated: &Allocated| {
        allocated.pool == pool.key
            && !allocated.is_admin
            && pool
                .model
                .locate(allocated)
                .is_some_and(|(other, _)| other == device || shares_a_counter(other))
    };
    let entries = pool
        .entries
        .iter()
        .filter(move |(_, entry)| !entry.is_counted && entry.allocation.devices.iter().any(is_in_the_way));
    entries.map(|(claim, entry)| (claim, &entry.allocation))
}

/// `seed` tells this share of a device from those of other claims, and from this claim's earlier ones.
fn allocated(pick: &Pick<'_>, resolved: &ResolvedSpec, seed: (&Uid, &Name)) -> Allocated {
    let (device, portion) = (pick.option.device(), pick.option.offer.portion.as_ref());
    let choice = &resolved.spec.requests[pick.purpose.request].choices[pick.purpose.choice];
    let consumed = portion.into_iter().flatten().zip(&device.capacities);
    let pool = pick.option.pool.key.clone();
    Allocated {
        share: portion.map(|_| uuid(&(seed, &choice.name, &pool, &device.name))),
        request: choice.name.clone(),
        pool,
        device: device.name.clone(),
        is_admin: choice.is_admin,
        conditions: device.conditions.clone(),
        consumed: consumed
            .map(|(taken, capacity)| (capacity.key.clone(), capacity.value.with_nanos(*taken)))
            .collect(),
    }
}

/// A UUID that is derived from `seed`, since the loop has no randomness.
pub(super) fn uuid(seed: &impl std::hash::Hash) -> Name {
    let [high, low] = [1, 2].map(|half| FixedState::with_seed(half).hash_one(seed));
    let hex = format!("{high:016x}{low:016x}");
    format!("{}-{}-8{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..]).into()
}

/// The nodes that can use all of `picks`. The API gives a device one term at most.
fn reach(picks: &[&Pick<'_>], node: &Name) -> Reach {
    let mut common = NodeSelectorTerm::default();
    for Pick { option, .. } in picks {
        for reach in [&option.pool.reach, &option.device().reach] {
            match reach {
                _ if option.device().binds_to_node => return Reach::node(node.clone()),
                Reach::Everywhere => {}
                Reach::Terms(terms)
                    if let [only] = &terms[..]
                        && only.names.is_empty() =>
                {
                    common.labels.extend(only.labels.requirements().iter().cloned());
                }
                Reach::Terms(_) => return Reach::node(node.clone()),
            }
        }
    }
    if common.is_empty() { Reach::Everywhere } else { Reach::Terms([common].into()) }
}

fn result(allocated: &Allocated, request: &Name, choice: &Choice) -> Value {
    let mut result = json!({"request": request, "driver": allocated.pool.driver, "pool": allocated.pool.name, "device": allocated.device});
    if allocated.is_admin {
        result["adminAccess"] = true.into();
    }
    if let Some(share) = &allocated.share {
        result["shareID"] = share.as_str().into();
        result["consumedCapacity"] = allocated
            .consumed
            .iter()
            .map(|(key, taken)| (key.to_string(), taken.to_string().into()))
            .collect::<Map<_, _>>()
            .into();
    }
    if allocated.conditions.must_be_awaited() {
        result["bindingConditions"] = json!(allocated.conditions.ready);
        result["bindingFailureConditions"] = json!(allocated.conditions.failed);
    }
    if !choice.tolerations.is_empty() {
        result["tolerations"] = choice.tolerations.iter().map(toleration).collect();
    }
    result
}

fn toleration((toleration, seconds): &(Toleration, Option<i64>)) -> Value {
    json!({
        "key": toleration.key,
        "operator": if toleration.value.is_some() { "Equal" } else { "Exists" },
        "value": toleration.value,
        "effect": toleration.effect.map(|effect| format!("{effect:?}")),
        "tolerationSeconds": seconds,
    })
}

fn term(term: &NodeSelectorTerm) -> Value {
    let label = |Requirement { key, operator }: &Requirement| {
        let (operator, values) = match operator {
            Operator::In(values) => ("In", json!(values)),
            Operator::NotIn(values) => ("NotIn", json!(values)),
            Operator::Exists => ("Exists", json!([])),
            Operator::DoesNotExist => ("DoesNotExist", json!([])),
            Operator::GreaterThan(bound) => ("Gt", json!([bound.to_string()])),
            Operator::LessThan(bound) => ("Lt", json!([bound.to_string()])),
        };
        json!({"key": key, "operator": operator, "values": values})
    };
    let name = |requirement: &NameRequirement| match requirement {
        NameRequirement::Is(name) => json!({"key": "metadata.name", "operator": "In", "values": [name]}),
        NameRequirement::IsNot(name) => {
            json!({"key": "metadata.name", "operator": "NotIn", "values": [name]})
        }
    };
    json!({
        "matchExpressions": term.labels.requirements().iter().map(label).collect::<Vec<_>>(),
        "matchFields": term.names.iter().map(name).collect::<Vec<_>>(),
    })
}
