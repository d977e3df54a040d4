//! Which pods own other pods. Evicting an owner loses the work of all that it owns.

use std::collections::hash_map::Entry;

use bayplan_framework::model::Uid;
use foldhash::HashMap;

/// The owner of each pod that another pod owns.
#[derive(Debug, Default)]
pub(crate) struct Owners {
    owner_of: HashMap<Uid, Uid>,
    /// How many pods each owns.
    counts: HashMap<Uid, usize>,
}

impl Owners {
    pub(crate) fn set(&mut self, pod: &Uid, owner: Option<&Uid>) {
        if owner.is_none() && self.owner_of.is_empty() {
            return;
        }
        let former = match owner {
            Some(owner) => {
                *self.counts.entry(owner.clone()).or_default() += 1;
                self.owner_of.insert(pod.clone(), owner.clone())
            }
            None => self.owner_of.remove(pod),
        };
        if let Some(Entry::Occupied(mut count)) = former.map(|former| self.counts.entry(former)) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    pub(super) fn owns_any(&self, pod: &Uid) -> bool {
        !self.counts.is_empty() && self.counts.contains_key(pod)
    }
}
