//! `bayplan validate` and `bayplan convert`.

use std::io::{Write, stderr};
use std::path::PathBuf;
use std::time::SystemTime;

use bayplan_config::{Config, Loaded};
use bayplan_framework::profile::Registry;

use crate::Failure;
use crate::engine::load;
use crate::output::write_out;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bayplan validate queues.toml kube-scheduler.yaml")]
pub(crate) struct ValidateArgs {
    /// Native TOML, kube-scheduler, YuniKorn or Volcano files, checked together as --config would read them
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bayplan convert queues.yaml > bayplan.toml")]
pub(crate) struct ConvertArgs {
    /// Native TOML, kube-scheduler, YuniKorn or Volcano files, merged into one
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

#[expect(clippy::needless_pass_by_value, reason = "every command has this signature")]
pub(crate) fn validate(args: ValidateArgs, registry: Registry) -> Result<(), Failure> {
    let mut loaded = load(&args.files, &registry)?;
    loaded.warn_of_ended_bookings(SystemTime::now());
    let config = print_warnings(loaded);
    let profiles = config.settings().profiles;
    let names: Vec<_> = profiles.iter().map(|profile| profile.name.escape_debug().to_string()).collect();
    let mut summary = format!("The configuration is valid.\nprofiles: {}\n", names.join(", "));
    for extender in &config.extenders {
        summary.extend(["extender: ", &extender.url, "\n"]);
    }
    print(&summary)
}

#[expect(clippy::needless_pass_by_value, reason = "every command has this signature")]
pub(crate) fn convert(args: ConvertArgs, registry: Registry) -> Result<(), Failure> {
    print(&print_warnings(load(&args.files, &registry)?).to_toml())
}

/// Warnings are these commands' output rather than a log, so `RUST_LOG` does not hide them.
fn print_warnings(loaded: Loaded) -> Config {
    let Loaded { config, warnings, .. } = loaded;
    for warning in warnings {
        _ = writeln!(stderr(), "warning: {warning}");
    }
    config
}

fn print(text: &str) -> Result<(), Failure> {
    write_out(|out| out.write_all(text.as_bytes()))
}
