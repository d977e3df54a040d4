//! The priority, preemption policy and disruption mode of Kubernetes' own groups.

use serde_json::{Value, json};

use crate::harness::Harness;
use crate::objects::*;

fn declared(kind: &str, name: &str, spec: &Value) -> Value {
    let group = object(kind, name, json!({"apiVersion": "scheduling.k8s.io/v1alpha3", "spec": spec}));
    with(group, "metadata.namespace", "default")
}

fn group(name: &str, least: usize) -> Value {
    declared("PodGroup", name, &json!({"schedulingPolicy": {"gang": {"minCount": least}}}))
}

fn composite(least: usize) -> Value {
    declared("CompositePodGroup", "top", &json!({"schedulingPolicy": {"gang": {"minGroupCount": least}}}))
}

fn within_composite(group: Value) -> Value {
    with(group, "spec.parentCompositePodGroupName", "top")
}

fn members(group: &str, count: usize) -> Vec<Value> {
    let member =
        |index| with(pod(&format!("{group}{index}"), "1"), "spec.schedulingGroup.podGroupName", group);
    (0..count).map(member).collect()
}

fn outsider(priority: i32) -> Value {
    with(pod("outsider", "1"), "spec.priority", priority)
}

/// How many of the four pods that fill a node go for one pod.
fn victims(objects: Vec<Value>) -> usize {
    let mut harness = Harness::new([node("n")]);
    assert_eq!(harness.add(objects).places().matches("@n").count(), 4);
    harness.add([outsider(9)]).wait(10);
    assert_eq!(harness.places().contains("outsider@n"), !harness.evicted.is_empty());
    harness.evicted.len()
}

#[test]
fn the_disruption_mode_and_not_the_minimum_says_how_much_of_a_group_goes() {
    for (mode, least, lost) in [
        (json!({"single": {}}), 4, 1),
        (json!("Pod"), 4, 1),
        (json!({"all": {}}), 1, 4),
        (json!("PodGroup"), 1, 4),
    ] {
        let group = with(group("g", least), "spec.disruptionMode", mode.clone());
        assert_eq!(victims([vec![group], members("g", 4)].concat()), lost, "{mode}");
    }
}

#[test]
fn where_the_api_server_drops_the_mode_a_group_is_not_left_below_its_minimum() {
    for (least, lost) in [(4, 4), (3, 1)] {
        assert_eq!(victims([vec![group("g", least)], members("g", 4)].concat()), lost);
    }
}

#[test]
fn each_level_of_a_composite_group_has_its_own_mode() {
    for (outer, inner, lost) in
        [("single", "single", 1), ("single", "all", 2), ("all", "all", 4), ("all", "single", 4)]
    {
        let in_mode = |group, mode: &str| with(group, "spec.disruptionMode", json!({mode: {}}));
        let [a, b] = ["a", "b"].map(|name| in_mode(within_composite(group(name, 2)), inner));
        let objects = [vec![in_mode(composite(2), outer), a, b], members("a", 2), members("b", 2)];
        assert_eq!(victims(objects.concat()), lost, "{inner} within {outer}");
    }
}

#[test]
fn a_mode_that_is_not_known_keeps_the_members_waiting() {
    let mut harness =
        Harness::new([node("n"), with(group("g", 1), "spec.disruptionMode", json!({"some": {}}))]);
    let why = harness.add(members("g", 1)).why("g0");
    assert!(why.starts_with("Unsupported: in the PodGroup g, spec.disruptionMode is not valid"), "{why}");
}

#[test]
fn a_groups_priority_shields_its_members() {
    let class = object("PriorityClass", "high", json!({"value": 10}));
    for groups in [
        vec![with(group("g", 4), "spec.priority", 10)],
        vec![with(group("g", 4), "spec.priorityClassName", "high"), class],
        vec![with(composite(1), "spec.priority", 10), within_composite(group("g", 4))],
    ] {
        assert_eq!(victims([groups.clone(), members("g", 4)].concat()), 0);
        assert_eq!(victims([members("g", 4), groups].concat()), 0, "if the pods are seen first");
    }
}

#[test]
fn a_group_that_names_no_class_leaves_its_members_their_own_priority() {
    for (class, lost) in [("", 0), ("zero", 1)] {
        let group = with(with(group("g", 1), "spec.priority", 0), "spec.priorityClassName", class);
        let members = members("g", 4).into_iter().map(|pod| with(pod, "spec.priority", 1000));
        assert_eq!(victims(members.chain([group]).collect()), lost, "{class:?}");
    }
}

#[test]
fn a_group_evicts_by_its_priority_unless_it_or_its_pods_never_preempt() {
    let (may, never) = ("PreemptLowerPriority", "Never");
    for (of_group, of_pods, evicts) in [(may, may, true), (never, may, false), (may, never, false)] {
        let group = with(with(group("g", 4), "spec.priority", 10), "spec.preemptionPolicy", of_group);
        let members = members("g", 4).into_iter().map(|pod| with(pod, "spec.preemptionPolicy", of_pods));
        let mut harness = Harness::new([node("n"), with(outsider(5), "spec.nodeName", "n")]);
        harness.add(members).add([group]).wait(10);
        assert_eq!(harness.evicted.len(), usize::from(evicts), "{of_group} and {of_pods}");
        assert_eq!(harness.places().contains("g0@n"), evicts);
    }
}
