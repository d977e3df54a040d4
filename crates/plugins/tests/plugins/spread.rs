use bayplan_framework::model::{
    Controller, ControllerKind, ControllerRef, Enforcement, LabelSelector, Lifecycle, ObjectKey, Service,
    SpreadConstraint, Taint, TaintEffect,
};
use bayplan_framework::testing::{Bench, PodBuilder, node, pod};
use serde_json::{Value, json};

use crate::{ZONE, app, with_arguments};

fn cluster(arguments: Value) -> Bench {
    let mut bench = with_arguments("PodTopologySpread", arguments);
    bench
        .node(node("a", "cpu=4").label(ZONE, "a").label("disk", "ssd"))
        .node(node("b", "cpu=4").label(ZONE, "b"));
    bench.node(node("bare", "cpu=4"));
    bench
}

fn web() -> PodBuilder {
    pod("web", "cpu=1").label("app", "web")
}

fn spread(edit: impl FnOnce(&mut SpreadConstraint)) -> PodBuilder {
    let mut constraint = SpreadConstraint::new(ZONE, 1, Enforcement::DoNotSchedule, app("web"));
    edit(&mut constraint);
    web().spec(|spec| spec.spread.push(constraint))
}

fn web_service(bench: &mut Bench) {
    let mut service = Service::default();
    service.selector = [("app", "web")].into_iter().collect();
    bench.object(ObjectKey::new("default", "web"), service);
}

#[test]
fn a_domain_may_lead_the_emptiest_by_the_skew() {
    let mut bench = cluster(Value::Null);
    bench.place(web(), "a");
    assert_eq!(bench.outcome(spread(|_| ())), "b=0");
    assert_eq!(bench.outcome(spread(|constraint| constraint.max_skew = 2)), "a=0 b=0");
    assert_eq!(bench.outcome(spread(|_| ()).label("app", "other")), "a=0 b=0");
    assert_eq!(bench.outcome(spread(|constraint| constraint.selector = LabelSelector::default())), "a=0 b=0");
    bench.place(web(), "b");
    assert_eq!(bench.outcome(spread(|_| ())), "a=0 b=0");
    assert_eq!(
        bench.outcome(spread(|constraint| constraint.min_domains = 3)),
        "0/3 nodes are available: 1 node(s) didn't match pod topology spread constraints (missing required label), \
         2 node(s) didn't match pod topology spread constraints."
    );
}

#[test]
fn terminating_pods_and_other_namespaces_do_not_count() {
    let mut bench = cluster(Value::Null);
    bench
        .place(web().edit(|pod| pod.lifecycle = Lifecycle::Terminating), "a")
        .place(web().namespace("other"), "a");
    assert_eq!(bench.outcome(spread(|_| ())), "a=0 b=0");
}

#[test]
fn inclusion_policies_decide_which_domains_are_compared() {
    let mut bench = cluster(Value::Null);
    bench.place(web(), "a");
    assert_eq!(bench.outcome(spread(|_| ()).selects("disk", "ssd")), "a=0 b=0");
    assert_eq!(
        bench.outcome(spread(|constraint| constraint.honors_node_affinity = false).selects("disk", "ssd")),
        "b=0"
    );
    bench.node(node("b", "cpu=4").label(ZONE, "b").taint(Taint::new("k", "", TaintEffect::NoSchedule)));
    assert_eq!(bench.outcome(spread(|_| ())), "b=0");
    assert_eq!(bench.outcome(spread(|constraint| constraint.honors_taints = true)), "a=0 b=0");
}

#[test]
fn a_soft_constraint_gives_nothing_to_a_node_without_its_label() {
    let mut bench = cluster(Value::Null);
    bench.place(web(), "a").place(web(), "a").place(web(), "b");
    assert_eq!(
        bench.outcome(spread(|constraint| constraint.enforcement = Enforcement::ScheduleAnyway)),
        "a=33 b=100 bare=0"
    );
}

#[test]
fn a_service_or_a_controller_turns_on_the_system_defaults() {
    let mut bench = cluster(Value::Null);
    bench.place(web(), "a");
    assert_eq!(bench.outcome(web()), "a=0 b=0 bare=0");

    let (reference, mut controller) =
        (ControllerRef::new(ControllerKind::ReplicaSet, "web"), Controller::default());
    controller.selector = app("web");
    bench.object(reference.key("default".into()), controller);
    assert_eq!(bench.outcome(web().edit(|pod| pod.controller = Some(reference))), "a=22 b=55 bare=100");
    assert_eq!(bench.outcome(web()), "a=0 b=0 bare=0");

    web_service(&mut bench);
    assert_eq!(bench.outcome(web()), "a=22 b=55 bare=100");
}

#[test]
fn listed_defaults_can_filter() {
    let constraint = json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"});
    let mut bench = cluster(json!({"defaultingType": "List", "defaultConstraints": [constraint]}));
    web_service(&mut bench);
    bench.place(web(), "a");
    assert_eq!(bench.outcome(web()), "b=0");
    assert_eq!(bench.outcome(web().label("app", "other")), "a=0 b=0 bare=0");
}
