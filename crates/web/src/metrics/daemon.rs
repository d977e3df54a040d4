//! The metrics of the process: its role, its link to the cluster, its configuration and its readers.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use super::page::{Page, flag, timestamp};
use crate::refusal::RefusalKind;
use crate::{Monitor, Role};

pub(super) fn encode(monitor: &Monitor, page: &mut Page<'_>) -> fmt::Result {
    let version = [("version", env!("CARGO_PKG_VERSION"))];
    page.gauges("bayplan_build_info", "Always 1; the label gives the release.", [(version, flag(true))])?;
    page.gauge("process_start_time_seconds", "When this process started.", timestamp(monitor.start_time))?;
    page.counters(
        "bayplan_http_refusals_total",
        "Requests to this server that did not reach their route.",
        RefusalKind::ALL
            .map(|(cause, name)| ([("cause", name)], monitor.refusals[cause as usize].load(Relaxed))),
    )?;
    role(monitor, page)?;
    conflicts(monitor, page)?;
    api_server(monitor, page)?;
    configuration(monitor, page)?;
    health(monitor, page)
}

fn role(monitor: &Monitor, page: &mut Page<'_>) -> fmt::Result {
    let role = monitor.link.role();
    let lease = monitor.link.lease().filter(|_| role != Role::Shadow);
    page.gauges(
        "leader_election_master_status",
        "1 while this process holds the Lease of that name.",
        lease.map(|name| ([("name", name)], flag(role == Role::Leader))),
    )?;
    page.gauge("bayplan_shadow", "1 if this process decides and writes nothing.", flag(role == Role::Shadow))
}

fn conflicts(monitor: &Monitor, page: &mut Page<'_>) -> fmt::Result {
    let conflicts = monitor.link.conflicts();
    let help = "1 while this process stands by because something else keeps binding its pods.";
    page.gauge("bayplan_scheduler_conflict", help, flag(conflicts.is_standing_by))?;
    let help = "The pods that waited for this scheduler and were bound by something else.";
    page.counter("bayplan_foreign_binds_total", help, conflicts.foreign_binds)?;
    let help = "The nodes whose pods request more than they offer, since a bind by another scheduler.";
    page.gauge("bayplan_nodes_overfilled", help, conflicts.overfilled_nodes)?;
    let help = "The times that a node was overfilled after a bind by another scheduler.";
    page.counter("bayplan_node_overfills_total", help, conflicts.overfills)
}

fn api_server(monitor: &Monitor, page: &mut Page<'_>) -> fmt::Result {
    let watches = monitor.link.watches();
    let watches = watches.iter().map(|watch| ([("resource", watch.resource.as_str())], watch));
    page.gauges(
        "bayplan_watch_stale",
        "1 while what is known of a resource may be out of date.",
        watches.clone().map(|(labels, watch)| (labels, flag(watch.is_stale))),
    )?;
    page.gauges(
        "bayplan_watch_last_heard_timestamp_seconds",
        "When the API server last showed that a watch is current.",
        watches.filter_map(|(labels, watch)| Some((labels, timestamp(watch.last_heard?)))),
    )?;
    page.counters(
        "rest_client_requests_total",
        "Requests to the API server, by how they were answered.",
        monitor.link.requests().into_iter().map(|requests| {
            let code = requests.code.map_or("<error>".to_owned(), |code| code.to_string());
            ([("code", code), ("method", requests.method)], requests.count)
        }),
    )
}

fn configuration(monitor: &Monitor, page: &mut Page<'_>) -> fmt::Result {
    page.counters(
        "bayplan_config_reloads_total",
        "Changes to the configuration files, by what became of them.",
        [("applied", &monitor.applied_reloads), ("refused", &monitor.refused_reloads)]
            .map(|(result, count)| ([("result", result)], count.load(Relaxed))),
    )?;
    page.gauge(
        "bayplan_config_last_reload_successful",
        "0 while the configuration files are refused, and an earlier version is in force.",
        flag(monitor.is_last_reload_ok.load(Relaxed)),
    )?;
    page.gauge(
        "bayplan_config_from_cluster",
        "1 while the last good configuration that is stored in the cluster stands in for the files.",
        flag(monitor.is_config_from_cluster.load(Relaxed)),
    )
}

fn health(monitor: &Monitor, page: &mut Page<'_>) -> fmt::Result {
    page.gauge(
        "bayplan_longest_stall_seconds",
        "The longest that the loop went without looking for new pods, in the last five minutes.",
        monitor.longest_stall().as_secs_f64(),
    )?;
    let health = monitor.cluster.health();
    page.gauge_if(
        "bayplan_health_check_successful",
        "0 if the last recount differed from the running totals.",
        health.as_ref().map(|health| flag(health.problems.is_empty())),
    )?;
    page.gauge_if(
        "bayplan_health_check_timestamp_seconds",
        "When the last recount was made.",
        health.map(|health| timestamp(health.checked)),
    )
}
