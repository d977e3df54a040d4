//! The free storage that drivers publish, less what has been promised to volumes that are yet to be made.

use bayplan_framework::model::{Node, ObjectKey};
use foldhash::HashMap;

use super::model::{Capacity, Traits};
use super::size_index::{IndexKey, SizeIndex};

#[derive(Debug, Default)]
pub(super) struct Capacities {
    /// By the largest volume that each can make, with its key and its total.
    by_size: SizeIndex<(ObjectKey, Option<u128>)>,
    promised: HashMap<ObjectKey, u128>,
}

impl Capacities {
    pub(super) fn insert(&mut self, key: &ObjectKey, capacity: &Capacity) {
        self.by_size.insert(index_key(key, capacity), &(key.clone(), capacity.total));
    }

    pub(super) fn remove(&mut self, key: &ObjectKey, capacity: &Capacity) {
        self.by_size.remove(index_key(key, capacity));
    }

    /// A capacity from which `node` can have the `wanted` volume, and `beside` bytes more.
    pub(super) fn find(&self, wanted: &Traits, node: &Node, beside: u128) -> Option<&ObjectKey> {
        let has_room = |(key, total): &(ObjectKey, Option<u128>)| {
            let taken = self.promised.get(key).unwrap_or(&0) + beside;
            // A driver that offers a larger volume than its total is taken at its word.
            taken == 0 || total.is_none_or(|total| taken + wanted.bytes <= total)
        };
        self.by_size.smallest(&wanted.class, node, wanted.bytes, has_room).map(|(key, _)| key)
    }

    pub(super) fn promise(&mut self, key: &ObjectKey, bytes: u128) {
        *self.promised.entry(key.clone()).or_default() += bytes;
    }

    pub(super) fn release(&mut self, key: &ObjectKey, bytes: u128) {
        if let Some(left) =
            self.promised.remove(key).map(|promised| promised - bytes).filter(|left| *left > 0)
        {
            self.promised.insert(key.clone(), left);
        }
    }
}

fn index_key<'a>(key: &'a ObjectKey, capacity: &'a Capacity) -> IndexKey<'a> {
    IndexKey { class: &capacity.class, reach: &capacity.reach, bytes: capacity.bytes, key }
}
