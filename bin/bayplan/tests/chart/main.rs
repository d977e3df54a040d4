//! The Helm chart, installed with the real `helm` into a real API server.
//!
//! There is no kubelet, so [`replica`] runs the daemon as the chart's Deployment describes it.

#![allow(clippy::unwrap_used)]

mod audit;
mod cluster;
mod helm;
mod identity;
mod monitoring;
mod plugin;
mod rendering;
mod replica;
mod running;
mod scheduler_name;
mod static_pod;
mod user;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

/// A file of the repository.
fn file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(file(path)).unwrap()
}

/// What a program prints or, if it fails, all that it said.
fn run(command: &mut Command) -> Result<String, String> {
    run_on(Stdio::null(), command)
}

fn run_on(input: impl Into<Stdio>, command: &mut Command) -> Result<String, String> {
    let output = command.stdin(input).output().unwrap();
    let [printed, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(printed) } else { Err(printed + &errors) }
}

#[track_caller]
fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = xtask::wait_until(xtask::WAIT_TIMEOUT, probe) else {
        panic!("timed out waiting for {what}")
    };
    found
}

/// The items of a list that may be absent.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).iter().map(text)
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
