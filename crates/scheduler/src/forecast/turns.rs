//! Whose turn it would be, as a forecast goes on.

use std::cmp::Ordering;
use std::collections::{BTreeMap, VecDeque};

use super::outlook::Outlook;
use crate::Scheduler;
use crate::queues::QueueId;
use crate::record::PodId;
use crate::work::Work;

/// The heads that wait in each queue with an entitlement, and those of all other queues together. Each comes with its
/// place among them all.
pub(super) struct Turns(BTreeMap<Option<QueueId>, VecDeque<(usize, PodId)>>);

impl Turns {
    /// `heads` has the most senior first.
    pub(super) fn new(own: &Scheduler, heads: Vec<PodId>) -> Self {
        let (queues, mut lines) = (&own.ledger.queues, BTreeMap::<_, VecDeque<_>>::new());
        let is_entitled = |id: QueueId| queues[id].parent.is_some() && !queues[id].shares.entitled.is_none();
        for (place, head) in heads.into_iter().enumerate() {
            let queue = own.pending[head].entry.application().map(|id| own.ledger[id].queue);
            let line = queue.filter(|queue| queues.lineage(*queue).any(is_entitled));
            lines.entry(line).or_default().push_back((place, head));
        }
        Self(lines)
    }

    pub(super) fn next(&mut self, outlook: &mut Outlook<'_>) -> Option<Work> {
        loop {
            let (senior, head) =
                self.fronts().min_by_key(|(_, (place, _))| *place).map(|(line, own)| (line, own.1))?;
            let Some(work) = outlook.own.work_of(head) else {
                self.pop(senior);
                continue;
            };
            let is_contested = self.0.len() > 1 && work.holdings.is_empty();
            let time = is_contested.then(|| outlook.soonest(&work)).flatten();
            let line = time.and_then(|time| {
                let is_rival = |id: PodId| outlook.own.pending[id].pod().shape.priority >= work.priority;
                let rivals = self.fronts().filter(|(_, (_, id))| is_rival(*id));
                let ranks = rivals.map(|(line, (place, _))| ((outlook.standing(line, time), place), line));
                ranks.min_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal)).map(|(_, line)| line)
            });
            outlook.effort += self.0.len();
            let next = self.pop(line.unwrap_or(senior))?;
            if let Some(work) = if next == head { Some(work) } else { outlook.own.work_of(next) } {
                return Some(work);
            }
        }
    }

    fn fronts(&self) -> impl Iterator<Item = (Option<QueueId>, (usize, PodId))> {
        self.0.iter().filter_map(|(line, heads)| Some((*line, *heads.front()?)))
    }

    fn pop(&mut self, line: Option<QueueId>) -> Option<PodId> {
        let heads = self.0.get_mut(&line)?;
        let (_, head) = heads.pop_front()?;
        if heads.is_empty() {
            self.0.remove(&line);
        }
        Some(head)
    }
}
