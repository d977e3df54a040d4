use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::objects::*;
use crate::site::Site;

const SELECTED: &str = "volume.kubernetes.io/selected-node";
const STATIC: &str = "kubernetes.io/no-provisioner";

fn selected(site: &Site, claim: &str) -> Value {
    site.server.find("PersistentVolumeClaim", claim)["metadata"]["annotations"][SELECTED].clone()
}

fn provision(site: &mut Site, claim: &str, node: &str) {
    site.server.put(with(
        local_volume(claim, node),
        "spec.claimRef",
        json!({"namespace": "default", "name": claim}),
    ));
    site.bind_volumes().settle();
}

fn provisioning() -> Site {
    let mut site = Site::new([node("n1"), storage_class("csi")]);
    assert_eq!(site.add(volume_pod("a")).places(), "a@-");
    assert_eq!(selected(&site, "a"), "n1");
    site
}

#[test]
fn a_pod_is_bound_only_once_its_volume_is() {
    let mut site = Site::new([node("n1"), node("n2"), storage_class(STATIC), local_volume("v", "n2")]);
    assert_eq!(site.add([volume_pod("a"), volume_pod("b")].concat()).places(), "a@- b@-");
    assert_eq!(
        site.server.find("PersistentVolume", "v")["spec"]["claimRef"]["uid"],
        "PersistentVolumeClaim-a"
    );
    assert!(site.why("b").contains("2 node(s) didn't find available persistent volumes to bind"));
    assert_eq!(site.bind_volumes().settle().places(), "a@n2 b@-");
    assert_eq!(site.add([local_volume("w", "n1")]).bind_volumes().settle().places(), "a@n2 b@n1");
}

#[test]
fn a_slow_provisioner_holds_up_only_its_own_pod_which_says_so() {
    let mut site = provisioning();
    assert_eq!(site.add([pod("plain", "1")]).add(volume_pod("b")).places(), "a@- b@- plain@n1");
    provision(&mut site, "b", "n1");
    assert_eq!(site.wait(6).places(), "a@- b@n1 plain@n1");
    assert_eq!(
        site.why("a"),
        "WaitingOnPreBind: holds node n1 until that has been prepared by VolumeBinding"
    );
    provision(&mut site, "a", "n1");
    assert_eq!(site.places(), "a@n1 b@n1 plain@n1");
}

#[test]
fn a_provisioner_that_gives_the_node_back_has_another_chosen() {
    let mut site = provisioning();
    site.add([with(node("n1"), "spec.unschedulable", true), node("n2")]);
    site.server.patch("PersistentVolumeClaim", "a", &json!({"metadata": {"annotations": {SELECTED: null}}}));
    assert!(site.settle().why("a").contains("provisioning failed"), "{}", site.why("a"));
    assert_eq!(selected(site.wait(10), "a"), "n2");
}

#[test]
fn a_wait_ends_at_its_time_out_or_with_its_pod() {
    let mut site = provisioning();
    site.server.is_late.store(true, SeqCst);
    assert!(
        site.settle().why("a").contains(r#"the claims ["a"] were not bound within 600s"#),
        "{}",
        site.why("a")
    );
    site.server.is_late.store(false, SeqCst);
    site.wait(10).server.delete("Pod", "a");
    assert_eq!(site.add([pod("large", "4")]).places(), "large@n1");
    assert_eq!(site.scheduler.stats().assumed, 0);
}

#[test]
fn a_volume_that_is_made_out_of_reach_moves_the_pod() {
    let mut site = provisioning();
    site.add([node("n2")]);
    provision(&mut site, "a", "n2");
    assert_eq!(site.wait(10).places(), "a@n2");
}

#[test]
fn after_a_restart_what_was_written_stands() {
    let mut site = Site::new([node("n1"), storage_class("csi"), local_volume("v", "n1")]);
    site.add([volume_pod("a"), volume_pod("b")].concat());
    site.server.put(node("n0"));
    site.server.put(local_volume("spare", "n0"));
    site.restart();
    site.settle();
    provision(&mut site, "b", "n1");
    assert_eq!(site.places(), "a@n1 b@n1");
    assert!(site.server.find("PersistentVolume", "spare")["spec"]["claimRef"].is_null());
}

#[test]
fn a_gang_takes_all_its_volumes_or_none() {
    let members =
        ["a", "b"].map(|name| [volume_claim(name), in_gang(mounting(pod(name, "1"), name), "g", 2)]);
    let mut site = Site::new([node("n1"), storage_class(STATIC), local_volume("v", "n1")]);
    site.add(members.concat());
    assert!(site.server.find("PersistentVolume", "v")["spec"]["claimRef"].is_null());
    assert_eq!(site.add([local_volume("w", "n1")]).bind_volumes().settle().places(), "a@n1 b@n1");
}

#[test]
fn a_gang_wakes_for_a_volume_that_only_one_member_needs() {
    let (launcher, worker) = (in_gang(pod("a", "2"), "g", 2), in_gang(mounting(pod("b", "1"), "b"), "g", 2));
    let mut site = Site::new([node("n1"), storage_class(STATIC)]);
    assert_eq!(site.add([volume_claim("b"), launcher, worker]).wait(10).places(), "a@- b@-");
    assert_eq!(site.add([local_volume("v", "n1")]).wait(10).bind_volumes().settle().places(), "a@n1 b@n1");
}

#[test]
fn a_gang_evicts_nobody_if_it_would_still_lack_a_volume() {
    let member = |name| {
        [volume_claim(name), with(in_gang(mounting(pod(name, "1"), name), "g", 2), "spec.priority", 9)]
    };
    let mut site = Site::new([
        node("n1"),
        storage_class(STATIC),
        local_volume("v", "n1"),
        with(pod("low", "4"), "spec.nodeName", "n1"),
    ]);
    assert!(site.add(["a", "b"].map(member).concat()).wait(10).evicted.is_empty());
    assert_eq!(site.add([local_volume("w", "n1")]).wait(10).bind_volumes().settle().places(), "a@n1 b@n1");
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
    let mut site = Site::new([node("n1"), storage_class("csi"), limit, old, attached, driver]);
    assert!(site.add(volume_pod("a")).why("a").contains("1 node(s) exceed max volume count"));
    site.server.delete("VolumeAttachment", "x");
    assert!(
        site.wait(2).why("a").contains("1 node(s) did not have enough free storage"),
        "{}",
        site.why("a")
    );
    site.add([object(
        "CSIStorageCapacity",
        "c",
        json!({"storageClassName": "disk", "nodeTopology": {}, "capacity": "1Gi"}),
    )]);
    assert_eq!(selected(&site, "a"), "n1");
}

#[test]
fn a_node_that_was_given_back_is_not_chosen_again_while_there_are_others() {
    let mut site = provisioning();
    site.add([node("n2")]);
    for next in ["n2", "n1", "n2"] {
        site.server.patch(
            "PersistentVolumeClaim",
            "a",
            &json!({"metadata": {"annotations": {SELECTED: null}}}),
        );
        assert!(selected(site.settle(), "a").is_null(), "it backs off first");
        assert_eq!(selected(site.wait(20), "a"), next);
    }
}

#[test]
fn a_gang_on_several_nodes_shares_a_volume_that_is_yet_to_be_made() {
    let mut site = Site::new([node("n1"), node("n2"), storage_class("csi")]);
    site.add([with(volume_claim("data"), "spec.accessModes", json!(["ReadWriteMany"]))]);
    site.add(["a", "b"].map(|name| in_gang(mounting(pod(name, "3"), "data"), "g", 2)));
    assert_eq!(selected(&site, "data"), "n1");
    let reference = json!({"namespace": "default", "name": "data"});
    site.server.put(object("PersistentVolume", "v", json!({"spec": {"claimRef": reference}})));
    assert_eq!(site.bind_volumes().settle().places(), "a@n1 b@n2");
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
    let mut site = Site::new([node("n1"), storage_class("csi"), driver, room("150Gi")]);
    site.add(["a", "b"].map(member).concat()).wait(10);
    assert!(
        selected(&site, "a").is_null() && site.why("a").contains("enough free storage"),
        "{}",
        site.why("a")
    );
    site.add([room("200Gi")]).wait(10);
    assert_eq!([selected(&site, "a"), selected(&site, "b")], ["n1", "n1"]);
}

#[test]
fn a_pod_that_came_with_its_node_withholds_no_volume() {
    let mut site =
        Site::new([node("n1"), storage_class(STATIC), local_volume("v", "n1"), volume_claim("own")]);
    site.add([with(mounting(pod("pinned", "1"), "own"), "spec.nodeName", "n1")]).add(volume_pod("a"));
    assert_eq!(site.bind_volumes().settle().places(), "a@n1 pinned@n1");
}

#[test]
fn a_claim_for_one_pod_is_taken_by_one_on_a_node_that_is_not_in_view() {
    let sole = with(volume_claim("c"), "spec.accessModes", json!(["ReadWriteOncePod"]));
    let mut site = Site::new([node("n1"), storage_class("csi"), sole]);
    site.add([with(mounting(pod("far", "1"), "c"), "spec.nodeName", "hidden")])
        .add([mounting(pod("a", "1"), "c")]);
    assert!(site.why("a").contains("ReadWriteOncePod"), "{}", site.why("a"));
    site.server.delete("Pod", "far");
    assert_eq!(selected(site.wait(301), "c"), "n1");
}
