//! Which nodes are in use, and in which partition.

use std::sync::Arc;

use bayplan_framework::internal::SnapshotExt;
use bayplan_framework::model::{Name, Node, Uid};
use bayplan_framework::plugin::Change;
use bayplan_framework::snapshot::{NodeView, PartitionId};

use super::State;

impl State {
    /// Adds to a node what other objects say that it has, such as its devices.
    pub(crate) fn complete_node(&mut self, node: &mut Arc<Node>) {
        self.snapshot.complete_node(node);
    }

    /// Whether the scheduler's node selector lets it use the node.
    pub(crate) fn is_selected(&self, node: &Node) -> bool {
        let selector = &self.settings.node_selector;
        selector.is_empty() || selector.iter().any(|label| label.is_among(&node.labels))
    }

    /// Whether the node is unknown, or was known with other labels.
    pub(crate) fn has_new_labels(&self, node: &Node) -> bool {
        let known = self.snapshot.node_named(&node.name).map(NodeView::facts).or(self.hidden.get(&node.name));
        known.is_none_or(|known| known.labels != node.labels)
    }

    /// Every node, hidden or not.
    pub(crate) fn known_nodes(&self) -> Vec<Arc<Node>> {
        self.snapshot.nodes().map(NodeView::facts).chain(self.hidden.values()).cloned().collect()
    }

    /// Keeps a node that the node selector excludes, in case new settings include it.
    pub(crate) fn hide_node(&mut self, node: Arc<Node>) {
        self.hidden.insert(node.name.clone(), node);
    }

    pub(crate) fn forget_hidden_node(&mut self, name: &Name) {
        self.hidden.remove(name);
    }

    /// Adds a node to a partition, or updates it there. It must not be in another partition.
    pub(crate) fn use_node(&mut self, partition_id: PartitionId, node: &Arc<Node>) -> Option<Change> {
        self.hidden.remove(&node.name);
        let change = self.snapshot.set_node_in(partition_id, Arc::clone(node))?;
        if self.ledger.set_node(&node.name, Some((partition_id, node))) {
            self.relocate(&node.name, self.pods_on(&node.name));
            self.follow_node_with_agents(&node.name);
        }
        Some(change)
    }

    /// Takes a node out of the snapshot and the accounts.
    pub(crate) fn stop_using_node(&mut self, name: &Name) -> Option<Change> {
        let pods = self.pods_on(name);
        let change = self.snapshot.remove_node(name)?;
        self.ledger.set_node(name, None);
        self.relocate(name, pods);
        Some(change)
    }

    /// Whether the named node is in this partition.
    pub(crate) fn is_in(&self, partition_id: PartitionId, name: &str) -> bool {
        self.snapshot
            .node_named(name)
            .is_some_and(|node| self.snapshot.partition_nodes(partition_id).contains(node.id()))
    }

    pub(crate) fn pods_on(&self, node: &str) -> Vec<Uid> {
        self.snapshot
            .node_named(node)
            .into_iter()
            .flat_map(NodeView::pods)
            .map(|pod| pod.uid.clone())
            .collect()
    }

    /// Updates the accounts of the pods on a node that has changed.
    fn relocate(&mut self, node: &Name, pods: Vec<Uid>) {
        for uid in pods {
            self.locate(&uid, node);
        }
    }

    /// Brings the chargeback meter up to now, and applies a new chargeback label.
    pub(crate) fn update_meter(&mut self) {
        if self.ledger.chargeback_key != self.settings.chargeback_label {
            self.ledger.chargeback_key.clone_from(&self.settings.chargeback_label);
            for node in self.snapshot.nodes().map(NodeView::facts).cloned().collect::<Vec<_>>() {
                if self.ledger.relabel(&node) {
                    self.relocate(&node.name, self.pods_on(&node.name));
                }
            }
        }
        let meter = self.ledger.queues.cluster.meter();
        meter.advance(self.now);
        // A standby is never synced, and the time until it is belongs to the previous leader's bill. The meter does
        // not stop for a later relist, since pods keep running meanwhile.
        if self.is_synced() && !self.settings.is_shadow {
            meter.start(self.now);
        }
    }
}
