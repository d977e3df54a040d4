//! Tries the kinds of eviction in order, and carries out the first plan.

use std::sync::Arc;

use bayplan_framework::model::{DisruptionBudget, Lifecycle, Name, Pod};

use super::{Aim, Grounds, Plan, Powers, Unit};
use crate::holds::Purpose;
use crate::work::{Retry, Work};
use crate::{EvictionCause, EvictionMode, Scheduler};

impl Scheduler {
    /// Takes back what is owed to the work: lent room, and its queue's entitlement. If it `is_limited`, no
    /// PostFilter will run, so its priority is tried too. Returns whether room is being made for it.
    pub(crate) fn evict_by_plan(&mut self, work: &Work, is_limited: bool, retry: &mut Retry) -> bool {
        if self.claim_stands(work, retry) {
            return true;
        }
        let required_node = self.ledger.queues[work.pool].catalog.settings.preemption.required_node;
        let owed = self.powers_owed(work, retry);
        let is_agent = self.pending[work.head].submission.is_node_agent;
        // Nobody knows any more for whom these were evicted, and their queue no longer has a surplus.
        let is_heir =
            self.may_ever_reclaim(work) && self.has_inherited_victims() && self.is_within_entitlement(work);
        let tries = [
            Some(Powers { reclaim: false, ..owed }).filter(|_| owed.recall),
            Some(Powers { required_node: true, ..Powers::default() })
                .filter(|_| required_node && is_agent && self.may_preempt(work)),
            Some(Powers::default()).filter(|_| is_heir || self.has_placeholders(work)),
            Some(owed).filter(|_| owed.reclaim),
            Some(Powers { may_overshoot: true, ..owed }).filter(|_| owed.reclaim),
        ];
        self.try_powers(work, tries.into_iter().flatten(), retry)
            || (is_limited && self.outrank_by_plan(work, retry))
    }

    /// Evicts by priority where a PostFilter plugin cannot: for a gang, under a limit, or among gangs and
    /// entitlements. Returns whether room is being made for the work.
    pub(crate) fn outrank_by_plan(&mut self, work: &Work, retry: &mut Retry) -> bool {
        let heeds_budgets = self.ledger.queues[work.pool].catalog.settings.preemption.priority_heeds_budgets;
        if !self.may_outrank(work) {
            return false;
        }
        let powers = Powers { priority: true, may_overshoot: true, ..self.powers_owed(work, retry) };
        let may_break = !heeds_budgets && self.snapshot.objects::<DisruptionBudget>().next().is_some();
        self.try_powers(
            work,
            [powers].into_iter().chain(may_break.then_some(Powers { may_break_budgets: true, ..powers })),
            retry,
        )
    }

    /// Whether pods are still leaving for the work, and are not stuck.
    pub(crate) fn claim_stands(&self, work: &Work, retry: &mut Retry) -> bool {
        let claim = work.holdings.iter().find_map(|id| match &self.holds.get(*id)?.purpose {
            Purpose::Claim(victims, _) => Some(victims),
            _ => None,
        });
        let mut leaving = claim.into_iter().flatten().filter_map(|uid| self.submission_of(uid));
        let Some(victim) = leaving.find(|own| own.pod.is_terminating() && !self.is_stuck(own)) else {
            return false;
        };
        retry.by(self.stuck_from(victim));
        true
    }

    fn try_powers(&mut self, work: &Work, tries: impl Iterator<Item = Powers>, retry: &mut Retry) -> bool {
        for powers in tries {
            // With no powers, a plan only claims the room of pods that are leaving.
            let brake = self.brake_for(work).filter(|_| powers != Powers::default());
            if let Some(brake) = brake.filter(|brake| brake.stops_planning() || retry.brake.is_some()) {
                retry.heed(brake);
                continue;
            }
            if self.is_paused(work, retry) {
                break;
            }
            self.totals.preemption_attempts += 1;
            let Some(plan) = self.plan(work, Aim::Evict(powers), retry) else { continue };
            // Pods that leave by themselves may take their time, and are nobody's doing.
            let is_ordered = |unit: &Unit| {
                unit.grounds != Grounds::Leaving || unit.victims[0].pod.lifecycle == Lifecycle::Preempted
            };
            if !plan.units.iter().any(|unit| is_ordered(unit)) {
                let leaving =
                    plan.units.iter().filter_map(|unit| self.submission_of(&unit.victims[0].pod.uid));
                retry.by(leaving.filter_map(|own| self.stuck_from(own)).min());
                break;
            }
            if let Some(dry_run) = brake {
                self.evict_planned(work, &plan);
                retry.heed(dry_run);
                break;
            }
            self.carry_out(work, &plan, retry);
            return true;
        }
        false
    }

    fn carry_out(&mut self, work: &Work, plan: &Plan, retry: &mut Retry) {
        self.lower_holds(0);
        let victims = plan.units.iter().flat_map(|unit| &unit.victims);
        let uids: Vec<_> = victims.map(|victim| victim.pod.uid.clone()).collect();
        let watched: Vec<_> = uids.iter().filter_map(|uid| Some(self.resident(uid)?.node.clone())).collect();
        let causes = plan
            .units
            .iter()
            .filter_map(|unit| if let Grounds::Evicted(cause) = unit.grounds { Some(cause) } else { None });
        let places: Vec<_> = plan.spots.iter().map(|(id, node)| (*id, Some(node.clone()))).collect();
        self.hold(Purpose::Claim(uids, causes.min().unwrap_or(EvictionCause::Reclaim)), &places, &watched);
        self.release_holdings(work);

        self.evict_planned(work, plan);
        self.line.note_progress();
        self.displace(&work.passed, &plan.spots.iter().map(|(_, node)| node.clone()).collect::<Vec<_>>());
        // A victim that had not started is gone at once, and no event will say so.
        if self.single(plan.spots[0].0).is_none_or(|own| !self.claim_stands(&own, retry)) {
            retry.by(Some(self.now));
        }
        retry.effort = 0;
    }

    fn evict_planned(&mut self, work: &Work, plan: &Plan) {
        let preemptor = Arc::clone(self.pending[work.head].pod());
        for unit in &plan.units {
            if let Grounds::Evicted(cause) = unit.grounds {
                let message = self.eviction_message(work, unit, cause);
                self.evict_unit(unit, Some(&preemptor), cause, &message);
            }
        }
    }

    pub(super) fn evict_unit(
        &mut self,
        unit: &Unit,
        preemptor: Option<&Arc<Pod>>,
        cause: EvictionCause,
        message: &Name,
    ) {
        let is_real = self.settings.brakes.evictions == EvictionMode::On;
        if let Some(gang) = unit.gang.filter(|_| unit.is_whole_gang && is_real) {
            self.gangs.note_eviction(gang);
        }
        for victim in &unit.victims {
            self.evict(&victim.pod.uid, preemptor, cause, message.clone());
            if unit.is_whole_gang {
                self.insist_on(&victim.pod.uid);
            }
        }
    }

    fn eviction_message(&self, work: &Work, unit: &Unit, cause: EvictionCause) -> Name {
        let queues = &self.ledger.queues;
        let taker = match work.gang.filter(|_| work.is_minimum) {
            Some(gang) => format!("gang {}", self.gangs[gang].key),
            None => format!("pod {}", self.pending[work.head].pod()),
        };
        let why = match cause {
            EvictionCause::Recall => "for which the room that it borrowed was held".to_owned(),
            EvictionCause::RequiredNode => "which can run on no other node".to_owned(),
            EvictionCause::Reclaim => {
                let giver = unit.loads.first().map_or(work.queue, |(queue, _)| *queue);
                let (own, giver) = (queues[work.queue].path(), queues[giver].path());
                format!("because queue {own} is within its entitlement and queue {giver} is above its own")
            }
            _ => "which has a higher priority".to_owned(),
        };
        let with_gang = if unit.is_whole_gang { " with the rest of its gang" } else { "" };
        format!("Preempted{with_gang} by {taker}, {why}").into()
    }
}
