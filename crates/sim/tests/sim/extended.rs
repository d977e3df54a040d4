//! Extended resources, on a cluster in which some nodes have a device plugin and others a DRA driver.

use bayplan_sim::Report;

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
fn devices_come_free_again_in_a_replay() {
    let pods: Vec<_> =
        (0..6).map(|number| gpu_pod(&format!("p{number}"), 2, "a", "activeDeadlineSeconds: 60")).collect();
    let mut simulation = configured("");
    simulation.read("in.yaml", manifests(&pods).as_bytes()).unwrap();
    let report = simulation.replay().unwrap();
    assert_eq!(report.pods.iter().filter_map(|pod| pod.end).max().unwrap().as_secs(), 180);
}
