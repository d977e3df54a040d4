//! Bayplan in the Deployment of Volcano's scheduler: with its arguments, its service account and its role.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use xtask::ready_node;

use super::gangs::{Group, VOLCANO};
use super::stage::{Daemon, Stage, bayplan_run, eventually};
use super::volumes;

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const GATE: &str = "scheduling.volcano.sh/queue-allocation-gate";
const CONF: &str = "actions: enqueue, allocate, preempt, backfill
tiers:
- plugins: [{name: priority}, {name: gang, enablePreemptable: false}, {name: conformance}]
- plugins: [{name: predicates}, {name: proportion}]
";

/// Installs what Volcano's chart does, and returns a kubeconfig that is like its scheduler's pod's.
fn install_volcano(stage: &Stage) -> PathBuf {
    stage.api.define(VOLCANO, "Queue", "Cluster").unwrap();
    stage.define_with(VOLCANO, "PodGroup", "Namespaced", &json!({}));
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
        stage.api.create(object).unwrap();
    }
    let token =
        stage.api.post(&(stage.api.path_of(&account).unwrap() + "/token"), &json!({"spec": {}})).unwrap();
    let mut config: Value = serde_json::from_slice(&fs::read(&stage.kubeconfig).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"token": token["status"]["token"]});
    config["contexts"][0]["context"]["namespace"] = namespace.into();
    let path = stage.dir.join(name);
    fs::write(&path, config.to_string()).unwrap();
    path
}

/// The stage is called `volcano`.
pub(super) fn does_the_work_of_volcanos_scheduler(stage: &Stage) {
    let kubeconfig = install_volcano(stage);
    fs::write(stage.dir.join("volcano.conf"), CONF).unwrap();
    let role = json!({"metadata": {"labels": {"nodeRole": "training"}}});
    stage.api.patch("/api/v1/nodes/volcano", &role).unwrap();
    stage.api.create(&ready_node("serving", &json!({"cpu": "64", "pods": "110"}))).unwrap();
    let start = |more: &[&str]| {
        let mut command = bayplan_run(&stage.dir);
        command.current_dir(&stage.dir).env("KUBECONFIG", &kubeconfig).args(more);
        command.args(
            "--node-selector=nodeRole:training --logtostderr --scheduler-conf=volcano.conf -v=5 2>&1"
                .split(' '),
        );
        Daemon::spawn(command, &stage.dir).ready()
    };
    let queue = |name: &str| stage.api.get(&format!("/apis/{VOLCANO}/queues/{name}")).ok();

    let shadow = start(&["--shadow"]);
    stage.submit("gated", "0", json!({"schedulingGates": [{"name": GATE}, {"name": "example.com/other"}]}));
    shadow.logs("would leave volcano/gated waiting");
    assert_eq!(
        (queue("root"), &stage.pod("gated")["spec"]["schedulingGates"][0]["name"]),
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
    eventually("the gate to go", || (stage.pod("gated")["spec"]["schedulingGates"] == others).then_some(()));
    runs_a_job_and_preempts_it(stage);
    eventually("the queue's status", || {
        (queue("default")?["status"]["allocated"]["cpu"] == "1500m").then_some(())
    });
    provisions_a_volume(stage);
    stores_its_configuration(stage);
    assert!(!["cannot ", "as if there were no"].iter().any(|complaint| daemon.log().contains(complaint)));
    daemon.stop();

    let daemon = start(&["--auth=token", "--default-queue=batch"]);
    daemon.logs("checked its rights missing=2");
    daemon
        .logs("lacks the right to create tokenreviews.authentication.k8s.io; until it is granted, the page");
    eventually("the other default queue", || queue("batch"));
    daemon.stop();
    for object in include_str!("../../../deploy/volcano-extra-role.yaml").split("---\n") {
        stage.api.create(&serde_saphyr::from_str(object).unwrap()).unwrap();
    }
    start(&["--auth=token"]).logs("checked its rights missing=0");
}

fn member(group: &str) -> Value {
    json!({"annotations": {"scheduling.k8s.io/group-name": group}})
}

fn runs_a_job_and_preempts_it(stage: &Stage) {
    // Volcano's controller creates a job's pods only once its group has left Pending.
    let job = Group::create(stage, VOLCANO, "job", json!({"minMember": 1, "queue": "default"}));
    job.says("/phase", "Inqueue");
    for pod in ["job-0", "job-1"] {
        stage.submit_with(pod, "500m", member("job"), json!({"schedulingGates": [{"name": GATE}]}));
        stage.binds(pod);
    }
    assert_eq!(job.says("/running", 2)["phase"], "Running");
    assert_eq!(job.read()["spec"]["minMember"], 1);
    assert_eq!(stage.event("job-0", "Scheduled")["note"], "Successfully assigned volcano/job-0 to volcano");

    // The larger node is not among those selected.
    Group::create(stage, VOLCANO, "huge", json!({"minMember": 1, "queue": "default"}));
    stage.submit_with("huge", "3", member("huge"), json!({}));
    assert_eq!(stage.waits("huge", "Insufficient cpu"), "Unschedulable");

    let (priority, mut group) = (stage.high_priority(), json!({"minMember": 1, "queue": "default"}));
    group["priorityClassName"] = priority["priorityClassName"].clone();
    Group::create(stage, VOLCANO, "urgent", group);
    stage.api.delete_now(&stage.path("huge")).unwrap();
    stage.submit_with("urgent", "1500m", member("urgent"), priority);
    let is_victim = |pod: &&str| stage.pod(pod)["metadata"].get("deletionTimestamp").is_some();
    let victim = eventually("a victim", || ["job-0", "job-1"].into_iter().find(is_victim));
    assert_eq!(stage.condition(victim, "DisruptionTarget").unwrap()["reason"], "PreemptionByScheduler");
    for pod in ["job-0", "job-1"] {
        stage.api.delete_now(&stage.path(pod)).unwrap();
    }
    stage.binds("urgent");
}

/// The role may neither get nor patch a claim.
fn provisions_a_volume(stage: &Stage) {
    volumes::class(stage, "csi.example.com");
    let claim = volumes::submit(stage, "stateful");
    Group::create(stage, VOLCANO, "stateful", json!({"minMember": 1, "queue": "default"}));
    stage.api.patch(&stage.path("stateful"), &json!({"metadata": member("stateful")})).unwrap();
    assert_eq!(
        volumes::field(stage, &claim, "/metadata/annotations/volume.kubernetes.io~1selected-node"),
        stage.name
    );
}

fn stores_its_configuration(stage: &Stage) {
    fs::write(stage.dir.join("volcano.conf"), CONF.replace("proportion", "capacity")).unwrap();
    eventually("the new configuration", || {
        let stored = stage.api.get("/api/v1/namespaces/volcano-system/configmaps/volcano-config").ok()?;
        stored["data"]["last-good.json"].as_str()?.contains("deserved").then_some(())
    });
}
