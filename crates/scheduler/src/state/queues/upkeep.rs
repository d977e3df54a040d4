//! When entitlements are recomputed.
//!
//! A change of demand gives its queue a new part at its parent's present water level, at once. Only if that part
//! differs is the parent's supply divided again: at once in a small tree, and in a large one after as many changes
//! as it has queues, or a tenth of a second.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::{QueueId, Queues};
use crate::state::changes::AccountChange;

/// A queue with no more below it than this is divided again after every change.
const SMALL_TREE: usize = 32;

/// The longest that an entitlement in a large tree stays out of date.
const LONGEST_LAG: Duration = Duration::from_millis(100);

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
            if self.get(key.1).is_some() {
                self.divide_among_children(key.1);
            }
        }
        let due = self.upkeep.due.unwrap_or(self.now + LONGEST_LAG);
        self.upkeep.due = (!self.upkeep.stale.is_empty()).then_some(due);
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
        self.update_entitlement(id, &self.part_at_level(id, &self[id].shares.want));
    }

    /// Undoes [`count_in`](Self::count_in).
    pub(super) fn count_out(&mut self, id: QueueId) {
        self.count(id, -1);
    }

    fn count(&mut self, id: QueueId, change: isize) {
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
        let key = (self[id].path().depth(), id);
        let shares = &mut self[id].shares;
        shares.backlog = shares.backlog.saturating_add(changes);
        if shares.descendants <= SMALL_TREE || shares.backlog >= shares.descendants {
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
        let want = Some(queue_info.settings.max.cap(&queue_info.shares.demand))
            .filter(|want| *want != queue_info.shares.want)?;
        if want.iter().len() != queue_info.shares.want.iter().len() {
            self.account_changes.extend([id, parent].map(AccountChange::QueueMoved));
        }
        let demand = &mut self[parent].shares.demand;
        *demand += &want;
        let former = std::mem::replace(&mut self[id].shares.want, want);
        self[parent].shares.demand.saturating_sub_assign(&former);
        if self[parent].shares.weighted_descendants > 0 {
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
        }
        Some(parent)
    }
}
