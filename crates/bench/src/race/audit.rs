//! A run counts only if its placements are right and every pod has its event.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::Client;

use super::cluster::{self, PODS};
use crate::objects::{ZONE, zone};

pub(super) fn await_events(api: &Client, count: usize) -> Result<()> {
    let deadline = Instant::now() + Duration::from_mins(2);
    loop {
        let written = cluster::count(api, "/api/v1/namespaces/default/events")?;
        if written >= count {
            return Ok(());
        }
        ensure!(Instant::now() < deadline, "only {written} of {count} pods have an event");
        thread::sleep(Duration::from_millis(500));
    }
}

/// Every pod is bound, within its constraints, and no node has more than `node_cpus` taken.
pub(super) fn check(api: &Client, node_cpus: u32) -> Result<()> {
    check_pods(&api.list(PODS)?, node_cpus)
}

/// The same, of the pods that are bound.
pub(super) fn check_bound(api: &Client, node_cpus: u32) -> Result<()> {
    check_pods(&api.list(&format!("{PODS}?fieldSelector=spec.nodeName!%3D"))?, node_cpus)
}

fn check_pods(pods: &[Value], node_cpus: u32) -> Result<()> {
    let (mut millicores, mut neighbours, mut spread) = (BTreeMap::new(), BTreeMap::new(), [0_usize; 3]);
    for pod in pods {
        let (spec, name) = (&pod["spec"], &pod["metadata"]["name"]);
        let node: usize =
            spec["nodeName"].as_str().context("a pod is not bound")?.trim_start_matches('n').parse()?;
        let cpu = spec["containers"][0]["resources"]["requests"]["cpu"].as_str().unwrap_or_default();
        let used = millicores.entry(node).or_insert(0);
        *used +=
            cpu.strip_suffix('m').map_or_else(|| cpu.parse().map(|cpus: u32| cpus * 1000), str::parse)?;
        ensure!(*used <= node_cpus * 1000, "node n{node} is overfull");
        ensure!(
            spec["nodeSelector"][ZONE].as_str().is_none_or(|wanted| wanted == zone(node)),
            "{name} is in the wrong zone"
        );
        let neighbour = neighbours.insert((node, pod["metadata"]["labels"]["app"].to_string()), name.clone());
        ensure!(neighbour.is_none() || spec["affinity"].is_null(), "{name} is beside a pod that it avoids");
        spread[node % 3] += usize::from(spec["topologySpreadConstraints"].is_array());
    }
    spread.sort_unstable();
    ensure!(spread[2] - spread[0] <= 1, "the zones are skewed: {spread:?}");
    Ok(())
}
