//! The metrics. One that means what kube-scheduler's does has that one's name.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bayplan_objects::{Totals, Usage};
use bayplan_resources::ResourceName;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::Monitor;
use crate::monitor::{CACHED, PENDING, RESULTS};

impl Monitor {
    /// All metrics, as OpenMetrics text.
    pub fn metrics(self: &Arc<Self>) -> String {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Scrape(Arc::clone(self))));
        let mut text = String::new();
        // Writing to a string does not fail.
        _ = text::encode(&mut text, &registry);
        text
    }
}

#[derive(Debug)]
struct Scrape(Arc<Monitor>);

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        self.histograms(&mut out)?;
        self.attempts(&mut out)?;
        self.gauges(&mut out)?;
        self.reloads(&mut out)?;
        self.queues(&mut out)
    }
}

impl Scrape {
    fn histograms(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        for (name, help, histogram) in [
            (
                "scheduler_scheduling_algorithm_duration_seconds",
                "The time of one pod's whole decision.",
                &self.0.decision_time,
            ),
            ("scheduler_preemption_victims", "The pods evicted by one preemption.", &self.0.victims),
            (
                "bayplan_pod_wait_seconds",
                "The time from first seeing a pod to choosing its node.",
                &self.0.wait_time,
            ),
        ] {
            histogram.encode(out.encode_descriptor(name, help, None, MetricType::Histogram)?)?;
        }
        Ok(())
    }

    fn attempts(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let help = "Attempts to schedule a pod, by how they ended.";
        let mut family =
            out.encode_descriptor("scheduler_schedule_attempts", help, None, MetricType::Counter)?;
        for (profile, counts) in &self.0.attempts {
            for ((_, result), count) in RESULTS.into_iter().zip(counts) {
                family
                    .encode_family(&[("profile", profile.as_str()), ("result", result)])?
                    .encode_counter::<NoLabelSet, _, u64>(&count.load(Relaxed), None)?;
            }
        }
        Ok(())
    }

    fn gauges(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        for (name, help, label, readings, values) in [
            (
                "scheduler_pending_pods",
                "Waiting pods, by how they wait.",
                "queue",
                &PENDING[..],
                &self.0.pending[..],
            ),
            (
                "scheduler_cache_size",
                "The nodes in use and the pods on nodes.",
                "type",
                &CACHED,
                &self.0.cached,
            ),
        ] {
            let mut family = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for ((kind, _), value) in readings.iter().zip(values) {
                let value = i64::try_from(value.load(Relaxed)).unwrap_or(i64::MAX);
                family.encode_family(&[(label, *kind)])?.encode_gauge(&value)?;
            }
        }
        let help = "1 while this process decides; 0 on a standby and while a list is read.";
        out.encode_descriptor("bayplan_deciding", help, None, MetricType::Gauge)?
            .encode_gauge(&i64::from(self.0.is_deciding.load(Relaxed)))
    }

    fn reloads(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let help = "Changes to the configuration files, by what became of them.";
        let mut family = out.encode_descriptor("bayplan_config_reloads", help, None, MetricType::Counter)?;
        for (result, count) in [("applied", &self.0.applied_reloads), ("refused", &self.0.refused_reloads)] {
            family
                .encode_family(&[("result", result)])?
                .encode_counter::<NoLabelSet, _, u64>(&count.load(Relaxed), None)?;
        }
        let help = "0 while the configuration files are refused, and an earlier version is in force.";
        out.encode_descriptor("bayplan_config_last_reload_successful", help, None, MetricType::Gauge)?
            .encode_gauge(&i64::from(self.0.is_last_reload_ok.load(Relaxed)))
    }

    fn queues(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let mut queues = Vec::new();
        for partition in self.0.cluster.partitions() {
            let tree = partition.queue_tree().into_iter();
            queues.extend(
                tree.map(|queue| (partition.name().to_string(), queue.path.to_string(), queue.totals)),
            );
        }
        let allocated: fn(&Totals) -> &Usage = |totals| &totals.allocated;
        for (name, help, part) in [
            (
                "bayplan_queue_allocated",
                "What a queue's placed pods request, in cores, bytes or units.",
                allocated,
            ),
            (
                "bayplan_queue_pending",
                "What a queue's waiting pods request, in cores, bytes or units.",
                |totals| &totals.pending,
            ),
        ] {
            let mut family = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (partition, queue, totals) in &queues {
                for (resource, value) in samples(part(totals)) {
                    family
                        .encode_family(&[
                            ("partition", &**partition),
                            ("queue", queue),
                            ("resource", resource),
                        ])?
                        .encode_gauge(&value)?;
                }
            }
        }
        Ok(())
    }
}

/// The number of pods, which is there even when it is zero, and each resource that they request.
#[expect(clippy::cast_precision_loss, reason = "Prometheus keeps every sample as a float")]
fn samples(usage: &Usage) -> impl Iterator<Item = (&str, f64)> {
    let requested = (usage.amount.iter().filter(|(name, _)| **name != ResourceName::PODS))
        .map(|(name, units)| (name.as_str(), name.to_base_units(units)));
    std::iter::once(("pods", usage.pods as f64)).chain(requested)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use bayplan_objects::{Cluster, Pod};

    use super::*;

    #[test]
    fn a_queues_gauges_follow_its_pods_and_keep_a_strange_name_in_its_label() {
        let (cluster, now) = (Arc::new(Cluster::new()), SystemTime::UNIX_EPOCH);
        let monitor = Arc::new(Monitor::new(Arc::clone(&cluster), ["a\"b\n".into()]));
        let partition = cluster.default_partition();
        let application = partition.application(&"team".parse().unwrap(), &"job".into(), now).unwrap();
        let size = Arc::new("cpu=1500m".parse().unwrap());
        let pod =
            partition.add_pending(&application, Pod { key: "p".into(), size, priority: 0, created: now });

        let series = r#"bayplan_queue_pending{partition="default",queue="root.team",resource="#;
        assert!(monitor.metrics().contains(&format!("{series}\"cpu\"}} 1.5\n")), "{}", monitor.metrics());
        partition.release(&pod.unwrap(), now);
        assert!(monitor.metrics().contains(&format!("{series}\"pods\"}} 0.0\n")), "{}", monitor.metrics());
        assert!(monitor.metrics().contains(r#"_total{profile="a\"b\n",result="error"} 0"#));
    }
}
