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
    /// Adds the unit of a suspect to `units` and to the toll, if it may go. A whole gang takes the place of its
    /// members that are there already. The work `lacks` the resources in that amount.
    pub(super) fn add_unit(
        &mut self,
        units: &mut Vec<Rc<VictimSet>>,
        candidate: &CandidateVictim,
        lacks: &Amount,
    ) {
        let whole = candidate.gang.filter(|gang| !self.is_spare(*gang, candidate));
        let spares: Vec<_> =
            whole.map_or_else(Vec::new, |_| units.extract_if(.., |own| own.gang == whole).collect());
        for spare in &spares {
            self.count(spare, false);
        }
        for unit in self.unit_for(candidate, whole, lacks).map_or(spares, |unit| vec![unit]) {
            self.count(&unit, true);
            units.push(unit);
        }
    }

    fn is_spare(&self, gang: GangId, candidate: &CandidateVictim) -> bool {
        let taken = self.totals.spares.get(&gang).into_iter().flatten();
        self.txn.gangs()[gang].can_spare(&taken.chain([&candidate.victim.role]))
    }

    /// The suspect, or the `whole` of its gang, on the first grounds that are allowed on top of the toll.
    fn unit_for(
        &mut self,
        candidate: &CandidateVictim,
        whole: Option<GangId>,
        lacks: &Amount,
    ) -> Option<Rc<VictimSet>> {
        candidate.reason.into_iter().flatten().find_map(|reason| {
            let unit = match whole {
                Some(gang) if self.may_end(gang, reason) => self.whole(gang, reason)?,
                Some(_) => return None,
                None => Rc::new(self.unit_of(std::slice::from_ref(candidate), reason, false)),
            };
            if !self.shares_allow(&unit, lacks) {
                return None;
            }
            if !self.budgets_allow(&unit) {
                self.findings.awaits_budgets = true;
                return None;
            }
            Some(unit)
        })
    }

    fn may_end(&self, gang: GangId, reason: VictimReason) -> bool {
        let Some(work) = self.work else { return true };
        let settings = &self.txn.ledger().queues[work.pool].catalog.settings.preemption;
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

    fn whole(&mut self, gang: GangId, reason: VictimReason) -> Option<Rc<VictimSet>> {
        if let Some((_, known)) = self.wholes.get(&gang).into_iter().flatten().find(|(own, _)| *own == reason)
        {
            return known.clone();
        }
        let is_taken = |uid: &&Uid| {
            let own = self.units.iter().filter(|unit| unit.gang == Some(gang));
            own.flat_map(|unit| &unit.victims).any(|victim| victim.pod.uid == **uid)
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
        let unit =
            candidates.map(|all| Rc::new(VictimSet { gang: Some(gang), ..self.unit_of(&all, reason, true) }));
        self.wholes.entry(gang).or_default().push((reason, unit.clone()));
        unit
    }

    fn unit_of(
        &self,
        candidates: &[CandidateVictim],
        reason: VictimReason,
        is_whole_gang: bool,
    ) -> VictimSet {
        let (victims, gang) = (candidates.iter().map(|own| own.victim.clone()).collect(), candidates[0].gang);
        let (loads, budgets) = (Vec::new(), Vec::new());
        let mut unit =
            VictimSet { victims, reason, gang, is_whole_gang, loads, budgets, harm: Harm::default() };
        for CandidateVictim { victim, load, harm, .. } in candidates {
            unit.harm = unit.harm.and(*harm);
            if !matches!(reason, VictimReason::Evicted(_)) {
                continue;
            }
            if let Some(queue) = load {
                *entry(&mut unit.loads, queue) += &**victim.pod.shape.requests.charged();
            }
            for budget in self.txn.budgets_of(&victim.pod) {
                *entry(&mut unit.budgets, &budget) += 1;
            }
        }
        unit
    }

    fn shares_allow(&self, unit: &VictimSet, lacks: &Amount) -> bool {
        let mut loads = unit.loads.iter();
        match (self.aim, self.work, unit.reason) {
            (Aim::Evict(allowed), Some(work), VictimReason::Evicted(EvictionCause::Reclaim)) => {
                let queues = &self.txn.ledger().queues;
                let may_give = |(queue, size): &(QueueId, Amount)| {
                    let is_above = |level| self.is_above(level, size, lacks, allowed.may_overshoot);
                    queues.stays_within(queues.side(work.queue, *queue), &self.size.0, &self.size.1)
                        && queues.side(*queue, work.queue).into_iter().all(is_above)
                };
                !unit.loads.is_empty() && loads.all(may_give)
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
            lacks.get(name) > 0 && self.surplus(level, name).is_some_and(|own| own >= least)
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

    /// What a queue has beyond its entitlement in a resource once the toll is paid; `None` if it has none in it.
    fn surplus(&self, level: QueueId, name: &ResourceName) -> Option<u128> {
        let shares = &self.txn.ledger().queues[level].shares;
        let totals = self.totals.loads.get(&level).map_or(0, |own| own.get(name));
        Some(shares.used.get(name).saturating_sub(totals).saturating_sub(shares.entitled.get(name)?))
    }

    fn budgets_allow(&self, unit: &VictimSet) -> bool {
        let heeds_budgets = match (self.aim, self.work, unit.reason) {
            (Aim::Trim { heeds_budgets, .. }, ..) => heeds_budgets,
            (Aim::Evict(allowed), _, VictimReason::Evicted(EvictionCause::Priority)) => {
                !allowed.may_break_budgets
            }
            (_, Some(work), VictimReason::Evicted(EvictionCause::Reclaim | EvictionCause::Recall)) => {
                self.txn.ledger().queues[work.pool].catalog.settings.preemption.reclaim_heeds_budgets
            }
            _ => false,
        };
        !heeds_budgets
            || unit.budgets.iter().all(|(key, count)| {
                let allowed = self
                    .txn
                    .snapshot()
                    .object::<DisruptionBudget>(key)
                    .map_or(i32::MAX, |own| own.disruptions_allowed);
                self.totals.budgets.get(key).unwrap_or(&0) + count <= allowed
            })
    }
}

pub(crate) fn entry<'a, K: Clone + PartialEq, V: Default>(table: &'a mut Vec<(K, V)>, key: &K) -> &'a mut V {
    let position = table.iter().position(|(own, _)| own == key).unwrap_or_else(|| {
        table.push((key.clone(), V::default()));
        table.len() - 1
    });
    &mut table[position].1
}
