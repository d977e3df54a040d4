//! The states of queues and partitions.

use bayplan_objects::{PartitionState, QueueState};

use super::*;

#[test]
fn a_queue_stops_drains_and_starts_again_with_its_pods() {
    let partition = partition();
    let app = application(&partition, "q");
    let _pod = run(&partition, &app, "cpu=1");
    for (origin, is_closed, state) in [
        (QueueOrigin::Configured, true, QueueState::Stopped),
        (QueueOrigin::Configured, false, QueueState::Active),
        (QueueOrigin::Leftover, true, QueueState::Draining),
        (QueueOrigin::Leftover, false, QueueState::Draining),
        (QueueOrigin::OnDemand, false, QueueState::Active),
    ] {
        let queue = define(&partition, "q", origin, |settings| settings.is_closed = is_closed);
        partition.retire_queue(&queue);
        assert!(Arc::ptr_eq(&queue, app.queue()));
        assert_eq!((queue.state(), show(&queue.totals().allocated).as_str()), (state, "1: cpu=1"));
    }
}

#[test]
fn a_configured_queue_outlasts_its_applications_and_a_drained_one_does_not() {
    let partition = partition();
    let [kept, drained] = ["a.kept", "b.drained"].map(|queue| {
        configure(&partition, queue, Vec::new());
        Arc::clone(application(&partition, queue).queue())
    });
    define(&partition, "b.drained", QueueOrigin::Leftover, |_| {});
    partition.clean_up(at(30));
    assert_eq!(queue_paths(&partition), ["root", "root.a", "root.a.kept"]);
    assert_eq!([kept.state(), drained.state()], [QueueState::Active, QueueState::Removed]);
}

#[test]
fn retiring_an_old_handle_leaves_a_new_queue_of_that_path_alone() {
    let partition = partition();
    let old = define(&partition, "q", QueueOrigin::Leftover, |_| {});
    partition.retire_queue(&old);
    let new = define(&partition, "q", QueueOrigin::OnDemand, |_| {});
    partition.retire_queue(&old);
    assert_eq!([old.state(), new.state()], [QueueState::Removed, QueueState::Active]);
    assert_eq!(queue_paths(&partition), ["root", "root.q"]);
}

#[test]
fn a_drained_partition_goes_once_it_is_empty_unless_it_is_opened_again() {
    let cluster = Cluster::new();
    let edge = cluster.open_partition(&"edge".into());
    let pod = run(&edge, &application(&edge, "q"), "cpu=1");
    cluster.drain_partition(&edge);
    cluster.clean_up(at(100));
    assert_eq!(edge.state(), PartitionState::Draining);
    assert!(Arc::ptr_eq(&edge, &cluster.open_partition(edge.name())));

    edge.release(&pod, at(100));
    cluster.clean_up(at(130));
    assert_eq!(edge.state(), PartitionState::Active);
    cluster.partitions().iter().for_each(|partition| cluster.drain_partition(partition));
    cluster.clean_up(at(130));
    assert_eq!(
        [edge.state(), cluster.default_partition().state()],
        [PartitionState::Removed, PartitionState::Active]
    );
    assert!(cluster.partition("edge").is_none());
    assert!(!Arc::ptr_eq(&edge, &cluster.open_partition(edge.name())));
}
