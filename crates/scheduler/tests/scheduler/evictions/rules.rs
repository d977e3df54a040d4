//! Which entitlement shields a victim from which claim.

use crate::harness::{TestCluster, queues};

fn tree(tree: &[&str], nodes: usize, capacity: &str) -> TestCluster {
    let mut cluster = TestCluster::new(queues(tree)).with_nodes(nodes, capacity);
    cluster.server.recreates_victims = true;
    cluster
}

#[test]
fn a_guarantee_of_gpus_also_wins_the_cpus_beside_them() {
    let mut cluster = tree(&["a", "b: guaranteed gpu=2"], 1, "cpu=8, gpu=2");
    cluster.create_many(2, "a", "cpu=4; queue a; on n0").create("b", "cpu=4, gpu=2; queue b").run(3600);
    assert_eq!((cluster.server.evictions.len(), cluster.running_per_queue().as_str()), (1, "a=1 b=1"));
}

#[test]
fn queues_that_are_guaranteed_different_resources_do_not_evict_each_other_in_turns() {
    let mut cluster = tree(&["a: guaranteed cpu=4", "b: guaranteed gpu=2"], 1, "cpu=4, gpu=2");
    cluster.create("a", "cpu=4, gpu=1; queue a; on n0").create("b", "cpu=1, gpu=2; queue b");
    assert_eq!(cluster.run(3600).timeline(), "");
    assert!(
        cluster.why("b").contains("within the entitlement of queue root.a to cpu."),
        "{}",
        cluster.why("b")
    );
}

#[test]
fn a_guarantee_of_one_resource_is_no_shield_for_another() {
    let mut cluster = tree(&["a: guaranteed cpu=8", "b: guaranteed gpu=2"], 1, "cpu=16, gpu=2");
    cluster.create("a", "cpu=1, gpu=2; queue a; on n0").create("b", "cpu=1, gpu=2; queue b");
    assert_eq!(cluster.run(3600).timeline(), "0s: evict a; 5s: b -> n0");
}

#[test]
fn a_resource_that_is_plentiful_is_not_judged() {
    let mut cluster = tree(&["a: guaranteed gpu=1", "b: guaranteed cpu=1, gpu=1"], 1, "cpu=64, gpu=2");
    cluster
        .create_many(2, "a", "cpu=1, gpu=1; queue a; on n0")
        .create("b", "cpu=8, gpu=1; queue b")
        .run(3600);
    assert_eq!(cluster.running_per_queue(), "a=1 b=1");
}

#[test]
fn work_beyond_its_entitlement_says_which() {
    let mut cluster = tree(&["a: weight 1", "b: weight 1"], 1, "cpu=64, gpu=8");
    cluster.create_many(8, "a", "cpu=1, gpu=1; queue a; on n0").create("b", "cpu=1, gpu=5; queue b").run(10);
    let why = cluster.why("b");
    assert!(
        why.contains("It would take queue root.b beyond its entitlement to gpu, so it reclaims nothing."),
        "{why}"
    );
}

#[test]
fn a_guarantee_takes_no_notice_of_a_weighted_share() {
    let mut cluster = tree(&["a: weight 1", "b: guaranteed gpu=4"], 2, "gpu=4");
    cluster.create_many(2, "a", "gpu=2; queue a; on n#").create("b", "gpu=4; queue b").run(3600);
    assert_eq!((cluster.server.evictions.len(), cluster.running_per_queue().as_str()), (1, "a=2 b=1"));
}

#[test]
fn a_queue_with_nothing_gets_a_whole_node_from_queues_that_are_mixed_on_all() {
    let mut cluster = tree(&["a: weight 1", "b: weight 1", "c: weight 1"], 6, "gpu=8");
    cluster.create_many(6, "a", "gpu=7; queue a; on n#").create_many(6, "b", "gpu=1; queue b; on n#");
    // Queue b is within its share, and would be left with less for its weight than c.
    assert_eq!(cluster.create("c", "gpu=8; queue c").run(60).timeline(), "");

    let mut cluster = tree(&["a: weight 1", "b: weight 1", "c: weight 1"], 6, "gpu=8");
    cluster.create_many(6, "a", "gpu=5; queue a; on n#").create_many(6, "b", "gpu=3; queue b; on n#");
    cluster.server.recreates_victims = false;
    cluster.create("c", "gpu=8; queue c").run(3600);
    assert_eq!((cluster.server.evictions.len(), cluster.running_per_queue().as_str()), (2, "a=5 b=5 c=1"));
}

#[test]
fn one_plan_takes_from_a_sibling_and_an_outsider() {
    let queues = ["p: guaranteed gpu=4", "p.a: guaranteed gpu=4", "p.b", "q"];
    let mut cluster = tree(&queues, 1, "gpu=4");
    cluster.create("sibling", "gpu=2; queue p.b; on n0").create("outsider", "gpu=2; queue q; on n0");
    cluster.create("a", "gpu=4; queue p.a").run(3600);
    assert_eq!(
        (cluster.victims().as_str(), cluster.running_per_queue().as_str()),
        ("outsider sibling", "p.a=1")
    );
}

#[test]
fn the_spare_members_of_all_gangs_go_before_any_gang_is_ended() {
    let mut cluster = tree(&["a", "b: guaranteed gpu=2"], 1, "gpu=4");
    cluster.create_many(2, "low", "gpu=1; queue a; gang low 1; on n0");
    cluster.create_many(2, "high", "gpu=1; queue a; gang high 1; priority 5; never-preempts; on n0");
    cluster.create("b", "gpu=2; queue b").run(10);
    assert_eq!(cluster.victims(), "high0 low0");
}

#[test]
fn a_gang_is_not_taken_below_its_share_for_the_share_of_an_extra_member() {
    for (b, clause, victims) in
        [("weight 1", "gang b 1", ""), ("weight 1", "", "a0 a1"), ("guaranteed gpu=4", "gang b 1", "a0 a1")]
    {
        let mut cluster =
            TestCluster::new(queues(&["a: weight 1", &format!("b: {b}")])).with_nodes(1, "gpu=8");
        cluster.create_many(2, "a", "gpu=3; queue a; gang a 2; on n0");
        cluster.create("b0", &format!("gpu=2; queue b; on n0; {clause}"));
        cluster.create("b1", &format!("gpu=2; queue b; {clause}")).run(60);
        assert_eq!(cluster.victims(), victims, "{b}; {clause}");
    }
}

#[test]
fn among_equals_a_pod_that_can_run_nowhere_else_goes_last() {
    for (queue, priority) in [("b", 0), ("a", 5)] {
        let mut cluster = tree(&["a", "b: guaranteed cpu=1"], 1, "cpu=2");
        cluster.create("free", "cpu=1; queue a; on n0").run(10);
        cluster.create("pinned", "cpu=1; queue a; only n0; on n0").run(10);
        cluster.create("p", &format!("cpu=1; queue {queue}; priority {priority}")).run(10);
        assert_eq!(cluster.victims(), "free");
    }
}

#[test]
fn a_large_gang_is_ended_for_a_small_share_only_after_four_hours() {
    let timeline = |b: &str, count: usize| {
        let mut cluster = TestCluster::new(queues(&["a: weight 1", b])).with_nodes(8, "gpu=8");
        cluster.create_many(8, "run", "gpu=8; queue a; gang run 8; on n#");
        cluster.create_many(count, "b", "gpu=1; queue b").run(5 * 3600).timeline()
    };
    assert!(timeline("b: weight 1", 1).starts_with("14400s: evict run"));
    assert!(timeline("b: weight 1", 16).starts_with("0s: evict run"));
    assert!(timeline("b: guaranteed gpu=1", 1).starts_with("0s: evict run"));
}

#[test]
fn priority_breaks_a_budget_within_a_queue_but_not_between_configured_ones() {
    for (queue, victims) in [("a", "db"), ("b", "")] {
        let mut cluster = TestCluster::new(queues(&["a", "b"])).with_nodes(1, "cpu=1");
        cluster.budget("db", 0).create("db", "cpu=1; queue a; app db; on n0");
        cluster.create("p", &format!("cpu=1; queue {queue}; priority 5")).run(60);
        assert_eq!(cluster.victims(), victims);
    }
}

#[test]
fn a_gang_beyond_its_share_is_not_started_only_to_be_reclaimed() {
    let mut cluster = tree(&["a: weight 1", "b: weight 1"], 1, "gpu=4");
    cluster.create_many(3, "big", "gpu=1; queue a; gang big 3").create_many(
        2,
        "small",
        "gpu=1; queue b; gang small 2",
    );
    assert_eq!(cluster.run(3600).affected(), "small0 small1");
}

#[test]
fn a_guarantee_of_cpus_takes_no_pod_whose_guaranteed_gpu_it_also_lacks() {
    let mut cluster =
        tree(&["a: weight 1; guaranteed gpu=2", "b: weight 1; guaranteed cpu=8"], 1, "cpu=8, gpu=2");
    cluster.create("a", "cpu=4, gpu=1; queue a; on n0").create("b", "cpu=5, gpu=2; queue b").run(3600);
    assert_eq!(cluster.victims(), "");
}

#[test]
fn a_victim_is_spared_if_those_of_the_next_decision_make_room_for_both() {
    let mut cluster = tree(&["a", "b: guaranteed cpu=7"], 1, "cpu=8");
    cluster
        .create_many(2, "large", "cpu=2; queue a; on n0")
        .create("small", "cpu=1; queue a; priority -1; on n0");
    cluster.create("first", "cpu=4; queue b; priority 1").create("second", "cpu=3; queue b").run(10);
    assert_eq!(
        (cluster.victims().as_str(), cluster.running_per_queue().as_str()),
        ("large0 large1", "a=1 b=2")
    );
}

#[test]
fn an_elastic_gangs_victims_are_chosen_for_all_its_members_together() {
    for minimum in [1, 2] {
        let mut cluster = TestCluster::default();
        cluster
            .add_nodes(1, "cpu=7")
            .add_nodes(1, "cpu=3")
            .add_nodes(1, "cpu=4")
            .create("lone", "cpu=1; on n1");
        for gang in ["x", "y"] {
            cluster.create(&format!("{gang}0"), &format!("cpu=1; gang {gang} 2; on n0"));
            cluster.create(&format!("{gang}1"), &format!("cpu=1; gang {gang} 2; on n2"));
        }
        cluster.create_many(3, "w", &format!("cpu=3; gang w {minimum}; priority 1")).run(60);
        assert_eq!(
            (cluster.server.evictions.len(), cluster.waiting().count()),
            (2, 0),
            "{}",
            cluster.victims()
        );
    }
}

#[test]
fn a_guarantee_of_cpus_neither_wins_nor_shields_gpus_against_a_weighted_share() {
    for (runs, waits, victims) in [("a", "b", "old"), ("b", "a", "")] {
        let mut cluster = tree(&["a: guaranteed cpu=16", "b: weight 1"], 1, "cpu=64, nvidia.com/gpu=8");
        cluster.create("old", &format!("cpu=1, nvidia.com/gpu=8; queue {runs}; on n0"));
        cluster.create("new", &format!("cpu=1, nvidia.com/gpu=8; queue {waits}")).run(3600);
        assert_eq!(cluster.victims(), victims);
    }
}

#[test]
fn owed_work_says_when_protection_or_a_budget_is_in_its_way() {
    for (clause, words) in [
        ("refuses", "Pods of queue root.a in its way are not preemptable."),
        ("app db", "A disruption budget keeps it"),
    ] {
        let mut cluster = tree(&["a", "b: guaranteed cpu=1"], 1, "cpu=1");
        cluster
            .budget("db", 0)
            .create("a", &format!("cpu=1; queue a; on n0; {clause}"))
            .create("b", "cpu=1; queue b")
            .run(10);
        assert!(cluster.why("b").contains(words), "{}", cluster.why("b"));
    }
}

#[test]
fn owed_work_says_which_setting_keeps_it_from_reclaiming() {
    for (a, b, words) in [
        (
            "reclaimable false",
            "",
            "Queue root.a has more cpu than it is entitled to, but is not reclaimable.",
        ),
        (
            "",
            "preemption-fence",
            "Queue root.a has more cpu than it is entitled to, but is outside this pod's preemption-fence.",
        ),
        ("", "delay 60", "It reclaims nothing until the preemption-delay of queue root.b is over."),
        ("min-runtime 60", "", "Pods of queue root.a in its way have not run for its min-runtime yet."),
    ] {
        let mut cluster = tree(&[&format!("a: {a}"), &format!("b: guaranteed cpu=1; {b}")], 1, "cpu=1");
        cluster.create("a", "cpu=1; queue a; on n0").create("b", "cpu=1; queue b").run(10);
        assert!(cluster.why("b").contains(words), "{}", cluster.why("b"));
    }
}

#[test]
fn no_share_is_cut_for_room_that_a_larger_gang_of_higher_priority_would_take_and_lose() {
    let mut cluster = tree(&["a: weight 1; guaranteed gpu=2", "b: weight 3"], 1, "gpu=5");
    cluster.create("b", "gpu=3; queue b; on n0").create("pad", "gpu=1; queue b; refuses; on n0");
    cluster.create_many(2, "high", "gpu=2; queue a; priority 1; gang high 2").create("low", "gpu=2; queue a");
    assert_eq!(cluster.run(3600).timeline(), "");
    assert_eq!(cluster.delete("high0 high1").run(10).timeline(), "3600s: evict b; 3605s: low -> n0");
}

#[test]
fn members_that_start_singly_evict_in_one_required_domain_only() {
    let mut cluster = TestCluster::default();
    cluster.model_node("x", "one", "cpu=1").model_node("y", "other", "cpu=1");
    cluster.create("low-x", "cpu=1; on x").create("low-y", "cpu=1; on y");
    cluster.create_many(2, "w", "cpu=1; gang w 1 model; priority 1").run(60);
    assert_eq!((cluster.server.evictions.len(), cluster.waiting().count()), (1, 1));
}

/// Queue `b` has a share of three nodes, but can clear only `n0`, since `taken` of each of the others cannot be had.
fn share_against_guarantee(taken: &str) -> TestCluster {
    let mut cluster = tree(&["a: guaranteed cpu=4", "b: weight 1", "c"], 3, "cpu=6");
    for node in ["n1", "n2"] {
        cluster.create(&format!("pad-{node}"), &format!("{taken}; queue c; refuses; on {node}"));
    }
    cluster
}

fn assert_shielded_by_guarantee(cluster: &mut TestCluster) {
    assert_eq!(cluster.run(3600).timeline(), "");
    let why = cluster.why("b");
    assert!(why.contains("within the entitlement of queue root.a to cpu."), "{why}");
}

#[test]
fn no_share_ends_an_elastic_gang_whose_minimum_would_take_the_room_back_by_its_guarantee() {
    let mut cluster = share_against_guarantee("cpu=6");
    cluster.create_many(3, "e", "cpu=2; queue a; gang e 2; on n0").create("b", "cpu=3; queue b");
    assert_shielded_by_guarantee(&mut cluster);
}

#[test]
fn a_share_ends_such_a_gang_if_its_minimum_has_room_elsewhere() {
    let mut cluster = share_against_guarantee("cpu=4");
    cluster.create_many(3, "e", "cpu=2; queue a; gang e 2; on n0").create("b", "cpu=3; queue b").run(3600);
    assert_eq!((cluster.victims().as_str(), cluster.waiting().count()), ("e0 e1 e2", 0));
}

#[test]
fn no_share_takes_several_pods_of_which_one_would_take_the_room_back_by_its_guarantee() {
    let mut cluster = share_against_guarantee("cpu=6");
    cluster.create("large", "cpu=5; queue a; on n0").create("small", "cpu=1; queue a; on n0");
    assert_shielded_by_guarantee(cluster.create("b", "cpu=6; queue b"));
}

#[test]
fn no_share_takes_a_queue_so_far_below_its_guarantee_that_its_waiting_work_would_take_the_room() {
    let mut cluster = share_against_guarantee("cpu=6");
    cluster.create("large", "cpu=6; queue a; on n0").create("small", "cpu=1; queue a");
    assert_shielded_by_guarantee(cluster.create("b", "cpu=6; queue b"));
    assert_eq!(cluster.delete("small").run(10).timeline(), "3600s: evict large; 3605s: b -> n0");
}

#[test]
fn a_share_ends_an_elastic_gang_whose_minimum_would_reclaim_other_pods_than_the_work() {
    let mut cluster = tree(&["a: weight 1; guaranteed gpu=8", "b: weight 3; guaranteed gpu=7"], 5, "gpu=4");
    cluster.create("old", "gpu=1; queue b; on n0").create("pad", "gpu=2; queue b; refuses; on n1");
    cluster.create("a0", "gpu=2; queue a; refuses; on n1").create("a1", "gpu=2; queue a; refuses; on n2");
    cluster.create("e0", "gpu=4; queue a; gang e 1; on n3").create("e1", "gpu=4; queue a; gang e 1; on n4");
    cluster.create_many(2, "w", "gpu=4; queue b; gang w 2").run(3600);
    assert_eq!(cluster.victims(), "e0 e1 old");
}

#[test]
fn a_guarantee_of_cpu_ends_no_gang_for_a_pod_that_would_lose_its_borrowed_gpu_to_that_queue() {
    let mut cluster =
        tree(&["a: weight 1; guaranteed cpu=2", "b: guaranteed cpu=2"], 1, "cpu=4, nvidia.com/gpu=2");
    cluster.create_many(2, "g", "cpu=2; queue a; priority 1; gang g 2; on n0");
    cluster.create("low", "cpu=1, nvidia.com/gpu=2; queue a").create("b", "cpu=1, nvidia.com/gpu=1; queue b");
    assert_eq!(cluster.run(3600).timeline(), "");
    assert_eq!(cluster.delete("low").run(10).timeline(), "3600s: evict g0, evict g1; 3605s: b -> n0");
}

#[test]
fn a_rival_that_could_not_evict_the_work_keeps_no_last_victim_from_going() {
    for (a, b, work, rival) in [
        ("guaranteed gpu=8", "guaranteed cpu=16", "cpu=32, gpu=8", "cpu=4, gpu=1"),
        ("guaranteed gpu=8", "guaranteed cpu=16, gpu=1", "cpu=32, gpu=8", "cpu=4, gpu=1"),
        ("guaranteed gpu=8", "guaranteed cpu=40", "cpu=32, gpu=8; refuses", "cpu=40"),
        ("guaranteed gpu=8", "guaranteed cpu=40; preemption-fence", "cpu=32, gpu=8", "cpu=40"),
    ] {
        let mut cluster = tree(&[&format!("a: {a}"), &format!("b: {b}")], 1, "cpu=64, gpu=8");
        cluster
            .create("large", "cpu=48, gpu=8; queue b; on n0")
            .create("rival", &format!("{rival}; queue b"));
        cluster.create("work", &format!("{work}; queue a")).run(3600);
        assert_eq!((cluster.victims().as_str(), cluster.node_of("work").as_str()), ("large", "n0"), "{b}");
    }
}

#[test]
fn a_plan_that_would_be_undone_gives_way_to_one_that_would_not() {
    let mut cluster = tree(&["a: weight 2", "b: weight 1; guaranteed gpu=2", "c: weight 1"], 2, "gpu=8");
    cluster.create("b", "gpu=8; queue b; on n0").create("c", "gpu=8; queue c; priority 1; on n1");
    cluster.create("rival", "gpu=1; queue b; only n0").create("work", "gpu=8; queue a").run(3600);
    assert_eq!((cluster.victims().as_str(), cluster.node_of("work").as_str()), ("c", "n1"));
}

#[test]
fn one_victim_makes_room_both_beside_reserved_room_and_on_a_node() {
    let queues = ["a: guaranteed cpu=4", "b: guaranteed cpu=3", "idle: reserved cpu=1"];
    let mut cluster = tree(&queues, 2, "cpu=4");
    // A replacement of the victim would go on to evict by priority.
    cluster.server.recreates_victims = false;
    cluster.create("alone", "cpu=2; queue a; priority 1; on n0").create_many(
        2,
        "pair",
        "cpu=2; queue a; on n1",
    );
    assert_eq!(cluster.create("b", "cpu=3; queue b").run(10).timeline(), "0s: evict alone; 5s: b -> n0");
}
