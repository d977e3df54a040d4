//! Evictions that later decisions of the same moment take back.

use crate::harness::{TestCluster, queues};

#[test]
fn a_gang_evicts_nobody_for_free_room_that_owed_work_would_reclaim_from_it() {
    let tree = ["p: weight 3", "p.a: weight 1", "p.b: weight 2", "q: weight 1"];
    let mut cluster = TestCluster::new(queues(&tree));
    for (cpus, gpus) in [(4, 8), (1, 4), (2, 3), (1, 1), (5, 4)] {
        cluster.add_nodes(1, &format!("cpu={cpus}, gpu={gpus}"));
    }
    let running = [("p.b", 2, 4), ("q", 1, 4), ("q", 4, 0), ("p.b", 2, 2), ("q", 1, 2)];
    for (number, (queue, gpus, node)) in running.into_iter().enumerate() {
        cluster.create(&format!("r{number}"), &format!("cpu=1, gpu={gpus}; queue {queue}; on n{node}"));
    }
    cluster.create("b", "cpu=1, gpu=4; queue p.b");
    cluster
        .create_many(3, "gang", "cpu=2, gpu=1; queue p.a; gang gang 3")
        .create("lone", "cpu=1, gpu=4; queue p.a");
    assert_eq!(cluster.run(600).affected(), "b lone");
}

/// `large` is first in the order, and needs the free half of n0 and the room of `old`.
fn large_and_small(small: &str) -> TestCluster {
    let tree = ["a: guaranteed cpu=16", "b: guaranteed cpu=2", "c"];
    let mut cluster = TestCluster::new(queues(&tree)).with_nodes(1, "cpu=4");
    cluster.create("old", "cpu=2; queue c; on n0").create("large", "cpu=4; queue a").create("small", small);
    cluster
}

#[test]
fn owed_work_that_fits_in_free_room_goes_before_a_plan_that_would_leave_it_no_way_to_start() {
    assert_eq!(large_and_small("cpu=2; queue b").run(600).timeline(), "0s: small -> n0");
}

#[test]
fn work_that_is_not_owed_or_has_a_lower_priority_does_not() {
    for small in ["cpu=2; queue c", "cpu=2; queue b; priority -1"] {
        assert_eq!(large_and_small(small).run(600).timeline(), "0s: evict old; 5s: large -> n0");
    }
}

#[test]
fn the_victims_of_a_plan_are_spared_if_a_higher_priority_takes_its_room_without_them() {
    let mut cluster = TestCluster::new(queues(&["a: guaranteed cpu=3", "b"]));
    cluster.add_nodes(1, "cpu=4").add_nodes(1, "cpu=1");
    cluster.create("large", "cpu=4; queue b; priority 1; on n0").create("small", "cpu=1; queue b; on n1");
    cluster.create("g0", "cpu=2; queue a; gang g 2").create("g1", "cpu=1; queue a; gang g 2; only n1");
    cluster.edit_settings(|settings| settings.partitions[0].preemption.priority_crosses_queues = false);
    cluster.create("high", "cpu=4; queue a; priority 2");
    assert_eq!(cluster.run(600).affected(), "evict:large high");
}

#[test]
fn work_moves_to_the_room_that_a_later_victim_leaves_over_and_its_own_is_spared() {
    let mut cluster = TestCluster::new(queues(&["a: guaranteed cpu=8", "b: guaranteed cpu=2", "c"]));
    cluster.add_nodes(1, "cpu=1").add_nodes(1, "cpu=3");
    cluster.create("small", "cpu=1; queue c; on n0").create("large", "cpu=3; queue c; priority 1; on n1");
    cluster.create("a", "cpu=1; queue a").create("b", "cpu=2; queue b");
    assert_eq!(cluster.run(600).timeline(), "0s: evict large; 5s: a -> n1, b -> n1");
}

#[test]
fn extra_members_take_nothing_ahead_of_a_gang_that_another_queue_is_owed() {
    let mut cluster = TestCluster::new(queues(&["a: guaranteed cpu=12", "b: guaranteed cpu=2", "c"]));
    cluster.add_nodes(4, "cpu=1").create("old", "cpu=1; queue c; on n3");
    cluster.create_many(4, "elastic", "cpu=1; queue a; gang elastic 1");
    cluster.create_many(2, "rigid", "cpu=1; queue b; gang rigid 2").run(600);
    assert_eq!((cluster.running_per_queue(), cluster.victims()), ("a=2 b=2".into(), "old".into()));
}

#[test]
fn a_member_of_a_gang_that_has_a_plan_goes_before_no_other_plan() {
    let tree = ["c: weight 2", "p: weight 1", "p.a: weight 1", "p.b: weight 3"];
    let mut cluster = TestCluster::new(queues(&tree));
    for (cpus, gpus) in [(4, 4), (8, 4), (8, 4), (4, 4), (16, 4), (4, 2)] {
        cluster.add_nodes(1, &format!("cpu={cpus}, gpu={gpus}"));
    }
    let pods = [
        ("r0", "cpu=1, gpu=1; queue p.a; on n0"),
        ("r2", "cpu=2, gpu=2; queue p.a; on n4"),
        ("r3", "cpu=3, gpu=1; queue c; on n3"),
        ("r4", "cpu=2, gpu=1; queue p.a; on n1"),
        ("r5-0", "cpu=2, gpu=1; queue c; gang r5 2; on n4"),
        ("r5-1", "cpu=2, gpu=1; queue c; gang r5 2; on n2"),
        ("r6-0", "cpu=1, gpu=1; queue p.a; gang r6 2; on n0"),
        ("r6-1", "cpu=4, gpu=2; queue p.a; gang r6 2; on n2"),
        ("r9", "cpu=2, gpu=1; queue p.a; on n2"),
        ("r10", "cpu=3, gpu=1; queue c; on n4"),
        ("w0", "cpu=2, gpu=1; queue p.b"),
        ("w2", "cpu=4, gpu=1; queue p.b"),
        ("w3", "cpu=4, gpu=1; queue p.b"),
        ("w4-first", "cpu=1, gpu=4; queue c; gang w4 4"),
    ];
    for (name, clauses) in pods {
        cluster.create(name, clauses);
    }
    cluster.create_many(3, "w1-", "cpu=2, gpu=3; queue p.b; gang w1 1");
    cluster.create_many(3, "w4-", "cpu=3, gpu=1; queue c; gang w4 4").run(600);
    assert!(!cluster.victims().contains('w'), "{}", cluster.victims());
}

#[test]
fn a_nominee_keeps_its_victim_if_the_other_room_is_reserved_for_a_higher_priority() {
    let mut cluster = TestCluster::default().with_nodes(1, "cpu=8");
    cluster.edit_settings(|settings| settings.reservations.after = Some(std::time::Duration::from_secs(1)));
    cluster.create("high", "cpu=4; priority 10; app high; on n0").create("low", "cpu=1; on n0");
    cluster.create("holder", "cpu=2; priority 10; avoids high").create("large", "cpu=6; priority 1").run(10);
    assert_eq!(cluster.create("middle", "cpu=2; priority 5").run(600).affected(), "evict:low middle");
}

#[test]
fn a_spare_member_goes_with_the_rest_of_its_gang_whatever_is_decided_next() {
    let mut cluster = TestCluster::default();
    cluster.add_nodes(1, "cpu=6").add_nodes(1, "cpu=4").add_nodes(1, "gpu=1");
    for (name, node) in [("f0", "n1"), ("f1", "n1"), ("f2", "n0")] {
        cluster.create(name, &format!("cpu=1; gang f 2; on {node}"));
    }
    cluster.create("other", "gpu=1; on n2").create("before", "gpu=1; priority 6");
    cluster.create_many(3, "b", "cpu=3; priority 5; gang b 3").run(600);
    let members = cluster.running().filter(|pod| pod.pod.name.starts_with('f')).count();
    assert_eq!(members, 0);
}

#[test]
fn a_victim_is_not_spared_if_its_queue_has_reclaimed_on_the_strength_of_its_going() {
    let tree = ["a: guaranteed cpu=8", "b: guaranteed cpu=2", "c: guaranteed cpu=4"];
    let mut cluster = TestCluster::new(queues(&tree));
    cluster.add_nodes(1, "cpu=3").add_nodes(1, "cpu=5");
    cluster.create("b-old", "cpu=3; queue b; on n0").create("c-old", "cpu=5; queue c; priority 1; on n1");
    cluster.create("a", "cpu=3; queue a").create("b", "cpu=2; queue b").run(600);
    assert_eq!(cluster.victims(), "b-old c-old");
}
