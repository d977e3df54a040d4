//! What the cluster says about nodes, and which partition takes each.

use std::sync::Arc;

use bayplan_framework::model::{Name, Node, Uid};
use bayplan_framework::snapshot::{NodeView, Pool};

use crate::Scheduler;

impl Scheduler {
    pub(crate) fn update_node(&mut self, mut node: Arc<Node>) {
        self.snapshot.complete_node(&mut node);
        let selector = &self.settings.node_selector;
        let is_selected = selector.is_empty() || selector.iter().any(|label| label.is_among(&node.labels));
        let known = self.snapshot.node_named(&node.name).map(NodeView::facts);
        if known.or(self.hidden.get(&node.name)).is_none_or(|known| known.labels != node.labels) {
            self.services.doubt_selectors(self.now);
        }
        if !is_selected {
            self.put_out_of_use(&node.name);
            self.hidden.insert(node.name.clone(), node);
            return;
        }
        self.hidden.remove(&node.name);
        let pool = self.ledger.pool_for(&node);
        let was_elsewhere = known.is_some() && !self.is_in(pool, &node.name);
        if was_elsewhere {
            // What its pods kept others from, in the partition that it leaves, is over.
            self.put_out_of_use(&node.name);
        }
        if let Some(change) = self.snapshot.set_node_in(pool, Arc::clone(&node)) {
            if self.ledger.set_node(&node.name, Some((pool, &node))) {
                self.relocate(&node.name, self.pods_on(&node.name));
                self.follow_node_with_agents(&node.name);
            }
            self.announce(change);
        }
    }

    pub(crate) fn remove_node(&mut self, name: &Name) {
        self.services.doubt_selectors(self.now);
        self.hidden.remove(name);
        self.forget_rejections(name);
        self.put_out_of_use(name);
    }

    /// Puts every node where the present settings want it.
    pub(crate) fn reroute_nodes(&mut self) {
        let known = self.snapshot.nodes().map(NodeView::facts).chain(self.hidden.values());
        known.cloned().collect::<Vec<_>>().into_iter().for_each(|node| self.update_node(node));
    }

    pub(crate) fn is_in(&self, pool: Pool, name: &str) -> bool {
        self.snapshot.node_named(name).is_some_and(|node| self.snapshot.pool(pool).contains(node.id()))
    }

    fn put_out_of_use(&mut self, name: &Name) {
        let pods = self.pods_on(name);
        if let Some(change) = self.snapshot.remove_node(name) {
            self.ledger.set_node(name, None);
            self.relocate(name, pods);
            self.revoke_on(name);
            self.announce(change);
        }
    }

    pub(crate) fn pods_on(&self, node: &str) -> Vec<Uid> {
        self.snapshot
            .node_named(node)
            .into_iter()
            .flat_map(NodeView::pods)
            .map(|pod| pod.uid.clone())
            .collect()
    }

    pub(crate) fn relocate(&mut self, node: &Name, pods: Vec<Uid>) {
        for uid in pods {
            self.locate(&uid, node);
        }
    }
}
