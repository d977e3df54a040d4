//! A scheduler starts on an empty cluster, for which many pods are waiting.

use std::thread;

use anyhow::Result;
use serde_json::{Value, json};
use xtask::{ControlPlane, Programs};

use super::cluster::{self, NODES, PODS, post_each};
use super::runner::Scheduler;
use super::unbound::Unbound;
use super::{asking, audit, binary, in_turns};
use crate::objects::{
    HOST, NODE_CPUS, Object, ZONE, large, node, pod, required, spread, spread_pod, term, unique,
};
use crate::table::{figure, heading, row};
use crate::{Options, plot};

/// Makes a pod from its number and the number of pods in all.
type Workload = fn(usize, usize) -> Value;

const WORKLOADS: [(&str, Workload); 5] = [
    ("basic", |i, _| pod(i)),
    ("mixed", |i, count| unique(i, i, count)),
    ("spread", |i, _| spread_pod(i, spread(ZONE, 1, "DoNotSchedule"))),
    ("anti-affinity", |i, _| {
        let app = format!("a{}", i % 4);
        pod(i).app(&app).with("spec.affinity", required("podAntiAffinity", &term(&app, HOST)))
    }),
    ("large", |i, _| large(pod(i))),
];
/// Of nodes, and of pods.
const COUNT: usize = 5000;

const MEASURES: [&str; 5] = [
    "Pods/s",
    "Decision, µs",
    "CPU for each pod, µs",
    "Peak memory, MiB",
    "Control plane's CPU for each pod, µs",
];

enum Entrant {
    /// It decides nothing, and posts bindings from 32 threads.
    Floor,
    Alone(Scheduler),
    /// While clients ask it questions.
    Asked(Scheduler),
}

/// Returns kube-scheduler's mean decision on the basic workload, in microseconds.
pub(super) fn run(options: &Options) -> Result<Option<f64>> {
    let workloads: Vec<_> = WORKLOADS.into_iter().filter(|(name, _)| options.wants(name)).collect();
    if workloads.is_empty() {
        return Ok(None);
    }
    let schedulers = [Scheduler::Bayplan(binary(options)?), Scheduler::Kube];
    let [our_name, peer_name] = schedulers.each_ref().map(Scheduler::name);
    let [ours, peer] = schedulers.map(Entrant::Alone);
    let entrants = [Entrant::Floor, ours, peer];
    heading("On a real API server: a backlog", &[&["Workload", "Scheduler"][..], &MEASURES].concat());
    let (mut basic, mut bars) = (None, Vec::new());
    for (name, workload) in workloads {
        let [[floor, ..], ours, peer] =
            in_turns(options, &entrants, |entrant| race(entrant, workload, options.count(COUNT)))?;
        row(
            name,
            ["Floor".to_owned(), figure(floor)].into_iter().chain(vec![String::new(); MEASURES.len() - 1]),
        );
        for (scheduler, medians, colour) in [(our_name, ours, plot::BAYPLAN), (peer_name, peer, plot::PEER)] {
            row(name, [scheduler.to_owned()].into_iter().chain(medians.map(figure)));
            let [_, _, cpu, ..] = medians;
            bars.push((format!("{name}: {scheduler}"), cpu, colour));
        }
        let [_, decision, ..] = peer;
        basic = basic.or((name == "basic").then_some(decision));
    }
    plot::bars(&options.out.join("race.svg"), "The scheduler's CPU for each pod, µs", &bars)?;
    Ok(basic)
}

/// The basic race, without and with questions.
pub(crate) fn asked(options: &Options) -> Result<()> {
    heading("While it is asked", &[&["Clients"][..], &MEASURES[..4]].concat());
    let bayplan = || binary(options).map(Scheduler::Bayplan);
    let entrants = [Entrant::Alone(bayplan()?), Entrant::Asked(bayplan()?)];
    let medians =
        in_turns(options, &entrants, |entrant| race(entrant, WORKLOADS[0].1, options.count(COUNT)))?;
    for (name, [of_daemon @ .., _]) in ["None", "Four"].into_iter().zip(medians) {
        row(name, of_daemon.map(figure));
    }
    Ok(())
}

/// The [`MEASURES`] of one run on a fresh cluster, with `count` nodes and as many pods.
fn race(entrant: &Entrant, workload: Workload, count: usize) -> Result<[f64; MEASURES.len()]> {
    let plane = ControlPlane::start(&Programs::find_or_install()?)?;
    let api = plane.client();
    post_each(api, count, |i| (NODES.to_owned(), node(i)))?;
    let pod = |i| match entrant {
        Entrant::Floor => workload(i, count),
        Entrant::Alone(scheduler) | Entrant::Asked(scheduler) => scheduler.own(workload(i, count)),
    };
    post_each(api, count, |i| (PODS.to_owned(), pod(i)))?;
    let (mut unbound, plane_cpu_before) = (Unbound::from_now(api)?, cluster::cpu_seconds(&plane)?);

    let (runner, binds) = thread::scope(|scope| {
        let watch = scope.spawn(|| unbound.binds(count, |_| Ok(())));
        let runner = match entrant {
            Entrant::Floor => post_each(api, count, binding).map(|()| None),
            Entrant::Alone(scheduler) => scheduler.start(&plane, None).map(Some),
            Entrant::Asked(scheduler) => scheduler.start(&plane, None).and_then(|runner| {
                asking::until(&watch, &runner.client, &format!("p{}", count - 1))?;
                Ok(Some(runner))
            }),
        };
        anyhow::Ok((runner?, watch.join().expect("the watch does not panic")?))
    })?;
    let pods_per_second = count as f64 / (binds[count - 1] - binds[0]).as_secs_f64();
    let Some(runner) = runner else { return Ok([pods_per_second, 0.0, 0.0, 0.0, 0.0]) };
    audit::await_events(api, count)?;
    let [cpu, plane_cpu] = [runner.cpu_seconds()?, cluster::cpu_seconds(&plane)? - plane_cpu_before]
        .map(|seconds| seconds * 1e6 / count as f64);
    let peak_mib = runner.peak_mib()?;
    audit::check(api, NODE_CPUS)?;
    Ok([pods_per_second, runner.decision_seconds()? * 1e6, cpu, peak_mib, plane_cpu])
}

fn binding(number: usize) -> (String, Value) {
    let (name, target) = (format!("p{number}"), json!({"kind": "Node", "name": format!("n{number}")}));
    let body = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": target});
    (format!("{PODS}/{name}/binding"), body)
}
