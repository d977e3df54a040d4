//! A pod's life and its charges.

use bayplan_objects::{AllocationState, ApplicationState, Discrepancy, RunningTotal};

use super::*;

#[test]
fn a_pod_is_charged_at_every_level_as_it_moves() {
    let partition = partition();
    let node = partition.upsert_node(&"n".into(), amount("cpu=8"), true);
    let app = application(&partition, "a.b");
    let expect = |pending: &str, allocated: &str, state| {
        for totals in partition.queue_tree().into_iter().map(|queue| queue.totals).chain([app.totals()]) {
            assert_eq!([show(&totals.pending), show(&totals.allocated)], [pending, allocated]);
        }
        assert_eq!(show(&node.report().allocated), allocated);
        assert_eq!(app.state(), state);
    };
    expect("0: nothing", "0: nothing", ApplicationState::New);
    let pod = partition.add_pending(&app, pod("p", "cpu=1"), at(0)).unwrap();
    expect("1: cpu=1", "0: nothing", ApplicationState::Accepted);
    partition.resize(&pod, amount("cpu=2"), at(0));
    expect("1: cpu=2", "0: nothing", ApplicationState::Accepted);
    partition.assume(&pod, &node, at(0)).unwrap();
    expect("0: nothing", "1: cpu=2", ApplicationState::Running);
    partition.unassume(&pod, at(0)).unwrap();
    expect("1: cpu=2", "0: nothing", ApplicationState::Running);
    partition.bind(&pod, &node, at(0)).unwrap();
    partition.resize(&pod, amount("cpu=3"), at(0));
    expect("0: nothing", "1: cpu=3", ApplicationState::Running);
    partition.release(&pod, at(0));
    expect("0: nothing", "0: nothing", ApplicationState::Completing);
}

#[test]
fn the_api_servers_node_wins_over_the_assumed_one() {
    let partition = partition();
    let [ours, theirs] = ["a", "b"].map(|name| partition.upsert_node(&name.into(), amount("cpu=8"), true));
    let pod = partition.add_pending(&application(&partition, "q"), pod("p", "cpu=1"), at(0)).unwrap();
    partition.assume(&pod, &ours, at(0)).unwrap();
    partition.bind(&pod, &theirs, at(0)).unwrap();
    assert_eq!(pod.node().unwrap().name(), theirs.name());
    assert_eq!([ours, theirs].map(|node| show(&node.report().allocated)), ["0: nothing", "1: cpu=1"]);
}

#[test]
fn a_refused_event_changes_nothing() {
    let partition = partition();
    let pod = partition
        .add_bound(&application(&partition, "q"), pod("p", "cpu=1"), &NodeName::from("a"), at(0))
        .unwrap();
    assert_eq!(
        partition.unassume(&pod, at(0)).unwrap_err().to_string(),
        "pod p is Bound, so the event Unassume does not apply"
    );
    assert_eq!(
        partition.assume(&pod, &NodeName::from("b"), at(0)).unwrap_err().state,
        AllocationState::Bound
    );
    assert!(partition.find_node("b").is_none());
    assert_eq!(show(&partition.root().totals().allocated), "1: cpu=1");
}

#[test]
fn a_second_release_leaves_later_pods_alone() {
    let partition = partition();
    let app = application(&partition, "q");
    let first = partition.add_pending(&app, pod("first", "cpu=1"), at(0)).unwrap();
    partition.release(&first, at(0));
    let _kept = ["z", "y"].map(|key| partition.add_pending(&app, pod(key, "cpu=1"), at(0)).unwrap());
    partition.release(&first, at(0));
    assert_eq!(app.allocations().iter().map(|pod| pod.key().as_str()).collect::<Vec<_>>(), ["y", "z"]);
}

#[test]
fn a_recount_finds_a_pod_that_was_dropped_without_release() {
    let cluster = Cluster::new();
    let partition = cluster.default_partition();
    let name = NodeName::from("n");
    drop(partition.add_bound(&application(&partition, "q"), pod("p", "cpu=1"), &name, at(0)));
    let found = cluster.recount();
    let pods = |place| format!("allocated {place}: 1 pods (cpu=1) on record, but 0 (nothing) counted");
    let running = |place| format!("allocated {place}: 1 running applications on record, but 0 counted");
    let mut expected = vec![pods("in application app of root.q")];
    for place in
        ["in queue root", "in queue root.q", "to user nobody in queue root", "to user nobody in queue root.q"]
    {
        expected.extend([running(place), pods(place)]);
    }
    expected.push(pods("on node n"));
    assert_eq!(found.iter().map(|(_, found)| found.to_string()).collect::<Vec<_>>(), expected);

    drop(partition.add_foreign(pod("f", "cpu=1"), &name, at(0)));
    assert!(matches!(
        partition.recount()[expected.len()..],
        [Discrepancy::Usage { total: RunningTotal::NodeOccupied(_), .. }, Discrepancy::NodeTotals { .. }]
    ));
}

#[test]
fn pods_and_nodes_stay_small_enough_for_a_million_of_each() {
    assert!(size_of::<bayplan_objects::Allocation>() <= 96);
    assert!(size_of::<bayplan_objects::Node>() <= 64);
}

#[test]
fn dropping_the_cluster_and_the_handles_frees_everything() {
    let partition = partition();
    let app = application(&partition, "a.b");
    let pod = partition.add_bound(&app, pod("p", "cpu=1"), &NodeName::from("n"), at(0)).unwrap();
    let (root, node) = (Arc::downgrade(partition.root()), Arc::downgrade(&pod.node().unwrap()));
    drop((partition, app, pod));
    assert_eq!((root.strong_count(), node.strong_count()), (0, 0));
}
