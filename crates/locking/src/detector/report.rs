//! What the detector has to say.

use std::{fmt, panic::Location, time::Duration};

use crate::ClassInfo;

/// How a lock is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// For reading.
    Shared,
    /// For writing, or as a mutex.
    Exclusive,
}

/// One call that takes a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Acquisition {
    /// The lock's class.
    pub class: &'static ClassInfo,
    /// The lock's address, which tells the instances of a class apart.
    pub address: usize,
    /// How it is taken.
    pub access: Access,
    /// Where the call is.
    pub site: &'static Location<'static>,
}

impl Acquisition {
    pub(super) fn is_same_lock(&self, other: &Self) -> bool {
        // A lock that lies inside another's data may share its address.
        self.address == other.address && self.class == other.class
    }
}

impl fmt::Display for Acquisition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let access = match self.access {
            Access::Shared => "shared",
            Access::Exclusive => "exclusive",
        };
        write!(f, "{} lock {:#x} ({access}) at {}", self.class.name, self.address, self.site)
    }
}

/// The kinds of mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Problem {
    /// The lock is not below one that the thread holds: it is higher, of the same rank, or of another hierarchy.
    WrongOrder,
    /// The thread holds a write lock under which nothing may be taken.
    UnderExclusive,
    /// The thread holds this very lock. Even two reads hang once a writer waits between them.
    Reentry,
    /// The thread has waited this long for the lock.
    LongWait(Duration),
}

/// A deadlock, or a way of locking that can lead to one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// What is wrong.
    pub problem: Problem,
    /// The call that was about to take a lock.
    pub wanted: Acquisition,
    /// What is in its way: a lock of the same thread or, after a long wait, each holder of the wanted one.
    pub held: Vec<Acquisition>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("potential deadlock: ")?;
        match self.problem {
            Problem::WrongOrder => f.write_str("wrong lock order")?,
            Problem::UnderExclusive => f.write_str("nothing may be locked under this write lock")?,
            Problem::Reentry => f.write_str("the thread already holds this lock")?,
            Problem::LongWait(timeout) => write!(f, "waited more than {timeout:?}")?,
        }
        write!(f, "; wanted: {}", self.wanted)?;
        if self.held.is_empty() {
            f.write_str("; no holder is on record")?;
        }
        self.held.iter().try_for_each(|held| write!(f, "; held: {held}"))
    }
}
