//! `cargo xtask package`: gets what is committed in each way that a user can, and runs it outside the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use xtask::manual::repository;
use xtask::{ControlPlane, Process, Programs, ready_node};

use crate::layout::Workspace;
use crate::{cargo, dist};

pub(crate) fn run() -> Result<()> {
    let (workspace, outside) = (Workspace::load()?, tempfile::tempdir()?);
    let (outside, url) = (outside.path(), format!("file://{}", repository().display()));
    // The checkout's own, so that no dependency is built twice.
    let target = cargo::target()?;
    let cargo_in = |folder: &Path, arguments| {
        let mut command = cargo::command(arguments);
        command.current_dir(folder).env("CARGO_TARGET_DIR", &target);
        command
    };

    let crates = workspace.published().flat_map(|package| ["--package", &package.name]);
    cargo::finish(cargo::command("package --locked").args(crates))?;

    // The archive below is what tries the release profile.
    cargo::finish(cargo_in(outside, "install --locked --debug --root . bayplan --git").arg(&url))?;
    try_out(&outside.join("bin/bayplan"))?;

    let archive = dist::run()?;
    cargo::finish(
        Command::new("tar").arg("-xzf").arg(&archive).arg("--strip-components=1").current_dir(outside),
    )?;
    try_out(&outside.join("bayplan"))?;

    let projects: [(_, &[_]); 3] = [
        ("resources-alone", &["bayplan-resources"]),
        ("embed", &["bayplan-plugins", "bayplan-scheduler"]),
        ("permit-plugin", &["bayplan"]),
    ];
    for (example, crates) in projects {
        let project = outside.join(example);
        cargo::finish(cargo_in(outside, "new --vcs=none --name=outsider").arg(&project))?;
        fs::copy(
            repository().join("examples").join(example).join("src/main.rs"),
            project.join("src/main.rs"),
        )?;
        for name in crates {
            cargo::finish(cargo_in(&project, "add --quiet --git").arg(&url).arg(name))?;
        }
        cargo::finish(&mut cargo_in(&project, "add --quiet serde --features derive"))?;
        // Only the plugin's binary looks at its arguments.
        cargo::finish(&mut cargo_in(&project, "run --quiet -- simulate"))?;
    }
    eprintln!("\nEvery package works.");
    Ok(())
}

/// Runs the demo, and has the daemon bind a pod.
fn try_out(binary: &Path) -> Result<()> {
    let plane = ControlPlane::start(&Programs::find_or_install()?)?;
    let bayplan = |arguments: &[&str]| {
        let mut command = Command::new(binary);
        command.env_clear().current_dir(plane.dir()).args(arguments);
        command
    };
    let demo = bayplan(&["explain", "research/finetune", "--demo"]).output()?;
    ensure!(
        demo.status.success() && demo.stdout.starts_with(b"research/finetune"),
        "the demo failed: {demo:?}"
    );
    cargo::finish(&mut bayplan(&["simulate"]))?;

    let api = plane.client();
    api.create(&ready_node("only", &json!({"cpu": "1", "pods": "1"})))?;
    let spec = json!({"schedulerName": "bayplan", "containers": [{"name": "main", "image": "none"}]});
    api.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "first"}, "spec": spec}))?;
    let mut run = bayplan(&["run", "--listen=127.0.0.1:0", "--kubeconfig"]);
    let mut daemon = Process::spawn(run.arg(plane.kubeconfig()), &plane.dir().join("bayplan.log"))?;
    let is_bound = || {
        api.get("/api/v1/namespaces/default/pods/first").is_ok_and(|pod| pod["spec"]["nodeName"] == "only")
    };
    daemon.wait_ready(xtask::WAIT_TIMEOUT, is_bound).context("the daemon bound no pod")
}
