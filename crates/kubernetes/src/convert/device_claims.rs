//! Resource claims.

use std::sync::Arc;

use bayplan_framework::internal::GroupClaims;
use bayplan_framework::model::Toleration;
use bayplan_resources::ResourceName;

use super::Conversion;
use super::devices::device_effect;
use super::findings::Field;
use super::objects::{key, stored};
use crate::devices::model::{
    Allocated, Allocation, Choice, ClaimSpec, Constraint, Count, DeviceClaim, Group, GroupMember,
    MOST_DEVICES, PoolKey, Request,
};
use crate::wire::{self, AllocationMode, NativePodGroup, Resource, ResourceClaim, TolerationOperator};

stored!(ResourceClaim as DeviceClaim, key, |given, conversion, claim| {
    let (meta, devices) = (&given.metadata, &given.spec.devices);
    (claim.uid, claim.version) = (meta.uid.as_str().into(), meta.resource_version.as_str().into());
    claim.owner = super::claims::owner(meta);
    claim.is_deleted = meta.deletion_timestamp.is_some();
    claim.owner_group = owner_group(meta);
    claim.has_finalizer = given.is_protected();
    claim.is_for_extended_resources = given.is_for_extended_resources();
    claim.spec = Arc::new(conversion.claim_spec(devices));
    claim.config = devices
        .config
        .iter()
        .map(|config| (conversion.names(&config.requests), config.opaque.clone()))
        .collect();
    claim.allocation =
        given.status.allocation.as_ref().map(|allocation| Arc::new(conversion.allocation(allocation)));
    claim.reserved_for = given.status.reserved_for.iter().map(|user| user.uid.as_str().into()).collect();
    let groups = given.status.reserved_for.iter().filter(|user| user.is_group());
    claim.reserved_for_groups = groups.map(|user| user.uid.as_str().into()).collect();
});

fn owner_group(claim: &wire::Meta) -> Option<Group> {
    let owner = claim.controller()?;
    let (api_group, _) = owner.api_version.split_once('/')?;
    (api_group == NativePodGroup::GROUP && owner.kind == NativePodGroup::KIND)
        .then(|| Group { name: owner.name.as_str().into(), uid: owner.uid.as_str().into() })
}

/// The entries that name a claim. One that is made from a template names its owner itself.
fn named(claims: &[wire::PodClaim]) -> impl Iterator<Item = &wire::PodClaim> {
    claims.iter().filter(|claim| !claim.resource_claim_name.is_empty())
}

impl Conversion<'_> {
    pub(super) fn group_claims(&self, meta: &wire::Meta, claims: &[wire::PodClaim]) -> Option<GroupClaims> {
        let entries: Vec<_> = named(claims)
            .map(|claim| (self.name(&claim.name), self.name(&claim.resource_claim_name)))
            .collect();
        (!entries.is_empty()).then(|| GroupClaims { uid: meta.uid.as_str().into(), entries })
    }

    pub(super) fn group_member(&self, pod: &wire::PodSpec) -> Option<GroupMember> {
        if pod.resource_claims.is_empty() {
            return None;
        }
        let group = self.name_unless_empty(&pod.scheduling_group.pod_group_name)?;
        let entries = named(&pod.resource_claims).map(|claim| self.name(&claim.name)).collect();
        Some(GroupMember { group, entries })
    }

    fn claim_spec(&mut self, given: &wire::DeviceClaim) -> ClaimSpec {
        let field = Field::Root("spec.devices");
        let requests = field
            .key("requests")
            .each(&given.requests)
            .map(|(request, field)| self.request(request, field))
            .collect();
        let constraints = field
            .key("constraints")
            .each(&given.constraints)
            .map(|(constraint, field)| self.constraint(constraint, field))
            .collect();
        let flaw =
            self.findings.obstacle.take().map(|flaw| format!("its resourceclaim cannot be honoured: {flaw}"));
        ClaimSpec { requests, constraints, flaw }
    }

    fn request(&mut self, given: &wire::DeviceRequest, field: Field<'_>) -> Request {
        let mut choices = Vec::new();
        if let Some(only) = &given.exactly {
            choices.push(self.choice(&given.name, only, field.key("exactly")));
        }
        for (alternative, field) in field.key("firstAvailable").each(&given.first_available) {
            choices.push(self.choice(&format!("{}/{}", given.name, alternative.name), alternative, field));
        }
        if given.exactly.is_some() != given.first_available.is_empty() {
            self.findings.refuse(field, "must have either exactly or firstAvailable");
        }
        Request { name: self.name(&given.name), choices }
    }

    fn choice(&mut self, name: &str, given: &wire::DeviceChoice, field: Field<'_>) -> Choice {
        let count = match (&given.allocation_mode, given.count) {
            (AllocationMode::All, _) => Count::All,
            (AllocationMode::Other(_), _) => {
                self.findings.refuse_unknown(field.key("allocationMode"), &given.allocation_mode);
                Count::Exactly(1)
            }
            (_, None | Some(0)) => Count::Exactly(1),
            (_, Some(count)) => {
                let count = self.findings.within(field.key("count"), count, 1, usize::MAX).unwrap_or(1);
                if count > MOST_DEVICES {
                    self.findings.block(|| {
                        format!(
                            "{field} asks for {count} devices, and a claim can have {MOST_DEVICES}; split it"
                        )
                    });
                }
                Count::Exactly(count.min(MOST_DEVICES))
            }
        };
        if given.device_class_name.is_empty() {
            self.findings.refuse(field.key("deviceClassName"), "is missing; name a DeviceClass");
        }
        if !given.derived_attributes.is_empty() {
            self.findings.block(|| {
                format!("{field} has derivedAttributes, which Bayplan does not support yet; remove them")
            });
        }
        let selectors = self.device_selectors(&given.selectors);
        for (selector, field) in field.key("selectors").each(&selectors) {
            selector.flaw().inspect(|flaw| self.findings.block(|| format!("{field} is not valid: {flaw}")));
        }
        let capacity = given.capacity.requests.iter();
        Choice {
            capacity: capacity
                .map(|(key, amount)| {
                    (self.name(key), self.nanos(amount, field.key("capacity.requests").key(key)))
                })
                .collect(),
            tolerations: field
                .key("tolerations")
                .each(&given.tolerations)
                .filter_map(|(toleration, field)| self.device_toleration(toleration, field))
                .collect(),
            name: self.name(name),
            class: self.name(&given.device_class_name),
            resource: ResourceName::device_class(&given.device_class_name),
            selectors,
            count,
            is_admin: given.admin_access,
        }
    }

    /// `None` if it can match no taint that keeps a claim away.
    fn device_toleration(
        &mut self,
        given: &wire::DeviceToleration,
        field: Field<'_>,
    ) -> Option<(Toleration, Option<i64>)> {
        if let TolerationOperator::Gt | TolerationOperator::Lt | TolerationOperator::Other(_) = given.operator
        {
            self.findings.refuse(field.key("operator"), "must be Equal or Exists for a device's taints");
        }
        let value = (given.operator != TolerationOperator::Exists).then(|| self.name(&given.value));
        let effect =
            if given.effect == wire::TaintEffect::Unset { None } else { Some(device_effect(&given.effect)?) };
        Some((Toleration::new(self.name_unless_empty(&given.key), value, effect), given.toleration_seconds))
    }

    fn constraint(&mut self, given: &wire::DeviceConstraint, field: Field<'_>) -> Constraint {
        let is_distinct = !given.distinct_attribute.is_empty();
        let name = if is_distinct { &given.distinct_attribute } else { &given.match_attribute };
        if !name.contains('/') {
            self.findings.refuse(field, "must have a matchAttribute or a distinctAttribute with a domain, such as gpu.example.com/numa");
        }
        Constraint { requests: self.names(&given.requests), attribute: self.qualified("", name), is_distinct }
    }

    fn allocation(&mut self, given: &wire::Allocation) -> Allocation {
        let field = Field::Root("status.allocation");
        let reach = self.reach(given.node_selector.as_ref(), field.key("nodeSelector"));
        let devices = given.devices.results.iter().map(|result| Allocated {
            consumed: result
                .consumed_capacity
                .iter()
                .map(|(key, taken)| (self.name(key), self.quantity(taken, field)))
                .collect(),
            request: self.name(&result.request),
            pool: PoolKey { driver: self.name(&result.driver), name: self.name(&result.pool) },
            device: self.name(&result.device),
            is_admin: result.admin_access,
            conditions: self
                .binding_conditions(&result.binding_conditions, &result.binding_failure_conditions),
            share: (!result.share_id.is_empty()).then(|| result.share_id.as_str().into()),
        });
        Allocation { devices: devices.collect(), reach }
    }
}
