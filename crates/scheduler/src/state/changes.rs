//! What a change of state leaves for the other parts to do.

use bayplan_objects::QuotaId;

use super::State;
use super::ledger::AppId;
use super::queues::QueueId;

/// A change in the accounts that may wake waiting pods, or put them in another order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AccountChange {
    /// Room has come free under this limit.
    LimitEased(QuotaId),
    /// A [`RoomLimit`](super::RoomLimit) may have more room.
    RoomLimitMoved,
    /// A pod on a node has become movable.
    PodMovable,
    /// An application under a limit has got its first pod on a node.
    ApplicationStarted(AppId),
    /// The application's order in its queue may have changed.
    ApplicationMoved(AppId),
    /// The queue's order among its siblings may have changed.
    QueueMoved(QueueId),
    /// The order of any queue or application may have changed.
    AllMoved,
}

/// A change in a queue tree that concerns pods which have been admitted, or refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TreeChange {
    /// The queue's limits have changed with the namespaces that use it.
    Redefined(QueueId),
    /// A queue was made on demand or has gone, which may let in pods that no queue took.
    QueuesAddedOrRemoved,
}

/// What has to be done before the next decision.
#[derive(Debug)]
pub(crate) enum FollowUp {
    /// Some pods are new, or may belong in another queue now.
    AdmitPods,
    /// The queue trees have changed.
    Tree(Vec<TreeChange>),
    /// Members have come, changed or gone, or a gang's timer is due.
    ReviewGangs,
    /// A limit may have room for a declared gang that waits to be admitted.
    AdmitGangs,
    /// The bookings or their nodes have changed, or one begins or ends.
    ReviewBookings,
}

impl State {
    /// The most urgent follow-up. Each may cause those after it, and admitting pods may cause any.
    pub(crate) fn next_follow_up(&mut self) -> Option<FollowUp> {
        if self.has_unadmitted() {
            Some(FollowUp::AdmitPods)
        } else if !self.ledger.queues.tree_changes.is_empty() {
            Some(FollowUp::Tree(std::mem::take(&mut self.ledger.queues.tree_changes)))
        } else if self.bookings_need_review() {
            Some(FollowUp::ReviewBookings)
        } else if self.gangs.need_review(self.now) {
            Some(FollowUp::ReviewGangs)
        } else {
            self.gangs.next_admission_check().filter(|due| *due <= self.now).map(|_| FollowUp::AdmitGangs)
        }
    }

    /// The changes since the list was last cleared, in order.
    pub(crate) fn account_changes(&self) -> &[AccountChange] {
        &self.ledger.queues.account_changes
    }

    pub(crate) fn clear_account_changes(&mut self) {
        self.ledger.queues.account_changes.clear();
    }
}
