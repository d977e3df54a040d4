//! `cargo xtask cluster`: a control plane to try the daemon on.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use xtask::{ControlPlane, Programs, ready_node, wait_until};

const ZONES: [&str; 3] = ["zone-a", "zone-b", "zone-c"];
const NODES_PER_GPU_NODE: usize = 4;

pub(crate) fn run(nodes: usize) -> Result<()> {
    let programs = Programs::find_or_install()?;
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&stop)).context("cannot handle signals")?;
    }
    let stopping = || stop.load(Ordering::Relaxed);
    let outcome = serve(&programs, nodes, stopping);
    // Ctrl-C reaches etcd and the API server too, so what fails after it is no failure.
    if stopping() { Ok(()) } else { outcome }
}

fn serve(programs: &Programs, nodes: usize, stopping: impl Fn() -> bool) -> Result<()> {
    eprintln!("Starting etcd and kube-apiserver...");
    let mut plane = ControlPlane::start(programs)?;
    for index in 0..nodes {
        if stopping() {
            return Ok(());
        }
        plane.client().post("/api/v1/nodes", &node(index))?;
    }
    print_next_steps(&plane, nodes);

    while wait_until(Duration::from_secs(1), || stopping().then_some(())).is_none() {
        plane.check_running()?;
        if let Err(error) = plane.client().reap() {
            eprintln!("warning: cannot remove terminating pods: {error}");
        }
    }
    Ok(())
}

fn node(index: usize) -> Value {
    let mut node = if (index + 1).is_multiple_of(NODES_PER_GPU_NODE) {
        let allocatable = json!({"cpu": "64", "memory": "512Gi", "pods": "110", "nvidia.com/gpu": "8"});
        ready_node(&format!("gpu-{index}"), &allocatable)
    } else {
        ready_node(&format!("node-{index}"), &json!({"cpu": "16", "memory": "64Gi", "pods": "110"}))
    };
    node["status"]["allocatable"]["ephemeral-storage"] = "500Gi".into();
    node["status"]["capacity"]["ephemeral-storage"] = "500Gi".into();
    node["metadata"]["labels"]["topology.kubernetes.io/zone"] = ZONES[index % ZONES.len()].into();
    node
}

fn print_next_steps(plane: &ControlPlane, nodes: usize) {
    let kubeconfig = quoted(plane.kubeconfig());
    let kubectl = plane.programs().kubectl.as_deref().map_or_else(|| "kubectl".to_owned(), quoted);
    let gpu_nodes = nodes / NODES_PER_GPU_NODE;
    println!(
        r#"
A control plane is running with {nodes} nodes, {gpu_nodes} of them with 8 GPUs each. Its kubeconfig is
  {kubeconfig}

In another terminal, start the scheduler:
  cargo run --release -- run --kubeconfig {kubeconfig}

In a third, create a pod and see where it went:
  {kubectl} --kubeconfig {kubeconfig} run hello --image=nginx --overrides='{{"spec":{{"schedulerName":"bayplan"}}}}'
  {kubectl} --kubeconfig {kubeconfig} get pods -o wide

The nodes have no kubelets, so a pod gets a NODE but stays Pending. Ctrl-C stops and removes everything."#
    );
}

/// A path as one word for the shell.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
