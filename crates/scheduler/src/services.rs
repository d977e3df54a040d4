//! The loop's periodic work. A timer is set only once something has changed, so an idle loop stays idle.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Node};
use bayplan_framework::snapshot::Pool;
use bayplan_resources::Amount;

use crate::{Action, NodeLabel, Scheduler};

const HEALTH_INTERVAL: Duration = Duration::from_secs(30);
/// A recount stops the loop for about a microsecond a pod, so a large cluster is checked less often.
const HEALTH_INTERVAL_PER_POD: Duration = Duration::from_millis(1);
const PUBLISH_INTERVAL: Duration = Duration::from_secs(1);

/// Work that is done when asked for, but no sooner than a pause after it was last done.
#[derive(Debug, Default)]
struct Chore {
    due: Option<SystemTime>,
    earliest: Option<SystemTime>,
}

impl Chore {
    fn ask(&mut self, now: SystemTime) {
        self.due.get_or_insert(self.earliest.unwrap_or(now));
    }

    /// Whether to do it now.
    fn begin(&mut self, now: SystemTime, pause: Duration) -> bool {
        self.due.take_if(|due| *due <= now).map(|_| self.earliest = Some(now + pause)).is_some()
    }
}

/// Where a warning comes from. Each source replaces all that it said before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Selectors,
    Queues,
    Health,
}

#[derive(Debug, Default)]
pub(crate) struct Services {
    health: Chore,
    usage: Chore,
    selectors: Chore,
    queue_problems: Option<Vec<String>>,
    /// What was last published for each declared queue.
    published: BTreeMap<Name, Amount>,
    warnings: BTreeMap<Source, BTreeSet<Name>>,
}

impl Services {
    pub(crate) fn note_change(&mut self, now: SystemTime) {
        self.health.ask(now);
        self.usage.ask(now);
    }

    pub(crate) fn doubt_selectors(&mut self, now: SystemTime) {
        self.selectors.ask(now);
    }

    pub(crate) fn note_queue_problems(&mut self, problems: Vec<String>, now: SystemTime) {
        self.queue_problems = Some(problems);
        self.selectors.ask(now);
    }

    pub(crate) fn forget_usage(&mut self, queue: &Name) {
        self.published.remove(queue);
    }

    /// Has everything done and published afresh, at the next chance.
    pub(crate) fn start_over(&mut self, now: SystemTime) {
        self.published.clear();
        for chore in [&mut self.usage, &mut self.selectors] {
            chore.due = Some(now);
        }
    }

    pub(crate) fn warning_count(&self) -> usize {
        self.warnings.values().map(BTreeSet::len).sum()
    }
}

impl Scheduler {
    /// Compares every running total, the shares' among them, with a recount of the pods and nodes. All is
    /// well if nothing comes back. The loop does this by itself, and [records the result](bayplan_objects::Cluster::health).
    pub fn audit(&self) -> Vec<String> {
        self.ledger.audit(
            self.pending.iter().map(|(_, own)| &own.entry).chain(self.bound.values().map(|own| &own.entry)),
        )
    }

    pub(crate) fn run_services(&mut self) {
        let (now, cluster) = (self.now, &self.ledger.queues.cluster);
        if cluster.next_clean_up().is_some_and(|due| due <= now) {
            cluster.clean_up(now);
        }
        if !self.is_synced() {
            return;
        }
        if self.ledger.queues.next_weighing().is_some_and(|due| due <= now) {
            self.actions.extend(self.ledger.queues.weigh_past().map(Action::Remember));
        }
        if let Some(problems) = self.services.queue_problems.take() {
            self.warn(Source::Queues, problems);
        }
        if self.services.selectors.begin(now, PUBLISH_INTERVAL) {
            self.warn(Source::Selectors, self.idle_selectors());
        }
        if self.services.usage.begin(now, PUBLISH_INTERVAL) {
            self.publish_usage();
        }
        let pods = u32::try_from(self.pending.len() + self.bound.len()).unwrap_or(u32::MAX);
        if self.services.health.begin(now, HEALTH_INTERVAL.max(HEALTH_INTERVAL_PER_POD.saturating_mul(pods)))
        {
            let problems = self.audit();
            let warnings =
                problems.iter().map(|problem| format!("the health check failed: {problem}")).collect();
            self.ledger.queues.cluster.record_health(now, problems);
            self.warn(Source::Health, warnings);
        }
    }

    pub(crate) fn next_service(&self) -> Option<SystemTime> {
        let (Services { health, usage, selectors, .. }, queues) = (&self.services, &self.ledger.queues);
        let usage = usage.due.filter(|_| !queues.declared.is_empty());
        let while_synced = [health.due, usage, selectors.due, queues.next_weighing(), self.outstanding.due];
        let while_synced = while_synced.into_iter().filter(|_| self.is_synced());
        while_synced.chain([queues.cluster.next_clean_up(), queues.next_refresh()]).flatten().min()
    }

    fn publish_usage(&mut self) {
        let queues = &self.ledger.queues;
        for (name, path) in &queues[Pool::default()].catalog.aliases {
            let Some(id) = queues.find(Pool::default(), path) else { continue };
            let allocated = queues[id].queue.totals().allocated.amount;
            if self.services.published.get(name) != Some(&allocated) {
                self.services.published.insert(name.clone(), allocated.clone());
                self.actions.push(Action::QueueUsage { name: name.clone(), allocated: Box::new(allocated) });
            }
        }
    }

    /// The selectors that leave Bayplan, or a partition, with no node.
    fn idle_selectors(&self) -> Vec<String> {
        let show =
            |labels: &[NodeLabel]| labels.iter().map(NodeLabel::to_string).collect::<Vec<_>>().join(", ");
        let has = |label: &NodeLabel, node: &Node| label.is_among(&node.labels);
        let unmatched = (self.settings.node_selector.iter())
            .filter(|label| !self.snapshot.nodes().any(|node| has(label, &node)))
            .map(|label| {
                format!("the node selector {label} matches no node; check it against the nodes' labels")
            });
        let queues = &self.ledger.queues;
        let empty = queues.routes.iter().filter(|pool| self.snapshot.pool_size(**pool) == 0).map(|pool| {
            let settings = &queues[*pool].catalog.settings;
            let (name, selector) = (&settings.name, show(&settings.node_selector));
            format!("partition {name} has no node: its selector [{selector}] matches none that is in use and not in an earlier partition")
        });
        unmatched.chain(empty).collect()
    }

    fn warn(&mut self, source: Source, warnings: Vec<String>) {
        let standing = self.services.warnings.entry(source).or_default();
        let former = std::mem::replace(standing, warnings.into_iter().map(Name::from).collect());
        self.actions.extend(standing.difference(&former).cloned().map(Action::Warn));
    }
}
