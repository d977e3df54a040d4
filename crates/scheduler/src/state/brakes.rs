//! The operator's switches, and the rate limit on evictions.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Pod, Uid};
use foldhash::HashSet;

use super::State;
use super::queues::QueueId;
use super::work::Work;
use crate::api::{EngagedBrakes, Eviction, EvictionCause, EvictionMode};

/// The size of the rate limiter's bucket: this much time's worth of evictions may be ordered at once.
const BURST: Duration = Duration::from_mins(1);

/// Once the limit is reached, evictions resume only when this much time's worth is available. The waiting work is
/// then tried together and in order, instead of losing each single eviction to a new pod.
const RESUME_MARGIN: Duration = Duration::from_secs(6);

/// Why nothing may be evicted now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Brake {
    Off,
    DryRun,
    /// The rate limit is reached until this time.
    RateLimit(SystemTime),
}

impl Brake {
    /// When the brake ends by itself, if it does.
    pub(crate) fn lifts_at(self) -> Option<SystemTime> {
        if let Self::RateLimit(until) = self { Some(until) } else { None }
    }

    /// Whether it is not even worth looking for victims.
    pub(crate) fn stops_planning(self) -> bool {
        self != Self::DryRun
    }

    /// The sentence that is added to the message of work that may not evict.
    pub(crate) fn explanation(self) -> &'static str {
        match self {
            Self::Off => " It evicts nothing, because evictions are off.",
            Self::DryRun => " It would evict other pods, but evictions are a dry run.",
            Self::RateLimit(_) => " It evicts nothing for now, because evictions are at their rate limit.",
        }
    }
}

/// A token bucket for evictions, kept as times. It also keeps a dry run from reporting a victim twice.
#[derive(Debug, Default)]
pub(crate) struct EvictionRateLimiter {
    /// When the bucket will be full again.
    spent_until: Option<SystemTime>,
    /// No eviction is planned before this time.
    limited_until: Option<SystemTime>,
    /// The victims that a dry run has reported.
    named: HashSet<Uid>,
}

impl EvictionRateLimiter {
    pub(super) fn forget(&mut self, pod: &Uid) {
        if !self.named.is_empty() {
            self.named.remove(pod);
        }
    }
}

impl State {
    /// Why nothing may be evicted now, if so. Check it before a plan and not during one, since half a plan would
    /// evict for nothing.
    pub(crate) fn brake(&self) -> Option<Brake> {
        match self.settings.brakes.evictions {
            EvictionMode::Off => Some(Brake::Off),
            EvictionMode::DryRun => Some(Brake::DryRun),
            EvictionMode::On => self
                .evictions
                .rate_limiter
                .limited_until
                .filter(|until| *until > self.now)
                .map(Brake::RateLimit),
        }
    }

    /// The brake that applies to `work`. A system-critical pod does not wait for the rate limit.
    pub(crate) fn brake_for(&self, work: &Work) -> Option<Brake> {
        self.brake().filter(|brake| !(work.is_critical() && matches!(brake, Brake::RateLimit(_))))
    }

    /// Counts one eviction against the rate limit.
    pub(super) fn spend_eviction(&mut self) {
        let Some(rate) = self.settings.brakes.evictions_per_minute else { return };
        let from = self.evictions.rate_limiter.spent_until.unwrap_or(self.now).max(self.now);
        let until = from + Duration::from_mins(1) / rate.get();
        self.evictions.rate_limiter.spent_until = Some(until);
        if until >= self.now + BURST {
            self.evictions.rate_limiter.limited_until = Some(until - BURST + RESUME_MARGIN);
        }
    }

    /// In a dry run, returns the eviction to report in place of ordering it. Each victim is reported once.
    pub(crate) fn withhold(
        &mut self,
        uid: &Uid,
        preemptor: Option<&Arc<Pod>>,
        cause: EvictionCause,
        message: Name,
    ) -> Option<Eviction> {
        let bound = self.pods.bound.get(uid).filter(|bound| !bound.submission.pod.is_terminating());
        if let Some(bound) = bound.filter(|_| self.settings.brakes.evictions == EvictionMode::DryRun)
            && self.evictions.rate_limiter.named.insert(uid.clone())
        {
            let (victim, node) = (Arc::clone(&bound.submission.pod), bound.node.clone());
            return Some(Eviction { victim, node, preemptor: preemptor.cloned(), cause, message });
        }
        None
    }

    /// Why nothing may start in a queue, if it or one above it is paused.
    pub(super) fn pause_reason(&self, queue: QueueId) -> Option<Name> {
        let (queues, paused) = (&self.ledger.queues, &self.settings.brakes.paused_queues);
        let path =
            paused.iter().find(|path| queues.lineage(queue).any(|level| queues[level].path() == *path))?;
        Some(
            format!("queue {path} is paused; it starts pods again once it is out of brakes.paused-queues")
                .into(),
        )
    }

    /// A warning for each paused queue that no partition has, since it may be misspelt.
    pub(crate) fn unknown_paused_queues(&self) -> Vec<String> {
        let queues = &self.ledger.queues;
        let paused = self.settings.brakes.paused_queues.iter();
        paused
            .filter(|path| {
                queues.partitions().all(|(partition_id, _)| queues.find(partition_id, path).is_none())
            })
            .map(|path| {
                format!(
                    "the paused queue {path} does not exist; give its whole path, or wait for its first pod"
                )
            })
            .collect()
    }

    pub(crate) fn engaged_brakes(&self) -> EngagedBrakes {
        // A shadow's are set for it, and not by the operator.
        let brake = self.brake().filter(|_| !self.settings.is_shadow);
        EngagedBrakes {
            evictions_off: brake == Some(Brake::Off),
            evictions_dry_run: brake == Some(Brake::DryRun),
            eviction_rate: matches!(brake, Some(Brake::RateLimit(_))),
            holds_off: !self.settings.brakes.holds && !self.settings.is_shadow,
            paused_queues: self.settings.brakes.paused_queues.len(),
        }
    }
}
