//! What a scheduler that takes over finds again, and what an autoscaler is shown.

use bayplan_framework::testing::pod;

use super::{TestCluster, half_held, settings};
use crate::harness::queues;

#[test]
fn a_restart_gives_away_no_room_that_was_gathered() {
    let mut cluster = TestCluster::new(queues(&["a", "b"])).with_nodes(4, "cpu=4");
    cluster
        .create_many(3, "old", "cpu=4; queue a; runs 1#0; on n#")
        .create("long", "cpu=4; queue a; runs 5000; on n3");
    cluster.create_many(4, "big", "cpu=4; queue a; gang big 4").run(900);
    // The other queue uses less, so its pods come first in the order.
    assert_eq!(cluster.create_many(12, "sweep", "cpu=1; queue b; declares 90000").run(10).timeline(), "");
    assert_eq!(cluster.restart().run(4000).timeline(), "");
    assert_eq!(cluster.run(100).affected(), "big0 big1 big2 big3");
}

#[test]
fn a_holder_whose_room_was_completed_meanwhile_starts_first() {
    let mut cluster = half_held("", settings(|_| ()));
    // It goes first by its name, at the same age.
    cluster.pod(pod("a", "cpu=1")).settle();
    assert_eq!(cluster.delete("old").restart().settle().affected(), "big");
}

#[test]
fn work_whose_victims_are_leaving_is_nominated_and_a_reservation_is_not() {
    let nominated = |cluster: &TestCluster, pod| cluster.last_report(pod).pod.nominated_node.clone();
    let mut cluster = TestCluster::new(queues(&["a: weight 1", "b: weight 1"])).with_nodes(4, "cpu=1");
    cluster
        .create_many(4, "old", "cpu=1; queue a; on n#")
        .create_many(2, "g", "cpu=1; queue b; gang g 2")
        .run(1);
    let mut nodes = ["g0", "g1"].map(|pod| nominated(&cluster, pod).unwrap());
    nodes.sort();
    let mut left: Vec<_> = cluster.server.evictions.iter().map(|eviction| eviction.node.clone()).collect();
    left.sort();
    assert_eq!(left, nodes);

    assert_eq!(nominated(&half_held("", settings(|_| ())), "big"), None);
}

#[test]
fn a_nomination_from_a_plan_does_not_keep_its_pod_from_the_room_after_a_restart() {
    let mut cluster = TestCluster::new(queues(&["a: weight 1", "b: weight 1"])).with_nodes(1, "cpu=4");
    (cluster.server.recreates_victims, cluster.server.grace_periods) = (true, vec![5, 20]);
    cluster.create_many(4, "old", "cpu=1; queue a; on n0").create("owed", "cpu=2; queue b").run(1);
    let node = cluster.last_report("owed").pod.nominated_node.clone();
    cluster.edit_pod("owed", |pod| pod.edit(|pod| pod.nominated_node = node));
    assert_eq!(cluster.restart().run(60).timeline(), "20s: owed -> n0");
}
