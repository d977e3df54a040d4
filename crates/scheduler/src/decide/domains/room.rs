//! Counts how many like members, or like groups of them, a domain has room for.

use std::sync::Arc;

use bayplan_framework::engine::Failure;
use bayplan_framework::snapshot::{NodeSet, NodeView};
use bayplan_resources::Amount;

use super::groups::{Group, Run};
use super::levels::split;
use crate::decide::decision::Findings;

use crate::state::{Domain, PodId, State, Txn, copies_free_on, copies_in};

/// The free room for pods like one member. It goes by resources alone, so the filters may allow fewer.
pub(in crate::decide) struct Room {
    size: Arc<Amount>,
    nodes: NodeSet,
    /// Whether `nodes` have passed the filters, and so take one pod whatever their resources.
    is_filtered: bool,
}

impl Room {
    pub(in crate::decide) fn for_member(txn: &mut Txn<'_>, id: PodId, within: &Domain) -> Self {
        let shape = txn.pending()[id].pod().shape.clone();
        let size = Arc::clone(shape.requests.actual());
        let Ok(mut cycle) = txn.cycle_in(id, within) else {
            return Self { size, nodes: NodeSet::new(), is_filtered: true };
        };
        let (nodes, is_filtered) = match txn.feasible_ids(&mut cycle) {
            Ok(nodes) if shape.spread.is_empty() => (nodes, true),
            Err(Failure::Rejected(rejection))
                if shape.spread.is_empty() && shape.pod_affinity.required.is_empty() =>
            {
                (rejection.resolvable().clone(), false)
            }
            // Each member that is placed may open nodes to the next.
            _ => (txn.snapshot().partition_nodes(cycle.partition()).clone(), false),
        };
        Self { size, nodes, is_filtered }
    }

    /// How many of the members fit on these nodes.
    pub(in crate::decide) fn slots(&self, state: &State, nodes: &NodeSet) -> usize {
        let least = u8::from(self.is_filtered);
        let open = nodes.blocks().map(|(block, mask)| (block, mask & self.nodes.mask(block)));
        let open = open.filter(|(_, mask)| !mask.is_empty());
        open.map(|(block, mask)| copies_in(state.snapshot(), block, mask, &self.size, least)).sum()
    }

    /// At most how many like those of `run` fit on these nodes. The run has to be led by the member that this is for.
    pub(super) fn copies(
        &self,
        state: &State,
        run: Run<'_>,
        nodes: &NodeSet,
        findings: &mut Findings,
    ) -> usize {
        self.copies_by(state, run, nodes, |group| group.first_run(state).len(), findings)
    }

    /// The same, if each group's later members are to fit beside it.
    pub(super) fn copies_with_spares(
        &self,
        state: &State,
        run: Run<'_>,
        nodes: &NodeSet,
        findings: &mut Findings,
    ) -> usize {
        self.copies_by(state, run, nodes, |group| group.wanted(state), findings)
    }

    fn copies_by(
        &self,
        state: &State,
        run: Run<'_>,
        nodes: &NodeSet,
        size: impl Fn(&Group) -> usize + Copy,
        findings: &mut Findings,
    ) -> usize {
        let Run::Groups([group, ..]) = run else { return self.slots(state, nodes) };
        let (inner, each) = (group.first_run(state), size(group));
        match &group.topology().required {
            None => self.copies_by(state, inner, nodes, size, findings) / each,
            Some(level) => {
                let domains = split(state, nodes, level, findings);
                domains.iter().map(|domain| self.copies_by(state, inner, domain, size, findings) / each).sum()
            }
        }
    }

    /// Whether the member could go to any of these nodes, now or once pods have ended.
    pub(super) fn is_near(&self, nodes: &NodeSet) -> bool {
        self.nodes.intersects(nodes)
    }
}

/// How many pods of this size fit in what is free on a node.
pub(in crate::decide) fn copies_on(node: NodeView<'_>, size: &Amount) -> usize {
    // It has passed the filters, which may not look at every resource.
    copies_free_on(node, size).max(1)
}
