//! Which of the members that have succeeded count toward a gang's minimum.
//!
//! A succeeded member counts if a waiting member has the same controller, so that a Job's last few pods can start.
//! It also counts if it ran beside the members that run now, and no member of another controller waits. A Job may
//! keep many thousands of succeeded pods, so they are counted by controller and part.

use std::collections::{BTreeMap, BTreeSet};

use bayplan_framework::model::Uid;

use super::members::{Member, MemberState};

use super::parts::{PartId, PartTree};
use super::wholeness::Tally;

/// The succeeded members of one gang.
#[derive(Debug, Default)]
pub(super) struct Successes {
    /// How many members of each controller and part have succeeded.
    by_controller: BTreeMap<(Uid, PartId), usize>,
    /// How many members of each controller wait.
    waiting: BTreeMap<Uid, usize>,
    /// The controllers of the members that have been on a node since the gang last had none there.
    controllers: BTreeSet<Uid>,
    /// The members with no controller that have succeeded in that time.
    bare: BTreeSet<Uid>,
    /// Those that counted at the last review.
    credited: Tally,
}

impl Successes {
    /// How many of a part counted at the last review.
    pub(super) fn credit(&self, part: PartId) -> usize {
        self.credited.of(part)
    }

    /// Notes that a member has come, changed or gone.
    pub(super) fn note(&mut self, uid: &Uid, old: Option<&Member>, new: Option<&Member>) {
        let Some(new) = new else {
            self.bare.remove(uid);
            return;
        };

        let is_placed = |member: &Member| MemberState::PLACED.contains(&member.state);
        match &new.membership.controller {
            Some(controller) if is_placed(new) => _ = self.controllers.insert(controller.clone()),
            None if new.state == MemberState::Succeeded && old.is_some_and(is_placed) => {
                self.bare.insert(uid.clone());
            }
            _ => {}
        }
    }

    /// Recomputes which members count.
    pub(super) fn review(&mut self, parts: &PartTree, part_of: impl Fn(&Uid) -> Option<PartId>) {
        if parts[PartId::ROOT].count(MemberState::PLACED) == 0 {
            self.controllers.clear();
            self.bare.clear();
        }
        let is_same_run = self.waiting.keys().all(|controller| self.controllers.contains(controller));
        let counts = |controller: &Uid| {
            self.waiting.contains_key(controller) || (is_same_run && self.controllers.contains(controller))
        };
        let controlled = self.by_controller.iter().filter(|((controller, _), _)| counts(controller));
        let bare = self.bare.iter().filter(|_| is_same_run).filter_map(part_of).map(|part| (part, 1));
        self.credited = Tally::default();
        for (part, count) in controlled.map(|((_, part), count)| (*part, *count)).chain(bare) {
            self.credited.add(parts, part, count);
        }
    }

    /// Counts a member of `part`, or no longer.
    pub(super) fn tally(&mut self, Member { membership, state, .. }: &Member, part: PartId, is_added: bool) {
        let change = if is_added { 1 } else { -1 };
        let Some(controller) = &membership.controller else { return };
        match state {
            MemberState::Waiting | MemberState::Held => adjust(&mut self.waiting, controller, change),
            MemberState::Succeeded => {
                adjust(&mut self.by_controller, &(controller.clone(), part), change);
            }
            _ => {}
        }
    }
}

fn adjust<K: Clone + Ord>(counts: &mut BTreeMap<K, usize>, key: &K, change: isize) {
    let count = counts.entry(key.clone()).or_default();
    *count = count.saturating_add_signed(change);
    if *count == 0 {
        counts.remove(key);
    }
}
