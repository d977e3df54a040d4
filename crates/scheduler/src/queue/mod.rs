//! The scheduling queue: the order of the waiting pods, where they are parked, and every way of waking them.
//!
//! Pods that would fare alike wait as one equivalence class, in one of five sub-queues: active, back-off,
//! unschedulable, blocked and gated. Nothing outside this part decides that a change wakes a pod; see `wake`.

mod blocked;
mod capacity_watch;
mod class;
mod counted;
mod failed_reclaims;
mod former_holders;
mod freed_room;
mod index;
mod keys;
mod membership;
mod need;
mod order;
mod passing;
mod response_ratio;
mod room;
mod room_change;
mod selection;
mod sizes;
mod subscribers;

mod wake;
mod wake_groups;

use self::wake::Recounts;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::engine::RejectingPlugins;
use bayplan_framework::internal::{ExtenderSet, RejectingPluginsExt};
use bayplan_framework::model::{EquivalenceKey, Name};
use bayplan_framework::plugin::Events;
use bayplan_objects::QuotaId;
use bayplan_resources::Amount;
use foldhash::HashMap;
use slab::Slab;

pub(crate) use self::capacity_watch::{CapacityWatch, capacity_watch, finish_capacity_watch};
use self::class::EquivalenceClass;
pub(crate) use self::class::{Backoff, Blocker, Parked, REPORT_INTERVAL_PER_POD, RoomWait, SubQueue};
use self::counted::CountedClasses;
pub(crate) use self::counted::{CountOf, CountedWait};
pub(crate) use self::failed_reclaims::FailedReclaim;
use self::failed_reclaims::FailedReclaims;
use self::former_holders::FormerHolders;
use self::freed_room::FreedRoom;
pub(crate) use self::keys::order_key;
use self::keys::{ApplicationTurn, OrderKey, OrderScope, criteria_of};
use self::order::{OrderNode, Tournament};
pub(crate) use self::passing::Passable;
use self::response_ratio::CostNodes;
pub(crate) use self::response_ratio::response_ratio;
pub(crate) use self::selection::events_beside_room;
use self::subscribers::Subscribers;
use self::wake::{HeldRoomReview, MoveCheck, ReclaimWaiters, ReservationWaiters, RoomLimitWaiters};
pub(crate) use self::wake::{REPLAN_WITHIN, ROOM_EVENTS};
pub(crate) use self::wake_groups::FailureKey;
use self::wake_groups::{WakeGroups, WakeTarget};
use crate::state::{AppId, GangPart, PodId, QueueId, State, Work};

#[derive(Debug, Default)]
pub(crate) struct SchedulingQueue {
    classes: Slab<EquivalenceClass>,
    /// By the pods' ids. Boxed, so that little stays behind when a long backlog has started.
    pods: Vec<Option<Box<QueuedPod>>>,
    by_key: HashMap<(EquivalenceKey, Option<OrderScope>), ClassId>,
    gangs: HashMap<GangPart, ClassId>,
    lanes: BTreeMap<Lane, Tournament>,
    /// The active classes of gangs that are below their minimum.
    active_gangs: Tournament,
    cost_nodes: CostNodes,
    former_holders: FormerHolders,
    wake_groups: WakeGroups,
    freed_room: FreedRoom,
    blocked_by_limit: HashMap<QuotaId, BTreeSet<WakeTarget>>,
    /// The blocked classes that are under a cap on applications.
    capped: BTreeSet<(AppId, ClassId)>,
    counted: CountedClasses,
    strict_queues: HashMap<QueueId, StrictQueue>,
    /// The strict queues whose classes have changed.
    changed_strict_queues: BTreeSet<QueueId>,
    /// The parked and gated classes, by the events that concern them.
    listeners: BTreeMap<(Events, WakeBy), BTreeSet<WakeTarget>>,
    subscribers: Subscribers,
    /// The classes and wake groups that have a capacity watch, by the size that it counts.
    watching: HashMap<Arc<Amount>, BTreeSet<WakeTarget>>,
    recounts: Recounts,
    held_room_review: HeldRoomReview,
    move_check: MoveCheck,
    reclaim_waiters: ReclaimWaiters,
    failed_reclaims: FailedReclaims,
    reservation_waiters: ReservationWaiters,
    room_limit_waiters: RoomLimitWaiters,
    timers: BTreeSet<(SystemTime, ClassId)>,
    counts: SubQueueCounts,
    /// How many events and placements there have been.
    progress: u64,
    placements: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ClassId(usize);

/// Where a pod is in the scheduling queue.
#[derive(Debug)]
pub(crate) struct QueuedPod {
    pub(crate) class: ClassId,
    pub(crate) order_key: OrderKey,
}

/// The pods in each sub-queue.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SubQueueCounts {
    pub(crate) active: usize,
    pub(crate) backoff: usize,
    pub(crate) unschedulable: usize,
    pub(crate) blocked: usize,
    pub(crate) gated: usize,
}

/// Classes that may be tried. Those that need the same extenders share a lane, which closes while these are busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Lane {
    precedence: Precedence,
    extenders: ExtenderSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    /// Pods that belong to one node, and have no other to go to.
    NodeAgent,
    /// Pods that have room held, or that a running gang lacks.
    Urgent,
    Usual,
    BackingOff,
}

/// For which changes of a kind the hints of a target are asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum WakeBy {
    Any,
    /// Those that have one of its topics.
    Topics,
}

/// The classes of a strict queue, by their first members.
#[derive(Debug, Default)]
struct StrictQueue {
    heads: BTreeMap<OrderKey, ClassId>,
    /// The turn that was last found to be first.
    turn: Option<ApplicationTurn>,
}

impl SchedulingQueue {
    /// The pod to try next, among those whose extenders `is_free` accepts. It stays in the scheduling queue.
    pub(crate) fn next(&mut self, state: &State, is_free: impl Fn(ExtenderSet) -> bool) -> Option<PodId> {
        self.follow_response_ratios(state.now());
        if let Some(former_holder) = self.next_former_holder(state) {
            return Some(former_holder);
        }
        self.offer_freed_room(state);
        loop {
            self.wake_best_of_groups(state);
            // The best class of a wake group may have to back off; then the next best is woken.
            match self.first(state, &is_free) {
                None if self.has_group_awake() => {}
                first => return first.map(|first| self.gang_before(state, first).unwrap_or(first)),
            }
        }
    }

    /// If `first` is an extra member of its gang: a gang that waits for its minimum, and goes before it. A higher
    /// priority, or an entitlement that the gang lacks, still keeps the extra member first.
    fn gang_before(&mut self, state: &State, first: PodId) -> Option<PodId> {
        self.active_gangs.settle(&|order_node, next| criteria_of(state, order_node, next));
        let gang = self.active_gangs.first()?.id;
        let extra = state.single_pod_work(first).filter(|_| state.is_extra_member(first))?;
        let (queues, head) = (&state.ledger().queues, state.single_pod_work(gang)?);
        let is_owed = |work: &Work, other: &Work| is_owed_beside(state, work, other);
        let is_outranked = queues.compare((head.queue, head.priority), (extra.queue, extra.priority)).is_lt();
        (!is_outranked && (is_owed(&head, &extra) || !is_owed(&extra, &head))).then_some(gang)
    }

    /// The gangs that wait for their turn, and whose minimum goes before the extra members of the work's gang: those of
    /// its queue, and those that are owed room. Each comes with its first pod.
    pub(crate) fn active_gangs_before_extras(&self, state: &State, work: &Work) -> Vec<(GangPart, PodId)> {
        let active = self.gangs.iter().filter_map(|(gang, class)| {
            let class = &self.classes[class.0];
            let is_active = Some(gang.gang) != work.gang && matches!(class.sub_queue, SubQueue::Active);
            let head = class.head().filter(|_| is_active)?;
            let rival =
                state.single_pod_work(head.id).filter(|rival| rival.partition_id == work.partition_id)?;
            let rank =
                state.ledger().queues.compare((rival.queue, rival.priority), (work.queue, work.priority));
            (rank.is_ge() && (rival.queue == work.queue || is_owed_beside(state, &rival, work)))
                .then_some((head, *gang))
        });
        let mut active: Vec<_> = active.collect();
        active.sort_unstable_by_key(|(head, _)| *head);
        active.into_iter().map(|(head, gang)| (gang, head.id)).collect()
    }

    fn first(&mut self, state: &State, is_free: impl Fn(ExtenderSet) -> bool) -> Option<PodId> {
        self.wake_first_in_strict_queues();
        self.lanes
            .values_mut()
            .for_each(|order| order.settle(&|order_node, next| criteria_of(state, order_node, next)));
        let open = self.lanes.iter().filter(|(lane, _)| is_free(lane.extenders));
        let heads = open.filter_map(|(lane, order)| Some((lane.precedence, order.first()?)));
        heads
            .min_by_key(|(precedence, order_key)| (*precedence, &order_key.plain))
            .map(|(_, order_key)| order_key.id)
    }

    /// Notes that the place of a queue or an application or, with `None`, of any may have changed.
    fn reorder(&mut self, moved: Option<OrderNode>) {
        self.freed_room.note_move(moved);
        self.recounts.note_move(moved);
        if let Some(order_node) = moved {
            self.wake_groups.note_move(order_node);
            self.lanes.values_mut().chain([&mut self.active_gangs]).for_each(|order| order.touch(order_node));
        } else {
            self.wake_groups.note_all_moved();
            self.lanes.values_mut().chain([&mut self.active_gangs]).for_each(Tournament::touch_all);
        }
    }

    pub(crate) fn sub_queue(&self, class: ClassId) -> &SubQueue {
        &self.classes[class.0].sub_queue
    }

    /// How often in a row it was woken for nothing. The count starts again if a pod has been placed since it was
    /// woken, because that pod may have taken the room.
    pub(crate) fn futile_wake_ups(&mut self, class: ClassId) -> u32 {
        let class = &mut self.classes[class.0];
        if class.woken_at != self.placements {
            class.futile_wake_ups = 0;
        }
        class.futile_wake_ups
    }

    /// Whether it may have to back off once it is woken.
    pub(crate) fn may_back_off(&self, class: ClassId) -> bool {
        matches!(
            self.sub_queue(class),
            SubQueue::Backoff(_) | SubQueue::Unschedulable(Parked { backoff: Some(_), .. })
        )
    }

    pub(crate) fn move_to(&mut self, class: ClassId, sub_queue: SubQueue) {
        self.edit(class, |class| class.sub_queue = sub_queue);
    }

    /// Parks a class that no node would take, until a change could help it. `note` is the end of its message that is
    /// about its own queue.
    pub(crate) fn park(
        &mut self,
        class: ClassId,
        parked: Parked,
        extenders: ExtenderSet,
        (message, note): (Name, Name),
        now: SystemTime,
    ) {
        if let Some(wake_group) = parked.wake_group {
            self.wake_groups.note_failure(wake_group, parked.revision, message.clone());
        }
        let (progress, freed_room) = (self.progress, self.freed_room.count);
        self.edit(class, |class| {
            (class.sub_queue, class.extenders, class.parked_at) =
                (SubQueue::Unschedulable(parked), extenders, progress);
            (class.retry_at, class.tried_at, class.note) = (None, freed_room, note);
            class.set_message(message, now);
        });
    }

    /// Blocks a class on something other than nodes.
    pub(crate) fn block(&mut self, class: ClassId, blocker: Blocker, message: Name, now: SystemTime) {
        let (progress, freed_room) = (self.progress, self.freed_room.count);
        self.edit(class, |class| {
            (class.sub_queue, class.parked_at, class.retry_at) = (SubQueue::Blocked(blocker), progress, None);
            (class.tried_at, class.note) = (freed_room, Name::default());
            class.set_message(message, now);
        });
    }

    /// Has a parked or blocked class tried again by `time`, whatever happens.
    pub(crate) fn retry_by(&mut self, class: ClassId, time: Option<SystemTime>) {
        if time.is_some() {
            self.edit(class, |class| class.retry_at = class.retry_at.into_iter().chain(time).min());
        }
    }

    pub(crate) fn is_retry_due(&self, class: ClassId, now: SystemTime) -> bool {
        self.classes[class.0].retry_at.is_some_and(|due| due <= now)
    }

    /// Whether nothing has happened since the class was parked or blocked.
    fn is_just_parked(&self, class: ClassId) -> bool {
        self.classes[class.0].parked_at == self.progress
    }

    /// Has the class's message reported again, since something that goes with it has changed.
    pub(crate) fn repeat_message(&mut self, class: ClassId, now: SystemTime) {
        self.edit(class, |class| class.repeat_message(now));
    }

    /// The message of a parked or blocked class, and the members that it is to be reported to now.
    pub(crate) fn take_pods_to_report(&mut self, class: ClassId, now: SystemTime) -> (Name, Vec<PodId>) {
        self.edit(class, |class| {
            let pods = class.take_pods_to_report(now);
            (class.message.clone(), if class.is_counted() { Vec::new() } else { pods })
        })
    }

    pub(crate) fn is_counted(&self, class: ClassId) -> bool {
        self.classes[class.0].is_counted()
    }

    fn listens_for(&self, events: Events) -> bool {
        self.listeners.iter().any(|((wanted, _), ids)| wanted.intersects(events) && !ids.is_empty())
    }

    /// The targets that listen for any of `events` and that `helps` accepts, given their [first
    /// pod](Self::first_pod_of). If [`subscribers`](Self::subscribers_of) are given, no other that waits for topics is asked.
    fn helped_by(
        &self,
        events: Events,
        subscribers: Option<&[WakeTarget]>,

        helps: impl Fn(&RejectingPlugins, PodId, bool) -> bool,
    ) -> Vec<WakeTarget> {
        let is_concerned = |(wanted, wake_by): &(Events, WakeBy)| {
            wanted.intersects(events) && (*wake_by == WakeBy::Any || subscribers.is_none())
        };
        let concerned = self.listeners.iter().filter(|(key, _)| is_concerned(key)).flat_map(|(_, ids)| ids);
        let is_helped = |target: &WakeTarget| {
            let rejecting_plugins = match *target {
                WakeTarget::Class(id) => self.classes[id.0].rejecting_plugins(),
                WakeTarget::Group(id) => self.wake_groups.rejecting_plugins(id),
            };
            rejecting_plugins
                .zip(self.first_pod_of(*target))
                .is_some_and(|(rejecting_plugins, (pod, is_alone))| helps(rejecting_plugins, pod, is_alone))
        };
        let mut helped: Vec<_> =
            concerned.chain(subscribers.unwrap_or_default()).copied().filter(is_helped).collect();
        // A change of several kinds may find a target both ways.
        helped.sort_unstable();
        helped.dedup();
        helped
    }

    /// Has a parked or gated class tried again, once its back-off allows.
    pub(crate) fn wake(&mut self, class: ClassId, now: SystemTime) {
        let (progress, placements) = (self.progress, self.placements);
        self.edit(class, |class| {
            // Waiting pods that do nothing but wake one another must not keep a step from ending.
            let is_without_progress = class.parked_at == progress;
            let backoff = match &class.sub_queue {
                SubQueue::Active | SubQueue::Blocked(_) => return,
                SubQueue::Backoff(backoff) => Some(*backoff),
                SubQueue::Unschedulable(parked) => {
                    parked.backoff.filter(|_| is_without_progress || !parked.rejecting_plugins.is_pending())
                }
                SubQueue::Gated { .. } => None,
            };
            class.woken_at = placements;
            class.futile_wake_ups =
                class.futile_wake_ups.saturating_add(class.rejecting_plugins().is_some().into());

            class.sub_queue =
                backoff.filter(|backoff| backoff.until > now).map_or(SubQueue::Active, |backoff| {
                    SubQueue::Backoff(Backoff {
                        is_strict: backoff.is_strict || is_without_progress,
                        ..backoff
                    })
                });
        });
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

    /// Makes every parked, blocked and gated class active, and has its next result reported at once.
    pub(crate) fn wake_all(&mut self) {
        let awaits_wake_up = |class: &EquivalenceClass| {
            matches!(
                class.sub_queue,
                SubQueue::Unschedulable(_) | SubQueue::Blocked(_) | SubQueue::Gated { .. }
            )
        };
        let classes: Vec<_> = self
            .classes
            .iter()
            .filter(|(_, class)| awaits_wake_up(class))
            .map(|(id, _)| ClassId(id))
            .collect();
        for class in classes {
            self.edit(class, |class| {
                class.sub_queue = SubQueue::Active;
                class.report_at_once();
            });
        }
    }

    pub(crate) fn next_timer(&self) -> Option<(SystemTime, ClassId)> {
        self.timers.first().copied()
    }

    /// The number of pods in each sub-queue.
    pub(crate) fn counts(&self) -> SubQueueCounts {
        self.counts
    }
}

/// Whether `work` would stay within its entitlement, at the level at which its queue parts from that of `other`.
fn is_owed_beside(state: &State, work: &Work, other: &Work) -> bool {
    let side = state.ledger().queues.side(work.queue, other.queue);
    side.last().is_some_and(|top| state.standing_with(*top, work.head).is_owed)
}
