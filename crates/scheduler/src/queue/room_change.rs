//! What a change has done to the room on one node.

use bayplan_framework::model::Lifecycle;
use bayplan_framework::plugin::Change;
use bayplan_framework::snapshot::NodeView;
use bayplan_resources::{Amount, ResourceName};

use super::ROOM_EVENTS;
use crate::state::State;

/// A node on which there may be more room than before.
pub(super) struct RoomChange<'a> {
    pub(super) node: NodeView<'a>,
    /// What a pod has given up. `None` if the node itself is new or has changed, so that any of its room may be news.
    pub(super) freed: Option<Amount>,
    /// Whether that pod was only a hold's copy.
    pub(super) was_held: bool,
    /// What the holds' copies take of it.
    held: Amount,
}

/// Whether the room that is held counts as taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Held {
    Taken,
    Free,
}

impl<'a> RoomChange<'a> {
    /// `None` if the change is of a kind that makes no room.
    pub(super) fn of(state: &'a State, change: &Change) -> Option<Self> {
        let name = change.node_name().filter(|_| change.events().intersects(ROOM_EVENTS))?;
        let mut room = Self::all_of(state, state.snapshot().node_named(name)?);
        if let Change::Pod { old: Some(old), new, .. } = change {
            let size = old.shape.requests.actual();
            let kept = new.as_ref().map(|new| &**new.shape.requests.actual());
            room.freed = Some(size.saturating_sub(kept.unwrap_or(&Amount::new())));
            room.was_held = old.lifecycle == Lifecycle::Expected;
        }
        Some(room)
    }

    /// All the room on a node, as if it had just joined.
    pub(super) fn all_of(state: &State, node: NodeView<'a>) -> Self {
        let pods = state.holds().on(&node.name).next().into_iter().flat_map(|_| node.pods());
        let copies = pods.filter(|pod| pod.lifecycle == Lifecycle::Expected);
        let held = copies.map(|pod| &**pod.pod().shape.requests.actual()).sum();
        Self { node, freed: None, was_held: false, held }
    }

    pub(super) fn free(&self, held: Held, name: &ResourceName) -> u128 {
        let lifted = if held == Held::Free { self.held.get(name) } else { 0 };
        self.node.allocatable.get(name).saturating_sub(self.node.requested().get(name).saturating_sub(lifted))
    }

    /// No more than was free before the change.
    pub(super) fn free_before(&self, held: Held, name: &ResourceName) -> u128 {
        self.freed.as_ref().map_or(0, |freed| self.free(held, name).saturating_sub(freed.get(name)))
    }
}
