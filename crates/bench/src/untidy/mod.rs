//! Untidy workloads through the simulator, each at a usual size and at ten times that.
//!
//! The larger has ten times the nodes, the pods and the events. If an event costs what it changes, and not what waits or
//! exists, it takes ten times the CPU.

mod backlogs;
mod claims;
mod evictions;
mod objects;
mod services;

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bayplan_config::{Config, Source};
use bayplan_sim::{Mode, Simulation};
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::subprocess::{Job, cpu_seconds};
use crate::table::{figure, heading, row};
use crate::{Options, harness, median};

/// A case needs so many nodes to be what it says, however far it is shrunk.
const FEWEST_NODES: usize = 10;

/// Its name, its usual number of nodes, and what makes it for a number of nodes.
type Case = (&'static str, usize, fn(usize, &mut Rng) -> Input);

const CASES: &[Case] = &[
    ("Nodes join for a backlog", 200, backlogs::nodes_join),
    ("Pods under a queue's limit", 200, backlogs::pods_under_a_limit),
    ("Gangs under a queue's limit", 200, backlogs::gangs_under_a_limit),
    ("A busy day", 100, backlogs::busy_day),
    ("Stuck replicas", 300, services::stuck_replicas),
    ("Many budgets", 300, services::many_budgets),
    ("A large gang preempts", 500, evictions::gang_preempts),
    ("A team reclaims", 500, evictions::team_reclaims),
    ("Local volumes", 300, claims::local_volumes),
    ("CSI capacity", 300, claims::csi_capacity),
    ("DRA reclaim", 300, claims::dra_reclaim),
];

struct Input {
    objects: Vec<Value>,
    terms: Terms,
}

/// How a case is run, and the least that it must do for its time to count.
#[derive(Default, Serialize, Deserialize)]
struct Terms {
    config: String,
    is_replay: bool,
    starts: usize,
    evictions: usize,
}

/// A case whose manifests have been written.
#[derive(Serialize, Deserialize)]
pub(crate) struct Run {
    file: PathBuf,
    terms: Terms,
}

impl Run {
    /// The CPU time of this process, once it has read and simulated the case.
    pub(crate) fn run(&self) -> Result<Duration> {
        let Terms { config, is_replay, starts, evictions } = &self.terms;
        let registry = harness::registry();
        let config =
            Config::from_sources(&[Source::new("the configuration", config.as_str())], &registry)?.config;
        let mut simulation = Simulation::new(&registry, config.settings())?;
        simulation.read_path(&self.file)?;
        let (report, _scheduler) =
            simulation.finish(if *is_replay { Mode::Replay } else { Mode::AtOnce })?.into_parts();
        let seconds = cpu_seconds(std::process::id())?;
        let started = report.pods.iter().filter(|pod| pod.node.is_some() && !pod.already_bound).count();
        ensure!(started >= *starts, "{started} pods started, and not {starts} or more");
        ensure!(
            report.evicted.len() >= *evictions,
            "{} pods were evicted, and not {evictions} or more",
            report.evicted.len()
        );
        Ok(Duration::from_secs_f64(seconds))
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    heading(
        &format!("Untidy work, with the seed {}", options.seed),
        &["Case", "Nodes", "CPU, s", "At ten times the size", "Growth"],
    );
    for (name, usual, make) in CASES.iter().filter(|(name, ..)| options.wants(name)) {
        let nodes = options.count(*usual).max(FEWEST_NODES);
        let measure = |nodes| {
            cpu(make(nodes, &mut Rng::with_seed(options.seed)), options)
                .with_context(|| format!("{name}, on {nodes} nodes"))
        };
        let (small, large) = (measure(nodes)?, measure(10 * nodes)?);
        // A run may be too short for the clock.
        let growth = if small > 0.0 { format!("{}×", figure(large / small)) } else { String::new() };
        row(name, [figure(nodes as f64), format!("{small:.2}"), format!("{large:.2}"), growth]);
    }
    Ok(())
}

/// The median seconds, each in a process of its own.
fn cpu(Input { objects, terms }: Input, options: &Options) -> Result<f64> {
    let file = tempfile::NamedTempFile::new_in(&options.out)?;
    let mut out = BufWriter::new(file.as_file());
    write!(out, r#"{{"apiVersion": "v1", "kind": "List", "items": {}}}"#, Value::Array(objects))?;
    out.flush()?;
    let job = Job::Untidy(Run { file: file.path().to_owned(), terms });
    let costs = (0..options.runs.get()).map(|_| job.run()).collect::<Result<Vec<_>>>()?;
    Ok(median(costs.iter().map(|cost| cost.seconds)))
}
