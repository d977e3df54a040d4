//! Room that has come free, offered to the groups that lack nothing else: one at a time, in their order, for as long
//! as it lasts.
//!
//! Asking each waiting group whether a pod's end helps it would cost the more, the more of them wait, and all that
//! fit would be tried for room that only one can have.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bayplan_framework::model::Name;
use bayplan_framework::snapshot::{NodeView, Pool, Snapshot};
use bayplan_resources::Amount;
use foldhash::HashMap;

use super::class::SubQueue;
use super::keys::{OrderKey, standing_of};
use super::order::{Order, OrderNode};
use super::sizes::{Axes, Bounds, Size, SizeTree};
use super::{ClassId, SchedulingQueue};
use crate::state::{Ledger, PodId};

/// The groups that take turns by their tickets alone.
type Bucket = (OrderNode, Pool);

#[derive(Debug, Default)]
pub(super) struct Openings {
    pub(super) axes: Axes,
    buckets: HashMap<Bucket, SizeTree>,
    open: BTreeMap<Name, Opening>,
    /// How many there have been.
    pub(super) count: u64,
    /// `None` if room has come free since the offer began.
    offer: Option<Offer>,
}

/// The next taker on each rack, and whose turn it is among those.
#[derive(Debug, Default)]
struct Offer {
    takers: BTreeMap<OrderKey, Bucket>,
    order: Order,
}

/// One node on which pods have ended.
#[derive(Debug)]
struct Opening {
    pool: Pool,
    number: u64,
    /// A group that fitted in this much was kept off the node by something else.
    before: Size,
    room: Room,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Room {
    free: Size,
    allocatable: Size,
    lowest_priority: i32,
}

impl Room {
    fn on(node: NodeView<'_>, axes: &Axes) -> Self {
        Self {
            free: axes.size(|name| node.allocatable.get(name).saturating_sub(node.requested().get(name))),
            allocatable: axes.size(|name| node.allocatable.get(name)),
            lowest_priority: node.pods().map(|pod| pod.shape.priority).min().unwrap_or(i32::MAX),
        }
    }
}

impl Opening {
    fn could_help(&self, classes: &Bounds) -> bool {
        let Room { free, allocatable, lowest_priority } = &self.room;
        let could_preempt =
            classes.outranks_below > *lowest_priority && classes.smallest.fits_in(allocatable);
        classes.tried_at < self.number
            && !(classes.largest.fits_in(&self.before) && classes.largest.fits_in(free))
            && (classes.smallest.fits_in(free) || could_preempt)
    }
}

impl Openings {
    /// Puts a group on its rack or, with no `bounds`, takes it off.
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

    /// The first group on a rack, no earlier than `from`, that some opening could help as far as is known.
    fn taker(&self, bucket: Bucket, from: Option<&OrderKey>) -> Option<(&OrderKey, ClassId)> {
        let helps =
            |classes: &Bounds| self.open.values().any(|own| own.pool == bucket.1 && own.could_help(classes));
        self.buckets.get(&bucket)?.first(from, &helps)
    }

    /// Looks again at the first node that could help `class`, since a hold takes room without a word. Returns whether
    /// it was as had been thought.
    fn verify(&mut self, bucket: Bucket, class: &Bounds, snapshot: &Snapshot) -> bool {
        let found = self.open.iter().find(|(_, own)| own.pool == bucket.1 && own.could_help(class));
        found.map(|(name, _)| name.clone()).is_some_and(|name| !self.remeasure(&name, snapshot))
    }

    /// Returns whether the node's room has changed.
    fn remeasure(&mut self, name: &Name, snapshot: &Snapshot) -> bool {
        let Some(opening) = self.open.get_mut(name) else { return false };
        let Some(room) = snapshot.node_named(name).map(|node| Room::on(node, &self.axes)) else {
            return self.open.remove(name).is_some();
        };
        std::mem::replace(&mut opening.room, room) != opening.room
    }

    /// The group whose turn it is among those that the openings could help.
    fn next(&mut self, ledger: &Ledger, snapshot: &Snapshot) -> Option<ClassId> {
        let mut offer = self.offer.take().unwrap_or_else(|| {
            let mut offer = Offer::default();
            self.buckets.keys().for_each(|bucket| offer.enter(*bucket, self.taker(*bucket, None)));
            offer
        });
        loop {
            offer.order.settle(&|order_node| standing_of(ledger, order_node));
            let (order_key, bucket) = offer.takers.remove_entry(offer.order.first()?)?;
            offer.order.remove(bucket.0, &order_key);
            let taker = self.taker(bucket, Some(&order_key));
            offer.enter(bucket, taker);
            if let Some((_, class)) = taker.filter(|(own, _)| **own == order_key)
                && let Some(bounds) = self.buckets[&bucket].bounds_of(&order_key)
                && self.verify(bucket, &bounds, snapshot)
            {
                // Its ticket stays in the offer, to mark where the search of its rack goes on.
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

impl SchedulingQueue {
    /// A pod of size `ended` has left `node`.
    pub(super) fn note_opening(&mut self, node: NodeView<'_>, ended: &Amount, has_nominees: bool) {
        let own = &mut self.openings;
        if own.buckets.is_empty() {
            return;
        }
        let taken = |name: &_| node.requested().get(name).saturating_add(ended.get(name));
        // Nominees take room that no sum shows.
        let before = own.axes.size(|name| {
            if has_nominees { 0 } else { node.allocatable.get(name).saturating_sub(taken(name)) }
        });
        let before = own.open.get(&node.name).map_or(before, |earlier| earlier.before.min_each(&before));
        (own.count, own.offer) = (own.count + 1, None);
        own.open.insert(
            node.name.clone(),
            Opening { pool: node.pool(), number: own.count, before, room: Room::on(node, &own.axes) },
        );
    }

    /// All the groups that an opening on the node called `name` could help, each with its first pod.
    pub(super) fn takers_of(&self, name: &Name) -> Vec<(ClassId, PodId)> {
        let mut takers = Vec::new();
        if let Some(opening) = self.openings.open.get(name) {
            for (_, tree) in self.openings.buckets.iter().filter(|((_, pool), _)| *pool == opening.pool) {
                tree.all(&|classes| opening.could_help(classes), &mut takers);
            }
        }
        takers.sort_unstable();
        takers
    }

    /// Something else has happened on the node called `name`.
    pub(super) fn remeasure_opening(&mut self, name: &Name, snapshot: &Snapshot) {
        self.openings.remeasure(name, snapshot);
    }

    /// Makes the next group that the openings could help active, or else closes them.
    pub(super) fn offer_openings(&mut self, ledger: &Ledger, snapshot: &Snapshot, now: SystemTime) {
        while !self.openings.open.is_empty() {
            let Some(class) = self.openings.next(ledger, snapshot) else { return self.openings.open.clear() };
            self.wake(class, now);
            if matches!(self.sub_queue(class), SubQueue::Active) {
                break;
            }
        }
    }
}
