//! Plans to wait for like members that lack nothing but room. It adds up requests, and takes no pod off its node.
//!
//! Holders plan again whenever a pod in their way ends, so these are most of all plans. The result is that of `search`.

use std::rc::Rc;
use std::sync::Arc;

use bayplan_framework::engine::Failure;
use bayplan_framework::snapshot::{NodeId, NodeView};
use bayplan_resources::{Amount, ResourceName};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::candidates::CandidateVictim;
use super::clearing::PlannedMember;
use super::planner::{PODS_PER_FILTER_RUN, Planner};
use super::search::CandidateNodes;
use super::victim_sets::{Harm, VictimSet, most_harmful_first};
use super::{Aim, NoPlan, Plan};
use crate::decide::domains::Layout;
use crate::state::{Domain, PodId, Work, depends_on_other_pods};

/// Something other than room may keep a member off a node.
struct NotOnlyRoom;

/// What the plan has put on one node, and what it waits for there.
#[derive(Default)]
struct PlannedNode {
    members: u64,
    awaited: Vec<Rc<VictimSet>>,
}

impl PlannedNode {
    /// What the node lacks for its members, and so many `more`.
    fn shortfall<'a>(&self, node: NodeView<'_>, size: &'a Amount, more: u64) -> Shortfall<'a> {
        let leaving: SmallVec<[_; 8]> = self.awaited.iter().flat_map(|set| set.sizes_on(node.id())).collect();
        let mut shortfall = Shortfall::of(node, size, self.members + more);
        leaving.into_iter().for_each(|size| shortfall.free(size));
        shortfall
    }
}

/// For each resource that a node lacks: how much, and how much of it has been freed.
struct Shortfall<'a>(SmallVec<[(&'a ResourceName, u128, u128); 4]>);

impl<'a> Shortfall<'a> {
    fn of(node: NodeView<'_>, size: &'a Amount, members: u64) -> Self {
        let offered = size.iter().filter(|(name, _)| node.allocatable.get(name) > 0);
        let lacks = offered.map(|(name, units)| {
            let needed = units.saturating_mul(members.into()).saturating_add(node.requested().get(name));
            (name, needed.saturating_sub(node.allocatable.get(name)), 0)
        });
        Self(lacks.filter(|(_, units, _)| *units > 0).collect())
    }

    fn is_made_up(&self) -> bool {
        self.0.iter().all(|(_, lacking, freed)| freed >= lacking)
    }

    fn free(&mut self, size: &Amount) {
        self.0.iter_mut().for_each(|(name, _, freed)| *freed += size.get(name));
    }

    /// Lets a pod of this size stay, if enough is freed without it.
    fn spare(&mut self, size: &Amount) -> bool {
        let is_needless = self.0.iter().all(|(name, lacking, freed)| freed - size.get(name) >= *lacking);
        if is_needless {
            self.0.iter_mut().for_each(|(name, _, freed)| *freed -= size.get(name));
        }
        is_needless
    }

    /// The first of `candidates` that make it up, without those that the later ones make needless.
    fn awaited<'c>(
        mut self,
        candidates: &'c [CandidateVictim],
    ) -> Option<SmallVec<[&'c CandidateVictim; 8]>> {
        let size_of = |candidate: &'c CandidateVictim| &**candidate.victim.pod.shape.requests.actual();
        let mut awaited = SmallVec::<[_; 8]>::new();
        for candidate in candidates {
            if self.0.iter().any(|(name, lacking, freed)| freed < lacking && size_of(candidate).get(name) > 0)
            {
                self.free(size_of(candidate));
                awaited.push(candidate);
            }
        }
        self.is_made_up().then_some(())?;
        awaited.sort_by_key(|candidate| candidate.harm);
        awaited.reverse();
        awaited.retain(|candidate| !self.spare(size_of(candidate)));
        awaited.reverse();
        Some(awaited)
    }
}

impl Planner<'_> {
    /// The harm of waiting for room on a node, by its resources alone.
    pub(super) fn estimate_wait(&mut self, member: PlannedMember<'_>, node: NodeId) -> Option<Harm> {
        let candidates = self.candidates_on(node);
        let view = self.txn.snapshot().node(node).filter(|_| !candidates.is_empty())?;
        let awaited = Shortfall::of(view, member.size, 1).awaited(&candidates)?;
        Some(awaited.into_iter().fold(Harm::default(), |sum, candidate| sum.and(candidate.harm)))
    }

    /// `None` if sums cannot tell.
    pub(super) fn plan_by_sums(mut self, work: &Work, layout: &Layout) -> Option<Result<Plan, NoPlan>> {
        let shape = self.txn.pending()[work.members[0]].pod().shape.clone();
        let is_plain = matches!(self.aim, Aim::Wait)
            && !layout.has_parts()
            && !depends_on_other_pods(&shape)
            && shape.pod_anti_affinity.required.is_empty()
            && !self.txn.has_mixed_shapes(&work.members)
            && !self.txn.may_have_room_limits(work)
            && self.txn.breached_limit(work).is_none();
        is_plain.then_some(())?;
        let (domain, size) = (layout.whole(), shape.requests.actual());
        for (number, id) in work.members.iter().enumerate() {
            let mut cycle = self.txn.cycle_in(*id, domain).ok()?;
            match self.txn.choose(&mut cycle) {
                Ok(node) => {
                    let placed = self.txn.place(Arc::clone(self.txn.pending()[*id].pod()), node);
                    self.spots.push((*id, node, placed));
                    self.findings.effort += 1;
                }
                Err(Failure::Error(_)) => return None,
                Err(Failure::Rejected(rejection)) => {
                    let mut candidates = CandidateNodes::new(shape.clone(), domain.clone());
                    candidates.add(&self.txn, rejection.resolvable());
                    let plan = self.await_room(&work.members[number..], size, domain, candidates).ok()?;
                    return Some(plan.ok_or(NoPlan(Some(shape))));
                }
            }
        }
        Some(Ok(self.plan()))
    }

    /// The plan, with these members added, for none of which any room is free.
    fn await_room(
        &mut self,
        members: &[PodId],
        size: &Amount,
        domain: &Domain,
        mut candidates: CandidateNodes,
    ) -> Result<Option<Plan>, NotOnlyRoom> {
        let (mut plan, mut planned, mut order) =
            (self.plan(), HashMap::<_, PlannedNode>::default(), Vec::new());
        for (number, id) in members.iter().enumerate() {
            self.findings.effort += 1;
            let (member, mut verdict) = (PlannedMember { id: *id, size, domain }, Ok(()));
            let clear = |planner: &mut Self, node| {
                let sets = planner.awaited_on(member, node, planned.get(&node));
                sets.unwrap_or_else(|not_only_room| {
                    verdict = Err(not_only_room);
                    Some(Vec::new())
                })
            };
            let best = self.best_node(member, number, &mut candidates, clear);
            verdict?;
            let Some((node, (sets, view))) =
                best.and_then(|(node, sets)| Some((node, (sets, self.txn.snapshot().node(node)?))))
            else {
                return Ok(None);
            };
            let on_node = planned.entry(node).or_default();
            order.extend((on_node.members == 0).then_some(node));
            on_node.members += 1;
            on_node.awaited.extend(sets);
            plan.spots.push((*id, view.name.clone()));
            candidates.look_again_at(node);
        }
        for (node, on_node) in
            order.into_iter().filter_map(|node| self.txn.snapshot().node(node).zip(planned.remove(&node)))
        {
            // What a later member waits for may have made room for an earlier one too.
            let mut shortfall = on_node.shortfall(node, size, 0);
            let needed = |set: &Rc<VictimSet>| !shortfall.spare(set.victims[0].pod.shape.requests.actual());
            plan.sets.extend(most_harmful_first(&on_node.awaited).into_iter().filter(needed));
        }
        Ok(Some(plan))
    }

    /// What else has to end on a node for one more member. `None` if that cannot go there.
    fn awaited_on(
        &mut self,
        member: PlannedMember<'_>,
        node: NodeId,
        planned: Option<&PlannedNode>,
    ) -> Result<Option<Vec<Rc<VictimSet>>>, NotOnlyRoom> {
        let (nothing, mut candidates) = (PlannedNode::default(), self.candidates_on(node));
        let planned = planned.unwrap_or(&nothing);
        candidates.retain(|candidate| !planned.awaited.iter().any(|set| set.has(&candidate.victim)));
        let view = self.txn.snapshot().node(node);
        let Some(awaited) =
            view.and_then(|view| planned.shortfall(view, member.size, 1).awaited(&candidates))
        else {
            return Ok(None);
        };
        self.looked_at += PODS_PER_FILTER_RUN;
        let mut cycle = self.txn.cycle_in(member.id, member.domain).map_err(|_| NotOnlyRoom)?;
        let is_open = self.txn.admits_given_room(&mut cycle, node).ok_or(NotOnlyRoom)?;
        let set_of = |candidate: &CandidateVictim| {
            let set = VictimSet::new(Rc::new([candidate.victim.clone()]), candidate.reasons[0]?);
            Some(Rc::new(VictimSet { harm: candidate.harm, ..set }))
        };
        Ok(is_open.then(|| awaited.into_iter().filter_map(set_of).collect()))
    }
}
