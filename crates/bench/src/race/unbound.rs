//! A watch of the pods that have no node. Every time in the race is taken from it.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use xtask::Client;

use super::cluster::{self, PODS, TIMEOUT};

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) enum Change {
    #[serde(rename = "ADDED")]
    Created,
    /// A scheduler has said why it waits.
    #[serde(rename = "MODIFIED")]
    Reported,
    /// A pod that is bound leaves the unbound ones as if deleted.
    #[serde(rename = "DELETED")]
    Bound,
}

pub(super) struct Seen {
    pub(super) change: Change,
    /// The number in the pod's name.
    pub(super) pod: usize,
    pub(super) time: Instant,
}

#[derive(Deserialize)]
struct Event {
    r#type: Change,
    object: Object,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
}

pub(super) struct Unbound {
    api: Client,
    version: String,
}

impl Unbound {
    pub(super) fn from_now(api: &Client) -> Result<Self> {
        Ok(Self { api: api.connecting_to(api.url()), version: cluster::version(api, PODS)? })
    }

    /// Passes on each change, in the order in which they were stored, until `is_last` says so. A later call goes on from there.
    pub(super) fn until(&mut self, goal: &str, mut is_last: impl FnMut(Seen) -> Result<bool>) -> Result<()> {
        let deadline = Instant::now() + TIMEOUT;
        // The server ends a watch that falls behind.
        while let Some(time_left) = deadline.checked_duration_since(Instant::now()) {
            let path =
                format!("{PODS}?watch=1&fieldSelector=spec.nodeName%3D&resourceVersion={}", self.version);
            for line in self.api.watch(&path, time_left)? {
                let time = Instant::now();
                let Event { r#type: change, object: Object { metadata } } =
                    serde_json::from_str(&line).with_context(|| format!("the watch broke off: {line}"))?;
                self.version = metadata.resource_version;
                if is_last(Seen { change, pod: metadata.name.trim_start_matches('p').parse()?, time })? {
                    return Ok(());
                }
            }
        }
        bail!("after {TIMEOUT:?}, still waiting for {goal}")
    }

    /// When each of the next `count` binds is seen. `audit` sees every change.
    pub(super) fn binds(
        &mut self,
        count: usize,
        mut audit: impl FnMut(&Seen) -> Result<()>,
    ) -> Result<Vec<Instant>> {
        let mut times = Vec::new();
        self.until("every pod to be bound", |seen| {
            audit(&seen)?;
            times.extend((seen.change == Change::Bound).then_some(seen.time));
            Ok(times.len() == count)
        })?;
        Ok(times)
    }
}
