//! An application's state machine.

use std::fmt;

/// Where an application is in its life, under YuniKorn's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ApplicationState {
    /// It has had no pod yet.
    New,
    /// It has pods, and none has had a node.
    Accepted,
    /// It has had a pod on a node, or has come back from `Completing`.
    Running,
    /// Its last pod is gone. Another brings it back.
    Completing,
    /// It stayed empty and has left its queue.
    Completed,
    /// No queue would take it.
    Rejected,
    /// Its gang timed out, and its pods are about to go on singly.
    Resuming,
    /// It was ended, and still has pods.
    Failing,
    /// It was ended, and has left its queue.
    Failed,
    /// It finished long ago, and the partition has forgotten it.
    Expired,
}

#[derive(Clone, Copy)]
pub(super) enum ApplicationEvent {
    PodAdded,
    PodAllocated,
    Emptied,
    StayedEmpty,
    Reject,
    Resume,
    Fail,
    Expire,
}

impl ApplicationState {
    /// `None` if the event does not apply.
    pub(super) fn after(self, event: ApplicationEvent) -> Option<Self> {
        use ApplicationEvent::{Emptied, Expire, Fail, PodAdded, PodAllocated, Reject, Resume, StayedEmpty};
        Some(match (self, event) {
            (Self::New | Self::Accepted | Self::Resuming, PodAdded) => Self::Accepted,
            (Self::Running | Self::Completing, PodAdded)
            | (Self::Accepted | Self::Resuming | Self::Running, PodAllocated) => Self::Running,
            (Self::Accepted | Self::Resuming | Self::Running | Self::Completing, Emptied) => Self::Completing,
            (Self::New | Self::Completing | Self::Completed, StayedEmpty) => Self::Completed,
            (Self::New | Self::Rejected, Reject) => Self::Rejected,
            (Self::New | Self::Accepted | Self::Resuming, Resume) => Self::Resuming,
            (Self::New | Self::Accepted | Self::Resuming | Self::Running, Fail)
            | (Self::Failing, Fail | PodAdded | PodAllocated | Emptied) => Self::Failing,
            (Self::Failing | Self::Failed, StayedEmpty) => Self::Failed,
            (Self::Completed | Self::Failed | Self::Rejected | Self::Expired, Expire) => Self::Expired,
            _ => return None,
        })
    }
}

impl fmt::Display for ApplicationState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
