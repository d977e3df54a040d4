//! What comes out of the loop.

use std::hash::Hash;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::{Name, Pod};
use bayplan_resources::Amount;

use super::comparison::Comparison;
use super::gang::GangStatus;
use super::history::History;
use super::task::{Binding, Consultation};

/// Something for the loop's caller to do.
#[derive(Debug)]
#[non_exhaustive]
pub enum Action {
    /// [Run](Binding::run) this off the scheduling thread, and send back the event that it ends with.
    Bind(Binding),
    /// [Run](Consultation::run) this off the scheduling thread, and send back the event that it ends with.
    Consult(Consultation),
    /// Evict a pod. Its going, or [a failure](crate::Event::EvictionFailed), comes back as an event.
    Evict(Eviction),
    /// Tell the operator of an eviction that [a dry run](crate::EvictionMode::DryRun) has left undone. It comes once
    /// for each victim.
    Withheld(Eviction),
    /// Tell the operator what a [shadow](crate::Settings::is_shadow) has found.
    Compared(Comparison),
    /// Tell a waiting pod's owner why it waits. It replaces any earlier report on the pod.
    Report(Report),
    /// Announce that a pod is bound to the node chosen for it. This comes once for each pod.
    #[non_exhaustive]
    Scheduled {
        /// The pod.
        pod: Arc<Pod>,
        /// The node's name.
        node: Name,
    },
    /// Publish what a [declared queue](crate::DeclaredQueue) and those below it have on nodes. It comes for
    /// each of them once the loop is synced, and then at most once a second as that changes.
    #[non_exhaustive]
    QueueUsage {
        /// The name that it was declared under.
        name: Name,
        /// What it has.
        allocated: Box<Amount>,
    },
    /// Publish how a [declared gang](crate::DeclaredGang) is doing. It comes as that changes, and only for a gang
    /// that is the loop's to schedule.
    GangStatus(GangStatus),
    /// Give a waiting pod the phase `Failed`, because its gang has [timed out](crate::GangTimeout::Hard).
    #[non_exhaustive]
    Fail {
        /// The pod.
        pod: Arc<Pod>,
        /// Why, in words.
        message: Name,
    },
    /// Keep this for the next run, in place of the last one. Losing it is harmless.
    Remember(History),
    /// Tell the operator. It is said once, and again only if it has been put right in between.
    Warn(Name),
}

/// A pod that has to go.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Eviction {
    /// The pod to evict.
    pub victim: Arc<Pod>,
    /// The node that it is on.
    pub node: Name,
    /// The pod that takes its place, if one does. For a gang it is one of the members.
    pub preemptor: Option<Arc<Pod>>,
    /// The kind of cause.
    pub cause: EvictionCause,
    /// Who takes its place and why, as a sentence for the victim's owner.
    pub message: Name,
}

/// The kinds of cause for which a pod is evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum EvictionCause {
    /// It runs on room that was only lent to it.
    Recall,
    /// It is [movable](crate::Submission::movable), and a place is held for it on another node.
    Move,
    /// Its queue is above its entitlement, and another is not.
    Reclaim,
    /// Work of higher priority needs its room.
    Priority,
    /// A pod that can run on no other node needs its room.
    RequiredNode,
    /// Its queue is above its maximum.
    Quota,
    /// A [booking](crate::Booking) of its node has begun.
    Booking,
    /// Its gang could not be made whole.
    GangTimeout,
    /// It is a [placeholder](crate::Submission::is_placeholder).
    Placeholder,
}

impl EvictionCause {
    /// A word for metrics and reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Recall => "recall",
            Self::Move => "move",
            Self::Reclaim => "reclaim",
            Self::Priority => "priority",
            Self::RequiredNode => "required_node",
            Self::Quota => "quota",
            Self::Booking => "booking",
            Self::GangTimeout => "gang_timeout",
            Self::Placeholder => "placeholder",
        }
    }
}

/// Why a pod waits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The pod. Its `nominated_node` is to be published with the reason. That is where victims are leaving room for it,
    /// or where it waits at Permit or PreBind.
    pub pod: Arc<Pod>,
    /// The kind of cause.
    pub reason: WaitReason,
    /// The cause in words.
    pub message: Name,
    /// When it should have room, if the run times of all in its way are known.
    pub estimated_start: Option<SystemTime>,
    /// Whether that rests on run times that were learnt, and not declared.
    pub is_estimate_learnt: bool,
}

/// The kinds of cause for which a pod waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum WaitReason {
    /// No node takes it, so more nodes could help.
    Unschedulable,
    /// A queue, user or group limit holds it, so more nodes would not help.
    QuotaExceeded,
    /// No queue takes it: the one that it names is missing, closed, or not open to it.
    QueueUnavailable,
    /// Its gang lacks members, or has yet to be declared.
    WaitingForGang,
    /// Other work must start first.
    WaitingInLine,
    /// A plugin, an extender or a bind failed, and will be tried again.
    SchedulerError,
    /// A PreEnqueue plugin holds it back. Kubernetes expects nothing to be written for this.
    SchedulingGated,
    /// It has a node, and a Permit plugin has it wait.
    WaitingOnPermit,
    /// It has a node, and a PreBind plugin takes its time, as it does while a volume is provisioned.
    WaitingOnPreBind,
    /// It asks for something that cannot be honoured, and has to be changed.
    Unsupported,
}

impl WaitReason {
    /// The reason in a `PodScheduled` condition.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unschedulable => "Unschedulable",
            Self::QuotaExceeded => "QuotaExceeded",
            Self::QueueUnavailable => "QueueUnavailable",
            Self::WaitingForGang => "WaitingForGang",
            Self::WaitingInLine => "WaitingInLine",
            Self::SchedulerError => "SchedulerError",
            Self::SchedulingGated => "SchedulingGated",
            Self::WaitingOnPermit => "WaitingOnPermit",
            Self::WaitingOnPreBind => "WaitingOnPreBind",
            Self::Unsupported => "Unsupported",
        }
    }
}
