//! On random clusters, what is said comes true, and asking changes nothing.

use std::cell::Cell;

use bayplan_framework::model::{Taint, TaintEffect};
use bayplan_scheduler::{Subject, WaitCause, WaitReason};

use crate::harness::{Scenario, for_seeds};

/// Longer than any back-off, and than the grace of any victim.
const SECONDS_TO_START: u64 = 25;
const CLAUSES: [&str; 9] =
    ["", "", "", "never-preempts", "app x; avoids x", "app x", "only n0", "gated later", "lasts 500"];

/// Submits more than the cluster holds. `pause` is called after each arrival.
fn overfill(scenario: &mut Scenario, mut pause: impl FnMut(&mut Scenario)) {
    match scenario.random.below(4) {
        0 => _ = scenario.cluster.cordon("n0"),
        1 => {
            scenario
                .cluster
                .edit_node("n0", |node| node.taints.push(Taint::new("odd", "", TaintEffect::NoSchedule)));
        }
        _ => {}
    }
    for _ in 0..2 + scenario.random.below(6 * scenario.nodes) {
        let (clauses, seconds) = (scenario.random.pick(&CLAUSES), scenario.random.pick(&[0, 1, 3, 20, 70]));
        scenario.submit(true, clauses);
        scenario.run(seconds);
        pause(scenario);
    }
}

fn waiting(scenario: &Scenario) -> Vec<String> {
    scenario.cluster.waiting().map(|pod| pod.name.to_string()).collect()
}

#[test]
fn a_pod_goes_to_the_node_that_is_named() {
    let checked = Cell::new(0);
    for_seeds(150, |scenario| {
        overfill(scenario, |scenario| {
            let clauses = scenario.random.pick(&CLAUSES);
            let name = format!("{}0", scenario.submit(true, clauses));
            scenario.cluster.step_without_deciding();
            let answer = scenario.cluster.explain(&name);
            scenario.run(0);
            if answer.cause == WaitCause::Placeable {
                assert_eq!(scenario.cluster.server.pods[name.as_str()].pod.node, answer.node, "{answer:#?}");
                assert!(answer.ranking.first().is_none_or(|best| Some(&best.node) == answer.node.as_ref()));
                checked.set(checked.get() + 1);
            }
        });
    });
    assert!(checked.get() > 100, "{checked:?}");
}

#[test]
fn a_remedy_that_is_not_contested_lets_the_pod_start() {
    let checked = Cell::new(0);
    for_seeds(150, |scenario| {
        overfill(scenario, |_| {});
        let names = waiting(scenario);
        let Some(name) = (!names.is_empty()).then(|| scenario.random.pick(&names)) else { return };
        for remedy in scenario.cluster.explain(&name).remedies.iter().filter(|remedy| !remedy.is_contested) {
            let mut copy = Scenario::new(scenario.seed);
            overfill(&mut copy, |_| {});
            let pods = copy.cluster.starting_with(&name);
            let timeline = copy.cluster.follow(&name, remedy).run(SECONDS_TO_START).timeline();
            assert!(
                pods.iter().any(|pod| copy.cluster.server.starts.contains_key(pod.as_str())),
                "{name} {remedy:?}: {timeline}"
            );
            if let Some(node) = &remedy.node {
                assert!(timeline.contains(&format!("{name} -> {node}")), "{name} {remedy:?}: {timeline}");
            }
            checked.set(checked.get() + 1);
        }
    });
    assert!(checked.get() > 100, "{checked:?}");
}

#[test]
fn a_waiting_pod_has_the_same_cause_in_its_condition_and_its_explanation() {
    let checked = Cell::new(0);
    for_seeds(100, |scenario| {
        overfill(scenario, |_| {});
        for name in waiting(scenario) {
            let (answer, reason) =
                (scenario.cluster.explain(&name), scenario.cluster.last_report(&name).reason);
            let causes: &[_] = match reason {
                WaitReason::Unschedulable => &[WaitCause::Nodes, WaitCause::HeldRoom, WaitCause::Evictions],
                WaitReason::QuotaExceeded => &[WaitCause::Limit, WaitCause::Evictions],
                WaitReason::WaitingInLine => &[WaitCause::PlaceInLine, WaitCause::HeldRoom],
                WaitReason::WaitingForGang => &[WaitCause::Gang],
                WaitReason::SchedulingGated => &[WaitCause::Gate],
                WaitReason::QueueUnavailable => &[WaitCause::Queue],
                _ => &[WaitCause::Setback, WaitCause::Unsupported],
            };
            let told = scenario.cluster.why(&name);
            assert!(causes.contains(&answer.cause), "{name}: {told}\n{:?}: {}", answer.cause, answer.message);
            assert_eq!(answer.reason, Some(reason));
            checked.set(checked.get() + 1);
        }
    });
    assert!(checked.get() > 300, "{checked:?}");
}

#[test]
fn asking_changes_no_later_decision() {
    for_seeds(20, |scenario| {
        let mut copy = Scenario::new(scenario.seed);
        overfill(&mut copy, |_| {});
        overfill(scenario, |scenario| {
            scenario.cluster.scheduler.survey();
            for name in scenario.cluster.pod_names() {
                scenario.cluster.scheduler.explain(&Subject::new("default", name)).unwrap();
            }
        });
        assert_eq!(scenario.cluster.scheduler.audit(), [""; 0]);
        let history = |scenario: &mut Scenario| {
            let ending = scenario.cluster.run(600).timeline();
            let places: Vec<_> = scenario
                .cluster
                .running()
                .map(|running| (running.pod.name.clone(), running.pod.node.clone()))
                .collect();
            let reasons: Vec<_> = waiting(scenario).iter().map(|name| scenario.cluster.why(name)).collect();
            (ending, scenario.cluster.server.starts.clone(), scenario.cluster.victims(), places, reasons)
        };
        assert_eq!(history(scenario), history(&mut copy));
    });
}
