use bayplan_framework::model::Lifecycle;
use bayplan_framework::plugin::BindError;
use bayplan_framework::testing::{node, pod};
use bayplan_scheduler::Event;

use crate::stage::{Stage, profile, settings};

/// `p` has been given the only room, and its bind is in flight.
fn with_bind_in_flight() -> Stage {
    let mut stage = Stage::new();
    stage.holds_binds = true;
    assert_eq!(
        stage.node(node("n", "cpu=2")).pod(pod("p", "cpu=2")).pod(pod("q", "cpu=2")).settle(),
        "p -> n"
    );
    stage
}

fn answer(stage: &mut Stage, result: Result<(), BindError>) -> &mut Stage {
    let event = stage.bindings.remove(0).finish(result);
    stage.send(event)
}

fn timeout() -> Result<(), BindError> {
    Err(BindError::Uncertain("timed out".into()))
}

fn forbidden() -> Result<(), BindError> {
    Err(BindError::Refused("forbidden".into()))
}

#[test]
fn the_hold_outlives_a_late_watch_and_a_stale_update() {
    let mut stage = with_bind_in_flight();
    assert_eq!(answer(&mut stage, Ok(())).pod(pod("p", "cpu=2")).wait(3600).settle(), "");
    assert_eq!(stage.pod(pod("p", "cpu=2").on("n")).pod(pod("p", "cpu=2")).settle(), "");
    assert_eq!((stage.announced.join(" ").as_str(), stage.scheduler.stats().assumed), ("p", 0));
}

#[test]
fn a_bind_that_was_stored_but_answered_with_an_error_is_charged_once() {
    for is_watch_first in [true, false] {
        let mut stage = with_bind_in_flight();
        stage.inbox.extend(is_watch_first.then(|| pod("p", "cpu=2").on("n").build().into()));
        assert_eq!(answer(&mut stage, timeout()).settle(), "");
        assert_eq!(stage.pod(pod("p", "cpu=2").on("n")).wait(60).settle(), "");
        assert_eq!(stage.announced, ["p"]);
        assert!(stage.reports.iter().all(|report| report.pod.name == "q"));
    }
}

#[test]
fn an_uncertain_bind_is_repeated_and_keeps_its_room_until_it_cannot_have_been_stored() {
    let mut stage = with_bind_in_flight();
    assert_eq!(answer(&mut stage, timeout()).settle(), "");
    assert_eq!(stage.wait(1).settle(), "p -> n");
    assert_eq!(answer(&mut stage, forbidden()).settle(), "");
    assert_eq!(stage.why("p"), "SchedulerError: binding to node n failed: forbidden");
    assert_eq!(stage.wait(120).settle(), "p -> n");
    assert_eq!(answer(&mut stage, forbidden()).settle(), "q -> n");
}

#[test]
fn a_refused_pod_backs_off_for_one_two_four_eight_and_ten_seconds() {
    let mut stage = with_bind_in_flight();
    stage.delete("q");
    for pause in [1, 2, 4, 8, 10, 10] {
        assert_eq!(answer(&mut stage, forbidden()).settle(), "");
        assert_eq!((stage.wait(pause - 1).settle().as_str(), stage.scheduler.stats().backoff), ("", 1));
        assert_eq!(stage.wait(1).settle(), "p -> n");
    }
}

#[test]
fn the_cluster_wins_when_it_names_another_node() {
    let mut stage = with_bind_in_flight();
    assert_eq!(stage.pod(pod("p", "cpu=2").on("elsewhere")).settle(), "q -> n");
    assert_eq!(answer(&mut stage, timeout()).wait(60).settle(), "");
    assert!(stage.announced.is_empty());
}

#[test]
fn a_pod_deleted_during_its_bind_frees_its_room_and_its_namesake_is_another_pod() {
    let mut stage = with_bind_in_flight();
    assert_eq!(
        stage.delete("q").delete("p").pod(pod("p", "cpu=2").edit(|pod| pod.uid = "second".into())).settle(),
        "p -> n"
    );
    assert_eq!(answer(&mut stage, forbidden()).wait(60).settle(), "");
    assert_eq!(stage.scheduler.stats().assumed, 1);
}

#[test]
fn a_pod_that_starts_terminating_before_it_is_bound_frees_its_room() {
    let mut stage = with_bind_in_flight();
    assert_eq!(
        stage.pod(pod("p", "cpu=2").edit(|pod| pod.lifecycle = Lifecycle::Terminating)).settle(),
        "q -> n"
    );
    assert_eq!(answer(&mut stage, timeout()).wait(60).settle(), "");
}

#[test]
fn a_pod_whose_node_left_during_its_bind_is_decided_afresh_once_it_cannot_be_there() {
    for (outcome, seconds) in [(Err(BindError::Refused("no".into())), 1), (timeout(), 120)] {
        let mut stage = with_bind_in_flight();
        stage.delete("q").send(Event::NodeGone("n".into())).node(node("m", "cpu=2"));
        answer(&mut stage, outcome).settle();
        assert_eq!((1..=120).find(|_| stage.wait(1).settle().contains("p -> m")), Some(seconds));
    }
}

#[test]
fn a_slow_server_slows_placement() {
    let mut settings = settings(profile());
    settings.max_binds_in_flight = 2.try_into().unwrap();
    let mut stage = Stage::with(&bayplan_plugins::registry(), settings);
    stage.holds_binds = true;
    stage.node(node("n", "cpu=4")).pod(pod("a", "cpu=1")).pod(pod("b", "cpu=1")).pod(pod("c", "cpu=1"));
    assert_eq!(stage.settle(), "a -> n, b -> n");
    assert_eq!(answer(&mut stage, Ok(())).settle(), "c -> n");
}
