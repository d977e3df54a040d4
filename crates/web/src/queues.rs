//! The metrics of queues, and of the capacity that they share.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bayplan_locking::{Mutex, Token, rank};
use bayplan_objects::{Cluster, Partition, PartitionName, QueuePath, QueueReport, Usage};
use bayplan_resources::{Amount, ResourceName};
use prometheus_client::encoding::DescriptorEncoder;

use crate::metrics::{count, gauge};

/// The resources that each queue had series for at the last scrape. An amount drops a resource as it reaches
/// zero, so without this a gauge would vanish where it should return to 0.
#[derive(Debug, Default)]
pub(crate) struct KnownResources(
    Mutex<rank::Leaf, BTreeMap<(PartitionName, QueuePath), BTreeSet<ResourceName>>>,
);

struct Queue {
    partition: PartitionName,
    report: QueueReport,
    /// The partition's idle held room, if this is its root.
    held: Amount,
    resources: BTreeSet<ResourceName>,
}

/// A queue's figure for one resource, if it has one.
type Reading = fn(&QueueReport, &ResourceName) -> Option<u128>;

const BY_RESOURCE: [(&str, &str, Reading); 5] = [
    (
        "bayplan_queue_allocated",
        "What a queue's placed pods request, in cores, bytes or units.",
        |queue, name| Some(requested(&queue.totals.allocated, name)),
    ),
    (
        "bayplan_queue_pending",
        "What a queue's waiting pods request, in cores, bytes or units.",
        |queue, name| Some(requested(&queue.totals.pending, name)),
    ),
    (
        "bayplan_queue_entitled",
        "What a queue is entitled to now, in cores, bytes or units.",
        |queue, name| {
            // A share is filled only up to demand, so it names no resource that the queue does not want.
            let has_share = is_root(queue) || queue.settings.weight.is_some_and(|weight| weight > 0);
            queue.entitled.get(name).or(has_share.then_some(0))
        },
    ),
    ("bayplan_queue_guaranteed", "What a queue is guaranteed, in cores, bytes or units.", |queue, name| {
        Some(queue.settings.guaranteed.get(name)).filter(|units| *units > 0)
    }),
    ("bayplan_queue_max", "The most that a queue may have, in cores, bytes or units.", |queue, name| {
        queue.settings.max.get(name)
    }),
];

/// A partition's figure for one resource, from its root.
type RootReading = fn(&Queue, &ResourceName) -> u128;

const BY_PARTITION: [(&str, &str, RootReading); 2] = [
    (
        "bayplan_partition_usable",
        "The capacity that a partition's queues share, in cores, bytes or units.",
        |root, name| root.report.entitled.get(name).unwrap_or(0),
    ),
    (
        "bayplan_partition_held",
        "The room that stands idle because it is held for waiting work, in cores, bytes or units.",
        |root, name| root.held.get(name),
    ),
];

pub(crate) fn encode(
    cluster: &Cluster,
    known: &KnownResources,
    out: &mut DescriptorEncoder<'_>,
) -> fmt::Result {
    let mut queues = Vec::new();
    for partition in cluster.partitions() {
        queues.extend(partition.queue_tree().into_iter().map(|report| Queue::new(&partition, report)));
    }
    known.recall(&mut queues);

    for (metric, help, read) in BY_RESOURCE {
        let mut family = gauge(out, metric, help)?;
        for queue in &queues {
            let [partition, path] = queue.labels();
            for name in &queue.resources {
                if let Some(units) = read(&queue.report, name) {
                    family
                        .encode_family(&[partition, path, ("resource", name.as_str())])?
                        .encode_gauge(&name.to_base_units(units))?;
                }
            }
        }
    }

    let help = "The applications in and below a queue that have a pod on a node.";
    let mut family = gauge(out, "bayplan_queue_running_applications", help)?;
    for queue in &queues {
        family.encode_family(&queue.labels())?.encode_gauge(&count(queue.report.running_applications))?;
    }

    for (metric, help, read) in BY_PARTITION {
        let mut family = gauge(out, metric, help)?;
        for root in queues.iter().filter(|queue| is_root(&queue.report)) {
            for name in &root.resources {
                family
                    .encode_family(&[("partition", root.partition.as_str()), ("resource", name.as_str())])?
                    .encode_gauge(&name.to_base_units(read(root, name)))?;
            }
        }
    }
    Ok(())
}

impl Queue {
    fn new(partition: &Partition, report: QueueReport) -> Self {
        let held = if is_root(&report) { partition.held() } else { Amount::new() };
        let QueueReport { totals, settings, entitled, .. } = &report;
        let amounts = [&totals.allocated.amount, &totals.pending.amount, &settings.guaranteed, &held];
        let named = amounts.into_iter().flat_map(Amount::iter);
        let named = named.chain(settings.max.iter()).chain(entitled.iter());
        let resources = named.map(|(name, _)| name.clone()).chain([ResourceName::PODS]).collect();
        Self { partition: partition.name().clone(), report, held, resources }
    }

    fn labels(&self) -> [(&str, &str); 2] {
        [("partition", self.partition.as_str()), ("queue", self.report.path.as_str())]
    }
}

impl KnownResources {
    /// Gives each queue the resources that it had before, and forgets the queues that are gone.
    fn recall(&self, queues: &mut [Queue]) {
        let mut token = Token::root();
        let mut known = self.0.lock(&mut token);
        let mut former = std::mem::take(&mut *known);
        for queue in queues {
            let key = (queue.partition.clone(), queue.report.path.clone());
            queue.resources.extend(former.remove(&key).unwrap_or_default());
            known.insert(key, queue.resources.clone());
        }
    }
}

fn is_root(queue: &QueueReport) -> bool {
    queue.path.depth() == 0
}

fn requested(usage: &Usage, name: &ResourceName) -> u128 {
    if *name == ResourceName::PODS { usage.pods as u128 } else { usage.amount.get(name) }
}
