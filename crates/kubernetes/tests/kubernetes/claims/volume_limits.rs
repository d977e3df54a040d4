//! A node's volume slots, and the drivers that have to be on it.

use bayplan_framework::engine::Path;
use bayplan_kubernetes::wire::PersistentVolumeClaim;
use serde_json::{Value, json};

use crate::harness::Harness;
use crate::objects::*;

fn driver_on(node: &str, slots: Option<usize>) -> Value {
    object("CSINode", node, json!({"spec": {"drivers": [{"name": "csi", "allocatable": {"count": slots}}]}}))
}

/// A pod and its volume, which is bound and can be used anywhere.
fn with_volume(name: &str, edit: impl Fn(Value) -> Value) -> Vec<Value> {
    let volume =
        object("PersistentVolume", name, json!({"spec": {"csi": {"driver": "csi", "volumeHandle": name}}}));
    let claim = with(volume_claim(name), "spec.volumeName", name);
    let claim = with(claim, "metadata.annotations", json!({PersistentVolumeClaim::BIND_COMPLETED: "yes"}));
    vec![volume, claim, edit(mounting(pod(name, "100m"), name))]
}

fn urgent(name: &str) -> Vec<Value> {
    with_volume(name, |pod| with(pod, "spec.priority", 9))
}

/// Each node has these pods, whose attached volumes take all its slots.
fn full(nodes: &[(&str, &[&str])]) -> Harness {
    let mut objects = Vec::new();
    for (name, pods) in nodes {
        objects.extend([node(name), driver_on(name, Some(pods.len()))]);
        for pod in *pods {
            let spec = json!({"attacher": "csi", "nodeName": name, "source": {"persistentVolumeName": pod}});
            objects.push(object("VolumeAttachment", pod, json!({"spec": spec})));
            objects.extend(with_volume(pod, |pod| with(pod, "spec.nodeName", *name)));
        }
    }
    let mut harness = Harness::new(objects);
    harness.settle();
    harness
}

fn detach_victims(harness: &mut Harness) -> &mut Harness {
    harness.evicted.iter().for_each(|victim| harness.server.delete("VolumeAttachment", victim));
    harness.settle()
}

fn is_bound(harness: &Harness, pod: &str) -> bool {
    harness.server.find("Pod", pod)["spec"]["nodeName"].is_string()
}

#[test]
fn a_pod_preempts_for_the_last_slot_and_waits_for_the_detach() {
    let mut harness = full(&[("n1", &["a", "b"]), ("n2", &["c", "d"])]);
    harness.add(with_volume("early", |pod| pod)).add(urgent("p")).wait(60).wait(200);
    assert_eq!(harness.evicted.len(), 1);
    assert!(harness.why("p").contains("waits for volumes to be detached"), "{}", harness.why("p"));
    assert!(!is_bound(&harness, "p"));
    detach_victims(&mut harness);
    assert!(is_bound(&harness, "p") && !is_bound(&harness, "early"), "{}", harness.places());
    assert_eq!(harness.evicted.len(), 1);
}

#[test]
fn a_gang_does_the_same() {
    let mut harness = full(&[("n1", &["a", "b", "c"]), ("n2", &["d", "e", "f"])]);
    let member = |name| with_volume(name, |pod| with(in_gang(pod, "g", 2), "spec.priority", 9));
    harness.add(["p", "q"].map(member).concat()).wait(60).wait(200);
    assert_eq!(harness.evicted.len(), 2);
    assert!(!is_bound(&harness, "p") && !is_bound(&harness, "q"));
    detach_victims(&mut harness).wait(10);
    assert!(is_bound(&harness, "p") && is_bound(&harness, "q"), "{}", harness.why("p"));
    assert_eq!(harness.evicted.len(), 2);
}

#[test]
fn a_detach_that_is_stuck_costs_its_node_no_second_victim() {
    let mut harness = full(&[("n1", &["a", "b"]), ("n2", &["c", "d"])]);
    harness.add(urgent("p")).wait(301).wait(301).wait(301);
    let is_of_n1 = |victim: &String| ["a", "b"].contains(&victim.as_str());
    assert!(
        matches!(&harness.evicted[..], [first, second] if is_of_n1(first) != is_of_n1(second)),
        "{:?}",
        harness.evicted
    );
}

#[test]
fn nobody_is_evicted_for_a_slot_that_is_about_to_come_free() {
    let mut harness = full(&[("n1", &["a", "b"])]);
    harness.server.delete("Pod", "a");
    assert!(harness.add(urgent("p")).wait(60).evicted.is_empty());
    harness.server.delete("VolumeAttachment", "a");
    assert_eq!(harness.settle().places(), "b@n1 p@n1");
}

#[test]
fn a_driver_may_keep_pods_off_the_nodes_that_lack_it() {
    let driver =
        |must: bool| object("CSIDriver", "csi", json!({"spec": {"preventPodSchedulingIfMissing": must}}));
    let other = object("CSINode", "n2", json!({"spec": {"drivers": [{"name": "other"}]}}));
    for path in [Path::Fast, Path::Plain] {
        let mut harness =
            Harness::configured("", path, [node("n1"), node("n2"), other.clone(), driver(true)]);
        let why = harness.add(urgent("p")).why("p");
        assert!(why.contains("2 csi CSI driver is not installed on the node"), "{why}");
        assert_eq!(harness.add([driver_on("n2", None)]).places(), "p@n2");

        harness.server.delete("CSINode", "n2");
        assert_eq!(harness.add(urgent("q")).places(), "p@n2 q@-");
        assert!(is_bound(harness.add([driver(false)]), "q"));
    }
}
