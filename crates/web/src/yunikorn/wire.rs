//! How YuniKorn writes things.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use bayplan_resources::{Amount, Limit, ResourceName};
use serde::{Serialize, Serializer};

/// Declares answers. The fields after `;` are left out where they are zero, false or empty.
macro_rules! answers {
    ($(struct $name:ident $(<$life:lifetime>)? {
        $($(#[$kept_attribute:meta])* $kept:ident: $kept_type:ty),*;
        $($(#[$attribute:meta])* $field:ident: $type:ty,)*
    })*) => {$(
        #[allow(clippy::struct_field_names, reason = "the names are YuniKorn's")]
        #[derive(Default, serde::Serialize)]
        #[serde(rename_all = "camelCase")]
        pub(super) struct $name $(<$life>)? {
            $($(#[$kept_attribute])* $kept: $kept_type,)*
            $($(#[$attribute])* #[serde(skip_serializing_if = "crate::yunikorn::wire::Blank::is_blank")] $field: $type,)*
        }
    )*};
}
pub(super) use answers;

pub(super) trait Blank {
    fn is_blank(&self) -> bool;
}

macro_rules! blank_by_default {
    ($($type:ty),*) => {$(
        impl Blank for $type {
            fn is_blank(&self) -> bool {
                *self == Self::default()
            }
        }
    )*};
}
blank_by_default!(bool, i32, u8, u16, u32, u64, usize, String, &str);

impl<T> Blank for Option<T> {
    fn is_blank(&self) -> bool {
        self.is_none()
    }
}

impl<T> Blank for Vec<T> {
    fn is_blank(&self) -> bool {
        self.is_empty()
    }
}

impl<K, V> Blank for BTreeMap<K, V> {
    fn is_blank(&self) -> bool {
        self.is_empty()
    }
}

/// A flat map of resources.
pub(super) enum Quantities<'a> {
    Amount(Cow<'a, Amount>),
    /// It keeps its zeros.
    Limit(Limit),
}

impl Quantities<'_> {
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        let (amount, limit) = match self {
            Self::Amount(amount) => (Some(amount.iter()), None),
            Self::Limit(limit) => (None, Some(limit.iter())),
        };
        let all = amount.into_iter().flatten().chain(limit.into_iter().flatten());
        all.map(|(name, units)| (resource_name(name), i64::try_from(units).unwrap_or(i64::MAX)))
    }
}

impl Default for Quantities<'_> {
    fn default() -> Self {
        Self::Limit(Limit::NONE)
    }
}

impl<'a> From<&'a Amount> for Quantities<'a> {
    fn from(amount: &'a Amount) -> Self {
        Self::Amount(Cow::Borrowed(amount))
    }
}

impl From<Amount> for Quantities<'_> {
    fn from(amount: Amount) -> Self {
        Self::Amount(Cow::Owned(amount))
    }
}

impl From<Limit> for Quantities<'_> {
    fn from(limit: Limit) -> Self {
        Self::Limit(limit)
    }
}

impl Blank for Quantities<'_> {
    fn is_blank(&self) -> bool {
        self.iter().next().is_none()
    }
}

impl Serialize for Quantities<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

pub(crate) fn resource_name(name: &ResourceName) -> &str {
    if *name == ResourceName::CPU { "vcore" } else { name.as_str() }
}

/// How much of each resource of `whole` is `used`, in percent.
pub(super) fn percentages(used: &Amount, whole: &Amount) -> Quantities<'static> {
    let mut shares = Limit::empty();
    whole
        .iter()
        .for_each(|(name, units)| shares.set(name.clone(), used.get(name).saturating_mul(100) / units));
    shares.into()
}

pub(super) fn nanos(time: SystemTime) -> u64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    u64::try_from(since.as_nanos()).unwrap_or(u64::MAX).min(i64::MAX.cast_unsigned())
}

/// As Go writes whole seconds.
pub(super) fn duration(time: Duration) -> String {
    match (time.as_secs() / 3600, time.as_secs() / 60 % 60, time.as_secs() % 60) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{hours}h{minutes}m{seconds}s"),
    }
}
