//! The objects of other systems that give a gang its parts, and the network its domains.

use serde_json::json;

use super::fixture::{Fixture, eventually};
use super::gangs::{Group, VOLCANO};

const KAI: &str = "scheduling.run.ai/v2alpha2";
const TOPOLOGY: &str = "topology.volcano.sh/v1alpha1";

pub(super) fn follows_kais_groups_once_they_are_served(fixture: &Fixture) {
    let daemon = fixture.start(&[]);
    daemon.logs("the cluster does not serve podgroups.scheduling.run.ai");
    let submit = |name: &str, subgroup: &str| {
        let metadata = json!({"annotations": {"pod-group-name": "job"}, "labels": {"kai.scheduler/subgroup-name": subgroup}});
        fixture.submit_with(name, "500m", metadata, json!({}));
    };
    submit("a", "workers");
    submit("b", "workers");
    assert_eq!(fixture.waits("b", "PodGroup"), "WaitingForGang");

    fixture.define(KAI, "PodGroup", "Namespaced");
    let subgroups = |parent: &str| json!({"subGroups": [{"name": "leader", "minMember": 1, "parent": parent}, {"name": "workers", "minMember": 1}]});
    let group = Group::create(fixture, KAI, "job", subgroups("leader"));
    assert_eq!(fixture.waits("b", "leads into a cycle"), "Unsupported");
    let path = format!("/apis/{KAI}/namespaces/{}/podgroups/job", fixture.name);
    fixture.api.patch(&path, &json!({"spec": subgroups("")})).unwrap();
    assert_eq!(fixture.waits("b", "leader"), "WaitingForGang");
    submit("c", "leader");
    for pod in ["a", "b", "c"] {
        fixture.binds(pod);
    }
    assert!(group.read()["status"].is_null());

    // The group's class counts, though the cluster serves none of Volcano's kinds.
    Group::create(fixture, KAI, "urgent", fixture.high_priority());
    fixture.submit_with("d", "2", json!({"annotations": {"pod-group-name": "urgent"}}), json!({}));
    fixture.event("c", "Preempted");
}

pub(super) fn keeps_a_gang_within_a_hyper_node(fixture: &Fixture) {
    fixture.define(VOLCANO, "PodGroup", "Namespaced");
    fixture.define(TOPOLOGY, "HyperNode", "Cluster");
    let leaf = |name: &str, node: &str| {
        let spec =
            json!({"tier": 1, "members": [{"type": "Node", "selector": {"exactMatch": {"name": node}}}]});
        let object =
            json!({"apiVersion": TOPOLOGY, "kind": "HyperNode", "metadata": {"name": name}, "spec": spec});
        eventually("HyperNodes to be served", || fixture.api.create(&object).ok());
    };
    leaf("far", "elsewhere");
    Group::create(
        fixture,
        VOLCANO,
        "job",
        json!({"minMember": 1, "networkTopology": {"highestTierAllowed": 1}}),
    );
    let _daemon = fixture.start(&[]);
    fixture.submit_with("a", "1", json!({"annotations": {"scheduling.k8s.io/group-name": "job"}}), json!({}));
    assert_eq!(fixture.waits("a", "nodes are available"), "Unschedulable");
    leaf("near", fixture.name);
    fixture.binds("a");
}
