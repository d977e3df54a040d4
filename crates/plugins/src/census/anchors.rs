//! Finding, among many selectors, the few that may match some labels.

use bayplan_framework::model::{Labels, Name, Operator, Requirement};
use foldhash::HashMap;

/// The key and values of each requirement that only a label with one of those values can meet.
pub(super) fn anchors<'a>(
    requirements: impl IntoIterator<Item = &'a Requirement>,
) -> impl Iterator<Item = (&'a Name, &'a [Name])> {
    requirements.into_iter().filter_map(|requirement| match &requirement.operator {
        Operator::In(values) => Some((&requirement.key, values.as_slice())),
        _ => None,
    })
}

/// Items with selectors, each filed under the values of one label that its selector insists on.
pub(crate) struct Anchored<T> {
    by_label: HashMap<Name, HashMap<Name, Vec<T>>>,
    loose: Vec<T>,
}

impl<T> Default for Anchored<T> {
    fn default() -> Self {
        Self { by_label: HashMap::default(), loose: Vec::new() }
    }
}

impl<T: Clone + PartialEq> Anchored<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.by_label.is_empty() && self.loose.is_empty()
    }

    /// The items whose selectors may match `labels`, each once.
    pub(crate) fn candidates<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = &'a T> {
        let labels = labels.iter().take_while(|_| !self.by_label.is_empty());
        labels.filter_map(|(key, value)| self.by_label.get(key)?.get(value)).flatten().chain(&self.loose)
    }

    pub(crate) fn insert<'a>(&mut self, item: &T, requirements: impl IntoIterator<Item = &'a Requirement>) {
        let filed =
            |key, value| self.by_label.get(key).and_then(|values| values.get(value)).map_or(0, Vec::len);
        let crowd = |(key, values): &(&'a Name, &'a [Name])| {
            values.iter().map(|value| filed(*key, value)).sum::<usize>()
        };
        let Some((key, values)) = anchors(requirements).min_by_key(crowd) else {
            return self.loose.push(item.clone());
        };
        for value in values {
            let items = self.by_label.entry(key.clone()).or_default().entry(value.clone()).or_default();
            if items.last() != Some(item) {
                items.push(item.clone());
            }
        }
    }

    pub(crate) fn remove<'a>(&mut self, item: &T, requirements: impl IntoIterator<Item = &'a Requirement>) {
        self.loose.retain(|other| other != item);
        for (key, values) in anchors(requirements) {
            let Some(filed) = self.by_label.get_mut(key) else { continue };
            for value in values {
                filed.get_mut(value).into_iter().for_each(|items| items.retain(|other| other != item));
                if filed.get(value).is_some_and(Vec::is_empty) {
                    filed.remove(value);
                }
            }
            if filed.is_empty() {
                self.by_label.remove(key);
            }
        }
    }
}
