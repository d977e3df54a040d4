//! Who holds room, and where.

use std::num::NonZeroUsize;

use super::{Yard, half_held, held, queues, settings};

/// When `big` starts, on a node whose four pods end at staggered times, with small pods always waiting.
fn start_among_small_pods(is_enabled: bool, members: usize, big: &str) -> Option<u64> {
    let mut yard = Yard::new(1, "cpu=4", settings(|own| own.enabled = is_enabled));
    yard.pods(4, "first", "cpu=1; runs 1#0; on n0").pods(members, "big", big).run(1);
    yard.pods(60, "small", "cpu=1; runs 100").run(1200);
    yard.starts.get("big0").copied()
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
    let mut yard = Yard::new(1, "cpu=4", settings(|_| ()));
    yard.pod("old", "cpu=2; on n0").pod("big", "cpu=4").run(29);
    assert_eq!(yard.pod("early", "cpu=1").run(2), "29s: early -> n0");
    assert_eq!(yard.pod("late", "cpu=1").run(60), "");
    assert!(yard.why("big").ends_with("Room is held for it as it frees up."), "{}", yard.why("big"));
    assert_eq!(held(&yard), 1);
}

#[test]
fn room_is_held_where_it_comes_soonest() {
    let mut yard = Yard::new(3, "cpu=4", settings(|_| ()));
    yard.pod("silent", "cpu=2; on n0")
        .pod("soon", "cpu=3; lasts 200; on n1")
        .pod("late", "cpu=2; lasts 900; on n2");
    yard.pod("big", "cpu=4").run(40);
    assert_eq!(yard.pods(3, "p", "cpu=1; only n#").run(200), "40s: p0 -> n0, p2 -> n2; 200s: big -> n1");
}

#[test]
fn a_holder_takes_room_that_comes_elsewhere() {
    let mut yard = Yard::new(2, "cpu=4", settings(|_| ()));
    yard.pod("said", "cpu=2; lasts 500; on n0")
        .pod("silent", "cpu=4; runs 100; on n1")
        .pod("big", "cpu=4")
        .run(40);
    assert_eq!(yard.pod("small", "cpu=1").run(100), "100s: big -> n1, small -> n0");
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
        let mut yard = Yard::new(2, "cpu=4", queues(&["a", "tight: max cpu=3"]));
        yard.pods(2, "old", "cpu=1; queue a; on n#").pod("agent", "cpu=1; queue a; agent; on n1");
        yard.pods(members, "big", work).run(100);
        assert_eq!((yard.holders(), held(&yard)), (0, 0), "{work}");
    }
}

#[test]
fn a_hold_yields_to_higher_priority_and_goes_on() {
    let mut yard = half_held("runs 100", settings(|_| ()));
    assert_eq!(yard.pod("high", "cpu=2; runs 20; priority 1; meek").run(10), "40s: high -> n0");
    assert_eq!(yard.pod("small", "cpu=1").run(60), "100s: big -> n0");
}

#[test]
fn a_preemption_that_is_under_way_only_puts_a_hold_off() {
    for high in ["cpu=3; runs 100; priority 9", "cpu=3; runs 100; priority 9; gang g 1"] {
        let mut yard = Yard::new(1, "cpu=4", settings(|_| ()));
        yard.pod("old", "cpu=2; on n0").pod("big", "cpu=4").run(28);
        assert_eq!(yard.pod("high", high).run(20), "28s: evict old; 33s: high -> n0");
        assert_eq!(yard.pod("small", "cpu=1").run(100), "133s: big -> n0", "{high}");
    }
}

#[test]
fn a_nodes_own_pod_takes_no_notice_of_a_hold() {
    assert_eq!(half_held("", settings(|_| ())).pod("agent", "cpu=1; agent").run(10), "40s: agent -> n0");
}

#[test]
fn a_hold_beyond_an_entitlement_yields_to_work_within_one() {
    let mut yard = Yard::new(1, "cpu=4", queues(&["a: guaranteed cpu=2", "b: guaranteed cpu=1"]));
    yard.pod("old", "cpu=2; queue a; on n0").pod("big", "cpu=4; queue a").run(40);
    assert_eq!(yard.pods(2, "b", "cpu=1; queue b").run(60), "40s: b0 -> n0");
}

#[test]
fn no_more_hold_room_than_the_cap_and_the_next_takes_its_turn() {
    let mut yard = Yard::new(3, "cpu=4", settings(|own| own.max_holders = NonZeroUsize::new(2).unwrap()));
    yard.pods(3, "old", "cpu=2; lasts 1#0; on n#").pods(3, "big", "cpu=4").run(40);
    assert_eq!((yard.holders(), held(&yard)), (2, 4));
    assert_eq!(yard.run(65), "100s: big0 -> n0");
    assert_eq!(yard.holders(), 2);
    assert_eq!(yard.run(60), "110s: big1 -> n1; 120s: big2 -> n2");
    assert_eq!((yard.holders(), held(&yard)), (0, 0));
}

#[test]
fn no_more_is_held_than_the_percentage() {
    for (percent, holders) in [(20, 0), (50, 2), (100, 3)] {
        let mut yard = Yard::new(4, "cpu=4", settings(|own| own.max_percent = percent));
        yard.pods(4, "old", "cpu=2; on n#").pods(3, "big", "cpu=4").run(40);
        assert_eq!(yard.holders(), holders, "{percent}%");
    }
}

#[test]
fn work_that_a_limit_holds_keeps_its_part_of_that_and_no_node() {
    let mut yard = Yard::new(1, "cpu=8", queues(&["a: max cpu=4", "b"]));
    yard.pod("old", "cpu=2; queue a; runs 100; on n0").pod("big", "cpu=4; queue a").run(40);
    yard.pod("small", "cpu=1; queue a").pod("other", "cpu=6; queue b; runs 10");
    assert_eq!(yard.run(5), "40s: other -> n0");
    assert!(yard.why("small").contains("4 held for other work"), "{}", yard.why("small"));
    assert_eq!(yard.run(100), "100s: big -> n0");
}

#[test]
fn two_holders_under_one_limit_do_not_wait_for_each_other() {
    let mut yard = Yard::new(1, "cpu=16", queues(&["a: max cpu=4"]));
    yard.pod("old", "cpu=2; queue a; runs 100; on n0").pods(2, "big", "cpu=3; queue a; runs 50");
    assert_eq!(yard.run(200), "100s: big0 -> n0; 150s: big1 -> n0");
}

#[test]
fn held_room_repels_pods_that_avoid_the_holder_and_draws_none() {
    let mut yard = Yard::new(1, "cpu=8", settings(|_| ()));
    yard.pod("old", "cpu=1; avoids x; runs 100; on n0").pod("x", "cpu=1; app x").run(40);
    yard.pod("foe", "cpu=1; avoids x").pod("friend", "cpu=1; joins x");
    assert_eq!(yard.run(100), "100s: x -> n0, friend -> n0");
}

#[test]
fn a_gang_holds_room_though_its_largest_member_could_take_anothers_only_node() {
    for pinned in ["n0", "n1"] {
        let mut yard = Yard::new(2, "cpu=2", settings(|_| ()));
        yard.pods(2, "old", "cpu=2; lasts 100; on n#").pod("worker", "cpu=2; gang g 2");
        yard.pod("launcher", &format!("cpu=1; gang g 2; only {pinned}")).run(40);
        assert_eq!(yard.holders(), 1, "{pinned}");
    }
}
