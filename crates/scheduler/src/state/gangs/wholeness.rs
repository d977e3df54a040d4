//! Whether a gang, or a part of one, has its minimum, and what it can lose.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::Gang;
use super::members::MemberState;
use super::parts::{PartId, PartName, PartTree};
use crate::api::{DisruptionMode, GangTimeout};

/// How many members count toward each part.
pub(super) trait Counts: Fn(PartId) -> usize {}

impl<F: Fn(PartId) -> usize> Counts for F {}

impl PartTree {
    pub(super) fn is_whole(&self, id: PartId, has: &impl Counts) -> bool {
        let part = &self[id];
        has(id) >= part.min_members()
            && match part.min_parts() {
                None => part.children().all(|child| self.is_whole(child, has)),
                Some(least) => self.whole_children(id, has).take(least).count() == least,
            }
    }

    /// Those that count toward a minimum of parts.
    pub(super) fn whole_children(&self, id: PartId, has: &impl Counts) -> impl Iterator<Item = PartId> {
        self[id].children().filter(|child| has(*child) > 0 && self.is_whole(*child, has))
    }

    /// The fewest more members that could make a part whole.
    pub(super) fn missing(&self, id: PartId, has: &impl Counts) -> usize {
        let part = &self[id];
        let of_parts = match part.min_parts() {
            None => part.children().map(|child| self.missing(child, has)).sum(),
            Some(0) => 0,
            Some(least) => {
                let of_child = |child| self.missing(child, has).max(usize::from(has(child) == 0));
                let mut missing: Vec<_> = part.children().map(of_child).collect();
                missing.sort_unstable();
                missing.into_iter().take(least).sum()
            }
        };
        of_parts.max(part.min_members().saturating_sub(has(id)))
    }

    /// What a part that is not whole has too few of, as in "2 of the 4 members of the role worker".
    pub(super) fn describe_lack(&self, id: PartId, has: &impl Counts) -> String {
        let part = &self[id];
        let place = match part.name() {
            None => String::new(),
            Some(PartName::Named(role)) if role.is_empty() => " with no role".to_owned(),
            Some(PartName::Named(role)) if part.children().next().is_none() => format!(" of the role {role}"),
            Some(name) => format!(" in its {name}"),
        };
        let (whole, least) = (self.whole_children(id, has).count(), part.min_parts());
        match least {
            None if let Some(child) = part.children().find(|child| !self.is_whole(*child, has)) => {
                self.describe_lack(child, has)
            }
            Some(least) if whole < least => format!("{whole} of the {least} whole parts{place}"),
            _ if has(id) >= part.min_members() => {
                format!("too few whole parts for the {} members{place}", part.min_members())
            }
            _ => format!("{} of the {} members{place}", has(id), part.min_members()),
        }
    }
}

/// Members that a plan or a choice adds to each part, or takes from it. Each counts for the parts above its own too.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally(HashMap<PartId, usize>);

impl Tally {
    pub(super) fn add(&mut self, tree: &PartTree, id: PartId, count: usize) {
        tree.lineage(id).for_each(|id| *self.0.entry(id).or_default() += count);
    }

    pub(super) fn remove(&mut self, tree: &PartTree, id: PartId) {
        tree.lineage(id).for_each(|id| _ = self.0.entry(id).and_modify(|count| *count -= 1));
    }

    pub(super) fn of(&self, id: PartId) -> usize {
        self.0.get(&id).copied().unwrap_or(0)
    }

    /// The parts that have any, in no particular order.
    pub(super) fn parts(&self) -> impl Iterator<Item = PartId> {
        self.0.iter().filter(|(_, count)| **count > 0).map(|(id, _)| *id)
    }
}

impl Gang {
    /// Whether it has its minimum, counting the room that is held for members.
    pub(crate) fn is_whole(&self) -> bool {
        !self.has_minimums() || self.parts().is_whole(PartId::ROOT, &|id| self.members.present(id))
    }

    /// Whether the gang, or a part of it that has these members, is below a minimum that they have to make up together.
    pub(crate) fn is_short_around(&self, part: PartId) -> bool {
        let is_short = |id| {
            (self.parts()[id].starts_together() || self.has_templates())
                && !self.parts().is_whole(id, &|id| self.members.present(id))
        };
        self.has_minimums() && self.parts().lineage(part).any(is_short)
    }

    /// Whether the members of a part may stay after others were evicted, of a set that was to go whole.
    pub(crate) fn may_keep_running(&self, part: PartId) -> bool {
        let goes_whole = |id| self.parts()[id].disruption_mode() == DisruptionMode::All;
        self.is_whole() && !self.is_short_around(part) && !self.parts().lineage(part).any(goes_whole)
    }

    /// Whether it can do without members of these parts: it stays whole, and each part stays whole or goes whole.
    pub(crate) fn can_spare(&self, lost: impl IntoIterator<Item = PartId>) -> bool {
        let lost = self.tally_of(lost);
        !self.has_minimums() || lost.parts().chain([PartId::ROOT]).all(|id| !self.is_broken_by(id, &lost))
    }

    /// Whether all of it has to go with one member of this part.
    pub(crate) fn is_ended_by(&self, part: PartId) -> bool {
        self.parts_ended_by([part]) == [PartId::ROOT]
    }

    /// The parts that have to go whole if members of these parts are lost. None of them is within another.
    pub(crate) fn parts_ended_by(&self, lost: impl IntoIterator<Item = PartId>) -> Vec<PartId> {
        let (mut lost, mut ended) = (self.tally_of(lost), Vec::new());
        let mut hit: Vec<_> = lost.parts().filter(|_| self.has_minimums()).collect();
        hit.sort_by_cached_key(|id| (Reverse(self.parts().lineage(*id).count()), *id));
        for id in hit {
            if self.is_broken_by(id, &lost) {
                let rest = self.parts()[id].count(MemberState::WITH_ROOM).saturating_sub(lost.of(id));
                lost.add(self.parts(), id, rest);
                ended.retain(|part| !self.parts().is_within(*part, id));
                ended.push(id);
            }
        }
        ended
    }

    /// Whether the rest of a part has to go with the members that are lost. Members that have succeeded make up for no
    /// loss, since those that run may need one another.
    fn is_broken_by(&self, id: PartId, lost: &Tally) -> bool {
        let is_gone = |id: PartId| lost.of(id) >= self.parts()[id].count(MemberState::WITH_ROOM);
        let has = |part: PartId| {
            let is_in_lost_part =
                || self.parts().lineage(part).any(|above| lost.of(above) > 0 && is_gone(above));
            match lost.of(part) {
                0 if !is_in_lost_part() => self.members.present(part),
                0 => 0,
                lost => self.parts()[part].count(MemberState::WITH_ROOM).saturating_sub(lost),
            }
        };
        (id == PartId::ROOT || !is_gone(id))
            && match self.parts()[id].disruption_mode() {
                DisruptionMode::BelowMinimum => !self.parts().is_whole(id, &has),
                DisruptionMode::Single => false,
                DisruptionMode::All => lost.of(id) > 0,
            }
    }

    fn tally_of(&self, parts: impl IntoIterator<Item = PartId>) -> Tally {
        let mut tally = Tally::default();
        parts.into_iter().for_each(|id| tally.add(self.parts(), id, 1));
        tally
    }

    /// Whether any minimum binds it.
    pub(super) fn has_minimums(&self) -> bool {
        self.spec().is_some() && self.run.timed_out != Some(GangTimeout::Soft)
    }
}
