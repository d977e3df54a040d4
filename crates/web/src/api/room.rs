//! How much of some nodes is used, and how much is free.

use bayplan_resources::Amount;
use bayplan_scheduler::NodeEntry;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{NodeState, Resources, resources};
use crate::view::Load;

/// The room on some nodes. On one that takes no pods, only the room in use is part of the total.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Room {
    /// What their pods request, whoever put them there.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub used: Resources,
    /// What is left on those that take pods, held or not.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub free: Resources,
    /// The sum of those two.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub total: Resources,
    /// What is left on the others: the cordoned, not ready, avoided and booked.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub unavailable: Resources,
}

impl Room {
    pub(super) fn of<'a>(nodes: impl Iterator<Item = (&'a NodeEntry, &'a Load)>) -> Self {
        let (mut used, mut free, mut unavailable) = (Amount::new(), Amount::new(), Amount::new());
        for (entry, load) in nodes {
            let is_open = NodeState::of(entry, load).0 == NodeState::Ready;
            let left = if is_open { &mut free } else { &mut unavailable };
            *left += &entry.node.allocatable.saturating_sub(&load.used);
            used += &load.used;
        }
        Self {
            total: resources((&used + &free).iter()),
            used: resources(used.iter()),
            free: resources(free.iter()),
            unavailable: resources(unavailable.iter()),
        }
    }
}
