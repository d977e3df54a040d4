//! A loop that watches another scheduler.

use bayplan_scheduler::Settings;

use crate::harness::{TestCluster, queues};

fn shadowing(texts: &[&str]) -> Settings {
    let mut settings = queues(texts);
    settings.is_shadow = true;
    settings
}

/// What has been compared since the last call, as `pod outcome: message`.
fn found(cluster: &mut TestCluster) -> Vec<String> {
    let all = cluster.output.comparisons.drain(..);
    all.map(|comparison| {
        format!("{} {}: {}", comparison.pod.name, comparison.agreement.as_str(), comparison.message)
    })
    .collect()
}

/// The other scheduler binds a pod that has waited for a second.
fn bind(cluster: &mut TestCluster, name: &str, clauses: &str, node: &str) -> String {
    assert_eq!(cluster.create(name, clauses).run(1).timeline(), "");
    assert_eq!(cluster.create(name, &format!("{clauses}; on {node}")).run(0).timeline(), "");
    found(cluster).join("\n")
}

#[test]
fn a_node_is_the_same_as_good_or_worse_and_the_scores_say_why() {
    let mut cluster = TestCluster::new(shadowing(&[])).with_nodes(3, "cpu=4");
    assert_eq!(bind(&mut cluster, "a", "cpu=1", "n0"), "a same_node: would have chosen n0 too");
    assert_eq!(bind(&mut cluster, "b", "cpu=1", "n2"), "b equal_node: n2 is as good as n1");
    let worse = bind(&mut cluster, "c", "cpu=1", "n0");
    assert!(worse.starts_with("c other_node: would have chosen n1, because n0 scores "), "{worse}");
    assert!(worse.contains("NodeResourcesFit "), "{worse}");
    let overfull = bind(&mut cluster, "d", "cpu=3", "n0");
    assert_eq!(overfull, "d other_node: would have chosen n1, because n0 does not pass NodeResourcesFit");
    assert!(
        bind(&mut cluster, "e", "cpu=1", "elsewhere")
            .ends_with("is outside the pod's partition, or the node selector")
    );
}

#[test]
fn a_backlog_is_judged_on_the_real_cluster_whatever_order_the_other_takes() {
    let mut cluster = TestCluster::new(shadowing(&[])).with_nodes(4, "cpu=1");
    cluster.create_many(8, "p", "cpu=1").run(1);
    for (pod, node) in [("p7", "n3"), ("p2", "n1"), ("p5", "n2"), ("p4", "n0")] {
        cluster.create(pod, &format!("cpu=1; on {node}"));
    }
    assert_eq!(cluster.run(600).timeline(), "");
    assert_eq!(
        cluster.output.comparisons.iter().filter(|comparison| !comparison.agreement.is_difference()).count(),
        4
    );
    assert_eq!(cluster.output.comparisons.len(), 4);
}

#[test]
fn a_pod_that_comes_and_is_bound_in_one_batch_is_judged_but_not_one_that_was_never_seen_waiting() {
    let mut cluster = TestCluster::new(shadowing(&[])).with_nodes(1, "cpu=4");
    cluster.run(0);
    cluster.create("quick", "cpu=1").create("quick", "cpu=1; on n0").create("pinned", "cpu=1; on n0").run(0);
    assert_eq!(found(&mut cluster), ["quick same_node: would have chosen n0 too"]);
}

#[test]
fn a_limit_a_missing_queue_or_a_gang_would_have_kept_a_pod_waiting() {
    let mut cluster = TestCluster::new(shadowing(&["a: max cpu=1", "b"])).with_nodes(2, "cpu=4");
    for (name, clauses, cause) in [
        ("over", "cpu=2; queue a", "is limited to cpu=1"),
        ("lost", "cpu=1m; queue c", "root.c"),
        ("early", "cpu=1m; queue b; gang g 2", "has 1 of the 2 members"),
    ] {
        let verdict = bind(&mut cluster, name, clauses, "n0");
        assert!(verdict.starts_with(&format!("{name} would_wait")) && verdict.contains(cause), "{verdict}");
    }
    cluster.create("mate", "cpu=4; queue b; gang h 2");
    assert!(bind(&mut cluster, "half", "cpu=4; queue b; gang h 2", "n1").ends_with("there is room for 1."));
}

#[test]
fn the_members_of_a_gang_that_fits_are_all_agreed_to() {
    let mut cluster = TestCluster::new(shadowing(&[])).with_nodes(3, "cpu=1");
    cluster.create_many(3, "g", "cpu=1; gang g 3").run(1);
    for (pod, node) in [("g1", "n2"), ("g2", "n0"), ("g0", "n1")] {
        cluster.create(pod, &format!("cpu=1; gang g 3; on {node}")).run(0);
    }
    assert_eq!(
        cluster.output.comparisons.iter().filter(|comparison| !comparison.agreement.is_difference()).count(),
        3
    );
}

#[test]
fn work_that_the_other_leaves_waiting_is_a_difference_once() {
    let mut cluster = TestCluster::new(shadowing(&[])).with_nodes(1, "cpu=4");
    assert_eq!(cluster.create("fits", "cpu=1").create("too-large", "cpu=5").run(4).timeline(), "");
    assert_eq!(found(&mut cluster), [""; 0]);
    assert_eq!(cluster.run(3600).timeline(), "");
    assert_eq!(found(&mut cluster), ["fits would_start: would have started it on n0, and it still waits"]);
}

#[test]
fn it_names_victims_but_neither_evicts_nor_holds_nor_shows_a_brake() {
    let mut cluster = TestCluster::new(shadowing(&[])).with_nodes(1, "cpu=4");
    assert_eq!(
        cluster.create("low", "cpu=2; on n0").create("high", "cpu=4; priority 5").run(3600).timeline(),
        "0s: spare low"
    );
    assert_eq!((cluster.reservations(), cluster.scheduler.stats().brakes), (0, <_>::default()));
}
