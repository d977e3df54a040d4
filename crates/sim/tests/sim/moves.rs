//! Moves, from manifests and a configuration file to the report.

use std::time::Duration;

use bayplan_scheduler::EvictionCause;
use bayplan_sim::Report;
use serde_json::{Value, json};

use crate::{configured, places};

fn pod(name: &str, cpu: u32, minute: u32) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "creationTimestamp": format!("2026-01-01T00:{minute:02}:00Z")},
        "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]},
    })
}

/// `small` and `fixed` take half of a node each, and `big` needs a whole one.
fn replay(config: &str, annotations: &Value) -> Report {
    let node = |name| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": {"capacity": {"cpu": 8}}});
    let (mut small, mut fixed) = (pod("small", 4, 0), pod("fixed", 4, 0));
    small["metadata"]["ownerReferences"] = json!([{"kind": "Job", "name": "sweep", "controller": true}]);
    small["metadata"]["annotations"] = annotations.clone();
    (small["spec"]["nodeName"], fixed["spec"]["nodeName"]) = ("a".into(), "b".into());
    let items = [node("a"), node("b"), small, fixed, pod("big", 8, 5)];
    let mut simulation = configured(config);
    simulation
        .read("input", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string().as_bytes())
        .unwrap();
    simulation.replay().unwrap()
}

#[test]
fn a_moved_pod_comes_back_in_its_next_place() {
    let report = replay("", &json!({"bayplan.io/movable": "true"}));
    assert_eq!(places(&report), "small@b fixed@b big@a");
    assert_eq!(
        (report.evicted[0].cause, report.evicted[0].ran),
        (EvictionCause::Move, Some(Duration::from_mins(5)))
    );
}

#[test]
fn a_pods_own_word_goes_before_that_of_its_queue() {
    for (annotations, moves) in [
        (json!({}), 1),
        (json!({"bayplan.io/movable": "false"}), 0),
        (json!({"bayplan.io/movable": "maybe"}), 0),
    ] {
        assert_eq!(replay("queues.root.movable = true", &annotations).evicted.len(), moves, "{annotations}");
    }
}
