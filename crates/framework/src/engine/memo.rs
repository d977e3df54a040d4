//! Which of a plugin's kept answers still hold.

use crate::model::Name;
use crate::plugin::{Dependency, Scope};
use crate::snapshot::{Block, LANES, Mask, NodeSet, Revision, Snapshot};

/// The nodes that changed since a ranking last looked.
#[derive(Debug, Default)]
pub(super) struct Changes {
    facts: NodeSet,
    all: NodeSet,
}

impl Changes {
    /// Loads the changes since `seen`, which it advances, and marks their blocks in `stale`.
    pub(super) fn catch_up(&mut self, snapshot: &Snapshot, seen: &mut Option<Revision>, stale: &mut Stale) {
        let since = seen.replace(snapshot.revision()).unwrap_or_else(|| {
            stale.mark_all();
            snapshot.revision()
        });
        snapshot.fact_changes.since(since, &mut self.facts);
        snapshot.all_changes.since(since, &mut self.all);
        stale.mark(self.all.blocks().map(|(block, _)| block));
    }
}

/// The blocks whose outcome has to be put together again.
#[derive(Debug, Default)]
pub(super) struct Stale {
    is_all: bool,
    blocks: Vec<Block>,
}

impl Stale {
    pub(super) fn mark_all(&mut self) {
        self.is_all = true;
    }

    pub(super) fn mark(&mut self, blocks: impl Iterator<Item = Block>) {
        if !self.is_all {
            self.blocks.extend(blocks);
        }
    }

    /// Marks `blocks`, out of `count`, without ever holding more than that.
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

/// The nodes for which one plugin's answer is kept.
#[derive(Debug, Default)]
pub(super) struct Memo {
    /// `None` while the plugin has nothing to say about single nodes.
    dependency: Option<Dependency>,
    pub(super) known: Vec<Mask>,
}

impl Memo {
    pub(super) fn is_active(&self) -> bool {
        self.dependency.is_some()
    }

    pub(super) fn reset(&mut self) {
        self.dependency = None;
    }

    /// Forgets the answers that `changes`, or a new `dependency`, may have overturned.
    pub(super) fn expire(
        &mut self,
        dependency: Option<Dependency>,
        changes: &Changes,
        snapshot: &Snapshot,
        stale: &mut Stale,
    ) {
        let is_same = dependency == self.dependency;
        self.dependency = dependency;
        let Some(dependency) = &self.dependency else {
            stale.is_all |= !is_same;
            return;
        };
        self.known.resize(snapshot.block_count(), Mask::NONE);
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
            nodes.blocks().for_each(|(block, mask)| self.known[block.index()] &= !mask);
        } else {
            self.known.fill(Mask::NONE);
            stale.mark_all();
        }
    }
}

/// The nodes that share a domain with a changed one. `None` if that may be any node, or if finding
/// out would cost more than asking about them all.
fn changed_domains(keys: &[Name], changes: &Changes, snapshot: &Snapshot) -> Option<NodeSet> {
    if !changes.facts.is_empty() || changes.all.len() > snapshot.block_count().max(LANES / 4) {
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
