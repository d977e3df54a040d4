//! How work in one queue ranks against work in another, for preemption and reclaim.

use std::cmp::Ordering;

use bayplan_objects::QueueOrigin;
use bayplan_resources::{Amount, Limit};
use smallvec::SmallVec;

use super::{QueueId, QueueInfo, Queues};

/// A queue and its ancestors, up to but not including one that it shares with another.
pub(crate) type Side = SmallVec<[QueueId; 4]>;

impl QueueInfo {
    /// Whether its pods may be evicted while it is above its entitlement.
    pub(crate) fn is_reclaimable(&self) -> bool {
        self.settings.reclaimable.unwrap_or(self.origin == QueueOrigin::Configured)
    }
}

impl Queues {
    /// `queue` and its ancestors, without those that it shares with `other`.
    pub(crate) fn side(&self, queue: QueueId, other: QueueId) -> Side {
        self.lineage(queue).take_while(|id| !self.lineage(other).any(|shared| shared == *id)).collect()
    }

    /// Compares two priorities as they are seen from their queues' nearest common ancestor.
    pub(crate) fn compare(&self, one: (QueueId, i32), other: (QueueId, i32)) -> Ordering {
        self.priority_seen_from(other.0, one).cmp(&self.priority_seen_from(one.0, other))
    }

    /// A priority in `queue`, after the offsets and fences up to its nearest common ancestor with `viewer`.
    pub(crate) fn priority_seen_from(&self, viewer: QueueId, (queue, priority): (QueueId, i32)) -> i32 {
        self.side(queue, viewer).into_iter().fold(priority, |priority, id| {
            let settings = &self[id].settings;
            settings.priority_offset.saturating_add(if settings.priority_fence { 0 } else { priority })
        })
    }

    /// Whether the preemption fences let work in `preemptor` evict in `other` at all.
    pub(crate) fn is_within_fence(&self, preemptor: QueueId, other: Option<QueueId>) -> bool {
        let fence = self.lineage(preemptor).find(|id| self[*id].settings.preemption_fence);
        fence.is_none_or(|fence| other.is_some_and(|other| self.lineage(other).any(|id| id == fence)))
    }

    /// Those of `levels` that are entitled to something in `size`.
    pub(crate) fn entitled_to<'a>(
        &'a self,
        size: &'a Amount,
        levels: impl IntoIterator<Item = QueueId> + 'a,
    ) -> impl Iterator<Item = &'a QueueInfo> {
        let queues = levels.into_iter().map(|id| &self[id]);
        queues.filter(|queue_info| queue_info.parent.is_some() && queue_info.shares.entitled.applies_to(size))
    }

    /// Whether any of `levels` is entitled to something in `size`, and all that are stay within that if they
    /// get `extra`, which is the part of `size` that they are not counted as having yet.
    pub(crate) fn stays_within(
        &self,
        levels: impl IntoIterator<Item = QueueId>,
        size: &Amount,
        extra: &Amount,
    ) -> bool {
        let (levels, mut has_entitlement, mut are_weights_backed) = (Side::from_iter(levels), false, true);
        for QueueInfo { shares, settings, parent, .. } in levels.iter().rev().map(|id| &self[*id]) {
            // Below a queue that is entitled to nothing, weights divide only what that one has borrowed.
            let guaranteed = (!are_weights_backed).then(|| Limit::only(&settings.guaranteed));
            let entitled = guaranteed.as_ref().unwrap_or(&shares.entitled);
            let applies = parent.is_some() && entitled.applies_to(size);
            let fits = |name| {
                let used = shares.used.get(name).saturating_add(extra.get(name));
                entitled.get(name).is_none_or(|most| used <= most)
            };
            if applies && !size.iter().all(|(name, _)| fits(name)) {
                return false;
            }
            has_entitlement |= applies;
            are_weights_backed &= applies || parent.is_none();
        }
        has_entitlement
    }
}
