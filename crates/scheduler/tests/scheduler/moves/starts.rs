//! Which pods are moved for work to start, and when.

use bayplan_framework::testing::node;
use bayplan_scheduler::{EvictionCause, Subject, SuggestedChange};

use super::{MOVABLE, half_full, new_cluster};
use crate::harness::{Scenario, for_seeds};

#[test]
fn a_pod_is_moved_to_free_a_whole_node() {
    let mut cluster = half_full(&[], MOVABLE);
    assert_eq!(cluster.create("big", "cpu=8").run(600).timeline(), "0s: evict p, p' -> n1; 5s: big -> n0");
    assert_eq!(
        cluster.why_evicted("p"),
        "move: Moved to make room for pod default/big; room on node n1 is held for its replacement"
    );
    assert!(cluster.held_nodes().is_empty());
}

#[test]
fn nothing_is_moved_for_work_that_fits_or_that_lacks_room_in_total() {
    assert_eq!(half_full(&[], MOVABLE).create("small", "cpu=4").run(600).affected(), "small");
    assert_eq!(half_full(&[], MOVABLE).create_many(2, "g", "cpu=5; gang g 2").run(600).affected(), "");
}

#[test]
fn the_fewest_pods_are_moved_and_among_those_the_youngest() {
    let mut cluster = new_cluster(4, &[]);
    cluster.create("fixed", "cpu=4; on n3").create("old", &format!("cpu=4; on n0; {MOVABLE}")).run(100);
    cluster.create("young", &format!("cpu=4; on n1; priority 9; {MOVABLE}")).run(100);
    cluster.create_many(2, "tiny", &format!("cpu=2; on n2; {MOVABLE}")).create("big", "cpu=8").run(60);
    assert_eq!((cluster.victims().as_str(), cluster.node_of("big").as_str()), ("young", "n1"));
}

#[test]
fn a_rack_is_cleared_for_a_gang_that_keeps_to_one() {
    let mut cluster = new_cluster(0, &[]);
    for (name, rack) in [("a0", "a"), ("a1", "a"), ("b0", "b"), ("b1", "b"), ("c0", "c")] {
        cluster.node(node(name, "cpu=8").label("rack", rack));
    }
    cluster.create_many(2, "x", &format!("cpu=1; on a#; {MOVABLE}")).create("y", "cpu=1; on a0");
    cluster.create_many(2, "z", &format!("cpu=5; on b#; {MOVABLE}"));
    cluster.create_many(2, "g", "cpu=8; gang g 2 rack").run(60);
    assert_eq!((cluster.victims().as_str(), cluster.domains("g0 g1", "rack").as_str()), ("z0 z1", "b"));
    assert_eq!(cluster.waiting().count(), 0);
}

#[test]
fn a_large_gang_has_half_of_the_nodes_cleared() {
    let mut cluster = new_cluster(80, &[]);
    cluster.create_many(80, "s", &format!("cpu=4; on n#; {MOVABLE}"));
    cluster.create_many(40, "g", "cpu=8; gang g 40").run(60);
    assert_eq!((cluster.server.evictions.len(), cluster.waiting().count()), (40, 0));
}

#[test]
fn a_large_gang_passes_over_the_pods_that_have_nowhere_to_go() {
    // The single large pods look cheaper, but only one of them has a place.
    let mut cluster = new_cluster(0, &[]);
    for number in 0..20 {
        let [large, small, rest] = ["l", "s", "r"].map(|kind| format!("{kind}{number}"));
        cluster
            .node(node(&large, "cpu=8"))
            .create(&format!("{large}-"), &format!("cpu=7; on {large}; {MOVABLE}"));
        cluster.node(node(&small, "cpu=8"));
        cluster.create_many(2, &format!("{small}-"), &format!("cpu=2; on {small}; {MOVABLE}"));
        cluster.node(node(&rest, "cpu=4"));
    }
    cluster.node(node("spare", "cpu=7")).create_many(12, "g", "cpu=8; gang g 12").run(60);
    assert_eq!((cluster.server.evictions.len(), cluster.waiting().count()), (1 + 11 * 2, 0));
}

#[test]
fn a_move_comes_before_reclaim_and_priority() {
    for (tree, clauses) in [(&[][..], "priority 9"), (&["a", "b: guaranteed cpu=8"][..], "queue b")] {
        let mut cluster = new_cluster(2, tree);
        cluster.create("p", &format!("cpu=4; on n0; queue a; {MOVABLE}")).run(100);
        cluster
            .create("cheaper", "cpu=4; on n1; queue a")
            .create("big", &format!("cpu=8; {clauses}"))
            .run(60);
        assert_eq!((cluster.victims().as_str(), cluster.waiting().count()), ("p", 0));
        assert_eq!(cluster.server.evictions[0].cause, EvictionCause::Move);
    }
}

#[test]
fn waiting_work_moves_pods_once_enough_is_free_in_total() {
    for (count, clauses) in [(1, "cpu=8"), (2, "cpu=4; gang g 2; only n0")] {
        let mut cluster = half_full(&[], MOVABLE);
        cluster.edit_settings(|settings| settings.reservations.enabled = false);
        cluster.create("short", "cpu=1; on n1; runs 100").create_many(count, "big", clauses);
        assert!(cluster.run(200).timeline().starts_with("100s: evict p, p' -> n1; 105s: big0 -> n0"));
    }
}

#[test]
fn waiting_work_moves_a_pod_that_becomes_movable() {
    let mut by_pod = half_full(&[], "job sweep");
    assert_eq!(by_pod.create("big", "cpu=8").run(600).affected(), "");
    let remedies = by_pod.scheduler.explain(&Subject::new("default", "big")).unwrap().remedies;
    assert!(matches!(&remedies[0].changes[..], [SuggestedChange::MovePods(_)]) && !remedies[0].is_contested);
    assert_eq!(
        remedies[0].changes[0].to_string(),
        "let default/p be moved, with the annotation bayplan.io/movable=true"
    );
    by_pod.edit_pod("p", |mut pod| {
        pod.submission.movable = Some(true);
        pod
    });
    assert_eq!(by_pod.run(60).affected(), "big evict:p p'");

    let mut by_queue = half_full(&["a"], "job sweep; queue a");
    assert_eq!(by_queue.create("big", "cpu=8").run(600).affected(), "");
    assert_eq!(by_queue.reload(crate::harness::queues(&["a: movable"])).run(60).affected(), "big evict:p p'");
}

#[test]
fn room_that_only_steers_work_away_is_brought_together_too() {
    let mut cluster = half_full(&[], MOVABLE);
    cluster.create_many(2, "g", "cpu=8; gang g 2").run(100);
    assert_eq!(cluster.held_nodes().len(), 2);
    assert_eq!(cluster.create("big", "cpu=8").run(60).affected(), "big evict:p p'");
}

#[test]
fn under_steady_demand_moves_stop_and_nothing_stays_held() {
    for_seeds(6, |scenario| {
        scenario.cluster.server.recreates_victims = true;
        scenario.cluster.server.grace_periods = (0..50).map(|_| scenario.random.pick(&[1, 5, 20])).collect();
        for number in 0..20 {
            let Scenario { random, cluster, .. } = scenario;
            let pods = cluster.pod_names();
            match random.below(10) {
                0 => _ = cluster.restart(),
                1..=3 if !pods.is_empty() => _ = cluster.delete(&random.pick(&pods)),
                _ => {}
            }
            let more = scenario.random.pick(&["", "", "", "failing-evictions 1", "avoids db; app db"]);
            scenario.submit(true, &format!("job j{number}; movable; {more}"));
            let pause = scenario.random.pick(&[0, 1, 10, 40]);
            scenario.run(pause);
            assert!(!scenario.is_overfull_with(&[]), "a node or a limit is overbooked");
        }
        scenario.run(50_000);
        scenario.cluster.server.evictions.clear();
        scenario.run(100_000);
        let cluster = &mut scenario.cluster;
        assert_eq!(cluster.server.evictions.len(), 0, "evictions go on");
        for pod in cluster.pod_names() {
            cluster.delete(&pod);
        }
        cluster.run(300);
        assert!(cluster.scheduler.snapshot().nodes().all(|node| node.requested().is_zero()));
    });
}
