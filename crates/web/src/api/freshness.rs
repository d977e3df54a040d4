//! Whether a scheduler's answers describe the cluster as it is now.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::timestamp;
use crate::{Monitor, Role};

/// Whether the answers of this process describe the cluster as it is now.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Freshness {
    /// Whether they do, or why not.
    pub state: FreshnessState,
    /// On a standby, who holds the Lease, if that is known. It begins with the leader's host name.
    pub leader: Option<String>,
    /// While it is disconnected, when it last heard from the API server; null if it has never read the cluster.
    pub last_heard: Option<String>,
}

/// Why answers are current, or are not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum FreshnessState {
    /// They are.
    Current,
    /// It is reading the cluster, so they are incomplete.
    Reading,
    /// It cannot follow the cluster, so they are old.
    Disconnected,
    /// It does not lead, and so gives no pod a queue or a reason.
    Standby,
    /// Something that a later release has added.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Freshness {
    /// For a process in `role`, whose loop `is_deciding` or not.
    pub(super) fn of(monitor: &Monitor, role: Role, is_deciding: bool) -> Self {
        let (link, has_read) = (&monitor.link, monitor.is_ready());
        let just = |state| Self { state, leader: None, last_heard: None };
        // Every replica starts as a standby, also the one that is about to lead.
        let leader = link.leader();
        if role == Role::Standby && (has_read || leader.is_some()) {
            return Self { leader, ..just(FreshnessState::Standby) };
        }
        // The first list of a large cluster may take so long that it counts as stale.
        let lost =
            link.watches().into_iter().filter(|watch| watch.is_failing || (watch.is_stale && has_read));
        let lost: Vec<_> = lost.map(|watch| watch.last_heard).collect();
        if !lost.is_empty() {
            let last_heard = lost.into_iter().flatten().min().filter(|_| has_read).map(timestamp);
            return Self { last_heard, ..just(FreshnessState::Disconnected) };
        }
        let follows = is_deciding || link.conflicts().is_standing_by;
        just(if follows { FreshnessState::Current } else { FreshnessState::Reading })
    }
}
