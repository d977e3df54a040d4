//! Adds up the pods on each node, to report one that another scheduler's bind has overfilled. A node that has shrunk, or
//! whose pods have grown, is not reported.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bayplan_framework::model::{Name, Node, Pod, Uid};
use bayplan_resources::Amount;
use bayplan_scheduler::NodeLabel;
use foldhash::{HashMap, HashSet};

/// A bind of this process that lands so soon after a foreign one may have been decided without it.
const RACE: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
struct Load {
    /// `None` while only its pods are known.
    node: Option<Arc<Node>>,
    requested: Amount,
    last_foreign_bind: Option<Instant>,
}

impl Load {
    /// What is requested of each resource that the node offers less of.
    fn excess(&self) -> Amount {
        let offers = self.node.iter().flat_map(|node| node.allocatable.iter());
        let exceeded = offers.filter(|(name, offered)| self.requested.get(name) > *offered);
        exceeded.map(|(name, _)| (name.clone(), self.requested.get(name))).collect()
    }
}

#[derive(Debug, Default)]
pub(super) struct NodeLoads {
    selector: Vec<NodeLabel>,
    loads: HashMap<Name, Load>,
    /// Each bound pod's node and size.
    pods: HashMap<Uid, (Name, Arc<Amount>)>,
    /// The pods that may have overfilled their nodes.
    arrivals: Vec<Arc<Pod>>,
    overfilled: HashSet<Name>,
    overfills: u64,
}

impl NodeLoads {
    pub(super) fn select(&mut self, selector: Vec<NodeLabel>) {
        self.selector = selector;
    }

    pub(super) fn put_node(&mut self, node: &Arc<Node>) {
        self.change(&node.name, |load| load.node = Some(Arc::clone(node)));
    }

    pub(super) fn remove_node(&mut self, name: &Name) {
        self.change(name, |load| load.node = None);
    }

    /// Returns whether the pod is new on its node.
    pub(super) fn put_pod(&mut self, pod: &Pod) -> bool {
        let (Some(node), size) = (&pod.node, pod.shape.requests.actual()) else { return false };
        let former =
            self.pods.insert(pod.uid.clone(), (node.clone(), Arc::clone(size))).map(|(_, size)| size);
        if former.as_ref() != Some(size) {
            self.change(node, |load| {
                load.requested += &**size;
                if let Some(size) = &former {
                    load.requested.saturating_sub_assign(size);
                }
            });
        }
        former.is_none()
    }

    pub(super) fn remove_pod(&mut self, pod: &Uid) {
        if let Some((node, size)) = self.pods.remove(pod) {
            self.change(&node, |load| load.requested.saturating_sub_assign(&size));
        }
    }

    pub(super) fn arrived(&mut self, now: Instant, pod: &Arc<Pod>, is_foreign: bool) {
        let Some(load) = pod.node.as_ref().and_then(|node| self.loads.get_mut(node)) else { return };
        if is_foreign {
            load.last_foreign_bind = Some(now);
        }
        if load.last_foreign_bind.is_some_and(|time| now < time + RACE) {
            self.arrivals.push(Arc::clone(pod));
        }
    }

    pub(super) fn has_arrivals(&self) -> bool {
        !self.arrivals.is_empty()
    }

    pub(super) fn check_arrivals(&mut self) {
        for pod in std::mem::take(&mut self.arrivals) {
            let Some(load) = pod.node.as_ref().and_then(|node| self.loads.get(node)) else { continue };
            let Some(node) = &load.node else { continue };
            let excess = load.excess();
            if excess.overlaps(pod.shape.requests.actual())
                && self.is_selected(node)
                && self.overfilled.insert(node.name.clone())
            {
                self.overfills += 1;
                tracing::warn!(
                    "the node {} is overfilled after another scheduler's bind: with {pod}, its pods request {excess}, \
                     and it offers {}; give each scheduler nodes of its own",
                    node.name,
                    node.allocatable.min_each(&excess),
                );
            }
        }
    }

    pub(super) fn overfilled(&self) -> usize {
        self.overfilled.len()
    }

    pub(super) fn overfills(&self) -> u64 {
        self.overfills
    }

    fn is_selected(&self, node: &Node) -> bool {
        self.selector.is_empty() || self.selector.iter().any(|label| label.is_among(&node.labels))
    }

    fn change(&mut self, name: &Name, change: impl FnOnce(&mut Load)) {
        let load = self.loads.entry(name.clone()).or_default();
        change(load);
        if self.overfilled.contains(name) && load.excess().is_zero() {
            self.overfilled.remove(name);
            tracing::info!("the node {name} is no longer overfilled");
        }
        if load.node.is_none() && load.requested.is_zero() {
            self.loads.remove(name);
        }
    }
}
