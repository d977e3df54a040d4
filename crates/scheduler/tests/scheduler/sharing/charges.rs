//! A pod that runs stays where it was charged.

use bayplan_objects::ApplicationState;
use bayplan_scheduler::Charge;

use super::*;

#[test]
fn the_charge_is_recorded_by_the_bind() {
    let mut settings = queues(&["a.b"]);
    settings.partitions.push(partition("edge", &["c"]));
    let mut cluster = TestCluster::new(settings).with_node("cpu=1");
    cluster.node(node("e", "cpu=1").label("pool", "edge"));
    cluster.submit(job("p", "cpu=1").queue("A.B")).submit(job("q", "cpu=1").partition("edge")).settle();
    let charge = |partition: &str, queue: &str| Some(Charge::new(partition.into(), queue.parse().unwrap()));
    assert_eq!(cluster.server.pods["p"].charge, charge("default", "root.a.b"));
    assert_eq!(cluster.server.pods["q"].charge, charge("edge", "root.default"));
}

#[test]
fn no_label_rule_or_restart_moves_it() {
    let mut settings = queues(&["a: max cpu=1", "b"]);
    let mut cluster = TestCluster::new(settings.clone()).with_node("cpu=9");
    cluster.submit_many(2, &job("p", "cpu=1").queue("a")).settle();
    cluster
        .edit_pod("p0", |job| job.queue("b").application("other"))
        .tenant("default", |tenant| tenant.queue = Some("b".into()));
    settings.partitions[0].placement = vec![rule("provided"), rule("fixed=b")];
    cluster.reload(settings);
    for mut cluster in [cluster.restarted(), cluster] {
        assert_eq!([cluster.settle().binds(), cluster.allocated()], ["", "a=1"]);
    }
}

#[test]
fn a_charge_on_a_waiting_pod_counts_for_nothing() {
    let mut cluster = TestCluster::new(queues(&["a: max cpu=0", "b"])).with_node("cpu=9");
    assert_eq!(cluster.submit(job("p", "cpu=1").queue("a").charged("default", "b")).settle().binds(), "");
}

#[test]
fn a_pod_relabelled_during_its_bind_moves_only_if_that_fails() {
    let mut cluster = TestCluster::new(queues(&["a", "b"])).with_node("cpu=9");
    cluster.submit(job("stays", "cpu=1").queue("a")).submit(job("moves", "cpu=1").queue("a")).step();
    cluster.edit_pod("stays", |job| job.queue("b")).edit_pod("moves", |job| job.queue("b")).step();
    let second = cluster.bindings.pop().unwrap();
    cluster.refuse(second);
    cluster.skip(10).settle();
    for mut cluster in [cluster.restarted(), cluster] {
        cluster.settle();
        assert_eq!([cluster.queue_of("stays"), cluster.queue_of("moves")], ["root.a", "root.b"]);
    }
}

#[test]
fn a_bound_pod_with_no_record_is_placed_by_the_rules_or_waits_for_a_proper_queue() {
    let mut cluster = TestCluster::new(queues(&["a: max cpu=1", "b.c"])).with_node("cpu=9");
    for (name, queue) in [("over", "a"), ("missing", "x"), ("parent", "b")] {
        cluster.submit(job(name, "cpu=2").queue(queue).on("n"));
    }
    cluster.settle();
    assert_eq!(cluster.allocated(), "@recovery@=1 a=1 x=1");
    cluster.reload(queues(&["b", "x"])).settle();
    assert_eq!(cluster.allocated(), "a=1 b=1 x=1");
}

#[test]
fn a_removed_queue_drains_and_survives_if_it_is_restored_in_time() {
    for restarts in [false, true] {
        let mut cluster = TestCluster::new(queues(&["q", "other"])).with_node("cpu=3");
        cluster.submit(job("a", "cpu=2").queue("q")).submit(job("b", "cpu=2").queue("q")).settle();
        cluster.reload(queues(&["other"])).settle();
        cluster = if restarts { cluster.restarted() } else { cluster };
        assert_eq!(
            cluster
                .node(node("m", "cpu=2"))
                .submit(job("c", "cpu=1").queue("other"))
                .skip(60)
                .settle()
                .binds(),
            "c"
        );
        assert_eq!([cluster.queue_states(), cluster.allocated()], ["other=Active q=Draining", "other=1 q=1"]);
        assert!(cluster.why("b").starts_with("QueueUnavailable: queue root.q does not exist"));

        assert_eq!(cluster.delete("c").reload(queues(&["q", "other"])).settle().binds(), "b");
        cluster.delete("a").delete("b").skip(60).settle();
        assert_eq!([cluster.queue_states(), cluster.allocated()], ["other=Active q=Active", ""]);
    }
}

#[test]
fn a_drained_queue_has_no_entitlement_and_goes_after_its_last_pod() {
    let mut cluster =
        TestCluster::new(queues(&["p: weight 1", "p.q: guaranteed cpu=2", "other"])).with_node("cpu=4");
    cluster.submit(job("a", "cpu=2").queue("p.q")).settle();
    cluster.reload(queues(&["other"])).settle();
    assert_eq!(
        [cluster.queue_states(), cluster.entitled("cpu")],
        ["other=Active p=Draining p.q=Draining", ""]
    );
    cluster.delete("a").skip(30).settle();
    assert_eq!(cluster.queue_states(), "other=Active");
}

#[test]
fn a_leaf_that_becomes_a_parent_keeps_its_pods_under_its_maximum() {
    let mut cluster = TestCluster::new(queues(&["q: max cpu=2"])).with_node("cpu=9");
    cluster.submit(job("old", "cpu=1").queue("q")).settle();
    assert_eq!(
        cluster
            .reload(queues(&["q: max cpu=2", "q.x"]))
            .submit_many(2, &job("x", "cpu=1").queue("q.x"))
            .settle()
            .binds(),
        "x0"
    );
    for mut cluster in [cluster.restarted(), cluster] {
        assert_eq!([cluster.settle().binds(), cluster.allocated()], ["", "q=2 q.x=1"]);
        assert_eq!(cluster.delete("old").settle().binds(), "x1");
    }
}

#[test]
fn an_application_goes_through_its_states_and_a_refusal_is_on_record() {
    let mut cluster = TestCluster::new(queues(&["q"]));
    cluster
        .submit(job("p", "cpu=1").queue("q").application("x"))
        .submit(job("lost", "cpu=1").queue("none").application("y"))
        .settle();
    let application = cluster.applications().remove("p").unwrap().1;
    cluster.node(node("n", "cpu=1")).skip(1).settle();
    cluster.delete("p").skip(30).settle();
    let states: Vec<_> = application.state_log().iter().map(|(_, state)| state.to_string()).collect();
    assert_eq!(states, ["Accepted", "Running", "Completing", "Completed"]);
    let finished = cluster.scheduler.cluster().default_partition().finished_applications();
    assert_eq!((finished[0].id().as_str(), finished[0].state()), ("y", ApplicationState::Rejected));
}

#[test]
fn a_pod_that_drains_below_a_new_leaf_gives_its_quota_back() {
    let mut cluster = TestCluster::new(queues(&["default.x"])).with_node("cpu=9");
    cluster.submit(job("old", "cpu=1").queue("default.x")).settle();
    cluster.reload(queues(&["other", "root: template max cpu=1"])).settle();
    assert_eq!(cluster.submit(job("new", "cpu=1")).settle().binds(), "");
    assert_eq!(cluster.delete("old").settle().binds(), "new");
}
