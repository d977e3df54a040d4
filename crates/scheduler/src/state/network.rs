//! The domains of the network that objects of the cluster declare, and the nodes in each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use bayplan_framework::model::{Name, Node};
use bayplan_framework::snapshot::{NodeId, NodeSet, NodeView};

use super::State;
use crate::api::DeclaredDomain;

/// The declared domains.
#[derive(Debug, Default)]
pub(crate) struct Network {
    /// Each with the nodes that it matches itself.
    domains: BTreeMap<Name, (Arc<DeclaredDomain>, NodeSet)>,
    /// For each tier, the widest domains of that tier or a lower one. It is worked out when it is first needed.
    tiers: OnceLock<BTreeMap<u32, Vec<NodeSet>>>,
}

impl Network {
    /// The tiers that have a domain, the narrowest first.
    pub(crate) fn tiers(&self) -> impl DoubleEndedIterator<Item = u32> {
        self.by_tier().keys().copied()
    }

    pub(crate) fn tier_named(&self, name: &Name) -> Option<u32> {
        let named = self.domains.values().filter(|(domain, _)| domain.tier_name.as_ref() == Some(name));
        named.map(|(domain, _)| domain.tier).min()
    }

    /// The widest domains of this tier or a lower one.
    pub(crate) fn domains(&self, tier: u32) -> &[NodeSet] {
        self.by_tier().range(..=tier).next_back().map_or(&[], |(_, domains)| domains)
    }

    /// Notes that a node has joined or changed or, with `None`, left.
    pub(super) fn set_node(&mut self, id: NodeId, node: Option<&Node>) {
        for (domain, nodes) in self.domains.values_mut() {
            let is_member = node.is_some_and(|node| has_node(domain, node));
            if nodes.contains(id) != is_member {
                nodes.set(id, is_member);
                self.tiers.take();
            }
        }
    }

    fn by_tier(&self) -> &BTreeMap<u32, Vec<NodeSet>> {
        self.tiers.get_or_init(|| {
            let mut ascending: Vec<_> = self.domains.iter().collect();
            ascending.sort_by_key(|(_, (domain, _))| domain.tier);
            let (mut whole, mut widest) = (BTreeMap::<&Name, NodeSet>::new(), BTreeSet::new());
            let mut tiers = BTreeMap::new();
            for equals in ascending.chunk_by(|(_, (a, _)), (_, (b, _))| a.tier == b.tier) {
                let mut new = Vec::new();
                for (name, (domain, nodes)) in equals {
                    let mut nodes = nodes.clone();
                    for (child, within) in
                        domain.children.iter().filter_map(|child| whole.get_key_value(child))
                    {
                        nodes.union_with(within);
                        widest.remove(child);
                    }
                    new.push((*name, nodes));
                }
                widest.extend(new.iter().map(|(name, _)| *name));
                whole.extend(new);
                tiers.insert(equals[0].1.0.tier, widest.iter().map(|name| whole[name].clone()).collect());
            }
            tiers
        })
    }
}

fn has_node(domain: &DeclaredDomain, node: &Node) -> bool {
    domain.nodes.iter().any(|wanted| wanted.matches(node))
}

impl State {
    pub(crate) fn network(&self) -> &Network {
        &self.network
    }

    /// Sets a declared domain or, with `None`, removes it. Returns whether that is a change.
    pub(crate) fn declare_domain(&mut self, name: Name, domain: Option<Arc<DeclaredDomain>>) -> bool {
        if self.network.domains.get(&name).map(|(known, _)| known) == domain.as_ref() {
            return false;
        }
        self.network.tiers.take();
        self.network.domains.remove(&name);
        if let Some(domain) = domain {
            let nodes = self.snapshot.nodes_in(self.snapshot.node_ids());
            let nodes = nodes.filter(|node| has_node(&domain, node.facts())).map(NodeView::id).collect();
            self.network.domains.insert(name, (domain, nodes));
        }
        true
    }
}
