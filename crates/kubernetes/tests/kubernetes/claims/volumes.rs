use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::harness::Harness;
use crate::objects::*;

const SELECTED: &str = "volume.kubernetes.io/selected-node";
const STATIC: &str = "kubernetes.io/no-provisioner";

fn selected(harness: &Harness, claim: &str) -> Value {
    harness.server.find("PersistentVolumeClaim", claim)["metadata"]["annotations"][SELECTED].clone()
}

fn provision(harness: &mut Harness, claim: &str, node: &str) {
    harness.server.put(with(
        local_volume(claim, node),
        "spec.claimRef",
        json!({"namespace": "default", "name": claim}),
    ));
    harness.bind_volumes().settle();
}

fn provisioning() -> Harness {
    let mut harness = Harness::new([node("n1"), storage_class("csi")]);
    assert_eq!(harness.add(volume_pod("a")).places(), "a@-");
    assert_eq!(selected(&harness, "a"), "n1");
    harness
}

#[test]
fn a_pod_is_bound_only_once_its_volume_is() {
    let mut harness = Harness::new([node("n1"), node("n2"), storage_class(STATIC), local_volume("v", "n2")]);
    assert_eq!(harness.add([volume_pod("a"), volume_pod("b")].concat()).places(), "a@- b@-");
    assert_eq!(
        harness.server.find("PersistentVolume", "v")["spec"]["claimRef"]["uid"],
        "PersistentVolumeClaim-a"
    );
    assert!(harness.why("b").contains("2 node(s) didn't find available persistent volumes to bind"));
    assert_eq!(harness.bind_volumes().settle().places(), "a@n2 b@-");
    assert_eq!(harness.add([local_volume("w", "n1")]).bind_volumes().settle().places(), "a@n2 b@n1");
}

#[test]
fn a_slow_provisioner_holds_up_only_its_own_pod_which_says_so() {
    let mut harness = provisioning();
    assert_eq!(harness.add([pod("plain", "1")]).add(volume_pod("b")).places(), "a@- b@- plain@n1");
    provision(&mut harness, "b", "n1");
    assert_eq!(harness.wait(6).places(), "a@- b@n1 plain@n1");
    assert_eq!(
        harness.why("a"),
        "WaitingOnPreBind: holds node n1 until that has been prepared by VolumeBinding"
    );
    provision(&mut harness, "a", "n1");
    assert_eq!(harness.places(), "a@n1 b@n1 plain@n1");
}

#[test]
fn a_provisioner_that_gives_the_node_back_has_another_chosen() {
    let mut harness = provisioning();
    harness.add([with(node("n1"), "spec.unschedulable", true), node("n2")]);
    harness.server.patch(
        "PersistentVolumeClaim",
        "a",
        &json!({"metadata": {"annotations": {SELECTED: null}}}),
    );
    assert!(harness.settle().why("a").contains("provisioning failed"), "{}", harness.why("a"));
    assert_eq!(selected(harness.wait(10), "a"), "n2");
}

#[test]
fn a_wait_ends_at_its_time_out_or_with_its_pod() {
    let mut harness = provisioning();
    harness.server.is_late.store(true, SeqCst);
    assert!(
        harness.settle().why("a").contains(r#"the claims ["a"] were not bound within 600s"#),
        "{}",
        harness.why("a")
    );
    harness.server.is_late.store(false, SeqCst);
    harness.wait(10).server.delete("Pod", "a");
    assert_eq!(harness.add([pod("large", "4")]).places(), "large@n1");
    assert_eq!(harness.scheduler.stats().assumed, 0);
}

#[test]
fn a_volume_that_is_made_out_of_reach_moves_the_pod() {
    let mut harness = provisioning();
    harness.add([node("n2")]);
    provision(&mut harness, "a", "n2");
    assert_eq!(harness.wait(10).places(), "a@n2");
}

#[test]
fn after_a_restart_what_was_written_stands() {
    let mut harness = Harness::new([node("n1"), storage_class("csi"), local_volume("v", "n1")]);
    harness.add([volume_pod("a"), volume_pod("b")].concat());
    harness.server.put(node("n0"));
    harness.server.put(local_volume("spare", "n0"));
    harness.restart();
    harness.settle();
    provision(&mut harness, "b", "n1");
    assert_eq!(harness.places(), "a@n1 b@n1");
    assert!(harness.server.find("PersistentVolume", "spare")["spec"]["claimRef"].is_null());
}

#[test]
fn a_gang_takes_all_its_volumes_or_none() {
    let members =
        ["a", "b"].map(|name| [volume_claim(name), in_gang(mounting(pod(name, "1"), name), "g", 2)]);
    let mut harness = Harness::new([node("n1"), storage_class(STATIC), local_volume("v", "n1")]);
    harness.add(members.concat());
    assert!(harness.server.find("PersistentVolume", "v")["spec"]["claimRef"].is_null());
    assert_eq!(harness.add([local_volume("w", "n1")]).bind_volumes().settle().places(), "a@n1 b@n1");
}

#[test]
fn a_gang_wakes_for_a_volume_that_only_one_member_needs() {
    let (launcher, worker) = (in_gang(pod("a", "2"), "g", 2), in_gang(mounting(pod("b", "1"), "b"), "g", 2));
    let mut harness = Harness::new([node("n1"), storage_class(STATIC)]);
    assert_eq!(harness.add([volume_claim("b"), launcher, worker]).wait(10).places(), "a@- b@-");
    assert_eq!(harness.add([local_volume("v", "n1")]).wait(10).bind_volumes().settle().places(), "a@n1 b@n1");
}

#[test]
fn a_gang_evicts_nobody_if_it_would_still_lack_a_volume() {
    let member = |name| {
        [volume_claim(name), with(in_gang(mounting(pod(name, "1"), name), "g", 2), "spec.priority", 9)]
    };
    let mut harness = Harness::new([
        node("n1"),
        storage_class(STATIC),
        local_volume("v", "n1"),
        with(pod("low", "4"), "spec.nodeName", "n1"),
    ]);
    assert!(harness.add(["a", "b"].map(member).concat()).wait(10).evicted.is_empty());
    assert_eq!(harness.add([local_volume("w", "n1")]).wait(10).bind_volumes().settle().places(), "a@n1 b@n1");
}

#[test]
fn a_pod_wakes_when_a_volume_is_detached_or_storage_comes_free() {
    let limit =
        object("CSINode", "n1", json!({"spec": {"drivers": [{"name": "csi", "allocatable": {"count": 1}}]}}));
    let old =
        object("PersistentVolume", "old", json!({"spec": {"csi": {"driver": "csi", "volumeHandle": "old"}}}));
    let attached = object(
        "VolumeAttachment",
        "x",
        json!({"spec": {"attacher": "csi", "nodeName": "n1", "source": {"persistentVolumeName": "old"}}}),
    );
    let driver = object("CSIDriver", "csi", json!({"spec": {"storageCapacity": true}}));
    let mut harness = Harness::new([node("n1"), storage_class("csi"), limit, old, attached, driver]);
    assert!(harness.add(volume_pod("a")).why("a").contains("1 node(s) exceed max volume count"));
    harness.server.delete("VolumeAttachment", "x");
    assert!(
        harness.wait(2).why("a").contains("1 node(s) did not have enough free storage"),
        "{}",
        harness.why("a")
    );
    harness.add([object(
        "CSIStorageCapacity",
        "c",
        json!({"storageClassName": "disk", "nodeTopology": {}, "capacity": "1Gi"}),
    )]);
    assert_eq!(selected(&harness, "a"), "n1");
}

#[test]
fn a_node_that_was_given_back_is_not_chosen_again_while_there_are_others() {
    let mut harness = provisioning();
    harness.add([node("n2")]);
    for next in ["n2", "n1", "n2"] {
        harness.server.patch(
            "PersistentVolumeClaim",
            "a",
            &json!({"metadata": {"annotations": {SELECTED: null}}}),
        );
        assert!(selected(harness.settle(), "a").is_null(), "it backs off first");
        assert_eq!(selected(harness.wait(20), "a"), next);
    }
}

#[test]
fn a_gang_on_several_nodes_shares_a_volume_that_is_yet_to_be_made() {
    let mut harness = Harness::new([node("n1"), node("n2"), storage_class("csi")]);
    harness.add([with(volume_claim("data"), "spec.accessModes", json!(["ReadWriteMany"]))]);
    harness.add(["a", "b"].map(|name| in_gang(mounting(pod(name, "3"), "data"), "g", 2)));
    assert_eq!(selected(&harness, "data"), "n1");
    let reference = json!({"namespace": "default", "name": "data"});
    harness.server.put(object("PersistentVolume", "v", json!({"spec": {"claimRef": reference}})));
    assert_eq!(harness.bind_volumes().settle().places(), "a@n1 b@n2");
}

#[test]
fn a_gang_starts_only_with_storage_for_all_its_volumes() {
    let room = |size: &str| {
        object(
            "CSIStorageCapacity",
            "c",
            json!({"storageClassName": "disk", "nodeTopology": {}, "capacity": size}),
        )
    };
    let member = |name| {
        [
            with(volume_claim(name), "spec.resources.requests.storage", "100Gi"),
            in_gang(mounting(pod(name, "1"), name), "g", 2),
        ]
    };
    let driver = object("CSIDriver", "csi", json!({"spec": {"storageCapacity": true}}));
    let mut harness = Harness::new([node("n1"), storage_class("csi"), driver, room("150Gi")]);
    harness.add(["a", "b"].map(member).concat()).wait(10);
    assert!(
        selected(&harness, "a").is_null() && harness.why("a").contains("enough free storage"),
        "{}",
        harness.why("a")
    );
    harness.add([room("200Gi")]).wait(10);
    assert_eq!([selected(&harness, "a"), selected(&harness, "b")], ["n1", "n1"]);
}

#[test]
fn a_pod_that_came_with_its_node_withholds_no_volume() {
    let mut harness =
        Harness::new([node("n1"), storage_class(STATIC), local_volume("v", "n1"), volume_claim("own")]);
    harness.add([with(mounting(pod("pinned", "1"), "own"), "spec.nodeName", "n1")]).add(volume_pod("a"));
    assert_eq!(harness.bind_volumes().settle().places(), "a@n1 pinned@n1");
}

#[test]
fn a_claim_for_one_pod_is_taken_by_one_on_a_node_that_is_not_in_view() {
    let sole = with(volume_claim("c"), "spec.accessModes", json!(["ReadWriteOncePod"]));
    let mut harness = Harness::new([node("n1"), storage_class("csi"), sole]);
    harness
        .add([with(mounting(pod("far", "1"), "c"), "spec.nodeName", "hidden")])
        .add([mounting(pod("a", "1"), "c")]);
    assert!(harness.why("a").contains("ReadWriteOncePod"), "{}", harness.why("a"));
    harness.server.delete("Pod", "far");
    assert_eq!(selected(harness.wait(301), "c"), "n1");
}

#[test]
fn a_gang_that_was_nominated_at_pre_bind_goes_on_after_a_restart() {
    let member = |name| [volume_claim(name), in_gang(mounting(pod(name, "2"), name), "g", 2)];
    let mut harness = Harness::new([node("n1"), storage_class("csi")]);
    harness.add(["a", "b"].map(member).concat());
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "WaitingOnPreBind"});
    let nominated = json!({"status": {"nominatedNodeName": "n1", "conditions": [condition]}});
    for name in ["a", "b"] {
        harness.server.patch("Pod", name, &nominated);
    }
    harness.restart();
    for name in ["a", "b"] {
        provision(harness.settle(), name, "n1");
    }
    assert_eq!(harness.places(), "a@n1 b@n1");
}
