//! What the daemon does on a healthy cluster.

use std::fs;

use serde_json::{Value, json};

use super::stage::{Daemon, Stage, eventually};

pub(super) fn binds_what_fits_and_says_why_the_rest_wait(stage: &Stage) {
    for pod in ["a", "b", "c"] {
        stage.submit(pod, "1", json!({}));
    }
    let daemon = stage.start(&[]);
    for pod in ["a", "b"] {
        stage.binds(pod);
        let event = stage.event(pod, "Scheduled");
        assert_eq!(event["note"], format!("Successfully assigned binding/{pod} to binding"));
        assert_eq!(event["reportingController"], stage.name);
    }
    assert_eq!(stage.waits("c", "0/1 nodes are available: 1 Insufficient cpu."), "Unschedulable");
    assert!(stage.condition("c", "PodScheduled").unwrap()["lastTransitionTime"].is_string());
    assert_eq!(stage.event("c", "FailedScheduling")["type"], "Warning");

    assert!(daemon.get("/healthz").is_some() && daemon.get("/livez").is_some());
    assert!(daemon.metric("scheduler_scheduling_algorithm_duration_seconds_sum").unwrap() > 0.0);
    for (series, value) in [
        (r#"scheduler_schedule_attempts_total{profile="binding",result="scheduled"}"#, 2.0),
        (r#"scheduler_pending_pods{queue="unschedulable"}"#, 1.0),
        (r#"scheduler_cache_size{type="nodes"}"#, 1.0),
        (r#"bayplan_queue_allocated{partition="default",queue="root.binding",resource="cpu"}"#, 2.0),
        (r#"bayplan_queue_pending{partition="default",queue="root.binding",resource="cpu"}"#, 1.0),
    ] {
        daemon.shows(series, value);
    }

    // A successor finds the reason in place, and writes only about the pod that is new.
    drop(daemon);
    let version = || stage.pod("c")["metadata"]["resourceVersion"].clone();
    let (before, _successor) = (version(), stage.start(&["--leader-elect=false"]));
    stage.submit("d", "1", json!({}));
    stage.event("d", "FailedScheduling");
    assert_eq!((version(), stage.events().len()), (before, 4));
}

pub(super) fn wakes_a_pod_on_the_change_that_lets_it_fit(stage: &Stage) {
    let _daemon = stage.start(&[]);
    let gated = stage.submit("gated", "0", json!({"schedulingGates": [{"name": "example.com/hold"}]}));
    stage.submit("picky", "2", json!({"nodeSelector": {"disk": "ssd"}}));
    stage.waits("picky", "didn't match Pod's node affinity/selector");
    stage.api.patch("/api/v1/nodes/waking", &json!({"metadata": {"labels": {"disk": "ssd"}}})).unwrap();
    stage.binds("picky");

    stage.submit("next", "2", json!({}));
    stage.waits("next", "Insufficient cpu");
    stage.api.patch(&(stage.path("picky") + "/status"), &json!({"status": {"phase": "Succeeded"}})).unwrap();
    stage.binds("next");

    assert_eq!(stage.pod("gated"), gated);
    stage.api.patch(&stage.path("gated"), &json!({"spec": {"schedulingGates": null}})).unwrap();
    stage.binds("gated");
}

pub(super) fn leaves_an_unsupported_pod_waiting(stage: &Stage) {
    let _daemon = stage.start(&[]);
    let segments = "kai.scheduler/segment-topology-required-placement";
    stage.submit_with("p", "1", json!({"annotations": {segments: "rack"}}), json!({}));
    assert_eq!(stage.waits("p", segments), "Unsupported");
}

pub(super) fn preempts_and_tells_both_pods(stage: &Stage) {
    stage.submit("low", "2", json!({"nodeName": stage.name}));
    let daemon = stage.start(&[]);
    let high = stage.submit("high", "2", stage.high_priority());

    assert_eq!(stage.event("low", "Preempted")["related"]["uid"], high["metadata"]["uid"]);
    assert_eq!(stage.condition("low", "DisruptionTarget").unwrap()["reason"], "PreemptionByScheduler");
    eventually("the nomination", || {
        (stage.pod("high")["status"]["nominatedNodeName"] == stage.name).then_some(())
    });
    assert_eq!(daemon.metric("scheduler_preemption_victims_sum"), Some(1.0));
    assert!(stage.pod("high")["spec"]["nodeName"].is_null());
    assert_eq!(stage.api.reap().unwrap(), ["preempting/low"]);
    stage.binds("high");
}

pub(super) fn finds_the_cluster_through_the_environment(stage: &Stage) {
    let mut command = stage.command();
    command.env("KUBECONFIG", &stage.kubeconfig);
    let _daemon = Daemon::spawn(command, &stage.dir);
    stage.submit("p", "1", json!({}));
    stage.binds("p");
}

/// With the rights that the manual calls required, and no more.
pub(super) fn does_without_what_it_may_not_read(stage: &Stage) {
    let (api, rbac) = (&stage.api, "rbac.authorization.k8s.io/v1");
    let allow = |group, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let mut rules = vec![
        allow("", &["pods", "nodes"], &["list", "watch"]),
        allow("", &["pods/binding"], &["create"]),
        allow("", &["pods/status"], &["patch"]),
        allow("", &["pods"], &["delete"]),
        allow("events.k8s.io", &["events"], &["create"]),
        allow("coordination.k8s.io", &["leases"], &["get", "create", "update"]),
    ];
    let metadata = json!({"name": stage.name});
    let role = json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": metadata, "rules": rules});
    let grant = json!({
        "apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", "name": stage.name},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": stage.name}],
    });
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    for object in [&role, &grant, &account] {
        api.create(object).unwrap();
    }
    let token = api.post(&(api.path_of(&account).unwrap() + "/token"), &json!({"spec": {}})).unwrap();

    // As in a pod, the token is in a file of its own.
    let (token_file, kubeconfig) = (stage.dir.join("token"), stage.dir.join(stage.name));
    fs::write(&token_file, token["status"]["token"].as_str().unwrap()).unwrap();
    let mut config: Value = serde_json::from_slice(&fs::read(&stage.kubeconfig).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"tokenFile": token_file});
    fs::write(&kubeconfig, config.to_string()).unwrap();
    let mut command = stage.command();
    command.arg("--kubeconfig").arg(kubeconfig);
    let daemon = Daemon::spawn(command, &stage.dir).ready();
    daemon.logs("scheduling as if there were no poddisruptionbudgets");
    daemon
        .logs("lacks the right to patch or update persistentvolumes; until it is granted, a pod whose claim");
    stage.submit("fits", "2", json!({}));
    stage.event("fits", "Scheduled");
    stage.submit("high", "1", stage.high_priority());
    stage.event("fits", "Preempted");
    stage.waits("high", "Insufficient cpu");

    rules.push(allow("policy", &["poddisruptionbudgets"], &["list", "watch"]));
    api.patch(&api.path_of(&role).unwrap(), &json!({"rules": rules})).unwrap();
    daemon.logs("poddisruptionbudgets can be read now");
    let log = daemon.log();
    assert!(!["no queues", "ConfigMap", "error with 403"].iter().any(|noise| log.contains(noise)), "{log}");
    api.reap().unwrap();
    stage.binds("high");
}
