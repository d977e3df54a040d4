//! What the objects that declare a gang have in common.

use std::fmt::Display;
use std::sync::Arc;

use bayplan_resources::{Amount, ResourceName};
use bayplan_scheduler::{DeclaredGang, Event, GangKey, GangKind, GangSpec};

use super::LARGEST;
use crate::convert::findings::Field;
use crate::convert::size::is_counted;
use crate::convert::{Conversion, sealed, unsupported};
use crate::wire::{self, Meta, Quantities, Resource};

/// Volcano's controller writes a group's resources as a `ResourceQuota` would count them, some of them twice.
const QUOTA_PREFIXES: [&str; 3] = ["count/", "requests.", "limits."];

macro_rules! pod_groups {
    ($($type:ty as $kind:ident, by $read:ident;)*) => {$(
        impl sealed::Convert for $type {
            fn event(&self, conversion: &mut Conversion<'_>) -> Event {
                let gang = conversion.$read(self);
                conversion.declare(self, GangKind::$kind, gang)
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
    wire::CompositePodGroup as Composite, by composite_group;
    wire::KaiPodGroup as Kai, by kai_group;
}

impl Conversion<'_> {
    fn declare<T: Resource>(&mut self, object: &T, kind: GangKind, mut gang: DeclaredGang) -> Event {
        let meta = object.meta();
        let created =
            self.findings.time(Field::Root("metadata.creationTimestamp"), meta.creation_timestamp.as_ref());
        gang.created = created.unwrap_or(gang.created);
        let least = gang.spec.root.least_members();
        if least > LARGEST as usize {
            self.object_to(
                Field::Root("spec"),
                format_args!("needs {least} pods at once; ask for at most {LARGEST}"),
            );
            gang.spec = Arc::default();
        }
        gang.obstacle = self
            .findings
            .obstacle
            .take()
            .map(|cause| format!("in the {} {}, {cause}", T::KIND, meta.name).into());
        Event::Gang(self.member(meta, kind, &meta.name).gang, Some(Arc::new(gang)))
    }

    fn coscheduling_group(&mut self, group: &wire::CoschedulingPodGroup) -> DeclaredGang {
        let min_members = self.minimum(Field::Root("spec.minMember"), group.spec.min_member);
        let mut gang = DeclaredGang::new(GangSpec::new(min_members));
        gang.min_resources = self.min_resources(&group.spec.min_resources);
        if let Some(obstacle) = self.unmet(unsupported::OF_GANGS, &group.metadata) {
            self.findings.block(|| obstacle);
        }
        gang
    }

    /// Keeps the group's pods waiting. `cause` goes on from the field's name, and includes the way out.
    pub(super) fn object_to(&mut self, field: Field<'_>, cause: impl Display) {
        self.findings.block(|| format!("{field} {cause}"));
    }

    pub(super) fn minimum(&mut self, field: Field<'_>, given: i64) -> u32 {
        let minimum = u32::try_from(given).ok().filter(|minimum| *minimum <= LARGEST);
        minimum.unwrap_or_else(|| {
            self.object_to(field, format_args!("is {given}, but must be from 0 to {LARGEST}; correct it"));
            0
        })
    }

    /// The list of parts at `field`, or none if it is too long.
    pub(super) fn bounded<'a, T>(&mut self, field: Field<'_>, parts: &'a [T]) -> &'a [T] {
        let (count, most) = (parts.len(), GangSpec::MOST_PARTS);
        if count > most {
            self.object_to(field, format_args!("has {count} entries; write at most {most}"));
            return &[];
        }
        parts
    }

    pub(super) fn min_resources(&mut self, given: &Quantities) -> Amount {
        self.findings.check_quantities(Field::Root("spec.minResources"), given);
        let is_resource = |name: &ResourceName| {
            (is_counted(name) || *name == ResourceName::PODS)
                && !QUOTA_PREFIXES.iter().any(|prefix| name.as_str().starts_with(prefix))
        };
        given.units().filter(|(name, _)| is_resource(name)).collect()
    }
}
