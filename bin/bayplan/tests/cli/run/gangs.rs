//! Gangs, the objects that declare them, and what victims are told.

use serde_json::{Value, json};

use super::fixture::{Fixture, eventually};

pub(super) const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";

/// The metadata of a member of the gang `g`, whose controller is the Job `job`.
fn member(minimum: &str) -> Value {
    json!({
        "labels": {"bayplan.io/gang": "g"},
        "annotations": {"bayplan.io/min-members": minimum},
        "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "1", "controller": true}],
    })
}

fn succeed(fixture: &Fixture, pod: &str) {
    fixture.api.patch(&(fixture.path(pod) + "/status"), &json!({"status": {"phase": "Succeeded"}})).unwrap();
}

/// A `PodGroup`, and the path to it.
pub(super) struct Group<'a>(&'a Fixture, String);

impl<'a> Group<'a> {
    /// Waits for the resource to be served.
    pub(super) fn create(fixture: &'a Fixture, api_version: &str, name: &str, spec: Value) -> Self {
        let metadata = json!({"namespace": fixture.name, "name": name});
        let mut group = json!({"apiVersion": api_version, "kind": "PodGroup", "metadata": metadata});
        group["spec"] = spec;
        eventually("groups to be served", || fixture.api.create(&group).ok());
        Self(fixture, format!("/apis/{api_version}/namespaces/{}/podgroups/{name}", fixture.name))
    }

    pub(super) fn read(&self) -> Value {
        self.0.api.get(&self.1).unwrap()
    }

    /// Waits until the status has `expected` at `pointer`, and returns it.
    #[track_caller]
    pub(super) fn says(&self, pointer: &str, expected: impl Into<Value>) -> Value {
        let expected = expected.into();
        eventually(&format!("{pointer} to be {expected}"), || {
            Some(self.read()["status"].take()).filter(|status| status.pointer(pointer) == Some(&expected))
        })
    }
}

pub(super) fn starts_whole_across_a_restart(fixture: &Fixture) {
    let daemon = fixture.start(&[]);
    fixture.submit_with("a", "500m", member("3"), json!({}));
    fixture.submit_with("b", "500m", member("3"), json!({}));
    assert_eq!(fixture.waits("b", "whole/g"), "WaitingForGang");
    daemon.stop();

    // As if the last run had died between the gang's binds.
    fixture.bind_by_hand("a");
    fixture.submit_with("c", "500m", member("3"), json!({}));
    let _daemon = fixture.start(&[]);
    fixture.binds("b");
    fixture.binds("c");
}

pub(super) fn starts_a_jobs_last_wave(fixture: &Fixture) {
    let daemon = fixture.start(&[]);
    let wave = |pods: &[&str]| {
        for pod in pods {
            fixture.submit_with(pod, "1", member("2"), json!({}));
        }
        for pod in pods {
            fixture.binds(pod);
        }
        for pod in pods {
            succeed(fixture, pod);
        }
    };
    wave(&["a", "b"]);
    wave(&["c"]);
    daemon.stop();
    let _daemon = fixture.start(&[]);
    wave(&["d"]);

    for pod in ["a", "b", "c", "d"] {
        fixture.api.delete_now(&fixture.path(pod)).unwrap();
    }
    fixture.submit_with("again", "1", member("2"), json!({}));
    assert_eq!(fixture.waits("again", "waves/g"), "WaitingForGang");
}

pub(super) fn takes_a_volcano_group_through_its_phases(fixture: &Fixture) {
    let daemon = fixture.start(&["--scheduler-name=volcano"]);
    fixture.define_with(VOLCANO, "PodGroup", "Namespaced", &json!({}));
    Group::create(fixture, VOLCANO, "odd", json!({"minMember": "two"}));
    let group = Group::create(fixture, VOLCANO, "job", json!({"minMember": 2, "minResources": {"cpu": 2}}));
    group.says("/phase", "Inqueue");
    daemon.logs("skipping phases/odd among the podgroups.scheduling.volcano.sh: spec.minMember");

    fixture.submit("other", "1", json!({"nodeName": fixture.name}));
    for pod in ["a", "b"] {
        fixture.submit_with(
            pod,
            "1",
            json!({"annotations": {"scheduling.k8s.io/group-name": "job"}}),
            json!({}),
        );
    }
    assert_eq!(fixture.waits("b", "Insufficient cpu"), "Unschedulable");
    assert_eq!(group.says("/conditions/0/type", "Unschedulable")["phase"], "Inqueue");
    fixture.api.delete_now(&fixture.path("other")).unwrap();
    let running = group.says("/running", 2);
    assert_eq!(
        (&running["phase"], &running["conditions"][0]["type"]),
        (&"Running".into(), &"Scheduled".into())
    );

    // Replacing the object drops its status, since that is no subresource.
    fixture.api.patch(&group.1, &json!({"status": null})).unwrap();
    group.says("/phase", "Running");
    succeed(fixture, "a");
    succeed(fixture, "b");
    assert_eq!(group.says("/phase", "Completed")["succeeded"], 2);
    daemon.stop();

    let before = group.read();
    let _daemon = fixture.start(&["--scheduler-name=volcano"]);
    Group::create(fixture, VOLCANO, "next", json!({"minMember": 1})).says("/phase", "Inqueue");
    assert_eq!(group.read(), before);
}

pub(super) fn leaves_a_coscheduling_groups_status_alone(fixture: &Fixture) {
    let version = "scheduling.x-k8s.io/v1alpha1";
    fixture.define(version, "PodGroup", "Namespaced");
    let _daemon = fixture.start(&[]);
    fixture.submit_with("a", "1", json!({"labels": {"scheduling.x-k8s.io/pod-group": "job"}}), json!({}));
    assert_eq!(fixture.waits("a", "job"), "WaitingForGang");
    let group = Group::create(fixture, version, "job", json!({"minMember": 1}));
    fixture.event("a", "Scheduled");
    assert_eq!(group.read()["status"], Value::Null);
}

pub(super) fn fails_a_hard_gang_that_times_out(fixture: &Fixture) {
    let _daemon = fixture.start(&[]);
    fixture.submit("other", "1", json!({"nodeName": fixture.name}));
    let groups = json!([{"name": "all", "minMember": 2, "minResource": {"cpu": 1}}]);
    let annotations = json!({
        "yunikorn.apache.org/task-groups": groups.to_string(),
        "yunikorn.apache.org/task-group-name": "all",
        "yunikorn.apache.org/schedulingPolicyParameters": "placeholderTimeoutInSeconds=1 gangSchedulingStyle=Hard",
    });
    fixture.submit_with(
        "driver",
        "1",
        json!({"labels": {"applicationId": "app"}, "annotations": annotations}),
        json!({}),
    );
    let pod = eventually("the failure", || {
        Some(fixture.pod("driver")).filter(|pod| pod["status"]["phase"] == "Failed")
    });
    assert_eq!(pod["status"]["reason"], "ResourceReservationTimeout");
    assert!(pod["spec"]["nodeName"].is_null());
}

pub(super) fn tells_a_victim_who_reclaimed_its_room(fixture: &Fixture) {
    let _daemon =
        fixture.start(&[&fixture.configure("[queues.owner]\nguaranteed = { cpu = 2 }\n[queues.guest]")]);
    fixture.enqueue("borrower", "2", "guest");
    fixture.binds("borrower");
    fixture.enqueue("claimant", "2", "owner");

    let event = fixture.event("borrower", "Preempted");
    let note = event["note"].as_str().unwrap();
    assert!(note.contains("reclaim/claimant") && note.contains("root.guest"), "{note}");
    assert_eq!(event["related"]["name"], "claimant");
    assert_eq!(
        fixture.condition("borrower", "DisruptionTarget").unwrap()["message"],
        format!("reclaim: {note}")
    );
    fixture.api.reap().unwrap();
    fixture.binds("claimant");
}
