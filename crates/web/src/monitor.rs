//! What the scheduling thread has said of itself.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use bayplan_framework::model::Name;
use bayplan_objects::Cluster;
use bayplan_scheduler::{Action, Attempt, AttemptResult, EvictionCause, Stats};

use crate::census::CensusCache;
use crate::histogram::Histogram;
use crate::queues::KnownResources;
use crate::series::Series;

/// The loop turns at least once a second, so this long without a turn means that it is stuck.
const STUCK_AFTER: Duration = Duration::from_mins(1);

/// The ways in which an attempt ends, under kube-scheduler's names.
pub(crate) const RESULTS: [(AttemptResult, &str); 3] = [
    (AttemptResult::Scheduled, "scheduled"),
    (AttemptResult::Unschedulable, "unschedulable"),
    (AttemptResult::Error, "error"),
];

/// The causes that have a series before the first eviction.
const CAUSES: [EvictionCause; 6] = [
    EvictionCause::Recall,
    EvictionCause::Reclaim,
    EvictionCause::Priority,
    EvictionCause::RequiredNode,
    EvictionCause::Quota,
    EvictionCause::GangTimeout,
];

type Reading = (&'static str, fn(&Stats) -> usize);

pub(crate) const PENDING: [Reading; 5] = [
    ("active", |stats| stats.active),
    ("backoff", |stats| stats.backoff),
    ("unschedulable", |stats| stats.unschedulable),
    ("gated", |stats| stats.gated),
    ("held", |stats| stats.held),
];

pub(crate) const CACHED: [Reading; 3] =
    [("nodes", |stats| stats.nodes), ("pods", |stats| stats.placed), ("assumed_pods", |stats| stats.assumed)];

/// Takes the scheduling thread's reports, without a lock, and answers for its health and metrics.
#[derive(Debug)]
pub struct Monitor {
    pub(crate) cluster: Arc<Cluster>,
    started: Instant,
    /// In milliseconds since `started`.
    last_turn: AtomicU64,
    is_ready: AtomicBool,
    pub(crate) is_deciding: AtomicBool,
    pub(crate) attempts: Series<Name, [AtomicU64; RESULTS.len()]>,
    pub(crate) evictions: Series<EvictionCause, AtomicU64>,
    pub(crate) pending: [AtomicUsize; PENDING.len()],
    pub(crate) cached: [AtomicUsize; CACHED.len()],
    pub(crate) reservations: AtomicUsize,
    pub(crate) waiting_gangs: AtomicUsize,
    pub(crate) warnings: AtomicUsize,
    pub(crate) applied_reloads: AtomicU64,
    pub(crate) refused_reloads: AtomicU64,
    pub(crate) is_last_reload_ok: AtomicBool,
    pub(crate) decision_time: Histogram,
    pub(crate) wait_time: Histogram,
    pub(crate) victims: Histogram,
    /// Only scrapes use these two.
    pub(crate) census: CensusCache,
    pub(crate) known_resources: KnownResources,
}

impl Monitor {
    /// A monitor of the loop that keeps `cluster` and answers to the names `profiles`. One that a reload adds
    /// shows from its first attempt.
    pub fn new(cluster: Arc<Cluster>, profiles: impl IntoIterator<Item = Name>) -> Self {
        Self {
            cluster,
            started: Instant::now(),
            last_turn: AtomicU64::new(0),
            is_ready: AtomicBool::new(false),
            is_deciding: AtomicBool::new(false),
            attempts: Series::new(profiles),
            evictions: Series::new(CAUSES),
            pending: Default::default(),
            cached: Default::default(),
            reservations: AtomicUsize::new(0),
            waiting_gangs: AtomicUsize::new(0),
            warnings: AtomicUsize::new(0),
            applied_reloads: AtomicU64::new(0),
            refused_reloads: AtomicU64::new(0),
            is_last_reload_ok: AtomicBool::new(true),
            decision_time: Histogram::new(1000, 24, 1e9),
            wait_time: Histogram::new(1000, 28, 1e6),
            victims: Histogram::new(1, 7, 1.0),
            census: CensusCache::default(),
            known_resources: KnownResources::default(),
        }
    }

    /// The first lists are in.
    pub fn mark_ready(&self) {
        self.is_ready.store(true, Relaxed);
    }

    /// The configuration files changed, and were applied or else refused.
    pub fn reloaded(&self, is_ok: bool) {
        self.is_last_reload_ok.store(is_ok, Relaxed);
        (if is_ok { &self.applied_reloads } else { &self.refused_reloads }).fetch_add(1, Relaxed);
    }

    /// One decision took `elapsed`.
    pub fn attempted(&self, attempt: &Attempt, elapsed: Duration) {
        self.decision_time.observe(elapsed.as_nanos());
        if attempt.result == AttemptResult::Scheduled {
            self.wait_time.observe(attempt.waited.as_micros());
        }
        if let Some(index) = RESULTS.iter().position(|(result, _)| *result == attempt.result) {
            self.attempts.of(&attempt.profile)[index].fetch_add(1, Relaxed);
        }
    }

    /// The loop has ordered `actions`, in which each preemption's evictions follow one another.
    pub fn acted(&self, actions: &[Action]) {
        let mut preemptors = Vec::new();
        for action in actions {
            if let Action::Evict(eviction) = action {
                self.evictions.of(&eviction.cause).fetch_add(1, Relaxed);
                preemptors.extend(eviction.preemptor.as_ref().map(|pod| &pod.uid));
            }
        }
        for victims in preemptors.chunk_by(PartialEq::eq) {
            self.victims.observe(victims.len());
        }
    }

    /// The loop has ended a turn.
    pub fn turned(&self, stats: &Stats) {
        self.last_turn.store(self.started.elapsed().as_millis().try_into().unwrap_or(u64::MAX), Relaxed);
        self.is_deciding.store(stats.is_synced, Relaxed);
        self.reservations.store(stats.reservations, Relaxed);
        self.waiting_gangs.store(stats.waiting_gangs, Relaxed);
        self.warnings.store(stats.warnings, Relaxed);
        for (gauge, (_, read)) in self.pending.iter().zip(PENDING).chain(self.cached.iter().zip(CACHED)) {
            gauge.store(read(stats), Relaxed);
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.is_ready.load(Relaxed)
    }

    /// For how long the loop has not turned, if that is too long.
    pub(crate) fn stuck_for(&self, now: Instant) -> Option<Duration> {
        let last_turn = self.started + Duration::from_millis(self.last_turn.load(Relaxed));
        Some(now.duration_since(last_turn)).filter(|silence| *silence > STUCK_AFTER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loop_is_stuck_until_it_turns_again() {
        let mut monitor = Monitor::new(Arc::default(), []);
        let now = Instant::now();
        assert_eq!(monitor.stuck_for(now), None);
        monitor.started = now.checked_sub(STUCK_AFTER + Duration::from_secs(1)).unwrap();
        assert!(monitor.stuck_for(now).is_some());
        monitor.turned(&Stats::default());
        assert_eq!(monitor.stuck_for(now), None);
    }
}
