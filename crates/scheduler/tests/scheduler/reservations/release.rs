//! A hold never outlives its purpose.

use bayplan_framework::testing::node;
use bayplan_scheduler::Event;

use super::{Yard, half_held, held, settings};

#[test]
fn a_hold_that_makes_no_progress_lapses_and_backs_off() {
    let mut yard = half_held("", settings(|_| ()));
    assert_eq!(yard.pod("small", "cpu=1; runs 10").run(600), "630s: small -> n0");
    // It rests for twenty minutes, holds for twenty, and rests for forty.
    for (second, holders) in [(1829, 0), (1830, 1), (3029, 1), (3030, 0), (5429, 0), (5430, 1)] {
        yard.run(second - yard.second());
        assert_eq!(yard.holders(), holders, "at {second}s");
    }
}

#[test]
fn a_hold_with_a_start_in_sight_does_not_lapse() {
    let mut yard = half_held("lasts 5000", settings(|_| ()));
    assert_eq!(yard.pod("small", "cpu=1").run(6000), "5000s: big -> n0");
}

#[test]
fn a_hold_outlasts_a_pod_that_ends_a_little_late() {
    let mut yard = half_held("declares 5000; runs 5030", settings(|_| ()));
    yard.pod("small", "cpu=1").run(4970);
    assert_eq!(yard.node(node("tiny", "cpu=100m")).run(100), "5030s: big -> n0");
}

#[test]
fn each_pod_that_ends_renews_the_hold() {
    let mut yard = Yard::new(1, "cpu=3", settings(|_| ()));
    yard.pod("a", "cpu=1; runs 500; on n0")
        .pod("b", "cpu=1; runs 1000; on n0")
        .pod("c", "cpu=1; runs 1500; on n0");
    yard.pod("big", "cpu=3").run(40);
    assert_eq!(yard.pod("small", "cpu=1").run(2000), "1500s: big -> n0");
}

#[test]
fn it_ends_with_its_holder() {
    let mut yard = half_held("", settings(|_| ()));
    assert_eq!(yard.pod("small", "cpu=1").run(10), "");
    assert_eq!(yard.end("big").run(10), "50s: small -> n0");
    assert_eq!((yard.holders(), held(&yard)), (0, 0));
}

#[test]
fn it_ends_when_a_gang_loses_a_member_that_it_needs() {
    let mut yard = Yard::new(2, "cpu=4", settings(|_| ()));
    yard.pod("old", "cpu=2; on n0").pods(2, "g", "cpu=4; gang g 2").run(40);
    assert_eq!(yard.pod("small", "cpu=4").run(5), "");
    assert_eq!(yard.end("g1").run(10), "45s: small -> n1");
}

#[test]
fn it_moves_when_its_node_is_lost_or_cordoned() {
    for is_lost in [true, false] {
        let mut yard = half_held("lasts 100", settings(|_| ()));
        yard.node(node("n1", "cpu=4")).pod("other", "cpu=3; lasts 200; on n1").run(10);
        if is_lost { yard.send(Event::NodeGone("n0".into())) } else { yard.cordon("n0") }.run(10);
        assert_eq!(held(&yard), 1);
        assert_eq!(yard.pod("small", "cpu=1").run(200), "240s: big -> n1");
    }
}

#[test]
fn a_gang_that_no_longer_fits_the_cluster_gives_up_every_node() {
    let mut yard = Yard::new(2, "cpu=4", settings(|_| ()));
    yard.pod("old", "cpu=2; on n0").pods(2, "g", "cpu=4; gang g 2").run(40);
    assert_eq!(yard.pod("small", "cpu=1").run(10), "");
    assert_eq!(yard.send(Event::NodeGone("n0".into())).run(10), "50s: small -> n1");
}

#[test]
fn it_ends_when_new_settings_leave_no_place_for_it() {
    for new in [settings(|own| own.enabled = false), settings(|own| own.max_percent = 50)] {
        let mut yard = half_held("", settings(|_| ()));
        assert_eq!(yard.pod("small", "cpu=1").reload(settings(|_| ())).run(10), "");
        assert_eq!(yard.reload(new).run(10), "50s: small -> n0");
        assert_eq!(held(&yard), 0);
    }
}
