use std::sync::Arc;

use crate::model::{Name, Node, Pod};
use crate::snapshot::ObjectChange;

bitflags::bitflags! {
    /// Kinds of [`Change`]. A change to the waiting pod itself always wakes it, so is not among them.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
    #[doc(alias = "ActionType")]
    pub struct Events: u32 {
        /// A node joined.
        const NODE_ADDED = 1;
        /// A node left.
        const NODE_REMOVED = 1 << 1;
        /// A node's labels changed.
        const NODE_LABELS = 1 << 2;
        /// A node's taints changed, or it was cordoned or uncordoned.
        const NODE_TAINTS = 1 << 3;
        /// What a node offers changed.
        const NODE_ALLOCATABLE = 1 << 4;
        /// A node's readiness, images or extracted values changed.
        const NODE_OTHER = 1 << 5;
        /// A pod was placed.
        const POD_PLACED = 1 << 6;
        /// A pod left its node, or its nomination ended.
        const POD_REMOVED = 1 << 7;
        /// A placed pod's labels changed.
        const POD_LABELS = 1 << 8;
        /// A placed pod's shape changed, as it does in a resize.
        const POD_RESHAPED = 1 << 9;
        /// A placed pod's [lifecycle](crate::model::Lifecycle) changed, as when it begins to terminate.
        const POD_LIFECYCLE = 1 << 10;
        /// An object other than a pod or node was added, changed or removed.
        const OBJECT = 1 << 11;
    }
}

/// Something that happened to the cluster and might let a waiting pod run.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(alias = "ClusterEvent")]
pub enum Change {
    /// A node joined, changed or left.
    Node {
        /// The node as it was.
        old: Option<Arc<Node>>,
        /// The node as it is.
        new: Option<Arc<Node>>,
    },
    /// A pod came to a node, changed there or left it.
    Pod {
        /// The node's name.
        node: Name,
        /// The pod as it was.
        old: Option<Arc<Pod>>,
        /// The pod as it is.
        new: Option<Arc<Pod>>,
    },
    /// Another object was added, changed or removed.
    Object(ObjectChange),
}

impl Change {
    /// The kinds that it belongs to.
    pub fn events(&self) -> Events {
        let when = |differs: bool, events: Events| if differs { events } else { Events::empty() };
        match self {
            Self::Node { old: None, .. } => Events::NODE_ADDED,
            Self::Node { new: None, .. } => Events::NODE_REMOVED,
            Self::Node { old: Some(old), new: Some(new) } => {
                let other =
                    old.ready != new.ready || old.images != new.images || old.extracted != new.extracted;
                when(old.labels != new.labels, Events::NODE_LABELS)
                    | when(
                        old.taints != new.taints || old.unschedulable != new.unschedulable,
                        Events::NODE_TAINTS,
                    )
                    | when(old.allocatable != new.allocatable, Events::NODE_ALLOCATABLE)
                    | when(other, Events::NODE_OTHER)
            }
            Self::Pod { old: None, .. } => Events::POD_PLACED,
            Self::Pod { new: None, .. } => Events::POD_REMOVED,
            Self::Pod { old: Some(old), new: Some(new), .. } => {
                when(old.labels != new.labels, Events::POD_LABELS)
                    | when(old.shape != new.shape, Events::POD_RESHAPED)
                    | when(old.lifecycle != new.lifecycle, Events::POD_LIFECYCLE)
            }
            Self::Object(_) => Events::OBJECT,
        }
    }

    /// The name of the node that it happened to or on.
    pub fn node_name(&self) -> Option<&Name> {
        match self {
            Self::Node { old, new } => new.as_ref().or(old.as_ref()).map(|node| &node.name),
            Self::Pod { node, .. } => Some(node),
            Self::Object(_) => None,
        }
    }
}
