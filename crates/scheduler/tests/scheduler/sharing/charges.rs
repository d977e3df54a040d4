//! A pod that runs stays where it was charged.

use bayplan_objects::ApplicationState;
use bayplan_scheduler::Charge;

use super::*;

#[test]
fn the_charge_is_recorded_by_the_bind() {
    let mut settings = queues(&["a.b"]);
    settings.partitions.push(partition("edge", &["c"]));
    let mut site = Site::of("cpu=1", settings);
    site.node(node("e", "cpu=1").label("pool", "edge"));
    site.submit(job("p", "cpu=1").queue("A.B")).submit(job("q", "cpu=1").partition("edge")).settle();
    let charge = |partition: &str, queue: &str| Some(Charge::new(partition.into(), queue.parse().unwrap()));
    assert_eq!(site.pods["p"].charge, charge("default", "root.a.b"));
    assert_eq!(site.pods["q"].charge, charge("edge", "root.default"));
}

#[test]
fn no_label_rule_or_restart_moves_it() {
    let mut settings = queues(&["a: max cpu=1", "b"]);
    let mut site = Site::of("cpu=9", settings.clone());
    site.many(2, &job("p", "cpu=1").queue("a")).settle();
    site.change("p0", |job| job.queue("b").app("other"))
        .tenant("default", |own| own.queue = Some("b".into()));
    settings.partitions[0].placement = vec![rule("provided"), rule("fixed=b")];
    site.reload(settings);
    for mut site in [site.restart(), site] {
        assert_eq!([site.settle(), site.running()], ["", "a=1"]);
    }
}

#[test]
fn a_charge_on_a_waiting_pod_counts_for_nothing() {
    let mut site = Site::of("cpu=9", queues(&["a: max cpu=0", "b"]));
    assert_eq!(site.submit(job("p", "cpu=1").queue("a").charged("default", "b")).settle(), "");
}

#[test]
fn a_pod_relabelled_during_its_bind_moves_only_if_that_fails() {
    let mut site = Site::of("cpu=9", queues(&["a", "b"]));
    site.submit(job("stays", "cpu=1").queue("a")).submit(job("moves", "cpu=1").queue("a")).stage.settle();
    site.change("stays", |job| job.queue("b")).change("moves", |job| job.queue("b")).stage.settle();
    let second = site.stage.bindings.pop().unwrap();
    site.refuse(second);
    site.wait(10).settle();
    for mut site in [site.restart(), site] {
        site.settle();
        assert_eq!([site.home("stays"), site.home("moves")], ["root.a", "root.b"]);
    }
}

#[test]
fn a_bound_pod_with_no_record_is_placed_by_the_rules_or_waits_for_a_proper_queue() {
    let mut site = Site::of("cpu=9", queues(&["a: max cpu=1", "b.c"]));
    for (name, queue) in [("over", "a"), ("missing", "x"), ("parent", "b")] {
        site.submit(job(name, "cpu=2").queue(queue).on("n"));
    }
    site.settle();
    assert_eq!(site.running(), "@recovery@=1 a=1 x=1");
    site.reload(queues(&["b", "x"])).settle();
    assert_eq!(site.running(), "a=1 b=1 x=1");
}

#[test]
fn a_removed_queue_drains_and_survives_if_it_is_restored_in_time() {
    for restarts in [false, true] {
        let mut site = Site::of("cpu=3", queues(&["q", "other"]));
        site.submit(job("a", "cpu=2").queue("q")).submit(job("b", "cpu=2").queue("q")).settle();
        site.reload(queues(&["other"])).settle();
        site = if restarts { site.restart() } else { site };
        assert_eq!(
            site.node(node("m", "cpu=2")).submit(job("c", "cpu=1").queue("other")).wait(60).settle(),
            "c"
        );
        assert_eq!([site.states(), site.running()], ["other=Active q=Draining", "other=1 q=1"]);
        assert!(site.why("b").starts_with("QueueUnavailable: queue root.q does not exist"));

        assert_eq!(site.end("c").reload(queues(&["q", "other"])).settle(), "b");
        site.end("a").end("b").wait(60).settle();
        assert_eq!([site.states(), site.running()], ["other=Active q=Active", ""]);
    }
}

#[test]
fn a_drained_queue_has_no_entitlement_and_goes_after_its_last_pod() {
    let mut site = Site::of("cpu=4", queues(&["p: weight 1", "p.q: guaranteed cpu=2", "other"]));
    site.submit(job("a", "cpu=2").queue("p.q")).settle();
    site.reload(queues(&["other"])).settle();
    assert_eq!([site.states(), site.entitled("cpu")], ["other=Active p=Draining p.q=Draining", ""]);
    site.end("a").wait(30).settle();
    assert_eq!(site.states(), "other=Active");
}

#[test]
fn a_leaf_that_becomes_a_parent_keeps_its_pods_under_its_maximum() {
    let mut site = Site::of("cpu=9", queues(&["q: max cpu=2"]));
    site.submit(job("old", "cpu=1").queue("q")).settle();
    assert_eq!(
        site.reload(queues(&["q: max cpu=2", "q.x"])).many(2, &job("x", "cpu=1").queue("q.x")).settle(),
        "x0"
    );
    for mut site in [site.restart(), site] {
        assert_eq!([site.settle(), site.running()], ["", "q=2 q.x=1"]);
        assert_eq!(site.end("old").settle(), "x1");
    }
}

#[test]
fn an_application_goes_through_its_states_and_a_refusal_is_on_record() {
    let mut site = Site::new(queues(&["q"]));
    site.submit(job("p", "cpu=1").queue("q").app("x"))
        .submit(job("lost", "cpu=1").queue("none").app("y"))
        .settle();
    let application = site.homes().remove("p").unwrap().1;
    site.node(node("n", "cpu=1")).wait(1).settle();
    site.end("p").wait(30).settle();
    let states: Vec<_> = application.state_log().iter().map(|(_, state)| state.to_string()).collect();
    assert_eq!(states, ["Accepted", "Running", "Completing", "Completed"]);
    let finished = site.stage.scheduler.cluster().default_partition().finished_applications();
    assert_eq!((finished[0].id().as_str(), finished[0].state()), ("y", ApplicationState::Rejected));
}

#[test]
fn a_pod_that_drains_below_a_new_leaf_gives_its_quota_back() {
    let mut site = Site::of("cpu=9", queues(&["default.x"]));
    site.submit(job("old", "cpu=1").queue("default.x")).settle();
    site.reload(queues(&["other", "root: template max cpu=1"])).settle();
    assert_eq!(site.submit(job("new", "cpu=1")).settle(), "");
    assert_eq!(site.end("old").settle(), "new");
}
