//! The objects that declare a gang.

use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_resources::{Amount, ResourceName};
use bayplan_scheduler::{DeclaredGang, Event, GangKey, GangKind, Part, Topology};

use super::{LARGEST, minimums};
use crate::convert::findings::Field;
use crate::convert::size::is_counted;
use crate::convert::{Conversion, sealed, unsupported};
use crate::wire::{self, GroupPhase, Meta, Quantities, TopologyMode};

const VOLCANO: &str = "volcano";
/// Volcano fills this in where a group names no queue, and a cluster without its queues has none of the name.
const DEFAULT_QUEUE: &str = "default";
/// Volcano's controller writes a group's resources as a `ResourceQuota` would count them, some of them twice.
const QUOTA_PREFIXES: [&str; 3] = ["count/", "requests.", "limits."];

macro_rules! pod_groups {
    ($($type:ty as $kind:ident, by $read:ident;)*) => {$(
        impl sealed::Convert for $type {
            fn event(&self, conversion: &mut Conversion<'_>) -> Event {
                let gang = conversion.$read(self);
                conversion.declare(&self.metadata, GangKind::$kind, gang)
            }

            fn removal(meta: &Meta) -> Event {
                Event::Gang(GangKey::new(meta.namespace.as_str(), GangKind::$kind, meta.name.as_str()), None)
            }
        }
    )*};
}

pod_groups! {
    wire::VolcanoPodGroup as Volcano, by volcano_group;
    wire::CoschedulingPodGroup as Coscheduling, by coscheduling_group;
    wire::NativePodGroup as Native, by native_group;
}

impl Conversion<'_> {
    fn declare(&mut self, meta: &Meta, kind: GangKind, mut gang: DeclaredGang) -> Event {
        let created =
            self.findings.time(Field::Root("metadata.creationTimestamp"), meta.creation_timestamp.as_ref());
        gang.created = created.unwrap_or(gang.created);
        gang.obstacle = self
            .findings
            .obstacle
            .take()
            .map(|cause| format!("in the PodGroup {}, {cause}", meta.name).into());
        Event::Gang(self.member(meta, kind, &meta.name).gang, Some(Arc::new(gang)))
    }

    fn volcano_group(
        &mut self,
        wire::VolcanoPodGroup { spec, status, .. }: &wire::VolcanoPodGroup,
    ) -> DeclaredGang {
        let min_members = self.minimum(Field::Root("spec.minMember"), spec.min_member);
        let mut roles = BTreeMap::new();
        for (role, least) in spec.min_task_member.iter() {
            let least = self.minimum(Field::Root("spec.minTaskMember").key(role), *least);
            roles.insert(self.name(role), Part::new(least));
        }
        if minimums::total(&roles, min_members).is_none() {
            roles.clear();
        }
        if spec.network_topology.as_ref().is_some_and(|topology| topology.mode != TopologyMode::Soft) {
            self.findings.block(|| {
                "spec.networkTopology asks for one HyperNode, which Bayplan does not support; remove it, and \
                 give the pods the annotation bayplan.io/topology-required with a node label's key"
                    .to_owned()
            });
        }
        if !spec.sub_group_policy.is_empty() {
            self.findings.block(|| {
                "spec.subGroupPolicy splits the gang, which Bayplan does not support; remove it, or make each \
                 part a gang of its own"
                    .to_owned()
            });
        }

        let mut gang = DeclaredGang::new(minimums::spec(min_members, roles));
        gang.min_resources = self.min_resources(&spec.min_resources);
        gang.queue = self.name_unless_empty(&spec.queue).filter(|queue| *queue != DEFAULT_QUEUE);
        gang.priority_class = self.name_unless_empty(&spec.priority_class_name);
        gang.is_admitted = !matches!(status.phase, GroupPhase::Unset | GroupPhase::Pending);
        gang.scheduler_name = Some(self.name(VOLCANO));
        gang
    }

    fn coscheduling_group(&mut self, group: &wire::CoschedulingPodGroup) -> DeclaredGang {
        let min_members = self.minimum(Field::Root("spec.minMember"), group.spec.min_member);
        let mut gang = DeclaredGang::new(minimums::spec(min_members, BTreeMap::new()));
        gang.min_resources = self.min_resources(&group.spec.min_resources);
        if let Some(obstacle) = self.unmet(unsupported::OF_GANGS, &group.metadata) {
            self.findings.block(|| obstacle);
        }
        gang
    }

    fn native_group(&mut self, wire::NativePodGroup { spec, .. }: &wire::NativePodGroup) -> DeclaredGang {
        let field = Field::Root("spec.schedulingPolicy");
        let min_members = match (&spec.scheduling_policy.gang, spec.scheduling_policy.basic) {
            (Some(gang), None) => self.minimum(field.key("gang.minCount"), gang.min_count),
            (None, Some(_)) => 0,
            _ => {
                self.findings.refuse(field, "must have exactly one of basic and gang");
                0
            }
        };
        let mut root = Part::new(min_members);
        match spec.scheduling_constraints.topology.as_slice() {
            [] => {}
            [only] if !only.key.is_empty() => root.topology = Topology::required(self.name(&only.key)),
            _ => self.findings.refuse(
                Field::Root("spec.schedulingConstraints.topology"),
                "must have one entry, with a node label's key",
            ),
        }
        if !spec.parent_composite_pod_group_name.is_empty() {
            self.findings.block(|| {
                "spec.parentCompositePodGroupName nests the gang in another, which Bayplan does not support; \
                 put the pods that must start together in one PodGroup"
                    .to_owned()
            });
        }
        DeclaredGang::new(root.into())
    }

    fn minimum(&mut self, field: Field<'_>, given: i64) -> u32 {
        let minimum = u32::try_from(given).ok().filter(|minimum| *minimum <= LARGEST);
        minimum.unwrap_or_else(|| {
            self.findings
                .block(|| format!("{field} is {given}, but must be from 0 to {LARGEST}; correct it"));
            0
        })
    }

    fn min_resources(&mut self, given: &Quantities) -> Amount {
        self.findings.check_quantities(Field::Root("spec.minResources"), given);
        let is_resource = |name: &ResourceName| {
            (is_counted(name) || *name == ResourceName::PODS)
                && !QUOTA_PREFIXES.iter().any(|prefix| name.as_str().starts_with(prefix))
        };
        given.units().filter(|(name, _)| is_resource(name)).collect()
    }
}
