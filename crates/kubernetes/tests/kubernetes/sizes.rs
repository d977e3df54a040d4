//! Pod sizes, against the values that kube-scheduler computes.

use bayplan_resources::Amount;
use serde_json::{Value, json};

use crate::convert::pod;

/// Reads `cpu=1, memory=2Gi` as a resource list.
fn list(text: &str) -> Value {
    text.split(", ").filter_map(|pair| pair.split_once('=')).collect()
}

fn container(requests: &str) -> Value {
    json!({"name": "c", "resources": {"requests": list(requests), "limits": {"cpu": "99"}}})
}

fn sidecar(requests: &str) -> Value {
    json!({"name": "c", "restartPolicy": "Always", "resources": {"requests": list(requests)}})
}

fn amount(text: &str) -> Amount {
    text.parse::<Amount>().unwrap() + &"pods=1".parse().unwrap()
}

#[test]
fn a_pod_takes_the_larger_of_running_and_starting() {
    let c = container;
    for (init, containers, expected) in [
        (vec![], vec![c("cpu=1, memory=1Gi"), c("cpu=500m")], "cpu=1500m, memory=1Gi"),
        (vec![c("cpu=3"), c("memory=2Gi")], vec![c("cpu=1, memory=3Gi")], "cpu=3, memory=3Gi"),
        (vec![sidecar("cpu=1")], vec![c("cpu=2")], "cpu=3"),
        (vec![sidecar("cpu=1"), c("cpu=4")], vec![c("cpu=2")], "cpu=5"),
        (vec![c("cpu=4"), sidecar("cpu=1")], vec![c("cpu=2")], "cpu=4"),
        (vec![sidecar("cpu=1"), c("cpu=4"), sidecar("cpu=3")], vec![c("cpu=2")], "cpu=6"),
        (vec![], vec![c("cpu=0.0004, memory=1500m"); 2], "cpu=1m, memory=3"),
        (vec![], vec![c("widgets=1, a.io/gpu=2, hugepages-2Mi=4Mi")], "a.io/gpu=2, hugepages-2Mi=4Mi"),
    ] {
        let spec = json!({"spec": {"initContainers": init, "containers": containers}});
        assert_eq!(**pod(&spec).pod.shape.requests.actual(), amount(expected), "{spec}");
    }
}

#[test]
fn the_three_forms_differ_in_what_they_assume() {
    for (containers, pod_level, overhead, [actual, padded, scored]) in [
        (
            ["cpu=1", "memory=1Mi"],
            "",
            "",
            ["cpu=1, memory=1Mi", "cpu=1100m, memory=201Mi", "cpu=1100m, memory=201Mi"],
        ),
        (["cpu=0, memory=0", "cpu=1, memory=0"], "", "", ["cpu=1", "cpu=1", "cpu=1"]),
        (["", ""], "", "cpu=50m", ["cpu=50m", "cpu=250m, memory=400Mi", "cpu=250m, memory=400Mi"]),
        (["", ""], "cpu=2", "", ["cpu=2", "cpu=2, memory=400Mi", "cpu=200m, memory=400Mi"]),
        (
            ["memory=1Mi", ""],
            "cpu=2",
            "cpu=1",
            ["cpu=3, memory=1Mi", "cpu=3, memory=1Mi", "cpu=1200m, memory=201Mi"],
        ),
        (["cpu=1, memory=0"; 2], "a.io/gpu=1", "", ["cpu=2", "cpu=2", "cpu=2"]),
    ] {
        let spec = json!({"spec": {
            "containers": containers.map(container),
            "resources": {"requests": list(pod_level)},
            "overhead": list(overhead),
        }});
        let converted = pod(&spec).pod;
        let requests = &converted.shape.requests;
        let forms = [&**requests.actual(), requests.padded(), requests.scored()].map(Amount::clone);
        assert_eq!(forms, [actual, padded, scored].map(amount), "{spec}");
    }
}

#[test]
fn a_pod_being_resized_holds_the_largest_of_its_sizes() {
    for (wanted, given, allocated, pending, expected) in [
        ("cpu=1", "cpu=3", "cpu=2", "", "cpu=3"),
        ("cpu=1", "cpu=2", "cpu=3", "", "cpu=3"),
        ("cpu=4", "cpu=2", "cpu=2", "Deferred", "cpu=4"),
        ("cpu=4", "cpu=2", "cpu=2", "Infeasible", "cpu=2"),
    ] {
        let statuses = json!([{"name": "c", "resources": {"requests": list(given)}, "allocatedResources": list(allocated)}]);
        let conditions = json!([{"type": "PodResizePending", "status": "True", "reason": pending}]);
        for (key, status_key, container) in [
            ("containers", "containerStatuses", container(wanted)),
            ("initContainers", "initContainerStatuses", sidecar(wanted)),
            ("initContainers", "initContainerStatuses", container(wanted)),
        ] {
            let resized = json!({
                "spec": {"nodeName": "n", key: [container]},
                "status": {status_key: statuses, "conditions": conditions},
            });
            assert_eq!(**pod(&resized).pod.shape.requests.actual(), amount(expected), "{resized}");
        }
        let as_a_whole = json!({
            "spec": {"nodeName": "n", "resources": {"requests": list(wanted)}, "containers": [container("cpu=1")]},
            "status": {"resources": {"requests": list(given)}, "allocatedResources": list(allocated), "conditions": conditions},
        });
        assert_eq!(**pod(&as_a_whole).pod.shape.requests.actual(), amount(expected), "{as_a_whole}");
    }
}

#[test]
fn a_bound_pod_is_charged_for_what_its_claims_take_of_the_node() {
    let claims = json!([
        {"containers": ["a", "b"], "overhead": [{"name": "memory", "perPod": "1Gi", "perContainer": "2Gi"}]},
        {"mapping": [{"name": "cpu", "quantity": "4"}, {"name": "hugepages-2Mi", "quantity": "2Mi"}]},
        {"resources": {"cpu": "2"}},
    ]);
    let bound = pod(&json!({
        "spec": {"nodeName": "n", "containers": [container("cpu=1")]},
        "status": {"nodeAllocatableResourceClaimStatuses": claims},
    }));
    assert_eq!(**bound.pod.shape.requests.actual(), amount("cpu=7, memory=5Gi, hugepages-2Mi=2Mi"));
}

#[test]
fn a_bound_pod_with_an_odd_quantity_is_charged_for_the_rest() {
    let containers = [container("cpu=many, memory=1Gi"), container("cpu=2, memory=-1Gi")];
    let bound = pod(&json!({"spec": {"nodeName": "n", "containers": containers}}));
    assert_eq!(**bound.pod.shape.requests.actual(), amount("cpu=2, memory=1Gi"));
}
