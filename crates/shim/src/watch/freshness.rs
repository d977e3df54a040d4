//! For how long what is known of one resource can be taken to be current.

use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::timeout_at;

use crate::throttle::{LONGEST_REQUEST_TIMEOUT, SHORTEST_REQUEST_TIMEOUT};

/// A watch lasts this many request timeouts. Fewer would find a dead one sooner, at the cost of more requests.
const TIMEOUTS_PER_WATCH: u32 = 2;
/// A page of a list is far larger than other answers, so it may take this many request timeouts.
const TIMEOUTS_PER_PAGE: u32 = 4;
/// How long past its end a watch may stay silent.
const LONGEST_SILENCE_MARGIN: Duration = Duration::from_secs(4);

/// The deadlines of one list and the watches that follow it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    /// For a watch to be opened, and for a broken one to be resumed.
    pub(super) grace: Duration,
    /// For discovery, and for each page of a list.
    pub(super) page: Duration,
    /// The server ends a watch after this long, and it is resumed. So even a quiet resource gives signs of
    /// life, which a proxy cannot fake as it can the connection's own probes.
    pub(super) watch_seconds: u32,
    /// A watch that says nothing for this long is dead.
    pub(super) silence: Duration,
}

impl Timing {
    pub(super) fn new(request_timeout: Duration) -> Self {
        let grace = request_timeout.clamp(SHORTEST_REQUEST_TIMEOUT, LONGEST_REQUEST_TIMEOUT);
        let watch_seconds = u32::try_from((grace * TIMEOUTS_PER_WATCH).as_secs()).unwrap_or(u32::MAX);
        let silence = Duration::from_secs(watch_seconds.into()) + grace.min(LONGEST_SILENCE_MARGIN);
        Self { grace, page: grace * TIMEOUTS_PER_PAGE, watch_seconds, silence }
    }
}

/// The time until which the view of a resource counts as current. Whatever the server sends extends it.
/// Once it has passed, only a new list restores it.
#[derive(Debug)]
pub(super) struct Freshness(watch::Sender<Option<Instant>>);

impl Freshness {
    pub(super) fn new(end: Instant) -> Self {
        Self(watch::Sender::new(Some(end)))
    }

    /// When it lapses; never, while the resource is done without.
    pub(super) fn end(&self) -> Option<Instant> {
        *self.0.borrow()
    }

    /// Starts afresh, and returns whether it had lapsed.
    pub(super) fn restore(&self, end: Option<Instant>) -> bool {
        has_passed(self.0.send_replace(end))
    }

    /// Moves the end either way, unless it has passed.
    pub(super) fn move_to(&self, new: Instant) {
        self.0.send_if_modified(|end| match end {
            // Whoever waits for the old end will see a later one then, so each event need not wake them.
            Some(end) if *end > Instant::now() => new < std::mem::replace(end, new),
            _ => false,
        });
    }

    pub(super) async fn lapsed(&self) {
        let mut changes = self.0.subscribe();
        while !has_passed(self.end()) {
            match self.end() {
                Some(end) => _ = timeout_at(end.into(), changes.changed()).await,
                None => _ = changes.changed().await,
            }
        }
    }

    pub(super) async fn restored(&self) {
        _ = self.0.subscribe().wait_for(|end| !has_passed(*end)).await;
    }
}

fn has_passed(end: Option<Instant>) -> bool {
    end.is_some_and(|end| end <= Instant::now())
}
