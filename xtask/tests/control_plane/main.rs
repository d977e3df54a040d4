//! The control plane and the `xtask` command, against the real programs.

#![allow(clippy::unwrap_used)]

use std::process::{Command, Output};

use serde_json::json;
use xtask::{ControlPlane, ready_node};

#[test]
fn objects_outlive_the_api_server_and_nothing_outlives_the_control_plane() {
    let Some(mut plane) = ControlPlane::start_or_skip() else { return };
    let api = plane.client().clone();
    api.create(&ready_node("n1", &json!({"cpu": "1"}))).unwrap();
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"},
        "spec": {"nodeName": "n1", "containers": [{"name": "main", "image": "none"}]},
    });
    let path = api.path_of(&api.create(&pod).unwrap()).unwrap();
    assert_eq!(api.create(&pod).unwrap_err().status(), Some(409));
    api.patch(&path, &json!({"metadata": {"labels": {"a": "b"}}})).unwrap();

    plane.kill_api_server();
    assert_eq!(api.get(&path).unwrap_err().status(), None);
    plane.restart_api_server().unwrap();
    assert_eq!(api.get(&path).unwrap()["metadata"]["labels"]["a"], "b");

    assert!(api.reap().unwrap().is_empty());
    api.delete(&path).unwrap();
    assert_eq!(api.reap().unwrap(), ["default/p"]);
    assert_eq!(api.get(&path).unwrap_err().status(), Some(404));
    api.create(&pod).unwrap();
    api.delete_now(&path).unwrap();
    assert!(api.list("/api/v1/pods").unwrap().is_empty());

    let dir = plane.dir().to_owned();
    drop(plane);
    assert!(api.get("/readyz").is_err() && !dir.exists());
}

/// Runs `program` where neither the control plane nor an installer can be found.
fn run_bare(program: impl AsRef<std::ffi::OsStr>, arguments: &[&str], ci: &str) -> Output {
    let empty = tempfile::tempdir().unwrap();
    let mut command = Command::new(program);
    command.args(arguments).env("PATH", empty.path()).env("XDG_CACHE_HOME", empty.path()).env("CI", ci);
    command.output().unwrap()
}

#[test]
fn a_skip_is_loud_and_fails_in_ci() {
    let test = "objects_outlive_the_api_server_and_nothing_outlives_the_control_plane";
    let run = |ci| run_bare(std::env::current_exe().unwrap(), &["--exact", test], ci);
    let skipped = run("");
    let said = String::from_utf8(skipped.stderr).unwrap();
    assert!(skipped.status.success());
    assert!(said.contains(&format!("SKIPPED: {test}")) && said.contains("micromamba"), "{said}");
    assert!(!run("true").status.success());
}

#[test]
fn the_command_explains_what_it_lacks() {
    for (arguments, code, advice) in [
        (&["cluster"][..], 1, "micromamba"),
        (&["test"], 1, "CI is set"),
        (&["cluster", "--nodes=many"], 2, "--nodes takes a whole number"),
        (&["tset"], 2, "Usage:"),
    ] {
        let output = run_bare(env!("CARGO_BIN_EXE_xtask"), arguments, "true");
        assert_eq!(output.status.code(), Some(code), "{arguments:?}");
        assert!(String::from_utf8(output.stderr).unwrap().contains(advice), "{arguments:?}");
    }
}
