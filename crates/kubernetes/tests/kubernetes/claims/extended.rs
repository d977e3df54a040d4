//! Extended resources that a class of devices serves.

use std::sync::atomic::Ordering::SeqCst;

use bayplan_framework::engine::Path;
use serde_json::{Value, json};

use crate::harness::{Harness, list, text};
use crate::objects::*;

fn cluster(count: usize) -> [Value; 3] {
    [node("dra"), gpus("dra", count), extended_class()]
}

fn gpu_user(name: &str, count: usize) -> Value {
    requesting(pod(name, "100m"), count)
}

fn status(harness: &Harness, pod: &str) -> Value {
    harness.server.find("Pod", pod)["status"]["extendedResourceClaimStatus"].clone()
}

fn claim(harness: &Harness, pod: &str) -> Value {
    harness.server.find("ResourceClaim", text(&status(harness, pod)["resourceClaimName"]))
}

fn devices(harness: &Harness, pod: &str) -> String {
    harness.allocation(text(&status(harness, pod)["resourceClaimName"]))
}

/// `a` has its claim written on `dra`, and is not bound.
fn half_bound() -> Harness {
    let mut harness = Harness::new(cluster(1));
    harness.server.refuses_binds.store(true, SeqCst);
    assert_eq!(harness.add([gpu_user("a", 1)]).places(), "a@-");
    assert_eq!(devices(&harness, "a"), "dra/gpu0 for a");
    harness.server.refuses_binds.store(false, SeqCst);
    harness
}

/// What kube-scheduler writes for a pod that gets `gpu0` of `dra`.
fn written_by_another(pod: Value) -> [Value; 2] {
    let (name, uid) = (&pod["metadata"]["name"], &pod["metadata"]["uid"]);
    let result = json!({"request": "gpu", "driver": "gpu.example.com", "pool": "dra", "device": "gpu0"});
    let status = json!({"allocation": {"devices": {"results": [result]}}, "reservedFor": [{"resource": "pods", "name": name, "uid": uid}]});
    let mut claim = with(gpu_claim("theirs", 1, 100), "status", status);
    claim["metadata"]["annotations"] = json!({"resource.kubernetes.io/extended-resource-claim": "true"});
    claim["metadata"]["finalizers"] = json!(["resource.kubernetes.io/delete-protection"]);
    claim["metadata"]["ownerReferences"] =
        json!([{"kind": "Pod", "name": name, "uid": uid, "controller": true}]);
    [claim, with(pod, "status.extendedResourceClaimStatus.resourceClaimName", "theirs")]
}

#[test]
fn writes_the_claim_and_the_status_that_a_kubelet_needs() {
    let mut harness = Harness::new(cluster(2));
    harness.add([with(extended_class(), "spec.config", json!([{"opaque": {"driver": "gpu.example.com"}}]))]);
    assert_eq!(harness.add([gpu_user("a", 2)]).places(), "a@dra");
    let request = "container-0-request-1";
    assert_eq!(
        status(&harness, "a")["requestMappings"],
        json!([{"containerName": "main", "resourceName": GPU, "requestName": request}])
    );
    let claim = claim(&harness, "a");
    assert_eq!(
        claim["metadata"]["annotations"],
        json!({"resource.kubernetes.io/extended-resource-claim": "true"})
    );
    assert_eq!(claim["metadata"]["ownerReferences"][0]["uid"], "Pod-a");
    let exactly = json!({"deviceClassName": "gpu", "allocationMode": "ExactCount", "count": 2});
    assert_eq!(claim["spec"]["devices"]["requests"], json!([{"name": request, "exactly": exactly}]));
    let allocated = &claim["status"]["allocation"]["devices"];
    assert_eq!(allocated["results"][1]["request"], request);
    assert_eq!(allocated["config"][0]["requests"], json!([request]));
    assert_eq!(devices(&harness, "a"), "dra/gpu0 dra/gpu1 for a");
}

#[test]
fn containers_that_run_together_get_different_devices() {
    let container = |name: &str, count: usize| {
        let policy = (name == "side").then_some("Always");
        json!({"name": name, "restartPolicy": policy, "resources": {"requests": {GPU: count}}})
    };
    for (init, main, expected) in [
        (vec![], vec![("x", 1), ("y", 2)], "x=0 y=12"),
        (vec![("first", 2)], vec![("x", 1), ("y", 2)], "first=12 x=0 y=12"),
        (vec![("side", 1), ("first", 3), ("second", 1)], vec![("x", 1)], "first=123 second=1 side=0 x=1"),
        (vec![("first", 1), ("second", 2)], vec![("x", 0)], "first=01 second=01"),
    ] {
        let [init, main] = [init, main]
            .map(|all| all.into_iter().map(|(name, count)| container(name, count)).collect::<Vec<_>>());
        let mut harness = Harness::new(cluster(4));
        harness.add([with(with(pod("a", "1"), "spec.containers", main), "spec.initContainers", init)]);
        let (status, claim) = (status(&harness, "a"), claim(&harness, "a"));
        let mut given = std::collections::BTreeMap::<&str, String>::new();
        for result in list(&claim["status"]["allocation"]["devices"]["results"]) {
            let mappings = list(&status["requestMappings"]).iter();
            for mapping in mappings.filter(|mapping| mapping["requestName"] == result["request"]) {
                *given.entry(text(&mapping["containerName"])).or_default() += &text(&result["device"])[3..];
            }
        }
        let given: Vec<_> =
            given.iter().map(|(container, devices)| format!("{container}={devices}")).collect();
        assert_eq!(given.join(" "), expected);
    }
}

#[test]
fn a_device_plugin_serves_what_it_offers_and_a_claim_the_rest() {
    let mut harness = Harness::new([plugin_node("dra", 1), gpus("dra", 1), extended_class()]);
    let mut both = gpu_user("a", 1);
    both["spec"]["containers"][0]["resources"]["requests"]["deviceclass.resource.kubernetes.io/gpu"] =
        1.into();
    assert_eq!(harness.add([both, gpu_user("b", 1)]).places(), "a@dra b@-");
    let mappings = &status(&harness, "a")["requestMappings"];
    assert_eq!(list(mappings).len(), 1);
    assert_eq!(mappings[0]["resourceName"], "deviceclass.resource.kubernetes.io/gpu");
}

#[test]
fn a_limit_counts_both_kinds_of_node_under_the_name_that_was_requested() {
    let config =
        "[queues.default]\nmax = { 'nvidia.com/gpu' = 3, 'gpu.deviceclass.resource.k8s.io/devices' = 0 }";
    let mut harness =
        Harness::configured(config, Path::Fast, cluster(2).into_iter().chain([plugin_node("plugin", 2)]));
    harness.add(["a", "b", "c", "d"].map(|name| gpu_user(name, 1)));
    for _ in 0..2 {
        let places = harness.places();
        assert!(
            places.contains("@dra") && places.contains("@plugin") && places.matches("@-").count() == 1,
            "{places}"
        );
        assert!(harness.why("d").starts_with("QuotaExceeded") && harness.why("d").contains(GPU));
        harness.restart();
        harness.settle();
    }
}

#[test]
fn claims_and_extended_resources_share_a_nodes_devices_and_preempt_each_other() {
    let mut harness = Harness::new(cluster(1));
    harness.add(gpu_pod("a", 1));
    assert_eq!(harness.add([gpu_user("b", 1)]).places(), "a@dra b@-");
    assert_eq!(harness.add([with(gpu_user("c", 1), "spec.priority", 1)]).places(), "b@- c@dra");
    let [claim, urgent] = gpu_pod("d", 1);
    assert_eq!(harness.add([claim, with(urgent, "spec.priority", 2)]).places(), "b@- d@dra");
    harness.server.delete("Pod", "d");
    assert_eq!(harness.settle().places(), "b@dra");
    assert_eq!(devices(&harness, "b"), "dra/gpu0 for b");
}

#[test]
fn a_gang_spans_both_kinds_of_node_or_gets_no_claim() {
    let mut harness = Harness::new(cluster(2));
    harness.add(["a", "b", "c"].map(|name| in_gang(gpu_user(name, 1), "g", 3)));
    assert_eq!(harness.server.all(Some("ResourceClaim")).len(), 0);
    assert_eq!(harness.add([plugin_node("plugin", 1)]).places().matches("@-").count(), 0);
    assert_eq!(harness.server.all(Some("ResourceClaim")).len(), 2);
}

#[test]
fn the_latest_class_serves_a_name_from_when_it_appears() {
    let mut harness = Harness::new([node("dra"), gpus("dra", 2), gpu_class(), gpu_user("a", 1)]);
    assert!(harness.settle().why("a").contains("Insufficient nvidia.com/gpu"));
    let class = |name: &str, year: u32| {
        let class = with(extended_class(), "metadata.name", name);
        with(class, "metadata.creationTimestamp", format!("{year}-01-01T00:00:00Z"))
    };
    assert_eq!(harness.add([class("a", 2025), class("c", 2026), class("b", 2026)]).places(), "a@dra");
    assert_eq!(claim(&harness, "a")["spec"]["devices"]["requests"][0]["exactly"]["deviceClassName"], "b");
    for name in ["a", "b", "c"] {
        harness.server.delete("DeviceClass", name);
    }
    assert_eq!(harness.add([gpu_user("b", 1)]).places(), "a@dra b@-");
}

#[test]
fn devices_that_many_nodes_reach_are_given_once() {
    let everywhere = with(with(gpus("fabric", 1), "spec.nodeName", ""), "spec.allNodes", true);
    let mut harness =
        Harness::new([node("n1"), node("n2"), extended_class(), gpu_user("a", 1), gpu_user("b", 1)]);
    assert_eq!(harness.settle().add([everywhere]).places(), "a@n1 b@-");
}

#[test]
fn after_a_failed_bind_and_a_restart_the_same_claim_is_used() {
    let mut harness = half_bound();
    let uid = claim(&harness, "a")["metadata"]["uid"].clone();
    harness.restart();
    assert_eq!(harness.settle().places(), "a@dra");
    assert_eq!(
        (&claim(&harness, "a")["metadata"]["uid"], &*devices(&harness, "a")),
        (&uid, "dra/gpu0 for a")
    );
}

#[test]
fn an_earlier_claim_on_another_class_is_replaced() {
    let mut harness = half_bound();
    harness.server.delete("DeviceClass", "gpu");
    assert_eq!(harness.add([with(extended_class(), "metadata.name", "new")]).wait(10).places(), "a@dra");
    assert_eq!(claim(&harness, "a")["spec"]["devices"]["requests"][0]["exactly"]["deviceClassName"], "new");
}

#[test]
fn a_pod_that_goes_to_a_device_plugin_after_all_leaves_no_claim() {
    for restarts in [false, true] {
        let mut harness = half_bound();
        harness.add([with(node("dra"), "spec.unschedulable", true), plugin_node("plugin", 1)]);
        if restarts {
            harness.restart();
        }
        assert_eq!(harness.wait(10).places(), "a@plugin");
        assert_eq!(
            (status(&harness, "a"), harness.server.all(Some("ResourceClaim")).len()),
            (Value::Null, 0)
        );
    }
}

#[test]
fn what_another_scheduler_has_left_for_a_waiting_pod_is_replaced() {
    let mut harness = Harness::new(cluster(1).into_iter().chain(written_by_another(gpu_user("a", 1))));
    assert_eq!(harness.settle().places(), "a@dra");
    assert_eq!(
        (&*devices(&harness, "a"), harness.server.all(Some("ResourceClaim")).len()),
        ("dra/gpu0 for a", 1)
    );
}

#[test]
fn a_pod_that_another_scheduler_has_bound_takes_its_device_once_and_can_be_preempted() {
    let running = written_by_another(with(gpu_user("a", 1), "spec.nodeName", "dra"));
    let mut harness = Harness::new(cluster(2).into_iter().chain(running));
    harness.add([with(gpu_user("b", 1), "spec.priority", 1)]);
    assert_eq!((devices(&harness, "b"), harness.evicted.len()), ("dra/gpu1 for b".into(), 0));
    assert_eq!(harness.add([with(gpu_user("c", 1), "spec.priority", 1)]).places(), "b@dra c@dra");
    assert_eq!(
        (devices(&harness, "c"), harness.allocation("theirs")),
        ("dra/gpu0 for c".into(), String::new())
    );
}
