//! The metrics of what the loop held at the end of its last turn.

use std::fmt;

use bayplan_scheduler::Stats;

use super::page::{Page, flag};
use crate::Role;

pub(super) fn encode(stats: &Stats, role: Role, page: &mut Page<'_>) -> fmt::Result {
    let Stats { active, backoff, unschedulable, gated, held, brakes, .. } = *stats;
    page.gauges(
        "scheduler_pending_pods",
        "Waiting pods, by how they wait.",
        [
            ("active", active),
            ("backoff", backoff),
            ("unschedulable", unschedulable),
            ("gated", gated),
            ("held", held),
        ]
        .map(|(queue, pods)| ([("queue", queue)], if role == Role::Standby { 0 } else { pods })),
    )?;
    page.gauges(
        "scheduler_cache_size",
        "The nodes in use and the pods on nodes.",
        [("nodes", stats.nodes), ("pods", stats.placed), ("assumed_pods", stats.assumed)]
            .map(|(kind, size)| ([("type", kind)], size)),
    )?;
    page.counter(
        "scheduler_preemption_attempts_total",
        "The times that pods to evict were sought for work that no node took.",
        stats.preemption_attempts,
    )?;
    page.gauges(
        "bayplan_brake_engaged",
        "1 while a brake keeps the scheduler from something.",
        [
            ("evictions_off", brakes.evictions_off),
            ("evictions_dry_run", brakes.evictions_dry_run),
            ("eviction_rate", brakes.eviction_rate),
            ("holds_off", brakes.holds_off),
            ("queues_paused", brakes.paused_queues > 0),
        ]
        .map(|(brake, is_engaged)| ([("brake", brake)], flag(is_engaged))),
    )?;
    let help = "1 while this process decides; 0 on a standby, in a conflict and while a list is read.";
    page.gauge("bayplan_deciding", help, flag(stats.is_synced))?;
    page.gauge("bayplan_reservations", "The pods and gangs for which room is reserved.", stats.reservations)?;
    let help = "The gangs that have waiting members and are below their minimum.";
    page.gauge("bayplan_waiting_gangs", help, stats.waiting_gangs)?;
    let help = "The nodes that get no pods for now, because they have kept rejecting them.";
    page.gauge("bayplan_nodes_avoided", help, stats.avoided_nodes)?;
    let help = "The logged warnings about selectors, queues and health that still stand.";
    page.gauge("bayplan_warnings", help, stats.warnings)
}
