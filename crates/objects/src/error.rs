//! Why a change was refused. A refused call changes nothing.

use crate::{AllocationEvent, AllocationKey, AllocationState, ApplicationId, QueuePath};

/// The handle is of an application that has completed and left its queue.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("application {application} in queue {queue} has completed; ask the partition for it again")]
#[non_exhaustive]
pub struct ApplicationCompleted {
    /// The queue that it was in.
    pub queue: QueuePath,
    /// Its id, which may be used again.
    pub application: ApplicationId,
}

/// An allocation's state has no transition for the event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("pod {key} is {state}, so the event {event:?} does not apply")]
#[non_exhaustive]
pub struct InvalidTransition {
    /// The pod.
    pub key: AllocationKey,
    /// The state that it stays in.
    pub state: AllocationState,
    /// The event that was refused.
    pub event: AllocationEvent,
}
