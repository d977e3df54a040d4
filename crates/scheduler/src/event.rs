//! What goes into the loop.

use std::sync::Arc;

use bayplan_framework::model::{Name, Node, ObjectUpdate, Pod, Uid};

use crate::Outcome;

/// Something that the loop must know. Repeating an event that carries an object is harmless.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A pod was added or changed: any pod that has not finished, whoever schedules it.
    Pod(Submission),
    /// A pod finished or was deleted.
    PodGone(Uid),
    /// A node joined or changed.
    Node(Arc<Node>),
    /// A node left.
    NodeGone(Name),
    /// Another object was added, changed or removed.
    Object(ObjectUpdate),
    /// All that exists has been sent on this channel. Nothing is decided until all three are synced.
    Synced(Channel),
    /// What was sent on this channel may be out of date. Decisions pause until it is synced again.
    Unsynced(Channel),
    /// A [`Binding`](crate::Binding) or a [`Consultation`](crate::Consultation) has run.
    Done(Outcome),
    /// An [`Eviction`](crate::Eviction) could not be carried out. A victim that is gone already is no failure.
    EvictionFailed {
        /// The pod that was to be evicted.
        victim: Uid,
        /// Why it was not.
        cause: String,
    },
    /// Try every parked pod again, and say afresh why it waits.
    Recheck,
}

impl Event {
    /// The channel that it travels on. Order holds within a channel only.
    pub fn channel(&self) -> Channel {
        match self {
            Self::Pod(_) | Self::PodGone(_) | Self::Done(_) | Self::EvictionFailed { .. } => Channel::Pods,
            Self::Node(_) | Self::NodeGone(_) => Channel::Nodes,
            Self::Object(_) | Self::Recheck => Channel::Objects,
            Self::Synced(channel) | Self::Unsynced(channel) => *channel,
        }
    }
}

impl From<Arc<Pod>> for Event {
    fn from(pod: Arc<Pod>) -> Self {
        Self::Pod(Submission::new(pod))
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

/// A pod, with what the loop needs to know of it and plugins do not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Submission {
    /// The pod.
    pub pod: Arc<Pod>,
    /// The queue that it names; without one it goes to `root.<namespace>`.
    pub queue: Option<Name>,
    /// The partition that it names; without one it goes to `default`.
    pub partition: Option<Name>,
    /// Why it cannot be honoured as it is written, and the way out. Unless it is bound already, it
    /// waits and says this.
    pub obstacle: Option<Name>,
}

impl Submission {
    /// A pod that names no queue or partition.
    pub fn new(pod: Arc<Pod>) -> Self {
        Self { pod, queue: None, partition: None, obstacle: None }
    }
}
