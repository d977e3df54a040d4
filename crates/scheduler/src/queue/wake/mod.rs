//! Every way in which a waiting pod is woken.
//!
//! | What has happened | Where | Who is woken |
//! |---|---|---|
//! | A pod, node or object has changed | `on_change` | Those that their plugins' hints, the freed room or a capacity watch say it could help; holders and nominees of that node |
//! | A capacity watch has counted enough | `recount` | The gangs for which that room is still there, and not held against them |
//! | Room has come free under a limit | `limits` | Those that the limit blocks and now has room for |
//! | A flavor's limit, reserved room or a share has eased | `room_limit_waiters` | Those that it kept off some nodes |
//! | Shares or a disruption budget have changed | `reclaim_waiters` | Work that could evict now |
//! | Room has come free anywhere, or a pod has become movable | `moves` | Work that lacks no room in total |
//! | Held room may have come to be of use to others | `held_room` | Those that may pass the hold now |
//! | A reservation has ended | `reservation_waiters` | The next that may reserve |
//! | A gang's members have changed | `wake_gang` | The gang |
//! | A declared domain has changed | `wake_for_domains` | The members of gangs that have a topology |
//! | An application has started, or an earlier one has left a strict queue | `blocked` | Those that a cap on applications, or their turn, blocked |
//! | Time has passed | `next_timer` | The class whose timer is due |

mod capacity;
mod held_room;
mod holds;
mod limits;
mod moves;
mod reclaim_waiters;
mod recount;
mod reservation_waiters;
mod room_limit_waiters;
mod share_waiters;

use std::time::SystemTime;

use bayplan_framework::engine::RejectingPlugins;
use bayplan_framework::plugin::{Change, Events};

pub(crate) use self::capacity::REPLAN_WITHIN;
pub(crate) use self::held_room::HeldRoomReview;
pub(crate) use self::moves::MoveCheck;
pub(crate) use self::reclaim_waiters::ReclaimWaiters;
pub(crate) use self::recount::Recounts;
pub(crate) use self::reservation_waiters::ReservationWaiters;
pub(crate) use self::room_limit_waiters::RoomLimitWaiters;
use super::SchedulingQueue;
use super::class::SubQueue;
use super::keys::order_key;
use super::order::OrderNode;
use super::room_change::RoomChange;
use crate::state::{GangId, GangPart, MemberState, PodId, State, Txn};

/// The changes that can make room.
pub(crate) const ROOM_EVENTS: Events = Events::POD_REMOVED
    .union(Events::POD_RESHAPED)
    .union(Events::NODE_ADDED)
    .union(Events::NODE_LABELS)
    .union(Events::NODE_TAINTS)
    .union(Events::NODE_ALLOCATABLE);

impl SchedulingQueue {
    /// Wakes the pods that `change` could help. The transaction serves to ask hints without the holds in the way.
    pub(crate) fn on_change(&mut self, txn: &mut Txn<'_>, change: &Change) {
        let room = RoomChange::of(txn, change);
        match (&room, change.node_name()) {
            (Some(room), _) => self.note_freed_room(txn, room),
            (None, Some(node)) => self.remeasure_freed_room(node, txn),
            (None, None) => {}
        }
        let helps = |rejecting_plugins: &RejectingPlugins, head, _| {
            rejecting_plugins.could_help(txn.pending()[head].pod(), txn.snapshot(), change)
        };
        for target in self.helped_by(change.events(), self.subscribers_of(txn, change).as_deref(), helps) {
            match room.as_ref().filter(|_| change.events() == Events::POD_REMOVED) {
                Some(room) => self.wake_for_room(txn, target, room.node),
                None => self.wake_target(target, txn.now()),
            }
        }
        // A plan may work now though no share has moved, as when a stuck or foreign pod has gone.
        if change.events().intersects(ROOM_EVENTS) {
            self.request_reclaim_check(txn);
            self.request_held_room_review(txn);
        }
        if let Some(room) = room.filter(|_| self.has_capacity_watches()) {
            self.update_capacity_watches(txn, &room);
        }
        let passable = self.wake_holders(txn, change);
        if !passable.is_empty() && self.listens_for(change.events()) {
            self.wake_borrowers(txn, &passable, change);
        }
        self.wake_nominees(txn, change);
        if txn.has_movable_pods() && change.events().intersects(ROOM_EVENTS) {
            self.request_move_check(txn);
        }
    }
}

impl SchedulingQueue {
    /// A nominee looks again when its node changes: its room may have come, or may have been taken.
    fn wake_nominees(&mut self, state: &State, change: &Change) {
        // That a victim begins to leave is expected, and changes nothing for the nominee.
        let has_begun_to_leave = change.events() == Events::POD_LIFECYCLE
            && matches!(change, Change::Pod { new: Some(pod), .. } if pod.is_terminating());
        let Some(node) = change.node_name().filter(|_| !has_begun_to_leave) else {
            return;
        };
        for nominee in state.snapshot().nominees(node) {
            if let Some(class) = state.pending().id(&nominee.uid).and_then(|id| self.class_of(id)) {
                self.wake(class, state.now());
            }
        }
    }

    /// Has a pod's class tried again now, unless it is gated or has had an error.
    pub(crate) fn wake_now(&mut self, state: &State, id: PodId) {
        let Some(class) = self.class_of(id) else { return };
        let has_failed = state.pending()[id].attempts.failures > 0;
        match self.sub_queue(class) {
            SubQueue::Unschedulable(_) if has_failed => self.wake(class, state.now()),
            SubQueue::Backoff(_) if has_failed => {}
            SubQueue::Unschedulable(_) | SubQueue::Blocked(_) | SubQueue::Backoff(_) => {
                self.move_to(class, SubQueue::Active);
            }
            SubQueue::Active | SubQueue::Gated { .. } => {}
        }
    }

    /// Has a parked or blocked pod tried again by `time`, or when a victim that it awaits counts as stuck, if that is
    /// sooner.
    pub(crate) fn retry_pod_by(&mut self, state: &State, id: PodId, time: Option<SystemTime>) {
        let Some(class) = self.class_of(id) else { return };
        match time.into_iter().chain(state.next_victim_stuck_at(id)).min() {
            Some(time) if time <= state.now() => self.move_to(class, SubQueue::Active),
            time => self.retry_by(class, time),
        }
    }

    /// Wakes the pods that a change of the declared domains could help.
    pub(crate) fn wake_for_domains(&mut self, state: &State) {
        let keeps_to_domains = |id: &GangId| state.gangs()[*id].keeps_to_domains();
        for gang in state.gangs().ids().filter(keeps_to_domains) {
            for id in state.pending_members(gang, MemberState::READY) {
                self.wake_now(state, id);
            }
        }
    }

    /// Has a forming gang, or part of one, tried again, in the place that its first member now gives it.
    pub(crate) fn wake_gang(&mut self, state: &State, id: GangPart) {
        let Some((class, head)) = self.gang_class(id) else { return };
        if let (_, Some(scope)) = order_key(state, head) {
            // The size of its minimum has a say in its queues' order.
            state
                .ledger()
                .queues
                .lineage(scope.queue)
                .for_each(|queue| self.reorder(Some(OrderNode::Queue(queue))));
            self.set_scope(class, scope);
        }
        if !matches!(self.sub_queue(class), SubQueue::Active) {
            self.move_to(class, SubQueue::Active);
        }
    }
}
