//! Bookings: nodes that are empty from one time to another.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::time::SystemTime;

use bayplan_framework::model::Name;
use bayplan_objects::QueuePath;

use super::error::SettingsError;
use super::node_label::NodeLabel;

/// Nodes that are kept empty from one time to another, for maintenance or for one queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Booking {
    /// Its name.
    pub name: Name,
    /// It is for the nodes that match any of these; with none, for every node.
    pub node_selector: Vec<NodeLabel>,
    /// If set, it takes only so many of those nodes, and the loop chooses which.
    pub nodes: Option<NonZeroUsize>,
    /// When it starts.
    pub from: SystemTime,
    /// When it ends, which is after it starts.
    pub until: SystemTime,
    /// The queue whose work may use the nodes meanwhile. With none, they are for maintenance.
    pub queue: Option<QueuePath>,
}

impl Booking {
    /// The most bookings that there may be.
    pub const MOST: usize = 64;
    /// The [annotation](bayplan_framework::plugin::Assignment::annotations) that records the bookings that a pod's
    /// node had when it was bound. Only such pods are evicted for them.
    pub const MARK_KEY: &str = "bayplan.io/bookings";

    /// A booking of every node, for maintenance.
    pub fn new(name: impl Into<Name>, from: SystemTime, until: SystemTime) -> Self {
        Self { name: name.into(), node_selector: Vec::new(), nodes: None, from, until, queue: None }
    }
}

pub(super) fn check(bookings: &[Booking]) -> Result<(), SettingsError> {
    if bookings.len() > Booking::MOST {
        return Err(SettingsError::TooManyBookings(bookings.len()));
    }
    let mut names = BTreeSet::new();
    for booking in bookings {
        if !names.insert(&booking.name) {
            return Err(SettingsError::DuplicateBooking(booking.name.clone()));
        }
        if booking.until <= booking.from {
            return Err(SettingsError::EmptyBooking(booking.name.clone()));
        }
    }
    Ok(())
}
