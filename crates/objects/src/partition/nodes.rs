//! The partition's nodes and their totals.

use std::sync::Arc;

use bayplan_locking::{Root, Token};
use bayplan_resources::Amount;

use super::Partition;
use crate::{Node, NodeName, NodeRef, NodeState, Usage, node::NodeSpec};

/// The sums over a partition's nodes. What is allocated on them is in the totals of the queue `root`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeTotals {
    /// How many are in the cluster.
    pub present: usize,
    /// How many of those take new pods.
    pub schedulable: usize,
    /// How many are known only from the pods that name them.
    pub absent: usize,
    /// The capacity of the present ones.
    pub capacity: Amount,
    /// Other schedulers' pods, on any node.
    pub occupied: Usage,
}

impl NodeTotals {
    /// Counts a node: a present one by its spec, an absent one by `None`.
    pub(super) fn add(&mut self, spec: Option<&NodeSpec>) {
        match spec {
            Some(spec) => {
                self.present += 1;
                self.schedulable += usize::from(spec.schedulable);
                self.capacity += &spec.capacity;
            }
            None => self.absent += 1,
        }
    }

    fn remove(&mut self, spec: Option<&NodeSpec>) {
        match spec {
            Some(spec) => {
                self.present -= 1;
                self.schedulable -= usize::from(spec.schedulable);
                self.capacity.saturating_sub_assign(&spec.capacity);
            }
            None => self.absent -= 1,
        }
    }
}

impl Partition {
    /// Adds a node or updates it. Pods that named it while it was absent are already charged to it.
    /// Share one `capacity` between nodes of the same size.
    pub fn upsert_node(&self, name: &NodeName, capacity: Arc<Amount>, schedulable: bool) -> Arc<Node> {
        let token = &mut Token::root();
        let node = self.resolve(name.into(), token);
        let spec = NodeSpec { capacity, schedulable };
        let before = node.join(spec.clone(), token);
        self.replace_spec(before.as_ref(), Some(&spec), token);
        node
    }

    /// Makes a node absent. Its pods stay charged, and it is forgotten once the last is gone.
    pub fn remove_node(&self, name: &NodeName) {
        let Some(node) = self.find_node(name.as_str()) else { return };
        let token = &mut Token::root();
        let (before, state) = node.leave(token);
        self.replace_spec(before.as_ref(), None, token);
        self.drop_if_forgotten(&node, state, token);
    }

    /// The node of that name, present or absent.
    pub fn find_node(&self, name: &str) -> Option<Arc<Node>> {
        self.data.read(&mut Token::root()).nodes.get(name).cloned()
    }

    /// Every node, present or absent, by name.
    pub fn nodes(&self) -> Vec<Arc<Node>> {
        self.data.read(&mut Token::root()).nodes.values().cloned().collect()
    }

    /// The sums over all nodes. They are running totals, so this visits no node.
    pub fn node_totals(&self) -> NodeTotals {
        self.data.read(&mut Token::root()).node_totals.clone()
    }

    /// The live node that `node` means. An unknown one is made absent, so the caller must put something on it.
    pub(super) fn resolve(&self, node: NodeRef<'_>, token: &mut Token<Root>) -> Arc<Node> {
        let name = match node {
            NodeRef::Handle(node) if node.state() != NodeState::Forgotten => return Arc::clone(node),
            NodeRef::Handle(node) => node.name(),
            NodeRef::Name(name) => name,
        };
        if let Some(node) = self.data.read(token).nodes.get(name) {
            return Arc::clone(node);
        }
        let node = Node::absent(name.clone());
        let mut data = self.data.write(token);
        data.nodes.insert(name.clone(), Arc::clone(&node));
        data.node_totals.add(None);
        node
    }

    pub(super) fn drop_if_forgotten(&self, node: &Node, state: NodeState, token: &mut Token<Root>) {
        if state == NodeState::Forgotten {
            let mut data = self.data.write(token);
            if data.nodes.remove(node.name()).is_some() {
                data.node_totals.remove(None);
            }
        }
    }

    fn replace_spec(&self, old: Option<&NodeSpec>, new: Option<&NodeSpec>, token: &mut Token<Root>) {
        let mut data = self.data.write(token);
        data.node_totals.remove(old);
        data.node_totals.add(new);
    }
}
