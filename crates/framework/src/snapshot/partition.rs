use std::sync::Arc;

use super::{NodeId, NodeSet};

/// Identifies a partition. Each node is in one, and an attempt sees only the nodes of one.
/// The snapshot's owner numbers them, from zero and without large gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId(pub usize);

/// The present nodes of each partition, and how many they are.
#[derive(Debug, Default)]
pub(super) struct Partitions {
    members: Vec<(Arc<NodeSet>, usize)>,
    empty: Arc<NodeSet>,
}

impl Partitions {
    pub(super) fn nodes(&self, partition: PartitionId) -> &Arc<NodeSet> {
        self.members.get(partition.0).map_or(&self.empty, |(nodes, _)| nodes)
    }

    pub(super) fn size(&self, partition: PartitionId) -> usize {
        self.members.get(partition.0).map_or(0, |(_, size)| *size)
    }

    pub(super) fn insert(&mut self, partition: PartitionId, node: NodeId) {
        if self.members.len() <= partition.0 {
            self.members.resize_with(partition.0 + 1, Default::default);
        }
        let (nodes, size) = &mut self.members[partition.0];
        Arc::make_mut(nodes).insert(node);
        *size += 1;
    }

    pub(super) fn remove(&mut self, partition: PartitionId, node: NodeId) {
        let (nodes, size) = &mut self.members[partition.0];
        Arc::make_mut(nodes).remove(node);
        *size -= 1;
    }
}
