//! What the entitlements would be once a reclaim had been carried out.
//!
//! Waiting work wants every class that it could use, and a running pod only its own. So a start can lower its queue's
//! share, and an eviction raise that of the victim's.

use bayplan_framework::snapshot::PartitionId;
use bayplan_resources::{Amount, ResourceName};

use super::capacity::Load;
use super::division::{Parts, Weights};
use super::upkeep::Method;
use super::{QueueId, Queues};
use crate::state::node_classes::ClassSet;

/// A pod that would start, or would go back to waiting.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LoadChange<'a> {
    pub(crate) queue: QueueId,
    pub(crate) size: &'a Amount,
    pub(crate) from: Load,
    /// The classes that it would then want.
    pub(crate) to: ClassSet,
    pub(crate) starts: bool,
}

/// A partition's shares after some changes.
pub(crate) struct SharesAfter<'a> {
    queues: &'a Queues,
    changes: &'a [LoadChange<'a>],
    /// The parts by each kind of weight that has a say.
    divisions: Vec<Vec<Parts>>,
    steps: usize,
}

impl Queues {
    /// `None` if all the partition's work wants the same nodes, so that no start moves a share.
    pub(crate) fn shares_after<'a>(
        &'a self,
        partition_id: PartitionId,
        changes: &'a [LoadChange<'a>],
    ) -> Option<SharesAfter<'a>> {
        let tree = &self[partition_id];
        if tree.method == Method::ByParent || self[tree.root].shares.weighted_descendants == 0 {
            return None;
        }
        let weights =
            [Weights::Discounted].into_iter().chain(self.fairness.is_on().then_some(Weights::Plain));
        let (divisions, steps): (_, Vec<_>) =
            weights.map(|weights| self.divide_partition(partition_id, weights, changes)).unzip();
        Some(SharesAfter { queues: self, changes, divisions, steps: steps.into_iter().sum() })
    }
}

impl SharesAfter<'_> {
    /// What working them out has cost, in looks at an edge of the flow.
    pub(crate) fn steps(&self) -> usize {
        self.steps
    }

    pub(crate) fn used(&self, id: QueueId, name: &ResourceName) -> u128 {
        let below = self.changes.iter().filter(|change| self.queues.is_within(change.queue, id));
        below.fold(self.queues[id].shares.used.get(name), |used, change| {
            let units = |is_used| if is_used { change.size.get(name) } else { 0 };
            used.saturating_add(units(change.starts))
                .saturating_sub(units(matches!(change.from, Load::Use(_))))
        })
    }

    /// What a queue could reclaim of a resource.
    pub(crate) fn owed(&self, id: QueueId, name: &ResourceName) -> Option<u128> {
        self.entitlements(id, name).min()
    }

    /// What could not be reclaimed from it.
    pub(crate) fn shielded(&self, id: QueueId, name: &ResourceName) -> Option<u128> {
        self.entitlements(id, name).max()
    }

    fn entitlements(&self, id: QueueId, name: &ResourceName) -> impl Iterator<Item = u128> {
        let each = self.divisions.iter();
        each.filter_map(move |parts| self.queues[id].entitlement_with(&parts[id.0].total).get(name))
    }
}
