//! The room on one node or under one limit, measured for comparing with the needs of waiting classes.

use std::sync::Arc;

use bayplan_framework::model::{Lifecycle, Node};
use bayplan_framework::snapshot::PartitionId;
use bayplan_objects::Quota;
use bayplan_resources::Limit;

use super::need::Source;
use super::room_change::{Held, RoomChange};
use super::sizes::{Axes, Bounds, Size};
use crate::state::{HoldId, HoldPurpose, State};

#[derive(Clone, Debug, Default)]
pub(super) enum Place {
    Node(PartitionId, Arc<Node>),
    Limit(Quota),
    /// A node that has left.
    #[default]
    Gone,
}

#[derive(Debug, Default)]
pub(super) struct Room {
    pub(super) place: Place,
    pub(super) free: Size,
    /// What would be free but for the holds.
    pub(super) idle: Size,
    /// Those of them that other work may pass.
    pub(super) holds: Vec<HoldId>,
    /// Each priority on the node, from the lowest, with what would be idle without the pods up to that.
    without_victims: Vec<(i32, Size)>,
}

impl Room {
    pub(super) fn on(state: &State, change: &RoomChange<'_>, axes: &Axes) -> Self {
        let node = change.node;
        let [free, idle] = [Held::Taken, Held::Free].map(|held| axes.size(|name| change.free(held, name)));
        let (mut by_priority, mut room) = (Vec::<(i32, Size)>::new(), idle);
        for pod in node.pods().filter(|pod| pod.lifecycle != Lifecycle::Expected) {
            let (priority, size) =
                (pod.shape.priority, axes.size(|name| pod.shape.requests.actual().get(name)));
            if pod.is_terminating() {
                room = room.plus(&size);
            }
            let size = if pod.is_terminating() { Size::default() } else { size };
            match by_priority.binary_search_by_key(&priority, |(priority, _)| *priority) {
                Ok(index) => by_priority[index].1 = by_priority[index].1.plus(&size),
                Err(index) => by_priority.insert(index, (priority, size)),
            }
        }
        for (_, size) in &mut by_priority {
            room = room.plus(size);
            *size = room;
        }
        let is_passable = |id: &HoldId| !matches!(state.holds().all[id].purpose, HoldPurpose::Member);
        let holds = state.holds().on(&node.name).filter(is_passable).collect();
        let place = Place::Node(node.partition(), Arc::clone(node.facts()));
        Self { place, free, idle, holds, without_victims: by_priority }
    }

    pub(super) fn under(state: &State, quota: &Quota, axes: &Axes) -> Self {
        let size = |headroom: &Limit| axes.size(|name| headroom.get(name).unwrap_or(u128::MAX));
        let idle = quota.max().headroom(&quota.used().0);
        let free = state.ledger().promised_under(quota.id()).map(|promised| size(&idle.headroom(promised)));
        let is_under = |id: &HoldId| {
            let mut promises = state.holds().all[id].promises.iter();
            promises.any(|(application, _)| state.ledger().is_under(application, quota.id()))
        };
        let holds = free.iter().flat_map(|_| state.holds().passable()).filter(is_under).collect();
        let (idle, place) = (size(&idle), Place::Limit(quota.clone()));
        Self { place, free: free.unwrap_or(idle), idle, holds, without_victims: Vec::new() }
    }

    pub(super) fn measured_again(&self, state: &State, axes: &Axes) -> Self {
        let room = match &self.place {
            Place::Node(_, node) => {
                let node = state.snapshot().node_named(&node.name);
                node.map(|node| Self::on(state, &RoomChange::all_of(node), axes))
            }
            Place::Limit(quota) => Some(Self::under(state, quota, axes)),
            Place::Gone => None,
        };
        room.unwrap_or_default()
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        (self.free, self.idle, &self.holds, &self.without_victims)
            == (other.free, other.idle, &other.holds, &other.without_victims)
    }

    /// Whether any of the classes would fit without the pods that it outranks.
    pub(super) fn fits_by_preempting(&self, classes: &Bounds) -> bool {
        let outranked = self.without_victims.iter().rfind(|(priority, _)| *priority < classes.outranks_below);
        outranked.is_some_and(|(_, room)| classes.smallest.fits_in(room))
    }
}

impl Place {
    pub(super) fn suits(&self, source: &Source) -> bool {
        match (self, source) {
            (Self::Node(partition_id, node), Source::Nodes(wanted, selection)) => {
                partition_id == wanted && selection.admits(node)
            }
            (Self::Limit(quota), Source::Limit(wanted)) => quota.id() == *wanted,
            _ => false,
        }
    }
}
