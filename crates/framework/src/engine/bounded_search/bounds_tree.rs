//! A tree of bounds on CPU and memory. A leaf covers one block, and each level above merges eight subtrees.

use std::ops::Range;

use bayplan_resources::ResourceName;

use crate::snapshot::{Block, Load, NodeSet, Revision, Snapshot};

/// A subtree has `1 << FAN_OUT_BITS` children. Eight keep the tree shallow, and expanding one is still cheap.
const FAN_OUT_BITS: u32 = 3;

/// A position in the tree. At level zero it is one block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Subtree {
    level: u32,
    index: u32,
}

impl Subtree {
    pub(super) fn blocks(self) -> Range<Block> {
        Block(self.index << (FAN_OUT_BITS * self.level))
            ..Block((self.index + 1) << (FAN_OUT_BITS * self.level))
    }

    pub(super) fn is_block(self) -> bool {
        self.level == 0
    }

    pub(super) fn children(self) -> impl Iterator<Item = Self> {
        (self.index << FAN_OUT_BITS..(self.index + 1) << FAN_OUT_BITS)
            .map(move |index| Self { level: self.level - 1, index })
    }
}

/// The bounds on CPU and on memory. `None` if some node lacks either, or has numbers too large for the columns.
pub(super) type Loads = Option<[Load; 2]>;

const NO_NODES: Loads = Some([Load::EMPTY; 2]);

/// It is updated only when a search needs it, so attempts that use a ranking pay nothing for it.
#[derive(Debug, Default)]
pub(super) struct BoundsTree {
    levels: Vec<Vec<Loads>>,
    seen: Revision,
    changed: NodeSet,
    stale: Vec<usize>,
}

impl BoundsTree {
    /// The subtree that covers all nodes. It is never a single block, and no bounds are stored for it.
    pub(super) fn root(&self) -> Subtree {
        Subtree { level: u32::try_from(self.levels.len()).unwrap_or(0).max(1), index: 0 }
    }

    pub(super) fn loads(&self, subtree: Subtree) -> &Loads {
        &self.levels[subtree.level as usize][subtree.index as usize]
    }

    pub(super) fn catch_up(&mut self, snapshot: &Snapshot) {
        let seen = std::mem::replace(&mut self.seen, snapshot.revision());
        snapshot.all_changes.since(seen, &mut self.changed);
        let columns = [ResourceName::CPU, ResourceName::MEMORY].map(|name| snapshot.column(&name));
        let mut count = snapshot.block_count();
        self.resize_level(0, count);
        self.stale.clear();
        for (block, _) in self.changed.blocks() {
            let (nodes, present) =
                (columns.map(|column| column.block(block)), snapshot.node_ids().mask(block));
            let has_bounds = nodes.iter().all(|resource| resource.offered() & !resource.oversized == present);
            self.levels[0][block.index()] = has_bounds.then(|| nodes.map(Load::of));
            self.stale.push(block.index());
        }
        for level in 1.. {
            if count <= 1 << FAN_OUT_BITS {
                break;
            }
            count = count.div_ceil(1 << FAN_OUT_BITS);
            self.stale.iter_mut().for_each(|index| *index >>= FAN_OUT_BITS);
            self.stale.dedup();
            if self.resize_level(level, count) {
                self.stale.splice(.., 0..count);
            }
            for &index in &self.stale {
                let mut children =
                    self.levels[level - 1].iter().skip(index << FAN_OUT_BITS).take(1 << FAN_OUT_BITS);
                self.levels[level][index] = children.try_fold([Load::EMPTY; 2], |all, child| {
                    child.as_ref().map(|child| [all[0].merge(&child[0]), all[1].merge(&child[1])])
                });
            }
        }
    }

    /// Makes room for `count` subtrees at `level`, and returns whether that level is new.
    fn resize_level(&mut self, level: usize, count: usize) -> bool {
        let is_new = self.levels.len() == level;
        self.levels.extend(is_new.then(Vec::new));
        self.levels[level].resize(count, NO_NODES);
        is_new
    }
}
