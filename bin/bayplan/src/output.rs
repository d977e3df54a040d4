//! Standard output: text for people, or JSON for programs.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::ops::ControlFlow;

use anyhow::Context;
use serde::Serialize;

use crate::Failure;

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct OutputArgs {
    /// The form of the answer
    #[arg(long, short, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    output: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    /// For people
    Text,
    /// For programs, with nothing left out
    Json,
}

impl OutputArgs {
    pub(crate) fn is_json(self) -> bool {
        matches!(self.output, Format::Json)
    }

    pub(crate) fn print(self, json: &impl Serialize, text: impl Display) -> Result<(), Failure> {
        write_out(|out| match self.output {
            Format::Text => write!(out, "{text}"),
            Format::Json => serde_json::to_writer_pretty(&mut *out, json)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(out)),
        })
    }
}

pub(crate) fn write_out(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    write_more(write).map(drop)
}

/// The same for an answer that goes on. It breaks once nobody reads.
pub(crate) fn write_more(
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<ControlFlow<()>, Failure> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        // Whoever closed the pipe has read all that they wanted.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        written => Ok(ControlFlow::Continue(written.context("cannot write the answer")?)),
    }
}
