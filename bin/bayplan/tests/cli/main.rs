//! The `bayplan` command, as its users run it.

#![allow(clippy::unwrap_used)]

mod configure;
mod run;
mod simulate;
