//! For how long what is known of one resource can be taken to be current.

use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::timeout_at;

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
        // kube refuses to ask for a watch of 295 seconds or more.
        let grace = request_timeout.clamp(Duration::from_secs(1), Duration::from_mins(2));
        let watch_seconds = u32::try_from((grace * 2).as_secs()).unwrap_or(u32::MAX);
        // From a margin of 5 seconds, kube's watcher would open another without a word.
        let silence = Duration::from_secs(watch_seconds.into()) + grace.min(Duration::from_secs(4));
        Self { grace, page: grace * 4, watch_seconds, silence }
    }
}

/// A time that signs of life push back. Once it has passed, only a new list restores it: a watch that is
/// resumed never says when it has caught up.
#[derive(Debug)]
pub(super) struct Trust(watch::Sender<Option<Instant>>);

impl Trust {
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
