//! Which pods go together, and whether the shares and the disruption budgets allow that.

use std::rc::Rc;

use bayplan_framework::model::{DisruptionBudget, Uid};
use bayplan_resources::{Amount, ResourceName};

use super::candidates::CandidateVictim;
use super::{Aim, Harm, Planner, VictimSet};
use crate::api::{EndedGangs, EvictionCause};
use crate::decide::victims::VictimReason;
use crate::state::{GangId, MemberState, QueueId};

impl Planner<'_> {
    /// Adds the victim set of a candidate to `sets` and to the totals, if it may go. A whole gang replaces those of
    /// its members that are there already. `lacks` is what the work is still short of.
    pub(super) fn add_set(
        &mut self,
        sets: &mut Vec<Rc<VictimSet>>,
        candidate: &CandidateVictim,
        lacks: &Amount,
    ) {
        let whole_gang = candidate.gang.filter(|gang| !self.is_spare(*gang, candidate));
        let spares: Vec<_> = whole_gang
            .map_or_else(Vec::new, |_| sets.extract_if(.., |taken| taken.gang == whole_gang).collect());
        for spare in &spares {
            self.count(spare, false);
        }
        for set in self.set_for(candidate, whole_gang, lacks).map_or(spares, |set| vec![set]) {
            self.count(&set, true);
            sets.push(set);
        }
    }

    fn is_spare(&self, gang: GangId, candidate: &CandidateVictim) -> bool {
        let taken = self.totals.spares.get(&gang).into_iter().flatten();
        self.txn.gangs()[gang].can_spare(&taken.chain([&candidate.victim.role]))
    }

    /// The candidate alone, or its `whole_gang`, for the first reason that shares and budgets allow on top of the
    /// totals.
    fn set_for(
        &mut self,
        candidate: &CandidateVictim,
        whole_gang: Option<GangId>,
        lacks: &Amount,
    ) -> Option<Rc<VictimSet>> {
        candidate.reasons.into_iter().flatten().find_map(|reason| {
            let set = match whole_gang {
                Some(gang) if self.may_end(gang, reason) => self.whole_gang(gang, reason)?,
                Some(_) => return None,
                None => Rc::new(self.set_of(std::slice::from_ref(candidate), reason, false)),
            };
            if !self.shares_allow(&set, lacks) {
                return None;
            }
            if !self.budgets_allow(&set) {
                self.findings.awaits_budgets = true;
                return None;
            }
            Some(set)
        })
    }

    fn may_end(&self, gang: GangId, reason: VictimReason) -> bool {
        let Some(work) = self.work else { return true };
        let settings = &self.txn.ledger().queues[work.partition_id].catalog.settings.preemption;
        let ended = match reason {
            VictimReason::Evicted(EvictionCause::Reclaim) => settings.reclaim_ends_gangs,
            VictimReason::Evicted(EvictionCause::Priority) => settings.priority_ends_gangs,
            _ => EndedGangs::Any,
        };
        match ended {
            EndedGangs::Any => true,
            EndedGangs::SinglePods => self.txn.gangs()[gang].needs_one_pod_at_most(),
            EndedGangs::None => false,
        }
    }

    fn whole_gang(&mut self, gang: GangId, reason: VictimReason) -> Option<Rc<VictimSet>> {
        if let Some((_, known)) = self
            .whole_gangs
            .get(&gang)
            .into_iter()
            .flatten()
            .find(|(known_reason, _)| *known_reason == reason)
        {
            return known.clone();
        }
        let is_taken = |uid: &&Uid| {
            let of_gang = self.sets.iter().filter(|set| set.gang == Some(gang));
            of_gang.flat_map(|set| &set.victims).any(|victim| victim.pod.uid == **uid)
        };
        let uids: Vec<_> = self.txn.gangs()[gang]
            .members
            .uids(MemberState::WITH_ROOM)
            .filter(|uid| !is_taken(uid))
            .cloned()
            .collect();
        let candidates: Option<Vec<_>> =
            uids.iter().map(|uid| self.gang_member_candidate(uid, reason)).collect();
        let candidates = candidates.filter(|all| !all.is_empty());
        let set =
            candidates.map(|all| Rc::new(VictimSet { gang: Some(gang), ..self.set_of(&all, reason, true) }));
        self.whole_gangs.entry(gang).or_default().push((reason, set.clone()));
        set
    }

    fn set_of(&self, candidates: &[CandidateVictim], reason: VictimReason, is_whole_gang: bool) -> VictimSet {
        let (victims, gang) =
            (candidates.iter().map(|candidate| candidate.victim.clone()).collect(), candidates[0].gang);
        let (loads, budgets) = (Vec::new(), Vec::new());
        let mut set =
            VictimSet { victims, reason, gang, is_whole_gang, loads, budgets, harm: Harm::default() };
        for CandidateVictim { victim, load, harm, .. } in candidates {
            set.harm = set.harm.and(*harm);
            if !matches!(reason, VictimReason::Evicted(_)) {
                continue;
            }
            if let Some(queue) = load {
                *value_mut(&mut set.loads, queue) += &**victim.pod.shape.requests.charged();
            }
            for budget in self.txn.budgets_of(&victim.pod) {
                *value_mut(&mut set.budgets, &budget) += 1;
            }
        }
        set
    }

    fn shares_allow(&self, set: &VictimSet, lacks: &Amount) -> bool {
        let mut loads = set.loads.iter();
        match (self.aim, self.work, set.reason) {
            (Aim::Evict(allowed), Some(work), VictimReason::Evicted(EvictionCause::Reclaim)) => {
                let queues = &self.txn.ledger().queues;
                let may_give = |(queue, size): &(QueueId, Amount)| {
                    let is_above = |level| self.is_above(level, size, lacks, allowed.may_overshoot);
                    queues.stays_within(queues.side(work.queue, *queue), &self.size.0, &self.size.1)
                        && queues.side(*queue, work.queue).into_iter().all(is_above)
                };
                !set.loads.is_empty() && loads.all(may_give)
            }
            (_, Some(work), VictimReason::Evicted(EvictionCause::Priority)) if !work.is_critical() => {
                loads.all(|(queue, size)| self.keeps_entitlement(*queue, work.queue, size))
            }
            (Aim::Trim { keeps_entitlements_below: Some(parent), .. }, ..) => {
                loads.all(|(queue, size)| self.keeps_entitlement(*queue, parent, size))
            }
            _ => true,
        }
    }

    /// Whether a queue has `size` to give in something that is lacking or, if it `may_overshoot`, any part of that.
    fn is_above(&self, level: QueueId, size: &Amount, lacks: &Amount, may_overshoot: bool) -> bool {
        let has_surplus = |(name, units): (&ResourceName, u128)| {
            let least = if may_overshoot { 1 } else { units };
            lacks.get(name) > 0 && self.surplus(level, name).is_some_and(|surplus| surplus >= least)
        };
        self.txn.ledger().queues[level].shares.entitled.is_none() || size.iter().any(has_surplus)
    }

    /// Whether `queue`, and its ancestors that `other` does not share, stay at or above their entitlements in
    /// something that `size` takes. If not they would reclaim it.
    fn keeps_entitlement(&self, queue: QueueId, other: QueueId, size: &Amount) -> bool {
        self.txn.ledger().queues.side(queue, other).into_iter().all(|level| {
            let mut is_kept =
                size.iter().filter_map(|(name, units)| Some(self.surplus(level, name)? >= units)).peekable();
            is_kept.peek().is_none() || is_kept.any(|is_kept| is_kept)
        })
    }

    /// What a queue has beyond its entitlement in a resource once the plan's victims are gone. `None` if it has no
    /// entitlement in that.
    fn surplus(&self, level: QueueId, name: &ResourceName) -> Option<u128> {
        let shares = &self.txn.ledger().queues[level].shares;
        let taken = self.totals.loads.get(&level).map_or(0, |load| load.get(name));
        Some(shares.used.get(name).saturating_sub(taken).saturating_sub(shares.entitled.get(name)?))
    }

    fn budgets_allow(&self, set: &VictimSet) -> bool {
        let respects_budgets = match (self.aim, self.work, set.reason) {
            (Aim::Trim { respects_budgets, .. }, ..) => respects_budgets,
            (Aim::Evict(allowed), _, VictimReason::Evicted(EvictionCause::Priority)) => {
                !allowed.may_break_budgets
            }
            (_, Some(work), VictimReason::Evicted(EvictionCause::Reclaim | EvictionCause::Recall)) => {
                self.txn.ledger().queues[work.partition_id].catalog.settings.preemption.reclaim_heeds_budgets
            }
            _ => false,
        };
        !respects_budgets
            || set.budgets.iter().all(|(key, count)| {
                let allowed = self
                    .txn
                    .snapshot()
                    .object::<DisruptionBudget>(key)
                    .map_or(i32::MAX, |budget| budget.disruptions_allowed);
                self.totals.budgets.get(key).unwrap_or(&0) + count <= allowed
            })
    }
}

fn value_mut<'a, K: Clone + PartialEq, V: Default>(table: &'a mut Vec<(K, V)>, key: &K) -> &'a mut V {
    let position = table.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
        table.push((key.clone(), V::default()));
        table.len() - 1
    });
    &mut table[position].1
}
