//! Questions about a live cluster.

use std::fs;

use serde_json::json;
use xtask::Browser;

use super::fixture::{Fixture, eventually};
use crate::workspace::Workspace;

const SECRET: &str = "hunter2";

pub(super) fn a_snapshot_has_no_secret_and_explains_as_the_daemon_does(fixture: &Fixture) {
    let config = fixture.configure("[queues.small]\nmax = { cpu = 1 }");
    let (daemon, workspace) = (fixture.start(&[&config]), Workspace::new());
    let container = json!({
        "name": "prepare", "image": "none", "command": [SECRET], "args": [SECRET], "workingDir": format!("/{SECRET}"),
        "env": [{"name": "PASSWORD", "value": SECRET}],
    });
    let spec = json!({
        "initContainers": [container],
        "imagePullSecrets": [{"name": SECRET}],
        "volumes": [{"name": "keys", "secret": {"secretName": SECRET}}],
    });
    let annotations =
        json!({"kubectl.kubernetes.io/last-applied-configuration": SECRET, "bayplan.io/max-runtime": "1h"});
    let metadata = json!({"labels": {"bayplan.io/queue": "small"}, "annotations": annotations});
    fixture.submit_with("first", "1", metadata, spec);
    fixture.binds("first");
    fixture.enqueue("second", "1", "small");
    let groups = json!([{"name": "all", "minMember": 1, "annotations": {"vault": SECRET}}]).to_string();
    let gated = json!({"schedulingGates": [{"name": "later"}]});
    fixture.submit_with(
        "grouped",
        "1",
        json!({"annotations": {"yunikorn.apache.org/task-groups": groups}}),
        gated,
    );
    fixture.waits("second", "root.small");

    workspace.text(&format!("snapshot saved.json --kubeconfig {}", fixture.kubeconfig.display()));
    let saved = fs::read_to_string(workspace.0.path().join("saved.json")).unwrap();
    assert!(!saved.contains(SECRET) && saved.contains("bayplan.io/max-runtime"), "{saved}");

    let live = workspace.json(&format!("explain saved/second --server {}", daemon.url()));
    let offline = workspace.json(&format!("explain saved/second {config} --from saved.json"));
    assert_eq!(live["cause"], "limit");
    for key in ["cause", "message", "limit", "remedies"] {
        assert_eq!(live[key], offline[key], "{key}");
    }
    workspace.refuses(&format!("explain saved/third --server {}", daemon.url()), "saved/third");
    eventually("the queue", || {
        workspace.text(&format!("queues --server {}", daemon.url())).contains("small").then_some(())
    });
}

pub(super) fn the_page_follows_the_cluster(fixture: &Fixture) {
    let (Some(browser), daemon) = (Browser::start_or_skip(), fixture.start(&[])) else { return };
    browser.open(&format!("{}/#/waiting?q=watched", daemon.url()));
    browser.sees("#status", "Live");
    fixture.submit("first", "2", json!({}));
    fixture.binds("first");
    fixture.submit("second", "2", json!({}));
    browser.click("#view a", "watched/second");
    browser.sees("#detail", "No node takes it");
    fixture.api.delete_now(&fixture.path("first")).unwrap();
    browser.sees("#detail", "It runs on node watched");
    daemon.stop();
    browser.sees("#problem", "cannot be reached");
}
