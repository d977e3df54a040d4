//! The room that is held for a moved pod, until its replacement takes it or it lapses.

use super::{MOVABLE, half_full};
use crate::harness::{TestCluster, queues};

/// `p` has been evicted for `big`, and nothing replaces it by itself.
fn moving(tree: &[&str], clauses: &str) -> TestCluster {
    let mut cluster = half_full(tree, &format!("{MOVABLE}; {clauses}"));
    cluster.server.recreates_victims = false;
    assert_eq!(cluster.create("big", "cpu=8").settle().actions(), "evict p");
    cluster
}

#[test]
fn it_goes_to_a_pod_of_the_same_workload_and_to_no_other() {
    let mut cluster = moving(&[], "");
    cluster.create("other", "cpu=4; job other; priority 9; never-preempts; only n1");
    assert_eq!(cluster.create("larger", "cpu=5; job sweep").run(60).actions(), "big -> n0");
    assert!(cluster.why("other").contains("the room on n1 is held for the replacement of pod default/p"));
    assert_eq!(cluster.create("again", "cpu=4; job sweep").run(1).actions(), "again -> n1");
}

#[test]
fn it_goes_to_a_replacement_that_is_a_gang_by_itself() {
    let mut cluster = moving(&[], "gang g 1");
    cluster.create("other", "cpu=4; job other; priority 9; never-preempts; only n1").run(60);
    assert_eq!(cluster.create("again", "cpu=4; job sweep; gang g 1").run(1).actions(), "again -> n1");
}

#[test]
fn it_lapses_two_minutes_after_the_pod_has_gone() {
    let mut cluster = half_full(&[], MOVABLE);
    (cluster.server.recreates_victims, cluster.server.grace_periods) = (false, vec![200]);
    cluster.create("big", "cpu=8").settle();
    assert_eq!(cluster.create("other", "cpu=4").run(600).timeline(), "200s: big -> n0; 320s: other -> n1");
    assert_eq!(cluster.scheduler.stats().active, 0);
}

#[test]
fn it_keeps_the_pods_quota_and_its_turn() {
    let mut cluster = moving(&["a: max cpu=4; strict"], "queue a");
    cluster.add_nodes(1, "cpu=4").create("other", "cpu=4; queue a; priority 9; never-preempts").run(1);
    assert_eq!(cluster.create("again", "cpu=4; queue a; job sweep").run(60).affected(), "again big");
    assert_eq!((cluster.node_of("again").as_str(), cluster.server.starts["again"]), ("n1", 5));
}

#[test]
fn it_outlasts_a_reload_and_ends_with_its_node() {
    let mut cluster = moving(&[], "");
    cluster.reload(queues(&["a"])).run(10);
    assert_eq!(cluster.held_nodes(), ["n1"]);
    cluster.remove_node("n1").run(1);
    assert_eq!((cluster.held_nodes().len(), cluster.scheduler.stats().active), (0, 0));
}

#[test]
fn it_goes_to_a_replacement_that_comes_with_a_reload() {
    let mut cluster = moving(&[], "");
    cluster.create("again", "cpu=4; job sweep").reload(queues(&["a"])).run(60);
    assert_eq!(cluster.node_of("again"), "n1");
}

#[test]
fn it_is_given_up_if_the_eviction_fails() {
    let mut cluster = half_full(&[], &format!("{MOVABLE}; failing-evictions 1"));
    cluster.create("big", "cpu=8").settle();
    assert!(cluster.held_nodes().is_empty());
    cluster.run(60);
    assert_eq!([cluster.node_of("big"), cluster.node_of("p'")], ["n0", "n1"]);
}

#[test]
fn no_pod_is_moved_twice_for_one_start() {
    let mut cluster = super::new_cluster(2, &[]);
    cluster.create("p", &format!("cpu=4; on n0; {MOVABLE}")).create("q", "cpu=4; on n1; runs 2");
    assert_eq!(cluster.create("big", "cpu=8").run(1).actions(), "evict p, p' -> n1");
    cluster.remove_node("n0");
    cluster.node(bayplan_framework::testing::node("small", "cpu=4"));
    assert_eq!(cluster.run(600).affected(), "");
    assert_eq!(cluster.delete("big").create("next", "cpu=8").run(60).affected(), "evict:p' next p''");
}

#[test]
fn after_a_restart_the_work_still_gets_the_room_that_pods_are_leaving() {
    let mut cluster = moving(&[], "");
    assert_eq!(cluster.restart().run(1).actions(), "");
    assert_eq!(cluster.create("again", "cpu=4; job sweep").run(60).actions(), "again -> n1, big -> n0");
}
