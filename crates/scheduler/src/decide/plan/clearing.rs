//! The least that has to go from one node for one member to fit.

use super::shielded::Scarce;
use std::cmp::Reverse;
use std::rc::Rc;

use bayplan_framework::snapshot::{NodeId, NodeView};
use bayplan_resources::{Amount, ResourceName};
use smallvec::SmallVec;

use super::Aim;
use super::candidates::CandidateVictim;
use super::planner::{PODS_PER_FILTER_RUN, Planner};
use super::victim_sets::{Harm, Lack, VictimSet, most_harmful_first};
use crate::state::{Domain, FlavorId, PodId};

/// A member, and where it may go.
#[derive(Clone, Copy)]
pub(super) struct PlannedMember<'a> {
    pub(super) id: PodId,
    pub(super) size: &'a Amount,
    pub(super) domain: &'a Domain,
}

/// How a clearing is checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Check {
    /// By its resources alone, which is quick and gives the least that it can cost.
    Resources,
    Filters,
}

impl Planner<'_> {
    /// The victim sets to take from `node`. The plan is left as it was.
    pub(super) fn clear(
        &mut self,
        member: PlannedMember<'_>,
        node: NodeId,
        check: Check,
    ) -> Option<Vec<Rc<VictimSet>>> {
        if self.skips_shielded(node, member.size) {
            return None;
        }
        let mut candidates = self.candidates_on(node);
        if candidates.is_empty() {
            return None;
        }
        let before = std::mem::take(&mut self.verdicts);
        let mut sets = self.clear_with(member, node, &candidates, check);
        // Small victims may have used up what a queue can give, and left none for the large one that would do.
        // One large victim may also do in place of several, and moves are to be the fewest.
        if sets.as_ref().map_or(self.had_choices(), |sets| self.moves() && sets.len() > 1) {
            let lacks = self.lacks_on(member, node, &[]);
            let help = |candidate: &CandidateVictim| {
                candidate.victim.pod.shape.requests.actual().min_each(&lacks).dominant_share(&lacks)
            };
            candidates.sort_by_cached_key(|candidate| Reverse(help(candidate)));
            let others = self.clear_with(member, node, &candidates, check);
            sets = sets.into_iter().chain(others).min_by_key(|sets| Harm::of(sets));
        }
        self.verdicts = (self.verdicts.0 | before.0, self.verdicts.1 | before.1);
        debug_assert!(
            sets.is_none() || self.shield_of_node(node, member.size, Scarce::OnNode).is_none(),
            "victims where the shares allow none"
        );
        sets
    }

    fn clear_with(
        &mut self,
        member: PlannedMember<'_>,
        node: NodeId,
        candidates: &[CandidateVictim],
        check: Check,
    ) -> Option<Vec<Rc<VictimSet>>> {
        let (mut sets, flavor) = (Vec::new(), self.flavor_of(node));
        let short = |planner: &mut Self, sets: &[Rc<VictimSet>]| {
            Some(Lack { amount: planner.lacks_on(member, node, sets), flavor })
                .filter(|lack| !lack.amount.is_zero())
        };
        let frees = |candidate: &CandidateVictim, lack: &Lack| {
            lack.amount.overlaps(candidate.victim.pod.shape.requests.actual())
        };
        // First those that free what is short; then, if a filter still objects, any.
        let everything = Amount::clone(self.txn.pending()[member.id].pod().shape.requests.charged());
        let objected = |planner: &mut Self, sets: &[Rc<VictimSet>]| {
            (!planner.passes(member, node, sets)).then(|| Lack { amount: everything.clone(), flavor })
        };
        let is_clear = self.add_sets(&mut sets, candidates, short, frees)
            && (check == Check::Resources || self.add_sets(&mut sets, candidates, objected, |_, _| true));
        for set in &sets {
            self.count(set, false);
        }
        if !is_clear {
            return None;
        }
        for set in most_harmful_first(&sets) {
            let rest: Vec<_> = sets.iter().filter(|other| !Rc::ptr_eq(other, &set)).cloned().collect();
            if self.lacks_on(member, node, &rest).is_zero()
                && (check == Check::Resources || self.passes(member, node, &rest))
            {
                sets = rest;
            }
        }
        Some(sets)
    }

    /// What `node` lacks for the member once `sets` are gone.
    pub(super) fn lacks_on(&self, member: PlannedMember<'_>, node: NodeId, sets: &[Rc<VictimSet>]) -> Amount {
        let leaving: SmallVec<[_; 8]> = sets.iter().flat_map(|set| set.sizes_on(node)).collect();
        let view = self.txn.snapshot().node(node);
        let lacks = view.iter().flat_map(|view| lacks_without(member.size, *view, &leaving));
        lacks.filter(|(_, units)| *units > 0).map(|(name, units)| (name.clone(), units)).collect()
    }

    pub(super) fn flavor_of(&self, node: NodeId) -> Option<FlavorId> {
        self.txn.ledger().queues.flavor_of(self.txn.snapshot().node(node)?.facts())
    }

    /// Whether the member passes the filters on `node` without `sets`.
    fn passes(&mut self, member: PlannedMember<'_>, node: NodeId, sets: &[Rc<VictimSet>]) -> bool {
        self.looked_at += PODS_PER_FILTER_RUN;
        let txn = &mut self.txn.checkpoint();
        for set in sets {
            set.remove_from(txn);
        }
        txn.cycle_in(member.id, member.domain).is_ok_and(|mut cycle| txn.admits(&mut cycle, node))
    }

    /// The harm of making room on `node`, by its resources alone.
    pub(super) fn estimate(&mut self, member: PlannedMember<'_>, node: NodeId) -> Option<Harm> {
        if matches!(self.aim, Aim::Wait) {
            return self.estimate_wait(member, node);
        }
        self.clear(member, node, Check::Resources).map(|sets| Harm::of(&sets))
    }
}

/// How much of each resource in `size` a node lacks once pods of these sizes are gone. One that it has none of is left out.
pub(super) fn lacks_without<'a>(
    size: &'a Amount,
    node: NodeView<'a>,
    leaving: &'a [&Amount],
) -> impl Iterator<Item = (&'a ResourceName, u128)> {
    size.iter().filter_map(move |(name, units)| {
        let allocatable = Some(node.allocatable.get(name)).filter(|allocatable| *allocatable > 0)?;
        let staying =
            node.requested().get(name).saturating_sub(leaving.iter().map(|size| size.get(name)).sum());
        Some((name, units.saturating_sub(allocatable.saturating_sub(staying))))
    })
}
