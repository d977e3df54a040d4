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

mod cluster;
mod completions;
mod configure;
mod engine;
mod failure;
mod input;
mod inspect;
mod logging;
mod output;
mod progress;
mod remote;
mod run;
mod runtime;
mod simulate;
mod snapshot;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

pub use bayplan_framework as framework;
use bayplan_framework::profile::Registry;
use bayplan_kubernetes::api::Offline;
pub use bayplan_plugins::registry;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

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
To see it work without a cluster, try `bayplan simulate --serve` and `bayplan explain research/finetune --demo`. \
Linked into your PATH as kubectl-bayplan, it is a plugin: `kubectl bayplan queues`.

Logs go to standard error; RUST_LOG=debug shows more. The exit code is 0 for success, 2 for bad usage or \
input, and 1 for any other failure. Pods left waiting are not a failure.";

#[derive(Debug, Subcommand)]
enum Command {
    /// Schedule the pods of a cluster
    Run(Box<run::Args>),
    /// Schedule manifests or a cluster dump, with no cluster; with no file, a built-in demo
    Simulate(Box<simulate::Args>),
    /// List the jobs that wait or run, with their place in line and their estimated start or end
    Jobs(Box<inspect::JobsArgs>),
    /// Say why a pod, gang or Job waits and what would let it start, or where it would go
    Explain(Box<inspect::ExplainArgs>),
    /// Show the queue tree: what each queue uses, is entitled to, may have and waits for
    Queues(Box<inspect::QueuesArgs>),
    /// Show how full the nodes are
    Nodes(Box<inspect::NodesArgs>),
    /// Save what scheduling needs of a cluster, and nothing secret, for simulate and explain
    Snapshot(Box<snapshot::Args>),
    /// Check configuration files
    Validate(configure::ValidateArgs),
    /// Print configuration files as native TOML
    Convert(configure::ConvertArgs),
    /// Print a shell's completions
    Completions(completions::Args),
}

/// Runs the command that the process's arguments name, with the plugins of `registry`.
///
/// It adds those that need Kubernetes' types: `VolumeRestrictions`, `NodeVolumeLimits`, `VolumeBinding`, `VolumeZone`,
/// `DynamicResources`, `NodeDeclaredFeatures`, `GpuPacking` and `DefaultBinder`. To replace one, give yours another
/// name and disable it.
///
/// This is a whole `main`: it prints, exits on bad usage, and installs a `tracing` subscriber if there is none.
pub fn main(mut registry: Registry) -> ExitCode {
    let cli = parse();
    let log = if let Command::Run(args) = &cli.command { args.log } else { LogArgs::default() };
    log.install();
    let outcome = add_kubernetes_plugins(&mut registry).and_then(|()| match cli.command {
        Command::Run(args) => run::run(*args, registry),
        Command::Simulate(args) => simulate::run(*args, registry),
        Command::Jobs(args) => inspect::jobs(*args, registry),
        Command::Explain(args) => inspect::explain(*args, registry),
        Command::Queues(args) => inspect::queues(*args, registry),
        Command::Nodes(args) => inspect::nodes(*args, registry),
        Command::Snapshot(args) => snapshot::run(*args, registry),
        Command::Completions(args) => completions::run(args, Cli::command()),
        Command::Validate(args) => configure::validate(args, registry),
        Command::Convert(args) => configure::convert(args, registry),
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            log.report(&failure);
            failure.exit_code()
        }
    }
}

/// Every command knows the same plugins; `run` alone puts a real API server behind them.
fn add_kubernetes_plugins(registry: &mut Registry) -> Result<(), Failure> {
    let mut added = Registry::new();
    bayplan_kubernetes::register(&mut added, Arc::new(Offline));
    if let Some(name) = registry.names().find(|name| added.names().any(|other| other == *name)) {
        return Err(anyhow::anyhow!("the plugin name {name} is Bayplan's own; give yours another").into());
    }
    bayplan_kubernetes::register(registry, Arc::new(Offline));
    Ok(())
}

fn parse() -> Cli {
    // Volcano's chart passes this as an argument, with no shell to act on it.
    let arguments: Vec<_> = std::env::args_os().filter(|argument| argument != "2>&1").collect();
    let mut command = Cli::command();
    if arguments
        .first()
        .and_then(|program| Path::new(program).file_stem())
        .is_some_and(|stem| stem == "kubectl-bayplan")
    {
        command = command.bin_name("kubectl bayplan");
    }
    Cli::from_arg_matches(&command.get_matches_from(arguments)).unwrap_or_else(|error| error.exit())
}
