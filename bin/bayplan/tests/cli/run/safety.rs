//! The brakes, and the last good configuration.

use serde_json::{Value, json};

use super::fixture::{Fixture, eventually};

pub(super) fn brakes_are_set_and_released_by_a_reload(fixture: &Fixture) {
    fixture.submit("low", "2", json!({"nodeName": fixture.name}));
    let daemon = fixture.start(&[&fixture.configure("[brakes]\nevictions = 'dry-run'")]);
    fixture.submit("high", "2", fixture.high_priority());
    fixture.waits("high", "evictions are a dry run");
    daemon.logs("would evict brakes/low");
    daemon.shows(r#"bayplan_evictions_withheld_total{cause="priority"}"#, 1.0);

    fixture.configure("[brakes]\npaused-queues = ['brakes']");
    fixture.waits("high", "paused");
    daemon.shows(r#"bayplan_brake_engaged{brake="queues_paused"}"#, 1.0);
    assert_eq!(fixture.condition("low", "DisruptionTarget"), None);

    fixture.configure("[queues.root]");
    fixture.event("low", "Preempted");
    fixture.api.reap().unwrap();
    fixture.binds("high");
}

pub(super) fn a_restart_after_a_bad_edit_keeps_scheduling_loudly(fixture: &Fixture) {
    const BAD: &str = "[queues.q]\nmaximum = 2";
    let refusal = |flags: &[&str]| {
        let output =
            fixture.command().arg("--kubeconfig").arg(&fixture.kubeconfig).args(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).unwrap()
    };
    let flag = fixture.configure(BAD);
    assert!(refusal(&[&flag]).contains("queues.q.maximum: unknown key"));

    let stores = |text: &str| {
        let path = format!("/api/v1/namespaces/{0}/configmaps/{0}-config", fixture.name);
        eventually(text, || {
            fixture.api.get(&path).ok()?["data"]["last-good.json"].as_str()?.contains(text).then_some(())
        });
    };
    let daemon = fixture.start(&[&fixture.configure("[queues.early]")]);
    stores("early");
    fixture.configure("[queues.q]\nmax = { cpu = 1 }");
    stores("max");
    fixture.configure("leader-election.lease-name = 'untried'");
    daemon.logs("only after a restart");
    fixture.configure(BAD);
    daemon.stop();
    assert!(refusal(&[&flag, "--node-selector=pool:other"]).contains("it was stored under other flags"));

    let daemon = fixture.start(&[&flag, "--log-format=json"]);
    fixture.enqueue("first", "1", "q");
    fixture.binds("first");
    fixture.enqueue("second", "1", "q");
    assert_eq!(fixture.waits("second", "root.q"), "QuotaExceeded");
    daemon.shows("bayplan_config_from_cluster", 1.0);
    daemon.shows("bayplan_config_last_reload_successful", 0.0);
    let first: Value = serde_json::from_str(daemon.log().lines().next().unwrap()).unwrap();
    assert_eq!(first["level"], "ERROR");
    assert!(first["message"].as_str().unwrap().contains("queues.q.maximum: unknown key"), "{first}");

    fixture.configure("[queues.q]");
    fixture.binds("second");
    daemon.shows("bayplan_config_from_cluster", 0.0);
}

pub(super) fn users_text_starts_no_line_of_the_log(fixture: &Fixture) {
    let annotations = json!({"yunikorn.apache.org/namespace.guaranteed": r#"{"a\nFORGED\rb": "x"}"#});
    let path = format!("/api/v1/namespaces/{}", fixture.name);
    fixture.api.patch(&path, &json!({"metadata": {"annotations": annotations}})).unwrap();
    let log = fixture.start(&[]).log();
    assert!(log.contains("FORGED") && !log.contains("\nFORGED") && !log.contains('\r'), "{log}");
}
