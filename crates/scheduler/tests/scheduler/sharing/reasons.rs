//! What waiting pods are told, and so what an autoscaler sees.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::Lifecycle;
use bayplan_framework::testing::pod;
use bayplan_objects::{NodeName, Pod};
use bayplan_scheduler::{Action, WaitReason};

use super::*;

/// The waiting pods that were last told `reason`.
fn told(cluster: &TestCluster, reason: WaitReason) -> Vec<&str> {
    let waiting = cluster
        .server
        .pods
        .iter()
        .filter(|(_, stored)| stored.pod.node.is_none())
        .map(|(name, _)| name.as_str());
    waiting.filter(|name| cluster.last_report(name).reason == reason).collect()
}

#[test]
fn the_autoscaler_is_shown_just_the_pods_that_quota_would_let_run() {
    let mut cluster = TestCluster::new(queues(&["p: max cpu=4", "p.a", "p.b: max cpu=3"]));
    cluster
        .submit_many(4, &job("b", "cpu=1").queue("p.b"))
        .submit_many(4, &job("a", "cpu=1").queue("p.a"))
        .settle();
    assert_eq!(told(&cluster, WaitReason::Unschedulable), ["a0", "b0", "b1", "b2"]);
    assert_eq!(
        cluster.why("a1"),
        "QuotaExceeded: queue root.p is limited to cpu=4: 0 in use, 4 counted for pods that wait ahead, and this pod asks for 1"
    );
    let stats = cluster.scheduler.stats();
    assert_eq!((stats.unschedulable, stats.held, cluster.output.reports.len()), (4, 4, 8));

    cluster.delete("a0").settle();
    assert_eq!(told(&cluster, WaitReason::Unschedulable), ["a1", "b0", "b1", "b2"]);
    cluster.node(node("n", "cpu=9")).settle();
    assert_eq!(
        (told(&cluster, WaitReason::Unschedulable).len(), told(&cluster, WaitReason::QuotaExceeded).len()),
        (0, 3)
    );
}

#[test]
fn application_caps_and_user_limits_are_counted_in_turn_too() {
    let mut cluster = TestCluster::new(queues(&["a: applications 1", "u: user * cpu=1"]));
    cluster
        .submit_many(2, &job("x", "cpu=1").queue("a").application("x"))
        .submit_many(2, &job("y", "cpu=1").queue("a").application("y"));
    cluster
        .submit_many(2, &job("ada", "cpu=1").queue("u").user("ada"))
        .submit_many(2, &job("bob", "cpu=1").queue("u").user("bob"));
    cluster.settle();
    assert_eq!(told(&cluster, WaitReason::Unschedulable), ["ada0", "bob0", "x0", "x1"]);
}

#[test]
fn the_count_keeps_no_quota_from_a_pod_that_can_run_now() {
    let mut cluster = TestCluster::new(queues(&["q: max cpu=4"])).with_node("cpu=1");
    cluster.submit(job("big", "cpu=4").queue("q")).settle();
    assert!(cluster.why("big").starts_with("Unschedulable"));
    assert_eq!(cluster.submit(job("small", "cpu=1").queue("q")).settle().binds(), "small");
    assert!(cluster.why("big").starts_with("QuotaExceeded"));
    cluster.delete("small").settle();
    assert!(cluster.why("big").starts_with("Unschedulable"));
}

#[test]
fn the_clusters_size_is_no_quota() {
    let mut cluster = TestCluster::new(queues(&["a: weight 1; guaranteed cpu=1"]));
    cluster.submit_many(3, &job("p", "cpu=50").queue("a")).settle();
    assert_eq!(cluster.why("p2"), "Unschedulable: no nodes available to schedule pods");
}

#[test]
fn a_pod_that_fits_only_after_an_unrelated_termination_is_unschedulable_and_not_nominated() {
    let mut cluster = TestCluster::new(queues(&["q: max cpu=99"])).with_node("cpu=2");
    cluster.submit(job("leaving", "cpu=2").on("n").edit(|pod| pod.lifecycle = Lifecycle::Terminating));
    cluster.submit(TestPod::from(pod("p", "cpu=2")).queue("q"));
    cluster.settle();
    let report = cluster.last_report("p");
    assert_eq!((report.reason, &report.pod.nominated_node), (WaitReason::Unschedulable, &None));
}

#[test]
fn a_pod_beyond_its_limit_is_never_shown_while_those_ahead_are_tried_again() {
    let mut cluster = TestCluster::new(queues(&["q: max cpu=3"])).with_node("cpu=1");
    cluster.submit(job("ahead", "cpu=2").queue("q")).submit(job("beyond", "cpu=3").queue("q"));
    for number in 0..5 {
        cluster.node(node(&format!("tiny{number}"), "cpu=1")).settle();
        // The larger node wakes `ahead` alone, though its room is taken at once.
        cluster.node(node("n", "cpu=2")).submit(job("thief", "cpu=1").on("n").foreign()).settle();
        cluster.delete("thief").node(node("n", "cpu=1")).settle();
    }
    let mut reports = cluster.output.reports.iter().filter(|report| report.pod.name == "beyond");
    assert!(reports.all(|report| report.reason == WaitReason::QuotaExceeded));
}

#[test]
fn small_changes_do_not_flood_waiting_pods_with_reports_or_delay_a_bind() {
    const PODS: usize = 400;
    for (tree, updated) in [("q", PODS), ("q: max cpu=2001", PODS / 2)] {
        let mut cluster = TestCluster::new(queues(&[tree])).with_node("cpu=1");
        cluster.submit_many(PODS, &job("p", "cpu=10").queue("q")).settle();
        assert_eq!(std::mem::take(&mut cluster.output.reports).len(), PODS);
        for number in 0..20 {
            cluster.now += Duration::from_millis(50);
            cluster.node(node(&format!("n{number}"), "cpu=1"));
            cluster.submit(job("same", "cpu=10").queue("q")).delete("same").settle();
        }
        assert_eq!(cluster.submit(job("fits", "cpu=1")).settle().binds(), "fits");
        cluster.submit(job("newcomer", "cpu=10").queue("q").priority(1)).skip(10).skip(10).settle();
        assert!(cluster.output.reports.len() <= 2 * updated + 9, "{}", cluster.output.reports.len());
        assert!(cluster.why("newcomer").contains("0/21 nodes"), "{}", cluster.why("newcomer"));
    }
}

#[test]
fn health_is_checked_once_synced_and_then_half_a_minute_after_a_change() {
    let mut cluster = TestCluster::new(queues(&["q"])).with_node("cpu=1");
    let checked = |cluster: &mut TestCluster| {
        cluster.settle();
        let health = cluster.scheduler.cluster().health()?;
        assert_eq!(health.problems, [""; 0]);
        Some(health.checked.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs())
    };
    assert_eq!(checked(cluster.send(Event::Unsynced(Channel::Nodes))), None);
    assert_eq!(checked(cluster.skip(5).send(Event::Synced(Channel::Nodes))), Some(5));
    assert_eq!(checked(cluster.submit(job("p", "cpu=1").queue("q")).skip(29)), Some(5));
    assert_eq!(checked(cluster.skip(1)), Some(35));
    assert_eq!((checked(cluster.skip(600)), cluster.deadline), (Some(35), None));
}

#[test]
fn a_total_that_is_off_is_recorded_and_warned_of() {
    let mut cluster = TestCluster::new(queues(&["q"])).with_node("cpu=1");
    cluster.submit(job("p", "cpu=1").queue("q")).settle();

    let (objects, cpu) = (Arc::clone(cluster.scheduler.cluster()), "cpu=1".parse().unwrap());
    let lost = Pod::new("lost".into(), Arc::new(cpu), 0, cluster.now);
    drop(objects.default_partition().add_foreign(lost, &NodeName::from("n"), cluster.now));

    let mut actions = Vec::new();
    cluster.scheduler.step(cluster.now + Duration::from_secs(30), [], &mut actions);
    assert!(objects.health().unwrap().problems[0].starts_with("partition default: occupied on node n"));
    assert!(matches!(&actions[0], Action::Warn(text) if text.starts_with("the health check failed")));
}
