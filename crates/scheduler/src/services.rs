//! The loop's periodic work. A timer is set only once something has changed, so an idle loop stays idle.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Node};
use bayplan_framework::snapshot::Pool;
use bayplan_objects::QueuePath;
use bayplan_resources::Amount;

use crate::evict::Stragglers;
use crate::settings::LONGEST_DELAY;
use crate::{Action, NodeLabel, Scheduler};

const HEALTH_INTERVAL_PER_POD: Duration = Duration::from_millis(1);
const PUBLISH_INTERVAL: Duration = Duration::from_secs(1);
/// Adding up the held room visits each node that has some.
const INTERVAL_PER_HELD_NODE: Duration = Duration::from_millis(10);

/// Work that is done when asked for, but no sooner than a pause after it was last done.
#[derive(Debug, Default)]
pub(crate) struct Chore {
    pub(crate) due: Option<SystemTime>,
    earliest: Option<SystemTime>,
}

impl Chore {
    pub(crate) fn cancel(&mut self) {
        self.due = None;
    }

    pub(crate) fn ask(&mut self, now: SystemTime) {
        self.due.get_or_insert(self.earliest.unwrap_or(now));
    }

    /// Whether to do it now.
    pub(crate) fn begin(&mut self, now: SystemTime, pause: Duration) -> bool {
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
    holds: Chore,
    selectors: Chore,
    /// Since when each queue that is trimmed has been above its maximum, and when to look at them again.
    overfull: BTreeMap<(Pool, QueuePath), SystemTime>,
    trim_at: Option<SystemTime>,
    pub(crate) stragglers: Stragglers,
    /// Whether any room was held when that was last published.
    was_held: bool,
    queue_problems: Option<Vec<String>>,
    /// What was last published for each declared queue.
    published: BTreeMap<Name, Amount>,
    warnings: BTreeMap<Source, BTreeSet<Name>>,
}

impl Services {
    pub(crate) fn note_change(&mut self, now: SystemTime) {
        self.health.ask(now);
        self.usage.ask(now);
        self.holds.ask(now);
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
            self.line.note_progress();
        }
        if let Some(problems) = self.services.queue_problems.take() {
            self.warn(Source::Queues, problems);
        }
        if self.services.selectors.begin(now, PUBLISH_INTERVAL) {
            self.warn(Source::Selectors, self.idle_selectors());
        }
        if self.services.usage.begin(now, PUBLISH_INTERVAL) {
            self.publish_usage();
            self.trim_queues();
        } else if self.services.trim_at.is_some_and(|due| due <= now) {
            self.trim_queues();
        }
        let held_nodes = u32::try_from(self.holds.node_count()).unwrap_or(u32::MAX);
        if self
            .services
            .holds
            .begin(now, PUBLISH_INTERVAL.max(INTERVAL_PER_HELD_NODE.saturating_mul(held_nodes)))
        {
            self.publish_holds();
        }
        self.evict_stragglers();
        self.wake_hopefuls();
        let pods = u32::try_from(self.pending.len() + self.bound.len()).unwrap_or(u32::MAX);
        let least = HEALTH_INTERVAL_PER_POD.saturating_mul(pods);
        if let Some(interval) = self.settings.health_check_interval
            && self.services.health.begin(now, interval.clamp(least, LONGEST_DELAY))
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
        let usage = usage.due.filter(|_| !queues.declared.is_empty() || queues.trims);
        let holds = self.services.holds.due.filter(|_| self.services.was_held || !self.holds.is_empty());
        let health = health.due.filter(|_| self.settings.health_check_interval.is_some());
        let (hopefuls, entrance) = (self.hopefuls.check.due, self.gangs.entrance_check.due);
        let straggler = self.services.stragglers.front().map(|(due, _)| *due);
        let batch = [hopefuls, entrance, self.gangs.next_timer(), self.services.trim_at, straggler]
            .into_iter()
            .flatten()
            .min();
        let while_synced =
            [batch, health, holds, usage, selectors.due, queues.next_weighing(), self.outstanding.due];
        let while_synced = while_synced.into_iter().filter(|_| self.is_synced());
        while_synced.chain([queues.cluster.next_clean_up(), queues.next_refresh()]).flatten().min()
    }

    /// Evicts from the queues that have been above their maximum for as long as they may.
    fn trim_queues(&mut self) {
        let (mut overfull, mut next) = (BTreeMap::new(), None);
        let trimmed = self.ledger.queues.iter().filter(|_| self.ledger.queues.trims);
        let trimmed = trimmed.filter_map(|(id, branch)| Some((id, branch.settings.quota_preemption_delay?)));
        let mut trimmed: Vec<_> = trimmed.collect();
        // Children first: what they give up may be all that their parent has to.
        trimmed.sort_by(|a, b| self.ledger.queues[b.0].path().cmp(self.ledger.queues[a.0].path()));
        for (id, delay) in trimmed {
            let branch = &self.ledger.queues[id];
            if branch.settings.max.admits(&branch.queue.totals().allocated.amount) {
                continue;
            }
            let key = (branch.pool, branch.path().clone());
            let since = self.services.overfull.get(&key).copied().unwrap_or(self.now);
            overfull.insert(key, since);
            let due = since + delay.min(LONGEST_DELAY);
            next = next.into_iter().chain(if due > self.now { Some(due) } else { self.trim(id) }).min();
        }
        (self.services.overfull, self.services.trim_at) = (overfull, next);
    }

    fn publish_holds(&mut self) {
        let mut idle = self.idle_room();
        if std::mem::replace(&mut self.services.was_held, !idle.is_empty()) || !idle.is_empty() {
            for (pool, tree) in self.ledger.queues.pools() {
                tree.partition.set_held(idle.remove(&pool).unwrap_or_default());
            }
        }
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
        let is_empty = |pool: &&Pool| {
            self.snapshot.pool_size(**pool) == 0 && !queues[**pool].catalog.settings.node_selector.is_empty()
        };
        let empty = queues.routes.iter().filter(is_empty).map(|pool| {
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
