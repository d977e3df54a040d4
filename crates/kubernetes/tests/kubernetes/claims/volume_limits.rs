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

/// Another leader has evicted `a` and `b` from `n1` for `p` and `q`, and this one has just taken over.
fn taken_over(is_gang: bool, was_standby: bool) -> Harness {
    let mut harness = full(&[("n1", &["a", "b"]), ("n2", &["c", "d"])]);
    let preemptor = |name| {
        with_volume(name, |pod| with(if is_gang { in_gang(pod, "g", 2) } else { pod }, "spec.priority", 9))
    };
    harness.stand_by();
    harness.add(["p", "q"].map(preemptor).concat()).wait(3600);
    for (victim, preemptor) in [("a", "p"), ("b", "q")] {
        harness.server.delete("Pod", victim);
        harness.server.patch("Pod", preemptor, &json!({"status": {"nominatedNodeName": "n1"}}));
    }
    harness.settle();
    if was_standby {
        harness.take_over();
    } else {
        harness.restart();
    }
    harness.settle();
    harness
}

#[test]
fn the_wait_for_a_detach_outlasts_a_restart_or_a_failover_and_still_ends() {
    for case @ (is_gang, was_standby) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut harness = taken_over(is_gang, was_standby);
        assert!(harness.wait(200).evicted.is_empty(), "{case:?}: {:?}", harness.evicted);
        for pod in ["p", "q"] {
            assert_eq!(harness.nominated[pod].as_deref(), Some("n1"), "{case:?}: {pod}");
        }
        for volume in ["a", "b"] {
            harness.server.delete("VolumeAttachment", volume);
        }
        assert_eq!(harness.settle().wait(10).places(), "c@n2 d@n2 p@n1 q@n1", "{case:?}");

        assert!(!taken_over(is_gang, was_standby).wait(301).evicted.is_empty(), "{case:?}");
    }
}

#[test]
fn a_standby_forgets_a_nomination_that_the_leader_has_withdrawn() {
    let nominee = with(with(pod("p", "4"), "spec.priority", 9), "status.nominatedNodeName", "n1");
    let mut harness = Harness::new([node("n1"), node("n2"), with(pod("small", "1"), "spec.nodeName", "n1")]);
    harness.stand_by();
    harness.add([nominee.clone()]).add([with(nominee, "status.nominatedNodeName", "")]);
    assert!(harness.scheduler.snapshot().nominees("n1").is_empty());
    harness.take_over();
    assert_eq!(harness.settle().places(), "p@n2 small@n1");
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
