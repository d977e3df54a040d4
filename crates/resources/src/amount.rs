use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use crate::table::Table;
use crate::{ParseResourcesError, ResourceName, Share};

/// How much there is of each resource: a request, a capacity or a usage. An absent name is zero.
///
/// Values are thousandths for cpu and for device classes, and whole units otherwise. Zeros are not stored, so
/// amounts that mean the same are equal and hash alike. Up to four names need no allocation.
///
/// Sums saturate at `u128::MAX`, which billions of the largest [`Quantity`](crate::Quantity) do not reach,
/// so what was added can be subtracted exactly.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Amount(Table);

/// A resource of which more is needed than there is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{resource}: {} needed, {} available", resource.display(*needed), resource.display(*available))]
#[non_exhaustive]
pub struct Shortfall {
    /// The resource that runs short.
    pub resource: ResourceName,
    /// The units asked for.
    pub needed: u128,
    /// The units there are.
    pub available: u128,
}

impl Amount {
    /// None of anything.
    pub fn new() -> Self {
        Self::default()
    }

    /// The units of one resource.
    #[inline]
    pub fn get(&self, name: &ResourceName) -> u128 {
        self.0.get(name).unwrap_or(0)
    }

    /// Replaces the units of one resource.
    pub fn set(&mut self, name: ResourceName, units: u128) {
        if units == 0 {
            self.retain(|other| *other != name);
        } else {
            self.0.set(name, units);
        }
    }

    /// The resources that are not zero, in name order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&ResourceName, u128)> + Clone {
        self.0.iter()
    }

    /// Whether there is none of anything.
    #[inline]
    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    /// Keeps only the resources that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&ResourceName) -> bool) {
        self.update(|name, units| if keep(name) { units } else { 0 });
    }

    /// What is left after taking `other`, or the first resource that runs short.
    pub fn checked_sub(&self, other: &Self) -> Result<Self, Shortfall> {
        let mut rest = self.clone();
        rest.checked_sub_assign(other)?;
        Ok(rest)
    }

    /// Takes `other` away, or changes nothing and returns the first resource that runs short.
    pub fn checked_sub_assign(&mut self, other: &Self) -> Result<(), Shortfall> {
        if let Some(shortfall) = other.shortfalls(self).next() {
            return Err(shortfall);
        }
        self.saturating_sub_assign(other);
        Ok(())
    }

    /// What is left after taking `other`, with each resource stopping at zero.
    pub fn saturating_sub(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.saturating_sub_assign(other);
        rest
    }

    /// Takes `other` away, with each resource stopping at zero.
    pub fn saturating_sub_assign(&mut self, other: &Self) {
        self.update(|name, units| units.saturating_sub(other.get(name)));
    }

    /// This amount `count` times over.
    pub fn times(&self, count: u64) -> Self {
        let mut product = self.clone();
        product.update(|_, units| units.saturating_mul(count.into()));
        product
    }

    /// The larger value of each resource.
    pub fn max_each(&self, other: &Self) -> Self {
        let mut larger = self.clone();
        for (name, units) in other.iter() {
            let value = larger.0.entry(name, 0);
            *value = units.max(*value);
        }
        larger
    }

    /// The smaller value of each resource.
    pub fn min_each(&self, other: &Self) -> Self {
        let mut smaller = self.clone();
        smaller.update(|name, units| units.min(other.get(name)));
        smaller
    }

    /// Whether `room` has enough of every resource. What `room` lacks does not fit.
    #[inline]
    pub fn fits_in(&self, room: &Self) -> bool {
        self.iter().all(|(name, units)| units <= room.get(name))
    }

    /// Each resource of which `room` has too little, in name order.
    pub fn shortfalls(&self, room: &Self) -> impl Iterator<Item = Shortfall> {
        self.iter().filter_map(|(name, needed)| {
            let available = room.get(name);
            (needed > available).then(|| Shortfall { resource: name.clone(), needed, available })
        })
    }

    /// How many times this amount fits in `room`; `None` for a zero amount, which fits without end.
    pub fn copies_in(&self, room: &Self) -> Option<u128> {
        self.iter().map(|(name, units)| room.get(name) / units).min()
    }

    /// Whether both have some of the same resource.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.iter().any(|(name, _)| other.get(name) > 0)
    }

    /// The share that this takes of each resource in `total`, in name order.
    pub fn shares_of<'a>(&self, total: &'a Self) -> impl Iterator<Item = (&'a ResourceName, Share)> {
        total.iter().map(|(name, units)| (name, Share::new(self.get(name), units)))
    }

    /// The largest share that this takes of any resource, including one that `total` lacks.
    pub fn dominant_share(&self, total: &Self) -> Share {
        self.iter().map(|(name, units)| Share::new(units, total.get(name))).max().unwrap_or(Share::ZERO)
    }

    /// The present value of each resource that differs from `earlier`: first those still there, then a
    /// zero for each that is gone. Set gauges from this, and they return to 0.
    pub fn changes_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = (&'a ResourceName, u128)> {
        let changed = self.iter().filter(|(name, units)| earlier.get(name) != *units);
        let gone = earlier.iter().filter(|(name, _)| self.get(name) == 0).map(|(name, _)| (name, 0));
        changed.chain(gone)
    }

    /// Replaces each value, dropping those that become zero.
    #[inline]
    pub(crate) fn update(&mut self, mut change: impl FnMut(&ResourceName, u128) -> u128) {
        self.0.update(|name, units| Some(change(name, units)).filter(|units| *units > 0));
    }

    #[inline]
    fn add_units(&mut self, name: &ResourceName, units: u128) {
        if units > 0 {
            let value = self.0.entry(name, 0);
            *value = value.saturating_add(units);
        }
    }
}

impl AddAssign<&Self> for Amount {
    fn add_assign(&mut self, other: &Self) {
        for (name, units) in other.iter() {
            self.add_units(name, units);
        }
    }
}

impl Add<&Self> for Amount {
    type Output = Self;

    fn add(mut self, other: &Self) -> Self {
        self += other;
        self
    }
}

impl Add for &Amount {
    type Output = Amount;

    fn add(self, other: Self) -> Amount {
        self.clone() + other
    }
}

impl<'a> Sum<&'a Self> for Amount {
    fn sum<I: Iterator<Item = &'a Self>>(amounts: I) -> Self {
        amounts.fold(Self::new(), Add::add)
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::new(), |sum, amount| sum + &amount)
    }
}

/// The values of a repeated name add up.
impl FromIterator<(ResourceName, u128)> for Amount {
    fn from_iter<I: IntoIterator<Item = (ResourceName, u128)>>(entries: I) -> Self {
        let mut amount = Self::new();
        for (name, units) in entries {
            amount.add_units(&name, units);
        }
        amount
    }
}

/// Reads `cpu=500m, memory=1Gi`. Empty text and `nothing` are the zero amount.
impl FromStr for Amount {
    type Err = ParseResourcesError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut amount = if text.trim() == NOTHING { Self::new() } else { Self(text.parse()?) };
        amount.update(|_, units| units);
        Ok(amount)
    }
}

const NOTHING: &str = "nothing";

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() { f.pad(NOTHING) } else { self.0.fmt(f) }
    }
}

impl fmt::Debug for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Amount({self})")
    }
}
