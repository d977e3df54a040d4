//! `bayplan simulate`: the scheduling loop on manifests, with no cluster.

use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use bayplan_config::{Config, Source};
use bayplan_framework::profile::Registry;
use bayplan_sim::{DEMO, DEMO_CONFIG, Report, Simulation};

use crate::Failure;
use crate::engine::EngineArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Kubernetes objects as YAML or JSON: a file, a folder, or - for standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The form of the report
    #[arg(long, short, value_enum, default_value_t = Format::Text)]
    output: Format,

    /// Let pods arrive at their creation times and end after their run times, and report waits and utilisation
    #[arg(long, requires = "files")]
    replay: bool,

    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    /// A summary
    Text,
    /// Every pod
    Json,
}

#[expect(clippy::needless_pass_by_value, reason = "every command takes its arguments and the registry")]
pub(crate) fn run(args: Args, registry: Registry) -> Result<(), Failure> {
    let config = if args.files.is_empty() && args.engine.config.is_empty() {
        Config::from_sources(&[Source::new("the demo", DEMO_CONFIG)], &registry)?.config
    } else {
        args.engine.config(&registry)?
    };
    if !config.extenders.is_empty() {
        tracing::warn!("extenders are left out, because a simulation makes no requests");
    }
    let mut simulation = Simulation::new(&registry, args.engine.settings(&config)).map_err(Failure::input)?;
    if args.files.is_empty() {
        simulation.read("the demo", DEMO.as_bytes())?;
    }
    for file in &args.files {
        read(&mut simulation, file).map_err(Failure::input)?;
    }
    let report = if args.replay { simulation.replay() } else { simulation.run() }.map_err(Failure::input)?;
    for warning in &report.warnings {
        tracing::warn!("{warning}");
    }
    match print(&report, &args) {
        // Whoever closed the pipe has read all that they wanted.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        printed => Ok(printed.context("cannot write the report")?),
    }
}

fn read(simulation: &mut Simulation, file: &Path) -> anyhow::Result<()> {
    if file != Path::new("-") {
        return Ok(simulation.read_path(file)?);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
    Ok(simulation.read("standard input", &bytes)?)
}

fn print(report: &Report, args: &Args) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match args.output {
        Format::Json => {
            serde_json::to_writer_pretty(&mut out, report)?;
            writeln!(out)?;
        }
        Format::Text if args.files.is_empty() => {
            writeln!(
                out,
                "{report}\nThis is the built-in demo. For your own manifests: bayplan simulate FILE..."
            )?;
        }
        Format::Text => write!(out, "{report}")?,
    }
    out.flush()
}
