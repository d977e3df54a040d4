//! The queues and resources that one scrape shows. Users make up both, so there is a limit on each, and those past
//! it are added up under one name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_locking::{Mutex, Token, rank};
use bayplan_objects::{Cluster, PartitionName, QueueKind, QueueOrigin, QueuePath, QueueReport, Usage};
use bayplan_resources::{Amount, ResourceName};

use super::cluster_counts::ClusterCounts;
use super::{LINGER, OTHER, Overflow};

pub(super) const MOST_QUEUES: usize = 2000;
const MOST_RESOURCES: usize = 32;

pub(super) type QueueKey = (PartitionName, QueuePath);

/// For each queue of the last scrape, when each of its resources was last worth showing. An amount drops a resource
/// as it reaches zero, so without this a gauge would vanish where it should return to 0.
type Memory = BTreeMap<Option<QueueKey>, BTreeMap<ResourceName, SystemTime>>;

#[derive(Debug, Default)]
pub(crate) struct Shown(Mutex<rank::Leaf, Arc<Memory>>);

pub(super) struct QueueTable {
    /// On the loop's clock.
    pub(super) now: SystemTime,
    pub(super) rows: Vec<Row>,
    pub(super) resources: BTreeSet<ResourceName>,
    pub(super) overflow: Overflow,
}

/// One queue or, with no key and no report, all those that are not shown.
#[derive(Default)]
pub(super) struct Row {
    pub(super) key: Option<QueueKey>,
    pub(super) report: Option<QueueReport>,
    /// With the number of pods as the resource `pods`, as in `pending`.
    pub(super) allocated: Amount,
    pub(super) pending: Amount,
    /// The partition's idle held room, if this is its root.
    pub(super) held: Amount,
    pub(super) running_applications: usize,
    pub(super) oldest_pending: Option<SystemTime>,
    /// Those that it has series for.
    pub(super) resources: Vec<ResourceName>,
}

impl Shown {
    pub(super) fn queue_table(&self, cluster: &Cluster, cluster_counts: &ClusterCounts) -> QueueTable {
        let now = cluster.meter().now().unwrap_or(SystemTime::UNIX_EPOCH);
        let former = Arc::clone(&self.0.lock(&mut Token::root()));
        let mut rows = rows(cluster, cluster_counts);
        let has_hidden_queues = hide_queues(&mut rows, &former);
        let offered = cluster_counts.offered();
        let resources = choose_resources(&rows, &offered, &former);

        let (mut memory, mut has_hidden_resources) = (Memory::new(), false);
        for row in &mut rows {
            has_hidden_resources |= fold(&mut row.allocated, &resources) | fold(&mut row.pending, &resources);
            let mut known = former.get(&row.key).cloned().unwrap_or_default();
            known.retain(|name, seen| now < *seen + LINGER || offered.contains(name));
            known.extend(row.named().map(|name| (name.clone(), now)).chain([(ResourceName::PODS, now)]));
            known.retain(|name, _| resources.contains(name) || name.as_str() == OTHER);
            row.resources = known.keys().cloned().collect();
            memory.insert(row.key.clone(), known);
        }
        *self.0.lock(&mut Token::root()) = Arc::new(memory);
        let overflow = Overflow { queues: has_hidden_queues, resources: has_hidden_resources };
        QueueTable { now, rows, resources, overflow }
    }
}

impl QueueTable {
    /// The queues that are meant for pods.
    pub(super) fn leaves(&self) -> impl Iterator<Item = &QueueKey> {
        let is_leaf = |row: &&Row| row.report.as_ref().is_some_and(|report| report.kind == QueueKind::Leaf);
        self.rows.iter().filter(is_leaf).filter_map(|row| row.key.as_ref())
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = (&PartitionName, &Row)> + Clone {
        let keyed = self.rows.iter().filter_map(|row| Some((row.key.as_ref()?, row)));
        keyed.filter(|((_, path), _)| path.depth() == 0).map(|((partition, _), row)| (partition, row))
    }
}

impl Row {
    fn named(&self) -> impl Iterator<Item = &ResourceName> {
        let settings = self.report.iter().flat_map(|report| {
            report.settings.guaranteed.iter().chain(report.settings.max.iter()).chain(report.entitled.iter())
        });
        let amounts = [&self.allocated, &self.pending, &self.held].into_iter().flat_map(Amount::iter);
        amounts.chain(settings).map(|(name, _)| name)
    }
}

fn rows(cluster: &Cluster, cluster_counts: &ClusterCounts) -> Vec<Row> {
    let with_pods = |usage: &Usage| {
        let mut amount = usage.amount.clone();
        amount.set(ResourceName::PODS, usage.pods as u128);
        amount
    };
    let mut rows = Vec::new();
    for partition in cluster.partitions() {
        rows.extend(partition.queue_tree().into_iter().map(|report| {
            let key = (partition.name().clone(), report.path.clone());
            Row {
                allocated: with_pods(&report.totals.allocated),
                pending: with_pods(&report.totals.pending),
                held: if report.path.depth() == 0 { partition.held() } else { Amount::new() },
                running_applications: report.running_applications,
                // The count may be a moment older.
                oldest_pending: cluster_counts
                    .oldest_pending(&key)
                    .filter(|_| report.totals.pending.pods > 0),
                key: Some(key),
                report: Some(report),
                resources: Vec::new(),
            }
        }));
    }
    rows
}

/// Replaces the queues past the limit with one row, and returns whether there were any. Configured ones come first,
/// and one that is shown stays so.
fn hide_queues(rows: &mut Vec<Row>, former: &Memory) -> bool {
    if rows.len() <= MOST_QUEUES {
        return false;
    }
    rows.sort_by_cached_key(|row| {
        let is_configured =
            row.report.as_ref().is_some_and(|report| report.origin == QueueOrigin::Configured);
        (!is_configured, !former.contains_key(&row.key), row.key.as_ref().map(|(_, path)| path.depth()))
    });
    let hidden = rows.split_off(MOST_QUEUES);
    let keys: BTreeSet<_> = hidden.iter().filter_map(|row| row.key.as_ref()).collect();
    // A queue's figures include those of the queues below it.
    let is_counted = |(partition, path): &QueueKey| {
        path.parent().is_some_and(|parent| keys.contains(&(partition.clone(), parent)))
    };
    let mut rest = Row::default();
    for row in hidden.iter().filter(|row| !row.key.as_ref().is_some_and(is_counted)) {
        rest.allocated += &row.allocated;
        rest.pending += &row.pending;
        rest.running_applications += row.running_applications;
        rest.oldest_pending = rest.oldest_pending.into_iter().chain(row.oldest_pending).min();
    }
    rows.push(rest);
    true
}

/// What every pod has comes first, then what nodes offer, then what is in use.
fn choose_resources(
    rows: &[Row],
    offered: &BTreeSet<&ResourceName>,
    former: &Memory,
) -> BTreeSet<ResourceName> {
    let basic = [ResourceName::PODS, ResourceName::CPU, ResourceName::MEMORY];
    let named: BTreeSet<_> = rows.iter().flat_map(Row::named).collect();
    let lingering = former.values().flat_map(BTreeMap::keys);
    let mut chosen = BTreeSet::new();
    for name in basic.iter().chain(offered.iter().copied()).chain(named).chain(lingering) {
        if chosen.len() < MOST_RESOURCES && name.as_str() != OTHER && !chosen.contains(name) {
            chosen.insert(name.clone());
        }
    }
    chosen
}

/// Adds up the resources that are not `shown`, and returns whether there were any.
fn fold(amount: &mut Amount, shown: &BTreeSet<ResourceName>) -> bool {
    let hidden = amount.iter().filter(|(name, _)| !shown.contains(name));
    let units = hidden.fold(0, |sum: u128, (_, units)| sum.saturating_add(units));
    if units > 0 {
        amount.retain(|name| shown.contains(name));
        amount.set(OTHER.into(), units);
    }
    units > 0
}
