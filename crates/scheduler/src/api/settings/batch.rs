//! The settings for work that is large or has to wait.

use std::num::NonZeroUsize;
use std::time::Duration;

use bayplan_framework::model::Name;

/// How work that has waited holds room as it frees up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReservationSettings {
    /// Without reservations, small pods can keep a large job waiting for ever. On by default.
    pub enabled: bool,
    /// If set, work that has waited this long holds room as it frees up. By default the loop decides when.
    pub after: Option<Duration>,
    /// Whether held room is lent to work that will end in time, or agrees to be evicted. On by default.
    pub backfill: bool,
    /// A hold that waits for a service's pod, and has come no nearer to its start for this long, lapses. The work
    /// then holds nothing for twice as long, and both times double. 10 minutes by default.
    pub lapse_after: Duration,
    /// The most that may be held at once, in percent of a partition's usable capacity; 100 by default. Work that
    /// is larger holds nothing.
    pub max_percent: u8,
    /// How many pods and gangs may hold room in a partition at once. More shortens the waits of large work and
    /// leaves more idle.
    pub max_holders: NonZeroUsize,
}

impl Default for ReservationSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            after: None,
            backfill: true,
            lapse_after: Duration::from_mins(10),
            max_percent: 100,
            max_holders: NonZeroUsize::MIN.saturating_add(3),
        }
    }
}

/// How gangs are kept whole.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GangSettings {
    /// A gang whose binds have kept failing for this long is ended: its members on nodes are evicted. 5 minutes
    /// by default.
    pub bind_timeout: Duration,
    /// If set, so is one that has run below its minimum for this long.
    pub below_minimum_timeout: Option<Duration>,
    /// How long the room of a lost member is held for its replacement; 30 seconds by default.
    pub replacement_grace: Duration,
    /// The node labels that make up the network, from the widest to the narrowest, such as zone, block and rack.
    pub topology_levels: Vec<Name>,
    /// How long a pod waits for a [controller](crate::Event::GangController) to put it in a gang, or for its
    /// [owner](crate::Event::OwnerKind), before it goes on alone; a minute by default. A shorter wait risks starting part of a large gang.
    pub controller_wait: Duration,
    /// Whether the members of a gang that [names a priority class](crate::DeclaredGang::priority_class) have that
    /// class's priority in place of their own. On by default.
    pub priority_classes: bool,
    /// Whether pods that state no gang are in those that their [owners](crate::Owner) imply. On by default.
    pub from_owners: bool,
}

impl Default for GangSettings {
    fn default() -> Self {
        Self {
            bind_timeout: Duration::from_mins(5),
            below_minimum_timeout: None,
            replacement_grace: Duration::from_secs(30),
            topology_levels: Vec::new(),
            controller_wait: Duration::from_mins(1),
            priority_classes: true,
            from_owners: true,
        }
    }
}
