//! Held room is lent, and taken back.

use std::num::NonZeroUsize;

use super::{TestCluster, estimate, half_held, queues, settings};

#[test]
fn only_work_that_will_end_in_time_borrows() {
    let mut cluster = half_held("lasts 300", settings(|_| ()));
    cluster
        .create("long", "cpu=1; lasts 261")
        .create("silent", "cpu=1; runs 5")
        .create("short", "cpu=1; lasts 260");
    assert_eq!(cluster.run(300).timeline(), "40s: short -> n0; 300s: big -> n0");
}

#[test]
fn a_gang_borrows_as_a_whole() {
    let mut cluster = half_held("lasts 300", settings(|_| ()));
    assert_eq!(
        cluster.create_many(2, "g", "cpu=1; gang g 2; lasts 60").run(300).timeline(),
        "40s: g0 -> n0, g1 -> n0; 300s: big -> n0"
    );
}

#[test]
fn waiting_work_borrows_room_as_it_frees_up() {
    let mut cluster = half_held("lasts 300", settings(|_| ()));
    let timeline = cluster.create_many(3, "p", "cpu=2; lasts 100").run(300).timeline();
    assert_eq!(timeline, "40s: p0 -> n0; 140s: p1 -> n0; 300s: big -> n0");
}

#[test]
fn every_borrower_has_room_that_a_hold_moves_onto_as_it_frees_up() {
    let mut cluster = TestCluster::new(settings(|reservations| reservations.max_holders = NonZeroUsize::MIN))
        .with_nodes(2, "cpu=8, memory=8Gi");
    cluster
        .create_many(2, "far", "cpu=4; on n0")
        .create_many(2, "brief", "cpu=2; on n1")
        .create("near", "cpu=4; on n1");
    cluster.create("big", "cpu=8").run(50);
    assert_eq!(
        cluster
            .create("a", "cpu=2, memory=1Mi; eager")
            .create("b", "cpu=2, memory=2Mi; eager")
            .run(50)
            .timeline(),
        ""
    );
    assert_eq!(cluster.delete("brief0").delete("brief1").run(100).timeline(), "100s: a -> n1, b -> n1");
}

#[test]
fn nothing_is_lent_by_time_without_a_start_or_with_backfill_off() {
    assert_eq!(half_held("", settings(|_| ())).create("short", "cpu=1; lasts 1").run(100).timeline(), "");
    let mut cluster = half_held("lasts 300", settings(|reservations| reservations.backfill = false));
    assert_eq!(
        cluster.create("short", "cpu=1; lasts 1").create("eager", "cpu=1; eager").run(100).timeline(),
        ""
    );
}

#[test]
fn a_held_part_of_a_limit_is_lent_too() {
    let mut cluster = TestCluster::new(queues(&["a: max cpu=4"])).with_nodes(1, "cpu=8");
    cluster.create("old", "cpu=2; queue a; lasts 300; on n0").create("big", "cpu=4; queue a").run(40);
    cluster.create("first", "cpu=2; queue a; lasts 100").run(1);
    let timeline = cluster
        .create("long", "cpu=2; queue a")
        .create("short", "cpu=2; queue a; lasts 100")
        .run(300)
        .timeline();
    assert_eq!(timeline, "140s: short -> n0; 300s: big -> n0");
}

#[test]
fn an_eager_borrower_goes_only_once_that_lets_the_holder_start() {
    let mut cluster = half_held("runs 200", settings(|_| ()));
    cluster.server.recreates_victims = true;
    assert_eq!(
        cluster.create("eager", "cpu=2; eager").run(600).timeline(),
        "40s: eager -> n0; 200s: evict eager; 205s: big -> n0"
    );
    assert_eq!(
        cluster.why_evicted("eager"),
        "recall: Preempted by pod default/big, for which the room that it borrowed was held"
    );
}

#[test]
fn a_borrower_that_overstays_is_evicted() {
    let mut cluster = half_held("lasts 300", settings(|_| ()));
    assert_eq!(
        cluster.create("liar", "cpu=2; declares 60").run(600).timeline(),
        "40s: liar -> n0; 300s: evict liar; 305s: big -> n0"
    );
}

#[test]
fn a_borrower_keeps_the_time_that_it_declared_though_the_room_comes_early() {
    let mut cluster = half_held("declares 300; runs 100", settings(|_| ()));
    assert_eq!(
        cluster.create("liar", "cpu=2; declares 200").run(600).timeline(),
        "40s: liar -> n0; 240s: evict liar; 245s: big -> n0"
    );
}

#[test]
fn a_pod_that_refuses_eviction_is_not_recalled() {
    let mut cluster = half_held("lasts 300", settings(|_| ()));
    assert_eq!(cluster.create("firm", "cpu=2; declares 60; refuses").run(600).timeline(), "40s: firm -> n0");
}

#[test]
fn a_pod_that_overstays_on_its_own_room_is_left_alone() {
    let mut cluster = half_held("declares 100", settings(|_| ()));
    assert_eq!(cluster.run(600).timeline(), "");
    assert_eq!(estimate(&cluster, "big"), None);
}

#[test]
fn a_pod_that_ran_beside_the_held_room_is_no_borrower() {
    let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(2, "cpu=4");
    cluster
        .create("old0", "cpu=2; on n0")
        .create("old1", "cpu=2; on n1")
        .create("big", "cpu=4; only n0")
        .run(40);
    assert_eq!(cluster.create("eager", "cpu=2; eager").run(10).timeline(), "40s: eager -> n1");
    assert_eq!(cluster.delete("old1").run(100).timeline(), "");
}

#[test]
fn a_pod_that_overstays_is_the_first_victim_of_others_too() {
    for preemptor in ["cpu=1; priority 9", "cpu=1; priority 9; gang g 1"] {
        let mut cluster = half_held("lasts 900", settings(|_| ()));
        cluster.create("liar", "cpu=1; declares 10").run(10);
        cluster.create("honest", "cpu=1; lasts 500").run(10);
        assert_eq!(
            cluster.create("high", preemptor).run(10).timeline(),
            "60s: evict liar; 65s: high -> n0",
            "{preemptor}"
        );
    }
}

#[test]
fn a_holder_is_told_its_start_where_run_times_are_known() {
    assert_eq!(estimate(&half_held("", settings(|_| ())), "big"), None);
    let mut cluster = TestCluster::new(settings(|_| ())).with_nodes(2, "cpu=4");
    cluster.create("a", "cpu=2; lasts 300; on n0").create("b", "cpu=2; lasts 900; on n1");
    cluster.create_many(2, "g", "cpu=4; gang g 2").run(40);
    assert_eq!([estimate(&cluster, "g0"), estimate(&cluster, "g1")], [Some(900); 2]);
    cluster.delete("b").run(10);
    assert_eq!([estimate(&cluster, "g0"), estimate(&cluster, "g1")], [Some(300); 2]);
}

#[test]
fn a_gang_that_borrowed_is_recalled_with_a_member_that_did_not() {
    for (late, victims) in [("eager", "e0 e1 late"), ("declares 300", "e0 e1 late"), ("refuses", "")] {
        let mut cluster = half_held("runs 200", settings(|_| ()));
        cluster.create_many(2, "e", "cpu=1; gang e 2; eager").run(10);
        cluster.node(bayplan_framework::testing::node("n1", "cpu=1"));
        cluster.create("late", &format!("cpu=1; gang e 2; {late}")).run(600);
        assert_eq!(cluster.victims(), victims, "{late}");
        assert_eq!(cluster.server.starts.contains_key("big"), !victims.is_empty(), "{late}");
    }
}

#[test]
fn no_room_is_lent_on_a_promise_to_go_while_evictions_are_off() {
    let mut settings = settings(|_| ());
    settings.brakes.evictions = bayplan_scheduler::EvictionMode::DryRun;
    assert_eq!(
        half_held("runs 200", settings).create("eager", "cpu=2; eager").run(600).timeline(),
        "200s: big -> n0"
    );
}

#[test]
fn a_pod_of_a_spared_namespace_is_never_recalled_and_so_borrows_nothing_by_agreeing() {
    let mut sparing = settings(|_| ());
    let mut partition = bayplan_scheduler::PartitionSettings::new("default");
    partition.preemption.spared_namespaces = vec!["default".into()];
    sparing.partitions = vec![partition];
    let mut cluster = half_held("runs 200", sparing.clone());
    assert_eq!(cluster.create("eager", "cpu=2; eager").run(600).timeline(), "200s: big -> n0");

    let mut cluster = half_held("lasts 300", sparing);
    let timeline = cluster.create("late", "cpu=2; lasts 100; runs 1000").run(600).timeline();
    assert_eq!(timeline, "40s: late -> n0");
}

#[test]
fn a_holder_that_recalls_takes_no_more_of_the_borrowers_queue_than_leaves_it_its_guarantee() {
    let mut cluster = TestCluster::new(queues(&["a: guaranteed cpu=4", "b"])).with_nodes(1, "cpu=8");
    cluster.server.recreates_victims = true;
    cluster
        .create_many(2, "owed", "cpu=2; queue a; on n0")
        .create("big", "cpu=5; queue b; priority 1")
        .run(40);
    assert_eq!(cluster.create("eager", "cpu=2; queue a; eager").run(600).timeline(), "40s: eager -> n0");
}
