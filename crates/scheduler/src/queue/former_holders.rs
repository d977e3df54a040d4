//! After a restart or a failover, the work that had room held is tried before any other, so that it finds that again.

use std::collections::VecDeque;

use super::SchedulingQueue;
use super::class::SubQueue;
use crate::api::HoldKind;
use crate::state::{PodId, State, Work};

#[derive(Debug, Default)]
pub(super) struct FormerHolders {
    /// The most senior first.
    waiting: VecDeque<(PodId, HoldKind)>,
    /// The one whose turn it is.
    current: Option<(PodId, HoldKind)>,
}

impl SchedulingQueue {
    /// Has these pods tried first, in this order.
    pub(crate) fn try_first(&mut self, former_holders: Vec<(PodId, HoldKind)>) {
        self.former_holders.waiting = former_holders.into();
    }

    /// Whether the work is being tried because an earlier scheduler had a reservation for it.
    pub(crate) fn had_reservation(&self, work: &Work) -> bool {
        self.former_holders.current == Some((work.head, HoldKind::Reservation))
    }

    pub(super) fn next_former_holder(&mut self, state: &State) -> Option<PodId> {
        self.former_holders.current = None;
        while let Some((id, kind)) = self.former_holders.waiting.pop_front() {
            // The other members of a gang that has been tried are parked, or have started.
            let Some(class) =
                self.class_of(id).filter(|class| matches!(self.sub_queue(*class), SubQueue::Active))
            else {
                continue;
            };
            let first_of_gang = self.gang_of(class).and_then(|gang| self.gang_class(gang));
            let head = first_of_gang.map_or(id, |(_, head)| head);
            if state.pending()[head].hold.is_none() {
                self.former_holders.current = Some((head, kind));
                return Some(head);
            }
        }
        None
    }
}
