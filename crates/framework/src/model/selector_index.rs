//! Finding, among many selectors, the few that may match some labels.

use foldhash::HashMap;

use super::{Labels, Name, Requirement};

/// Items with selectors, each listed by its namespace and by the values of one label that its selector requires.
#[derive(Debug)]
pub struct SelectorIndex<T> {
    everywhere: Lists<T>,
    by_namespace: HashMap<Name, Lists<T>>,
}

#[derive(Debug)]
struct Lists<T> {
    by_label: HashMap<Name, HashMap<Name, Vec<T>>>,
    /// The items whose selectors require no particular value. They are candidates for any labels.
    unindexed: Vec<T>,
}

impl<T> Default for SelectorIndex<T> {
    fn default() -> Self {
        Self { everywhere: Lists::default(), by_namespace: HashMap::default() }
    }
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self { by_label: HashMap::default(), unindexed: Vec::new() }
    }
}

impl<T: Clone + PartialEq> SelectorIndex<T> {
    /// Whether it has no item that could match anything.
    pub fn is_empty(&self) -> bool {
        self.everywhere.is_empty() && self.by_namespace.is_empty()
    }

    /// The items whose selectors may match `labels` in `namespace`, each as often as it was inserted for that.
    pub fn candidates<'a>(
        &'a self,
        namespace: &str,
        labels: &'a Labels,
    ) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let lists = [&self.everywhere].into_iter().chain(self.by_namespace.get(namespace));
        lists.flat_map(|lists| lists.candidates(labels))
    }

    /// Adds an item that selects by `requirements` in one namespace or, with `None`, in all.
    pub fn insert<'a>(
        &mut self,
        item: &T,
        namespace: Option<&Name>,
        requirements: impl IntoIterator<Item = &'a Requirement>,
    ) {
        self.edit(namespace, |lists| lists.insert(item, requirements));
    }

    /// Removes an item, given what it was inserted with.
    pub fn remove<'a>(
        &mut self,
        item: &T,
        namespace: Option<&Name>,
        requirements: impl IntoIterator<Item = &'a Requirement>,
    ) {
        self.edit(namespace, |lists| lists.remove(item, requirements));
    }

    fn edit(&mut self, namespace: Option<&Name>, edit: impl FnOnce(&mut Lists<T>)) {
        let Some(namespace) = namespace else { return edit(&mut self.everywhere) };
        let lists = self.by_namespace.entry(namespace.clone()).or_default();
        edit(lists);
        if lists.is_empty() {
            self.by_namespace.remove(namespace);
        }
    }
}

impl<T: Clone + PartialEq> Lists<T> {
    fn is_empty(&self) -> bool {
        self.by_label.is_empty() && self.unindexed.is_empty()
    }

    fn candidates<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = &'a T> {
        let labels = labels.iter().take_while(|_| !self.by_label.is_empty());
        labels.filter_map(|(key, value)| self.by_label.get(key)?.get(value)).flatten().chain(&self.unindexed)
    }

    fn insert<'a>(&mut self, item: &T, requirements: impl IntoIterator<Item = &'a Requirement>) {
        // Of the labels that the selector requires, use the one with the fewest items so far, to keep the lists
        // short.
        let indexed =
            |key, value| self.by_label.get(key).and_then(|values| values.get(value)).map_or(0, Vec::len);
        let list_length = |(key, values): &(&'a Name, &'a [Name])| {
            values.iter().map(|value| indexed(*key, value)).sum::<usize>()
        };
        let required = requirements.into_iter().filter_map(Requirement::required_values);
        let Some((key, values)) = required.min_by_key(list_length) else {
            return self.unindexed.push(item.clone());
        };
        for value in values {
            let items = self.by_label.entry(key.clone()).or_default().entry(value.clone()).or_default();
            if items.last() != Some(item) {
                items.push(item.clone());
            }
        }
    }

    fn remove<'a>(&mut self, item: &T, requirements: impl IntoIterator<Item = &'a Requirement>) {
        let mut required = requirements.into_iter().filter_map(Requirement::required_values).peekable();
        if required.peek().is_none() {
            self.unindexed.retain(|other| other != item);
        }
        for (key, values) in required {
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
