//! Volumes on so many nodes that the fast path judges them in groups, against the plain path that asks about each.

use bayplan_framework::engine::Path;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::Harness;
use crate::objects::*;

/// Enough for a zone to have more nodes than are followed one by one.
const NODES: usize = 140;
const ZONE: &str = "topology.kubernetes.io/zone";

fn some_node(random: &mut Rng) -> String {
    format!("n{}", random.usize(..NODES))
}

fn in_zone(name: &str, random: &mut Rng) -> Value {
    let mut node = node(name);
    node["metadata"]["labels"][ZONE] = random.choice(["a", "a", "a", "b"]).into();
    node
}

fn size(random: &mut Rng) -> String {
    format!("{}Gi", random.u8(1..10))
}

/// A label of one node, or of a zone.
fn place(random: &mut Rng) -> (&'static str, String) {
    if random.u8(..4) == 0 {
        (ZONE, random.choice(["a", "b"]).unwrap().to_owned())
    } else {
        (HOST, some_node(random))
    }
}

fn volume(name: &str, random: &mut Rng) -> Value {
    let ((key, value), volume) =
        (place(random), with(local_volume(name, ""), "spec.capacity.storage", size(random)));
    let terms = json!([{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]);
    let volume = with(volume, "spec.nodeAffinity.required.nodeSelectorTerms", terms);
    let volume = with(volume, "spec.volumeMode", random.choice(["Filesystem", "Filesystem", "Block"]));
    with(volume, "metadata.labels.speed", random.choice(["fast", "slow"]))
}

fn capacity(random: &mut Rng) -> Value {
    let (key, value) = place(random);
    let fields = json!({"storageClassName": "disk", "nodeTopology": {"matchLabels": {key: value}}, "capacity": size(random)});
    object("CSIStorageCapacity", &format!("c{}", random.u8(..8)), fields)
}

fn arrive(harness: &Harness, name: &str, random: &mut Rng) {
    let mut mounts = Vec::new();
    for number in 0..random.choice([1, 1, 2]).unwrap() {
        let name = format!("{name}-{number}");
        let mut claim = with(
            volume_claim(&name),
            "spec.resources.requests.storage",
            format!("{}Gi", 3 * random.u8(1..4)),
        );
        if random.u8(..5) == 0 {
            claim = with(claim, "spec.selector.matchLabels.speed", "fast");
        }
        harness.server.put(claim);
        mounts.push(json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    }
    harness.server.put(with(pod(name, "1"), "spec.volumes", mounts));
}

fn play(seed: u64, path: Path) -> Harness {
    let mut random = Rng::with_seed(seed);
    let driver = object("CSIDriver", "csi", json!({"spec": {"storageCapacity": true}}));
    let class = storage_class(if seed.is_multiple_of(3) { "kubernetes.io/no-provisioner" } else { "csi" });
    let mut objects = vec![driver, class, capacity(&mut random), volume("first", &mut random)];
    // The zone is small at first, and grows past the bound.
    objects.extend((0..NODES / 2).map(|number| in_zone(&format!("n{number}"), &mut random)));
    let mut harness = Harness::configured("", path, objects);
    for step in 0..NODES / 2 {
        harness.server.put(in_zone(&format!("n{}", NODES / 2 + step), &mut random));
        let limit = json!({"spec": {"drivers": [{"name": "csi", "allocatable": {"count": random.u8(..3)}}]}});
        harness.server.put(object("CSINode", &some_node(&mut random), limit));
        match random.u8(..12) {
            0..4 => arrive(&harness, &format!("p{step}"), &mut random),
            4..7 => _ = harness.server.put(volume(&format!("v{step}"), &mut random)),
            7 | 8 => _ = harness.server.put(capacity(&mut random)),
            9 => _ = harness.server.put(in_zone(&some_node(&mut random), &mut random)),
            10 => harness.server.delete("Node", &format!("n{step}")),
            _ => _ = harness.bind_volumes(),
        }
        harness.wait(1);
    }
    harness.bind_volumes().wait(20);
    harness
}

#[test]
fn groups_of_nodes_get_the_answers_that_each_would() {
    let (mut bound, mut said) = (0, String::new());
    for seed in 0..6 {
        let [fast, plain] = [Path::Fast, Path::Plain].map(|path| play(seed, path));
        assert_eq!(fast.said, plain.said, "seed {seed}");
        assert!(fast.server.all(None) == plain.server.all(None), "seed {seed}");
        bound += fast.places().matches("@n").count();
        said.extend(fast.said.values().flatten().map(String::as_str));
    }
    assert!(bound > 20, "only {bound} pods were bound");
    for reason in ["available persistent volumes", "enough free storage", "max volume count"] {
        assert!(said.contains(reason), "no pod was told of {reason}");
    }
    assert!(!said.contains("panicked") && !said.contains("two answers"));
}
