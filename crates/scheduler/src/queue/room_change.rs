//! What a change has done to the room on one node.

use bayplan_framework::model::Lifecycle;
use bayplan_framework::plugin::Change;
use bayplan_framework::snapshot::NodeView;
use bayplan_resources::{Amount, ResourceName};
use smallvec::SmallVec;

use super::ROOM_EVENTS;
use crate::state::State;

/// A node on which there may be more room than before.
pub(super) struct RoomChange<'a> {
    pub(super) node: NodeView<'a>,
    /// What a pod has given up. `None` if the node itself is new or has changed, so that any of its room may be news.
    pub(super) freed: Option<Amount>,
    /// Whether that pod was only a hold's copy.
    pub(super) was_held: bool,
    /// The sizes of the holds' copies on it.
    held: SmallVec<[&'a Amount; 2]>,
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
        let node = state.snapshot().node_named(name)?;
        let has_holds = state.holds().on(name).next().is_some();
        let mut room = if has_holds {
            Self::all_of(node)
        } else {
            Self { node, freed: None, was_held: false, held: SmallVec::new() }
        };
        if let Change::Pod { old: Some(old), new, .. } = change {
            let size = old.shape.requests.actual();
            let kept = new.as_ref().map(|new| &**new.shape.requests.actual());
            room.freed = Some(size.saturating_sub(kept.unwrap_or(&Amount::new())));
            room.was_held = old.lifecycle == Lifecycle::Expected;
        }
        Some(room)
    }

    /// All the room on a node, as if it had just joined.
    pub(super) fn all_of(node: NodeView<'a>) -> Self {
        let copies = node.pods().filter(|pod| pod.lifecycle == Lifecycle::Expected);
        let held = copies.map(|pod| &**pod.pod().shape.requests.actual()).collect();
        Self { node, freed: None, was_held: false, held }
    }

    pub(super) fn free(&self, held: Held, name: &ResourceName) -> u128 {
        let lifted = if held == Held::Free { self.held.iter().map(|size| size.get(name)).sum() } else { 0 };
        self.node.allocatable.get(name).saturating_sub(self.node.requested().get(name).saturating_sub(lifted))
    }

    /// No more than was free before the change.
    pub(super) fn free_before(&self, held: Held, name: &ResourceName) -> u128 {
        self.freed.as_ref().map_or(0, |freed| self.free(held, name).saturating_sub(freed.get(name)))
    }
}
