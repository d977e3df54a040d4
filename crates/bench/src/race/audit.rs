//! A run counts only if its placements are right and every pod has its event.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use xtask::Client;

use super::race_run::PODS;
use crate::objects::{ZONE, zone};

pub(super) fn await_events(api: &Client, count: usize) -> Result<()> {
    let deadline = Instant::now() + Duration::from_mins(2);
    loop {
        let page = api.get("/api/v1/namespaces/default/events?limit=1")?;
        let written = page["metadata"]["remainingItemCount"].as_u64().map_or(0, |others| others + 1);
        if written >= count as u64 {
            return Ok(());
        }
        ensure!(Instant::now() < deadline, "only {written} of {count} pods have an event");
        thread::sleep(Duration::from_millis(500));
    }
}

pub(super) fn check(api: &Client) -> Result<()> {
    let (mut millicores, mut neighbours, mut spread) = (BTreeMap::new(), BTreeMap::new(), [0_usize; 3]);
    for pod in api.list(PODS)? {
        let (spec, name) = (&pod["spec"], &pod["metadata"]["name"]);
        let node: usize =
            spec["nodeName"].as_str().context("a pod is not bound")?.trim_start_matches('n').parse()?;
        let cpu = spec["containers"][0]["resources"]["requests"]["cpu"].as_str().unwrap_or_default();
        let used = millicores.entry(node).or_insert(0);
        *used += cpu.trim_end_matches('m').parse::<u32>()?;
        ensure!(*used <= 4000, "node n{node} is overfull");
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
