//! Nodes that keep rejecting pods.

use bayplan_scheduler::Event;

use crate::harness::{TestCluster, queues};

/// `n0` is empty, and so wins over `n1`.
fn with_n0_emptier() -> TestCluster {
    let mut cluster = TestCluster::new(queues(&[])).with_nodes(2, "cpu=4");
    cluster.create("resident", "cpu=2; on n1");
    cluster
}

/// Submits a pod, has its node reject it a second later, and returns where it went.
fn rejected(cluster: &mut TestCluster, name: &str, clauses: &str) -> String {
    let timeline = cluster.create(name, clauses).run(1).timeline();
    cluster.send(Event::PodRejected(name.into())).delete(name);
    timeline.rsplit(' ').next().unwrap().to_owned()
}

fn three_rejected(cluster: &mut TestCluster, clauses: &str) -> [String; 3] {
    ["a", "b", "c"].map(|name| rejected(cluster, name, clauses))
}

fn avoided(cluster: &TestCluster) -> usize {
    cluster.scheduler.stats().avoided_nodes
}

#[test]
fn a_broken_node_stops_winning_after_three_rejections() {
    let mut cluster = with_n0_emptier();
    assert_eq!(three_rejected(&mut cluster, "cpu=1"), ["n0"; 3]);
    assert_eq!(cluster.create("d", "cpu=1").run(1).timeline(), "3s: d -> n1");
    assert_eq!(avoided(&cluster), 1);
    assert!(cluster.output.warnings[0].starts_with("node n0 keeps rejecting pods"));
}

#[test]
fn what_fits_only_there_says_so_and_tries_it_ever_later() {
    let mut cluster = with_n0_emptier();
    three_rejected(&mut cluster, "cpu=3");
    assert_eq!(cluster.create("d", "cpu=3").run(1).timeline(), "");
    assert!(cluster.why("d").contains("1 node(s) were avoided for rejecting pods"), "{}", cluster.why("d"));
    assert_eq!(cluster.run(60).timeline(), "63s: d -> n0");
    cluster.send(Event::PodRejected("d".into())).delete("d");
    assert_eq!(cluster.create("e", "cpu=3").run(200).timeline(), "184s: e -> n0");
    assert_eq!((avoided(&cluster), cluster.scheduler.stats().warnings), (0, 0));
}

#[test]
fn rare_rejections_are_forgotten() {
    let mut cluster = with_n0_emptier();
    for name in ["a", "b", "c", "d"] {
        assert_eq!(rejected(&mut cluster, name, "cpu=1"), "n0");
        cluster.run(0);
        assert_eq!(avoided(&cluster), 0);
        cluster.run(600);
    }
}

#[test]
fn pods_that_name_their_node_cannot_close_it() {
    let mut cluster = with_n0_emptier();
    three_rejected(&mut cluster, "cpu=1; on n0");
    assert_eq!(cluster.create("d", "cpu=1").run(1).timeline(), "3s: d -> n0");
}

#[test]
fn a_pod_that_every_node_rejects_leaves_half_of_them_open() {
    let mut cluster = TestCluster::new(queues(&[])).with_nodes(6, "cpu=4");
    (0..30).for_each(|number| assert_ne!(rejected(&mut cluster, &format!("p{number}"), "cpu=1"), ""));
    assert_eq!(avoided(&cluster), 3);
}

#[test]
fn the_nodes_own_agent_still_goes_there_and_a_new_node_of_its_name_is_trusted() {
    let mut cluster = with_n0_emptier();
    three_rejected(&mut cluster, "cpu=1");
    assert_eq!(cluster.create("agent", "cpu=1m; agent; only n0").run(1).timeline(), "3s: agent -> n0");
    cluster.send(Event::NodeGone("n0".into())).node(bayplan_framework::testing::node("n0", "cpu=4"));
    assert_eq!(cluster.create("d", "cpu=1").run(1).timeline(), "4s: d -> n0");
}

#[test]
fn a_gangs_replacement_is_not_sent_back_for_ever() {
    let mut cluster = with_n0_emptier();
    cluster.create("first", "cpu=1; gang g 2; on n1");
    assert_eq!(three_rejected(&mut cluster, "cpu=1; gang g 2"), ["n0"; 3]);
    cluster.run(1);
    assert_eq!(cluster.create("d", "cpu=1; gang g 2").run(1).timeline(), "4s: d -> n1");
}
