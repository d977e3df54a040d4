//! How one watch shows a new leader that it lacks nothing from before the takeover. A step function with no I/O.
//!
//! A small resource is listed again. Of a large one, a consistent read gives the store's version, which no earlier write
//! exceeds. A watch delivers in order, so it is current once an event or a bookmark has brought that version. Versions
//! belong to the store, so this holds whichever API servers answer.

use std::time::{Duration, Instant};

/// After this long without proof, the resource is listed. A bookmark that is asked for takes up to about two seconds.
const PATIENCE: Duration = Duration::from_secs(4);

/// What the watch is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CatchUpStep {
    /// Start a list.
    List,
    /// Read the store's version, and [pass it on](CatchUp::answered).
    AskVersion,
    /// Ask for a bookmark, and report [`WatchEvent::Behind`](crate::mirror::WatchEvent::Behind).
    Prompt,
    /// Report [`WatchEvent::Current`](crate::mirror::WatchEvent::Current).
    Current,
}

#[derive(Clone, Copy, Debug, Default)]
enum Phase {
    #[default]
    Standby,
    Won,
    Asking {
        /// Where the watch stood. Only a store that has been restored from a backup answers with less.
        reached: u64,
        until: Instant,
    },
    Behind {
        goal: u64,
        until: Instant,
        is_prompted: bool,
    },
    /// The store's version is unknown, is no number, or has gone back.
    Unprovable,
    /// The list began after the takeover.
    Listing,
    Current,
}

/// One watch's progress from the takeover until it is known to be current.
#[derive(Debug, Default)]
pub struct CatchUp(Phase);

impl CatchUp {
    /// Whether it is yet to hear of a takeover.
    pub fn is_standby(&self) -> bool {
        matches!(self.0, Phase::Standby)
    }

    /// The lease has been won.
    pub fn won(&mut self) {
        if self.is_standby() {
            self.0 = Phase::Won;
        }
    }

    /// A list is about to be asked for.
    pub fn list_begins(&mut self) {
        if !matches!(self.0, Phase::Standby | Phase::Current) {
            self.0 = Phase::Listing;
        }
    }

    /// The list is complete. Returns whether it is the proof.
    #[must_use]
    pub fn list_ended(&mut self) -> bool {
        let is_proof = matches!(self.0, Phase::Listing);
        if is_proof {
            self.0 = Phase::Current;
        }
        is_proof
    }

    /// The store's version, or `None` if it could not be read.
    pub fn answered(&mut self, version: Option<&str>) {
        if let Phase::Asking { reached, until } = self.0 {
            let goal = version.and_then(|version| version.parse().ok()).filter(|goal| *goal >= reached);
            self.0 = goal.map_or(Phase::Unprovable, |goal| Phase::Behind { goal, until, is_prompted: false });
        }
    }

    /// The next step of a watch that is amid no list, and has passed on all that happened up to `version`.
    pub fn poll(&mut self, now: Instant, version: &str, is_large: bool) -> Option<CatchUpStep> {
        let (phase, step) = match self.0 {
            Phase::Won if is_large && let Ok(reached) = version.parse() => {
                (Phase::Asking { reached, until: now + PATIENCE }, CatchUpStep::AskVersion)
            }
            Phase::Won | Phase::Unprovable => (Phase::Listing, CatchUpStep::List),
            Phase::Behind { goal, .. } if version.parse().is_ok_and(|reached: u64| reached >= goal) => {
                (Phase::Current, CatchUpStep::Current)
            }
            Phase::Asking { until, .. } | Phase::Behind { until, .. } if now >= until => {
                (Phase::Listing, CatchUpStep::List)
            }
            Phase::Behind { goal, until, is_prompted: false } => {
                (Phase::Behind { goal, until, is_prompted: true }, CatchUpStep::Prompt)
            }
            _ => return None,
        };
        self.0 = phase;
        Some(step)
    }

    /// When to [`poll`](Self::poll) again, if nothing else happens before.
    pub fn deadline(&self) -> Option<Instant> {
        match self.0 {
            Phase::Asking { until, .. } | Phase::Behind { until, .. } => Some(until),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::CatchUpStep::{AskVersion, Current, List, Prompt};
    use super::*;

    fn told(now: Instant, version: Option<&str>) -> CatchUp {
        let mut catch_up = CatchUp::default();
        catch_up.won();
        assert_eq!(catch_up.poll(now, "9", true), Some(AskVersion));
        catch_up.answered(version);
        catch_up
    }

    #[test]
    fn versions_are_compared_as_numbers() {
        let now = Instant::now();
        let mut catch_up = told(now, Some("10"));
        let steps = ["9", "9", "x", "10", "11"].map(|version| catch_up.poll(now, version, true));
        assert_eq!(steps, [Some(Prompt), None, None, Some(Current), None]);
        assert_eq!(told(now, Some("9")).poll(now, "9", true), Some(Current));
    }

    #[test]
    fn without_proof_it_lists() {
        let now = Instant::now();
        for (version, later) in
            [(None, now), (Some("opaque"), now), (Some("8"), now), (Some("10"), now + PATIENCE)]
        {
            let mut catch_up = told(now, version);
            assert_eq!(catch_up.poll(later, "9", true), Some(List));
            assert!(catch_up.list_ended());
        }
    }

    #[test]
    fn a_list_from_before_the_takeover_proves_nothing() {
        let mut catch_up = CatchUp::default();
        catch_up.list_begins();
        catch_up.won();
        assert!(!catch_up.list_ended());
        assert_eq!(catch_up.poll(Instant::now(), "9", false), Some(List));
    }
}
