//! Run times that are learnt or that a queue gives, and the orders that go by age and by cost.

use std::time::SystemTime;

use crate::harness::{TestCluster, queues};

/// A pod's estimated start in seconds, and whether that is learnt.
fn estimate(cluster: &TestCluster, pod: &str) -> Option<(u64, bool)> {
    let report = cluster.last_report(pod);
    let start = report.estimated_start?.duration_since(SystemTime::UNIX_EPOCH).unwrap();
    Some((start.as_secs(), report.is_estimate_learnt))
}

/// One CPU, on which three runs of the job `fast` have taken 100 seconds each, and three of `slow` 1,000. It is now
/// the 3,300th second.
fn with_history(tree: &[&str]) -> TestCluster {
    let mut cluster = TestCluster::new(queues(tree)).with_nodes(1, "cpu=1");
    cluster.create_many(3, "f", "cpu=1; job fast-#; runs 100").create_many(
        3,
        "s",
        "cpu=1; job slow-#; runs 1000",
    );
    assert_eq!(cluster.run(3300).affected(), "f0 f1 f2 s0 s1 s2");
    cluster
}

#[test]
fn waiting_work_has_a_learnt_estimate_by_its_owner_with_nothing_declared() {
    let mut cluster = with_history(&[]);
    cluster
        .create("a", "cpu=1; job slow-7")
        .create("b", "cpu=1; job fast-7")
        .create("c", "cpu=1; job fast-8");
    cluster.run(70);
    let [(second, is_learnt), (third, _)] = ["b", "c"].map(|pod| estimate(&cluster, pod).unwrap());
    assert!(is_learnt && (4000..=4300).contains(&second), "{second}");
    assert!((4100..=4400).contains(&third), "{third}");
}

#[test]
fn an_estimate_from_declared_run_times_is_not_marked_as_learnt() {
    let mut cluster = with_history(&[]);
    cluster
        .create("a", "cpu=1; lasts 500")
        .create("b", "cpu=1; lasts 200")
        .create("c", "cpu=1")
        .create("d", "cpu=1");
    cluster.run(70);
    assert_eq!(estimate(&cluster, "b"), Some((3800, false)));
    assert_eq!(estimate(&cluster, "c"), Some((4000, false)));
    assert!(estimate(&cluster, "d").is_some_and(|(start, is_learnt)| is_learnt && start > 4000));
}

#[test]
fn nothing_is_learnt_from_victims_or_services_or_too_few_runs() {
    for (count, past) in [(3, "service web; runs 100"), (3, "priority -1"), (2, "runs 100")] {
        let mut cluster = TestCluster::new(queues(&[])).with_nodes(1, "cpu=3");
        cluster.create_many(count, "past", &format!("cpu=1; {past}")).run(200);
        cluster.create_many(2, "p", "cpu=3").run(200);
        assert_eq!((cluster.running().count(), estimate(&cluster, "p1")), (1, None), "{past}");
    }
}

#[test]
fn a_queues_max_runtime_stands_for_pods_that_declare_none() {
    let mut cluster = TestCluster::new(queues(&["a: max-runtime 300", "b"])).with_nodes(1, "cpu=4");
    cluster.create("old", "cpu=2; queue b; lasts 1000; on n0").create("big", "cpu=4; queue b").run(40);
    cluster.create("own", "cpu=1; queue a; declares 2000").create("web", "cpu=1; queue a; service web");
    cluster.create("silent", "cpu=1; queue a");
    assert_eq!(cluster.run(1000).timeline(), "40s: silent -> n0; 1000s: evict silent; 1005s: big -> n0");
}

#[test]
fn under_fifo_a_job_is_as_old_as_itself() {
    let mut cluster = TestCluster::new(queues(&["a: fifo"])).with_nodes(1, "cpu=3");
    cluster
        .create("notebook", "cpu=1; queue a; on n0")
        .create("first", "cpu=2; queue a; job early; runs 20")
        .run(1);
    cluster.create_many(2, "g", "cpu=1; queue a; gang g 2; runs 5").run(1);
    cluster.create("sweep", "cpu=2; queue a; runs 5").run(1);
    cluster.create("second", "cpu=2; queue a; job early; runs 5");
    assert_eq!(cluster.run(40).binds(), "second g0 g1 sweep");
}

#[test]
fn an_evicted_job_keeps_its_place_in_line() {
    for (tree, job) in
        [(&[][..], "cpu=1"), (&["default: fifo"], "cpu=1"), (&["default: fifo"], "cpu=1; gang g 1")]
    {
        let mut cluster = TestCluster::new(queues(tree)).with_nodes(1, "cpu=1");
        cluster.create("train", &format!("{job}; job train")).run(5);
        cluster.create("later", "cpu=1").run(5);
        assert_eq!(
            cluster.create("high", "cpu=1; priority 1; runs 10").run(8).actions(),
            "evict train, high -> n0"
        );
        assert_eq!(
            cluster.create("again", &format!("{job}; job train")).run(20).binds(),
            "again",
            "{tree:?}"
        );
    }
}

#[test]
fn response_ratio_takes_what_has_waited_longest_for_its_size_and_run_time() {
    let mut cluster = TestCluster::new(queues(&["default: response-ratio"])).with_nodes(1, "cpu=4");
    cluster.create("old", "cpu=4; lasts 100; on n0").create("long", "cpu=3; lasts 4000").run(10);
    cluster.create("wide", "cpu=4; lasts 100").run(10);
    cluster.create("short", "cpu=3; lasts 20").create("low", "cpu=3; lasts 1; priority -1");
    assert_eq!(cluster.run(5000).binds(), "short wide long low");
}

#[test]
fn response_ratio_goes_by_learnt_run_times() {
    let mut cluster = with_history(&["default: response-ratio"]);
    cluster.create("now", "cpu=1; runs 100").settle();
    cluster.create("slow", "cpu=1; job slow-9; runs 1").run(10);
    assert_eq!(cluster.create("fast", "cpu=1; job fast-9; runs 1").run(200).binds(), "fast slow");
}

#[test]
fn under_response_ratio_long_work_gets_its_turn_even_with_no_reservations() {
    let mut settings = queues(&["default: response-ratio"]);
    settings.reservations.enabled = false;
    let mut cluster = TestCluster::new(settings).with_nodes(1, "cpu=1");
    cluster.create("first", "cpu=1; lasts 10; on n0").create("long", "cpu=1; lasts 160");
    for number in 0..30 {
        cluster.create(&format!("short{number}"), "cpu=1; lasts 10").run(10);
    }
    assert!(cluster.server.starts.get("long").is_some_and(|start| (100..250).contains(start)));
}

#[test]
fn under_response_ratio_an_overdue_holder_goes_before_cheaper_holders() {
    let mut cluster = TestCluster::new(queues(&["default: response-ratio"])).with_nodes(2, "cpu=4");
    cluster.create_many(3, "past", "cpu=1; runs 10").run(10);
    cluster
        .create("late", "cpu=4; lasts 5000; on n0")
        .create("early", "cpu=4; declares 9000; runs 1000; on n1");
    cluster.create("costly", "cpu=4; lasts 4000").run(1);
    assert_eq!(cluster.create("cheap", "cpu=4; lasts 10").run(1100).binds(), "costly");
}
