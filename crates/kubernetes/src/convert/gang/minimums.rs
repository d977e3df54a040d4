//! The minimums that a pod states for its gang.

use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_framework::model::Name;
use bayplan_scheduler::{GangSpec, Part};

use super::specs::SpecSource;
use super::{LARGEST, items};
use crate::convert::Conversion;
use crate::convert::key::Key;
use crate::convert::key::Malformed;
use crate::convert::known_keys::{MIN_MEMBERS, MIN_ROLE_MEMBERS};
use crate::wire::Meta;

impl Conversion<'_> {
    /// What Bayplan's own annotations ask for, if there are any.
    pub(super) fn minimums(&self, meta: &Meta) -> Result<Option<Arc<GangSpec>>, Malformed> {
        let members = count(MIN_MEMBERS, meta)?;
        let Some(text) = MIN_ROLE_MEMBERS.of(meta) else {
            return Ok(members.map(|least| self.plain_spec(least)));
        };
        let spec = self.converter.specs.share(SpecSource::Counts { members, roles: text.into() }, || {
            let roles = self.roles(text)?;
            let sum = total(&roles, LARGEST).ok_or_else(|| {
                MIN_ROLE_MEMBERS.invalid(format_args!("its minimums must add up to between 1 and {LARGEST}"))
            })?;
            Ok(spec(members.unwrap_or(sum), roles))
        });
        spec.map(Some)
    }

    /// The spec of a gang with no roles.
    pub(super) fn plain_spec(&self, min_members: u32) -> Arc<GangSpec> {
        let source = SpecSource::Counts { members: Some(min_members), roles: "".into() };
        let Ok(spec) = (self.converter.specs)
            .share::<std::convert::Infallible>(source, || Ok(spec(min_members, BTreeMap::new())));
        spec
    }

    fn roles(&self, text: &str) -> Result<BTreeMap<Name, Part>, Malformed> {
        let mut roles = BTreeMap::new();
        for item in items(text) {
            let parts = item.split_once('=').map(|(name, least)| (name.trim(), least.trim().parse()));
            let Some((name, Ok(least))) = parts.filter(|(name, _)| !name.is_empty()) else {
                return Err(MIN_ROLE_MEMBERS.expected("roles and counts, such as launcher=1,worker=4", item));
            };
            if roles.insert(self.name(name), Part::new(least)).is_some() {
                return Err(MIN_ROLE_MEMBERS.expected("each role once", item));
            }
        }
        Ok(roles)
    }
}

/// The minimum that `key` gives, if it is there.
pub(super) fn count(key: Key, meta: &Meta) -> Result<Option<u32>, Malformed> {
    let read = |text: &str| {
        let count = text.trim().parse().ok().filter(|count| (1..=LARGEST).contains(count));
        count.ok_or_else(|| key.expected(format_args!("a whole number from 1 to {LARGEST}"), text))
    };
    key.of(meta).map(read).transpose()
}

/// The first of `keys` that is there, and the minimum that it gives.
pub(super) fn first_count(keys: &[Key], meta: &Meta) -> Result<Option<(Key, u32)>, Malformed> {
    let Some((key, _)) = Key::first(keys, meta) else { return Ok(None) };
    Ok(count(key, meta)?.map(|least| (key, least)))
}

/// The sum of the roles' minimums, if that is from 1 to `most`.
pub(super) fn total(roles: &BTreeMap<Name, Part>, most: u32) -> Option<u32> {
    let sum = roles.values().try_fold(0_u32, |sum, role| sum.checked_add(role.min_members));
    sum.filter(|sum| (1..=most).contains(sum))
}

pub(super) fn spec(min_members: u32, roles: BTreeMap<Name, Part>) -> GangSpec {
    Part::new(min_members).with_parts(roles).into()
}
