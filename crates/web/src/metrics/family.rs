//! Series whose labels come from the cluster or the configuration, and so have to be bounded.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_locking::{Mutex, Token, rank};

use super::LINGER;

/// Values by label, up to a number of labels. Further ones share one value, under `None`.
#[derive(Debug)]
pub(super) struct Family<K, V> {
    capacity: usize,
    make: fn() -> V,
    members: Mutex<rank::Leaf, BTreeMap<Option<K>, Member<V>>>,
}

struct Member<V> {
    value: Arc<V>,
    /// The first scrape to find it unused. Each use clears it, which spares the loop a look at the clock.
    idle_since: Option<SystemTime>,
}

impl<K: Clone + Ord, V> Family<K, V> {
    pub(super) fn new(capacity: usize, make: fn() -> V) -> Self {
        Self { capacity, make, members: Mutex::default() }
    }

    /// The value for `label`, which is added if it is new.
    pub(super) fn of(&self, label: K) -> Arc<V> {
        let mut token = Token::root();
        let mut members = self.members.lock(&mut token);
        let label = Some(label);
        if let Some(member) = members.get_mut(&label) {
            member.idle_since = None;
            return Arc::clone(&member.value);
        }
        let has_room = members.len() - usize::from(members.contains_key(&None)) < self.capacity;
        let new = || Member { value: Arc::new((self.make)()), idle_since: None };
        let member = members.entry(label.filter(|_| has_room)).or_insert_with(new);
        member.idle_since = None;
        Arc::clone(&member.value)
    }

    /// Every series. One that has long been unused goes, unless its label `is_alive`.
    pub(super) fn scrape(&self, now: SystemTime, is_alive: impl Fn(&K) -> bool) -> Vec<(Option<K>, Arc<V>)> {
        let mut token = Token::root();
        let mut members = self.members.lock(&mut token);
        members.retain(|label, member| {
            member.idle_since.take_if(|_| label.as_ref().is_some_and(&is_alive));
            now < *member.idle_since.get_or_insert(now) + LINGER
        });
        members.iter().map(|(label, member)| (label.clone(), Arc::clone(&member.value))).collect()
    }
}
