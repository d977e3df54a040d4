//! Has the starts of waiting work estimated, and tells the pods whose estimates have moved.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crate::api::LONGEST_DELAY;
use crate::apply::Applier;
use crate::observe::{RunTimeSource, play_forward};
use crate::queue::SchedulingQueue;
use crate::state::{ESTIMATE_TOLERANCE, Estimate, Pending, PeriodicTask, PodId, State, pause_for_each};

/// A forecast reads every pod, so it runs less often in a large cluster.
const INTERVAL_PER_POD: Duration = Duration::from_millis(1);

#[derive(Debug, Default)]
pub(super) struct Forecast {
    task: PeriodicTask,
    /// The earliest estimate. If nothing has happened by then, it was wrong.
    expires: Option<SystemTime>,
}

impl Forecast {
    pub(super) fn note_change(&mut self, now: SystemTime) {
        self.task.request(now);
    }

    pub(super) fn request_sooner(&mut self, now: SystemTime) {
        self.task.set_due(Some(now));
    }

    pub(super) fn due(&self, state: &State, scheduling_queue: &SchedulingQueue) -> Option<SystemTime> {
        let counts = scheduling_queue.counts();
        let has_run_times = state.may_have_declared_run_times() || state.has_learnt_run_times();
        let is_wanted = has_run_times && counts.unschedulable + counts.blocked > 0;
        self.task.due().filter(|_| is_wanted && state.settings().forecast_interval.is_some()).or(self.expires)
    }

    pub(super) fn run(&mut self, apply: &mut Applier<'_>) {
        let (now, interval) = (apply.state.now(), apply.state.settings().forecast_interval);
        if self.due(apply.state, apply.scheduling_queue).is_none_or(|due| due > now) {
            return;
        }
        let least = pause_for_each(INTERVAL_PER_POD, apply.state.pending().len() + apply.state.bound().len());
        self.request_sooner(now);
        self.task.begin(now, interval.unwrap_or_default().clamp(least, LONGEST_DELAY));
        let mut starts = BTreeMap::new();
        let known = [
            (RunTimeSource::Declared, apply.state.recount_declared_run_times()),
            (RunTimeSource::DeclaredOrLearnt, apply.state.needs_learnt_run_times()),
        ];
        for (source, _) in known.into_iter().filter(|(_, is_known)| *is_known && interval.is_some()) {
            let is_learnt = source == RunTimeSource::DeclaredOrLearnt;
            for (id, time) in play_forward(&mut apply.state.begin(), apply.scheduling_queue, source) {
                starts.entry(id).or_insert(Estimate { time, is_learnt });
            }
        }
        self.expires = starts.values().map(|start| start.time + ESTIMATE_TOLERANCE).min();

        let has_moved = |id: &PodId, pending: &Pending| match (pending.attempts.forecast, starts.get(id)) {
            (Some(old), Some(new)) => !old.is_close_to(*new, now),
            (old, new) => old.is_some() || new.is_some(),
        };
        let moved: Vec<_> = apply
            .state
            .pending()
            .iter()
            .filter(|(id, pending)| has_moved(id, pending))
            .map(|(id, _)| id)
            .collect();
        for id in moved {
            apply.state.attempts_mut(id).forecast = starts.get(&id).copied();
            if let Some((reason, message, _)) = apply.state.pending()[id]
                .attempts
                .last_report
                .clone()
                .filter(|_| apply.scheduling_queue.class_of(id).is_some())
            {
                apply.report(id, reason, message);
            }
        }
    }
}
