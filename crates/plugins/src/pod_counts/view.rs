//! Reading a counter, for one node or for a block.

use bayplan_framework::snapshot::{Block, Mask, NodeId, NodeSet};

use super::counts::DomainCounts;
use super::topology::Topology;

/// One counter's present counts, with the domain of each node.
#[derive(Clone, Copy)]
pub(crate) struct CounterView<'a> {
    pub(super) topology: &'a Topology,
    pub(super) counts: &'a DomainCounts,
}

impl CounterView<'_> {
    /// Whether no pod is counted anywhere.
    pub(crate) fn is_zero(self) -> bool {
        self.counts.is_zero()
    }

    /// The count in the node's domain; zero if it is in none.
    pub(crate) fn in_domain_of(self, node: NodeId) -> u32 {
        self.topology.domain_of(node).map_or(0, |domain| self.counts.get(domain))
    }

    /// The lowest count, if there are `domains` domains.
    pub(crate) fn lowest(self, domains: usize) -> u32 {
        self.counts.lowest(domains)
    }

    /// How many domains `nodes` are in.
    pub(crate) fn count_domains(self, nodes: &NodeSet) -> usize {
        self.topology.count_domains(nodes)
    }

    /// Gives, for the nodes asked about in a block, those whose domain has more than `limit` pods.
    pub(crate) fn above(self, limit: u32) -> impl Fn(Block, Mask) -> Mask {
        let over_limit = self.topology.few_domains().map(|domains| {
            let over_limit = domains.filter(|(domain, _)| self.counts.get(*domain) > limit);
            over_limit.map(|(_, nodes)| nodes).collect::<smallvec::SmallVec<[_; 4]>>()
        });
        move |block, mask| match &over_limit {
            Some(domains) => domains.iter().fold(Mask::NONE, |all, nodes| all | nodes.mask(block)),
            None if self.is_zero() => Mask::NONE,
            None => {
                let domains = self.topology.domains_in(block);
                mask.filter(|lane| self.counts.get(domains[lane]) > limit)
            }
        }
    }

    /// Calls `visit` with each lane of `mask` and the count in that node's domain.
    #[inline]
    pub(crate) fn for_each(self, block: Block, mask: Mask, mut visit: impl FnMut(usize, u32)) {
        let domains = self.topology.domains_in(block);
        mask.lanes().for_each(|lane| visit(lane, self.counts.get(domains[lane])));
    }
}
