//! Why settings are refused.

use bayplan_framework::model::Name;
use bayplan_framework::profile::ProfileErrors;
use bayplan_objects::QueuePath;

use super::{Booking, Flavor};

/// Why the loop cannot run with some [`Settings`](super::Settings).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// The plugins of some profiles cannot be created.
    #[error(transparent)]
    Profiles(#[from] ProfileErrors),
    /// Two partitions have this name.
    #[error("there are two partitions called {0}; merge them, or rename one")]
    DuplicatePartition(Name),
    /// There are so many flavors.
    #[error("there are {0} flavors, and the most is {most}; merge some", most = Flavor::MOST)]
    TooManyFlavors(usize),
    /// This queue names a flavor that is not defined.
    #[error("queue {0} names the flavor {1}, which is not defined; define it, or correct the name")]
    UnknownFlavor(QueuePath, Name),
    /// There are so many bookings.
    #[error("there are {0} bookings, and the most is {most}; remove those that have ended", most = Booking::MOST)]
    TooManyBookings(usize),
    /// Two bookings have this name.
    #[error("there are two bookings called {0}; merge them, or rename one")]
    DuplicateBooking(Name),
    /// This booking does not end after it starts.
    #[error("the booking {0} does not end after it starts; make until later than from")]
    EmptyBooking(Name),
}
