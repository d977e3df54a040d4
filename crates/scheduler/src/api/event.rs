//! What goes into the loop.

use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;

use bayplan_framework::model::{Labels, Name, Node, ObjectUpdate, Pod, Uid};

use super::gang::{DeclaredGang, GangKey, Membership};
use super::history::History;
use super::owner::{Owner, OwnerKey};
use super::reconfiguration::Reconfiguration;
use super::submission::Submission;
use super::task::Outcome;
use super::tenancy::{DeclaredQueue, Tenant};
use super::topology::DeclaredDomain;

/// Something that the loop must know. Repeating an event that carries an object is harmless.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A pod was added or changed: any pod that has not finished, whoever schedules it.
    Pod(Submission),
    /// A pod finished or was deleted.
    PodGone(Uid),
    /// A pod failed because its node would not admit it. It is [gone](Self::PodGone), and a node that keeps doing
    /// this is avoided for a while.
    PodRejected(Uid),
    /// A member of a gang finished, and still exists. It is gone from its node, but is remembered until
    /// [`PodGone`](Self::PodGone) says that it has been deleted too.
    #[non_exhaustive]
    MemberEnded {
        /// The pod's UID.
        pod: Uid,
        /// Its gang.
        membership: Arc<Membership>,
        /// Its scheduler name.
        scheduler_name: Name,
        /// Its labels, which may say what part of the gang it is in.
        labels: Labels,
        /// Whether it succeeded.
        has_succeeded: bool,
    },
    /// A gang that an object of the cluster declares was added or changed or, with `None`, removed.
    Gang(GangKey, Option<Arc<DeclaredGang>>),
    /// A domain of the network that an object of the cluster declares was added or changed or, with `None`, removed.
    Domain(Name, Option<Arc<DeclaredDomain>>),
    /// Whether a controller is expected to put the pods that name this scheduler in gangs, as Volcano's does just
    /// after they are created. While it is, such a pod with no gang [waits for one](crate::GangSettings::controller_wait).
    GangController(Name, bool),
    /// An object that implies gangs of its pods was added or changed or, with `None`, removed.
    Owner(OwnerKey, Option<Arc<Owner>>),
    /// Whether the owners of this kind are sent. While they are, a pod that comes before its owner
    /// [waits for that](crate::GangSettings::controller_wait).
    OwnerKind(Name, bool),
    /// The value of a priority class that a gang may name was set or, with `None`, removed.
    PriorityClass(Name, Option<i32>),
    /// A node joined or changed.
    Node(Arc<Node>),
    /// A node left.
    NodeGone(Name),
    /// A namespace was added or changed or, with `None`, removed.
    Namespace(Name, Option<Arc<Tenant>>),
    /// A queue that an object of the cluster declares was added or changed or, with `None`, removed.
    Queue(Name, Option<Arc<DeclaredQueue>>),
    /// New settings. The loop goes on as if it had been started with them.
    Reconfigure(Reconfiguration),
    /// What an earlier run [asked to have kept](crate::Action::Remember). It replaces the loop's own.
    History(History),
    /// Another object was added, changed or removed.
    Object(ObjectUpdate),
    /// All that exists has been sent on this channel. Nothing is decided until all three are synced.
    Synced(Channel),
    /// What was sent on this channel may be out of date. Decisions pause until it is synced again.
    Unsynced(Channel),
    /// A [`Binding`](crate::Binding) or a [`Consultation`](crate::Consultation) has run.
    Done(Outcome),
    /// An [`Eviction`](crate::Eviction) could not be carried out. A victim that is gone already is no failure.
    #[non_exhaustive]
    EvictionFailed {
        /// The pod that was to be evicted.
        victim: Uid,
        /// Why it was not.
        cause: String,
    },
    /// Try every parked pod again, even if its last search was costly, and say afresh why it waits.
    Recheck,
}

impl Event {
    /// See [`MemberEnded`](Self::MemberEnded).
    pub fn member_ended(
        pod: Uid,
        membership: Arc<Membership>,
        scheduler_name: Name,
        labels: Labels,
        has_succeeded: bool,
    ) -> Self {
        Self::MemberEnded { pod, membership, scheduler_name, labels, has_succeeded }
    }

    /// See [`EvictionFailed`](Self::EvictionFailed).
    pub fn eviction_failed(victim: Uid, cause: impl Display) -> Self {
        Self::EvictionFailed { victim, cause: cause.to_string() }
    }

    /// The channel that it travels on. Order holds within a channel only.
    pub fn channel(&self) -> Channel {
        match self {
            Self::Pod(_)
            | Self::PodGone(_)
            | Self::PodRejected(_)
            | Self::MemberEnded { .. }
            | Self::Done(_)
            | Self::EvictionFailed { .. } => Channel::Pods,
            Self::Node(_) | Self::NodeGone(_) => Channel::Nodes,
            Self::Namespace(..)
            | Self::Gang(..)
            | Self::Domain(..)
            | Self::GangController(..)
            | Self::Owner(..)
            | Self::OwnerKind(..)
            | Self::PriorityClass(..)
            | Self::Queue(..)
            | Self::Reconfigure(_)
            | Self::History(_)
            | Self::Object(_)
            | Self::Recheck => Channel::Objects,
            Self::Synced(channel) | Self::Unsynced(channel) => *channel,
        }
    }
}

impl From<Arc<Pod>> for Event {
    fn from(pod: Arc<Pod>) -> Self {
        Self::Pod(Submission::new(pod))
    }
}

impl From<Submission> for Event {
    fn from(submission: Submission) -> Self {
        Self::Pod(submission)
    }
}

impl From<Node> for Event {
    fn from(node: Node) -> Self {
        Self::Node(Arc::new(node))
    }
}

impl From<Arc<Node>> for Event {
    fn from(node: Arc<Node>) -> Self {
        Self::Node(node)
    }
}

/// The three streams of events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Channel {
    /// Pods, and the results of actions on them.
    Pods,
    /// Nodes.
    Nodes,
    /// Configuration and other objects.
    Objects,
}

impl Channel {
    /// All three.
    pub const ALL: [Self; 3] = [Self::Pods, Self::Nodes, Self::Objects];
}
