//! The scheduling queue: the order of the waiting pods, where they are parked, and every way of waking them.
//!
//! Pods that would fare alike wait as one equivalence class, in one of five sub-queues: active, back-off,
//! unschedulable, blocked and gated. Nothing outside this part decides that a change wakes a pod; see `wake`.

mod blocked;
mod capacity_watch;
mod class;
mod freed_room;
mod keys;
mod membership;
mod order;
mod passing;
mod sizes;
mod wake;
mod wake_groups;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::engine::Blame;
use bayplan_framework::extender::Audience;
use bayplan_framework::model::{Likeness, Name};
use bayplan_framework::plugin::Events;
use bayplan_objects::QuotaId;
use bayplan_resources::Amount;
use foldhash::HashMap;
use slab::Slab;

pub(crate) use self::capacity_watch::{CapacityWatch, capacity_watch, copies, finish_capacity_watch};
use self::class::EquivalenceClass;
pub(crate) use self::class::{Backoff, Blocker, Parked, REPORT_INTERVAL_PER_POD, SubQueue};
use self::freed_room::Openings;
pub(crate) use self::keys::order_key;
use self::keys::{OrderKey, OrderScope, Turn, standing_of};
use self::order::{Order, OrderNode};
pub(crate) use self::passing::Passable;
pub(crate) use self::wake::{REPLAN_WITHIN, ROOM_EVENTS};
use self::wake::{ReclaimWaiters, ReservationWaiters};
pub(crate) use self::wake_groups::FailureKey;
use self::wake_groups::{WakeGroups, WakeTarget};
use crate::state::{AppId, GangId, Ledger, PodId, QueueId, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ClassId(usize);

/// Where a pod is in the line.
#[derive(Debug)]
pub(crate) struct QueuedPod {
    pub(crate) class: ClassId,
    pub(crate) order_key: OrderKey,
}

/// Groups that may be tried. Those that need the same extenders share a lane, which closes while these
/// are busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Lane {
    precedence: Precedence,
    audience: Audience,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    /// What a gang that runs has lost.
    Replacement,
    Usual,
    BackingOff,
}

/// How a sleeper hears that a pod has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WakeBy {
    /// Its plugins are asked, as about any change.
    Hints,
    /// It is offered the room in its turn.
    FreedRoom,
}

/// The groups of a strict queue, by their first members.
#[derive(Debug, Default)]
struct Front {
    heads: BTreeMap<OrderKey, ClassId>,
    /// The turn that was last found to be first.
    turn: Option<Turn>,
}

#[derive(Debug, Default)]
pub(crate) struct SchedulingQueue {
    classes: Slab<EquivalenceClass>,
    /// By the pods' ids. Boxed, so that little stays behind when a long backlog has started.
    pods: Vec<Option<Box<QueuedPod>>>,
    by_likeness: HashMap<(Likeness, Option<OrderScope>), ClassId>,
    gangs: HashMap<GangId, ClassId>,
    lanes: BTreeMap<Lane, Order>,
    wake_groups: WakeGroups,
    openings: Openings,
    held: HashMap<QuotaId, BTreeSet<WakeTarget>>,
    /// The groups that a cap on applications may hold.
    capped: BTreeSet<(AppId, ClassId)>,
    /// The classes that are parked and under a limit, and a count of the changes to them.
    counted: BTreeSet<ClassId>,
    limit_revision: u64,
    fronts: HashMap<QueueId, Front>,
    /// The strict queues whose groups have changed.
    shifted: BTreeSet<QueueId>,
    /// The parked and gated groups, by the events that concern them.
    listeners: BTreeMap<(Events, WakeBy), BTreeSet<WakeTarget>>,
    /// The groups that keep a vigil, by the size that they count.
    watching: HashMap<Arc<Amount>, BTreeSet<ClassId>>,
    reclaim_waiters: ReclaimWaiters,
    reservation_waiters: ReservationWaiters,
    timers: BTreeSet<(SystemTime, ClassId)>,
    counts: SubQueueCounts,
    /// How many events and placements there have been.
    progress: u64,
    placements: u64,
}

impl SchedulingQueue {
    /// The pod to try next, among those whose extenders `is_free` accepts. It stays in its seat.
    pub(crate) fn next(&mut self, state: &State, is_free: impl Fn(Audience) -> bool) -> Option<PodId> {
        let (ledger, snapshot, now) = (state.ledger(), state.snapshot(), state.now());
        self.offer_openings(ledger, snapshot, now);
        loop {
            self.wake_best_of_groups(ledger, now);
            // A scout may have to back off, and then the next is sent.
            match self.first(ledger, &is_free) {
                None if self.has_group_awake() => {}
                first => return first,
            }
        }
    }

    fn first(&mut self, ledger: &Ledger, is_free: impl Fn(Audience) -> bool) -> Option<PodId> {
        self.advance_fronts();
        self.lanes.values_mut().for_each(|order| order.settle(&|order_node| standing_of(ledger, order_node)));
        let open = self.lanes.iter().filter(|(lane, _)| is_free(lane.audience));
        let heads = open.filter_map(|(lane, order)| Some((lane.precedence, order.first()?)));
        heads
            .min_by_key(|(precedence, order_key)| (*precedence, &order_key.plain))
            .map(|(_, order_key)| order_key.id)
    }

    /// Notes that the place of a queue or an application or, with `None`, of any may have changed.
    fn reorder(&mut self, moved: Option<OrderNode>) {
        self.openings.note_move(moved);
        if let Some(order_node) = moved {
            self.wake_groups.note_move(order_node);
            self.lanes.values_mut().for_each(|order| order.touch(order_node));
        } else {
            self.wake_groups.note_all_moved();
            self.lanes.values_mut().for_each(Order::touch_all);
        }
    }

    pub(crate) fn sub_queue(&self, class: ClassId) -> &SubQueue {
        &self.classes[class.0].sub_queue
    }

    /// How often in a row it was woken for nothing. Room that another pod was quicker to take was not nothing.
    pub(crate) fn futile_wake_ups(&mut self, class: ClassId) -> u32 {
        let class = &mut self.classes[class.0];
        if class.woken_at != self.placements {
            class.futile_wake_ups = 0;
        }
        class.futile_wake_ups
    }

    /// Whether it may have to sit out a back-off once it is woken.
    pub(crate) fn may_back_off(&self, class: ClassId) -> bool {
        matches!(
            self.sub_queue(class),
            SubQueue::Backoff(_) | SubQueue::Unschedulable(Parked { backoff: Some(_), .. })
        )
    }

    pub(crate) fn move_to(&mut self, class: ClassId, sub_queue: SubQueue) {
        self.edit(class, |class| class.sub_queue = sub_queue);
    }

    pub(crate) fn park(
        &mut self,
        class: ClassId,
        parked: Parked,
        audience: Audience,
        message: Name,
        now: SystemTime,
    ) {
        if let Some(wake_group) = parked.wake_group {
            self.wake_groups.note_verdict(wake_group, parked.revision, message.clone());
        }
        let (progress, openings) = (self.progress, self.openings.count);
        self.edit(class, |class| {
            (class.sub_queue, class.audience, class.parked_at) =
                (SubQueue::Unschedulable(parked), audience, progress);
            (class.retry_at, class.tried_at) = (None, openings);
            class.set_message(message, now);
        });
    }

    pub(crate) fn block(&mut self, class: ClassId, blocker: Blocker, message: Name, now: SystemTime) {
        let progress = self.progress;
        self.edit(class, |class| {
            (class.sub_queue, class.parked_at, class.retry_at) = (SubQueue::Blocked(blocker), progress, None);
            class.set_message(message, now);
        });
    }

    /// Has a resting group tried again by `time`, whatever happens.
    pub(crate) fn retry_by(&mut self, class: ClassId, time: Option<SystemTime>) {
        if time.is_some() {
            self.edit(class, |class| class.retry_at = class.retry_at.into_iter().chain(time).min());
        }
    }

    pub(crate) fn is_retry_due(&self, class: ClassId, now: SystemTime) -> bool {
        self.classes[class.0].retry_at.is_some_and(|due| due <= now)
    }

    /// Whether nothing has happened since the group came to rest.
    fn is_fresh(&self, class: ClassId) -> bool {
        self.classes[class.0].parked_at == self.progress
    }

    /// Has the members hear the group's message again, since something that goes with it has changed.
    pub(crate) fn repeat_message(&mut self, class: ClassId, now: SystemTime) {
        self.edit(class, |class| class.repeat_message(now));
    }

    /// A resting group's message, and the members that are to hear it from the group now.
    pub(crate) fn take_pods_to_report(&mut self, class: ClassId, now: SystemTime) -> (Name, Vec<PodId>) {
        self.edit(class, |class| {
            let listeners = class.take_pods_to_report(now);
            (class.message.clone(), if class.is_counted() { Vec::new() } else { listeners })
        })
    }

    pub(crate) fn is_counted(&self, class: ClassId) -> bool {
        self.classes[class.0].is_counted()
    }

    fn listens_for(&self, events: Events) -> bool {
        self.listeners.iter().any(|((own, _), ids)| own.intersects(events) && !ids.is_empty())
    }

    /// Those that listen for any of `events` and for whose [spokesman](Self::first_pod_of) `helps` holds, but for any
    /// whose hearing is `except`.
    fn helped_by(
        &self,
        events: Events,
        except: Option<WakeBy>,
        helps: impl Fn(&Blame, PodId, bool) -> bool,
    ) -> Vec<WakeTarget> {
        let is_concerned =
            |(own, wake_by): &(Events, WakeBy)| own.intersects(events) && Some(*wake_by) != except;
        let concerned = self.listeners.iter().filter(|(key, _)| is_concerned(key)).flat_map(|(_, ids)| ids);
        let is_helped = |target: &WakeTarget| {
            let blame = match *target {
                WakeTarget::Class(id) => self.classes[id.0].blame(),
                WakeTarget::Group(id) => self.wake_groups.blame(id),
            };
            blame
                .zip(self.first_pod_of(*target))
                .is_some_and(|(blame, (pod, is_alone))| helps(blame, pod, is_alone))
        };
        concerned.copied().filter(is_helped).collect()
    }

    /// Has a parked or gated group tried again, once its back-off allows.
    pub(crate) fn wake(&mut self, class: ClassId, now: SystemTime) {
        let (progress, placements) = (self.progress, self.placements);
        self.edit(class, |class| {
            // Waiting pods that do nothing but wake one another must not keep a step from ending.
            let is_echo = class.parked_at == progress;
            let backoff = match &class.sub_queue {
                SubQueue::Active | SubQueue::Blocked(_) => return,
                SubQueue::Backoff(backoff) => Some(*backoff),
                SubQueue::Unschedulable(parked) => {
                    parked.backoff.filter(|_| is_echo || !parked.blame.is_pending())
                }
                SubQueue::Gated { .. } => None,
            };
            class.woken_at = placements;
            class.futile_wake_ups = class.futile_wake_ups.saturating_add(class.blame().is_some().into());

            class.sub_queue =
                backoff.filter(|backoff| backoff.until > now).map_or(SubQueue::Active, |backoff| {
                    SubQueue::Backoff(Backoff { is_strict: backoff.is_strict || is_echo, ..backoff })
                });
        });
    }

    pub(crate) fn limit_revision(&self) -> u64 {
        self.limit_revision
    }
    pub(crate) fn progress(&self) -> u64 {
        self.progress
    }

    pub(crate) fn note_placement(&mut self) {
        self.placements += 1;
        self.note_progress();
    }

    pub(crate) fn note_progress(&mut self) {
        self.progress += 1;
    }

    /// Makes every parked and gated group active, and lets it hear the result at once.
    pub(crate) fn recheck(&mut self) {
        let resting = |class: &EquivalenceClass| {
            matches!(
                class.sub_queue,
                SubQueue::Unschedulable(_) | SubQueue::Blocked(_) | SubQueue::Gated { .. }
            )
        };
        let classes: Vec<_> =
            self.classes.iter().filter(|(_, own)| resting(own)).map(|(id, _)| ClassId(id)).collect();
        for class in classes {
            self.edit(class, |class| {
                class.sub_queue = SubQueue::Active;
                class.lift_pace();
            });
        }
    }

    pub(crate) fn next_timer(&self) -> Option<(SystemTime, ClassId)> {
        self.timers.first().copied()
    }

    /// The number of pods in each band.
    pub(crate) fn counts(&self) -> SubQueueCounts {
        self.counts
    }

    /// Changes a group, keeping every table that lists it in step.
    fn edit<T>(&mut self, id: ClassId, edit: impl FnOnce(&mut EquivalenceClass) -> T) -> T {
        let wake_group = self.classes[id.0].wake_group();
        self.list(id, false);
        let result = edit(&mut self.classes[id.0]);
        self.list(id, true);
        if let Some(wake_group) = wake_group {
            self.remove_group_if_empty(wake_group);
        }
        result
    }

    /// Enters a group in the tables, or strikes it from them.
    fn list(&mut self, id: ClassId, is_entry: bool) {
        let class = &self.classes[id.0];
        let Some(head) = class.head() else { return };
        let (count, is_backing_off) = match &class.sub_queue {
            SubQueue::Active => (&mut self.counts.active, Some(false)),
            SubQueue::Backoff(backoff) => (&mut self.counts.backoff, (!backoff.is_strict).then_some(true)),
            SubQueue::Unschedulable(_) => (&mut self.counts.unschedulable, None),
            SubQueue::Blocked(_) => (&mut self.counts.held, None),
            SubQueue::Gated { .. } => (&mut self.counts.gated, None),
        };
        *count = if is_entry { *count + class.len() } else { *count - class.len() };
        if let Some((is_backing_off, scope)) = is_backing_off.zip(class.scope.as_ref()) {
            let precedence = match (is_backing_off, scope.terms.is_urgent) {
                (true, _) => Precedence::BackingOff,
                (_, true) => Precedence::Replacement,
                _ => Precedence::Usual,
            };
            let order = self.lanes.entry(Lane { precedence, audience: class.audience }).or_default();
            if is_entry { order.insert(scope.order_node, head) } else { order.remove(scope.order_node, head) }
        }
        if let (SubQueue::Blocked(Blocker::Limit(..)), Some(application)) =
            (&class.sub_queue, class.scope.as_ref().and_then(OrderScope::capped))
        {
            _ = if is_entry {
                self.capped.insert((application, id))
            } else {
                self.capped.remove(&(application, id))
            };
        }
        if class.is_counted() {
            _ = if is_entry { self.counted.insert(id) } else { self.counted.remove(&id) };
            self.limit_revision += 1;
        }
        if let Some(queue) = class.strict_queue() {
            let heads = &mut self.fronts.entry(queue).or_default().heads;
            _ = if is_entry { heads.insert(head.clone(), id) } else { heads.remove(head) };
            self.shifted.insert(queue);
        }
        if let Some(due) = class.deadline() {
            _ = if is_entry { self.timers.insert((due, id)) } else { self.timers.remove(&(due, id)) };
        }
        match (class.wake_group(), &class.sub_queue, class.blame()) {
            (Some(own), ..) => self.list_in_wake_group(own, id, is_entry),
            (_, SubQueue::Blocked(Blocker::Limit(quota, _)), _) => {
                self.list_under(*quota, WakeTarget::Class(id), is_entry);
            }
            (.., Some(blame)) if let Some(capacity_watch) = class.capacity_watch() => {
                let (events, size) =
                    (blame.wakes_on() - Events::POD_REMOVED, Arc::clone(&capacity_watch.size));
                self.list_capacity_watch(size, id, is_entry);
                self.list_listener((events, WakeBy::Hints), WakeTarget::Class(id), is_entry);
            }
            (.., Some(blame)) => {
                self.list_listener((blame.wakes_on(), WakeBy::Hints), WakeTarget::Class(id), is_entry);
            }
            _ => {}
        }
    }
}

/// The pods in each band of the line.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SubQueueCounts {
    pub(crate) active: usize,
    pub(crate) backoff: usize,
    pub(crate) unschedulable: usize,
    pub(crate) held: usize,
    pub(crate) gated: usize,
}
