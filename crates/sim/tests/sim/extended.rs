//! Extended resources, on a cluster in which some nodes have a device plugin and others a DRA driver.

use bayplan_framework::plugin::Needs;
use bayplan_sim::{Report, Trimmer};
use serde_json::{Value, json};

use crate::devices::{given, host};
use crate::{configured, finish, node, places, pod};

const CLASS: &str =
    "{kind: DeviceClass, metadata: {name: gpu}, spec: {extendedResourceName: nvidia.com/gpu}}";

/// The nodes `dra` and `plugin`, with two GPUs each, and `pods`.
fn manifests(pods: &[String]) -> String {
    let plugin = node("plugin", "").replace("cpu: 4", "cpu: 4, nvidia.com/gpu: 2");
    let cluster = [CLASS.to_owned(), host("dra", "devices: [{name: x}, {name: z}]"), plugin];
    [&cluster, pods].concat().join("\n---\n")
}

fn run(config: &str, pods: &[String]) -> Report {
    finish(configured(config), manifests(pods)).unwrap()
}

fn gpu_pod(name: &str, count: usize, queue: &str, spec: &str) -> String {
    pod(name, &format!("100m, nvidia.com/gpu: {count}"), spec)
        .replace("labels: {", &format!("labels: {{bayplan.io/queue: {queue}, "))
}

#[test]
fn nobody_is_evicted_while_devices_are_idle() {
    let report =
        run("", &[gpu_pod("old", 2, "a", "nodeName: plugin"), gpu_pod("urgent", 2, "a", "priority: 10")]);
    assert!(given(&report).ends_with("urgent:x,z") && report.evicted.is_empty(), "{}", given(&report));
}

#[test]
fn weighted_shares_divide_the_gpus_of_both_kinds_of_node() {
    let mut pods: Vec<_> = ["dra", "dra", "plugin", "plugin"]
        .iter()
        .enumerate()
        .map(|(number, node)| gpu_pod(&format!("a{number}"), 1, "a", &format!("nodeName: {node}")))
        .collect();
    pods.extend((0..4).map(|number| gpu_pod(&format!("b{number}"), 1, "b", "")));
    let report = run("[queues.a]\nweight = 1\n[queues.b]\nweight = 3", &pods);
    let started = report.pods.iter().filter(|pod| pod.name.starts_with('b') && pod.node.is_some());
    assert_eq!((started.count(), report.evicted.len()), (3, 3), "{}", places(&report));
}

#[test]
fn gpus_are_packed_on_either_kind_of_node() {
    for (config, first) in
        [("", "dra"), ("", "plugin"), ("preset = 'gpu'", "dra"), ("preset = 'gpu'", "plugin")]
    {
        let pinned = format!("nodeName: {first}");
        let report =
            run(config, &[gpu_pod("a", 1, "a", &pinned), gpu_pod("b", 1, "a", ""), gpu_pod("c", 2, "a", "")]);
        assert!(places(&report).contains(&format!("b@{first}")), "{config}: {}", places(&report));
        assert!(!places(&report).contains("@-"));
    }
}

#[test]
fn more_devices_than_one_claim_holds_go_to_a_device_plugin() {
    let devices: Vec<_> = (0..40).map(|number| format!("{{name: d{number}}}")).collect();
    let nics = CLASS.replace("{name: gpu}", "{name: nic}").replace("nvidia.com/gpu", "example.com/nic");
    let dra = host("dra", &format!("devices: [{}]", devices.join(", ")));
    let plugin = node("plugin", "").replace("cpu: 4", "cpu: 4, nvidia.com/gpu: 64, example.com/nic: 64");
    let preferred = "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: \
        [{weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [dra]}]}}]}}";
    for (requests, expected) in [
        ("nvidia.com/gpu: 8, example.com/nic: 24", "a@dra"),
        ("nvidia.com/gpu: 8, example.com/nic: 32", "a@plugin"),
        ("nvidia.com/gpu: 33", "a@plugin"),
    ] {
        let pod = pod("a", &format!("100m, {requests}"), preferred);
        let report = finish(configured(""), [CLASS, &nics, &dra, &plugin, &pod].join("\n---\n")).unwrap();
        assert_eq!(places(&report), expected, "{requests}");
    }
}

#[test]
fn in_a_snapshot_a_running_pod_keeps_its_device_and_counts_once() {
    let metadata =
        |name: &str| json!({"name": name, "namespace": "default", "uid": name, "resourceVersion": "1"});
    let pod = |name: &str| {
        let container = json!({"name": "main", "resources": {"requests": {"nvidia.com/gpu": "1"}}});
        json!({"kind": "Pod", "metadata": metadata(name), "spec": {"containers": [container]}})
    };
    let mut running = pod("a");
    running["spec"]["nodeName"] = "dra".into();
    running["status"] =
        json!({"phase": "Running", "extendedResourceClaimStatus": {"resourceClaimName": "made"}});
    let result = json!({"request": "r", "driver": "gpu.example.com", "pool": "dra", "device": "y"});
    let mut claim = json!({
        "kind": "ResourceClaim", "metadata": metadata("made"),
        "spec": {"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu", "count": 1}}]}},
        "status": {"allocation": {"devices": {"results": [result]}}, "reservedFor": [{"resource": "pods", "name": "a", "uid": "a"}]},
    });
    claim["metadata"]["annotations"] = json!({"resource.kubernetes.io/extended-resource-claim": "true"});
    claim["metadata"]["ownerReferences"] =
        json!([{"kind": "Pod", "name": "a", "uid": "a", "controller": true}]);
    let devices = ["x", "y", "z", "spare"].map(|name| json!({"name": name}));
    let slice =
        json!({"driver": "gpu.example.com", "nodeName": "dra", "pool": {"name": "dra"}, "devices": devices});
    let cluster = [
        json!({"kind": "Node", "metadata": {"name": "dra"}, "status": {"capacity": {"cpu": "4"}}}),
        json!({"kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {"extendedResourceName": "nvidia.com/gpu"}}),
        json!({"kind": "ResourceSlice", "metadata": {"name": "dra"}, "spec": slice}),
    ];
    let trimmer = Trimmer::new(&Needs::default());
    let save = |object: Value| {
        let kind = trimmer.kinds().iter().find(|kind| object["kind"] == kind.kind).unwrap();
        kind.trim(format!("{}/v1", kind.group).trim_start_matches('/'), &object).unwrap()
    };
    let saved: Vec<_> =
        cluster.into_iter().chain([claim, running, pod("b"), pod("c"), pod("d")]).map(save).collect();
    let config =
        "[queues.default]\nmax = { 'nvidia.com/gpu' = 3, 'gpu.deviceclass.resource.k8s.io/devices' = 0 }";
    let report = finish(configured(config), json!({"kind": "List", "items": saved}).to_string()).unwrap();
    assert!(given(&report).ends_with(" b:x c:z d:-"), "{}", given(&report));
}

#[test]
fn devices_come_free_again_in_a_replay() {
    let pods: Vec<_> =
        (0..6).map(|number| gpu_pod(&format!("p{number}"), 2, "a", "activeDeadlineSeconds: 60")).collect();
    let mut simulation = configured("");
    simulation.read("in.yaml", manifests(&pods).as_bytes()).unwrap();
    let report = simulation.replay().unwrap();
    assert_eq!(report.pods.iter().filter_map(|pod| pod.end).max().unwrap().as_secs(), 180);
}
