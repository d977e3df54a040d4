//! The sorted table behind amounts and limits, and its text form.

use std::fmt;
use std::str::FromStr;

use smallvec::SmallVec;

use crate::{NegativeQuantity, ParseQuantityError, Quantity, ResourceName};

/// Units by name, in name order. It gives no meaning to a zero or to an absent name.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Table(SmallVec<[(ResourceName, u128); 4]>);

impl Table {
    #[inline]
    pub(crate) fn get(&self, name: &ResourceName) -> Option<u128> {
        self.position(name).map(|index| self.0[index].1)
    }

    /// The value for `name`, inserted as `initial` if there is none.
    #[inline]
    pub(crate) fn entry(&mut self, name: &ResourceName, initial: u128) -> &mut u128 {
        let index = self.position(name).unwrap_or_else(|| {
            let index = self.0.partition_point(|(other, _)| other < name);
            self.0.insert(index, (name.clone(), initial));
            index
        });
        &mut self.0[index].1
    }

    pub(crate) fn set(&mut self, name: ResourceName, units: u128) {
        match self.0.binary_search_by(|(other, _)| other.cmp(&name)) {
            Ok(index) => self.0[index].1 = units,
            Err(index) => self.0.insert(index, (name, units)),
        }
    }

    /// Replaces each value, dropping those for which `change` returns `None`.
    #[inline]
    pub(crate) fn update(&mut self, mut change: impl FnMut(&ResourceName, u128) -> Option<u128>) {
        self.0.retain(|(name, units)| change(name, *units).map(|changed| *units = changed).is_some());
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&ResourceName, u128)> + Clone {
        self.0.iter().map(|(name, units)| (name, *units))
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A scan beats a binary search at these sizes: most comparisons end at the name's tag.
    #[inline]
    fn position(&self, name: &ResourceName) -> Option<usize> {
        self.0.iter().position(|(other, _)| other == name)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<_> =
            self.iter().map(|(name, units)| format!("{name}={}", name.display(units))).collect();
        f.pad(&entries.join(", "))
    }
}

/// Text that is not a list such as `cpu=500m, memory=1Gi`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseResourcesError {
    /// An entry lacks its name or its `=`.
    #[error("{0:?} is not of the form name=quantity; write a list such as \"cpu=500m, memory=1Gi\"")]
    Malformed(String),
    /// A value is not a quantity.
    #[error("{resource}: {error}")]
    Quantity {
        /// The resource that the value is for.
        resource: ResourceName,
        /// What is wrong with the value.
        error: ParseQuantityError,
    },
    /// A value is below zero.
    #[error(transparent)]
    Negative(#[from] NegativeQuantity),
    /// A name appears twice.
    #[error("{0} is given twice; keep one")]
    Repeated(ResourceName),
}

impl FromStr for Table {
    type Err = ParseResourcesError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut table = Self::default();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let Some((name, value)) = entry.split_once('=').filter(|(name, _)| !name.is_empty()) else {
                return Err(ParseResourcesError::Malformed(entry.to_owned()));
            };
            let resource = ResourceName::new(name.trim());
            if table.get(&resource).is_some() {
                return Err(ParseResourcesError::Repeated(resource));
            }
            let units = match value.trim().parse::<Quantity>() {
                Ok(quantity) => quantity.units(&resource)?,
                Err(error) => return Err(ParseResourcesError::Quantity { resource, error }),
            };
            table.set(resource, units);
        }
        Ok(table)
    }
}
