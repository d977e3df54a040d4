//! `bayplan jobs`, with no cluster.

use serde_json::{Value, json};

use crate::workspace::{Workspace, node, pod};

const JOBS: &str = "jobs --config queues.toml --from cluster.json";

fn member(job: &str, number: u32, cores: u32, node: Option<&str>, minute: u32) -> Value {
    let mut member = pod("research", &format!("{job}-{number}"), cores, node);
    let metadata = &mut member["metadata"];
    metadata["ownerReferences"][0]["name"] = job.into();
    metadata["creationTimestamp"] = format!("2030-01-01T00:{minute:02}:00Z").into();
    metadata["annotations"] = json!({"bayplan.io/max-runtime": "1h"});
    member
}

/// `running` fills both nodes. Behind it wait `sweep` with ten pods, the gang `train`, and `urgent`, which is the newest.
pub(crate) fn backlog() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("queues.toml", "reservations.after = '0s'\n[queues.research]\n[queues.shop]");
    let mut objects = vec![node("a", 4), node("b", 4), pod("shop", "web", 9, None)];
    for (number, node) in [(0, "a"), (1, "b")] {
        let mut running = member("running", number, 4, Some(node), 0);
        running["status"]["startTime"] = "2030-01-01T00:00:00Z".into();
        let mut gang = member("trainer", number, 4, None, 2);
        gang["metadata"]["labels"]["bayplan.io/gang"] = "train".into();
        gang["metadata"]["annotations"]["bayplan.io/min-members"] = "2".into();
        gang["metadata"]["annotations"]["yunikorn.apache.org/user.info"] = r#"{"user": "ana"}"#.into();
        objects.extend([running, gang]);
    }
    objects.extend((0..10).map(|number| member("sweep", number, 1, None, 1)));
    let mut urgent = member("urgent", 0, 4, None, 3);
    (urgent["spec"]["priority"], urgent["spec"]["preemptionPolicy"]) = (10.into(), "Never".into());
    let mut agent = pod("shop", "agent", 0, Some("a"));
    agent["metadata"]["ownerReferences"][0] =
        json!({"kind": "DaemonSet", "name": "agent", "controller": true});
    objects.extend([urgent, agent]);
    workspace.save("cluster.json", &objects);
    workspace
}

fn names(listing: &Value) -> Vec<&str> {
    listing["jobs"].as_array().unwrap().iter().map(|job| job["name"].as_str().unwrap()).collect()
}

#[test]
fn a_job_has_one_line_and_its_place_is_counted_in_jobs() {
    let workspace = backlog();
    let listing = workspace.json(JOBS);
    assert_eq!(names(&listing), ["urgent", "web-job", "sweep", "train", "running"]);
    let [urgent, _, sweep, train, running] = &listing["jobs"].as_array().unwrap()[..] else { unreachable!() };
    assert_eq!(
        [&sweep["place"], &train["place"]],
        [&json!({"number": 2, "of": 3}), &json!({"number": 3, "of": 3})]
    );
    assert_eq!((&sweep["waitingPods"], sweep["requests"]["cpu"].as_f64()), (&json!(10), Some(10.0)));
    assert_eq!([&train["kind"], &train["user"], &train["reason"]], ["gang", "ana", "Unschedulable"]);
    assert_eq!([&running["state"], &running["estimatedEnd"]], ["running", "2030-01-01T01:00:00Z"]);
    assert_eq!([&urgent["hold"], &urgent["estimatedStart"]], ["reservation", "2030-01-01T01:00:00Z"]);
    assert_eq!(urgent["estimatedEnd"], "2030-01-01T02:00:00Z");
    workspace.prints(
        JOBS,
        &["research/train", "ana", "0/2", "3 of 3", "Unschedulable, room held", "pods end in 56m"],
    );
}

#[test]
fn the_list_can_be_narrowed() {
    let workspace = backlog();
    for (filter, expected) in [
        ("-n shop", &["web-job"][..]),
        ("--queue shop", &["web-job"]),
        ("--queue root.research --user ana", &["train"]),
        ("--user bo", &[]),
    ] {
        assert_eq!(names(&workspace.json(&format!("{JOBS} {filter}"))), expected, "{filter}");
    }
    assert_eq!(names(&workspace.json("jobs trainer --config queues.toml --from cluster.json")), ["train"]);
    workspace.refuses(&format!("{JOBS} --watch"), "--watch");
}

#[test]
fn a_long_list_is_cut_for_people_and_whole_for_programs() {
    let workspace = Workspace::new();
    let many: Vec<_> = (0..50).map(|number| pod("shop", &format!("p{number}"), 9, None)).collect();
    workspace.save("cluster.json", &many);
    workspace.prints(JOBS, &["and 10 more jobs; --all lists them"]);
    assert_eq!(workspace.text(&format!("{JOBS} --all")).matches("-job ").count(), 50);
    assert_eq!(names(&workspace.json(JOBS)).len(), 50);
}
