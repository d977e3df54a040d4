//! Reserved room: the part of a guarantee that is never lent.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use bayplan_framework::model::{Lifecycle, Pod};
use bayplan_framework::snapshot::{NodeView, PartitionId};
use bayplan_resources::ResourceName;
use smallvec::SmallVec;

use super::{Asker, RoomLimit, RoomLimitKind, RoomLimits};
use crate::state::State;
use crate::state::node_classes::{ClassSet, NodeClass};
use crate::state::queues::QueueId;
use crate::state::work::Work;

impl State {
    /// Adds the limits that other queues' unused reserved room sets: on the nodes, and under each `max` that the
    /// asker shares with them.
    pub(super) fn check_reserved(&self, asker: &Asker<'_>, name: &ResourceName, limits: &mut RoomLimits) {
        let (queues, wanted) = (&self.ledger.queues, asker.size.get(name));
        let (partition_id, mut unused) =
            (queues[asker.queue].partition_id, self.unused_reserved(asker.queue, name));
        // Work within reserved room of its own does not wait for outsiders', since the nodes may have too little for all.
        let is_own = |id: &QueueId| {
            let reserved = self.ledger.reserved(*id, name);
            reserved > 0 && self.taken_by_others(asker, *id, name, |_| true) + wanted <= reserved
        };
        if let Some(own) = queues.lineage(asker.queue).find(is_own) {
            unused.retain(|(other, _)| queues.is_within(*other, own));
        }
        if unused.is_empty() {
            return;
        }
        let mut check = |kind, queue, limit: u128, used: u128, reserved: u128| {
            let breach =
                RoomLimit { kind, queue, resource: name.clone(), limit, used, reserved, asked: wanted };
            limits.extend((reserved > 0 && breach.excess() > 0).then_some(breach));
        };
        for queue in queues.lineage(asker.queue) {
            if let Some(max) = queues[queue].settings.max.get(name) {
                let below = unused.iter().filter(|(id, _)| queues.is_within(*id, queue));
                let used = self.taken_by_others(asker, queue, name, |_| true);
                check(RoomLimitKind::ReservedUnderMax, queue, max, used, below.map(|(_, units)| units).sum());
            }
        }

        // Each set of classes must have room for the queues that are kept to it, and all of them together for all.
        let kept: SmallVec<[_; 8]> =
            unused.iter().map(|(id, units)| (queues.classes_for_reserved(*id, name), *units)).collect();
        let mut sets: SmallVec<[_; 8]> = kept.iter().map(|(classes, _)| *classes).collect();
        sets.push(sets.iter().fold(ClassSet::EMPTY, |all, classes| all | *classes));
        sets.sort_unstable();
        sets.dedup();
        let tree = &queues[partition_id];
        for classes in sets {
            let reserved =
                kept.iter().filter(|(within, _)| within.is_within(classes)).map(|(_, units)| units).sum();
            let is_counted = |class: NodeClass| class.alone().intersects(classes);
            let limit =
                tree.capacity.units_on(name, is_counted) + self.freed_by_foreign_pods(name, is_counted);
            let on_nodes = self.taken_in(tree.root, name, |taken| is_counted(taken.class) && !taken.is_held);
            let held = self.taken_in(tree.root, name, |taken| is_counted(taken.class) && taken.is_held);
            // Held room overlaps with the pods that are yet to leave it. Finding by how much visits each node.
            let is_close = held > 0 && (on_nodes + held + wanted).saturating_add(reserved) > limit;
            let idle = if is_close { self.held_idle(asker.pod, partition_id, classes, name) } else { 0 };
            check(RoomLimitKind::Reserved(classes), tree.root, limit, on_nodes + idle, reserved);
        }
    }

    /// What other queues would have to lower their reserved room to, for it not to keep the work off any node. Those
    /// that use the least of it give first.
    pub(crate) fn reserved_room_to_give_up(&self, work: &Work) -> Vec<(QueueId, ResourceName, u128)> {
        let (queues, mut given) = (&self.ledger.queues, BTreeMap::<_, u128>::new());
        for limit in self.room_limits(work) {
            let mut unused = self.unused_reserved(work.queue, &limit.resource);
            unused.retain(|(id, _)| match limit.kind {
                RoomLimitKind::Reserved(classes) => {
                    queues.classes_for_reserved(*id, &limit.resource).is_within(classes)
                }
                RoomLimitKind::ReservedUnderMax => self.is_below(&limit, *id),
                _ => false,
            });
            unused.sort_by_key(|(_, units)| Reverse(*units));
            let mut excess = limit.excess();
            for (id, units) in unused {
                let (part, so_far) =
                    (units.min(excess), given.entry((id, limit.resource.clone())).or_default());
                (*so_far, excess) = (part.max(*so_far), excess - part);
            }
        }
        let given = given.into_iter().filter(|(_, units)| *units > 0);
        given.map(|((id, name), units)| (id, name.clone(), self.ledger.reserved(id, &name) - units)).collect()
    }

    /// What each queue but `leaf` and its ancestors has reserved and does not use, beyond what its children keep.
    fn unused_reserved(&self, leaf: QueueId, name: &ResourceName) -> SmallVec<[(QueueId, u128); 8]> {
        let queues = &self.ledger.queues;
        let mut unused = SmallVec::<[(QueueId, u128); 8]>::new();
        for id in queues[queues[leaf].partition_id].reserving.iter().copied() {
            let reserved = self.ledger.reserved(id, name);
            if reserved == 0 || queues.is_within(leaf, id) {
                continue;
            }
            // What its children keep is part of what it keeps.
            let below = unused
                .iter()
                .filter(|(other, _)| queues[id].settings.is_parent && queues.is_within(*other, id));
            let more = reserved
                .saturating_sub(self.taken_in(id, name, |_| true))
                .saturating_sub(below.map(|(_, units)| units).sum());
            unused.extend((more > 0).then_some((id, more)));
        }
        unused
    }

    /// How much stands idle on some classes because it is held, or nominated, for other pods than `pod`.
    fn held_idle(
        &self,
        pod: &Pod,
        partition_id: PartitionId,
        classes: ClassSet,
        name: &ResourceName,
    ) -> u128 {
        let nominated = self.snapshot.all_nominees().filter_map(|nominee| nominee.nominated_node.as_ref());
        let mut nodes: BTreeSet<_> = self.holds.nodes().chain(nominated).collect();
        nodes.retain(|node| {
            self.ledger.class_of(partition_id, node).is_some_and(|class| class.alone().intersects(classes))
        });
        let units = |pod: &Pod| pod.shape.requests.actual().get(name);
        let idle = |node: NodeView<'_>| {
            let copies: u128 =
                node.pods().filter(|pod| pod.lifecycle == Lifecycle::Expected).map(|pod| units(&pod)).sum();
            let nominees = self.snapshot.nominees(&node.name).iter().filter(|nominee| nominee.uid != pod.uid);
            let free = node.allocatable.get(name).saturating_sub(node.requested().get(name) - copies);
            free.min(copies + nominees.map(|nominee| units(nominee)).sum::<u128>())
        };
        nodes.into_iter().filter_map(|node| self.snapshot.node_named(node)).map(idle).sum()
    }
}
