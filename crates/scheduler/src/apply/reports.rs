//! What the loop tells pods' owners and the operator.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Node};
use bayplan_framework::snapshot::Pool;
use bayplan_resources::Amount;

use super::Applier;
use crate::api::{Action, NodeLabel, Report, WaitReason};
use crate::queue::{Blocker, ClassId, SubQueue};
use crate::state::{PeriodicTask, PodId};

/// Where a warning comes from. Each source replaces all that it said before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Selectors,
    Queues,
    Pauses,
    Nodes,
    Health,
}

/// What the operator has been told, so that nothing is said twice, and what is yet to be looked into.
#[derive(Debug, Default)]
pub(crate) struct Notices {
    warnings: BTreeMap<Source, BTreeSet<Name>>,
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

/// Usage is published, and selectors are checked, no more often than this.
pub(crate) const PUBLISH_INTERVAL: Duration = Duration::from_secs(1);

impl Applier<'_> {
    /// Tells a pod's owner why it waits, unless that was the last thing said.
    pub(crate) fn report(&mut self, id: PodId, reason: WaitReason, message: Name) {
        let estimated_start = self.state.estimated_start(&self.state.pending()[id], reason);
        let pending = &self.state.pending()[id];
        let said = Some((reason, message.clone(), estimated_start));
        if pending.attempts.last_report != said && pending.stand_in.is_none() {
            self.outbox.actions.push(Action::Report(Report {
                pod: Arc::clone(pending.pod()),
                reason,
                message,
                estimated_start,
            }));
        }
        self.state.attempts_mut(id).last_report = said;
    }

    pub(super) fn report_to_class(&mut self, class: ClassId) {
        let (message, listeners) = self.scheduling_queue.take_pods_to_report(class, self.state.now());
        let reason = match self.scheduling_queue.sub_queue(class) {
            SubQueue::Blocked(Blocker::Gang(reason)) => *reason,
            SubQueue::Blocked(_) => WaitReason::WaitingInLine,
            _ => WaitReason::Unschedulable,
        };
        for id in listeners {
            self.report(id, reason, message.clone());
        }
    }

    pub(crate) fn warn(&mut self, source: Source, warnings: Vec<String>) {
        let standing = self.outbox.notices.warnings.entry(source).or_default();
        let former = std::mem::replace(standing, warnings.into_iter().map(Name::from).collect());
        self.outbox.actions.extend(standing.difference(&former).cloned().map(Action::Warn));
    }

    pub(crate) fn publish_usage(&mut self) {
        let queues = &self.state.ledger().queues;
        for (name, path) in &queues[Pool::default()].catalog.aliases {
            let Some(id) = queues.find(Pool::default(), path) else { continue };
            let allocated = queues[id].queue.totals().allocated.amount;
            if self.outbox.notices.published.get(name) != Some(&allocated) {
                self.outbox.notices.published.insert(name.clone(), allocated.clone());
                self.outbox
                    .actions
                    .push(Action::QueueUsage { name: name.clone(), allocated: Box::new(allocated) });
            }
        }
    }

    pub(crate) fn warn_of_avoided_nodes(&mut self) {
        let warnings = self.state.avoidance().nodes().map(|node| {
            format!("node {node} keeps rejecting pods, and is avoided for a while; its failed pods say why")
        });
        self.warn(Source::Nodes, warnings.collect());
    }

    pub(crate) fn act(&mut self, action: Action) {
        self.outbox.actions.push(action);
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

    pub(crate) fn request_selector_check(&mut self) {
        self.outbox.notices.selector_check.ask(self.state.now());
    }

    pub(crate) fn note_queue_problems(&mut self, problems: Vec<String>) {
        self.outbox.notices.queue_problems = Some(problems);
        self.request_selector_check();
    }

    /// Says what is wrong with the declared queues and the node selectors, as far as that is due.
    pub(crate) fn warn_of_settings(&mut self) {
        if let Some(problems) = self.outbox.notices.queue_problems.take() {
            self.warn(Source::Queues, problems);
        }
        if self.outbox.notices.selector_check.begin(self.state.now(), PUBLISH_INTERVAL) {
            self.warn(Source::Selectors, self.idle_selectors());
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
        let is_empty = |pool: &&Pool| {
            self.state.snapshot().pool_size(**pool) == 0
                && !queues[**pool].catalog.settings.node_selector.is_empty()
        };
        let empty = queues.routes.iter().filter(is_empty).map(|pool| {
            let settings = &queues[*pool].catalog.settings;
            let (name, selector) = (&settings.name, show(&settings.node_selector));
            format!("partition {name} has no node: its selector [{selector}] matches none that is in use and not in an earlier partition")
        });
        unmatched.chain(empty).collect()
    }
}
