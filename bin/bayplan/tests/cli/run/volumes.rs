//! Volumes. The tests play the controller and the provisioner.

use serde_json::{Value, json};

use super::fixture::{Fixture, eventually};

pub(super) fn class(fixture: &Fixture, provisioner: &str) {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": fixture.name},
        "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer",
    });
    fixture.api.create(&class).unwrap();
}

/// Creates a claim and its pod, and returns the claim's path.
pub(super) fn submit(fixture: &Fixture, name: &str) -> String {
    let spec = json!({"storageClassName": fixture.name, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"namespace": fixture.name, "name": name}, "spec": spec});
    fixture.api.create(&claim).unwrap();
    fixture.submit(
        name,
        "500m",
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}),
    );
    fixture.api.path_of(&claim).unwrap()
}

/// Creates a volume on the fixture's node, and returns its path.
pub(super) fn volume(fixture: &Fixture, claim: Option<&str>) -> String {
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [fixture.name]}]});
    let spec = json!({
        "storageClassName": fixture.name, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
        "local": {"path": "/data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        "claimRef": claim.map(|name| json!({"namespace": fixture.name, "name": name})),
    });
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": fixture.name}, "spec": spec});
    fixture.api.create(&volume).unwrap();
    let path = fixture.api.path_of(&volume).unwrap();
    fixture.api.patch(&format!("{path}/status"), &json!({"status": {"phase": "Available"}})).unwrap();
    path
}

pub(super) fn complete_binding(fixture: &Fixture, claim: &str) {
    let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": fixture.name}});
    fixture.api.patch(claim, &bound).unwrap();
}

pub(super) fn field(fixture: &Fixture, path: &str, pointer: &str) -> Value {
    eventually(pointer, || fixture.api.get(path).unwrap().pointer(pointer).cloned())
}

pub(super) fn provisions_for_the_chosen_node_across_a_restart(fixture: &Fixture) {
    class(fixture, "csi.example.com");
    let daemon = fixture.start(&["--leader-elect=false"]);
    let claim = submit(fixture, "slow");
    assert_eq!(
        field(fixture, &claim, "/metadata/annotations/volume.kubernetes.io~1selected-node"),
        fixture.name
    );
    fixture.submit("other", "500m", json!({}));
    fixture.binds("other");

    drop(daemon);
    let _daemon = fixture.start(&["--leader-elect=false"]);
    assert_eq!(fixture.waits("slow", "prepared by VolumeBinding"), "WaitingOnPreBind");
    assert_eq!(fixture.pod("slow")["status"]["nominatedNodeName"], fixture.name);
    assert!(fixture.pod("other")["status"]["nominatedNodeName"].is_null());
    volume(fixture, Some("slow"));
    complete_binding(fixture, &claim);
    fixture.binds("slow");
}

pub(super) fn keeps_a_local_volume_for_its_claim(fixture: &Fixture) {
    class(fixture, "kubernetes.io/no-provisioner");
    let _daemon = fixture.start(&[]);
    let claim = submit(fixture, "p");
    assert_eq!(fixture.waits("p", "didn't find available persistent volumes to bind"), "Unschedulable");
    let volume = volume(fixture, None);
    assert_eq!(field(fixture, &volume, "/spec/claimRef/uid"), field(fixture, &claim, "/metadata/uid"));
    assert!(fixture.pod("p")["spec"]["nodeName"].is_null());
    complete_binding(fixture, &claim);
    fixture.binds("p");
}
