//! Which of the members that have succeeded count toward a gang's minimum.
//!
//! A succeeded member counts if a waiting member has the same controller, so that a Job's last few pods can start.
//! It also counts if it ran beside the members that run now, and no member of another controller waits. A Job may
//! keep many thousands of succeeded pods, so they are counted by controller and role.

use std::collections::{BTreeMap, BTreeSet};

use bayplan_framework::model::{Name, Uid};

use super::members::{Member, MemberState};

type Role = Name;

/// The succeeded members of one gang.
#[derive(Debug, Default)]
pub(super) struct Successes {
    /// How many members of each controller and role have succeeded.
    by_controller: BTreeMap<(Uid, Role), usize>,
    /// How many members of each controller wait.
    waiting: BTreeMap<Uid, usize>,
    /// The controllers of the members that have been on a node since the gang last had none there.
    controllers: BTreeSet<Uid>,
    /// The members with no controller that have succeeded in that time.
    bare: BTreeMap<Uid, Role>,
    /// How many of each role counted at the last review.
    credited: BTreeMap<Role, usize>,
}

impl Successes {
    /// How many of a role, or of any, counted at the last review.
    pub(super) fn credit(&self, role: Option<&Name>) -> usize {
        let credited = self.credited.iter().filter(|(name, _)| role.is_none() || Some(*name) == role);
        credited.map(|(_, count)| count).sum()
    }

    /// Notes that a member has come, changed or gone.
    pub(super) fn note(&mut self, uid: &Uid, old: Option<&Member>, new: Option<&Member>) {
        if let Some(old) = old {
            self.tally(old, -1);
        }
        let Some(new) = new else {
            self.bare.remove(uid);
            return;
        };
        self.tally(new, 1);
        let is_placed = |member: &Member| MemberState::PLACED.contains(&member.state);
        match &new.membership.controller {
            Some(controller) if is_placed(new) => _ = self.controllers.insert(controller.clone()),
            None if new.state == MemberState::Succeeded && old.is_some_and(is_placed) => {
                self.bare.insert(uid.clone(), new.membership.role_name());
            }
            _ => {}
        }
    }

    /// Recomputes which members count. `is_running` if the gang has a member on a node.
    pub(super) fn review(&mut self, is_running: bool) {
        if !is_running {
            self.controllers.clear();
            self.bare.clear();
        }
        let is_same_run = self.waiting.keys().all(|controller| self.controllers.contains(controller));
        let counts = |controller: &Uid| {
            self.waiting.contains_key(controller) || (is_same_run && self.controllers.contains(controller))
        };
        let controlled = self.by_controller.iter().filter(|((controller, _), _)| counts(controller));
        let bare = self.bare.values().filter(|_| is_same_run).map(|role| (role, 1));
        self.credited.clear();
        for (role, count) in controlled.map(|((_, role), count)| (role, *count)).chain(bare) {
            *self.credited.entry(role.clone()).or_default() += count;
        }
    }

    fn tally(&mut self, Member { membership, state, .. }: &Member, change: isize) {
        let Some(controller) = &membership.controller else { return };
        match state {
            MemberState::Waiting | MemberState::Held => adjust(&mut self.waiting, controller, change),
            MemberState::Succeeded => {
                adjust(&mut self.by_controller, &(controller.clone(), membership.role_name()), change);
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
