//! Nodes that keep rejecting pods.

use bayplan_scheduler::Event;

use crate::evictions::{Yard, queues};

/// `n0` is empty, and so wins over `n1`.
fn lopsided() -> Yard {
    let mut yard = Yard::new(2, "cpu=4", queues(&[""; 0]));
    yard.pod("resident", "cpu=2; on n1");
    yard
}

/// Submits a pod, has its node reject it a second later, and returns where it went.
fn rejected(yard: &mut Yard, name: &str, clauses: &str) -> String {
    let story = yard.pod(name, clauses).run(1);
    yard.send(Event::PodRejected(name.into())).end(name);
    story.rsplit(' ').next().unwrap().to_owned()
}

fn three_rejected(yard: &mut Yard, clauses: &str) -> [String; 3] {
    ["a", "b", "c"].map(|name| rejected(yard, name, clauses))
}

fn avoided(yard: &Yard) -> usize {
    yard.stage.scheduler.stats().avoided_nodes
}

#[test]
fn a_broken_node_stops_winning_after_three_rejections() {
    let mut yard = lopsided();
    assert_eq!(three_rejected(&mut yard, "cpu=1"), ["n0"; 3]);
    assert_eq!(yard.pod("d", "cpu=1").run(1), "3s: d -> n1");
    assert_eq!(avoided(&yard), 1);
    assert!(yard.stage.warnings[0].starts_with("node n0 keeps rejecting pods"));
}

#[test]
fn what_fits_only_there_says_so_and_tries_it_ever_later() {
    let mut yard = lopsided();
    three_rejected(&mut yard, "cpu=3");
    assert_eq!(yard.pod("d", "cpu=3").run(1), "");
    assert!(yard.why("d").contains("1 node(s) were avoided for rejecting pods"), "{}", yard.why("d"));
    assert_eq!(yard.run(60), "63s: d -> n0");
    yard.send(Event::PodRejected("d".into())).end("d");
    assert_eq!(yard.pod("e", "cpu=3").run(200), "184s: e -> n0");
    assert_eq!((avoided(&yard), yard.stage.scheduler.stats().warnings), (0, 0));
}

#[test]
fn rare_rejections_are_forgotten() {
    let mut yard = lopsided();
    for name in ["a", "b", "c", "d"] {
        assert_eq!(rejected(&mut yard, name, "cpu=1"), "n0");
        yard.run(0);
        assert_eq!(avoided(&yard), 0);
        yard.run(600);
    }
}

#[test]
fn pods_that_name_their_node_cannot_close_it() {
    let mut yard = lopsided();
    three_rejected(&mut yard, "cpu=1; on n0");
    assert_eq!(yard.pod("d", "cpu=1").run(1), "3s: d -> n0");
}

#[test]
fn a_pod_that_every_node_rejects_leaves_half_of_them_open() {
    let mut yard = Yard::new(6, "cpu=4", queues(&[""; 0]));
    (0..30).for_each(|number| assert_ne!(rejected(&mut yard, &format!("p{number}"), "cpu=1"), ""));
    assert_eq!(avoided(&yard), 3);
}

#[test]
fn the_nodes_own_agent_still_goes_there_and_a_new_node_of_its_name_is_trusted() {
    let mut yard = lopsided();
    three_rejected(&mut yard, "cpu=1");
    assert_eq!(yard.pod("agent", "cpu=1m; agent; only n0").run(1), "3s: agent -> n0");
    yard.send(Event::NodeGone("n0".into())).node(bayplan_framework::testing::node("n0", "cpu=4"));
    assert_eq!(yard.pod("d", "cpu=1").run(1), "4s: d -> n0");
}

#[test]
fn a_gangs_replacement_is_not_sent_back_for_ever() {
    let mut yard = lopsided();
    yard.pod("first", "cpu=1; gang g 2; on n1");
    assert_eq!(three_rejected(&mut yard, "cpu=1; gang g 2"), ["n0"; 3]);
    yard.run(1);
    assert_eq!(yard.pod("d", "cpu=1; gang g 2").run(1), "4s: d -> n1");
}
