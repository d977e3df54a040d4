use std::sync::atomic::Ordering::SeqCst;

use bayplan_framework::engine::Path;
use serde_json::{Value, json};

use crate::harness::Harness;
use crate::objects::*;
use crate::server::Fate;

fn cluster(nodes: &[(&str, usize)]) -> Vec<Value> {
    nodes.iter().flat_map(|(name, count)| [node(name), gpus(name, *count)]).chain([gpu_class()]).collect()
}

/// `a` has its claim written on `n1`, and is not bound.
fn half_bound() -> Harness {
    let mut harness = Harness::new(cluster(&[("n1", 1)]));
    harness.server.refuses_binds.store(true, SeqCst);
    harness.add(gpu_pod("a", 1));
    assert_eq!((harness.places(), harness.allocation("a")), ("a@-".into(), "n1/gpu0 for a".into()));
    harness.server.refuses_binds.store(false, SeqCst);
    harness
}

#[test]
fn writes_all_that_a_driver_needs() {
    let opaque = |from| json!({"driver": "gpu.example.com", "parameters": {"from": from}});
    let class = with(gpu_class(), "spec.config", json!([{"opaque": opaque("class")}]));
    let mut claim = gpu_claim("a", 1, 30);
    claim["spec"]["devices"]["config"] =
        json!([{"opaque": opaque("claim")}, {"requests": ["other"], "opaque": opaque("other")}]);
    claim["spec"]["devices"]["requests"][0]["exactly"]["tolerations"] =
        json!([{"key": "hot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}]);
    let mut harness = Harness::new([node("n1"), gpus("n1", 1), class]);
    assert_eq!(harness.add([claim, using(pod("a", "1"), "a")]).places(), "a@n1");

    let claim = harness.server.find("ResourceClaim", "a");
    assert_eq!(claim["metadata"]["finalizers"], json!(["resource.kubernetes.io/delete-protection"]));
    assert_eq!(claim["status"]["reservedFor"], json!([{"resource": "pods", "name": "a", "uid": "Pod-a"}]));
    let allocation = &claim["status"]["allocation"];
    let result = &allocation["devices"]["results"][0];
    assert_eq!(
        (&result["consumedCapacity"], result["shareID"].as_str().unwrap().len()),
        (&json!({"share": "30"}), 36)
    );
    assert_eq!(
        (&result["tolerations"][0]["effect"], &result["tolerations"][0]["tolerationSeconds"]),
        (&json!("NoExecute"), &json!(5))
    );
    let config = json!([
        {"source": "FromClass", "requests": ["gpu"], "opaque": opaque("class")},
        {"source": "FromClaim", "requests": [], "opaque": opaque("claim")},
    ]);
    assert_eq!(allocation["devices"]["config"], config);
    assert_eq!(allocation["nodeSelector"]["nodeSelectorTerms"][0]["matchFields"][0]["values"], json!(["n1"]));
}

#[test]
fn a_write_whose_answer_is_lost_is_not_made_twice() {
    let mut harness = Harness::new(cluster(&[("n1", 2)]));
    for fate in [Fate::Stored, Fate::StoredButUnanswered] {
        harness.server.fates.0.send(fate).unwrap();
    }
    assert_eq!(harness.add(gpu_pod("a", 1)).places(), "a@n1");
    assert_eq!(harness.allocation("a"), "n1/gpu0 for a");
}

#[test]
fn a_refused_write_frees_the_device_and_is_tried_again() {
    let mut harness = Harness::new(cluster(&[("n1", 1)]));
    harness.server.fates.0.send(Fate::Refused).unwrap();
    harness.add(gpu_pod("a", 1));
    assert!(
        harness.why("a").contains(r#"reserving resourceclaim "a": the API server answered 403"#),
        "{}",
        harness.why("a")
    );
    assert_eq!(harness.add(gpu_pod("b", 1)).places(), "a@- b@n1");
    harness.server.delete("Pod", "b");
    assert_eq!(harness.wait(10).places(), "a@n1");
}

#[test]
fn after_a_restart_a_pod_keeps_the_devices_that_were_written_for_it() {
    let mut harness = half_bound();
    let written = harness.server.find("ResourceClaim", "a");
    // The new node is emptier, and would score higher.
    for object in cluster(&[("n0", 1)]).into_iter().chain([with(pod("other", "2"), "spec.nodeName", "n1")]) {
        harness.server.put(object);
    }
    harness.restart();
    assert_eq!(harness.settle().places(), "a@n1 other@n1");
    assert_eq!(harness.server.find("ResourceClaim", "a"), written);
}

#[test]
fn a_pod_whose_node_has_filled_up_gets_other_devices() {
    let mut harness = half_bound();
    for object in cluster(&[("n2", 1)]).into_iter().chain([with(pod("other", "4"), "spec.nodeName", "n1")]) {
        harness.server.put(object);
    }
    harness.restart();
    assert_eq!(harness.settle().places(), "a@n2 other@n1");
    assert_eq!(harness.allocation("a"), "n2/gpu0 for a");
}

#[test]
fn a_pod_that_cannot_run_keeps_no_device_from_one_that_can() {
    let mut harness = half_bound();
    harness.add([with(pod("other", "3500m"), "spec.nodeName", "n1")]).wait(10);
    assert_eq!(
        harness.add([gpu_claim("b", 1, 100), using(pod("b", "100m"), "b")]).places(),
        "a@- b@n1 other@n1"
    );
    assert_eq!((harness.allocation("a"), harness.allocation("b")), (String::new(), "n1/gpu0 for b".into()));
}

#[test]
fn the_devices_of_another_schedulers_waiting_pod_are_left_alone() {
    let mut harness = half_bound();
    harness.server.patch("Pod", "a", &json!({"spec": {"schedulerName": "another"}}));
    harness.restart();
    assert_eq!(harness.add(gpu_pod("b", 1)).places(), "a@- b@-");
    assert_eq!(harness.allocation("a"), "n1/gpu0 for a");
}

#[test]
fn a_victims_devices_pass_to_the_preemptor_without_a_second_eviction() {
    let mut harness = Harness::new(cluster(&[("n1", 2)]));
    harness.add([gpu_pod("a", 1), gpu_pod("b", 1)].concat());
    let [claim, urgent] = gpu_pod("urgent", 1);
    // No controller runs here, so the victim's claim still has its device.
    harness.add([claim, with(urgent, "spec.priority", 10)]).wait(5);
    assert_eq!((harness.places(), &harness.evicted[..]), ("a@n1 urgent@n1".into(), &["b".to_owned()][..]));
    assert_eq!(
        (harness.allocation("b"), harness.allocation("urgent")),
        (String::new(), "n1/gpu1 for urgent".into())
    );
}

#[test]
fn a_shared_claim_is_allocated_once_and_stays_while_any_user_does() {
    let mut harness = Harness::new(cluster(&[("n1", 1), ("n2", 0)]));
    harness.add([gpu_claim("both", 1, 100), using(pod("a", "1"), "both"), using(pod("b", "1"), "both")]);
    assert_eq!(
        (harness.places(), harness.allocation("both")),
        ("a@n1 b@n1".into(), "n1/gpu0 for a for b".into())
    );

    harness.add([using(pod("c", "3"), "both")]);
    assert!(
        harness.why("c").contains("1 Insufficient cpu, 1 resourceclaim not available on the node"),
        "{}",
        harness.why("c")
    );
    harness.server.delete("Pod", "c");
    harness.server.delete("Pod", "a");
    assert_eq!(harness.add(gpu_pod("d", 1)).places(), "b@n1 d@-");
    harness.server.delete("Pod", "b");
    assert_eq!(harness.settle().places(), "d@n1");
}

#[test]
fn a_gang_writes_nothing_until_all_its_members_have_devices() {
    let members =
        ["a", "b", "c"].map(|name| [gpu_claim(name, 1, 100), in_gang(using(pod(name, "1"), name), "g", 3)]);
    let mut harness = Harness::new(cluster(&[("n1", 2)]));
    assert_eq!(harness.add(members.concat()).places(), "a@- b@- c@-");
    assert!(
        harness
            .server
            .all(Some("ResourceClaim"))
            .iter()
            .all(|claim| claim["status"].is_null() && claim["metadata"]["finalizers"].is_null())
    );
    assert_eq!(harness.add(cluster(&[("n2", 1)])).places().matches("@n").count(), 3);
}

#[test]
fn a_gang_that_was_cut_off_in_mid_bind_starts_elsewhere_whole() {
    let members =
        ["a", "b"].map(|name| [gpu_claim(name, 1, 100), in_gang(using(pod(name, "1"), name), "g", 2)]);
    let mut harness = Harness::new(cluster(&[("n1", 2)]));
    harness.server.refuses_binds.store(true, SeqCst);
    harness.add(members.concat());
    harness.server.refuses_binds.store(false, SeqCst);
    for object in cluster(&[("n2", 2)]).into_iter().chain([with(pod("other", "4"), "spec.nodeName", "n1")]) {
        harness.server.put(object);
    }
    harness.restart();
    assert_eq!(harness.settle().places(), "a@n2 b@n2 other@n1");
}

#[test]
fn devices_are_held_for_a_large_pod_as_they_free_up() {
    let mut harness = Harness::new(cluster(&[("n1", 2)]));
    // With their run times declared, the hold is firm from the first.
    let running = ["a", "b"].map(|name| {
        let [claim, pod] = gpu_pod(name, 1);
        [claim, with(pod, "spec.activeDeadlineSeconds", 3600)]
    });
    harness.add(running.concat()).add(gpu_pod("large", 2)).wait(60);
    harness.server.delete("Pod", "a");
    assert_eq!(harness.add(gpu_pod("small", 1)).places(), "b@n1 large@- small@-");
    harness.server.delete("Pod", "b");
    assert_eq!(harness.settle().places(), "large@n1 small@-");
}

#[test]
fn a_pod_wakes_for_each_thing_that_it_lacked() {
    let mut harness = Harness::new([node("n1")]);
    let templated = with(
        pod("a", "1"),
        "spec.resourceClaims",
        json!([{"name": "gpu", "resourceClaimTemplateName": "t"}]),
    );
    assert!(
        harness
            .add([templated])
            .why("a")
            .starts_with("SchedulingGated: waiting for the resourceclaim controller")
    );
    harness.server.patch(
        "Pod",
        "a",
        &json!({"status": {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "a-1"}]}}),
    );
    assert!(harness.settle().why("a").contains(r#"resourceclaim "a-1" not found"#));
    assert!(harness.add([gpu_claim("a-1", 1, 100)]).why("a").contains("was not created for pod default/a"));
    let owner = json!([{"kind": "Pod", "name": "a", "uid": "Pod-a", "controller": true}]);
    assert!(
        harness
            .add([with(gpu_claim("a-1", 1, 100), "metadata.ownerReferences", owner)])
            .why("a")
            .contains("request gpu: device class gpu does not exist")
    );
    assert!(harness.add([gpu_class()]).wait(10).why("a").contains("1 cannot allocate all claims"));

    let rule = object(
        "DeviceTaintRule",
        "drain",
        json!({"spec": {"deviceSelector": {"pool": "n1"}, "taint": {"key": "k", "effect": "NoSchedule"}}}),
    );
    assert_eq!(harness.add([rule, gpus("n1", 1)]).wait(10).places(), "a@-");
    harness.server.delete("DeviceTaintRule", "drain");
    assert_eq!(harness.wait(10).places(), "a@n1");
}

#[test]
fn a_pool_is_not_used_while_its_driver_updates_it() {
    let part = |name: &str, generation: u8, device: &str| {
        let slice = with(gpus("n1", 0), "spec.devices", json!([{"name": device}]));
        let slice = with(
            slice,
            "spec.pool",
            json!({"name": "n1", "generation": generation, "resourceSliceCount": 2}),
        );
        with(slice, "metadata.name", name)
    };
    let claim = with(
        gpu_claim("a", 1, 100),
        "spec.devices.requests",
        json!([{"name": "gpu", "exactly": {"deviceClassName": "gpu", "allocationMode": "All"}}]),
    );
    let mut harness = Harness::new([node("n1"), gpu_class(), part("one", 1, "old"), part("two", 2, "y")]);
    assert_eq!(harness.add([claim, using(pod("a", "1"), "a")]).places(), "a@-");
    assert_eq!(harness.add([part("one", 2, "x")]).allocation("a"), "n1/x n1/y for a");
}

#[test]
fn a_device_on_the_network_stays_taken_when_its_users_node_leaves() {
    let fabric = with(with(gpus("fabric", 1), "spec.nodeName", Value::Null), "spec.allNodes", true);
    let mut harness = Harness::new([node("n1"), gpu_class(), fabric]);
    harness.add(gpu_pod("a", 1));
    assert!(harness.server.find("ResourceClaim", "a")["status"]["allocation"]["nodeSelector"].is_null());
    harness.server.delete("Node", "n1");
    harness.add([node("n2")]).add(gpu_pod("b", 1));
    assert!(harness.why("b").contains("1 cannot allocate all claims"), "{}", harness.why("b"));
}

#[test]
fn a_queue_is_charged_the_same_after_a_restart() {
    let config = "[queues.default]\nmax = { 'gpu.deviceclass.resource.k8s.io/devices' = '500m' }";
    let mut harness = Harness::configured(config, Path::Fast, cluster(&[("n1", 2)]));
    harness.add([gpu_claim("both", 1, 30), using(pod("a", "1"), "both")]).add([using(pod("b", "1"), "both")]);
    harness.restart();
    harness.add([gpu_claim("c", 1, 30), using(pod("c", "1"), "c")]);
    assert_eq!(harness.places(), "a@n1 b@n1 c@-");
    assert!(
        harness.why("c").ends_with("devices=500m: 300m in use, and this pod asks for 300m"),
        "{}",
        harness.why("c")
    );
    // The other user takes the charge over.
    harness.server.delete("Pod", "a");
    assert_eq!(harness.wait(10).places(), "b@n1 c@-");
}

#[test]
fn a_gang_pays_once_for_a_claim_that_it_shares() {
    let config = "[queues.default]\nmax = { 'gpu.deviceclass.resource.k8s.io/devices' = 2 }";
    let mut harness = Harness::configured(config, Path::Fast, cluster(&[("n1", 4)]));
    harness
        .add([gpu_claim("all", 2, 100)])
        .add(["a", "b", "c"].map(|name| in_gang(using(pod(name, "1"), "all"), "g", 3)));
    assert_eq!(harness.add(gpu_pod("d", 1)).places(), "a@n1 b@n1 c@n1 d@-");
}

#[test]
fn a_shared_claim_that_is_made_again_is_judged_afresh() {
    let asking = |selector: &str| {
        let mut claim = gpu_claim("both", 1, 100);
        claim["spec"]["devices"]["requests"][0]["exactly"]["selectors"] =
            json!([{"cel": {"expression": selector}}]);
        with(claim, "metadata.uid", selector)
    };
    let mut harness = Harness::new(cluster(&[("n1", 1)]));
    harness.add([asking("false"), using(pod("a", "1"), "both"), using(pod("b", "1"), "both")]);
    assert_eq!(harness.wait(301).wait(301).places(), "a@- b@-");
    assert_eq!(harness.add([asking("true")]).wait(10).places(), "a@n1 b@n1");
}

#[test]
fn a_late_write_for_a_deleted_pod_gives_no_device_twice() {
    let mut harness = Harness::new(cluster(&[("n1", 1)]));
    let status = harness.add(gpu_pod("a", 1)).server.find("ResourceClaim", "a")["status"].clone();
    let late = with(
        with(gpu_claim("c", 1, 100), "status", status),
        "status.reservedFor",
        json!([{"resource": "pods", "name": "gone", "uid": "gone"}]),
    );
    assert_eq!(harness.add([late, using(pod("b", "1"), "c")]).places(), "a@n1 b@-");
    assert!(harness.why("b").contains("in use by another"), "{}", harness.why("b"));
}

#[test]
fn a_pod_is_unsupported_until_its_class_is_corrected() {
    let broken = with(gpu_class(), "spec.selectors", json!([{"cel": {"expression": "device.driver =="}}]));
    let mut harness = Harness::new([node("n1"), gpus("n1", 1), broken]);
    let why = harness.add(gpu_pod("a", 1)).why("a");
    assert!(
        why.starts_with("Unsupported: request gpu: a selector of device class gpu is not valid"),
        "{why}"
    );
    assert_eq!(harness.add([gpu_class()]).places(), "a@n1");
}
