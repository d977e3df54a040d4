//! Taking over from another scheduler under its name, and handing back. The test plays that scheduler.

use serde_json::{Value, json};

use super::fixture::{Daemon, Fixture, eventually};
use super::gangs::{Group, VOLCANO};

fn charges(daemon: &Daemon, queue: &str, cpu: f64) {
    daemon.shows(
        &format!(r#"bayplan_queue_allocated{{partition="default",queue="{queue}",resource="cpu"}}"#),
        cpu,
    );
}

fn running(fixture: &Fixture) -> Value {
    json!({"nodeName": fixture.name})
}

/// Stops Bayplan, which must leave nothing that another scheduler would trip over, and then has it return.
fn hand_back_and_return(fixture: &Fixture, daemon: Daemon, flag: &str, metadata: Value) -> Daemon {
    let pods = || fixture.api.list(&format!("/api/v1/namespaces/{}/pods", fixture.name)).unwrap();
    let before = pods();
    daemon.stop();
    assert_eq!(pods(), before);
    for pod in &before {
        assert_eq!(pod["spec"]["schedulerName"], fixture.name);
        let leftovers = ["/metadata/finalizers", "/metadata/deletionTimestamp", "/spec/schedulingGates"];
        assert_eq!(leftovers.map(|pointer| pod.pointer(pointer)), [None; 3], "{pod}");
    }
    assert!(fixture.api.get(&fixture.lease_path()).unwrap()["spec"]["holderIdentity"].is_null());

    fixture.submit_with("meanwhile", "250m", metadata, json!({}));
    fixture.bind_by_hand("meanwhile");
    fixture.start(&[flag])
}

pub(super) fn from_volcano(fixture: &Fixture) {
    fixture.define(VOLCANO, "Queue", "Cluster");
    fixture.define(VOLCANO, "PodGroup", "Namespaced");
    let queue = json!({
        "apiVersion": VOLCANO, "kind": "Queue", "metadata": {"name": "etl"},
        "spec": {"weight": 1, "capability": {"cpu": "1500m"}},
    });
    eventually("queues to be served", || fixture.api.create(&queue).ok());
    let member = |group| json!({"annotations": {"scheduling.k8s.io/group-name": group}});
    let [whole, half, next] = ["whole", "half", "next"]
        .map(|name| Group::create(fixture, VOLCANO, name, json!({"minMember": 2, "queue": "etl"})));
    let adopted = [("whole-0", "whole"), ("whole-1", "whole"), ("half-0", "half")]
        .map(|(pod, group)| fixture.submit_with(pod, "250m", member(group), running(fixture)));
    fixture.submit_with("half-1", "250m", member("half"), json!({}));
    for pod in ["next-0", "next-1"] {
        fixture.submit_with(pod, "500m", member("next"), json!({}));
    }

    let flag = fixture.configure(
        "actions: enqueue, allocate, reclaim\ntiers:\n- plugins:\n  - name: gang\n  - name: proportion",
    );
    let daemon = fixture.start(&[&flag]);
    fixture.binds("half-1");
    assert_eq!(fixture.waits("next-1", "root.etl"), "QuotaExceeded");
    charges(&daemon, "root.etl", 1.0);
    // Volcano reads these, and carries on from them.
    for group in [&whole, &half] {
        assert_eq!(group.says("/running", 2)["phase"], "Running");
    }
    assert_ne!(next.read()["status"]["phase"], "Running");
    let allocated = || {
        fixture.api.get(&fixture.api.path_of(&queue).unwrap()).unwrap()["status"]["allocated"]["cpu"].take()
    };
    eventually("the queue's status", || (allocated() == "1").then_some(()));

    let daemon = hand_back_and_return(fixture, daemon, &flag, member("whole"));
    charges(&daemon, "root.etl", 1.25);
    whole.says("/running", 3);
    assert_eq!(["whole-0", "whole-1", "half-0"].map(|pod| fixture.pod(pod)), adopted);
}

pub(super) fn from_yunikorn(fixture: &Fixture) {
    let groups = json!([
        {"name": "driver", "minMember": 1, "minResource": {"cpu": "250m"}},
        {"name": "executor", "minMember": 2, "minResource": {"cpu": "500m"}},
    ]);
    let plain = json!({"labels": {"applicationId": "service", "queue": "root.web"}});
    let member = |group| {
        let annotations = json!({
            "yunikorn.apache.org/task-groups": groups.to_string(),
            "yunikorn.apache.org/task-group-name": group,
        });
        json!({"labels": {"applicationId": "spark", "queue": "root.etl"}, "annotations": annotations})
    };
    let mut placeholder = member("executor");
    placeholder["annotations"]["yunikorn.apache.org/placeholder"] = "true".into();
    let adopted = [
        fixture.submit_with("server", "250m", plain.clone(), running(fixture)),
        fixture.submit_with("driver", "250m", member("driver"), running(fixture)),
        fixture.submit_with("executor-0", "500m", member("executor"), running(fixture)),
    ];
    fixture.submit_with("placeholder", "500m", placeholder, running(fixture));
    // It fits once the placeholder has gone, but that room is the gang's.
    fixture.submit_with("opportunist", "1", plain.clone(), json!({}));

    let flag = fixture.configure(
        "partitions:\n- name: default\n  queues:\n  - name: root\n    submitacl: '*'\n    queues: [{name: etl}, {name: web}]",
    );
    let daemon = fixture.start(&[&flag]);
    let reaped =
        eventually("the release", || Some(fixture.api.reap().unwrap()).filter(|pods| !pods.is_empty()));
    assert_eq!(reaped, ["yunikorn/placeholder"]);
    charges(&daemon, "root.etl", 0.75);
    fixture.submit_with("executor-1", "500m", member("executor"), json!({}));
    fixture.binds("executor-1");
    assert_eq!(fixture.waits("opportunist", "Insufficient cpu"), "Unschedulable");
    fixture.api.delete_now(&fixture.path("opportunist")).unwrap();
    charges(&daemon, "root.etl", 1.25);

    let daemon = hand_back_and_return(fixture, daemon, &flag, plain);
    charges(&daemon, "root.web", 0.5);
    charges(&daemon, "root.etl", 1.25);
    assert_eq!(["server", "driver", "executor-0"].map(|pod| fixture.pod(pod)), adopted);
}
