//! Counts the room afresh before a gang is woken for it.
//!
//! A capacity watch adds up what comes free, and most of that is taken at once or held for others. In a deep backlog each node that
//! empties would otherwise cost an attempt for every gang. So they are woken one at a time, in their order, while the room lasts.

use crate::queue::room_change::{Held, RoomChange};
use crate::state::copies;
use bayplan_framework::snapshot::NodeId;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bayplan_framework::snapshot::NodeSet;
use bayplan_resources::Amount;

use crate::queue::capacity_watch::{CapacityWatch, idle_copies};
use crate::queue::keys::{OrderKey, criteria_of};
use crate::queue::need::least_runtime;
use crate::queue::order::{OrderNode, Tournament};
use crate::queue::wake_groups::WakeTarget;
use crate::queue::{ClassId, SchedulingQueue, SubQueue};
use crate::state::{HoldId, State, Txn};

/// A wake group of more gangs than this keeps its own order, and is woken without asking whose holds each may pass. Fewer gangs
/// are all woken at once.
const FEW_GANGS: usize = 8;
/// Unless there are more nodes than this, since each attempt then costs more.
const FEW_NODES: usize = 256;

/// The gangs that may have room now.
#[derive(Debug, Default)]
pub(crate) struct Recounts {
    /// Those whose capacity watch has counted enough.
    due: BTreeSet<WakeTarget>,
    /// Those that had room by a fresh count, and wait their turn for it.
    takers: BTreeMap<OrderKey, Taker>,
    order: Tournament,
    /// The nodes on which room has come free for any of them.
    nodes: Vec<NodeId>,
}

#[derive(Clone, Copy, Debug)]
struct Taker {
    class: ClassId,
    order_node: OrderNode,
    /// The class itself, or its wake group.
    watcher: WakeTarget,
}

impl Recounts {
    pub(super) fn request(&mut self, targets: impl IntoIterator<Item = WakeTarget>) {
        self.due.extend(targets);
    }

    pub(super) fn note_room_on(&mut self, node: NodeId) {
        self.nodes.push(node);
    }

    pub(in crate::queue) fn note_move(&mut self, order_node: Option<OrderNode>) {
        match order_node {
            Some(order_node) => self.order.touch(order_node),
            None => self.order.touch_all(),
        }
    }

    fn add(&mut self, head: &OrderKey, taker: Taker) {
        if let Some(former) = self.takers.insert(head.clone(), taker) {
            self.order.remove(former.order_node, head);
        }
        self.order.insert(taker.order_node, head);
    }

    fn next(&mut self, state: &State) -> Option<Taker> {
        self.order.settle(&|order_node, next| criteria_of(state, order_node, next));
        // The order loses sight of a pod whose queue has gone.
        let first = self.order.first().and_then(|first| self.takers.remove_entry(first));
        let (head, taker) = first.or_else(|| self.takers.pop_first())?;
        self.order.remove(taker.order_node, &head);
        Some(taker)
    }
}

/// For how many pods of one size some nodes have room.
struct Count {
    size: Arc<Amount>,
    nodes: NodeSet,
    free: usize,
    /// How many more there would be room for but for all holds, and at most but for each.
    idle: usize,
    idle_under: Vec<(HoldId, usize)>,
}

impl Count {
    fn of(txn: &mut Txn<'_>, CapacityWatch { size, nodes, .. }: &CapacityWatch) -> Self {
        let (free, holds) = (txn.copies_free(nodes, size), txn.holds());
        let idle_under =
            holds.passable().map(|id| (id, idle_copies(txn, holds.all[&id].watched.iter(), nodes, size)));
        let idle_under = idle_under.filter(|(_, copies)| *copies > 0).collect();
        let idle = idle_copies(txn, holds.nodes(), nodes, size);
        Self { size: Arc::clone(size), nodes: nodes.clone(), free, idle, idle_under }
    }

    fn with_holds_passed(&self, is_passed: impl Fn(HoldId) -> bool) -> usize {
        let passed = self.idle_under.iter().filter(|(id, _)| is_passed(*id));
        passed.fold(self.free, |sum, (_, copies)| sum.saturating_add(*copies))
    }
}

impl SchedulingQueue {
    /// Wakes the next of those whose capacity watch has counted enough, if the room is there for it.
    pub(crate) fn recount_capacity(&mut self, txn: &mut Txn<'_>) {
        let (mut counts, is_large) = (Vec::new(), txn.snapshot().node_count() > FEW_NODES);
        while let Some(watcher) = self.recounts.due.pop_first() {
            let Some(watch) = self.capacity_watch_of(watcher) else { continue };
            let classes: Vec<_> = match watcher {
                WakeTarget::Class(class) => vec![class],
                WakeTarget::Group(id) => {
                    self.wake_groups.classes(id).iter().copied().take(FEW_GANGS + 1).collect()
                }
            };
            if (watch.needed.is_none() && !is_large) || classes.len() > FEW_GANGS {
                if watch.needed.is_none() || self.may_have_room(txn, watcher, None, &mut counts) {
                    self.wake_target(watcher, txn.now());
                }
                continue;
            }
            for class in classes {
                if self.may_have_room(txn, watcher, Some(class), &mut counts)
                    && let Some((head, scope)) =
                        self.classes[class.0].head().zip(self.classes[class.0].scope.as_ref())
                {
                    // The order among takers is only that of the queues.
                    if scope.terms.goes_first() {
                        self.wake(class, txn.now());
                    } else {
                        self.recounts.add(head, Taker { class, order_node: scope.order_node, watcher });
                    }
                }
            }
        }
        while !self.recounts.takers.is_empty()
            && let Some(Taker { class, watcher, .. }) = self.recounts.next(txn)
        {
            let watches = self.classes.get(class.0).is_some_and(|parked| {
                parked.wake_group().map_or(WakeTarget::Class(class), WakeTarget::Group) == watcher
            });
            if watches && self.may_have_room(txn, watcher, Some(class), &mut counts) {
                self.wake(class, txn.now());
                if matches!(self.sub_queue(class), SubQueue::Active)
                    && (is_large || self.recounts.takers.len() >= FEW_GANGS)
                {
                    return;
                }
            }
        }
        self.recounts.nodes.clear();
    }

    /// Whether there is room for one gang of a watcher or, with `None`, for any. If not, its watch starts again.
    fn may_have_room(
        &mut self,
        txn: &mut Txn<'_>,
        watcher: WakeTarget,
        class: Option<ClassId>,
        counts: &mut Vec<Count>,
    ) -> bool {
        let Some(watch) = self.capacity_watch_of(watcher) else { return false };
        let Some(needed) = watch.needed else {
            let mut nodes = self.recounts.nodes.iter().filter_map(|node| txn.snapshot().node(*node));
            return nodes.any(|node| {
                let room = RoomChange::all_of(node);
                copies(&watch.size, |name| room.free(Held::Free, name)) > 0
            });
        };
        let known = counts.iter().position(|count| count.size == watch.size && count.nodes == watch.nodes);
        let place = known.unwrap_or_else(|| {
            counts.push(Count::of(txn, watch));
            counts.len() - 1
        });
        let count = &counts[place];
        let has_room = count.free >= needed
            || (count.with_holds_passed(|_| true) >= needed
                && class.and_then(|class| self.may_pass_enough(txn, class, needed, count)).unwrap_or(true));
        if let Some(watch) = self.capacity_watch_mut(watcher).filter(|_| !has_room) {
            watch.restart(count.free, count.idle);
        }
        has_room
    }

    /// Whether a gang would have room without the holds that it may pass. `None` if only an attempt can tell.
    fn may_pass_enough(&self, state: &State, id: ClassId, needed: usize, count: &Count) -> Option<bool> {
        let (class, gang) = (&self.classes[id.0], self.gang_of(id)?);
        let (head, scope) =
            (class.head()?.id, class.scope.as_ref().filter(|scope| !scope.terms.goes_first())?);
        let minimum = state.gangs()[gang.gang].size_of_minimum(gang.part);
        let size = self.freed_room.axes.size(|name| minimum.get(name));
        // Mostly the quick test is enough.
        let bounds = class.bounds(size, least_runtime(state, head))?;
        let could_pass = |hold| self.could_any_pass(state, scope.order_node, &bounds, &[hold]);
        if count.with_holds_passed(could_pass) < needed {
            return Some(false);
        }
        let passable = self.passable(state, &state.minimum_of(gang, head)?);
        let lists = [&passable.yielding, &passable.steering, &passable.lending];
        Some(count.with_holds_passed(|hold| lists.iter().any(|list| list.contains(&hold))) >= needed)
    }
}
