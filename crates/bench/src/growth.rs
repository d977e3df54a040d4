//! Time and memory as the cluster grows.

use std::time::Duration;

use anyhow::Result;
use bayplan_scheduler::{Channel, Event};
use serde::{Deserialize, Serialize};

use crate::harness::Harness;
use crate::objects::{one_of_100, unique};
use crate::subprocess::Job;
use crate::table::{figure, heading, row};
use crate::{Options, median, plot};

/// So many pods arrive together.
const WAVE: usize = 5000;

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Mix {
    HundredShapes,
    /// No two are alike, and each asks for more memory than the last.
    Rising,
    /// The same pods in a random order.
    Shuffled,
}

const MIXES: [(&str, Mix); 3] = [
    ("100 shapes", Mix::HundredShapes),
    ("No two alike", Mix::Rising),
    ("No two alike, shuffled", Mix::Shuffled),
];

/// Pods for an empty cluster.
#[derive(Serialize, Deserialize)]
pub(crate) struct Fill {
    mix: Mix,
    nodes: usize,
    pods: usize,
    /// Whether all of them wait before the first is decided.
    is_backlog: bool,
}

impl Fill {
    /// How long the loop takes over the pods.
    pub(crate) fn run(&self) -> Duration {
        let (mut harness, mut steps) = (Harness::with_nodes(self.nodes), (0..self.pods).collect::<Vec<_>>());
        if matches!(self.mix, Mix::Shuffled) {
            fastrand::Rng::with_seed(1).shuffle(&mut steps);
        }
        harness.measure(self.pods, |harness| {
            if self.is_backlog {
                harness.send(Event::Unsynced(Channel::Nodes));
            }
            for wave in steps.chunks(WAVE) {
                harness.pods(wave.len(), |i| match self.mix {
                    Mix::HundredShapes => one_of_100(i),
                    Mix::Rising | Mix::Shuffled => unique(i, steps[i], self.pods),
                });
                harness.settle();
            }
            if self.is_backlog {
                harness.send(Event::Synced(Channel::Nodes));
            }
        });
        // The harness is leaked, because dropping it would take a good part of the run.
        std::mem::ManuallyDrop::new(harness).spent
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    heading(
        "Growth, with a pod for each node",
        &["Pods", "Nodes", "µs for each pod", "Step", "Peak memory, MiB"],
    );
    let mut lines = Vec::new();
    for (name, mix) in MIXES.into_iter().filter(|(name, _)| options.wants(name)) {
        let mut points: Vec<(f64, f64)> = Vec::new();
        // The largest size is a mean over so many pods that one run is enough.
        for (nodes, runs) in [(5000, options.runs.get()), (50_000, options.runs.get()), (500_000, 1)] {
            let nodes = options.count(nodes);
            let job = Job::Fill(Fill { mix, nodes, pods: nodes, is_backlog: false });
            let costs = (0..runs).map(|_| job.run()).collect::<Result<Vec<_>>>()?;
            let time = median(costs.iter().map(|cost| cost.seconds)) * 1e6 / nodes as f64;
            let step = points.last().map_or_else(String::new, |(_, before)| format!("{:.1}×", time / before));
            row(name, [figure(nodes as f64), figure(time), step, figure(costs[0].peak_mib)]);
            points.push((nodes as f64, time));
        }
        lines.push((name, points));
    }
    plot::lines(&options.out.join("growth.svg"), ["Nodes", "µs for each pod"], &lines)
}

pub(crate) fn million(options: &Options) -> Result<()> {
    heading("A million pods of 100 shapes", &["They arrive", "Nodes", "Seconds", "Peak memory, MiB"]);
    for (nodes, is_backlog) in [(100_000, false), (100_000, true), (1_000_000, false)] {
        let (nodes, pods) = (options.count(nodes), options.count(1_000_000));
        let name = if is_backlog { "All at once" } else { "In waves" };
        if options.wants(name) {
            let cost = Job::Fill(Fill { mix: Mix::HundredShapes, nodes, pods, is_backlog }).run()?;
            row(name, [nodes as f64, cost.seconds, cost.peak_mib].map(figure));
        }
    }
    Ok(())
}
