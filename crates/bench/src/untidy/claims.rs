//! Volumes and devices. Each pod has a claim of its own.

use fastrand::Rng;
use serde_json::{Value, json};

use super::evictions::{TEAMS, reclaim_terms, reclaimed};
use super::objects::{GPUS_PER_NODE, Untidy, cpu_node, cpu_pod, team};
use super::{Input, Terms};
use crate::objects::{HOST, Object, node_terms};

const STORAGE: &str = "storage.k8s.io/v1";
const DEVICES: &str = "resource.k8s.io/v1";
const DISKS: &str = "disks.example.com";
const GPUS: &str = "gpus.example.com";
const CLAIMS_PER_NODE: usize = 4;

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

/// Each node has four disks, of four sizes.
pub(super) fn local_volumes(nodes: usize, random: &mut Rng) -> Input {
    let volume = |number: usize| {
        let host = node_terms("matchExpressions", HOST, &[&format!("n{}", number / CLAIMS_PER_NODE)]);
        let spec = json!({"storageClassName": "local", "local": {"path": "/mnt/disk"}, "nodeAffinity": {"required": host}});
        let spec = spec.with("capacity.storage", format!("{}Gi", 128 << (number % CLAIMS_PER_NODE)));
        object("v1", "PersistentVolume", &format!("v{number}")).with("spec", spec)
    };
    with_claims(nodes, "kubernetes.io/no-provisioner", (0..CLAIMS_PER_NODE * nodes).map(volume), random)
}

/// A driver makes volumes from each node's own 2 TiB, and limits their number.
pub(super) fn csi_capacity(nodes: usize, random: &mut Rng) -> Input {
    let of_node = |number: usize| {
        let name = format!("n{number}");
        let capacity = object(STORAGE, "CSIStorageCapacity", &name)
            .with("storageClassName", "local")
            .with("capacity", "2Ti");
        let drivers = json!([{"name": DISKS, "nodeID": name, "allocatable": {"count": 16}}]);
        [
            capacity.with("nodeTopology.matchLabels", json!({HOST: name})),
            object(STORAGE, "CSINode", &name).with("spec.drivers", drivers),
        ]
    };
    let driver = object(STORAGE, "CSIDriver", DISKS).with("spec.storageCapacity", true);
    with_claims(nodes, DISKS, (0..nodes).flat_map(of_node).chain([driver]), random)
}

/// Four pods for each node, whose claims have any size up to 1,000 GiB. Some find no `storage`.
fn with_claims(
    nodes: usize,
    provisioner: &str,
    storage: impl Iterator<Item = Value>,
    random: &mut Rng,
) -> Input {
    let class = object(STORAGE, "StorageClass", "local").with("provisioner", provisioner);
    let mut objects: Vec<_> = (0..nodes).map(cpu_node).chain(storage).collect();
    objects.push(class.with("volumeBindingMode", "WaitForFirstConsumer"));
    for number in 0..CLAIMS_PER_NODE * nodes {
        let name = format!("c{number}");
        let claim = object("v1", "PersistentVolumeClaim", &name).with("spec.storageClassName", "local");
        objects.push(claim.with("spec.resources.requests.storage", format!("{}Gi", random.usize(1..=1000))));
        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": name}});
        objects.push(cpu_pod(number, 1000).with("spec.volumes", vec![volume]));
    }
    Input { objects, terms: Terms { starts: nodes, ..Terms::default() } }
}

/// A team reclaims whole nodes for a gang, where every GPU is a device with a UUID and is held through a claim.
pub(super) fn dra_reclaim(nodes: usize, random: &mut Rng) -> Input {
    let (running, members) = (GPUS_PER_NODE * nodes, reclaimed(nodes));
    let mut objects: Vec<_> = (0..nodes).flat_map(|number| [cpu_node(number), slice(number)]).collect();
    objects.push(object(DEVICES, "DeviceClass", "gpu"));
    for number in 0..running {
        let (node, uid) = (format!("n{}", number / GPUS_PER_NODE), format!("p{number}"));
        let (pod, claim) = claimant(number, 1);
        let device = json!({"request": "gpus", "driver": GPUS, "pool": node, "device": format!("gpu{}", number % GPUS_PER_NODE)});
        let status = json!({
            "reservedFor": [{"resource": "pods", "name": uid, "uid": uid}],
            "allocation": {"devices": {"results": [device]}, "nodeSelector": node_terms("matchFields", "metadata.name", &[&node])},
        });
        let pod =
            pod.with("metadata.uid", uid).with("spec.nodeName", node).in_queue(&team(random.usize(..TEAMS)));
        objects.extend([pod, claim.with("status", status)]);
    }
    for (pod, claim) in (running..running + members).map(|number| claimant(number, GPUS_PER_NODE)) {
        objects.extend([pod.in_gang("owed", members).in_queue(&team(TEAMS)), claim]);
    }
    Input { objects, terms: reclaim_terms(members) }
}

fn slice(node: usize) -> Value {
    let name = format!("n{node}");
    let device = |slot| json!({"name": format!("gpu{slot}"), "attributes": {"uuid": {"string": format!("{name}-{slot}")}}});
    let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": GPUS, "nodeName": name, "pool": pool, "devices": (0..GPUS_PER_NODE).map(device).collect::<Value>()});
    object(DEVICES, "ResourceSlice", &name).with("spec", spec)
}

/// A pod, and its claim on so many GPUs.
fn claimant(number: usize, gpus: usize) -> (Value, Value) {
    let name = format!("c{number}");
    let request = json!({"name": "gpus", "exactly": {"deviceClassName": "gpu", "count": gpus}});
    let claim = object(DEVICES, "ResourceClaim", &name).with("spec.devices.requests", vec![request]);
    (
        cpu_pod(number, 1000)
            .with("spec.resourceClaims", json!([{"name": "gpus", "resourceClaimName": name}])),
        claim,
    )
}
