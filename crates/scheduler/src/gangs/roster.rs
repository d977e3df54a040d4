//! Who is in a gang, and in what state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bayplan_framework::model::{Name, Uid};
use bayplan_resources::Amount;

use super::{GangSpec, Membership, Topology};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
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

impl State {
    const COUNT: usize = Self::Kept as usize + 1;
    /// The members that are on nodes and are to stay there.
    pub(crate) const PLACED: &[Self] = &[Self::Assumed, Self::Bound];
    /// Those that count toward the minimum without a trial.
    pub(crate) const SEATED: &[Self] = &[Self::Assumed, Self::Bound, Self::Held, Self::Kept];
    /// Those that a trial may place.
    pub(crate) const READY: &[Self] = &[Self::Waiting, Self::Vacant];
    /// The real pods that have not ended.
    pub(super) const LIVE: &[Self] = &[Self::Gated, Self::Waiting, Self::Held, Self::Assumed, Self::Bound];
    pub(super) const STAND_INS: &[Self] = &[Self::Vacant, Self::Kept];
}

#[derive(Debug)]
pub(super) struct Member {
    pub(super) membership: Arc<Membership>,
    pub(super) state: State,
    /// What it takes, while it is [seated](State::SEATED).
    pub(super) size: Option<Arc<Amount>>,
}

#[derive(Debug, Default)]
pub(crate) struct Roster {
    members: BTreeMap<Uid, Member>,
    by_state: [BTreeSet<Uid>; State::COUNT],
    by_role: BTreeMap<Name, [usize; State::COUNT]>,
    /// What the live members say of the gang, and how many say it.
    specs: Vec<(Arc<GangSpec>, usize)>,
    topologies: Vec<(Topology, usize)>,
    /// What the seated members take.
    pub(super) taken: Amount,

    /// The controllers of the members that have been on nodes since the gang last had none there, and those of
    /// these members that have succeeded.
    controllers: BTreeSet<Uid>,
    finished: BTreeSet<Uid>,
    /// The members that have succeeded and count toward the minimum, by role.
    credited: BTreeMap<Option<Name>, usize>,
}

impl Roster {
    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn member(&self, uid: &Uid) -> Option<&Member> {
        self.members.get(uid)
    }

    pub(crate) fn uids<'a>(&'a self, states: &'a [State]) -> impl Iterator<Item = &'a Uid> {
        states.iter().flat_map(|state| &self.by_state[*state as usize])
    }

    /// How many members of a role, or of any, are in one of `states`.
    pub(crate) fn count(&self, role: Option<&Name>, states: &[State]) -> usize {
        let count = |state: &State| match role {
            Some(role) => self.by_role.get(role).map_or(0, |counts| counts[*state as usize]),
            None => self.by_state[*state as usize].len(),
        };
        states.iter().map(count).sum()
    }

    /// How many members of a role, or of any, count toward the minimum as they are.
    pub(super) fn present(&self, role: Option<&Name>) -> usize {
        self.count(role, State::SEATED) + self.credit(role)
    }

    pub(super) fn credit(&self, role: Option<&Name>) -> usize {
        self.credited
            .iter()
            .filter(|(own, _)| role.is_none() || own.as_ref() == role)
            .map(|(_, count)| count)
            .sum()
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
        let former = self.members.remove(uid);
        if let Some(former) = &former {
            self.tally(uid, former, false);
        }
        let was_placed = former.as_ref().is_some_and(|former| State::PLACED.contains(&former.state));
        if let Some(member) = member {
            self.tally(uid, &member, true);
            if State::PLACED.contains(&member.state) {
                self.controllers.extend(member.membership.controller.clone());
            } else if was_placed && member.state == State::Succeeded {
                self.finished.insert(uid.clone());
            }
            self.members.insert(uid.clone(), member);
        } else {
            self.finished.remove(uid);
        }
        former
    }

    /// Works out which of the members that have succeeded count. One does if a waiting member has its controller,
    /// so that a Job's last wave starts; or if it ran beside those that run now, and no stranger waits.
    pub(super) fn credit_successes(&mut self) {
        self.credited.clear();
        if self.count(None, State::PLACED) == 0 {
            self.controllers.clear();
            self.finished.clear();
        }
        if self.count(None, &[State::Succeeded]) == 0 {
            return;
        }
        let controller = |uid: &Uid| self.members[uid].membership.controller.as_ref();
        let waiting: BTreeSet<_> = self.uids(&[State::Waiting, State::Held]).filter_map(controller).collect();
        let is_same_run = waiting.iter().all(|controller| self.controllers.contains(*controller));
        let counts = |uid: &&Uid| match controller(uid) {
            Some(controller) if waiting.contains(controller) => true,
            controller => {
                is_same_run
                    && (self.finished.contains(*uid)
                        || controller.is_some_and(|own| self.controllers.contains(own)))
            }
        };
        let mut credited = BTreeMap::new();
        for uid in self.uids(&[State::Succeeded]).filter(counts) {
            *credited.entry(self.members[uid].membership.role.clone()).or_default() += 1;
        }
        self.credited = credited;
    }

    fn tally(&mut self, uid: &Uid, member: &Member, is_entry: bool) {
        let Member { membership, state, size } = member;
        let uids = &mut self.by_state[*state as usize];
        _ = if is_entry { uids.insert(uid.clone()) } else { uids.remove(uid) };
        if let Some(role) = &membership.role {
            let counts = self.by_role.entry(role.clone()).or_default();
            counts[*state as usize] =
                counts[*state as usize].saturating_add_signed(if is_entry { 1 } else { -1 });
            if *counts == [0; State::COUNT] {
                self.by_role.remove(role);
            }
        }
        if let Some(size) = size {
            if is_entry { self.taken += &**size } else { self.taken.saturating_sub_assign(size) }
        }
        if State::LIVE.contains(state) {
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
