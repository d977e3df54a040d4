//! The bookings.

use bayplan_framework::model::Name;
use bayplan_objects::QueuePath;
use bayplan_scheduler::{self as scheduler, BookingEntry};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Facets, Page, Selection, timestamp};
use crate::View;

/// When some nodes are booked, and for what.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BookingTerms {
    /// When it begins.
    pub from: String,
    /// When it ends.
    pub until: String,
    /// Its name.
    pub name: String,
    /// The queue that has the nodes meanwhile. With none, they are to be empty.
    pub queue: Option<String>,
    /// Whether it has begun.
    pub phase: BookingPhase,
}

/// One booking.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Booking {
    /// When, and for what.
    pub terms: BookingTerms,
    /// The nodes that it has.
    pub nodes: Vec<String>,
    /// The pods on them that are not its queue's and have not said that they end in time, as `namespace/name`.
    pub in_the_way: Vec<String>,
}

/// Whether a booking has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum BookingPhase {
    /// It is yet to begin.
    Upcoming,
    /// It has begun.
    Active,
    /// It has ended.
    Over,
    /// Something that a later release has added.
    #[serde(other)]
    Unknown,
}

impl BookingPhase {
    fn of(entry: &BookingEntry) -> (Self, &'static str) {
        match entry.phase {
            scheduler::BookingPhase::Upcoming => (Self::Upcoming, "upcoming"),
            scheduler::BookingPhase::Active => (Self::Active, "active"),
            scheduler::BookingPhase::Over => (Self::Over, "over"),
        }
    }
}

impl Booking {
    /// Leaves only when it is, and for what.
    pub(crate) fn restrict(&mut self) {
        (self.nodes, self.in_the_way) = (Vec::new(), Vec::new());
    }
}

impl BookingTerms {
    pub(super) fn of(entry: &BookingEntry) -> Self {
        let scheduler::Booking { name, from, until, queue, .. } = &entry.booking;
        Self {
            from: timestamp(*from),
            until: timestamp(*until),
            name: name.to_string(),
            queue: queue.as_ref().map(ToString::to_string),
            phase: BookingPhase::of(entry).0,
        }
    }
}

impl View {
    /// The answer of `/ws/v1/bookings`, the earliest first.
    pub(crate) fn bookings(&self, selection: &Selection) -> Page<Booking> {
        let (mut all, mut finds) = (Vec::from_iter(&self.survey.bookings), selection.finder());
        all.sort_by_key(|entry| (entry.booking.from, &entry.booking.name));
        // A booking is not of one partition or namespace.
        let selection = Selection { partition: None, namespace: None, ..selection.clone() };
        let matches = all.into_iter().filter(|entry| {
            let mut nodes = entry.nodes.iter().map(Name::as_str);
            selection.admits(Facets {
                queue: entry.booking.queue.as_ref().map(QueuePath::as_str),
                node: nodes.find(|node| selection.node.as_deref() == Some(node)),
                states: [Some(BookingPhase::of(entry).1), None],
                ..Facets::default()
            }) && finds(&|text| text.push_str(&entry.booking.name))
        });
        selection.page(matches, |entry| {
            let mut in_the_way: Vec<_> = entry.in_the_way.iter().map(ToString::to_string).collect();
            in_the_way.sort_unstable();
            let nodes = entry.nodes.iter().map(ToString::to_string).collect();
            Booking { terms: BookingTerms::of(entry), nodes, in_the_way }
        })
    }
}
