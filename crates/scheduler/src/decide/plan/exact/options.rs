//! What an exact search may choose from: the nodes that could take a member, and the victims on them or under a limit.

use crate::decide::plan::shielded::Scarce;
use std::rc::Rc;

use bayplan_framework::model::{ObjectKey, Shape};
use bayplan_framework::snapshot::{NodeId, NodeView};
use bayplan_objects::QuotaId;
use bayplan_resources::Amount;
use foldhash::HashMap;

use crate::decide::arrange::{Run, lacking};
use crate::decide::plan::candidates::CandidateVictim;
use crate::decide::plan::limits::{breach_without, freed_by, is_under};
use crate::decide::plan::planner::{PODS_PER_FILTER_RUN, Planner, VictimTotals};
use crate::decide::plan::victim_sets::{Lack, QueueLoad, VictimSet, value_mut};
use crate::decide::victims::VictimReason;
use crate::state::{
    AppId, Domain, FlavorId, GangId, GangPart, PartId, Work, depends_on_other_pods, suits_node,
};

/// So many nodes are searched. Any others are left to the search that goes member by member.
pub(super) const MOST_NODES: usize = 64;

/// A node or a limit, with the victims that would make room there.
pub(super) struct Place {
    pub(super) kind: PlaceKind,
    /// The first to be taken first.
    pub(super) options: Vec<VictimOption>,
}

#[expect(clippy::large_enum_variant, reason = "most places are nodes")]
pub(super) enum PlaceKind {
    Node {
        id: NodeId,
        flavor: Option<FlavorId>,
        allocatable: Amount,
        requested: Amount,
        /// What would be requested with every option taken.
        at_least: Amount,
        /// Whether each run's members would then pass the filters.
        is_open_to: Vec<bool>,
    },
    Limit {
        quota: QuotaId,
        shortfall: Amount,
    },
}

pub(super) struct VictimOption {
    pub(super) set: Rc<VictimSet>,
    /// Options with the same number differ in nothing but their harm and their nodes.
    pub(super) kind: usize,
    /// What it frees in its place.
    pub(super) frees: Amount,
    /// What it and the options after it free there.
    pub(super) frees_with_rest: Amount,
}

/// All that the rules and the sums can tell of a victim set.
#[derive(PartialEq, Eq, Hash)]
struct Kind {
    reason: VictimReason,
    gang: Option<(GangId, Vec<PartId>)>,
    size: Amount,
    loads: Vec<QueueLoad>,
    budgets: Vec<(ObjectKey, i32)>,
    application: Option<AppId>,
    /// For a move, since that says where the victim can go.
    shape: Option<Shape>,
}

/// Lists the places of one search.
pub(super) struct Lister<'a, 'b> {
    planner: &'a mut Planner<'b>,
    work: &'a Work,
    kinds: HashMap<Kind, usize>,
    is_limited: bool,
    size: Amount,
    /// It has each resource that the work could lack in a place that has been listed.
    scarce: Amount,
}

impl<'a, 'b> Lister<'a, 'b> {
    pub(super) fn new(planner: &'a mut Planner<'b>, work: &'a Work) -> Self {
        let is_limited = breach_without(&planner.txn, work, &planner.sets).is_some();
        let (size, _) = planner.txn.size_of(work);
        Self { planner, work, kinds: HashMap::default(), is_limited, size, scarce: Amount::new() }
    }

    pub(super) fn into_scarce(self) -> Amount {
        self.scarce
    }

    /// The limits that have no room for the work. `None` if one of them is on the number of applications.
    pub(super) fn limits(&mut self) -> Option<Vec<Place>> {
        let mut shortfalls: Vec<(QuotaId, Amount)> = Vec::new();
        let mut trial = self.planner.txn.checkpoint();
        while let Some((quota, shortfall)) = breach_without(&trial, self.work, &self.planner.sets) {
            trial.waive(&[(quota, Some(shortfall.iter().next()?.0.clone()))]);
            *value_mut(&mut shortfalls, &quota) += &shortfall;
        }
        drop(trial);
        for (_, shortfall) in &shortfalls {
            self.scarce += shortfall;
        }
        let place = |(quota, shortfall)| {
            let candidates = self.planner.candidates_under(quota);
            let sets = self.sets_of(&candidates);
            let charge = |set: &VictimSet| {
                freed_by(&self.planner.txn, set, |state, victim| is_under(state, victim, quota))
            };
            let freed = sets.iter().map(|set| charge(set)).collect();
            Place { kind: PlaceKind::Limit { quota, shortfall }, options: self.options(sets, freed) }
        };
        Some(shortfalls.into_iter().map(place).collect())
    }

    /// The nodes that could take a member, and whether those are all.
    pub(super) fn nodes(&mut self, runs: &[Run], domain: &Domain) -> (Vec<Place>, bool) {
        let snapshot = self.planner.txn.snapshot();
        let nodes =
            snapshot.nodes_in(domain.as_ref().unwrap_or(snapshot.partition_nodes(self.work.partition_id)));
        let suits = |node: &NodeView<'_>| runs.iter().any(|run| suits_node(&run.shape, node));
        let nodes: Vec<_> = nodes.filter(suits).map(NodeView::id).collect();
        let mut places = nodes.into_iter().filter_map(|node| self.node(node, runs));
        (places.by_ref().take(MOST_NODES).collect(), places.next().is_none())
    }

    fn node(&mut self, id: NodeId, runs: &[Run]) -> Option<Place> {
        let (kind, sets) = self.look_at_node(id, runs)?;
        let freed = sets.iter().map(|set| set.size_on(id)).collect();
        Some(Place { kind, options: self.options(sets, freed) })
    }

    fn look_at_node(&mut self, id: NodeId, runs: &[Run]) -> Option<(PlaceKind, Vec<Rc<VictimSet>>)> {
        let may_skip = self.planner.is_on_many_nodes();
        let mut sizes = runs.iter().map(|run| run.shape.requests.actual());
        if may_skip && sizes.all(|size| self.planner.shield_of_node(id, size, Scarce::Anywhere).is_some()) {
            return None;
        }
        let candidates = self.planner.candidates_on(id);
        let node = self.planner.txn.snapshot().node(id)?;
        self.scarce += &lacking(&self.size, &node.allocatable, node.requested());
        let sets = self.sets_of(&candidates);
        let (flavor, trial) = (self.planner.flavor_of(id), &mut self.planner.txn.checkpoint());
        let (allocatable, requested) =
            trial.snapshot().node(id).map(|node| (node.allocatable.clone(), node.requested().clone()))?;
        let leaving = candidates.iter().filter(|candidate| sets.iter().any(|set| set.includes(candidate)));
        let at_least = requested.saturating_sub(
            &leaving.clone().map(|candidate| &**candidate.victim.pod.shape.requests.actual()).sum(),
        );
        let has_room = |run: &Run| lacking(run.shape.requests.actual(), &allocatable, &at_least).is_zero();
        runs.iter().any(has_room).then_some(())?;
        leaving.for_each(|candidate| _ = trial.remove(candidate.victim.placed));
        let mut is_open = |run: &Run| {
            self.planner.looked_at += PODS_PER_FILTER_RUN;
            if run.domain.as_ref().is_some_and(|domain| !domain.contains(id)) {
                return false;
            }
            if depends_on_other_pods(&run.shape) {
                return trial.snapshot().node(id).is_some_and(|node| suits_node(&run.shape, &node));
            }
            trial.cycle_in(run.members[0], &run.domain).is_ok_and(|mut cycle| trial.admits(&mut cycle, id))
        };
        let is_open_to: Vec<_> = runs.iter().map(|run| has_room(run) && is_open(run)).collect();
        is_open_to.contains(&true).then_some(())?;
        let kind = PlaceKind::Node { id, flavor, allocatable, requested, at_least, is_open_to };
        Some((kind, sets))
    }

    /// Each way to take each candidate, alone or with a part or all of its gang, that the rules could allow.
    fn sets_of(&mut self, candidates: &[CandidateVictim]) -> Vec<Rc<VictimSet>> {
        let (mut sets, mut wholes) = (Vec::new(), Vec::<Rc<VictimSet>>::new());
        let mut seen = Vec::new();
        for candidate in candidates {
            let alone = self.planner.part_ended_by(candidate).is_none().then_some(None);
            let parts = candidate.gang.into_iter().flat_map(|gang| {
                let tree = self.planner.txn.gangs()[gang].parts();
                let lineage = tree.lineage(candidate.victim.part);
                lineage
                    .filter(|part| *part == PartId::ROOT || tree.has_optional_parts())
                    .map(move |part| GangPart { gang, part })
            });
            let parts: Vec<_> = parts.filter(|part| !seen.contains(part)).collect();
            seen.extend(&parts);
            for ended in alone.into_iter().chain(parts.into_iter().map(Some)) {
                for reason in candidate.reasons.into_iter().flatten() {
                    let Some(set) = self.planner.set_for(candidate, ended, reason) else { continue };
                    if set.gang.is_none_or(|gang| set.is_whole_gang() || self.planner.can_spare(gang, &set))
                        && self.planner.budgets_allow(&set)
                        && self.planner.may_come_to_go(&set, &self.planner.totals, &self.size, true)
                    {
                        if ended.is_some() { &mut wholes } else { &mut sets }.push(Rc::new(set));
                    }
                }
            }
        }
        sets.append(&mut wholes);
        sets.sort_by_key(|set| (set.harm.reluctant, set.harm.worst, set.harm.ended_gangs));
        sets
    }

    fn options(&mut self, sets: Vec<Rc<VictimSet>>, freed: Vec<Amount>) -> Vec<VictimOption> {
        let mut rest: Amount = freed.iter().sum();
        let option = |(set, frees): (Rc<VictimSet>, Amount)| {
            let kind = Kind {
                reason: set.reason,
                gang: set.gang.map(|gang| (gang, set.parts().filter(|_| !set.is_whole_gang()).collect())),
                size: Amount::clone(set.victims[0].pod.shape.requests.actual()),
                loads: set.loads.clone(),
                budgets: set.budgets.clone(),
                application: set.victims[0].application.filter(|_| self.is_limited),
                shape: self.planner.moves().then(|| set.victims[0].pod.shape.clone()),
            };
            let (known, frees_with_rest) = (self.kinds.len(), rest.clone());
            rest.saturating_sub_assign(&frees);
            VictimOption { set, kind: *self.kinds.entry(kind).or_insert(known), frees, frees_with_rest }
        };
        sets.into_iter().zip(freed).map(option).collect()
    }
}

impl Planner<'_> {
    /// Whether the shares would let a set go after `taken`, for any one of the `scarce` resources. If
    /// `may_free_own_side`, the work's own entitlements are not judged, since later victims may make room in them.
    pub(super) fn may_come_to_go(
        &self,
        set: &VictimSet,
        taken: &VictimTotals,
        scarce: &Amount,
        may_free_own_side: bool,
    ) -> bool {
        let freed = (!may_free_own_side).then_some(&taken.loads);
        let flavors = || {
            set.loads.iter().flat_map(|load| &load.by_flavor).map(|(flavor, _)| Some(*flavor)).chain([None])
        };
        let mut names =
            set.loads.iter().flat_map(|load| load.size.iter()).filter(|(name, _)| scarce.get(name) > 0);
        set.loads.is_empty()
            || names.any(|(name, _)| {
                let amount: Amount = [(name.clone(), 1)].into_iter().collect();
                flavors().any(|flavor| {
                    self.judge(set, &Lack { amount: amount.clone(), flavor }, &taken.loads, freed).is_ok()
                })
            })
    }
}
