//! Each way for data not to be current gives a notice that is in sight, and dims or removes the data.

use std::fs;

use serde_json::{Value, json};
use xtask::{Browser, ControlPlane};

use super::{at_each_width, element, is_in_sight, open};
use crate::run::fixture::{Daemon, Fixture, eventually, signal};

/// JavaScript for whether the notice has `text`, and is in sight.
fn has_notice(text: &str) -> String {
    format!("{}.textContent.includes({text:?}) && {}", element("#notice"), is_in_sight("#notice"))
}

/// JavaScript for whether the region has `text`, and is dimmed.
fn is_dimmed(region: &str, text: &str) -> String {
    let region = element(region);
    format!("{region}.textContent.includes({text:?}) && getComputedStyle({region}).opacity < 0.6")
}

const HAS_NO_DATA: &str =
    "!document.querySelector('.tile, table, .verdict') && !document.body.textContent.includes('Nothing')";

#[track_caller]
fn shows(browser: &Browser, step: &str, conditions: &[&str]) {
    at_each_width(browser, || {
        browser.waits_until(&conditions.join(" && "));
        browser.screenshot(step);
    });
}

#[track_caller]
fn is_live(browser: &Browser) {
    let (status, notice) = (element("#status"), element("#notice"));
    browser.waits_until(&format!(
        "{status}.textContent === 'Live' && !{notice}.textContent && {} && !{}",
        element(".tile"),
        element(".old")
    ));
}

/// It ends with the pod `runs` on the node, and `waits` in the list.
pub(super) fn while_the_cluster_is_being_read(
    browser: &Browser,
    fixture: &Fixture,
    plane: &ControlPlane,
) -> Daemon {
    fixture.submit("runs", "2", json!({"nodeName": fixture.name}));
    fixture.submit("waits", "2", json!({}));
    let mut command = fixture.command();
    command.arg("--kubeconfig").arg(&fixture.kubeconfig).arg("--leader-elect=false");
    command.arg(fixture.configure("client.request-timeout = '2m'"));
    let api_server = plane.process_ids().next().unwrap();
    signal(api_server, "STOP");
    let daemon = Daemon::spawn(command, &fixture.dir);
    open(browser, &daemon, "waiting");
    shows(browser, "reading", &[&has_notice("still reading the cluster"), HAS_NO_DATA]);

    signal(api_server, "CONT");
    is_live(browser);
    browser.sees("#view a", "watched/waits");
    for (tile, text) in [("waiting", "1 pod1 no node"), ("decisions", "1 podon 1 node")] {
        let tile = element(&format!(".tile[href$={tile}]"));
        browser.waits_until(&format!("{tile}.textContent.endsWith({text:?})"));
    }
    daemon
}

pub(super) fn while_text_is_selected(browser: &Browser, fixture: &Fixture) {
    // A pause ends by itself, so the text is selected again if need be. The list changes as its pods age.
    let is_paused = format!(
        "(getSelection().isCollapsed && getSelection().selectAllChildren({}), true) && {} && {}",
        element("#view a.stop"),
        has_notice("text is selected"),
        is_dimmed("#view", "watched/waits"),
    );
    let pause_by = |pod: &str| {
        browser.evaluate(&is_paused);
        fixture.submit(pod, "2", json!({}));
    };
    pause_by("second");
    browser.waits_until(&format!(
        "{is_paused} && ({}.click(), {}.textContent === 'Live')",
        element("#resume"),
        element("#status")
    ));
    browser.sees("#view a", "watched/second");

    pause_by("third");
    shows(browser, "selected", &[&is_paused]);
    browser.sees("#view a", "watched/third");
    browser.waits_until("getSelection().isCollapsed");
    is_live(browser);
}

pub(super) fn while_the_daemon_is_silent(browser: &Browser, daemon: &Daemon) {
    daemon.signal("STOP");
    // Each click asks again, and none puts the notice off.
    eventually("the notice", || {
        browser.click("#view a", "watched/waits");
        browser.sees("#panel h2", "watched/waits");
        browser.click("#close", "");
        (browser.evaluate(&format!("{}.textContent", element("#status"))) == "No answer").then_some(())
    });
    let notice = has_notice("is not answering. Dimmed data is from");
    shows(browser, "silent", &[&notice, &is_dimmed("#view", "watched/waits"), &is_dimmed("#summary", "CPU")]);

    browser.click("nav a", "Nodes");
    browser.sees("#view h2", "Nodes");
    shows(browser, "silent-elsewhere", &[&notice, "!document.querySelector('#view table')"]);
    daemon.signal("CONT");
    browser.sees("#view .group", "2 of 2");
    is_live(browser);
}

pub(super) fn on_a_standby_and_without_a_token(browser: &Browser, fixture: &Fixture) {
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": fixture.name, "namespace": fixture.name},
        "spec": {"holderIdentity": "bayplan-7d9f-x2k4q_0123456789abcdef", "leaseDurationSeconds": 3600},
    });
    fixture.api.create(&lease).unwrap();
    fixture.submit("secret", "3", json!({}));
    let kubeconfig: Value = serde_json::from_str(&fs::read_to_string(&fixture.kubeconfig).unwrap()).unwrap();
    let sign_in = || {
        browser.click("#token", "");
        browser.press(kubeconfig["users"][0]["user"]["token"].as_str().unwrap());
        browser.press(Browser::ENTER);
    };
    let daemon = fixture.start(&["--auth=token"]);
    open(browser, &daemon, "waiting");
    sign_in();
    shows(browser, "standby", &[&has_notice("the leader, bayplan-7d9f-x2k4q."), HAS_NO_DATA]);

    fixture.api.patch(&fixture.lease_path(), &json!({"spec": {"holderIdentity": null}})).unwrap();
    browser.click("#view a", "guarded/secret");
    browser.sees("#panel .verdict", "No node takes it");
    is_live(browser);
    // The daemon would go on trusting a revoked token for a minute. Then it refuses that as it does this one.
    browser.evaluate("sessionStorage.setItem('bayplan-token', 'ended')");
    shows(browser, "token-ended", &[&has_notice("may have expired"), HAS_NO_DATA]);

    browser.click("#close", "");
    at_each_width(browser, || {
        sign_in();
        browser.sees("#view a", "guarded/secret");
        browser.screenshot("signed-in");
        browser.click("#sign-out", "Sign out");
        assert_eq!(browser.evaluate(HAS_NO_DATA), true);
        assert_eq!(browser.evaluate("sessionStorage.getItem('bayplan-token')"), Value::Null);
        browser.sees("#login", "Sign in");
        browser.screenshot("signed-out");
    });
}

pub(super) fn while_the_api_server_is_away(browser: &Browser, daemon: &Daemon, plane: &mut ControlPlane) {
    open(browser, daemon, "waiting");
    is_live(browser);
    plane.kill_api_server();
    let notice = has_notice("cannot read from the API server; its log says why. Dimmed data is from");
    shows(browser, "disconnected", &[&notice, &is_dimmed("#view", "watched/waits")]);
    plane.restart_api_server().unwrap();
    is_live(browser);
}

pub(super) fn once_the_daemon_has_stopped(browser: &Browser, daemon: Daemon) {
    browser.click("#view a", "watched/waits");
    browser.sees("#panel .verdict", "No node takes it");
    daemon.stop();
    let notice = has_notice("cannot be reached");
    shows(browser, "stopped", &[&notice, &is_dimmed("#panel", "No node takes it")]);
    at_each_width(browser, || {
        browser.click("#close", "");
        browser.waits_until(&format!("{}.hidden && {notice}", element("#detail")));
        browser.click("#view a", "watched/second");
        browser.sees("#panel h2", "watched/second");
        browser.waits_until(&format!("!document.querySelector('.verdict') && {notice}"));
    });
}
