//! Faults that users have reported against other schedulers, and that take both the loop and the shim to get right.
//! Every invariant is checked throughout.

use std::time::Duration;

use bayplan_soak::{Delivery, FaultRates, Node, Policy, ReplicaId, Resource, Tracing, Workload, World};

pub(crate) const MOMENT: Duration = Duration::from_millis(1);

pub(crate) fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A leader, and nodes `n1`, `n2` and so on with these CPUs.
pub(crate) fn start(nodes: &[u32]) -> (World, ReplicaId) {
    let mut world = World::new(1, Policy::default(), Tracing::Off);
    (1..).zip(nodes).for_each(|(number, cpu)| world.put_node(Node::new(&format!("n{number}"), *cpu)));
    let leader = world.start_replica();
    world.run_for(seconds(1)).unwrap();
    (world, leader)
}

/// Submits pods, and gives them a second.
pub(crate) fn submit(world: &mut World, pods: &[(&str, u32)]) {
    for (name, cpu) in pods {
        world.submit(Workload::pod(name, *cpu));
    }
    world.run_for(seconds(1)).unwrap();
}

pub(crate) fn settled(world: &mut World) -> String {
    world.settle().unwrap();
    world.placements()
}

fn count(world: &World, what: &str) -> u64 {
    world.tally().get(what).copied().unwrap_or(0)
}

#[test]
fn a_relist_releases_what_has_vanished_and_takes_a_namesake_for_a_new_pod() {
    let (mut world, leader) = start(&[4]);
    submit(&mut world, &[("a", 2), ("b", 2)]);
    world.break_watch(leader, Resource::Pods, seconds(10));
    world.withdraw("b");
    submit(&mut world, &[("a", 4)]);
    assert_eq!(world.placements(), "a:-");
    assert_eq!(settled(&mut world), "a:n1");
}

#[test]
fn a_bind_that_was_meant_for_a_pod_does_not_hit_its_namesake() {
    let (mut world, _) = start(&[2]);
    world.set_next_bind_delivery(Delivery::Answered { there: seconds(5), back: MOMENT });
    submit(&mut world, &[("a", 2)]);
    submit(&mut world, &[("a", 3)]);
    assert_eq!(settled(&mut world), "a:-");
}

#[test]
fn a_node_that_returns_has_its_pods_and_none_whose_bind_failed() {
    for code in [403, 504] {
        let (mut world, _) = start(&[4]);
        submit(&mut world, &[("a", 2)]);
        world.set_next_bind_delivery(Delivery::Failed { lands: None, after: seconds(3), code: Some(code) });
        submit(&mut world, &[("b", 1)]);
        world.remove_node("n1");
        world.run_for(seconds(20)).unwrap();
        assert_eq!(world.placements(), "a:n1 b:-");
        world.put_node(Node::new("n1", 4));
        submit(&mut world, &[("c", 3)]);
        assert_eq!(settled(&mut world), "a:n1 b:n1 c:-");
    }
}

#[test]
fn a_bind_that_is_stored_and_answered_with_an_error_counts_once() {
    for (lands, after) in [(MOMENT, seconds(5)), (seconds(5), MOMENT)] {
        let (mut world, _) = start(&[2]);
        world.set_next_bind_delivery(Delivery::Failed { lands: Some(lands), after, code: Some(504) });
        submit(&mut world, &[("p", 2), ("q", 2)]);
        assert_eq!(settled(&mut world), "p:n1 q:-");
        assert_eq!((count(&world, "binds"), count(&world, "failure events")), (1, 1), "only q has failed");
    }
}

#[test]
fn a_placement_outlives_a_watch_that_is_five_minutes_late() {
    let (mut world, leader) = start(&[2, 1]);
    world.set_next_bind_delivery(Delivery::Answered { there: seconds(2), back: MOMENT });
    submit(&mut world, &[("p", 2), ("q", 2)]);
    world.stall_watch(leader, Resource::Pods, seconds(300));
    world.run_for(seconds(310)).unwrap();
    assert_eq!((settled(&mut world), count(&world, "binds")), ("p:n1 q:-".to_owned(), 1));
}

#[test]
fn a_restart_decides_nothing_before_the_last_page() {
    let (mut world, leader) = start(&[4]);
    submit(&mut world, &[("z", 4)]);
    world.set_fault_rates(FaultRates { page_time: seconds(5), ..FaultRates::default() });
    world.crash(leader);
    submit(&mut world, &[("b", 4)]);
    assert_eq!(settled(&mut world), "b:- z:n1");
    assert!(world.message_of("b").unwrap().contains("Insufficient cpu"));
}

#[test]
fn a_successor_whose_watch_lags_learns_of_the_last_bind_first() {
    let (mut world, leader) = start(&[]);
    let standby = world.start_replica();
    submit(&mut world, &[("a", 4), ("b", 4)]);
    world.stall_watch(standby, Resource::Pods, seconds(20));
    world.put_node(Node::new("n1", 4));
    world.run_for(seconds(2)).unwrap();
    world.terminate(leader);
    assert!(world.run_until(seconds(5), |world| world.leader() == Some(standby)).unwrap());
    assert_eq!(settled(&mut world), "a:n1 b:-");
}

#[test]
fn a_successor_whose_watch_of_a_quiet_resource_lags_learns_of_its_last_change_first() {
    let (mut world, leader) = start(&[4]);
    let standby = world.start_replica();
    world.run_for(seconds(1)).unwrap();
    world.stall_watch(standby, Resource::Nodes, seconds(20));
    world.remove_node("n1");
    world.terminate(leader);
    assert!(world.run_until(seconds(5), |world| world.leader() == Some(standby)).unwrap());
    submit(&mut world, &[("a", 4)]);
    assert_eq!(settled(&mut world), "a:-");
    assert_eq!(count(&world, "binds"), 0);
}

#[test]
fn a_leader_that_was_frozen_past_its_term_writes_no_more() {
    let (mut world, leader) = start(&[4]);
    let standby = world.start_replica();
    world.submit(Workload::pod("a", 4));
    world.freeze(leader, seconds(30));
    assert_eq!(settled(&mut world), "a:n1");
    assert_eq!((world.leader(), count(&world, "binds"), count(&world, "leases lost")), (Some(standby), 1, 1));
}

#[test]
fn a_new_node_neither_rewrites_8000_statuses_at_once_nor_delays_a_bind() {
    let (mut world, _) = start(&[1]);
    world.submit(Workload { replicas: 8000, ..Workload::pod("large", 2) });
    assert!(world.run_until(seconds(60), |world| count(world, "failure events") >= 8000).unwrap());
    world.run_for(seconds(1)).unwrap();
    let before = count(&world, "status writes");
    world.put_node(Node::new("n2", 1));
    world.submit(Workload::pod("small", 1));
    assert!(world.run_until(20 * MOMENT, |world| world.node_of("small").is_some()).unwrap());
    world.run_for(seconds(10)).unwrap();
    assert!(count(&world, "status writes") - before < 2000, "{:?}", world.tally());
}
