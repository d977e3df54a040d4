//! Which nodes are in use, and in which partition.

use std::sync::Arc;

use bayplan_framework::internal::SnapshotExt;
use bayplan_framework::model::{Name, Node, Uid};
use bayplan_framework::plugin::Change;
use bayplan_framework::snapshot::{NodeId, NodeView, PartitionId};

use super::State;
use super::node_classes::NodeClass;
use super::pods::PodId;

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

    /// Whether the node is unknown, or was known with other labels or kinds of resource.
    pub(crate) fn is_of_new_kind(&self, node: &Node) -> bool {
        let known = self.snapshot.node_named(&node.name).map(NodeView::facts).or(self.hidden.get(&node.name));
        known.is_none_or(|known| {
            known.labels != node.labels
                || !known
                    .allocatable
                    .iter()
                    .map(|(name, _)| name)
                    .eq(node.allocatable.iter().map(|(name, _)| name))
        })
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
        self.bookings.outdate();
        self.classify_node_named(&node.name);
        self.network.set_node(self.snapshot.node_named(&node.name)?.id(), Some(node));
        Some(change)
    }

    pub(super) fn classify_node_named(&mut self, name: &Name) {
        if let Some(id) = self.snapshot.node_named(name).map(NodeView::id) {
            self.classify_node(id);
        }
    }

    /// Puts a node that is in use in its class, and in the accounts.
    fn classify_node(&mut self, id: NodeId) {
        let Some((node, partition_id)) =
            self.snapshot.node(id).map(|node| (Arc::clone(node.facts()), node.partition()))
        else {
            return;
        };
        let flavor = self.ledger.queues.flavor_of(&node);
        let tree = &mut self.ledger.queues[partition_id];
        let class = if !node.ready || node.unschedulable || self.bookings.closes(&node.name) {
            tree.node_classes.remove_node(id);
            NodeClass::closed(flavor)
        } else if tree.has_node_classes {
            tree.node_classes.add_node(id, flavor, &mut self.snapshot)
        } else {
            NodeClass::ONLY
        };
        if self.ledger.set_node(&node.name, Some((partition_id, class, &node))) {
            self.relocate(&node.name, self.pods_on(&node.name));
            self.follow_node_with_agents(&node.name);
        }
    }

    /// After the settings have changed: classifies every node, and counts every pod on one, again.
    pub(super) fn classify_all(&mut self) {
        for id in self.snapshot.node_ids().clone().iter() {
            self.classify_node(id);
        }
        let entries = self.pods.bound.iter_mut().map(|bound| (&mut bound.entry, &bound.submission));
        entries.for_each(|(entry, submission)| self.ledger.set_consent(entry, submission));
        for id in self.pods.pending.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            self.note_needs(id);
        }
        for partition_id in self.ledger.queues.partitions().map(|(id, _)| id).collect::<Vec<_>>() {
            self.ledger.queues[partition_id].node_classes.merge_alike();
            self.follow_moved_nodes(partition_id);
        }
    }

    /// Notes the pending pods' needs again, if nodes have come that are too small for some.
    pub(super) fn follow_node_sizes(&mut self) {
        if self.ledger.queues.take_stale_needs() {
            for id in self.pods.pending.iter().map(|(id, _)| id).collect::<Vec<_>>() {
                self.note_needs(id);
            }
        }
    }

    /// Notes what a pending pod needs of a node, which may split its partition's node classes.
    pub(super) fn note_needs(&mut self, id: PodId) {
        let pending = &mut self.pods.pending[id];
        let Some(application) = pending.entry.application() else { return };
        self.ledger.set_consent(&mut pending.entry, &pending.submission);
        let partition_id = self.ledger.queues[self.ledger[application].queue].partition_id;
        let tree = &mut self.ledger.queues[partition_id];
        if !tree.has_node_classes {
            return;
        }
        let needs =
            tree.node_classes.note_needs(&pending.submission.pod, &pending.profile, &mut self.snapshot);
        self.ledger.set_needs(&mut pending.entry, needs);
        self.follow_moved_nodes(partition_id);
    }

    /// Counts the nodes that a split or a merge has moved, and their pods, in their new classes.
    fn follow_moved_nodes(&mut self, partition_id: PartitionId) {
        for (id, class) in self.ledger.queues[partition_id].node_classes.take_moved() {
            if let Some(node) = self.snapshot.node(id).map(NodeView::facts).cloned() {
                self.ledger.set_node(&node.name, Some((partition_id, class, &node)));
                self.relocate(&node.name, self.pods_on(&node.name));
            }
        }
    }

    /// Takes a node out of the snapshot and the accounts.
    pub(crate) fn stop_using_node(&mut self, name: &Name) -> Option<Change> {
        let (pods, node) = (self.pods_on(name), self.snapshot.node_named(name)?);
        self.ledger.queues[node.partition()].node_classes.remove_node(node.id());
        self.network.set_node(node.id(), None);
        let change = self.snapshot.remove_node(name)?;
        self.bookings.outdate();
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
        let nominees: Vec<_> =
            self.snapshot.nominees(node).iter().map(|nominee| nominee.uid.clone()).collect();
        for uid in pods.into_iter().chain(nominees) {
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
