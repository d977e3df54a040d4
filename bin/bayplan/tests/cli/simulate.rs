//! `bayplan simulate`.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Child, Command, Output, Stdio};

use serde_json::{Value, json};

use crate::configure;

const CLUSTER: &str = "
{kind: Node, metadata: {name: a, labels: {pool: big}}, status: {capacity: {cpu: 8}}}
---
{kind: Node, metadata: {name: b, labels: {pool: small}}, status: {capacity: {cpu: 2}}}
---
{kind: Pod, metadata: {name: web}, spec: {containers: [{resources: {requests: {cpu: 4}}}]}}
";

fn start(arguments: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bayplan"));
    command.arg("simulate").args(arguments).env_remove("RUST_LOG");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(mut child: Child, input: &str) -> Output {
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

fn report(arguments: &[&str], input: &str) -> Value {
    let output = finish(start(arguments), input);
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn report_under(config: &str, files: &[&str], input: &str) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    report(&[files, &["--output=json", "--config", file.path().to_str().unwrap()]].concat(), input)
}

#[test]
fn with_no_file_it_runs_the_demo() {
    let output = finish(start(&[]), "");
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
    for part in [
        "shop/web (Deployment)",
        "Insufficient nvidia.com/gpu",
        "reclaim  Preempted by",
        "root.sandbox is limited to cpu=4",
        "Gang research/prepare",
        "entitled",
        "built-in demo",
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}

#[test]
fn a_configuration_replaces_the_demos_own() {
    let report = report_under("queues.sandbox.max.cpu = 2", &[], "");
    let queues = report["partitions"][0]["queues"].as_array().unwrap();
    let queue = |path: &str| queues.iter().find(|queue| queue["path"] == path).unwrap();
    assert_eq!(
        [&queue("root.sandbox")["used"]["cpu"], &queue("root.sandbox")["waiting"]["cpu"]],
        [2000, 4000]
    );
    assert_eq!(queue("root.shop")["weight"], Value::Null);
}

#[test]
fn a_yunikorn_file_and_its_conversion_schedule_alike() {
    let (code, native, _) = configure::run("convert", configure::YUNIKORN);
    assert_eq!(code, Some(0));
    let job = |name: &str, queue: &str, user: &str, pods: u32| {
        let owner = json!({"user": user, "groups": [if user == "eve" { "guests" } else { "staff" }]});
        let metadata = json!({
            "labels": {"queue": queue, "applicationId": name},
            "annotations": {"yunikorn.apache.org/user.info": owner.to_string()},
        });
        let spec = json!({"containers": [{"resources": {"requests": {"cpu": 1}}}]});
        let template = json!({"metadata": metadata, "spec": spec});
        json!({"kind": "Job", "metadata": {"name": name}, "spec": {"parallelism": pods, "template": template}})
    };
    let node = |name| json!({"kind": "Node", "metadata": {"name": name}, "status": {"capacity": {"cpu": 4}}});
    let objects = [
        node("a"),
        node("b"),
        job("limited", "root.batch", "ada", 3),
        job("capped", "root.batch", "bob", 2),
        job("barred", "root.batch", "eve", 1),
        job("personal", "", "kim", 3),
        job("large", "root.web", "bob", 4),
    ];
    let input = json!({"kind": "List", "items": objects}).to_string();

    let original = report_under(configure::YUNIKORN, &["-"], &input);
    assert_eq!(original, report_under(&native, &["-"], &input));

    let mut outcomes = BTreeMap::<_, Vec<_>>::new();
    for pod in original["pods"].as_array().unwrap() {
        let outcome = if pod["node"].is_null() { pod["reason"].as_str().unwrap() } else { "placed" };
        outcomes.entry(pod["queue"].as_str()).or_default().push(outcome);
    }
    let [placed, quota] = ["placed", "QuotaExceeded"];
    let expected = [
        (None, vec!["QueueUnavailable"]),
        (Some("root.batch"), vec![placed, placed, quota, placed, quota]),
        (Some("root.people.kim"), vec![placed, placed, quota]),
        (Some("root.web"), vec![placed, placed, placed, "Unschedulable"]),
    ];
    assert_eq!(outcomes, expected.into());
}

#[test]
fn json_gives_each_pod_its_node() {
    let report = report(&["-", "--output=json"], CLUSTER);
    let pod = &report["pods"][0];
    assert_eq!([&pod["namespace"], &pod["name"], &pod["node"]], ["default", "web", "a"]);
    assert_eq!([&pod["devices"], &report["evicted"]], [&json!([]), &json!([])]);
}

#[test]
fn a_replay_reports_times_and_waits() {
    let jobs = CLUSTER.replace("{name: web}", "{name: web, annotations: {bayplan.io/runtime: 90s}}");
    let report = report(&["-", "--replay", "--output=json"], &jobs);
    let pod = &report["pods"][0];
    assert_eq!([&pod["node"], &pod["phase"]], ["a", "Succeeded"]);
    assert_eq!(
        [&pod["arrival"], &pod["start"], &pod["end"], &report["replay"]["span"]],
        [0.0, 0.0, 90.0, 90.0]
    );
    assert_eq!(
        report["replay"]["waitsBySize"],
        json!([{"size": {"cpus": 4}, "jobs": 1, "neverStarted": 0, "median": 0.0, "p95": 0.0, "worst": 0.0}])
    );
    assert_eq!(finish(start(&["--replay"]), "").status.code(), Some(2), "the demo has no times");
}

#[test]
fn a_pod_that_the_node_selector_leaves_waiting_is_no_failure() {
    let report = report(&["-", "--output", "json", "--node-selector", "pool:small"], CLUSTER);
    assert_eq!(report["pods"][0].get("node"), Some(&Value::Null));
    assert!(
        report["pods"][0]["message"]
            .as_str()
            .unwrap()
            .starts_with("0/1 nodes are available: 1 Insufficient cpu.")
    );
}

#[test]
fn a_bad_file_exits_with_2_and_names_the_file_the_object_and_the_field() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("cluster.yaml");
    for (text, expected) in [
        (None, "cluster.yaml: "),
        (
            Some(CLUSTER.replace("cpu: 4", "cpu: four")),
            "cluster.yaml:6: Pod default/web: spec.containers[0].resources.requests.cpu: ",
        ),
    ] {
        if let Some(text) = text {
            std::fs::write(&file, text).unwrap();
        }
        let output = finish(start(&[file.to_str().unwrap()]), "");
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
        assert!(String::from_utf8_lossy(&output.stderr).contains(expected), "{output:?}");
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    for format in ["--output=text", "--output=json"] {
        let mut child = start(&["-", format]);
        drop(child.stdout.take());
        let output = finish(child, CLUSTER);
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn extenders_are_left_out_with_a_warning() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let config = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    let text = format!(
        "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n\
         extenders: [{{urlPrefix: 'http://{}', filterVerb: filter}}]\n",
        listener.local_addr().unwrap(),
    );
    std::fs::write(&config, text).unwrap();

    let output = finish(start(&["-", "--config", config.path().to_str().unwrap()]), CLUSTER);
    assert!(String::from_utf8_lossy(&output.stderr).contains("extenders are left out"), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 pod placed"), "{output:?}");
    assert!(listener.accept().is_err());
}
