//! Why a change was refused. A refused call changes nothing.

use crate::{AllocationEvent, AllocationKey, AllocationState, ApplicationId, QueuePath};

/// Work cannot go to the queue that it names.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlacementError {
    /// The queue is a parent.
    #[error("queue {queue} is a parent, and only leaf queues take pods; name a queue below it")]
    NotALeaf {
        /// The queue asked for.
        queue: QueuePath,
    },
    /// The queue would lie below a leaf.
    #[error("queue {queue} cannot be made, because {leaf} is a leaf queue; use {leaf} or a path outside it")]
    UnderLeaf {
        /// The queue asked for.
        queue: QueuePath,
        /// Its ancestor that is a leaf.
        leaf: QueuePath,
    },
}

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
