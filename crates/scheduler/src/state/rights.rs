//! Which kinds of eviction some work is entitled to.

use super::{FlavorId, GangId};
use bayplan_framework::snapshot::NodeView;
use std::borrow::Borrow;
use std::sync::Arc;

use bayplan_framework::extender::Verbs;
use bayplan_framework::internal::{ExtenderSet, ProfileExt, has_custom_policy, interested_extenders};
use bayplan_framework::model::PreemptionPolicy;
use bayplan_framework::snapshot::PartitionId;
use bayplan_resources::{Amount, ResourceName};
use foldhash::HashMap;

use super::State;
use super::node_classes::ClassSet;
use super::pods::PodId;
use super::queues::{Claimant, Load, QueueId, Side, Unowed};
use super::work::Work;

/// The resources that some reclaimable queue may have to give up, with the queue if it is the only one.
pub(crate) type Surpluses = HashMap<(PartitionId, ResourceName), Option<QueueId>>;

/// What keeps reclaim from a victim.
#[derive(Clone, Debug)]
pub(crate) enum Shield {
    /// The work would take a queue of its own beyond its entitlement to this resource.
    Unowed(QueueId, ResourceName),
    /// The victim is within its queue's entitlement to this resource, in all or in a flavor.
    Entitlement(QueueId, ResourceName, Option<FlavorId>),
    /// The victim may not be evicted, by its own word or that of this queue.
    Protection(QueueId),
    /// The victim has not run for the minimum time of this queue.
    MinRuntime(QueueId),
    /// The work has not waited for the delay of this queue.
    Delay(QueueId),
    /// The victim's gang is far larger than what is owed.
    Proportion(GangId),
}

impl State {
    /// Whether the work may preempt by priority, and any pod has a lower one or its profile has other ideas of a victim.
    pub(crate) fn may_preempt_lower_priority(&self, work: &Work) -> bool {
        (self.snapshot.lowest_priority().is_some_and(|lowest| lowest < work.priority)
            || has_custom_policy(&self.pods.pending[work.head].profile))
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
        self.ledger.queues[work.partition_id].catalog.settings.preemption.reclaim
            && self.nearest_entitled(work.queue).is_some()
            && self.may_preempt(work)
    }

    /// Whether the work is owed room, while another queue has more than its guarantee of something that it needs.
    pub(crate) fn could_reclaim<S: Borrow<Surpluses>>(
        &self,
        work: &Work,
        surpluses: impl FnOnce() -> S,
    ) -> bool {
        let claimant = self.claimant(work);
        self.check_owed(work, &claimant).is_ok() && {
            let (surpluses, is_elsewhere) = (surpluses(), |sole: &Option<QueueId>| *sole != Some(work.queue));
            let has_any = |name: &ResourceName| {
                surpluses.borrow().get(&(work.partition_id, name.clone())).is_some_and(is_elsewhere)
            };
            claimant.size.iter().any(|(name, _)| has_any(name))
        }
    }

    /// Whether the nearest queue that is entitled to something that the work needs is owed room for it, in all or in a
    /// flavor that it could use.
    pub(crate) fn check_owed(&self, work: &Work, claimant: &Claimant) -> Result<(), Unowed> {
        let queues = &self.ledger.queues;
        let nearest =
            queues.lineage(work.queue).find(|id| queues.entitled_to(&claimant.size, [*id]).next().is_some());
        queues.check_owed(claimant.against(nearest.as_slice()), |_| false).or_else(|unowed| {
            let (lineage, capacity) =
                (queues.lineage(work.queue).collect::<Side>(), &queues[work.partition_id].capacity);
            let mut flavors = queues.flavors().map(|(flavor, _)| flavor);
            let is_guaranteed = flavors.any(|flavor| {
                let nearest = lineage.iter().find(|level| queues.flavor_guarantee(**level, flavor).is_some());
                queues.is_within_flavor_guarantee(claimant.against(nearest.copied().as_slice()), flavor)
                    && self.classes_for(work).intersects(capacity.classes_of(flavor))
            });
            if is_guaranteed { Ok(()) } else { Err(unowed) }
        })
    }

    /// False only if no work is owed room by `levels`, the side of its queue, that is at least as large as `smallest` and can
    /// use the nodes that `pod` can.
    pub(crate) fn could_be_owed(&self, levels: &[QueueId], pod: PodId, smallest: &Amount) -> bool {
        let queues = &self.ledger.queues;
        let Some(top) = levels.last().map(|top| &queues[*top]) else { return false };
        let is_beyond = |(name, units): (&ResourceName, u128)| {
            top.shares.owed(name).is_some_and(|owed| top.shares.used.get(name).saturating_add(units) > owed)
                && queues.is_short(top.partition_id, self.usable_classes(pod), name)
        };
        let has_flavor_guarantee = queues.flavors().any(|(flavor, _)| {
            let mut lineage = queues.lineage(levels[0]);
            lineage.any(|level| queues.flavor_guarantee(level, flavor).is_some())
        });
        has_flavor_guarantee
            || (self.nearest_entitled(levels[0]).is_some() && !smallest.iter().any(is_beyond))
    }

    /// The queue or, if that has neither a weight nor a guarantee, its nearest ancestor that has.
    pub(crate) fn nearest_entitled(&self, queue: QueueId) -> Option<QueueId> {
        let queues = &self.ledger.queues;
        queues
            .lineage(queue)
            .find(|id| queues[*id].weight().is_some() || !queues[*id].settings.guaranteed.is_zero())
    }

    /// Whether a node has any pod that reclaim could take, or wait for.
    pub(crate) fn has_possible_victim(&self, node: NodeView<'_>) -> bool {
        let mut pods = node.pods().filter_map(|pod| self.on_node_at(pod.id()));
        pods.any(|pod| {
            pod.submission.pod.is_terminating()
                || (pod.entry.account.is_some() && !pod.submission.is_node_agent)
        })
    }

    pub(crate) fn is_owed(&self, work: &Work) -> bool {
        self.check_owed(work, &self.claimant(work)).is_ok()
    }

    /// The work, as the rules of reclaim see it.
    pub(crate) fn claimant(&self, work: &Work) -> Claimant {
        let (queues, claimant, classes) =
            (&self.ledger.queues, self.claimant_short_of_nothing(work), self.classes_for(work));
        let is_short = |name: &&ResourceName| {
            let is_limited = |id: QueueId| queues[id].wants_more_than_max(name);
            queues.lineage(work.queue).skip(1).any(is_limited)
                || queues.is_short(work.partition_id, classes, name)
        };
        let short = claimant.size.iter().map(|(name, _)| name).filter(is_short).cloned().collect();
        Claimant { short, ..claimant }
    }

    pub(crate) fn claimant_short_of_nothing(&self, work: &Work) -> Claimant {
        let (size, extra) = self.size_of(work);
        let kept = work.members.iter().filter_map(|id| {
            let account = self.pods.pending[*id].entry.account.as_ref()?;
            let Load::Use(class) = account.load()? else { return None };
            Some((class.flavor()?, Arc::clone(&account.size)))
        });
        Claimant { size, extra, kept: kept.collect(), ..Claimant::default() }
    }

    /// The node classes that any member of the work could use.
    pub(crate) fn classes_for(&self, work: &Work) -> ClassSet {
        work.members.iter().fold(ClassSet::EMPTY, |classes, id| classes | self.usable_classes(*id))
    }

    /// Where there may be anything to reclaim. It looks at every queue.
    pub(crate) fn surpluses(&self) -> Surpluses {
        let (queues, mut surpluses) = (&self.ledger.queues, Surpluses::default());
        // A guarantee in a flavor takes no notice of what its victims are guaranteed elsewhere.
        let heeds_guarantees = queues.flavors().next().is_none();
        for (id, queue) in
            queues.iter().filter(|(_, queue)| queue.has_applications() && queue.is_reclaimable())
        {
            let is_above = |(name, units): &(&ResourceName, u128)| {
                !heeds_guarantees || *units > queue.settings.guaranteed.get(name)
            };
            for (name, _) in queue.shares.used.iter().filter(is_above) {
                surpluses
                    .entry((queue.partition_id, name.clone()))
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
