//! Volumes. The tests play the controller and the provisioner.

use serde_json::{Value, json};

use super::stage::{Stage, eventually};

pub(super) fn class(stage: &Stage, provisioner: &str) {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": stage.name},
        "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer",
    });
    stage.api.create(&class).unwrap();
}

/// Creates a claim and its pod, and returns the claim's path.
pub(super) fn submit(stage: &Stage, name: &str) -> String {
    let spec = json!({"storageClassName": stage.name, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"namespace": stage.name, "name": name}, "spec": spec});
    stage.api.create(&claim).unwrap();
    stage.submit(
        name,
        "500m",
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}),
    );
    stage.api.path_of(&claim).unwrap()
}

/// Creates a volume on the stage's node, and returns its path.
fn volume(stage: &Stage, claim: Option<&str>) -> String {
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [stage.name]}]});
    let spec = json!({
        "storageClassName": stage.name, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
        "local": {"path": "/data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        "claimRef": claim.map(|name| json!({"namespace": stage.name, "name": name})),
    });
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": stage.name}, "spec": spec});
    stage.api.create(&volume).unwrap();
    let path = stage.api.path_of(&volume).unwrap();
    stage.api.patch(&format!("{path}/status"), &json!({"status": {"phase": "Available"}})).unwrap();
    path
}

fn complete_binding(stage: &Stage, claim: &str) {
    let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": stage.name}});
    stage.api.patch(claim, &bound).unwrap();
}

pub(super) fn field(stage: &Stage, path: &str, pointer: &str) -> Value {
    eventually(pointer, || stage.api.get(path).unwrap().pointer(pointer).cloned())
}

pub(super) fn provisions_for_the_chosen_node_across_a_restart(stage: &Stage) {
    class(stage, "csi.example.com");
    let daemon = stage.start(&["--leader-elect=false"]);
    let claim = submit(stage, "slow");
    assert_eq!(field(stage, &claim, "/metadata/annotations/volume.kubernetes.io~1selected-node"), stage.name);
    stage.submit("other", "500m", json!({}));
    stage.binds("other");

    drop(daemon);
    let _daemon = stage.start(&["--leader-elect=false"]);
    assert_eq!(stage.waits("slow", "prepared by VolumeBinding"), "WaitingOnPreBind");
    volume(stage, Some("slow"));
    complete_binding(stage, &claim);
    stage.binds("slow");
}

pub(super) fn keeps_a_local_volume_for_its_claim(stage: &Stage) {
    class(stage, "kubernetes.io/no-provisioner");
    let _daemon = stage.start(&[]);
    let claim = submit(stage, "p");
    assert_eq!(stage.waits("p", "didn't find available persistent volumes to bind"), "Unschedulable");
    let volume = volume(stage, None);
    assert_eq!(field(stage, &volume, "/spec/claimRef/uid"), field(stage, &claim, "/metadata/uid"));
    assert!(stage.pod("p")["spec"]["nodeName"].is_null());
    complete_binding(stage, &claim);
    stage.binds("p");
}
