//! Development tasks, run as `cargo xtask`.

#![expect(clippy::print_stdout, clippy::print_stderr, reason = "a command-line tool")]

mod bench;
mod cargo;
mod cluster;
mod dist;
mod docs;
mod layout;
mod lint;
mod package;
mod parts;
mod test;

use std::env;
use std::process::ExitCode;

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  test                 Lint, then run every test
  lint                 Check layout, dependencies, formatting, lints and docs
  layout               Check only how the crates, and the parts of the loop, depend on each other
  docs                 Write the references and the crates' READMEs from the code
  cluster [--nodes N]  Run a throwaway cluster with N nodes (default 12) until Ctrl-C
  dist                 Build a release archive in target/dist
  package              Package, install and unpack what is committed, and run each outside the checkout
  bench [PART...]      Measure speed and memory, beside kube-scheduler; --help lists the parts
  bench STUDY          Run one of packing, policies, queues, gangs, memory and locks
  bench traces FOLDER  Compare the waits on traces of training jobs with a greedy policy's
  soak [OPTIONS]       Run the scheduler under simulated faults; --help lists the options";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let words: Vec<_> = arguments.iter().flat_map(|word| word.splitn(2, '=')).collect();
    let outcome = match words[..] {
        ["test"] => test::run(),
        ["layout"] => layout::Workspace::load().and_then(|workspace| workspace.check()),
        ["lint"] => lint::run(),
        ["docs"] => docs::run(),
        ["dist"] => dist::run().map(drop),
        ["package"] => package::run(),
        ["cluster"] => cluster::run(xtask::Playground::NODES),
        ["cluster", "--nodes", count] => match count.parse() {
            Ok(count) => cluster::run(count),
            Err(_) => return bad_usage(&format!("--nodes takes a whole number, not {count:?}")),
        },
        ["soak", ref options @ ..] => cargo::run(
            format!("run --locked --profile soak --package bayplan-soak -- {}", options.join(" ")).trim_end(),
        ),
        ["bench", ..] => bench::run(&env::args_os().skip(2).collect::<Vec<_>>()),
        ["help"] | [.., "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        [] => return bad_usage("name a command"),
        _ => return bad_usage(&format!("cannot make sense of {:?}", arguments.join(" "))),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn bad_usage(problem: &str) -> ExitCode {
    eprintln!("error: {problem}\n\n{USAGE}");
    ExitCode::from(2)
}
