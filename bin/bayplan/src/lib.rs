//! The `bayplan` command, as a library: add plugins of your own and reuse everything else.
//!
//! ```no_run
//! use bayplan::framework::plugin::{Context, Extensions, Filter, Plugin, Status, Verdict};
//! use bayplan::framework::snapshot::NodeView;
//!
//! #[derive(Default)]
//! struct OnePodPerNode;
//!
//! impl Plugin for OnePodPerNode {
//!     const NAME: &'static str = "OnePodPerNode";
//!     type State = ();
//!
//!     fn register(&self, extensions: &mut Extensions<Self>) {
//!         extensions.filter();
//!     }
//! }
//!
//! impl Filter for OnePodPerNode {
//!     fn filter(&self, _: &Context<'_>, (): &(), node: NodeView<'_>) -> Verdict {
//!         if node.pods().len() == 0 { Ok(()) } else { Err(Status::unschedulable("node(s) were taken")) }
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     let mut registry = bayplan::registry();
//!     registry.register::<OnePodPerNode>().enable_by_default::<OnePodPerNode>(0);
//!     bayplan::main(registry)
//! }
//! ```
//!
//! The default feature `k8s-earliest` selects a version of `k8s-openapi`, which allows only one in a program.
//! To select another, turn the default features off.

mod configure;
mod engine;
mod failure;
mod logging;
mod run;
mod simulate;

use std::process::ExitCode;
use std::sync::Arc;

pub use bayplan_framework as framework;
use bayplan_framework::profile::Registry;
use bayplan_kubernetes::api::Offline;
pub use bayplan_plugins::registry;
use clap::{Parser, Subcommand};

use crate::failure::Failure;
use crate::logging::LogArgs;

/// A Kubernetes scheduler for services, batch and AI work
#[derive(Debug, Parser)]
#[command(name = "bayplan", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
To see it work without a cluster, try `bayplan simulate`.

Logs go to standard error; RUST_LOG=debug shows more. The exit code is 0 for success, 2 for bad usage or \
input, and 1 for any other failure. Pods left waiting are not a failure.";

#[derive(Debug, Subcommand)]
enum Command {
    /// Schedule the pods of a cluster
    Run(Box<run::Args>),
    /// Schedule manifests or a cluster dump, with no cluster; with no file, a built-in demo
    Simulate(simulate::Args),
    /// Check configuration files
    Validate(configure::ValidateArgs),
    /// Print configuration files as native TOML
    Convert(configure::ConvertArgs),
}

/// Runs the command that the process's arguments name, with the plugins of `registry` and, as the last
/// default, `DefaultBinder`. It logs to standard error unless a `tracing` subscriber is installed already.
pub fn main(mut registry: Registry) -> ExitCode {
    // Volcano's chart passes this as an argument, with no shell to act on it.
    let cli = Cli::parse_from(std::env::args_os().filter(|argument| argument != "2>&1"));
    let log = if let Command::Run(args) = &cli.command { args.log } else { LogArgs::default() };
    log.install();
    // Every command knows the same plugins; `run` alone puts a real API server behind them.
    bayplan_kubernetes::register(&mut registry, Arc::new(Offline));
    let outcome = match cli.command {
        Command::Run(args) => run::run(*args, registry),
        Command::Simulate(args) => simulate::run(args, registry),
        Command::Validate(args) => configure::validate(args, registry),
        Command::Convert(args) => configure::convert(args, registry),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            log.report(&failure);
            failure.exit_code()
        }
    }
}
