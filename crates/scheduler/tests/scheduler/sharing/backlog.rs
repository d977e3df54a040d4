//! How a backlog is divided where the settings pull in different directions.

use super::*;

fn split(settings: &[&str], capacity: &str, first: &str, second: &str) -> String {
    let mut cluster = TestCluster::new(queues(settings)).with_node(capacity);
    cluster
        .submit_many(8, &job("a", "cpu=1").queue(first))
        .submit_many(8, &job("b", "cpu=1").queue(second))
        .settle();
    cluster.allocated()
}

#[test]
fn a_parent_with_no_guarantee_has_its_childrens() {
    assert_eq!(split(&["t.x: guaranteed cpu=6", "z: weight 1"], "cpu=8", "t.x", "z"), "t=6 t.x=6 z=2");
}

#[test]
fn a_guarantee_of_what_a_queue_does_not_want_gives_it_no_turn() {
    let settings = ["a: guaranteed gpu=2", "b: guaranteed cpu=4"];
    assert_eq!(split(&settings, "cpu=5, gpu=8", "a", "b"), "a=1 b=4");
}

#[test]
fn a_strict_queue_keeps_plain_pods_of_one_namespace_in_order() {
    let mut cluster = TestCluster::new(queues(&["q: strict"])).with_node("cpu=1");
    cluster.submit(job("big", "cpu=4").queue("q")).submit(job("small", "cpu=1").queue("q"));
    assert_eq!(cluster.settle().binds(), "");
    assert_eq!(cluster.delete("big").settle().binds(), "small");
}

#[test]
fn a_waiting_application_follows_its_labels_to_another_queue() {
    let mut cluster = TestCluster::new(queues(&["full: max cpu=0", "free"])).with_node("cpu=2");
    assert_eq!(
        cluster.submit_many(2, &job("p", "cpu=1").queue("full").application("x")).settle().binds(),
        ""
    );
    assert_eq!(cluster.edit_pod("p0", |job| job.queue("free")).settle().binds(), "p0");
    assert_eq!(cluster.edit_pod("p1", |job| job.queue("free")).settle().binds(), "p1");
}

#[test]
fn with_no_queues_configured_no_pod_shuts_a_namespace_out() {
    let mut cluster = TestCluster::new(queues(&[])).with_node("cpu=2");
    assert_eq!(cluster.submit(job("odd", "cpu=1").queue("default.x")).settle().binds(), "odd");
    assert_eq!(cluster.submit(job("plain", "cpu=1")).settle().binds(), "plain");
}
