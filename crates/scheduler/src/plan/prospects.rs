//! What evictions could do for some work, in words. Plans are made as in earnest, and none is carried out.

use bayplan_framework::model::PreemptionPolicy;

use super::{Aim, Plan, Powers};
use crate::Scheduler;
use crate::explain::listed;
use crate::settings::LONGEST_DELAY;
use crate::work::{Retry, Work};

impl Scheduler {
    /// Why neither reclaim nor priority has made room for the work: a sentence on each.
    pub(crate) fn eviction_prospects(&mut self, work: &Work, retry: &mut Retry) -> Vec<String> {
        let refuses = |id: &_| self.pending[*id].pod().shape.preemption_policy == PreemptionPolicy::Never;
        if work.members.iter().any(refuses) {
            return vec!["Its preemptionPolicy is Never.".to_owned()];
        }
        if !self.may_preempt(work) && work.is_minimum {
            return vec![
                "An extender has a say in its nodes or its victims, so it may evict nothing.".to_owned(),
            ];
        }
        let prospects = [self.reclaim_prospect(work, retry), self.priority_prospect(work, retry)];
        let brake = self.brake_for(work).map(|brake| brake.remark().trim_start().to_owned());
        let brake = brake.filter(|_| prospects.iter().any(Result::is_ok));
        prospects.into_iter().map(|(Ok(text) | Err(text))| text).chain(brake).collect()
    }

    /// The plan by which the work's priority would make room, if there is one.
    pub(crate) fn plan_by_priority(&mut self, work: &Work, retry: &mut Retry) -> Option<Plan> {
        let preemption = &self.ledger.queues[work.pool].catalog.settings.preemption;
        let may_break_budgets = !preemption.priority_heeds_budgets;
        let powers = Powers { priority: true, may_overshoot: true, may_break_budgets, ..Powers::default() };
        self.may_outrank(work).then(|| self.plan(work, Aim::Evict(powers), retry)).flatten()
    }

    fn priority_prospect(&mut self, work: &Work, retry: &mut Retry) -> Result<String, String> {
        let priority = work.priority;
        if !self.preempts_by_priority(work) {
            return Err("Preemption by priority is off for it.".to_owned());
        }
        if !self.may_outrank(work) {
            return Err(format!("No running pod has a priority below its own, which is {priority}."));
        }
        let plan = self.plan_by_priority(work, retry).ok_or_else(|| {
            format!("Evicting every pod that it may, of those with a priority below {priority}, would not make room.")
        })?;
        Ok(format!("Its priority would make room by evicting {}.", listed(plan.victims())))
    }

    fn reclaim_prospect(&mut self, work: &Work, retry: &mut Retry) -> Result<String, String> {
        let queue = &self.ledger.queues[work.queue];
        let (path, delay) = (queue.path().clone(), queue.settings.preemption_delay.unwrap_or_default());
        if !self.ledger.queues[work.pool].catalog.settings.preemption.reclaim {
            return Err("Reclaim is off in its partition.".to_owned());
        }
        if !self.may_preempt(work) {
            return Err(
                "An extender has a say in its nodes or its victims, so it may not reclaim.".to_owned()
            );
        }
        if !self.may_ever_reclaim(work) {
            return Err(format!(
                "Queue {path} has no guarantee and no weight, so it is owed nothing to reclaim."
            ));
        }
        if !self.is_within_entitlement(work) {
            return Err(self.excess_over_entitlement(work));
        }
        if !self.could_reclaim(work, || self.surpluses()) {
            return Err(format!(
                "Queue {path} is within its entitlement, but no reclaimable queue is above its own in what is needed."
            ));
        }
        let powers = Powers { reclaim: true, may_overshoot: true, ..Powers::default() };
        let plan = self.plan(work, Aim::Evict(powers), retry).ok_or_else(|| {
            format!(
                "Queue {path} is within its entitlement, but all that it may take back would not make room."
            )
        })?;
        let due = self.pending[work.head].first_seen + delay.min(LONGEST_DELAY);
        let wait = due.duration_since(self.now).ok().filter(|wait| !wait.is_zero());
        let when = wait.map(|wait| format!(", once its queue's delay is over in {} s", wait.as_secs() + 1));
        Ok(format!(
            "Reclaim would make room by evicting {}{}.",
            listed(plan.victims()),
            when.unwrap_or_default()
        ))
    }

    fn excess_over_entitlement(&self, work: &Work) -> String {
        let (queues, (size, extra)) = (&self.ledger.queues, self.size_of(work));
        let nearest = queues.entitled_to(&size, queues.lineage(work.queue)).next();
        let excess =
            nearest.and_then(|own| Some((own, own.shares.entitled.first_excess(&own.shares.used, &extra)?)));
        let Some((queue, excess)) = excess else {
            return format!("Queue {} is entitled to nothing of what is needed.", queues[work.queue].path());
        };
        let [entitled, used, asked] =
            [excess.limit, excess.used, excess.requested].map(|units| excess.resource.display(units));
        format!(
            "Queue {} is entitled to {}={entitled} and uses {used}; it may not reclaim for {asked} more.",
            queue.path(),
            excess.resource
        )
    }
}
