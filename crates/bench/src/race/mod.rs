//! Bayplan against kube-scheduler on a real API server: the same nodes and backlog, and a fresh cluster for each.

mod asking;
mod audit;
pub(crate) mod failover;
mod race_run;
mod runner;

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use self::race_run::{Entrant, Outcome, RaceRun};
use crate::objects::{HOST, Object, ZONE, pod, required, spread, spread_pod, term, unique};
use crate::table::{figure, heading, row};
use crate::{Options, median, plot};

/// Makes a pod from its number and the number of pods in all.
type Workload = fn(usize, usize) -> Value;

const WORKLOADS: [(&str, Workload); 4] = [
    ("basic", |i, _| pod(i)),
    ("mixed", |i, count| unique(i, i, count)),
    ("spread", |i, _| spread_pod(i, spread(ZONE, 1, "DoNotSchedule"))),
    ("anti-affinity", |i, _| {
        let app = format!("a{}", i % 4);
        pod(i).app(&app).with("spec.affinity", required("podAntiAffinity", &term(&app, HOST)))
    }),
];

const MEASURES: [fn(&Outcome) -> f64; 4] = [
    |outcome| outcome.pods_per_second,
    |outcome| outcome.decision_us,
    |outcome| outcome.cpu_us,
    |outcome| outcome.peak_mib,
];

/// Returns kube-scheduler's mean decision on the basic workload, in microseconds.
pub(crate) fn run(options: &Options) -> Result<Option<f64>> {
    let binary = binary(options)?;
    let entrants = [Entrant::Floor, Entrant::KubeScheduler, Entrant::Bayplan(binary)];
    let columns =
        ["Workload", "Floor, pods/s", "Pods/s", "Decision, µs", "CPU for each pod, µs", "Peak memory, MiB"];
    heading("On a real API server: Bayplan / kube-scheduler", &columns);
    let (mut basic, mut bars) = (None, Vec::new());
    for (name, workload) in WORKLOADS.into_iter().filter(|(name, _)| options.wants(name)) {
        let [floor, peer, bayplan] =
            in_turns(options, &RaceRun { workload, count: options.count(5000) }, &entrants)?;
        let pairs = bayplan
            .iter()
            .zip(peer)
            .map(|(bayplan, peer)| format!("{} / {}", figure(*bayplan), figure(peer)));
        row(name, [figure(floor[0])].into_iter().chain(pairs));
        bars.push((format!("{name}: Bayplan"), bayplan[2], plot::BAYPLAN));
        bars.push((format!("{name}: kube-scheduler"), peer[2], plot::PEER));
        basic = basic.or((name == "basic").then_some(peer[1]));
    }
    plot::bars(&options.out.join("race.svg"), "The scheduler's CPU for each pod, µs", &bars)?;
    Ok(basic)
}

/// The basic race, without and with questions.
pub(crate) fn asked(options: &Options) -> Result<()> {
    heading(
        "While it is asked",
        &["Clients", "Pods/s", "Decision, µs", "CPU for each pod, µs", "Peak memory, MiB"],
    );
    let entrants = [Entrant::Bayplan(binary(options)?), Entrant::Asked(binary(options)?)];
    let race_run = RaceRun { workload: WORKLOADS[0].1, count: options.count(5000) };
    for (name, medians) in ["None", "Four"].into_iter().zip(in_turns(options, &race_run, &entrants)?) {
        row(name, medians.map(figure));
    }
    Ok(())
}

/// Each entrant's medians. They take turns, so that a slow moment of the machine falls on all alike.
fn in_turns<const N: usize>(
    options: &Options,
    race_run: &RaceRun,
    entrants: &[Entrant; N],
) -> Result<[[f64; 4]; N]> {
    let mut outcomes = [const { Vec::new() }; N];
    for _ in 0..options.runs.get() {
        for (entrant, outcomes) in entrants.iter().zip(&mut outcomes) {
            outcomes.push(race_run.run(entrant)?);
        }
    }
    Ok(outcomes.map(|runs| MEASURES.map(|measure| median(runs.iter().map(measure)))))
}

fn binary(options: &Options) -> std::io::Result<PathBuf> {
    options.bayplan.clone().map_or_else(|| Ok(std::env::current_exe()?.with_file_name("bayplan")), Ok)
}
