//! Who is in a gang, and in what state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bayplan_framework::model::{Labels, Name, Uid};
use bayplan_resources::Amount;

use super::parts::{PartId, PartTree, path_of};
use super::successes::Successes;
use crate::api::{GangKind, GangSpec, Membership, Part, Rank, Topology};

/// Where a gang's member is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MemberState {
    /// It may not be tried yet.
    Gated,
    /// It may be tried.
    Waiting,
    /// It waits, and room is held for it.
    Held,
    Assumed,
    Bound,
    /// It is terminating.
    Leaving,
    Succeeded,
    Failed,
    /// A stand-in that has no room yet.
    Vacant,
    /// A stand-in for which room is held.
    Kept,
}

impl MemberState {
    pub(super) const COUNT: usize = Self::Kept as usize + 1;
    /// The members that are on nodes and are to stay there.
    pub(crate) const PLACED: &[Self] = &[Self::Assumed, Self::Bound];
    /// The members that count toward the minimum without being scheduled.
    pub(crate) const WITH_ROOM: &[Self] = &[Self::Assumed, Self::Bound, Self::Held, Self::Kept];
    /// The members that the next attempt may place.
    pub(crate) const READY: &[Self] = &[Self::Waiting, Self::Vacant];
    /// The real pods that have not ended.
    pub(crate) const LIVE: &[Self] = &[Self::Gated, Self::Waiting, Self::Held, Self::Assumed, Self::Bound];
    pub(crate) const STAND_INS: &[Self] = &[Self::Vacant, Self::Kept];
}

/// One pod of a gang.
#[derive(Debug)]
pub(crate) struct Member {
    pub(super) membership: Arc<Membership>,
    pub(super) state: MemberState,
    /// Its size, while it [has room](MemberState::WITH_ROOM) or is [ready](MemberState::READY).
    pub(super) size: Option<Arc<Amount>>,
    /// The name of its part. For a member of a nested gang, that is the gang's name.
    pub(super) role: Name,
    pub(super) labels: Labels,
}

/// A gang's members, indexed by part and by state.
#[derive(Debug)]
pub(crate) struct Members {
    all: BTreeMap<Uid, (Member, PartId)>,
    /// What `parts` is made from.
    spec: Arc<GangSpec>,
    parts: PartTree,
    /// The members that have a rank and room.
    ranked: BTreeSet<(Rank, Uid)>,
    /// The specs that live members state, each with how many state it.
    specs: Vec<(Arc<GangSpec>, usize)>,
    /// The same for topologies.
    topologies: Vec<(Topology, usize)>,
    /// The total size of the members that have room.
    pub(super) taken: Amount,
    /// The total size of the members that are ready.
    pub(super) ready_size: Amount,
    successes: Successes,
    /// Whether every member that has succeeded counts toward the minimum, or only those that `successes` picks.
    counts_every_success: bool,
}

impl Members {
    pub(super) fn new(kind: GangKind) -> Self {
        Self {
            all: BTreeMap::new(),
            spec: Arc::default(),
            parts: PartTree::new(&Part::default()),
            ranked: BTreeSet::new(),
            specs: Vec::new(),
            topologies: Vec::new(),
            taken: Amount::new(),
            ready_size: Amount::new(),
            successes: Successes::default(),
            // One of Volcano's groups may span Jobs that run in turn, and Volcano counts the pods of them all. In one
            // of Kueue's, a pod that failed may be replaced after the others have finished.
            counts_every_success: matches!(kind, GangKind::Volcano | GangKind::Kueue),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn parts(&self) -> &PartTree {
        &self.parts
    }

    pub(super) fn member(&self, uid: &Uid) -> Option<&Member> {
        self.all.get(uid).map(|(member, _)| member)
    }

    pub(crate) fn membership(&self, uid: &Uid) -> Option<&Membership> {
        Some(&self.member(uid)?.membership)
    }

    /// The narrowest part that a member is in.
    pub(crate) fn part_of(&self, uid: &Uid) -> PartId {
        self.all.get(uid).map_or(PartId::ROOT, |(_, part)| *part)
    }

    /// The same, segments apart.
    pub(crate) fn declared_part_of(&self, uid: &Uid) -> PartId {
        self.parts.declared_part(self.part_of(uid))
    }

    /// The narrowest part that exists, of those that such a member would be in.
    pub(super) fn part_for(&self, membership: &Membership, role: &Name, labels: &Labels) -> PartId {
        self.parts.find(&path_of(&self.spec.root, membership, role, labels))
    }

    pub(crate) fn uids<'a>(&'a self, states: &'a [MemberState]) -> impl Iterator<Item = &'a Uid> {
        self.parts[PartId::ROOT].uids(states)
    }

    pub(super) fn all_uids(&self) -> impl Iterator<Item = &Uid> {
        self.all.keys()
    }

    /// How many members are in one of `states`.
    pub(crate) fn count(&self, states: &[MemberState]) -> usize {
        self.count_in(PartId::ROOT, states)
    }

    /// The same for a part.
    pub(crate) fn count_in(&self, part: PartId, states: &[MemberState]) -> usize {
        self.parts[part].count(states)
    }

    /// How many members count toward a part's minimum as they are.
    pub(super) fn present(&self, part: PartId) -> usize {
        self.parts[part].count(MemberState::WITH_ROOM) + self.credit(part)
    }

    /// How many succeeded members count toward a part's minimum.
    pub(crate) fn credit(&self, part: PartId) -> usize {
        if self.counts_every_success {
            self.parts[part].count(&[MemberState::Succeeded])
        } else {
            self.successes.credit(part)
        }
    }

    /// The members with room that are next below and next above a rank.
    pub(crate) fn neighbours_of(&self, rank: &Rank) -> impl Iterator<Item = &Uid> {
        let key = (rank.clone(), Uid::from(""));
        let below = self.ranked.range(..&key).next_back();
        below.into_iter().chain(self.ranked.range(&key..).next()).map(|(_, uid)| uid)
    }

    /// The topology that its members ask for. If they differ, one with a required level wins.
    pub(super) fn topology(&self) -> Option<&Topology> {
        let stated = self.topologies.iter().map(|(topology, _)| topology);
        stated.min_by_key(|topology| (topology.required.is_none(), *topology))
    }

    /// The highest minimums that its members state, if any states some.
    pub(super) fn stated_spec(&self) -> Option<Arc<GangSpec>> {
        self.specs.iter().map(|(spec, _)| Arc::clone(spec)).reduce(|mut merged, other| {
            Arc::make_mut(&mut merged).root.raise_to(&other.root);
            merged
        })
    }

    /// Divides the members as `spec` says.
    pub(super) fn divide(&mut self, spec: Arc<GangSpec>) {
        let mut all = std::mem::take(&mut self.all);
        for (uid, (member, part)) in &all {
            self.tally(uid, member, *part, false);
        }
        (self.parts, self.spec) = (PartTree::new(&spec.root), spec);
        for (uid, (member, part)) in &mut all {
            *part = self.open_part_for(member);
            self.tally(uid, member, *part, true);
        }
        self.all = all;
    }

    /// Replaces a member, and returns what it was and the part that it was in. That part may be gone.
    pub(super) fn set(&mut self, uid: &Uid, member: Option<Member>) -> Option<(Member, PartId)> {
        let former = self.all.remove(uid);
        if let Some((former, part)) = &former {
            self.tally(uid, former, *part, false);
        }
        self.successes.note(uid, former.as_ref().map(|(former, _)| former), member.as_ref());
        if let Some(member) = member {
            let unmoved = former.as_ref().filter(|(former, _)| {
                (&former.membership, &former.role, &former.labels)
                    == (&member.membership, &member.role, &member.labels)
            });
            let part = unmoved.map_or_else(|| self.open_part_for(&member), |(_, part)| *part);
            self.tally(uid, &member, part, true);
            self.all.insert(uid.clone(), (member, part));
        }
        former.inspect(|(_, part)| self.parts.prune(*part))
    }

    /// Recomputes which of the succeeded members count toward the minimum.
    pub(super) fn credit_successes(&mut self) {
        let part_of = |uid: &Uid| self.all.get(uid).map(|(_, part)| *part);
        self.successes.review(&self.parts, part_of);
    }

    fn open_part_for(&mut self, Member { membership, role, labels, .. }: &Member) -> PartId {
        self.parts.open(path_of(&self.spec.root, membership, role, labels))
    }

    /// Adds a member to the indexes and counts, or takes it out of them.
    fn tally(&mut self, uid: &Uid, member: &Member, part: PartId, is_added: bool) {
        let Member { membership, state, size, .. } = member;
        self.parts.tally(part, uid, *state, is_added);
        self.successes.tally(member, self.parts.declared_part(part), is_added);
        if let Some(rank) = membership.rank.as_ref().filter(|_| MemberState::WITH_ROOM.contains(state)) {
            let key = (rank.clone(), uid.clone());
            _ = if is_added { self.ranked.insert(key) } else { self.ranked.remove(&key) };
        }
        if let Some(size) = size {
            let total =
                if MemberState::READY.contains(state) { &mut self.ready_size } else { &mut self.taken };
            if is_added { *total += &**size } else { total.saturating_sub_assign(size) }
        }
        if MemberState::LIVE.contains(state) {
            membership.spec.iter().for_each(|spec| count_choice(&mut self.specs, spec, is_added));
            if !membership.topology.is_empty() {
                count_choice(&mut self.topologies, &membership.topology, is_added);
            }
        }
    }
}

/// Counts one more member, or one fewer, as stating `choice`.
fn count_choice<T: Clone + PartialEq>(votes: &mut Vec<(T, usize)>, choice: &T, is_added: bool) {
    match votes.iter().position(|(candidate, _)| candidate == choice) {
        Some(position) if is_added => votes[position].1 += 1,
        Some(position) if votes[position].1 > 1 => votes[position].1 -= 1,
        Some(position) => _ = votes.remove(position),
        None => votes.push((choice.clone(), 1)),
    }
}
