//! Nodes that come late, leave and return.

use bayplan_objects::{NodeState, NodeTotals, Totals};

use super::*;

#[test]
fn the_partition_totals_the_present_nodes() {
    let partition = partition();
    for (name, capacity, schedulable) in
        [("c", "cpu=1", true), ("b", "cpu=2", true), ("a", "cpu=4", true), ("b", "cpu=8", false)]
    {
        partition.upsert_node(&name.into(), amount(capacity), schedulable);
    }
    partition.remove_node(&"c".into());
    partition.remove_node(&"unknown".into());
    let totals = partition.node_totals();
    assert_eq!((totals.present, totals.schedulable, totals.absent), (2, 1, 0));
    assert_eq!(totals.capacity, *amount("cpu=12"));
    assert_eq!(partition.nodes().iter().map(|node| node.name().as_str()).collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn a_node_keeps_its_pods_while_absent_and_is_forgotten_once_empty() {
    let partition = partition();
    let name = NodeName::from("n");
    let pod = partition.add_bound(&application(&partition, "q"), pod("p", "cpu=1"), &name, at(0)).unwrap();
    let node = pod.node().unwrap();
    partition.resize(&pod, amount("cpu=2"), at(0));
    for _ in 0..2 {
        assert_eq!((node.state(), partition.node_totals().absent), (NodeState::Absent, 1));
        assert!(Arc::ptr_eq(&node, &partition.upsert_node(&name, amount("cpu=8"), true)));
        assert_eq!(node.report().available(), *amount("cpu=6"));
        partition.remove_node(&name);
    }
    partition.release(&pod, at(0));
    assert_eq!(node.state(), NodeState::Forgotten);
    assert_eq!(partition.node_totals(), NodeTotals::default());
}

#[test]
fn a_forgotten_nodes_handle_stands_for_its_name() {
    let partition = partition();
    let old = partition.upsert_node(&"n".into(), amount("cpu=8"), true);
    partition.remove_node(old.name());
    let new = partition.upsert_node(old.name(), amount("cpu=8"), true);
    let _pod = partition.add_foreign(pod("p", "cpu=1"), &old, at(0));
    assert_eq!(show(&new.report().occupied), "1: cpu=1");
}

#[test]
fn a_foreign_pod_occupies_its_node_even_past_capacity_and_no_queue() {
    let partition = partition();
    let node = partition.upsert_node(&"n".into(), amount("cpu=1, pods=5"), true);
    let _pod = partition.add_foreign(pod("p", "cpu=3, pods=1"), &node, at(0));
    assert_eq!(node.report().available(), *amount("pods=4"));
    assert_eq!(show(&partition.node_totals().occupied), "1: cpu=3, pods=1");
    assert_eq!(partition.root().totals(), Totals::default());
}
