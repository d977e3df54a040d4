//! Which kinds of eviction some work is entitled to.

use std::borrow::Borrow;

use bayplan_framework::extender::Verbs;
use bayplan_framework::internal::{ExtenderSet, ProfileExt, interested_extenders};
use bayplan_framework::model::PreemptionPolicy;
use bayplan_framework::snapshot::PartitionId;
use bayplan_resources::ResourceName;
use foldhash::HashMap;

use super::State;
use super::queues::QueueId;
use super::work::Work;

/// The resources in which some reclaimable queue is above its entitlement, with the queue if it is the only one.
pub(crate) type Surpluses = HashMap<(PartitionId, ResourceName), Option<QueueId>>;

impl State {
    /// Whether the work may preempt by priority, and any pod has a lower one.
    pub(crate) fn may_preempt_lower_priority(&self, work: &Work) -> bool {
        self.snapshot.lowest_priority().is_some_and(|lowest| lowest < work.priority)
            && self.preempts_by_priority(work)
    }

    /// Whether the partition, the profile and the pods themselves all allow preemption by priority.
    pub(crate) fn preempts_by_priority(&self, work: &Work) -> bool {
        self.ledger.queues[work.partition_id].catalog.settings.preemption.priority
            && self.pods.pending[work.head].profile.has_post_filter()
            && self.may_preempt(work)
    }

    /// Whether a change in the shares could let the work reclaim.
    pub(crate) fn may_ever_reclaim(&self, work: &Work) -> bool {
        let queues = &self.ledger.queues;
        let has_entitlement =
            |id: QueueId| queues[id].weight().is_some() || !queues[id].settings.guaranteed.is_zero();
        queues[work.partition_id].catalog.settings.preemption.reclaim
            && queues.lineage(work.queue).any(has_entitlement)
            && self.may_preempt(work)
    }

    /// Whether the work is within its queue's entitlement, while another queue is above its entitlement to a
    /// resource that the work needs.
    pub(crate) fn could_reclaim<S: Borrow<Surpluses>>(
        &self,
        work: &Work,
        surpluses: impl FnOnce() -> S,
    ) -> bool {
        self.is_within_entitlement(work) && {
            let (surpluses, (size, _)) = (surpluses(), self.size_of(work));
            let is_elsewhere = |sole: &Option<QueueId>| *sole != Some(work.queue);
            size.iter().any(|(name, _)| {
                surpluses.borrow().get(&(work.partition_id, name.clone())).is_some_and(is_elsewhere)
            })
        }
    }

    /// Whether the nearest queue that is entitled to a resource that the work needs would stay within its
    /// entitlement.
    pub(crate) fn is_within_entitlement(&self, work: &Work) -> bool {
        let (queues, (size, extra)) = (&self.ledger.queues, self.size_of(work));
        let nearest = queues.lineage(work.queue).find(|id| queues.entitled_to(&size, [*id]).next().is_some());
        queues.stays_within(nearest, &size, &extra)
    }

    /// Where there is anything to reclaim. It looks at every queue.
    pub(crate) fn surpluses(&self) -> Surpluses {
        let mut surpluses = Surpluses::default();
        for (id, queue_info) in
            self.ledger.queues.iter().filter(|(_, queue)| queue.has_applications() && queue.is_reclaimable())
        {
            let (used, entitled) = (&queue_info.shares.used, &queue_info.shares.entitled);
            let is_above = |(name, units): &(&ResourceName, u128)| {
                entitled.is_none() || entitled.get(name).is_some_and(|entitlement| *units > entitlement)
            };
            for (name, _) in used.iter().filter(is_above) {
                surpluses
                    .entry((queue_info.partition_id, name.clone()))
                    .and_modify(|sole| *sole = None)
                    .or_insert(Some(id));
            }
        }
        surpluses
    }

    /// Whether all the work's pods may evict others, for any cause.
    pub(crate) fn may_preempt(&self, work: &Work) -> bool {
        work.members.iter().map(|id| &self.pods.pending[*id]).all(|pending| {
            // An extender could refuse the node, or the victims, after they have gone.
            pending.pod().shape.preemption_policy != PreemptionPolicy::Never
                && interested_extenders(&pending.profile, pending.pod(), Verbs::FILTER | Verbs::PREEMPT)
                    == ExtenderSet::NONE
        })
    }
}
