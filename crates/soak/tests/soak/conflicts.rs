//! Something else binds pods too. Where a pod has to wait for that, it asks for more than any node has.

use bayplan_soak::{Delivery, Node, ReplicaId, Resource, Workload, World};

use crate::failure_modes::{MOMENT, seconds, settled, start, submit};

/// Whether the replica stands by, and how many foreign binds it has counted.
fn standing(world: &World, id: ReplicaId) -> (bool, u64) {
    let conflicts = world.conflicts(id).unwrap();
    (conflicts.is_standing_by, conflicts.foreign_binds)
}

fn bind_elsewhere(world: &mut World, pods: &[&str]) {
    for pod in pods {
        submit(world, &[(pod, 100)]);
        world.bind_by_hand(pod, "elsewhere");
        world.run_for(seconds(1)).unwrap();
    }
}

#[test]
fn it_stands_by_for_as_long_as_something_else_keeps_binding_its_pods() {
    let (mut world, leader) = start(&[4]);
    bind_elsewhere(&mut world, &["a", "b", "c"]);
    assert_eq!(standing(&world, leader), (true, 3));
    submit(&mut world, &[("fits", 1)]);
    for pod in ["d", "e", "f", "g"] {
        world.run_for(seconds(25)).unwrap();
        bind_elsewhere(&mut world, &[pod]);
    }
    assert_eq!((world.node_of("fits"), world.leader()), (None, Some(leader)));
    world.run_for(seconds(46)).unwrap();
    assert_eq!((standing(&world, leader), world.node_of("fits")), ((false, 7), Some("n1")));
}

#[test]
fn a_bind_by_hand_now_and_then_stops_nothing() {
    let (mut world, leader) = start(&[4]);
    for pods in [["a", "b"], ["c", "d"]] {
        bind_elsewhere(&mut world, &pods);
        assert!(!standing(&world, leader).0);
        world.run_for(seconds(120)).unwrap();
    }
    assert_eq!(standing(&world, leader), (false, 4));
}

#[test]
fn losing_the_race_for_the_same_node_counts_whichever_is_heard_of_first() {
    for is_watch_late in [false, true] {
        let (mut world, leader) = start(&[4]);
        world.set_next_bind_delivery(Delivery::Answered { there: seconds(2), back: MOMENT });
        submit(&mut world, &[("a", 1)]);
        if is_watch_late {
            world.stall_watch(leader, Resource::Pods, seconds(3));
        }
        world.bind_by_hand("a", "n1");
        world.run_for(seconds(10)).unwrap();
        assert_eq!(standing(&world, leader), (false, 1), "{is_watch_late}");
    }
}

#[test]
fn its_own_unanswered_binds_do_not_count() {
    let (mut world, leader) = start(&[4]);
    (0..4)
        .for_each(|_| world.set_next_bind_delivery(Delivery::Answered { there: MOMENT, back: seconds(20) }));
    submit(&mut world, &[("a", 1), ("b", 1), ("c", 1), ("d", 1)]);
    assert_eq!(settled(&mut world), "a:n1 b:n1 c:n1 d:n1");
    assert_eq!(standing(&world, leader), (false, 0));
}

#[test]
fn the_last_leaders_late_binds_do_not_count() {
    let (mut world, old) = start(&[4]);
    let new = world.start_replica();
    (0..3)
        .for_each(|_| world.set_next_bind_delivery(Delivery::Answered { there: seconds(25), back: MOMENT }));
    submit(&mut world, &[("a", 1), ("b", 1), ("c", 1)]);
    world.crash(old);
    // The successor has no room for them, and so sends no bind of its own.
    world.put_node(Node::new("n1", 0));
    assert!(world.run_until(seconds(60), |world| world.node_of("c").is_some()).unwrap());
    world.run_for(seconds(1)).unwrap();
    assert_eq!(world.tally()["binds that landed unfenced"], 3);
    assert_eq!(standing(&world, world.leader().unwrap_or(new)), (false, 0));
}

#[test]
fn a_node_is_reported_if_another_scheduler_overfills_it_and_not_if_it_shrinks() {
    let (mut world, leader) = start(&[4]);
    let overfills = |world: &mut World| {
        world.run_for(seconds(1)).unwrap();
        world.conflicts(leader).map(|conflicts| (conflicts.overfilled_nodes, conflicts.overfills)).unwrap()
    };
    let foreign = |name| Workload { foreign_node: Some("n1".into()), ..Workload::pod(name, 1) };
    submit(&mut world, &[("a", 3)]);
    world.put_node(Node::new("n1", 2));
    assert_eq!(overfills(&mut world), (0, 0));
    world.put_node(Node::new("n1", 4));
    world.submit(foreign("fits"));
    assert_eq!(overfills(&mut world), (0, 0));
    world.submit(foreign("excess"));
    assert_eq!(overfills(&mut world), (1, 1));
    world.withdraw("a");
    world.run_for(seconds(60)).unwrap();
    assert_eq!((overfills(&mut world), standing(&world, leader)), ((0, 1), (false, 0)));
}
