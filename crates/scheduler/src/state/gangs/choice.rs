//! Chooses waiting members that make a part of a gang whole, and leave no part within it half started.

use std::collections::BTreeMap;

use super::members::Members;
use super::parts::{PartId, PartTree};
use super::wholeness::Tally;

/// A choice among candidates, which are known by their positions in the order of preference.
pub(super) struct Choice<'a> {
    members: &'a Members,
    candidates: &'a Candidates,
    chosen: Vec<usize>,
    is_chosen: Vec<bool>,
    added: Tally,
}

/// The part of each candidate, and the candidates in or within each part.
pub(super) struct Candidates {
    parts: Vec<PartId>,
    within: BTreeMap<PartId, Vec<usize>>,
}

impl Candidates {
    pub(super) fn new(tree: &PartTree, parts: Vec<PartId>) -> Self {
        let mut within = BTreeMap::<_, Vec<_>>::new();
        for (position, part) in parts.iter().enumerate() {
            tree.lineage(*part).for_each(|part| within.entry(part).or_default().push(position));
        }
        Self { parts, within }
    }

    pub(super) fn within(&self, part: PartId) -> &[usize] {
        self.within.get(&part).map_or(&[], Vec::as_slice)
    }
}

impl<'a> Choice<'a> {
    /// The most preferred candidates that make `part` whole.
    pub(super) fn make(members: &'a Members, candidates: &'a Candidates, part: PartId) -> Option<Vec<usize>> {
        let is_chosen = vec![false; candidates.parts.len()];
        let mut choice = Self { members, candidates, chosen: Vec::new(), is_chosen, added: Tally::default() };
        choice.complete(part, 0).then_some(choice.chosen)
    }

    fn has(&self, part: PartId) -> usize {
        self.members.present(part) + self.added.of(part)
    }

    fn is_whole(&self, part: PartId) -> bool {
        self.members.parts().is_whole(part, &|part| self.has(part))
    }

    /// Makes a part whole, with at least so many members. If that fails, some may have been chosen all the same.
    fn complete(&mut self, id: PartId, least: usize) -> bool {
        let tree = self.members.parts();
        let has_parts = match tree[id].min_parts() {
            None => tree[id].children().all(|child| self.complete(child, 0)),
            Some(count) => self.complete_children(id, count),
        };
        has_parts && self.fill(id, least.max(tree[id].min_members()))
    }

    /// Makes so many children whole. Those that have begun go first, and then those with the most preferred members.
    fn complete_children(&mut self, id: PartId, count: usize) -> bool {
        let mut children: Vec<_> = self.members.parts()[id].children().filter(|_| count > 0).collect();
        children.sort_by_cached_key(|child| {
            let is_begun = self.has(*child) > 0;
            (!(is_begun && self.is_whole(*child)), !is_begun, self.candidates.within(*child).first().copied())
        });
        children.into_iter().filter(|child| self.try_to_complete(*child)).take(count).count() == count
    }

    /// Adds members until the part has so many. A part within it that is not whole is made so, or left out.
    fn fill(&mut self, id: PartId, least: usize) -> bool {
        let (tree, candidates, mut left_out) = (self.members.parts(), self.candidates, Vec::new());
        for position in candidates.within(id).iter().copied() {
            if self.has(id) >= least {
                break;
            }
            let lineage = || tree.lineage(candidates.parts[position]).take_while(|part| *part != id);
            if self.is_chosen[position] || lineage().any(|part| left_out.contains(&part)) {
                continue;
            }
            // Making one part whole may leave out the optional part within it that this member is in.
            while let Some(short) = lineage().filter(|part| !self.is_whole(*part)).last() {
                if self.has(id) >= least || !self.try_to_complete(short) {
                    left_out.push(short);
                    break;
                }
            }
            if !self.is_chosen[position] && self.has(id) < least && lineage().all(|part| self.is_whole(part))
            {
                self.chosen.push(position);
                self.is_chosen[position] = true;
                self.added.add(tree, candidates.parts[position], 1);
            }
        }
        self.has(id) >= least
    }

    /// Makes an optional part whole, or chooses nothing.
    fn try_to_complete(&mut self, id: PartId) -> bool {
        let with_all = |part| self.members.present(part) + self.candidates.within(part).len();
        if with_all(id) == 0 || !self.members.parts().is_whole(id, &with_all) {
            return false;
        }
        let before = self.chosen.len();
        let is_whole = self.complete(id, 1);
        if !is_whole {
            for position in self.chosen.drain(before..) {
                self.is_chosen[position] = false;
                self.added.remove(self.members.parts(), self.candidates.parts[position]);
            }
        }
        is_whole
    }
}
