//! How long pods run: as they have declared, or as has been learnt from those that have ended.
//!
//! A learnt run time informs order, holds and estimates. Only a declared one is a promise that can justify an eviction.

mod history;

use std::hash::{BuildHasher, Hash};
use std::iter::once_with;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Lifecycle, Uid};
use foldhash::quality::FixedState;

use self::history::{FadingMean, Fingerprint, RunHistory, Samples};
use super::State;
use super::ledger::Entry;
use super::pods::{PodId, PodOnNode};
use super::queues::is_device;
use crate::api::{LONGEST_DELAY, Submission};

/// An estimate that moves by less than this is not announced again.
pub(crate) const ESTIMATE_TOLERANCE: Duration = Duration::from_mins(1);
/// A distant estimate is rougher: it may also move by the wait divided by this.
const WAIT_PER_TOLERANCE: u32 = 10;

/// Kubernetes records times to the second, so a shorter run says nothing.
const SHORTEST_TYPICAL: Duration = Duration::from_secs(1);

/// When something should happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Estimate {
    pub(crate) time: SystemTime,
    /// Whether it rests on any learnt run time.
    pub(crate) is_learnt: bool,
}

impl Estimate {
    /// Whether this one, which has been announced, is still good enough in place of `new`.
    pub(crate) fn is_close_to(self, new: Self, now: SystemTime) -> bool {
        let wait = new.time.duration_since(now).unwrap_or_default();
        let slack = ESTIMATE_TOLERANCE.max(wait / WAIT_PER_TOLERANCE);
        self.is_learnt == new.is_learnt
            && self.time > now
            && self.time < new.time + slack
            && new.time < self.time + slack
    }

    /// When both should have happened.
    pub(crate) fn and(self, other: Self) -> Self {
        Self { time: self.time.max(other.time), is_learnt: self.is_learnt || other.is_learnt }
    }
}

/// What has been learnt.
#[derive(Debug, Default)]
pub(crate) struct RunTimes {
    history: RunHistory,
    /// Pods with and without devices are kept apart, or a flood of short CPU jobs would set the pace for training.
    with_devices: FadingMean,
    without_devices: FadingMean,
    /// False only if no pod has a declared run time.
    may_be_declared: bool,
}

impl Submission {
    pub(crate) fn asks_for_devices(&self) -> bool {
        self.pod.shape.requests.charged().iter().any(|(name, _)| is_device(name))
    }

    /// Whether it is expected to end by itself.
    fn is_finite(&self) -> bool {
        !(self.is_service || self.is_node_agent || self.is_placeholder)
    }
}

fn fingerprint(of: impl Hash) -> Fingerprint {
    Fingerprint(FixedState::default().hash_one(of))
}

/// A workload's name without the number that tells its runs apart, as a CronJob's Jobs have one.
fn without_run_number(workload: &str) -> &str {
    let split = workload.rsplit_once('-');
    split
        .filter(|(_, number)| number.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or(workload, |(stem, _)| stem)
}

impl State {
    /// The longest that a pod runs: as it has declared, else as its queue has for it.
    pub(crate) fn max_runtime(&self, submission: &Submission, entry: &Entry) -> Option<Duration> {
        let of_queue = || {
            let application = entry.application().filter(|_| submission.is_finite())?;
            self.ledger.queues[self.ledger[application].queue].settings.max_runtime
        };
        submission.max_runtime.or_else(of_queue).map(|runtime| runtime.min(LONGEST_DELAY))
    }

    /// The [`max_runtime`](Self::max_runtime) of a pending pod.
    pub(crate) fn declared_runtime(&self, id: PodId) -> Option<Duration> {
        self.max_runtime(&self.pods.pending[id].submission, &self.pods.pending[id].entry)
    }

    /// How long a pending pod should run: as is declared, else as has been learnt.
    pub(crate) fn expected_runtime(&self, id: PodId) -> Option<Duration> {
        let pending = &self.pods.pending[id];
        let learnt = || self.learnt_remainder(&pending.submission, &pending.entry, Duration::ZERO);
        self.declared_runtime(id).or_else(learnt)
    }

    /// When a pod on a node is to end, if that is declared.
    pub(crate) fn declared_end(&self, placed_pod: &PodOnNode<'_>) -> Option<SystemTime> {
        Some(placed_pod.since + self.max_runtime(placed_pod.submission, placed_pod.entry)?)
    }

    /// When a pod on a node should end. What a pod has declared says nothing once it has run for longer.
    pub(crate) fn expected_end(&self, placed_pod: &PodOnNode<'_>) -> Option<Estimate> {
        if let Some(time) = self.declared_end(placed_pod).filter(|end| *end > self.now) {
            return Some(Estimate { time, is_learnt: false });
        }
        let age = self.now.duration_since(placed_pod.since).unwrap_or_default();
        let remainder = self.learnt_remainder(placed_pod.submission, placed_pod.entry, age)?;
        Some(Estimate { time: self.now + remainder, is_learnt: true })
    }

    /// The mean run time of the latest pods that, like this one, did or did not ask for devices.
    pub(crate) fn typical_runtime(&self, id: PodId) -> Option<Duration> {
        let RunTimes { with_devices, without_devices, .. } = self.run_times;
        let mean =
            if self.pods.pending[id].submission.asks_for_devices() { with_devices } else { without_devices };
        mean.get().map(|mean| mean.max(SHORTEST_TYPICAL))
    }

    /// The [expected](Self::expected_runtime) run time or, for a job of a new kind, the typical one. That is good enough
    /// to choose by, but not to announce.
    pub(crate) fn likely_runtime(&self, id: PodId) -> Option<Duration> {
        let is_finite = self.pods.pending[id].submission.is_finite();
        self.expected_runtime(id).or_else(|| self.typical_runtime(id).filter(|_| is_finite))
    }

    /// Learns from a pod that has ended by itself or been deleted by its owner.
    pub(crate) fn learn_run_time(&mut self, uid: &Uid) {
        let Some(placed_pod) = self.on_node(uid).filter(|_| self.pods.bound.contains(uid)) else {
            return;
        };
        let PodOnNode { submission, entry, since, .. } = placed_pod;
        let was_evicted =
            submission.pod.lifecycle == Lifecycle::Preempted || self.evictions.ordered.contains_key(uid);
        if was_evicted || !submission.is_finite() {
            return;
        }
        let run = self.now.duration_since(since).unwrap_or_default().min(LONGEST_DELAY);
        // Runs of one gang may share its name, but not their start.
        let gang = submission.gang.as_ref().map(|membership| {
            let minute = since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() / 60;
            fingerprint((&membership.gang, minute))
        });
        let (kinds, has_devices) =
            (self.kinds_of(submission, entry).collect::<Vec<_>>(), submission.asks_for_devices());
        let RunTimes { history, with_devices, without_devices, .. } = &mut self.run_times;
        for kind in kinds {
            history.record(kind, gang, run);
        }
        if has_devices { with_devices } else { without_devices }.record(run);
    }

    pub(crate) fn has_learnt_run_times(&self) -> bool {
        !self.run_times.history.is_empty()
    }

    /// False only if no pod has a declared run time.
    pub(crate) fn may_have_declared_run_times(&self) -> bool {
        self.run_times.may_be_declared
    }

    /// Notes that some pod may have a declared run time now.
    pub(super) fn note_declared_run_time(&mut self) {
        self.run_times.may_be_declared = true;
    }

    /// Looks at every pod, and returns whether any has a declared run time.
    pub(crate) fn recount_declared_run_times(&mut self) -> bool {
        let is_declared = |(submission, entry)| self.max_runtime(submission, entry).is_some();
        let is_any_declared = self.may_have_declared_run_times() && self.all_pods().any(is_declared);
        self.run_times.may_be_declared = is_any_declared;
        is_any_declared
    }

    /// Whether learnt run times could say more of any pod than is declared.
    pub(crate) fn needs_learnt_run_times(&self) -> bool {
        let is_undeclared = |(submission, entry): (&Submission, _)| {
            submission.is_finite() && self.max_runtime(submission, entry).is_none()
        };
        self.has_learnt_run_times() && self.all_pods().any(is_undeclared)
    }

    fn all_pods(&self) -> impl Iterator<Item = (&Submission, &Entry)> {
        let bound = self.pods.bound.iter().map(|bound| (&bound.submission, &bound.entry));
        bound.chain(self.pods.pending.iter().map(|(_, pending)| (&pending.submission, &pending.entry)))
    }

    fn learnt_remainder(&self, submission: &Submission, entry: &Entry, age: Duration) -> Option<Duration> {
        Some(self.samples_for(submission, entry)?.remaining_after(age).min(LONGEST_DELAY))
    }

    /// The run times of the narrowest kind of work that the pod belongs to and enough is known of.
    fn samples_for(&self, submission: &Submission, entry: &Entry) -> Option<&Samples> {
        if !self.has_learnt_run_times() || !submission.is_finite() {
            return None;
        }
        self.kinds_of(submission, entry).find_map(|kind| self.run_times.history.samples(kind))
    }

    /// The kinds of work that a pod belongs to, the narrowest first.
    fn kinds_of(&self, submission: &Submission, entry: &Entry) -> impl Iterator<Item = Fingerprint> {
        let Submission { pod, workload, user, .. } = submission;
        let spec = self.gangs.of(submission).and_then(|gang| self.gangs[gang].spec());
        let members = spec.map_or(1, |spec| spec.root.min_members);
        let size = fingerprint((pod.shape.requests.charged(), members));
        let queue = entry.application().map(|id| self.ledger.queues[self.ledger[id].queue].path());
        // Mostly the first or second has enough samples, so the rest are not worked out.
        let owner = workload
            .iter()
            .map(move |name| fingerprint(("owner", &pod.namespace, without_run_number(name), size)));
        owner
            .chain(once_with(move || fingerprint(("template", &pod.namespace, &pod.shape, members))))
            .chain(user.iter().map(move |user| fingerprint(("user", &user.name, size))))
            .chain(queue.into_iter().map(move |queue| fingerprint(("queue", queue, size))))
            .chain([size])
            .chain(
                queue.into_iter().map(|queue| fingerprint(("queue", queue, submission.asks_for_devices()))),
            )
    }
}
