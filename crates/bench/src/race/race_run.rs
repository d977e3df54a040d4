//! One run of one entrant, on a fresh cluster.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::{Client, ControlPlane, Programs};

use super::runner::Runner;
use super::{Workload, asking, audit};
use crate::objects::node;

pub(super) const PODS: &str = "/api/v1/namespaces/default/pods";
pub(super) const TIMEOUT: Duration = Duration::from_mins(10);

pub(super) enum Entrant {
    /// It decides nothing, and posts bindings from 32 threads.
    Floor,
    KubeScheduler,
    Bayplan(PathBuf),
    /// The same, while clients ask it questions.
    Asked(PathBuf),
}

#[derive(Default)]
pub(super) struct Outcome {
    /// From the first binding to the last, as a watch sees them.
    pub(super) pods_per_second: f64,
    pub(super) decision_us: f64,
    /// For each pod, from the scheduler's start until it has written all its events.
    pub(super) cpu_us: f64,
    pub(super) peak_mib: f64,
}

/// A run with `count` nodes and as many pods.
pub(super) struct RaceRun {
    pub(super) workload: Workload,
    pub(super) count: usize,
}

impl RaceRun {
    pub(super) fn run(&self, entrant: &Entrant) -> Result<Outcome> {
        let plane = ControlPlane::start(&Programs::find_or_install()?)?;
        let api = plane.client();
        post_each(api, self.count, |i| ("/api/v1/nodes".to_owned(), node(i)))?;
        post_each(api, self.count, |i| (PODS.to_owned(), (self.workload)(i, self.count)))?;
        let list = api.get(&format!("{PODS}?limit=1"))?;
        let version =
            list["metadata"]["resourceVersion"].as_str().context("a list has no version")?.to_owned();

        let (runner, span) = thread::scope(|scope| {
            let watch = scope.spawn(|| self.watch(api, version));
            let runner = match entrant {
                Entrant::Floor => post_each(api, self.count, binding).map(|()| None),
                Entrant::KubeScheduler => Runner::kube_scheduler(&plane).map(Some),
                Entrant::Bayplan(binary) => Runner::bayplan(&plane, binary).map(Some),
                Entrant::Asked(binary) => Runner::bayplan(&plane, binary).and_then(|runner| {
                    asking::until(&watch, &runner.client, &format!("p{}", self.count - 1))?;
                    Ok(Some(runner))
                }),
            };
            anyhow::Ok((runner?, watch.join().expect("the watch does not panic")?))
        })?;
        let count = self.count as f64;
        let outcome = Outcome { pods_per_second: count / span.as_secs_f64(), ..Outcome::default() };
        let Some(runner) = runner else { return Ok(outcome) };
        audit::await_events(api, self.count)?;
        let (cpu_us, peak_mib) = (runner.cpu_seconds()? * 1e6 / count, runner.peak_mib()?);
        audit::check(api)?;
        Ok(Outcome { decision_us: runner.decision_seconds()? * 1e6, cpu_us, peak_mib, ..outcome })
    }

    /// The time from the first binding to the last. A pod that is bound leaves the unbound ones as if deleted.
    fn watch(&self, api: &Client, mut version: String) -> Result<Duration> {
        let (deadline, mut times) = (Instant::now() + TIMEOUT, Vec::new());
        while times.len() < self.count {
            ensure!(Instant::now() < deadline, "only {} of {} pods were bound", times.len(), self.count);
            let path = format!("{PODS}?watch=1&fieldSelector=spec.nodeName%3D&resourceVersion={version}");
            for line in api.watch(&path, TIMEOUT)? {
                let event: Value = serde_json::from_str(&line)?;
                let seen = event["object"]["metadata"]["resourceVersion"].as_str();
                seen.with_context(|| format!("the watch broke off: {line}"))?.clone_into(&mut version);
                times.extend((event["type"] == "DELETED").then(Instant::now));
                if times.len() == self.count {
                    break;
                }
            }
        }
        Ok(times[self.count - 1] - times[0])
    }
}

/// Makes `count` requests, from many threads.
pub(super) fn post_each(
    api: &Client,
    count: usize,
    request: impl Fn(usize) -> (String, Value) + Sync,
) -> Result<()> {
    const THREADS: usize = 32;
    let post_from = |first| {
        let api = api.connecting_to(api.url());
        (first..count)
            .step_by(THREADS)
            .map(&request)
            .try_for_each(|(path, body)| api.post(&path, &body).map(drop))
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|first| scope.spawn(move || post_from(first))).collect();
        threads.into_iter().try_for_each(|thread| Ok(thread.join().expect("a request does not panic")?))
    })
}

fn binding(number: usize) -> (String, Value) {
    let (name, target) = (format!("p{number}"), json!({"kind": "Node", "name": format!("n{number}")}));
    let body = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": target});
    (format!("{PODS}/{name}/binding"), body)
}
