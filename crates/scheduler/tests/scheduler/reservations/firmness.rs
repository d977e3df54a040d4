//! With no `after`, a hold first only steers, and grows firmer by the cluster's own run times.

use std::time::{Duration, UNIX_EPOCH};

use bayplan_framework::testing::pod;

use crate::harness::{TestCluster, queues};

/// Two nodes of four CPUs, on which eight pods have run for `typical` seconds each.
fn with_history(typical: u64) -> TestCluster {
    let mut cluster = TestCluster::new(queues(&[])).with_nodes(2, "cpu=4");
    cluster.create_many(8, "past", &format!("cpu=1; runs {typical}")).run(typical);
    cluster
}

#[test]
fn other_work_goes_elsewhere_if_it_can_and_else_takes_the_room() {
    let mut cluster = TestCluster::new(queues(&[])).with_nodes(2, "cpu=4");
    cluster
        .create("one", "cpu=1; on n0")
        .create_many(2, "two", "cpu=1; on n1")
        .create("big", "cpu=4")
        .run(40);
    assert!(cluster.why("big").ends_with("where it will have room first."), "{}", cluster.why("big"));
    assert_eq!(cluster.create_many(3, "p", "cpu=1").run(1).timeline(), "40s: p0 -> n1, p1 -> n1, p2 -> n0");
}

#[test]
fn lower_priorities_are_kept_out_from_the_first() {
    let mut cluster = with_history(100);
    cluster.create_many(2, "old", "cpu=2; runs 5000; on n#");
    cluster.create_many(2, "top", "cpu=4; gang top 2; priority 1; never-preempts").run(20);
    assert_eq!(cluster.create("low", "cpu=1").run(5000).timeline(), "5100s: top0 -> n0, top1 -> n1");
}

#[test]
fn a_hold_grows_firm_after_two_typical_runs_at_any_pace() {
    for typical in [10, 600, 36_000] {
        let mut cluster = with_history(typical);
        cluster.create_many(2, "old", "cpu=2; on n#").create_many(2, "big", "cpu=4; gang big 2");
        let long = format!("cpu=1; declares {}", 1000 * typical);
        cluster.run(2 * typical - 1);
        assert_eq!(cluster.create("early", &long).run(2).affected(), "early", "{typical}");
        assert_eq!(cluster.create("late", &long).run(typical).affected(), "", "{typical}");
        assert!(cluster.why("late").contains("is held for gang default/big"), "{}", cluster.why("late"));
    }
}

#[test]
fn a_hold_is_firm_at_once_where_declared_run_times_let_others_backfill() {
    let mut cluster = TestCluster::new(queues(&[])).with_nodes(1, "cpu=4");
    cluster.create("old", "cpu=2; lasts 500; on n0").create("big", "cpu=4").run(40);
    cluster.create("long", "cpu=1; lasts 900").create("short", "cpu=1; lasts 100");
    assert_eq!(cluster.run(500).timeline(), "40s: short -> n0; 500s: big -> n0");
}

#[test]
fn work_that_should_end_in_time_uses_the_room_and_is_never_evicted_for_it() {
    let mut cluster = with_history(100);
    cluster
        .create_many(2, "old", "cpu=2; runs 1000; on n#")
        .create_many(2, "big", "cpu=4; gang big 2")
        .run(400);
    assert_eq!(cluster.create("slow", "cpu=1; runs 3000").run(1).affected(), "slow");
    assert_eq!(cluster.run(3100).affected(), "big0 big1");
    assert_eq!(cluster.server.starts["big0"], 3500);
}

#[test]
fn backfill_by_learnt_run_times_cannot_put_the_holder_off_for_ever() {
    let mut cluster = with_history(100);
    cluster.create_many(8, "first", "cpu=1; runs 1#0").settle();
    cluster.create_many(2, "big", "cpu=4; gang big 2").run(1);
    // Each is as long as those before it, and some are always waiting.
    for number in 0..400 {
        cluster.create(&format!("small{number}"), &format!("cpu=1; runs {}", 50 + number * 37 % 200));
    }
    cluster.run(4000);
    assert!(cluster.server.starts.contains_key("big0"), "{}", cluster.why("big0"));
    assert!(cluster.waiting().count() > 100);
}

#[test]
fn a_hold_that_waits_for_a_service_only_ever_steers() {
    let mut cluster = with_history(10);
    cluster.create_many(2, "web", "cpu=2; service web; on n#").create("big", "cpu=4").run(300);
    assert_eq!(cluster.create_many(4, "p", "cpu=1; declares 9000").run(1).affected(), "p0 p1 p2 p3");
}

#[test]
fn a_job_is_better_to_wait_for_than_a_service() {
    let mut cluster = TestCluster::new(queues(&[])).with_nodes(2, "cpu=4");
    cluster.create("web", "cpu=1; service web; on n0").create_many(3, "job", "cpu=1; on n1");
    cluster.create("big", "cpu=4").run(40);
    assert_eq!(cluster.held_nodes(), ["n1"]);
}

#[test]
fn a_gang_that_has_lost_a_node_holds_room_for_the_replacement_at_once() {
    let mut cluster = TestCluster::new(queues(&[])).with_nodes(3, "cpu=4");
    cluster.create_many(2, "g", "cpu=4; gang g 2; on n#").create_many(4, "old", "cpu=1; runs 1#; on n2");
    cluster.create_many(9, "small", "cpu=1").run(5);
    cluster.remove_node("n0").delete("g0").create("again", "cpu=4; gang g 2");
    assert_eq!(cluster.run(20).timeline(), "13s: again -> n2");
}

#[test]
fn a_pod_that_never_ends_does_not_keep_the_held_room_idle() {
    let mut cluster = with_history(100);
    // Nothing like it has ended, in its queue or of its size.
    cluster.pod(pod("notebook", "cpu=500m").namespace("other").on("n0"));
    cluster.create_many(2, "big", "cpu=4; gang big 2").run(5000);
    assert_eq!(cluster.create_many(70, "p", "cpu=1; runs 100").run(1001).affected().split(' ').count(), 70);
    assert_eq!(cluster.delete("notebook").run(1).affected(), "big0 big1");
}

#[test]
fn short_pods_with_no_devices_do_not_set_the_pace_for_work_with_them() {
    let mut cluster = TestCluster::new(queues(&[])).with_nodes(1, "cpu=4, example.com/gpu=4");
    cluster.create_many(4, "quick", "cpu=1; runs 1").create("old", "example.com/gpu=1; on n0").run(5);
    cluster.create("big", "example.com/gpu=4").run(3000);
    assert_eq!(cluster.create("next", "example.com/gpu=1; declares 90000").run(1).affected(), "next");
}

#[test]
fn holders_that_wait_for_one_model_leave_work_on_another_its_hold() {
    let mut cluster = TestCluster::new(queues(&[]));
    for number in 0..4 {
        cluster.model_node(&format!("a{number}"), "a", "cpu=4");
    }
    cluster.model_node("h", "h", "cpu=4").create_many(4, "weeks", "cpu=4; lasts 900000; on a#");
    cluster
        .create_many(5, "next", "cpu=4; selects a")
        .create_many(4, "old", "cpu=1; lasts 1#0; on h")
        .run(40);
    cluster.create("big", "cpu=4; selects h").run(40);
    cluster.create_many(20, "small", "cpu=1; selects h; lasts 500").run(100);
    assert_eq!((cluster.server.starts.get("big"), cluster.reservations() <= 5), (Some(&130), true));
}

#[test]
fn a_long_job_does_not_hide_a_short_one_of_its_shape_from_backfill() {
    let mut cluster = TestCluster::new(queues(&[])).with_nodes(1, "cpu=6");
    cluster
        .create_many(3, "f", "cpu=1; job fast-#; runs 10")
        .create_many(3, "s", "cpu=1; job slow-#; runs 9000")
        .run(9000);
    // It has waited from the first second, which is more than two typical runs. `old` should end within 3,000.
    cluster.run(1000);
    cluster.pod(
        pod("old", "cpu=5").on("n0").edit(|pod| pod.started = Some(UNIX_EPOCH + Duration::from_secs(2000))),
    );
    cluster.pod(pod("big", "cpu=6")).run(40);
    cluster.create("a", "cpu=1; job slow-5").create("b", "cpu=1; job fast-5; runs 10");
    assert_eq!(cluster.run(1).affected(), "b");
}
