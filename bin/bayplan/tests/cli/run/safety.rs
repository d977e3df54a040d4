//! The brakes, and the last good configuration.

use serde_json::{Value, json};

use super::stage::{Stage, eventually};

pub(super) fn brakes_are_set_and_released_by_a_reload(stage: &Stage) {
    stage.submit("low", "2", json!({"nodeName": stage.name}));
    let daemon = stage.start(&[&stage.configure("[brakes]\nevictions = 'dry-run'")]);
    stage.submit("high", "2", stage.high_priority());
    stage.waits("high", "evictions are a dry run");
    daemon.logs("would evict brakes/low");
    daemon.shows(r#"bayplan_evictions_withheld_total{cause="priority"}"#, 1.0);

    stage.configure("[brakes]\npaused-queues = ['brakes']");
    stage.waits("high", "paused");
    daemon.shows(r#"bayplan_brake_engaged{brake="queues_paused"}"#, 1.0);
    assert_eq!(stage.condition("low", "DisruptionTarget"), None);

    stage.configure("[queues.root]");
    stage.event("low", "Preempted");
    stage.api.reap().unwrap();
    stage.binds("high");
}

pub(super) fn a_restart_after_a_bad_edit_keeps_scheduling_loudly(stage: &Stage) {
    const BAD: &str = "[queues.q]\nmaximum = 2";
    let refusal = |flags: &[&str]| {
        let output = stage.command().arg("--kubeconfig").arg(&stage.kubeconfig).args(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).unwrap()
    };
    let flag = stage.configure(BAD);
    assert!(refusal(&[&flag]).contains("queues.q.maximum: unknown key"));

    let stores = |text: &str| {
        let path = format!("/api/v1/namespaces/{0}/configmaps/{0}-config", stage.name);
        eventually(text, || {
            stage.api.get(&path).ok()?["data"]["last-good.json"].as_str()?.contains(text).then_some(())
        });
    };
    let daemon = stage.start(&[&stage.configure("[queues.early]")]);
    stores("early");
    stage.configure("[queues.q]\nmax = { cpu = 1 }");
    stores("max");
    stage.configure("leader-election.lease-name = 'untried'");
    daemon.logs("only after a restart");
    stage.configure(BAD);
    daemon.stop();
    assert!(refusal(&[&flag, "--node-selector=pool:other"]).contains("it was stored under other flags"));

    let daemon = stage.start(&[&flag, "--log-format=json"]);
    stage.enqueue("first", "1", "q");
    stage.binds("first");
    stage.enqueue("second", "1", "q");
    assert_eq!(stage.waits("second", "root.q"), "QuotaExceeded");
    daemon.shows("bayplan_config_from_cluster", 1.0);
    daemon.shows("bayplan_config_last_reload_successful", 0.0);
    let first: Value = serde_json::from_str(daemon.log().lines().next().unwrap()).unwrap();
    assert_eq!(first["level"], "ERROR");
    assert!(first["message"].as_str().unwrap().contains("queues.q.maximum: unknown key"), "{first}");

    stage.configure("[queues.q]");
    stage.binds("second");
    daemon.shows("bayplan_config_from_cluster", 0.0);
}

pub(super) fn users_text_starts_no_line_of_the_log(stage: &Stage) {
    let annotations = json!({"yunikorn.apache.org/namespace.guaranteed": r#"{"a\nFORGED\rb": "x"}"#});
    let path = format!("/api/v1/namespaces/{}", stage.name);
    stage.api.patch(&path, &json!({"metadata": {"annotations": annotations}})).unwrap();
    let log = stage.start(&[]).log();
    assert!(log.contains("FORGED") && !log.contains("\nFORGED") && !log.contains('\r'), "{log}");
}
