//! Volcano's objects.

use super::{Meta, Quantities, Resource, Text};

lenient_structs! {
    /// A Volcano `Queue`.
    struct Queue {
        metadata: Meta,
        spec: QueueSpec,
        status: QueueStatus,
    }

    /// A queue's place in the tree, and its share.
    struct QueueSpec {
        parent: Text,
        weight: i64,
        capability: Quantities,
        deserved: Quantities,
        guarantee: Guarantee,
        priority: i64,
        reclaimable: Option<bool>,
        dequeue_strategy: DequeueStrategy,
    }

    /// The least that a queue is entitled to.
    struct Guarantee {
        resource: Quantities,
    }

    /// Whether a queue takes work, and what it has on nodes.
    struct QueueStatus {
        state: QueueState,
        allocated: Quantities,
    }
}

open_enums! {
    /// Whether a job that cannot run holds up those behind it.
    enum DequeueStrategy {
        Fifo = "fifo",
        Traverse = "traverse",
    }

    /// Whether a queue takes work.
    enum QueueState {
        Open = "Open",
        Closing = "Closing",
        Closed = "Closed",
        Unknown = "Unknown",
    }
}

impl Resource for Queue {
    const GROUP: &str = "scheduling.volcano.sh";
    const VERSION: &str = "v1beta1";
    const KIND: &str = "Queue";
    const PLURAL: &str = "queues";

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}
