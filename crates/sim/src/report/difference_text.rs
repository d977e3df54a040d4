//! A difference for people.

use std::fmt::{self, Display, Formatter};

use bayplan_framework::model::Name;
use bayplan_resources::ResourceName;

use super::text::{causes, evictions, left_out, placements, table, victims};
use super::{Difference, DrainedPod, FlavorChange, NodesNeeded, PodPhase, ShareChange, Side, Waits};
use crate::layout::{counted, escape_controls, grid, quantity, short_duration};

impl Display for Difference {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut rows = vec![["", "today", "changed"].map(str::to_owned)];
        let both = figures(&self.today).into_iter().zip(figures(&self.changed));
        rows.extend(both.map(|((name, today), (_, changed))| [name.to_owned(), today, changed]));
        grid(f, &rows, 1)?;
        table(f, "Would start", &placements(&self.starts.iter().collect::<Vec<_>>()))?;
        causes(f, "Would wait", PodPhase::Pending, &self.waits)?;
        victims(f, "Would be evicted", &self.evicted)?;
        evictions(f, "Would be spared", &self.spared)?;
        let mut drained: Vec<_> = self.drained.iter().collect();
        drained.sort_by_key(|pod| (pod.to.is_some(), !pod.lost));
        table(f, "Drained", &drained.into_iter().map(departure).collect::<Vec<_>>())?;
        let names_partitions = self.shares.iter().any(|change| change.partition != "default");
        table(
            f,
            "Shares",
            &self.shares.iter().map(|change| share(change, names_partitions)).collect::<Vec<_>>(),
        )?;
        let names_partitions = self.flavor_shares.iter().any(|change| change.partition != "default");
        let by_flavor = self.flavor_shares.iter().map(|change| flavor_share(change, names_partitions));
        table(f, "Shares by flavor", &by_flavor.collect::<Vec<_>>())?;
        let sides: &[_] = if self.today.nodes_needed == self.changed.nodes_needed {
            &[("either way", &self.today)]
        } else {
            &[("today", &self.today), ("changed", &self.changed)]
        };
        let needs: Vec<_> = sides
            .iter()
            .copied()
            .filter_map(|(name, side)| Some([name.to_owned(), need(side.nodes_needed.as_ref()?)]))
            .collect();
        table(f, "Nodes that the backlog needs", &needs)?;
        left_out(f, &self.passed_over, &self.skipped)
    }
}

fn figures(side: &Side) -> Vec<(&'static str, String)> {
    let counts = [
        ("nodes", side.nodes),
        ("running", side.running),
        ("waiting", side.waiting),
        ("evicted", side.evicted),
    ];
    let mut figures: Vec<_> = counts.map(|(name, count)| (name, count.to_string())).into();
    if let Some(replay) = &side.replay {
        let Waits { median, p95, worst, never_started, .. } = replay.waits;
        let times =
            [("median wait", median), ("p95 wait", p95), ("worst wait", worst), ("span", Some(replay.span))];
        figures.extend(times.map(|(name, time)| (name, time.map_or_else(|| "-".to_owned(), short_duration))));
        figures.push(("never started", never_started.to_string()));
    }
    figures
}

fn departure(pod: &DrainedPod) -> [String; 3] {
    let fate = match &pod.to {
        Some(node) => format!("to {node}"),
        None if pod.lost => "lost, since it has no controller".to_owned(),
        None => "waits".to_owned(),
    };
    [format!("{}/{}", pod.namespace, pod.name), format!("from {}", pod.from), fate]
}

fn share(change: &ShareChange, names_partition: bool) -> [String; 5] {
    let step = |what, figures| step(what, &change.resource, figures);
    [
        queue_name(&change.queue, names_partition.then_some(&change.partition)),
        change.resource.to_string(),
        step("entitled", change.entitled),
        step("uses", change.used.map(Some)),
        step("reserved", change.reserved.map(above_zero)),
    ]
}

fn flavor_share(change: &FlavorChange, names_partition: bool) -> [String; 6] {
    let step = |what, figures| step(what, &change.resource, figures);
    [
        queue_name(&change.queue, names_partition.then_some(&change.partition)),
        format!("{} on {}", change.resource, change.flavor),
        step("entitled", change.entitled),
        step("uses", change.used.map(Some)),
        step("guaranteed", change.guaranteed.map(above_zero)),
        step("max", change.max),
    ]
}

fn queue_name(path: &Name, partition: Option<&Name>) -> String {
    partition.map_or_else(|| path.to_string(), |partition| format!("{path} in {partition}"))
}

fn above_zero(units: u128) -> Option<u128> {
    (units > 0).then_some(units)
}

/// Such as `uses 2 -> 4`.
fn step(what: &str, resource: &ResourceName, figures: [Option<u128>; 2]) -> String {
    let [old, new] =
        figures.map(|figure| figure.map_or_else(|| "-".to_owned(), |units| quantity(resource, units)));
    match figures {
        [None, None] => String::new(),
        _ if old == new => format!("{what} {new}"),
        _ => format!("{what} {old} -> {new}"),
    }
}

fn need(NodesNeeded { nodes, helped, unhelped }: &NodesNeeded) -> String {
    let kinds: Vec<_> =
        nodes.iter().map(|kind| format!("{} like {}", kind.count, escape_controls(&kind.like))).collect();
    let help = if kinds.is_empty() {
        "none".to_owned()
    } else {
        format!("{}, for {}", kinds.join(" and "), counted(*helped, "pod"))
    };
    if *unhelped == 0 {
        help
    } else {
        format!("{help}; no number of nodes helps {}", counted(*unhelped, "pod"))
    }
}
