//! The load of every block, of every eight of those, and so on up to the whole cluster.

use std::ops::Range;

use bayplan_resources::ResourceName;

use crate::snapshot::{Block, Load, NodeSet, Revision, Snapshot};

/// An area has two to this power parts.
const SPLIT: u32 = 3;

/// One block at level zero, and eight areas of the level below at any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Area {
    level: u32,
    index: u32,
}

impl Area {
    pub(super) fn blocks(self) -> Range<Block> {
        Block(self.index << (SPLIT * self.level))..Block((self.index + 1) << (SPLIT * self.level))
    }

    pub(super) fn is_block(self) -> bool {
        self.level == 0
    }

    pub(super) fn parts(self) -> impl Iterator<Item = Self> {
        (self.index << SPLIT..(self.index + 1) << SPLIT)
            .map(move |index| Self { level: self.level - 1, index })
    }
}

/// CPU and memory. `None` if some node lacks either, or has more than the columns hold.
pub(super) type Loads = Option<[Load; 2]>;

const NO_NODES: Loads = Some([Load::EMPTY; 2]);

/// It catches up only when it is read, so shapes that have rankings pay nothing for it.
#[derive(Debug, Default)]
pub(super) struct Atlas {
    levels: Vec<Vec<Loads>>,
    seen: Revision,
    changed: NodeSet,
    stale: Vec<usize>,
}

impl Atlas {
    /// The area that covers all nodes. It is never a single block.
    pub(super) fn whole(&self) -> Area {
        Area { level: u32::try_from(self.levels.len()).unwrap_or(0).max(1), index: 0 }
    }

    pub(super) fn loads(&self, area: Area) -> &Loads {
        &self.levels[area.level as usize][area.index as usize]
    }

    pub(super) fn catch_up(&mut self, snapshot: &Snapshot) {
        let seen = std::mem::replace(&mut self.seen, snapshot.revision());
        snapshot.all_changes.since(seen, &mut self.changed);
        let columns = [ResourceName::CPU, ResourceName::MEMORY].map(|name| snapshot.column(&name));
        let mut count = snapshot.block_count();
        self.level(0, count);
        self.stale.clear();
        for (block, _) in self.changed.blocks() {
            let (nodes, present) =
                (columns.map(|column| column.block(block)), snapshot.node_ids().mask(block));
            let is_regular = nodes.iter().all(|resource| resource.offered() & !resource.oversized == present);
            self.levels[0][block.index()] = is_regular.then(|| nodes.map(Load::of));
            self.stale.push(block.index());
        }
        for level in 1.. {
            if count <= 1 << SPLIT {
                break;
            }
            count = count.div_ceil(1 << SPLIT);
            self.stale.iter_mut().for_each(|index| *index >>= SPLIT);
            self.stale.dedup();
            if self.level(level, count) {
                self.stale.splice(.., 0..count);
            }
            for &index in &self.stale {
                let mut parts = self.levels[level - 1].iter().skip(index << SPLIT).take(1 << SPLIT);
                self.levels[level][index] = parts.try_fold([Load::EMPTY; 2], |all, part| {
                    part.as_ref().map(|part| [all[0].merge(&part[0]), all[1].merge(&part[1])])
                });
            }
        }
    }

    /// Makes room for `count` areas at `level`, and returns whether that level is new.
    fn level(&mut self, level: usize, count: usize) -> bool {
        let is_new = self.levels.len() == level;
        self.levels.extend(is_new.then(Vec::new));
        self.levels[level].resize(count, NO_NODES);
        is_new
    }
}
