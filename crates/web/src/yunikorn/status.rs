//! The scheduler as a whole: partitions, history, health, and all at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use bayplan_objects::{Partition, PartitionState};
use bayplan_scheduler::Sample;
use serde::Serialize;
use serde_json::Value;

use super::applications::Application;
use super::config::{Rule, document, rules};
use super::nodes::Node;
use super::queues::{Queue, whole};
use super::wire::{Quantities, answers, nanos, percentages};
use crate::rest::{Answer, Asked, Problem, Reply, Rest};
use crate::{Format, Monitor, View};

pub(super) const CLUSTER_ID: &str = "mycluster";
const MOST_MINUTES: usize = 1440;

answers! {
    struct Cluster {
        partition: String,
        cluster_name: &'static str;
        start_time: u64,
        rm_build_information: Vec<BTreeMap<&'static str, &'static str>>,
    }

    struct PartitionInfo {
        cluster_id: &'static str,
        name: String,
        capacity: Capacity,
        node_sorting_policy: BTreeMap<&'static str, &'static str>,
        preemption_enabled: bool,
        quota_preemption_enabled: bool;
        total_nodes: usize,
        applications: BTreeMap<String, usize>,
        total_containers: usize,
        state: &'static str,
        last_state_transition_time: u64,
    }

    struct Capacity {
        ;
        capacity: Quantities<'static>,
        used_capacity: Quantities<'static>,
        utilization: Quantities<'static>,
    }

    struct Minute {
        ;
        timestamp: u64,
        total_applications: String,
        total_containers: String,
    }

    struct Everything<'a> {
        ;
        timestamp: u64,
        partitions: Vec<PartitionInfo>,
        applications: Vec<Application<'a>>,
        app_history: Vec<Minute>,
        nodes: Vec<PartitionNodes<'a>>,
        cluster_info: Vec<Cluster>,
        container_history: Vec<Minute>,
        queues: Vec<Queue>,
        config: Option<Value>,
        placement_rules: Vec<PartitionRules<'a>>,
    }

    struct PartitionNodes<'a> {
        partition_name: &'a str;
        nodes_info: Vec<Node<'a>>,
    }

    struct PartitionRules<'a> {
        partition: &'a str;
        rules: Vec<Rule>,
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Health {
    healthy: bool,
    health_checks: Vec<Check>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Check {
    name: &'static str,
    succeeded: bool,
    description: &'static str,
    diagnosis_message: String,
}

pub(super) fn node_sorting(view: &View) -> &'static str {
    let packs = view.survey.profiles.first().is_some_and(|profile| {
        let strategy =
            profile.arguments.get("NodeResourcesFit").map(|arguments| &arguments["scoringStrategy"]["type"]);
        strategy.is_some_and(|kind| kind == "MostAllocated")
            || profile.arguments.get("NodeUsage").is_some_and(|arguments| arguments["prefer"] == "MostUsed")
            || profile.multi_point.enabled.iter().any(|plugin| plugin.name == "GpuPacking")
    });
    if packs { "binpacking" } else { "fair" }
}

fn cluster(monitor: &Monitor, partition: &Partition) -> Cluster {
    Cluster {
        partition: partition.name().to_string(),
        cluster_name: "kubernetes",
        start_time: nanos(monitor.start_time),
        rm_build_information: vec![
            [("rmId", CLUSTER_ID), ("buildVersion", concat!("bayplan ", env!("CARGO_PKG_VERSION")))].into(),
        ],
    }
}

fn partition(monitor: &Monitor, view: &View, partition: &Partition) -> PartitionInfo {
    let (nodes, used, live) =
        (partition.node_totals(), partition.root().totals().allocated, partition.applications());
    let mut applications = BTreeMap::from([("total".to_owned(), live.len())]);
    for application in &live {
        *applications.entry(application.state().to_string()).or_default() += 1;
    }
    let settings = view.survey.partitions.iter().find(|settings| settings.name == partition.name().as_str());
    PartitionInfo {
        cluster_id: CLUSTER_ID,
        name: partition.name().to_string(),
        capacity: Capacity {
            utilization: percentages(&used.amount, &nodes.capacity),
            capacity: nodes.capacity.into(),
            used_capacity: used.amount.into(),
        },
        node_sorting_policy: [("type", node_sorting(view))].into(),
        preemption_enabled: settings.is_some_and(|settings| settings.preemption.reclaim),
        quota_preemption_enabled: partition
            .queue_tree()
            .iter()
            .any(|queue| queue.settings.quota_preemption_delay.is_some()),
        total_nodes: nodes.present,
        applications,
        total_containers: used.pods,
        state: if partition.state() == PartitionState::Active { "Active" } else { "Draining" },
        last_state_transition_time: nanos(monitor.start_time),
    }
}

/// At most one sample a minute.
fn history(rest: &Rest, show: fn(&Sample) -> Minute) -> Result<Vec<Minute>, Problem> {
    let mut samples = rest.desk()?.journal().samples();
    samples.dedup_by_key(|sample| u128::from(nanos(sample.time)) / Duration::from_mins(1).as_nanos());
    let latest = samples.iter().skip(samples.len().saturating_sub(MOST_MINUTES));
    Ok(latest.map(|sample| Minute { timestamp: nanos(sample.time), ..show(sample) }).collect())
}

fn applications(sample: &Sample) -> Minute {
    Minute { total_applications: sample.applications.to_string(), ..Minute::default() }
}

fn containers(sample: &Sample) -> Minute {
    Minute {
        total_containers: sample
            .partitions
            .iter()
            .map(|partition| partition.running)
            .sum::<usize>()
            .to_string(),
        ..Minute::default()
    }
}

pub(super) async fn clusters(asked: Asked) -> Answer {
    asked
        .plain(|Rest { monitor, .. }| {
            Reply::json(
                &monitor
                    .cluster
                    .partitions()
                    .iter()
                    .map(|partition| cluster(monitor, partition))
                    .collect::<Vec<_>>(),
            )
        })
        .await
}

pub(super) async fn partitions(asked: Asked) -> Answer {
    let monitor = Arc::clone(&asked.rest.monitor);
    asked
        .view(move |view| {
            Reply::json(
                &view
                    .cluster
                    .partitions()
                    .iter()
                    .map(|listed| partition(&monitor, view, listed))
                    .collect::<Vec<_>>(),
            )
        })
        .await
}

pub(super) async fn application_history(asked: Asked) -> Answer {
    asked.plain(|rest| Reply::json(&history(rest, applications)?)).await
}

pub(super) async fn container_history(asked: Asked) -> Answer {
    asked.plain(|rest| Reply::json(&history(rest, containers)?)).await
}

pub(super) async fn metrics(asked: Asked) -> Answer {
    let monitor = Arc::clone(&asked.rest.monitor);
    asked
        .view(move |view| Ok(Reply::new(Format::Prometheus.content_type(), monitor.yunikorn_metrics(view))))
        .await
}

/// It asks the loop nothing, so that it answers when that is stuck.
pub(super) async fn health(asked: Asked) -> Result<(StatusCode, Reply), Problem> {
    let Rest { monitor, limits, .. } = &*asked.rest;
    let recount = monitor.cluster.health();
    let check = |name, description, problem: Option<String>| Check {
        name,
        succeeded: problem.is_none(),
        description,
        diagnosis_message: problem.unwrap_or_default(),
    };
    let differences =
        recount.as_ref().map(|recount| recount.problems.join("; ")).filter(|problems| !problems.is_empty());
    let health_checks = vec![
        check("Scheduling loop", "The loop has turned lately", monitor.stoppage(limits.turn_time)),
        check("Watches", "No watch of the API server is stale", monitor.staleness()),
        check(
            "Consistency of data",
            "Every running total matches a recount of the pods and nodes",
            differences,
        ),
    ];
    let healthy = health_checks.iter().all(|check| check.succeeded);
    if healthy && recount.is_none() {
        return Err(Problem::not_found("Health check is not available"));
    }
    let status = if healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    Ok((status, Reply::json(&Health { healthy, health_checks })?))
}

pub(super) async fn everything(asked: Asked) -> Answer {
    let rest = Arc::clone(&asked.rest);
    asked
        .view(move |view| {
            let all = view.cluster.partitions();
            let known: Vec<_> = all
                .iter()
                .map(|partition| {
                    (partition, [partition.applications(), partition.finished_applications()].concat())
                })
                .collect();
            let described = known.iter().flat_map(|(partition, known)| {
                known.iter().map(|application| Application::of(view, partition, application))
            });
            let names = all.iter().map(|partition| partition.name().as_str());
            Reply::json(&Everything {
                timestamp: nanos(view.survey.time),
                partitions: all.iter().map(|listed| partition(&rest.monitor, view, listed)).collect(),
                applications: described.collect(),
                app_history: history(&rest, applications)?,
                nodes: names
                    .clone()
                    .map(|name| PartitionNodes { partition_name: name, nodes_info: Node::all(view, name) })
                    .collect(),
                cluster_info: all.iter().map(|partition| cluster(&rest.monitor, partition)).collect(),
                container_history: history(&rest, containers)?,
                queues: all.iter().map(|partition| whole(view, partition)).collect(),
                config: Some(document(view)),
                placement_rules: names
                    .map(|name| PartitionRules { partition: name, rules: rules(view, name) })
                    .collect(),
            })
        })
        .await
}
