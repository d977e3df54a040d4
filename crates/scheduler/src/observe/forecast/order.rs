//! Whose turn it would be, as a forecast goes on.

use super::census::is_entitled;
use super::census::is_head;
use crate::queue::SchedulingQueue;
use bayplan_framework::model::Uid;
use std::cmp::Ordering;
use std::collections::{BTreeMap, VecDeque};

use super::projection::Projection;
use super::work_of;
use crate::state::{PodId, QueueId, State, Work};

/// The heads that wait in each queue with an entitlement, and those of all other queues together. Each comes with its
/// place among them all.
#[derive(Debug)]
pub(super) struct ForecastOrder(BTreeMap<Option<QueueId>, VecDeque<(usize, PodId, Uid)>>);

impl ForecastOrder {
    /// `heads` has the most senior first.
    pub(super) fn new(state: &State, heads: Vec<PodId>) -> Self {
        let (queues, mut by_queue) = (&state.ledger().queues, BTreeMap::<_, VecDeque<_>>::new());

        for (place, head) in heads.into_iter().enumerate() {
            let queue = state.pending()[head].entry.application().map(|id| state.ledger()[id].queue);
            let entitled = queue.filter(|queue| queues.lineage(*queue).any(|id| is_entitled(state, id)));
            by_queue.entry(entitled).or_default().push_back((
                place,
                head,
                state.pending()[head].pod().uid.clone(),
            ));
        }
        Self(by_queue)
    }

    /// Drops the heads that have stopped waiting since the last slice, and the queues that have been removed.
    pub(super) fn forget_those_gone(&mut self, state: &State, scheduling_queue: &SchedulingQueue) {
        self.0.retain(|queue, heads| {
            heads.retain(|(_, id, uid)| {
                state.pending().get(*id).is_some_and(|pending| {
                    pending.pod().uid == *uid && is_head(scheduling_queue, *id, pending)
                })
            });
            !heads.is_empty() && queue.is_none_or(|queue| state.ledger().queues.get(queue).is_some())
        });
    }

    pub(super) fn next(&mut self, projection: &mut Projection<'_>) -> Option<Work> {
        loop {
            let (senior, head) =
                self.fronts().min_by_key(|(_, (place, _))| *place).map(|(queue, (_, head))| (queue, head))?;
            let Some(work) = work_of(&projection.txn, projection.scheduling_queue, head) else {
                self.pop(senior);
                continue;
            };
            let is_contested = self.0.len() > 1 && work.holds.is_empty();
            let time = is_contested.then(|| projection.soonest(&work)).flatten();
            let chosen = time.and_then(|time| {
                let may_go_first =
                    |id: PodId| projection.txn.pending()[id].pod().shape.priority >= work.priority;
                let eligible = self.fronts().filter(|(_, (_, id))| may_go_first(*id));
                let ranks = eligible
                    .map(|(queue, (place, _))| ((projection.entitlement_ratios(queue, time), place), queue));
                ranks.min_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal)).map(|(_, queue)| queue)
            });
            projection.effort += self.0.len();
            let next = self.pop(chosen.unwrap_or(senior))?;
            if let Some(work) = if next == head {
                Some(work)
            } else {
                work_of(&projection.txn, projection.scheduling_queue, next)
            } {
                return Some(work);
            }
        }
    }

    fn fronts(&self) -> impl Iterator<Item = (Option<QueueId>, (usize, PodId))> {
        self.0.iter().filter_map(|(queue, heads)| heads.front().map(|(place, id, _)| (*queue, (*place, *id))))
    }

    fn pop(&mut self, queue: Option<QueueId>) -> Option<PodId> {
        let heads = self.0.get_mut(&queue)?;
        let (_, head, _) = heads.pop_front()?;
        if heads.is_empty() {
            self.0.remove(&queue);
        }
        Some(head)
    }
}
