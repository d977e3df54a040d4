//! Room that has come free on nodes or under limits, offered to the classes that lack nothing else: one at a time, in
//! their order, for as long as it lasts.
//!
//! Asking each waiting class whether a change helps it would cost the more, the more of them wait, and all that fit would
//! be tried for room that only one can have.

use std::collections::BTreeMap;

use bayplan_framework::model::Name;
use bayplan_objects::{Quota, QuotaId};
use foldhash::HashMap;

use super::class::SubQueue;
use super::keys::{OrderKey, criteria_of};
use super::need::{Bucket, Source, least_runtime};
use super::order::{OrderNode, Tournament};
use super::room::{Place, Room};
use super::room_change::{Held, RoomChange};
use super::sizes::{Axes, Bounds, Size, SizeTree};
use super::{ClassId, SchedulingQueue};
use crate::state::{HoldId, State};

/// The places in which room has been freed, and the classes that it may be offered to.
#[derive(Debug, Default)]
pub(super) struct FreedRoom {
    pub(super) axes: Axes,
    buckets: HashMap<Bucket, SizeTree>,
    /// The limits that classes wait under, each with how many do.
    limits: HashMap<QuotaId, usize>,
    on_nodes: BTreeMap<Name, Freed>,
    under_limits: HashMap<QuotaId, Freed>,
    /// How often room has been freed.
    pub(super) count: u64,
    /// `None` if room has come free since the offer began.
    offer: Option<Offer>,
}

/// The next class in each bucket that could use the room, and the order among those.
#[derive(Debug, Default)]
struct Offer {
    takers: BTreeMap<OrderKey, Bucket>,
    order: Tournament,
}

/// One place in which room has come free.
#[derive(Debug)]
struct Freed {
    number: u64,
    /// A class that fitted in this much was kept from it by something else.
    free_before: Size,
    /// The same for a class that may pass the holds.
    idle_before: Size,
    room: Room,
}

impl SchedulingQueue {
    pub(super) fn note_freed_room(&mut self, state: &State, change: &RoomChange<'_>) {
        // Nominated pods take room that the node's totals do not show.
        let has_nominees = !state.snapshot().nominees(&change.node.name).is_empty();
        self.freed_room.note_node(state, change, |axes, held| {
            axes.size(|name| if has_nominees { 0 } else { change.free_before(held, name) })
        });
    }

    /// Offers the room that is held idle on a node once more, since others may have come to pass its holds.
    pub(super) fn note_idle_room(&mut self, state: &State, node: &Name) {
        let Some(node) = state.snapshot().node_named(node) else { return };
        let change = RoomChange::all_of(node);
        self.freed_room.note_node(state, &change, |axes, _| axes.size(|name| change.free(Held::Taken, name)));
    }

    pub(super) fn note_eased_limit(&mut self, state: &State, id: QuotaId) {
        let freed_room = &mut self.freed_room;
        let Some(quota) = freed_room.quota(state, id) else { return };
        let room = Room::under(state, quota, &freed_room.axes);
        let freed = freed_room.number(room, Size::default(), Size::default());
        freed_room.under_limits.insert(id, freed);
    }

    /// Something else has happened on the node called `name`.
    pub(crate) fn remeasure_freed_room(&mut self, name: &Name, state: &State) {
        if let Some(freed) = self.freed_room.on_nodes.get_mut(name) {
            freed.remeasure(state, &self.freed_room.axes);
        }
    }

    /// Wakes the next class that the freed room could help. If there is none, that room is forgotten.
    pub(super) fn offer_freed_room(&mut self, state: &State) {
        while !(self.freed_room.on_nodes.is_empty() && self.freed_room.under_limits.is_empty()) {
            let Some((class, bucket, bounds)) = self.next_taker(state) else {
                self.freed_room.under_limits.clear();
                self.freed_room.on_nodes.clear();
                return self.note_end_of_offer(state);
            };
            let (_, head) = bounds.highest;
            let may_pass = |holds: &[HoldId]| self.may_pass(state, head, holds);
            if !self.freed_room.places(&bucket).any(|freed| freed.could_help(&bucket, &bounds, may_pass)) {
                let (count, runtime) = (self.freed_room.count, least_runtime(state, head));
                self.edit(class, |class| class.pass_over(count, runtime));
                continue;
            }
            self.wake_or_unblock(class, state.now());
            if matches!(self.sub_queue(class), SubQueue::Active) {
                break;
            }
        }
    }

    /// The next class in the order that the freed room could help, as far as its bounds tell.
    fn next_taker(&mut self, state: &State) -> Option<(ClassId, Bucket, Bounds)> {
        let mut offer = self.freed_room.offer.take().unwrap_or_else(|| {
            let mut offer = Offer::default();
            for (bucket, tree) in &self.freed_room.buckets {
                offer.enter(bucket, tree.first(None, &|classes| self.could_take(state, bucket, classes)));
            }
            offer
        });
        loop {
            offer.order.settle(&|order_node, next| criteria_of(state, order_node, next));
            let (order_key, bucket) = offer.takers.remove_entry(offer.order.first()?)?;
            offer.order.remove(bucket.order_node, &order_key);
            let Some(tree) = self.freed_room.buckets.get(&bucket) else { continue };
            let taker = tree.first(Some(&order_key), &|classes| self.could_take(state, &bucket, classes));
            offer.enter(&bucket, taker);
            if let Some((_, class)) = taker.filter(|(taker_key, _)| **taker_key == order_key)
                && let Some(bounds) = tree.bounds_of(&order_key)
                && self.is_still_free(state, &bucket, &bounds)
            {
                // Its order key stays in the offer, to mark where the search of its bucket goes on.
                self.freed_room.offer = Some(offer);
                return Some((class, bucket, bounds));
            }
        }
    }

    /// Whether some freed room, as last measured, could help any of these classes.
    fn could_take(&self, state: &State, bucket: &Bucket, classes: &Bounds) -> bool {
        self.place_for(state, bucket, classes).is_some()
    }

    fn place_for(&self, state: &State, bucket: &Bucket, classes: &Bounds) -> Option<&Freed> {
        let could_pass = |holds: &[HoldId]| self.could_any_pass(state, bucket.order_node, classes, holds);
        self.freed_room.places(bucket).find(|freed| freed.could_help(bucket, classes, could_pass))
    }

    /// Measures again the first place that could help `class`, since a start or a new hold takes room without an event.
    /// Returns whether its room is unchanged.
    fn is_still_free(&mut self, state: &State, bucket: &Bucket, class: &Bounds) -> bool {
        let place = self.place_for(state, bucket, class).map(|freed| freed.room.place.clone());
        let FreedRoom { on_nodes, under_limits, axes, .. } = &mut self.freed_room;
        let freed = place.and_then(|place| match place {
            Place::Node(_, node) => on_nodes.get_mut(&node.name),
            Place::Limit(quota) => under_limits.get_mut(&quota.id()),
            Place::Gone => None,
        });
        freed.is_some_and(|freed| !freed.remeasure(state, axes))
    }
}

impl FreedRoom {
    /// Adds a class to its bucket or, with no `bounds`, removes it.
    pub(super) fn list(&mut self, bucket: &Bucket, head: &OrderKey, class: ClassId, bounds: Option<Bounds>) {
        let tree = self.buckets.entry(bucket.clone()).or_default();
        match bounds {
            Some(bounds) => tree.insert(head, class, bounds),
            None => tree.remove(head),
        }
        if tree.is_empty() {
            self.buckets.remove(bucket);
        }
        if let Source::Limit(quota) = bucket.source {
            let count = self.limits.entry(quota).or_default();
            *count = if bounds.is_some() { *count + 1 } else { *count - 1 };
            if *count == 0 {
                self.limits.remove(&quota);
            }
        }
    }

    pub(super) fn is_on_offer(&self, node: &Name) -> bool {
        self.on_nodes.contains_key(node)
    }

    pub(super) fn note_move(&mut self, order_node: Option<OrderNode>) {
        match (&mut self.offer, order_node) {
            (Some(offer), Some(order_node)) => offer.order.touch(order_node),
            (Some(offer), None) => offer.order.touch_all(),
            (None, _) => {}
        }
    }

    fn note_node(&mut self, state: &State, change: &RoomChange<'_>, before: impl Fn(&Axes, Held) -> Size) {
        if self.buckets.is_empty() {
            return;
        }
        let (room, name) = (Room::on(state, change, &self.axes), &change.node.name);
        let mut freed = self.number(room, before(&self.axes, Held::Taken), before(&self.axes, Held::Free));
        if let Some(earlier) = self.on_nodes.get(name) {
            freed.free_before = freed.free_before.min_each(&earlier.free_before);
            freed.idle_before = freed.idle_before.min_each(&earlier.idle_before);
        }
        self.on_nodes.insert(name.clone(), freed);
    }

    fn number(&mut self, room: Room, free_before: Size, idle_before: Size) -> Freed {
        (self.count, self.offer) = (self.count + 1, None);
        Freed { number: self.count, free_before, idle_before, room }
    }

    /// A limit that some class waits under.
    fn quota<'a>(&self, state: &'a State, id: QuotaId) -> Option<&'a Quota> {
        self.limits.get(&id)?;
        let (_, tree) = self.buckets.iter().find(|(bucket, _)| bucket.source == Source::Limit(id))?;
        state.ledger().quota(state.pending()[tree.first(None, &|_| true)?.0.id].entry.application()?, id)
    }

    /// The freed room of the kind that a bucket waits for.
    fn places(&self, bucket: &Bucket) -> impl Iterator<Item = &Freed> {
        let (on_nodes, under_limit) = match &bucket.source {
            Source::Nodes(..) => (Some(self.on_nodes.values()), None),
            Source::Limit(quota) => (None, self.under_limits.get(quota)),
        };
        on_nodes.into_iter().flatten().chain(under_limit)
    }
}

impl Offer {
    fn enter(&mut self, bucket: &Bucket, taker: Option<(&OrderKey, ClassId)>) {
        if let Some((order_key, _)) = taker {
            self.order.insert(bucket.order_node, order_key);
            self.takers.insert(order_key.clone(), bucket.clone());
        }
    }
}

impl Freed {
    /// `could_pass` says whether any of the classes could pass one of the holds that it is given.
    fn could_help(&self, bucket: &Bucket, classes: &Bounds, could_pass: impl Fn(&[HoldId]) -> bool) -> bool {
        let (room, Bounds { smallest, largest, .. }) = (&self.room, classes);
        let is_news = |before, now| !(largest.fits_in(before) && largest.fits_in(now));
        let fits = (smallest.fits_in(&room.free) || room.fits_by_preempting(classes))
            && is_news(&self.free_before, &room.free);
        let fits_in_idle =
            !room.holds.is_empty() && smallest.fits_in(&room.idle) && is_news(&self.idle_before, &room.idle);
        classes.tried_at < self.number
            && (fits || fits_in_idle)
            && room.place.suits(&bucket.source)
            && (fits || could_pass(&room.holds))
    }

    /// Returns whether the room has changed.
    fn remeasure(&mut self, state: &State, axes: &Axes) -> bool {
        let room = self.room.measured_again(state, axes);
        !std::mem::replace(&mut self.room, room).is_same_as(&self.room)
    }
}
