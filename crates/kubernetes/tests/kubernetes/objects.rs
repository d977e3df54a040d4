//! Short ways to write objects.

use serde_json::{Value, json};

pub(super) const HOST: &str = "kubernetes.io/hostname";

pub(super) fn object(kind: &str, name: &str, mut fields: Value) -> Value {
    let is_namespaced =
        ["Pod", "PersistentVolumeClaim", "ResourceClaim", "CSIStorageCapacity"].contains(&kind);
    fields["kind"] = kind.into();
    fields["metadata"] = json!({"name": name, "uid": format!("{kind}-{name}"), "namespace": is_namespaced.then_some("default")});
    fields
}

/// The same object with the field at a path such as `spec.priority` set.
pub(super) fn with(mut object: Value, path: &str, value: impl Into<Value>) -> Value {
    *path.split('.').fold(&mut object, |parent, key| &mut parent[key]) = value.into();
    object
}

/// It has four CPUs.
pub(super) fn node(name: &str) -> Value {
    let status =
        json!({"allocatable": {"cpu": 4, "pods": 110}, "conditions": [{"type": "Ready", "status": "True"}]});
    with(object("Node", name, json!({"status": status})), "metadata.labels", json!({HOST: name}))
}

pub(super) fn pod(name: &str, cpu: &str) -> Value {
    object(
        "Pod",
        name,
        json!({"spec": {"schedulerName": "bayplan", "containers": [{"resources": {"requests": {"cpu": cpu}}}]}}),
    )
}

pub(super) fn in_gang(pod: Value, gang: &str, size: usize) -> Value {
    let pod = with(pod, "metadata.labels", json!({"bayplan.io/gang": gang}));
    with(pod, "metadata.annotations", json!({"bayplan.io/min-members": size.to_string()}))
}

pub(super) fn gpu_class() -> Value {
    object("DeviceClass", "gpu", json!({}))
}

pub(super) const GPU: &str = "nvidia.com/gpu";

/// The same class, which also serves [`GPU`].
pub(super) fn extended_class() -> Value {
    with(gpu_class(), "spec.extendedResourceName", GPU)
}

/// A node whose device plugin offers GPUs.
pub(super) fn plugin_node(name: &str, count: usize) -> Value {
    let mut node = node(name);
    node["status"]["allocatable"][GPU] = count.into();
    node
}

/// The same pod, whose container requests GPUs as an extended resource.
pub(super) fn requesting(mut pod: Value, count: usize) -> Value {
    let container = &mut pod["spec"]["containers"][0];
    (container["name"], container["resources"]["requests"][GPU]) = ("main".into(), count.into());
    pod
}

/// Each has a hundred of `share` to be shared.
pub(super) fn gpus(node: &str, count: usize) -> Value {
    let device = |number| json!({"name": format!("gpu{number}"), "allowMultipleAllocations": true, "capacity": {"share": {"value": 100}}});
    let devices: Vec<_> = (0..count).map(device).collect();
    object(
        "ResourceSlice",
        node,
        json!({"spec": {"driver": "gpu.example.com", "nodeName": node, "pool": {"name": node}, "devices": devices}}),
    )
}

pub(super) fn gpu_claim(name: &str, count: usize, share: u64) -> Value {
    let request =
        json!({"deviceClassName": "gpu", "count": count, "capacity": {"requests": {"share": share}}});
    object(
        "ResourceClaim",
        name,
        json!({"spec": {"devices": {"requests": [{"name": "gpu", "exactly": request}]}}}),
    )
}

pub(super) fn using(pod: Value, claim: &str) -> Value {
    with(pod, "spec.resourceClaims", json!([{"name": "gpu", "resourceClaimName": claim}]))
}

/// A claim on whole GPUs, and its pod of one CPU.
pub(super) fn gpu_pod(name: &str, count: usize) -> [Value; 2] {
    [gpu_claim(name, count, 100), using(pod(name, "1"), name)]
}

pub(super) fn storage_class(provisioner: &str) -> Value {
    object(
        "StorageClass",
        "disk",
        json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}),
    )
}

pub(super) fn local_volume(name: &str, node: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]});
    let spec =
        json!({"storageClassName": "disk", "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
    object("PersistentVolume", name, json!({"spec": spec, "status": {"phase": "Available"}}))
}

pub(super) fn volume_claim(name: &str) -> Value {
    object("PersistentVolumeClaim", name, json!({"spec": {"storageClassName": "disk"}}))
}

pub(super) fn mounting(pod: Value, claim: &str) -> Value {
    with(pod, "spec.volumes", json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]))
}

/// A claim on a volume, and its pod of one CPU.
pub(super) fn volume_pod(name: &str) -> [Value; 2] {
    [volume_claim(name), mounting(pod(name, "1"), name)]
}
