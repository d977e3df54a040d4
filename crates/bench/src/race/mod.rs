//! Bayplan against kube-scheduler on a real API server: the same nodes and pods, and a fresh cluster for each.

mod asking;
mod audit;
mod backlog;
mod cluster;
pub(crate) mod encodings;
pub(crate) mod failover;
mod gangs;
mod runner;
mod steady;
mod unbound;

use std::array;
use std::path::PathBuf;

use anyhow::Result;

pub(crate) use self::backlog::asked;
use crate::{Options, median};

/// Returns kube-scheduler's mean decision on the basic workload, in microseconds.
pub(crate) fn run(options: &Options) -> Result<Option<f64>> {
    let decision = backlog::run(options)?;
    gangs::run(options)?;
    steady::run(options)?;
    Ok(decision)
}

/// Each entrant's median of each measure. They take turns, so that a slow moment of the machine falls on all alike.
fn in_turns<Entrant, const ENTRANTS: usize, const MEASURES: usize>(
    options: &Options,
    entrants: &[Entrant; ENTRANTS],
    mut run: impl FnMut(&Entrant) -> Result<[f64; MEASURES]>,
) -> Result<[[f64; MEASURES]; ENTRANTS]> {
    let mut outcomes = [const { Vec::new() }; ENTRANTS];
    for _ in 0..options.runs.get() {
        for (entrant, outcomes) in entrants.iter().zip(&mut outcomes) {
            outcomes.push(run(entrant)?);
        }
    }
    Ok(outcomes.map(|runs| array::from_fn(|measure| median(runs.iter().map(|outcome| outcome[measure])))))
}

fn binary(options: &Options) -> std::io::Result<PathBuf> {
    options.bayplan.clone().map_or_else(|| Ok(std::env::current_exe()?.with_file_name("bayplan")), Ok)
}
