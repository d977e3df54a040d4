//! A full cluster with queues and a backlog. At a fixed rate a pod arrives, and then a running pod ends.
//!
//! An arrival has a higher priority than the backlog and may not preempt, so the room of the next end is its own. Its wait
//! is then the scheduler's doing. Behind the backlog, it would wait for as many ends under any scheduler.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use xtask::{Client, ControlPlane, Programs};

use super::cluster::{self, NODES, PODS, connections, in_parallel, post_each};
use super::runner::Scheduler;
use super::unbound::{Change, Unbound};
use super::{audit, binary, in_turns};
use crate::Options;
use crate::objects::{NODE_CPUS, Object, large, node, sized};
use crate::table::{figure, heading, row};

const NAME: &str = "steady";
const NODE_COUNT: usize = 1000;
const QUEUES: usize = 10;
/// Between one arrival and the next.
const INTERVAL: Duration = Duration::from_millis(25);
const URGENT: &str = "urgent";
/// For the scheduler to have written its events about the backlog.
const QUIET: Duration = Duration::from_secs(3);

/// The pods, by their numbers. Each takes one CPU.
struct Pods {
    /// They fill the nodes. There is one for each of the others, so the room lasts whichever pods get it.
    running: Range<usize>,
    backlog: Range<usize>,
    arrivals: Range<usize>,
}

/// What the watch saw while the pods arrived.
#[derive(Default)]
struct Waits {
    /// From each arrival's creation to its bind.
    times: Vec<Duration>,
    backlog_bound: usize,
}

pub(super) fn run(options: &Options) -> Result<()> {
    if !options.wants(NAME) {
        return Ok(());
    }
    let columns = [
        "Scheduler",
        "Median, ms",
        "99th percentile, ms",
        "Backlog pods bound",
        "Evictions",
        "CPU for each pod bound, µs",
        "Peak memory, MiB",
    ];
    heading("On a real API server: a steady load, from a pod's creation to its bind", &columns);
    let schedulers = [Scheduler::Bayplan(binary(options)?), Scheduler::Kube];
    let medians = in_turns(options, &schedulers, |scheduler| race(scheduler, options.count(NODE_COUNT)))?;
    for (scheduler, [median, tail, backlog_bound, evicted, cpu, peak_mib]) in schedulers.iter().zip(medians) {
        let counts = [backlog_bound, evicted].map(|count| figure(count).replace(".0", ""));
        row(scheduler.name(), [[median, tail].map(figure), counts, [cpu, peak_mib].map(figure)].concat());
    }
    Ok(())
}

fn race(scheduler: &Scheduler, nodes: usize) -> Result<[f64; 6]> {
    let plane = ControlPlane::start(&Programs::find_or_install()?)?;
    let (api, pods) = (plane.client(), Pods::on(nodes));
    let pod = |number| scheduler.own(pod(number));
    let class = json!({"metadata": {"name": URGENT}, "value": 100, "preemptionPolicy": "Never"});
    api.post("/apis/scheduling.k8s.io/v1/priorityclasses", &class)?;
    post_each(api, nodes, |i| (NODES.to_owned(), node(i)))?;
    post_each(api, pods.running.len(), |i| (PODS.to_owned(), pod(i).on(i % nodes)))?;
    post_each(api, pods.backlog.len(), |i| (PODS.to_owned(), pod(pods.backlog.start + i)))?;

    let (mut unbound, mut reported) = (Unbound::from_now(api)?, BTreeSet::new());
    let runner = scheduler.start(&plane, Some(&queues()?))?;
    unbound.until("each pod of the backlog to say why it waits", |seen| {
        ensure!(seen.change == Change::Reported, "p{} was bound to a full cluster", seen.pod);
        reported.insert(seen.pod);
        Ok(reported.len() == pods.backlog.len())
    })?;
    thread::sleep(QUIET);

    let cpu_before = runner.cpu_seconds()?;
    let (ended, Waits { mut times, backlog_bound }) = thread::scope(|scope| {
        let watch = scope.spawn(|| pods.watch(&mut unbound));
        let ended = pods.arrive_and_end(api, pod, || watch.is_finished())?;
        anyhow::Ok((ended, watch.join().expect("the watch does not panic")?))
    })?;
    let cpu = (runner.cpu_seconds()? - cpu_before) * 1e6 / (times.len() + backlog_bound) as f64;
    let peak_mib = runner.peak_mib()?;
    audit::check_bound(api, NODE_CPUS)?;
    let evicted = pods.arrivals.end - ended - cluster::count(api, PODS)?;
    times.sort_unstable();
    let percentile = |rank: usize| times[(times.len() * rank).div_ceil(100) - 1].as_secs_f64() * 1e3;
    Ok([percentile(50), percentile(99), backlog_bound as f64, evicted as f64, cpu, peak_mib])
}

fn queues() -> Result<String> {
    let mut file = String::new();
    (0..QUEUES).try_for_each(|queue| writeln!(file, "[queues.q{queue}]\nweight = 1"))?;
    Ok(file)
}

fn pod(number: usize) -> Value {
    // With no kubelet to end it, an evicted pod would otherwise keep its room.
    large(sized(number, 1000, 1 << 20))
        .with("spec.terminationGracePeriodSeconds", 0)
        .label("bayplan.io/queue", &format!("q{}", number % QUEUES))
}

impl Pods {
    fn on(nodes: usize) -> Self {
        let running = nodes * NODE_CPUS as usize;
        let first_arrival = running + running / 2;
        Self { running: 0..running, backlog: running..first_arrival, arrivals: first_arrival..2 * running }
    }

    /// Keeps to the clock, however long an earlier request takes. After the last arrival, pods end until `is_over`.
    /// Returns how many have ended.
    fn arrive_and_end(
        &self,
        api: &Client,
        pod: impl Fn(usize) -> Value + Sync,
        is_over: impl Fn() -> bool + Sync,
    ) -> Result<usize> {
        let (began, ended) = (Instant::now(), AtomicUsize::new(0));
        in_parallel(&connections(api), self.running.len(), |api, tick| {
            if !is_over() {
                thread::sleep((INTERVAL * u32::try_from(tick)?).saturating_sub(began.elapsed()));
            }
            if is_over() {
                return Ok(());
            }
            if let Some(number) = self.arrivals.clone().nth(tick) {
                api.post(PODS, &pod(number).with("spec.priorityClassName", URGENT))?;
            }
            match api.delete_now(&format!("{PODS}/p{tick}")) {
                Ok(_) => _ = ended.fetch_add(1, Relaxed),
                Err(evicted) if evicted.status() == Some(404) => {}
                Err(error) => return Err(error.into()),
            }
            Ok(())
        })?;
        Ok(ended.into_inner())
    }

    fn watch(&self, unbound: &mut Unbound) -> Result<Waits> {
        let (mut waits, mut created) = (Waits::default(), BTreeMap::new());
        unbound.until("every arrival to be bound", |seen| {
            match seen.change {
                Change::Created => _ = created.insert(seen.pod, seen.time),
                Change::Reported => {}
                Change::Bound => match created.get(&seen.pod) {
                    Some(&since) => waits.times.push(seen.time - since),
                    None => waits.backlog_bound += 1,
                },
            }
            Ok(waits.times.len() == self.arrivals.len())
        })?;
        Ok(waits)
    }
}
