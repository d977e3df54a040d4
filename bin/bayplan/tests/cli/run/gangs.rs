//! Gangs, the objects that declare them, and what victims are told.

use serde_json::{Value, json};

use super::stage::{Stage, eventually};

pub(super) const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";

/// The metadata of a member of the gang `g`, whose controller is the Job `job`.
fn member(minimum: &str) -> Value {
    json!({
        "labels": {"bayplan.io/gang": "g"},
        "annotations": {"bayplan.io/min-members": minimum},
        "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "1", "controller": true}],
    })
}

fn succeed(stage: &Stage, pod: &str) {
    stage.api.patch(&(stage.path(pod) + "/status"), &json!({"status": {"phase": "Succeeded"}})).unwrap();
}

/// A `PodGroup`, and the path to it.
pub(super) struct Group<'a>(&'a Stage, String);

impl<'a> Group<'a> {
    /// Waits for the resource to be served.
    pub(super) fn create(stage: &'a Stage, api_version: &str, name: &str, spec: Value) -> Self {
        let metadata = json!({"namespace": stage.name, "name": name});
        let mut group = json!({"apiVersion": api_version, "kind": "PodGroup", "metadata": metadata});
        group["spec"] = spec;
        eventually("groups to be served", || stage.api.create(&group).ok());
        Self(stage, format!("/apis/{api_version}/namespaces/{}/podgroups/{name}", stage.name))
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

pub(super) fn starts_whole_across_a_restart(stage: &Stage) {
    let daemon = stage.start(&[]);
    stage.submit_with("a", "500m", member("3"), json!({}));
    stage.submit_with("b", "500m", member("3"), json!({}));
    assert_eq!(stage.waits("b", "whole/g"), "WaitingForGang");
    daemon.stop();

    // As if the last run had died between the gang's binds.
    stage.bind_by_hand("a");
    stage.submit_with("c", "500m", member("3"), json!({}));
    let _daemon = stage.start(&[]);
    stage.binds("b");
    stage.binds("c");
}

pub(super) fn starts_a_jobs_last_wave(stage: &Stage) {
    let daemon = stage.start(&[]);
    let wave = |pods: &[&str]| {
        for pod in pods {
            stage.submit_with(pod, "1", member("2"), json!({}));
        }
        for pod in pods {
            stage.binds(pod);
        }
        for pod in pods {
            succeed(stage, pod);
        }
    };
    wave(&["a", "b"]);
    wave(&["c"]);
    daemon.stop();
    let _daemon = stage.start(&[]);
    wave(&["d"]);

    for pod in ["a", "b", "c", "d"] {
        stage.api.delete_now(&stage.path(pod)).unwrap();
    }
    stage.submit_with("again", "1", member("2"), json!({}));
    assert_eq!(stage.waits("again", "waves/g"), "WaitingForGang");
}

pub(super) fn takes_a_volcano_group_through_its_phases(stage: &Stage) {
    let daemon = stage.start(&["--scheduler-name=volcano"]);
    stage.define_with(VOLCANO, "PodGroup", "Namespaced", &json!({}));
    Group::create(stage, VOLCANO, "odd", json!({"minMember": "two"}));
    let group = Group::create(stage, VOLCANO, "job", json!({"minMember": 2, "minResources": {"cpu": 2}}));
    group.says("/phase", "Inqueue");
    daemon.logs("skipping phases/odd among the podgroups.scheduling.volcano.sh: spec.minMember");

    stage.submit("other", "1", json!({"nodeName": stage.name}));
    for pod in ["a", "b"] {
        stage.submit_with(
            pod,
            "1",
            json!({"annotations": {"scheduling.k8s.io/group-name": "job"}}),
            json!({}),
        );
    }
    assert_eq!(stage.waits("b", "Insufficient cpu"), "Unschedulable");
    assert_eq!(group.says("/conditions/0/type", "Unschedulable")["phase"], "Inqueue");
    stage.api.delete_now(&stage.path("other")).unwrap();
    let running = group.says("/running", 2);
    assert_eq!(
        (&running["phase"], &running["conditions"][0]["type"]),
        (&"Running".into(), &"Scheduled".into())
    );

    // Replacing the object drops its status, since that is no subresource.
    stage.api.patch(&group.1, &json!({"status": null})).unwrap();
    group.says("/phase", "Running");
    succeed(stage, "a");
    succeed(stage, "b");
    assert_eq!(group.says("/phase", "Completed")["succeeded"], 2);
    daemon.stop();

    let before = group.read();
    let _daemon = stage.start(&["--scheduler-name=volcano"]);
    Group::create(stage, VOLCANO, "next", json!({"minMember": 1})).says("/phase", "Inqueue");
    assert_eq!(group.read(), before);
}

pub(super) fn leaves_a_coscheduling_groups_status_alone(stage: &Stage) {
    let version = "scheduling.x-k8s.io/v1alpha1";
    stage.define(version, "PodGroup", "Namespaced");
    let _daemon = stage.start(&[]);
    stage.submit_with("a", "1", json!({"labels": {"scheduling.x-k8s.io/pod-group": "job"}}), json!({}));
    assert_eq!(stage.waits("a", "job"), "WaitingForGang");
    let group = Group::create(stage, version, "job", json!({"minMember": 1}));
    stage.event("a", "Scheduled");
    assert_eq!(group.read()["status"], Value::Null);
}

pub(super) fn fails_a_hard_gang_that_times_out(stage: &Stage) {
    let _daemon = stage.start(&[]);
    stage.submit("other", "1", json!({"nodeName": stage.name}));
    let groups = json!([{"name": "all", "minMember": 2, "minResource": {"cpu": 1}}]);
    let annotations = json!({
        "yunikorn.apache.org/task-groups": groups.to_string(),
        "yunikorn.apache.org/task-group-name": "all",
        "yunikorn.apache.org/schedulingPolicyParameters": "placeholderTimeoutInSeconds=1 gangSchedulingStyle=Hard",
    });
    stage.submit_with(
        "driver",
        "1",
        json!({"labels": {"applicationId": "app"}, "annotations": annotations}),
        json!({}),
    );
    let pod = eventually("the failure", || {
        Some(stage.pod("driver")).filter(|pod| pod["status"]["phase"] == "Failed")
    });
    assert_eq!(pod["status"]["reason"], "ResourceReservationTimeout");
    assert!(pod["spec"]["nodeName"].is_null());
}

pub(super) fn tells_a_victim_who_reclaimed_its_room(stage: &Stage) {
    let _daemon =
        stage.start(&[&stage.configure("[queues.owner]\nguaranteed = { cpu = 2 }\n[queues.guest]")]);
    stage.enqueue("borrower", "2", "guest");
    stage.binds("borrower");
    stage.enqueue("claimant", "2", "owner");

    let event = stage.event("borrower", "Preempted");
    let note = event["note"].as_str().unwrap();
    assert!(note.contains("reclaim/claimant") && note.contains("root.guest"), "{note}");
    assert_eq!(event["related"]["name"], "claimant");
    assert_eq!(
        stage.condition("borrower", "DisruptionTarget").unwrap()["message"],
        format!("reclaim: {note}")
    );
    stage.api.reap().unwrap();
    stage.binds("claimant");
}
