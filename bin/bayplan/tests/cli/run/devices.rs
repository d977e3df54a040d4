//! Dynamic Resource Allocation. No controller runs, so only the daemon changes a claim.

use serde_json::{Value, json};

use super::fixture::{Fixture, eventually};

pub(super) const DRA: &str = "resource.k8s.io/v1";

/// Gives the fixture's node GPUs of a class of its own, in a pool called `pool`.
pub(super) fn publish(fixture: &Fixture, pool: &str, count: usize) {
    let driver = format!("gpu.{}.example.com", fixture.name);
    let config = json!([{"opaque": {"driver": driver, "parameters": {"mode": "fast"}}}]);
    let spec = json!({"selectors": [{"cel": {"expression": format!("device.driver == '{driver}'")}}], "config": config});
    _ = fixture.api.create(
        &json!({"apiVersion": DRA, "kind": "DeviceClass", "metadata": {"name": fixture.name}, "spec": spec}),
    );
    let device = |number| json!({"name": format!("gpu{number}"), "allowMultipleAllocations": true, "capacity": {"memory": {"value": "80Gi"}}});
    let spec = json!({
        "driver": driver, "nodeName": fixture.name, "devices": (0..count).map(device).collect::<Vec<_>>(),
        "pool": {"name": pool, "generation": 1, "resourceSliceCount": 1},
    });
    let name = format!("{}-{pool}", fixture.name);
    fixture
        .api
        .create(
            &json!({"apiVersion": DRA, "kind": "ResourceSlice", "metadata": {"name": name}, "spec": spec}),
        )
        .unwrap();
}

fn submit(fixture: &Fixture, name: &str, memory: &str, metadata: Value, mut spec: Value) {
    let request = json!({
        "deviceClassName": fixture.name, "capacity": {"requests": {"memory": memory}},
        "tolerations": [{"key": "example.com/hot", "operator": "Exists"}],
    });
    let claim = json!({
        "apiVersion": DRA, "kind": "ResourceClaim", "metadata": {"namespace": fixture.name, "name": name},
        "spec": {"devices": {"requests": [{"name": "gpu", "exactly": request}]}},
    });
    fixture.api.create(&claim).unwrap();
    spec["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": name}]);
    fixture.submit_with(name, "100m", metadata, spec);
}

fn claim(fixture: &Fixture, name: &str) -> Value {
    fixture.api.get(&format!("/apis/{DRA}/namespaces/{}/resourceclaims/{name}", fixture.name)).unwrap()
}

/// Such as `pool/gpu0`, if the claim is allocated and reserved for the pod of its name.
fn device(fixture: &Fixture, name: &str) -> Option<String> {
    let status = &claim(fixture, name)["status"];
    let result = &status["allocation"]["devices"]["results"][0];
    (status["reservedFor"][0]["name"] == name)
        .then(|| format!("{}/{}", result["pool"].as_str().unwrap(), result["device"].as_str().unwrap()))
}

/// Has the API server refuse every bind in the fixture's namespace, and returns the path whose deletion ends that.
pub(super) fn refuse_binds(fixture: &Fixture) -> String {
    let version = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": format!("request.namespace != '{}'", fixture.name)}]});
    _ = fixture.api.create(&json!({"apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": fixture.name}, "spec": spec}));
    let spec = json!({"policyName": fixture.name, "validationActions": ["Deny"]});
    let binding = json!({"apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": fixture.name}, "spec": spec});
    fixture.api.create(&binding).unwrap();
    let probe = json!({"metadata": {"name": "none"}, "target": {"kind": "Node", "name": fixture.name}});
    eventually("the policy", || {
        fixture
            .api
            .post(&(fixture.path("none") + "/binding"), &probe)
            .err()
            .filter(|error| error.status() == Some(422))
    });
    fixture.api.path_of(&binding).unwrap()
}

pub(super) fn are_kept_or_given_back_after_a_restart_between_reserve_and_bind(fixture: &Fixture) {
    publish(fixture, "a", 1);
    let policy = refuse_binds(fixture);
    let daemon = fixture.start(&["--leader-elect=false"]);
    submit(fixture, "keeps", "40Gi", json!({}), json!({}));
    assert_eq!(fixture.waits("keeps", "binding to node"), "SchedulerError");
    drop(daemon);
    let written = claim(fixture, "keeps");
    assert_eq!(device(fixture, "keeps").as_deref(), Some("a/gpu0"));

    fixture.api.delete(&policy).unwrap();
    let daemon = fixture.start(&["--leader-elect=false"]);
    fixture.binds("keeps");
    assert_eq!(claim(fixture, "keeps"), written);

    // This one's node no longer suits it after the restart, so its share goes to the next pod.
    let (node, label) = (
        format!("/api/v1/nodes/{}", fixture.name),
        |value| json!({"metadata": {"labels": {"suits": value}}}),
    );
    fixture.api.patch(&node, &label("yes")).unwrap();
    let policy = refuse_binds(fixture);
    submit(fixture, "loses", "40Gi", json!({}), json!({"nodeSelector": {"suits": "yes"}}));
    fixture.waits("loses", "binding to node");
    drop(daemon);
    assert!(device(fixture, "loses").is_some());

    fixture.api.patch(&node, &label("no")).unwrap();
    fixture.api.delete(&policy).unwrap();
    submit(fixture, "next", "40Gi", json!({}), json!({}));
    let _daemon = fixture.start(&["--leader-elect=false"]);
    fixture.binds("next");
    assert_eq!(["keeps", "loses", "next"].map(|name| device(fixture, name).is_some()), [true, false, true]);
}

pub(super) fn go_to_a_gang_whole(fixture: &Fixture) {
    publish(fixture, "a", 2);
    let _daemon = fixture.start(&[]);
    let members = ["m0", "m1", "m2"];
    for name in members {
        submit(
            fixture,
            name,
            "80Gi",
            json!({"labels": {"bayplan.io/gang": "g"}, "annotations": {"bayplan.io/min-members": "3"}}),
            json!({}),
        );
    }
    fixture.waits("m2", "there is room for 2");
    assert_eq!(members.map(|name| claim(fixture, name)["status"].clone()), members.map(|_| json!({})));

    publish(fixture, "b", 1);
    for name in members {
        fixture.binds(name);
    }
    let mut devices = members.map(|name| device(fixture, name).unwrap());
    devices.sort();
    assert_eq!(devices, ["a/gpu0", "a/gpu1", "b/gpu0"]);
}

pub(super) fn are_shared_and_pass_from_a_victim_to_its_preemptor(fixture: &Fixture) {
    publish(fixture, "a", 1);
    let _daemon = fixture.start(&[&fixture.configure("preset = 'gpu'")]);
    for (name, memory) in [("large", "50Gi"), ("small", "20Gi")] {
        submit(fixture, name, memory, json!({}), json!({}));
        fixture.binds(name);
    }
    let result = &claim(fixture, "small")["status"]["allocation"]["devices"]["results"][0];
    assert_eq!(
        (&result["consumedCapacity"]["memory"], result["shareID"].is_string()),
        (&json!("20Gi"), true)
    );

    submit(fixture, "urgent", "40Gi", json!({}), fixture.high_priority());
    fixture.event("large", "Preempted");
    assert_eq!(fixture.api.reap().unwrap(), ["shares/large"]);
    fixture.binds("urgent");
    assert_eq!(["large", "small", "urgent"].map(|name| device(fixture, name).is_some()), [false, true, true]);
}

pub(super) fn are_awaited_until_their_binding_conditions_hold(fixture: &Fixture) {
    publish(fixture, "a", 1);
    let path = format!("/apis/{DRA}/resourceslices/{}-a", fixture.name);
    let mut slice = fixture.api.get(&path).unwrap();
    let gpu = &mut slice["spec"]["devices"][0];
    (gpu["bindingConditions"], gpu["bindingFailureConditions"]) = (json!(["Attached"]), json!(["Broken"]));
    fixture.api.patch(&path, &json!({"spec": slice["spec"]})).unwrap();
    let report = |condition: &str| {
        let status = eventually("an allocation with no report", || {
            Some(claim(fixture, "p")["status"].clone())
                .filter(|status| status["allocation"].is_object() && status["devices"].is_null())
        });
        assert!(status["allocation"]["allocationTimestamp"].is_string());
        assert_eq!(fixture.pod("p")["spec"].get("nodeName"), None);
        let result = &status["allocation"]["devices"]["results"][0];
        let condition = json!({"type": condition, "status": "True", "reason": "Tried", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let device = json!({"driver": result["driver"], "pool": "a", "device": "gpu0", "shareID": result["shareID"], "conditions": [condition]});
        let path = format!("/apis/{DRA}/namespaces/{}/resourceclaims/p/status", fixture.name);
        fixture.api.patch(&path, &json!({"status": {"devices": [device]}})).unwrap();
    };

    let _daemon = fixture.start(&[]);
    submit(fixture, "p", "80Gi", json!({}), json!({}));
    report("Broken");
    let says_why =
        |event: &Value| event["note"].as_str().unwrap().contains("device gpu0 reports Broken: Tried");
    eventually("the failure", || fixture.events().iter().any(says_why).then_some(()));
    report("Attached");
    fixture.binds("p");
}
