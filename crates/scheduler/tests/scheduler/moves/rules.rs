//! Which pods may be moved, and what keeps a move from being made.

use bayplan_scheduler::{EvictionMode, Subject};

use super::{MOVABLE, half_full, new_cluster};
use crate::harness::{TestCluster, queues_with_flavors};

#[test]
fn a_pod_is_moved_only_if_it_has_agreed_and_would_come_back() {
    for (tree, clauses, is_moved) in [
        (&[][..], "job j", false),
        (&[], "movable", false),
        (&[], "service web; movable", true),
        (&[], "job j; movable; refuses", false),
        (&[], "job j; movable; agent", false),
        (&[], "job j; movable; critical", false),
        (&[], "job j; movable; only n0", false),
        (&[], "job j; movable; gang alone 1", true),
        (&["a: movable", "a.b"], "job j; queue a.b", true),
        (&["a: movable", "a.b: movable false"], "job j; queue a.b", false),
        (&["a: movable"], "job j; queue a; movable false", false),
        (&["a: movable false"], "job j; queue a; movable", true),
        (&["a: movable; protected"], "job j; queue a", false),
        (&["a: movable; closed"], "job j; queue a", false),
        (&["a: movable; max cpu=3"], "job j; queue a", false),
        (&["a: movable; max cpu=4"], "job j; queue a", true),
    ] {
        let affected = half_full(tree, clauses).create("big", "cpu=8").run(60).affected();
        assert_eq!(affected, if is_moved { "big evict:p p'" } else { "" }, "{tree:?} {clauses}");
    }
}

#[test]
fn work_moves_nothing_if_it_may_not_evict_or_its_limit_has_no_room() {
    for (tree, clauses) in [
        (&["a"][..], "never-preempts"),
        (&["a: max cpu=10"], "queue a"),
        (&["a", "b: preemption-fence"], "queue b"),
    ] {
        let mut cluster = half_full(tree, &format!("{MOVABLE}; queue a"));
        assert_eq!(cluster.create("big", &format!("cpu=8; {clauses}")).run(60).affected(), "", "{clauses}");
    }
}

#[test]
fn only_the_spare_members_of_a_gang_are_moved() {
    for (gang, affected) in [("g 2", ""), ("g 1", "big evict:m0 m0'")] {
        let mut cluster = new_cluster(2, &[]);
        cluster.create_many(2, "m", &format!("cpu=4; on n#; gang {gang}; {MOVABLE}"));
        assert_eq!(cluster.create("big", "cpu=8; only n0").run(60).affected(), affected);
    }
}

#[test]
fn a_move_waits_for_a_minimum_run_time_and_for_a_budget() {
    let mut young = half_full(&["a: min-runtime 100"], &format!("{MOVABLE}; queue a"));
    assert_eq!(young.create("big", "cpu=8").run(600).timeline(), "100s: evict p, p' -> n1; 105s: big -> n0");

    let mut covered = half_full(&[], &format!("{MOVABLE}; app db"));
    assert_eq!(covered.budget("db", 0).create("big", "cpu=8").run(600).affected(), "");
    let said = covered.scheduler.explain(&Subject::new("default", "big")).unwrap().preemption;
    assert!(said[0].ends_with("A disruption budget keeps a pod from being moved."), "{said:?}");
    assert_eq!(covered.budget("db", 1).run(60).affected(), "big evict:p p'");
}

#[test]
fn the_brakes_stop_moves_and_nothing_is_held_meanwhile() {
    for (mode, timeline) in [(EvictionMode::Off, ""), (EvictionMode::DryRun, "0s: spare p")] {
        let mut cluster = half_full(&[], MOVABLE);
        cluster.edit_settings(|settings| settings.brakes.evictions = mode);
        assert_eq!(cluster.create("big", "cpu=8").run(10).timeline(), timeline);
        assert!(cluster.held_nodes().is_empty());
        let said = cluster.scheduler.explain(&Subject::new("default", "big")).unwrap().preemption;
        assert_eq!(said[0], "Moving default/p would make room.");
        cluster.edit_settings(|settings| settings.brakes.evictions = EvictionMode::On);
        assert_eq!(cluster.run(60).affected(), "big evict:p p'");
    }
}

#[test]
fn a_next_place_passes_the_pods_filters() {
    let mut cluster = half_full(&[], &format!("{MOVABLE}; avoids db"));
    cluster.create("db", "; on n1; app db").add_nodes(2, "cpu=5").taint("n2");
    assert_eq!(cluster.create("big", "cpu=8").run(60).actions(), "evict p, p' -> n3, big -> n0");
}

#[test]
fn a_pod_stays_in_its_flavor() {
    for (model, affected) in [("a100", ""), ("h100", "big evict:p p'")] {
        let mut cluster = TestCluster::new(queues_with_flavors(&[]));
        cluster.server.recreates_victims = true;
        cluster.model_node("n0", "h100", "cpu=8").model_node("n1", model, "cpu=4");
        cluster.create("p", &format!("cpu=4; on n0; {MOVABLE}")).create("big", "cpu=8");
        assert_eq!(cluster.run(60).affected(), affected);
    }
}
