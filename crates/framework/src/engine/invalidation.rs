//! Decides which cached answers of a plugin are still valid after the cluster has changed.

use crate::model::Name;
use crate::plugin::{Dependency, Scope};
use crate::snapshot::{Block, Mask, NodeSet, Revision, Snapshot};

/// Finding the domains of one changed node costs up to a pass over all blocks. It is done for as many nodes as there
/// are blocks or, in a small cluster, for this many.
const FEW_CHANGED_NODES: usize = 16;

/// The nodes that changed since a ranking was last updated.
#[derive(Debug, Default)]
pub(super) struct ChangedNodes {
    facts: NodeSet,
    all: NodeSet,
}

impl ChangedNodes {
    /// Loads the nodes that changed after the revision `seen`, marks their blocks in `stale`, and advances `seen`. If
    /// that is `None`, every block is stale.
    pub(super) fn catch_up(
        &mut self,
        snapshot: &Snapshot,
        seen: &mut Option<Revision>,
        stale: &mut StaleBlocks,
    ) {
        let since = seen.replace(snapshot.revision()).unwrap_or_else(|| {
            stale.mark_all();
            snapshot.revision()
        });
        snapshot.fact_changes.since(since, &mut self.facts);
        snapshot.all_changes.since(since, &mut self.all);
        stale.mark(self.all.blocks().map(|(block, _)| block));
    }
}

/// The blocks for which the plugins' answers have to be combined again.
#[derive(Debug, Default)]
pub(super) struct StaleBlocks {
    is_all: bool,
    blocks: Vec<Block>,
}

impl StaleBlocks {
    pub(super) fn mark_all(&mut self) {
        self.is_all = true;
    }

    pub(super) fn mark(&mut self, blocks: impl Iterator<Item = Block>) {
        if !self.is_all {
            self.blocks.extend(blocks);
        }
    }

    /// Marks `blocks`. Once the list would be as long as the `count` of all blocks, marks all instead, so it cannot
    /// grow while nothing reads it.
    pub(super) fn mark_bounded(&mut self, blocks: &[Block], count: usize) {
        self.is_all |= self.blocks.len() + blocks.len() >= count;
        self.mark(blocks.iter().copied());
    }

    /// Moves the marked blocks, out of `count`, into `blocks`, in order.
    pub(super) fn take(&mut self, count: usize, blocks: &mut Vec<Block>) {
        blocks.clear();
        if std::mem::take(&mut self.is_all) {
            self.blocks.clear();
            blocks.extend(Block::all(count));
        } else {
            blocks.append(&mut self.blocks);
            blocks.sort_unstable();
            blocks.dedup();
        }
    }
}

/// The nodes for which one plugin's cached answer is valid, as a mask for each block.
#[derive(Debug, Default)]
pub(super) struct CachedNodes {
    /// `None` while the plugin is skipped, or gives all nodes the same score.
    dependency: Option<Dependency>,
    pub(super) valid: Vec<Mask>,
}

impl CachedNodes {
    pub(super) fn is_active(&self) -> bool {
        self.dependency.is_some()
    }

    pub(super) fn reset(&mut self) {
        self.dependency = None;
    }

    /// Invalidates the answers that `changes`, or a different `dependency`, may have affected, and marks their blocks
    /// in `stale`.
    pub(super) fn expire(
        &mut self,
        dependency: Option<Dependency>,
        changes: &ChangedNodes,
        snapshot: &Snapshot,
        stale: &mut StaleBlocks,
    ) {
        let is_same = dependency == self.dependency;
        self.dependency = dependency;
        let Some(dependency) = &self.dependency else {
            stale.is_all |= !is_same;
            return;
        };
        self.valid.resize(snapshot.block_count(), Mask::NONE);
        let domains;
        let expired = match &dependency.scope {
            _ if !is_same => None,
            Scope::Facts => Some(&changes.facts),
            Scope::Usage => Some(&changes.all),
            Scope::Domains(keys) => {
                domains = changed_domains(keys, changes, snapshot);
                domains.as_ref().inspect(|nodes| stale.mark(nodes.blocks().map(|(block, _)| block)))
            }
            Scope::Anything => None,
        };
        if let Some(nodes) = expired {
            nodes.blocks().for_each(|(block, mask)| self.valid[block.index()] &= !mask);
        } else {
            self.valid.fill(Mask::NONE);
            stale.mark_all();
        }
    }
}

/// The nodes that share a domain with a changed one. `None` if that may be any node, or if finding
/// out would cost more than asking about them all.
fn changed_domains(keys: &[Name], changes: &ChangedNodes, snapshot: &Snapshot) -> Option<NodeSet> {
    if !changes.facts.is_empty() || changes.all.len() > snapshot.block_count().max(FEW_CHANGED_NODES) {
        return None;
    }
    let mut nodes = changes.all.clone();
    for key in keys {
        let mut covered = NodeSet::new();
        for node in snapshot.nodes_in(&changes.all) {
            if let Some(value) = node.labels.get(key).filter(|_| !covered.contains(node.id())) {
                covered.union_with(snapshot.labels().with_value(key, value));
            }
        }
        covered.union_with(&nodes);
        nodes = covered;
    }
    Some(nodes)
}
