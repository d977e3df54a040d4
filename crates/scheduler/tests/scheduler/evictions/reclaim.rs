//! A queue takes back its entitlement.

use bayplan_framework::model::Lifecycle;
use bayplan_framework::testing::node;

use crate::harness::{TestCluster, queues};

fn equals(nodes: usize, capacity: &str) -> TestCluster {
    let mut cluster = TestCluster::new(queues(&["a: weight 1", "b: weight 1"])).with_nodes(nodes, capacity);
    cluster.server.recreates_victims = true;
    cluster
}

#[test]
fn of_45_gpus_exactly_5_go_to_a_queue_that_asks_for_10() {
    let mut cluster = equals(5, "gpu=10");
    cluster.create_many(45, "a", "gpu=1; queue a").run(10);
    cluster.create_many(10, "b", "gpu=1; queue b").run(3600);
    assert_eq!((cluster.server.evictions.len(), cluster.running_per_queue().as_str()), (5, "a=40 b=10"));
}

#[test]
fn two_greedy_queues_end_level() {
    let mut cluster = equals(5, "gpu=10");
    cluster.create_many(60, "a", "gpu=1; queue a").run(10);
    cluster.create_many(60, "b", "gpu=1; queue b").run(3600);
    assert_eq!((cluster.server.evictions.len(), cluster.running_per_queue().as_str()), (25, "a=25 b=25"));
}

#[test]
fn the_victim_is_told_who_took_its_place_and_why() {
    let mut cluster = equals(1, "cpu=2");
    cluster.create("old", "cpu=1; queue a").run(10);
    cluster.create("young", "cpu=1; queue a").run(10);
    assert_eq!(cluster.create("b", "cpu=1; queue b").run(1).timeline(), "20s: evict young");
    assert_eq!(
        cluster.why_evicted("young"),
        "reclaim: Preempted by pod default/b, because queue root.b is within its entitlement and queue root.a \
         is above its own"
    );
    assert!(
        cluster.why("b").ends_with("Other pods are leaving to make room for it."),
        "{}",
        cluster.why("b")
    );
    assert_eq!(cluster.run(100).timeline(), "25s: b -> n0");
}

#[test]
fn a_recreated_victim_does_not_win_the_room_back() {
    for (a, b) in [
        ("guaranteed cpu=3", "guaranteed cpu=5"),
        ("weight 3", "weight 5"),
        ("weight 0", "weight 1"),
        ("weight 1", "weight 4294967295"),
    ] {
        let mut cluster =
            TestCluster::new(queues(&[&format!("a: {a}"), &format!("b: {b}")])).with_nodes(1, "cpu=8");
        cluster.server.recreates_victims = true;
        cluster.create("a", "cpu=4; queue a; priority 9; on n0").create("b", "cpu=1; queue b; on n0");
        assert_eq!(
            cluster.create("c", "cpu=4; queue b").run(7200).timeline(),
            "0s: evict a; 5s: c -> n0",
            "{a} against {b}"
        );
    }
}

#[test]
fn room_that_frees_bit_by_bit_is_kept_for_the_preemptor() {
    let mut cluster = equals(1, "cpu=8");
    cluster.server.grace_periods = vec![1, 2, 3, 20];
    cluster.create_many(8, "a", "cpu=1; queue a; on n0").create("b", "cpu=4; queue b");
    assert!(cluster.run(600).timeline().ends_with("; 20s: b -> n0"));
    assert_eq!((cluster.server.evictions.len(), cluster.running_per_queue().as_str()), (4, "a=4 b=1"));
}

#[test]
fn work_beyond_the_entitlement_reclaims_nothing() {
    let mut cluster = equals(1, "cpu=8");
    assert_eq!(
        cluster
            .create_many(8, "a", "cpu=1; queue a; on n0")
            .create("b", "cpu=5; queue b")
            .run(600)
            .timeline(),
        ""
    );
}

#[test]
fn a_parent_within_its_entitlement_protects_its_children_from_outsiders() {
    let tree =
        ["p: guaranteed cpu=4", "p.x: guaranteed cpu=1", "p.y: guaranteed cpu=3", "q: guaranteed cpu=4", "r"];
    let mut cluster = TestCluster::new(queues(&tree)).with_nodes(1, "cpu=8");
    cluster.create_many(4, "x", "cpu=1; queue p.x; on n0").create_many(
        4,
        "r",
        "cpu=1; queue r; priority 5; on n0",
    );
    cluster.create_many(4, "q", "cpu=1; queue q").run(60);
    assert_eq!(cluster.running_per_queue(), "p.x=4 q=4");
    cluster.create_many(4, "y", "cpu=1; queue p.y").run(60);
    assert_eq!(cluster.running_per_queue(), "p.x=1 p.y=3 q=4");
}

#[test]
fn a_sibling_reclaims_under_the_parents_max_though_nodes_are_free() {
    let mut cluster = TestCluster::new(queues(&["p: max cpu=4", "p.x: weight 1", "p.y: weight 1", "z"]))
        .with_nodes(2, "cpu=8");
    cluster.server.recreates_victims = true;
    cluster
        .create_many(4, "x", "cpu=1; queue p.x")
        .create_many(2, "z", "cpu=1; queue z; priority -5")
        .run(10);
    cluster.create_many(4, "y", "cpu=1; queue p.y").run(600);
    assert_eq!(
        (cluster.server.evictions.len(), cluster.running_per_queue().as_str()),
        (2, "p.x=2 p.y=2 z=2")
    );
}

#[test]
fn a_guarantee_may_name_gpus_alone() {
    let mut cluster = TestCluster::new(queues(&["a: guaranteed gpu=2", "b: guaranteed gpu=2"]))
        .with_nodes(1, "cpu=16, gpu=4");
    cluster
        .create_many(4, "a", "cpu=1, gpu=1; queue a; priority 1; on n0")
        .create("web", "cpu=12; queue a; on n0");
    assert_eq!(cluster.create("plain", "cpu=1; queue b").run(10).timeline(), "");
    cluster.delete("plain").create_many(3, "b", "cpu=1, gpu=1; queue b").run(60);
    assert_eq!((cluster.server.evictions.len(), cluster.running_per_queue().as_str()), (2, "a=3 b=2"));
    assert!(!cluster.victims().contains("web"));
}

#[test]
fn the_last_victim_takes_its_queue_below_only_if_nothing_else_will_do() {
    let tree = ["a: guaranteed cpu=3", "b: guaranteed cpu=4", "c"];
    let mut cluster = TestCluster::new(queues(&tree)).with_nodes(2, "cpu=4");
    cluster.create("a", "cpu=4; queue a; on n0").create("c", "cpu=4; queue c; priority 9; on n1");
    assert_eq!(cluster.create("b0", "cpu=2; queue b").run(10).timeline(), "0s: evict c; 5s: b0 -> n1");
    assert_eq!(
        cluster.create("b1", "cpu=2; queue b; only n0").run(10).timeline(),
        "10s: evict a; 15s: b1 -> n0"
    );
}

#[test]
fn the_lowest_priority_goes_first_but_priority_does_not_protect() {
    let mut cluster = equals(1, "cpu=4");
    cluster.server.recreates_victims = false;
    cluster
        .create_many(4, "a", "cpu=1; queue a; priority 10#; on n0")
        .create_many(2, "b", "cpu=1; queue b")
        .run(60);
    assert_eq!(cluster.victims(), "a0 a1");
}

#[test]
fn critical_pods_and_node_agents_are_never_reclaimed() {
    let mut cluster = equals(1, "cpu=2");
    cluster.create("dns", "cpu=1; queue a; critical; on n0").create("logs", "cpu=1; queue a; agent; on n0");
    assert_eq!(cluster.create("b", "cpu=1; queue b").run(600).timeline(), "");
}

#[test]
fn queues_that_say_so_and_those_made_on_demand_are_not_reclaimed() {
    let tree = ["a: reclaimable false", "a.x", "b: guaranteed cpu=2"];
    let mut cluster = TestCluster::new(queues(&tree)).with_nodes(1, "cpu=2");
    cluster.create("a", "cpu=1; queue a.x; on n0").create("service", "cpu=1; on n0");
    assert_eq!(cluster.create("b", "cpu=1; queue b").run(60).timeline(), "");
    assert_eq!(
        cluster.reload(queues(&["a.x", "b: guaranteed cpu=2"])).run(60).timeline(),
        "60s: evict a; 65s: b -> n0"
    );
}

#[test]
fn a_drain_causes_no_reclaim() {
    let mut cluster = equals(4, "cpu=2");
    cluster.create_many(2, "a", "cpu=2; queue a; on n#").create("b2", "cpu=2; queue b; on n2");
    cluster
        .create("b3", "cpu=2; queue b; on n3")
        .create("a-more", "cpu=2; queue a")
        .create("b-more", "cpu=2; queue b");
    assert_eq!(cluster.run(60).timeline(), "");
    assert_eq!(cluster.cordon("n0").run(60).timeline(), "");
    assert_eq!(cluster.cordon("n2").run(600).timeline(), "");
}

#[test]
fn cordoned_nodes_add_nothing_to_the_shares() {
    let mut cluster = equals(4, "cpu=4");
    cluster.cordon("n2").cordon("n3").create_many(8, "a", "cpu=1; queue a").run(10);
    cluster.create_many(6, "b", "cpu=1; queue b").run(600);
    assert_eq!((cluster.server.evictions.len(), cluster.running_per_queue().as_str()), (4, "a=4 b=4"));
}

#[test]
fn a_node_that_only_one_queue_can_use_is_not_reclaimed() {
    let mut cluster = equals(1, "cpu=4");
    cluster.node(node("special", "cpu=8")).create_many(8, "a", "cpu=1; queue a; only special");
    cluster.create_many(6, "b", "cpu=1; queue b; only n0").run(600);
    assert_eq!((cluster.server.evictions.len(), cluster.running_per_queue().as_str()), (0, "a=8 b=4"));
}

#[test]
fn a_waiting_pod_reclaims_once_the_shares_move_its_way() {
    let mut cluster =
        TestCluster::new(queues(&["a: weight 1", "b: weight 1", "c: weight 1"])).with_nodes(1, "cpu=6");
    cluster.create_many(6, "a", "cpu=1; queue a; on n0").create("c", "cpu=6; queue c");
    assert_eq!(cluster.create("b", "cpu=3; queue b").run(10).timeline(), "");
    assert!(cluster.delete("c").run(10).timeline().ends_with("15s: b -> n0"));
}

#[test]
fn reclaim_clears_what_a_filter_objects_to() {
    let mut cluster = TestCluster::new(queues(&["a", "b: guaranteed cpu=4"])).with_nodes(1, "cpu=8");
    cluster.create("x", "cpu=1; queue a; app x; priority 5; on n0").create("y", "cpu=1; queue a; on n0");
    assert_eq!(
        cluster.create("b", "cpu=1; queue b; avoids x").run(60).timeline(),
        "0s: evict x; 5s: b -> n0"
    );
}

#[test]
fn a_pod_that_waits_for_an_unrelated_termination_is_plainly_unschedulable() {
    let mut cluster = equals(1, "cpu=2");
    cluster.create("slow", "cpu=2; queue a; on n0").start_grace_period("slow", Lifecycle::Terminating, 600);
    assert_eq!(cluster.create("p", "cpu=1; queue b").run(599).timeline(), "");
    assert!(cluster.why("p").starts_with("Unschedulable: 0/1 nodes are available: 1 Insufficient cpu."));
    assert_eq!(cluster.last_report("p").pod.nominated_node, None);
    assert_eq!(cluster.run(1).timeline(), "600s: p -> n0");
}

#[test]
fn weights_within_a_team_that_is_entitled_to_nothing_give_no_claim_on_others() {
    let mut cluster =
        TestCluster::new(queues(&["other:", "team.x: weight 1", "team.y: weight 1"])).with_nodes(1, "cpu=4");
    cluster.create_many(4, "o", "cpu=1; queue other").run(10);
    cluster.create_many(4, "x", "cpu=1; queue team.x").run(3600);
    assert_eq!((cluster.server.evictions.len(), cluster.running_per_queue().as_str()), (0, "other=4"));
}

#[test]
fn priority_does_not_start_what_would_be_reclaimed_at_once() {
    let mut cluster = equals(1, "cpu=8");
    cluster.create_many(8, "a", "cpu=1; queue a; priority 5").create_many(8, "b", "cpu=1; queue b").run(600);
    assert_eq!((cluster.server.evictions.len(), cluster.running_per_queue().as_str()), (0, "a=4 b=4"));
}

#[test]
fn the_end_of_a_pod_that_counts_in_no_share_lets_owed_work_reclaim() {
    let mut cluster = TestCluster::new(queues(&["a: guaranteed cpu=4", "b"])).with_nodes(1, "cpu=4");
    cluster.edit_settings(|settings| settings.reservations.enabled = false);
    cluster.create("stuck", "cpu=1; queue b; stuck; on n0").create("old", "cpu=3; queue b; on n0").run(1);
    cluster.start_grace_period("stuck", Lifecycle::Terminating, 1).run(60);
    assert_eq!(cluster.create("owed", "cpu=4; queue a").run(10).affected(), "");
    assert_eq!(cluster.delete("stuck").run(10).affected(), "evict:old owed");
}

#[test]
fn pods_that_were_nominated_for_nothing_reclaim_at_once() {
    let mut cluster = TestCluster::new(queues(&["a: guaranteed cpu=3", "b"])).with_nodes(1, "cpu=3");
    cluster.edit_settings(|settings| settings.reservations.enabled = false);
    cluster.create("old", "cpu=3; queue b; on n0");
    for name in ["a0", "a1"] {
        cluster.create(name, "cpu=3; queue a");
        cluster.edit_pod(name, |pod| pod.edit(|pod| pod.nominated_node = Some("n0".into())));
    }
    cluster.restart().run(10);
    assert_eq!((cluster.running_per_queue(), cluster.victims()), ("a=1".into(), "old".into()));
}

#[test]
fn what_a_victim_leaves_over_is_offered_after_the_work_has_started() {
    let mut cluster = TestCluster::new(queues(&["a: guaranteed gpu=1", "b"])).with_nodes(1, "cpu=8, gpu=2");
    cluster.edit_settings(|settings| settings.reservations.enabled = false);
    cluster.create("old", "cpu=4, gpu=2; queue b; priority 5; on n0");
    cluster.create("next", "cpu=4, gpu=2; queue b; priority 5");
    cluster.create_many(3, "a", "cpu=2, gpu=1; queue a").run(10);
    assert_eq!(cluster.running_per_queue(), "a=2");
}
