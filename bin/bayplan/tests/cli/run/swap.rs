//! Bayplan in the Deployment of Volcano's scheduler: with its arguments, its service account and its role.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use xtask::ready_node;

use super::fixture::{Daemon, Fixture, bayplan_run, eventually};
use super::gangs::{Group, VOLCANO};
use super::volumes;

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const GATE: &str = "scheduling.volcano.sh/queue-allocation-gate";
const CONF: &str = "actions: enqueue, allocate, preempt, backfill
tiers:
- plugins: [{name: priority}, {name: gang, enablePreemptable: false}, {name: conformance}]
- plugins: [{name: predicates}, {name: proportion}]
";

/// Installs what Volcano's chart does, and returns a kubeconfig that is like its scheduler's pod's.
fn install_volcano(fixture: &Fixture) -> PathBuf {
    fixture.api.define(VOLCANO, "Queue", "Cluster").unwrap();
    fixture.define_with(VOLCANO, "PodGroup", "Namespaced", &json!({}));
    let rules: Value = serde_saphyr::from_str(include_str!("volcano-role.yaml")).unwrap();
    let (name, namespace) = ("volcano-scheduler", "volcano-system");
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}});
    for object in [
        &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        &json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules}),
        &json!({
            "apiVersion": RBAC, "kind": "ClusterRoleBinding", "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
        }),
        &account,
    ] {
        fixture.api.create(object).unwrap();
    }
    let token =
        fixture.api.post(&(fixture.api.path_of(&account).unwrap() + "/token"), &json!({"spec": {}})).unwrap();
    let mut config: Value = serde_json::from_slice(&fs::read(&fixture.kubeconfig).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"token": token["status"]["token"]});
    config["contexts"][0]["context"]["namespace"] = namespace.into();
    let path = fixture.dir.join(name);
    fs::write(&path, config.to_string()).unwrap();
    path
}

/// The fixture is called `volcano`.
pub(super) fn does_the_work_of_volcanos_scheduler(fixture: &Fixture) {
    let kubeconfig = install_volcano(fixture);
    fs::write(fixture.dir.join("volcano.conf"), CONF).unwrap();
    let role = json!({"metadata": {"labels": {"nodeRole": "training"}}});
    fixture.api.patch("/api/v1/nodes/volcano", &role).unwrap();
    fixture.api.create(&ready_node("serving", &json!({"cpu": "64", "pods": "110"}))).unwrap();
    let start = |more: &[&str]| {
        let mut command = bayplan_run(&fixture.dir);
        command.current_dir(&fixture.dir).env("KUBECONFIG", &kubeconfig).args(more);
        command.args(
            "--node-selector=nodeRole:training --logtostderr --scheduler-conf=volcano.conf -v=5 2>&1"
                .split(' '),
        );
        Daemon::spawn(command, &fixture.dir).ready()
    };
    let queue = |name: &str| fixture.api.get(&format!("/apis/{VOLCANO}/queues/{name}")).ok();

    let shadow = start(&["--shadow"]);
    fixture.submit("gated", "0", json!({"schedulingGates": [{"name": GATE}, {"name": "example.com/other"}]}));
    shadow.logs("would leave volcano/gated waiting");
    assert_eq!(
        (queue("root"), &fixture.pod("gated")["spec"]["schedulingGates"][0]["name"]),
        (None, &json!(GATE))
    );
    shadow.stop();

    let daemon = start(&[]);
    daemon.logs("holds the lease volcano-system/volcano");
    daemon.logs("checked its rights missing=0");
    for (name, is_reclaimable) in [("root", false), ("default", true)] {
        assert_eq!(
            eventually(name, || queue(name))["spec"],
            json!({"weight": 1, "reclaimable": is_reclaimable})
        );
    }
    let others = json!([{"name": "example.com/other"}]);
    eventually("the gate to go", || {
        (fixture.pod("gated")["spec"]["schedulingGates"] == others).then_some(())
    });
    runs_a_job_and_preempts_it(fixture);
    eventually("the queue's status", || {
        (queue("default")?["status"]["allocated"]["cpu"] == "1500m").then_some(())
    });
    provisions_a_volume(fixture);
    stores_its_configuration(fixture);
    assert!(!["cannot ", "scheduling without"].iter().any(|complaint| daemon.log().contains(complaint)));
    daemon.stop();

    let daemon = start(&["--auth=token", "--default-queue=batch"]);
    daemon.logs("checked its rights missing=2");
    daemon
        .logs("lacks the right to create tokenreviews.authentication.k8s.io; until it is granted, the page");
    eventually("the other default queue", || queue("batch"));
    daemon.stop();
    for object in include_str!("../../../deploy/volcano-extra-role.yaml").split("---\n") {
        fixture.api.create(&serde_saphyr::from_str(object).unwrap()).unwrap();
    }
    start(&["--auth=token"]).logs("checked its rights missing=0");
}

fn member(group: &str) -> Value {
    json!({"annotations": {"scheduling.k8s.io/group-name": group}})
}

fn runs_a_job_and_preempts_it(fixture: &Fixture) {
    // Volcano's controller creates a job's pods only once its group has left Pending.
    let job = Group::create(fixture, VOLCANO, "job", json!({"minMember": 1, "queue": "default"}));
    job.says("/phase", "Inqueue");
    for pod in ["job-0", "job-1"] {
        let mut metadata = member("job");
        metadata["finalizers"] = json!(["batch.kubernetes.io/job-tracking"]);
        metadata["ownerReferences"] =
            json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "1", "controller": true}]);
        fixture.submit_with(pod, "500m", metadata, json!({"schedulingGates": [{"name": GATE}]}));
        fixture.binds(pod);
    }
    assert_eq!(job.says("/running", 2)["phase"], "Running");
    assert_eq!(job.read()["spec"]["minMember"], 1);
    assert_eq!(fixture.event("job-0", "Scheduled")["note"], "Successfully assigned volcano/job-0 to volcano");

    // The larger node is not among those selected.
    Group::create(fixture, VOLCANO, "huge", json!({"minMember": 1, "queue": "default"}));
    fixture.submit_with("huge", "3", member("huge"), json!({}));
    assert_eq!(fixture.waits("huge", "Insufficient cpu"), "Unschedulable");

    let (priority, mut group) = (fixture.high_priority(), json!({"minMember": 1, "queue": "default"}));
    group["priorityClassName"] = priority["priorityClassName"].clone();
    Group::create(fixture, VOLCANO, "urgent", group);
    fixture.api.delete_now(&fixture.path("huge")).unwrap();
    fixture.submit_with("urgent", "1500m", member("urgent"), priority);
    let is_victim = |pod: &&str| fixture.pod(pod)["metadata"].get("deletionTimestamp").is_some();
    let victim = eventually("a victim", || ["job-0", "job-1"].into_iter().find(is_victim));
    assert_eq!(fixture.condition(victim, "DisruptionTarget").unwrap()["reason"], "PreemptionByScheduler");
    // The role may update a pod's status but not patch it, and that is enough for the Job to count no failure.
    assert_eq!(fixture.pod(victim)["metadata"].get("finalizers"), None);
    for pod in ["job-0", "job-1"] {
        fixture.api.patch(&fixture.path(pod), &json!({"metadata": {"finalizers": null}})).unwrap();
        fixture.api.delete_now(&fixture.path(pod)).unwrap();
    }
    fixture.binds("urgent");
}

/// The role may neither get nor patch a claim.
fn provisions_a_volume(fixture: &Fixture) {
    volumes::class(fixture, "csi.example.com");
    let claim = volumes::submit(fixture, "stateful");
    Group::create(fixture, VOLCANO, "stateful", json!({"minMember": 1, "queue": "default"}));
    fixture.api.patch(&fixture.path("stateful"), &json!({"metadata": member("stateful")})).unwrap();
    assert_eq!(
        volumes::field(fixture, &claim, "/metadata/annotations/volume.kubernetes.io~1selected-node"),
        fixture.name
    );
}

fn stores_its_configuration(fixture: &Fixture) {
    fs::write(fixture.dir.join("volcano.conf"), CONF.replace("proportion", "capacity")).unwrap();
    eventually("the new configuration", || {
        let stored = fixture.api.get("/api/v1/namespaces/volcano-system/configmaps/volcano-config").ok()?;
        stored["data"]["last-good.json"].as_str()?.contains("deserved").then_some(())
    });
}
