//! A hold never outlives its purpose.

use bayplan_framework::testing::node;
use bayplan_scheduler::Event;

use super::{TestCluster, half_held, held, settings};

#[test]
fn a_hold_does_not_lapse_while_a_job_is_merely_still_running() {
    let mut cluster = half_held("runs 200000", settings(|_| ()));
    assert_eq!(cluster.create("small", "cpu=1").run(200_000).timeline(), "200000s: big -> n0");
}

#[test]
fn a_hold_that_waits_for_a_service_lapses_and_backs_off() {
    let mut cluster = half_held("service web", settings(|_| ()));
    assert_eq!(cluster.create("small", "cpu=1; runs 10").run(600).timeline(), "630s: small -> n0");
    // It rests for twenty minutes, holds for twenty, and rests for forty.
    for (second, holders) in [(1829, 0), (1830, 1), (3029, 1), (3030, 0), (5429, 0), (5430, 1)] {
        cluster.run(second - cluster.second());
        assert_eq!(cluster.reservations(), holders, "at {second}s");
    }
}

#[test]
fn a_hold_with_a_start_in_sight_does_not_lapse() {
    let mut cluster = half_held("lasts 5000", settings(|_| ()));
    assert_eq!(cluster.create("small", "cpu=1").run(6000).timeline(), "5000s: big -> n0");
}

#[test]
fn a_hold_outlasts_a_pod_that_ends_a_little_late() {
    let mut cluster = half_held("declares 5000; runs 5030", settings(|_| ()));
    cluster.create("small", "cpu=1").run(4970);
    assert_eq!(cluster.node(node("tiny", "cpu=100m")).run(100).timeline(), "5030s: big -> n0");
}

#[test]
fn each_pod_that_ends_renews_the_hold() {
    let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(1, "cpu=3");
    cluster
        .create("a", "cpu=1; service a; runs 500; on n0")
        .create("b", "cpu=1; service b; runs 1000; on n0")
        .create("c", "cpu=1; service c; runs 1500; on n0");
    cluster.create("big", "cpu=3").run(40);
    assert_eq!(cluster.create("small", "cpu=1").run(2000).timeline(), "1500s: big -> n0");
}

#[test]
fn it_ends_with_its_holder() {
    let mut cluster = half_held("", settings(|_| ()));
    assert_eq!(cluster.create("small", "cpu=1").run(10).timeline(), "");
    assert_eq!(cluster.delete("big").run(10).timeline(), "50s: small -> n0");
    assert_eq!((cluster.reservations(), held(&cluster)), (0, 0));
}

#[test]
fn it_ends_when_a_gang_loses_a_member_that_it_needs() {
    let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(2, "cpu=4");
    cluster.create("old", "cpu=2; on n0").create_many(2, "g", "cpu=4; gang g 2").run(40);
    assert_eq!(cluster.create("small", "cpu=4").run(5).timeline(), "");
    assert_eq!(cluster.delete("g1").run(10).timeline(), "45s: small -> n1");
}

#[test]
fn it_moves_when_its_node_is_lost_or_cordoned() {
    for is_lost in [true, false] {
        let mut cluster = half_held("lasts 100", settings(|_| ()));
        cluster.node(node("n1", "cpu=4")).create("other", "cpu=3; lasts 200; on n1").run(10);
        if is_lost { cluster.send(Event::NodeGone("n0".into())) } else { cluster.cordon("n0") }.run(10);
        assert_eq!(held(&cluster), 1);
        assert_eq!(cluster.create("small", "cpu=1").run(200).timeline(), "240s: big -> n1");
    }
}

#[test]
fn a_gang_that_no_longer_fits_the_cluster_gives_up_every_node() {
    let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(2, "cpu=4");
    cluster.create("old", "cpu=2; on n0").create_many(2, "g", "cpu=4; gang g 2").run(40);
    assert_eq!(cluster.create("small", "cpu=1").run(10).timeline(), "");
    assert_eq!(cluster.send(Event::NodeGone("n0".into())).run(10).timeline(), "50s: small -> n1");
}

#[test]
fn it_ends_when_new_settings_leave_no_place_for_it() {
    for new in [
        settings(|reservations| reservations.enabled = false),
        settings(|reservations| reservations.max_percent = 50),
    ] {
        let mut cluster = half_held("", settings(|_| ()));
        assert_eq!(cluster.create("small", "cpu=1").reload(settings(|_| ())).run(10).timeline(), "");
        assert_eq!(cluster.reload(new).run(10).timeline(), "50s: small -> n0");
        assert_eq!(held(&cluster), 0);
    }
}

#[test]
fn all_that_a_gang_has_held_on_one_node_is_offered_when_it_goes() {
    let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(2, "cpu=4");
    cluster.create("old", "cpu=4; on n1").create_many(3, "gang", "cpu=2; gang gang 3").run(60);
    assert_eq!(cluster.create("small", "cpu=2").run(10).binds(), "");
    assert_eq!(cluster.delete("gang0 gang1 gang2").run(1).binds(), "small");
}

#[test]
fn a_senior_that_reserves_after_its_junior_takes_the_room_at_once() {
    let mut cluster = TestCluster::new(super::queues(&["a: max cpu=3"])).with_nodes(1, "cpu=8");
    cluster.create("old", "cpu=2; queue a; on n0").create("senior", "cpu=1; queue a; gated wait").run(1);
    cluster.create("junior", "cpu=2; queue a").run(60);
    cluster.edit_pod("senior", |pod| pod.spec(|spec| spec.gates.clear()));
    assert_eq!(cluster.run(60).binds(), "senior");
}

#[test]
fn work_whose_turn_comes_first_reserves_no_room_that_a_senior_holds() {
    let tree = ["a: weight 1; reclaimable false", "b: weight 1"];
    let mut cluster = TestCluster::new(super::queues(&tree)).with_nodes(1, "cpu=4");
    cluster.create("old", "cpu=4; queue a; on n0").create("senior", "cpu=4; queue a").run(1);
    cluster.create("junior", "cpu=4; queue b").run(60);
    for _ in 0..3 {
        cluster.send(Event::Recheck).run(10);
        assert_eq!(cluster.reservations(), 1);
    }
    let mut reports = cluster.output.reports.iter().filter(|report| report.pod.name == "junior");
    assert!(reports.all(|report| !report.message.contains("Room is held for it")));
}
