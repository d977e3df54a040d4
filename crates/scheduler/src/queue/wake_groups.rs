//! Wake groups: classes in different queues or applications that are parked or blocked for the same reason.
//!
//! Room for one pod must not cost an attempt for each of a thousand queues. So a large wake group wakes its classes
//! one at a time, best first, and stops as soon as one of them fails as it did before, or the room that it was woken
//! for is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::engine::RejectingPlugins;
use bayplan_framework::internal::{ExtenderSet, RejectingPluginsExt, SnapshotExt};
use bayplan_framework::model::{EquivalenceKey, Name, Shape};
use bayplan_framework::plugin::Events;
use bayplan_framework::snapshot::{NodeView, PartitionId, Revision, Snapshot};
use bayplan_objects::QuotaId;
use bayplan_resources::Amount;
use foldhash::HashMap;
use slab::Slab;

use super::capacity_watch::CapacityWatch;
use super::class::{EquivalenceClass, Parked, RoomWait, SubQueue};
use super::keys::{StartTerms, criteria_of};
use super::need::{Need, Source};
use super::order::{OrderNode, Tournament};
use super::{ClassId, SchedulingQueue};
use crate::state::{PodId, State};

/// A wake group with no more classes than this wakes them all at once: ordering so few would cost more than trying
/// them.
const WOKEN_WHOLE_UP_TO: usize = 4;

/// The log of moved order nodes keeps so many. A wake group that has missed more looks up each of its own.
const MOST_MOVES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WakeGroupId(usize);

/// Why every class of a wake group would fail if one does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FailureKey {
    /// No node of the partition takes a pod of this shape, in any namespace.
    Shape(Shape, PartitionId, StartTerms),
    /// No node of the partition takes these equivalent pods.
    Equivalent(EquivalenceKey, PartitionId, StartTerms),
    /// The nodes of the partition have no room for so many pods of this shape.
    Gang(Shape, usize, PartitionId, StartTerms),
    /// The limit has no room for this much or, with `None`, for another application.
    Limit(QuotaId, Option<Arc<Amount>>),
}

/// What a change may wake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WakeTarget {
    Class(ClassId),
    Group(WakeGroupId),
}

#[derive(Debug)]
struct WakeGroup {
    key: FailureKey,
    /// The plugins that rejected the latest attempt. `None` if a limit is the reason.
    rejecting_plugins: Option<RejectingPlugins>,
    /// What must be free on a node for one of its pods, if they lack nothing else.
    need: Option<Need>,
    /// The count of the room that its gangs lack, and the changes about which the hints are asked beside that.
    watch: Option<(Box<CapacityWatch>, Events)>,
    /// The snapshot's revision at the latest failure, and its message.
    last_failure: Option<(Revision, Name)>,
    classes: BTreeSet<ClassId>,
    /// The order of its classes, made when first needed, and the number of moves that this reflects.
    order: Option<Box<(Tournament, usize)>>,
}

/// Why a wake group is awake.
#[derive(Debug)]
enum WokenFor {
    /// Pods have ended on these nodes, and its own lack nothing but room.
    Room(Vec<Name>),
    /// Only an attempt can tell when this is used up.
    Other,
}

#[derive(Debug, Default)]
pub(super) struct WakeGroups {
    all: Slab<WakeGroup>,
    ids: HashMap<FailureKey, WakeGroupId>,
    awake: BTreeMap<WakeGroupId, WokenFor>,
    /// The latest order nodes to have moved. `forgotten_moves` moved before those.
    moves: Vec<OrderNode>,
    forgotten_moves: usize,
    /// How many moves there had been before each order node's latest, and after the last time that all moved.
    moved_at: HashMap<OrderNode, usize>,
    all_moved_at: usize,
}

impl WakeGroups {
    pub(super) fn note_move(&mut self, order_node: OrderNode) {
        if self.moves.len() == MOST_MOVES {
            self.moves.drain(..MOST_MOVES / 2);
            self.forgotten_moves += MOST_MOVES / 2;
        }
        self.moved_at.insert(order_node, self.forgotten_moves + self.moves.len());
        self.moves.push(order_node);
    }

    pub(super) fn note_all_moved(&mut self) {
        self.forgotten_moves += self.moves.len() + 1;
        self.all_moved_at = self.forgotten_moves;
        self.moves.clear();
        self.moved_at.clear();
    }

    pub(super) fn note_failure(&mut self, id: WakeGroupId, revision: Revision, message: Name) {
        self.all[id.0].last_failure = Some((revision, message));
    }

    pub(super) fn rejecting_plugins(&self, id: WakeGroupId) -> Option<&RejectingPlugins> {
        self.all[id.0].rejecting_plugins.as_ref()
    }

    pub(super) fn watch(&self, id: WakeGroupId) -> Option<&CapacityWatch> {
        self.all.get(id.0)?.watch.as_ref().map(|(watch, _)| &**watch)
    }

    pub(super) fn watch_mut(&mut self, id: WakeGroupId) -> Option<&mut CapacityWatch> {
        self.all[id.0].watch.as_mut().map(|(watch, _)| &mut **watch)
    }

    pub(super) fn classes(&self, id: WakeGroupId) -> &BTreeSet<ClassId> {
        &self.all[id.0].classes
    }
}

impl SchedulingQueue {
    /// Finds or makes the wake group for `key`, and stops it waking classes. The class that has just failed must join
    /// it next. That is `parked`, unless a limit blocks it.
    pub(crate) fn park_wake_group(&mut self, key: FailureKey, parked: Option<&Parked>) -> WakeGroupId {
        let WakeGroups { all: wake_groups, ids, awake, .. } = &mut self.wake_groups;
        let id = *ids.entry(key).or_insert_with_key(|key| {
            WakeGroupId(wake_groups.insert(WakeGroup {
                key: key.clone(),
                rejecting_plugins: None,
                need: None,
                watch: None,
                last_failure: None,
                classes: BTreeSet::new(),
                order: None,
            }))
        });
        awake.remove(&id);
        self.list_wake_group(id, false);
        let wake_group = &mut self.wake_groups.all[id.0];
        if let Some(Parked { rejecting_plugins, room_wait, other_events, .. }) = parked {
            wake_group.rejecting_plugins = Some(rejecting_plugins.clone());
            (wake_group.need, wake_group.watch) = match room_wait {
                Some(RoomWait::Offer(need)) => (Some(Need::clone(need)), None),
                Some(RoomWait::Watch(watch)) => (None, Some((watch.clone(), *other_events))),
                None => (None, None),
            };
        }
        self.list_wake_group(id, true);
        id
    }

    /// Gives a parked class the message of its wake group, if another class of that has failed on the cluster as it is
    /// now. Returns whether it did.
    pub(crate) fn reuse_group_message(
        &mut self,
        class: ClassId,
        snapshot: &Snapshot,
        now: SystemTime,
    ) -> bool {
        let wake_group = self.classes[class.0]
            .wake_group()
            .filter(|wake_group| !self.wake_groups.awake.contains_key(wake_group));
        let last_failure =
            wake_group.and_then(|wake_group| self.wake_groups.all[wake_group.0].last_failure.clone());
        let message = last_failure
            .filter(|(revision, _)| snapshot.is_unchanged_since(*revision))
            .map(|(_, message)| message);
        message.map(|message| self.edit(class, |class| class.set_message(message, now))).is_some()
    }

    /// Adds a class to its wake group, or removes it.
    pub(super) fn list_in_wake_group(&mut self, wake_group: WakeGroupId, id: ClassId, is_listed: bool) {
        // A wake group of exactly one class is listed as that class.
        let may_change = self.wake_groups.classes(wake_group).len() <= 2;
        if may_change {
            self.list_wake_group(wake_group, false);
        }
        self.list_member(wake_group, id, is_listed);
        if may_change {
            self.list_wake_group(wake_group, true);
        }
    }

    fn list_member(&mut self, wake_group: WakeGroupId, id: ClassId, is_listed: bool) {
        let (wake_group, class) = (&mut self.wake_groups.all[wake_group.0], &self.classes[id.0]);
        _ = if is_listed { wake_group.classes.insert(id) } else { wake_group.classes.remove(&id) };
        if let (Some(order), Some(scope), Some(head)) = (&mut wake_group.order, &class.scope, class.head()) {
            if is_listed {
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
            self.wake_groups.ids.remove(&wake_group.key);
        }
    }

    pub(super) fn wake_target(&mut self, target: WakeTarget, now: SystemTime) {
        match target {
            WakeTarget::Class(class) => self.wake_or_unblock(class, now),
            WakeTarget::Group(id) if self.wake_groups.classes(id).len() > WOKEN_WHOLE_UP_TO => {
                self.wake_groups.awake.insert(id, WokenFor::Other);
            }
            WakeTarget::Group(id) => {
                self.wake_groups
                    .classes(id)
                    .clone()
                    .into_iter()
                    .for_each(|class| self.wake_or_unblock(class, now));
            }
        }
    }

    /// Wakes a target that new room on `node` could help, by its plugins' hints.
    pub(super) fn wake_for_room(&mut self, state: &State, target: WakeTarget, node: NodeView<'_>) {
        let WakeTarget::Group(id) = target else { return self.wake_target(target, state.now()) };
        let WakeGroup { need, classes, .. } = &self.wake_groups.all[id.0];
        if matches!(need, Some(Need { source: Source::Nodes(_, selection), .. }) if !selection.admits(&node))
        {
            return;
        }
        if need.is_none() || classes.len() <= WOKEN_WHOLE_UP_TO {
            return self.wake_target(target, state.now());
        }
        if let WokenFor::Room(nodes) = self.wake_groups.awake.entry(id).or_insert(WokenFor::Room(Vec::new()))
        {
            nodes.push(node.name.clone());
        }
    }

    /// The first pod of a target, or of one of its classes, and whether the target is that class alone.
    pub(super) fn first_pod_of(&self, target: WakeTarget) -> Option<(PodId, bool)> {
        let (class, is_alone) = match target {
            WakeTarget::Class(class) => (class, true),
            WakeTarget::Group(id) => {
                (*self.wake_groups.classes(id).first()?, self.wake_groups.classes(id).len() == 1)
            }
        };
        Some((self.classes[class.0].head()?.id, is_alone))
    }

    /// Wakes the best class of each wake group that is awake. Of the groups that compete for freed room, only the first
    /// wakes one, since that may leave no room for the others.
    pub(super) fn wake_best_of_groups(&mut self, state: &State) {
        let mut rivals = Vec::new();
        for id in self.wake_groups.awake.keys().copied().collect::<Vec<_>>() {
            self.forget_taken_room(state, id);
            let Some(woken_for) = self.wake_groups.awake.get(&id) else { continue };
            let is_for_room = matches!(woken_for, WokenFor::Room(_));
            match self.best_of_group(state, id) {
                Some(best) if is_for_room && self.has_usual_lane(best) => rivals.push(best),
                Some(best) => self.wake_or_unblock(best, state.now()),
                None => {}
            }
        }
        if rivals.len() > 1 {
            let mut order = order_of(&self.classes, &rivals);
            order.settle(&|order_node, next| criteria_of(state, order_node, next));
            let first = order.first().and_then(|order_key| self.class_of(order_key.id));
            rivals.retain(|class| first.is_none_or(|first| *class == first));
        }
        for class in rivals {
            self.wake(class, state.now());
        }
    }

    /// Whether a class would be ordered with most others if it were woken now.
    fn has_usual_lane(&self, id: ClassId) -> bool {
        let class = &self.classes[id.0];
        class.extenders == ExtenderSet::NONE
            && !self.may_back_off(id)
            && class.scope.as_ref().is_some_and(|scope| !scope.terms.is_urgent)
    }

    /// Has a wake group sleep again once other pods have taken all the room that it was woken for.
    fn forget_taken_room(&mut self, state: &State, id: WakeGroupId) {
        let first = self
            .first_pod_of(WakeTarget::Group(id))
            .zip(self.wake_groups.all[id.0].need.as_ref().map(|need| need.size));
        let (Some(WokenFor::Room(nodes)), Some(((first, _), need))) =
            (self.wake_groups.awake.get_mut(&id), first)
        else {
            return;
        };
        let (snapshot, priority) = (state.snapshot(), state.pending()[first].pod().shape.priority);
        let could_help = |name: &Name| {
            snapshot.node_named(name).is_some_and(|node| {
                // Some of its classes may pass a hold, or preempt the pod that has taken the room.
                need.fits_in(&self.freed_room.axes.free_on(node))
                    || state.holds().on(name).next().is_some()
                    || node.pods().any(|pod| pod.shape.priority < priority)
            })
        };
        while nodes.pop_if(|name| !could_help(name)).is_some() {}
        if nodes.is_empty() {
            self.wake_groups.awake.remove(&id);
        }
    }

    fn best_of_group(&mut self, state: &State, id: WakeGroupId) -> Option<ClassId> {
        let WakeGroups { all: wake_groups, moves, forgotten_moves, moved_at, all_moved_at, .. } =
            &mut self.wake_groups;
        let WakeGroup { classes, order, .. } = &mut wake_groups[id.0];
        let latest = *forgotten_moves + moves.len();
        let (order, seen) =
            &mut **order.get_or_insert_with(|| Box::new((order_of(&self.classes, &*classes), latest)));
        let seen = std::mem::replace(seen, latest);
        match seen.checked_sub(*forgotten_moves) {
            Some(seen) => moves[seen..].iter().for_each(|order_node| order.touch(*order_node)),
            None if seen < *all_moved_at => order.touch_all(),
            None => order.touch_where(|order_node| moved_at.get(order_node).is_some_and(|at| *at >= seen)),
        }
        order.settle(&|order_node, next| criteria_of(state, order_node, next));
        let first = order.first()?.id;
        self.class_of(first)
    }

    pub(super) fn has_group_awake(&self) -> bool {
        !self.wake_groups.awake.is_empty()
    }

    pub(super) fn wake_or_unblock(&mut self, class: ClassId, now: SystemTime) {
        match self.sub_queue(class) {
            SubQueue::Blocked(_) => self.move_to(class, SubQueue::Active),
            _ => self.wake(class, now),
        }
    }

    fn list_wake_group(&mut self, id: WakeGroupId, is_listed: bool) {
        let (wake_group, target) = (&self.wake_groups.all[id.0], WakeTarget::Group(id));
        let only = wake_group.classes.first().filter(|_| wake_group.classes.len() == 1);
        if let Some(only) = only.filter(|only| self.classes[only.0].need().is_some()) {
            return self.list_for_wake_ups(*only, is_listed);
        }
        if let FailureKey::Limit(quota, _) = wake_group.key {
            return self.list_under_limit(quota, target, is_listed);
        }
        let Some(plugins) = &wake_group.rejecting_plugins else { return };
        let (subscription, watch) = (plugins.subscription().clone(), wake_group.watch.as_ref());
        let events = watch.map_or_else(|| plugins.wakes_on(), |(_, events)| *events);
        if let Some(size) = watch.map(|(watch, _)| Arc::clone(&watch.size)) {
            self.list_capacity_watch(size, target, is_listed);
        }
        self.list_subscriber(&subscription, events, target, is_listed);
    }
}

/// A tournament of some classes, which has yet to be settled.
fn order_of<'a>(classes: &Slab<EquivalenceClass>, ids: impl IntoIterator<Item = &'a ClassId>) -> Tournament {
    let mut order = Tournament::default();
    let places = ids.into_iter().filter_map(|id| classes[id.0].scope.as_ref().zip(classes[id.0].head()));
    places.for_each(|(scope, head)| order.insert(scope.order_node, head));
    order
}
