use bayplan_framework::model::Lifecycle;
use bayplan_framework::plugin::BindError;
use bayplan_framework::testing::{node, pod};
use bayplan_scheduler::Event;

use crate::harness::{TestCluster, profile, settings};

/// `p` has been given the only room, and its bind is in flight.
fn with_bind_in_flight() -> TestCluster {
    let mut cluster = TestCluster::default().holding_binds();
    assert_eq!(
        cluster.node(node("n", "cpu=2")).pod(pod("p", "cpu=2")).pod(pod("q", "cpu=2")).settle().actions(),
        "p -> n"
    );
    cluster
}

fn answer(cluster: &mut TestCluster, result: Result<(), BindError>) -> &mut TestCluster {
    let event = cluster.bindings.remove(0).finish(result);
    cluster.send(event)
}

fn timeout() -> Result<(), BindError> {
    Err(BindError::Uncertain("timed out".into()))
}

fn forbidden() -> Result<(), BindError> {
    Err(BindError::Refused("forbidden".into()))
}

#[test]
fn the_hold_outlives_a_late_watch_and_a_stale_update() {
    let mut cluster = with_bind_in_flight();
    assert_eq!(answer(&mut cluster, Ok(())).pod(pod("p", "cpu=2")).skip(3600).settle().actions(), "");
    assert_eq!(cluster.pod(pod("p", "cpu=2").on("n")).pod(pod("p", "cpu=2")).settle().actions(), "");
    assert_eq!((cluster.output.scheduled.join(" ").as_str(), cluster.scheduler.stats().assumed), ("p", 0));
}

#[test]
fn a_bind_that_was_stored_but_answered_with_an_error_is_charged_once() {
    for is_watch_first in [true, false] {
        let mut cluster = with_bind_in_flight();
        cluster.inbox.extend(is_watch_first.then(|| pod("p", "cpu=2").on("n").build().into()));
        assert_eq!(answer(&mut cluster, timeout()).settle().actions(), "");
        assert_eq!(cluster.pod(pod("p", "cpu=2").on("n")).skip(60).settle().actions(), "");
        assert_eq!(cluster.output.scheduled, ["p"]);
        assert!(cluster.output.reports.iter().all(|report| report.pod.name == "q"));
    }
}

#[test]
fn an_uncertain_bind_is_repeated_and_keeps_its_room_until_it_cannot_have_been_stored() {
    let mut cluster = with_bind_in_flight();
    assert_eq!(answer(&mut cluster, timeout()).settle().actions(), "");
    assert_eq!(cluster.skip(1).settle().actions(), "p -> n");
    assert_eq!(answer(&mut cluster, forbidden()).settle().actions(), "");
    assert_eq!(cluster.why("p"), "SchedulerError: binding to node n failed: forbidden");
    assert_eq!(cluster.skip(120).settle().actions(), "p -> n");
    assert_eq!(answer(&mut cluster, forbidden()).settle().actions(), "q -> n");
}

#[test]
fn a_refused_pod_backs_off_for_one_two_four_eight_and_ten_seconds() {
    let mut cluster = with_bind_in_flight();
    cluster.delete("q");
    for pause in [1, 2, 4, 8, 10, 10] {
        assert_eq!(answer(&mut cluster, forbidden()).settle().actions(), "");
        assert_eq!(
            (cluster.skip(pause - 1).settle().actions().as_str(), cluster.scheduler.stats().backoff),
            ("", 1)
        );
        assert_eq!(cluster.skip(1).settle().actions(), "p -> n");
    }
}

#[test]
fn the_cluster_wins_when_it_names_another_node() {
    let mut cluster = with_bind_in_flight();
    assert_eq!(cluster.pod(pod("p", "cpu=2").on("elsewhere")).settle().actions(), "q -> n");
    assert_eq!(answer(&mut cluster, timeout()).skip(60).settle().actions(), "");
    assert!(cluster.output.scheduled.is_empty());
}

#[test]
fn a_pod_deleted_during_its_bind_frees_its_room_and_its_namesake_is_another_pod() {
    let mut cluster = with_bind_in_flight();
    assert_eq!(
        cluster
            .delete("q")
            .delete("p")
            .pod(pod("p", "cpu=2").edit(|pod| pod.uid = "second".into()))
            .settle()
            .actions(),
        "p -> n"
    );
    assert_eq!(answer(&mut cluster, forbidden()).skip(60).settle().actions(), "");
    assert_eq!(cluster.scheduler.stats().assumed, 1);
}

#[test]
fn a_pod_that_starts_terminating_before_it_is_bound_frees_its_room() {
    let mut cluster = with_bind_in_flight();
    assert_eq!(
        cluster.pod(pod("p", "cpu=2").edit(|pod| pod.lifecycle = Lifecycle::Terminating)).settle().actions(),
        "q -> n"
    );
    assert_eq!(answer(&mut cluster, timeout()).skip(60).settle().actions(), "");
}

#[test]
fn a_pod_whose_node_left_during_its_bind_is_decided_afresh_once_it_cannot_be_there() {
    for (outcome, seconds) in [(Err(BindError::Refused("no".into())), 1), (timeout(), 120)] {
        let mut cluster = with_bind_in_flight();
        cluster.delete("q").send(Event::NodeGone("n".into())).node(node("m", "cpu=2"));
        answer(&mut cluster, outcome).settle();
        assert_eq!((1..=120).find(|_| cluster.skip(1).settle().actions().contains("p -> m")), Some(seconds));
    }
}

#[test]
fn a_slow_server_slows_placement() {
    let mut settings = settings(profile());
    settings.max_binds_in_flight = 2.try_into().unwrap();
    let mut cluster = TestCluster::new(settings).holding_binds();
    cluster.node(node("n", "cpu=4")).pod(pod("a", "cpu=1")).pod(pod("b", "cpu=1")).pod(pod("c", "cpu=1"));
    assert_eq!(cluster.settle().actions(), "a -> n, b -> n");
    assert_eq!(answer(&mut cluster, Ok(())).settle().actions(), "c -> n");
}
