//! Why nodes failed the filters.

use std::collections::BTreeMap;

use super::{Code, Reasons, Status};
use crate::snapshot::{NodeId, NodeSet};

/// All of it is by node, so that what was found of some nodes can be replaced and the rest kept.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    by_reason: BTreeMap<String, NodeSet>,
    /// The nodes that each plugin was the first to reject, by its slot.
    by_plugin: BTreeMap<usize, NodeSet>,
    pub(crate) unresolvable: NodeSet,
    pending: NodeSet,
}

impl Findings {
    pub(crate) fn note(&mut self, node: NodeId, status: &Status) {
        status.reasons().for_each(|reason| self.add(status.code(), reason, NodeSet::from_iter([node])));
        self.add_code(status.code(), &NodeSet::from_iter([node]));
    }

    pub(crate) fn add(&mut self, code: Code, reason: &str, nodes: NodeSet) {
        self.add_code(code, &nodes);
        match self.by_reason.get_mut(reason) {
            Some(known) => known.union_with(&nodes),
            None => _ = self.by_reason.insert(reason.to_owned(), nodes),
        }
    }

    pub(crate) fn blame(&mut self, slot: usize, nodes: NodeSet) {
        match self.by_plugin.get_mut(&slot) {
            Some(known) => known.union_with(&nodes),
            None => _ = self.by_plugin.insert(slot, nodes),
        }
    }

    /// Drops all that was found of `nodes`.
    pub(crate) fn forget(&mut self, nodes: &NodeSet) {
        let has_others = |set: &mut NodeSet| {
            set.subtract(nodes);
            !set.is_empty()
        };
        self.by_reason.retain(|_, set| has_others(set));
        self.by_plugin.retain(|_, set| has_others(set));
        self.unresolvable.subtract(nodes);
        self.pending.subtract(nodes);
    }

    pub(crate) fn reasons(&self) -> Reasons {
        let mut reasons = Reasons::default();
        self.by_reason.iter().for_each(|(reason, nodes)| reasons.add(reason, nodes.len()));
        reasons
    }

    /// The slots of the plugins that were blamed.
    pub(crate) fn plugins(&self) -> impl Iterator<Item = usize> {
        self.by_plugin.keys().copied()
    }

    pub(crate) fn is_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Roughly how much memory it holds.
    pub(crate) fn bytes(&self) -> usize {
        let sets = self.by_reason.values().chain(self.by_plugin.values()).chain([&self.unresolvable]);
        sets.map(|set| size_of_val(set.entries())).sum::<usize>()
            + self.by_reason.keys().map(|reason| size_of::<(String, NodeSet)>() + reason.len()).sum::<usize>()
    }

    fn add_code(&mut self, code: Code, nodes: &NodeSet) {
        if code != Code::Unschedulable {
            self.unresolvable.union_with(nodes);
        }
        if code == Code::Pending {
            self.pending.union_with(nodes);
        }
    }
}
