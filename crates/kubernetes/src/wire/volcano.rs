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
        affinity: QueueAffinity,
    }

    /// The node groups that a queue's pods keep to, and keep off.
    struct QueueAffinity {
        node_group_affinity: NodeGroups,
        node_group_anti_affinity: NodeGroups,
    }

    /// Values of the node label `volcano.sh/nodegroup-name`.
    struct NodeGroups {
        required_during_scheduling_ignored_during_execution: Vec<Text>,
        preferred_during_scheduling_ignored_during_execution: Vec<Text>,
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
