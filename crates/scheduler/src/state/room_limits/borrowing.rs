//! Work that may not be evicted does not borrow, since what it took could never be reclaimed.

use bayplan_resources::{Amount, ResourceName};

use super::{Asker, RoomLimit, RoomLimitKind, RoomLimits, Taken};
use crate::state::State;
use crate::state::node_classes::{ClassSet, NodeClass};
use crate::state::queues::{QueueId, is_device};

impl State {
    /// The first entitlement that would not cover the work that may not be evicted, were every queue busy.
    pub(super) fn check_borrowing(&self, asker: &Asker<'_>, classes: ClassSet) -> Option<RoomLimit> {
        let queues = &self.ledger.queues;
        let check = |queue: QueueId, (name, asked): (&ResourceName, u128)| {
            let breach = |limit: u128, used: u128| {
                let (kind, resource) = (RoomLimitKind::Borrowing, name.clone());
                Some(RoomLimit { kind, queue, resource, limit, used, reserved: 0, asked })
                    .filter(|breach| breach.excess() > 0)
            };
            let guaranteed = queues[queue].settings.guaranteed.get(name);
            let beyond_guarantee =
                breach(guaranteed, self.taken_by_others(asker, queue, name, |taken| taken.is_protected))?;
            let guarantee = &queues[queue].settings.guaranteed;
            // What every pod needs some of, such as memory, comes with what is guaranteed.
            let mut decisive =
                asker.size.iter().filter(|(name, _)| is_device(name) || guarantee.get(name) > 0).peekable();
            let is_guaranteed = |(name, units): (&ResourceName, u128)| {
                self.taken_by_others(asker, queue, name, |taken| taken.is_protected) + units
                    <= guarantee.get(name)
            };
            if decisive.peek().is_some() && decisive.all(is_guaranteed) {
                return None;
            }
            if queues[queue].weight().is_none() && (guaranteed > 0 || guarantee.is_zero()) {
                return Some(beyond_guarantee).filter(|_| guaranteed > 0);
            }
            let in_use: ClassSet = queues[queue]
                .taken
                .iter()
                .filter(|(taken, _)| taken.is_protected)
                .map(|(taken, _)| taken.class)
                .collect();
            [classes, classes | in_use].into_iter().find_map(|classes| {
                // No share is had of what no node offers, such as a resource that the filters ignore.
                let root = queues[queues[queue].partition_id].root;
                let is_counted = |taken: Taken| taken.is_protected && taken.class.alone().intersects(classes);
                breach(
                    queues.busy_share(queue, classes, name),
                    self.taken_by_others(asker, queue, name, is_counted),
                )
                .filter(|_| queues.busy_share(root, classes, name) > 0)
            })
        };
        let mut levels = queues.lineage(asker.queue).filter(|id| queues[*id].parent.is_some());
        levels.find_map(|queue| asker.size.iter().find_map(|asked| check(queue, asked)))
    }

    /// Adds a limit for each flavor in which the work would take what other queues are guaranteed.
    pub(super) fn check_borrowing_in_flavors(&self, asker: &Asker<'_>, limits: &mut RoomLimits) {
        let queues = &self.ledger.queues;
        let tree = &queues[queues[asker.queue].partition_id];
        for (flavor, _) in queues.flavors() {
            let is_there = |class: NodeClass| class.flavor() == Some(flavor);
            let is_counted = |taken: Taken| taken.is_protected && is_there(taken.class);
            let siblings = queues.lineage(asker.queue).flat_map(|level| queues.siblings(level));
            let guarantees: Vec<_> =
                siblings.filter_map(|other| Some((other, queues.flavor_guarantee(other, flavor)?))).collect();
            for (name, units) in asker.size.iter() {
                let unused = |(other, guarantee): &(QueueId, &Amount)| {
                    guarantee.get(name).saturating_sub(self.taken_in(*other, name, is_counted))
                };
                let reserved: u128 = guarantees.iter().map(unused).sum();
                let own =
                    queues.flavor_guarantee(asker.queue, flavor).map_or(0, |guarantee| guarantee.get(name));
                if reserved > 0 && self.taken_by_others(asker, asker.queue, name, is_counted) + units > own {
                    let breach = RoomLimit {
                        kind: RoomLimitKind::BorrowingIn(flavor),
                        queue: asker.queue,
                        resource: name.clone(),
                        limit: tree.capacity.units_on(name, is_there),
                        used: self.taken_by_others(asker, tree.root, name, is_counted),
                        reserved,
                        asked: units,
                    };
                    limits.extend((breach.excess() > 0).then_some(breach));
                }
            }
        }
    }
}
