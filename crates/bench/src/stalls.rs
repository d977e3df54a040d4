//! How long the loop's longest pieces of work keep it from an arriving pod, on a full cluster with a large gang in play.

use std::time::{Duration, Instant};

use bayplan_scheduler::{Event, Reconfiguration, Settings, Subject};
use serde_json::{Value, json};

use crate::Options;
use crate::harness::{Harness, registry, settings};
use crate::objects::{Object, node, sized};
use crate::table::{figure, heading, row};
use crate::waiting::{of_team, weighted_teams};

const PODS_PER_NODE: usize = 4;

/// A name, and what gives the longest stall on so many nodes.
type Stall = (&'static str, fn(usize) -> Duration);

const STALLS: [Stall; 6] = [
    ("A plan to hold room", |nodes| {
        let mut harness = with_waiting_gang(nodes, quiet());
        longest_step(&mut harness, |harness| harness.wait(Duration::from_mins(1)))
    }),
    ("A plan to preempt, with its evictions", |nodes| {
        let mut harness = full(nodes, quiet());
        let longest = longest_step(&mut harness, |harness| gang(harness, nodes / 5, 10));
        assert_eq!(harness.evictions, PODS_PER_NODE * (nodes / 5));
        longest
    }),
    ("A forecast", |nodes| {
        let mut settings = quiet();
        settings.forecast_interval = Some(Duration::from_mins(10));
        let mut harness = with_waiting_gang(nodes, settings);
        harness.pods(nodes / 5, |i| of_team(member(i), i));
        harness.wait(Duration::from_mins(1));
        harness.wait(Duration::from_mins(6));
        longest_step(&mut harness, |harness| harness.wait(Duration::from_mins(4)))
    }),
    ("An explanation", |nodes| {
        let mut harness = with_waiting_gang(nodes, quiet());
        timed(|| assert!(harness.scheduler.explain(&Subject::new("default", "train")).is_ok()))
    }),
    ("A reload", |nodes| {
        let mut harness = with_waiting_gang(nodes, quiet());
        let mut changed = settings(&(weighted_teams() + "[queues.another]\nweight = 1"));
        (changed.forecast_interval, changed.health_check_interval) = (None, None);
        let reload = Reconfiguration::new(&registry(), changed).expect("the profiles are valid");
        longest_step(&mut harness, |harness| harness.send(Event::Reconfigure(reload)))
    }),
    ("A health check", |nodes| {
        let harness = with_waiting_gang(nodes, quiet());
        timed(|| assert!(harness.scheduler.audit().is_empty()))
    }),
];

pub(crate) fn run(options: &Options) {
    heading("The longest stalls", &["Work", "Milliseconds"]);
    for (name, stall) in STALLS.into_iter().filter(|(name, _)| options.wants(name)) {
        row(name, [figure(options.median(|| stall(options.count(5000)).as_secs_f64() * 1e3))]);
    }
}

/// With no periodic work, which would count toward each of the others.
fn quiet() -> Settings {
    let mut settings = settings(&weighted_teams());
    (settings.forecast_interval, settings.health_check_interval) = (None, None);
    settings
}

fn full(nodes: usize, settings: Settings) -> Harness {
    let mut harness = Harness::with_settings(settings);
    harness.nodes((0..nodes).map(node));
    harness.pods(PODS_PER_NODE * nodes, |i| {
        let declared = json!({"bayplan.io/max-runtime": format!("{}m", 60 + i * 37 % 600)});
        of_team(sized(i, 1000, 1 << 20), 0).with("metadata.annotations", declared).on(i % nodes)
    });
    harness.settle();
    harness
}

fn with_waiting_gang(nodes: usize, settings: Settings) -> Harness {
    let mut harness = full(nodes, settings);
    gang(&mut harness, nodes / 5, 0);
    harness.settle();
    assert!(harness.running.is_empty());
    harness
}

/// It needs a whole node, and evicts nobody for a share.
fn member(number: usize) -> Value {
    sized(number, 4000, 1 << 20).with("spec.preemptionPolicy", "Never")
}

fn gang(harness: &mut Harness, size: usize, priority: i32) {
    harness.pods(size, |i| {
        let pod =
            if priority > 0 { sized(i, 4000, 1 << 20).with("spec.priority", priority) } else { member(i) };
        let minimum = json!({"bayplan.io/min-members": size.to_string()});
        of_team(pod, 0).label("bayplan.io/gang", "train").with("metadata.annotations", minimum)
    });
}

fn longest_step(harness: &mut Harness, play: impl FnOnce(&mut Harness)) -> Duration {
    harness.longest_step = Duration::ZERO;
    play(harness);
    harness.settle();
    harness.longest_step
}

fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}
