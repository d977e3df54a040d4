//! The metrics of the scheduling loop. One that means what kube-scheduler's does has that one's name.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::Name;
use bayplan_objects::{PartitionName, QueuePath};
use bayplan_scheduler::{Action, Attempt, AttemptResult, EvictionCause, Start};

use super::family::Family;
use super::histogram::Histogram;
use super::page::Page;
use super::queue_table::{MOST_QUEUES, QueueTable};
use super::{OTHER, Overflow};

const MOST_PROFILES: usize = 64;

/// The ways in which an attempt ends, under kube-scheduler's names.
const RESULTS: [(AttemptResult, &str); 3] = [
    (AttemptResult::Scheduled, "scheduled"),
    (AttemptResult::Unschedulable, "unschedulable"),
    (AttemptResult::Error, "error"),
];

/// The causes that have a series before the first eviction.
const CAUSES: [EvictionCause; 9] = [
    EvictionCause::Recall,
    EvictionCause::Move,
    EvictionCause::Reclaim,
    EvictionCause::Priority,
    EvictionCause::RequiredNode,
    EvictionCause::Quota,
    EvictionCause::Booking,
    EvictionCause::GangTimeout,
    EvictionCause::Placeholder,
];

/// kube-scheduler's values of the label `attempts`.
const ATTEMPTS: [&str; 15] =
    ["1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14", "15+"];

/// What the loop has done since it started.
#[derive(Debug)]
pub(crate) struct Decisions {
    /// The profiles that were there at the start.
    standing: Vec<Name>,
    profiles: Family<Name, [AttemptStats; RESULTS.len()]>,
    evictions: Family<EvictionCause, Evictions>,
    decision_time: Histogram,
    victims: Histogram,
    attempts_per_pod: Histogram,
    waits_by_attempts: [Histogram; ATTEMPTS.len()],
    waits_by_queue: Family<(PartitionName, QueuePath), Histogram>,
}

/// The attempts of one profile that ended in one way.
#[derive(Debug)]
struct AttemptStats {
    count: AtomicU64,
    time: Histogram,
}

impl Default for AttemptStats {
    fn default() -> Self {
        Self { count: AtomicU64::new(0), time: Histogram::doubling(1000, 15, 1e6) }
    }
}

#[derive(Debug, Default)]
struct Evictions {
    ordered: AtomicU64,
    withheld: AtomicU64,
}

impl Decisions {
    pub(crate) fn new(standing: Vec<Name>) -> Self {
        let decisions = Self {
            standing,
            profiles: Family::new(MOST_PROFILES, Default::default),
            evictions: Family::new(usize::MAX, Evictions::default),
            decision_time: Histogram::doubling(1000, 24, 1e9),
            victims: Histogram::doubling(1, 7, 1.0),
            attempts_per_pod: Histogram::doubling(1, 5, 1.0),
            waits_by_attempts: ATTEMPTS.map(|_| Histogram::doubling(10_000, 20, 1e6)),
            // From a 64th of a second to three days, in few steps: there may be thousands of these.
            waits_by_queue: Family::new(MOST_QUEUES, || Histogram::quadrupling(15_625, 13, 1e6)),
        };
        decisions.standing.iter().for_each(|profile| _ = decisions.profiles.of(profile.clone()));
        for cause in CAUSES {
            decisions.evictions.of(cause);
        }
        decisions
    }

    pub(crate) fn attempted(&self, attempt: &Attempt, elapsed: Duration) {
        self.decision_time.observe(elapsed.as_nanos());
        if let Some(index) = RESULTS.iter().position(|(result, _)| *result == attempt.result) {
            let ending = &self.profiles.of(attempt.profile.clone())[index];
            ending.count.fetch_add(1, Relaxed);
            // One that found a node is timed until its bind has succeeded.
            if attempt.result != AttemptResult::Scheduled {
                ending.time.observe(elapsed.as_micros());
            }
        }
    }

    pub(crate) fn started(&self, start: &Start) {
        let [scheduled, ..] = &*self.profiles.of(start.scheduler_name.clone());
        scheduled.time.observe(start.binding.as_micros());
        self.attempts_per_pod.observe(start.attempts);
        let (waited, attempts) =
            (start.waited.as_micros(), (start.attempts as usize).clamp(1, ATTEMPTS.len()));
        self.waits_by_attempts[attempts - 1].observe(waited);
        self.waits_by_queue.of((start.partition.clone(), start.queue.clone())).observe(waited);
    }

    /// Each preemption's evictions follow one another.
    pub(crate) fn acted(&self, actions: &[Action]) {
        let mut preemptors = Vec::new();
        for action in actions {
            match action {
                Action::Evict(eviction) => {
                    self.evictions.of(eviction.cause).ordered.fetch_add(1, Relaxed);
                    preemptors.extend(eviction.preemptor.as_ref().map(|pod| &pod.uid));
                }
                Action::Withheld(eviction) => {
                    _ = self.evictions.of(eviction.cause).withheld.fetch_add(1, Relaxed);
                }
                _ => {}
            }
        }
        for victims in preemptors.chunk_by(PartialEq::eq) {
            self.victims.observe(victims.len());
        }
    }

    pub(super) fn encode(
        &self,
        queue_table: &QueueTable,
        overflow: &mut Overflow,
        page: &mut Page<'_>,
    ) -> fmt::Result {
        self.attempts(queue_table.now, page)?;
        self.waits(queue_table, overflow, page)?;
        self.evictions(queue_table.now, page)
    }

    fn attempts(&self, now: SystemTime, page: &mut Page<'_>) -> fmt::Result {
        let profiles = self.profiles.scrape(now, |profile| self.standing.contains(profile));
        let endings = profiles.iter().flat_map(|(profile, endings)| {
            let profile = ("profile", profile.as_deref().unwrap_or(OTHER));
            RESULTS.map(|(_, result)| [profile, ("result", result)]).into_iter().zip(endings.iter())
        });
        page.counters(
            "scheduler_schedule_attempts_total",
            "Attempts to schedule a pod or a gang, by how they ended.",
            endings.clone().map(|(labels, ending)| (labels, ending.count.load(Relaxed))),
        )?;
        page.histograms(
            "scheduler_scheduling_attempt_duration_seconds",
            "The time of one attempt: the decision, and the bind if there is one.",
            endings.map(|(labels, ending)| (labels, &ending.time)),
        )?;
        page.histogram(
            "scheduler_scheduling_algorithm_duration_seconds",
            "The time of one pod's whole decision.",
            &self.decision_time,
        )?;
        page.histogram(
            "scheduler_pod_scheduling_attempts",
            "The attempts that a pod took until it was bound.",
            &self.attempts_per_pod,
        )
    }

    fn waits(&self, queue_table: &QueueTable, overflow: &mut Overflow, page: &mut Page<'_>) -> fmt::Result {
        let by_attempts =
            ATTEMPTS.map(|attempts| [("attempts", attempts)]).into_iter().zip(&self.waits_by_attempts);
        page.histograms(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "The time from when a pod may first be tried until it is bound.",
            by_attempts
                .enumerate()
                .filter(|(index, (_, waits))| *index == 0 || !waits.is_empty())
                .map(|series| series.1),
        )?;
        // A rate misses what was counted before a series was first scraped, so a queue's begins at zero.
        queue_table.leaves().for_each(|key| _ = self.waits_by_queue.of(key.clone()));
        let queues = self.waits_by_queue.scrape(queue_table.now, |_| false);
        overflow.queues |= queues.iter().any(|(key, waits)| key.is_none() && !waits.is_empty());
        page.histograms(
            "bayplan_queue_wait_seconds",
            "The time from when a pod of a queue may first be tried until it is bound.",
            queues.iter().map(|(key, waits)| (super::queue_labels(key.as_ref()), &**waits)),
        )
    }

    fn evictions(&self, now: SystemTime, page: &mut Page<'_>) -> fmt::Result {
        let causes = self.evictions.scrape(now, |_| true);
        let causes = causes
            .iter()
            .map(|(cause, counts)| ([("cause", cause.map_or(OTHER, EvictionCause::as_str))], counts));
        page.counters(
            "bayplan_evictions_total",
            "The evictions that were ordered, by cause.",
            causes.clone().map(|(labels, counts)| (labels, counts.ordered.load(Relaxed))),
        )?;
        page.counters(
            "bayplan_evictions_withheld_total",
            "The evictions that a dry run left undone, by cause.",
            causes.map(|(labels, counts)| (labels, counts.withheld.load(Relaxed))),
        )?;
        page.histogram("scheduler_preemption_victims", "The pods evicted by one preemption.", &self.victims)
    }
}
