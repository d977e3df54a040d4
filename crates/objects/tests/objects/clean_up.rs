//! Applications and queues that stay empty.

use bayplan_objects::{ApplicationState, QueueState};

use super::*;

#[test]
fn an_application_completes_thirty_seconds_after_it_last_emptied() {
    let cluster = Cluster::new();
    let partition = cluster.default_partition();
    assert_eq!(cluster.next_clean_up(), None);
    let app = application(&partition, "q");
    for second in [5, 20] {
        partition.release(&partition.add_pending(&app, pod("p", "cpu=1"), at(0)).unwrap(), at(second));
    }
    assert!(cluster.clean_up(at(49)).is_empty());
    assert_eq!((app.state(), cluster.next_clean_up()), (ApplicationState::Completing, Some(at(50))));
    assert_eq!(cluster.clean_up(at(50)).len(), 1);
    assert_eq!(
        (app.state(), cluster.next_clean_up()),
        (ApplicationState::Completed, Some(at(50 + 72 * 3600)))
    );

    assert!(partition.add_pending(&app, pod("late", "cpu=1"), at(0)).is_err());
    assert_eq!(application(&partition, "q").state(), ApplicationState::New);
}

#[test]
fn an_application_with_a_pod_stays_and_needs_no_tick() {
    let partition = partition();
    let app = application(&partition, "q");
    partition.release(&partition.add_pending(&app, pod("p", "cpu=1"), at(0)).unwrap(), at(0));
    let sizeless = partition.add_pending(&app, pod("q", ""), at(0)).unwrap();
    assert!(partition.clean_up(at(100)).is_empty());
    assert_eq!((app.state(), partition.next_clean_up()), (ApplicationState::Running, None));
    partition.release(&sizeless, at(100));
    assert_eq!(partition.next_clean_up(), Some(at(130)));
}

#[test]
fn empty_queues_go_bottom_up_and_free_their_paths() {
    let partition = partition();
    let unused = Arc::clone(application(&partition, "x.y").queue());
    application(&partition, "a.b.c");
    let _pod = partition.add_pending(&application(&partition, "a.d"), pod("p", "cpu=1"), at(0)).unwrap();
    partition.clean_up(at(30));
    assert_eq!(queue_paths(&partition), ["root", "root.a", "root.a.d"]);
    assert_eq!([unused.state(), unused.parent().unwrap().state()], [QueueState::Removed; 2]);
    assert_eq!(application(&partition, "a.b").queue().state(), QueueState::Active);
}
