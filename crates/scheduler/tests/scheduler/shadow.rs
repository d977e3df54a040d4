//! A loop that watches another scheduler.

use bayplan_scheduler::Settings;

use crate::evictions::{Yard, queues};

fn shadowing(texts: &[&str]) -> Settings {
    let mut settings = queues(texts);
    settings.is_shadow = true;
    settings
}

/// What has been compared since the last call, as `pod outcome: message`.
fn found(yard: &mut Yard) -> Vec<String> {
    let all = yard.stage.comparisons.drain(..);
    all.map(|own| format!("{} {}: {}", own.pod.name, own.agreement.as_str(), own.message)).collect()
}

/// The other scheduler binds a pod that has waited for a second.
fn bind(yard: &mut Yard, name: &str, clauses: &str, node: &str) -> String {
    assert_eq!(yard.pod(name, clauses).run(1), "");
    assert_eq!(yard.pod(name, &format!("{clauses}; on {node}")).run(0), "");
    found(yard).join("\n")
}

#[test]
fn a_node_is_the_same_as_good_or_worse_and_the_scores_say_why() {
    let mut yard = Yard::new(3, "cpu=4", shadowing(&[]));
    assert_eq!(bind(&mut yard, "a", "cpu=1", "n0"), "a same_node: would have chosen n0 too");
    assert_eq!(bind(&mut yard, "b", "cpu=1", "n2"), "b equal_node: n2 is as good as n1");
    let worse = bind(&mut yard, "c", "cpu=1", "n0");
    assert!(worse.starts_with("c other_node: would have chosen n1, because n0 scores "), "{worse}");
    assert!(worse.contains("NodeResourcesFit "), "{worse}");
    let overfull = bind(&mut yard, "d", "cpu=3", "n0");
    assert_eq!(overfull, "d other_node: would have chosen n1, because n0 does not pass NodeResourcesFit");
    assert!(
        bind(&mut yard, "e", "cpu=1", "elsewhere")
            .ends_with("is outside the pod's partition, or the node selector")
    );
}

#[test]
fn a_backlog_is_judged_on_the_real_cluster_whatever_order_the_other_takes() {
    let mut yard = Yard::new(4, "cpu=1", shadowing(&[]));
    yard.pods(8, "p", "cpu=1").run(1);
    for (pod, node) in [("p7", "n3"), ("p2", "n1"), ("p5", "n2"), ("p4", "n0")] {
        yard.pod(pod, &format!("cpu=1; on {node}"));
    }
    assert_eq!(yard.run(600), "");
    assert_eq!(yard.stage.comparisons.iter().filter(|own| !own.agreement.is_difference()).count(), 4);
    assert_eq!(yard.stage.comparisons.len(), 4);
}

#[test]
fn a_pod_that_comes_and_is_bound_in_one_batch_is_judged_but_not_one_that_was_never_seen_waiting() {
    let mut yard = Yard::new(1, "cpu=4", shadowing(&[]));
    yard.run(0);
    yard.pod("quick", "cpu=1").pod("quick", "cpu=1; on n0").pod("pinned", "cpu=1; on n0").run(0);
    assert_eq!(found(&mut yard), ["quick same_node: would have chosen n0 too"]);
}

#[test]
fn a_limit_a_missing_queue_or_a_gang_would_have_kept_a_pod_waiting() {
    let mut yard = Yard::new(2, "cpu=4", shadowing(&["a: max cpu=1", "b"]));
    for (name, clauses, cause) in [
        ("over", "cpu=2; queue a", "is limited to cpu=1"),
        ("lost", "cpu=1m; queue c", "root.c"),
        ("early", "cpu=1m; queue b; gang g 2", "has 1 of the 2 members"),
    ] {
        let verdict = bind(&mut yard, name, clauses, "n0");
        assert!(verdict.starts_with(&format!("{name} would_wait")) && verdict.contains(cause), "{verdict}");
    }
    yard.pod("twin", "cpu=4; queue b; gang h 2");
    assert!(bind(&mut yard, "half", "cpu=4; queue b; gang h 2", "n1").ends_with("there is room for 1."));
}

#[test]
fn the_members_of_a_gang_that_fits_are_all_agreed_to() {
    let mut yard = Yard::new(3, "cpu=1", shadowing(&[]));
    yard.pods(3, "g", "cpu=1; gang g 3").run(1);
    for (pod, node) in [("g1", "n2"), ("g2", "n0"), ("g0", "n1")] {
        yard.pod(pod, &format!("cpu=1; gang g 3; on {node}")).run(0);
    }
    assert_eq!(yard.stage.comparisons.iter().filter(|own| !own.agreement.is_difference()).count(), 3);
}

#[test]
fn work_that_the_other_leaves_waiting_is_a_difference_once() {
    let mut yard = Yard::new(1, "cpu=4", shadowing(&[]));
    assert_eq!(yard.pod("fits", "cpu=1").pod("too-large", "cpu=5").run(4), "");
    assert_eq!(found(&mut yard), [""; 0]);
    assert_eq!(yard.run(3600), "");
    assert_eq!(found(&mut yard), ["fits would_start: would have started it on n0, and it still waits"]);
}

#[test]
fn it_names_victims_but_neither_evicts_nor_holds_nor_shows_a_brake() {
    let mut yard = Yard::new(1, "cpu=4", shadowing(&[]));
    assert_eq!(yard.pod("low", "cpu=2; on n0").pod("high", "cpu=4; priority 5").run(3600), "0s: spare low");
    assert_eq!((yard.holders(), yard.stage.scheduler.stats().brakes), (0, <_>::default()));
}
