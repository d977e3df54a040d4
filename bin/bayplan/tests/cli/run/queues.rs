//! What pods, namespaces and Volcano's objects say about queues.

use serde_json::{Value, json};

use super::fixture::{Fixture, eventually};

const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";

pub(super) fn keeps_a_charge_through_relabelling_and_a_restart(fixture: &Fixture) {
    let flag = fixture.configure("[queues.capped]\nmax = { cpu = 1 }\n[queues.free]");
    let daemon = fixture.start(&[&flag]);
    fixture.enqueue("sly", "1", "capped");
    fixture.binds("sly");
    assert_eq!(
        fixture.pod("sly")["metadata"]["annotations"],
        json!({"bayplan.io/charged-partition": "default", "bayplan.io/charged-queue": "root.capped"})
    );
    fixture
        .api
        .patch(&fixture.path("sly"), &json!({"metadata": {"labels": {"bayplan.io/queue": "free"}}}))
        .unwrap();
    daemon.stop();

    let _daemon = fixture.start(&[&flag]);
    fixture.enqueue("next", "1", "capped");
    assert_eq!(fixture.waits("next", "root.capped"), "QuotaExceeded");
}

pub(super) fn heeds_a_namespaces_quota(fixture: &Fixture) {
    let annotations = json!({
        "yunikorn.apache.org/namespace.quota": r#"{"cpu": "1500m"}"#,
        "yunikorn.apache.org/namespace.maxApps": "many",
    });
    let path = format!("/api/v1/namespaces/{}", fixture.name);
    fixture.api.patch(&path, &json!({"metadata": {"annotations": annotations}})).unwrap();
    let daemon = fixture.start(&[]);
    daemon.logs(
        "ignoring part of Namespace tenant: metadata.annotations.yunikorn.apache.org/namespace.maxApps",
    );
    fixture.submit("first", "1", json!({}));
    fixture.binds("first");
    fixture.submit("second", "1", json!({}));
    assert_eq!(fixture.waits("second", "root.tenant"), "QuotaExceeded");
}

pub(super) fn follows_volcanos_objects(fixture: &Fixture) {
    let path = |queue: &str| format!("/apis/{VOLCANO}/queues/{queue}");
    let allocated = |queue: &str| fixture.api.get(&path(queue)).unwrap()["status"]["allocated"].clone();
    let says = |queue: &str, expected: Value| {
        eventually(&format!("{queue} to have {expected}"), || (allocated(queue) == expected).then_some(()));
    };
    let submit = |pod: &str| {
        fixture.submit_with(
            pod,
            "1",
            json!({"annotations": {"scheduling.volcano.sh/queue-name": "leaf"}}),
            json!({}),
        );
    };

    // With a queue configured, one that is only named is not made.
    let flag = fixture.configure("[queues.other]");
    let daemon = fixture.start(&[&flag]);
    submit("first");
    assert_eq!(fixture.waits("first", "leaf"), "QueueUnavailable");
    assert!(!daemon.log().contains("without queues"));
    fixture.define(VOLCANO, "Queue", "Cluster");
    let specs = [json!({}), json!({"capability": {"cpu": 1}}), json!({"parent": "team"})];
    for (name, spec) in ["root", "team", "leaf"].into_iter().zip(specs) {
        let queue = json!({"apiVersion": VOLCANO, "kind": "Queue", "metadata": {"name": name}, "spec": spec});
        eventually("queues to be served", || fixture.api.create(&queue).ok());
    }
    fixture.binds("first");
    submit("second");
    assert_eq!(fixture.waits("second", "root.team"), "QuotaExceeded");
    daemon.stop();
    fixture
        .start(&[&flag, "--scheduler-name=volcano", "--shadow"])
        .logs("would leave declared/second waiting");
    assert_eq!(allocated("leaf"), Value::Null);

    let outdated = json!({"status": {"allocated": {"cpu": "7", "nvidia.com/gpu": "2"}}});
    fixture.api.patch(&(path("leaf") + "/status"), &outdated).unwrap();
    let _daemon = fixture.start(&[&flag, "--scheduler-name=volcano"]);
    for queue in ["leaf", "team", "root"] {
        says(queue, json!({"cpu": "1", "pods": "1"}));
    }
    fixture.api.patch(&(path("leaf") + "/status"), &json!({"status": {"state": "Closed"}})).unwrap();
    assert_eq!(fixture.waits("second", "closed"), "QueueUnavailable");
    fixture.api.delete_now(&fixture.path("first")).unwrap();
    says("leaf", json!({}));
}
