//! Which domain each node is in.

use bayplan_framework::model::{Name, Node};
use bayplan_framework::snapshot::{Block, LANES, NodeId, NodeSet, Snapshot};
use foldhash::HashMap;
use slab::Slab;

/// With so few domains, it is quicker to go through them than through the nodes.
const FEW_DOMAINS: usize = 16;

/// What nodes must share to be in one domain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Grouping {
    Label(Name),
    /// Each node is a domain of its own.
    Node,
}

impl Grouping {
    fn value<'a>(&self, node: &'a Node) -> Option<&'a Name> {
        match self {
            Self::Label(key) => node.labels.get(key),
            Self::Node => Some(&node.name),
        }
    }
}

/// A dense number for a domain. The default is that of the nodes that are in none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Domain(u32);

impl Domain {
    #[inline]
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }

    fn at(slot: usize) -> Self {
        Self(u32::try_from(slot + 1).unwrap_or(u32::MAX))
    }
}

pub(super) struct Topology {
    pub(super) grouping: Grouping,
    domain_of: Vec<[Domain; LANES]>,
    slots: HashMap<Name, usize>,
    members: Slab<NodeSet>,
}

impl Topology {
    pub(super) fn new(grouping: Grouping, snapshot: &Snapshot) -> Self {
        let mut topology =
            Self { grouping, domain_of: Vec::new(), slots: HashMap::default(), members: Slab::new() };
        snapshot.nodes().for_each(|node| topology.update(node.id(), None, Some(&node)));
        topology
    }

    #[inline]
    pub(super) fn domains_in(&self, block: Block) -> &[Domain; LANES] {
        self.domain_of.get(block.index()).unwrap_or(&[Domain(0); LANES])
    }

    #[inline]
    pub(super) fn domain_of(&self, node: NodeId) -> Option<Domain> {
        Some(self.domains_in(node.block())[node.lane()]).filter(|domain| *domain != Domain::default())
    }

    /// Every domain with its nodes, if there are few.
    pub(super) fn few_domains(&self) -> Option<impl Iterator<Item = (Domain, &NodeSet)>> {
        let domains = self.members.iter().map(|(slot, nodes)| (Domain::at(slot), nodes));
        (self.members.len() <= FEW_DOMAINS).then_some(domains)
    }

    /// How many domains `nodes` are in.
    pub(super) fn count_domains(&self, nodes: &NodeSet) -> usize {
        // Sets are intersected a block at a time, so here going through the domains pays for many more of them.
        if self.members.len() <= FEW_DOMAINS * LANES {
            return self.members.iter().filter(|(_, members)| members.intersects(nodes)).count();
        }
        let mut is_seen = vec![false; self.members.capacity() + 1];
        let domains = nodes.iter().filter_map(|node| self.domain_of(node));
        domains.filter(|domain| !std::mem::replace(&mut is_seen[domain.index()], true)).count()
    }

    pub(super) fn update(&mut self, id: NodeId, old: Option<&Node>, new: Option<&Node>) {
        let [old, new] = [old, new].map(|node| self.grouping.value(node?));
        if old == new {
            return;
        }
        if let Some((value, &slot)) = old.and_then(|value| Some((value, self.slots.get(value)?))) {
            self.members[slot].remove(id);
            if self.members[slot].is_empty() {
                self.members.remove(slot);
                self.slots.remove(value);
            }
        }
        let domain = new.map(|value| {
            let slot =
                *self.slots.entry(value.clone()).or_insert_with(|| self.members.insert(NodeSet::new()));
            self.members[slot].insert(id);
            Domain::at(slot)
        });
        if self.domain_of.len() <= id.block().index() {
            self.domain_of.resize(id.block().index() + 1, [Domain::default(); LANES]);
        }
        self.domain_of[id.block().index()][id.lane()] = domain.unwrap_or_default();
    }
}
