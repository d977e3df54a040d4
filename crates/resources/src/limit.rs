use std::fmt;
use std::str::FromStr;

use crate::table::Table;
use crate::{Amount, ParseResourcesError, ResourceName, Share};

/// A bound on some resources: a quota, a guarantee or the headroom under one.
///
/// Three cases stay apart. [`Limit::NONE`] is no limit at all. In a limit that is set, an absent name is
/// unlimited, and a zero forbids the resource.
///
/// ```
/// use bayplan_resources::{Amount, Limit};
///
/// let request: Amount = "cpu=1, memory=1Gi".parse()?;
/// let quota: Limit = "cpu=2".parse()?;
/// assert!(quota.admits(&request));
/// # Ok::<(), bayplan_resources::ParseResourcesError>(())
/// ```
///
/// Comparing with a limit as if it were a capacity would refuse that memory, so it does not compile:
///
/// ```compile_fail,E0308
/// # use bayplan_resources::{Amount, Limit};
/// # let (request, quota) = (Amount::new(), Limit::NONE);
/// request.fits_in(&quota);
/// ```
///
/// Nor does treating a capacity as a limit, which would admit a GPU to a node that has none:
///
/// ```compile_fail,E0308
/// # use bayplan_resources::{Amount, Limit};
/// # let (request, capacity) = (Amount::new(), Amount::new());
/// Limit::admits(&capacity, &request);
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Limit(Option<Table>);

/// A resource in which a request would pass a limit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{resource}: {} requested with {} in use, but the limit is {}",
    resource.display(*requested), resource.display(*used), resource.display(*limit)
)]
#[non_exhaustive]
pub struct Excess {
    /// The resource that is limited.
    pub resource: ResourceName,
    /// The units asked for.
    pub requested: u128,
    /// The units already in use.
    pub used: u128,
    /// The units allowed in all.
    pub limit: u128,
}

impl Limit {
    /// No limit at all; the default.
    pub const NONE: Self = Self(None);

    /// A limit that is set but names no resource.
    pub fn empty() -> Self {
        Self(Some(Table::default()))
    }

    /// Limits each resource that `amount` has to that much, and leaves the others unlimited.
    pub fn only(amount: &Amount) -> Self {
        amount.iter().map(|(name, units)| (name.clone(), units)).collect()
    }

    /// Whether this is [`Limit::NONE`].
    pub fn is_none(&self) -> bool {
        self.0.is_none()
    }

    /// Whether no resource is bounded, be the limit set or not.
    pub fn is_unlimited(&self) -> bool {
        self.0.as_ref().is_none_or(Table::is_empty)
    }

    /// The bound on one resource; `None` if it is unlimited.
    #[inline]
    pub fn get(&self, name: &ResourceName) -> Option<u128> {
        self.0.as_ref()?.get(name)
    }

    /// Bounds one resource. Zero forbids it.
    pub fn set(&mut self, name: ResourceName, units: u128) {
        self.0.get_or_insert_default().set(name, units);
    }

    /// The bounds, zeros included, in name order.
    pub fn iter(&self) -> impl Iterator<Item = (&ResourceName, u128)> + Clone {
        self.0.iter().flat_map(Table::iter)
    }

    /// Whether `amount` is within every bound.
    pub fn admits(&self, amount: &Amount) -> bool {
        self.iter().all(|(name, limit)| amount.get(name) <= limit)
    }

    /// The first resource in which `request` does not fit on top of `used`.
    ///
    /// Only what is requested counts: being over the limit in GPUs does not hold back work that needs none.
    pub fn first_excess(&self, used: &Amount, request: &Amount) -> Option<Excess> {
        self.excesses(used, request).next()
    }

    /// Each resource in which `request` does not fit on top of `used`, in name order.
    pub fn excesses(&self, used: &Amount, request: &Amount) -> impl Iterator<Item = Excess> {
        self.iter().filter_map(|(name, limit)| {
            let (used, requested) = (used.get(name), request.get(name));
            (requested > limit.saturating_sub(used)).then(|| Excess {
                resource: name.clone(),
                requested,
                used,
                limit,
            })
        })
    }

    /// The limit on what may still be added to `used`. A resource that is used up becomes forbidden.
    pub fn headroom(&self, used: &Amount) -> Self {
        self.map(|name, limit| limit.saturating_sub(used.get(name)))
    }

    /// The part of `amount` that is within the bounds.
    pub fn cap(&self, amount: &Amount) -> Amount {
        let mut capped = amount.clone();
        capped.update(|name, units| self.get(name).map_or(units, |limit| units.min(limit)));
        capped
    }

    /// The part of `used` that is beyond the bounds.
    pub fn overage(&self, used: &Amount) -> Amount {
        let mut over = used.clone();
        over.update(|name, units| self.get(name).map_or(0, |limit| units.saturating_sub(limit)));
        over
    }

    /// The limit that admits just what both admit.
    pub fn tightest(&self, other: &Self) -> Self {
        self.combine(other, u128::min)
    }

    /// This limit, with the bounds of `fallback` for the resources that it does not name.
    pub fn merge(&self, fallback: &Self) -> Self {
        self.combine(fallback, |preferred, _| preferred)
    }

    /// The first resource that both name and of which this allows more, as a child's quota must not.
    pub fn first_above(&self, outer: &Self) -> Option<&ResourceName> {
        self.iter()
            .find(|(name, limit)| outer.get(name).is_some_and(|bound| *limit > bound))
            .map(|(name, _)| name)
    }

    /// Whether `amount` has any of a resource that is bounded.
    pub fn applies_to(&self, amount: &Amount) -> bool {
        self.iter().any(|(name, _)| amount.get(name) > 0)
    }

    /// The share that `used` takes of each bound, in name order.
    pub fn shares(&self, used: &Amount) -> impl Iterator<Item = (&ResourceName, Share)> {
        self.iter().map(|(name, limit)| (name, Share::new(used.get(name), limit)))
    }

    /// The largest share that `used` takes of any bound; `None` if nothing is bounded.
    pub fn dominant_share(&self, used: &Amount) -> Option<Share> {
        self.shares(used).map(|(_, share)| share).max()
    }

    /// The bounds as an amount, to add up guarantees. Unlimited and forbidden both become zero.
    pub fn bounds(&self) -> Amount {
        self.iter().map(|(name, limit)| (name.clone(), limit)).collect()
    }

    fn map(&self, change: impl Fn(&ResourceName, u128) -> u128) -> Self {
        let mut changed = self.clone();
        if let Some(table) = &mut changed.0 {
            table.update(|name, limit| Some(change(name, limit)));
        }
        changed
    }

    /// The bounds of both, with `pick` deciding where both name a resource.
    fn combine(&self, other: &Self, pick: impl Fn(u128, u128) -> u128) -> Self {
        let Some(mut table) = self.0.clone() else { return other.clone() };
        for (name, bound) in other.iter() {
            let units = table.entry(name, bound);
            *units = pick(*units, bound);
        }
        Self(Some(table))
    }
}

/// The result is set even if there are no entries. A repeated name keeps its last bound.
impl FromIterator<(ResourceName, u128)> for Limit {
    fn from_iter<I: IntoIterator<Item = (ResourceName, u128)>>(entries: I) -> Self {
        let mut limit = Self::empty();
        for (name, units) in entries {
            limit.set(name, units);
        }
        limit
    }
}

const NOT_SET: &str = "no limit";
const EMPTY: &str = "unlimited";

/// Reads `cpu=2, nvidia.com/gpu=0`. `no limit` is [`Limit::NONE`]; empty text and `unlimited` name no resource.
impl FromStr for Limit {
    type Err = ParseResourcesError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            NOT_SET => Ok(Self::NONE),
            EMPTY => Ok(Self::empty()),
            list => Ok(Self(Some(list.parse()?))),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            None => f.pad(NOT_SET),
            Some(table) if table.is_empty() => f.pad(EMPTY),
            Some(table) => table.fmt(f),
        }
    }
}

impl fmt::Debug for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Limit({self})")
    }
}
