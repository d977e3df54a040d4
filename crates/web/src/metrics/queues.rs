//! The metrics of queues, and of the capacity that they share.

use std::fmt;

use bayplan_resources::ResourceName;

use super::page::Page;
use super::queue_labels;
use super::queue_table::{QueueTable, Row};

/// A queue's figure for one resource, if it has one.
type Reading = fn(&Row, &ResourceName) -> Option<u128>;

const BY_QUEUE: [(&str, &str, Reading); 6] = [
    (
        "bayplan_queue_allocated",
        "What a queue's placed pods request, in cores, bytes or units.",
        |row, name| Some(row.allocated.get(name)),
    ),
    (
        "bayplan_queue_pending",
        "What a queue's waiting pods request, in cores, bytes or units.",
        |row, name| Some(row.pending.get(name)),
    ),
    ("bayplan_queue_entitled", "What a queue is entitled to now, in cores, bytes or units.", entitled),
    ("bayplan_queue_guaranteed", "What a queue is guaranteed, in cores, bytes or units.", |row, name| {
        Some(row.report.as_ref()?.settings.guaranteed.get(name)).filter(|units| *units > 0)
    }),
    (
        "bayplan_queue_reserved",
        "What a queue is guaranteed and never lends, in cores, bytes or units.",
        |row, name| Some(row.report.as_ref()?.settings.reserved.get(name)).filter(|units| *units > 0),
    ),
    ("bayplan_queue_max", "The most that a queue may have, in cores, bytes or units.", |row, name| {
        row.report.as_ref()?.settings.max.get(name)
    }),
];

/// These are read from a partition's root.
const BY_PARTITION: [(&str, &str, Reading); 2] = [
    (
        "bayplan_partition_usable",
        "The capacity that a partition's queues share, in cores, bytes or units.",
        entitled,
    ),
    (
        "bayplan_partition_held",
        "The room that stands idle because it is held for waiting work, in cores, bytes or units.",
        |root, name| Some(root.held.get(name)),
    ),
];

pub(super) fn encode(queue_table: &QueueTable, page: &mut Page<'_>) -> fmt::Result {
    let queues = queue_table.rows.iter().map(|row| (queue_labels(row.key.as_ref()), row));
    for (metric, help, read) in BY_QUEUE {
        let series = queues.clone().flat_map(|([partition, queue], row)| {
            readings(row, read).map(move |(resource, value)| ([partition, queue, resource], value))
        });
        page.gauges(metric, help, series)?;
    }
    page.gauges(
        "bayplan_queue_running_applications",
        "The applications in and below a queue that have a pod on a node.",
        queues.clone().map(|(labels, row)| (labels, row.running_applications)),
    )?;
    page.gauges(
        "bayplan_queue_oldest_pending_seconds",
        "The age of the oldest waiting pod in and below a queue; 0 if none waits.",
        queues.map(|(labels, row)| {
            let age = row.oldest_pending.and_then(|created| queue_table.now.duration_since(created).ok());
            (labels, age.unwrap_or_default().as_secs_f64())
        }),
    )?;
    for (metric, help, read) in BY_PARTITION {
        let series = queue_table.roots().flat_map(|(partition, root)| {
            readings(root, read)
                .map(|(resource, value)| ([("partition", partition.as_str()), resource], value))
        });
        page.gauges(metric, help, series)?;
    }
    Ok(())
}

fn readings(row: &Row, read: Reading) -> impl Iterator<Item = ((&str, &str), f64)> {
    let reading =
        move |name| Some((("resource", ResourceName::as_str(name)), name.to_base_units(read(row, name)?)));
    row.resources.iter().filter_map(reading)
}

fn entitled(row: &Row, name: &ResourceName) -> Option<u128> {
    row.report.as_ref()?.entitled.get(name).or(row.has_share().then_some(0))
}
