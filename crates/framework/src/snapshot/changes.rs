//! Which nodes have changed since a given moment.

use super::{Block, LANES, Mask, NodeId, NodeSet};

/// A moment in the life of a snapshot. Equal revisions mean that nothing changed in between.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(u64);

impl Revision {
    pub(super) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl From<Revision> for u64 {
    fn from(revision: Revision) -> Self {
        revision.0
    }
}

/// The revision at which each node, each block and each group of 64 blocks last changed. Unlike a log it never
/// overflows, and a reader that is far behind pays for each changed node once.
#[derive(Debug, Default)]
pub(crate) struct ChangeStamps {
    nodes: Vec<[Revision; LANES]>,
    blocks: Vec<[Revision; LANES]>,
    groups: Vec<Revision>,
    latest: Revision,
}

impl ChangeStamps {
    pub(super) fn stamp(&mut self, node: NodeId, revision: Revision) {
        let block = node.block().index();
        if self.nodes.len() <= block {
            self.nodes.resize(block + 1, [Revision::default(); LANES]);
            self.blocks.resize(block / LANES + 1, [Revision::default(); LANES]);
            self.groups.resize(block / LANES + 1, Revision::default());
        }
        self.nodes[block][node.lane()] = revision;
        self.blocks[block / LANES][block % LANES] = revision;
        self.groups[block / LANES] = revision;
        self.latest = revision;
    }

    pub(super) fn block_count(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn latest(&self) -> Revision {
        self.latest
    }

    /// Fills `changed` with the nodes stamped after `revision`.
    pub(crate) fn since(&self, revision: Revision, changed: &mut NodeSet) {
        if self.latest <= revision {
            return changed.clear();
        }
        let newer = |stamps: &[Revision; LANES]| Mask::from_fn(|lane| stamps[lane] > revision);
        let groups = (0..).map(Block).zip(&self.groups).filter(|(_, stamp)| **stamp > revision);
        // A group has 64 blocks as a block has 64 nodes, so the arithmetic of `Block` serves one level up too.
        let blocks = groups.flat_map(|(group, _)| {
            newer(&self.blocks[group.index()]).lanes().map(move |lane| Block(group.node(lane).0))
        });
        changed.assign(blocks.map(|block| (block, newer(&self.nodes[block.index()]))));
    }
}
