//! What the code that talks to the cluster knows of itself.

use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The daemon's link to the API server. It is asked at each scrape and probe, from any thread, and must not
/// block.
pub trait Link: fmt::Debug + Send + Sync + 'static {
    /// What this process is, at this moment.
    fn role(&self) -> Role;

    /// The name of the Lease that it stands for, if it takes part in an election.
    fn lease(&self) -> Option<String>;

    /// Who holds that Lease in its place, if that is known. By default, nobody.
    fn leader(&self) -> Option<String> {
        None
    }

    /// The resources that it follows now.
    fn watches(&self) -> Vec<WatchHealth>;

    /// The requests that it has made since it started.
    fn requests(&self) -> Vec<RequestCount>;

    /// What it has seen other schedulers do. By default, nothing.
    fn conflicts(&self) -> Conflicts {
        Conflicts::default()
    }
}

/// What a leader has seen other schedulers do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conflicts {
    /// Whether it decides nothing, because something else keeps binding its pods.
    pub is_standing_by: bool,
    /// How many of its waiting pods something else has bound.
    pub foreign_binds: u64,
    /// How many of its nodes are overfilled now, after another scheduler's bind.
    pub overfilled_nodes: usize,
    /// How often a node has become so.
    pub overfills: u64,
}

/// What becomes of a process's decisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Role {
    /// It does not hold the lease, or not any more.
    Standby,
    /// It may write to the cluster now. Only a leader bills.
    Leader,
    /// It decides and writes nothing.
    Shadow,
    /// It has no cluster, and shows how a simulation has ended.
    Simulation,
    /// A role that a later release has added.
    #[serde(other)]
    Unknown,
}

/// How the watch of one resource is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WatchHealth {
    /// Such as `pods` or `queues.scheduling.volcano.sh`.
    pub resource: String,
    /// When the API server last showed that the watch is current.
    pub last_heard: Option<SystemTime>,
    /// Whether what is known of the resource can no longer be trusted.
    pub is_stale: bool,
    /// Whether the last try to read it has failed, though it may not be stale yet.
    pub is_failing: bool,
}

impl WatchHealth {
    /// The health of the watch of `resource`.
    pub fn new(resource: impl Into<String>, last_heard: Option<SystemTime>, is_stale: bool) -> Self {
        Self { resource: resource.into(), last_heard, is_stale, is_failing: false }
    }
}

/// How many requests to the API server ended in one way.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestCount {
    /// Such as `GET`.
    pub method: String,
    /// The status of the answer, if one came.
    pub code: Option<u16>,
    /// How many.
    pub count: u64,
}

impl RequestCount {
    /// `count` requests with `method` were answered with `code`.
    pub fn new(method: impl Into<String>, code: Option<u16>, count: u64) -> Self {
        Self { method: method.into(), code, count }
    }
}

/// A process in this role that has no cluster to lose touch with.
#[derive(Debug)]
pub(crate) struct Unlinked(pub(crate) Role);

impl Link for Unlinked {
    fn role(&self) -> Role {
        self.0
    }

    fn lease(&self) -> Option<String> {
        None
    }

    fn watches(&self) -> Vec<WatchHealth> {
        Vec::new()
    }

    fn requests(&self) -> Vec<RequestCount> {
        Vec::new()
    }
}
