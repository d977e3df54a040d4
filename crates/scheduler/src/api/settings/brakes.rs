//! The switches for an operator who needs the loop to do less.

use std::num::NonZeroU32;

use bayplan_objects::QueuePath;

/// The switches for an operator who needs the loop to do less. None of them touches a pod that runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Brakes {
    /// Whether pods are evicted, for any cause.
    pub evictions: EvictionMode,
    /// The most evictions in a minute, on average; 600 by default. A plan is never cut short: one that is larger
    /// goes through whole, and the next waits the longer.
    pub evictions_per_minute: Option<NonZeroU32>,
    /// Whether room is held for work that has waited, and for a gang's lost members. On by default.
    pub holds: bool,
    /// Nothing starts in or below the queues of these paths, in any partition.
    pub paused_queues: Vec<QueuePath>,
}

impl Default for Brakes {
    fn default() -> Self {
        Self {
            evictions: EvictionMode::On,
            evictions_per_minute: NonZeroU32::new(600),
            holds: true,
            paused_queues: Vec::new(),
        }
    }
}

/// Whether pods are evicted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EvictionMode {
    /// They are.
    #[default]
    On,
    /// Plans are made and their victims [named](crate::Action::Withheld), but nothing else comes of them.
    DryRun,
    /// No plan is made.
    Off,
}
