//! What the daemon does on a healthy cluster.

use std::fs;

use serde_json::{Value, json};

use super::fixture::{Daemon, Fixture, eventually};

pub(super) fn binds_what_fits_and_says_why_the_rest_wait(fixture: &Fixture) {
    for pod in ["a", "b", "c"] {
        fixture.submit(pod, "1", json!({}));
    }
    let daemon = fixture.start(&[]);
    for pod in ["a", "b"] {
        fixture.binds(pod);
        let event = fixture.event(pod, "Scheduled");
        assert_eq!(event["note"], format!("Successfully assigned binding/{pod} to binding"));
        assert_eq!(event["reportingController"], fixture.name);
    }
    assert_eq!(fixture.waits("c", "0/1 nodes are available: 1 Insufficient cpu."), "Unschedulable");
    assert!(fixture.condition("c", "PodScheduled").unwrap()["lastTransitionTime"].is_string());
    assert_eq!(fixture.event("c", "FailedScheduling")["type"], "Warning");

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
    let version = || fixture.pod("c")["metadata"]["resourceVersion"].clone();
    let (before, _successor) = (version(), fixture.start(&["--leader-elect=false"]));
    fixture.submit("d", "1", json!({}));
    fixture.event("d", "FailedScheduling");
    assert_eq!((version(), fixture.events().len()), (before, 4));
}

pub(super) fn wakes_a_pod_on_the_change_that_lets_it_fit(fixture: &Fixture) {
    let _daemon = fixture.start(&[]);
    let gated = fixture.submit("gated", "0", json!({"schedulingGates": [{"name": "example.com/hold"}]}));
    fixture.submit("picky", "2", json!({"nodeSelector": {"disk": "ssd"}}));
    fixture.waits("picky", "didn't match Pod's node affinity/selector");
    fixture.api.patch("/api/v1/nodes/waking", &json!({"metadata": {"labels": {"disk": "ssd"}}})).unwrap();
    fixture.binds("picky");

    fixture.submit("next", "2", json!({}));
    fixture.waits("next", "Insufficient cpu");
    fixture
        .api
        .patch(&(fixture.path("picky") + "/status"), &json!({"status": {"phase": "Succeeded"}}))
        .unwrap();
    fixture.binds("next");

    assert_eq!(fixture.pod("gated"), gated);
    fixture.api.patch(&fixture.path("gated"), &json!({"spec": {"schedulingGates": null}})).unwrap();
    fixture.binds("gated");
}

pub(super) fn leaves_an_unsupported_pod_waiting(fixture: &Fixture) {
    let _daemon = fixture.start(&[]);
    let segments = "kai.scheduler/segment-topology-required-placement";
    fixture.submit_with("p", "1", json!({"annotations": {segments: "rack"}}), json!({}));
    assert_eq!(fixture.waits("p", segments), "Unsupported");
}

pub(super) fn preempts_and_tells_both_pods(fixture: &Fixture) {
    fixture.submit("low", "2", json!({"nodeName": fixture.name}));
    let daemon = fixture.start(&[]);
    let high = fixture.submit("high", "2", fixture.high_priority());

    assert_eq!(fixture.event("low", "Preempted")["related"]["uid"], high["metadata"]["uid"]);
    assert_eq!(fixture.condition("low", "DisruptionTarget").unwrap()["reason"], "PreemptionByScheduler");
    eventually("the nomination", || {
        (fixture.pod("high")["status"]["nominatedNodeName"] == fixture.name).then_some(())
    });
    assert_eq!(daemon.metric("scheduler_preemption_victims_sum"), Some(1.0));
    assert!(fixture.pod("high")["spec"]["nodeName"].is_null());
    assert_eq!(fixture.api.reap().unwrap(), ["preempting/low"]);
    fixture.binds("high");
}

pub(super) fn finds_the_cluster_through_the_environment(fixture: &Fixture) {
    let mut command = fixture.command();
    command.env("KUBECONFIG", &fixture.kubeconfig);
    let _daemon = Daemon::spawn(command, &fixture.dir);
    fixture.submit("p", "1", json!({}));
    fixture.binds("p");
}

/// With the rights that the manual calls required, and those for keeping its configuration.
pub(super) fn does_without_what_it_may_not_read(fixture: &Fixture) {
    let (api, rbac) = (&fixture.api, "rbac.authorization.k8s.io/v1");
    let allow = |group, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let mut rules = vec![
        allow("", &["pods", "nodes"], &["list", "watch"]),
        allow("", &["pods/binding"], &["create"]),
        allow("", &["pods/status"], &["patch"]),
        allow("", &["pods"], &["delete"]),
        allow("events.k8s.io", &["events"], &["create"]),
        allow("coordination.k8s.io", &["leases"], &["get", "create", "update"]),
        allow("", &["configmaps"], &["get", "create", "patch"]),
    ];
    let metadata = json!({"name": fixture.name});
    let role = json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": metadata, "rules": rules});
    let grant = json!({
        "apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", "name": fixture.name},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": fixture.name}],
    });
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    for object in [&role, &grant, &account] {
        api.create(object).unwrap();
    }
    let token = api.post(&(api.path_of(&account).unwrap() + "/token"), &json!({"spec": {}})).unwrap();

    // As in a pod, the token is in a file of its own.
    let (token_file, kubeconfig) = (fixture.dir.join("token"), fixture.dir.join(fixture.name));
    fs::write(&token_file, token["status"]["token"].as_str().unwrap()).unwrap();
    let mut config: Value = serde_json::from_slice(&fs::read(&fixture.kubeconfig).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"tokenFile": token_file});
    fs::write(&kubeconfig, config.to_string()).unwrap();
    let mut command = fixture.command();
    command.arg("--kubeconfig").arg(kubeconfig);
    command.arg(fixture.configure("[preemption]\npriority-heeds-budgets = true"));
    let daemon = Daemon::spawn(command, &fixture.dir).ready();
    daemon.logs("scheduling without poddisruptionbudgets");
    daemon
        .logs("lacks the right to patch or update persistentvolumes; until it is granted, a pod whose claim");
    fixture.submit("fits", "2", json!({}));
    fixture.event("fits", "Scheduled");
    fixture.submit("high", "1", fixture.high_priority());
    fixture.waits("high", "would break a disruption budget");

    rules.push(allow("policy", &["poddisruptionbudgets"], &["list", "watch"]));
    api.patch(&api.path_of(&role).unwrap(), &json!({"rules": rules})).unwrap();
    daemon.logs("poddisruptionbudgets can be read now");
    fixture.event("fits", "Preempted");
    let log = daemon.log();
    assert!(
        !["without queues", "ConfigMap", "error with 403"].iter().any(|noise| log.contains(noise)),
        "{log}"
    );
    api.reap().unwrap();
    fixture.binds("high");
}
