//! A trace as manifests, replayed as `bayplan simulate --replay` does.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bayplan_config::{Config, Source};
use bayplan_sim::{PodPhase, Report, Simulation};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::trace::{GPUS_PER_NODE, Job, Trace};
use crate::harness;

const GPU: &str = "nvidia.com/gpu";
/// When the first job arrives. Any time would do.
const FIRST_ARRIVAL: Timestamp = Timestamp::constant(1_767_225_600, 0);

/// Each job's start under the native configuration `config`, in seconds.
pub(super) fn starts(trace: &Trace, is_declared: bool, config: &str) -> Result<Vec<f64>> {
    let jobs = trace.jobs.iter().enumerate().map(|(number, job)| manifest(number, job, is_declared));
    audited_starts(&trace.jobs, &replay(&trace.name, (0..trace.nodes).map(node).chain(jobs), config)?)
}

pub(super) fn replay(name: &str, objects: impl Iterator<Item = Value>, config: &str) -> Result<Report> {
    let registry = harness::registry();
    let config = Config::from_sources(&[Source::new("the configuration", config)], &registry)?.config;
    let mut simulation = Simulation::new(&registry, config.settings())?;
    let items: Vec<_> = objects.map(|item| item.to_string()).collect();
    let list = format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{}]}}"#, items.join(","));
    simulation.read(name, list.as_bytes())?;
    Ok(simulation.replay()?)
}

pub(super) fn node(number: usize) -> Value {
    let name = format!("n{number}");
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {"capacity": {"cpu": 96, "memory": "1Ti", GPU: GPUS_PER_NODE}},
    })
}

/// Its pods take CPU and memory in proportion to their GPUs, and a little less than a node has for each.
pub(super) fn manifest(number: usize, job: &Job, is_declared: bool) -> Value {
    let mut annotations = json!({"bayplan.io/runtime": format!("{}s", job.runtime)});
    if is_declared {
        annotations["bayplan.io/max-runtime"] = format!("{}s", job.declared).into();
    }
    if job.pods > 1 {
        annotations["bayplan.io/min-members"] = job.pods.to_string().into();
    }
    let gpus = job.gpus_per_pod;
    let limits = json!({"cpu": 10 * gpus, "memory": format!("{}Gi", 100 * gpus), GPU: gpus});
    let created = FIRST_ARRIVAL + Duration::from_secs(job.arrival);
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": format!("j{number}"), "creationTimestamp": created.to_string()},
        "spec": {"parallelism": job.pods, "completions": job.pods, "template": {
            "metadata": {"annotations": annotations},
            "spec": {"restartPolicy": "Never", "containers": [{"name": "main", "resources": {"limits": limits}}]},
        }},
    })
}

/// Short waits count only if every job ran, each gang started together and no node was overfilled.
pub(super) fn audited_starts(jobs: &[Job], report: &Report) -> Result<Vec<f64>> {
    let mut starts = vec![None; jobs.len()];
    // By how much the GPUs in use change, by node and time.
    let mut changes = BTreeMap::<_, i64>::new();
    for pod in &report.pods {
        let number = pod.workload.as_ref().and_then(|workload| workload.strip_prefix("Job/j")?.parse().ok());
        let number: usize =
            number.filter(|number| *number < jobs.len()).context("a pod belongs to no job")?;
        let (PodPhase::Succeeded, Some(node), Some(start), Some(end)) =
            (pod.phase, &pod.node, pod.start, pod.end)
        else {
            bail!(
                "the pod {} never finished: {}",
                pod.name,
                pod.message.as_deref().unwrap_or("no reason given")
            );
        };
        ensure!(
            *starts[number].get_or_insert(start) == start,
            "the pods of j{number} did not start together"
        );
        let gpus = i64::from(jobs[number].gpus_per_pod);
        *changes.entry((node, start)).or_default() += gpus;
        *changes.entry((node, end)).or_default() -= gpus;
    }
    // Each node's changes add up to zero, so one sum serves all.
    let mut in_use = 0;
    for ((node, time), change) in changes {
        in_use += change;
        ensure!(in_use <= GPUS_PER_NODE.into(), "the node {node} was overfilled after {time:?}");
    }
    starts
        .into_iter()
        .map(|start| Some(start?.as_secs_f64()))
        .collect::<Option<_>>()
        .context("a job had no pods")
}
