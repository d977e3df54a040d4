//! The metrics, from changes to the shared objects to the text of a scrape.

use std::sync::Arc;
use std::time::Duration;

use bayplan_objects::{QueueKind, QueueOrigin, QueueSettings, User};
use bayplan_scheduler::Stats;

use crate::fixture::{Fixture, NOW, pod};

#[test]
fn a_queues_gauges_return_to_zero_and_go_with_it() {
    let fixture = Fixture::new();
    let read = || {
        let running = fixture.in_partition("queue_running_applications", r#"queue="root.team""#);
        [
            fixture.team("pending", "cpu"),
            fixture.team("allocated", "cpu"),
            fixture.team("allocated", "pods"),
            running,
        ]
    };
    let pod = fixture.submit("p", "cpu=1500m");
    assert_eq!(read(), [1.5, 0.0, 0.0, 0.0].map(Some));
    fixture
        .partition
        .bind(&pod, &fixture.partition.upsert_node(&"a".into(), Arc::default(), true), NOW)
        .unwrap();
    assert_eq!(read(), [0.0, 1.5, 1.0, 1.0].map(Some));
    fixture.partition.release(&pod, NOW);
    assert_eq!(read(), [Some(0.0); 4]);
    fixture.cluster.clean_up(NOW + Duration::from_hours(1));
    assert_eq!(read(), [None; 4]);

    fixture.submit("q", "memory=1");
    assert_eq!(fixture.team("pending", "cpu"), None, "a new queue of the same name starts afresh");
}

#[test]
fn a_setting_has_a_series_only_while_it_is_set() {
    let fixture = Fixture::new();
    let define = |settings| {
        let path = "team".parse().unwrap();
        fixture.partition.define_queue(&path, QueueKind::Leaf, QueueOrigin::Configured, Arc::new(settings))
    };
    let read = |resource| ["guaranteed", "max", "entitled"].map(|metric| fixture.team(metric, resource));
    let mut settings = QueueSettings::default();
    settings.guaranteed = "cpu=2".parse().unwrap();
    settings.max = "cpu=8, example.com/gpu=0".parse().unwrap();
    settings.weight = Some(1);
    define(settings).set_entitled("cpu=3".parse().unwrap());
    assert_eq!(read("cpu"), [2.0, 8.0, 3.0].map(Some));
    assert_eq!(read("example.com/gpu"), [None, Some(0.0), Some(0.0)]);

    define(QueueSettings::default()).set_entitled(bayplan_resources::Limit::NONE);
    assert_eq!(read("cpu"), [None; 3]);
}

#[test]
fn usable_capacity_returns_to_zero() {
    let fixture = Fixture::new();
    for (usable, expected) in [("memory=1Ki", 1024.0), ("cpu=1", 0.0)] {
        fixture.partition.root().set_entitled(usable.parse().unwrap());
        assert_eq!(fixture.in_partition("partition_usable", r#"resource="memory""#), Some(expected));
    }
}

#[test]
fn held_room_returns_to_zero() {
    let fixture = Fixture::new();
    for (held, expected) in [("example.com/gpu=6", 6.0), ("cpu=1", 0.0)] {
        fixture.partition.set_held(held.parse().unwrap());
        assert_eq!(fixture.in_partition("partition_held", r#"resource="example.com/gpu""#), Some(expected));
    }
}

#[test]
fn nodes_are_counted_by_tenth_and_applications_by_state() {
    let fixture = Fixture::new();
    for (name, size) in [("a", "cpu=999m"), ("b", "cpu=1"), ("c", "cpu=9"), ("d", "cpu=12")] {
        let node = fixture.partition.upsert_node(&name.into(), Arc::new("cpu=10".parse().unwrap()), true);
        if name == "c" {
            _ = fixture.partition.add_foreign(pod(name, size), &node, NOW);
        } else {
            fixture.partition.bind(&fixture.submit(name, size), &node, NOW).unwrap();
        }
    }
    fixture.submit("waiting", "cpu=1");
    fixture.partition.reject_application(&"lost".into(), &Arc::new(User::nobody()), "no queue", NOW);

    let nodes =
        |tenth| fixture.in_partition("nodes_by_usage", &format!(r#"resource="cpu",percent="{tenth}""#));
    assert_eq!(["0-10", "10-20", "80-90", "90-100"].map(nodes), [1.0, 1.0, 0.0, 2.0].map(Some));
    let applications = |state| fixture.in_partition("applications", &format!(r#"state="{state}""#));
    assert_eq!(
        ["accepted", "running", "rejected", "failed"].map(applications),
        [1.0, 3.0, 1.0, 0.0].map(Some)
    );
}

#[test]
fn the_health_check_shows_once_there_has_been_one() {
    let fixture = Fixture::new();
    let read = || {
        ["successful", "timestamp_seconds"].map(|name| fixture.value(&format!("bayplan_health_check_{name}")))
    };
    assert_eq!(read(), [None; 2]);
    fixture.cluster.record_health(NOW + Duration::from_secs(5), vec!["a total is off".into()]);
    assert_eq!(read(), [0.0, 5.0].map(Some));
    fixture.cluster.record_health(NOW + Duration::from_secs(35), Vec::new());
    assert_eq!(read(), [1.0, 35.0].map(Some));
}

#[test]
fn held_pods_warnings_reservations_and_gangs_follow_the_loop() {
    let (fixture, mut counts) = (Fixture::new(), Stats::default());
    (counts.held, counts.warnings, counts.reservations, counts.waiting_gangs) = (3, 2, 4, 5);
    fixture.monitor.turned(&counts);
    let series = [
        r#"scheduler_pending_pods{queue="held"}"#,
        "bayplan_warnings",
        "bayplan_reservations",
        "bayplan_waiting_gangs",
    ];
    assert_eq!(series.map(|series| fixture.value(series)), [3.0, 2.0, 4.0, 5.0].map(Some));
}

#[test]
fn a_strange_name_stays_within_its_label() {
    let series = r#"scheduler_schedule_attempts_total{profile="a\"b\n",result="error"}"#;
    assert_eq!(Fixture::new().value(series), Some(0.0));
}

#[test]
fn the_age_of_the_oldest_waiting_pod_counts_up_the_tree() {
    let fixture = Fixture::new();
    let submit = |queue: &str, seconds| {
        let mut pod = pod("p", "cpu=1");
        pod.created += Duration::from_secs(seconds);
        fixture.submit_to(queue, pod)
    };
    let node = fixture.partition.upsert_node(&"n".into(), Arc::default(), true);
    fixture.partition.bind(&submit("team.a", 0), &node, NOW).unwrap();
    fixture.partition.bind(&submit("idle", 0), &node, NOW).unwrap();
    let _waiting = [submit("team.a", 70), submit("team.a", 60), submit("team.b", 20), submit("early", 900)];
    fixture.cluster.meter().advance(NOW + Duration::from_secs(100));
    let age =
        |queue| fixture.in_partition("queue_oldest_pending_seconds", &format!(r#"queue="root{queue}""#));
    let ages = ["", ".team", ".team.a", ".team.b", ".idle", ".early"].map(age);
    assert_eq!(ages, [80.0, 80.0, 40.0, 80.0, 0.0, 0.0].map(Some));
}
