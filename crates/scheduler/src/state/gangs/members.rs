//! Who is in a gang, and in what state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bayplan_framework::model::{Name, Uid};
use bayplan_resources::Amount;

use super::successes::Successes;
use crate::api::{GangKind, GangSpec, Membership, Topology};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MemberState {
    /// It may not be tried yet.
    Gated,
    Waiting,
    /// It waits, and has room of its own.
    Held,
    Assumed,
    Bound,
    /// It is on its way out.
    Leaving,
    Succeeded,
    Failed,
    /// A stand-in that has no room yet.
    Vacant,
    /// A stand-in that has.
    Kept,
}

impl MemberState {
    const COUNT: usize = Self::Kept as usize + 1;
    /// The members that are on nodes and are to stay there.
    pub(crate) const PLACED: &[Self] = &[Self::Assumed, Self::Bound];
    /// Those that count toward the minimum without a trial.
    pub(crate) const WITH_ROOM: &[Self] = &[Self::Assumed, Self::Bound, Self::Held, Self::Kept];
    /// Those that a trial may place.
    pub(crate) const READY: &[Self] = &[Self::Waiting, Self::Vacant];
    /// The real pods that have not ended.
    pub(crate) const LIVE: &[Self] = &[Self::Gated, Self::Waiting, Self::Held, Self::Assumed, Self::Bound];
    pub(crate) const STAND_INS: &[Self] = &[Self::Vacant, Self::Kept];
}

#[derive(Debug)]
pub(crate) struct Member {
    pub(super) membership: Arc<Membership>,
    pub(super) state: MemberState,
    /// What it takes, while it is [seated](MemberState::WITH_ROOM).
    pub(super) size: Option<Arc<Amount>>,
}

#[derive(Debug, Default)]
pub(crate) struct Members {
    all: BTreeMap<Uid, Member>,
    by_state: [BTreeSet<Uid>; MemberState::COUNT],
    by_role: BTreeMap<Name, [usize; MemberState::COUNT]>,
    /// What the live members say of the gang, and how many say it.
    specs: Vec<(Arc<GangSpec>, usize)>,
    topologies: Vec<(Topology, usize)>,
    /// What the seated members take.
    pub(super) taken: Amount,
    successes: Successes,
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

    pub(crate) fn credit(&self, role: Option<&Name>) -> usize {
        if self.counts_every_success {
            self.count(role, &[MemberState::Succeeded])
        } else {
            self.successes.credit(role)
        }
    }

    pub(super) fn topology(&self) -> Option<&Topology> {
        let wishes = self.topologies.iter().map(|(topology, _)| topology);
        wishes.min_by_key(|own| (own.required.is_none(), &own.required, &own.preferred))
    }

    /// The highest minimums that its members state, if any states some.
    pub(super) fn spec(&self) -> Option<Arc<GangSpec>> {
        self.specs.iter().map(|(spec, _)| Arc::clone(spec)).reduce(|mut merged, other| {
            let own = Arc::make_mut(&mut merged);
            own.min_members = own.min_members.max(other.min_members);
            for (name, role) in &other.roles {
                let own = own.roles.entry(name.clone()).or_insert_with(|| role.clone());
                own.min_members = own.min_members.max(role.min_members);
            }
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

    /// Works out afresh which of the members that have succeeded count toward the minimum.
    pub(super) fn credit_successes(&mut self) {
        self.successes.review(self.count(None, MemberState::PLACED) > 0);
    }

    fn tally(&mut self, uid: &Uid, member: &Member, is_entry: bool) {
        let Member { membership, state, size } = member;
        let uids = &mut self.by_state[*state as usize];
        _ = if is_entry { uids.insert(uid.clone()) } else { uids.remove(uid) };
        let role = membership.role_name();
        let counts = self.by_role.entry(role.clone()).or_default();
        counts[*state as usize] =
            counts[*state as usize].saturating_add_signed(if is_entry { 1 } else { -1 });
        if *counts == [0; MemberState::COUNT] {
            self.by_role.remove(&role);
        }
        if let Some(size) = size {
            if is_entry { self.taken += &**size } else { self.taken.saturating_sub_assign(size) }
        }
        if MemberState::LIVE.contains(state) {
            membership.spec.iter().for_each(|spec| vote(&mut self.specs, spec, is_entry));
            if membership.topology != Topology::default() {
                vote(&mut self.topologies, &membership.topology, is_entry);
            }
        }
    }
}

fn vote<T: Clone + PartialEq>(votes: &mut Vec<(T, usize)>, choice: &T, is_for: bool) {
    match votes.iter().position(|(own, _)| own == choice) {
        Some(position) if is_for => votes[position].1 += 1,
        Some(position) if votes[position].1 > 1 => votes[position].1 -= 1,
        Some(position) => _ = votes.remove(position),
        None => votes.push((choice.clone(), 1)),
    }
}
