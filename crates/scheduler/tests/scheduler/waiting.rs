use bayplan_framework::model::{
    Enforcement, ObjectKey, ObjectUpdate, PodAffinityTerm, Requirement, Service, SpreadConstraint, Taint,
    TaintEffect, Toleration,
};
use bayplan_framework::testing::{HOSTNAME, PodBuilder, node, pod};
use bayplan_scheduler::Event;

use crate::harness::TestCluster;

fn avoiding(pod: PodBuilder, app: &str) -> PodBuilder {
    let selector = [Requirement::equals("app", app)].into_iter().collect();
    pod.spec(|spec| {
        spec.pod_anti_affinity.required.push(PodAffinityTerm::new(
            selector,
            vec!["default".into()],
            HOSTNAME,
        ));
    })
}

#[test]
fn each_pod_wakes_on_the_change_that_lets_it_fit() {
    let gated = pod("d", "cpu=1").spec(|spec| spec.gates.push("example.com/hold".into()));
    let mut cluster = TestCluster::default();
    cluster.node(node("n", "cpu=4").taint(Taint::new("k", "", TaintEffect::NoSchedule)));
    assert_eq!(
        cluster
            .pod(pod("a", "cpu=1"))
            .pod(pod("b", "cpu=1"))
            .pod(pod("c", "cpu=1").selects("disk", "ssd"))
            .pod(gated)
            .settle()
            .actions(),
        ""
    );
    assert_eq!(cluster.why("d"), "SchedulingGated: waiting for scheduling gates: [example.com/hold]");
    assert_eq!(
        cluster.why("a"),
        "Unschedulable: 0/1 nodes are available: 1 node(s) had untolerated taint(s). \
         preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
    );
    let stats = cluster.scheduler.stats();
    assert_eq!((stats.active, stats.backoff, stats.unschedulable, stats.gated), (0, 0, 3, 1));

    assert_eq!(
        cluster
            .pod(pod("a", "cpu=1").spec(|spec| spec.tolerations.push(Toleration::default())))
            .settle()
            .actions(),
        "a -> n"
    );
    assert_eq!(cluster.node(node("n", "cpu=4")).settle().actions(), "b -> n");
    assert_eq!(cluster.node(node("n", "cpu=4").label("disk", "ssd")).settle().actions(), "c -> n");
    assert_eq!(cluster.pod(pod("d", "cpu=1")).settle().actions(), "d -> n");
}

#[test]
fn an_irrelevant_change_re_evaluates_none_of_ten_thousand_waiting_pods() {
    let mut cluster = TestCluster::default();
    cluster
        .node(node("n", "cpu=4"))
        .pod(pod("small", "cpu=1").on("n"))
        .pod(pod("large", "cpu=3").on("n").label("app", "db"));
    for i in 0..10_000 {
        let sized = |cpu| pod(&format!("p{i}"), &format!("cpu={cpu}m"));
        cluster.pod(match i % 3 {
            0 => sized(2000 + i / 10),
            1 => sized(0).selects("rack", &i.to_string()),
            _ => avoiding(sized(0), "db"),
        });
    }
    assert_eq!(cluster.settle().actions(), "");
    let (attempts, reports) = (cluster.attempts(), cluster.output.reports.len());
    assert_eq!((cluster.scheduler.stats().unschedulable, reports), (10_000, 10_000));

    cluster.node(node("n", "cpu=4")).node(node("n", "cpu=4").label("color", "red")).delete("small");
    cluster.pod(pod("other", "cpu=1").on("n")).pod(pod("other", "cpu=1").on("n").label("app", "web"));
    cluster.send(Event::Object(ObjectUpdate::set(ObjectKey::new("default", "web"), Service::default())));
    cluster.pod(pod("p0", "cpu=2000m").edit(|pod| pod.generation = 2));
    assert_eq!(
        (cluster.settle().actions().as_str(), cluster.attempts(), cluster.output.reports.len()),
        ("", attempts, reports)
    );

    assert_eq!(
        cluster.node(node("n", "cpu=4").label("color", "red").label("rack", "7")).settle().actions(),
        "p7 -> n"
    );
    assert_eq!(cluster.attempts(), attempts + 1);
}

#[test]
fn equivalent_pods_cost_one_attempt_though_each_has_labels_of_its_own() {
    let member = |i: usize| {
        avoiding(pod(&format!("db-{i:04}"), "cpu=1").label("app", "db").label("index", &i.to_string()), "db")
    };
    let mut cluster = TestCluster::default();
    (0..1000).for_each(|i| _ = cluster.pod(member(i)));
    assert_eq!(
        (
            cluster.node(node("n", "cpu=4")).settle().actions().as_str(),
            cluster.attempts(),
            cluster.output.reports.len()
        ),
        ("db-0000 -> n", 2, 999)
    );
    assert_eq!((cluster.pod(member(1000)).settle().actions().as_str(), cluster.attempts()), ("", 2));
    assert_eq!(cluster.why("db-1000"), cluster.why("db-0001"));
    assert_eq!(
        (cluster.delete("db-0000").settle().actions().as_str(), cluster.attempts()),
        ("db-0001 -> n", 4)
    );
}

#[test]
fn pods_of_one_shape_are_not_equivalent_where_a_selector_tells_them_apart() {
    let mut cluster = TestCluster::default();
    cluster.node(node("n", "cpu=4")).pod(avoiding(pod("guard", "cpu=1").on("n"), "web"));
    assert_eq!(
        cluster
            .pod(pod("a", "cpu=1").label("app", "web"))
            .pod(pod("b", "cpu=1").label("app", "db"))
            .settle()
            .actions(),
        "b -> n"
    );

    let mut cluster = TestCluster::default();
    let mut even = SpreadConstraint::new(
        HOSTNAME,
        1,
        Enforcement::DoNotSchedule,
        [Requirement::equals("app", "web")].into_iter().collect(),
    );
    even.min_domains = 2;
    let spread = |name, app| pod(name, "cpu=1").label("app", app).spec(|spec| spec.spread.push(even.clone()));
    assert_eq!(
        cluster
            .node(node("n", "cpu=4"))
            .pod(spread("a", "web"))
            .pod(spread("b", "web"))
            .pod(spread("c", "db"))
            .settle()
            .actions(),
        "a -> n, c -> n"
    );
}

#[test]
fn a_new_pod_never_gets_a_stale_message_and_equivalent_pods_are_updated_at_a_limited_rate() {
    let mut cluster = TestCluster::default();
    (0..500).for_each(|i| _ = cluster.pod(pod(&format!("p{i}"), "cpu=9")));
    cluster.node(node("a", "cpu=4")).settle();
    cluster.node(node("b", "cpu=4")).pod(pod("late", "cpu=9")).settle();
    assert!(cluster.why("late").contains("0/2 nodes") && cluster.why("p0").contains("0/1 nodes"));
    assert_eq!(cluster.output.reports.len(), 501);
    cluster.skip(5).settle();
    assert_eq!((cluster.why("p0"), cluster.output.reports.len()), (cluster.why("late"), 1001));
}

#[test]
fn unschedulable_pods_are_retried_every_five_minutes() {
    let mut cluster = TestCluster::default();
    cluster.node(node("n", "cpu=1")).pod(pod("p", "cpu=2")).pod(pod("q", "cpu=2")).settle();
    cluster.skip(299).settle();
    assert_eq!(cluster.attempts(), 1);
    cluster.skip(1).settle();
    assert_eq!((cluster.attempts(), cluster.output.reports.len()), (2, 2));
}

#[test]
fn a_pod_that_keeps_being_woken_for_nothing_yields_its_turn_but_not_the_room() {
    let mut cluster = TestCluster::default();
    cluster.node(node("n", "cpu=1")).pod(pod("db", "cpu=0").on("n").label("app", "db").priority(9));
    let others = ["db0", "db1", "db2", "db3"];
    for name in others {
        cluster.pod(pod(name, "cpu=0").on("n").label("app", "db").priority(9));
    }
    cluster.pod(avoiding(pod("shy", "cpu=1").priority(1), "db")).settle();
    for name in others {
        cluster.delete(name).settle();
    }
    assert_eq!(cluster.delete("db").pod(pod("plain", "cpu=0")).settle().actions(), "plain -> n, shy -> n");
}
