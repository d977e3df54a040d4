//! Read access to one node or one placed pod.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use bayplan_resources::Amount;

use super::{NodeEntry, NodeId, PartitionId, Snapshot};
use crate::model::{Node, Pod};

/// Stands for one pod on one node, for as long as it is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PlacedId(pub(super) usize);

impl PlacedId {
    /// A small number that no other placed pod has, for a table of them.
    #[doc(hidden)]
    pub fn index(self) -> usize {
        self.0
    }
}

/// A present node and what is on it. It dereferences to the node's fixed facts.
#[derive(Clone, Copy)]
#[doc(alias = "NodeInfo")]
pub struct NodeView<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) id: NodeId,
    pub(super) entry: &'a NodeEntry,
    pub(super) node: &'a Arc<Node>,
}

impl<'a> NodeView<'a> {
    /// Its id.
    pub fn id(self) -> NodeId {
        self.id
    }

    /// The partition that it is in.
    pub fn partition(self) -> PartitionId {
        self.entry.partition
    }

    /// Its fixed facts.
    pub fn facts(self) -> &'a Arc<Node> {
        self.node
    }

    /// The sum of its pods' [actual](crate::model::Requests::actual) requests.
    pub fn requested(self) -> &'a Amount {
        &self.entry.requested
    }

    /// The sum of its pods' [padded](crate::model::Requests::padded) requests.
    pub fn padded(self) -> &'a Amount {
        &self.entry.padded
    }

    /// Its pods, those being bound and those terminating included, in no particular order.
    pub fn pods(self) -> impl ExactSizeIterator<Item = PlacedPod<'a>> {
        self.entry.pods.iter().map(move |&id| PlacedPod {
            id,
            pod: &self.snapshot.placed[id.0].pod,
            node: self,
        })
    }
}

impl Deref for NodeView<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.node
    }
}

impl fmt::Debug for NodeView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NodeView").field(&self.node.name).finish()
    }
}

/// A pod on a present node. It dereferences to the pod.
#[derive(Clone, Copy, Debug)]
#[doc(alias = "PodInfo")]
pub struct PlacedPod<'a> {
    pub(super) id: PlacedId,
    pub(super) pod: &'a Arc<Pod>,
    pub(super) node: NodeView<'a>,
}

impl<'a> PlacedPod<'a> {
    /// Its id.
    pub fn id(self) -> PlacedId {
        self.id
    }

    /// The pod.
    pub fn pod(self) -> &'a Arc<Pod> {
        self.pod
    }

    /// The node that it is on.
    pub fn host(self) -> NodeView<'a> {
        self.node
    }
}

impl Deref for PlacedPod<'_> {
    type Target = Pod;

    fn deref(&self) -> &Pod {
        self.pod
    }
}
