//! Preemption by priority, where queues have a say.

use super::{Yard, queues};

#[test]
fn within_a_queue_priority_alone_decides() {
    let mut yard = Yard::new(1, "cpu=2", queues(&["a: guaranteed cpu=2"]));
    yard.pods(2, "low", "cpu=1; queue a; priority #; on n0");
    assert_eq!(yard.pod("high", "cpu=1; queue a; priority 9").run(60), "0s: evict low0; 5s: high -> n0");
    assert_eq!(yard.notice("low0"), "priority: Preempted by pod default/high, which has a higher priority");
}

#[test]
fn another_queue_gives_way_only_down_to_its_entitlement() {
    let mut yard = Yard::new(1, "cpu=4", queues(&["a: guaranteed cpu=3", "b"]));
    yard.recreates = true;
    yard.pods(4, "a", "cpu=1; queue a; on n0").pods(3, "b", "cpu=1; queue b; priority 9").run(600);
    assert_eq!((yard.evictions.len(), yard.census().as_str()), (1, "a=3 b=1"));
}

#[test]
fn an_offset_counts_between_queues() {
    let mut yard = Yard::new(1, "cpu=1", queues(&["a: offset 100", "b"]));
    yard.pod("a", "cpu=1; queue a; on n0");
    assert_eq!(yard.pod("b", "cpu=1; queue b; priority 50").run(10), "");
    assert_eq!(yard.pod("top", "cpu=1; queue b; priority 101").run(10), "10s: evict a; 15s: top -> n0");
}

#[test]
fn a_pod_makes_room_under_its_own_queues_max() {
    let mut yard = Yard::new(2, "cpu=8", queues(&["a: max cpu=2", "b"]));
    yard.recreates = true;
    yard.pods(2, "low", "cpu=1; queue a; priority #; on n#")
        .pod("other", "cpu=1; queue b; priority -9; on n0");
    yard.pod("high", "cpu=1; queue a; priority 9").run(600);
    assert_eq!((yard.victims().as_str(), yard.starts["high"], yard.starts.len()), ("low0", 5, 1));
}

#[test]
fn one_victim_serves_for_both_the_limit_and_the_node() {
    let mut yard = Yard::new(2, "cpu=2", queues(&["a: max cpu=4"]));
    yard.pods(2, "low", "cpu=2; queue a; priority #; on n#");
    assert_eq!(
        yard.pod("high", "cpu=2; queue a; priority 9; only n1").run(60),
        "0s: evict low1; 5s: high -> n1"
    );
}

#[test]
fn nothing_goes_if_the_limit_or_the_nodes_would_still_object() {
    let mut yard = Yard::new(4, "gpu=8", queues(&["a: max gpu=32"]));
    yard.pods(4, "peer", "gpu=6; queue a; priority 9; on n#").pods(4, "low", "gpu=2; queue a; on n#");
    assert_eq!(yard.pod("high", "gpu=8; queue a; priority 9").run(600), "");

    let mut yard = Yard::new(1, "gpu=8", queues(&["a: max gpu=4", "b"]));
    yard.pod("peer", "gpu=4; queue a; priority 9; on n0").pod("low", "gpu=4; queue b; on n0");
    assert_eq!(yard.pod("high", "gpu=4; queue a; priority 9").run(600), "");
}

#[test]
fn a_critical_pod_takes_no_notice_of_entitlements_or_opt_outs() {
    let mut yard = Yard::new(1, "cpu=1", queues(&["a: guaranteed cpu=1; min-runtime 600", "b"]));
    yard.pod("a", "cpu=1; queue a; refuses; on n0");
    assert_eq!(yard.pod("dns", "cpu=1; queue b; critical").run(60), "0s: evict a; 5s: dns -> n0");
}

#[test]
fn each_kind_can_be_turned_off() {
    let mut settings = queues(&["a", "b: guaranteed cpu=1"]);
    let preemption = &mut settings.partitions[0].preemption;
    (preemption.priority, preemption.reclaim) = (false, false);
    let mut yard = Yard::new(1, "cpu=1", settings);
    yard.pod("low", "cpu=1; queue a; on n0").pod("owed", "cpu=1; queue b");
    assert_eq!(yard.pod("high", "cpu=1; queue a; priority 9").run(600), "");
}

#[test]
fn a_required_node_is_cleared_of_equals_whatever_the_queues_say() {
    for (is_on, story) in [(false, ""), (true, "0s: evict equal; 5s: agent -> n0")] {
        let mut settings = queues(&["a: guaranteed cpu=2; min-runtime 600", "b: fence"]);
        settings.partitions[0].preemption.required_node = is_on;
        let mut yard = Yard::new(2, "cpu=2", settings);
        yard.pod("equal", "cpu=1; queue a; on n0").pod("higher", "cpu=1; queue a; priority 1; on n0");
        assert_eq!(yard.pod("agent", "cpu=1; queue b; agent; only n0").run(60), story);
        if is_on {
            assert_eq!(
                yard.notice("equal"),
                "required_node: Preempted by pod default/agent, which can run on no other node"
            );
        }
    }
}
