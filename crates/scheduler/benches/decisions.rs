//! The time of one pod's whole decision on 5,000 nodes, on the fast path and on the plain one.
//!
//! `cargo bench -p bayplan-scheduler [-- WORKLOAD]` prints the median of five runs of each workload.
#![expect(clippy::print_stdout, reason = "a benchmark's result is its output")]

use std::num::NonZeroUsize;
use std::time::{Duration, Instant, SystemTime};

use bayplan_framework::engine::Path;
use bayplan_framework::model::{
    Enforcement, LabelSelector, ObjectKey, ObjectUpdate, PodAffinityTerm, Requirement, Service,
    SpreadConstraint,
};
use bayplan_framework::testing::{HOSTNAME, PodBuilder, node, pod};
use bayplan_scheduler::{Action, Channel, Event, Scheduler, Settings};

const NODES: usize = 5000;
const ZONE: &str = "topology.kubernetes.io/zone";

type Workload = fn(usize) -> PodBuilder;

const WORKLOADS: [(&str, Workload); 6] = [
    ("basic", basic),
    ("100 shapes", |i| sized(i, 100 + i % 100, 500)),
    ("mixed", |i| {
        let unique = sized(i, 50 + i * 37 % 900, 64 + i);
        if i % 4 == 0 { unique.selects(ZONE, &format!("z{}", i % 3)) } else { unique }
    }),
    ("spread", |i| {
        let even = SpreadConstraint::new(ZONE, 1, Enforcement::DoNotSchedule, app("web"));
        basic(i).label("app", "web").spec(|spec| spec.spread.push(even))
    }),
    ("default spread", |i| basic(i).label("app", "served")),
    ("anti-affinity", |i| {
        let name = format!("a{}", i % 4);
        let apart = PodAffinityTerm::new(app(&name), vec!["default".into()], HOSTNAME);
        basic(i).label("app", &name).spec(|spec| spec.pod_anti_affinity.required.push(apart))
    }),
];

fn sized(i: usize, millicores: usize, mebibytes: usize) -> PodBuilder {
    pod(&format!("p{i:05}"), &format!("cpu={millicores}m, memory={mebibytes}Mi"))
}

fn basic(i: usize) -> PodBuilder {
    sized(i, 100, 500)
}

fn app(name: &str) -> LabelSelector {
    [Requirement::equals("app", name)].into_iter().collect()
}

/// The mean time to decide each of a backlog of `pods`.
fn run(workload: Workload, path: Path, pods: usize) -> Duration {
    let mut settings = Settings::default();
    (settings.adopts_all_pods, settings.max_binds_in_flight) = (true, NonZeroUsize::MAX);
    settings.engine.path = path;
    let mut scheduler =
        Scheduler::new(&bayplan_plugins::registry(), settings).expect("the defaults are valid");

    let mut service = Service::default();
    service.selector = [("app", "served")].into_iter().collect();
    let nodes =
        (0..NODES).map(|i| node(&format!("n{i}"), "cpu=4, memory=32Gi").label(ZONE, &format!("z{}", i % 3)));
    let cluster = nodes.map(|node| node.build().into()).chain((0..pods).map(|i| workload(i).build().into()));
    let service = Event::Object(ObjectUpdate::set(ObjectKey::new("default", "served"), service));
    let mut actions = Vec::with_capacity(pods);
    // Pods are admitted once these two are synced, and decided once the nodes are too.
    let admit = [service, Event::Synced(Channel::Objects), Event::Synced(Channel::Pods)];
    scheduler.step(SystemTime::UNIX_EPOCH, cluster.chain(admit), &mut actions);

    let started = Instant::now();
    scheduler.step(SystemTime::UNIX_EPOCH, [Event::Synced(Channel::Nodes)], &mut actions);
    let elapsed = started.elapsed();
    assert_eq!(actions.iter().filter(|action| matches!(action, Action::Bind(_))).count(), pods);
    elapsed / u32::try_from(pods).unwrap_or(u32::MAX)
}

fn main() {
    bayplan_locking::detector::disable();
    let only = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    println!("{:16}{:>12}{:>12}", "per pod", "fast path", "plain path");
    for (name, workload) in
        WORKLOADS.into_iter().filter(|(name, _)| only.as_deref().is_none_or(|only| only == *name))
    {
        let [fast, plain] = [(Path::Fast, 5000), (Path::Plain, 20)].map(|(path, pods)| {
            let mut runs = [(); 5].map(|()| run(workload, path, pods));
            runs.sort_unstable();
            runs[2]
        });
        println!("{name:16}{fast:>12.1?}{plain:>12.1?}");
    }
}
