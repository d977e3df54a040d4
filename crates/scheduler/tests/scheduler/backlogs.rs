//! An event costs attempts for what it changes, and none for the rest of a deep backlog.

use std::time::Duration;

use bayplan_framework::testing::node;

use crate::harness::{TestCluster, queues};

const BACKLOG: usize = 300;

/// With no reservations, whose holders look again at every change.
fn cluster(tree: &[&str]) -> TestCluster {
    let mut settings = queues(tree);
    settings.reservations.enabled = false;
    TestCluster::new(settings)
}

/// Creates pods `w0`, `w1` and so on, no two of which are alike.
fn backlog(cluster: &mut TestCluster, cpu: u32, clauses: &str) {
    cluster.create_many(BACKLOG, "w", &format!("cpu={cpu}, memory=1#Ki; {clauses}"));
    assert_eq!(cluster.run(60).affected(), "");
}

/// What starts or is evicted after `change`, and how many attempts that takes.
fn cost(
    cluster: &mut TestCluster,
    change: impl FnOnce(&mut TestCluster) -> &mut TestCluster,
) -> (String, u64) {
    let before = cluster.attempts();
    (change(cluster).run(60).affected(), cluster.attempts() - before)
}

#[test]
fn a_node_that_joins_is_offered_only_until_it_is_full() {
    let mut cluster = cluster(&["a"]).with_nodes(1, "cpu=2, memory=1Gi");
    cluster.create("old", "cpu=2; queue a; on n0");
    backlog(&mut cluster, 2, "queue a");
    assert_eq!(cost(&mut cluster, |cluster| cluster.add_nodes(1, "cpu=5, memory=1Gi")), ("w0 w1".into(), 2));
}

#[test]
fn room_on_a_node_that_is_closed_to_the_backlog_costs_nothing_until_it_opens() {
    let mut cluster = cluster(&["a"]).with_nodes(2, "cpu=2, memory=1Gi");
    cluster.create_many(2, "old", "cpu=2; queue a; on n#");
    backlog(&mut cluster, 2, "queue a");
    assert_eq!(cost(&mut cluster, |cluster| cluster.cordon("n0").delete("old0")), (String::new(), 0));
    assert_eq!(cost(&mut cluster, |cluster| cluster.taint("n1").delete("old1")), (String::new(), 0));
    assert_eq!(cost(&mut cluster, |cluster| cluster.node(node("n1", "cpu=2, memory=1Gi"))), ("w0".into(), 1));
}

#[test]
fn room_under_a_limit_goes_to_the_first_pod_that_fits_and_the_rest_keep_their_reason() {
    let mut cluster = cluster(&["a: max cpu=4"]).with_nodes(1, "cpu=64, memory=1Gi");
    cluster.create_many(4, "old", "cpu=1; queue a; on n0");
    backlog(&mut cluster, 2, "queue a");
    assert_eq!(cluster.create("small", "cpu=1; queue a").run(1).affected(), "");
    assert_eq!(cluster.reasons("w0 w299 small"), "QuotaExceeded");
    assert_eq!(cost(&mut cluster, |cluster| cluster.delete("old0")), ("small".into(), 1));
    assert_eq!(cost(&mut cluster, |cluster| cluster.delete("old1 old2")), ("w0".into(), 1));
    assert_eq!(cluster.create("like", "cpu=2, memory=11Ki; queue a").run(1).affected(), "");
    assert_eq!(cluster.reasons("w1 like"), "QuotaExceeded");
}

#[test]
fn every_pod_of_a_backlog_that_is_counted_in_slices_is_told() {
    let mut cluster = cluster(&["a: max cpu=1500"]).with_nodes(1, "cpu=1");
    cluster.create("old", "cpu=1; queue a; on n0").create_many(2500, "w", "cpu=1; queue a").run(60);
    let reasons: Vec<_> = (0..2500).map(|number| cluster.reasons(&format!("w{number}"))).collect();
    let count = |reason: &str| reasons.iter().filter(|given| *given == reason).count();
    assert_eq!((count("Unschedulable"), count("QuotaExceeded")), (1499, 1001));
}

#[test]
fn like_gangs_are_tried_only_until_one_fails() {
    for tree in ["a", "a: max cpu=2"] {
        let mut cluster = cluster(&[tree]).with_nodes(2, "cpu=1");
        cluster.create_many(2, "old", "cpu=1; queue a; on n#");
        for gang in 0..BACKLOG {
            cluster.create_many(2, &format!("g{gang}-"), &format!("cpu=1; queue a; gang g{gang} 2"));
        }
        assert_eq!(cluster.run(60).affected(), "");
        assert_eq!(cost(&mut cluster, |cluster| cluster.delete("old0")), (String::new(), 0), "{tree}");
        let (started, attempts) = cost(&mut cluster, |cluster| cluster.delete("old1"));
        assert_eq!((&*started, attempts <= 2), ("g0-0 g0-1", true), "{tree}: {attempts}");
    }
}

#[test]
fn a_gang_counts_the_nodes_that_join_until_they_are_enough() {
    let mut cluster = cluster(&["a"]).with_nodes(4, "cpu=1");
    cluster
        .create_many(4, "old", "cpu=1; queue a; on n#")
        .create_many(3, "g", "cpu=1; queue a; gang g 3")
        .run(60);
    assert_eq!(cost(&mut cluster, |cluster| cluster.add_nodes(2, "cpu=1")), (String::new(), 0));
    assert_eq!(cost(&mut cluster, |cluster| cluster.add_nodes(1, "cpu=1")), ("g0 g1 g2".into(), 1));
}

#[test]
fn a_lower_priority_that_is_too_small_to_help_wakes_nobody() {
    let mut cluster = cluster(&["a"]).with_nodes(1, "cpu=5, memory=1Gi");
    cluster.create("low", "cpu=1; queue a; on n0").create_many(
        4,
        "high",
        "cpu=1; priority 9; queue a; on n0",
    );
    backlog(&mut cluster, 3, "priority 5; queue a");
    assert_eq!(cost(&mut cluster, |cluster| cluster.delete("high0")), (String::new(), 0));
    assert_eq!(cluster.delete("high1").run(60).affected(), "evict:low w0");
}

#[test]
fn idle_room_under_a_firm_hold_is_offered_only_to_pods_that_are_short_enough() {
    let mut settings = queues(&["a"]);
    (settings.reservations.after, settings.reservations.max_holders) =
        (Some(Duration::from_secs(1)), 1.try_into().unwrap());
    let mut cluster = TestCluster::new(settings).with_nodes(1, "cpu=4, memory=1Gi");
    cluster
        .create_many(4, "old", "cpu=1; queue a; declares 5000; on n0")
        .create("large", "cpu=4; queue a")
        .run(10);
    backlog(&mut cluster, 1, "queue a; declares 9000");
    cluster.create("short", "cpu=1; queue a; declares 100").run(10);
    let (started, attempts) = cost(&mut cluster, |cluster| cluster.delete("old0 old1"));
    assert_eq!((&*started, attempts <= 4), ("short", true), "{attempts}");
}

#[test]
fn a_pod_that_lacks_only_room_is_tried_less_and_less_often() {
    let mut cluster = TestCluster::default().with_nodes(1, "cpu=1");
    cluster.edit_settings(|settings| settings.reservations.enabled = false);
    cluster.create("old", "cpu=1; on n0").create("waiting", "cpu=1").run(1);
    let before = cluster.attempts();
    cluster.run(24 * 3600);
    // After 5, 20, 80, 320 and 1,280 minutes.
    assert_eq!(cluster.attempts() - before, 5);
}

#[test]
fn a_queue_that_is_below_its_share_only_by_scattered_room_is_woken_once_another_is_above() {
    let mut cluster = cluster(&["a: weight 1", "b: weight 1"]).with_nodes(100, "cpu=5, memory=1Gi");
    for number in 0..100 {
        cluster.create(
            &format!("old{number}"),
            &format!("cpu=4; queue {}; on n{number}", ["a", "b"][number % 2]),
        );
    }
    backlog(&mut cluster, 4, "queue a");
    assert!(
        cluster.why("w0").contains("within the entitlement of queue root.b to cpu."),
        "{}",
        cluster.why("w0")
    );
    let (affected, attempts) = cost(&mut cluster, |cluster| cluster.delete("old0"));
    assert_eq!((&*affected, attempts <= 2), ("w0", true), "{attempts}");

    cluster
        .create_many(30, "more", "cpu=1; queue b; on n#")
        .delete("old2")
        .create("b", "cpu=4; queue b; on n2");
    assert!(cluster.run(2).affected().contains("evict:"));
}

/// Seven unlike pods of queue `a` wait on one node, and are owed room once `ending` has gone.
fn with_waiters(capacity: &str, running: &[(&str, &str)], waiting: &str) -> TestCluster {
    let mut settings = queues(&["a: weight 1", "b: weight 1", "c: weight 1; reclaimable false"]);
    (settings.reservations.after, settings.reservations.max_holders) =
        (Some(Duration::from_secs(5)), 1.try_into().unwrap());
    settings.reservations.enabled = running.iter().any(|(name, _)| *name == "holder");
    let mut cluster = TestCluster::new(settings).with_nodes(1, capacity);
    for (name, clauses) in running {
        cluster.create(name, clauses);
    }
    cluster.run(40);
    assert_eq!(cluster.create_many(7, "w", waiting).run(60).affected(), "");
    cluster
}

#[test]
fn a_waiter_that_asks_for_no_gpu_hides_none_that_do() {
    let rival = "cpu=1, gpu=2; queue b; on n0";
    let running = [
        ("ending", "cpu=100m, gpu=2; queue a; on n0"),
        ("a", "cpu=3; queue a; on n0"),
        ("c", "cpu=23900m; queue c; on n0"),
        ("b0", rival),
        ("b1", rival),
        ("b2", rival),
    ];
    let mut cluster = with_waiters("cpu=30, gpu=8", &running, "cpu=100#m, gpu=4; queue a");
    cluster.create("plain", "cpu=1050m; queue a").run(60);
    assert!(cluster.delete("ending").run(60).affected().contains("evict:b"));
}

#[test]
fn a_waiter_is_woken_to_reclaim_cpu_beside_gpus_that_it_gets_from_a_hold_or_by_priority() {
    let (rival, low) =
        ("cpu=2500m; priority 10; queue b; on n0", "cpu=100m, gpu=4; queue c; declares 72000; on n0");
    for other in [("holder", "cpu=100m, gpu=8; priority 10; queue c"), ("c1", low)] {
        let is_held = other.0 == "holder";
        let first =
            if is_held { "cpu=100m, gpu=4; priority 10; queue c; declares 72000; on n0" } else { low };
        let ending = ("ending", "cpu=2; priority 10; queue a; on n0");
        let running =
            [ending, ("c0", first), other, ("b0", rival), ("b1", rival), ("b2", rival), ("b3", rival)];
        let mut cluster =
            with_waiters("cpu=12200m, gpu=8", &running, "cpu=499#m, gpu=4; priority 10; queue a");
        assert!(cluster.delete("ending").run(60).affected().contains("evict:b"), "{}", other.0);
    }
}

#[test]
fn gangs_that_could_borrow_are_tried_only_for_room_that_is_there_for_them() {
    let mut settings = queues(&["a"]);
    (settings.reservations.after, settings.reservations.max_holders) =
        (Some(Duration::from_secs(1)), 1.try_into().unwrap());
    let mut cluster = TestCluster::new(settings).with_nodes(8, "cpu=1");
    cluster.create_many(8, "old", "cpu=1; queue a; declares 5000; on n#");
    cluster.create_many(8, "large", "cpu=1; queue a; gang large 8").run(10);
    cluster.delete("old0 old1").run(10);
    // Their run times tell them apart, and only the last would end in time.
    for gang in 0..60 {
        cluster.create_many(
            2,
            &format!("g{gang}-"),
            &format!("cpu=1; queue a; gang g{gang} 2; declares {}", 9000 + gang),
        );
    }
    cluster.create_many(3, "short", "cpu=1; queue a; gang short 3; declares 100").run(30);
    let (started, attempts) = cost(&mut cluster, |cluster| cluster.delete("old2"));
    assert_eq!((&*started, attempts <= 4), ("short0 short1 short2", true), "{attempts}");
}

#[test]
fn of_many_unlike_gangs_the_first_gets_the_room_and_few_others_are_tried() {
    let names: Vec<_> = (0..30).map(|number| format!("q{number:02}")).collect();
    let mut cluster =
        cluster(&names.iter().map(String::as_str).collect::<Vec<_>>()).with_nodes(2, "cpu=2, memory=1Gi");
    cluster.create_many(2, "old", "cpu=2; queue q00; on n#");
    for (gang, queue) in names.iter().enumerate() {
        let clauses = format!("cpu=2, memory={}Ki; queue {queue}; gang g{gang} 2", gang + 1);
        cluster.create_many(2, &format!("g{gang}-"), &clauses).run(1);
    }
    cluster.run(60);
    assert_eq!(cost(&mut cluster, |cluster| cluster.delete("old0 old1")), ("g0-0 g0-1".into(), 1));
    assert_eq!(cost(&mut cluster, |cluster| cluster.delete("g0-0 g0-1")), ("g1-0 g1-1".into(), 1));
}

#[test]
fn on_many_nodes_one_holder_is_tried_for_the_room_of_one() {
    let mut cluster = TestCluster::new(queues(&["a"])).with_nodes(300, "cpu=1");
    cluster.create_many(300, "old", "cpu=1; queue a; on n#").create_many(4, "w", "cpu=1; queue a").run(40);
    assert_eq!(cluster.reservations(), 4);
    let node = (0..300).find(|node| !cluster.held_nodes().contains(&format!("n{node}").into())).unwrap();
    let before = cluster.attempts();
    assert_eq!(cluster.delete(&format!("old{node}")).run(0).affected(), "w0");
    assert_eq!(cluster.attempts() - before, 1);
}

/// A hundred full nodes, on all but the last of which the pods of two queues are mixed. Only `over` has more than its guarantee.
fn with_one_node_to_reclaim() -> TestCluster {
    let tree = ["owed: guaranteed cpu=8", "within: guaranteed cpu=100", "over: guaranteed cpu=50"];
    let mut cluster = cluster(&tree).with_nodes(100, "cpu=2");
    cluster.create_many(99, "within", "cpu=1; queue within; on n#").create_many(
        100,
        "over",
        "cpu=1; queue over; on n#",
    );
    cluster.create("last", "cpu=1; queue over; on n99").run(1);
    cluster
}

#[test]
fn among_many_nodes_reclaim_finds_the_one_that_the_shares_allow() {
    let mut cluster = with_one_node_to_reclaim();
    cluster.create("w", "cpu=2; queue owed").run(5);
    assert_eq!((cluster.victims(), &*cluster.node_of("w")), ("last over99".into(), "n99"));
    cluster.create("next", "cpu=2; queue owed").run(5);
    assert!(
        cluster.why("next").contains("within the entitlement of queue root.within to cpu."),
        "{}",
        cluster.why("next")
    );
}

#[test]
fn like_jobs_whose_reclaim_has_failed_all_say_why_and_go_on_once_it_can_succeed() {
    let mut cluster = with_one_node_to_reclaim();
    cluster.create_many(6, "w", "cpu=2; queue owed; declares 1#000").run(30);
    assert_eq!(cluster.victims(), "last over99");
    assert!(
        ["w1", "w5"]
            .iter()
            .all(|pod| cluster.why(pod).contains("within the entitlement of queue root.within"))
    );
    assert_eq!(cluster.delete("within7").run(30).affected(), "evict:over7 w1");
}

#[test]
fn a_pod_finds_the_few_victims_that_other_queues_leave_it_among_many_nodes() {
    let mut cluster = cluster(&["a: guaranteed cpu=3", "b: guaranteed cpu=300"]).with_nodes(300, "cpu=1");
    cluster.create_many(300, "b", "cpu=1; queue b; on n#").delete("b10 b150 b290");
    for (node, priority) in [(10, 2), (150, 1), (290, 3)] {
        cluster.create(&format!("a{node}"), &format!("cpu=1; queue a; priority {priority}; on n{node}"));
    }
    assert_eq!(cluster.create("w", "cpu=1; queue a; priority 9").run(5).affected(), "evict:a150 w");
}

#[test]
fn the_missing_members_of_a_running_gang_go_before_many_older_gangs() {
    let mut cluster = cluster(&["a"]).with_nodes(4, "cpu=1, memory=1Gi");
    cluster.create_many(2, "old", "cpu=1; queue a; on n#");
    for gang in 0..30 {
        let clauses = format!("cpu=1, memory={}Ki; queue a; gang g{gang} 2", gang + 1);
        cluster.create_many(2, &format!("g{gang}-"), &clauses);
    }
    for node in ["n2", "n3"] {
        cluster.create(&format!("runs-{node}"), &format!("cpu=1; queue a; gang u 4; on {node}"));
    }
    cluster.run(10);
    assert_eq!(cluster.create_many(2, "u", "cpu=1; queue a; gang u 4").run(10).affected(), "");
    assert_eq!(cluster.delete("old0 old1").run(1).affected(), "u0 u1");
}
