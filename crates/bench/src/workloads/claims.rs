//! Volumes and devices. Each pod has a claim of its own.

use bayplan_kubernetes::wire;
use serde_json::{Value, json};

use super::Workload;
use crate::Options;
use crate::harness::Harness;
use crate::objects::{HOST, Object, ZONE, node, node_terms, pod, zone};

const DRIVER: &str = "ebs.csi.aws.com";

#[derive(Clone, Copy)]
enum Disk {
    /// Bound, and known by the old in-tree name. With `true`, the nodes have the CSI driver that took over.
    InTree(bool),
    Csi,
    Local,
    Unprovisioned,
}

pub(super) const ALL: &[Workload] = &[
    ("SchedulingSecrets", |options| {
        let make = |i| pod(i).with("spec.volumes", json!([{"name": "key", "secret": {"secretName": "key"}}]));
        let mut harness = Harness::with_nodes(options.count(5000));
        harness.pods(options.count(1000), make);
        harness.backlog(options.count(10_000), make)
    }),
    ("SchedulingInTreePVs", |options| volumes(options, Disk::InTree(false), [1000, 2000])),
    ("SchedulingMigratedInTreePVs", |options| volumes(options, Disk::InTree(true), [5000; 2])),
    ("SchedulingCSIPVs", |options| volumes(options, Disk::Csi, [5000; 2])),
    ("A local volume to be bound", |options| volumes(options, Disk::Local, [0, 5000])),
    ("A volume to be provisioned", |options| volumes(options, Disk::Unprovisioned, [0, 5000])),
    ("A GPU by a selector", |options| gpus(options, "", false)),
    ("A share of a GPU, in 8 sizes", |options| gpus(options, "", true)),
    ("The same with the gpu preset", |options| gpus(options, "preset = 'gpu'", true)),
];

fn meta(number: usize) -> Value {
    json!({"namespace": "default", "name": format!("c{number}"), "uid": format!("c{number}")})
}

fn volumes(options: &Options, disk: Disk, counts: [usize; 2]) -> f64 {
    let ([earlier, measured], nodes) = (counts.map(|count| options.count(count)), options.count(5000));
    let mut harness = Harness::with_nodes(nodes);
    let class = json!({"metadata": {"name": "disk"}, "provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"});
    harness.add::<wire::StorageClass>(class);
    for number in (0..nodes).filter(|_| !matches!(disk, Disk::InTree(false))) {
        let drivers = json!([{"name": DRIVER, "allocatable": {"count": 39}}]);
        harness.add::<wire::CsiNode>(
            json!({"metadata": {"name": format!("n{number}")}, "spec": {"drivers": drivers}}),
        );
    }
    (0..earlier + measured).for_each(|number| add_volume(&mut harness, disk, number));
    let make =
        |i| pod(i).with("spec.volumes", json!([{"persistentVolumeClaim": {"claimName": format!("c{i}")}}]));
    harness.pods(earlier, make);
    harness.backlog(measured, make)
}

fn add_volume(harness: &mut Harness, disk: Disk, number: usize) {
    let (name, spec) = (format!("v{number}"), json!({"storageClassName": "disk"}));
    let mut claim = json!({"metadata": meta(number), "spec": spec});
    let volume = json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": "Available"}});
    let csi = |key, value: String| {
        let volume = volume.clone().with("spec.csi", json!({"driver": DRIVER, "volumeHandle": name}));
        volume.with("spec.nodeAffinity.required", node_terms("matchExpressions", key, &[&value]))
    };
    let mut bound = |volume: Value| {
        claim["spec"]["volumeName"] = name.as_str().into();
        claim["metadata"]["annotations"] = json!({wire::PersistentVolumeClaim::BIND_COMPLETED: "yes"});
        volume.with("spec.claimRef", meta(number))
    };
    let volume = match disk {
        Disk::InTree(_) => {
            Some(bound(volume.clone().with("spec.awsElasticBlockStore.volumeID", name.as_str())))
        }
        Disk::Csi => Some(bound(csi(ZONE, zone(number)))),
        Disk::Local => Some(csi(HOST, format!("n{number}"))),
        Disk::Unprovisioned => None,
    };
    if let Some(volume) = volume {
        harness.add::<wire::PersistentVolume>(volume);
    }
    harness.add::<wire::PersistentVolumeClaim>(claim);
}

/// Eight GPUs of 80 GiB on each node.
fn gpus(options: &Options, config: &str, is_shared: bool) -> f64 {
    let (mut harness, count) = (Harness::new(config), options.count(5000));
    harness.nodes((0..count).map(node));
    harness.add::<wire::DeviceClass>(json!({"metadata": {"name": "gpu"}}));
    for number in 0..count {
        let name = format!("n{number}");
        let device = |slot| {
            json!({
                "name": format!("gpu{slot}"), "allowMultipleAllocations": is_shared,
                "attributes": {"model": {"string": "H100"}, "uuid": {"string": format!("{name}-{slot}")}},
                "capacity": {"memory": {"value": "80Gi"}},
            })
        };
        let devices: Vec<_> = (0..8).map(device).collect();
        let spec = json!({"driver": "gpu.example.com", "nodeName": name, "pool": {"name": name}, "devices": devices});
        harness.add::<wire::ResourceSlice>(json!({"metadata": {"name": name}, "spec": spec}));
        let request = json!({"name": "gpu", "exactly": {
            "deviceClassName": "gpu",
            "selectors": [{"cel": {"expression": "device.attributes['gpu.example.com'].model == 'H100'"}}],
            "capacity": is_shared.then(|| json!({"requests": {"memory": format!("{}Gi", 10 + number % 8 * 5)}})),
        }});
        harness.add::<wire::ResourceClaim>(
            json!({"metadata": meta(number), "spec": {"devices": {"requests": [request]}}}),
        );
    }
    harness.backlog(count, |i| {
        pod(i).with("spec.resourceClaims", json!([{"resourceClaimName": format!("c{i}")}]))
    })
}
