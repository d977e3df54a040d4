//! The waiting work that may come to be owed room, grouped so that a queue that is owed nothing costs one look.

use crate::state::free_at_most;
use bayplan_framework::snapshot::{NodeView, PartitionId, exact_float};
use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_framework::internal::has_custom_policy;
use bayplan_framework::model::Name;
use bayplan_resources::{Amount, Limit, ResourceName};
use foldhash::HashMap;

use crate::queue::room_change::{Held, RoomChange};
use crate::queue::selection::Selection;
use crate::state::{ClassSet, Counting, PodId, QueueId, State, Work};

/// A group of up to so many is not worth a test of its own.
const LOOKED_AT_SINGLY: usize = 4;

#[derive(Debug, Default)]
pub(super) struct ShareWaiters {
    /// The first pod of each work.
    heads: BTreeMap<PodId, Arc<GroupKey>>,
    groups: HashMap<Arc<GroupKey>, Group>,
}

/// What some work has in common if the same resources are short for it.
#[derive(Debug, PartialEq, Eq, Hash)]
struct GroupKey {
    queue: QueueId,
    selection: Selection,
    classes: ClassSet,
    /// Those that it asks for.
    resources: Vec<ResourceName>,
    priority: i32,
    /// Whether its queue counts it as use already.
    is_promised: bool,
    /// Whether its first pod and the free room do not show what it lacks: it has a hold, a policy of its own, unlike members, or a limit in its way.
    is_irregular: bool,
}

#[derive(Debug)]
struct Group {
    /// Each with what all its members would add to the queue's use, if it is a regular gang.
    heads: BTreeMap<PodId, Option<Box<Amount>>>,
    /// No more than any of them would add to the queue's use.
    smallest: Amount,
}

impl ShareWaiters {
    pub(super) fn insert(&mut self, state: &State, work: &Work) {
        self.remove(work.head);
        let pending = &state.pending()[work.head];
        let Some(account) = &pending.entry.account else { return };
        let (selection, classes) = (Selection::of(pending), state.usable_classes(work.head));
        let is_promised = account.counting == Counting::Promised;
        let is_irregular = !work.holds.is_empty()
            || has_custom_policy(&pending.profile)
            || state.has_mixed_shapes(&work.members)
            || state.gang_with_spares(work).is_some()
            || state.breached_limit(work).is_some()
            || !state.room_limits(work).is_empty();
        let resources = account.size.iter().map(|(name, _)| name.clone()).collect();
        let Work { queue, priority, .. } = *work;
        let key = GroupKey { queue, selection, classes, resources, priority, is_promised, is_irregular };
        let entry = self.groups.entry(Arc::new(key));
        self.heads.insert(work.head, Arc::clone(entry.key()));
        let size = if is_promised { &Amount::new() } else { &*account.size };
        let group = entry.or_insert_with(|| Group { heads: BTreeMap::new(), smallest: size.clone() });
        group.smallest = group.smallest.min_each(size);
        let is_fixed_gang = work.members.len() > 1 && !is_irregular;
        group.heads.insert(work.head, is_fixed_gang.then(|| Box::new(state.size_of(work).1)));
    }

    /// Returns whether it was there.
    pub(super) fn remove(&mut self, head: PodId) -> bool {
        let Some(key) = self.heads.remove(&head) else { return false };
        if self
            .groups
            .get_mut(&key)
            .is_some_and(|group| group.heads.remove(&head).is_some() && group.heads.is_empty())
        {
            self.groups.remove(&key);
        }
        true
    }

    pub(super) fn len(&self) -> usize {
        self.heads.len()
    }

    pub(super) fn groups(&self) -> usize {
        self.groups.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = PodId> {
        self.heads.keys().copied()
    }

    /// All that are owed room, and some that are not, in no particular order.
    pub(super) fn maybe_owed(&self, state: &State) -> impl Iterator<Item = PodId> {
        self.maybe_owed_groups(state).flat_map(|(_, group)| group.heads.keys().copied())
    }

    /// The same, without those that plainly lack something of which no queue has any to give, on every node that has a victim.
    /// Only the nodes
    /// that `counts` accepts are looked at.
    pub(super) fn maybe_reclaiming(&self, state: &State, counts: impl Fn(&Name) -> bool) -> Vec<PodId> {
        let (mut heads, mut most_free) = (Vec::new(), HashMap::default());
        for (key, group) in self.maybe_owed_groups(state) {
            let (queues, snapshot) = (&state.ledger().queues, state.snapshot());
            let partition_id = queues[key.queue].partition_id;
            // What reclaim cannot give, a plan may get by priority.
            let outranks_any = snapshot.lowest_priority().is_some_and(|lowest| lowest < key.priority);
            let is_worth_a_test = group.heads.len() > LOOKED_AT_SINGLY && !key.is_irregular && !outranks_any;
            let unreclaimable = is_worth_a_test.then(|| queues.unreclaimable(key.queue, &group.smallest));
            let mut room = Limit::empty();
            for (name, _) in unreclaimable.into_iter().flatten() {
                let most = most_free
                    .entry((partition_id, name.clone()))
                    .or_insert_with(|| most_free_beside_victims(state, partition_id, &name, &counts));
                room.set(name, *most);
            }
            let has_room = |id: &&PodId| room.admits(state.pending()[**id].pod().shape.requests.actual());
            if room.admits(&group.smallest) {
                let nearest = state.nearest_entitled(key.queue);
                let owed = group.heads.iter().filter(|(id, extra)| {
                    extra.as_ref().is_none_or(|extra| state.could_be_owed(nearest.as_slice(), **id, extra))
                });
                heads.extend(owed.map(|(id, _)| id).filter(has_room));
            }
        }
        heads
    }

    fn maybe_owed_groups(&self, state: &State) -> impl Iterator<Item = (&Arc<GroupKey>, &Group)> {
        let could_be_owed = |(key, group): &(&Arc<GroupKey>, &Group)| {
            let nearest = state.nearest_entitled(key.queue);
            let any = group.heads.keys().next().filter(|_| group.heads.len() > LOOKED_AT_SINGLY);
            any.is_none_or(|pod| state.could_be_owed(nearest.as_slice(), *pod, &group.smallest))
        };
        self.groups.iter().filter(could_be_owed)
    }
}

/// The most of a resource that is free, or only held, on any node that has a possible victim and that `counts` accepts.
fn most_free_beside_victims(
    state: &State,
    partition_id: PartitionId,
    name: &ResourceName,
    counts: impl Fn(&Name) -> bool,
) -> u128 {
    let (snapshot, mut most) = (state.snapshot(), 0);
    let mut with = |node: NodeView<'_>| {
        let free = RoomChange::all_of(node).free(Held::Free, name);
        if free > most && state.has_possible_victim(node) && counts(&node.name) {
            most = free;
        }
        exact_float(most).unwrap_or(0.0)
    };
    let held = state.holds().nodes().filter_map(|name| snapshot.node_named(name));
    let mut to_beat = held.filter(|node| node.partition() == partition_id).fold(0.0, |_, node| with(node));
    for (node, free) in free_at_most(snapshot, snapshot.partition_nodes(partition_id), name) {
        if free > to_beat
            && let Some(node) = snapshot.node(node)
        {
            to_beat = with(node);
        }
    }
    most
}
