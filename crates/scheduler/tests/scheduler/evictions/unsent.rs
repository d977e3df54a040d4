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
