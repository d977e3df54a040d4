//! Devices, their classes and the claims on them, as the snapshot stores them.

use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::{Name, Object, Taint, Toleration, Uid};
use bayplan_resources::{Quantity, ResourceName};
use serde_json::Value;

use super::Selector;
use crate::pods_by_claim::Owner;
use crate::reach::Reach;
use crate::wire;

/// The most devices that the API lets one claim have.
pub(crate) const MOST_DEVICES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct DeviceClass {
    pub(crate) selectors: Vec<Arc<Selector>>,
    /// Parameters for the drivers.
    pub(crate) config: Vec<Value>,
    /// The name under which containers can request its devices.
    pub(crate) extended_resource: Option<ResourceName>,
    pub(crate) created: Option<SystemTime>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PoolKey {
    pub(crate) driver: Name,
    pub(crate) name: Name,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Slice {
    pub(crate) pool: PoolKey,
    pub(crate) generation: i64,
    /// How many slices the pool has.
    pub(crate) siblings: usize,
    /// Where its devices are, unless each says so itself.
    pub(crate) reach: Reach,
    pub(crate) devices: Vec<Device>,
    pub(crate) counters: Vec<Counter>,
}

/// An amount of one counter of one set, in billionths.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Counter {
    pub(crate) set: Name,
    pub(crate) name: Name,
    pub(crate) nanos: u128,
}

/// The name of an attribute or a capacity. Where none is written, its domain is the driver's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Qualified {
    pub(crate) domain: Name,
    pub(crate) id: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Device {
    pub(crate) name: Name,
    pub(crate) reach: Reach,
    pub(crate) attributes: Vec<Attribute>,
    pub(crate) capacities: Vec<Capacity>,
    pub(crate) counters: Vec<Counter>,
    pub(crate) taints: Vec<Taint>,
    pub(crate) is_shareable: bool,
    pub(crate) binds_to_node: bool,
    pub(crate) conditions: BindingConditions,
    /// A field that asks the scheduler for something that Bayplan cannot do. The device is then never allocated.
    pub(crate) unsupported_field: Option<&'static str>,
}

/// The types of the conditions by which a driver says how the preparation of an allocated device has ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct BindingConditions {
    /// The pod is bound once all of these are true.
    pub(crate) ready: Vec<Name>,
    /// The attempt fails once any of these is.
    pub(crate) failed: Vec<Name>,
}

impl BindingConditions {
    pub(super) fn must_be_awaited(&self) -> bool {
        !self.ready.is_empty()
    }
}

impl Device {
    pub(super) fn attribute(&self, name: &Qualified) -> Option<&[Scalar]> {
        self.attributes
            .iter()
            .find(|attribute| attribute.name == *name)
            .map(|attribute| &attribute.values[..])
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Attribute {
    pub(crate) name: Qualified,
    pub(crate) values: Vec<Scalar>,
    pub(crate) is_list: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scalar {
    Int(i64),
    Bool(bool),
    Text(Name),
    Version(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Capacity {
    /// The name as the driver wrote it.
    pub(crate) key: Name,
    pub(crate) name: Qualified,
    pub(crate) value: Quantity,
    /// What a request that does not name it takes.
    pub(crate) default: u128,
    pub(crate) steps: Steps,
}

/// The amounts, in billionths, to which a request is rounded up.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Steps {
    Listed(Vec<u128>),
    Range { least: u128, most: u128, step: u128 },
}

impl Capacity {
    pub(super) fn nanos(&self) -> u128 {
        nanos(self.value)
    }

    pub(super) fn is_called(&self, key: &str) -> bool {
        self.key == key
            || key
                .split_once('/')
                .is_some_and(|(domain, id)| self.name.domain == domain && self.name.id == id)
    }

    /// What a request takes of it; `None` if it cannot be had.
    pub(super) fn taken_by(&self, request: Option<u128>) -> Option<u128> {
        let taken = match (request, &self.steps) {
            (None, _) => self.default,
            (Some(request), Steps::Listed(amounts)) => {
                amounts.iter().copied().filter(|amount| *amount >= request).min()?
            }
            (Some(request), Steps::Range { least, most, step }) => {
                Some(least + request.saturating_sub(*least).next_multiple_of(*step.max(&1)))
                    .filter(|amount| amount <= most)?
            }
        };
        (taken <= self.nanos()).then_some(taken)
    }
}

pub(crate) fn nanos(quantity: Quantity) -> u128 {
    quantity.nanos().try_into().unwrap_or_default()
}

/// Taints the devices that meet all the conditions that it has.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct TaintRule {
    /// `None` if it keeps no claim away.
    pub(crate) taint: Option<Taint>,
    pub(crate) driver: Option<Name>,
    pub(crate) pool: Option<Name>,
    pub(crate) device: Option<Name>,
    pub(crate) class: Option<Name>,
    pub(crate) selectors: Vec<Arc<Selector>>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct DeviceClaim {
    pub(crate) uid: Uid,
    pub(crate) version: Name,
    pub(crate) owner: Option<Owner>,
    pub(crate) owner_group: Option<Group>,
    pub(crate) is_for_extended_resources: bool,
    pub(crate) spec: Arc<ClaimSpec>,
    /// Parameters for the drivers, each with the requests that it is for.
    pub(crate) config: Vec<(Vec<Name>, Value)>,
    pub(crate) allocation: Option<Arc<Allocation>>,
    pub(crate) reserved_for: Vec<Uid>,
    /// Those among them that are groups of pods.
    pub(crate) reserved_for_groups: Vec<Uid>,
    pub(crate) is_deleted: bool,
    /// Whether a scheduler has allocated it, and so may take that back.
    pub(crate) has_finalizer: bool,
}

/// The kind under which a pod lists the claim that its status names for its extended resources. The claim itself is
/// stored as a [`DeviceClaim`].
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ExtendedClaim;

/// One of Kubernetes' own `PodGroup`s.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Group {
    pub(crate) name: Name,
    pub(crate) uid: Uid,
}

/// Attached to the shape of a pod that has claims and is in a [`Group`].
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct GroupMember {
    pub(crate) group: Name,
    /// The names of its entries that name a claim.
    pub(crate) entries: Vec<Name>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ClaimSpec {
    pub(crate) requests: Vec<Request>,
    pub(crate) constraints: Vec<Constraint>,
    /// Why it cannot be honoured as it is written.
    pub(crate) flaw: Option<String>,
}

impl ClaimSpec {
    /// In how many ways its requests' alternatives can be combined.
    pub(super) fn combinations(&self) -> usize {
        self.requests.iter().map(|request| request.choices.len().max(1)).fold(1, usize::saturating_mul)
    }

    pub(super) fn choice(&self, name: &str) -> Option<&Choice> {
        self.requests.iter().flat_map(|request| &request.choices).find(|choice| choice.name == name)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub(crate) name: Name,
    /// The alternatives, in order. The first that can be met is used.
    pub(crate) choices: Vec<Choice>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Choice {
    /// The request's name or, for an alternative, `request/alternative`.
    pub(crate) name: Name,
    pub(crate) class: Name,
    /// What its devices count as in a queue.
    pub(crate) resource: ResourceName,
    pub(crate) selectors: Vec<Arc<Selector>>,
    pub(crate) count: Count,
    pub(crate) is_admin: bool,
    /// Each with the seconds for which it holds against eviction.
    pub(crate) tolerations: Vec<(Toleration, Option<i64>)>,
    /// In billionths.
    pub(crate) capacity: Vec<(Name, u128)>,
}

impl Choice {
    /// Whether a list of requests, which is empty for all of them, has this one.
    pub(super) fn is_among(&self, requests: &[Name]) -> bool {
        let request = self.name.split('/').next().unwrap_or_default();
        requests.is_empty() || requests.iter().any(|listed| *listed == self.name || *listed == request)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Count {
    Exactly(usize),
    All,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Constraint {
    pub(crate) requests: Vec<Name>,
    pub(crate) attribute: Qualified,
    /// Whether the devices must differ in it, rather than agree.
    pub(crate) is_distinct: bool,
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Allocation {
    pub(crate) devices: Vec<Allocated>,
    pub(crate) reach: Reach,
}

impl Allocation {
    /// Whether `stored` gives the same devices, and the same shares of them.
    pub(super) fn is(&self, stored: &wire::Allocation) -> bool {
        let results = stored.devices.results.iter();
        self.shares()
            .eq(results.map(|result| [&*result.driver, &result.pool, &result.device, &result.share_id]))
    }

    /// The same, for one that has been converted.
    pub(super) fn has_same_devices(&self, other: &Self) -> bool {
        self.shares().eq(other.shares())
    }

    pub(super) fn must_be_awaited(&self) -> bool {
        self.devices.iter().any(|allocated| allocated.conditions.must_be_awaited())
    }

    /// Requests are left out: those for extended resources get their names only as they are written.
    fn shares(&self) -> impl Iterator<Item = [&str; 4]> {
        self.devices.iter().map(|Allocated { pool, device, share, .. }| {
            [&*pool.driver, &pool.name, device, share.as_deref().unwrap_or_default()]
        })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Allocated {
    pub(crate) request: Name,
    pub(crate) pool: PoolKey,
    pub(crate) device: Name,
    pub(crate) is_admin: bool,
    /// Set if the device may have other users.
    pub(crate) share: Option<Name>,
    pub(crate) consumed: Vec<(Name, Quantity)>,
    pub(crate) conditions: BindingConditions,
}

impl Object for DeviceClass {}
impl Object for Slice {}
impl Object for TaintRule {}
impl Object for DeviceClaim {}
impl Object for ExtendedClaim {}
