//! Waits on traces of training jobs, beside those under a greedy policy on the same nodes.

mod greedy;
pub(crate) mod moves;
mod replay;
mod trace;

use std::path::PathBuf;

use anyhow::{Context, Result};

use self::trace::{Job, Trace};
use crate::table::{heading, row};

const RESPONSE_RATIO: &str = "queues.root.order = 'response-ratio'";

/// Each one's name, whether jobs declare their run times, and its configuration.
const VARIANTS: [(&str, bool, &str); 4] = [
    ("Defaults", false, ""),
    ("Run times declared", true, ""),
    ("`response-ratio`", false, RESPONSE_RATIO),
    ("Both", true, RESPONSE_RATIO),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder of CSV files with the columns `submission_time` and `duration`, in seconds, and `num_gpu`
    folder: PathBuf,
    /// The share of the GPUs that a trace keeps busy on average, which sets its number of nodes
    #[arg(long, default_value = "0.7", value_parser = above_zero)]
    load: f64,
    /// Multiply all times by this
    #[arg(long, default_value = "1", value_parser = above_zero)]
    pace: f64,
}

fn above_zero(text: &str) -> Result<f64, &'static str> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite() && *number > 0.0);
    number.ok_or("give a number above zero, such as 0.5")
}

/// In hours: the mean of all jobs, the mean of the gangs if there are any, and the worst.
type Waits = [Option<f64>; 3];

pub(crate) fn run(args: &Args) -> Result<()> {
    // All are read first, so that a mistake in the last is found at once.
    let traces = Trace::read_folder(&args.folder, args.pace, args.load)?;
    let mut results = VARIANTS.map(|_| Vec::new());
    for trace in &traces {
        let title =
            format!("{}: waits in hours of {} jobs on {} nodes", trace.name, trace.jobs.len(), trace.nodes);
        heading(&title, &["", "Mean", "Gangs", "Worst"]);
        let greedy = waits(&trace.jobs, &greedy::starts(trace));
        row("Greedy", greedy.map(cell));
        for ((name, is_declared, config), results) in VARIANTS.into_iter().zip(&mut results) {
            let starts = replay::starts(trace, is_declared, config)
                .with_context(|| format!("the replay of {} failed ({name})", trace.name))?;
            let own = waits(&trace.jobs, &starts);
            row(name, own.map(cell));
            results.push((own, greedy));
        }
    }
    heading(
        "Waits as a multiple of greedy's: geometric means over the traces",
        &["", "Mean", "Gangs", "Worst"],
    );
    for ((name, ..), results) in VARIANTS.iter().zip(&results) {
        row(name, [0, 1, 2].map(|measure| cell(mean_ratio(results, measure))));
    }
    Ok(())
}

/// `starts` has each job's, in seconds.
fn waits(jobs: &[Job], starts: &[f64]) -> Waits {
    let hours = || jobs.iter().zip(starts).map(|(job, start)| (job, (start - job.arrival as f64) / 3600.0));
    [
        mean(hours().map(|(_, wait)| wait)),
        mean(hours().filter(|(job, _)| job.pods > 1).map(|(_, wait)| wait)),
        hours().map(|(_, wait)| wait).reduce(f64::max),
    ]
}

/// A trace in which nothing waits under the greedy policy gives no ratio, and is left out.
fn mean_ratio(results: &[(Waits, Waits)], measure: usize) -> Option<f64> {
    let ratio =
        |(own, greedy): &(Waits, Waits)| Some(own[measure]? / greedy[measure].filter(|wait| *wait > 0.0)?);
    mean(results.iter().filter_map(ratio).map(f64::ln)).map(f64::exp)
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0_usize), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / count as f64)
}

fn cell(value: Option<f64>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| format!("{value:.2}"))
}
