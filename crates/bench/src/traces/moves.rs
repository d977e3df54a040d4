//! What moves gain for gangs that keep to a rack, and what they cost the jobs that are moved.

use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use bayplan_sim::Report;
use serde_json::Value;

use super::trace::{GPUS_PER_NODE, Job, Trace};
use super::{cell, mean, replay};
use crate::table::{heading, row};

const RACK: &str = "example.com/rack";

/// Each one's name, and the most GPUs that a movable job has.
const VARIANTS: [(&str, u32); 3] =
    [("No moves", 0), ("Up to 4 GPUs movable", 4), ("Up to 8 GPUs movable", GPUS_PER_NODE)];

const COLUMNS: [&str; 6] =
    ["", "Gangs' wait, h", "Other jobs' delay, h", "Moves", "GPU hours lost", "Lost, % of all"];

#[derive(clap::Args)]
#[group(id = "moves")]
pub(crate) struct Args {
    #[command(flatten)]
    traces: super::Args,
    /// The nodes in a rack. A gang keeps to one rack, unless it is larger
    #[arg(long, default_value = "8")]
    rack: NonZeroUsize,
    /// Replay only the first so many jobs of each trace
    #[arg(long)]
    jobs: Option<NonZeroUsize>,
}

/// What one or more replays have come to. Times are in hours.
#[derive(Default)]
struct Outcome {
    /// From each job's arrival to the start of the run that it finished.
    gangs: Vec<f64>,
    others: Vec<f64>,
    moves: usize,
    /// A job that is moved starts over, so it loses all that it has done.
    gpu_time_lost: f64,
    gpu_time: f64,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let super::Args { folder, load, pace } = &args.traces;
    let mut totals = VARIANTS.map(|_| Outcome::default());
    for mut trace in Trace::read_folder(folder, *pace, *load)? {
        if let Some(jobs) = args.jobs {
            trace.shorten(jobs.get(), *load).with_context(|| format!("cannot shorten {}", trace.name))?;
        }
        trace.nodes = trace.nodes.next_multiple_of(args.rack.get().min(trace.nodes));
        let gangs = trace.jobs.iter().filter(|job| job.pods > 1).count();
        let Trace { name, jobs, nodes } = &trace;
        heading(&format!("{name}: {} jobs, {gangs} of them gangs, on {nodes} nodes", jobs.len()), &COLUMNS);
        for ((variant, movable_gpus), total) in VARIANTS.into_iter().zip(&mut totals) {
            let outcome = replay_with_racks(&trace, args.rack.get(), movable_gpus)
                .with_context(|| format!("the replay of {name} failed ({variant})"))?;
            row(variant, outcome.cells());
            total.add(outcome);
        }
    }
    heading("All the traces together", &COLUMNS);
    for ((variant, _), total) in VARIANTS.iter().zip(&totals) {
        row(variant, total.cells());
    }
    Ok(())
}

fn replay_with_racks(trace: &Trace, rack: usize, movable_gpus: u32) -> Result<Outcome> {
    let node = |number: usize| {
        let mut node = replay::node(number);
        node["metadata"]["labels"][RACK] = format!("r{}", number / rack).into();
        node
    };
    let job = |(number, job): (usize, &Job)| -> Value {
        let mut manifest = replay::manifest(number, job, false);
        let annotations = &mut manifest["spec"]["template"]["metadata"]["annotations"];
        if job.gpus() <= movable_gpus {
            annotations["bayplan.io/movable"] = "true".into();
        } else if (2..=rack).contains(&(job.pods as usize)) {
            annotations["bayplan.io/topology-required"] = RACK.into();
        }
        manifest
    };
    let objects = (0..trace.nodes).map(node).chain(trace.jobs.iter().enumerate().map(job));
    Outcome::of(&trace.jobs, &replay::replay(&trace.name, objects, "")?)
}

impl Outcome {
    fn of(jobs: &[Job], report: &Report) -> Result<Self> {
        let mut outcome = Self { moves: report.evicted.len(), ..Self::default() };
        for (job, start) in jobs.iter().zip(replay::audited_starts(jobs, report)?) {
            let delays = if job.pods > 1 { &mut outcome.gangs } else { &mut outcome.others };
            delays.push((start - job.arrival as f64) / 3600.0);
            outcome.gpu_time += f64::from(job.gpus()) * job.runtime as f64 / 3600.0;
        }
        for victim in &report.evicted {
            let number = victim.name.strip_prefix('j').and_then(|name| name.split('-').next()?.parse().ok());
            let job =
                number.and_then(|number: usize| jobs.get(number)).context("a victim belongs to no job")?;
            outcome.gpu_time_lost +=
                f64::from(job.gpus()) * victim.ran.unwrap_or_default().as_secs_f64() / 3600.0;
        }
        Ok(outcome)
    }

    fn add(&mut self, other: Self) {
        self.gangs.extend(other.gangs);
        self.others.extend(other.others);
        self.moves += other.moves;
        self.gpu_time_lost += other.gpu_time_lost;
        self.gpu_time += other.gpu_time;
    }

    fn cells(&self) -> [String; 5] {
        [
            cell(mean(self.gangs.iter().copied())),
            cell(mean(self.others.iter().copied())),
            self.moves.to_string(),
            format!("{:.0}", self.gpu_time_lost),
            cell(Some(100.0 * self.gpu_time_lost / self.gpu_time)),
        ]
    }
}
