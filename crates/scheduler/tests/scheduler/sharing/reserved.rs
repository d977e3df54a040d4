//! Room that is not lent, and work that does not borrow.

use crate::harness::{TestCluster, queues};

#[test]
fn reserved_room_stands_idle_until_its_queue_takes_it() {
    let mut cluster = TestCluster::new(queues(&["a", "b: reserved cpu=3"])).with_nodes(2, "cpu=4");
    cluster.create_many(8, "a", "cpu=1; queue a").run(600);
    assert_eq!(cluster.running_per_queue(), "a=5");
    assert!(cluster.why("a7").contains("cpu=3 reserved and unused"), "{}", cluster.why("a7"));

    cluster.create_many(3, "b", "cpu=1; queue b").run(0);
    assert_eq!((cluster.running_per_queue().as_str(), cluster.victims().as_str()), ("a=5 b=3", ""));
    assert_eq!(cluster.delete("b0").run(600).timeline(), "");
    assert_eq!(cluster.delete("a0").run(10).binds(), "a5");
}

#[test]
fn it_is_kept_where_a_pod_with_no_toleration_could_have_it() {
    let mut cluster = TestCluster::new(queues(&["a", "b: reserved cpu=2"])).with_nodes(2, "cpu=4");
    cluster.taint("n1").create_many(8, "a", "cpu=1; queue a; tolerates").run(10);
    assert_eq!(cluster.running_per_queue(), "a=6");
    assert_eq!(cluster.create("b", "cpu=2; queue b").run(0).timeline(), "10s: b -> n0");
}

#[test]
fn it_is_kept_under_a_parents_max_too() {
    let mut cluster =
        TestCluster::new(queues(&["p: max cpu=4", "p.a", "p.b: reserved cpu=1"])).with_nodes(1, "cpu=16");
    cluster.create_many(4, "a", "cpu=1; queue p.a").run(10);
    assert_eq!(
        (cluster.running_per_queue().as_str(), cluster.reasons("a3").as_str()),
        ("p.a=3", "QuotaExceeded")
    );
}

#[test]
fn a_node_agent_takes_no_notice_of_it() {
    let mut cluster = TestCluster::new(queues(&["a", "b: reserved cpu=4"])).with_nodes(1, "cpu=4");
    cluster.create("plain", "cpu=1; queue a").create("logs", "cpu=1; queue a; agent");
    assert_eq!(cluster.run(10).binds(), "logs");
}

#[test]
fn work_that_may_not_be_evicted_starts_only_within_its_share_of_a_busy_cluster() {
    for (a, clause) in [("a: weight 1; protected", ""), ("a: weight 1", "refuses")] {
        let mut cluster = TestCluster::new(queues(&[a, "b: weight 3"])).with_nodes(1, "cpu=8");
        cluster.create_many(8, "a", &format!("cpu=1; queue a; {clause}")).run(10);
        assert_eq!(cluster.running_per_queue(), "a=2");
        assert!(cluster.why("a7").contains("does not borrow"), "{}", cluster.why("a7"));
        cluster.add_nodes(1, "cpu=8").run(10);
        assert_eq!(cluster.running_per_queue(), "a=4");
    }
}

#[test]
fn a_queue_that_is_not_preemptable_yields_only_to_a_critical_pod() {
    let mut cluster =
        TestCluster::new(queues(&["a: protected", "b: guaranteed cpu=2"])).with_nodes(1, "cpu=2");
    cluster.create("a", "cpu=2; queue a; on n0");
    cluster.create("owed", "cpu=1; queue b; priority 9").create("own", "cpu=1; queue a; priority 9");
    assert_eq!(cluster.run(60).timeline(), "");
    assert!(
        cluster.create("dns", "cpu=2; queue b; critical").run(10).timeline().starts_with("60s: evict a;")
    );
}

#[test]
fn a_guarantee_of_gpus_lets_protected_work_borrow_only_the_cpus_beside_them() {
    let mut cluster = TestCluster::new(queues(&["a: guaranteed gpu=1; protected", "b: guaranteed cpu=6"]));
    cluster.add_nodes(1, "cpu=8, gpu=1").create_many(8, "plain", "cpu=1; queue a").run(10);
    assert_eq!(cluster.running_per_queue(), "a=2");
    assert_eq!(cluster.create("train", "cpu=1, gpu=1; queue a").run(10).binds(), "train");
}

#[test]
fn priority_makes_room_beside_it() {
    let mut cluster = TestCluster::new(queues(&["a", "b: reserved cpu=2"])).with_nodes(1, "cpu=4");
    cluster.create("low", "cpu=2; queue a; on n0").create("high", "cpu=2; queue a; priority 5");
    assert_eq!(cluster.run(10).timeline(), "0s: evict low; 5s: high -> n0");
}

#[test]
fn queues_take_their_own_even_if_the_nodes_have_too_little_for_all() {
    let mut cluster =
        TestCluster::new(queues(&["a: reserved cpu=4", "b: reserved cpu=4"])).with_nodes(1, "cpu=4");
    assert_eq!(cluster.create("a", "cpu=1; queue a").create("b", "cpu=1; queue b").run(10).affected(), "a b");
}

#[test]
fn protected_work_within_its_guarantee_of_gpus_gets_the_cpus_beside_them() {
    let mut cluster =
        TestCluster::new(queues(&["a: weight 1; guaranteed nvidia.com/gpu=8; protected", "b: weight 9"]));
    cluster.add_nodes(1, "cpu=64, nvidia.com/gpu=8");
    assert_eq!(cluster.create("a", "cpu=32, nvidia.com/gpu=8; queue a").run(10).binds(), "a");
}
