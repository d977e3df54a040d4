//! The metrics. One that means what kube-scheduler's does has that one's name.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Instant, SystemTime};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::monitor::{CACHED, PENDING, RESULTS};
use crate::{Monitor, queues};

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
        self.batch(&mut out)?;
        self.gauges(&mut out)?;
        self.reloads(&mut out)?;
        self.health(&mut out)?;
        queues::encode(&self.0.cluster, &self.0.known_resources, &mut out)?;
        self.0.census.get(&self.0.cluster, Instant::now()).encode(&mut out)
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
        for (profile, counts) in self.0.attempts.iter() {
            for ((_, result), count) in RESULTS.into_iter().zip(counts) {
                family
                    .encode_family(&[("profile", profile.as_str()), ("result", result)])?
                    .encode_counter::<NoLabelSet, _, u64>(&count.load(Relaxed), None)?;
            }
        }
        Ok(())
    }

    fn batch(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let help = "The evictions that were ordered, by cause.";
        let mut family = out.encode_descriptor("bayplan_evictions", help, None, MetricType::Counter)?;
        for (cause, count) in self.0.evictions.iter() {
            family
                .encode_family(&[("cause", cause.as_str())])?
                .encode_counter::<NoLabelSet, _, u64>(&count.load(Relaxed), None)?;
        }
        gauge(out, "bayplan_reservations", "The pods and gangs for which room is reserved.")?
            .encode_gauge(&count(self.0.reservations.load(Relaxed)))?;
        gauge(
            out,
            "bayplan_waiting_gangs",
            "The gangs that have waiting members and are below their minimum.",
        )?
        .encode_gauge(&count(self.0.waiting_gangs.load(Relaxed)))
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
            let mut family = gauge(out, name, help)?;
            for ((kind, _), value) in readings.iter().zip(values) {
                family.encode_family(&[(label, *kind)])?.encode_gauge(&count(value.load(Relaxed)))?;
            }
        }
        let help = "1 while this process decides; 0 on a standby and while a list is read.";
        gauge(out, "bayplan_deciding", help)?.encode_gauge(&i64::from(self.0.is_deciding.load(Relaxed)))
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
        gauge(out, "bayplan_config_last_reload_successful", help)?
            .encode_gauge(&i64::from(self.0.is_last_reload_ok.load(Relaxed)))
    }

    fn health(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        gauge(
            out,
            "bayplan_warnings",
            "The logged warnings about selectors, queues and health that still stand.",
        )?
        .encode_gauge(&count(self.0.warnings.load(Relaxed)))?;
        let Some(health) = self.0.cluster.health() else { return Ok(()) };
        gauge(
            out,
            "bayplan_health_check_successful",
            "0 if the last recount differed from the running totals.",
        )?
        .encode_gauge(&i64::from(health.problems.is_empty()))?;
        gauge(out, "bayplan_health_check_timestamp_seconds", "When the last recount was made.")?.encode_gauge(
            &health.checked.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
        )
    }
}

/// Begins a gauge, or a family of them.
pub(crate) fn gauge<'a>(
    out: &'a mut DescriptorEncoder<'_>,
    name: &'a str,
    help: &str,
) -> Result<MetricEncoder<'a>, fmt::Error> {
    out.encode_descriptor(name, help, None, MetricType::Gauge)
}

/// A count as a gauge's value.
pub(crate) fn count(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
