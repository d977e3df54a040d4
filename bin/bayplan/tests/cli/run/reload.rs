//! Changes to the configuration files while the daemon runs.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::fixture::{Daemon, Fixture, eventually};

/// Waits for so many reloads to have been applied and refused, and returns whether the last was applied.
#[track_caller]
fn reloads(daemon: &Daemon, applied: f64, refused: f64) -> bool {
    let count = |result| daemon.metric(&format!("bayplan_config_reloads_total{{result=\"{result}\"}}"));
    eventually("a reload", || {
        (count("applied") == Some(applied) && count("refused") == Some(refused)).then_some(())
    });
    daemon.metric("bayplan_config_last_reload_successful") == Some(1.0)
}

pub(super) fn takes_a_good_file_and_refuses_a_bad_one(fixture: &Fixture) {
    const ROOMY: &str = "[queues.q]\nmax = { cpu = 2 }\n";
    let daemon = fixture.start(&[&fixture.configure("[queues.q]\nmax = { cpu = 1 }")]);
    fixture.enqueue("first", "1", "q");
    fixture.binds("first");
    fixture.enqueue("second", "1", "q");
    assert_eq!(fixture.waits("second", "root.q"), "QuotaExceeded");

    fixture.configure(&format!("{ROOMY}maximum = 3"));
    assert!(!reloads(&daemon, 0.0, 1.0));
    daemon.logs("reload.toml:3: queues.q.maximum: unknown key");
    fixture.configure(&format!(
        "{ROOMY}[profiles.reload.arguments.InterPodAffinity]\nhardPodAffinityWeight = 101"
    ));
    assert!(!reloads(&daemon, 0.0, 2.0));
    daemon.logs("hardPodAffinityWeight");
    assert!(fixture.pod("second")["spec"]["nodeName"].is_null());

    fixture.configure(ROOMY);
    fixture.binds("second");
    assert!(reloads(&daemon, 1.0, 2.0));
    assert_eq!(daemon.log().matches("refused the new configuration").count(), 2);
    assert!(!daemon.log().contains("after a restart") && !daemon.log().contains("reading the cluster again"));
}

pub(super) fn follows_a_mounted_config_map_and_keeps_to_its_flags(fixture: &Fixture) {
    // As the kubelet does it: the file is a link into `data`, which is a link that is replaced.
    let mount = fixture.dir.join("mount");
    let publish = |version: &str, text: &str| {
        fs::create_dir_all(mount.join(version)).unwrap();
        fs::write(mount.join(version).join("file"), text).unwrap();
        symlink(version, mount.join("next")).unwrap();
        fs::rename(mount.join("next"), mount.join("data")).unwrap();
    };
    publish("1", "[queues.early]");
    symlink("data/file", mount.join("file")).unwrap();
    let daemon = fixture.start(&[&format!("--config={}", mount.join("file").display()), "-v=4"]);
    fixture.enqueue("waiting", "1", "late");
    assert_eq!(fixture.waits("waiting", "late"), "QueueUnavailable");

    publish("2", "[queues.late]\n[leader-election]\nlease-duration = '20s'");
    fixture.binds("waiting");
    daemon.logs("bound mounted/waiting to mounted");
    daemon.logs("the change to leader election takes effect only after a restart");
    fixture.submit("large", "2", json!({}));
    fixture.waits("large", "0/1 nodes are available");
}

pub(super) fn keeps_the_limits_of_an_emptied_file(fixture: &Fixture) {
    // As the chart has it: a file that may be empty from the start, beside one for the brakes.
    let brakes = fixture.dir.join("brakes");
    fs::write(&brakes, "[brakes]").unwrap();
    let flags = [fixture.configure(""), format!("--config={}", brakes.display())];
    let start = || fixture.start(&[&flags[0], &flags[1]]);
    let path = format!("/api/v1/namespaces/{0}/configmaps/{0}-config", fixture.name);
    let stored = |text: &str| -> Value {
        eventually(text, || {
            let map = fixture.api.get(&path).ok()?;
            serde_json::from_str(map["data"]["last-good.json"].as_str().filter(|json| json.contains(text))?)
                .ok()
        })
    };
    let daemon = start();
    fs::write(&brakes, "[brakes]\nholds = false").unwrap();
    assert!(reloads(&daemon, 1.0, 0.0));
    stored("holds");
    daemon.stop();
    let daemon = start();
    daemon.shows("bayplan_config_from_cluster", 0.0);

    fixture.configure("[queues.q]\nmax = { cpu = 1 }");
    let mut record = stored("max");
    fixture.enqueue("first", "1", "q");
    fixture.binds("first");
    fixture.enqueue("second", "1", "q");
    fixture.configure("# nothing\n");
    assert!(!reloads(&daemon, 1.0, 1.0));
    daemon.logs("to say that there are no queues, write [queues.root]");
    fs::write(&brakes, "[brakes]\nevictions = 'off'").unwrap();
    daemon.shows(r#"bayplan_brake_engaged{brake="evictions_off"}"#, 1.0);
    daemon.shows(r#"bayplan_brake_engaged{brake="holds_off"}"#, 1.0);
    daemon.stop();

    let daemon = start();
    daemon.shows("bayplan_config_from_cluster", 1.0);
    daemon.shows(r#"bayplan_brake_engaged{brake="evictions_off"}"#, 1.0);
    fs::write(&brakes, "[brakes]").unwrap();
    daemon.shows(r#"bayplan_brake_engaged{brake="evictions_off"}"#, 0.0);
    daemon.stop();
    // What was stored may not say which files had settings.
    record.as_object_mut().unwrap().remove("files").unwrap();
    fixture.api.patch(&path, &json!({"data": {"last-good.json": record.to_string()}})).unwrap();
    let daemon = start();
    daemon.shows("bayplan_config_from_cluster", 1.0);
    fixture.configure("\n");
    assert!(!reloads(&daemon, 0.0, 1.0));
    assert_eq!(fixture.waits("second", "root.q"), "QuotaExceeded");

    fixture.configure("[queues.root]");
    fixture.binds("second");
    daemon.logs("the new configuration removes a limit from root.q: max of 1 cpu");
}
