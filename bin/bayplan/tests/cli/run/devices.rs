//! Dynamic Resource Allocation. No controller runs, so only the daemon changes a claim.

use serde_json::{Value, json};

use super::stage::{Stage, eventually};

const DRA: &str = "resource.k8s.io/v1";

/// Gives the stage's node GPUs of a class of its own, in a pool called `pool`.
fn publish(stage: &Stage, pool: &str, count: usize) {
    let driver = format!("gpu.{}.example.com", stage.name);
    let config = json!([{"opaque": {"driver": driver, "parameters": {"mode": "fast"}}}]);
    let spec = json!({"selectors": [{"cel": {"expression": format!("device.driver == '{driver}'")}}], "config": config});
    _ = stage.api.create(
        &json!({"apiVersion": DRA, "kind": "DeviceClass", "metadata": {"name": stage.name}, "spec": spec}),
    );
    let device = |number| json!({"name": format!("gpu{number}"), "allowMultipleAllocations": true, "capacity": {"memory": {"value": "80Gi"}}});
    let spec = json!({
        "driver": driver, "nodeName": stage.name, "devices": (0..count).map(device).collect::<Vec<_>>(),
        "pool": {"name": pool, "generation": 1, "resourceSliceCount": 1},
    });
    let name = format!("{}-{pool}", stage.name);
    stage
        .api
        .create(
            &json!({"apiVersion": DRA, "kind": "ResourceSlice", "metadata": {"name": name}, "spec": spec}),
        )
        .unwrap();
}

fn submit(stage: &Stage, name: &str, memory: &str, metadata: Value, mut spec: Value) {
    let request = json!({
        "deviceClassName": stage.name, "capacity": {"requests": {"memory": memory}},
        "tolerations": [{"key": "example.com/hot", "operator": "Exists"}],
    });
    let claim = json!({
        "apiVersion": DRA, "kind": "ResourceClaim", "metadata": {"namespace": stage.name, "name": name},
        "spec": {"devices": {"requests": [{"name": "gpu", "exactly": request}]}},
    });
    stage.api.create(&claim).unwrap();
    spec["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": name}]);
    stage.submit_with(name, "100m", metadata, spec);
}

fn claim(stage: &Stage, name: &str) -> Value {
    stage.api.get(&format!("/apis/{DRA}/namespaces/{}/resourceclaims/{name}", stage.name)).unwrap()
}

/// Such as `pool/gpu0`, if the claim is allocated and reserved for the pod of its name.
fn device(stage: &Stage, name: &str) -> Option<String> {
    let status = &claim(stage, name)["status"];
    let result = &status["allocation"]["devices"]["results"][0];
    (status["reservedFor"][0]["name"] == name)
        .then(|| format!("{}/{}", result["pool"].as_str().unwrap(), result["device"].as_str().unwrap()))
}

/// Has the API server refuse every bind in the stage's namespace, and returns the path whose deletion ends that.
fn refuse_binds(stage: &Stage) -> String {
    let version = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": format!("request.namespace != '{}'", stage.name)}]});
    _ = stage.api.create(&json!({"apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": stage.name}, "spec": spec}));
    let spec = json!({"policyName": stage.name, "validationActions": ["Deny"]});
    let binding = json!({"apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": stage.name}, "spec": spec});
    stage.api.create(&binding).unwrap();
    let probe = json!({"metadata": {"name": "none"}, "target": {"kind": "Node", "name": stage.name}});
    eventually("the policy", || {
        stage
            .api
            .post(&(stage.path("none") + "/binding"), &probe)
            .err()
            .filter(|error| error.status() == Some(422))
    });
    stage.api.path_of(&binding).unwrap()
}

pub(super) fn are_kept_or_given_back_after_a_restart_between_reserve_and_bind(stage: &Stage) {
    publish(stage, "a", 1);
    let policy = refuse_binds(stage);
    let daemon = stage.start(&["--leader-elect=false"]);
    submit(stage, "keeps", "40Gi", json!({}), json!({}));
    assert_eq!(stage.waits("keeps", "binding to node"), "SchedulerError");
    drop(daemon);
    let written = claim(stage, "keeps");
    assert_eq!(device(stage, "keeps").as_deref(), Some("a/gpu0"));

    stage.api.delete(&policy).unwrap();
    let daemon = stage.start(&["--leader-elect=false"]);
    stage.binds("keeps");
    assert_eq!(claim(stage, "keeps"), written);

    // This one's node no longer suits it after the restart, so its share goes to the next pod.
    let (node, label) =
        (format!("/api/v1/nodes/{}", stage.name), |value| json!({"metadata": {"labels": {"suits": value}}}));
    stage.api.patch(&node, &label("yes")).unwrap();
    let policy = refuse_binds(stage);
    submit(stage, "loses", "40Gi", json!({}), json!({"nodeSelector": {"suits": "yes"}}));
    stage.waits("loses", "binding to node");
    drop(daemon);
    assert!(device(stage, "loses").is_some());

    stage.api.patch(&node, &label("no")).unwrap();
    stage.api.delete(&policy).unwrap();
    submit(stage, "next", "40Gi", json!({}), json!({}));
    let _daemon = stage.start(&["--leader-elect=false"]);
    stage.binds("next");
    assert_eq!(["keeps", "loses", "next"].map(|name| device(stage, name).is_some()), [true, false, true]);
}

pub(super) fn go_to_a_gang_whole(stage: &Stage) {
    publish(stage, "a", 2);
    let _daemon = stage.start(&[]);
    let members = ["m0", "m1", "m2"];
    for name in members {
        submit(
            stage,
            name,
            "80Gi",
            json!({"labels": {"bayplan.io/gang": "g"}, "annotations": {"bayplan.io/min-members": "3"}}),
            json!({}),
        );
    }
    stage.waits("m2", "there is room for 2");
    assert_eq!(members.map(|name| claim(stage, name)["status"].clone()), members.map(|_| json!({})));

    publish(stage, "b", 1);
    for name in members {
        stage.binds(name);
    }
    let mut devices = members.map(|name| device(stage, name).unwrap());
    devices.sort();
    assert_eq!(devices, ["a/gpu0", "a/gpu1", "b/gpu0"]);
}

pub(super) fn are_shared_and_pass_from_a_victim_to_its_preemptor(stage: &Stage) {
    publish(stage, "a", 1);
    let _daemon = stage.start(&[&stage.configure("preset = 'gpu'")]);
    for (name, memory) in [("large", "50Gi"), ("small", "20Gi")] {
        submit(stage, name, memory, json!({}), json!({}));
        stage.binds(name);
    }
    let result = &claim(stage, "small")["status"]["allocation"]["devices"]["results"][0];
    assert_eq!(
        (&result["consumedCapacity"]["memory"], result["shareID"].is_string()),
        (&json!("20Gi"), true)
    );

    submit(stage, "urgent", "40Gi", json!({}), stage.high_priority());
    stage.event("large", "Preempted");
    assert_eq!(stage.api.reap().unwrap(), ["shares/large"]);
    stage.binds("urgent");
    assert_eq!(["large", "small", "urgent"].map(|name| device(stage, name).is_some()), [false, true, true]);
}
