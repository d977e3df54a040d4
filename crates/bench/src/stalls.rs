//! How long the loop's longest pieces of work keep it from an arriving pod, on a full cluster with a large gang in play.

use std::sync::mpsc;
use std::time::Duration;

use bayplan_scheduler::Action;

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

const STALLS: [Stall; 7] = [
    ("A plan to hold room", |nodes| {
        let turns = with_waiting_gang(nodes, quiet()).run_turns(Duration::from_mins(1));
        assert!(turns.actions.iter().any(has_estimate));
        turns.longest
    }),
    ("A plan to preempt, with its evictions", |nodes| {
        let mut harness = full(nodes, quiet());
        gang(&mut harness, nodes / 5, 10);
        let turns = harness.run_turns(Duration::ZERO);
        let evictions = turns.actions.iter().filter(|action| matches!(action, Action::Evict(_)));
        assert_eq!(evictions.count(), PODS_PER_NODE * (nodes / 5));
        turns.longest
    }),
    ("A forecast", |nodes| {
        let mut settings = quiet();
        (settings.forecast_interval, settings.reservations.enabled) = (Some(Duration::from_mins(1)), false);
        let mut harness = with_waiting_gang(nodes, settings);
        harness.pods(nodes / 5, |i| of_team(member(i), i));
        harness.settle();
        let turns = harness.run_turns(Duration::from_mins(2));
        assert!(turns.actions.iter().any(has_estimate));
        turns.longest
    }),
    ("An explanation", |nodes| {
        let (mut harness, (reply, answer)) = (with_waiting_gang(nodes, quiet()), mpsc::channel());
        let asked =
            harness.desk.explain(Subject::new("default", "train"), move |answer| _ = reply.send(answer));
        let longest = harness.run_turns(Duration::ZERO).longest;
        assert!(
            asked.is_ok()
                && answer
                    .try_recv()
                    .is_ok_and(|answer| answer.is_ok_and(|answer| !answer.remedies.is_empty()))
        );
        longest
    }),
    ("A reload", |nodes| {
        let mut harness = with_waiting_gang(nodes, quiet());
        let mut changed = settings(&(weighted_teams() + "[queues.another]\nweight = 1"));
        (changed.forecast_interval, changed.health_check_interval) = (None, None);
        let reload = Reconfiguration::new(&registry(), changed).expect("the profiles are valid");
        harness.send(Event::Reconfigure(reload));
        harness.run_turns(Duration::ZERO).longest
    }),
    ("A health check", |nodes| {
        let mut settings = quiet();
        (settings.health_check_interval, settings.reservations.enabled) =
            (Some(Duration::from_mins(1)), false);
        let mut harness = with_waiting_gang(nodes, settings);
        let last_check =
            |harness: &Harness| harness.scheduler.cluster().health().map(|health| health.checked);
        let (before, longest) = (last_check(&harness), harness.run_turns(Duration::from_mins(2)).longest);
        assert!(last_check(&harness) > before);
        longest
    }),
    ("For comparison: the gang's start on empty nodes", |nodes| {
        let mut harness = Harness::with_settings(quiet());
        harness.nodes((0..nodes).map(node));
        harness.settle();
        gang(&mut harness, nodes / 5, 0);
        harness.run_turns(Duration::ZERO).longest
    }),
];

fn has_estimate(action: &Action) -> bool {
    matches!(action, Action::Report(report) if report.estimated_start.is_some())
}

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
