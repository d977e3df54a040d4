//! A node: its capacity and what is on it.

use std::sync::Arc;

use bayplan_locking::{Root, RwLock, Token, rank};
use bayplan_resources::Amount;

use crate::{NodeName, Usage};

/// Where a node is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeState {
    /// Pods name it, but it has not arrived yet or has left.
    Absent,
    /// It is in the cluster.
    Present,
    /// It was absent and empty, and the partition has dropped it. Its name may be used again, by a new node.
    Forgotten,
}

#[derive(Clone, Copy)]
enum NodeEvent {
    Join,
    Leave,
    Emptied,
}

impl NodeState {
    fn after(self, event: NodeEvent) -> Self {
        match (self, event) {
            (Self::Forgotten, _) | (Self::Absent, NodeEvent::Emptied) => Self::Forgotten,
            (_, NodeEvent::Join) | (Self::Present, NodeEvent::Emptied) => Self::Present,
            (_, NodeEvent::Leave) => Self::Absent,
        }
    }
}

/// A node of one partition.
#[derive(Debug)]
pub struct Node {
    name: NodeName,
    data: RwLock<rank::Node, NodeData>,
}

struct NodeData {
    state: NodeState,
    /// Set while it is present.
    spec: Option<NodeSpec>,
    // Boxed on first use: an amount is several times the size of the rest of a node.
    allocated: Option<Box<Usage>>,
    occupied: Option<Box<Usage>>,
}

/// What is known of a node only while it is present.
#[derive(Clone)]
pub(crate) struct NodeSpec {
    pub(crate) capacity: Arc<Amount>,
    pub(crate) schedulable: bool,
}

/// Which scheduler a pod on a node belongs to.
#[derive(Clone, Copy)]
pub(crate) enum PodOwner {
    ThisScheduler,
    OtherScheduler,
}

impl NodeData {
    fn usage(&mut self, owner: PodOwner) -> &mut Usage {
        match owner {
            PodOwner::ThisScheduler => self.allocated.get_or_insert_default(),
            PodOwner::OtherScheduler => self.occupied.get_or_insert_default(),
        }
    }

    fn handle(&mut self, event: NodeEvent) {
        self.state = self.state.after(event);
    }

    fn forget_if_empty(&mut self) -> NodeState {
        if self.allocated.iter().chain(&self.occupied).all(|usage| usage.pods == 0) {
            self.handle(NodeEvent::Emptied);
        }
        self.state
    }
}

/// A node at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeReport {
    /// Its state.
    pub state: NodeState,
    /// Whether it is present and takes new pods.
    pub schedulable: bool,
    /// What it offers; nothing unless it is present. Usage may exceed it.
    pub capacity: Amount,
    /// This scheduler's pods on it, assumed or bound.
    pub allocated: Usage,
    /// Other schedulers' pods on it.
    pub occupied: Usage,
}

impl NodeReport {
    /// The capacity that no pod takes, with each resource stopping at zero.
    pub fn available(&self) -> Amount {
        self.capacity.saturating_sub(&self.allocated.amount).saturating_sub(&self.occupied.amount)
    }
}

/// The node that a pod goes on: pass `&Arc<Node>` or `&NodeName`.
#[derive(Clone, Copy, Debug)]
pub enum NodeRef<'a> {
    /// A node of the same partition. It needs no lookup, unless it is forgotten: then its name is used.
    Handle(&'a Arc<Node>),
    /// A name, which need not be known yet.
    Name(&'a NodeName),
}

impl<'a> From<&'a Arc<Node>> for NodeRef<'a> {
    fn from(node: &'a Arc<Node>) -> Self {
        Self::Handle(node)
    }
}

impl<'a> From<&'a NodeName> for NodeRef<'a> {
    fn from(name: &'a NodeName) -> Self {
        Self::Name(name)
    }
}

impl Node {
    pub(crate) fn absent(name: NodeName) -> Arc<Self> {
        let data = NodeData { state: NodeState::Absent, spec: None, allocated: None, occupied: None };
        Arc::new(Self { name, data: RwLock::new(data) })
    }

    /// The name.
    pub fn name(&self) -> &NodeName {
        &self.name
    }

    /// The present state.
    pub fn state(&self) -> NodeState {
        self.data.read(&mut Token::root()).state
    }

    /// Its state, capacity and usage, read together.
    pub fn report(&self) -> NodeReport {
        let mut token = Token::root();
        let data = self.data.read(&mut token);
        NodeReport {
            state: data.state,
            schedulable: data.spec.as_ref().is_some_and(|spec| spec.schedulable),
            capacity: data.spec.as_ref().map(|spec| Amount::clone(&spec.capacity)).unwrap_or_default(),
            allocated: data.allocated.as_deref().cloned().unwrap_or_default(),
            occupied: data.occupied.as_deref().cloned().unwrap_or_default(),
        }
    }

    pub(crate) fn spec(&self, token: &mut Token<Root>) -> Option<NodeSpec> {
        self.data.read(token).spec.clone()
    }

    /// Makes it present. Returns its earlier spec, if it was present already.
    pub(crate) fn join(&self, spec: NodeSpec, token: &mut Token<Root>) -> Option<NodeSpec> {
        let mut data = self.data.write(token);
        data.handle(NodeEvent::Join);
        data.spec.replace(spec)
    }

    /// Makes it absent, or forgotten if it is empty. Returns the spec that it had, and its new state.
    pub(crate) fn leave(&self, token: &mut Token<Root>) -> (Option<NodeSpec>, NodeState) {
        let mut data = self.data.write(token);
        data.handle(NodeEvent::Leave);
        (data.spec.take(), data.forget_if_empty())
    }

    /// Takes one pod's size off and puts one on, in one step. Returns the node's new state.
    pub(crate) fn replace_charge(
        &self,
        owner: PodOwner,
        old: Option<&Amount>,
        new: Option<&Amount>,
        token: &mut Token<Root>,
    ) -> NodeState {
        let mut data = self.data.write(token);
        data.usage(owner).replace(old, new);
        data.forget_if_empty()
    }
}
