//! Whose turn it would be, as a forecast goes on.

use std::cmp::Ordering;
use std::collections::{BTreeMap, VecDeque};

use super::projection::Projection;
use super::work_of;
use crate::state::{PodId, QueueId, State, Work};

/// The heads that wait in each queue with an entitlement, and those of all other queues together. Each comes with its
/// place among them all.
pub(super) struct Turns(BTreeMap<Option<QueueId>, VecDeque<(usize, PodId)>>);

impl Turns {
    /// `heads` has the most senior first.
    pub(super) fn new(state: &State, heads: Vec<PodId>) -> Self {
        let (queues, mut lines) = (&state.ledger().queues, BTreeMap::<_, VecDeque<_>>::new());
        let is_entitled = |id: QueueId| queues[id].parent.is_some() && !queues[id].shares.entitled.is_none();
        for (place, head) in heads.into_iter().enumerate() {
            let queue = state.pending()[head].entry.application().map(|id| state.ledger()[id].queue);
            let scheduling_queue = queue.filter(|queue| queues.lineage(*queue).any(is_entitled));
            lines.entry(scheduling_queue).or_default().push_back((place, head));
        }
        Self(lines)
    }

    pub(super) fn next(&mut self, projection: &mut Projection<'_>) -> Option<Work> {
        loop {
            let (senior, head) = self
                .fronts()
                .min_by_key(|(_, (place, _))| *place)
                .map(|(scheduling_queue, own)| (scheduling_queue, own.1))?;
            let Some(work) = work_of(&projection.txn, projection.scheduling_queue, head) else {
                self.pop(senior);
                continue;
            };
            let is_contested = self.0.len() > 1 && work.holds.is_empty();
            let time = is_contested.then(|| projection.soonest(&work)).flatten();
            let scheduling_queue = time.and_then(|time| {
                let is_rival = |id: PodId| projection.txn.pending()[id].pod().shape.priority >= work.priority;
                let rivals = self.fronts().filter(|(_, (_, id))| is_rival(*id));
                let ranks = rivals.map(|(scheduling_queue, (place, _))| {
                    ((projection.standing(scheduling_queue, time), place), scheduling_queue)
                });
                ranks
                    .min_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal))
                    .map(|(_, scheduling_queue)| scheduling_queue)
            });
            projection.effort += self.0.len();
            let next = self.pop(scheduling_queue.unwrap_or(senior))?;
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
        self.0.iter().filter_map(|(scheduling_queue, heads)| Some((*scheduling_queue, *heads.front()?)))
    }

    fn pop(&mut self, scheduling_queue: Option<QueueId>) -> Option<PodId> {
        let heads = self.0.get_mut(&scheduling_queue)?;
        let (_, head) = heads.pop_front()?;
        if heads.is_empty() {
            self.0.remove(&scheduling_queue);
        }
        Some(head)
    }
}
