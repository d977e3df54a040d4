use std::sync::Arc;

use super::{NodeId, NodeSet};

/// A set of nodes to which an attempt is [confined](crate::engine::Cycle::confine). Each node is in one.
/// The snapshot's owner numbers them, from zero and without large gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pool(pub usize);

/// The present nodes of each pool, and how many they are.
#[derive(Debug, Default)]
pub(super) struct Pools {
    members: Vec<(Arc<NodeSet>, usize)>,
    empty: Arc<NodeSet>,
}

impl Pools {
    pub(super) fn nodes(&self, pool: Pool) -> &Arc<NodeSet> {
        self.members.get(pool.0).map_or(&self.empty, |(nodes, _)| nodes)
    }

    pub(super) fn size(&self, pool: Pool) -> usize {
        self.members.get(pool.0).map_or(0, |(_, size)| *size)
    }

    pub(super) fn insert(&mut self, pool: Pool, node: NodeId) {
        if self.members.len() <= pool.0 {
            self.members.resize_with(pool.0 + 1, Default::default);
        }
        let (nodes, size) = &mut self.members[pool.0];
        Arc::make_mut(nodes).insert(node);
        *size += 1;
    }

    pub(super) fn remove(&mut self, pool: Pool, node: NodeId) {
        let (nodes, size) = &mut self.members[pool.0];
        Arc::make_mut(nodes).remove(node);
        *size -= 1;
    }
}
