//! Extended resources that a class of devices serves. No controller runs, so only the daemon changes a claim.

use serde_json::{Value, json};

use super::devices::{DRA, publish, refuse_binds};
use super::fixture::{Fixture, eventually};

fn resource(fixture: &Fixture) -> String {
    format!("example.com/{}", fixture.name)
}

fn publish_extended(fixture: &Fixture, count: usize) {
    publish(fixture, "a", count);
    let spec = json!({"spec": {"extendedResourceName": resource(fixture)}});
    fixture.api.patch(&format!("/apis/{DRA}/deviceclasses/{}", fixture.name), &spec).unwrap();
}

/// A pod with a container for each of `counts`. An init container needs as many devices as the first.
fn submit(fixture: &Fixture, name: &str, resource: &str, counts: &[usize], mut spec: Value) {
    let container = |name: String, count: usize| json!({"name": name, "image": "none", "resources": {"limits": {resource: count}, "requests": {resource: count}}});
    spec["schedulerName"] = fixture.name.into();
    spec["initContainers"] = json!([container("init".into(), counts[0])]);
    spec["containers"] =
        counts.iter().enumerate().map(|(at, count)| container(format!("c{at}"), *count)).collect();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": fixture.name, "name": name}, "spec": spec});
    // Admission learns of a new priority class a moment after it is stored.
    eventually("admission", || match fixture.api.create(&pod) {
        Err(error) if error.status() == Some(403) => None,
        created => Some(created.unwrap()),
    });
}

fn claims(fixture: &Fixture) -> Vec<Value> {
    fixture.api.list(&format!("/apis/{DRA}/namespaces/{}/resourceclaims", fixture.name)).unwrap()
}

/// What a kubelet would give to each container, such as `c0=gpu0`.
fn devices(fixture: &Fixture, name: &str) -> String {
    let pod = fixture.pod(name);
    let status = &pod["status"]["extendedResourceClaimStatus"];
    let claim = claims(fixture)
        .into_iter()
        .find(|claim| claim["metadata"]["name"] == status["resourceClaimName"])
        .unwrap();
    assert_eq!(claim["metadata"]["ownerReferences"][0]["uid"], pod["metadata"]["uid"]);
    assert_eq!(claim["status"]["reservedFor"][0]["uid"], pod["metadata"]["uid"]);
    let results = claim["status"]["allocation"]["devices"]["results"].as_array().unwrap();
    let given = status["requestMappings"].as_array().unwrap().iter().flat_map(|mapping| {
        let of_request = results.iter().filter(|result| result["request"] == mapping["requestName"]);
        of_request.map(|result| format!("{}={}", mapping["containerName"], result["device"]).replace('"', ""))
    });
    given.collect::<Vec<_>>().join(" ")
}

pub(super) fn get_a_claim_and_pass_from_a_victim_to_its_preemptor(fixture: &Fixture) {
    publish_extended(fixture, 3);
    let daemon = fixture.start(&["--leader-elect=false"]);
    submit(fixture, "first", &resource(fixture), &[1, 1], json!({}));
    fixture.binds("first");
    assert_eq!(devices(fixture, "first"), "c0=gpu0 c1=gpu1 init=gpu0");
    drop(daemon);

    let (_daemon, urgent) = (fixture.start(&["--leader-elect=false"]), fixture.high_priority());
    let implicit = format!("deviceclass.resource.kubernetes.io/{}", fixture.name);
    submit(fixture, "implicit", &implicit, &[1], urgent.clone());
    fixture.binds("implicit");
    assert_eq!(devices(fixture, "implicit"), "c0=gpu2 init=gpu2");
    assert_eq!(fixture.pod("first")["metadata"].get("deletionTimestamp"), None);

    submit(fixture, "urgent", &resource(fixture), &[1], urgent);
    fixture.event("first", "Preempted");
    assert_eq!(fixture.api.reap().unwrap(), ["extended/first"]);
    fixture.binds("urgent");
    assert_eq!(devices(fixture, "urgent"), "c0=gpu0 init=gpu0");
    assert_eq!(claims(fixture).iter().filter(|claim| claim["status"]["allocation"].is_object()).count(), 2);
}

pub(super) fn leave_nothing_behind_after_failed_binds_and_restarts(fixture: &Fixture) {
    publish_extended(fixture, 2);
    let fail_to_bind = |name: &str| {
        let policy = refuse_binds(fixture);
        let daemon = fixture.start(&["--leader-elect=false"]);
        submit(fixture, name, &resource(fixture), &[1], json!({}));
        fixture.waits(name, "binding to node");
        drop(daemon);
        fixture.api.delete(&policy).unwrap();
    };
    fail_to_bind("again");
    let daemon = fixture.start(&["--leader-elect=false"]);
    fixture.binds("again");
    assert_eq!((&*devices(fixture, "again"), claims(fixture).len()), ("c0=gpu0 init=gpu0", 1));
    drop(daemon);

    // The node has a device plugin by the time that this one is tried again.
    fail_to_bind("plugin");
    assert_eq!(claims(fixture).len(), 2);
    let offer = json!({resource(fixture): "2"});
    let status = json!({"status": {"allocatable": offer, "capacity": offer}});
    fixture.api.patch(&format!("/api/v1/nodes/{}/status", fixture.name), &status).unwrap();
    let _daemon = fixture.start(&["--leader-elect=false"]);
    fixture.binds("plugin");
    assert_eq!(fixture.pod("plugin")["status"].get("extendedResourceClaimStatus"), None);
    assert_eq!(claims(fixture).len(), 1);
}
