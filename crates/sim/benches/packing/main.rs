//! The GPU packing experiment of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023), on the whole engine.
//!
//! Pods are drawn from a list until they ask for 130% of the GPUs. Each is offered once, and none ends. A GPU is a DRA
//! device with a consumable capacity, and each pod claims its share from a template.

#![expect(clippy::print_stdout, clippy::cast_precision_loss, reason = "a report of rounded figures")]

mod manifest;
mod plot;
mod trace;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bayplan_config::{Config, Source};
use bayplan_kubernetes::api::Offline;
use bayplan_sim::Simulation;
use clap::Parser;

use crate::trace::{Node, Pod};

const LIST_PREFIX: &str = "openb_pod_list_";
const FIRST_SEED: u64 = 42;
/// The percentage of the GPUs that the pods ask for in all.
const LOAD: usize = 130;

const POLICIES: [(&str, &str); 3] = [
    ("spread", "pack-gpus = false"),
    (
        "MostAllocated",
        r#"[scoring]
        plugins = ["NodeResourcesFit"]
        arguments.NodeResourcesFit.scoringStrategy.type = "MostAllocated"
        arguments.NodeResourcesFit.scoringStrategy.resources = [
            { name = "cpu" }, { name = "memory" }, { name = "gpu.deviceclass.resource.k8s.io/devices" },
        ]"#,
    ),
    ("GpuPacking", r#"preset = "gpu""#),
];

/// The paper's means at 130% for its best-fit policy and for FGD, on its own nodes.
const PUBLISHED: [(&str, [f64; 2]); 5] = [
    ("default", [93.08, 95.39]),
    ("cpu250", [91.45, 93.41]),
    ("gpushare100", [85.01, 86.90]),
    ("multigpu40", [95.23, 96.99]),
    ("gpuspec33", [93.09, 94.55]),
];

/// The percentage of the GPUs that is allocated, at each whole percentage that has been asked for.
type Curve = [f64; LOAD + 1];

/// Runs the GPU packing experiment on Alibaba's 2023 trace, or on lists in its format
#[derive(Parser)]
#[command(name = "cargo xtask bench packing", bin_name = "cargo xtask bench packing")]
struct Args {
    /// The folder with `openb_node_list_gpu_node.csv` and the `openb_pod_list_*.csv` files
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// A pod list to use in place of those in the folder; may be repeated
    #[arg(long, value_name = "FILE")]
    pods: Vec<PathBuf>,
    /// How many orders of arrival to take the mean of
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=1000))]
    seeds: u64,
    /// The folder for the curves
    #[arg(long, value_name = "DIR", default_value = "target/bench")]
    out: PathBuf,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    // Cargo runs a benchmark in its package's folder, and paths are meant from where the user is.
    if let Some(folder) = std::env::var_os("BAYPLAN_BENCH_DIR") {
        std::env::set_current_dir(folder)?;
    }
    let args = Args::parse();
    bayplan_locking::detector::disable();
    let nodes = trace::nodes(&args.data.join("openb_node_list_gpu_node.csv"))?;
    let lists = if args.pods.is_empty() { lists_in(&args.data)? } else { args.pods };
    std::fs::create_dir_all(&args.out).with_context(|| format!("cannot make {}", args.out.display()))?;

    for path in lists {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let (name, pods) = (stem.strip_prefix(LIST_PREFIX).unwrap_or(&stem), trace::pods(&path)?);
        println!("\n{name}: % of GPU capacity allocated, mean of {} seeds", args.seeds);
        println!(
            "  {:<20}{:>9}{:>9}{:>18}{:>12}",
            "", "at 100%", "at 130%", "lowest to highest", "µs per pod"
        );
        let runs: Vec<_> =
            (FIRST_SEED..FIRST_SEED + args.seeds).map(|seed| trace::arrivals(&nodes, &pods, seed)).collect();
        let curves =
            POLICIES.iter().map(|(policy, config)| Ok((*policy, measure(policy, config, &nodes, &runs)?)));
        let curves: Vec<_> = curves.collect::<Result<_>>()?;
        let published = PUBLISHED.iter().filter(|(list, _)| *list == name);
        let published: Vec<_> = published
            .flat_map(|(_, means)| ["BestFit, published", "FGD, published"].into_iter().zip(*means))
            .collect();
        for (policy, allocated) in &published {
            println!("  {policy:<20}{:>9}{allocated:>9.2}", "");
        }
        let file = args.out.join(format!("packing-{name}.svg"));
        plot::draw(&file, name, &curves, &published)
            .with_context(|| format!("cannot write {}", file.display()))?;
        println!("  curves: {}", file.display());
    }
    Ok(())
}

fn lists_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder)?.filter_map(Result::ok);
    let is_list = |name: &str| {
        name.starts_with(LIST_PREFIX)
            && Path::new(name).extension().is_some_and(|extension| extension == "csv")
    };
    let mut lists: Vec<_> = entries
        .filter(|entry| is_list(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    ensure!(!lists.is_empty(), "{} has no {LIST_PREFIX}*.csv; name a list with --pods", folder.display());
    lists.sort();
    Ok(lists)
}

/// Prints a policy's line, and returns its mean curve.
fn measure(policy: &str, config: &str, nodes: &[Node], runs: &[Vec<&Pod>]) -> Result<Curve> {
    let (mut mean, mut ends, mut time) = ([0.0; LOAD + 1], Vec::new(), Duration::ZERO);
    for pods in runs {
        let (curve, taken) = run(config, nodes, pods)?;
        mean.iter_mut().zip(curve).for_each(|(mean, percent)| *mean += percent / runs.len() as f64);
        ends.push(curve[LOAD]);
        time += taken;
    }
    ends.sort_by(f64::total_cmp);
    let range = format!("{:.2} to {:.2}", ends[0], ends[ends.len() - 1]);
    let per_pod = time.as_secs_f64() * 1e6 / runs.iter().map(Vec::len).sum::<usize>() as f64;
    println!("  {policy:<20}{:>9.2}{:>9.2}{range:>18}{per_pod:>12.0}", mean[100], mean[LOAD]);
    Ok(mean)
}

fn run(config: &str, nodes: &[Node], pods: &[&Pod]) -> Result<(Curve, Duration)> {
    let mut registry = bayplan_plugins::registry();
    bayplan_kubernetes::register(&mut registry, Arc::new(Offline));
    let config = format!("{config}\n[reservations]\nenabled = false\n");
    let settings = Config::from_sources(&[Source::new("the policy", config)], &registry)?.config.settings();
    let mut simulation = Simulation::new(&registry, settings)?;
    simulation.read("the trace", manifest::of(nodes, pods).as_bytes())?;
    let start = Instant::now();
    let report = simulation.replay()?;
    let time = start.elapsed();

    let capacity = trace::capacity(nodes);
    let (mut curve, mut asked, mut allocated) = ([0.0; LOAD + 1], 0, 0);
    for (pod, result) in pods.iter().zip(&report.pods) {
        asked += pod.demand();
        allocated += if result.node.is_some() { pod.demand() } else { 0 };
        curve[(100 * asked).div_ceil(capacity).min(LOAD)..].fill(100.0 * allocated as f64 / capacity as f64);
    }
    Ok((curve, time))
}
