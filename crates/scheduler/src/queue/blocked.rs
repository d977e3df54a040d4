//! Blocked classes: those that wait for room under a limit, or for their turn in a strict queue.

use bayplan_objects::QuotaId;

use super::class::{Blocker, SubQueue};
use super::keys::{OrderKey, OrderScope};
use super::wake_groups::WakeTarget;
use super::{ClassId, SchedulingQueue};
use crate::state::{AppId, PodId};

impl SchedulingQueue {
    /// Whether an earlier application still waits in the strict queue of `class`.
    pub(crate) fn is_behind(&self, class: ClassId) -> bool {
        let class = &self.classes[class.0];
        let front =
            class.strict_queue().and_then(|queue| self.strict_queues.get(&queue)?.heads.first_key_value());
        front.zip(class.head()).is_some_and(|((first, _), head)| first.turn != head.turn)
    }

    /// The pod that one with this key and scope has to wait for, if its queue is strict.
    pub(crate) fn first_in_strict_queue(&self, order_key: &OrderKey, scope: &OrderScope) -> Option<PodId> {
        let (first, _) =
            self.strict_queues.get(&scope.queue).filter(|_| scope.is_strict)?.heads.first_key_value()?;
        (first.turn < order_key.turn).then_some(first.id)
    }

    /// Wakes the classes that have come to the front of a strict queue.
    pub(super) fn wake_first_in_strict_queues(&mut self) {
        while let Some(queue) = self.changed_strict_queues.pop_first() {
            let Some(front) = self.strict_queues.get_mut(&queue) else { continue };
            let Some((first, _)) = front.heads.first_key_value() else {
                self.strict_queues.remove(&queue);
                continue;
            };
            if std::mem::replace(&mut front.turn, first.turn.clone()) == front.turn {
                continue;
            }
            let in_front = front.heads.iter().take_while(|(head, _)| head.turn == front.turn);
            for class in in_front.map(|(_, class)| *class).collect::<Vec<_>>() {
                if matches!(self.sub_queue(class), SubQueue::Blocked(Blocker::Turn)) {
                    self.move_to(class, SubQueue::Active);
                }
            }
        }
    }

    /// The wake targets that `quota` blocks, each with its [first pod](Self::first_pod_of).
    pub(super) fn blocked_by(&self, quota: QuotaId) -> impl Iterator<Item = (WakeTarget, PodId)> {
        let blocked = self.blocked_by_limit.get(&quota).into_iter().flatten();
        blocked.filter_map(|target| Some((*target, self.first_pod_of(*target)?.0)))
    }

    /// Wakes the blocked classes of an application that has started, since no cap on applications stops it any more.
    pub(super) fn wake_capped(&mut self, application: AppId) {
        let classes = self.capped.range((application, ClassId(0))..=(application, ClassId(usize::MAX)));
        for class in classes.map(|(_, class)| *class).collect::<Vec<_>>() {
            self.move_to(class, SubQueue::Active);
        }
    }
}
