//! The choices that one member's claims make for its whole gang.

use bayplan_scheduler::WaitReason;
use bayplan_sim::Report;
use serde_json::{Value, json};

use crate::{finish, places, simulation};

fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn node(name: &str, cpu: u32) -> Value {
    json!({"kind": "Node", "metadata": {"name": name, "labels": {"rack": name[..1], "host": name}}, "status": {"capacity": {"cpu": cpu}}})
}

fn selecting(key: &str, value: &str) -> Value {
    json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]})
}

/// The devices of a node: cards that are given whole or, if `can_split`, in two halves.
fn cards(node: &str, can_split: &[bool]) -> Value {
    let (mut counters, mut devices) = (Vec::new(), Vec::new());
    for (card, can_split) in can_split.iter().enumerate() {
        let set = format!("card{card}");
        counters.push(json!({"name": set, "counters": {"memory": {"value": 2}}}));
        let parts = [("whole", "whole", 2), ("left", "half", 1), ("right", "half", 1)];
        devices.extend(parts[..if *can_split { 3 } else { 1 }].iter().map(|(name, kind, size)| {
            let draws = json!([{"counterSet": set, "counters": {"memory": {"value": size}}}]);
            json!({"name": format!("{name}{card}"), "attributes": {"kind": {"string": kind}}, "consumesCounters": draws})
        }));
    }
    let spec = json!({"driver": "a.io", "nodeName": node, "pool": {"name": node}, "sharedCounters": counters, "devices": devices});
    object("ResourceSlice", node, &spec)
}

fn claim(name: &str) -> Value {
    object(
        "ResourceClaim",
        name,
        &json!({"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "whole"}}]}}),
    )
}

/// The members of one gang, of one CPU each, with these fields in their specs.
fn gang(specs: &[Value]) -> Vec<Value> {
    let member = |(number, spec): (usize, &Value)| {
        let mut pod = object("Pod", &format!("m{number}"), spec);
        pod["metadata"]["labels"] = json!({"bayplan.io/gang": "g"});
        pod["metadata"]["annotations"] = json!({"bayplan.io/min-members": specs.len().to_string()});
        pod["spec"]["containers"] = json!([{"resources": {"requests": {"cpu": 1}}}]);
        pod
    };
    specs.iter().enumerate().map(member).collect()
}

fn sharing(claim: &str) -> Value {
    json!({"resourceClaims": [{"name": "c", "resourceClaimName": claim}]})
}

fn either(members: usize) -> Vec<Value> {
    gang(&vec![json!({"resourceClaims": [{"name": "c", "resourceClaimTemplateName": "either"}]}); members])
}

/// Has a pod that is placed by itself go to the nodes of rack `a`.
fn drawn_to_a(mut spec: Value) -> Value {
    let preferred = json!([{"weight": 100, "preference": selecting("rack", "a")["nodeSelectorTerms"][0]}]);
    spec["affinity"] =
        json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}});
    spec
}

fn run(cluster: &[Value], pods: &[Value]) -> Report {
    let class = |kind: &str| {
        let expression = format!("device.attributes['a.io'].kind == '{kind}'");
        object("DeviceClass", kind, &json!({"selectors": [{"cel": {"expression": expression}}]}))
    };
    let alternatives = ["whole", "half"].map(|kind| json!({"name": kind, "deviceClassName": kind}));
    let template =
        json!({"spec": {"devices": {"requests": [{"name": "r", "firstAvailable": alternatives}]}}});
    let common = [class("whole"), class("half"), object("ResourceClaimTemplate", "either", &template)];
    let items = [&common, cluster, pods].concat();
    finish(simulation(), json!({"kind": "List", "items": items}).to_string()).unwrap()
}

/// How many pods have a whole card, and how many a half.
fn wholes_and_halves(report: &Report) -> (usize, usize) {
    let devices = report.pods.iter().filter(|pod| pod.node.is_some()).flat_map(|pod| &pod.devices);
    let wholes = devices.clone().filter(|device| device.contains("whole")).count();
    (wholes, devices.count() - wholes)
}

#[test]
fn as_few_members_as_need_to_settle_for_a_later_alternative() {
    let cluster = [node("a", 99), cards("a", &[true; 3])];
    for (members, expected) in [(3, (3, 0)), (4, (2, 2)), (5, (1, 4)), (6, (0, 6)), (7, (0, 0))] {
        assert_eq!(wholes_and_halves(&run(&cluster, &either(members))), expected, "{members}");
    }
    assert_eq!(run(&cluster, &either(7)).pods[0].reason, Some(WaitReason::Unschedulable));
}

#[test]
fn a_member_keeps_its_first_choice_where_a_card_cannot_be_split() {
    for [a, b] in [[true, false], [false, true]] {
        let cluster = [node("a", 4), cards("a", &[a]), node("b", 4), cards("b", &[b])];
        assert_eq!(wholes_and_halves(&run(&cluster, &either(3))), (1, 2));
    }
}

#[test]
fn a_large_gang_settles_for_halves() {
    let names = (0..16).map(|number| format!("a{number}"));
    let cluster: Vec<_> = names.flat_map(|name| [node(&name, 8), cards(&name, &[true; 4])]).collect();
    assert_eq!(wholes_and_halves(&run(&cluster, &either(128))), (0, 128));
}

#[test]
fn a_gang_that_fits_by_its_later_alternatives_evicts_nobody() {
    let mut low = object(
        "Pod",
        "low",
        &json!({"nodeName": "b", "containers": [{"resources": {"requests": {"cpu": 1}}}]}),
    );
    low["spec"]["priority"] = (-1).into();
    let report =
        run(&[node("a", 2), cards("a", &[true]), node("b", 1), cards("b", &[true]), low], &either(2));
    assert_eq!((wholes_and_halves(&report), report.evicted.len()), ((0, 2), 0), "{report}");
}

#[test]
fn a_shared_claim_goes_to_the_node_that_has_room_for_all_its_users() {
    let cluster =
        |cpu| [node("a", 2), cards("a", &[false]), node("b", cpu), cards("b", &[false]), claim("c")];
    let pods = gang(&vec![drawn_to_a(sharing("c")); 3]);
    assert_eq!(places(&run(&cluster(3), &pods)), "m0@b m1@b m2@b");
    assert_eq!(places(&run(&cluster(2), &pods)), "m0@- m1@- m2@-");
}

#[test]
fn each_of_a_gangs_shared_claims_finds_a_node() {
    let mut cluster = vec![claim("x"), claim("z")];
    cluster.extend(
        [("a", 1), ("b", 2), ("c", 2)]
            .into_iter()
            .flat_map(|(name, cpu)| [node(name, cpu), cards(name, &[false])]),
    );
    let report = run(&cluster, &gang(&["x", "x", "z", "z"].map(|claim| drawn_to_a(sharing(claim)))));
    assert!(["m0@b m1@b m2@c m3@c", "m0@c m1@c m2@b m3@b"].contains(&places(&report).as_str()), "{report}");
}

#[test]
fn a_shared_device_that_a_rack_can_reach_is_that_of_a_rack_with_room() {
    let device = |rack: &str| {
        let devices = json!([{"name": "link", "attributes": {"kind": {"string": "whole"}}}]);
        let spec = json!({"driver": "a.io", "nodeSelector": selecting("rack", rack), "pool": {"name": rack}, "devices": devices});
        object("ResourceSlice", rack, &spec)
    };
    let mut cluster = vec![claim("c"), device("a"), device("b")];
    cluster.extend(["a0", "a1", "b0", "b1", "b2"].map(|name| node(name, 3)));
    let report = run(&cluster, &gang(&vec![drawn_to_a(sharing("c")); 9]));
    assert!(
        report.pods.iter().all(|pod| pod.node.as_deref().is_some_and(|node| node.starts_with('b'))),
        "{report}"
    );
}

#[test]
fn a_shared_local_volume_is_that_of_a_node_with_room() {
    let volume = |host: &str| {
        let spec = json!({"storageClassName": "disk", "capacity": {"storage": "1Gi"}, "nodeAffinity": {"required": selecting("host", host)}});
        object("PersistentVolume", host, &spec)
    };
    let class = json!({
        "kind": "StorageClass", "metadata": {"name": "disk"}, "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    let claim = object(
        "PersistentVolumeClaim",
        "c",
        &json!({"storageClassName": "disk", "resources": {"requests": {"storage": "1Gi"}}}),
    );
    let mounting =
        drawn_to_a(json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]}));
    let cluster = [class, claim, node("a", 1), volume("a"), node("b", 2), volume("b")];
    assert_eq!(places(&run(&cluster, &gang(&[mounting.clone(), mounting]))), "m0@b m1@b");
}
