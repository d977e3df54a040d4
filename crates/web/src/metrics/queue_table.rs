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

/// A flavor's name, and a resource.
type FlavorResource = (Arc<str>, ResourceName);

/// The series of each queue of the last scrape.
type Memory = BTreeMap<Option<QueueKey>, LastSeen>;

/// When each of a queue's resources was last worth showing. An amount drops a resource as it reaches zero, so without
/// this a gauge would vanish where it should return to 0.
#[derive(Clone, Debug, Default)]
struct LastSeen {
    resources: BTreeMap<ResourceName, SystemTime>,
    flavor_resources: BTreeMap<FlavorResource, SystemTime>,
}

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
    /// Has every configured flavor.
    pub(super) used_by_flavor: BTreeMap<Arc<str>, Amount>,
    /// Those that it has series for.
    pub(super) flavor_resources: Vec<FlavorResource>,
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
            for used in row.used_by_flavor.values_mut() {
                fold(used, &resources);
            }
            let is_shown = |name: &ResourceName| resources.contains(name) || name.as_str() == OTHER;
            let mut last_seen = former.get(&row.key).cloned().unwrap_or_default();

            let known = &mut last_seen.resources;
            known.retain(|name, seen| now < *seen + LINGER || offered.contains(name));
            known.extend(row.named().map(|name| (name.clone(), now)).chain([(ResourceName::PODS, now)]));
            known.retain(|name, _| is_shown(name));
            row.resources = known.keys().cloned().collect();

            // Most queues use few of the flavors, so these go once they have been idle, whatever the nodes offer.
            let known = &mut last_seen.flavor_resources;
            known.extend(
                row.named_by_flavor().map(|(flavor, name)| ((Arc::clone(flavor), name.clone()), now)),
            );
            known.retain(|(_, name), seen| now < *seen + LINGER && is_shown(name));
            row.flavor_resources = known.keys().cloned().collect();
            memory.insert(row.key.clone(), last_seen);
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
    /// Whether an entitlement that names no resource is 0 rather than none. A share is filled only up to demand, so
    /// it names no resource that the queue does not want.
    pub(super) fn has_share(&self) -> bool {
        self.report.as_ref().is_some_and(|queue| {
            queue.path.depth() == 0 || queue.settings.weight.is_some_and(|weight| weight > 0)
        })
    }

    fn named_by_flavor(&self) -> impl Iterator<Item = (&Arc<str>, &ResourceName)> {
        let used = self.used_by_flavor.iter();
        let used = used.flat_map(|(flavor, used)| used.iter().map(move |(name, _)| (flavor, name)));
        let terms = self.report.iter().flat_map(|report| {
            report.flavors.iter().flat_map(|flavor| {
                let settings = report.settings.flavors.get(&*flavor.name).into_iter();
                let set = settings.flat_map(|settings| settings.guaranteed.iter().chain(settings.max.iter()));
                let entitled = flavor.entitled.iter().filter(|(_, units)| *units > 0);
                set.chain(entitled).map(|(name, _)| (&flavor.name, name))
            })
        });
        used.chain(terms)
    }

    fn named(&self) -> impl Iterator<Item = &ResourceName> {
        let settings = self.report.iter().flat_map(|report| {
            let settings = &report.settings;
            let promised = settings.guaranteed.iter().chain(settings.reserved.iter());
            promised.chain(settings.max.iter()).chain(report.entitled.iter())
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
                used_by_flavor: report
                    .flavors
                    .iter()
                    .map(|flavor| (Arc::clone(&flavor.name), flavor.used.clone()))
                    .collect(),
                flavor_resources: Vec::new(),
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
        for (flavor, used) in &row.used_by_flavor {
            *rest.used_by_flavor.entry(Arc::clone(flavor)).or_default() += used;
        }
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
    let by_flavor = rows.iter().flat_map(Row::named_by_flavor).map(|(_, name)| name);
    let named: BTreeSet<_> = rows.iter().flat_map(Row::named).chain(by_flavor).collect();
    let lingering = former.values().flat_map(|last_seen| last_seen.resources.keys());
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
