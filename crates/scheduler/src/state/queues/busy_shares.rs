//! What each queue would have if every queue were busy.

use std::cell::RefCell;

use bayplan_resources::ResourceName;
use foldhash::HashMap;

use super::water_filling::{ShareRequest, divide};
use super::{QueueId, Queues};
use crate::state::node_classes::ClassSet;

/// Bounds the memory of [`BusyShares`].
const MOST_KNOWN: usize = 1 << 16;

/// The answers of [`Queues::busy_share`], until the capacity or the tree changes.
#[derive(Debug, Default)]
pub(super) struct BusyShares(RefCell<HashMap<(QueueId, ClassSet, ResourceName), u128>>);

impl BusyShares {
    pub(super) fn clear(&mut self) {
        self.0.get_mut().clear();
    }
}

impl Queues {
    /// What a queue would have of a resource on some classes if every queue wanted all of it. For one with no weight,
    /// that is what it could borrow.
    pub(in crate::state) fn busy_share(&self, id: QueueId, classes: ClassSet, name: &ResourceName) -> u128 {
        let max = |id: QueueId| self[id].settings.max.get(name).unwrap_or(u128::MAX);
        let Some(parent) = self[id].parent else {
            let capacity = &self[self[id].partition_id].capacity;
            return capacity.units_on(name, |class| class.alone().intersects(classes)).min(max(id));
        };
        let key = |id: QueueId| (id, classes, name.clone());
        if let Some(known) = self.busy_shares.0.borrow().get(&key(id)) {
            return *known;
        }
        let supply = self.busy_share(parent, classes, name);
        let request = |child: QueueId| {
            let (weight, guaranteed) = (self[child].weight(), self[child].settings.guaranteed.get(name));
            let ceiling = supply.max(guaranteed).min(max(child));
            ShareRequest { weight: weight.map_or(0.0, f64::from), floor: guaranteed.min(ceiling), ceiling }
        };
        let (_, parts) = divide(supply, &self[parent].children().map(request).collect::<Vec<_>>());
        let spare = parts.iter().fold(supply, |left, part| left.saturating_sub(*part));
        let mut known = self.busy_shares.0.borrow_mut();
        if known.len() > MOST_KNOWN {
            known.clear();
        }
        for (child, part) in self[parent].children().zip(parts) {
            known.insert(
                key(child),
                if self[child].weight().is_some() { part } else { (part + spare).min(max(child)) },
            );
        }
        known.get(&key(id)).copied().unwrap_or(0)
    }
}
