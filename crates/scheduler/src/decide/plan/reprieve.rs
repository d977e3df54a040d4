//! The last steps of a plan: it spares the victims that have turned out needless, and checks the rest against the shares.

use std::rc::Rc;
use std::sync::Arc;

use bayplan_framework::model::Shape;
use bayplan_framework::snapshot::{NodeId, PlacedId};
use bayplan_resources::Amount;
use foldhash::HashMap;

use super::exact::MOST_MEMBERS;
use super::limits::{LimitsWithout, breach_without};
use super::planner::{PODS_PER_FILTER_RUN, Planner, VictimTotals};
use super::victim_sets::{Lack, QueueLoad, VictimSet, most_harmful_first, value_mut};
use super::{Aim, Area, Plan};
use crate::decide::arrange::{arrange, lacking};
use crate::decide::domains::Layout;
use crate::decide::victims::VictimReason;
use crate::state::{Domain, PodId, Txn, Work, depends_on_other_pods};

/// With up to so many victim sets, each is tried as the last.
const MOST_REORDERED: usize = 32;

/// The members on each node, as indexes of the planner's spots.
type SpotsByNode = HashMap<NodeId, Vec<usize>>;

impl Planner<'_> {
    /// The plan, once every member has a node. `None` if the shares do not allow the victims that it needs.
    pub(super) fn conclude(mut self, work: &Work, area: Area<'_>) -> Option<Plan> {
        self.reprieve_needless(work, area);
        if matches!(self.aim, Aim::Evict(_)) {
            let chosen_for = self.sets.iter().map(|set| set.lack.clone()).collect();
            // A large plan is not given up over one victim that is now needed for something else than at first.
            let is_small = work.members.len() <= MOST_MEMBERS && self.sets.len() <= MOST_REORDERED;
            let lacks = if is_small { self.needed_for(work) } else { chosen_for };
            self.sets = self.justified(&self.sets, &lacks)?;
            if let shield @ Some(_) = self.claim_of_a_rival(work) {
                self.note_shield(shield);
                return None;
            }
        }
        if self.moves() {
            self.settle_moves(work, area.layout)?;
        }
        Some(self.plan())
    }

    /// The sets with their grounds, if the shares let each go for its lack: in their order, or with one set or gang last.
    /// Those that go whatever the shares say come first, so that no other victim counts on them to stay.
    pub(super) fn justified(&self, sets: &[Rc<VictimSet>], lacks: &[Lack]) -> Option<Vec<Rc<VictimSet>>> {
        let mut freed = VictimTotals::default();
        for set in sets {
            freed.count(&self.txn, set, true);
        }
        let mut order: Vec<_> = (0..sets.len()).collect();
        order.sort_by_key(|index| !sets[*index].ignores_shares());
        let with_last = |last: Option<usize>| {
            let is_last = |index: usize| {
                last.filter(|_| !sets[index].ignores_shares()).is_some_and(|last| {
                    index == last || (sets[last].gang.is_some() && sets[last].gang == sets[index].gang)
                })
            };
            let (mut taken, mut grounds) = (VictimTotals::default(), vec![None; sets.len()]);
            for index in order.iter().copied().filter(|index| !is_last(*index)) {
                grounds[index] =
                    Some(self.judge(&sets[index], &lacks[index], &taken.loads, Some(&freed.loads)).ok()?);
                taken.count(&self.txn, &sets[index], true);
            }
            // A gang's spare members are one victim here, since the whole gang could be.
            let together = merged((0..sets.len()).filter(|index| is_last(*index)).map(|index| &*sets[index]));
            for index in (0..sets.len()).filter(|index| is_last(*index)) {
                let set = VictimSet { loads: together.clone(), ..VictimSet::clone(&sets[index]) };
                grounds[index] =
                    Some(self.judge(&set, &lacks[index], &taken.loads, Some(&freed.loads)).ok()?);
            }
            grounds.into_iter().collect::<Option<Vec<_>>>()
        };
        let lasts = (0..sets.len()).filter(|_| (2..=MOST_REORDERED).contains(&sets.len())).map(Some);
        let grounds = [None].into_iter().chain(lasts).find_map(with_last)?;
        let justified =
            |(set, grounds): (&Rc<VictimSet>, _)| Rc::new(VictimSet { grounds, ..VictimSet::clone(set) });
        Some(sets.iter().zip(grounds).map(justified).collect())
    }

    /// What would be lacking if each set alone stayed. For one that a filter or a room limit needs gone, that is what it
    /// was chosen for.
    fn needed_for(&self, work: &Work) -> Vec<Lack> {
        let spots_by_node = self.spots_by_node();
        let lack_of = |set: &Rc<VictimSet>| {
            let others = self.sets.iter().filter(|other| !Rc::ptr_eq(other, set));
            let amount =
                breach_without(&self.txn, work, others).map(|(_, shortfall)| shortfall).unwrap_or_default();
            let mut lack = Lack { amount, flavor: None };
            for node in set.victims.iter().filter_map(|victim| self.txn.snapshot().node(victim.node?)) {
                let members = spots_by_node.get(&node.id()).into_iter().flatten();
                let size: Amount = members
                    .map(|spot| &**self.txn.pending()[self.spots[*spot].0].pod().shape.requests.actual())
                    .sum();
                let others = node.requested().saturating_sub(&size) + &set.size_on(node.id());
                let lacks = lacking(&size, &node.allocatable, &others);
                if !lacks.is_zero() {
                    lack = Lack { amount: lack.amount.max_each(&lacks), flavor: self.flavor_of(node.id()) };
                }
            }
            if lack.amount.is_zero() { set.lack.clone() } else { lack }
        };
        self.sets.iter().map(lack_of).collect()
    }

    /// Spares each victim without which the members still fit, where they are or elsewhere. It may have been taken for
    /// its quota, or from a node that another victim's gang has left since.
    fn reprieve_needless(&mut self, work: &Work, area: Area<'_>) {
        let is_on_own_node =
            |set: &Rc<VictimSet>| set.victims.iter().all(|victim| victim.node == Some(self.spots[0].1));
        if self.spots.len() == 1
            && self.sets.iter().all(is_on_own_node)
            && self.txn.limit_request_of(work).is_none()
        {
            return;
        }
        let has_far_reach =
            |shape: &Shape| depends_on_other_pods(shape) || !shape.pod_anti_affinity.required.is_empty();
        let is_far_reaching =
            work.members.iter().any(|id| has_far_reach(&self.txn.pending()[*id].pod().shape));
        let whole_gangs: foldhash::HashSet<_> =
            self.sets.iter().filter(|set| set.is_whole_gang()).map(|set| set.gang).collect();
        let mut spots_by_node = self.spots_by_node();
        let mut limits = LimitsWithout::new(&self.txn, work, &self.sets);
        for set in most_harmful_first(&self.sets) {
            let is_left_alone =
                !set.is_whole_gang() && (whole_gangs.contains(&set.gang) || self.is_in_ended_part(&set));
            if set.reason == VictimReason::Leaving
                || is_left_alone
                || limits.as_mut().is_some_and(|limits| limits.need(&self.txn, &set))
            {
                continue;
            }
            let repels =
                set.victims.iter().any(|victim| !victim.pod.shape.pod_anti_affinity.required.is_empty());
            // A room limit counts the victim wherever the members are.
            let is_local = !is_far_reaching && !repels && !self.txn.may_have_room_limits(work);
            let neighbours =
                set.victims.iter().filter_map(|victim| spots_by_node.get(&victim.node?)).flatten();
            let mut neighbours: Vec<_> = neighbours.copied().collect();
            neighbours.sort_unstable();
            neighbours.dedup();
            let everyone: Vec<_> =
                (0..self.spots.len()).filter(|_| !is_local || self.spots.len() <= MOST_MEMBERS).collect();
            let is_needless = (is_local && self.restore_beside(&set, &neighbours, area.layout))
                || (matches!(self.aim, Aim::Evict(_)) && {
                    let movable = if everyone.is_empty() { &neighbours } else { &everyone };
                    let has_moved = self.restore_by_moving(&set, movable, area);
                    if has_moved {
                        spots_by_node = self.spots_by_node();
                    }
                    has_moved
                });
            if is_needless {
                self.sets.retain(|other| !Rc::ptr_eq(other, &set));
                if let Some(limits) = &mut limits {
                    limits.count(&self.txn, &set, false);
                }
                self.count(&set, false);
            }
        }
    }

    /// Whether a set is of a part that goes whole with other sets, and so cannot stay.
    fn is_in_ended_part(&self, set: &Rc<VictimSet>) -> bool {
        let Some(gang) = set.gang.filter(|gang| self.txn.gangs()[*gang].parts().has_optional_parts()) else {
            return false;
        };
        let others = self.sets.iter().filter(|other| other.gang == set.gang && !Rc::ptr_eq(other, set));
        let lost: Vec<_> = others.flat_map(|other| other.parts()).collect();
        !lost.is_empty() && !self.txn.gangs()[gang].can_spare(lost)
    }

    /// Puts a set back if these members still pass the filters where they are.
    fn restore_beside(&mut self, set: &VictimSet, members: &[usize], layout: &Layout) -> bool {
        // Mostly their resources show that they do not.
        let would_lack_room = |(id, node, _): (PodId, NodeId, PlacedId)| {
            let (size, staying) = (self.txn.pending()[id].pod().shape.requests.actual(), set.size_on(node));
            self.txn.snapshot().node(node).is_some_and(|node| {
                size.iter().any(|(name, _)| {
                    (1..node.requested().get(name).saturating_add(staying.get(name)))
                        .contains(&node.allocatable.get(name))
                })
            })
        };
        if members.first().is_some_and(|spot| would_lack_room(self.spots[*spot])) {
            self.looked_at += PODS_PER_FILTER_RUN;
            return false;
        }
        let mut trial = self.txn.checkpoint();
        set.victims.iter().for_each(|victim| trial.restore(victim.placed));
        let all_fit = members.iter().all(|spot| {
            self.looked_at += PODS_PER_FILTER_RUN;
            still_fits(&mut trial, self.spots[*spot], layout.of(self.spots[*spot].0))
        });
        all_fit.then(|| trial.keep()).is_some()
    }

    /// Puts a set back if these members can be arranged anew. If they are all, that may be in another domain.
    fn restore_by_moving(&mut self, set: &VictimSet, members: &[usize], area: Area<'_>) -> bool {
        if !self.findings.spend(members.len()) {
            return false;
        }
        let mut trial = self.txn.checkpoint();
        for spot in members {
            _ = trial.remove(self.spots[*spot].2);
        }
        set.victims.iter().for_each(|victim| trial.restore(victim.placed));
        let ids: Vec<_> = members.iter().map(|spot| self.spots[*spot].0).collect();
        let has_victim = |layout: &&Layout| {
            let mut nodes = self.sets.iter().flat_map(|set| &*set.victims).filter_map(|victim| victim.node);
            !std::ptr::eq(*layout, area.layout) && nodes.any(|node| layout.names(node))
        };
        let elsewhere =
            area.all_layouts.iter().filter(|_| members.len() == self.spots.len()).filter(has_victim);
        let mut layouts = [area.layout].into_iter().chain(elsewhere);
        let Some(arranged) = layouts.find_map(|layout| arrange(&mut trial, &ids, layout, self.findings))
        else {
            return false;
        };
        for (spot, (id, node)) in members.iter().zip(arranged) {
            self.spots[*spot] = (id, node, trial.place(Arc::clone(trial.pending()[id].pod()), node));
        }
        trial.keep();
        true
    }

    fn spots_by_node(&self) -> SpotsByNode {
        let mut by_node = SpotsByNode::default();
        self.spots
            .iter()
            .enumerate()
            .for_each(|(index, (_, node, _))| by_node.entry(*node).or_default().push(index));
        by_node
    }
}

/// The loads of several sets as those of one.
fn merged<'a>(sets: impl Iterator<Item = &'a VictimSet>) -> Vec<QueueLoad> {
    let mut loads: Vec<QueueLoad> = Vec::new();
    for load in sets.flat_map(|set| &set.loads) {
        let Some(sum) = loads.iter_mut().find(|sum| sum.queue == load.queue) else {
            loads.push(load.clone());
            continue;
        };
        sum.size += &load.size;
        load.by_flavor.iter().for_each(|(flavor, size)| *value_mut(&mut sum.by_flavor, flavor) += size);
    }
    loads
}

/// Whether a member that has been placed would still pass the filters on its node.
pub(super) fn still_fits(
    txn: &mut Txn<'_>,
    (id, node, placed): (PodId, NodeId, PlacedId),
    domain: &Domain,
) -> bool {
    let txn = &mut txn.checkpoint();
    txn.remove(placed);
    txn.cycle_in(id, domain).is_ok_and(|mut cycle| txn.admits(&mut cycle, node))
}
