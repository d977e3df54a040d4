//! When entitlements are worked out again.
//!
//! A change of demand gives its queue a new part at its parent's present water level, at once. Only if that
//! part differs are the siblings divided again: at once in a small tree, and in a large one after enough
//! changes to pay for it, or a tenth of a second.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::{QueueId, Queues};
use crate::state::changes::AccountChange;

/// A queue with no more below it than this is divided again after every change.
const SMALL_TREE: usize = 32;

const LONGEST_LAG: Duration = Duration::from_millis(100);

/// The work that changes have left.
#[derive(Debug, Default)]
pub(super) struct Upkeep {
    unpropagated: Vec<QueueId>,
    /// The queues whose children are to be divided again, by depth.
    stale: BTreeSet<(usize, QueueId)>,
    /// Those of them that cannot wait.
    urgent: BTreeSet<(usize, QueueId)>,
    due: Option<SystemTime>,
}

impl Queues {
    /// Brings the entitlements up to date, as far as that is due.
    pub(crate) fn refresh(&mut self) {
        self.propagate_demands();
        if self.upkeep.due.is_some_and(|due| due <= self.now) {
            self.hurry();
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

    /// Brings the entitlements up to date, all of them.
    pub(crate) fn refresh_fully(&mut self) {
        self.propagate_demands();
        while !self.upkeep.stale.is_empty() {
            self.hurry();
            self.refresh();
        }
    }

    pub(crate) fn next_refresh(&self) -> Option<SystemTime> {
        self.upkeep.due
    }

    fn hurry(&mut self) {
        self.upkeep.urgent.clone_from(&self.upkeep.stale);
        self.upkeep.due = None;
    }

    /// Has everything divided again at the next refresh.
    pub(super) fn reconsider_all(&mut self) {
        for id in self.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            self.note_demand(id);
            self.note_stale(id, usize::MAX);
        }
        self.account_changes.push(AccountChange::AllMoved);
    }

    /// Takes note of a queue that was made or has new settings.
    pub(super) fn count_in(&mut self, id: QueueId) {
        self.count(id, 1);
        self.note_demand(id);
        self.entitle(id, &self.part_at_level(id, &self[id].shares.want));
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
            // Until now nobody needed to know what this one has to give.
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

    pub(super) fn note_stale(&mut self, id: QueueId, changes: usize) {
        let key = (self[id].path().depth(), id);
        let shares = &mut self[id].shares;
        shares.backlog = shares.backlog.saturating_add(changes);
        if shares.descendants <= SMALL_TREE || shares.backlog >= shares.descendants {
            self.upkeep.urgent.insert(key);
        }
        self.upkeep.stale.insert(key);
    }

    pub(super) fn propagate_demands(&mut self) {
        while let Some(leaf) = self.upkeep.unpropagated.pop() {
            let Some(info) = self.all.get_mut(leaf.0) else { continue };
            let (changes, mut id) = (std::mem::take(&mut info.shares.unpropagated), leaf);
            if info.parent.is_none() {
                self.measure(leaf, changes);
            }
            while let Some(parent) = self.pass_up(id, changes) {
                id = parent;
            }
        }
    }

    /// Tells a queue's parent of its want. Returns the parent if that was news.
    fn pass_up(&mut self, id: QueueId, changes: usize) -> Option<QueueId> {
        let (info, parent) = (&self[id], self[id].parent?);
        let want =
            Some(info.settings.max.cap(&info.shares.demand)).filter(|want| *want != info.shares.want)?;
        if want.iter().len() != info.shares.want.iter().len() {
            self.account_changes.extend([id, parent].map(AccountChange::QueueMoved));
        }
        let demand = &mut self[parent].shares.demand;
        *demand += &want;
        let former = std::mem::replace(&mut self[id].shares.want, want);
        self[parent].shares.demand.saturating_sub_assign(&former);
        if self[parent].shares.weighted_descendants > 0 {
            let part = self.part_at_level(id, &self[id].shares.want);
            // One that gets all that it wants, or did, changes who gets the units that do not divide.
            let is_at_brim = (self[id].shares.want.changes_since(&former))
                .any(|(name, units)| part.get(name) == Some(units.min(former.get(name))));
            if is_at_brim || part != self.part_at_level(id, &former) {
                self.entitle(id, &part);
                self.note_stale(parent, changes);
                if self[id].weight().is_some() {
                    self.set_supply(id, self[id].shares.entitled.bounds(), changes);
                }
            }
        }
        Some(parent)
    }
}
