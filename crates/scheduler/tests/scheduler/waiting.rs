use bayplan_framework::model::{
    Enforcement, Namespace, ObjectKey, ObjectUpdate, PodAffinityTerm, Requirement, Service, SpreadConstraint,
    Taint, TaintEffect, Toleration,
};
use bayplan_framework::testing::{HOSTNAME, PodBuilder, node, pod};
use bayplan_scheduler::Event;

use crate::stage::Stage;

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
    let mut stage = Stage::new();
    stage.node(node("n", "cpu=4").taint(Taint::new("k", "", TaintEffect::NoSchedule)));
    assert_eq!(
        stage
            .pod(pod("a", "cpu=1"))
            .pod(pod("b", "cpu=1"))
            .pod(pod("c", "cpu=1").selects("disk", "ssd"))
            .pod(gated)
            .settle(),
        ""
    );
    assert_eq!(stage.why("d"), "SchedulingGated: waiting for scheduling gates: [example.com/hold]");
    assert_eq!(
        stage.why("a"),
        "Unschedulable: 0/1 nodes are available: 1 node(s) had untolerated taint(s). \
         preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
    );
    let stats = stage.scheduler.stats();
    assert_eq!((stats.active, stats.backoff, stats.unschedulable, stats.gated), (0, 0, 3, 1));

    assert_eq!(
        stage.pod(pod("a", "cpu=1").spec(|spec| spec.tolerations.push(Toleration::default()))).settle(),
        "a -> n"
    );
    assert_eq!(stage.node(node("n", "cpu=4")).settle(), "b -> n");
    assert_eq!(stage.node(node("n", "cpu=4").label("disk", "ssd")).settle(), "c -> n");
    assert_eq!(stage.pod(pod("d", "cpu=1")).settle(), "d -> n");
}

#[test]
fn an_irrelevant_change_re_evaluates_none_of_ten_thousand_waiting_pods() {
    let mut stage = Stage::new();
    stage
        .node(node("n", "cpu=4"))
        .pod(pod("small", "cpu=1").on("n"))
        .pod(pod("large", "cpu=3").on("n").label("app", "db"));
    for i in 0..10_000 {
        let sized = |cpu| pod(&format!("p{i}"), &format!("cpu={cpu}m"));
        stage.pod(match i % 3 {
            0 => sized(2000 + i / 10),
            1 => sized(0).selects("rack", &i.to_string()),
            _ => avoiding(sized(0), "db"),
        });
    }
    assert_eq!(stage.settle(), "");
    let (attempts, reports) = (stage.attempts(), stage.reports.len());
    assert_eq!((stage.scheduler.stats().unschedulable, reports), (10_000, 10_000));

    stage.node(node("n", "cpu=4")).node(node("n", "cpu=4").label("color", "red")).delete("small");
    stage.pod(pod("other", "cpu=1").on("n")).pod(pod("other", "cpu=1").on("n").label("app", "web"));
    stage.send(Event::Object(ObjectUpdate::set(ObjectKey::new("default", "web"), Service::default())));
    stage.pod(pod("p0", "cpu=2000m").edit(|pod| pod.generation = 2));
    assert_eq!((stage.settle().as_str(), stage.attempts(), stage.reports.len()), ("", attempts, reports));

    assert_eq!(stage.node(node("n", "cpu=4").label("color", "red").label("rack", "7")).settle(), "p7 -> n");
    assert_eq!(stage.attempts(), attempts + 1);
}

#[test]
fn twins_cost_one_attempt_though_each_has_labels_of_its_own() {
    let member = |i: usize| {
        avoiding(pod(&format!("db-{i:04}"), "cpu=1").label("app", "db").label("index", &i.to_string()), "db")
    };
    let mut stage = Stage::new();
    (0..1000).for_each(|i| _ = stage.pod(member(i)));
    assert_eq!(
        (stage.node(node("n", "cpu=4")).settle().as_str(), stage.attempts(), stage.reports.len()),
        ("db-0000 -> n", 2, 999)
    );
    assert_eq!((stage.pod(member(1000)).settle().as_str(), stage.attempts()), ("", 2));
    assert_eq!(stage.why("db-1000"), stage.why("db-0001"));
    assert_eq!((stage.delete("db-0000").settle().as_str(), stage.attempts()), ("db-0001 -> n", 4));
}

#[test]
fn pods_of_one_shape_are_not_twins_where_a_selector_tells_them_apart() {
    let mut stage = Stage::new();
    stage.node(node("n", "cpu=4")).pod(avoiding(pod("guard", "cpu=1").on("n"), "web"));
    assert_eq!(
        stage.pod(pod("a", "cpu=1").label("app", "web")).pod(pod("b", "cpu=1").label("app", "db")).settle(),
        "b -> n"
    );

    let mut stage = Stage::new();
    let mut even = SpreadConstraint::new(
        HOSTNAME,
        1,
        Enforcement::DoNotSchedule,
        [Requirement::equals("app", "web")].into_iter().collect(),
    );
    even.min_domains = 2;
    let spread = |name, app| pod(name, "cpu=1").label("app", app).spec(|spec| spec.spread.push(even.clone()));
    assert_eq!(
        stage
            .node(node("n", "cpu=4"))
            .pod(spread("a", "web"))
            .pod(spread("b", "web"))
            .pod(spread("c", "db"))
            .settle(),
        "a -> n, c -> n"
    );
}

#[test]
fn a_newcomer_never_gets_its_twins_stale_message_and_they_are_retold_at_a_pace() {
    let mut stage = Stage::new();
    (0..500).for_each(|i| _ = stage.pod(pod(&format!("p{i}"), "cpu=9")));
    stage.node(node("a", "cpu=4")).settle();
    stage.node(node("b", "cpu=4")).pod(pod("late", "cpu=9")).settle();
    assert!(stage.why("late").contains("0/2 nodes") && stage.why("p0").contains("0/1 nodes"));
    assert_eq!(stage.reports.len(), 501);
    stage.wait(5).settle();
    assert_eq!((stage.why("p0"), stage.reports.len()), (stage.why("late"), 1001));
}

#[test]
fn the_sweep_tries_a_parked_shape_every_five_minutes() {
    let mut stage = Stage::new();
    stage.node(node("n", "cpu=1")).pod(pod("p", "cpu=2")).pod(pod("q", "cpu=2")).settle();
    stage.wait(299).settle();
    assert_eq!(stage.attempts(), 1);
    stage.wait(1).settle();
    assert_eq!((stage.attempts(), stage.reports.len()), (2, 2));
}

#[test]
fn a_pod_that_keeps_being_woken_for_nothing_yields_its_turn_but_not_the_room() {
    let mut stage = Stage::new();
    stage.node(node("n", "cpu=1")).pod(pod("db", "cpu=0").on("n").label("app", "db").priority(9));
    stage.pod(avoiding(pod("shy", "cpu=1").priority(1), "db")).settle();
    for i in 0..4 {
        stage
            .send(Event::Object(ObjectUpdate::set(ObjectKey::global(format!("ns{i}")), Namespace::default())))
            .settle();
    }
    assert_eq!(stage.delete("db").pod(pod("plain", "cpu=0")).settle(), "plain -> n, shy -> n");
}
