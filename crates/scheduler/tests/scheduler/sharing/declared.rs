//! Queues that objects of the cluster declare.

use bayplan_scheduler::{DeclaredQueue, DeclaredShares};

use super::*;

#[test]
fn a_pod_waits_for_its_queue_to_be_declared_and_open() {
    let mut cluster = TestCluster::new(queues(&[])).with_node("cpu=9");
    assert_eq!(
        cluster
            .declare_queue("org", None, "max cpu=2")
            .submit_many(3, &job("p", "cpu=1").queue("team.a"))
            .settle()
            .binds(),
        ""
    );
    assert_eq!(cluster.declare_queue("team.a", Some("org"), "closed").settle().binds(), "");
    assert_eq!(cluster.queue_states(), "org=Active org.team_dot_a=Stopped");
    assert_eq!(cluster.declare_queue("team.a", Some("org"), "").settle().binds(), "p0 p1");
    assert_eq!(cluster.declare_queue("org", None, "closed").settle().binds(), "");
    assert!(cluster.why("p2").contains("is closed"), "{}", cluster.why("p2"));
    assert_eq!(cluster.declare_queue("org", Some("root"), "").settle().binds(), "p2");
}

#[test]
fn a_queue_that_moves_or_is_deleted_leaves_its_pods_charged() {
    let mut cluster = TestCluster::new(queues(&["other"])).with_node("cpu=9");
    cluster
        .declare_queue("q", None, "")
        .declare_queue("org", None, "")
        .submit(job("old", "cpu=1").queue("q"))
        .settle();
    cluster.declare_queue("q", Some("org"), "").submit(job("new", "cpu=1").queue("q")).settle();
    assert_eq!([cluster.queue_of("old"), cluster.queue_of("new")], ["root.q", "root.org.q"]);
    assert_eq!(cluster.set_queue("q", None).submit(job("late", "cpu=1").queue("q")).settle().binds(), "");
    assert_eq!(cluster.queue_states(), "org=Active org.q=Draining other=Active q=Draining");
}

#[test]
fn a_declared_root_limits_all_queues_together() {
    let mut cluster = TestCluster::new(queues(&["a", "b"])).with_node("cpu=9");
    cluster.declare_queue("root", None, "max cpu=3");
    assert_eq!(cluster.submit(job("first", "cpu=2").queue("a")).settle().binds(), "first");
    assert_eq!(cluster.submit(job("second", "cpu=2").queue("b")).settle().binds(), "");
    assert_eq!(cluster.declare_queue("root", None, "").settle().binds(), "second");
}

#[test]
fn a_configured_queue_wins_over_a_declared_one() {
    let mut cluster = TestCluster::new(queues(&["q: max cpu=1"])).with_node("cpu=9");
    assert_eq!(
        cluster
            .declare_queue("q", None, "max cpu=9")
            .submit_many(2, &job("p", "cpu=1").queue("q"))
            .settle()
            .binds(),
        "p0"
    );
}

#[test]
fn a_loop_or_a_missing_parent_is_a_warning_and_harms_no_other_queue() {
    let mut cluster = TestCluster::new(queues(&[])).with_node("cpu=9");
    cluster
        .declare_queue("a", Some("b"), "")
        .declare_queue("b", Some("a"), "")
        .declare_queue("c", Some("gone"), "")
        .declare_queue("d", None, "");
    assert_eq!(
        cluster.submit(job("a", "cpu=1").queue("a")).submit(job("d", "cpu=1").queue("d")).settle().binds(),
        "d"
    );
    let [a, _, c] = &cluster.output.warnings[..] else { panic!("{:?}", cluster.output.warnings) };
    assert!(a.starts_with("the queue \"a\" takes no pods: its parents form a loop"), "{a}");
    assert!(c.contains("its parent \"gone\" does not exist"), "{c}");

    assert_eq!(cluster.declare_queue("b", None, "").settle().binds(), "a");
    assert_eq!((cluster.output.warnings.len(), cluster.scheduler.stats().warnings), (3, 1));
}

#[test]
fn the_settings_say_whether_weight_or_deserved_entitles() {
    for (shares, entitled) in [
        (DeclaredShares::Weight, "a=5 b=5"),
        (DeclaredShares::Either, "a=2 b=8"),
        (DeclaredShares::Deserved, "a=2"),
    ] {
        let (mut settings, mut a) = (queues(&[]), DeclaredQueue::default());
        (settings.declared_shares, a.settings.weight, a.deserved) =
            (shares, Some(1), "cpu=2".parse().unwrap());
        let mut cluster = TestCluster::new(settings).with_node("cpu=10");
        cluster.set_queue("a", Some(a)).declare_queue("b", None, "weight 1");
        cluster.submit(job("a", "cpu=20").queue("a")).submit(job("b", "cpu=20").queue("b")).settle();
        assert_eq!(cluster.entitled("cpu"), entitled);
    }
}

#[test]
fn usage_is_published_at_the_start_and_then_at_most_once_a_second_as_it_changes() {
    let mut cluster = TestCluster::new(queues(&[])).with_node("cpu=9");
    cluster
        .declare_queue("org", None, "")
        .declare_queue("q", Some("org"), "")
        .declare_queue("idle", None, "")
        .settle();
    assert_eq!(
        std::mem::take(&mut cluster.output.queue_usages),
        ["idle: nothing", "org: nothing", "q: nothing"]
    );
    cluster.submit(job("a", "cpu=1").queue("q")).settle();
    cluster.submit(job("b", "cpu=2").queue("q")).settle();
    assert_eq!(cluster.output.queue_usages, [""; 0]);
    cluster.skip(1).skip(5).settle();
    assert_eq!(std::mem::take(&mut cluster.output.queue_usages), ["org: cpu=3, pods=2", "q: cpu=3, pods=2"]);
    cluster.delete("a").delete("b").skip(1).settle();
    assert_eq!(cluster.output.queue_usages, ["org: nothing", "q: nothing"]);
}

#[test]
fn a_declared_queue_fills_in_what_the_settings_leave_out() {
    let mut cluster = TestCluster::new(queues(&["q: namespaces default"])).with_node("cpu=9");
    assert_eq!(
        cluster
            .declare_queue("q", None, "max cpu=1")
            .submit_many(2, &job("p", "cpu=1").queue("q"))
            .settle()
            .binds(),
        "p0"
    );
    assert_eq!(cluster.declare_queue("q", None, "closed").settle().binds(), "");
}

#[test]
fn an_obstacle_stops_the_waiting_pods_in_and_below_a_queue_and_lifts_no_limit() {
    let mut cluster = TestCluster::new(queues(&[])).with_node("cpu=9");
    cluster
        .declare_queue("org", None, "max cpu=2")
        .declare_queue("q", Some("org"), "")
        .declare_queue("other", None, "");
    assert_eq!(cluster.submit(job("old", "cpu=1").queue("q")).settle().binds(), "old");
    let mut org = DeclaredQueue::default();
    (org.settings.max, org.obstacle) = ("cpu=2".parse().unwrap(), Some("too odd".into()));
    org.warnings = vec!["a little odd".into()];
    cluster.set_queue("org", Some(org)).submit_many(2, &job("p", "cpu=1").queue("q"));
    assert_eq!(cluster.submit(job("free", "cpu=1").queue("other")).settle().binds(), "free");
    assert_eq!([cluster.why("p0"), cluster.queue_of("old")], ["Unsupported: too odd", "root.org.q"]);
    cluster.output.warnings.sort();
    assert_eq!(cluster.output.warnings, ["a little odd", "too odd"]);
    assert_eq!(cluster.declare_queue("org", None, "max cpu=2").settle().binds(), "p0");
}
