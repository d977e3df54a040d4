//! Evictions that fail, victims that stay, and preemptors and schedulers that go.

use std::time::Duration;

use bayplan_framework::model::Lifecycle;
use bayplan_scheduler::Event;

use crate::harness::{TestCluster, queues};

const PREEMPTORS: [&str; 3] =
    ["cpu=2; queue b", "cpu=2; queue a; priority 9", "cpu=2; queue a; priority 9; gang g 1"];

fn new_cluster(nodes: usize) -> TestCluster {
    TestCluster::new(queues(&["a", "b: guaranteed cpu=2"])).with_nodes(nodes, "cpu=2")
}

#[test]
fn a_failed_eviction_is_reported_and_tried_again_ever_later() {
    for preemptor in PREEMPTORS {
        let mut cluster = new_cluster(1);
        cluster
            .create("a", "cpu=2; queue a; failing-evictions 2; app db; on n0")
            .budget("db", 1)
            .create("p", preemptor);
        assert_eq!(cluster.run(0).timeline(), "0s: evict a");
        assert_eq!(cluster.why("p"), "SchedulerError: evicting a pod to make room failed: no");
        assert_eq!(cluster.run(60).timeline(), "1s: evict a; 3s: evict a; 8s: p -> n0", "{preemptor}");
    }
}

#[test]
fn a_gang_is_not_left_in_part_by_an_eviction_that_fails() {
    let mut cluster = new_cluster(2);
    cluster
        .create("m0", "cpu=2; queue a; gang low 2; on n0")
        .create("m1", "cpu=2; queue a; gang low 2; failing-evictions 1; on n1");
    cluster.create("p", "cpu=2; queue b; only n0").run(600);
    assert_eq!(cluster.running_per_queue(), "b=1");
}

#[test]
fn an_eviction_that_is_seen_to_have_worked_has_not_failed() {
    let mut cluster = new_cluster(1);
    cluster.create("a", "cpu=2; queue a; on n0").create("p", "cpu=2; queue b");
    assert_eq!(cluster.run(1).timeline(), "0s: evict a");
    cluster.send(Event::eviction_failed("a".into(), "no answer"));
    assert_eq!(cluster.run(60).timeline(), "5s: p -> n0");
}

#[test]
fn a_victim_is_not_stuck_because_the_api_servers_clock_is_behind() {
    let mut cluster = new_cluster(2);
    (cluster.server.grace_periods, cluster.server.clock_lag) = (vec![100], Duration::from_hours(1));
    cluster.create("a", "cpu=2; queue a; on n0").create("next", "cpu=2; queue a; priority 1; on n1");
    assert_eq!(cluster.create("p", "cpu=2; queue b").run(600).timeline(), "0s: evict a; 100s: p -> n0");
}

#[test]
fn a_stuck_pod_keeps_nobody_from_a_free_node() {
    let mut cluster = new_cluster(2);
    cluster.create("a", "cpu=2; queue a; stuck; on n0").start_grace_period("a", Lifecycle::Terminating, 30);
    assert_eq!(cluster.create("p", "cpu=2; queue b").run(0).timeline(), "0s: p -> n1");
}

#[test]
fn a_preemptor_plans_again_once_its_victim_is_stuck() {
    for preemptor in PREEMPTORS {
        let mut cluster = new_cluster(2);
        cluster.server.grace_periods = vec![30];
        cluster
            .create("stuck", "cpu=2; queue a; stuck; on n0")
            .create("next", "cpu=2; queue a; priority 1; on n1");
        let timeline = cluster.create("p", preemptor).run(600).timeline();
        assert_eq!(timeline, "0s: evict stuck; 60s: evict next; 65s: p -> n1", "{preemptor}");
        assert_eq!(
            cluster.create("late", "cpu=1; queue a").run(600).timeline(),
            "",
            "the node stays charged"
        );
    }
}

#[test]
fn a_stuck_pod_stays_charged_to_its_limits() {
    let mut cluster = TestCluster::new(queues(&["a: max cpu=2"])).with_nodes(1, "cpu=8");
    cluster.server.grace_periods = vec![100];
    cluster
        .create("stuck", "cpu=1; queue a; stuck; on n0")
        .create("next", "cpu=1; queue a; priority 1; on n0");
    let timeline = cluster.create("p", "cpu=1; queue a; priority 9").run(600).timeline();
    assert_eq!(timeline, "0s: evict stuck; 130s: evict next; 135s: p -> n0");
}

#[test]
fn a_nomination_ends_with_its_preemptor() {
    let mut cluster = new_cluster(1);
    cluster.server.recreates_victims = true;
    assert_eq!(
        cluster.create("a", "cpu=2; queue a; on n0").create("p", "cpu=2; queue b").run(1).timeline(),
        "0s: evict a"
    );
    assert_eq!(cluster.delete("p").run(60).timeline(), "5s: a' -> n0");
}

#[test]
fn a_preemptor_whose_node_goes_looks_elsewhere() {
    let mut cluster = new_cluster(2);
    cluster.create_many(2, "a", "cpu=2; queue a; priority #; on n#");
    assert_eq!(cluster.create("p", "cpu=2; queue b").run(1).timeline(), "0s: evict a0");
    assert_eq!(cluster.send(Event::NodeGone("n0".into())).run(60).timeline(), "1s: evict a1; 6s: p -> n1");
}

#[test]
fn a_restart_in_the_middle_of_a_reclaim_costs_no_further_victim() {
    let mut cluster = TestCluster::new(queues(&["a: weight 1", "b: weight 1"])).with_nodes(1, "cpu=8");
    (cluster.server.recreates_victims, cluster.server.grace_periods) = (true, vec![5, 10, 15, 20]);
    cluster.create_many(8, "a", "cpu=1; queue a; on n0").create("b", "cpu=4; queue b").run(1);
    assert_eq!(cluster.server.evictions.len(), 4);
    assert_eq!(cluster.restart().run(600).timeline(), "20s: b -> n0");
}

#[test]
fn work_under_a_limit_takes_the_victims_of_other_work_that_has_gone() {
    let mut cluster = TestCluster::new(queues(&["a: max cpu=2"])).with_nodes(1, "cpu=8");
    cluster.create("low", "cpu=2; queue a; failing-evictions 1; on n0");
    cluster.create("first", "cpu=2; queue a; priority 1").create("second", "cpu=1; queue a; priority 1");
    cluster.run(0);
    cluster.delete("first").run(60);
    assert!(cluster.server.starts.contains_key("second"), "{}", cluster.why("second"));
}

#[test]
fn a_member_whose_eviction_failed_stays_once_its_gang_has_started_again_with_it() {
    let mut cluster = new_cluster(2);
    cluster
        .create("m0", "cpu=2; queue a; gang low 2; on n0")
        .create("m1", "cpu=2; queue a; gang low 2; failing-evictions 1; on n1");
    cluster.create("p", "cpu=2; queue b; only n0").run(0);
    cluster.delete("p m0").create("m2", "cpu=2; queue a; gang low 2").run(1);
    assert_eq!(cluster.node_of("m2"), "n0");
    assert_eq!(cluster.delete("m2").run(20).timeline(), "");
}
