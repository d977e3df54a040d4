//! The figures of `docs/performance.md`, as Markdown tables and SVG plots. Run it as `cargo xtask bench`.

#![expect(clippy::print_stdout, reason = "a benchmark's result is its output")]
#![expect(clippy::cast_precision_loss, reason = "counts become means and ratios")]

mod dump;
mod engine;
mod growth;
mod harness;
mod kernels;
mod objects;
mod plot;
mod race;
mod stalls;
mod subprocess;
mod table;
mod traces;
mod untidy;
mod waiting;
mod workloads;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand, ValueEnum};

/// As in the daemon.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Against kube-scheduler on a real API server: backlogs, gangs and a steady load
    Race,
    /// The basic race while four clients ask for the costliest routes
    Asked,
    /// From taking the Lease to the first bind, for a standby and for a cold start
    Failover,
    /// What the control plane spends on a scheduler's requests, in JSON and in protobuf
    Encodings,
    /// Each workload with no API server; after the race, also as a share of kube-scheduler's decision
    Engine,
    /// From 5,000 to 500,000 nodes
    Growth,
    /// A million pods, on 100,000 nodes and on a million
    Million,
    /// Heartbeats and pods' ends, with few and with many pods waiting
    Waiting,
    /// How long plans, forecasts, explanations, reloads and health checks keep the loop busy
    Stalls,
    /// Backlogs, limits, evictions and claims in the simulator, at a usual size and at ten times that
    Untidy,
    /// The vector kernels beside the scalar code
    Kernels,
    /// Reading a cluster dump of 1 GiB
    Dump,
}

/// What needs data of its own, and so is no part of the whole.
#[derive(Subcommand)]
enum Study {
    /// Replay traces of training jobs, and compare their waits with those under a greedy policy
    Traces(traces::Args),
    /// Replay those traces with gangs that keep to a rack, with and without moves
    Moves(traces::moves::Args),
}

/// Measures Bayplan's speed and memory. Everything together takes about half an hour on two cores.
#[derive(Parser)]
#[command(
    bin_name = "cargo xtask bench",
    args_conflicts_with_subcommands = true,
    disable_help_subcommand = true
)]
struct Options {
    #[command(subcommand)]
    study: Option<Study>,
    /// What to measure; by default, all
    parts: Vec<Part>,
    /// Only the rows whose names contain this
    #[arg(long, default_value = "", hide_default_value = true)]
    only: String,
    /// How many runs a median is taken of
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// Divide every count by this, for a quick look
    #[arg(long, default_value = "1")]
    shrink: NonZeroUsize,
    /// What the untidy cases are drawn from
    #[arg(long, default_value = "1")]
    seed: u64,
    /// Where the plots go
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
    /// The binary that races; by default, the one beside this
    #[arg(long)]
    bayplan: Option<PathBuf>,
    #[arg(long, hide = true)]
    job: Option<String>,
}

impl Options {
    fn count(&self, full: usize) -> usize {
        full.div_ceil(self.shrink.get())
    }

    fn wants(&self, row: &str) -> bool {
        row.contains(&self.only)
    }

    fn median(&self, run: impl FnMut() -> f64) -> f64 {
        median(std::iter::repeat_with(run).take(self.runs.get()))
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

fn main() -> Result<()> {
    bayplan_locking::detector::disable();
    let options = Options::parse();
    if let Some(job) = &options.job {
        return subprocess::serve(job);
    }
    match &options.study {
        Some(Study::Traces(args)) => return traces::run(args),
        Some(Study::Moves(args)) => return traces::moves::run(args),
        None => {}
    }
    std::fs::create_dir_all(&options.out)
        .with_context(|| format!("cannot create {}", options.out.display()))?;
    let mut peer = None;
    for part in
        Part::value_variants().iter().filter(|part| options.parts.is_empty() || options.parts.contains(part))
    {
        match part {
            Part::Race => peer = race::run(&options)?,
            Part::Asked => race::asked(&options)?,
            Part::Failover => race::failover::run(&options)?,
            Part::Encodings => race::encodings::run(&options)?,
            Part::Engine => engine::run(&options, peer)?,
            Part::Growth => growth::run(&options)?,
            Part::Million => growth::million(&options)?,
            Part::Waiting => waiting::run(&options),
            Part::Stalls => stalls::run(&options),
            Part::Untidy => untidy::run(&options)?,
            Part::Kernels => kernels::run(&options)?,
            Part::Dump => dump::run(&options)?,
        }
    }
    Ok(())
}
