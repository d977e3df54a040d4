//! A copy of what only the loop knows of pods, nodes and holds. It shares all that it can, so that the loop is kept
//! for some tens of nanoseconds a pod, and the reader does the rest.

use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::{Name, Node, Pod};
use bayplan_framework::profile::ProfileSpec;
use bayplan_objects::{Application, User};
use bayplan_resources::Amount;

use super::action::WaitReason;
use super::gang::Membership;
use super::line::PlaceInLine;
use super::settings::{Booking, Flavor, PartitionSettings};
use super::stats::Stats;

/// The pods, nodes and holds at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survey {
    /// The loop's time.
    pub time: SystemTime,
    /// Its counts.
    pub stats: Stats,
    /// The pods that wait for it, and all that are on nodes, in no particular order.
    pub pods: Vec<PodEntry>,
    /// The nodes in use, in no particular order.
    pub nodes: Vec<NodeEntry>,
    /// What is held for waiting work, the oldest first.
    pub holds: Vec<HoldEntry>,
    /// The bookings, in the order of the settings.
    pub bookings: Vec<BookingEntry>,
    /// The settings of each partition. Their queues are left out, since the shared objects have them.
    pub partitions: Vec<PartitionSettings>,
    /// The flavors.
    pub flavors: Vec<Flavor>,
    /// The configured [topology levels](crate::GangSettings::topology_levels).
    pub topology_levels: Vec<Name>,
    /// The profiles.
    pub profiles: Vec<ProfileSpec>,
    /// The [warnings](crate::Action::Warn) that still stand.
    pub warnings: Vec<Name>,
}

/// One pod.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "any of them may go with any other")]
pub struct PodEntry {
    /// The pod.
    pub pod: Arc<Pod>,
    /// Its application, unless it is another scheduler's or no queue takes it.
    pub application: Option<Arc<Application>>,
    /// Its partition, in the [survey's list](Survey::partitions), if it has an application.
    pub partition: Option<usize>,
    /// The workload that it is part of.
    pub workload: Option<Name>,
    /// The user that it names.
    pub user: Option<Arc<User>>,
    /// Its gang.
    pub gang: Option<Arc<Membership>>,
    /// Whether it belongs to one node.
    pub is_node_agent: bool,
    /// Whether its workload keeps it running.
    pub is_service: bool,
    /// Whether it names its application, which is otherwise one for all the pods of its namespace.
    pub names_application: bool,
    /// How far it has come.
    pub state: PodState,
    /// When the loop first knew it to wait, or to be on its node.
    pub since: SystemTime,
    /// Its place, if it waits and neither a gate nor its gang keeps it from being tried.
    pub place: Option<Box<PlaceInLine>>,
    /// When it should end, where its run time and its start are known.
    pub estimated_end: Option<SystemTime>,
    /// Whether that rests on run times that were learnt, and not declared.
    pub is_end_learnt: bool,
}

/// How far a pod has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodState {
    /// It has yet to be tried.
    New,
    /// It has been told why it waits.
    #[non_exhaustive]
    Waiting {
        /// The kind of cause.
        reason: WaitReason,
        /// The cause in words.
        message: Name,
        /// When it should have room, if that is known.
        estimated_start: Option<SystemTime>,
        /// Whether that rests on run times that were learnt, and not declared.
        is_estimate_learnt: bool,
    },
    /// It is being bound to this node.
    Starting(Name),
    /// It is on [its node](Pod::node).
    Bound,
}

/// One node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeEntry {
    /// The node.
    pub node: Arc<Node>,
    /// Its partition, in the [survey's list](Survey::partitions).
    pub partition: usize,
    /// Whether it gets no pods for now, because it has kept rejecting them.
    pub is_avoided: bool,
}

/// All that is held for one pod, or for the members of a gang that start together.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HoldEntry {
    /// Why it is held.
    pub kind: HoldKind,
    /// The first of the pods. It may be one that the loop has made up, for a member that is yet to come, or one
    /// that is being moved.
    pub holder: PodEntry,
    /// Each pod's size, and its node unless only a part of its limits is held.
    pub spots: Vec<(Arc<Amount>, Option<Name>)>,
    /// When the room should be free.
    pub estimated_start: Option<SystemTime>,
    /// Whether that rests on run times that were learnt, and not declared.
    pub is_estimate_learnt: bool,
}

/// Why room is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HoldKind {
    /// The work will have room here first. Other work goes elsewhere if it can, and that of lower priority must.
    Steering,
    /// The work has waited, and takes room as it frees up.
    Reservation,
    /// Pods have been evicted for the work, and are leaving.
    Preemption,
    /// It is for a member of a gang that has started.
    Member,
    /// A gang has been admitted with this much, and has yet to take it.
    Admission,
    /// It is the next place of a pod that is being moved.
    Move,
}

impl HoldKind {
    /// The hold that a waiting pod's message tells of, if a scheduler that takes over is to find that again.
    pub fn told_of_in(message: &str) -> Option<Self> {
        let kinds = [Self::Steering, Self::Reservation, Self::Preemption];
        kinds.into_iter().find(|kind| message.contains(kind.sentence()))
    }

    /// What the holder's message ends with. Later schedulers read it back, so the words must stay.
    #[doc(hidden)]
    pub fn sentence(self) -> &'static str {
        match self {
            Self::Steering => " Other work is steered away from the nodes where it will have room first.",
            Self::Reservation | Self::Member | Self::Admission | Self::Move => {
                " Room is held for it as it frees up."
            }
            Self::Preemption => " Other pods are leaving to make room for it.",
        }
    }
}

/// One booking.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BookingEntry {
    /// What was booked.
    pub booking: Booking,
    /// Whether it has begun.
    pub phase: BookingPhase,
    /// The nodes that it has, by name. It has none once it is over.
    pub nodes: Vec<Name>,
    /// The pods on them that are not its queue's, and have not said that they end before it begins.
    pub in_the_way: Vec<Arc<Pod>>,
}

/// Whether a booking has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BookingPhase {
    /// It is yet to begin.
    Upcoming,
    /// It has begun.
    Active,
    /// It has ended.
    Over,
}

impl PodEntry {
    /// The node that it is on, or is being bound to.
    pub fn node(&self) -> Option<&Name> {
        if let PodState::Starting(node) = &self.state { Some(node) } else { self.pod.node.as_ref() }
    }
}
