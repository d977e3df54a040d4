//! The fairness history, in its ConfigMap.

use serde_json::{Value, json};

use super::fixture::{Fixture, eventually};

const FAIR: &str = "[fairness]\nhalf-life = '1m'\n[queues.one]\nweight = 1\n[queues.two]\nweight = 1";

fn path(fixture: &Fixture) -> String {
    format!("/api/v1/namespaces/{0}/configmaps/{0}-fairness", fixture.name)
}

fn stored(fixture: &Fixture) -> Option<Value> {
    serde_json::from_str(fixture.api.get(&path(fixture)).ok()?["data"]["history.json"].as_str()?).ok()
}

#[track_caller]
fn remembers(fixture: &Fixture, queue: &str) {
    eventually(&format!("{queue} to be remembered"), || {
        stored(fixture)?["queues"].as_array()?.iter().any(|entry| entry["queue"] == queue).then_some(())
    });
}

pub(super) fn outlives_a_restart(fixture: &Fixture) {
    let flag = fixture.configure(FAIR);
    let daemon = fixture.start(&[&flag]);
    fixture.enqueue("hog", "2", "one");
    remembers(fixture, "root.one");
    assert!(!daemon.log().contains("fairness history"));
    daemon.stop();

    // But for the history, the older pod would get the node.
    fixture.api.delete_now(&fixture.path("hog")).unwrap();
    fixture.enqueue("a-older", "2", "one");
    fixture.enqueue("b-newer", "2", "two");
    let _daemon = fixture.start(&[&flag]);
    fixture.binds("b-newer");
    remembers(fixture, "root.two");
}

pub(super) fn opens_the_first_releases_whole(fixture: &Fixture) {
    let node = fixture.api.get(&format!("/api/v1/nodes/{}", fixture.name)).unwrap();
    let taken = &node["metadata"]["creationTimestamp"];
    let queues = r#"[{"partition":"default","queue":"root.one","share":0.75},
        {"partition":"default","queue":"root.two","share":0.125}]"#;
    let data = json!({"history.json": format!(r#"{{"version":1,"taken":{taken},"queues":{queues}}}"#)});
    let metadata = json!({"name": format!("{}-fairness", fixture.name), "namespace": fixture.name});
    fixture
        .api
        .create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
        .unwrap();
    let _daemon = fixture.start(&[&fixture.configure(FAIR)]);
    let again =
        eventually("a later history", || stored(fixture).filter(|history| history["taken"] != *taken));
    // Both have faded alike.
    let [one, two] = [0, 1].map(|position| again["queues"][position]["share"].as_f64().unwrap());
    assert!((one / two - 6.0).abs() < 0.01, "{again}");
}

pub(super) fn replaces_a_damaged_one_but_not_a_newer(fixture: &Fixture) {
    let metadata = json!({"name": "versions-fairness", "namespace": fixture.name});
    let data = json!({"history.json": r#"{"version": 2}"#});
    fixture
        .api
        .create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
        .unwrap();
    let flag = fixture.configure("[queues.one]");
    let daemon = fixture.start(&[&flag]);
    fixture.enqueue("hog", "2", "one");
    fixture.binds("hog");
    assert!(!daemon.log().contains("fairness"));

    fixture.configure(FAIR);
    daemon
        .logs("ignoring the fairness history in the ConfigMap versions/versions-fairness: it has version 2");
    daemon.logs("cannot store the fairness history");
    daemon.stop();
    assert_eq!(stored(fixture), Some(json!({"version": 2})));

    fixture.api.patch(&path(fixture), &json!({"data": {"history.json": "{"}})).unwrap();
    let daemon = fixture.start(&[&flag]);
    daemon.logs("it is damaged");
    remembers(fixture, "root.one");
}
