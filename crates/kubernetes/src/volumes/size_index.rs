//! Volumes or capacities by class, node label and size, so that the smallest that a node can use is found at once.

use std::collections::BTreeMap;

use bayplan_framework::model::{Name, Node, NodeSelectorTerm, ObjectKey, Operator};
use foldhash::HashMap;

use crate::reach::Reach;

/// Smallest first.
type Row<T> = BTreeMap<(u128, ObjectKey), (Reach, T)>;

#[derive(Debug)]
pub(super) struct SizeIndex<T> {
    /// By class, and then by a label's key and value that every node within reach has. The empty key stands for none.
    classes: HashMap<Name, BTreeMap<Name, HashMap<Name, Row<T>>>>,
}

/// Where an item is in a [`SizeIndex`].
#[derive(Clone, Copy)]
pub(super) struct IndexKey<'a> {
    pub(super) class: &'a Name,
    pub(super) reach: &'a Reach,
    pub(super) bytes: u128,
    pub(super) key: &'a ObjectKey,
}

impl<T> Default for SizeIndex<T> {
    fn default() -> Self {
        Self { classes: HashMap::default() }
    }
}

impl<T: Clone> SizeIndex<T> {
    pub(super) fn insert(&mut self, index_key: IndexKey<'_>, item: &T) {
        let labels = self.classes.entry(index_key.class.clone()).or_default();
        for (label, value) in index_labels(index_key.reach) {
            let row = labels.entry(label).or_default().entry(value).or_default();
            row.insert((index_key.bytes, index_key.key.clone()), (index_key.reach.clone(), item.clone()));
        }
    }

    pub(super) fn remove(&mut self, index_key: IndexKey<'_>) {
        let Some(labels) = self.classes.get_mut(index_key.class) else { return };
        for (label, value) in index_labels(index_key.reach) {
            let Some(rows) = labels.get_mut(&label) else { continue };
            if rows.get_mut(&value).is_some_and(|row| {
                row.remove(&(index_key.bytes, index_key.key.clone())).is_some() && row.is_empty()
            }) {
                rows.remove(&value);
            }
        }
        labels.retain(|_, rows| !rows.is_empty());
        if labels.is_empty() {
            self.classes.remove(index_key.class);
        }
    }

    /// The smallest item of `class` that has at least `bytes`, that `node` can use and that `will_do` accepts.
    pub(super) fn smallest(
        &self,
        class: &str,
        node: &Node,
        bytes: u128,
        will_do: impl Fn(&T) -> bool,
    ) -> Option<&T> {
        let rows = self.classes.get(class)?.iter().filter_map(|(label, rows)| {
            rows.get(if label.is_empty() { label } else { node.labels.get(label)? })
        });
        let firsts = rows.filter_map(|row| {
            let mut large = row.range((bytes, ObjectKey::global(Name::default()))..);
            large.find(|(_, (reach, item))| will_do(item) && reach.admits(node))
        });
        firsts.min_by_key(|(place, _)| *place).map(|(_, (_, item))| item)
    }
}

/// Labels of which each node within `reach` has one.
fn index_labels(reach: &Reach) -> Vec<(Name, Name)> {
    let of_term = |term: &NodeSelectorTerm| {
        let listed = term.labels.requirements().iter().find_map(|requirement| match &requirement.operator {
            Operator::In(values) => {
                Some(values.iter().map(|value| (requirement.key.clone(), value.clone())).collect())
            }
            _ => None,
        });
        listed.unwrap_or_else(|| vec![Default::default()])
    };
    match reach {
        Reach::Everywhere => vec![Default::default()],
        Reach::Terms(terms) => terms.iter().flat_map(of_term).collect(),
    }
}
