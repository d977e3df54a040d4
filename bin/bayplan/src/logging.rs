//! The log on standard error.

use std::io::{self, IsTerminal, Write, stderr};

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use crate::Failure;

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub(crate) struct LogArgs {
    /// From 4, log each bind and each waiting pod
    #[arg(short = 'v', long = "v", value_name = "LEVEL", overrides_with = "verbosity")]
    verbosity: Option<u32>,

    /// How each line of the log is written
    #[arg(long, value_name = "FORMAT", default_value = "text", alias = "logging-format")]
    log_format: Format,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

impl LogArgs {
    /// Does nothing if a subscriber is installed already.
    pub(crate) fn install(self) {
        let log = tracing_subscriber::fmt().with_env_filter(self.filter()).with_writer(|| Entry(stderr()));
        match self.log_format {
            Format::Text => {
                let is_coloured = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
                _ = log.with_ansi(is_coloured).with_target(false).try_init();
            }
            Format::Json => {
                if log.json().flatten_event(true).try_init().is_ok() {
                    // A plugin's panic is survived, and must not leave lines that a collector cannot read.
                    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
                }
            }
        }
    }

    /// Says why the command has failed.
    pub(crate) fn report(self, failure: &Failure) {
        match self.log_format {
            Format::Json if tracing::enabled!(tracing::Level::ERROR) => tracing::error!("{failure}"),
            Format::Json | Format::Text => _ = writeln!(stderr(), "error: {failure}"),
        }
    }

    /// The verbosity is on klog's scale, where Deployments commonly run at up to 3 and 4 is for debugging.
    fn filter(self) -> EnvFilter {
        let base = std::env::var(EnvFilter::DEFAULT_ENV).ok().filter(|directives| !directives.is_empty());
        let level = match self.verbosity {
            None | Some(..4) => "",
            Some(4 | 5) => ",bayplan=debug",
            Some(6..) => ",bayplan=trace",
        };
        EnvFilter::builder()
            .with_default_directive(LevelFilter::INFO.into())
            .parse_lossy([base.as_deref().unwrap_or("info"), level].concat())
    }
}

/// Takes one entry at a time, and indents its further lines, so that nothing that it quotes can pass for another.
struct Entry<W>(W);

impl<W: Write> Write for Entry<W> {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(entry);
        let text = text.trim_end_matches('\n').replace('\r', "\\r").replace('\n', "\n    ") + "\n";
        self.0.write_all(text.as_bytes()).map(|()| entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
