//! Nodes in groups that would give one answer, so that only one node of each has to be asked.

use bayplan_framework::snapshot::{Block, Mask, NodeId, NodeSet};

/// It is quicker to ask so few nodes than to group them.
const FEW_NODES: usize = 8;

pub(super) struct NodeGroups {
    groups: Vec<NodeSet>,
    /// The nodes that are each a group of their own.
    singles: NodeSet,
}

impl NodeGroups {
    pub(super) fn new(nodes: &NodeSet) -> Self {
        if nodes.len() <= FEW_NODES {
            Self { groups: Vec::new(), singles: nodes.clone() }
        } else {
            Self { groups: vec![nodes.clone()], singles: NodeSet::new() }
        }
    }

    /// Whether every node is by itself.
    pub(super) fn are_all_single(&self) -> bool {
        self.groups.is_empty()
    }

    /// Parts the nodes that `chosen` returns from the others of their groups.
    pub(super) fn split(&mut self, chosen: impl Fn(Block, Mask) -> Mask) {
        let parted = self.take(chosen);
        self.groups.extend(parted);
    }

    pub(super) fn split_by(&mut self, nodes: &NodeSet) {
        self.split(|block, _| nodes.mask(block));
    }

    /// Makes each node that `chosen` returns a group of its own.
    pub(super) fn single_out(&mut self, chosen: impl Fn(Block, Mask) -> Mask) {
        for nodes in self.take(chosen) {
            self.singles.union_with(&nodes);
        }
    }

    /// Each group, after its first node.
    pub(super) fn into_groups(self) -> impl Iterator<Item = (NodeId, NodeSet)> {
        let singles: Vec<_> = self.singles.iter().collect();
        let groups =
            self.groups.into_iter().chain(singles.into_iter().map(|node| NodeSet::from_iter([node])));
        groups.filter_map(|nodes| {
            let first = nodes.iter().next()?;
            Some((first, nodes))
        })
    }

    /// Takes the nodes that `chosen` returns out of each group.
    fn take(&mut self, chosen: impl Fn(Block, Mask) -> Mask) -> Vec<NodeSet> {
        let mut parts = Vec::new();
        self.groups.retain_mut(|group| {
            let mut part = NodeSet::new();
            group.retain(|block, mask| {
                let lanes = chosen(block, mask) & mask;
                if !lanes.is_empty() {
                    part.insert_lanes(block, lanes);
                }
                !lanes
            });
            parts.extend((!part.is_empty()).then_some(part));
            !group.is_empty()
        });
        parts
    }
}
