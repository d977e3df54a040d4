//! The metrics of queues on the nodes of each flavor.

use std::fmt;

use bayplan_objects::FlavorSettings;
use bayplan_resources::ResourceName;

use super::page::Page;
use super::queue_labels;
use super::queue_table::{QueueTable, Row};

/// A queue's figure for one flavor and resource, if it has one.
type Reading = fn(&Row, &str, &ResourceName) -> Option<u128>;

const BY_FLAVOR: [(&str, &str, Reading); 4] = [
    (
        "bayplan_queue_flavor_used",
        "What counts toward a queue's share on the nodes of a flavor, in cores, bytes or units.",
        |row, flavor, name| Some(row.used_by_flavor.get(flavor)?.get(name)),
    ),
    (
        "bayplan_queue_flavor_entitled",
        "What a queue is entitled to now on the nodes of a flavor, in cores, bytes or units.",
        |row, flavor, name| {
            let report = row.report.as_ref()?.flavors.iter().find(|report| *report.name == *flavor)?;
            report.entitled.get(name).or(row.has_share().then_some(0))
        },
    ),
    (
        "bayplan_queue_flavor_guaranteed",
        "What a queue is guaranteed on the nodes of a flavor, in cores, bytes or units.",
        |row, flavor, name| Some(settings(row, flavor)?.guaranteed.get(name)).filter(|units| *units > 0),
    ),
    (
        "bayplan_queue_flavor_max",
        "The most that a queue may have on the nodes of a flavor, in cores, bytes or units.",
        |row, flavor, name| settings(row, flavor)?.max.get(name),
    ),
];

pub(super) fn encode(queue_table: &QueueTable, page: &mut Page<'_>) -> fmt::Result {
    for (metric, help, read) in BY_FLAVOR {
        let series = queue_table.rows.iter().flat_map(|row| {
            let [partition, queue] = queue_labels(row.key.as_ref());
            row.flavor_resources.iter().filter_map(move |(flavor, name)| {
                let labels = [partition, queue, ("flavor", &**flavor), ("resource", name.as_str())];
                Some((labels, name.to_base_units(read(row, flavor, name)?)))
            })
        });
        page.gauges(metric, help, series)?;
    }
    Ok(())
}

fn settings<'a>(row: &'a Row, flavor: &str) -> Option<&'a FlavorSettings> {
    row.report.as_ref()?.settings.flavors.get(flavor)
}
