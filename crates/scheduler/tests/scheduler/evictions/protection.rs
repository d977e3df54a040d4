//! What keeps a pod from being evicted, or puts it last.

use crate::harness::{TestCluster, queues};

/// A preemptor for each kind of eviction: reclaim, priority for one pod, and priority for a gang.
const PREEMPTORS: [&str; 3] =
    ["cpu=1; queue b", "cpu=1; queue a; priority 9", "cpu=1; queue a; priority 9; gang g 1"];

fn new_cluster(nodes: usize, a: &str) -> TestCluster {
    TestCluster::new(queues(&[&format!("a: {a}"), "b: guaranteed cpu=9"])).with_nodes(nodes, "cpu=1")
}

#[test]
fn a_pod_that_refuses_stays() {
    for preemptor in PREEMPTORS {
        let mut cluster = new_cluster(1, "");
        assert_eq!(
            cluster.create("a", "cpu=1; queue a; refuses; on n0").create("p", preemptor).run(600).timeline(),
            ""
        );
    }
}

#[test]
fn a_reluctant_pod_goes_last() {
    for preemptor in PREEMPTORS {
        let mut cluster = new_cluster(2, "");
        cluster
            .create("loath", "cpu=1; queue a; reluctant; on n0")
            .create("plain", "cpu=1; queue a; priority 1; on n1");
        assert_eq!(
            cluster.create("p", preemptor).run(10).timeline(),
            "0s: evict plain; 5s: p -> n1",
            "{preemptor}"
        );
        let second = preemptor.replace("gang g", "gang h");
        assert_eq!(
            cluster.create("q", &second).run(10).timeline(),
            "10s: evict loath; 15s: q -> n0",
            "{preemptor}"
        );
    }
}

#[test]
fn a_preemptor_wakes_when_the_minimum_run_time_is_over() {
    for preemptor in PREEMPTORS {
        let mut cluster = new_cluster(1, "min-runtime 300");
        cluster.create("a", "cpu=1; queue a; on n0").run(100);
        assert_eq!(
            cluster.create("p", preemptor).run(600).timeline(),
            "300s: evict a; 305s: p -> n0",
            "{preemptor}"
        );
    }
}

#[test]
fn among_equals_the_least_work_is_lost() {
    for preemptor in PREEMPTORS {
        let mut cluster = new_cluster(3, "");
        for node in ["n2", "n0", "n1"] {
            cluster.create(&format!("on-{node}"), &format!("cpu=1; queue a; on {node}")).run(100);
        }
        assert_eq!(
            cluster.create("p", preemptor).run(10).timeline(),
            "300s: evict on-n1; 305s: p -> n1",
            "{preemptor}"
        );
    }
}

#[test]
fn a_pod_that_never_preempts_does_not_reclaim_either() {
    assert_eq!(
        new_cluster(1, "")
            .create("a", "cpu=1; queue a; on n0")
            .create("p", "cpu=1; queue b; never-preempts")
            .run(600)
            .timeline(),
        ""
    );
}

#[test]
fn a_fence_keeps_its_own_work_in_and_nobody_out() {
    let tree = ["p: preemption-fence", "p.x: guaranteed cpu=1", "p.y", "q", "r: guaranteed cpu=1"];
    let mut cluster = TestCluster::new(queues(&tree)).with_nodes(3, "cpu=1");
    cluster
        .create_many(2, "y", "cpu=1; queue p.y; priority 1#; on n#")
        .create("q", "cpu=1; queue q; priority 50; on n2");
    assert_eq!(cluster.create("r", "cpu=1; queue r").run(10).timeline(), "0s: evict y0; 5s: r -> n0");
    assert_eq!(
        cluster.create_many(2, "x", "cpu=1; queue p.x; priority 99").run(600).timeline(),
        "10s: evict y1; 15s: x0 -> n1"
    );
}

#[test]
fn reclaim_waits_for_the_preemptors_delay() {
    let mut cluster =
        TestCluster::new(queues(&["a", "b: guaranteed cpu=1; delay 45"])).with_nodes(1, "cpu=1");
    cluster.create("a", "cpu=1; queue a; on n0");
    assert_eq!(cluster.create("b", "cpu=1; queue b").run(600).timeline(), "45s: evict a; 50s: b -> n0");
}

#[test]
fn priority_can_be_made_to_protect_from_reclaim() {
    let mut settings = queues(&["a", "b: guaranteed cpu=2"]);
    settings.partitions[0].preemption.priority_shields = true;
    let mut cluster = TestCluster::new(settings).with_nodes(2, "cpu=1");
    cluster.create_many(2, "a", "cpu=1; queue a; priority #; on n#");
    assert_eq!(
        cluster.create_many(2, "b", "cpu=1; queue b").run(600).timeline(),
        "0s: evict a0; 5s: b0 -> n0"
    );
}

#[test]
fn reclaim_spends_a_budget_across_plans_and_goes_on_when_it_recovers() {
    let mut cluster = new_cluster(2, "");
    cluster.create_many(2, "db", "cpu=1; queue a; app db; priority #; on n#").budget("db", 1);
    assert_eq!(
        cluster.create_many(2, "b", "cpu=1; queue b").run(100).timeline(),
        "0s: evict db0; 5s: b0 -> n0"
    );
    assert_eq!(cluster.budget("db", 1).run(100).timeline(), "100s: evict db1; 105s: b1 -> n1");
}

#[test]
fn reclaim_can_be_let_break_budgets() {
    let mut settings = queues(&["a", "b: guaranteed cpu=1"]);
    settings.partitions[0].preemption.reclaim_heeds_budgets = false;
    let mut cluster = TestCluster::new(settings).with_nodes(1, "cpu=1");
    cluster.create("db", "cpu=1; queue a; app db; on n0").budget("db", 0);
    assert_eq!(cluster.create("b", "cpu=1; queue b").run(10).timeline(), "0s: evict db; 5s: b -> n0");
}

#[test]
fn priority_breaks_a_budget_unless_it_is_strict() {
    for gang in ["", "gang g# 1"] {
        for (is_strict, evictions) in [(false, 2), (true, 1)] {
            let mut settings = queues(&["a"]);
            settings.partitions[0].preemption.priority_heeds_budgets = is_strict;
            let mut cluster = TestCluster::new(settings).with_nodes(2, "cpu=1");
            cluster.create_many(2, "db", "cpu=1; queue a; app db; on n#").budget("db", 1);
            cluster.create_many(2, "high", &format!("cpu=1; queue a; priority 9; {gang}")).run(100);
            assert_eq!(
                (cluster.server.evictions.len(), cluster.server.starts.len()),
                (evictions, evictions),
                "{gang}"
            );
            cluster.budget("db", 1).run(100);
            assert_eq!(cluster.server.starts.len(), 2, "{gang}");
        }
    }
}
