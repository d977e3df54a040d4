//! Which partition each node is in, and what it adds to the usable capacity.

use std::sync::Arc;

use bayplan_framework::model::{Name, Node};
use bayplan_framework::snapshot::PartitionId;
use bayplan_objects::NodeName;
use bayplan_resources::Amount;

use super::Ledger;
use crate::api::RecordKind;
use crate::state::node_classes::NodeClass;
use crate::state::queues::CapacityChange;

/// What the accounts need to know of a node.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct NodeInfo {
    pub(super) partition_id: PartitionId,
    pub(super) class: NodeClass,
    pub(super) capacity: Arc<Amount>,
    /// Its value of the label that pods are billed by.
    pub(super) chargeback_value: Option<Name>,
}

impl Ledger {
    /// The first partition whose selector matches `node`.
    pub(crate) fn partition_for_node(&self, node: &Node) -> PartitionId {
        let takes = |partition_id: &&PartitionId| {
            self.queues[**partition_id]
                .catalog
                .settings
                .node_selector
                .iter()
                .any(|label| label.is_among(&node.labels))
        };
        self.queues.routes.iter().find(takes).copied().unwrap_or_default()
    }

    /// The partition of a node that is in use.
    pub(in crate::state) fn partition_of(&self, node: &Name) -> Option<PartitionId> {
        self.nodes.get(node).map(|node_info| node_info.partition_id)
    }

    /// The class of a node, if that is in use in this partition.
    pub(crate) fn class_of(&self, partition_id: PartitionId, node: &str) -> Option<NodeClass> {
        self.nodes
            .get(node)
            .filter(|node_info| node_info.partition_id == partition_id)
            .map(|node_info| node_info.class)
    }

    /// Puts a node in a partition or, with `None`, out of use. Returns whether its pods are to be
    /// [located](Self::locate) again.
    pub(crate) fn set_node(&mut self, name: &Name, place: Option<(PartitionId, NodeClass, &Node)>) -> bool {
        let new = place.map(|(partition_id, class, node)| NodeInfo {
            partition_id,
            class,
            capacity: Arc::new(node.allocatable.clone()),
            chargeback_value: self.chargeback_value(node),
        });
        if self.nodes.get(name) == new.as_ref() {
            return false;
        }
        let old = self.nodes.remove(name);
        self.journal_node(name, old.as_ref(), new.as_ref());
        let status = |node_info: &NodeInfo| {
            (node_info.partition_id, node_info.class, node_info.chargeback_value.clone())
        };
        let has_moved = old.as_ref().map(status) != new.as_ref().map(status);
        if let Some(old) = old {
            self.queues.change_capacity(
                old.partition_id,
                CapacityChange::Node,
                (old.class, &old.capacity),
                false,
            );
            if new.as_ref().is_none_or(|new| new.partition_id != old.partition_id) {
                self.queues[old.partition_id].partition.remove_node(&node_name(name));
            }
        }
        if let Some(new) = new {
            self.queues.change_capacity(
                new.partition_id,
                CapacityChange::Node,
                (new.class, &new.capacity),
                true,
            );
            self.queues[new.partition_id].partition.upsert_node(
                &node_name(name),
                Arc::clone(&new.capacity),
                new.class.is_open(),
            );
            self.nodes.insert(name.clone(), new);
        }
        has_moved
    }

    fn journal_node(&self, name: &Name, old: Option<&NodeInfo>, new: Option<&NodeInfo>) {
        let note = |kind, node_info: &NodeInfo| {
            self.queues.recorder.node(self.queues.now, kind, name, &node_info.capacity);
        };
        match (old, new) {
            (None, Some(new)) => note(RecordKind::NodeAdded, new),
            (Some(old), None) => note(RecordKind::NodeRemoved, old),
            (Some(old), Some(new)) => {
                if old.capacity != new.capacity {
                    note(RecordKind::NodeResized, new);
                }
                if old.class.is_open() != new.class.is_open() {
                    note(
                        if new.class.is_open() { RecordKind::NodeOpened } else { RecordKind::NodeClosed },
                        new,
                    );
                }
            }
            (None, None) => {}
        }
    }

    /// Reads the chargeback label again. Returns whether the node's pods are to be [located](Self::locate) again.
    pub(in crate::state) fn relabel(&mut self, node: &Node) -> bool {
        let label = self.chargeback_value(node);
        let node_info =
            self.nodes.get_mut(&node.name).filter(|node_info| node_info.chargeback_value != label);
        node_info.map(|node_info| node_info.chargeback_value = label).is_some()
    }

    /// To Prometheus, an empty value is the same as none.
    fn chargeback_value(&self, node: &Node) -> Option<Name> {
        node.labels.get(self.chargeback_key.as_ref()?).filter(|value| !value.is_empty()).cloned()
    }
}

pub(super) fn node_name(name: &Name) -> NodeName {
    Arc::<str>::from(name.clone()).into()
}
