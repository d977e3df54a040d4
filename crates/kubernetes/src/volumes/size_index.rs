//! Volumes or capacities by the nodes that reach them and by size. It finds at once the smallest that a node can use,
//! and the nodes that can use one of some size.

use std::collections::BTreeMap;

use bayplan_framework::model::{Name, Node, ObjectKey, Requirement, SelectorIndex};
use bayplan_framework::snapshot::{NodeId, NodeSet, Snapshot};
use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::node_column::NodeColumn;
use super::node_groups::NodeGroups;
use crate::reach::Reach;

/// A change to what no more nodes than this reach is followed node by node.
pub(super) const FEW_NODES: usize = 64;

/// An item's bytes, and its key.
pub(super) type Rank = (u128, ObjectKey);

#[derive(Debug)]
pub(super) struct SizeIndex<T> {
    sites: Slab<Site<T>>,
    by_reach: HashMap<Reach, usize>,
    /// For a node that joins or changes to find its sites.
    by_labels: SelectorIndex<usize>,
    /// The sites that many nodes reach, such as a zone's.
    wide: Vec<usize>,
    /// The other sites of each node, and the most room that an item of those has.
    local: HashMap<NodeId, SmallVec<[usize; 2]>>,
    most_local_room: NodeColumn,
}

/// The items that have one reach.
#[derive(Debug)]
struct Site<T> {
    reach: Reach,
    nodes: NodeSet,
    is_wide: bool,
    /// Each with its room: the most bytes that a claim can have of it now.
    items: BTreeMap<Rank, (Option<u128>, T)>,
}

impl<T> Default for SizeIndex<T> {
    fn default() -> Self {
        Self {
            sites: Slab::new(),
            by_reach: HashMap::default(),
            by_labels: SelectorIndex::default(),
            wide: Vec::new(),
            local: HashMap::default(),
            most_local_room: NodeColumn::default(),
        }
    }
}

impl<T> SizeIndex<T> {
    pub(super) fn is_empty(&self) -> bool {
        self.sites.is_empty()
    }

    /// Adds an item, or replaces the one of its rank. Its `room` is no more than its bytes.
    pub(super) fn insert(
        &mut self,
        snapshot: &Snapshot,
        reach: &Reach,
        rank: Rank,
        room: Option<u128>,
        item: T,
    ) {
        let id = self.by_reach.get(reach).copied().unwrap_or_else(|| self.add_site(snapshot, reach));
        self.sites[id].items.insert(rank, (room, item));
        self.local_nodes(id).iter().for_each(|node| self.measure(node));
    }

    pub(super) fn remove(&mut self, reach: &Reach, rank: &Rank) {
        let Some(&id) = self.by_reach.get(reach) else { return };
        let nodes = self.local_nodes(id);
        self.sites[id].items.remove(rank);
        if self.sites[id].items.is_empty() {
            self.unlist(id);
            self.sites.remove(id);
            self.by_reach.remove(reach);
            selectors(reach).for_each(|requirements| self.by_labels.remove(&id, None, requirements));
        }
        nodes.iter().for_each(|node| self.measure(node));
    }

    /// `node` is `None` if it has left.
    pub(super) fn node_changed(&mut self, id: NodeId, node: Option<&Node>) {
        for site in self.wide.iter().chain(&self.local.remove(&id).unwrap_or_default()) {
            self.sites[*site].nodes.remove(id);
        }
        if let Some(node) = node {
            for site_id in self.by_labels.candidates("", &node.labels).copied().collect::<Vec<_>>() {
                let site = &mut self.sites[site_id];
                if site.nodes.contains(id) || !site.reach.admits(node) {
                    continue;
                }
                site.nodes.insert(id);
                if !site.is_wide {
                    self.local.entry(id).or_default().push(site_id);
                    self.widen_if_large(site_id);
                }
            }
        }
        self.measure(id);
    }

    /// The smallest item that has at least `bytes`, that `node` can use and that `will_do` accepts.
    pub(super) fn smallest(
        &self,
        node: NodeId,
        bytes: u128,
        will_do: impl Fn(&T) -> bool,
    ) -> Option<(&Rank, &T)> {
        let wide = self.wide.iter().map(|id| &self.sites[*id]).filter(|site| site.nodes.contains(node));
        let least = (bytes, ObjectKey::global(Name::default()));
        let firsts = self.local_sites(node).chain(wide).filter_map(|site| {
            site.items.range(&least..).map(|(rank, (_, item))| (rank, item)).find(|(_, item)| will_do(item))
        });
        firsts.min_by_key(|(rank, _)| *rank)
    }

    /// Parts the nodes for which a search for `bytes` may end differently. If `takes_any`, any item with that much
    /// room will do, and it does not matter which.
    pub(super) fn divide(&self, groups: &mut NodeGroups, bytes: u128, takes_any: bool) {
        let with_room = |block, among| self.most_local_room.filter(block, among, |room| room >= bytes);
        if takes_any {
            groups.split(with_room);
        } else {
            groups.single_out(with_room);
        }
        self.wide.iter().for_each(|id| groups.split_by(&self.sites[*id].nodes));
    }

    fn add_site(&mut self, snapshot: &Snapshot, reach: &Reach) -> usize {
        let nodes = reach.nodes(snapshot, snapshot.node_ids());
        let is_wide = nodes.len() > FEW_NODES;
        let id = self.sites.insert(Site { reach: reach.clone(), nodes, is_wide, items: BTreeMap::new() });
        self.by_reach.insert(reach.clone(), id);
        selectors(reach).for_each(|requirements| self.by_labels.insert(&id, None, requirements));
        self.wide.extend(is_wide.then_some(id));
        self.local_nodes(id).iter().for_each(|node| self.local.entry(node).or_default().push(id));
        id
    }

    fn widen_if_large(&mut self, id: usize) {
        if self.sites[id].nodes.len() > FEW_NODES {
            self.unlist(id);
            self.local_nodes(id).iter().for_each(|node| self.measure(node));
            self.sites[id].is_wide = true;
            self.wide.push(id);
        }
    }

    /// Takes a site out of the lists in which nodes find it.
    fn unlist(&mut self, id: usize) {
        self.wide.retain(|listed| *listed != id);
        for node in self.local_nodes(id).iter() {
            let sites = self.local.entry(node).or_default();
            sites.retain(|listed| *listed != id);
            if sites.is_empty() {
                self.local.remove(&node);
            }
        }
    }

    /// The nodes of a site, unless it is wide.
    fn local_nodes(&self, id: usize) -> NodeSet {
        let site = &self.sites[id];
        if site.is_wide { NodeSet::new() } else { site.nodes.clone() }
    }

    fn local_sites(&self, node: NodeId) -> impl Iterator<Item = &Site<T>> {
        self.local.get(&node).into_iter().flatten().map(|id| &self.sites[*id])
    }

    fn measure(&mut self, node: NodeId) {
        let mut most = None;
        for site in self.local_sites(node) {
            for ((bytes, _), (room, _)) in site.items.iter().rev() {
                if Some(*bytes) <= most {
                    break;
                }
                most = most.max(*room);
            }
        }
        self.most_local_room.set(node, most);
    }
}

/// Selectors of which each node within `reach` matches one.
fn selectors(reach: &Reach) -> impl Iterator<Item = &[Requirement]> {
    let terms = if let Reach::Terms(terms) = reach { Some(terms) } else { None };
    let of_terms = terms.into_iter().flat_map(|terms| terms.iter()).map(|term| term.labels.requirements());
    of_terms.chain(terms.is_none().then_some(&[][..]))
}
