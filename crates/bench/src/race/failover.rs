//! From taking the Lease to the first bind: a standby that has read the cluster, beside a process that has just started.

use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xtask::{Client, ControlPlane, Process, Programs, free_ports};

use super::binary;
use super::cluster::{NODES, PODS, TIMEOUT, post_each};
use crate::objects::{Object, large, node, sized};
use crate::table::{figure, heading, row};
use crate::{Options, median};

const RUNNING_PODS: usize = 20_000;
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
const LEASE: &str = "bench";
/// For the standby to have seen the waiting pod, and for the cluster to be quiet.
const QUIET: Duration = Duration::from_secs(3);

/// The name, the count, and the bytes that are added to each. The last are too much to list, and no write prompts their watch.
const CLUSTERS: [(&str, usize, usize); 2] =
    [("500 small nodes", 500, 0), ("5,000 nodes of 8 KB", 5000, 7000)];

#[derive(Clone, Copy, PartialEq)]
enum Start {
    Cold,
    Standby,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let columns =
        ["Nodes", "Pods", "Bytes of each pod", "Cold start, ms", "Standby, ms", "Standby, % of cold"];
    heading("From taking the Lease to the first bind", &columns);
    let (binary, pods) = (binary(options)?, options.count(RUNNING_PODS));
    for (name, nodes, padding) in CLUSTERS.into_iter().filter(|(name, ..)| options.wants(name)) {
        let plane = ControlPlane::start_with_current_bookmarks(&Programs::find_or_install()?)?;
        let (api, nodes) = (plane.client(), options.count(nodes));
        let padded = |i| node(i).with("metadata.annotations.padding", "x".repeat(padding));
        post_each(api, nodes, |i| (NODES.to_owned(), padded(i)))?;
        post_each(api, pods, |i| (PODS.to_owned(), large_pod(i).on(i % nodes)))?;
        api.post(LEASES, &json!({"metadata": {"name": LEASE}}))?;
        let bytes = api.get(&format!("{PODS}/p0"))?.to_string().len();

        let mut times = [Vec::new(), Vec::new()];
        let mut waiting_pods = (pods..).map(large_pod);
        for _ in 0..options.runs.get() {
            for ((start, times), pod) in
                [Start::Cold, Start::Standby].into_iter().zip(&mut times).zip(&mut waiting_pods)
            {
                times.push(take_over(&plane, &binary, start, &pod)?.as_secs_f64() * 1e3);
            }
        }
        let [cold, standby] = times.map(|times| median(times.into_iter()));
        row(name, [pods as f64, bytes as f64, cold, standby, 100.0 * standby / cold].map(figure));
    }
    Ok(())
}

fn large_pod(number: usize) -> Value {
    large(sized(number, 10, 10 << 10).app(&format!("a{}", number % 200)))
        .with("spec.schedulerName", "bayplan")
}

/// `pod` waits from before the Lease is free, so that its own event proves nothing.
fn take_over(plane: &ControlPlane, binary: &Path, start: Start, pod: &Value) -> Result<Duration> {
    let api = plane.client();
    let give_lease_to = |holder: Option<&str>| {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": TIMEOUT.as_secs()});
        api.patch(&format!("{LEASES}/{LEASE}"), &json!({"spec": spec}))
    };
    give_lease_to(Some("the last leader"))?;
    let standby = (start == Start::Standby).then(|| stand_by(plane, binary)).transpose()?;
    let mut unbound = changes_after(api, PODS, "spec.nodeName%3D", &api.post(PODS, pod)?)?;
    thread::sleep(QUIET);

    let mut lease = changes_after(api, LEASES, &format!("metadata.name%3D{LEASE}"), &give_lease_to(None)?)?;
    let _process = standby.map_or_else(|| spawn(plane, binary, 0), Ok)?;
    lease.next().context("the Lease was not taken")?;
    let taken = Instant::now();
    // A pod that is bound leaves the unbound ones as if deleted.
    unbound.find(|event| event["type"] == "DELETED").context("the pod was not bound")?;
    Ok(taken.elapsed())
}

fn changes_after(
    api: &Client,
    path: &str,
    fields: &str,
    object: &Value,
) -> Result<impl Iterator<Item = Value> + use<>> {
    let version = object["metadata"]["resourceVersion"].as_str().context("an object has no version")?;
    let lines =
        api.watch(&format!("{path}?watch=1&fieldSelector={fields}&resourceVersion={version}"), TIMEOUT)?;
    Ok(lines
        .map_while(|line| serde_json::from_str::<Value>(&line).ok().filter(|event| event["type"] != "ERROR")))
}

fn stand_by(plane: &ControlPlane, binary: &Path) -> Result<Process> {
    let [port] = free_ports()?;
    let mut process = spawn(plane, binary, port)?;
    let client = plane.client().connecting_to(&format!("http://127.0.0.1:{port}"));
    process.wait_ready(TIMEOUT, || client.get("/readyz").is_ok())?;
    Ok(process)
}

fn spawn(plane: &ControlPlane, binary: &Path, port: u16) -> Result<Process> {
    let mut command = Command::new(binary);
    command.args(["run", "--lease-name", LEASE, "--kubeconfig"]);
    command.arg(plane.kubeconfig()).arg(format!("--listen=127.0.0.1:{port}"));
    // Only one Lease is held, so the first that is taken is the last.
    command.args(["--leader-elect-resource-name", LEASE, "--leader-elect-resource-namespace=default"]);
    Ok(Process::spawn(&mut command, &plane.dir().join("scheduler.log"))?)
}
