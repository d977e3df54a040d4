//! Has the starts of waiting work estimated, and tells the pods whose estimates have moved.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::Uid;

use crate::api::LONGEST_DELAY;
use crate::apply::Applier;
use crate::observe::{Forecast, RunTimeSource};
use crate::queue::SchedulingQueue;
use crate::state::{ESTIMATE_TOLERANCE, Estimate, PeriodicTask, State, pause_for_each};

/// A forecast reads every pod, so it runs less often in a large cluster.
const INTERVAL_PER_POD: Duration = Duration::from_millis(1);

#[derive(Debug, Default)]
pub(super) struct Forecasts {
    task: PeriodicTask,
    /// Those that have slices left, the next last.
    under_way: Vec<Forecast>,
    /// What those that are done have estimated.
    starts: BTreeMap<Uid, Estimate>,
    /// The pods that were given an estimate the last time.
    estimated: Vec<Uid>,
    /// The earliest estimate. If nothing has happened by then, it was wrong.
    expires: Option<SystemTime>,
}

impl Forecasts {
    pub(super) fn is_under_way(&self) -> bool {
        !self.under_way.is_empty()
    }

    pub(super) fn note_change(&mut self, now: SystemTime) {
        self.task.request(now);
    }

    pub(super) fn request_sooner(&mut self, now: SystemTime) {
        self.task.set_due(Some(now));
    }

    pub(super) fn due(&self, state: &State, scheduling_queue: &SchedulingQueue) -> Option<SystemTime> {
        if self.is_under_way() {
            return Some(SystemTime::UNIX_EPOCH);
        }
        let counts = scheduling_queue.counts();
        let has_run_times = state.may_have_declared_run_times() || state.has_learnt_run_times();
        let is_wanted = has_run_times && counts.unschedulable + counts.blocked > 0;
        self.task.due().filter(|_| is_wanted && state.settings().forecast_interval.is_some()).or(self.expires)
    }

    /// Does one slice, if a forecast is due or under way.
    pub(super) fn run(&mut self, apply: &mut Applier<'_>) {
        if self.due(apply.state, apply.scheduling_queue).is_none_or(|due| due > apply.state.now()) {
            return;
        }
        match self.under_way.last_mut() {
            None => self.begin(apply.state),
            Some(forecast) => {
                let Some(starts) = forecast.go_on(&mut apply.state.begin(), apply.scheduling_queue) else {
                    return;
                };
                self.under_way.pop();
                for (uid, start) in starts {
                    self.starts.entry(uid).or_insert(start);
                }
            }
        }
        if !self.is_under_way() {
            self.announce(apply);
        }
    }

    fn begin(&mut self, state: &mut State) {
        let (now, interval) = (state.now(), state.settings().forecast_interval);
        let least = pause_for_each(INTERVAL_PER_POD, state.pending().len() + state.bound().len());
        self.request_sooner(now);
        self.task.begin(now, interval.unwrap_or_default().clamp(least, LONGEST_DELAY));
        // What declared run times say comes first.
        let is_declared = state.recount_declared_run_times();
        let known = [
            (RunTimeSource::DeclaredOrLearnt, state.needs_learnt_run_times()),
            (RunTimeSource::Declared, is_declared),
        ];
        let sources = known.into_iter().filter(|(_, is_known)| *is_known && interval.is_some());
        self.under_way = sources.map(|(source, _)| Forecast::new(source)).collect();
    }

    /// Tells the pods whose estimates have moved.
    fn announce(&mut self, apply: &mut Applier<'_>) {
        let (starts, now) = (std::mem::take(&mut self.starts), apply.state.now());
        self.expires = starts.values().map(|start| start.time + ESTIMATE_TOLERANCE).min();
        let former = std::mem::replace(&mut self.estimated, starts.keys().cloned().collect());
        let concerned = former.iter().chain(starts.keys());
        let concerned: BTreeMap<_, _> = concerned
            .filter_map(|uid| Some((apply.state.pending().id(uid)?, starts.get(uid).copied())))
            .collect();
        for (id, start) in concerned {
            let attempts = apply.state.attempts_mut(id);
            let stands = match (attempts.forecast, start) {
                (Some(old), Some(new)) => old.is_close_to(new, now),
                (old, new) => old == new,
            };
            if stands {
                continue;
            }
            attempts.forecast = start;
            if let Some((reason, message, _)) =
                attempts.last_report.clone().filter(|_| apply.scheduling_queue.class_of(id).is_some())
            {
                apply.report(id, reason, message);
            }
        }
    }
}
