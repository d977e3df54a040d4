//! Who is in a gang, and in what state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bayplan_framework::model::{Name, Uid};
use bayplan_resources::Amount;

use super::successes::Successes;
use crate::api::{GangKind, GangSpec, Membership, Topology};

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
    const COUNT: usize = Self::Kept as usize + 1;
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
}

/// A gang's members, indexed by state and counted by role.
#[derive(Debug, Default)]
pub(crate) struct Members {
    all: BTreeMap<Uid, Member>,
    by_state: [BTreeSet<Uid>; MemberState::COUNT],
    by_role: BTreeMap<Name, [usize; MemberState::COUNT]>,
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
        // One of Volcano's groups may span Jobs that run in turn, and Volcano counts the pods of them all. In one
        // of Kueue's, a pod that failed may be replaced after the others have finished.
        Self { counts_every_success: matches!(kind, GangKind::Volcano | GangKind::Kueue), ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn member(&self, uid: &Uid) -> Option<&Member> {
        self.all.get(uid)
    }

    pub(crate) fn membership(&self, uid: &Uid) -> Option<&Membership> {
        Some(&self.member(uid)?.membership)
    }

    pub(crate) fn uids<'a>(&'a self, states: &'a [MemberState]) -> impl Iterator<Item = &'a Uid> {
        states.iter().flat_map(|state| &self.by_state[*state as usize])
    }

    /// How many members of a role, or of any, are in one of `states`.
    pub(crate) fn count(&self, role: Option<&Name>, states: &[MemberState]) -> usize {
        let count = |state: &MemberState| match role {
            Some(role) => self.by_role.get(role).map_or(0, |counts| counts[*state as usize]),
            None => self.by_state[*state as usize].len(),
        };
        states.iter().map(count).sum()
    }

    /// How many members of a role, or of any, count toward the minimum as they are.
    pub(super) fn present(&self, role: Option<&Name>) -> usize {
        self.count(role, MemberState::WITH_ROOM) + self.credit(role)
    }

    /// How many succeeded members of a role, or of any, count toward the minimum.
    pub(crate) fn credit(&self, role: Option<&Name>) -> usize {
        if self.counts_every_success {
            self.count(role, &[MemberState::Succeeded])
        } else {
            self.successes.credit(role)
        }
    }

    /// The topology that its members ask for. If they differ, one with a required level wins.
    pub(super) fn topology(&self) -> Option<&Topology> {
        let stated = self.topologies.iter().map(|(topology, _)| topology);
        stated.min_by_key(|topology| (topology.required.is_none(), &topology.required, &topology.preferred))
    }

    /// The highest minimums that its members state, if any states some.
    pub(super) fn spec(&self) -> Option<Arc<GangSpec>> {
        self.specs.iter().map(|(spec, _)| Arc::clone(spec)).reduce(|mut merged, other| {
            Arc::make_mut(&mut merged).root.raise_to(&other.root);
            merged
        })
    }

    /// Replaces a member, and returns what it was.
    pub(super) fn set(&mut self, uid: &Uid, member: Option<Member>) -> Option<Member> {
        let former = self.all.remove(uid);
        if let Some(former) = &former {
            self.tally(uid, former, false);
        }
        self.successes.note(uid, former.as_ref(), member.as_ref());
        if let Some(member) = member {
            self.tally(uid, &member, true);
            self.all.insert(uid.clone(), member);
        }
        former
    }

    /// Recomputes which of the succeeded members count toward the minimum.
    pub(super) fn credit_successes(&mut self) {
        self.successes.review(self.count(None, MemberState::PLACED) > 0);
    }

    /// Adds a member to the indexes and counts, or takes it out of them.
    fn tally(&mut self, uid: &Uid, member: &Member, is_added: bool) {
        let Member { membership, state, size } = member;
        let uids = &mut self.by_state[*state as usize];
        _ = if is_added { uids.insert(uid.clone()) } else { uids.remove(uid) };
        let role = membership.role_name();
        let counts = self.by_role.entry(role.clone()).or_default();
        counts[*state as usize] =
            counts[*state as usize].saturating_add_signed(if is_added { 1 } else { -1 });
        if *counts == [0; MemberState::COUNT] {
            self.by_role.remove(&role);
        }
        if let Some(size) = size {
            let total =
                if MemberState::READY.contains(state) { &mut self.ready_size } else { &mut self.taken };
            if is_added { *total += &**size } else { total.saturating_sub_assign(size) }
        }
        if MemberState::LIVE.contains(state) {
            membership.spec.iter().for_each(|spec| count_choice(&mut self.specs, spec, is_added));
            if membership.topology != Topology::default() {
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
