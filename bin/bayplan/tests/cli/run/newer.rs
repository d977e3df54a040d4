//! What kube-scheduler does after 1.34, as far as an API server of 1.34 can show it.

use serde_json::{Value, json};

use super::fixture::{Fixture, eventually};
use super::volumes::{class, complete_binding, submit, volume};

const DRIVER: &str = "csi.example.com";

/// Creates a volume and the claim that is bound to it, and returns `spec` with that claim mounted.
fn mounting(fixture: &Fixture, name: &str, mut spec: Value) -> Value {
    let (modes, size) = (["ReadWriteOnce"], json!({"storage": "1Gi"}));
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {
            "accessModes": modes, "capacity": size, "csi": {"driver": DRIVER, "volumeHandle": name},
            "claimRef": {"namespace": fixture.name, "name": name},
        },
    });
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"namespace": fixture.name, "name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"accessModes": modes, "resources": {"requests": size}, "volumeName": name},
    });
    fixture.api.create(&volume).unwrap();
    fixture.api.create(&claim).unwrap();
    spec["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
    spec
}

pub(super) fn preempts_for_a_volume_slot_and_waits_for_the_detach(fixture: &Fixture) {
    let drivers = json!([{"name": DRIVER, "nodeID": "n", "allocatable": {"count": 2}}]);
    let limit = json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": fixture.name}, "spec": {"drivers": drivers}});
    fixture.api.create(&limit).unwrap();
    for name in ["a", "b"] {
        let spec =
            json!({"attacher": DRIVER, "nodeName": fixture.name, "source": {"persistentVolumeName": name}});
        let attachment = json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": name}, "spec": spec});
        fixture.api.create(&attachment).unwrap();
        fixture.submit(name, "100m", mounting(fixture, name, json!({"nodeName": fixture.name})));
    }
    let urgent = mounting(fixture, "high", fixture.high_priority());
    let _daemon = fixture.start(&[]);
    fixture.submit("high", "100m", urgent);

    let gone = eventually("a victim", || Some(fixture.api.reap().unwrap()).filter(|gone| !gone.is_empty()));
    assert_eq!(fixture.waits("high", "waits for volumes to be detached"), "Unschedulable");
    assert_eq!(fixture.pod("high")["status"]["nominatedNodeName"], fixture.name);
    let (_, victim) = gone[0].split_once('/').unwrap();
    fixture.api.delete(&format!("/apis/storage.k8s.io/v1/volumeattachments/{victim}")).unwrap();
    fixture.binds("high");
    assert_eq!(gone.len() + fixture.api.reap().unwrap().len(), 1);
}

pub(super) fn avoids_a_node_only_for_its_own_rejections(fixture: &Fixture) {
    let daemon = fixture.start(&[]);
    let reject_three = |reason: &str| {
        for index in 0..3 {
            let name = format!("{}-{index}", reason.to_lowercase());
            // It fits only once the one before it has been seen to fail.
            fixture.submit(&name, "2", json!({}));
            fixture.binds(&name);
            let status = json!({"phase": "Failed", "reason": reason, "message": "Pod was rejected: no"});
            fixture.api.patch(&(fixture.path(&name) + "/status"), &json!({"status": status})).unwrap();
        }
    };
    reject_three("PodFeatureUnsupported");
    fixture.submit("plain", "2", json!({}));
    fixture.binds("plain");
    assert_eq!(daemon.metric("bayplan_nodes_avoided"), Some(0.0));
    fixture
        .api
        .patch(&(fixture.path("plain") + "/status"), &json!({"status": {"phase": "Succeeded"}}))
        .unwrap();
    reject_three("UnexpectedAdmissionError");
    daemon.shows("bayplan_nodes_avoided", 1.0);
}

pub(super) fn is_nominated_until_its_volume_is_made(fixture: &Fixture) {
    class(fixture, DRIVER);
    let _daemon = fixture.start(&[]);
    let claim = submit(fixture, "p");
    assert_eq!(fixture.waits("p", "prepared by VolumeBinding"), "WaitingOnPreBind");
    assert_eq!(fixture.pod("p")["status"]["nominatedNodeName"], fixture.name);
    volume(fixture, Some("p"));
    complete_binding(fixture, &claim);
    fixture.binds("p");
    assert!(fixture.pod("p")["status"]["nominatedNodeName"].is_null());
}

pub(super) fn counts_a_whole_pods_size_and_needs_no_feature_for_a_plain_restart(fixture: &Fixture) {
    let _daemon = fixture.start(&[]);
    let rules = json!([{"action": "Restart", "exitCodes": {"operator": "In", "values": [88]}}]);
    let init =
        json!({"name": "init", "image": "none", "restartPolicy": "Never", "restartPolicyRules": rules});
    let stored = fixture.submit(
        "whole",
        "100m",
        json!({"resources": {"requests": {"cpu": "2"}}, "initContainers": [init]}),
    );
    assert_eq!(stored["spec"]["initContainers"][0]["restartPolicyRules"], rules);
    fixture.binds("whole");
    fixture.submit("next", "1", json!({}));
    assert_eq!(fixture.waits("next", "Insufficient cpu"), "Unschedulable");
}
