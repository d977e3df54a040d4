//! Filling a control plane, and what it has used.

use std::time::Duration;
use std::{array, thread};

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::{Client, ControlPlane};

use crate::subprocess;

pub(super) const NODES: &str = "/api/v1/nodes";
pub(super) const PODS: &str = "/api/v1/namespaces/default/pods";
pub(super) const TIMEOUT: Duration = Duration::from_mins(10);

/// Makes `count` requests, from many threads.
pub(super) fn post_each(
    api: &Client,
    count: usize,
    request: impl Fn(usize) -> (String, Value) + Sync,
) -> Result<()> {
    in_parallel(&connections(api), count, |api, number| {
        let (path, body) = request(number);
        Ok(api.post(&path, &body).map(drop)?)
    })
}

/// Clients for [`in_parallel`], which share no connection.
pub(super) fn connections(api: &Client) -> [Client; 32] {
    array::from_fn(|_| api.connecting_to(api.url()))
}

/// Calls `task` with each number below `count`, from a thread for each client.
pub(super) fn in_parallel(
    clients: &[Client],
    count: usize,
    task: impl Fn(&Client, usize) -> Result<()> + Sync,
) -> Result<()> {
    let run_from =
        |first| (first..count).step_by(clients.len()).try_for_each(|number| task(&clients[first], number));
    thread::scope(|scope| {
        let threads: Vec<_> = (0..clients.len()).map(|first| scope.spawn(move || run_from(first))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a request does not panic"))
    })
}

/// The version from which a watch of `collection` sees all that happens from now on.
pub(super) fn version(api: &Client, collection: &str) -> Result<String> {
    let list = api.get(&format!("{collection}?limit=1"))?;
    Ok(list["metadata"]["resourceVersion"].as_str().context("a list has no version")?.to_owned())
}

/// How many objects `collection` has.
pub(super) fn count(api: &Client, collection: &str) -> Result<usize> {
    let page = api.get(&format!("{collection}?limit=1"))?;
    let others = page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0);
    Ok(page["items"].as_array().map_or(0, Vec::len) + usize::try_from(others)?)
}

/// Of etcd and the API server together.
pub(super) fn cpu_seconds(plane: &ControlPlane) -> Result<f64> {
    plane.process_ids().map(subprocess::cpu_seconds).sum()
}
