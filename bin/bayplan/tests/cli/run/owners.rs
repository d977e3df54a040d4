//! Gangs that are read from operators' objects. The tests stand in for the operators.

use std::fs;

use serde_json::{Value, json};
use xtask::ControlPlane;

use super::fixture::{Fixture, eventually};
use crate::workspace::Workspace;

const KINDS: [(&str, &str); 5] = [
    ("jobset.x-k8s.io/v1alpha2", "JobSet"),
    ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
    ("ray.io/v1", "RayCluster"),
    ("kubeflow.org/v1", "PyTorchJob"),
    ("kubeflow.org/v2beta1", "MPIJob"),
];
const SECRET: &str = "hunter2";
const TOO_FEW: &str = "that it needs to start";

/// Creates an object that is called as its kind is, and returns the references of the pods that it controls.
fn create(fixture: &Fixture, (api_version, kind): (&str, &str), spec: &Value) -> Value {
    let metadata = json!({"namespace": fixture.name, "name": kind.to_lowercase()});
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
    let stored = eventually("the new kind", || fixture.api.create(&object).ok());
    controller(api_version, kind, &kind.to_lowercase(), &stored["metadata"]["uid"])
}

fn controller(api_version: &str, kind: &str, name: &str, uid: &Value) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true}])
}

fn template(fixture: &Fixture) -> Value {
    let container = json!({"name": "main", "image": "none", "env": [{"name": "PASSWORD", "value": SECRET}]});
    json!({"spec": {"schedulerName": fixture.name, "containers": [container]}})
}

/// The first pod waits for the second, in the daemon and in a snapshot.
fn start_together(fixture: &Fixture, kind: &str, pods: [(Value, &Value); 2]) {
    let [first, second] = pods.map(|(labels, owners)| json!({"labels": labels, "ownerReferences": owners}));
    let names = [0, 1].map(|number| format!("{kind}-{number}"));
    fixture.submit_with(&names[0], "0", first, json!({}));
    assert_eq!(fixture.waits(&names[0], TOO_FEW), "WaitingForGang");

    let workspace = Workspace::new();
    workspace.text(&format!("snapshot saved.json --kubeconfig {}", fixture.kubeconfig.display()));
    assert!(!fs::read_to_string(workspace.0.path().join("saved.json")).unwrap().contains(SECRET));
    let report = workspace.json("simulate saved.json");
    let waiting: Vec<_> =
        report["pods"].as_array().unwrap().iter().filter(|pod| pod["node"].is_null()).collect();
    assert!(matches!(waiting[..], [only] if only["message"].as_str().unwrap().contains(TOO_FEW)), "{report}");

    fixture.submit_with(&names[1], "0", second, json!({}));
    for name in names {
        fixture.binds(&name);
    }
}

fn each_kind_is_a_gang(fixture: &Fixture) {
    let (template, one) = (template(fixture), json!({"replicas": 1, "template": template(fixture)}));

    create(fixture, KINDS[1], &json!({"leaderWorkerTemplate": {"size": 2, "workerTemplate": template}}));
    let member = |index| {
        json!({
            "leaderworkerset.sigs.k8s.io/name": "leaderworkerset",
            "leaderworkerset.sigs.k8s.io/group-index": "0",
            "leaderworkerset.sigs.k8s.io/worker-index": index,
        })
    };
    let [leaders, workers] =
        ["l", "l-0"].map(|name| controller("apps/v1", "StatefulSet", name, &name.into()));
    start_together(fixture, "lws", [(member("0"), &leaders), (member("1"), &workers)]);

    let group =
        json!({"groupName": "w", "replicas": 3, "minReplicas": 1, "maxReplicas": 5, "template": template});
    let ray = create(
        fixture,
        KINDS[2],
        &json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": [group]}),
    );
    let node = |node_type, group| json!({"ray.io/node-type": node_type, "ray.io/group": group});
    start_together(fixture, "ray", [(node("head", "headgroup"), &ray), (node("worker", "w"), &ray)]);

    let torch = create(fixture, KINDS[3], &json!({"pytorchReplicaSpecs": {"Master": one, "Worker": one}}));
    let replica = |role| json!({"training.kubeflow.org/replica-type": role});
    start_together(fixture, "torch", [(replica("master"), &torch), (replica("worker"), &torch)]);

    let mpi = create(fixture, KINDS[4], &json!({"mpiReplicaSpecs": {"Launcher": one, "Worker": one}}));
    let role = |role| {
        json!({
            "training.kubeflow.org/job-name": "mpijob",
            "training.kubeflow.org/job-role": role,
            "training.kubeflow.org/operator-name": "mpi-operator",
        })
    };
    let launcher = controller("batch/v1", "Job", "mpijob-launcher", &"launcher".into());
    start_together(fixture, "mpi", [(role("launcher"), &launcher), (role("worker"), &mpi)]);
}

fn submit_to_job(fixture: &Fixture, name: &str, job: &str) {
    let labels =
        json!({"jobset.sigs.k8s.io/jobset-name": "jobset", "jobset.sigs.k8s.io/replicatedjob-name": job});
    let metadata =
        json!({"labels": labels, "ownerReferences": controller("batch/v1", "Job", job, &job.into())});
    fixture.submit_with(name, "0", metadata, json!({}));
}

#[test]
fn infers_gangs_from_the_owners_that_a_real_cluster_serves() {
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    let fixture = Fixture::new(&plane, "owners");
    let daemon = fixture.start(&[&fixture.configure("[gangs]\ncontroller-wait = '1h'")]);
    submit_to_job(&fixture, "unserved", "gone");
    fixture.binds("unserved");

    for (api_version, kind) in KINDS {
        fixture.define(api_version, kind, "Namespaced");
    }
    for (api_version, kind) in KINDS {
        daemon.logs(&format!(
            "{}s.{} can be read now",
            kind.to_lowercase(),
            api_version.split_once('/').unwrap().0
        ));
    }
    each_kind_is_a_gang(&fixture);

    submit_to_job(&fixture, "early", "first");
    assert_eq!(fixture.waits("early", "waits for JobSet owners/jobset"), "WaitingForGang");
    let job = json!({"spec": {"parallelism": 2, "completions": 2, "template": template(&fixture)}});
    let later =
        json!({"name": "later", "template": job, "dependsOn": [{"name": "first", "status": "Ready"}]});
    create(&fixture, KINDS[0], &json!({"replicatedJobs": [{"name": "first", "template": job}, later]}));
    fixture.waits("early", "has 1 of the 2 members");
    submit_to_job(&fixture, "second", "first");
    fixture.binds("early");

    submit_to_job(&fixture, "alone", "later");
    fixture.waits("alone", "has 1 of the 2 members");
    fixture.configure("[gangs]\nfrom-owners = false");
    fixture.binds("alone");
    eventually("the end of the watch", || {
        daemon.get("/metrics").filter(|metrics| !metrics.contains("jobsets"))
    });
}
