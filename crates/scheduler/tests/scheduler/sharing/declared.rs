//! Queues that objects of the cluster declare.

use bayplan_scheduler::{DeclaredQueue, DeclaredShares};

use super::*;

#[test]
fn a_pod_waits_for_its_queue_to_be_declared_and_open() {
    let mut site = Site::of("cpu=9", queues(&[]));
    assert_eq!(
        site.declare("org", None, "max cpu=2").many(3, &job("p", "cpu=1").queue("team.a")).settle(),
        ""
    );
    assert_eq!(site.declare("team.a", Some("org"), "closed").settle(), "");
    assert_eq!(site.states(), "org=Active org.team_dot_a=Stopped");
    assert_eq!(site.declare("team.a", Some("org"), "").settle(), "p0 p1");
    assert_eq!(site.declare("org", None, "closed").settle(), "");
    assert!(site.why("p2").contains("is closed"), "{}", site.why("p2"));
    assert_eq!(site.declare("org", Some("root"), "").settle(), "p2");
}

#[test]
fn a_queue_that_moves_or_is_deleted_leaves_its_pods_charged() {
    let mut site = Site::of("cpu=9", queues(&["other"]));
    site.declare("q", None, "").declare("org", None, "").submit(job("old", "cpu=1").queue("q")).settle();
    site.declare("q", Some("org"), "").submit(job("new", "cpu=1").queue("q")).settle();
    assert_eq!([site.home("old"), site.home("new")], ["root.q", "root.org.q"]);
    assert_eq!(site.set_declared("q", None).submit(job("late", "cpu=1").queue("q")).settle(), "");
    assert_eq!(site.states(), "org=Active org.q=Draining other=Active q=Draining");
}

#[test]
fn a_configured_queue_wins_over_a_declared_one() {
    let mut site = Site::of("cpu=9", queues(&["q: max cpu=1"]));
    assert_eq!(site.declare("q", None, "max cpu=9").many(2, &job("p", "cpu=1").queue("q")).settle(), "p0");
}

#[test]
fn a_loop_or_a_missing_parent_is_a_warning_and_harms_no_other_queue() {
    let mut site = Site::of("cpu=9", queues(&[]));
    site.declare("a", Some("b"), "")
        .declare("b", Some("a"), "")
        .declare("c", Some("gone"), "")
        .declare("d", None, "");
    assert_eq!(site.submit(job("a", "cpu=1").queue("a")).submit(job("d", "cpu=1").queue("d")).settle(), "d");
    let [a, _, c] = &site.stage.warnings[..] else { panic!("{:?}", site.stage.warnings) };
    assert!(a.starts_with("the queue \"a\" takes no pods: its parents form a loop"), "{a}");
    assert!(c.contains("its parent \"gone\" does not exist"), "{c}");

    assert_eq!(site.declare("b", None, "").settle(), "a");
    assert_eq!((site.stage.warnings.len(), site.stage.scheduler.stats().warnings), (3, 1));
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
        let mut site = Site::of("cpu=10", settings);
        site.set_declared("a", Some(a)).declare("b", None, "weight 1");
        site.submit(job("a", "cpu=20").queue("a")).submit(job("b", "cpu=20").queue("b")).settle();
        assert_eq!(site.entitled("cpu"), entitled);
    }
}

#[test]
fn usage_is_published_at_the_start_and_then_at_most_once_a_second_as_it_changes() {
    let mut site = Site::of("cpu=9", queues(&[]));
    site.declare("org", None, "").declare("q", Some("org"), "").declare("idle", None, "").settle();
    assert_eq!(std::mem::take(&mut site.stage.published), ["idle: nothing", "org: nothing", "q: nothing"]);
    site.submit(job("a", "cpu=1").queue("q")).settle();
    site.submit(job("b", "cpu=2").queue("q")).settle();
    assert_eq!(site.stage.published, [""; 0]);
    site.wait(1).wait(5).settle();
    assert_eq!(std::mem::take(&mut site.stage.published), ["org: cpu=3, pods=2", "q: cpu=3, pods=2"]);
    site.end("a").end("b").wait(1).settle();
    assert_eq!(site.stage.published, ["org: nothing", "q: nothing"]);
}

#[test]
fn a_declared_queue_fills_in_what_the_settings_leave_out() {
    let mut site = Site::of("cpu=9", queues(&["q: namespaces default"]));
    assert_eq!(site.declare("q", None, "max cpu=1").many(2, &job("p", "cpu=1").queue("q")).settle(), "p0");
    assert_eq!(site.declare("q", None, "closed").settle(), "");
}

#[test]
fn an_obstacle_stops_the_waiting_pods_in_and_below_a_queue_and_lifts_no_limit() {
    let mut site = Site::of("cpu=9", queues(&[]));
    site.declare("org", None, "max cpu=2").declare("q", Some("org"), "").declare("other", None, "");
    assert_eq!(site.submit(job("old", "cpu=1").queue("q")).settle(), "old");
    let mut org = DeclaredQueue::default();
    (org.settings.max, org.obstacle) = ("cpu=2".parse().unwrap(), Some("too odd".into()));
    org.warnings = vec!["a little odd".into()];
    site.set_declared("org", Some(org)).many(2, &job("p", "cpu=1").queue("q"));
    assert_eq!(site.submit(job("free", "cpu=1").queue("other")).settle(), "free");
    assert_eq!([site.why("p0"), site.home("old")], ["Unsupported: too odd", "root.org.q"]);
    site.stage.warnings.sort();
    assert_eq!(site.stage.warnings, ["a little odd", "too odd"]);
    assert_eq!(site.declare("org", None, "max cpu=2").settle(), "p0");
}
