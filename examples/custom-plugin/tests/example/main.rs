//! The example's binary, with the files beside it.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::process::{Command, Output};
use std::time::Duration;

use serde_json::{Value, json};
use xtask::{ControlPlane, Process, free_ports, ready_node, wait_until};

fn example(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_custom-plugin"));
    command.env_clear().envs(std::env::vars().filter(|(name, _)| name.starts_with("DEADLOCK_")));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).args(arguments);
    command
}

/// What becomes of the pods `chat` and `giant`.
fn simulate(flags: &[&str]) -> [Value; 2] {
    let output = example(&["simulate", "cluster.yaml", "--output=json"]).args(flags).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let pods = report["pods"].as_array().unwrap();
    ["chat", "giant"].map(|name| pods.iter().find(|pod| pod["name"] == name).unwrap().clone())
}

#[test]
fn a_pod_gets_a_gpu_that_is_large_enough_or_is_told_why_not() {
    let [chat, giant] = simulate(&["--config=bayplan.toml"]);
    assert_eq!([&chat["node"], &giant["node"]], [&json!("h100"), &Value::Null]);
    let message = giant["message"].as_str().unwrap();
    assert!(
        message.starts_with("0/2 nodes are available: 2 node(s) had too little GPU memory."),
        "{message}"
    );
}

#[test]
fn it_runs_as_the_manual_shows() {
    let printed = xtask::manual::run_example(env!("CARGO_PKG_NAME"), env!("CARGO_BIN_EXE_custom-plugin"));
    assert!(printed.contains("too little GPU memory"), "{printed}");
}

#[test]
fn the_plugin_has_no_say_until_a_profile_enables_it() {
    assert_eq!(simulate(&[]).map(|pod| pod["node"].clone()), ["h100", "h100"]);
}

#[test]
fn validate_knows_the_plugin_and_checks_its_arguments() {
    let output = example(&["validate", "bayplan.toml"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("wrong.toml");
    fs::write(&file, include_str!("../../bayplan.toml").replace("512", "-1")).unwrap();
    let Output { status, stderr, .. } = example(&["validate"]).arg(file).output().unwrap();
    let said = String::from_utf8(stderr).unwrap();
    assert_eq!(status.code(), Some(2));
    assert!(said.contains("wrong.toml:3:") && said.contains("GpuMemory.reservedMib"), "{said}");
}

#[test]
fn the_daemon_runs_the_plugin_and_notices_a_new_label() {
    let Some(plane) = ControlPlane::start_or_skip() else { return };
    let api = plane.client();
    api.create(&ready_node("gpu", &json!({"cpu": "8", "pods": "110"}))).unwrap();
    let offer = |mib: &str| {
        let labels = json!({"metadata": {"labels": {"nvidia.com/gpu.memory": mib}}});
        api.patch("/api/v1/nodes/gpu", &labels).unwrap();
    };
    offer("23034");
    for (name, mib) in [("chat", "40000"), ("vague", "plenty")] {
        let metadata = json!({"name": name, "annotations": {"example.com/gpu-memory-mib": mib}});
        let spec = json!({"schedulerName": "bayplan", "containers": [{"name": "main", "image": "none"}]});
        api.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})).unwrap();
    }

    let [port] = free_ports().unwrap();
    let mut command = example(&["run", "--config=bayplan.toml", "--leader-elect=false"]);
    command.arg(format!("--listen=127.0.0.1:{port}")).arg("--kubeconfig").arg(plane.kubeconfig());
    let daemon = Process::spawn(&mut command, &plane.dir().join("custom-plugin.log")).unwrap();
    let eventually = |pod: &str, field: &str, text: &str| {
        let found = wait_until(Duration::from_mins(1), || {
            let pod = api.get(&format!("/api/v1/namespaces/default/pods/{pod}")).unwrap();
            pod.pointer(field)?.as_str()?.contains(text).then_some(())
        });
        assert!(found.is_some(), "{field} of {pod} never had {text:?}\n{}", daemon.log());
    };

    let message = "/status/conditions/0/message";
    eventually("chat", message, "1 node(s) had too little GPU memory");
    eventually("vague", message, "annotation example.com/gpu-memory-mib is not valid");
    offer("81559");
    eventually("chat", "/spec/nodeName", "gpu");
}
