//! Bookings: nodes that are empty from one time to another, or are for one queue alone.
//!
//! `choice` finds each booking its nodes, and `access` says which pods may go there.

mod access;
mod choice;

use std::collections::BTreeSet;
use std::time::SystemTime;

use bayplan_framework::model::{Name, Uid};
use bayplan_framework::snapshot::NodeSet;
use foldhash::HashMap;

use super::State;
use crate::api::{Booking, BookingEntry, BookingPhase};

/// A booking, and the nodes that it has.
#[derive(Debug)]
pub(crate) struct Booked {
    booking: Booking,
    /// Names it on the pods that are placed on its nodes. It changes with its start, since a pod that was to end in
    /// time for one start has promised nothing for another.
    mark: Name,
    phase: BookingPhase,
    names: BTreeSet<Name>,
    /// The same nodes, as far as they are in use.
    nodes: NodeSet,
}

impl Booked {
    fn new(booking: Booking) -> Self {
        let from = booking.from.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let mark = format!("{}@{from}", booking.name).into();
        Self { booking, mark, phase: BookingPhase::Upcoming, names: BTreeSet::new(), nodes: NodeSet::new() }
    }

    pub(crate) fn booking(&self) -> &Booking {
        &self.booking
    }

    fn is_active(&self) -> bool {
        self.phase == BookingPhase::Active
    }

    pub(crate) fn node_names(&self) -> impl Iterator<Item = &Name> {
        self.names.iter()
    }

    fn phase_at(&self, now: SystemTime) -> BookingPhase {
        match (self.booking.from <= now, self.booking.until <= now) {
            (_, true) => BookingPhase::Over,
            (true, false) => BookingPhase::Active,
            (false, false) => BookingPhase::Upcoming,
        }
    }

    fn overlaps_in_time(&self, other: &Self) -> bool {
        self.booking.from < other.booking.until && other.booking.from < self.booking.until
    }
}

/// All bookings.
#[derive(Debug, Default)]
pub(crate) struct Bookings {
    all: Vec<Booked>,
    /// The marks of the bookings that each pod was placed under, with commas between them.
    marks: HashMap<Uid, Name>,
    /// Whether the settings or the nodes have changed since the last review.
    is_outdated: bool,
    /// The only nodes that are open. Set only within a transaction.
    pub(super) confined_to: Option<NodeSet>,
}

impl Bookings {
    pub(super) fn new() -> Self {
        Self { is_outdated: true, ..Self::default() }
    }

    /// Those that are not over.
    pub(crate) fn pending(&self) -> impl Iterator<Item = &Booked> {
        self.all.iter().filter(|booked| booked.phase != BookingPhase::Over)
    }

    pub(crate) fn active(&self) -> impl Iterator<Item = &Booked> {
        self.all.iter().filter(|booked| booked.is_active())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pending().next().is_none()
    }

    pub(super) fn outdate(&mut self) {
        self.is_outdated = true;
    }

    pub(super) fn forget_pod(&mut self, uid: &Uid) {
        if !self.marks.is_empty() {
            self.marks.remove(uid);
        }
    }

    /// Whether a node is to be empty now. Like a cordoned node, it then adds nothing to anyone's share.
    pub(super) fn closes(&self, node: &Name) -> bool {
        let is_maintenance = |booked: &&Booked| booked.is_active() && booked.booking.queue.is_none();
        self.all.iter().filter(is_maintenance).any(|booked| booked.names.contains(node))
    }

    /// When a booking next begins or ends.
    pub(crate) fn next_change(&self) -> Option<SystemTime> {
        let next =
            |booked: &Booked| if booked.is_active() { booked.booking.until } else { booked.booking.from };
        self.pending().map(next).min()
    }

    /// What decides who may go where.
    fn summary(&self) -> Vec<(Booking, BookingPhase, BTreeSet<Name>)> {
        self.pending().map(|booked| (booked.booking.clone(), booked.phase, booked.names.clone())).collect()
    }
}

impl State {
    pub(crate) fn bookings(&self) -> &Bookings {
        &self.bookings
    }

    /// Whether [`review_bookings`](Self::review_bookings) has anything to do.
    pub(super) fn bookings_need_review(&self) -> bool {
        let has_any = !(self.bookings.all.is_empty() && self.settings.bookings.is_empty());
        has_any
            && self.is_synced()
            && (self.bookings.is_outdated || self.bookings.next_change().is_some_and(|due| due <= self.now))
    }

    /// Brings the bookings up to date with the settings, the nodes and the time. Returns whether that changes where any
    /// pod may go.
    pub(crate) fn review_bookings(&mut self) -> bool {
        let before = self.bookings.summary();
        let mut former = std::mem::take(&mut self.bookings.all);
        for booking in &self.settings.bookings {
            let mut booked = Booked::new(booking.clone());
            booked.phase = booked.phase_at(self.now);
            if let Some(same) = former.iter_mut().find(|other| other.booking.name == booking.name) {
                booked.names = std::mem::take(&mut same.names);
            }
            self.bookings.all.push(booked);
        }
        self.choose_booked_nodes();
        self.bookings.is_outdated = false;
        let after = self.bookings.summary();
        let has_changed = before != after;
        if has_changed {
            let names: BTreeSet<_> = before.into_iter().chain(after).flat_map(|(.., names)| names).collect();
            for name in &names {
                self.classify_node_named(name);
            }
        }
        has_changed
    }

    /// Each booking, for readers on other threads.
    pub(crate) fn booking_entries(&self) -> Vec<BookingEntry> {
        let entry = |booked: &Booked| BookingEntry {
            booking: booked.booking.clone(),
            phase: booked.phase,
            nodes: booked.names.iter().cloned().collect(),
            in_the_way: self.pods_in_the_way(booked).map(|pod| pod.submission.pod.clone()).collect(),
        };
        self.bookings.all.iter().map(entry).collect()
    }
}
