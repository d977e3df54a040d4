//! The cluster as plugins see it. The scheduling loop owns the snapshot, so reading it takes no lock.

mod budgets;
mod changes;

mod columns;
mod completion;
mod index;
mod label_index;
mod load;
mod node_set;
mod partition;
mod trial;
mod unchanged;
mod update;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_resources::{Amount, ResourceName};
use foldhash::HashMap;
use slab::Slab;

pub(crate) use changes::ChangeStamps;
pub use changes::Revision;
use columns::Columns;
pub use columns::{ResourceBlock, ResourceColumn, exact_float};
pub use completion::Outdated;
pub(crate) use index::IndexKind;
use index::Indexes;
pub use index::{Index, ObjectChange};
pub use label_index::LabelIndex;
pub use load::{Extent, Load};
pub use node_set::{Block, LANES, Mask, NodeId, NodeSet};
pub use partition::PartitionId;
use partition::Partitions;
pub use trial::Trial;
use unchanged::RevisionRange;
pub(crate) use unchanged::SavedRevisions;
pub use view::{NodeView, PlacedId, PlacedPod};

use crate::model::{
    AnyObject, Labels, Name, NameRequirement, Namespace, Node, NodeSelectorTerm, Object, ObjectKey,
    ObjectKind, Pod, Uid,
};

/// Nodes, the pods on them, and other objects.
#[derive(Debug, Default)]
pub struct Snapshot {
    entries: Slab<NodeEntry>,
    ids: HashMap<Name, NodeId>,
    present: NodeSet,
    present_count: usize,
    partitions: Partitions,
    labels: LabelIndex,
    columns: Columns,

    placed: Slab<Placement>,
    priorities: BTreeMap<i32, usize>,
    nominees: BTreeMap<NodeId, Vec<Arc<Pod>>>,
    waiting_at_permit: BTreeMap<Uid, PlacedId>,

    objects: BTreeMap<ObjectKind, BTreeMap<ObjectKey, AnyObject>>,
    object_revisions: BTreeMap<ObjectKind, Revision>,
    budgets: budgets::BudgetIndex,
    indexes: Indexes,

    /// Whether an index may have something to report.
    indexes_may_report: bool,
    outdated: Outdated,
    revision: Revision,
    unchanged: RevisionRange,
    unchanged_facts: RevisionRange,
    /// The nodes whose columns and stamps are behind their entries.
    dirty: Vec<NodeId>,
    pub(crate) fact_changes: ChangeStamps,
    pub(crate) all_changes: ChangeStamps,
}

/// Outlives its node while pods name it, so that a node that returns finds them again.
#[derive(Debug, Default)]
struct NodeEntry {
    name: Name,
    node: Option<Arc<Node>>,
    partition: PartitionId,
    pods: Vec<PlacedId>,
    requested: Amount,
    padded: Amount,
    is_dirty: bool,
}

#[derive(Debug)]
struct Placement {
    pod: Arc<Pod>,
    node: NodeId,
    /// Its index in `NodeEntry::pods`; `None` while it is temporarily off the node, as in a trial.
    position: Option<usize>,
}

impl Snapshot {
    pub(crate) fn with_indexes(kinds: impl IntoIterator<Item = IndexKind>) -> Self {
        Self { indexes: Indexes::new(kinds), ..Self::default() }
    }

    /// How many nodes are present.
    pub fn node_count(&self) -> usize {
        self.present_count
    }

    /// The present nodes.
    pub fn node_ids(&self) -> &NodeSet {
        &self.present
    }

    /// The present nodes of `partition`.
    pub fn partition_nodes(&self, partition: PartitionId) -> &NodeSet {
        self.partitions.nodes(partition)
    }

    /// The same, for an attempt that changes the snapshot while it reads them.
    pub(crate) fn shared_partition_nodes(&self, partition: PartitionId) -> Arc<NodeSet> {
        Arc::clone(self.partitions.nodes(partition))
    }

    /// How many nodes of `partition` are present.
    pub fn partition_size(&self, partition: PartitionId) -> usize {
        self.partitions.size(partition)
    }

    /// The present nodes, in the order of their ids.
    pub fn nodes(&self) -> impl Iterator<Item = NodeView<'_>> {
        self.nodes_in(&self.present)
    }

    /// The present nodes of `set`, in the order of their ids.
    pub fn nodes_in<'a>(&'a self, set: &NodeSet) -> impl Iterator<Item = NodeView<'a>> {
        set.iter().filter_map(|id| self.node(id))
    }

    /// The node with this id, if it is present.
    pub fn node(&self, id: NodeId) -> Option<NodeView<'_>> {
        let entry = self.entries.get(id.index())?;
        Some(NodeView { snapshot: self, id, entry, node: entry.node.as_ref()? })
    }

    /// The node with this name, if it is present.
    pub fn node_named(&self, name: &str) -> Option<NodeView<'_>> {
        self.node(*self.ids.get(name)?)
    }

    /// The nodes that carry each label.
    pub fn labels(&self) -> &LabelIndex {
        &self.labels
    }

    /// Those of `nodes` that match any of `terms`, from the label index.
    pub fn nodes_matching<'a>(
        &self,
        terms: impl IntoIterator<Item = &'a NodeSelectorTerm>,
        nodes: &NodeSet,
    ) -> NodeSet {
        let named = |name: &Name| self.node_named(name).map(NodeView::id).into_iter();
        let mut union = NodeSet::new();
        for term in terms.into_iter().filter(|term| !term.is_empty()) {
            // Start from the rarest label that it requires, so that a term for one host costs the same in any cluster.
            let labelled = term.labels.requirements().iter().filter_map(|requirement| {
                let (key, [value]) = requirement.required_values()? else { return None };
                Some(self.labels.with_value(key, value))
            });
            let rarest = labelled.min_by_key(|set| set.entries().len());
            let mut nodes = match rarest.filter(|set| set.entries().len() < nodes.entries().len()) {
                Some(rarest) => {
                    let mut both = rarest.clone();
                    both.intersect_with(nodes);
                    both
                }
                None => nodes.clone(),
            };
            for requirement in &term.names {
                match requirement {
                    NameRequirement::Is(name) => {
                        nodes = named(name).filter(|id| nodes.contains(*id)).collect();
                    }
                    NameRequirement::IsNot(name) => named(name).for_each(|id| nodes.remove(id)),
                }
            }
            self.labels.select(&term.labels, &mut nodes);
            union.union_with(&nodes);
        }
        union
    }

    /// One resource on all nodes, for the whole-column methods of Filter and Score. In a
    /// [`Trial`] it lags behind until the next attempt starts.
    pub fn column(&self, resource: &ResourceName) -> &ResourceColumn {
        self.columns.get(resource)
    }

    /// The pod with this id, if it is on a present node.
    pub fn placed(&self, id: PlacedId) -> Option<PlacedPod<'_>> {
        let placement = self.placed.get(id.0).filter(|placement| placement.position.is_some())?;
        Some(PlacedPod { id, pod: &placement.pod, node: self.node(placement.node)? })
    }

    /// The pods on present nodes, in no particular order.
    pub fn pods(&self) -> impl Iterator<Item = PlacedPod<'_>> {
        self.nodes().flat_map(NodeView::pods)
    }

    /// The priorities that placed pods have, the lowest first.
    pub fn priorities(&self) -> impl DoubleEndedIterator<Item = i32> {
        self.priorities.keys().copied()
    }

    /// The lowest priority of any placed pod.
    pub fn lowest_priority(&self) -> Option<i32> {
        self.priorities.keys().next().copied()
    }

    /// The pods that have their node and wait at Permit, in the order of their UIDs.
    pub fn waiting_pods(&self) -> impl Iterator<Item = PlacedPod<'_>> {
        self.waiting_at_permit.values().filter_map(|id| self.placed(*id))
    }

    /// The waiting pods for which room is being made anywhere.
    pub fn all_nominees(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.nominees.values().flatten()
    }

    /// The waiting pods for which room is being made on the node called `node`.
    pub fn nominees(&self, node: &str) -> &[Arc<Pod>] {
        let id = (!self.nominees.is_empty()).then(|| self.ids.get(node)).flatten();
        id.map_or(&[], |id| self.nominees_of(*id))
    }

    pub(crate) fn nominees_of(&self, node: NodeId) -> &[Arc<Pod>] {
        self.nominees.get(&node).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn nominated_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.nominees.keys().copied()
    }

    /// The object of type `T` with this key.
    pub fn object<T: Object>(&self, key: &ObjectKey) -> Option<&T> {
        self.objects.get(&ObjectKind::of::<T>())?.get(key)?.get()
    }

    /// The objects of type `T` in `namespace`, in the order of their names.
    pub fn objects_in<'a, T: Object>(
        &'a self,
        namespace: &'a Name,
    ) -> impl Iterator<Item = (&'a Name, &'a T)> {
        let first = ObjectKey::new(namespace.clone(), Name::default());
        let objects = self.objects.get(&ObjectKind::of::<T>()).map(|objects| objects.range(first..));
        let within = objects.into_iter().flatten().take_while(move |(key, _)| key.namespace == *namespace);
        within.filter_map(|(key, object)| Some((&key.name, object.get()?)))
    }

    /// All objects of type `T`, in the order of their keys.
    pub fn objects<T: Object>(&self) -> impl Iterator<Item = (&ObjectKey, &T)> {
        let objects = self.objects.get(&ObjectKind::of::<T>()).into_iter().flatten();
        objects.filter_map(|(key, object)| Some((key, object.get()?)))
    }

    /// When an object of type `T` last changed, for a plugin to be [given](crate::plugin::Dependency::given).
    pub fn objects_revision<T: Object>(&self) -> Revision {
        self.object_revisions.get(&ObjectKind::of::<T>()).copied().unwrap_or_default()
    }

    /// The labels of `namespace`; none if it is not known.
    pub fn namespace_labels(&self, namespace: &Name) -> Labels {
        let known = self.object::<Namespace>(&ObjectKey::global(namespace.clone()));
        known.map(|namespace| namespace.labels.clone()).unwrap_or_default()
    }

    /// When a node last joined, changed its fixed facts or left.
    pub fn facts_revision(&self) -> Revision {
        self.fact_changes.latest()
    }

    /// Those of `nodes` to which a pod is nominated.
    pub(crate) fn nominated_among<'a>(&'a self, nodes: &'a NodeSet) -> impl Iterator<Item = NodeId> {
        let blocks = nodes.blocks().take_while(|_| !self.nominees.is_empty());
        blocks.flat_map(|(block, mask)| {
            let nominated = self.nominees.range(block.node(0)..=block.node(LANES - 1));
            nominated.map(|(node, _)| *node).filter(move |node| mask.contains(node.lane()))
        })
    }

    pub(crate) fn revision(&self) -> Revision {
        self.revision
    }

    /// One more than the highest block that a node has been in.
    pub(crate) fn block_count(&self) -> usize {
        self.all_changes.block_count()
    }
}
