//! Herds: groups in different queues or applications that rest for one and the same cause.
//!
//! Room for one pod must not cost an attempt for each of a thousand queues. So a large herd that is woken sends out
//! its groups one at a time, best first, and goes back to sleep as soon as one of them fails as it did before.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::engine::Blame;
use bayplan_framework::extender::Audience;
use bayplan_framework::model::{Likeness, Name, Pod, Shape};
use bayplan_framework::plugin::Events;
use bayplan_framework::snapshot::{Pool, Revision, Snapshot};
use bayplan_objects::QuotaId;
use bayplan_resources::Amount;
use foldhash::HashMap;
use slab::Slab;

use super::class::SubQueue;
use super::keys::{StartTerms, standing_of};
use super::order::{Order, OrderNode};
use super::sizes::{Bounds, Size};
use super::{ClassId, SchedulingQueue, WakeBy};
use crate::state::{Ledger, PodId};

/// A herd of no more groups than this is woken whole.
const SMALL: usize = 4;

/// A herd that has missed more moves than this puts all its queues in order again.
const MOST_MOVES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WakeGroupId(usize);

/// Why every group of a herd would fail if one does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FailureKey {
    /// No node of the pool takes a pod of this shape, in any namespace.
    Shape(Shape, Pool, StartTerms),
    /// None takes these twins.
    Likeness(Likeness, Pool, StartTerms),
    /// The limit has no room for this much or, with `None`, for another application.
    Quota(QuotaId, Option<Arc<Amount>>),
}

/// What a change may wake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WakeTarget {
    Class(ClassId),
    Group(WakeGroupId),
}

#[derive(Debug)]
struct WakeGroup {
    cause: FailureKey,
    /// That of the latest failure, where nodes are the cause.
    blame: Option<Blame>,
    /// What must be free for one of its pods, if they lack nothing else.
    need: Option<Size>,
    /// When that was, and what it said.
    verdict: Option<(Revision, Name)>,
    classes: BTreeSet<ClassId>,
    /// Made when it is first needed, with the number of moves that it has taken in.
    order: Option<Box<(Order, usize)>>,
}

#[derive(Debug, Default)]
pub(super) struct WakeGroups {
    all: Slab<WakeGroup>,
    ids: HashMap<FailureKey, WakeGroupId>,
    awake: BTreeSet<WakeGroupId>,
    /// The latest rungs to have moved, and how many moved before those.
    moves: Vec<OrderNode>,
    forgotten_moves: usize,
}

impl WakeGroups {
    pub(super) fn note_move(&mut self, order_node: OrderNode) {
        if self.moves.len() == MOST_MOVES {
            self.moves.drain(..MOST_MOVES / 2);
            self.forgotten_moves += MOST_MOVES / 2;
        }
        self.moves.push(order_node);
    }

    pub(super) fn note_all_moved(&mut self) {
        self.forgotten_moves += self.moves.len() + 1;
        self.moves.clear();
    }

    pub(super) fn note_verdict(&mut self, id: WakeGroupId, revision: Revision, message: Name) {
        self.all[id.0].verdict = Some((revision, message));
    }

    pub(super) fn blame(&self, id: WakeGroupId) -> Option<&Blame> {
        self.all[id.0].blame.as_ref()
    }

    pub(super) fn classes(&self, id: WakeGroupId) -> &BTreeSet<ClassId> {
        &self.all[id.0].classes
    }
}

impl SchedulingQueue {
    /// The herd for a group that has just failed for `cause`, which has to join it next. It is asleep from now on.
    pub(crate) fn wake_group(&mut self, cause: FailureKey, blame: Option<(&Blame, &Pod)>) -> WakeGroupId {
        let WakeGroups { all: wake_groups, ids, awake, .. } = &mut self.wake_groups;
        let id = *ids.entry(cause).or_insert_with_key(|cause| {
            WakeGroupId(wake_groups.insert(WakeGroup {
                cause: cause.clone(),
                blame: None,
                need: None,
                verdict: None,
                classes: BTreeSet::new(),
                order: None,
            }))
        });
        awake.remove(&id);
        self.list_wake_group(id, false);
        let wake_group = &mut self.wake_groups.all[id.0];
        wake_group.need = blame.and_then(|(blame, pod)| self.openings.axes.admit(&blame.room_needed(pod)?));
        wake_group.blame = blame.map(|(blame, _)| blame.clone());
        self.list_wake_group(id, true);
        id
    }

    /// Gives a parked group the message of its herd, if another of that has failed on the cluster as it is now.
    /// Returns whether it did.
    pub(crate) fn reuse_group_message(
        &mut self,
        class: ClassId,
        snapshot: &Snapshot,
        now: SystemTime,
    ) -> bool {
        let wake_group = self.classes[class.0]
            .wake_group()
            .filter(|wake_group| !self.wake_groups.awake.contains(wake_group));
        let verdict = wake_group.and_then(|wake_group| self.wake_groups.all[wake_group.0].verdict.clone());
        let message = verdict.filter(|(revision, _)| snapshot.is_at(*revision)).map(|(_, message)| message);
        message.map(|message| self.edit(class, |class| class.set_message(message, now))).is_some()
    }

    /// Enters a group in its herd, or strikes it out.
    pub(super) fn list_in_wake_group(&mut self, wake_group: WakeGroupId, id: ClassId, is_entry: bool) {
        // How it hears of room depends on whether it has exactly one group.
        let may_change = self.wake_groups.all[wake_group.0].need.is_some()
            && self.wake_groups.classes(wake_group).len() <= 2;
        if may_change {
            self.list_wake_group(wake_group, false);
        }
        self.list_member(wake_group, id, is_entry);
        if may_change {
            self.list_wake_group(wake_group, true);
        }
    }

    fn list_member(&mut self, wake_group: WakeGroupId, id: ClassId, is_entry: bool) {
        let (wake_group, class) = (&mut self.wake_groups.all[wake_group.0], &self.classes[id.0]);
        _ = if is_entry { wake_group.classes.insert(id) } else { wake_group.classes.remove(&id) };
        if let (Some(order), Some(scope), Some(head)) = (&mut wake_group.order, &class.scope, class.head()) {
            if is_entry {
                order.0.insert(scope.order_node, head);
            } else {
                order.0.remove(scope.order_node, head);
            }
        }
    }

    pub(super) fn remove_group_if_empty(&mut self, id: WakeGroupId) {
        if self.wake_groups.all[id.0].classes.is_empty() {
            self.list_wake_group(id, false);
            self.wake_groups.awake.remove(&id);
            let wake_group = self.wake_groups.all.remove(id.0);
            self.wake_groups.ids.remove(&wake_group.cause);
        }
    }

    pub(super) fn wake_target(&mut self, target: WakeTarget, now: SystemTime) {
        match target {
            WakeTarget::Class(class) => self.release(class, now),
            WakeTarget::Group(id) if self.wake_groups.classes(id).len() > SMALL => {
                _ = self.wake_groups.awake.insert(id);
            }
            WakeTarget::Group(id) => {
                self.wake_groups.classes(id).clone().into_iter().for_each(|class| self.release(class, now));
            }
        }
    }

    /// The first pod of a sleeper, or of one of its groups, and whether it stands for that group alone.
    pub(super) fn first_pod_of(&self, target: WakeTarget) -> Option<(PodId, bool)> {
        let (class, is_alone) = match target {
            WakeTarget::Class(class) => (class, true),
            WakeTarget::Group(id) => {
                (*self.wake_groups.classes(id).first()?, self.wake_groups.classes(id).len() == 1)
            }
        };
        Some((self.classes[class.0].head()?.id, is_alone))
    }

    /// Has each herd that is awake send out its best group.
    pub(super) fn wake_best_of_groups(&mut self, ledger: &Ledger, now: SystemTime) {
        for id in self.wake_groups.awake.iter().copied().collect::<Vec<_>>() {
            let WakeGroups { all: wake_groups, moves, forgotten_moves, .. } = &mut self.wake_groups;
            let WakeGroup { classes, order, .. } = &mut wake_groups[id.0];
            let latest = *forgotten_moves + moves.len();
            let (order, seen) = &mut **order.get_or_insert_with(|| {
                let mut order = Order::default();
                let places = classes
                    .iter()
                    .map(|id| &self.classes[id.0])
                    .filter_map(|own| own.scope.as_ref().zip(own.head()));
                places.for_each(|(scope, head)| order.insert(scope.order_node, head));
                Box::new((order, latest))
            });
            match std::mem::replace(seen, latest).checked_sub(*forgotten_moves) {
                Some(seen) => moves[seen..].iter().for_each(|order_node| order.touch(*order_node)),
                None => order.touch_all(),
            }
            order.settle(&|order_node| standing_of(ledger, order_node));
            if let Some(best) =
                order.first().and_then(|order_key| Some(self.pods.get(order_key.id.index())?.as_ref()?.class))
            {
                self.release(best, now);
            }
        }
    }

    pub(super) fn has_group_awake(&self) -> bool {
        !self.wake_groups.awake.is_empty()
    }

    fn release(&mut self, class: ClassId, now: SystemTime) {
        match self.sub_queue(class) {
            SubQueue::Blocked(_) => self.move_to(class, SubQueue::Active),
            _ => self.wake(class, now),
        }
    }

    fn list_wake_group(&mut self, id: WakeGroupId, is_entry: bool) {
        let wake_group = &self.wake_groups.all[id.0];
        match (&wake_group.cause, wake_group.blame.as_ref().map(Blame::wakes_on)) {
            (FailureKey::Quota(quota, _), _) => self.list_under(*quota, WakeTarget::Group(id), is_entry),
            (FailureKey::Shape(_, pool, _) | FailureKey::Likeness(_, pool, _), Some(events)) => {
                let wake_by =
                    self.list_by_size(id, *pool, is_entry).map_or(WakeBy::Hints, |()| WakeBy::FreedRoom);
                self.list_listener((events, wake_by), WakeTarget::Group(id), is_entry);
            }
            (_, None) => {}
        }
    }

    /// Lists a herd for the openings, if it is one group that lacks only room and has no lane of its own.
    fn list_by_size(&mut self, id: WakeGroupId, pool: Pool, is_entry: bool) -> Option<()> {
        let wake_group = &self.wake_groups.all[id.0];
        let (need, id) =
            wake_group.need.zip(wake_group.classes.first().filter(|_| wake_group.classes.len() == 1))?;
        let class = Some(&self.classes[id.0]).filter(|own| own.audience == Audience::NONE)?;
        let (scope, order_key) = class.scope.as_ref().filter(|own| !own.terms.is_urgent).zip(class.head())?;
        let outranks_below = if order_key.may_preempt { order_key.priority } else { i32::MIN };
        let bounds = Bounds { smallest: need, largest: need, outranks_below, tried_at: class.tried_at };
        self.openings.list((scope.order_node, pool), order_key, *id, is_entry.then_some(bounds));
        Some(())
    }

    pub(super) fn list_listener(&mut self, key: (Events, WakeBy), target: WakeTarget, is_entry: bool) {
        let listeners = self.listeners.entry(key).or_default();
        _ = if is_entry { listeners.insert(target) } else { listeners.remove(&target) };
    }

    pub(super) fn list_under(&mut self, quota: QuotaId, target: WakeTarget, is_entry: bool) {
        let targets = self.held.entry(quota).or_default();
        _ = if is_entry { targets.insert(target) } else { targets.remove(&target) };
        if targets.is_empty() {
            self.held.remove(&quota);
        }
    }
}
