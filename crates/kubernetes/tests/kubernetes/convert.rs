//! Helpers, and the conversion of all but pods.

use std::sync::Arc;

use bayplan_framework::model::{
    Controller, ControllerKind, ControllerRef, Extractor, Node, ObjectKind, TaintEffect,
};
use bayplan_framework::plugin::{Extensions, Needs, Plugin};
use bayplan_framework::profile::Registry;
use bayplan_kubernetes::api::Offline;
use bayplan_kubernetes::{Convert, Converted, Converter, wire};
use bayplan_scheduler::{Event, Scheduler, Settings, Submission};
use serde_json::{Value, json};

pub(crate) fn convert<T: Convert>(object: &Value) -> Converted {
    let object: T = serde_json::from_str(&object.to_string()).unwrap();
    Converter::new(&Needs::default()).convert(&object, None)
}

pub(crate) fn submission(converted: Converted) -> Submission {
    let Event::Pod(submission) = converted.event else { panic!("{converted:?}") };
    submission
}

pub(crate) fn pod(pod: &Value) -> Submission {
    submission(convert::<wire::Pod>(pod))
}

pub(crate) fn node(node: &Value) -> Arc<Node> {
    let Event::Node(node) = convert::<wire::Node>(node).event else { panic!() };
    node
}

#[test]
fn a_heartbeat_converts_to_an_equal_node() {
    let beat = |version: &str, time: &str, [a, b]: [&str; 2]| {
        node(&json!({
            "metadata": {"name": "n", "resourceVersion": version},
            "spec": {"taints": [{"key": a, "effect": "NoSchedule"}, {"key": b, "effect": "NoSchedule"}]},
            "status": {
                "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": time}],
                "images": [{"names": [a], "sizeBytes": 5}, {"names": [b], "sizeBytes": 5}],
            },
        }))
    };
    let first = beat("1", "2026-01-01T00:00:00Z", ["a", "b"]);
    assert!(first.ready && first.images.len() == 2);
    assert_eq!(first, beat("2", "2026-01-01T00:05:00Z", ["b", "a"]));
}

#[test]
fn an_odd_node_keeps_what_can_be_read() {
    let odd = json!({
        "spec": {"taints": [{"key": "k", "effect": "Never"}]},
        "status": {"allocatable": {"cpu": "3.0001", "memory": "lots", "pods": 9, "widgets": 1}},
    });
    assert_eq!(node(&odd).allocatable, "cpu=3001m, pods=9".parse().unwrap());
    assert_eq!(node(&odd).taints[0].effect, TaintEffect::NoSchedule);
    let fields: Vec<_> =
        convert::<wire::Node>(&odd).invalid.into_iter().map(|invalid| invalid.field).collect();
    assert_eq!(fields, ["status.allocatable.memory", "spec.taints[0].effect"]);
}

#[test]
fn a_controller_is_stored_and_removed_under_the_key_that_its_pods_name() {
    let set = json!({"metadata": {"namespace": "n", "name": "web"}, "spec": {"selector": {"matchLabels": {"a": "b"}}}});
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true});
    let member =
        pod(&json!({"metadata": {"namespace": "n", "labels": {"a": "b"}, "ownerReferences": [owner]}})).pod;
    assert_eq!(member.controller, Some(ControllerRef::new(ControllerKind::ReplicaSet, "web")));
    let key = member.controller.as_ref().unwrap().key("n".into());

    let Event::Object(stored) = convert::<wire::ReplicaSet>(&set).event else { panic!() };
    assert_eq!(*stored.key(), key);
    assert!(stored.value().unwrap().get::<Controller>().unwrap().selector.matches(&member.labels));

    let meta = serde_json::from_value(set["metadata"].clone()).unwrap();
    let Event::Object(gone) = Converter::removal::<wire::ReplicaSet>(&meta) else { panic!() };
    assert_eq!((gone.kind(), gone.key(), gone.value()), (ObjectKind::of::<Controller>(), &key, None));
}

#[derive(Default)]
struct Reader;

fn extractors() -> [Extractor<u8>; 3] {
    [
        Extractor::label("tier"),
        Extractor::annotation("slots"),
        Extractor::field("/spec/activeDeadlineSeconds"),
    ]
}

impl Plugin for Reader {
    const NAME: &'static str = "Reader";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        for extractor in &extractors() {
            extensions.reads_pod(extractor);
        }
    }
}

#[test]
fn extractors_read_labels_annotations_and_raw_fields() {
    let mut registry: Registry = bayplan_plugins::registry();
    bayplan_kubernetes::register(&mut registry, Arc::new(Offline));
    registry.register::<Reader>().enable_by_default::<Reader>(0);
    let converter = Converter::new(Scheduler::new(&registry, Settings::default()).unwrap().needs());
    assert!(converter.needs_raw::<wire::Pod>() && !converter.needs_raw::<wire::Node>());

    let read = |tier: &str| {
        let raw = json!({
            "metadata": {"labels": {"tier": tier}, "annotations": {"slots": "2"}},
            "spec": {"activeDeadlineSeconds": 3},
        });
        submission(converter.convert(&serde_json::from_value::<wire::Pod>(raw.clone()).unwrap(), Some(&raw)))
    };
    let good = read("1");
    assert_eq!(extractors().map(|e| e.get(&good.pod.shape.extracted).copied()), [Some(1), Some(2), Some(3)]);
    assert_eq!(good.obstacle, None);
    assert!(read("gold").obstacle.unwrap().starts_with("label tier is not valid: \"gold\""));
}
