//! The exact search for the victims of small work.
//!
//! It goes through the nodes in turn. On each it tries every mix of the members that are left, and every least choice of
//! victims that makes room for that mix. The limits come last. It adds up resources, and asks the filters only about a
//! finished plan. Two branches that reach a node with the same members left, and victims of the same kinds, have the same
//! future, so only the less harmful goes on.

mod options;

use std::rc::Rc;
use std::sync::Arc;

use bayplan_framework::snapshot::NodeId;
use bayplan_resources::{Amount, ResourceName};
use foldhash::HashMap;

use self::options::{Lister, MOST_NODES, Place, PlaceKind, VictimOption};
use super::limits::{freed_by, is_under};
use super::planner::Planner;
use super::victim_sets::{Harm, Lack, VictimSet};
use super::{Aim, Area, Plan};
use crate::decide::arrange::{Run, lacking, runs_of};
use crate::decide::decision::STEPS_PER_EFFORT;
use crate::state::{PodId, Work, depends_on_other_pods};

/// Work of up to so many members is searched exactly.
pub(in crate::decide) const MOST_MEMBERS: usize = 8;

/// What one choice of members or of a victim costs.
const STEPS_PER_CHOICE: usize = 30;

/// Once there is a plan, the search for a less harmful one makes only so many more choices.
const CHOICES_TO_IMPROVE: usize = 4000;

/// A plan with less harm than `to_beat`, if one is found.
pub(super) fn search_exactly(
    planner: &mut Planner<'_>,
    work: &Work,
    area: Area<'_>,
    to_beat: Option<Harm>,
) -> Option<Plan> {
    let snapshot = planner.txn.snapshot();
    let nodes = area.layout.whole().as_ref().map_or_else(
        || snapshot.partition_size(work.partition_id),
        bayplan_framework::snapshot::NodeSet::len,
    );
    if (to_beat.is_some() && nodes > MOST_NODES)
        || planner.moves_node_by_node()
        || ((to_beat.is_some() || area.has_plan_elsewhere) && planner.has_searched_long())
    {
        return None;
    }
    let runs = runs_of(&planner.txn, &work.members, area.layout);
    let mut lister = Lister::new(planner, work);
    let limits = lister.limits()?;
    let (mut places, has_all_nodes) = lister.nodes(&runs, area.layout.whole());
    let (scarce, nodes) = (lister.into_scarce(), places.len());
    places.extend(limits);
    planner.findings.is_cut_short |= !has_all_nodes;

    let queues = &planner.txn.ledger().queues;
    let loads = places.iter().flat_map(|place| &place.options).flat_map(|option| &option.set.loads);
    let may_free_own_side = loads
        .into_iter()
        .any(|load| queues.side(work.queue, load.queue).len() + 1 < queues.lineage(work.queue).count());
    // With filters that look at other pods, it makes a difference which nodes the earlier members took.
    let looks_at_others = |Run { shape, .. }: &Run| {
        depends_on_other_pods(shape) || !shape.pod_anti_affinity.required.is_empty()
    };
    // So it does for moves, whose victims go to the room that is left.
    let moves = planner.moves();
    let mut search = Search {
        left: runs.iter().map(|run| run.members.len()).collect(),
        room_from: room_from(&places[..nodes], &runs),
        taken: vec![Vec::new(); nodes],
        freed: vec![Amount::new(); places.len()],
        seen: (!moves && !runs.iter().any(looks_at_others)).then(HashMap::default),
        harm: Harm::of(&planner.sets),
        choices_left: if to_beat.is_some() || moves { CHOICES_TO_IMPROVE } else { usize::MAX },
        chosen: Vec::new(),
        places: &places,
        runs: &runs,
        best: None,
        planner,
        work,
        area,
        scarce,
        may_free_own_side,
        to_beat,
    };
    let has_enough = |place: &Place| match &place.kind {
        PlaceKind::Limit { shortfall, .. } => {
            place.options.first().is_some_and(|first| shortfall.fits_in(&first.frees_with_rest))
        }
        PlaceKind::Node { .. } => true,
    };
    if places.iter().all(has_enough) {
        search.visit(0);
    }
    search.best
}

impl Planner<'_> {
    fn has_searched_long(&self) -> bool {
        self.is_on_many_nodes() && self.findings.has_searched_long()
    }
}

struct Search<'a, 'b> {
    planner: &'a mut Planner<'b>,
    work: &'a Work,
    area: Area<'a>,
    runs: &'a [Run],
    /// The nodes, and then the limits.
    places: &'a [Place],
    /// For each node: the most members of each run that it and the later ones could take.
    room_from: Vec<Vec<usize>>,
    scarce: Amount,
    may_free_own_side: bool,
    /// How many members of each run have no node yet.
    left: Vec<usize>,
    /// The run of each member that is on each node.
    taken: Vec<Vec<usize>>,
    /// What the chosen victims free in each place.
    freed: Vec<Amount>,
    /// Each with the place that it was chosen for.
    chosen: Vec<(usize, &'a VictimOption)>,
    harm: Harm,
    /// The least harm with which each branch has been reached.
    seen: Option<HashMap<Branch, Harm>>,
    choices_left: usize,
    to_beat: Option<Harm>,
    best: Option<Plan>,
}

/// A place, the members that are left, and the kind of each victim with the resources that it is needed for.
type Branch = (usize, Vec<usize>, Vec<(usize, Vec<ResourceName>)>);

impl<'a> Search<'a, '_> {
    /// Goes on from a place, with all those before it settled.
    fn visit(&mut self, place: usize) {
        let (nodes, is_placed) = (self.taken.len(), self.left.iter().all(|left| *left == 0));
        if is_placed && place < nodes {
            return self.visit(nodes);
        }
        if !is_placed && self.left.iter().zip(&self.room_from[place]).any(|(left, room)| left > room) {
            return;
        }
        if place == self.places.len() {
            return self.finish();
        }
        let Some(lacks) = self.lacks_of_chosen() else { return };
        if let Some(seen) = &mut self.seen {
            let names = |lack: Lack| lack.amount.iter().map(|(name, _)| name.clone()).collect();
            let mut victims: Vec<_> =
                self.chosen.iter().zip(lacks).map(|((_, option), lack)| (option.kind, names(lack))).collect();
            victims.sort_unstable();
            let branch = (place, self.left.clone(), victims);
            if seen.get(&branch).is_some_and(|least| *least <= self.harm) {
                return;
            }
            seen.insert(branch, self.harm);
        }
        if place < nodes { self.choose_members(place, 0) } else { self.choose_victims(place, 0) }
    }

    /// Tries each count of the members of `run` and of the later runs on a node, the most first.
    fn choose_members(&mut self, place: usize, run: usize) {
        let PlaceKind::Node { allocatable, at_least, is_open_to, .. } = &self.places[place].kind else {
            return;
        };
        if run == self.runs.len() {
            return self.choose_victims(place, 0);
        }
        if is_open_to[run] && self.left[run] > 0 && self.may_go_on() {
            self.left[run] -= 1;
            self.taken[place].push(run);
            if lacking(&self.size_on(place), allocatable, at_least).is_zero() {
                self.choose_members(place, run);
            }
            self.taken[place].pop();
            self.left[run] += 1;
        }
        self.choose_members(place, run + 1);
    }

    /// Tries each choice among the options of a place, from the one at `from` on, that makes up what it lacks.
    fn choose_victims(&mut self, place: usize, from: usize) {
        let lacks = self.lacks(place, &self.freed[place]);
        if lacks.is_zero() {
            return self.visit(place + 1);
        }
        let (places, mut tried) = (self.places, Vec::new());
        for (index, option) in places[place].options.iter().enumerate().skip(from) {
            if !lacks.fits_in(&option.frees_with_rest) || !self.may_go_on() {
                return;
            }
            if !lacks.overlaps(&option.frees) || tried.contains(&option.kind) || !self.may_add(option) {
                continue;
            }
            tried.push(option.kind);
            let harm = self.harm;
            self.count(place, option, true);
            self.choose_victims(place, index + 1);
            self.count(place, option, false);
            self.harm = harm;
        }
    }

    /// Whether a victim could be part of a better plan, with those that have been chosen.
    fn may_add(&mut self, VictimOption { set, .. }: &VictimOption) -> bool {
        let clashes = |other: &VictimSet| {
            other.victims[0].placed == set.victims[0].placed
                || (set.gang.is_some()
                    && other.gang == set.gang
                    && (set.is_whole_gang()
                        || other.is_whole_gang()
                        || set.victims.iter().any(|victim| other.has(victim))))
        };
        let is_spare = |gang| set.is_whole_gang() || self.planner.can_spare(gang, set);
        // Seconds of lost work alone are not worth a search, except among moves, which differ in little else.
        let moves = self.planner.moves();
        let rough = |harm: Harm| if moves { harm } else { Harm { lost_work: 0, ..harm } };
        self.to_beat.is_none_or(|best| rough(self.harm.and(set.harm)) < rough(best))
            && !self.chosen.iter().any(|(_, option)| clashes(&option.set))
            && set.gang.is_none_or(is_spare)
            && self.planner.budgets_allow(set)
            && self.shares_may_allow(set)
    }

    /// Whether the shares could allow a set as the last victim, or before one of the chosen that then is.
    fn shares_may_allow(&mut self, set: &VictimSet) -> bool {
        let may_go = |planner: &Planner<'_>, set| {
            planner.may_come_to_go(set, &planner.totals, &self.scarce, self.may_free_own_side)
        };
        // The spare members of one gang may be the last together.
        let is_with_its_gang =
            set.gang.is_some() && self.chosen.iter().any(|(_, option)| option.set.gang == set.gang);
        is_with_its_gang
            || may_go(self.planner, set)
            || self.chosen.iter().any(|(_, VictimOption { set: last, .. })| {
                let with_gang = |option: &&VictimOption| {
                    Rc::ptr_eq(&option.set, last) || (last.gang.is_some() && option.set.gang == last.gang)
                };
                let lasts = || self.chosen.iter().map(|(_, option)| *option).filter(with_gang);
                self.planner.findings.spend(STEPS_PER_CHOICE);
                lasts().for_each(|option| self.planner.count(&option.set, false));
                let may_go_first = may_go(self.planner, set);
                self.planner.count(set, true);
                let is_allowed = may_go_first && may_go(self.planner, last);
                self.planner.count(set, false);
                lasts().for_each(|option| self.planner.count(&option.set, true));
                is_allowed
            })
    }

    fn count(&mut self, place: usize, option: &'a VictimOption, is_added: bool) {
        self.planner.count(&option.set, is_added);
        if is_added {
            self.chosen.push((place, option));
            self.harm = self.harm.and(option.set.harm);
        } else {
            self.chosen.pop();
        }
        for other in self.places_freed_by(place, option) {
            let frees = self.freed_in(other, &option.set);
            if is_added {
                self.freed[other] += &frees;
            } else {
                self.freed[other].saturating_sub_assign(&frees);
            }
        }
    }

    /// The places in which a victim that was chosen for `place` may free something.
    fn places_freed_by(&self, place: usize, option: &VictimOption) -> impl Iterator<Item = usize> + use<> {
        let nodes = self.taken.len();
        let on_nodes = if option.set.ended.is_some() || place >= nodes { 0..nodes } else { place..place + 1 };
        on_nodes.chain(nodes..self.places.len())
    }

    fn freed_in(&self, place: usize, set: &VictimSet) -> Amount {
        match &self.places[place].kind {
            PlaceKind::Node { id, .. } => set.size_on(*id),
            PlaceKind::Limit { quota, .. } => {
                freed_by(&self.planner.txn, set, |state, victim| is_under(state, victim, *quota))
            }
        }
    }

    fn size_on(&self, place: usize) -> Amount {
        self.taken[place].iter().map(|run| &**self.runs[*run].shape.requests.actual()).sum()
    }

    /// What a place lacks once so much has been `freed` there.
    fn lacks(&self, place: usize, freed: &Amount) -> Amount {
        match &self.places[place].kind {
            PlaceKind::Node { .. } if self.taken[place].is_empty() => Amount::new(),
            PlaceKind::Node { allocatable, requested, .. } => {
                lacking(&self.size_on(place), allocatable, &requested.saturating_sub(freed))
            }
            PlaceKind::Limit { shortfall, .. } => shortfall.saturating_sub(freed),
        }
    }

    /// What would be lacking if each chosen victim alone stayed. `None` if one of them is not needed in its place.
    fn lacks_of_chosen(&mut self) -> Option<Vec<Lack>> {
        self.planner.findings.spend(STEPS_PER_CHOICE * self.chosen.len());
        let lack_of = |(place, option): &(usize, &VictimOption)| {
            let mut lack = Lack::default();
            for other in self.places_freed_by(*place, option) {
                let frees = self.freed_in(other, &option.set);
                let lacks = if frees.is_zero() {
                    frees
                } else {
                    self.lacks(other, &self.freed[other].saturating_sub(&frees))
                };
                if other == *place && lacks.is_zero() {
                    return None;
                }
                if let (PlaceKind::Node { flavor, .. }, false) = (&self.places[other].kind, lacks.is_zero()) {
                    lack.flavor = *flavor;
                }
                lack.amount += &lacks;
            }
            Some(lack)
        };
        self.chosen.iter().map(lack_of).collect()
    }

    /// Keeps the chosen victims as the best plan, if the shares and the filters agree.
    fn finish(&mut self) {
        let Some(lacks) = self.lacks_of_chosen().filter(|_| self.to_beat.is_none_or(|best| self.harm < best))
        else {
            return;
        };
        let with_lack = |((_, option), lack): (&(usize, &VictimOption), &Lack)| {
            Rc::new(VictimSet { lack: lack.clone(), ..VictimSet::clone(&option.set) })
        };
        let sets: Vec<_> = self.chosen.iter().zip(&lacks).map(with_lack).collect();
        self.planner.findings.spend(STEPS_PER_CHOICE * sets.len() * sets.len());
        if self.planner.justified(&sets, &lacks).is_none() {
            return;
        }
        let (spots, mut trial) = (self.spots(), self.planner.fork());
        for set in sets {
            trial.count(&set, false);
            trial.take(set);
        }
        for (id, node) in spots {
            trial.findings.spend(STEPS_PER_EFFORT);
            if !trial
                .txn
                .cycle_in(id, self.area.layout.of(id))
                .is_ok_and(|mut cycle| trial.txn.admits(&mut cycle, node))
            {
                return;
            }
            let placed = trial.txn.place(Arc::clone(trial.txn.pending()[id].pod()), node);
            trial.spots.push((id, node, placed));
        }
        // The next places first, or a reprieve could arrange the members in the room that those need.
        if trial.moves() && trial.settle_moves(self.work, self.area.layout).is_none() {
            return;
        }
        let Some(plan) = trial.conclude(self.work, self.area) else { return };
        let more = if matches!(self.planner.aim, Aim::Wait) { 0 } else { CHOICES_TO_IMPROVE };
        (self.to_beat, self.best, self.choices_left) =
            (Some(plan.harm()), Some(plan), self.choices_left.min(more));
    }

    /// Each member's node, in the order of the runs.
    fn spots(&self) -> Vec<(PodId, NodeId)> {
        let mut spots = Vec::new();
        for (run, Run { members, .. }) in self.runs.iter().enumerate() {
            let nodes = self.places.iter().zip(&self.taken).flat_map(|(place, taken)| {
                let id = if let PlaceKind::Node { id, .. } = place.kind { Some(id) } else { None };
                taken.iter().filter(move |other| **other == run).filter_map(move |_| id)
            });
            spots.extend(members.iter().copied().zip(nodes));
        }
        spots
    }

    fn may_go_on(&mut self) -> bool {
        self.choices_left = self.choices_left.saturating_sub(1);
        let has_plan = self.to_beat.is_some() || self.area.has_plan_elsewhere;
        self.choices_left > 0
            && self.planner.findings.spend(STEPS_PER_CHOICE)
            && !(has_plan && self.planner.has_searched_long())
    }
}

fn room_from(nodes: &[Place], runs: &[Run]) -> Vec<Vec<usize>> {
    let mut room = vec![vec![0; runs.len()]; nodes.len() + 1];
    for (index, node) in nodes.iter().enumerate().rev() {
        let PlaceKind::Node { allocatable, at_least, is_open_to, .. } = &node.kind else { continue };
        for (run, Run { shape, members, .. }) in runs.iter().enumerate() {
            let fits = |count: &u64| {
                is_open_to[run]
                    && lacking(&shape.requests.actual().times(*count), allocatable, at_least).is_zero()
            };
            room[index][run] = room[index + 1][run] + (1..).take(members.len()).take_while(fits).count();
        }
    }
    room
}
