//! A queue that is above its maximum is trimmed.

use crate::harness::{TestCluster, queues};

fn full() -> TestCluster {
    let mut cluster = TestCluster::new(queues(&["a: max cpu=4"])).with_nodes(1, "cpu=8");
    cluster.server.recreates_victims = true;
    cluster.create_many(4, "a", "cpu=1; queue a; priority #; on n0").run(100);
    cluster
}

#[test]
fn a_lowered_max_evicts_nobody_by_default() {
    assert_eq!(full().reload(queues(&["a: max cpu=2"])).run(3600).timeline(), "");
}

#[test]
fn after_the_delay_the_least_important_go_until_it_fits() {
    let mut cluster = full();
    assert_eq!(
        cluster.reload(queues(&["a: max cpu=2; trim-after 60"])).run(3600).timeline(),
        "160s: evict a0, evict a1"
    );
    assert_eq!(
        cluster.why_evicted("a0"),
        "quota: Evicted because queue root.a is above its maximum of cpu=2"
    );
}

#[test]
fn coming_back_within_the_max_stops_the_clock() {
    let mut cluster = full();
    assert_eq!(cluster.reload(queues(&["a: max cpu=3; trim-after 60"])).run(30).timeline(), "");
    assert_eq!(cluster.delete("a3").run(10).timeline(), "");
    assert_eq!(
        cluster.reload(queues(&["a: max cpu=2; trim-after 60"])).run(600).timeline(),
        "200s: evict a0"
    );
}

#[test]
fn what_a_child_gives_up_counts_for_its_parent() {
    let mut cluster = TestCluster::new(queues(&["p: max cpu=3; trim-after 10", "p.x: max cpu=1", "p.y"]))
        .with_nodes(1, "cpu=8");
    cluster.create_many(2, "x", "cpu=1; queue p.x; priority 1#; on n0").create_many(
        2,
        "y",
        "cpu=1; queue p.y; on n0",
    );
    assert_eq!(cluster.run(600).timeline(), "10s: evict x0");
}

#[test]
fn a_parent_is_trimmed_where_its_children_are_above_their_guarantees() {
    let tree = ["p: max cpu=3; trim-after 10", "p.x: guaranteed cpu=2", "p.y: guaranteed cpu=1"];
    let mut cluster = TestCluster::new(queues(&tree)).with_nodes(1, "cpu=8");
    cluster.server.recreates_victims = true;
    cluster.create_many(2, "x", "cpu=1; queue p.x; on n0").create_many(
        2,
        "y",
        "cpu=1; queue p.y; priority 1#; on n0",
    );
    assert_eq!(cluster.run(600).timeline(), "10s: evict y0");
}

#[test]
fn trimming_heeds_opt_outs_budgets_and_the_minimum_run_time() {
    let mut cluster =
        TestCluster::new(queues(&["a: max cpu=0; trim-after 10; min-runtime 50"])).with_nodes(1, "cpu=8");
    cluster
        .create("plain", "cpu=1; queue a; on n0")
        .create("db", "cpu=1; queue a; app db; on n0")
        .budget("db", 0);
    cluster.create("firm", "cpu=1; queue a; refuses; on n0").create("dns", "cpu=1; queue a; critical; on n0");
    assert_eq!(cluster.run(100).timeline(), "50s: evict plain");
    assert_eq!(cluster.budget("db", 1).run(100).timeline(), "100s: evict db");
}
