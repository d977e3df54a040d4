//! When entitlements are recomputed.
//!
//! A change of demand gives its queue a new part at its parent's present water level, at once. Only if that part
//! differs is the parent's supply divided again: at once in a small tree, and in a large one after as many changes
//! as it has queues, or a tenth of a second.
//!
//! A partition whose work wants different nodes is divided as a whole, which costs more. So a start, which only moves
//! demand to one class, never causes a division at once, and in a large tree enough changes must pay for one.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use bayplan_framework::snapshot::PartitionId;
use bayplan_resources::Amount;

use super::{QueueId, Queues};
use crate::state::changes::AccountChange;
use crate::state::pacing::pause_for_each;

/// A queue with no more below it than this is divided again after every change.
const SMALL_TREE: usize = 32;

/// How long an entitlement in a large tree may stay out of date.
const LAG: Duration = Duration::from_millis(100);
/// A costly division by class waits this long for each of its steps, so that it takes about a thousandth of the time.
const LAG_PER_STEP: Duration = Duration::from_micros(10);
const LONGEST_LAG: Duration = Duration::from_secs(2);

/// Each change pays for so many steps of a division by class, which is about a tenth of what a decision costs.
const STEPS_PER_CHANGE: usize = 100;

/// How a partition is divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// All its work is on the same nodes, or wants them. Each parent divides its supply by itself.
    ByParent,
    /// It is divided as a whole. The last division took so many steps.
    ByClass { steps: usize },
}

/// The recomputation that is outstanding.
#[derive(Debug, Default)]
pub(super) struct Upkeep {
    /// The queues whose demand has changed, and has yet to be passed to their parents.
    unpropagated: Vec<QueueId>,
    /// The queues whose children are to be divided again, by depth.
    stale: BTreeSet<(usize, QueueId)>,
    /// Those of them that cannot wait.
    urgent: BTreeSet<(usize, QueueId)>,
    /// When all stale queues become urgent.
    due: Option<SystemTime>,
    /// The queues whose figures by flavor have yet to be passed to the shared objects.
    unpublished: BTreeSet<QueueId>,
}

impl Queues {
    /// Updates the entitlements that are urgent, or have lagged for long enough.
    pub(in crate::state) fn refresh(&mut self) {
        self.propagate_demands();
        if self.upkeep.due.is_some_and(|due| due <= self.now) {
            self.make_all_urgent();
        }
        while let Some(key) = self.upkeep.urgent.pop_first() {
            self.upkeep.stale.remove(&key);
            let Some(queue) = self.get(key.1) else { continue };
            match self[queue.partition_id].method {
                Method::ByParent => self.divide_among_children(key.1),
                Method::ByClass { .. } if queue.parent.is_none() => self.divide_by_class(queue.partition_id),
                Method::ByClass { .. } => {}
            }
        }
        while let Some(id) = self.upkeep.unpublished.pop_first() {
            if let Some(queue_info) = self.get(id) {
                queue_info.queue.set_flavors(self.flavor_reports(id));
            }
        }
        self.upkeep.due =
            (!self.upkeep.stale.is_empty()).then(|| self.upkeep.due.unwrap_or_else(|| self.now + self.lag()));
    }

    fn lag(&self) -> Duration {
        let steps = self
            .partitions()
            .map(|(_, tree)| if let Method::ByClass { steps } = tree.method { steps } else { 0 });
        pause_for_each(LAG_PER_STEP, steps.sum()).clamp(LAG, LONGEST_LAG)
    }

    /// Updates every entitlement that is out of date.
    pub(in crate::state) fn refresh_fully(&mut self) {
        self.propagate_demands();
        while !self.upkeep.stale.is_empty() {
            self.make_all_urgent();
            self.refresh();
        }
    }

    pub(crate) fn next_refresh(&self) -> Option<SystemTime> {
        self.upkeep.due
    }

    /// Decides how a partition is to be divided. Returns its supply, unless that goes by class.
    pub(super) fn choose_method(&mut self, partition_id: PartitionId) -> Option<Amount> {
        let tree = &self[partition_id];
        let only = tree.only_wanted_class().filter(|_| self.flavors.is_empty() && !self.fairness.is_on());
        let supply = only.map(|only| tree.capacity.usable_on(|class| class.alone() == only));
        if only.is_some() != (tree.method == Method::ByParent) {
            self[partition_id].contested.clear();
            self[partition_id].method =
                if only.is_some() { Method::ByParent } else { Method::ByClass { steps: 0 } };
            for id in self[partition_id].paths.values().copied().collect::<Vec<_>>() {
                self.note_stale(id, usize::MAX);
            }
        }
        supply
    }

    /// Notes that a partition's node classes, or their capacities, have changed.
    pub(in crate::state) fn note_new_classes(&mut self, partition_id: PartitionId) {
        let root = self[partition_id].root;
        self.note_demand(root);
        self.busy_shares.clear();
        if self[partition_id].method != Method::ByParent {
            self.note_stale(root, 1);
        }
    }

    /// Notes that some demand has come, gone, or moved to other node classes.
    pub(super) fn note_moved_demand(&mut self, partition_id: PartitionId) {
        let root = self[partition_id].root;
        let Method::ByClass { steps } = self[partition_id].method else { return };
        let shares = &mut self[root].shares;
        if shares.weighted_descendants > 0 {
            shares.backlog = shares.backlog.saturating_add(1);
            if shares.backlog >= steps / STEPS_PER_CHANGE {
                self.upkeep.urgent.insert((0, root));
            }
            self.upkeep.stale.insert((0, root));
        }
    }

    pub(super) fn note_flavor_change(&mut self, id: QueueId) {
        if !self.flavors.is_empty() {
            self.upkeep.unpublished.insert(id);
        }
    }

    fn make_all_urgent(&mut self) {
        self.upkeep.urgent.clone_from(&self.upkeep.stale);
        self.upkeep.due = None;
    }

    /// Has everything divided again at the next refresh.
    pub(super) fn mark_all_stale(&mut self) {
        for id in self.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            self.note_demand(id);
            self.note_stale(id, usize::MAX);
        }
        self.account_changes.push(AccountChange::AllMoved);
    }

    /// Adds a queue that is new, or has new settings, to its ancestors' counts, and sets its entitlement.
    pub(super) fn count_in(&mut self, id: QueueId) {
        self.count(id, 1);
        self.note_demand(id);
        self.forget_division(id);
        self.upkeep.unpublished.insert(id);
        self.update_entitlement(id, &self.part_at_level(id, &self[id].shares.want));
    }

    /// Undoes [`count_in`](Self::count_in).
    pub(super) fn count_out(&mut self, id: QueueId) {
        self.count(id, -1);
    }

    fn count(&mut self, id: QueueId, change: isize) {
        self.busy_shares.clear();
        self.account_changes.push(AccountChange::RoomLimitMoved);
        let (is_weighted, mut next) = (self[id].weight().is_some(), self[id].parent);
        if let Some(parent) = next {
            self.note_stale(parent, 1);
        }
        while let Some(ancestor) = next {
            let shares = &mut self[ancestor].shares;
            shares.descendants = shares.descendants.saturating_add_signed(change);
            let weighted = shares.weighted_descendants;
            shares.weighted_descendants = weighted.saturating_add_signed(change * isize::from(is_weighted));
            next = self[ancestor].parent;
            // This is its first weighted descendant, so its supply has not been computed so far.
            next.filter(|_| is_weighted && weighted == 0)
                .into_iter()
                .for_each(|id| self.note_stale(id, usize::MAX));
        }
    }

    /// Takes the want of a queue that is about to go from its parent's demand.
    pub(super) fn withdraw_want(&mut self, id: QueueId) {
        let want = std::mem::take(&mut self[id].shares.want);
        if let Some(parent) = self[id].parent {
            self[parent].shares.demand.saturating_sub_assign(&want);
            self.note_demand(parent);
        }
    }

    pub(super) fn note_demand(&mut self, id: QueueId) {
        let unpropagated = &mut self[id].shares.unpropagated;
        *unpropagated += 1;
        if *unpropagated == 1 {
            self.upkeep.unpropagated.push(id);
        }
    }

    /// Notes that a queue's supply has to be divided again. `changes` adds to its backlog.
    pub(super) fn note_stale(&mut self, id: QueueId, changes: usize) {
        let tree = &self[self[id].partition_id];
        let (id, enough) = match tree.method {
            Method::ByParent => (id, self[id].shares.descendants),
            Method::ByClass { steps } => (tree.root, steps / STEPS_PER_CHANGE),
        };
        let key = (self[id].path().depth(), id);
        let shares = &mut self[id].shares;
        shares.backlog = shares.backlog.saturating_add(changes);
        if shares.descendants <= SMALL_TREE || shares.backlog >= enough {
            self.upkeep.urgent.insert(key);
        }
        self.upkeep.stale.insert(key);
    }

    /// Passes the changes of demand up the trees.
    pub(super) fn propagate_demands(&mut self) {
        while let Some(leaf) = self.upkeep.unpropagated.pop() {
            let Some(queue_info) = self.all.get_mut(leaf.0) else { continue };
            let (changes, mut id) = (std::mem::take(&mut queue_info.shares.unpropagated), leaf);
            if queue_info.parent.is_none() {
                self.update_root_supply(leaf, changes);
            }
            while let Some(parent) = self.pass_up(id, changes) {
                id = parent;
            }
        }
    }

    /// Adds a change in a queue's want to its parent's demand. Returns the parent if there was a change.
    fn pass_up(&mut self, id: QueueId, changes: usize) -> Option<QueueId> {
        let (queue_info, parent) = (&self[id], self[id].parent?);
        let want = Some(
            queue_info.settings.max.cap(&queue_info.shares.demand).max_each(&queue_info.settings.reserved),
        )
        .filter(|want| *want != queue_info.shares.want)?;
        if want.iter().len() != queue_info.shares.want.iter().len() {
            self.account_changes.extend([id, parent].map(AccountChange::QueueMoved));
        }
        let demand = &mut self[parent].shares.demand;
        *demand += &want;
        let former = std::mem::replace(&mut self[id].shares.want, want);
        self[parent].shares.demand.saturating_sub_assign(&former);
        if self[parent].shares.weighted_descendants == 0 {
            return Some(parent);
        }
        if self[self[id].partition_id].method == Method::ByParent {
            let part = self.part_at_level(id, &self[id].shares.want);
            // A queue that gets all that it wants, or did, changes who gets the units that do not divide evenly.
            let is_satisfied = (self[id].shares.want.changes_since(&former))
                .any(|(name, units)| part.get(name) == Some(units.min(former.get(name))));
            if is_satisfied || part != self.part_at_level(id, &former) {
                self.update_entitlement(id, &part);
                self.note_stale(parent, changes);
                if self[id].weight().is_some() {
                    self.set_supply(id, self[id].shares.entitled.bounds(), changes);
                }
            }
        } else {
            self.update_entitlement(id, &self.estimate_part(id, &former));
            // The changes have been counted as they came.
            self.note_stale(parent, 0);
        }
        Some(parent)
    }
}
