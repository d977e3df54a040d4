//! New settings for a loop that runs.

use bayplan_framework::profile::{Disabled, ProfileSpec};
use bayplan_scheduler::{Reconfiguration, Settings};

use super::*;

fn without(plugin: &str, mut settings: Settings) -> Settings {
    settings.profiles[0].multi_point.disabled = Disabled::Named(vec![plugin.into()]);
    settings
}

fn answering_to_other(mut settings: Settings) -> Settings {
    settings.profiles.push(ProfileSpec::new("other").enable("Notary", 1));
    settings
}

fn lingering(name: &str) -> Job {
    job(name, "cpu=1").queue("q").edit(|pod| pod.labels = [("linger", "yes")].into_iter().collect())
}

#[test]
fn bad_settings_never_reach_the_loop_and_good_ones_wake_the_pods_that_they_help() {
    let mut site = Site::of("cpu=9", queues(&["q: max cpu=1; user * cpu=2"]));
    assert_eq!(site.many(4, &job("p", "cpu=1").queue("q")).settle(), "p0");
    let mistyped = std::iter::once(("scoringStrategi", "x")).collect();
    for profile in [
        ProfileSpec::new("").enable("Unknown", 1),
        ProfileSpec::new("").with_arguments("NodeResourcesFit", mistyped),
    ] {
        let mut settings = queues(&["q"]);
        settings.profiles = vec![profile];
        assert!(Reconfiguration::new(&site.registry, settings).is_err());
    }
    assert_eq!(site.reload(queues(&["q: max cpu=3"])).settle(), "p1 p2");
    assert!(site.queue("q").settings.limits.is_empty());
}

#[test]
fn a_lower_maximum_stops_new_pods_and_leaves_the_rest() {
    let mut site = Site::of("cpu=2", queues(&["q"]));
    site.many(3, &job("p", "cpu=1").queue("q")).settle();
    assert!(site.why("p2").starts_with("Unschedulable"));
    assert_eq!(site.reload(queues(&["q: max cpu=1"])).end("p0").settle(), "");
    assert!(site.why("p2").starts_with("QuotaExceeded"));
    assert_eq!(site.end("p1").settle(), "p2");
}

#[test]
fn new_rules_move_waiting_applications_but_not_those_that_run() {
    let mut settings = queues(&["a: max cpu=1", "b"]);
    let mut site = Site::of("cpu=9", settings.clone());
    site.many(2, &job("x", "cpu=1").queue("a").app("x"))
        .submit(job("y", "cpu=1").queue("a").app("y"))
        .settle();
    settings.partitions[0].placement = vec![rule("fixed=b")];
    assert_eq!(site.reload(settings).settle(), "y");
    assert_eq!([site.home("x1"), site.home("y")], ["root.a", "root.b"]);
}

#[test]
fn a_reload_that_changes_nothing_tells_nobody_anything() {
    let settings = queues(&["q: max cpu=3"]);
    let mut site = Site::of("cpu=1", settings.clone());
    site.many(5, &job("p", "cpu=1").queue("q"))
        .submit(job("big", "cpu=5"))
        .submit(job("lost", "cpu=1").queue("x"));
    site.settle();
    site.wait(60).settle();
    let told = site.wait(1).stage.reports.len();
    assert_eq!((site.reload(settings).wait(60).settle(), site.stage.reports.len()), (String::new(), told));
}

#[test]
fn new_plugins_decide_the_waiting_pods_and_binds_in_flight_finish() {
    let mut site = Site::of("cpu=1", queues(&["q"]));
    assert_eq!(site.many(2, &job("p", "cpu=1").queue("q")).stage.settle(), "p0 -> n");
    assert_eq!(site.reload(without("NodeResourcesFit", queues(&["q"]))).settle(), "p0 p1");
    assert_eq!(site.stage.announced, ["p0", "p1"]);
}

#[test]
fn a_bind_in_flight_keeps_its_charge_when_its_queue_is_removed() {
    let mut site = Site::of("cpu=9", queues(&["q", "other"]));
    site.many(2, &job("p", "cpu=1").queue("q")).stage.settle();
    site.reload(queues(&["other"])).stage.settle();
    let second = site.stage.bindings.pop().unwrap();
    site.refuse(second);
    assert_eq!([site.wait(10).settle(), site.running()], ["p0", "q=1"]);
    assert!(site.why("p1").starts_with("QueueUnavailable"), "{}", site.why("p1"));
}

#[test]
fn a_pod_at_permit_keeps_its_node_unless_the_plugins_change() {
    let mut site = Site::of("cpu=1", queues(&["q"]));
    site.submit(lingering("p")).settle();
    let attempts = site.stage.attempts();
    site.reload(queues(&["q: weight 2"])).settle();
    assert_eq!((site.stage.attempts(), site.running().as_str()), (attempts, "q=1"));

    site.reload(without("ImageLocality", queues(&["q"]))).settle();
    assert_eq!((site.stage.attempts(), site.running().as_str()), (attempts + 1, "q=1"));
    site.reload(queues(&["q: max cpu=0"])).settle();
    assert_eq!(site.running(), "");
    assert!(site.why("p").starts_with("QuotaExceeded"), "{}", site.why("p"));
}

#[test]
fn a_new_scheduler_name_claims_its_pods_and_a_dropped_one_gives_them_up() {
    let mut site = Site::of("cpu=2", queues(&["q"]));
    site.submit(job("runs", "cpu=1").queue("q").foreign().on("n"))
        .many(2, &job("p", "cpu=1").queue("q").foreign());
    assert_eq!([site.settle(), site.running()], ["", ""]);
    assert_eq!([site.reload(answering_to_other(queues(&["q"]))).settle(), site.running()], ["p0", "q=2"]);
    assert_eq!([site.reload(queues(&["q"])).end("runs").settle(), site.running()], ["", ""]);
}

#[test]
fn a_pod_whose_scheduler_name_is_dropped_during_its_bind_is_given_up_either_way() {
    let mut site = Site::of("cpu=2", answering_to_other(queues(&["q"])));
    site.many(2, &job("p", "cpu=1").queue("q").foreign()).stage.settle();
    site.reload(queues(&["q"])).stage.settle();
    let second = site.stage.bindings.pop().unwrap();
    site.refuse(second);
    assert_eq!([site.wait(10).settle(), site.running()], ["p0", ""]);
}

#[test]
fn one_reload_may_claim_a_foreign_pod_and_remove_the_partition_that_it_is_in() {
    let mut settings = queues(&[]);
    settings.partitions.push(partition("edge", &["root"]));
    let mut site = Site::new(settings);
    site.node(node("e", "cpu=2").label("pool", "edge"));
    site.submit(job("stray", "cpu=1").partition("edge").queue("not a name").on("e"));
    site.submit(job("theirs", "cpu=1").foreign().on("e")).settle();
    site.reload(answering_to_other(queues(&[]))).settle();
    assert_eq!(site.running(), "@recovery@=1 default=1");
}
