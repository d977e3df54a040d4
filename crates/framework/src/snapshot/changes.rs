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

/// The last change of every node, block and run of blocks. Unlike a log it never overflows, and a
/// reader that is far behind pays for each changed node once.
#[derive(Debug, Default)]
pub(crate) struct Stamps {
    nodes: Vec<[Revision; LANES]>,
    blocks: Vec<[Revision; LANES]>,
    runs: Vec<Revision>,
    latest: Revision,
}

impl Stamps {
    pub(super) fn stamp(&mut self, node: NodeId, revision: Revision) {
        let block = node.block().index();
        if self.nodes.len() <= block {
            self.nodes.resize(block + 1, [Revision::default(); LANES]);
            self.blocks.resize(block / LANES + 1, [Revision::default(); LANES]);
            self.runs.resize(block / LANES + 1, Revision::default());
        }
        self.nodes[block][node.lane()] = revision;
        self.blocks[block / LANES][block % LANES] = revision;
        self.runs[block / LANES] = revision;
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
        let runs = (0..).map(Block).zip(&self.runs).filter(|(_, stamp)| **stamp > revision);
        // A run is to its blocks what a block is to its nodes.
        let blocks = runs.flat_map(|(run, _)| {
            newer(&self.blocks[run.index()]).lanes().map(move |lane| Block(run.node(lane).0))
        });
        changed.assign(blocks.map(|block| (block, newer(&self.nodes[block.index()]))));
    }
}
