//! Who holds room, and where.

use std::num::NonZeroUsize;

use super::{TestCluster, half_held, held, queues, settings};

/// When `big` starts, on a node whose four pods end at staggered times, with small pods always waiting.
fn start_among_small_pods(is_enabled: bool, members: usize, big: &str) -> Option<u64> {
    let mut cluster =
        TestCluster::new(settings(|reservations| reservations.enabled = is_enabled)).with_nodes(1, "cpu=4");
    cluster.create_many(4, "first", "cpu=1; runs 1#0; on n0").create_many(members, "big", big).run(1);
    cluster.create_many(60, "small", "cpu=1; runs 100").run(1200);
    cluster.server.starts.get("big0").copied()
}

#[test]
fn small_pods_do_not_starve_a_large_one_or_a_gang() {
    for (members, big) in [(1, "cpu=4"), (4, "cpu=1; gang big 4")] {
        assert_eq!(start_among_small_pods(true, members, big), Some(130));
        assert_eq!(start_among_small_pods(false, members, big), None);
    }
}

#[test]
fn nothing_is_held_before_the_work_has_waited() {
    let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(1, "cpu=4");
    cluster.create("old", "cpu=2; on n0").create("big", "cpu=4").run(29);
    assert_eq!(cluster.create("early", "cpu=1").run(2).timeline(), "29s: early -> n0");
    assert_eq!(cluster.create("late", "cpu=1").run(60).timeline(), "");
    assert!(cluster.why("big").ends_with("Room is held for it as it frees up."), "{}", cluster.why("big"));
    assert_eq!(held(&cluster), 1);
}

#[test]
fn room_is_held_where_it_comes_soonest() {
    let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(3, "cpu=4");
    cluster
        .create("silent", "cpu=2; on n0")
        .create("soon", "cpu=3; lasts 200; on n1")
        .create("late", "cpu=2; lasts 900; on n2");
    cluster.create("big", "cpu=4").run(40);
    assert_eq!(
        cluster.create_many(3, "p", "cpu=1; only n#").run(200).timeline(),
        "40s: p0 -> n0, p2 -> n2; 200s: big -> n1"
    );
}

#[test]
fn a_holder_takes_room_that_comes_elsewhere() {
    let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(2, "cpu=4");
    cluster
        .create("said", "cpu=2; lasts 500; on n0")
        .create("silent", "cpu=4; runs 100; on n1")
        .create("big", "cpu=4")
        .run(40);
    assert_eq!(cluster.create("small", "cpu=1").run(100).timeline(), "100s: big -> n1, small -> n0");
}

#[test]
fn work_that_can_never_fit_holds_nothing() {
    for (members, work) in [
        (1, "cpu=5; queue a"),
        (1, "cpu=4; queue a; only n1"),
        (1, "cpu=4; queue tight"),
        (3, "cpu=4; queue a; gang g 3"),
        (2, "cpu=2; queue tight; gang g 2"),
    ] {
        let mut cluster = TestCluster::new(queues(&["a", "tight: max cpu=3"])).with_nodes(2, "cpu=4");
        cluster
            .create_many(2, "old", "cpu=1; queue a; on n#")
            .create("agent", "cpu=1; queue a; agent; on n1");
        cluster.create_many(members, "big", work).run(100);
        assert_eq!((cluster.reservations(), held(&cluster)), (0, 0), "{work}");
    }
}

#[test]
fn a_hold_yields_to_higher_priority_and_goes_on() {
    let mut cluster = half_held("runs 100", settings(|_| ()));
    assert_eq!(
        cluster.create("high", "cpu=2; runs 20; priority 1; never-preempts").run(10).timeline(),
        "40s: high -> n0"
    );
    assert_eq!(cluster.create("small", "cpu=1").run(60).timeline(), "100s: big -> n0");
}

#[test]
fn a_preemption_that_is_under_way_only_puts_a_hold_off() {
    for high in ["cpu=3; runs 100; priority 9", "cpu=3; runs 100; priority 9; gang g 1"] {
        let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(1, "cpu=4");
        cluster.create("old", "cpu=2; on n0").create("big", "cpu=4").run(28);
        assert_eq!(cluster.create("high", high).run(20).timeline(), "28s: evict old; 33s: high -> n0");
        assert_eq!(cluster.create("small", "cpu=1").run(100).timeline(), "133s: big -> n0", "{high}");
    }
}

#[test]
fn a_nodes_own_pod_takes_no_notice_of_a_hold() {
    assert_eq!(
        half_held("", settings(|_| ())).create("agent", "cpu=1; agent").run(10).timeline(),
        "40s: agent -> n0"
    );
}

#[test]
fn a_hold_beyond_an_entitlement_yields_to_work_within_one() {
    let mut cluster =
        TestCluster::new(queues(&["a: guaranteed cpu=2", "b: guaranteed cpu=1"])).with_nodes(1, "cpu=4");
    cluster.create("old", "cpu=2; queue a; on n0").create("big", "cpu=4; queue a").run(40);
    assert_eq!(cluster.create_many(2, "b", "cpu=1; queue b").run(60).timeline(), "40s: b0 -> n0");
}

#[test]
fn no_more_hold_room_than_the_cap_and_the_next_takes_its_turn() {
    let mut cluster =
        TestCluster::new(settings(|reservations| reservations.max_holders = NonZeroUsize::new(2).unwrap()))
            .with_nodes(3, "cpu=4");
    cluster.create_many(3, "old", "cpu=2; lasts 1#0; on n#").create_many(3, "big", "cpu=4").run(40);
    assert_eq!((cluster.reservations(), held(&cluster)), (2, 4));
    assert_eq!(cluster.run(65).timeline(), "100s: big0 -> n0");
    assert_eq!(cluster.reservations(), 2);
    assert_eq!(cluster.run(60).timeline(), "110s: big1 -> n1; 120s: big2 -> n2");
    assert_eq!((cluster.reservations(), held(&cluster)), (0, 0));
}

#[test]
fn no_more_is_held_than_the_percentage() {
    for (percent, holders) in [(20, 0), (50, 2), (100, 3)] {
        let mut cluster = TestCluster::new(settings(|reservations| reservations.max_percent = percent))
            .with_nodes(4, "cpu=4");
        cluster.create_many(4, "old", "cpu=2; on n#").create_many(3, "big", "cpu=4").run(40);
        assert_eq!(cluster.reservations(), holders, "{percent}%");
    }
}

#[test]
fn work_that_a_limit_holds_keeps_its_part_of_that_and_no_node() {
    let mut cluster = TestCluster::new(queues(&["a: max cpu=4", "b"])).with_nodes(1, "cpu=8");
    cluster.create("old", "cpu=2; queue a; runs 100; on n0").create("big", "cpu=4; queue a").run(40);
    cluster.create("small", "cpu=1; queue a").create("other", "cpu=6; queue b; runs 10");
    assert_eq!(cluster.run(5).timeline(), "40s: other -> n0");
    assert!(cluster.why("small").contains("4 held for other work"), "{}", cluster.why("small"));
    assert_eq!(cluster.run(100).timeline(), "100s: big -> n0");
}

#[test]
fn two_holders_under_one_limit_do_not_wait_for_each_other() {
    let mut cluster = TestCluster::new(queues(&["a: max cpu=4"])).with_nodes(1, "cpu=16");
    cluster.create("old", "cpu=2; queue a; runs 100; on n0").create_many(2, "big", "cpu=3; queue a; runs 50");
    assert_eq!(cluster.run(200).timeline(), "100s: big0 -> n0; 150s: big1 -> n0");
}

#[test]
fn held_room_repels_pods_that_avoid_the_holder_and_draws_none() {
    let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(1, "cpu=8");
    cluster.create("old", "cpu=1; avoids x; runs 100; on n0").create("x", "cpu=1; app x").run(40);
    cluster.create("foe", "cpu=1; avoids x").create("friend", "cpu=1; joins x");
    assert_eq!(cluster.run(100).timeline(), "100s: x -> n0, friend -> n0");
}

#[test]
fn a_gang_holds_room_though_its_largest_member_could_take_anothers_only_node() {
    for pinned in ["n0", "n1"] {
        let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(2, "cpu=2");
        cluster.create_many(2, "old", "cpu=2; lasts 100; on n#").create("worker", "cpu=2; gang g 2");
        cluster.create("launcher", &format!("cpu=1; gang g 2; only {pinned}")).run(40);
        assert_eq!(cluster.reservations(), 1, "{pinned}");
    }
}
