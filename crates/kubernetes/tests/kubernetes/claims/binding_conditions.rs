//! Devices that their driver has to prepare before the pod is bound.

use std::sync::atomic::Ordering::SeqCst;

use bayplan_framework::engine::Path;
use serde_json::{Value, json};

use crate::harness::{Harness, text};
use crate::objects::*;

/// The first of the node's GPUs has to be attached.
fn cluster(count: usize) -> [Value; 3] {
    let mut slice = gpus("n1", count);
    let device = &mut slice["spec"]["devices"][0];
    (device["bindingConditions"], device["bindingFailureConditions"]) =
        (json!(["Attached"]), json!(["Broken"]));
    [node("n1"), slice, extended_class()]
}

/// Has the driver say so about the device of the only claim.
fn report(harness: &mut Harness, condition: &str) {
    let claim = harness.server.all(Some("ResourceClaim")).remove(0);
    let mut device = claim["status"]["allocation"]["devices"]["results"][0].clone();
    device["conditions"] = json!([{"type": condition, "status": "True", "message": "the link is down"}]);
    harness.server.patch(
        "ResourceClaim",
        text(&claim["metadata"]["name"]),
        &json!({"status": {"devices": [device]}}),
    );
    harness.server.is_late.store(true, SeqCst);
    harness.settle();
}

#[test]
fn the_pod_is_bound_once_they_hold_even_across_a_restart() {
    for objects in [gpu_pod("a", 1).to_vec(), vec![requesting(pod("a", "1"), 1)]] {
        let mut harness = Harness::new(cluster(1));
        assert_eq!(harness.add(objects).places(), "a@-");
        let allocation = harness.server.all(Some("ResourceClaim"))[0]["status"]["allocation"].clone();
        assert_eq!(allocation["devices"]["results"][0]["bindingFailureConditions"], json!(["Broken"]));
        assert!(allocation["allocationTimestamp"].is_string());
        harness.restart();
        assert_eq!(harness.settle().places(), "a@-");
        report(&mut harness, "Attached");
        assert_eq!(harness.places(), "a@n1");
    }
}

#[test]
fn a_device_that_is_ready_at_once_goes_first() {
    let mut harness = Harness::new(cluster(2));
    assert_eq!(harness.add(gpu_pod("a", 1)).allocation("a"), "n1/gpu1 for a");
}

#[test]
fn a_device_that_fails_or_is_late_is_given_back() {
    let config = "[profiles.bayplan.arguments.DynamicResources]\nbindingTimeout = '10s'";
    for (condition, expected) in [
        ("Broken", "device gpu0 reports Broken: the link is down"),
        ("Other", "device gpu0 did not report Attached within the bindingTimeout"),
    ] {
        let mut harness = Harness::configured(config, Path::Fast, cluster(1));
        report(harness.add(gpu_pod("a", 1)), condition);
        assert!(harness.why("a").contains(expected), "{}", harness.why("a"));
        assert_eq!((harness.places(), harness.allocation("a")), ("a@-".into(), String::new()));
    }
}
