//! What the shim says of its own health.

use std::collections::BTreeMap;
use std::time::{Instant, SystemTime};

use foldhash::HashMap;
use http::Method;
use tokio::sync::watch;

use crate::Conflicts;
use crate::leadership::Leadership;

/// How the watch of one resource is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WatchHealth {
    /// When the server last sent something, if only a bookmark.
    pub last_heard: Option<SystemTime>,
    /// Whether changes may have been missed. Nothing is decided meanwhile.
    pub is_stale: bool,
    /// Whether the last try to read pods or nodes has failed. The view goes stale if that lasts.
    pub is_failing: bool,
}

/// A view of a running shim, for any thread. No method waits for I/O.
#[derive(Clone, Debug)]
pub struct Health {
    pub(crate) recorder: HealthRecorder,
    pub(crate) leadership: watch::Receiver<Leadership>,
}

impl Health {
    /// Whether a write would be sent now.
    pub fn may_write(&self) -> bool {
        self.leadership.borrow().covers(Instant::now())
    }

    /// Who held a Lease that it needs, when it last tried for that and lost.
    pub fn leader(&self) -> Option<String> {
        self.recorder.leader.borrow().clone()
    }

    /// The resources that are followed, by name. One that is not served, or is forbidden, is left out.
    pub fn watches(&self) -> BTreeMap<String, WatchHealth> {
        self.recorder.watches.borrow().clone()
    }

    /// What it has seen other schedulers do while it led.
    pub fn conflicts(&self) -> Conflicts {
        *self.recorder.conflicts.borrow()
    }

    /// How many requests have ended, by method and HTTP status. `None` stands for no answer.
    #[doc(hidden)]
    pub fn requests(&self) -> Vec<(String, Option<u16>, u64)> {
        let requests = self.recorder.requests.borrow();
        requests.iter().map(|((method, code), count)| (method.to_string(), *code, *count)).collect()
    }
}

/// Records what [`Health`] reads.
#[derive(Clone, Debug, Default)]
pub(crate) struct HealthRecorder {
    watches: watch::Sender<BTreeMap<String, WatchHealth>>,
    requests: watch::Sender<HashMap<(Method, Option<u16>), u64>>,
    conflicts: watch::Sender<Conflicts>,
    leader: watch::Sender<Option<String>>,
}

impl HealthRecorder {
    pub(crate) fn count(&self, method: Method, code: Option<u16>) {
        self.requests.send_modify(|requests| *requests.entry((method, code)).or_default() += 1);
    }

    pub(crate) fn update(&self, resource: &str, change: impl FnOnce(&mut WatchHealth)) {
        self.watches.send_modify(|watches| change(watches.entry(resource.to_owned()).or_default()));
    }

    pub(crate) fn set_conflicts(&self, conflicts: Conflicts) {
        self.conflicts.send_replace(conflicts);
    }

    pub(crate) fn set_leader(&self, leader: Option<String>) {
        self.leader.send_replace(leader);
    }

    pub(crate) fn forget(&self, resource: &str) {
        self.watches.send_modify(|watches| _ = watches.remove(resource));
    }
}
