//! Puts right what untracking a Job's pod would otherwise keep from its Job.
//!
//! Both repairs follow from what the watch shows, so they need no memory of the eviction and a new leader makes them too.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bayplan_framework::model::{Name, Uid};
use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::writes::{JobIndex, JobPod};
use foldhash::HashMap;

use super::write_queue::WriteQueue;
use crate::backoff::is_worth_repeating;

/// A pod that the watch shows untracked is usually deleted already, and the watch catches up within this time.
const OWN_POD_DELAY: Duration = Duration::from_secs(2);
/// Another installation may be in the middle of evicting a large gang of its own.
const FOREIGN_POD_DELAY: Duration = Duration::from_mins(1);
/// An index's failures are forgotten if no pod has taken them over in this time, as when its Job has been deleted.
const LONGEST_WAIT_FOR_REPLACEMENT: Duration = Duration::from_hours(1);

#[derive(Debug)]
pub(crate) enum JobRepair {
    /// Gives the finalizer back to a pod that was not deleted after all.
    Retrack(Arc<JobPod>),
    /// Gives a victim's count of failures to the next pod of its index, which the Job controller starts at zero.
    IndexFailures(Arc<JobPod>, u32),
}

#[derive(Debug)]
struct Failures {
    count: u32,
    kept_until: Instant,
}

#[derive(Debug, Default)]
pub(crate) struct JobRepairs {
    /// The scheduler names that the loop answers to.
    names: Vec<Name>,
    /// The indexes that had failed before their pod was untracked.
    failures: HashMap<JobIndex, Failures>,
    pending: WriteQueue<Uid, JobRepair>,
}

impl JobRepairs {
    pub(crate) fn answer_to(&mut self, names: &[Name]) {
        self.names = names.to_vec();
    }

    /// The watch shows the pod.
    pub(crate) fn saw(&mut self, now: Instant, pod: &Arc<JobPod>) {
        let uid = pod.uid().clone();
        if let Some(count) = self.lacking_failures(now, pod) {
            self.pending.put(now, uid, JobRepair::IndexFailures(Arc::clone(pod), count));
        } else if pod.needs_retracking() {
            let delay = if pod.is_scheduled_by(&self.names) { OWN_POD_DELAY } else { FOREIGN_POD_DELAY };
            self.pending.put(now + delay, uid, JobRepair::Retrack(Arc::clone(pod)));
        } else {
            self.cancel(&uid);
        }
    }

    /// An eviction has ended without its deletion, and may have left the pod untracked.
    pub(super) fn retrack(&mut self, now: Instant, pod: Arc<JobPod>) {
        self.cancel(pod.uid());
        self.pending.put(now, pod.uid().clone(), JobRepair::Retrack(pod));
    }

    pub(crate) fn cancel(&mut self, pod: &Uid) {
        self.pending.cancel(pod);
    }

    /// The next repair. That of a pod which this process is still evicting is put off.
    pub(super) fn poll(&mut self, now: Instant, is_victim: impl Fn(&Uid) -> bool) -> Option<JobRepair> {
        loop {
            let (uid, repair) = self.pending.take(now)?;
            if !is_victim(&uid) {
                return Some(repair);
            }
            self.pending.finish(now, uid.clone(), None);
            self.pending.put(now + OWN_POD_DELAY, uid, repair);
        }
    }

    pub(super) fn finish(&mut self, now: Instant, repair: JobRepair, outcome: &Result<(), ApiError>) {
        let (JobRepair::Retrack(pod) | JobRepair::IndexFailures(pod, _)) = &repair;
        let (uid, is_retried) = (pod.uid().clone(), outcome.as_ref().is_err_and(is_worth_repeating));
        self.pending.finish(now, uid, is_retried.then_some(repair));
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.pending.due()
    }

    pub(super) fn in_flight(&self) -> usize {
        self.pending.in_flight()
    }

    pub(super) fn len(&self) -> usize {
        self.pending.len()
    }

    /// Notes the failures of an untracked pod's index, and returns those that its replacement should have and has not.
    fn lacking_failures(&mut self, now: Instant, pod: &JobPod) -> Option<u32> {
        let (index, count) = pod.index_failures()?;
        let known = self.failures.get(index).map_or(0, |failures| failures.count);
        if pod.is_tracked() {
            if count >= known {
                self.failures.remove(index);
            }
            return (count < known && pod.is_active()).then_some(known);
        }
        if count > 0 {
            if known == 0 {
                self.failures.retain(|_, failures| failures.kept_until > now);
            }
            let kept_until = now + LONGEST_WAIT_FOR_REPLACEMENT;
            self.failures.insert(index.clone(), Failures { count: count.max(known), kept_until });
        }
        None
    }
}
