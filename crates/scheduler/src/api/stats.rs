//! What the loop says about itself.

use std::hash::Hash;
use std::time::Duration;

use bayplan_framework::model::Name;
use bayplan_objects::{PartitionName, QueuePath};

/// One decision.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// The profile that made it.
    pub profile: Name,
    /// How it ended.
    pub result: AttemptResult,
}

/// A pod that has been bound, and what that took.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Start {
    /// The scheduler that it named.
    pub scheduler_name: Name,
    /// The partition that it is charged to.
    pub partition: PartitionName,
    /// The queue that it is charged to.
    pub queue: QueuePath,
    /// The time since it was first free to be tried.
    pub waited: Duration,
    /// The time since its node was chosen.
    pub binding: Duration,
    /// How often it was tried.
    pub attempts: u32,
}

/// How a decision ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AttemptResult {
    /// The pod got a node.
    Scheduled,
    /// It fits nowhere.
    Unschedulable,
    /// A plugin failed.
    Error,
    /// The extenders are being asked, and a further attempt follows.
    Consulting,
}

/// Counts of what the loop holds now, and of what it has done since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Whether the first lists are in, so that pods are decided.
    pub is_synced: bool,
    /// The nodes in use.
    pub nodes: usize,
    /// The pods on nodes, those in `assumed` included.
    pub placed: usize,
    /// The pods that have a node that the watch has not confirmed yet.
    pub assumed: usize,
    /// The waiting pods that are about to be tried, or wait for an extender.
    pub active: usize,
    /// The waiting pods that are tried again after a back-off.
    pub backoff: usize,
    /// The waiting pods that no node would take, though their limits would: the autoscaler's to help.
    pub unschedulable: usize,
    /// The waiting pods that are held back by a gate, or by something that they ask for.
    pub gated: usize,
    /// The waiting pods that a limit holds, or that wait their turn in a strict queue.
    pub held: usize,
    /// The pods and gangs for which room is reserved.
    pub reservations: usize,
    /// The gangs that have waiting members and are below their minimum.
    pub waiting_gangs: usize,
    /// The [warnings](crate::Action::Warn) that still stand.
    pub warnings: usize,
    /// The nodes that get no pods for now, because they have kept rejecting them.
    pub avoided_nodes: usize,
    /// What the loop is kept from doing.
    pub brakes: EngagedBrakes,
    /// The attempts made so far.
    pub attempts: u64,
    /// How often victims were sought so far.
    pub preemption_attempts: u64,
    /// The evictions ordered so far.
    pub evictions: u64,
}

/// The [brakes](crate::Brakes) that are on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "each is shown by itself")]
pub struct EngagedBrakes {
    /// Whether evictions are off.
    pub evictions_off: bool,
    /// Whether they are a dry run.
    pub evictions_dry_run: bool,
    /// Whether they are at their rate limit.
    pub eviction_rate: bool,
    /// Whether holds are off.
    pub holds_off: bool,
    /// How many queues are paused.
    pub paused_queues: usize,
}
