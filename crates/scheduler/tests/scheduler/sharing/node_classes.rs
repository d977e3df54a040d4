//! A share is a share of the nodes that the work can use.

use crate::harness::{TestCluster, queues};

fn equals() -> TestCluster {
    let mut cluster = TestCluster::new(queues(&["a: weight 1", "b: weight 1"]));
    cluster.server.recreates_victims = true;
    cluster
}

fn outcome(cluster: &mut TestCluster) -> String {
    cluster.run(3600);
    format!("{}, {} evicted", cluster.running_per_queue(), cluster.server.evictions.len())
}

#[test]
fn nodes_that_nobody_can_use_raise_no_share() {
    let mut cluster = equals().with_nodes(4, "cpu=8");
    cluster.taint("n1").taint("n2").taint("n3").create_many(8, "a", "cpu=1; queue a").run(10);
    assert_eq!(outcome(cluster.create_many(8, "b", "cpu=1; queue b")), "a=4 b=4, 4 evicted");
    assert_eq!(cluster.entitled("cpu"), "a=4 b=4");
}

#[test]
fn nodes_that_are_too_small_for_the_work_raise_no_share_whenever_they_come() {
    for (before, after) in [(16, 0), (0, 16)] {
        let mut cluster = equals().with_nodes(4, "gpu=8");
        cluster.add_nodes(before, "gpu=4").create_many(8, "a", "gpu=8; queue a").run(10);
        cluster.add_nodes(after, "gpu=4").run(10);
        assert_eq!(outcome(cluster.create_many(8, "b", "gpu=8; queue b")), "a=2 b=2, 2 evicted");
        assert_eq!(cluster.entitled("gpu"), "a=16 b=16");
    }
}

#[test]
fn a_pod_that_is_too_large_for_every_node_wants_them_all() {
    let mut cluster = equals().with_nodes(4, "gpu=4");
    cluster.add_nodes(1, "gpu=8").create_many(4, "a", "gpu=8; queue a").run(10);
    assert_eq!(cluster.entitled("gpu"), "a=8");
    cluster.delete("a0").remove_node("n4").run(10);
    assert_eq!(cluster.entitled("gpu"), "a=16");
}

#[test]
fn work_cuts_no_share_if_its_start_would_leave_its_queue_above_its_own() {
    let mut cluster = TestCluster::new(queues(&["a: weight 2", "b: weight 1"]));
    cluster.server.recreates_victims = true;
    cluster.edit_settings(|settings| settings.reservations.enabled = false);
    cluster.add_nodes(1, "cpu=4").add_nodes(1, "cpu=6").add_nodes(1, "cpu=4").taint("n2");
    cluster.create("small0", "cpu=2; queue b; on n0").create("small1", "cpu=2; queue b; on n1");
    cluster.create_many(3, "large", "cpu=4; queue b").run(10);
    // While it waits, the gang is entitled to the CPU that it would leave unused on n2.
    cluster.create_many(3, "gang", "cpu=3; queue a; gang gang 3; tolerates");
    assert_eq!(outcome(&mut cluster), "b=3, 0 evicted");
    assert!(cluster.why("gang0").contains("It would take queue root.a beyond its entitlement to cpu"));
}

#[test]
fn the_shares_follow_a_taint_that_goes() {
    let mut cluster = equals().with_nodes(2, "cpu=8");
    cluster.taint("n1").create_many(9, "a", "cpu=1; queue a").create_many(9, "b", "cpu=1; queue b").run(10);
    assert_eq!(cluster.entitled("cpu"), "a=4 b=4");
    assert_eq!(outcome(cluster.edit_node("n1", |node| node.taints.clear())), "a=8 b=8, 0 evicted");
}

#[test]
fn totals_are_as_even_as_the_selectors_allow() {
    for (a, b, entitled) in [
        ("", "", "a=16 b=16"),
        ("selects h100", "selects h100", "a=8 b=8"),
        ("selects h100", "", "a=16 b=16"),
    ] {
        let mut cluster = equals();
        cluster.model_node("h", "h100", "gpu=16").model_node("x", "a100", "gpu=16");
        cluster.create_many(32, "a", &format!("gpu=1; queue a; {a}")).run(10);
        cluster.create_many(32, "b", &format!("gpu=1; queue b; {b}")).run(3600);
        assert_eq!(
            (cluster.entitled("gpu"), cluster.running_per_queue()),
            (entitled.into(), entitled.into())
        );
    }
}

#[test]
fn a_narrow_selector_wins_no_more_than_an_equal_share() {
    let mut cluster = equals();
    cluster.model_node("h", "h100", "gpu=12").model_node("x", "a100", "gpu=4");
    cluster.create_many(16, "a", "gpu=1; queue a").run(10);
    assert_eq!(outcome(cluster.create_many(16, "b", "gpu=1; queue b; selects h100")), "a=8 b=8, 8 evicted");
}

#[test]
fn the_cpus_of_gpu_nodes_do_not_shield_batch_from_a_guaranteed_service() {
    let mut cluster = TestCluster::new(queues(&["batch: weight 1", "shop: weight 1; guaranteed cpu=4"]));
    cluster.add_nodes(1, "cpu=8").add_nodes(1, "cpu=96, gpu=8").taint("n1");
    cluster.create_many(8, "batch", "cpu=1; queue batch").run(10);
    assert_eq!(outcome(cluster.create_many(4, "shop", "cpu=1; queue shop")), "batch=4 shop=4, 4 evicted");
}

#[test]
fn a_cordon_costs_no_other_queue_its_gang() {
    let mut cluster = equals().with_nodes(4, "gpu=8");
    cluster.create_many(2, "a", "gpu=8; queue a; gang a 2; on n#");
    cluster.create("b0", "gpu=8; queue b; gang b 2; on n2").create("b1", "gpu=8; queue b; gang b 2; on n3");
    cluster.create("more", "gpu=8; queue a").run(10);
    assert_eq!(outcome(cluster.cordon("n0").cordon("n1")), "a=2 b=2, 0 evicted");
}

#[test]
fn more_kinds_of_pod_than_there_can_be_classes_are_all_placed() {
    let mut cluster = equals();
    for number in 0..200 {
        cluster.model_node(&format!("n{number}"), &format!("m{number}"), "cpu=2");
    }
    cluster.create_many(200, "a", "cpu=1; queue a; selects m#").create_many(
        200,
        "b",
        "cpu=1; queue b; selects m#",
    );
    assert_eq!(outcome(&mut cluster), "a=200 b=200, 0 evicted");
}

#[test]
fn the_classes_of_work_that_has_gone_make_way_for_new_ones() {
    let mut cluster = equals();
    for number in 0..70 {
        cluster.model_node(&format!("n{number}"), &format!("m{number}"), "cpu=1");
    }
    cluster.model_node("h", "h100", "gpu=8").taint("h").model_node("x", "a100", "gpu=8").taint("x");
    cluster.create_many(70, "old", "cpu=1; queue a; selects m#; runs 5").run(60);
    for queue in ["a", "b"] {
        cluster.create_many(8, queue, &format!("gpu=1; queue {queue}; selects h100; tolerates")).run(60);
    }
    assert_eq!(cluster.entitled("gpu"), "a=4 b=4");
}

#[test]
fn flexible_work_leaves_a_model_to_the_work_that_needs_it() {
    let mut cluster = equals();
    cluster.model_node("h", "h100", "gpu=8").model_node("x", "a100", "gpu=8");
    cluster.create_many(8, "a", "gpu=1; queue a; selects h100").create_many(8, "b", "gpu=1; queue b");
    assert_eq!(outcome(&mut cluster), "a=8 b=8, 0 evicted");
}

#[test]
fn the_end_of_a_pod_wakes_no_work_that_its_node_does_not_suit() {
    for queues in [1, 8] {
        let mut cluster = TestCluster::default();
        cluster.edit_settings(|settings| settings.reservations.enabled = false);
        for model in 0..6 {
            cluster.model_node(&format!("n{model}"), &format!("m{model}"), "cpu=1");
            cluster.create(&format!("old{model}"), &format!("cpu=1; on n{model}"));
            cluster.create_many(queues, &format!("m{model}-"), &format!("cpu=1; queue q#; selects m{model}"));
        }
        cluster.run(10);
        let before = cluster.attempts();
        assert_eq!(cluster.delete("old5").run(10).binds(), "m5-0");
        assert!(cluster.attempts() - before <= 3, "{} attempts", cluster.attempts() - before);
    }
}

#[test]
fn freed_room_costs_one_attempt_however_many_queues_and_shapes_could_use_it() {
    let mut cluster = TestCluster::default();
    cluster.edit_settings(|settings| settings.reservations.enabled = false);
    cluster.model_node("n", "h100", "cpu=1").create("old", "cpu=1; on n");
    for (name, clause) in [("a", ""), ("b", "selects h100"), ("c", "tolerates")] {
        cluster.create_many(8, name, &format!("cpu=1; queue {name}#; {clause}")).run(10);
    }
    let before = cluster.attempts();
    assert_eq!(cluster.delete("old").run(10).binds(), "a0");
    assert_eq!(cluster.attempts() - before, 1);
}
