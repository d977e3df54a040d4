//! The program behind `cargo xtask soak`.

#![expect(clippy::print_stdout, reason = "a command-line tool")]

use std::process::ExitCode;
use std::time::Instant;

use bayplan_soak::{Tally, Tracing, soak};
use clap::Parser;

const SEEDS_PER_REPORT: u64 = 10_000;

/// Runs the scheduler against a model API server, under the faults that each seed stands for
#[derive(Parser)]
#[command(bin_name = "cargo xtask soak")]
struct Args {
    /// How many seeds to run
    #[arg(long, value_name = "N", default_value_t = 1000)]
    seeds: u64,

    /// The first of them
    #[arg(long, value_name = "S", default_value_t = 0)]
    from: u64,

    /// Stop after this many have failed
    #[arg(long, value_name = "N", default_value_t = 20)]
    max_failures: u64,

    /// Replay this one alone, and print all that happens
    #[arg(long, value_name = "S", conflicts_with_all = ["seeds", "from", "max_failures"])]
    seed: Option<u64>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let has_passed = args.seed.map_or_else(|| sweep(&args), replay);
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn replay(seed: u64) -> bool {
    let run = soak(seed, Tracing::On);
    let result =
        run.violation.as_ref().map_or_else(|| "every invariant held".to_owned(), ToString::to_string);
    println!("{}seed {seed}: {result}", run.trace);
    run.violation.is_none()
}

fn sweep(args: &Args) -> bool {
    let (began, mut tally) = (Instant::now(), Tally::new());
    let (mut done, mut failed) = (0, 0);
    for seed in args.from..args.from.saturating_add(args.seeds) {
        let run = soak(seed, Tracing::Off);
        done += 1;
        for (what, count) in run.tally {
            *tally.entry(what).or_default() += count;
        }
        if let Some(violation) = run.violation {
            println!("seed {seed}: {violation}");
            failed += 1;
            if failed >= args.max_failures {
                break;
            }
        }
        if done % SEEDS_PER_REPORT == 0 && done < args.seeds {
            println!("{done} seeds so far, in {:.0?}", began.elapsed());
        }
    }
    for (what, count) in tally {
        println!("{count:>12} {what}");
    }
    println!("{failed} of {done} seeds failed, in {:.1?}", began.elapsed());
    if failed > 0 {
        println!("To see what happened: cargo xtask soak --seed S");
    }
    failed == 0
}
