//! What the loop tells the operator: warnings, and the usage of declared queues.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Node};
use bayplan_framework::snapshot::PartitionId;
use bayplan_resources::{Amount, Limit};

use super::Applier;
use crate::api::{Action, Flavor, NodeLabel, listed};
use crate::state::PeriodicTask;

/// Usage is published, and selectors are checked, no more often than this.
pub(crate) const PUBLISH_INTERVAL: Duration = Duration::from_secs(1);

/// Where a warning comes from. Each source replaces all that it said before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WarningSource {
    Selectors,
    Queues,
    Pauses,
    Nodes,
    Bookings,
    Health,
}

/// What the operator has been told, so that nothing is said twice, and what is yet to be looked into.
#[derive(Debug, Default)]
pub(crate) struct Notices {
    warnings: BTreeMap<WarningSource, BTreeSet<Name>>,
    /// What was last published for each declared queue.
    published: BTreeMap<Name, Amount>,
    /// What is wrong with the declared queues. It is said only once the loop is synced.
    queue_problems: Option<Vec<String>>,
    selector_check: PeriodicTask,
}

impl Notices {
    pub(crate) fn warnings(&self) -> impl Iterator<Item = &Name> {
        self.warnings.values().flatten()
    }

    pub(crate) fn next_selector_check(&self) -> Option<SystemTime> {
        self.selector_check.due()
    }
}

impl Applier<'_> {
    pub(crate) fn warn(&mut self, source: WarningSource, warnings: Vec<String>) {
        let current = self.outbox.notices.warnings.entry(source).or_default();
        let former = std::mem::replace(current, warnings.into_iter().map(Name::from).collect());
        self.outbox.actions.extend(current.difference(&former).cloned().map(Action::Warn));
    }

    pub(crate) fn warn_of_avoided_nodes(&mut self) {
        let warnings = self.state.avoidance().nodes().map(|node| {
            format!("node {node} keeps rejecting pods, and is avoided for a while; its failed pods say why")
        });
        self.warn(WarningSource::Nodes, warnings.collect());
    }

    pub(crate) fn note_queue_problems(&mut self, problems: Vec<String>) {
        self.outbox.notices.queue_problems = Some(problems);
        self.request_selector_check();
    }

    pub(crate) fn request_selector_check(&mut self) {
        self.outbox.notices.selector_check.request(self.state.now());
    }

    /// Says what is wrong with the declared queues and the node selectors, as far as that is due.
    pub(crate) fn warn_of_settings(&mut self) {
        if let Some(problems) = self.outbox.notices.queue_problems.take() {
            self.warn(WarningSource::Queues, problems);
        }
        if self.outbox.notices.selector_check.begin(self.state.now(), PUBLISH_INTERVAL) {
            self.warn(
                WarningSource::Selectors,
                [self.idle_selectors(), self.idle_flavors(), self.unknown_resources()].concat(),
            );
        }
    }

    /// The selectors that leave Bayplan, or a partition, with no node.
    fn idle_selectors(&self) -> Vec<String> {
        let show =
            |labels: &[NodeLabel]| labels.iter().map(NodeLabel::to_string).collect::<Vec<_>>().join(", ");
        let has = |label: &NodeLabel, node: &Node| label.is_among(&node.labels);
        let unmatched = (self.state.settings().node_selector.iter())
            .filter(|label| !self.state.snapshot().nodes().any(|node| has(label, &node)))
            .map(|label| {
                format!("the node selector {label} matches no node; check it against the nodes' labels")
            });
        let queues = &self.state.ledger().queues;
        let is_empty = |partition_id: &&PartitionId| {
            self.state.snapshot().partition_size(**partition_id) == 0
                && !queues[**partition_id].catalog.settings.node_selector.is_empty()
        };
        let empty = queues.routes.iter().filter(is_empty).map(|partition_id| {
            let settings = &queues[*partition_id].catalog.settings;
            let (name, selector) = (&settings.name, show(&settings.node_selector));
            format!("partition {name} has no node: its selector [{selector}] matches none that is in use and not in an earlier partition")
        });
        unmatched.chain(empty).collect()
    }

    /// The flavors that no node has.
    fn idle_flavors(&self) -> Vec<String> {
        let queues = &self.state.ledger().queues;
        let idle = queues.flavors().filter(|(id, _)| queues.nodes_of(*id, self.state.snapshot()).is_empty());
        let warning = |(_, Flavor { name, node_selector, .. }): (_, &Flavor)| {
            let selector = listed(node_selector);
            format!(
                "flavor {name} has no node: its selector [{selector}] matches none that is in use and not of an earlier flavor"
            )
        };
        idle.map(warning).collect()
    }

    /// The resources that configured queues name and no node offers, since they may be misspelt.
    fn unknown_resources(&self) -> Vec<String> {
        let mut named = BTreeMap::new();
        for (_, queue) in self.state.ledger().queues.iter().filter(|(_, queue)| queue.is_configured()) {
            let settings = &queue.settings;
            let limits = settings.flavors.values().map(|flavor| &flavor.max).chain([&settings.max]);
            // A limit of zero may well be about nodes that are yet to come.
            let bounds = settings
                .guaranteed
                .iter()
                .chain(limits.flat_map(Limit::iter))
                .filter(|(_, units)| *units > 0);
            for (name, _) in bounds {
                let first = named.entry(name).or_insert(queue.path());
                *first = queue.path().min(first);
            }
        }
        let nodes = || self.state.snapshot().nodes();
        named.retain(|name, _| {
            nodes().next().is_some() && nodes().all(|node| node.allocatable.get(name) == 0)
        });
        let warning = |(name, path)| {
            format!(
                "queue {path} names the resource {name}, which no node has; check it against the nodes' allocatable"
            )
        };
        named.into_iter().map(warning).collect()
    }

    pub(crate) fn publish_usage(&mut self) {
        let queues = &self.state.ledger().queues;
        for (name, path) in &queues[PartitionId::default()].catalog.aliases {
            let Some(id) = queues.find(PartitionId::default(), path) else { continue };
            let allocated = queues[id].queue.totals().allocated.amount;
            if self.outbox.notices.published.get(name) != Some(&allocated) {
                self.outbox.notices.published.insert(name.clone(), allocated.clone());
                self.outbox
                    .actions
                    .push(Action::QueueUsage { name: name.clone(), allocated: Box::new(allocated) });
            }
        }
    }

    /// Has a declared queue's usage published afresh.
    pub(crate) fn forget_usage(&mut self, queue: &Name) {
        self.outbox.notices.published.remove(queue);
    }

    /// Has everything published and checked afresh.
    pub(crate) fn forget_published(&mut self) {
        self.outbox.notices.published.clear();
        self.outbox.notices.selector_check.set_due(Some(self.state.now()));
    }
}
