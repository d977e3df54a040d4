//! How a backlog is divided where the settings pull in different directions.

use super::*;

fn split(settings: &[&str], capacity: &str, first: &str, second: &str) -> String {
    let mut site = Site::of(capacity, queues(settings));
    site.many(8, &job("a", "cpu=1").queue(first)).many(8, &job("b", "cpu=1").queue(second)).settle();
    site.running()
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
    let mut site = Site::of("cpu=1", queues(&["q: strict"]));
    site.submit(job("big", "cpu=4").queue("q")).submit(job("small", "cpu=1").queue("q"));
    assert_eq!(site.settle(), "");
    assert_eq!(site.end("big").settle(), "small");
}

#[test]
fn a_waiting_application_follows_its_labels_to_another_queue() {
    let mut site = Site::of("cpu=2", queues(&["full: max cpu=0", "free"]));
    assert_eq!(site.many(2, &job("p", "cpu=1").queue("full").app("x")).settle(), "");
    assert_eq!(site.change("p0", |job| job.queue("free")).settle(), "p0");
    assert_eq!(site.change("p1", |job| job.queue("free")).settle(), "p1");
}

#[test]
fn with_no_queues_configured_no_pod_shuts_a_namespace_out() {
    let mut site = Site::of("cpu=2", queues(&[]));
    assert_eq!(site.submit(job("odd", "cpu=1").queue("default.x")).settle(), "odd");
    assert_eq!(site.submit(job("plain", "cpu=1")).settle(), "plain");
}
