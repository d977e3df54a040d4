//! Measurements that run in a process of their own, so that its peak memory is theirs.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs, process};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{dump, growth};

#[derive(Serialize, Deserialize)]
pub(crate) enum Job {
    Fill(growth::Fill),
    Simulate(PathBuf),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Cost {
    pub(crate) seconds: f64,
    pub(crate) peak_mib: f64,
}

impl Job {
    pub(crate) fn run(&self) -> Result<Cost> {
        let mut command = Command::new(env::current_exe()?);
        let output =
            command.arg("--job").arg(serde_json::to_string(self)?).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "a measurement ended with {}", output.status);
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

/// The other process's side.
pub(crate) fn serve(job: &str) -> Result<()> {
    let time = match serde_json::from_str(job)? {
        Job::Fill(fill) => fill.run(),
        Job::Simulate(file) => dump::simulate(&file)?,
    };
    let cost = Cost { seconds: time.as_secs_f64(), peak_mib: peak_mib(process::id())? };
    println!("{}", serde_json::to_string(&cost)?);
    Ok(())
}

/// The most memory that a process has had resident.
pub(crate) fn peak_mib(process: u32) -> Result<f64> {
    let status =
        fs::read_to_string(format!("/proc/{process}/status")).context("memory is read from Linux's /proc")?;
    let kibibytes = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1);
    Ok(kibibytes.context("the process has ended")?.parse::<f64>()? / 1024.0)
}

/// The CPU time that a process has used, in all its threads.
pub(crate) fn cpu_seconds(process: u32) -> Result<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat =
        fs::read_to_string(format!("/proc/{process}/stat")).context("CPU is read from Linux's /proc")?;
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let user_and_system = after_name.split_whitespace().skip(11).take(2).map(str::parse::<f64>);
    Ok(user_and_system.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}
