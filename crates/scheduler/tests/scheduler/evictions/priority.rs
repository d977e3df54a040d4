//! Preemption by priority, where queues have a say.

use crate::harness::{TestCluster, queues};

#[test]
fn within_a_queue_priority_alone_decides() {
    let mut cluster = TestCluster::new(queues(&["a: guaranteed cpu=2"])).with_nodes(1, "cpu=2");
    cluster.create_many(2, "low", "cpu=1; queue a; priority #; on n0");
    assert_eq!(
        cluster.create("high", "cpu=1; queue a; priority 9").run(60).timeline(),
        "0s: evict low0; 5s: high -> n0"
    );
    assert_eq!(
        cluster.why_evicted("low0"),
        "priority: Preempted by pod default/high, which has a higher priority"
    );
}

#[test]
fn another_queue_gives_way_only_down_to_its_entitlement() {
    let mut cluster = TestCluster::new(queues(&["a: guaranteed cpu=3", "b"])).with_nodes(1, "cpu=4");
    cluster.server.recreates_victims = true;
    cluster
        .create_many(4, "a", "cpu=1; queue a; on n0")
        .create_many(3, "b", "cpu=1; queue b; priority 9")
        .run(600);
    assert_eq!((cluster.server.evictions.len(), cluster.running_per_queue().as_str()), (1, "a=3 b=1"));
}

#[test]
fn it_can_be_kept_within_a_queue() {
    for queues_given in [["a", "b"], ["a: guaranteed cpu=500m", "b: offset 10"]] {
        let mut settings = queues(&queues_given);
        let preemption = &mut settings.partitions[0].preemption;
        (preemption.reclaim, preemption.priority_crosses_queues) = (false, false);
        let mut cluster = TestCluster::new(settings).with_nodes(1, "cpu=2");
        cluster.create_many(2, "low", "cpu=1; queue a; priority #; on n0");
        assert_eq!(cluster.create("outsider", "cpu=1; queue b; priority 9").run(10).timeline(), "");
        let timeline = cluster.create("insider", "cpu=1; queue a; priority 50").run(10).timeline();
        assert!(timeline.starts_with("10s: evict low0;"), "{timeline}");
    }
}

#[test]
fn an_offset_counts_between_queues() {
    let mut cluster = TestCluster::new(queues(&["a: offset 100", "b"])).with_nodes(1, "cpu=1");
    cluster.create("a", "cpu=1; queue a; on n0");
    assert_eq!(cluster.create("b", "cpu=1; queue b; priority 50").run(10).timeline(), "");
    assert_eq!(
        cluster.create("top", "cpu=1; queue b; priority 101").run(10).timeline(),
        "10s: evict a; 15s: top -> n0"
    );
}

#[test]
fn a_pod_makes_room_under_its_own_queues_max() {
    let mut cluster = TestCluster::new(queues(&["a: max cpu=2", "b"])).with_nodes(2, "cpu=8");
    cluster.server.recreates_victims = true;
    cluster
        .create_many(2, "low", "cpu=1; queue a; priority #; on n#")
        .create("other", "cpu=1; queue b; priority -9; on n0");
    cluster.create("high", "cpu=1; queue a; priority 9").run(600);
    assert_eq!(
        (cluster.victims().as_str(), cluster.server.starts["high"], cluster.server.starts.len()),
        ("low0", 5, 1)
    );
}

#[test]
fn one_victim_serves_for_both_the_limit_and_the_node() {
    let mut cluster = TestCluster::new(queues(&["a: max cpu=4"])).with_nodes(2, "cpu=2");
    cluster.create_many(2, "low", "cpu=2; queue a; priority #; on n#");
    assert_eq!(
        cluster.create("high", "cpu=2; queue a; priority 9; only n1").run(60).timeline(),
        "0s: evict low1; 5s: high -> n1"
    );
}

#[test]
fn nothing_goes_if_the_limit_or_the_nodes_would_still_object() {
    let mut cluster = TestCluster::new(queues(&["a: max gpu=32"])).with_nodes(4, "gpu=8");
    cluster.create_many(4, "peer", "gpu=6; queue a; priority 9; on n#").create_many(
        4,
        "low",
        "gpu=2; queue a; on n#",
    );
    assert_eq!(cluster.create("high", "gpu=8; queue a; priority 9").run(600).timeline(), "");

    let mut cluster = TestCluster::new(queues(&["a: max gpu=4", "b"])).with_nodes(1, "gpu=8");
    cluster.create("peer", "gpu=4; queue a; priority 9; on n0").create("low", "gpu=4; queue b; on n0");
    assert_eq!(cluster.create("high", "gpu=4; queue a; priority 9").run(600).timeline(), "");
}

#[test]
fn a_critical_pod_takes_no_notice_of_entitlements_or_opt_outs() {
    let mut cluster =
        TestCluster::new(queues(&["a: guaranteed cpu=1; min-runtime 600", "b"])).with_nodes(1, "cpu=1");
    cluster.create("a", "cpu=1; queue a; refuses; on n0");
    assert_eq!(
        cluster.create("dns", "cpu=1; queue b; critical").run(60).timeline(),
        "0s: evict a; 5s: dns -> n0"
    );
}

#[test]
fn each_kind_can_be_turned_off() {
    let mut settings = queues(&["a", "b: guaranteed cpu=1"]);
    let preemption = &mut settings.partitions[0].preemption;
    (preemption.priority, preemption.reclaim) = (false, false);
    let mut cluster = TestCluster::new(settings).with_nodes(1, "cpu=1");
    cluster.create("low", "cpu=1; queue a; on n0").create("owed", "cpu=1; queue b");
    assert_eq!(cluster.create("high", "cpu=1; queue a; priority 9").run(600).timeline(), "");
}

#[test]
fn a_required_node_is_cleared_of_equals_whatever_the_queues_say() {
    for (is_on, timeline) in [(false, ""), (true, "0s: evict equal; 5s: agent -> n0")] {
        let mut settings = queues(&["a: guaranteed cpu=2; min-runtime 600", "b: preemption-fence"]);
        settings.partitions[0].preemption.required_node = is_on;
        let mut cluster = TestCluster::new(settings).with_nodes(2, "cpu=2");
        cluster
            .create("equal", "cpu=1; queue a; on n0")
            .create("higher", "cpu=1; queue a; priority 1; on n0");
        assert_eq!(cluster.create("agent", "cpu=1; queue b; agent; only n0").run(60).timeline(), timeline);
        if is_on {
            assert_eq!(
                cluster.why_evicted("equal"),
                "required_node: Preempted by pod default/agent, which can run on no other node"
            );
        }
    }
}

#[test]
fn work_that_a_limit_stops_preempts_once_a_later_pod_is_all_that_is_in_its_way() {
    let mut cluster = TestCluster::new(queues(&["a: max cpu=4"])).with_nodes(1, "cpu=16");
    cluster.edit_settings(|settings| settings.reservations.enabled = false);
    cluster
        .create("equal", "cpu=2; queue a; priority 5; on n0")
        .create("high", "cpu=3; queue a; priority 5")
        .run(10);
    cluster.create("low", "cpu=2; queue a").run(10);
    assert_eq!(cluster.delete("equal").run(10).timeline(), "20s: evict low; 25s: high -> n0");
}
