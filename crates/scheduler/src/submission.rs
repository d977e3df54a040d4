//! A pod, with what the loop needs to know of it and plugins do not.

use std::sync::Arc;

use bayplan_framework::model::{Name, Pod};
use bayplan_objects::{QueuePath, User};

/// A pod, with what the loop needs to know of it and plugins do not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Submission {
    /// The pod.
    pub pod: Arc<Pod>,
    /// The queue that it names: a path, or the name of a [declared queue](crate::DeclaredQueue).
    pub queue: Option<Name>,
    /// The partition that it names; without one it goes to its namespace's, else to `default`.
    pub partition: Option<Name>,
    /// The id of its application. The first pod with an id fixes the queue and the user of the others.
    pub application: Option<Name>,
    /// Its owner; without one, [nobody](User::nobody).
    pub user: Option<Arc<User>>,
    /// What was recorded on it as it was bound. It counts only once the pod is on a node.
    pub charge: Option<Charge>,
    /// Why it cannot be honoured as it is written, and the way out. Unless it is bound already, it
    /// waits and says this.
    pub obstacle: Option<Name>,
}

impl Submission {
    /// A pod that names no queue, partition, application or user.
    pub fn new(pod: Arc<Pod>) -> Self {
        Self {
            pod,
            queue: None,
            partition: None,
            application: None,
            user: None,
            charge: None,
            obstacle: None,
        }
    }
}

/// Where a bound pod is charged, whatever becomes of its labels and of the rules.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Charge {
    /// The partition.
    pub partition: Name,
    /// The queue.
    pub queue: QueuePath,
}

impl Charge {
    /// The [annotation](bayplan_framework::plugin::Assignment::annotations) that holds the queue.
    pub const QUEUE_KEY: &str = "bayplan.io/charged-queue";
    /// The one that holds the partition. It is left out for `default`.
    pub const PARTITION_KEY: &str = "bayplan.io/charged-partition";

    /// A charge to `queue` in `partition`.
    pub fn new(partition: Name, queue: QueuePath) -> Self {
        Self { partition, queue }
    }
}
