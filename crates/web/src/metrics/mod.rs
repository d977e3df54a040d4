//! One scrape, from the monitor's counts and the shared objects to text.

mod cluster_counts;
mod daemon;
mod decisions;
mod family;
mod flavors;
mod format;
mod histogram;
mod page;
mod queue_table;
mod queues;
mod recent_max;
mod state;
mod yunikorn;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bayplan_objects::{Meter, PayerUsage};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::registry::Registry;

pub(crate) use self::cluster_counts::CountsCache;
pub(crate) use self::decisions::Decisions;
pub use self::format::Format;
use self::page::{Page, flag};
use self::queue_table::QueueKey;
pub(crate) use self::queue_table::Shown;
pub(crate) use self::recent_max::RecentMax;
use crate::{Monitor, Role};

/// The label value that stands for all those past a limit. Nothing in a cluster has this name.
const OTHER: &str = "@other@";
/// For how long a series stays after the last sign of life.
const LINGER: Duration = Meter::LINGER;

impl Monitor {
    /// All metrics, as text.
    pub fn metrics(self: &Arc<Self>, format: Format) -> String {
        encode(Scrape(Arc::clone(self)), format)
    }
}

fn encode(collector: impl Collector, format: Format) -> String {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(collector));
    let mut text = String::new();
    // Writing to a string does not fail.
    _ = text::encode(&mut text, &registry);
    match format {
        Format::OpenMetrics => text,
        Format::Prometheus => format::to_classic(&text),
    }
}

/// The kinds of label in which some values have been folded into [`OTHER`].
#[derive(Clone, Copy)]
struct Overflow {
    queues: bool,
    resources: bool,
}

#[derive(Debug)]
struct Scrape(Arc<Monitor>);

impl Collector for Scrape {
    fn encode(&self, out: DescriptorEncoder<'_>) -> fmt::Result {
        let (monitor, page) = (&*self.0, &mut Page(out));
        let cluster_counts = monitor.cluster_counts.get(&monitor.cluster, Instant::now());
        let queue_table = monitor.shown.queue_table(&monitor.cluster, &cluster_counts);
        // Every replica sees the same pods, and one that has lost its lease may not have noticed yet.
        let role = monitor.link.role();
        let readings = if role == Role::Leader { monitor.cluster.meter().read() } else { Vec::new() };
        let mut overflow = queue_table.overflow;

        daemon::encode(monitor, page)?;
        state::encode(&monitor.stats(), role, page)?;
        monitor.decisions.encode(&queue_table, &mut overflow, page)?;
        // A standby gives no pod a queue, and its capacity would count twice in a sum over replicas.
        if role != Role::Standby {
            queues::encode(&queue_table, page)?;
            flavors::encode(&queue_table, page)?;
            cluster_counts.encode(&queue_table, page)?;
        }
        chargeback(&readings, page)?;
        page.counters(
            "bayplan_shadow_comparisons_total",
            "The other scheduler's decisions, by how far a shadow agrees with them.",
            monitor.findings.totals().into_iter().map(|(outcome, count)| ([("outcome", outcome)], count)),
        )?;
        let payers = readings.iter().any(|reading| reading.payer.is_none());
        page.gauges(
            "bayplan_label_overflow",
            "1 while there are too many values of a kind of label to show each by itself.",
            [("queue", overflow.queues), ("resource", overflow.resources), ("chargeback", payers)]
                .map(|(family, is_full)| ([("family", family)], flag(is_full))),
        )
    }
}

fn chargeback(readings: &[PayerUsage], page: &mut Page<'_>) -> fmt::Result {
    let series = readings.iter().flat_map(|reading| {
        let [partition, queue, namespace, node_label] = reading.payer.as_ref().map_or([OTHER; 4], |payer| {
            let node_label = payer.node_label.as_deref().unwrap_or_default();
            [payer.partition.as_str(), payer.queue.as_str(), &payer.namespace, node_label]
        });
        reading.seconds.iter().map(move |(resource, seconds)| {
            let labels = [
                ("partition", partition),
                ("queue", queue),
                ("namespace", namespace),
                ("node_label", node_label),
                ("resource", resource.as_str()),
            ];
            (labels, *seconds)
        })
    });
    let help = "What bound pods request, in cores, bytes or units, times how long they have had it.";
    page.counters("bayplan_resource_seconds_total", help, series)
}

fn queue_labels(key: Option<&QueueKey>) -> [(&str, &str); 2] {
    let (partition, queue) =
        key.map_or((OTHER, OTHER), |(partition, path)| (partition.as_str(), path.as_str()));
    [("partition", partition), ("queue", queue)]
}
