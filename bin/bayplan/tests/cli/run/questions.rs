//! Questions about a live cluster.

use std::fs;
use std::process::Child;

use serde_json::{Value, json};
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

    assert!(
        workspace.json("simulate saved.json")["warnings"].to_string().contains("lacks the daemon's config")
    );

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

pub(super) fn a_snapshot_has_the_daemons_configuration_and_holds(fixture: &Fixture) {
    let text = |most| format!("reservations.after = '1s'\nqueues.team.max.cpu = {most}");
    let (daemon, workspace) = (fixture.start(&[&fixture.configure(&text(8))]), Workspace::new());
    fixture.enqueue("first", "1", "team");
    fixture.binds("first");
    fixture.enqueue("large", "2", "team");
    fixture.waits("large", "Room is held");
    fixture.enqueue("small", "1", "team");
    fixture.waits("small", "");
    fixture.configure(&text(9));
    daemon.shows(r#"bayplan_config_reloads_total{result="applied"}"#, 1.0);

    let kubeconfig = fixture.kubeconfig.display();
    workspace.text(&format!("snapshot saved.json --kubeconfig {kubeconfig} --server {}", daemon.url()));
    let explain = |name| workspace.json(&format!("explain {}/{name} --from saved.json", fixture.name));
    assert_eq!((&explain("small")["cause"], &explain("small")["nodes"]), (&json!("heldRoom"), &json!(1)));
    assert_eq!(explain("large")["shares"][0]["max"]["cpu"].as_f64(), Some(9.0));
}

pub(super) fn a_watch_of_the_jobs_follows_the_cluster_and_says_when_it_cannot(fixture: &Fixture) {
    let (daemon, workspace) = (fixture.start(&[]), Workspace::new());
    fixture.submit("first", "2", json!({}));
    fixture.binds("first");
    fixture.submit("second", "2", json!({}));
    fixture.waits("second", "Insufficient cpu");
    let (lines, log) = (workspace.0.path().join("lines"), workspace.0.path().join("log"));
    let mut command = workspace.command(&format!("jobs second --watch -o json --server {}", daemon.url()));
    command.stdout(fs::File::create(&lines).unwrap()).stderr(fs::File::create(&log).unwrap());
    let _watch = Watch(command.spawn().unwrap());
    let reaches = |state: &str| {
        eventually(state, || {
            let listing: Value =
                serde_json::from_str(fs::read_to_string(&lines).ok()?.lines().last()?).ok()?;
            (listing["jobs"][0]["state"] == state).then_some(())
        });
    };
    reaches("waiting");
    fixture.api.delete_now(&fixture.path("first")).unwrap();
    reaches("running");
    daemon.stop();
    eventually("the notice", || fs::read_to_string(&log).ok()?.contains("no list for now").then_some(()));
}

/// Dropping it ends the command.
struct Watch(Child);

impl Drop for Watch {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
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
