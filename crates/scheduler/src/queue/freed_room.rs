//! Room that has come free, offered to the classes that lack nothing else: one at a time, in their order, for as long
//! as it lasts.
//!
//! Asking each waiting class whether a pod's end helps it would cost the more, the more of them wait, and all that fit
//! would be tried for room that only one can have.

use std::collections::BTreeMap;

use bayplan_framework::model::Name;
use bayplan_framework::snapshot::{NodeView, PartitionId, Snapshot};
use bayplan_resources::Amount;
use foldhash::HashMap;

use super::class::SubQueue;
use super::keys::{OrderKey, criteria_of};
use super::order::{OrderNode, Tournament};
use super::sizes::{Axes, Bounds, Size, SizeTree};
use super::{ClassId, SchedulingQueue};
use crate::state::{PodId, State};

/// The nodes on which room has been freed, and the parked classes that it may be offered to.
#[derive(Debug, Default)]
pub(super) struct FreedRoom {
    pub(super) axes: Axes,
    buckets: HashMap<Bucket, SizeTree>,
    nodes: BTreeMap<Name, FreedNode>,
    /// How often room has been freed.
    pub(super) count: u64,
    /// `None` if room has come free since the offer began.
    offer: Option<Offer>,
}

/// Classes that are ordered by their order keys alone.
type Bucket = (OrderNode, PartitionId);

/// The next class in each bucket that could use the room, and the order among those.
#[derive(Debug, Default)]
struct Offer {
    takers: BTreeMap<OrderKey, Bucket>,
    order: Tournament,
}

/// One node on which pods have ended.
#[derive(Debug)]
struct FreedNode {
    partition_id: PartitionId,
    number: u64,
    /// A class that fitted in this much was kept off the node by something else.
    before: Size,
    room: NodeRoom,
}

#[derive(Debug, PartialEq)]
struct NodeRoom {
    free: Size,
    allocatable: Size,
    lowest_priority: i32,
}

impl SchedulingQueue {
    /// A pod of size `ended` has left `node`.
    pub(super) fn note_freed_room(&mut self, node: NodeView<'_>, ended: &Amount, has_nominees: bool) {
        let freed_room = &mut self.freed_room;
        if freed_room.buckets.is_empty() {
            return;
        }
        let taken = |name: &_| node.requested().get(name).saturating_add(ended.get(name));
        // Nominated pods take room that the node's totals do not show.
        let before = freed_room.axes.size(|name| {
            if has_nominees { 0 } else { node.allocatable.get(name).saturating_sub(taken(name)) }
        });
        let before =
            freed_room.nodes.get(&node.name).map_or(before, |earlier| earlier.before.min_each(&before));
        (freed_room.count, freed_room.offer) = (freed_room.count + 1, None);
        freed_room.nodes.insert(
            node.name.clone(),
            FreedNode {
                partition_id: node.partition(),
                number: freed_room.count,
                before,
                room: NodeRoom::on(node, &freed_room.axes),
            },
        );
    }

    /// All the classes that the room freed on the node called `name` could help, each with its first pod.
    pub(super) fn takers_of(&self, name: &Name) -> Vec<(ClassId, PodId)> {
        let mut takers = Vec::new();
        if let Some(freed) = self.freed_room.nodes.get(name) {
            for (_, tree) in self
                .freed_room
                .buckets
                .iter()
                .filter(|((_, partition_id), _)| *partition_id == freed.partition_id)
            {
                tree.collect_matching(&|classes| freed.could_help(classes), &mut takers);
            }
        }
        takers.sort_unstable();
        takers
    }

    /// Something else has happened on the node called `name`.
    pub(crate) fn remeasure_freed_room(&mut self, name: &Name, snapshot: &Snapshot) {
        self.freed_room.remeasure(name, snapshot);
    }

    /// Wakes the next class that the freed room could help. If there is none, that room is forgotten.
    pub(super) fn offer_freed_room(&mut self, state: &State) {
        while !self.freed_room.nodes.is_empty() {
            let Some(class) = self.freed_room.next(state) else {
                return self.freed_room.nodes.clear();
            };
            let is_kept_off = |wake_group| {
                self.freed_room.nodes.keys().all(|node| self.is_kept_off(state, wake_group, node))
            };
            if self.classes[class.0].wake_group().is_some_and(is_kept_off) {
                let count = self.freed_room.count;
                self.edit(class, |class| class.tried_at = count);
                continue;
            }
            self.wake(class, state.now());
            if matches!(self.sub_queue(class), SubQueue::Active) {
                break;
            }
        }
    }
}

impl FreedRoom {
    /// Adds a class to its bucket or, with no `bounds`, removes it.
    pub(super) fn list(&mut self, bucket: Bucket, head: &OrderKey, class: ClassId, bounds: Option<Bounds>) {
        let tree = self.buckets.entry(bucket).or_default();
        match bounds {
            Some(bounds) => tree.insert(head, class, bounds),
            None => tree.remove(head),
        }
        if tree.is_empty() {
            self.buckets.remove(&bucket);
        }
    }

    pub(super) fn note_move(&mut self, order_node: Option<OrderNode>) {
        match (&mut self.offer, order_node) {
            (Some(offer), Some(order_node)) => offer.order.touch(order_node),
            (Some(offer), None) => offer.order.touch_all(),
            (None, _) => {}
        }
    }

    /// The first class in a bucket, no earlier than `from`, that some freed room could help, as last measured.
    fn taker(&self, bucket: Bucket, from: Option<&OrderKey>) -> Option<(&OrderKey, ClassId)> {
        let helps = |classes: &Bounds| {
            self.nodes.values().any(|freed| freed.partition_id == bucket.1 && freed.could_help(classes))
        };
        self.buckets.get(&bucket)?.first(from, &helps)
    }

    /// Measures again the first node that could help `class`, since a new hold takes room without an event. Returns
    /// whether its room is unchanged.
    fn verify(&mut self, bucket: Bucket, class: &Bounds, snapshot: &Snapshot) -> bool {
        let found =
            self.nodes.iter().find(|(_, freed)| freed.partition_id == bucket.1 && freed.could_help(class));
        found.map(|(name, _)| name.clone()).is_some_and(|name| !self.remeasure(&name, snapshot))
    }

    /// Returns whether the node's room has changed.
    fn remeasure(&mut self, name: &Name, snapshot: &Snapshot) -> bool {
        let Some(freed) = self.nodes.get_mut(name) else { return false };
        let Some(room) = snapshot.node_named(name).map(|node| NodeRoom::on(node, &self.axes)) else {
            return self.nodes.remove(name).is_some();
        };
        std::mem::replace(&mut freed.room, room) != freed.room
    }

    /// The next class in the order that the freed room could help.
    fn next(&mut self, state: &State) -> Option<ClassId> {
        let mut offer = self.offer.take().unwrap_or_else(|| {
            let mut offer = Offer::default();
            self.buckets.keys().for_each(|bucket| offer.enter(*bucket, self.taker(*bucket, None)));
            offer
        });
        loop {
            offer.order.settle(&|order_node, next| criteria_of(state, order_node, next));
            let (order_key, bucket) = offer.takers.remove_entry(offer.order.first()?)?;
            offer.order.remove(bucket.0, &order_key);
            let taker = self.taker(bucket, Some(&order_key));
            offer.enter(bucket, taker);
            if let Some((_, class)) = taker.filter(|(taker_key, _)| **taker_key == order_key)
                && let Some(bounds) = self.buckets[&bucket].bounds_of(&order_key)
                && self.verify(bucket, &bounds, state.snapshot())
            {
                // Its order key stays in the offer, to mark where the search of its bucket goes on.
                self.offer = Some(offer);
                return Some(class);
            }
        }
    }
}

impl Offer {
    fn enter(&mut self, bucket: Bucket, taker: Option<(&OrderKey, ClassId)>) {
        if let Some((order_key, _)) = taker {
            self.order.insert(bucket.0, order_key);
            self.takers.insert(order_key.clone(), bucket);
        }
    }
}

impl FreedNode {
    fn could_help(&self, classes: &Bounds) -> bool {
        let NodeRoom { free, allocatable, lowest_priority } = &self.room;
        let could_preempt =
            classes.outranks_below > *lowest_priority && classes.smallest.fits_in(allocatable);
        classes.tried_at < self.number
            && !(classes.largest.fits_in(&self.before) && classes.largest.fits_in(free))
            && (classes.smallest.fits_in(free) || could_preempt)
    }
}

impl NodeRoom {
    fn on(node: NodeView<'_>, axes: &Axes) -> Self {
        Self {
            free: axes.free_on(node),
            allocatable: axes.size(|name| node.allocatable.get(name)),
            lowest_priority: node.pods().map(|pod| pod.shape.priority).min().unwrap_or(i32::MAX),
        }
    }
}
