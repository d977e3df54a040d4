//! Guarantees and limits on the nodes of one flavor.

use bayplan_resources::ResourceName;

use crate::harness::{TestCluster, TestPod, queues_with_flavors};

fn two_models(tree: &[&str]) -> TestCluster {
    let mut cluster = TestCluster::new(queues_with_flavors(tree));
    cluster.model_node("h", "h100", "gpu=8").model_node("x", "a100", "gpu=8");
    cluster
}

/// The GPUs that a queue uses in each flavor.
fn used(cluster: &TestCluster, queue: &str) -> Vec<u128> {
    cluster.queue(queue).flavors.iter().map(|flavor| flavor.used.get(&ResourceName::new("gpu"))).collect()
}

#[test]
fn what_a_flavors_limit_keeps_out_goes_to_other_nodes() {
    for (tree, leaf) in [(&["a: max-in h100 gpu=2"][..], "a"), (&["a: max-in h100 gpu=2", "a.x"], "a.x")] {
        let mut cluster = two_models(tree);
        cluster.create_many(12, "p", &format!("gpu=1; queue {leaf}")).run(10);
        assert_eq!(used(&cluster, "a"), [2, 8]);
        assert!(
            cluster.why("p9").contains("Queue root.a is limited to gpu=2 in flavor h100"),
            "{}",
            cluster.why("p9")
        );

        let on_h100 =
            cluster.running().find(|pod| pod.pod.node.as_deref() == Some("h")).unwrap().pod.name.clone();
        assert_eq!(cluster.delete(&on_h100).run(10).timeline(), "10s: p8 -> h");
    }
}

#[test]
fn a_gang_is_held_to_the_limit_as_a_whole() {
    let mut cluster = two_models(&["a: max-in h100 gpu=4"]);
    assert_eq!(cluster.create_many(4, "big", "gpu=4; queue a; gang big 4").run(10).timeline(), "");
    cluster.delete("big0 big1 big2 big3").create_many(3, "g", "gpu=4; queue a; gang g 3").run(10);
    assert_eq!(used(&cluster, "a"), [4, 8]);
}

#[test]
fn a_pod_that_selects_a_full_flavor_asks_no_autoscaler_for_nodes() {
    let mut cluster = two_models(&["a: max-in h100 gpu=2"]);
    cluster.create_many(3, "p", "gpu=1; queue a; selects h100").run(10);
    assert_eq!(cluster.reasons("p2"), "QuotaExceeded");
}

#[test]
fn a_guarantee_in_a_flavor_is_reclaimed_there_and_shields_there() {
    let mut cluster = two_models(&["a: guaranteed-in h100 gpu=6", "b: guaranteed gpu=8; weight 1"]);
    cluster.server.recreates_victims = true;
    cluster.create_many(8, "b", "gpu=1; queue b; selects h100").run(10);
    cluster.create_many(8, "a", "gpu=1; queue a; selects h100").run(3600);
    assert_eq!((cluster.server.evictions.len(), cluster.running_per_queue().as_str()), (6, "a=6 b=2"));
    assert!(
        cluster.why_evicted(&cluster.server.evictions[0].victim.name).contains("guarantee in flavor h100")
    );
}

#[test]
fn a_queues_guarantee_is_at_least_the_sum_of_those_in_flavors() {
    let mut cluster = two_models(&["a: guaranteed-in h100 gpu=2; guaranteed-in a100 gpu=3"]);
    cluster.run(0);
    assert_eq!(cluster.entitled("gpu"), "a=5");
}

#[test]
fn priority_makes_room_under_a_flavors_limit() {
    let mut cluster = two_models(&["a: max-in h100 gpu=2"]);
    cluster.create("low", "gpu=2; queue a; on h").create("other", "gpu=2; queue a; priority -1; on x");
    let timeline = cluster.create("high", "gpu=2; queue a; priority 5; selects h100").run(10).timeline();
    assert_eq!(timeline, "0s: evict low; 5s: high -> h");
}

#[test]
fn reserved_room_is_kept_in_a_flavor_that_its_queue_may_use() {
    let mut cluster = two_models(&["a", "b: reserved gpu=2; max-in h100 gpu=0"]);
    cluster.create_many(16, "a", "gpu=1; queue a").run(10);
    assert_eq!(used(&cluster, "a"), [8, 6]);
    assert_eq!(cluster.create("b", "gpu=2; queue b").run(10).timeline(), "10s: b -> x");
}

#[test]
fn work_that_may_not_be_evicted_does_not_borrow_one_flavor_at_a_time() {
    let mut cluster = two_models(&["a: weight 1; protected", "b: weight 1"]);
    cluster.create_many(8, "first", "gpu=1; queue a; on h").create("more", "gpu=1; queue a; selects a100");
    assert_eq!(cluster.run(10).timeline(), "");
}

#[test]
fn a_node_takes_its_pods_use_to_its_new_flavor() {
    let mut cluster = two_models(&["a"]);
    cluster.create("p", "gpu=3; queue a; on h").run(0);
    cluster.model_node("h", "a100", "gpu=8").run(0);
    assert_eq!(used(&cluster, "a"), [0, 3]);
}

#[test]
fn a_flavor_or_a_resource_that_no_node_has_is_a_warning() {
    let mut cluster = TestCluster::new(queues_with_flavors(&["a: guaranteed gpus=1"]));
    cluster.model_node("h", "h100", "gpu=8").run(600);
    let warnings = cluster.output.warnings.join("\n");
    assert!(
        warnings.contains("a100") && warnings.contains("gpus") && !warnings.contains("h100"),
        "{warnings}"
    );
}

#[test]
fn work_starts_in_the_flavor_in_which_it_is_guaranteed() {
    for (flavor, gpus) in [("h100", [6, 0]), ("a100", [0, 6])] {
        let mut cluster = two_models(&[&format!("a: guaranteed-in {flavor} gpu=6")]);
        cluster.create_many(2, "p", "gpu=1; queue a").create_many(4, "g", "gpu=1; queue a; gang g 4").run(10);
        assert_eq!(used(&cluster, "a"), gpus);
    }
}

#[test]
fn work_that_may_not_be_evicted_leaves_other_queues_their_guarantees_in_a_flavor() {
    let mut cluster = two_models(&["a: guaranteed gpu=16; protected", "b: guaranteed-in h100 gpu=6"]);
    cluster.create_many(16, "a", "gpu=1; queue a").run(10);
    assert_eq!(used(&cluster, "a"), [2, 8]);
}

#[test]
fn an_elastic_gang_and_guaranteed_work_do_not_evict_each_other_in_turns() {
    let mut cluster = two_models(&["a: guaranteed gpu=8", "b: weight 1; guaranteed-in h100 gpu=4"]);
    cluster.server.recreates_victims = true;
    cluster.create_many(2, "b", "gpu=4; queue b; gang b 1; selects h100").run(10);
    cluster.create("a", "gpu=8; queue a; selects h100").run(3600);
    assert_eq!(cluster.victims(), "");
}

#[test]
fn several_victims_do_not_take_a_queue_below_its_guarantee_in_a_flavor_for_work_that_has_none_there() {
    let mut cluster =
        TestCluster::new(queues_with_flavors(&["a: guaranteed cpu=4", "b: guaranteed-in h100 cpu=2"]));
    cluster.server.recreates_victims = true;
    cluster.model_node("h", "h100", "cpu=4");
    cluster
        .create_many(2, "small", "cpu=1; queue b; on h")
        .create("large", "cpu=2; queue b; priority 1; on h");
    assert_eq!(cluster.create("a", "cpu=3; queue a").run(600).affected(), "");
}

#[test]
fn a_guarantee_in_a_flavor_evicts_nobody_for_room_that_unowed_work_of_its_queue_would_take() {
    let mut cluster = TestCluster::new(queues_with_flavors(&["a: weight 1", "b: guaranteed-in h100 cpu=1"]));
    cluster.server.recreates_victims = true;
    cluster.model_node("h", "h100", "cpu=4").create("old", "cpu=4; queue a; priority 5; on h");
    cluster.create("high", "cpu=4; queue b; priority 1").create("low", "cpu=1; queue b");
    assert_eq!(cluster.run(600).affected(), "");
}

#[test]
fn a_gang_preempts_under_a_flavors_limit_for_the_members_that_have_no_room_elsewhere() {
    let mut cluster = TestCluster::new(queues_with_flavors(&["a: max-in h100 cpu=2"]));
    cluster.model_node("h", "h100", "cpu=8").model_node("x", "a100", "cpu=4");
    cluster.create("old", "cpu=2; queue a; on h").create_many(3, "g", "cpu=2; queue a; priority 1; gang g 3");
    assert_eq!(cluster.run(600).affected(), "evict:old g0 g1 g2");
}

#[test]
fn a_nomination_in_one_flavor_brings_no_work_within_a_guarantee_in_another() {
    let mut cluster = two_models(&["a: guaranteed-in h100 gpu=1", "b: guaranteed gpu=8"]);
    cluster.create("b", "gpu=8; queue b; on h").create("pad", "gpu=8; queue b; priority 9; on x");
    cluster.edit_pod("pad", TestPod::foreign).create("p", "gpu=8; queue a; priority 1");
    cluster.edit_pod("p", |pod| pod.edit(|pod| pod.nominated_node = Some("x".into())));
    assert_eq!(cluster.restart().run(600).timeline(), "");
}
