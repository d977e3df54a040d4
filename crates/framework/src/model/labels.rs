use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::Name;

/// An immutable map of labels, sorted by key.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels(pub(super) Arc<[(Name, Name)]>);

impl Labels {
    /// The value of the label `key`.
    pub fn get(&self, key: &str) -> Option<&Name> {
        // A scan beats a binary search here: most keys differ in length, which is compared first.
        self.0.iter().find(|(other, _)| *other == key).map(|(_, value)| value)
    }

    /// The labels, in key order.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    /// Whether there are no labels.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Of two labels with one key, the later wins.
impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(labels: I) -> Self {
        let sorted: BTreeMap<Name, Name> = labels.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
        Self(sorted.into_iter().collect())
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// What a [`Requirement`] asks of a label's value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    /// The label has one of these values.
    In(Vec<Name>),
    /// The label is missing or has none of these values.
    NotIn(Vec<Name>),
    /// The label is present.
    Exists,
    /// The label is missing.
    DoesNotExist,
    /// The label is an integer above this one.
    GreaterThan(i64),
    /// The label is an integer below this one.
    LessThan(i64),
}

impl Operator {
    /// Whether a label with this value, or a missing label, passes.
    pub fn admits(&self, value: Option<&Name>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::GreaterThan(bound) => number().is_some_and(|number| number > *bound),
            Self::LessThan(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

/// A condition on one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    /// The label's key.
    pub key: Name,
    /// The condition.
    pub operator: Operator,
}

impl Requirement {
    /// A condition on the label `key`.
    pub fn new(key: impl Into<Name>, operator: Operator) -> Self {
        Self { key: key.into(), operator }
    }

    /// The label `key` has exactly this value.
    pub fn equals(key: impl Into<Name>, value: impl Into<Name>) -> Self {
        Self::new(key, Operator::In(vec![value.into()]))
    }

    /// The key and the values, if only a label with one of these meets the condition. An index can look those up.
    pub fn required_values(&self) -> Option<(&Name, &[Name])> {
        if let Operator::In(values) = &self.operator { Some((&self.key, values)) } else { None }
    }

    /// Whether `labels` meet the condition.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.operator.admits(labels.get(&self.key))
    }
}

/// Requirements that must all hold. The default has none, and so matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelSelector(Vec<Requirement>);

impl LabelSelector {
    /// The selector that matches nothing, which is what a null selector means in Kubernetes.
    pub fn nothing() -> Self {
        Self(vec![Requirement::new("", Operator::In(Vec::new()))])
    }

    /// Selects whatever carries all of `labels`.
    pub fn equals(labels: &Labels) -> Self {
        labels.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone())).collect()
    }

    /// The requirements.
    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    /// Whether there are no requirements.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `labels` meet every requirement.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }
}

impl Extend<Requirement> for LabelSelector {
    fn extend<I: IntoIterator<Item = Requirement>>(&mut self, requirements: I) {
        for requirement in requirements {
            if !self.0.contains(&requirement) {
                self.0.push(requirement);
            }
        }
    }
}

impl FromIterator<Requirement> for LabelSelector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        let mut selector = Self::default();
        selector.extend(requirements);
        selector
    }
}
