use std::fmt::Display;

use super::workers::Workers;
use super::{Code, Findings, Verdict};
use crate::snapshot::{Block, Mask, NodeSet, NodeView, Snapshot};

/// The nodes that one [`Filter`](super::Filter) is asked about, from which it takes those that fail.
///
/// The same code serves two purposes. Usually only the survivors matter; when a pod fits nowhere, the
/// filters run once more and the reasons are counted.
#[derive(Debug)]
pub struct Sieve<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) workers: &'a Workers,
    pub(crate) asked: &'a NodeSet,
    pub(crate) passing: &'a mut NodeSet,
    pub(crate) findings: Option<&'a mut Findings>,
}

impl Sieve<'_> {
    /// The nodes that have not been rejected yet.
    pub fn passing(&self) -> &NodeSet {
        self.passing
    }

    /// Rejects the nodes that `failing` returns. It is given each block with the nodes still passing,
    /// and may return others too, which are ignored. For an error, return `Err` in place of calling this.
    #[inline]
    pub fn reject(&mut self, code: Code, reason: impl Display, mut failing: impl FnMut(Block, Mask) -> Mask) {
        let Some(findings) = &mut self.findings else {
            return self.passing.retain(|block, mask| !failing(block, mask));
        };
        let mut rejected = NodeSet::new();
        self.passing.retain(|block, mask| {
            let failed = failing(block, mask) & mask;
            if !failed.is_empty() {
                rejected.insert_lanes(block, failed);
            }
            !failed
        });
        if !rejected.is_empty() {
            findings.add(code, &reason.to_string(), rejected);
        }
    }

    /// Rejects the nodes that `fails`, a test too quick to be worth the pool of workers.
    pub fn reject_nodes(&mut self, code: Code, reason: impl Display, fails: impl Fn(NodeView<'_>) -> bool) {
        let snapshot = self.snapshot;
        self.reject(code, reason, |block, mask| {
            mask.filter(|lane| snapshot.node(block.node(lane)).is_some_and(&fails))
        });
    }

    /// Rejects the nodes that are in `failing`.
    pub fn reject_set(&mut self, code: Code, reason: impl Display, failing: &NodeSet) {
        if !failing.is_empty() {
            self.reject(code, reason, |block, _| failing.mask(block));
        }
    }

    /// Like [`reject`](Self::reject), for a filter that gives a node every reason that applies: a node
    /// that it has already rejected counts under this reason too.
    #[inline]
    pub fn reject_also(
        &mut self,
        code: Code,
        reason: impl Display,
        failing: impl FnMut(Block, Mask) -> Mask,
    ) {
        if self.findings.is_none() {
            return self.reject(code, reason, failing);
        }
        let earlier = std::mem::replace(self.passing, self.asked.clone());
        self.reject(code, reason, failing);
        self.passing.retain(|block, _| earlier.mask(block));
    }

    /// Marks those of the rejected nodes that `unresolvable` returns as [`Code::Unresolvable`]. It is called only
    /// while reasons are being counted.
    pub fn mark_unresolvable(&mut self, mut unresolvable: impl FnMut(Block, Mask) -> Mask) {
        let Some(findings) = &mut self.findings else { return };
        for (block, asked) in self.asked.blocks() {
            let rejected = asked & !self.passing.mask(block);
            *findings.unresolvable.mask_mut(block) |= unresolvable(block, rejected) & rejected;
        }
    }

    /// Asks `filter` about each passing node, on the pool of workers if there are many.
    pub fn each_node(&mut self, filter: impl Fn(NodeView<'_>) -> Verdict + Sync) -> Verdict {
        let verdicts = self.workers.map(self.snapshot, self.passing, |node| (node.id(), filter(node)));
        for (node, verdict) in verdicts {
            let Err(status) = verdict else { continue };
            if status.code() == Code::Error {
                return Err(status);
            }
            self.passing.remove(node);
            if let Some(findings) = &mut self.findings {
                findings.note(node, &status);
            }
        }
        Ok(())
    }
}
