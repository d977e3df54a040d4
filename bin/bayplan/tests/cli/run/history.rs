//! The fairness history, in its ConfigMap.

use serde_json::{Value, json};

use super::stage::{Stage, eventually};

const FAIR: &str = "[fairness]\nhalf-life = '1m'\n[queues.one]\nweight = 1\n[queues.two]\nweight = 1";

fn path(stage: &Stage) -> String {
    format!("/api/v1/namespaces/{0}/configmaps/{0}-fairness", stage.name)
}

fn stored(stage: &Stage) -> Option<Value> {
    serde_json::from_str(stage.api.get(&path(stage)).ok()?["data"]["history.json"].as_str()?).ok()
}

#[track_caller]
fn remembers(stage: &Stage, queue: &str) {
    eventually(&format!("{queue} to be remembered"), || {
        stored(stage)?["queues"].as_array()?.iter().any(|entry| entry["queue"] == queue).then_some(())
    });
}

pub(super) fn outlives_a_restart(stage: &Stage) {
    let flag = stage.configure(FAIR);
    let daemon = stage.start(&[&flag]);
    stage.enqueue("hog", "2", "one");
    remembers(stage, "root.one");
    assert!(!daemon.log().contains("fairness history"));
    daemon.stop();

    // But for the history, the older pod would get the node.
    stage.api.delete_now(&stage.path("hog")).unwrap();
    stage.enqueue("a-older", "2", "one");
    stage.enqueue("b-newer", "2", "two");
    let _daemon = stage.start(&[&flag]);
    stage.binds("b-newer");
    remembers(stage, "root.two");
}

pub(super) fn replaces_a_damaged_one_but_not_a_newer(stage: &Stage) {
    let metadata = json!({"name": "versions-fairness", "namespace": stage.name});
    let data = json!({"history.json": r#"{"version": 2}"#});
    stage
        .api
        .create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
        .unwrap();
    let flag = stage.configure("[queues.one]");
    let daemon = stage.start(&[&flag]);
    stage.enqueue("hog", "2", "one");
    stage.binds("hog");
    assert!(!daemon.log().contains("fairness"));

    stage.configure(FAIR);
    daemon
        .logs("ignoring the fairness history in the ConfigMap versions/versions-fairness: it has version 2");
    daemon.logs("cannot store the fairness history");
    daemon.stop();
    assert_eq!(stored(stage), Some(json!({"version": 2})));

    stage.api.patch(&path(stage), &json!({"data": {"history.json": "{"}})).unwrap();
    let daemon = stage.start(&[&flag]);
    daemon.logs("it is damaged");
    remembers(stage, "root.one");
}
