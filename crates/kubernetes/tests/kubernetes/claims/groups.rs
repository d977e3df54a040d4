//! The claims of Kubernetes' own `PodGroup`.

use std::sync::atomic::Ordering::SeqCst;

use bayplan_framework::engine::Path;
use serde_json::{Value, json};

use crate::harness::Harness;
use crate::objects::*;

const VERSION: &str = "scheduling.k8s.io/v1beta1";

fn group(claim: &Value) -> Value {
    let spec = json!({"schedulingPolicy": {"basic": {}}, "resourceClaims": [claim]});
    with(
        object("PodGroup", "g", json!({"apiVersion": VERSION, "spec": spec})),
        "metadata.namespace",
        "default",
    )
}

fn member(name: &str, claim: &Value) -> Value {
    with(
        with(pod(name, "1"), "spec.schedulingGroup.podGroupName", "g"),
        "spec.resourceClaims",
        json!([claim]),
    )
}

fn named() -> Value {
    json!({"name": "gpu", "resourceClaimName": "c"})
}

fn cluster() -> Harness {
    Harness::new([node("n1"), gpus("n1", 1), gpu_class(), gpu_claim("c", 1, 100), group(&named())])
}

#[test]
fn a_matching_claim_is_reserved_for_the_group_and_any_other_for_the_pod() {
    let mut harness = cluster();
    harness.add([member("a", &named()), member("b", &named())]);
    let user =
        json!({"apiGroup": "scheduling.k8s.io", "resource": "podgroups", "name": "g", "uid": "PodGroup-g"});
    assert_eq!(harness.server.find("ResourceClaim", "c")["status"]["reservedFor"], json!([user]));
    harness.add([member("other", &with(named(), "name", "mine"))]);
    assert_eq!(
        (harness.places(), harness.allocation("c")),
        ("a@n1 b@n1 other@n1".into(), "n1/gpu0 for g for other".into())
    );
}

#[test]
fn a_claim_from_a_template_serves_the_group_that_owns_it_and_no_other() {
    let entry = json!({"name": "gpu", "resourceClaimTemplateName": "t"});
    let owner = json!([{"apiVersion": VERSION, "kind": "PodGroup", "name": "g", "uid": "PodGroup-g", "controller": true}]);
    let claim = with(gpu_claim("c", 1, 100), "metadata.ownerReferences", owner);
    let made = |name| with(member(name, &entry), "status.resourceClaimStatuses", json!([named()]));
    let stranger = with(made("x"), "spec.schedulingGroup", Value::Null);
    let mut harness = Harness::new([node("n1"), gpus("n1", 1), gpu_class(), claim, group(&entry)]);
    assert_eq!(harness.add([made("a"), made("b"), stranger]).places(), "a@n1 b@n1 x@-");
    assert_eq!(harness.allocation("c"), "n1/gpu0 for g");
    assert!(harness.why("x").contains("pod is not owner"));
}

#[test]
fn the_devices_stay_with_the_group_so_no_member_is_evicted_for_them() {
    let mut harness = cluster();
    harness.add([member("a", &named())]);
    let [claim, urgent] = gpu_pod("urgent", 1);
    assert_eq!(harness.add([claim, with(urgent, "spec.priority", 5)]).places(), "a@n1 urgent@-");
    harness.server.delete("Pod", "a");
    assert_eq!(harness.wait(10).places(), "urgent@-");
    // What the controller does once the group is deleted.
    harness.server.patch("ResourceClaim", "c", &json!({"status": null}));
    assert_eq!(harness.settle().places(), "urgent@n1");
}

#[test]
fn the_claim_is_charged_once_as_members_come_and_go() {
    let config = "[queues.default]\nmax = { 'gpu.deviceclass.resource.k8s.io/devices' = 2 }";
    let objects = [node("n1"), gpus("n1", 4), gpu_class(), gpu_claim("c", 1, 100), group(&named())];
    for order in [["a", "b", "c"], ["c", "b", "a"], ["b", "c", "a"]] {
        let mut harness = Harness::configured(config, Path::Fast, objects.clone());
        for name in ["b", "a", "c"] {
            harness.add([member(name, &named())]);
        }
        harness.add(gpu_pod("x", 1));
        harness.add(gpu_pod("y", 1));
        for name in order {
            assert!(harness.places().ends_with("x@n1 y@-"), "{order:?}: {}", harness.places());
            harness.server.delete("Pod", name);
            harness.wait(10);
        }
        assert_eq!(harness.places(), "x@n1 y@n1");
    }
}

#[test]
fn a_group_that_has_not_started_can_get_other_devices() {
    let mut harness = cluster();
    harness.server.refuses_binds.store(true, SeqCst);
    assert_eq!(harness.add([member("a", &named())]).allocation("c"), "n1/gpu0 for g");
    harness.server.refuses_binds.store(false, SeqCst);
    harness.add([with(node("n1"), "spec.unschedulable", true), node("n2"), gpus("n2", 1)]).wait(10);
    assert_eq!((harness.places(), harness.allocation("c")), ("a@n2".into(), "n2/gpu0 for g".into()));
}
