//! Estimated starts for the work that holds no room.

use bayplan_framework::testing::node;
use bayplan_scheduler::{ReservationSettings, Settings};

use super::{TestCluster, estimate, queues, settings};

fn unreserved() -> Settings {
    settings(|reservations| reservations.enabled = false)
}

fn estimates<const N: usize>(cluster: &TestCluster, pods: [&str; N]) -> [Option<u64>; N] {
    pods.map(|pod| estimate(cluster, pod))
}

#[test]
fn each_pod_in_a_long_backlog_starts_when_it_was_told() {
    for settings in [unreserved(), settings(|_| ())] {
        let mut cluster = TestCluster::new(settings).with_nodes(2, "cpu=4");
        cluster.create("a", "cpu=4; lasts 1000; on n0").create("b", "cpu=4; lasts 1500; on n1");
        cluster.create_many(8, "p", "cpu=4; lasts 2000").run(200);
        let names: Vec<_> = (0..8).map(|number| format!("p{number}")).collect();
        let told: Vec<_> = names.iter().map(|name| estimate(&cluster, name).unwrap()).collect();
        assert_eq!(told, [1000, 1500, 3000, 3500, 5000, 5500, 7000, 7500]);
        cluster.run(8000);
        assert_eq!(names.iter().map(|name| cluster.server.starts[name.as_str()]).collect::<Vec<_>>(), told);
    }
}

#[test]
fn a_gang_is_told_when_its_last_member_has_room() {
    let mut cluster = TestCluster::new(unreserved()).with_nodes(3, "cpu=4");
    cluster
        .create("a", "cpu=4; lasts 1000; on n0")
        .create("b", "cpu=4; lasts 2000; on n1")
        .create("c", "cpu=4; on n2");
    cluster.create_many(3, "g", "cpu=2; gang g 3; lasts 500").run(1);
    cluster.create_many(2, "h", "cpu=4; gang h 2").create_many(3, "never", "cpu=4; gang never 3").run(200);
    let told = estimates(&cluster, ["g0", "g2", "h0", "h1", "never0"]);
    assert_eq!(told, [Some(2000), Some(2000), Some(2500), Some(2500), None]);
}

#[test]
fn only_the_nodes_and_the_domain_that_would_do_are_counted_on() {
    let mut cluster = TestCluster::new(unreserved());
    for (name, rack, ends) in [("n0", "x", 1000), ("n1", "y", 2000), ("n2", "y", 3000), ("n3", "x", 4000)] {
        cluster.node(node(name, "cpu=4").label("rack", rack));
        cluster.create(&format!("on-{name}"), &format!("cpu=4; lasts {ends}; on {name}"));
    }
    cluster
        .create_many(2, "g", "cpu=4; gang g 2 rack")
        .create("picky", "cpu=4; only n3")
        .create("plain", "cpu=4")
        .run(200);
    assert_eq!(estimates(&cluster, ["g0", "picky", "plain"]), [Some(3000), Some(4000), Some(1000)]);
}

#[test]
fn pods_under_a_limit_are_told_when_it_has_room() {
    let mut settings = queues(&["a: max cpu=2"]);
    settings.reservations.enabled = false;
    let mut cluster = TestCluster::new(settings).with_nodes(1, "cpu=64");
    cluster
        .create("old", "cpu=2; queue a; lasts 1000; on n0")
        .create_many(2, "p", "cpu=2; queue a; lasts 500")
        .run(200);
    assert!(cluster.why("p1").starts_with("QuotaExceeded"));
    assert_eq!(estimates(&cluster, ["p0", "p1"]), [Some(1000), Some(1500)]);
}

#[test]
fn nothing_is_promised_behind_a_pod_of_unknown_length_or_one_that_overstays() {
    let mut cluster = TestCluster::new(unreserved()).with_nodes(1, "cpu=4");
    cluster.create("old", "cpu=4; declares 1000; on n0").create("p0", "cpu=4").create("p1", "cpu=4").run(200);
    assert_eq!(estimates(&cluster, ["p0", "p1"]), [Some(1000), None]);
    cluster.run(1000);
    assert_eq!(estimates(&cluster, ["p0", "p1"]), [None, None]);
    assert_eq!(cluster.deadline.filter(|due| *due < cluster.now + std::time::Duration::from_hours(1)), None);
}

#[test]
fn an_estimate_follows_the_backlog_but_a_small_shift_is_not_announced() {
    let mut cluster = TestCluster::new(unreserved()).with_nodes(1, "cpu=4");
    cluster.create("old", "cpu=4; lasts 10000; on n0").create("p", "cpu=4; lasts 10").run(200);
    cluster.create("brief", "cpu=4; priority 5; never-preempts; lasts 100").run(200);
    assert_eq!(estimate(&cluster, "p"), Some(10_000));
    cluster.create("long", "cpu=4; priority 5; never-preempts; lasts 5000").run(200);
    assert_eq!(estimate(&cluster, "p"), Some(15_100));
}

#[test]
fn the_queue_that_will_be_furthest_below_its_share_is_taken_to_go_first() {
    let mut settings = queues(&["a: weight 1; reclaimable false", "b: weight 1; reclaimable false"]);
    settings.reservations.enabled = false;
    let mut cluster = TestCluster::new(settings).with_nodes(2, "cpu=4");
    cluster
        .create("long", "cpu=4; queue a; lasts 9000; on n0")
        .create("short", "cpu=4; queue b; lasts 1000; on n1");
    cluster.create("a0", "cpu=4; queue a; lasts 1000").run(1);
    cluster.create_many(3, "b", "cpu=4; queue b; lasts 1000").run(200);
    let names = ["a0", "b0", "b1", "b2"];
    let told = estimates(&cluster, names);
    cluster.run(9000);
    assert_eq!(told, names.map(|name| Some(cluster.server.starts[name])));
    assert_eq!(told[0], Some(4000));
}

#[test]
fn work_behind_a_holder_in_a_strict_queue_is_not_told_that_it_goes_first() {
    let mut settings = queues(&["a: strict"]);
    settings.reservations = ReservationSettings::default();
    let mut cluster = TestCluster::new(settings).with_nodes(2, "cpu=4");
    cluster.create("x", "cpu=4; queue a; lasts 5000; on n0").create("y", "cpu=4; queue a; lasts 500; on n1");
    cluster.create("front", "cpu=4; queue a; only n0; lasts 100").run(1);
    cluster.create("small", "cpu=1; queue a; only n1").run(200);
    assert_eq!((cluster.reservations(), estimates(&cluster, ["front", "small"])), (1, [Some(5000); 2]));
}

#[test]
fn work_that_gets_no_estimate_still_takes_its_room_from_those_behind() {
    let mut cluster = TestCluster::new(unreserved()).with_nodes(1, "cpu=4");
    cluster.create("old", "cpu=4; lasts 1000; on n0").create("picky", "cpu=4; avoids db; lasts 700").run(1);
    cluster.create("plain", "cpu=4").run(200);
    assert_eq!(estimates(&cluster, ["picky", "plain"]), [None, Some(1700)]);
}
