use std::time::Instant;

/// The right to change the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leadership {
    /// There is no election.
    Permanent,
    /// The lease is held, and no other process takes it before this time.
    Until(Instant),
    /// The lease is not held, or this is a shadow.
    None,
}

impl Leadership {
    /// Whether a write may be sent at `now`.
    pub fn covers(self, now: Instant) -> bool {
        match self {
            Self::Permanent => true,
            Self::Until(end) => now < end,
            Self::None => false,
        }
    }
}
