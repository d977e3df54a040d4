//! YuniKorn's metrics of queues, applications and nodes. They have no label for the partition, so those add up.

use std::collections::BTreeMap;
use std::fmt;

use bayplan_objects::{Partition, QueueOrigin, QueueReport};
use bayplan_resources::ResourceName;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use super::page::Page;
use super::queue_table::MOST_QUEUES;
use super::{Format, encode};
use crate::yunikorn::resource_name;
use crate::{Monitor, View};

const RANGES: [&str; 10] = [
    "[0,10%]",
    "(10%,20%]",
    "(20%,30%]",
    "(30%,40%]",
    "(40%,50%]",
    "(50%,60%]",
    "(60%,70%]",
    "(70%,80%]",
    "(80%,90%]",
    "(90%,100%]",
];
const LIVE_STATES: [&str; 6] = ["new", "accepted", "running", "resuming", "completing", "failing"];
/// Anybody can make up a resource.
const MOST_RESOURCES: usize = 32;

type Series = BTreeMap<Vec<(&'static str, String)>, u64>;

/// The series of each metric. One whose name is among [`COUNTERS`] is a counter, and any other a gauge.
#[derive(Debug, Default)]
struct Families(BTreeMap<String, Series>);

const COUNTERS: [&str; 3] = [
    "queue_app_total",
    "scheduler_container_allocation_attempt_total",
    "scheduler_application_submission_total",
];

impl Monitor {
    pub(crate) fn yunikorn_metrics(&self, view: &View) -> String {
        let mut families = Families::default();
        for partition in self.cluster.partitions() {
            families.add_partition(&partition, view);
        }
        for (entry, load) in view.loaded_nodes() {
            let state = if entry.node.ready && !entry.node.unschedulable { "active" } else { "draining" };
            families.add("scheduler_node", &[("state", state)], 1);
            for (name, units) in entry.node.allocatable.iter().take(MOST_RESOURCES) {
                let range = RANGES[load.tenth(name, units)];
                families.add(
                    &format!("scheduler_{}_node_usage_total", resource_name(name)),
                    &[("range", range)],
                    1,
                );
            }
        }
        // The encoder would add `_total` to the name of such a counter.
        encode(families, Format::Prometheus).replace("_queue_container gauge\n", "_queue_container counter\n")
    }
}

impl Families {
    fn add(&mut self, name: &str, labels: &[(&'static str, &str)], value: impl TryInto<u64>) {
        let name =
            name.replace(|character: char| !character.is_ascii_alphanumeric() && character != ':', "_");
        let labels = labels.iter().map(|(key, value)| (*key, (*value).to_owned())).collect();
        let sum = self.0.entry(name).or_default().entry(labels).or_default();
        *sum = sum.saturating_add(value.try_into().unwrap_or(u64::MAX)).min(i64::MAX.cast_unsigned());
    }

    fn add_partition(&mut self, partition: &Partition, view: &View) {
        let (mut queues, preempting) = (partition.queue_tree(), view.preempting());
        queues.sort_by_key(|queue| (queue.origin != QueueOrigin::Configured, queue.path.depth()));
        queues.truncate(MOST_QUEUES);
        let (mut states, live) = (BTreeMap::<_, u64>::new(), partition.applications());
        for application in &live {
            let state = application.state().to_string().to_ascii_lowercase();
            self.add("scheduler_application_total", &[("state", &state)], 1);
            *states.entry((application.queue().path(), state)).or_default() += 1;
        }
        let name = partition.name().as_str().into();
        for queue in &queues {
            for state in LIVE_STATES {
                let count = states.get(&(&queue.path, state.to_owned())).copied().unwrap_or(0);
                self.add("queue_app", &[("queue", queue.path.as_str()), ("state", state)], count);
            }
            let leaving = preempting.get(&(&name, &queue.path)).cloned().unwrap_or_default();
            self.add_queue(queue, &|resource| leaving.get(resource));
        }
        let Some(root) = queues.first().map(|root| root.counters) else { return };
        for (state, count) in [("allocated", root.allocated), ("released", root.released)] {
            self.add("scheduler_container_allocation_attempt_total", &[("state", state)], count);
        }
        for (state, count) in [("completed", root.completed), ("failed", root.failed)] {
            self.add("scheduler_application_total", &[("state", state)], count);
        }
        let accepted = live.len() as u64 + root.completed + root.failed;
        for (result, count) in [("accepted", accepted), ("rejected", root.rejected)] {
            self.add("scheduler_application_submission_total", &[("result", result)], count);
        }
    }

    fn add_queue(&mut self, queue: &QueueReport, preempting: &dyn Fn(&ResourceName) -> u128) {
        let (path, settings, totals, counters) =
            (queue.path.as_str(), &queue.settings, &queue.totals, queue.counters);
        let mut resource = |state, name: &str, units: u128| {
            self.add("queue_resource", &[("queue", path), ("resource", name), ("state", state)], units);
        };
        settings
            .guaranteed
            .iter()
            .for_each(|(name, units)| resource("guaranteed", resource_name(name), units));
        settings.max.iter().for_each(|(name, units)| resource("max", resource_name(name), units));
        settings
            .max_applications
            .into_iter()
            .for_each(|most| resource("maxRunningApps", "apps", most.get().into()));
        let (allocated, pending) = (&totals.allocated.amount, &totals.pending.amount);
        // These are there even at zero, so that a gauge returns to it.
        let mut names = vec![ResourceName::CPU, ResourceName::MEMORY, ResourceName::PODS];
        names.extend(
            allocated.iter().chain(pending.iter()).chain(settings.max.iter()).map(|(name, _)| name.clone()),
        );
        names.sort_unstable();
        names.dedup();
        for name in names.iter().take(MOST_RESOURCES) {
            resource("allocated", resource_name(name), allocated.get(name));
            resource("pending", resource_name(name), pending.get(name));
            resource("preempting", resource_name(name), preempting(name));
        }
        for (state, count) in
            [("completed", counters.completed), ("failed", counters.failed), ("rejected", counters.rejected)]
        {
            self.add("queue_app_total", &[("queue", path), ("state", state)], count);
        }
        for (state, count) in [("allocated", counters.allocated), ("released", counters.released)] {
            self.add(&format!("{path}_queue_container"), &[("state", state)], count);
        }
    }
}

impl Collector for Families {
    fn encode(&self, out: DescriptorEncoder<'_>) -> fmt::Result {
        let (mut page, help) = (Page(out), "As in YuniKorn.");
        self.0.iter().try_for_each(|(name, series)| {
            let (full_name, series) = (format!("yunikorn_{name}"), series.clone());
            if COUNTERS.contains(&name.as_str()) {
                page.counters(&full_name, help, series)
            } else {
                page.gauges(&full_name, help, series)
            }
        })
    }
}
