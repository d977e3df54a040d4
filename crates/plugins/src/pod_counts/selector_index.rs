//! Finding, among many selectors, the few that may match some labels.

use bayplan_framework::model::{Labels, Name, Operator, Requirement};
use foldhash::HashMap;

/// The key and values of each requirement that only a label with one of those values can meet.
pub(super) fn required_values<'a>(
    requirements: impl IntoIterator<Item = &'a Requirement>,
) -> impl Iterator<Item = (&'a Name, &'a [Name])> {
    requirements.into_iter().filter_map(|requirement| match &requirement.operator {
        Operator::In(values) => Some((&requirement.key, values.as_slice())),
        _ => None,
    })
}

/// Items with selectors, each indexed by the values of one label that its selector requires.
pub(crate) struct SelectorIndex<T> {
    by_label: HashMap<Name, HashMap<Name, Vec<T>>>,
    /// The items whose selectors require no particular value. They are candidates for any labels.
    unindexed: Vec<T>,
}

impl<T> Default for SelectorIndex<T> {
    fn default() -> Self {
        Self { by_label: HashMap::default(), unindexed: Vec::new() }
    }
}

impl<T: Clone + PartialEq> SelectorIndex<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.by_label.is_empty() && self.unindexed.is_empty()
    }

    /// The items whose selectors may match `labels`, each once.
    pub(crate) fn candidates<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = &'a T> {
        let labels = labels.iter().take_while(|_| !self.by_label.is_empty());
        labels.filter_map(|(key, value)| self.by_label.get(key)?.get(value)).flatten().chain(&self.unindexed)
    }

    pub(crate) fn insert<'a>(&mut self, item: &T, requirements: impl IntoIterator<Item = &'a Requirement>) {
        // Of the labels that the selector requires, use the one with the fewest items so far, to keep the lists
        // short.
        let indexed =
            |key, value| self.by_label.get(key).and_then(|values| values.get(value)).map_or(0, Vec::len);
        let list_length = |(key, values): &(&'a Name, &'a [Name])| {
            values.iter().map(|value| indexed(*key, value)).sum::<usize>()
        };
        let Some((key, values)) = required_values(requirements).min_by_key(list_length) else {
            return self.unindexed.push(item.clone());
        };
        for value in values {
            let items = self.by_label.entry(key.clone()).or_default().entry(value.clone()).or_default();
            if items.last() != Some(item) {
                items.push(item.clone());
            }
        }
    }

    pub(crate) fn remove<'a>(&mut self, item: &T, requirements: impl IntoIterator<Item = &'a Requirement>) {
        self.unindexed.retain(|other| other != item);
        for (key, values) in required_values(requirements) {
            let Some(indexed) = self.by_label.get_mut(key) else { continue };
            for value in values {
                indexed.get_mut(value).into_iter().for_each(|items| items.retain(|other| other != item));
                if indexed.get(value).is_some_and(Vec::is_empty) {
                    indexed.remove(value);
                }
            }
            if indexed.is_empty() {
                self.by_label.remove(key);
            }
        }
    }
}
