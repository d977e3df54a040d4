//! Which pods go together, and whether they may go on top of those that a plan has taken.

use std::rc::Rc;
use std::sync::Arc;

use bayplan_framework::model::{DisruptionBudget, Name, ObjectKey, Pod, Uid};
use bayplan_framework::snapshot::{NodeId, PlacedId};
use bayplan_resources::Amount;

use super::Aim;
use super::candidates::CandidateVictim;
use super::entitlements::Grounds;
use super::planner::Planner;
use crate::api::{EndedGangs, EvictionCause};
use crate::decide::decision::{EvictionUnit, PlannedEviction};
use crate::decide::victims::{VictimReason, priority_heeds_budgets};
use crate::state::{
    AppId, Claim, FlavorId, GangId, GangPart, MemberState, NodeClass, PartId, QueueId, State, Txn,
};

/// Pods that go together: one, a whole gang, or a part that its gang can spare.
#[derive(Clone, Debug)]
pub(super) struct VictimSet {
    pub(super) victims: Rc<[Victim]>,
    pub(super) reason: VictimReason,
    pub(super) gang: Option<GangId>,
    /// The part of that gang that goes whole with it.
    pub(super) ended: Option<PartId>,
    /// What it takes from the shares of queues, and from disruption budgets.
    pub(super) loads: Vec<QueueLoad>,
    pub(super) budgets: Vec<(ObjectKey, i32)>,
    pub(super) harm: Harm,
    /// What it is taken for, and by what right if that is reclaim.
    pub(super) lack: Lack,
    pub(super) grounds: Grounds,
    /// If its one pod is moved: the node that it goes to, once that has been found.
    pub(super) next_place: Option<Name>,
}

#[derive(Clone, Debug)]
pub(super) struct Victim {
    pub(super) pod: Arc<Pod>,
    pub(super) placed: PlacedId,
    /// `None` if that is not in use.
    pub(super) node: Option<NodeId>,
    pub(super) application: Option<AppId>,
    /// The part of its gang that it is in.
    pub(super) part: PartId,
}

/// What some victims take from one queue's share.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct QueueLoad {
    pub(super) queue: QueueId,
    pub(super) size: Amount,
    pub(super) by_flavor: Vec<(FlavorId, Amount)>,
}

/// What the work is short of.
#[derive(Clone, Debug, Default)]
pub(super) struct Lack {
    pub(super) amount: Amount,
    /// The flavor in which it is, if that is on a node or under a flavor's limit.
    pub(super) flavor: Option<FlavorId>,
}

/// Lower is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Harm {
    pub(super) reluctant: usize,
    /// The highest priority that is evicted, as the work's queue sees it and then as the pod states it. In a plan to
    /// wait, it is the last end in seconds.
    pub(super) worst: Option<(i64, i32)>,
    /// The gangs of several members that go whole.
    pub(super) ended_gangs: usize,
    /// The victims that other pods depend on, or that can run on no other node.
    pub(super) irreplaceable: usize,
    pub(super) victims: usize,
    /// The seconds that the victims have run.
    pub(super) lost_work: u64,
}

impl Harm {
    pub(super) fn of<'a>(sets: impl IntoIterator<Item = &'a Rc<VictimSet>>) -> Self {
        sets.into_iter().fold(Self::default(), |sum, set| sum.and(set.harm))
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            reluctant: self.reluctant + other.reluctant,
            worst: self.worst.max(other.worst),
            ended_gangs: self.ended_gangs + other.ended_gangs,
            irreplaceable: self.irreplaceable + other.irreplaceable,
            victims: self.victims + other.victims,
            lost_work: self.lost_work.saturating_add(other.lost_work),
        }
    }
}

impl VictimSet {
    /// One of which nothing else has been worked out yet.
    pub(super) fn new(victims: Rc<[Victim]>, reason: VictimReason) -> Self {
        let (gang, ended, loads, budgets, harm, lack, next_place) = Default::default();
        let grounds = Grounds::Above(Claim::Unentitled);
        Self { victims, reason, gang, ended, loads, budgets, harm, lack, grounds, next_place }
    }

    pub(super) fn remove_from(&self, txn: &mut Txn<'_>) {
        for victim in &*self.victims {
            txn.remove(victim.placed);
        }
    }

    /// What its pods take on one node.
    pub(super) fn size_on(&self, node: NodeId) -> Amount {
        self.sizes_on(node).sum()
    }

    pub(super) fn sizes_on(&self, node: NodeId) -> impl Iterator<Item = &Amount> {
        let there = self.victims.iter().filter(move |victim| victim.node == Some(node));
        there.map(|victim| &**victim.pod.shape.requests.actual())
    }

    /// Whether a candidate goes with it.
    pub(super) fn includes(&self, candidate: &CandidateVictim) -> bool {
        if self.is_whole_gang() { self.gang == candidate.gang } else { self.has(&candidate.victim) }
    }

    pub(super) fn has(&self, victim: &Victim) -> bool {
        self.victims.iter().any(|own| own.placed == victim.placed)
    }

    /// The part that each victim is in.
    pub(super) fn parts(&self) -> impl Iterator<Item = PartId> {
        self.victims.iter().map(|victim| victim.part)
    }

    pub(super) fn unit(&self) -> EvictionUnit {
        match self.gang.zip(self.ended) {
            Some((gang, PartId::ROOT)) => EvictionUnit::Gang(gang),
            Some((gang, _)) => EvictionUnit::Part(gang),
            None => EvictionUnit::Pod,
        }
    }

    pub(super) fn is_whole_gang(&self) -> bool {
        self.ended == Some(PartId::ROOT)
    }

    /// Its pods or, of an elastic gang, as many as its minimum lacks without them. Members that have succeeded count for that.
    pub(super) fn least_to_come_back(&self, state: &State) -> &[Victim] {
        let needed = self.gang.map(|gang| &state.gangs()[gang]).and_then(|gang| {
            let (minimum, _) = gang.plain_minimum()?;
            Some(minimum.saturating_sub(gang.members.credit(PartId::ROOT)).max(1))
        });
        needed.and_then(|needed| self.victims.get(..needed)).unwrap_or(&self.victims)
    }

    pub(super) fn ignores_shares(&self) -> bool {
        matches!(self.reason, VictimReason::Evicted(EvictionCause::Recall | EvictionCause::RequiredNode))
    }

    /// `None` if its pods go by themselves.
    pub(super) fn eviction(&self, message: impl FnOnce(EvictionCause) -> Name) -> Option<PlannedEviction> {
        let VictimReason::Evicted(cause) = self.reason else { return None };
        let victims = self.victims.iter().map(|victim| victim.pod.uid.clone()).collect();
        Some(PlannedEviction { victims, unit: self.unit(), cause, message: message(cause) })
    }
}

impl Planner<'_> {
    /// Adds candidates to `sets` and to the totals, in their order, for as long as `lack_after` finds something that
    /// they help with. Of those with one priority, any that would end a gang come after the rest, as does a second try of
    /// those that the shares refused.
    pub(super) fn add_sets(
        &mut self,
        sets: &mut Vec<Rc<VictimSet>>,
        candidates: &[CandidateVictim],
        mut lack_after: impl FnMut(&mut Self, &[Rc<VictimSet>]) -> Option<Lack>,
        helps: impl Fn(&CandidateVictim, &Lack) -> bool,
    ) -> bool {
        let Some(mut lack) = lack_after(self, sets) else { return true };
        for equals in
            candidates.chunk_by(|a, b| (a.harm.reluctant, a.harm.worst) == (b.harm.reluctant, b.harm.worst))
        {
            // Each with how many sets there were when it was last tried.
            let mut untried: Vec<_> = equals.iter().map(|candidate| (candidate, None)).collect();
            for may_end_gangs in [false, true] {
                for (candidate, tried_with) in &mut untried {
                    let is_taken = || sets.iter().any(|set| set.includes(candidate));
                    let ends_gang = self.part_ended_by(candidate).is_some() && !candidate.is_alone_in_gang;
                    if (ends_gang && !may_end_gangs)
                        || *tried_with == Some(sets.len())
                        || !helps(candidate, &lack)
                        || is_taken()
                    {
                        continue;
                    }
                    *tried_with = Some(sets.len());
                    if self.add_set(sets, candidate, &lack) {
                        let Some(rest) = lack_after(self, sets) else { return true };
                        lack = rest;
                    }
                }
            }
        }
        false
    }

    /// Adds the victim set of a candidate, if it may go. A whole gang or part replaces those of its members that are
    /// there already.
    fn add_set(&mut self, sets: &mut Vec<Rc<VictimSet>>, candidate: &CandidateVictim, lack: &Lack) -> bool {
        let ended = self.part_ended_by(candidate);
        let is_in = |ended: GangPart, taken: &VictimSet| {
            taken.gang == Some(ended.gang)
                && self.txn.gangs()[ended.gang].parts().is_within(taken.victims[0].part, ended.part)
        };
        let spares: Vec<_> =
            ended.map_or_else(Vec::new, |ended| sets.extract_if(.., |taken| is_in(ended, taken)).collect());
        for spare in &spares {
            self.count(spare, false);
        }
        let allowed = candidate.reasons.into_iter().flatten().find_map(|reason| {
            let set = self.set_for(candidate, ended, reason)?;
            let judged = self.judge(&set, lack, &self.totals.loads, Some(&self.totals.loads));
            let grounds = judged.map_err(|shield| self.note_shield(shield)).ok()?;
            self.budgets_allow(&set).then(|| Rc::new(VictimSet { lack: lack.clone(), grounds, ..set }))
        });
        let is_allowed = allowed.is_some();
        *(if is_allowed { &mut self.verdicts.0 } else { &mut self.verdicts.1 }) = true;
        for set in allowed.map_or(spares, |set| vec![set]) {
            self.count(&set, true);
            sets.push(set);
        }
        is_allowed
    }

    /// The candidate's gang, or the part of it, that has to go with it on top of the members that have been taken.
    pub(super) fn part_ended_by(&self, candidate: &CandidateVictim) -> Option<GangPart> {
        let (gang, own) = (candidate.gang?, candidate.victim.part);
        let taken = self.totals.spares.get(&gang).into_iter().flatten().copied();
        let ended = self.txn.gangs()[gang].parts_ended_by(taken.chain([own]));
        let part = ended.into_iter().find(|part| self.txn.gangs()[gang].parts().is_within(own, *part))?;
        Some(GangPart { gang, part })
    }

    /// Whether a gang can spare a set on top of the members that have been taken.
    pub(super) fn can_spare(&self, gang: GangId, set: &VictimSet) -> bool {
        let taken = self.totals.spares.get(&gang).into_iter().flatten().copied();
        self.txn.gangs()[gang].can_spare(taken.chain(set.parts()))
    }

    /// The candidate alone, or with the part that is `ended` if the settings let that go for `reason`.
    pub(super) fn set_for(
        &mut self,
        candidate: &CandidateVictim,
        ended: Option<GangPart>,
        reason: VictimReason,
    ) -> Option<VictimSet> {
        let set = match ended {
            Some(ended) if !self.may_end(ended, reason) => return None,
            Some(ended) => VictimSet::clone(&*self.whole_part(ended, reason)?),
            None => self.set_of(std::slice::from_ref(candidate), reason, None),
        };
        let is_spare = set.gang.is_some() && !set.is_whole_gang();
        let spares_above = if let Aim::Evict(allowed) = self.aim { allowed.spares_above } else { None };
        (is_spare
            || spares_above.is_none_or(|worst| set.harm.ended_gangs == 0 && set.harm.worst <= Some(worst)))
        .then_some(set)
    }

    fn may_end(&self, GangPart { gang, part }: GangPart, reason: VictimReason) -> bool {
        let Some(work) = self.work else { return true };
        let settings = &self.txn.ledger().queues[work.partition_id].catalog.settings.preemption;
        let ended = match reason {
            // A part is spare, but a move has a next place for one pod only.
            _ if part != PartId::ROOT => return reason != VictimReason::Evicted(EvictionCause::Move),
            VictimReason::Evicted(EvictionCause::Reclaim) => settings.reclaim_ends_gangs,
            VictimReason::Evicted(EvictionCause::Priority) => settings.priority_ends_gangs,
            // A move ends no gang but one that is a single pod.
            VictimReason::Evicted(EvictionCause::Move)
                if self.txn.gangs()[gang].members.count(MemberState::WITH_ROOM) > 1 =>
            {
                EndedGangs::None
            }
            VictimReason::Evicted(EvictionCause::Move) => EndedGangs::SinglePods,
            _ => EndedGangs::Any,
        };
        match ended {
            EndedGangs::Any => true,
            EndedGangs::SinglePods => self.txn.gangs()[gang].needs_one_pod_at_most(),
            EndedGangs::None => false,
        }
    }

    fn whole_part(
        &mut self,
        GangPart { gang, part }: GangPart,
        reason: VictimReason,
    ) -> Option<Rc<VictimSet>> {
        let mut known = self.whole_gangs.get(&gang).into_iter().flatten();
        if let Some((_, known)) = known.find(|(key, _)| *key == (part, reason)) {
            return known.clone();
        }
        let of_gang = self.sets.iter().filter(|set| set.gang == Some(gang));
        let taken: foldhash::HashSet<&Uid> =
            of_gang.flat_map(|set| &*set.victims).map(|victim| &victim.pod.uid).collect();
        let members = &self.txn.gangs()[gang].parts()[part];
        let is_several = part == PartId::ROOT && members.count(MemberState::WITH_ROOM) > 1;
        let uids: Vec<_> =
            members.uids(MemberState::WITH_ROOM).filter(|uid| !taken.contains(uid)).cloned().collect();
        let candidates: Option<Vec<_>> =
            uids.iter().map(|uid| self.gang_member_candidate(uid, reason)).collect();
        let set = candidates.filter(|all| !all.is_empty()).map(|all| {
            let set = self.set_of(&all, reason, Some(part));
            Rc::new(VictimSet {
                gang: Some(gang),
                harm: Harm { ended_gangs: is_several.into(), ..set.harm },
                ..set
            })
        });
        self.whole_gangs.entry(gang).or_default().push(((part, reason), set.clone()));
        set
    }

    fn set_of(
        &self,
        candidates: &[CandidateVictim],
        reason: VictimReason,
        ended: Option<PartId>,
    ) -> VictimSet {
        let victims = candidates.iter().map(|candidate| candidate.victim.clone()).collect();
        let mut set = VictimSet { gang: candidates[0].gang, ended, ..VictimSet::new(victims, reason) };
        for CandidateVictim { victim, load, harm, .. } in candidates {
            set.harm = set.harm.and(*harm);
            if !matches!(reason, VictimReason::Evicted(_)) {
                continue;
            }
            if let Some((queue, class)) = *load {
                add_load(&mut set.loads, queue, class, victim.pod.shape.requests.charged());
            }
            for budget in self.txn.budgets_of(&victim.pod) {
                *value_mut(&mut set.budgets, &budget) += 1;
            }
        }
        set
    }

    /// Whether the disruption budgets allow a set on top of the totals. If not, the work waits for them.
    pub(super) fn budgets_allow(&mut self, set: &VictimSet) -> bool {
        let respects_budgets = match (self.aim, self.work, set.reason) {
            _ if set.budgets.is_empty() => false,
            (Aim::Trim { respects_budgets, .. }, ..) => respects_budgets,
            (Aim::Evict(allowed), Some(work), VictimReason::Evicted(EvictionCause::Priority)) => {
                let queue =
                    set.victims[0].application.map(|application| self.txn.ledger()[application].queue);
                !allowed.may_break_budgets || priority_heeds_budgets(&self.txn, work, queue)
            }
            (_, Some(work), VictimReason::Evicted(EvictionCause::Reclaim | EvictionCause::Recall)) => {
                self.txn.ledger().queues[work.partition_id].catalog.settings.preemption.reclaim_heeds_budgets
            }
            (.., VictimReason::Evicted(EvictionCause::Move)) => true,
            _ => false,
        };
        let is_within = |(key, count): &(ObjectKey, i32)| {
            let budget = self.txn.snapshot().object::<DisruptionBudget>(key);
            self.totals.budgets.get(key).unwrap_or(&0) + count
                <= budget.map_or(i32::MAX, |budget| budget.disruptions_allowed)
        };
        let is_allowed = !respects_budgets || set.budgets.iter().all(is_within);
        self.findings.awaits_budgets |= !is_allowed;
        is_allowed
    }
}

pub(super) fn size_of(victims: &[Victim]) -> Amount {
    victims.iter().map(|victim| &**victim.pod.shape.requests.charged()).sum()
}

/// Adds a pod of `queue`, on a node of `class`.
fn add_load(loads: &mut Vec<QueueLoad>, queue: QueueId, class: NodeClass, size: &Amount) {
    let position = loads.iter().position(|load| load.queue == queue).unwrap_or_else(|| {
        loads.push(QueueLoad { queue, size: Amount::new(), by_flavor: Vec::new() });
        loads.len() - 1
    });
    loads[position].size += size;
    if let Some(flavor) = class.flavor() {
        *value_mut(&mut loads[position].by_flavor, &flavor) += size;
    }
}

pub(super) fn value_mut<'a, K: Clone + PartialEq, V: Default>(
    table: &'a mut Vec<(K, V)>,
    key: &K,
) -> &'a mut V {
    let position = table.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
        table.push((key.clone(), V::default()));
        table.len() - 1
    });
    &mut table[position].1
}

/// The order in which victims are considered for a reprieve. Among equals, the last to be chosen is first.
pub(super) fn most_harmful_first(sets: &[Rc<VictimSet>]) -> Vec<Rc<VictimSet>> {
    let mut sets = sets.to_vec();
    sets.sort_by_key(|set| set.harm);
    sets.reverse();
    sets
}
